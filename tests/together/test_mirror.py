"""A thread in one of LangGraph's savers is read as lgkit's records, and written back.

MIRROR_EXAMPLES=500 pytest tests/together/test_mirror.py
"""

import asyncio
import os
import sqlite3
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.runnables import RunnableLambda

pytest.importorskip("langgraph")

from langgraph.checkpoint import base
from langgraph.checkpoint.memory import InMemorySaver as TheirSaver
from langgraph.types import Command, interrupt

from lgkit._bridge.calls import copy_for_reentry
from lgkit._bridge.mirror import MirrorSaver, copy_in
from lgkit._bridge.saver import LangGraphSaver
from lgkit.checkpoint._values import thaw
from lgkit.checkpoint.memory import InMemorySaver
from tests.compat.differential.compare import compare
from tests.compat.differential.survey import random_cases
from tests.compat.runtimes import THREAD, Api
from tests.together.savers import LANGGRAPH, LGKIT, Items, story, without_ids

EXAMPLES = int(os.environ.get("MIRROR_EXAMPLES", "15"))
ID = THREAD["configurable"]["thread_id"]


@pytest.fixture(autouse=True)
def versions_of_the_host(monkeypatch):
    def next_version(self, current, channel=None):
        ask = getattr(self.saver, "_next_version", lambda current: usual(self, current))
        return ask(current)

    usual = LangGraphSaver.get_next_version
    monkeypatch.setattr(LangGraphSaver, "get_next_version", next_version)


def their_sqlite():
    sqlite = pytest.importorskip("langgraph.checkpoint.sqlite")
    return sqlite.SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False))


class OnlyAsync(base.BaseCheckpointSaver):
    def __init__(self):
        super().__init__()
        self.inner = TheirSaver()
        for name in ("aget_tuple", "alist", "aput", "aput_writes", "get_next_version"):
            setattr(self, name, getattr(self.inner, name))


class Both(TheirSaver):
    """Also gives all that it stores to one of lgkit's savers."""

    def __init__(self):
        super().__init__()
        self.lgkit = InMemorySaver()

    def put(self, *arguments):
        self.lgkit.put(*arguments)
        return super().put(*arguments)

    def put_writes(self, config, writes, task_id, task_path=""):
        self.lgkit.put_writes(config, writes, task_id, task_path)
        super().put_writes(config, writes, task_id, task_path)


@pytest.fixture(params=[TheirSaver, their_sqlite])
def host(request):
    return request.param()


def copied(host):
    copy_in(host, ID, saver := InMemorySaver())
    return saver


def records(saver):
    """Return all that the debugger reads of a thread."""
    thread = saver._open(ID)

    def live(stored):
        return without_ids(thaw(stored, thread.codec))

    def outcome(each):
        writes = each.writes and [(key, live(value), over) for key, value, over in each.writes]
        routes = each.routes and [getattr(target, "node", target) for target in each.routes]
        return writes, routes, each.error, [question.id for question in each.questions]

    # A host files an edit that acts as a due node under that node's task id, as if it had run.
    edited = {each.parent_id for each in thread.checkpoints.values() if each.source == "update"}
    return {
        id: {
            "place": (each.parent_id, each.step, each.source, each.origin),
            "values": {key: live(value) for key, value in each.values.items()},
            "due": each.agenda.tasks(),
            "outcomes": {
                key: outcome(found)
                for key, _ in each.agenda.tasks()
                if (found := thread.outcomes_of(each).get(key))
                and not (id in edited and found.writes is not None)
            },
            "paused": id in thread.first_pauses,
        }
        for id, each in thread.checkpoints.items()
    }


def runs_on(make_saver, first_seed):
    """Run random graphs, check that they behave, and yield the savers that they used."""
    subject = Api("langgraph")
    for case in random_cases(EXAMPLES, first_seed):
        made = []
        subject.InMemorySaver = lambda made=made: made.append(make_saver()) or made[-1]
        assert not (mismatch := compare(case, LANGGRAPH, subject)), str(mismatch)
        yield from made


def test_random_threads_are_read_as_the_adapter_would_have_stored_them():
    found = [(records(copied(both)), records(both.lgkit)) for both in runs_on(Both, 0)]
    assert any(read for read, _ in found)
    for read, stored in found:
        assert read == stored


@pytest.mark.parametrize("make_host", [TheirSaver, their_sqlite])
def test_random_threads_reach_the_host_and_come_back(make_host):
    for mirror in runs_on(lambda: MirrorSaver(make_host()), 10**6):
        before, version = records(mirror), mirror._open(ID).version
        assert records(copied(mirror.host)) == before
        mirror.refresh(ID)
        assert (records(mirror), mirror._open(ID).version) == (before, version)


def says(name, log=None):
    return lambda state: (log is not None and log.append(name)) or {"items": [name]}


