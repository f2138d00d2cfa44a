"""The methods of LangGraph's saver interface, called directly, and what becomes of values."""

import asyncio
import datetime
import decimal
import uuid
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from lgkit.checkpoint.memory import InMemorySaver
from lgkit.errors import StorageError
from tests.compat.runtimes import THREAD, history, questions
from tests.storage.conftest import *  # noqa: F403
from tests.together.savers import LANGGRAPH as lg
from tests.together.savers import Box, story, thread

base = pytest.importorskip("langgraph.checkpoint.base")

START = {"log": [], "x": 0}
ROOT = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}


@dataclass
class Order:
    item: str


def checkpoint(**values):
    versions = dict.fromkeys(values, 1)
    return {**base.empty_checkpoint(), "channel_values": values, "channel_versions": versions}


def at(saved):
    return {"configurable": {**ROOT["configurable"], "checkpoint_id": saved["id"]}}


def paused(saver):
    graph = lg.builder("a>b>c", b=lg.graph("p>q", q=lg.asking("ok?"))).compile(saver)
    graph.invoke(START, THREAD)
    return graph


def test_a_checkpoint_comes_back_as_it_was_put(place):
    given = checkpoint(log=[1, "二"], **{"branch:to:a": None, "join:a+b:c": {"a"}})
    given["versions_seen"] = {"a": {"log": 1}}
    metadata = {"source": "loop", "step": 3, "parents": {}, "tags": ["x"], "user": "ann"}
    config = place.saver().put(ROOT, given, metadata, given["channel_versions"])
    assert place.saver().get_tuple(THREAD) == (config, given, metadata, None, [])
    assert place.saver().get(thread("other")) is None


def test_a_write_keeps_its_first_value_and_a_report_its_last(place):
    def pending(saver):
        config = saver().put(ROOT, checkpoint(), {"step": 0}, {})
        for n in 1, 2:
            saver().put_writes(config, [("log", [n]), ("branch:to:b", None)], "id1")
            saver().put_writes(config, [("__resume__", [n])], "id1")
            saver().put_writes(config, [("__error__", f"failure {n}")], "id2")
        return sorted(saver().get_tuple(config).pending_writes)

    theirs = lg.InMemorySaver()
    assert pending(place.saver) == pending(lambda: theirs)


@pytest.mark.parametrize("forgets", [False, True])
def test_writes_that_overtake_their_checkpoint_are_kept_as_they_were(sqlite, forgets):
    saver, large = sqlite.saver(), "x" * 100_000
    first = checkpoint(text=large)
    second, items = checkpoint(), [large]
    saver.put(ROOT, first, {}, {})
    saver.put_writes(at(second), [("items", items)], "id")
    items.append("a later edit")
    if forgets:
        saver._cache.clear()
    saver.put(at(first), second, {}, {})
    assert sqlite.saver().get_tuple(THREAD).pending_writes == [("id", "items", [large])]


def test_the_newest_checkpoint_can_be_put_again_but_an_older_one_cannot(place):
    graph = paused(saver := place.saver())
    newest, older, *_ = saver.list(ROOT)
    newest.checkpoint["channel_values"]["x"] = 7
    saver.put(newest.config, newest.checkpoint, newest.metadata, {})
    assert place.saver().get_tuple(THREAD) == newest
    with pytest.raises(StorageError, match=r"never rewritten.*update_state"):
        saver.put(older.parent_config, older.checkpoint, older.metadata, {})
    assert graph.get_state(THREAD).values["x"] == 7
    assert graph.invoke(lg.Command(resume="yes"), THREAD)["log"][-2:] == ["yes", "c"]


def test_a_thread_moves_over_from_langgraphs_saver_oldest_first(place):
    builder, theirs = lg.builder("a>b"), lg.InMemorySaver()
    builder.compile(theirs, interrupt_before=["b"]).invoke(START, THREAD)

    def move(saved, thread_id):
        address = {**(saved.parent_config or ROOT)["configurable"], "thread_id": thread_id}
        place.saver().put({"configurable": address}, saved.checkpoint, saved.metadata, {})

    newest_first = list(theirs.list(THREAD))
    for saved in reversed(newest_first):
        move(saved, "t")
    assert builder.compile(place.saver()).invoke(None, THREAD)["log"] == ["a", "b"]
    move(newest_first[0], "backwards")
    with pytest.raises(StorageError, match="oldest first"):
        move(newest_first[1], "backwards")


