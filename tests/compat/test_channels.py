"""Channels as annotations of state keys. Tests with the fixture `kit` show where lgkit differs."""

import asyncio
import copy
import operator
import pickle
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass, field
from typing import Annotated, NotRequired, Required

import pytest
from pydantic import BaseModel
from typing_extensions import TypedDict

from tests.compat.runtimes import END, START, THREAD, before, collect, history


def extend(current, writes):
    return [*current, *(item for write in writes for item in write)]


ANNOTATIONS = {
    "last": lambda c: c.LastValue,
    "last object": lambda c: c.LastValue(list),
    "sum": lambda c: c.BinaryOperatorAggregate(list, operator.add),
    "topic": lambda c: c.Topic,
    "topic object": lambda c: c.Topic(str),
    "archive": lambda c: c.Topic(str, accumulate=True),
    "ephemeral": lambda c: c.EphemeralValue,
    "ephemeral object": lambda c: c.EphemeralValue(list),
    "unguarded ephemeral": lambda c: c.EphemeralValue(list, guard=False),
    "untracked": lambda c: c.UntrackedValue,
    "unguarded untracked": lambda c: c.UntrackedValue(list, guard=False),
    "any": lambda c: c.AnyValue,
    "any object": lambda c: c.AnyValue(list),
    "delta": lambda c: c.DeltaChannel(extend, snapshot_frequency=2),
}


def state_with(lg, kind):
    channel = ANNOTATIONS[kind](lg.module("channels"))
    return TypedDict("State", {"v": Annotated[list, channel], "log": Annotated[list, operator.add]})


def writes(*items):
    return lambda state: {"v": list(items)}


def looks(state):
    return {"log": [state.get("v")]}


def each(*rows):
    """Parametrize by `kind` and `expected`, from rows of (kinds, expected)."""
    cases = [(kind, expected) for kinds, expected in rows for kind in kinds.split(", ")]
    return pytest.mark.parametrize(("kind", "expected"), cases, ids=[kind for kind, _ in cases])


@each(
    ("last, last object, untracked", [["a"], ["a"]]),
    ("sum, archive, delta", [["in", "a"], ["in", "a"]]),
    ("topic, topic object, ephemeral, ephemeral object, any, any object", [["a"], None]),
)
def test_what_the_next_two_steps_see_of_a_write(lg, kind, expected):
    graph = lg.graph("a>b>c", state_with(lg, kind), a=writes("a"), b=looks, c=looks)
    assert graph.invoke({"v": ["in"]})["log"] == expected
    assert asyncio.run(graph.ainvoke({"v": ["in"]}))["log"] == expected


@each(("last, topic, archive, ephemeral, untracked, any", None), ("sum, delta", []))
def test_the_value_before_any_write(lg, kind, expected):
    assert lg.graph("a", state_with(lg, kind), a=looks).invoke({})["log"] == [expected]


@each(
    ("sum, topic, archive, delta", ["a", "b"]),
    ("unguarded ephemeral, unguarded untracked, any", ["b"]),
)
def test_parallel_writes(lg, kind, expected):
    graph = lg.graph("b>c a>c", state_with(lg, kind), a=writes("a"), b=writes("b"), c=looks)
    assert graph.invoke({})["log"] == [expected]


@pytest.mark.parametrize("kind", ["last", "ephemeral", "untracked"])
def test_a_guarded_channel_refuses_parallel_writes(lg, kind):
    graph = lg.graph("a b", state_with(lg, kind), a=writes("a"), b=writes("b"))
    with pytest.raises(lg.InvalidUpdateError, match=r"At key 'v'.*only one value per step"):
        graph.invoke({})


def test_a_topic_takes_an_item_or_a_list_and_an_empty_one_is_left_out(lg):
    nodes = {"a": lambda s: {"v": "a"}, "b": writes("b", "c"), "c": writes()}
    graph = lg.saved("a>c b>c", state_with(lg, "topic"), **nodes)
    graph.invoke({}, THREAD)
    assert [s.values.get("v") for s in history(graph)] == [None, None, ["a", "b", "c"], None]


def test_a_delta_reducer_gets_the_writes_of_a_step_in_one_call(lg):
    calls = []

    def merge(current, updates):
        calls.append(updates)
        return current | {key: value for update in updates for key, value in update.items()}

    class State(TypedDict):
        files: Annotated[NotRequired[dict[str, int]], lg.module("channels").DeltaChannel(merge)]

    graph = lg.graph("a b", State, a=lambda s: {"files": {"a": 1}}, b=lambda s: {"files": {"b": 2}})
    assert graph.invoke({}) == {"files": {"a": 1, "b": 2}}
    assert calls == [[{"a": 1}, {"b": 2}]]


