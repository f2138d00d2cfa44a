"""Time clicks in the Calls tab of a run with 10,000 calls, in real JupyterLab and Chromium.

Run `python -m benchmarks.waterfall` from the repository's root. It fails if a median reaches
100 ms. It also gives the processor time of the kernel and of the page, which a busy machine
changes far less.
"""

import argparse
import contextlib
import os
import statistics
import tempfile

from benchmarks.panel import BUDGET_MS
from tests.browser.jupyter import Notebook, Server, chromium

# An agent that makes 5 calls of a model and 4 of a tool runs 1,000 times.
RUN = """
import time
import lgkit
from langchain_core.tools import tool
from lgkit.graph import START, StateGraph
from lgkit.models import ScriptedChatModel

model = ScriptedChatModel("word " * 20)
search = tool("search", description="Search.")(lambda q: f"Found {q}")

def research(state):
    for n in range(4):
        model.invoke([("system", "Be brief."), ("user", search.invoke({"q": n}))])
    return {"found": model.invoke("Sum it up.").content}

agent = StateGraph(dict).add_node(research).add_edge(START, "research").compile(name="researcher")

def delegate(state):
    for _ in range(1000):
        agent.invoke({})
    return {"approved": lgkit.interrupt("Go on?")}

builder = StateGraph(dict).add_node("work", agent if shape == "steps" else delegate)
builder.add_edge(START, "work").add_edge("work", "work")
dbg = lgkit.debug(builder, {}, {"recursion_limit": 2000})
dbg.run(max_steps=1000)
if shape == "step":
    dbg.resume(True)
assert len(dbg.trace()) == 10_000
"""
SHAPES = {"steps": "1,000 steps", "step": "One step", "question": "One step that waits"}

# The clock stops in the first task after the frame that shows the click's result.
TIME_A_CLICK = """async (panel, [control, turn]) => {
    const find = selector => panel.querySelector(selector), pane = find(".lgk-pane");
    const all = selector => [...panel.querySelectorAll(selector)];
    const press = name => all("button").find(b => b.textContent === name).click();
    const status = () => find(".lgk-status").firstChild.textContent;
    const first = () => find(".lgk-call")?.dataset.id ?? before;
    const [act, shown] = {
        Back: [() => press("Back"), status],
        Step: [() => press("Step"), status],
        Open: [
            () => all(".lgk-call").at(-2 - turn % 2).click(),
            () => find(".lgk-call[aria-selected=true]")?.dataset.id,
        ],
        Enter: [() => all("[data-kind=agent]").at(-1).click(), () => find(".lgk-crumbs").hidden],
        Out: [() => press("Out"), () => find(".lgk-crumbs").hidden],
        Fold: [
            () => all(".lgk-fold").at(-1).click(),
            () => find(".lgk-calls").style.height,
        ],
        Scroll: [() => pane.scrollTop = pane.scrollHeight * (0.37 * (turn + 1) % 0.97), first],
    }[control];
    const before = shown(), start = performance.now();
    act();
    await new Promise(done => new MutationObserver((_, observer) => {
        if (shown() === before || panel.ariaBusy === "true") return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(done));
    }).observe(panel, {subtree: true, childList: true, attributes: true}));
    return performance.now() - start;
}"""
CELL = "{:.0f} ({:.0f} + {:.0f})"
ROUNDS = [("Back", "Step"), ("Open",), ("Enter", "Out"), ("Fold",), ("Scroll",)]


def measure(notebook, devtools, control, turn):
    """Return the milliseconds that a click took: by the clock, in the kernel and in the page."""

    def in_page():
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        return next(each["value"] for each in metrics if each["name"] == "TaskDuration")

    panel, kernel = notebook.panel(), notebook.value("time.process_time()")
    notebook.page.wait_for_timeout(100)
    page = in_page()
    taken = panel.evaluate(TIME_A_CLICK, [control, turn])
    page = in_page() - page
    return taken, 1000 * (notebook.value("time.process_time()") - kernel), 1000 * page


def medians_of(browser, server, shape, clicks):
    """Return the medians of `measure` for each control that a run of this shape has."""
    times, name = {}, server.write(f"shape = {shape!r}", f"exec({RUN!r})", "dbg")
    with contextlib.closing(Notebook(browser, server, name)) as notebook:
        notebook.run_all()
        devtools = notebook.page.context.new_cdp_session(notebook.page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
        notebook.panel().get_by_role("tab", name="Calls").click()
        for controls in ROUNDS[shape == "question" :]:
            for turn in range(clicks):
                for control in controls:
                    taken = measure(notebook, devtools, control, turn)
                    times.setdefault(control, []).append(taken)
    return {
        control: [statistics.median(column) for column in zip(*taken, strict=True)]
        for control, taken in times.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clicks", type=int, default=20)
    clicks = parser.parse_args().clicks
    with tempfile.TemporaryDirectory() as home, chromium() as browser, Server(home) as server:
        found = [medians_of(browser, server, shape, clicks) for shape in SHAPES]
    print(f"{os.cpu_count()} cores; medians of {clicks} clicks each: clock (kernel + page), ms\n")
    print("| Click |", *(f"{title} |" for title in SHAPES.values()))
    print("|---|" + "--:|" * len(SHAPES))
    for control in found[0]:
        cells = (CELL.format(*each[control]) if control in each else "none" for each in found)
        print(f"| {control} |", *(f"{cell} |" for cell in cells))
    return max(figures[0] for each in found for figures in each.values()) >= BUDGET_MS


if __name__ == "__main__":
    raise SystemExit(main())
