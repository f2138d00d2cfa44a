"""Where lgkit differs on purpose. Each row of docs/langgraph.md has a test here or beside this."""

import asyncio
import operator
import sqlite3
import threading
import time
from collections import deque
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage
from pydantic import BaseModel

from tests.compat.runtimes import (
    END,
    PATIENCE,
    START,
    THREAD,
    State,
    before,
    failing,
    history,
    outline,
    questions,
)

IN = {"x": 0}


@pytest.fixture(params=["memory", "sqlite"])
def saver(request, kit):
    if request.param == "memory":
        yield kit.InMemorySaver()
    else:
        with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
            yield kit.module("checkpoint.sqlite").SqliteSaver(connection)


def names_all(caught, *words):
    text = " ".join(str(warning.message) for warning in caught)
    return all(word in text for word in words)


def test_an_edit_keeps_a_goto_target(kit, saver):
    builder = kit.builder("a", a=lambda s: kit.Command(goto="b"), b=lambda s: {"log": [s["x"]]})
    graph = builder.compile(saver, interrupt_before=["b"])
    graph.invoke(IN, THREAD)
    graph.update_state(THREAD, {"x": 3})
    graph.update_state(THREAD, {"x": 4})
    assert graph.invoke(None, THREAD)["log"] == [4]


@pytest.mark.parametrize("sender", ["command", "router"])
def test_an_edit_keeps_sends_and_does_not_double_them(kit, saver, sender):
    sends = [kit.Send("w", 1), kit.Send("w", 2)]
    command = kit.Command(goto=sends) if sender == "command" else None
    builder = kit.builder("a", a=lambda s: command, w=lambda n: {"log": [n]})
    if sender == "router":
        builder.add_conditional_edges("a", lambda s: sends)
    graph = builder.compile(saver, interrupt_before=["w"])
    graph.invoke(IN, THREAD)
    graph.update_state(THREAD, {"x": 4})
    assert graph.invoke(None, THREAD) == {"log": [1, 2], "x": 4}


def test_each_answer_to_one_pause_makes_a_branch(kit, saver):
    graph = kit.builder("a", a=kit.asking("colour?")).compile(saver)
    graph.invoke(IN, THREAD)
    pause = graph.get_state(THREAD).config
    for colour in ("red", "blue", "green"):
        assert graph.invoke(kit.Command(resume=colour), pause)["log"] == [colour]
    assert [s.values["log"] for s in history(graph) if not s.next] == [["red"], ["blue"], ["green"]]


def test_a_second_answer_reaches_a_child(kit, saver):
    graph = kit.builder("s", s=kit.graph("i>j", j=kit.asking("?"))).compile(saver)
    graph.invoke(IN, THREAD)
    pause = graph.get_state(THREAD).config
    for colour in ("red", "blue"):
        assert graph.invoke(kit.Command(resume=colour), pause)["log"] == ["i", colour]


def test_replay_from_inside_a_child_starts_there(kit, saver):
    ran = []
    child = kit.graph("i>j", i=lambda s: ran.append("i"), j=lambda s: ran.append("j") or {"x": 1})
    graph = kit.builder("s>z", s=child).compile(saver)
    graph.invoke(IN, THREAD)
    inside = before(graph, "j", config=before(graph, "s").tasks[0].state)
    assert graph.invoke(None, inside.config) == {"log": ["z"], "x": 1}
    assert ran == ["i", "j", "j"]


@pytest.mark.parametrize("source", ["a", START])
def test_continuing_after_a_router_raised_routes_again(kit, saver, source):
    lookup = failing(ConnectionError("down"), then="b")
    builder = kit.builder("a", b={}).add_conditional_edges(source, lambda s: lookup(s)["log"])
    graph = builder.compile(saver)
    with pytest.raises(ConnectionError):
        graph.invoke(IN, THREAD)
    assert graph.invoke(None, THREAD)["log"] == ["a", "b"]


