"""Lessons 7 and 8: memory and time travel."""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypedDict

from lgkit.checkpoint.memory import InMemorySaver
from lgkit.graph import START, MessagesState, StateGraph
from lgkit.workshop._report import Point
from lgkit.workshop._trial import Points, Trial, exercise, same, thread


@exercise("7.1", 'The values of an unused thread are {}, so use .get("messages", []).')
def read_a_thread(transcript: Any) -> Points:
    builder = StateGraph(MessagesState).add_edge(START, "reply")
    builder.add_node("reply", lambda state: {"messages": [("ai", "OK")]})
    graph = builder.compile(checkpointer=InMemorySaver())
    for name, text in [("ann", "one"), ("bo", "other"), ("ann", "two")]:
        graph.invoke({"messages": text}, thread(name))
    look = "print graph.get_state(config).values for the thread"
    yield same("Both turns are there", transcript(graph, "ann"), ["one", "OK", "two", "OK"], look)
    yield same("Another thread has its own", transcript(graph, "bo"), ["other", "OK"], look)
    yield same("An unused thread has none", transcript(graph, "cy"), [], look)


@exercise("7.2", "Compile with a checkpointer that wraps the connection that you are given.")
def survive_a_restart(open_counter: Any) -> Points:
    look = "the checkpointer that you pass to compile"
    with TemporaryDirectory() as folder:
        path = Path(folder, "visits.db")
        for claim, visit in [("A new file starts at 1", 1), ("A restart carries on from there", 2)]:
            with closing(sqlite3.connect(path, check_same_thread=False)) as connection:
                graph = open_counter(connection)
                if not hasattr(graph, "invoke"):
                    yield Point(False, "It returns a compiled graph", f"It returned {graph!r}.")
                    return
                said = graph.invoke({"messages": "Hi"}, thread("ann"))["messages"][-1].content
            yield same(claim, said, f"Visit {visit}", look)


@exercise("7.3", "Put the customer in the namespace. store.get gives None the first time.")
def wish_list(builder: Any) -> Points:
    trial = Trial(builder)
    for claim, customer, product, wanted in [
        ("A first wish is listed", "ann", "phone", "phone"),
        ("A new thread adds to the list", "ann", "camera", "phone, camera"),
        ("Another customer has another list", "bo", "laptop", "laptop"),
    ]:
        messages = trial.start({"messages": product}, customer=customer).state["messages"]
        replies = [message.content for message in messages[1:]]
        yield same(claim, replies, [wanted], "the namespace that you give to get and put")


@exercise("8.1", "Fork at the checkpoint between read and price, and then run.")
def twelve_mugs(debugger: Any) -> Points:
    look = "show the debugger, and see in its timeline where your branch starts"
    branches = debugger.branches
    yield Point("twelve" in branches, "There is a branch twelve", f"It has {list(branches)}.", look)
    if "twelve" not in branches:
        return
    debugger.goto("twelve")
    yield same("It has run to the end", debugger.status, "done", look)
    ending = {key: debugger.state.get(key) for key in ("quantity", "total")}
    yield same("Twelve mugs cost 115", ending, {"quantity": 12, "total": 115}, look)
    reads = sum("read" in nodes for nodes in debugger.history()["nodes"])
    yield same("The model was called only once", reads, 1, look)


@exercise(
    "8.2", "The cursor is at the end, so say where to fork. The table's index holds the names."
)
def most_for_the_money(debugger: Any, most: Any) -> Points:
    look = "show the table that sweep returns"
    missing = [str(n) for n in range(15, 26) if str(n) not in debugger.branches]
    yield Point(not missing, "Each quantity has its branch", f"These lack one: {missing}.", look)
    if missing:
        return
    debugger.goto("25")
    yield same("The sweep starts before price", debugger.state.get("total"), 240, look)
    yield Point(most == 20, "most is the largest quantity within 200", f"It is {most!r}.", look)


class _Sum(TypedDict):
    n: int


@exercise(
    "8.3", "Find the snapshot with `node in snapshot.next`. Invoke what update_state returns."
)
def fork_by_hand(what_if: Any) -> Points:
    look = "which config you pass to update_state, and which to invoke"
    for node, wanted in [("double", -20), ("negate", -10)]:
        builder = StateGraph(_Sum).add_edge(START, "add")
        builder.add_sequence(
            [
                ("add", lambda state: {"n": state["n"] + 1}),
                ("double", lambda state: {"n": state["n"] * 2}),
                ("negate", lambda state: {"n": -state["n"]}),
            ]
        )
        graph = builder.compile(checkpointer=InMemorySaver())
        graph.invoke({"n": 1}, thread("sum"))
        claim = f"In add → double → negate, n = 10 before {node} ends as {wanted}"
        yield same(claim, what_if(graph, thread("sum"), node, {"n": 10}), {"n": wanted}, look)
