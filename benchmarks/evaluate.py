"""How near `lgkit.evaluate` comes to the ideal time, and how it grows with the number of runs.

Run `python -m benchmarks.evaluate` from the repository's root, on an idle machine. It exits with 1
if a figure misses its limit. Each case has a process of its own, so that its memory can be read.
"""

import asyncio
import math
import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from typing import TypedDict

import lgkit

WAIT, AT_ONCE = 0.2, 32
MOST_OVER_IDEAL = 1.3
MOST_GROWTH = 1.5
"""How many times as much a run may cost among 2,000 as among 200."""


class State(TypedDict):
    n: int
    total: int


def at_once(state):
    return {"total": state["n"] * 2}


def waits(state):
    time.sleep(WAIT)
    return at_once(state)


async def awaits(state):
    await asyncio.sleep(WAIT)
    return at_once(state)


def measure(runtime, node, count):
    """Return the seconds by the clock, and each run's milliseconds of processor time and kB."""
    builder = import_module(f"{runtime}.graph").StateGraph(State)
    graph = builder.add_node("price", node).add_edge("__start__", "price").compile()
    examples = [{"inputs": {"n": n}, "outputs": {"total": n * 2}} for n in range(count)]
    lgkit.evaluate(graph, examples[:AT_ONCE], max_concurrency=AT_ONCE).summary()
    memory, began, used = peak_kb(), time.perf_counter(), time.process_time()
    report = lgkit.evaluate(graph, examples, max_concurrency=AT_ONCE)
    assert report.runs["matches"].sum() == count
    clock, used = time.perf_counter() - began, time.process_time() - used
    return clock, used * 1000 / count, (peak_kb() - memory) / count


def peak_kb():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1024 if sys.platform == "darwin" else peak


def apart(*case):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, *case).result()


def main():
    os.environ["TQDM_DISABLE"] = "1"
    ideal, missed = math.ceil(1000 / AT_ONCE) * WAIT, False
    print(f"1,000 examples, {AT_ONCE} at once. The ideal is {ideal:.1f} s.")
    print(
        "| Graph | Node | Seconds | Times the ideal | Processor ms a run |\n|---|---|--:|--:|--:|"
    )
    for runtime in ("lgkit", "langgraph"):
        for kind, node in (("sync", waits), ("async", awaits)):
            clock, used, _ = apart(runtime, node, 1000)
            missed |= clock > MOST_OVER_IDEAL * ideal
            print(f"| {runtime} | {kind} | {clock:.2f} | {clock / ideal:.2f} | {used:.1f} |")
    print("\n| Graph | Runs | Processor ms a run | kB a run |\n|---|--:|--:|--:|")
    for runtime in ("lgkit", "langgraph"):
        few, many = (apart(runtime, at_once, count)[1:] for count in (200, 2000))
        missed |= any(more > MOST_GROWTH * less for less, more in zip(few, many, strict=True))
        for count, (used, memory) in ((200, few), (2000, many)):
            print(f"| {runtime} | {count:,} | {used:.1f} | {memory:.0f} |")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
