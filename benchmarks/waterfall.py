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

# Each step runs an agent that makes 5 calls of a model and 4 of a tool.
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
builder = StateGraph(dict).add_node("work", agent).add_edge(START, "work").add_edge("work", "work")
dbg = lgkit.debug(builder, {}, {"recursion_limit": 2000})
dbg.run(max_steps=1000)
assert len(dbg.trace()) == 10_000
"""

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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clicks", type=int, default=20)
    clicks, times = parser.parse_args().clicks, {}
    with tempfile.TemporaryDirectory() as home, chromium() as browser, Server(home) as server:
        name = server.write(f"exec({RUN!r})", "dbg")
        with contextlib.closing(Notebook(browser, server, name)) as notebook:
            notebook.run_all()
            devtools = notebook.page.context.new_cdp_session(notebook.page)
            devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
            notebook.panel().get_by_role("tab", name="Calls").click()
            for controls in ROUNDS:
                for turn in range(clicks):
                    for control in controls:
                        taken = measure(notebook, devtools, control, turn)
                        times.setdefault(control, []).append(taken)
    print(f"{os.cpu_count()} cores; medians of {clicks} clicks each\n")
    print("| Click | Clock, ms | Kernel, ms | Page, ms |\n|---|--:|--:|--:|")
    medians = {
        control: [statistics.median(column) for column in zip(*taken, strict=True)]
        for control, taken in times.items()
    }
    for control, figures in medians.items():
        print(f"| {control} |", *(f"{figure:.0f} |" for figure in figures))
    return max(figures[0] for figures in medians.values()) >= BUDGET_MS


if __name__ == "__main__":
    raise SystemExit(main())