def test_a_copy_of_a_thread_goes_its_own_way(place):
    graph = paused(saver := place.saver())
    asyncio.run(saver.acopy_thread("t", "copy"))
    assert story(graph.builder.compile(place.saver()), thread("copy")) == story(graph)
    assert graph.invoke(lg.Command(resume="yes"), thread("copy"))["log"][-2:] == ["yes", "c"]
    assert questions(graph.invoke(None, THREAD)) == ["ok?"]
    with pytest.raises(ValueError, match="'copy' exists already"):
        saver.copy_thread("t", "copy")


def test_only_whole_threads_are_removed(place):
    if not hasattr(base.BaseCheckpointSaver, "prune"):
        pytest.skip("This LangGraph cannot prune.")
    graph = paused(saver := place.saver())
    for name in "uv":
        graph.invoke(START, thread(name))
    for call in saver.prune, saver.delete_for_runs:
        with pytest.raises(NotImplementedError, match="Use delete_thread"):
            call(["t"])
    with pytest.raises(TypeError, match="list of thread ids"):
        saver.prune("uv", strategy="delete")
    saver.delete_thread("t")
    asyncio.run(saver.aprune(["u"], strategy="delete"))
    assert {s.config["configurable"]["thread_id"] for s in place.saver().list(None)} == {"v"}
    assert graph.get_state(THREAD).values == {}
    assert questions(graph.invoke(START, THREAD)) == ["ok?"]


def test_an_edit_in_place_does_not_reach_the_past(place):
    class Chat(TypedDict):
        messages: Annotated[list, lg.add_messages]

    def meddle(state):
        first = state["messages"][0]
        first.content += "!"
        first.additional_kwargs["seen"].append(len(state["messages"]))
        return {"messages": [AIMessage("ok")]}

    builder = lg.builder("a>b", Chat, a=meddle, b=meddle)
    hello = HumanMessage("hi", additional_kwargs={"seen": []})
    builder.compile(saver := place.saver()).invoke({"messages": [hello]}, THREAD, durability="sync")
    saver.get(THREAD)["channel_values"]["messages"][0].content = "changed by a reader"
    firsts = [s.values["messages"][0] for s in history(builder.compile(saver))[1:]]
    shown = [(first.content, first.additional_kwargs["seen"]) for first in firsts]
    assert shown == [("hi", []), ("hi!", [1]), ("hi!!", [1, 2])]


def test_values_come_back_whole(place):
    value = {
        "plain": [(1, 2), {3}, {4: "四"}, b"\0", deque([1]), Path("a"), Order("tea")],
        "standard": [uuid.UUID(int=1), decimal.Decimal("1.5"), datetime.date(2030, 1, 2)],
        "langgraph": [lg.Send("a", {"n": 1}), lg.Command(goto=[lg.Send("a", 1)], update={"n": 1})],
    }
    builder = lg.builder("a", Box, a=lambda state: {"value": value})
    builder.compile(place.saver()).invoke({"value": None}, THREAD)
    assert builder.compile(place.saver()).get_state(THREAD).values == {"value": value}


def test_a_value_that_is_no_data_is_refused_by_name(sqlite):
    graph = lg.builder("a", Box, a=lambda state: {"value": object()}).compile(sqlite.saver())
    with pytest.raises(TypeError, match=r"the key 'value' of (node 'a'|the state at step 1)"):
        graph.invoke({"value": 1}, THREAD, durability="sync")
    assert graph.get_state(THREAD).values == {"value": 1}


def test_a_secret_in_the_config_is_not_kept():
    saver = InMemorySaver()
    config = {"configurable": {"thread_id": "t", "api_key": "sk-1", "user": "ann"}}
    lg.builder("a").compile(saver).invoke(START, config)
    assert saver.get_tuple(THREAD).metadata["user"] == "ann"
    assert "sk-1" not in repr(list(saver.list(None)))


def test_runs_on_many_threads_at_once_do_not_mix(place):
    graph = lg.builder("a>c b>c", b=lg.graph("p>q")).compile(place.saver())
    configs = [thread(n) for n in range(12)]
    inputs = [{"log": [n]} for n in range(12)]
    results = graph.batch(inputs, configs)
    reader = graph.builder.compile(place.saver())
    assert [reader.get_state(config).values for config in configs] == results


def test_a_chat_costs_what_was_said(sqlite):
    def size_after(turns):
        reply = {"a": lambda state: {"messages": [AIMessage(uuid.uuid4().hex * 30)]}}
        graph = lg.builder("a", lg.MessagesState, **reply).compile(sqlite.saver())
        for _ in range(turns):
            graph.invoke({"messages": [HumanMessage(uuid.uuid4().hex * 30)]}, THREAD)
        return sqlite.sql("SELECT sum(length(data)) FROM lgkit_log")[0][0]

    early = size_after(20)
    assert size_after(40) < 3.2 * early
    assert early < 20 * 2 * 960 * 2.5