@pytest.mark.parametrize("kind", ["sum", "delta"])
def test_an_overwrite_wins_over_other_writes(lg, kind):
    nodes = {"a": writes("a"), "b": lambda s: {"v": lg.Overwrite(["new"])}, "c": writes("c")}
    graph = lg.saved("a b c", state_with(lg, kind), **nodes)
    assert graph.invoke({"v": ["in"]}, THREAD)["v"] == ["new"]
    assert graph.get_state(THREAD).values["v"] == ["new"]
    twice = lg.graph("a b", state_with(lg, kind), a=nodes["b"], b=nodes["b"])
    with pytest.raises(lg.InvalidUpdateError, match="one Overwrite"):
        twice.invoke({})


def test_overwriting_a_delta_channel_with_none_empties_it(lg):
    graph = lg.graph("a", state_with(lg, "delta"), a=lambda s: {"v": lg.Overwrite(None)})
    assert graph.invoke({"v": ["in"]})["v"] == []


@each(("last, untracked, archive, delta", ["in"]), ("topic, ephemeral, any", None))
def test_a_router_sees_the_state_after_its_node(lg, kind, expected):
    seen = []
    builder = lg.builder("a b", state_with(lg, kind), b=writes("sibling"))
    builder.add_conditional_edges("a", lambda state: seen.append(state.get("v")) or END)
    builder.compile().invoke({"v": ["in"]})
    assert seen == [expected]


@each(("topic, archive, delta", [0, 1, 2]), ("any, unguarded untracked", [2]))
def test_sends_write_in_the_order_sent(lg, kind, expected):
    builder = lg.builder("", state_with(lg, kind), work=lambda n: {"v": [n]})
    builder.add_conditional_edges(START, lambda s: [lg.Send("work", n) for n in range(3)])
    assert lg.save(builder).invoke({}, THREAD)["v"] == expected


def test_streams_show_a_value_while_it_lasts(lg):
    graph = lg.graph("a>b", state_with(lg, "ephemeral"), a=writes("a"))
    values = [{"log": []}, {"log": [], "v": ["a"]}, {"log": ["b"]}]
    assert list(graph.stream({"log": []}, stream_mode="values")) == values
    assert asyncio.run(collect(graph.astream({}))) == [{"a": {"v": ["a"]}}, {"b": {"log": ["b"]}}]


def test_the_output_is_the_state_as_it_was_last_streamed(lg):
    graph = lg.saved("a>b", state_with(lg, "ephemeral"), a=writes("a"), b=lambda s: None)
    assert graph.invoke({}, THREAD) == {"log": [], "v": ["a"]}
    assert graph.get_state(THREAD).values == {"log": []}


@each(
    ("last, ephemeral, any, topic", ["a"]),
    ("archive, delta, sum", ["in", "a"]),
    ("untracked", None),
)
@pytest.mark.parametrize("stop", ["question", "failure", "breakpoint"])
def test_what_outlives_a_stop_and_a_restart(lg, kind, expected, stop, tmp_path):
    errors = [OSError()] if stop == "failure" else []

    def b(state):
        if errors:
            raise errors.pop()
        if stop == "question":
            lg.interrupt("go on?")
        return looks(state)

    def call(input):
        builder = lg.builder("a>b", state_with(lg, kind), a=writes("a"), b=b)
        with closing(sqlite3.connect(tmp_path / "db", check_same_thread=False)) as connection:
            saver = lg.module("checkpoint.sqlite").SqliteSaver(connection)
            graph = builder.compile(saver, interrupt_before=["b"] if stop == "breakpoint" else [])
            return graph.invoke(input, THREAD)

    if stop == "failure":
        with pytest.raises(OSError):
            call({"v": ["in"]})
    else:
        call({"v": ["in"]})
    assert call(lg.Command(resume="yes") if stop == "question" else None)["log"] == [expected]


@each(("last, archive, delta", ["a"]), ("ephemeral, any, topic, untracked", None))
def test_an_edit_counts_as_a_step(lg, kind, expected):
    builder = lg.builder("a>b", state_with(lg, kind), a=writes("a"), b=looks)
    graph = lg.save(builder, interrupt_before=["b"])
    graph.invoke({}, THREAD)
    graph.update_state(THREAD, {"log": ["edit"]})
    assert graph.invoke(None, THREAD)["log"] == ["edit", expected]