def test_each_tool_gets_its_own_answer_and_finishes_once(kit):
    done = []

    def confirm(action: str) -> str:
        """Ask before acting."""
        done.append(f"{action}={kit.interrupt(action)}")
        return action

    calls = [{"name": "confirm", "args": {"action": a}, "id": a} for a in ("refund", "erase")]
    graph = kit.saved("t", kit.MessagesState, t=kit.ToolNode([confirm]))
    pending = graph.invoke({"messages": [AIMessage("", tool_calls=calls)]}, THREAD)["__interrupt__"]
    ids = {pause.value: pause.id for pause in pending}
    assert questions(graph.invoke(kit.Command(resume={ids["erase"]: "no"}), THREAD)) == ["refund"]
    graph.invoke(kit.Command(resume={ids["refund"]: "yes"}), THREAD)
    assert done == ["erase=no", "refund=yes"]


@pytest.mark.parametrize("edges", ["i j", "i"])
def test_every_command_to_the_parent_counts(kit, edges):
    up = [kit.Command(graph=kit.Command.PARENT, update={"log": [n]}, goto=n * 2) for n in "ij"]
    nodes = {"i": lambda s: up} if edges == "i" else {"i": lambda s: up[0], "j": lambda s: up[1]}
    graph = kit.graph("s", s=kit.graph(edges, **nodes), ii={}, jj={})
    assert graph.invoke(IN)["log"] == ["i", "j", "ii", "jj"]


def test_an_edit_that_is_left_behind_is_pointed_out(kit, saver):
    graph = kit.builder("a>b").compile(saver)
    graph.invoke(IN, THREAD)
    old = before(graph, "b").config
    edited = graph.update_state(old, {"x": 40})
    with pytest.warns(UserWarning) as caught:
        assert graph.invoke(None, old)["x"] == 0
    assert names_all(caught, "update_state", edited["configurable"]["checkpoint_id"])


@pytest.mark.parametrize("answer", [None, "yes"])
def test_a_pause_outlives_a_graph_that_lacks_its_node(kit, saver, answer):
    graph = kit.builder("a>approve", approve=kit.asking("?")).compile(saver)
    graph.invoke(IN, THREAD)
    with pytest.raises(Exception, match="approve"):
        kit.builder("a>renamed").compile(saver).invoke(
            answer and kit.Command(resume=answer), THREAD
        )
    assert graph.invoke(kit.Command(resume="later"), THREAD)["log"] == ["a", "later"]


def test_none_is_an_answer(kit, saver):
    graph = kit.builder("a", a=kit.asking("?")).compile(saver)
    graph.invoke(IN, THREAD)
    assert graph.invoke(kit.Command(resume=None), THREAD)["log"] == [None]


@pytest.mark.parametrize("as_command", [False, True])
def test_an_unknown_key_is_named_with_the_nearest(kit, as_command):
    update = {"x": 1, "logg": [2]}
    graph = kit.graph("count", count=lambda s: kit.Command(update=update) if as_command else update)
    with pytest.warns(UserWarning) as caught:
        assert graph.invoke(IN) == {"log": [], "x": 1}
    assert names_all(caught, "count", "logg", "'log'")


def pick_desk(state):
    return "billing"


def test_an_unknown_route_names_router_value_and_choices(kit):
    with pytest.raises(KeyError) as error:
        kit.builder("sales").add_conditional_edges(
            "sales", pick_desk, {"buy": END}
        ).compile().invoke(IN)
    assert all(word in str(error.value) for word in ("pick_desk", "billing", "buy"))
    with pytest.warns(UserWarning) as caught:
        kit.builder("sales").add_conditional_edges("sales", pick_desk).compile().invoke(IN)
    assert names_all(caught, "pick_desk", "billing", "sales")


