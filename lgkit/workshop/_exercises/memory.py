"""Lessons 7 and 8: memory and time travel."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypedDict

from lgkit._text import preview
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.graph import START, MessagesState, StateGraph
from lgkit.workshop._report import Point
from lgkit.workshop._trial import (
    Points,
    Stumble,
    Trial,
    alone,
    attempt,
    every,
    exercise,
    on_branch,
    same,
    thread,
)


@exercise("7.1", 'The values of an unused thread are {}, so use .get("messages", []).')
def read_a_thread(transcript: Any) -> Points:
    builder = alone(MessagesState, "reply", lambda state: {"messages": [("ai", "OK")]})
    graph = builder.compile(checkpointer=InMemorySaver())
    for name, text in [("ann", "one"), ("bo", "other"), ("ann", "two")]:
        graph.invoke({"messages": text}, thread(name))
    look = "print graph.get_state(config).values for the thread"
    for claim, name, wanted in [
        ("Both turns are there", "ann", ["one", "OK", "two", "OK"]),
        ("Another thread has its own", "bo", ["other", "OK"]),
        ("An unused thread has none", "cy", []),
        ("Reading a thread adds nothing to it", "bo", ["other", "OK"]),
    ]:
        yield same(claim, attempt(transcript, graph, name, look=look), wanted, look)


@exercise("7.2", "Compile with a checkpointer that wraps the connection that you are given.")
def survive_a_restart(open_counter: Any) -> Points:
    look = "the checkpointer that you pass to compile"

    def counts(claim: str, path: Path, visit: int) -> Point:
        with closing(sqlite3.connect(path, check_same_thread=False)) as connection:
            graph = attempt(open_counter, connection)
            if not hasattr(graph, "invoke"):
                found = f"It returned {preview(graph, limit=200)}."
                raise Stumble(Point(False, "It returns a compiled graph", found))
            result = attempt(graph.invoke, {"messages": "Hi"}, thread("ann"), look=look)
        return same(claim, result["messages"][-1].content, f"Visit {visit}", look)

    with TemporaryDirectory() as folder:
        first, other, copy = (Path(folder, f"{name}.db") for name in ("first", "other", "copy"))
        yield counts("A new file starts at 1", first, 1)
        yield counts("A restart carries on from there", first, 2)
        yield counts("Another file has its own count", other, 1)
        shutil.copy(first, copy)
        yield counts("The count is in the file: a copy of the first carries on", copy, 3)


@exercise("7.3", "Put the customer in the namespace. store.get gives None the first time.")
def wish_list(builder: Any) -> Points:
    shop, new_shop = Trial(builder), Trial(builder)
    for claim, trial, customer, product, wanted in [
        ("A first wish is listed", shop, "ann", "phone", "phone"),
        ("A new thread adds to the list", shop, "ann", "camera", "phone, camera"),
        ("Another customer has another list", shop, "anna", "laptop", "laptop"),
        ("The first list is still whole", shop, "ann", "mug", "phone, camera, mug"),
        ("The lists are in the store: a new store has none", new_shop, "ann", "tea", "tea"),
    ]:
        messages = trial.start({"messages": product}, customer=customer).state["messages"]
        replies = [(message.type, message.content) for message in messages[1:]]
        yield same(claim, replies, [("ai", wanted)], "what you give to get and put, and return")


def _priced(claim: str, debugger: Any, branch: str, mugs: int, look: str) -> Points:
    with on_branch(debugger, branch):
        quantity, writes = debugger.state.get("quantity"), debugger.blame("total")
    totals = list(zip(writes["node"], writes["after"], strict=True))
    yield same(f"The branch {branch} has the quantity {mugs}", quantity, mugs, look)
    yield same(claim, totals, [("price", 12 * mugs), ("discount", 12 * mugs * 80 // 100)], look)
    history = debugger.history()
    due = list(history.loc[debugger.branches[branch], "next"])
    yield same(f"The branch {branch} has run to the end", due, [], look)


def _one_read(debugger: Any, look: str) -> Point:
    reads = sum("read" in nodes for nodes in debugger.history()["nodes"])
    return same("The model was called only once", reads, 1, look)


@exercise("8.1", "Fork at the checkpoint between read and price, and then run.")
def twelve_mugs(debugger: Any) -> Points:
    look = "show the debugger, and see in its timeline where your branch starts"
    branches = debugger.branches
    yield Point("twelve" in branches, "There is a branch twelve", f"It has {list(branches)}.", look)
    if "twelve" in branches:
        claim = "Twelve mugs cost 115, as the nodes work it out"
        yield from _priced(claim, debugger, "twelve", 12, look)
        yield _one_read(debugger, look)


@exercise(
    "8.2", "The cursor is at the end, so say where to fork. The table's index holds the names."
)
def most_for_the_money(debugger: Any, most: Any) -> Points:
    look = "show the table that sweep returns"
    quantities = range(15, 26)
    missing = [str(n) for n in quantities if str(n) not in debugger.branches]
    yield Point(not missing, "Each quantity has its branch", f"These lack one: {missing}.", look)
    if missing:
        return
    cases = (
        point
        for n in quantities
        for point in _priced(f"{n} mugs are priced", debugger, str(n), n, look)
    )
    yield every("The sweep starts before price, with each branch's own quantity", cases)
    yield _one_read(debugger, look)
    yield Point(most == 20, "most is the largest quantity within 200", f"It is {most!r}.", look)


class _Sum(TypedDict):
    n: int
    factor: int


def _sums(*factors: int, parallel: bool = False) -> Any:
    """Return a graph whose thread "sum" has had one turn with each factor.

    If `parallel`, an idle node is due beside `negate`.
    """
    builder = StateGraph(_Sum).add_edge(START, "add")
    builder.add_sequence(
        [
            ("add", lambda state: {"n": state["n"] + 1}),
            ("multiply", lambda state: {"n": state["n"] * state["factor"]}),
            ("negate", lambda state: {"n": -state["n"]}),
        ]
    )
    if parallel:
        builder.add_node("idle", lambda state: None).add_edge("multiply", "idle")
    graph = builder.compile(checkpointer=InMemorySaver())
    for factor in factors:
        graph.invoke({"n": 1, "factor": factor}, thread("sum"))
    return graph


@exercise(
    "8.3", "Find the snapshot with `node in snapshot.next`. Invoke what update_state returns."
)
def fork_by_hand(what_if: Any) -> Points:
    look = "which config you pass to update_state, and which to invoke"
    is_right = True
    for claim, factors, node, update, n in [
        ("In add → multiply → negate, n = 10 before multiply", [2], "multiply", {"n": 10}, -20),
        ("n = 10 before negate", [2], "negate", {"n": 10}, -10),
        ("factor = 7 before multiply", [2], "multiply", {"factor": 7}, -14),
        ("After three turns, a fork of the latest", [2, 3, 5], "multiply", {"n": 10}, -50),
    ]:
        got = attempt(what_if, _sums(*factors), thread("sum"), node, dict(update), look=look)
        wanted = {"factor": factors[-1], **update, "n": n}
        yield same(f"{claim} ends as {n}", got, wanted, look)
        is_right = is_right and got == wanted
    # A fork at this graph's end raises, which would only hide the simpler mistakes above.
    if is_right:
        graph, look = _sums(2, parallel=True), "`next`, which may hold several nodes"
        got = attempt(what_if, graph, thread("sum"), "negate", {"n": 10}, look=look)
        claim = "A node that was due beside another node is found"
        yield same(claim, got, {"factor": 2, "n": -10}, look)