@pytest.mark.parametrize("kind", ["ephemeral", "any", "topic", "untracked"])
def test_a_command_as_input_is_no_step(lg, kind):
    builder = lg.builder("a>b", state_with(lg, kind), a=writes("a"), b=looks)
    graph = lg.save(builder, interrupt_before=["b"])
    update = {"v": ["a"]} if kind == "untracked" else {"log": []}
    graph.invoke({}, THREAD)
    assert graph.invoke(lg.Command(update=update), THREAD)["log"] == [["a"]]


def test_skipping_the_due_tasks_counts_as_a_step(lg):
    graph = lg.save(
        lg.builder("a>b", state_with(lg, "ephemeral"), a=writes("a")), interrupt_before=["b"]
    )
    graph.invoke({}, THREAD)
    graph.update_state(THREAD, None, as_node=END)
    assert graph.get_state(THREAD).values == {"log": []}


@each(("last, ephemeral, any, topic", ["edit"]), ("archive, delta, sum", ["a", "edit"]))
def test_a_fork_leaves_the_old_branch_alone(lg, kind, expected):
    graph = lg.saved("a>b", state_with(lg, kind), a=writes("a"), b=looks)
    graph.invoke({}, THREAD, durability="sync")
    old = before(graph, "b").config
    assert graph.invoke(None, graph.update_state(old, {"v": ["edit"]}))["log"] == [expected]
    assert graph.invoke(None, old)["log"] == [["a"]]


@each(
    ("last, ephemeral, untracked, topic", [["a"], ["inner"]]),
    ("archive, delta", [["a"], ["a", "a", "inner"]]),
)
def test_a_subgraph_shares_a_channel(lg, kind, expected):
    schema = state_with(lg, kind)
    inner = lg.graph("look>write", schema, look=looks, write=writes("inner"))
    graph = lg.saved("a>inner>b", schema, a=writes("a"), inner=inner, b=looks)
    assert graph.invoke({}, THREAD)["log"] == expected


def test_a_channel_among_other_marks_and_in_other_kinds_of_state(lg):
    channels = lg.module("channels")

    class Typed(TypedDict):
        v: NotRequired[Annotated[list, "a note", channels.Topic(str, accumulate=True), object()]]
        other: Required[Annotated[int, channels.EphemeralValue, "a note"]]

    @dataclass
    class Data:
        v: Annotated[list, channels.Topic(str, accumulate=True)] = field(default_factory=list)
        other: Annotated[int, channels.EphemeralValue] = 0

    class Model(BaseModel):
        v: Annotated[list, channels.Topic(str, accumulate=True)] = []
        other: Annotated[int, channels.EphemeralValue] = 0

    for schema in (Typed, Data, Model):
        graph = lg.graph("a>b", schema, a=writes("a"), b=writes("b"))
        assert graph.invoke({"other": 1}) == {"v": ["a", "b"]}
        assert set(graph.get_input_jsonschema()["properties"]) == {"v", "other"}


def test_a_key_has_one_channel_in_all_schemas(lg):
    archive = state_with(lg, "archive")
    graph = lg.StateGraph(archive, input_schema=state_with(lg, "last"), output_schema=archive)
    graph.add_node("a", writes("a"), input_schema=state_with(lg, "archive"))
    assert graph.set_entry_point("a").compile().invoke({"v": "in"})["v"] == ["in", "a"]
    for other in ("topic", "sum", "ephemeral"):
        with pytest.raises(ValueError, match="'v' already exists with a different"):
            lg.StateGraph(archive, output_schema=state_with(lg, other))


def test_each_class_is_under_its_own_module_too(lg):
    homes = "base binop delta topic last_value any_value ephemeral_value untracked_value"
    names = """BaseChannel BinaryOperatorAggregate DeltaChannel Topic LastValue AnyValue
        EphemeralValue UntrackedValue"""
    channels = lg.module("channels")
    for home, name in zip(homes.split(), names.split(), strict=True):
        assert getattr(lg.module(f"channels.{home}"), name) is getattr(channels, name)
        assert issubclass(getattr(channels, name), channels.BaseChannel)
    assert channels.Topic[str](str, accumulate=True) == channels.Topic(int, True)
    assert channels.Topic(str) != channels.Topic(str, True)
    with pytest.raises(ValueError, match="snapshot_frequency"):
        channels.DeltaChannel(extend, snapshot_frequency=0)