def test_an_unknown_goto_is_named(kit):
    with pytest.warns(UserWarning) as caught:
        kit.graph("triage", triage=lambda s: kit.Command(goto="shipp"), ship={}).invoke(IN)
    assert names_all(caught, "triage", "shipp")


class WalletModel(BaseModel):
    credit: Annotated[int, operator.add] = 50
    seen: int = -1


@dataclass
class WalletRecord:
    credit: Annotated[int, operator.add] = 50
    seen: int = -1


@pytest.mark.parametrize("schema", [WalletModel, WalletRecord])
def test_the_default_of_a_reducer_field_is_its_starting_value(kit, schema):
    graph = kit.graph("a", schema, a=lambda s: {"seen": s.credit, "credit": 1})
    assert graph.invoke({"seen": 0}) == {"credit": 51, "seen": 50}
    assert graph.invoke({"credit": 7}) == {"credit": 8, "seen": 7}
    assert graph.invoke(schema()) == {"credit": 51, "seen": 50}


def test_the_picture_reads_the_targets_of_a_plain_router(kit):
    def route(state):
        return "revise" if state["x"] < 2 else END

    def targets(router):
        builder = kit.builder("draft", revise={}, other={}).add_conditional_edges("draft", router)
        return {e.target for e in builder.compile().get_graph().edges if e.source == "draft"}

    assert targets(route) == {"revise", END}
    assert targets(lambda state: state["where"]) >= {"revise", "other", END}


def test_a_picture_is_drawn_locally(kit):
    assert kit.graph("a>b").get_graph().draw_mermaid_png().startswith(b"\x89PNG")


def test_sync_and_async_mix_freely(kit, saver):
    async def node(state):
        await asyncio.sleep(0)
        return {"log": [kit.interrupt("?")]}

    async def inside_a_running_loop():
        assert questions(graph.invoke(IN, THREAD)) == ["?"]
        return await graph.ainvoke(kit.Command(resume="yes"), THREAD)

    graph = kit.builder("a>b", b=node).compile(saver)
    assert asyncio.run(inside_a_running_loop())["log"] == ["a", "yes"]


def test_a_command_as_input_leaves_its_checkpoint_alone(kit, saver):
    graph = kit.builder("a>b").compile(saver, interrupt_before=["b"])
    graph.invoke(IN, THREAD)
    pause = graph.get_state(THREAD)
    assert graph.invoke(kit.Command(update={"x": 1}), THREAD)["x"] == 1
    assert graph.get_state(pause.config).values == pause.values
    assert outline(graph)[2:] == [(1, "loop", ("b",)), (1, "update", ("b",)), (2, "loop", ())]


def test_leaving_a_stream_at_an_update_leaves_the_step_finished(kit, saver):
    graph = kit.builder("a>b").compile(saver)
    chunks = graph.stream(IN, THREAD)
    next(chunks)
    assert outline(graph)[-1] == (1, "loop", ("b",))
    chunks.close()


def test_a_sibling_that_outlives_a_failure_is_kept(kit, saver):
    started, failed = threading.Event(), threading.Event()

    def slow(state):
        started.set()
        failed.wait(PATIENCE)
        time.sleep(0.02)
        return {"log": ["a"]}

    def broken(state):
        started.wait(PATIENCE)
        failed.set()
        raise ValueError

    graph = kit.builder("a b", a=slow, b=broken).compile(saver)
    with pytest.raises(ValueError):
        graph.invoke(IN, THREAD)
    assert (graph.get_state(THREAD).values["log"], graph.get_state(THREAD).next) == (["a"], ("b",))


def test_a_thread_is_readable_after_a_conflict(kit, saver):
    graph = kit.builder("a b", a=lambda s: {"x": 1}, b=lambda s: {"x": 2}).compile(saver)
    with pytest.raises(kit.InvalidUpdateError):
        graph.invoke(IN, THREAD)
    assert graph.get_state(THREAD).values["x"] == history(graph)[-1].values["x"] == 0