def asks(state):
    return {"items": [interrupt("first?"), interrupt("second?")]}


def nested(inner_runtime=LANGGRAPH, log=None):
    ask = inner_runtime.interrupt
    inner = inner_runtime.graph(
        "x>y", Items, x=says("x", log), y=lambda state: {"items": [ask("which?")]}
    )

    sub = RunnableLambda(lambda state: {"items": []}) | inner
    return LANGGRAPH.builder("a>sub>z", Items, a=says("a", log), sub=sub, z=says("z", log))


@pytest.mark.parametrize("inner", [LANGGRAPH, LGKIT], ids=["langgraph", "lgkit"])
@pytest.mark.parametrize("mirror_first", [True, False])
def test_host_and_mirror_take_turns(host, inner, mirror_first):
    log, mirror = [], MirrorSaver(host)
    first, second = (nested(inner, log).compile(saver) for saver in (mirror, host))
    first, second = (first, second) if mirror_first else (second, first)
    first.invoke({"items": []}, THREAD)
    mirror.refresh(ID)
    assert second.invoke(Command(resume="this"), THREAD) == {"items": ["a", "x", "this", "z"]}
    mirror.refresh(ID)
    assert log == ["a", "x", "z"]
    assert story(first) == story(second)
    if inner is LANGGRAPH:
        assert records(copied(host)) == records(mirror)
    thread = mirror._open(ID)
    ((caller, _), newest), *others = thread.by_caller.items()
    assert not others and thread.checkpoints[caller].agenda.nodes == ("sub",)
    assert newest.runtime == ("lgkit" if inner is LGKIT else "LangGraph")


def test_new_writes_of_a_known_checkpoint_are_taken(host):
    graph, mirror = LANGGRAPH.builder("q", Items, q=asks).compile(host), MirrorSaver(host)
    seen = LANGGRAPH.builder("q", Items, q=asks).compile(mirror)
    for input, question in ({"items": []}, "first?"), (Command(resume=1), "second?"):
        graph.invoke(input, THREAD)
        mirror.refresh(ID)
        assert [each.value for each in seen.get_state(THREAD).interrupts] == [question]
    assert seen.invoke(Command(resume=2), THREAD) == {"items": [1, 2]}
    assert story(graph) == story(seen)


def test_two_branches_keep_their_own_values(host):
    builder = LANGGRAPH.builder("a>b", Items, a=says("a"), b=says("b"))
    graph = builder.compile(MirrorSaver(host))
    graph.invoke({"items": []}, THREAD)
    at = list(graph.get_state_history(THREAD))[1].config
    graph.invoke(None, graph.update_state(at, {"items": ["edit"]}))
    assert story(builder.compile(host)) == story(graph)
    assert story(graph)[3]["values"] == {"items": ["a", "b"]}


def test_a_node_with_a_join_that_never_fired_is_recognised():
    builder = LANGGRAPH.builder("a", Items, a=says("a"))
    builder.add_node("p", says("p")).add_node("q", says("q")).add_edge(["p", "q"], "a")
    builder.compile(both := Both()).invoke({"items": []}, THREAD)
    read = records(copied(both))
    assert read == records(both.lgkit)
    assert [*list(read.values())[1]["outcomes"]] == ["a"]


def test_nothing_new_costs_a_few_reads():
    class Counting(TheirSaver):
        listed = 0

        def list(self, *arguments, **selection):
            for saved in super().list(*arguments, **selection):
                self.listed += 1
                yield saved

    graph = nested().compile(host := Counting())
    for _ in range(5):
        graph.invoke({"items": []}, THREAD)
        graph.invoke(Command(resume="this"), THREAD)
    saver = copied(host)
    host.listed = 0
    copy_in(host, ID, saver)
    assert host.listed == 1


def test_notes_come_back_and_stay_out_of_the_graphs_history(host):
    graph, mirror = nested().compile(host), MirrorSaver(host)
    graph.invoke({"items": []}, THREAD)
    before = story(graph)
    mirror.refresh(ID)
    for value in ("old", {"pair": (1, 2), "message": AIMessage("hi")}):
        mirror._write_note(ID, "debugger/x", value)
    assert copied(host)._read_notes(ID) == {"debugger/x": value}
    assert story(graph) == before


def test_what_the_host_refuses_is_not_taken():
    class Full(TheirSaver):
        def put(self, *arguments):
            raise OSError("no room")

    mirror = MirrorSaver(Full())
    with pytest.raises(OSError, match="no room"):
        nested().compile(mirror).invoke({"items": []}, THREAD)
    assert not mirror._open(ID).checkpoints


def test_a_thread_deleted_in_the_host_is_gone(host):
    nested().compile(mirror := MirrorSaver(host)).invoke({"items": []}, THREAD)
    host.delete_thread(ID)
    mirror.refresh(ID)
    assert mirror.get_tuple(THREAD) is None