def test_a_subclass_that_changes_nothing_is_its_base(lg):
    class Brief(lg.module("channels").EphemeralValue):
        """Lasts one step."""

    class State(TypedDict):
        v: Annotated[list, Brief]
        log: Annotated[list, operator.add]

    assert lg.graph("a>b", State, a=looks, b=looks).invoke({"v": [1]})["log"] == [[1], None]


# lgkit alone


def test_a_state_that_is_one_channel(kit):
    schema = Annotated[list, kit.module("channels").Topic(str, accumulate=True)]
    graph = kit.saved("a>b", schema, a=lambda s: "a", b=lambda s: ["b", "c"])
    assert graph.invoke("in", THREAD) == ["in", "a", "b", "c"]


def test_a_channel_of_ones_own_is_refused_by_name(kit):
    channels = kit.module("channels")

    class Window(channels.Topic):
        def update(self, values):
            return super().update(values[-3:])

    class Counter(channels.BaseChannel):
        pass

    for annotation in (Window, Window(str), Counter, Counter(int)):

        class State(TypedDict):
            v: Annotated[list, annotation]

        with pytest.raises(TypeError, match=r"'v' is annotated with the channel (Window|Counter)"):
            kit.StateGraph(State)
        with pytest.raises(TypeError, match="'v' is annotated"):
            kit.builder("a").add_node("b", looks, input_schema=State)


def test_a_channel_that_cannot_start_is_refused(kit):
    channels = kit.module("channels")
    for hint, message in [
        (Annotated[list, channels.DeltaChannel], r"Write DeltaChannel\(reducer\)"),
        (Annotated[list, channels.BinaryOperatorAggregate], "needs a reducer"),
        (Annotated[list | None, channels.DeltaChannel(extend)], "an empty value"),
    ]:
        with pytest.raises(TypeError, match=message):
            kit.StateGraph(TypedDict("State", {"v": hint}))


@pytest.mark.parametrize("kind", ["archive", "topic", "ephemeral", "untracked", "any"])
def test_an_overwrite_replaces_the_value_of_any_channel(kit, kind):
    graph = kit.graph("a", state_with(kit, kind), a=lambda s: {"v": kit.Overwrite(["new"])})
    assert graph.invoke({"v": ["in"]})["v"] == ["new"]


def test_a_paused_step_shows_what_its_finished_task_wrote(kit):
    graph = kit.saved("a b", state_with(kit, "ephemeral"), a=writes("a"), b=kit.asking("?"))
    assert graph.invoke({}, THREAD)["v"] == graph.get_state(THREAD).values["v"] == ["a"]


def test_a_failing_delta_reducer_names_the_key_and_the_node(kit):
    graph = kit.graph("a", state_with(kit, "delta"), a=lambda s: {"v": 3})
    with pytest.raises(TypeError) as caught:
        graph.invoke({})
    assert "Node 'a' wrote to 'v'" in caught.value.__notes__[0]


@each(("ephemeral, untracked", ["parallel-write"]), ("any, topic, unguarded ephemeral", []))
def test_check_knows_which_channels_take_parallel_writes(kit, kind, expected):
    builder = kit.builder("a b", state_with(kit, kind), a=writes("a"), b=writes("b"))
    assert [p.kind for p in builder.check() if "parallel" in p.kind] == expected


def test_a_channel_can_be_copied_and_pickled(kit):
    topic = kit.module("channels").Topic(str, accumulate=True)
    for twin in (copy.deepcopy(topic), pickle.loads(pickle.dumps(topic))):
        assert (type(twin), twin.typ, twin.accumulate) == (type(topic), str, True)
    assert repr(topic) == "Topic(typ=<class 'str'>, accumulate=True)"


def test_channels_load_no_other_library():
    code = """if True:
        import sys
        from typing import Annotated, TypedDict
        from lgkit.channels import Topic
        from lgkit.graph import StateGraph
        builder = StateGraph(TypedDict("State", {"v": Annotated[list, Topic(str)]}))
        graph = builder.add_node("a", lambda s: {"v": "a"}).set_entry_point("a").compile()
        assert graph.invoke({}) == {"v": ["a"]}
        assert not {"langgraph", "langchain_core", "pydantic", "asyncio"} & set(sys.modules)
    """
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
