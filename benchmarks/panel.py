"""Time from a click to the repainted panel, in real JupyterLab and Chromium.

Run `python -m benchmarks.panel` from the repository's root. It fails if a median reaches 100 ms
in the long thread or the large graph. The case with huge values shows how little is sent.

It then times `to_html`, alone with `--export`. That fails if ten times the run takes 20 times as
long. A chat grows by more than ten until it has the 200 messages that a checkpoint lists.
"""

import argparse
import contextlib
import os
import statistics
import tempfile
import time
from pathlib import Path

from tests.browser.jupyter import Notebook, Server, chromium

BUDGET_MS = 100
MOST_GROWTH = 20
HUGE = "50 MB text, 1,000,000 rows"

SETUP = """
import lgkit, pandas
from typing import Any
from lgkit.graph import START, MessagesState, StateGraph

class State(MessagesState):
    n: int
    text: str
    table: Any

def count(state):
    return {"n": state["n"] + 1}

def talk(state):
    n = state["n"] + 1
    return {"n": n, "messages": [("ai", f"Reply {n}. " + "word " * 40)] if n % 4 == 0 else []}

def loop(node):
    builder = StateGraph(State).add_node("work", node)
    return builder.add_edge(START, "work").add_edge("work", "work").compile()

def ladder(size):
    builder = StateGraph(State).add_edge(START, "node 0")
    for i in range(size):
        builder.add_node(f"node {i}", count)
        if targets := [f"node {j}" for j in (i + 1, i + 3) if j < size]:
            builder.add_conditional_edges(f"node {i}", lambda s, to=targets[0]: to, targets)
    return builder.compile()

def stepped(steps):
    dbg = lgkit.debug(loop(talk), {"n": 0}, {"recursion_limit": 10_000})
    dbg.run(max_steps=steps)
    return dbg

def forked(node, forks):
    dbg = lgkit.debug(loop(node), {"n": 0})
    dbg.step(8)
    for n in range(forks):
        dbg.fork(4, {"n": n})
        dbg.step(2)
    return dbg

def reopened(dbg, path):
    dbg.save(path)
    return lgkit.load(path)

inner = StateGraph(State).add_node(count).add_edge(START, "count").compile()
"""
CASES = {
    "2,000 checkpoints, 500 messages": "dbg = stepped(2000)",
    "200 nodes": 'dbg = lgkit.debug(ladder(200), {"n": 0})\ndbg.step(100)',
    HUGE: (
        'big = {"text": "x" * 50_000_000, "table": pandas.DataFrame({"a": range(1_000_000)})}\n'
        'dbg = lgkit.debug(loop(count), {"n": 0, **big})\ndbg.step(5)'
    ),
}
EXPORTS = {
    "checkpoints, a message in every fourth": (200, "stepped(size)"),
    "forks of two steps": (100, "forked(talk, size)"),
    "forks of two subgraphs, from a file": (50, "reopened(forked(inner, size), file)"),
}

# The clock stops in the first task after the frame that shows the move's result.
TIME_A_CLICK = """async (panel, control) => {
    const slider = panel.querySelector(".lgk-slider"), status = panel.querySelector(".lgk-status");
    const before = status.firstChild.textContent, start = performance.now();
    if (control === "Jump") {
        slider.value = (Number(slider.value) + Math.ceil(slider.max * 0.37)) % slider.max;
        slider.dispatchEvent(new Event("input"));
    } else [...panel.querySelectorAll("button")].find(b => b.textContent === control).click();
    await new Promise(done => new MutationObserver((_, observer) => {
        const now = status.firstChild.textContent;
        if (now === before || !now.startsWith("Paused") || panel.ariaBusy === "true") return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(done));
    }).observe(panel, {subtree: true, childList: true, attributes: true}));
    return performance.now() - start;
}"""


def measure(notebook, control, clicks):
    panel, times = notebook.panel(), []
    notebook.received.clear()
    for _ in range(clicks):
        times.append(panel.evaluate(TIME_A_CLICK, control))
        notebook.page.wait_for_timeout(100)
    return statistics.median(times), max(times), sum(notebook.received) / clicks / 1000


def time_clicks(clicks):
    """Print the table, and tell whether it is within the budget."""
    medians = []
    print(f"{os.cpu_count()} cores; {clicks} clicks each, with the Messages tab open\n")
    print("| Case | Click | Median, ms | Slowest, ms | kB a click |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as home, chromium() as browser, Server(home) as server:
        for case, source in CASES.items():
            name = server.write(f"exec({SETUP!r})", source + "\ndbg")
            with contextlib.closing(Notebook(browser, server, name)) as notebook:
                notebook.run_all()
                notebook.panel().get_by_role("tab", name="Messages").click()
                for control in ("Step", "Back", "Jump"):
                    median, slowest, sent = measure(notebook, control, clicks)
                    medians += [] if case == HUGE else [median]
                    row = f"| {case} | {control} | {median:.0f} | {slowest:.0f} | {sent:.1f} |"
                    print(row, flush=True)
    return max(medians) < BUDGET_MS


def export(source, size, folder):
    """Return the least CPU time of three exports of a run, and the page's megabytes."""
    names = {"size": size, "file": folder / f"{size}.lgkit"}
    exec(SETUP, names)
    debugger, times = eval(source, names), []
    for _ in range(3):
        start = time.process_time()
        page = debugger.to_html(folder / "run.html")
        times.append(time.process_time() - start)
    return min(times), page.stat().st_size / 1e6


def time_exports():
    """Print the table, and tell whether the time grows in step with the run."""
    growths = []
    print("\n| Exported | Seconds | With 10 times as many | Growth | MB |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for case, (size, source) in EXPORTS.items():
            (small, _), (large, mb) = (export(source, n, Path(folder)) for n in (size, 10 * size))
            growths.append(large / small)
            figures = f"{small:.2f} | {large:.1f} | {large / small:.1f}× | {mb:.1f}"
            print(f"| {size} {case} | {figures} |", flush=True)
    return max(growths) < MOST_GROWTH


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clicks", type=int, default=20)
    parser.add_argument("--export", action="store_true")
    options = parser.parse_args()
    return not all([options.export or time_clicks(options.clicks), time_exports()])


if __name__ == "__main__":
    raise SystemExit(main())