def reenter(mirror):
    """Copy the paused checkpoints of the subgraph and of its caller, as going back there does."""
    thread = mirror._open(ID)
    outer, inner = sorted(map(thread.checkpoints.get, thread.first_pauses), key=namespace_of)
    call = namespace_of(inner)
    made = copy_for_reentry(mirror, thread, outer, outer.origin, call, False)
    origin = inner.origin._replace(parents={"": made.id}, caller=(made.id, call))
    copy_for_reentry(mirror, thread, inner, origin, None, False)


def namespace_of(record):
    return record.origin.namespace


def test_the_host_goes_on_from_copies(host):
    log, mirror = [], MirrorSaver(host)
    graph = nested(log=log).compile(mirror)
    (question,) = graph.invoke({"items": []}, THREAD)["__interrupt__"]
    graph.invoke(Command(resume={question.id: "this"}), THREAD)
    reenter(mirror)
    back = copied(host)
    assert records(back) == records(mirror)
    assert back.get(THREAD)["id"] == mirror.get(THREAD)["id"] != host.get(THREAD)["id"]

    graph = nested(log=log).compile(host)
    (question,) = graph.invoke(None, THREAD)["__interrupt__"]
    result = graph.invoke(Command(resume={question.id: "that"}), THREAD)
    assert (result, log) == ({"items": ["a", "x", "that", "z"]}, ["a", "x", "z", "z"])
    mirror.refresh(ID)
    assert records(copied(host)) == records(mirror)
    thread = mirror._open(ID)
    assert len(thread.heads) == 2
    ends = [thaw(each.values["items"], thread.codec) for each in thread.by_caller.values()]
    assert ends == [["x", "this"], ["x", "that"]]


def channel(module, name):
    return getattr(pytest.importorskip(f"langgraph.channels.{module}"), name)


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_delta_channel_with_snapshots(host, durability):
    def extend(items, updates):
        return [*items, *(item for update in updates for item in update)]

    class State(TypedDict):
        items: Annotated[list, channel("delta", "DeltaChannel")(extend, snapshot_frequency=5)]

    builder = LANGGRAPH.builder("a>b", State, a=says("a"), b=says("b"))
    mirror, expected = MirrorSaver(host), []
    for turn, saver in enumerate([host, mirror] * 3):
        mirror.refresh(ID)
        expected += [turn, "a", "b"]
        result = builder.compile(saver).invoke({"items": [turn]}, THREAD, durability=durability)
        assert result == {"items": expected}
    assert story(builder.compile(copied(host))) == story(builder.compile(host))


def test_a_transcript_is_edited_and_forked():
    class Chat(TypedDict):
        messages: Annotated[list, channel("transcript", "TranscriptChannel")(list)]

    builder = LANGGRAPH.builder("a", Chat, a=lambda s: {"messages": [AIMessage("hi")]})
    mirror = MirrorSaver(host := TheirSaver())
    for turn, saver in zip("123", [mirror, host, mirror], strict=True):
        mirror.refresh(ID)
        builder.compile(saver).invoke({"messages": [HumanMessage(turn, id=turn)]}, THREAD)
    graph = builder.compile(mirror)
    graph.update_state(THREAD, {"messages": [HumanMessage("two", id="2"), RemoveMessage("3")]})
    early = list(graph.get_state_history(THREAD))[4].config
    graph.invoke({"messages": [HumanMessage("other")]}, early)
    thread = mirror._open(ID)
    old = thread.checkpoints[early["configurable"]["checkpoint_id"]]
    copy_for_reentry(mirror, thread, old, old.origin, None, True)
    assert story(builder.compile(host)) == story(graph) == story(builder.compile(copied(host)))
    texts = ["human: 1", "ai: hi", "human: two", "ai: hi", "ai: hi"]
    assert {"messages": texts} in [each["values"] for each in story(graph)]


async def takes_turns_with(host):
    mirror = MirrorSaver(host)
    await nested().compile(host).ainvoke({"items": []}, THREAD)
    mirror.refresh(ID)  # As a notebook's cell does, this holds the loop.
    nested().compile(mirror).invoke(Command(resume="this"), THREAD)
    assert mirror._blocking
    return (await nested().compile(host).aget_state(THREAD)).values


def test_a_host_with_only_async_methods():
    assert asyncio.run(takes_turns_with(OnlyAsync())) == {"items": ["a", "x", "this", "z"]}


def test_an_async_sqlite_host_on_its_own_loop():
    aio = pytest.importorskip("langgraph.checkpoint.sqlite.aio")

    async def main():
        async with aio.AsyncSqliteSaver.from_conn_string(":memory:") as host:
            return await takes_turns_with(host)

    assert asyncio.run(main()) == {"items": ["a", "x", "this", "z"]}
