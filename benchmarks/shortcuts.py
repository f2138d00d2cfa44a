"""Processor time for the work that lgkit has a shortcut for, and that `versus` does not measure.

Each shortcut's comment names its case here. To see what it is worth, take it out and run
`python -m benchmarks.shortcuts` from the repository's root.
"""

import statistics
import time
from typing import TypedDict

import lgkit
import lgkit.models  # It loads LangChain.
from lgkit.graph import END, START, MessagesState, StateGraph

REPLY = "word " * 40


def chat(node, steps):
    """Return a debugger that has run `node` in a loop."""
    builder = StateGraph(MessagesState).add_node("talk", node)
    builder.add_edge(START, "talk").add_edge("talk", "talk")
    dbg = lgkit.debug(builder, {"messages": ["Hello"]}, {"recursion_limit": 10_000})
    dbg.run(max_steps=steps)
    return dbg


def median_ms(work, times):
    found = []
    for _ in range(times):
        began = time.process_time()
        work()
        found.append(time.process_time() - began)
    return 1000 * statistics.median(found)


def loop_with_langchain_loaded():
    """Importing `lgkit.models` has loaded it, so each task must offer its config to Runnables."""

    class Count(TypedDict):
        n: int

    builder = StateGraph(Count).add_node("add", lambda state: {"n": state["n"] + 1})
    builder.add_conditional_edges("add", lambda state: "add" if state["n"] < 1000 else END)
    graph = builder.add_edge(START, "add").compile()
    return median_ms(lambda: graph.invoke({"n": 0}, {"recursion_limit": 10_000}), 30)


def diff_across_a_long_run():
    """This is also what the result of `run()` works out when it is displayed."""
    dbg = chat(lambda state: {"messages": [("ai", REPLY)]}, 500)
    return median_ms(lambda: dbg.diff(0), 5)


def main():
    print("| Case | Median, ms |\n|---|--:|")
    print(f"| a loop with LangChain loaded, of 1,000 steps | {loop_with_langchain_loaded():.0f} |")
    print(f"| a diff across a long run, of 500 steps | {diff_across_a_long_run():.0f} |")


if __name__ == "__main__":
    main()
