"""Measure whether history costs what changed, for values of many kinds.

`python -m benchmarks.growth [CASE ...]` prints the tables of docs/performance.md. Each run's last
state is read back and compared with its result. Times are processor time.
"""

import gc
import operator
import random
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd
from langchain_core.messages import AIMessage

import lgkit
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.graph import END, START, MessagesState, StateGraph

CONFIG = {"configurable": {"thread_id": "t"}, "recursion_limit": 10**7}
RANDOM = random.Random(0)


def text(size=500):
    return RANDOM.randbytes(size // 2).hex()


class Case(NamedTuple):
    what: str
    kind: Any
    first: Callable[[], Any]
    write: Callable[[Any, int], Any]
    steps: int


def edit_cell(table, n):
    table = table.copy()
    (table.iloc if isinstance(table, pd.DataFrame) else table)[n * 9973 % len(table), 1] = n
    return table


def numbers():
    return np.random.default_rng(0).random((1_000_000, 4))


MERGED = Annotated[dict, operator.or_]
CASES = {
    "dict": Case("A dict gains 500 B", MERGED, dict, lambda _, n: {f"k{n}": text()}, 2000),
    "nested": Case(
        "A dict gains a dict of 500 B", MERGED, dict, lambda _, n: {f"k{n}": {"a": text()}}, 2000
    ),
    "text": Case("A text gains 500 B", Annotated[str, operator.add], str, lambda *_: text(), 2000),
    "set": Case("A set gains 500 B", Annotated[set, operator.or_], set, lambda *_: {text()}, 1000),
    "window": Case(
        "A list of 2,000 numbers moves on by one",
        list,
        lambda: [RANDOM.random() for _ in range(2000)],
        lambda old, _: [*old[1:], RANDOM.random()],
        1000,
    ),
    "files": Case(
        "One of 2,000 files of 2 kB is replaced",
        MERGED,
        lambda: {f"f{n}": {"content": text(2000)} for n in range(2000)},
        lambda _, n: {f"f{n * 17}": {"content": text(2000)}},
        100,
    ),
    "array": Case("One cell of a 32 MB array", Any, numbers, edit_cell, 10),
    "frame": Case(
        "One cell of a 32 MB DataFrame", Any, lambda: pd.DataFrame(numbers()), edit_cell, 10
    ),
}


def looping(case, graph_class=StateGraph):
    builder = graph_class(TypedDict("State", {"n": int, "value": case.kind}))
    builder.add_node("write", lambda s: {"n": s["n"] + 1, "value": case.write(s["value"], s["n"])})
    builder.add_conditional_edges("write", lambda s: "write" if s["n"] < case.steps else END)
    return builder.add_edge(START, "write")


def run(builder, case, saver):
    """Return the seconds that the run took."""
    graph, input = builder.compile(checkpointer=saver), {"n": 0, "value": case.first()}
    began = time.process_time()
    result = graph.invoke(input, CONFIG)["value"]
    seconds = time.process_time() - began
    assert np.all(graph.get_state(CONFIG).values["value"] == result)
    return seconds


def megabytes(folder):
    return sum(path.stat().st_size for path in Path(folder).iterdir()) / 1e6


def in_sqlite(case, graph_class=StateGraph, saver_class=SqliteSaver):
    """Return the megabytes stored and the seconds taken."""
    with tempfile.TemporaryDirectory() as folder:
        with saver_class.from_conn_string(f"{folder}/runs.db") as saver:
            seconds = run(looping(case, graph_class), case, saver)
        return megabytes(folder), seconds


def held_and_saved(case):
    """Return the megabytes that `InMemorySaver` holds, and those of the debugger's file."""
    builder, saver = looping(case), InMemorySaver()
    tracemalloc.start()
    run(builder, case, saver)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0] / 1e6
    tracemalloc.stop()
    with tempfile.TemporaryDirectory() as folder:
        lgkit.debug(builder.compile(checkpointer=saver), config=CONFIG).save(f"{folder}/run.lgkit")
        return held, megabytes(folder)


def tenfold(seconds, size):
    """Return the time for ten times the size, over the time for the size. Each is a best of 3."""
    small, large = zip(*[(seconds(size), seconds(10 * size)) for _ in range(3)], strict=True)
    return min(large) / min(small)