def test_history_is_readable_after_an_invalid_write(kit, saver):
    graph = kit.builder("a>b", WalletModel, a=lambda s: {"seen": "plenty"}).compile(saver)
    with pytest.raises(ValueError, match="seen"):
        graph.invoke({"seen": 1}, THREAD)
    assert [s.values.get("seen") for s in history(graph)] == [None, 1, "plenty"]


@pytest.mark.parametrize("value", [(1, 2), {(0, 5), (7, 7)}, deque("xy", maxlen=2)], ids=repr)
def test_values_keep_their_type(kit, saver, value):
    graph = kit.builder("a", a=lambda s: {"x": value}).compile(saver)
    graph.invoke(IN, THREAD)
    stored = graph.get_state(THREAD).values["x"]
    assert (stored, type(stored)) == (value, type(value))
    assert getattr(stored, "maxlen", None) == getattr(value, "maxlen", None)


def test_a_dataframe_survives(kit, saver):
    pandas = pytest.importorskip("pandas")
    table = pandas.DataFrame({"qty": [3, 5], "item": ["nut", "螺栓"]}, index=["r1", "r2"])
    graph = kit.builder("a", a=lambda s: {"x": table}).compile(saver)
    graph.invoke(IN, THREAD)
    pandas.testing.assert_frame_equal(graph.get_state(THREAD).values["x"], table)


@pytest.mark.filterwarnings("ignore")
def test_editing_in_place_spares_the_input_past_chunks_and_history(kit, saver):
    mine = [3, 1, 2]
    builder = kit.builder("a>b", State, b=lambda s: s["x"].append(4))
    graph = builder.add_conditional_edges("a", lambda s: s["x"].sort() or []).compile(saver)
    first, *_ = graph.stream({"x": mine}, THREAD, stream_mode="values")
    assert mine == first["x"] == history(graph)[1].values["x"] == [3, 1, 2]
    assert graph.get_state(THREAD).values["x"] == [1, 2, 3, 4]


def test_a_closed_stream_leaves_no_task_behind(kit):
    async def endless(state, writer):
        writer("started")
        await asyncio.sleep(PATIENCE)

    async def run():
        chunks = kit.graph("a b", a=endless, b=endless).astream(IN, stream_mode="custom")
        await anext(chunks)
        await chunks.aclose()
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(run())


def test_a_closed_stream_leaves_no_node_running(kit):
    running, closing_now = set(), threading.Event()

    def node(state, writer):
        running.add(threading.get_ident())
        writer("started")
        closing_now.wait(PATIENCE)
        time.sleep(0.02)
        running.discard(threading.get_ident())
        return {"log": ["ran"]}

    graph = kit.saved("a>z b>z", a=node, b=node)
    chunks = graph.stream(IN, THREAD, stream_mode="custom")
    next(chunks)
    closing_now.set()
    chunks.close()
    assert running == set()
    assert graph.invoke(None, THREAD)["log"] == ["ran", "ran", "z"]


def test_continuing_does_not_repeat_an_answer_in_a_child(kit, saver):
    graph = kit.builder("s", s=kit.graph("i", i=kit.asking("first?", "second?"))).compile(saver)
    graph.invoke(IN, THREAD)
    graph.invoke(kit.Command(resume="yes"), THREAD)
    assert questions(graph.invoke(None, THREAD)) == ["second?"]


@pytest.mark.parametrize("method", ["update_state", "invoke"])
def test_a_command_on_a_finished_thread_is_not_lost(kit, saver, method):
    graph = kit.builder("a").compile(saver)
    graph.invoke(IN, THREAD)
    graph.invoke(kit.Command(update={"log": ["command"]}), THREAD)
    getattr(graph, method)(*((IN, THREAD) if method == "invoke" else (THREAD, IN)))
    assert graph.get_state(THREAD).values["log"][:2] == ["a", "command"]