def sizes(names):
    from langgraph.graph import StateGraph as TheirGraph

    print("| Each step | Steps | SQLite | Memory | `save` | LangGraph's graph | Time, 10× |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for case in map(CASES.get, names):
        found = in_sqlite(case)[0], *held_and_saved(case), in_sqlite(case, TheirGraph)[0]
        ratio = tenfold(lambda n, case=case: in_sqlite(case._replace(steps=n))[1], case.steps // 10)
        cells = " | ".join(f"{size:.1f}" for size in found)
        print(f"| {case.what} | {case.steps:,} | {cells} | {ratio:.0f}× |", flush=True)


def reading():
    """Time `get_state` at 20 checkpoints of 10,000, against a thread that has only that state."""
    one_of_many = CASES["files"]._replace(
        what="One of 500 files of 200 B is replaced",
        first=lambda: {f"f{n}": text(200) for n in range(500)},
        write=lambda *_: {f"f{RANDOM.randrange(500)}": text(200)},
    )
    array = CASES["array"]._replace(
        what="One cell of a 1 MB array", first=lambda: numbers()[:31_250]
    )
    print("| Each of 10,000 steps | Open, ms | Slowest read, ms | Stored whole, ms |")
    print("|---|--:|--:|--:|")
    for case in CASES["dict"], one_of_many, array:
        with tempfile.TemporaryDirectory() as folder:
            builder = looping(case := case._replace(steps=10_000))
            with SqliteSaver(f"{folder}/runs.db") as saver:
                run(builder, case, saver)
                ids = [*saver._open("t").checkpoints][::-500]
            with SqliteSaver(f"{folder}/runs.db") as saver:
                graph = builder.compile(checkpointer=saver)
                opening = read_ms(graph, {"thread_id": "t"}, 1)
                slowest = max(read_ms(graph, {"thread_id": "t", "checkpoint_id": id}) for id in ids)
                graph.update_state(
                    {"configurable": {"thread_id": "whole"}}, graph.get_state(CONFIG).values, START
                )
                whole = read_ms(graph, {"thread_id": "whole"})
        print(f"| {case.what} | {opening:.0f} | {slowest:.1f} | {whole:.1f} |", flush=True)


def read_ms(graph, address, times=3):
    found = []
    for _ in range(times):
        began = time.process_time()
        graph.get_state({"configurable": address})
        found.append(time.process_time() - began)
    return 1000 * min(found)


def shared_chat(calls):
    """Return the seconds for a loop around a subgraph that adds one message to its caller's."""
    inner = StateGraph(MessagesState).add_node("say", lambda _: {"messages": [AIMessage(text())]})
    outer = StateGraph(MessagesState).add_node("call", inner.add_edge(START, "say").compile())
    outer.add_conditional_edges("call", lambda s: "call" if len(s["messages"]) < calls else END)
    graph = outer.add_edge(START, "call").compile(checkpointer=InMemorySaver())
    began = time.process_time()
    assert len(graph.invoke({"messages": []}, CONFIG)["messages"]) == calls
    return time.process_time() - began


def chats():
    from langgraph import graph as theirs
    from langgraph.checkpoint.sqlite import SqliteSaver as TheirSaver

    kind = Annotated[list, theirs.add_messages]
    chat = Case("", kind, list, lambda *_: [AIMessage(text())], 500)
    for name, saver_class in ("lgkit", SqliteSaver), ("LangGraph", TheirSaver):
        size, seconds = min(
            (in_sqlite(chat, theirs.StateGraph, saver_class) for _ in range(3)),
            key=lambda found: found[1],
        )
        print(f"A LangGraph chat on {name}'s SqliteSaver: {size:.1f} MB, {seconds:.2f} s")
    few, many = (min(shared_chat(calls) for _ in range(3)) for calls in (50, 500))
    print(f"A subgraph that shares a chat: {few:.3f} s for 50 calls, {many:.2f} s for 500")


def main():
    wanted = sys.argv[1:] or [*CASES, "reading", "chats"]
    held_and_saved(CASES["dict"]._replace(steps=5))  # This loads what is imported lazily.
    if names := [name for name in wanted if name in CASES]:
        sizes(names)
    for table in reading, chats:
        if table.__name__ in wanted:
            table()


if __name__ == "__main__":
    main()
