"""The state classes of LangGraph, LangChain and deepagents in graphs of lgkit."""

import operator
import threading
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NotRequired, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.tools import InjectedToolCallId, tool
from pydantic import BaseModel

import lgkit
from lgkit.checkpoint._codec import Codec
from lgkit.checkpoint.sqlite import SqliteSaver
from tests.compat.runtimes import END, START, THREAD, Api, history

channels = pytest.importorskip("langgraph.channels")
DeepAgentState = pytest.importorskip("deepagents.graph").DeepAgentState
kit, original = Api("lgkit"), Api("langgraph")
both = pytest.mark.parametrize("lg", [original, kit], ids=["langgraph", "lgkit"])
SECRET = "never-on-disk"


def texts(state):
    return [message.content for message in state["messages"]]


def says(*messages):
    return lambda state: {"messages": list(messages)}


@both
def test_a_deep_agents_state_adds_replaces_and_removes_messages(lg):
    nodes = {
        "a": says(AIMessage("draft", id="1"), {"role": "user", "content": "noise", "id": "2"}),
        "b": says(AIMessage("final", id="1"), RemoveMessage("2"), AIMessage("bye")),
    }
    graph = lg.saved("a>b", DeepAgentState, **nodes)
    graph.update_state(THREAD, {"messages": [HumanMessage("zero")]}, as_node="b")
    result = graph.invoke({"messages": [{"role": "user", "content": "one"}]}, THREAD)
    assert texts(result) == ["zero", "one", "final", "bye"]
    assert all(message.id for message in result["messages"])
    assert graph.get_state(THREAD).values == result
    assert texts(history(graph)[-2].values) == ["zero", "one", "draft", "noise"]
    assert graph.get_input_jsonschema()["required"] == ["messages"]


@both
def test_langgraphs_overwrite_replaces_a_deep_agents_messages(lg):
    overwrite = {"messages": original.Overwrite([AIMessage("only")])}
    graph = lg.saved("a", DeepAgentState, a=lambda s: overwrite)
    assert texts(graph.invoke({"messages": [HumanMessage("hi")]}, THREAD)) == ["only"]


@both
def test_a_delta_channel_leaves_alone_what_is_no_message(lg):
    def extend(current, writes):
        return [*current, *(item for write in writes for item in write)]

    class State(TypedDict):
        v: Annotated[list, channels.DeltaChannel(extend)]

    items = ["text", ("user", "hi"), {"type": "user"}, {"name": "x"}]
    assert lg.graph("a", State, a=lambda s: {"v": items}).invoke({}) == {"v": items}


@both
def test_the_states_of_an_agent_and_its_middleware(lg):
    from deepagents.middleware.filesystem import FilesystemState
    from langchain.agents.middleware.model_call_limit import ModelCallLimitState

    class State(FilesystemState, ModelCallLimitState):
        pass

    seen = []
    update = {"jump_to": "end", "run_model_call_count": 1, "thread_model_call_count": 1}

    def look(state):
        seen.append((state.get("jump_to"), state.get("run_model_call_count")))
        return {"files": {f"/{len(seen)}": {"content": "x"}}, "messages": [("ai", "seen")]}

    graph = lg.saved("a>b>c", State, a=lambda s: update, b=look, c=look)
    graph.invoke({"messages": [("user", "hi")]}, THREAD)
    assert seen == [("end", 1), (None, 1)]
    stored = graph.get_state(THREAD).values
    assert set(stored) == {"messages", "files", "thread_model_call_count"}
    assert (texts(stored), list(stored["files"])) == (["hi", "seen", "seen"], ["/1", "/2"])


@pytest.mark.parametrize("source", [original, kit], ids=["theirs", "ours"])
@both
def test_messages_and_steps_of_either_library_in_either_runtime(lg, source):
    class State(source.MessagesState):
        left: source.RemainingSteps
        last: NotRequired[source.IsLastStep]
        maybe: source.RemainingSteps | None
        notes: Annotated[list, source.add_messages(format="langchain-openai")]
        more: Annotated[list, partial(source.add_messages, format=None)]

    def count(state):
        text = f"{state['left']} {state['maybe']} {state['last']}"
        return {"messages": [("ai", text)], "notes": text, "more": text}

    graph = lg.saved("a>b", State, a=count, b=count)
    result = graph.invoke({"messages": "hi"}, {**THREAD, "recursion_limit": 3})
    assert texts(result) == ["hi", "2 2 False", "1 1 True"]
    assert {key: len(value) for key, value in result.items()} == {
        "messages": 3,
        "notes": 2,
        "more": 2,
    }
    assert graph.get_state(THREAD).values == result


def test_langgraphs_add_messages_gives_ids_before_the_stream_does():
    graph = kit.saved("a", original.MessagesState, a=says({"role": "ai", "content": "hi"}))
    [update] = graph.stream({"messages": []}, THREAD)
    assert update["a"]["messages"][0]["id"] == graph.get_state(THREAD).values["messages"][0].id
    assert kit.StateGraph(original.MessagesState, output_schema=kit.MessagesState).channels


def test_what_lgkit_cannot_run_is_refused_by_name_and_can_still_be_debugged_in_langgraph():
    from langgraph.managed.base import ManagedValue

    class Doubled(channels.LastValue):
        def get(self):
            return 2 * super().get()

    class Clock(ManagedValue):
        @staticmethod
        def get(scratchpad):
            return scratchpad.step

    barrier = channels.NamedBarrierValue(str, {"a"})
    for mark in (Doubled, Doubled(int), Clock, barrier, channels.LastValueAfterFinish):
        name = getattr(mark, "__name__", type(mark).__name__)
        with pytest.raises(TypeError, match=f"'v' is annotated with the .* {name}, which lgkit"):
            kit.StateGraph(TypedDict("State", {"v": Annotated[int, mark]}))

    class State(TypedDict):
        v: Annotated[int, Doubled]

    dbg = lgkit.debug(original.graph("a", State, a=lambda s: {"v": 4}), {"v": 1})
    dbg.run()
    assert dbg.state == {"v": 8}


# History


@pytest.mark.parametrize("mark", ["delta", "topic"])
def test_a_long_list_costs_what_changed(mark, tmp_path, monkeypatch):
    class State(DeepAgentState if mark == "delta" else TypedDict("Empty", {})):
        flash: Annotated[int, channels.EphemeralValue]
        if mark == "topic":
            messages: Annotated[list, channels.Topic(Any, accumulate=True)]

    def talk(state):
        count = len(state.get("messages", ()))
        return {"messages": [AIMessage(f"{count} " * 50)], **({"flash": 1} if count % 2 else {})}

    def cost(steps):
        builder = kit.builder("a", State, a=talk)
        builder.add_conditional_edges("a", lambda s: "a" if len(s["messages"]) < steps else END)
        encoded.clear()
        with SqliteSaver.from_conn_string(str(path := tmp_path / f"{steps}.db")) as saver:
            builder.compile(saver).invoke({"messages": []}, THREAD)
        with SqliteSaver.from_conn_string(str(path)) as saver:
            assert len(builder.compile(saver).get_state(THREAD).values["messages"]) == steps
        return sum(encoded), path.stat().st_size

    encoded, encode_each = [], Codec.encode_each

    def counting(self, items):
        encoded.append(len(items))
        return encode_each(self, items)

    monkeypatch.setattr(Codec, "encode_each", counting)
    (few_items, small), (many_items, large) = cost(100), cost(400)
    assert 100 <= few_items < many_items < 5 * few_items
    assert large < 6 * small


def test_a_delta_reducer_that_edits_an_old_item_is_stored_step_by_step():
    def tally(current, writes):
        for item in current:
            item["age"] += 1
        return [*current, *({"age": 0} for _ in writes)]

    class State(TypedDict):
        v: Annotated[list, channels.DeltaChannel(tally)]

    graph = kit.saved("a>b>c", State, **dict.fromkeys("abc", lambda s: {"v": 1}))
    graph.invoke({}, THREAD)
    ages = [[item["age"] for item in s.values["v"]] for s in history(graph)]
    assert ages == [[], [], [0], [1, 0], [2, 1, 0]]


class Session:
    def __init__(self):
        self.lock, self.password = threading.Lock(), SECRET


class Typed(TypedDict):
    held: Annotated[Any, channels.UntrackedValue(Any, guard=False)]
    log: Annotated[list, operator.add]


@dataclass
class Data:
    held: Annotated[Any, channels.UntrackedValue(Any, guard=False)]
    log: Annotated[list, operator.add]


class Model(BaseModel):
    held: Annotated[Any, channels.UntrackedValue(Any, guard=False)]
    log: Annotated[list, operator.add]


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.iterdir())


@pytest.mark.parametrize("schema", [Typed, Data, Model])
@pytest.mark.parametrize("make", [Session, lambda: SECRET], ids=["unstorable", "text"])
@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_an_untracked_value_never_reaches_the_disk(schema, make, durability, tmp_path):
    value = make()

    def use(state):
        held = state["held"] if schema is Typed else state.held
        return {"held": held, "log": ["same" if held is value else "other"]}

    builder = kit.builder("a", schema, a=use, b=use, inner=kit.graph("c", schema, c=use))
    builder.add_conditional_edges("a", lambda state: [kit.Send("b", state), "inner"])
    with SqliteSaver.from_conn_string(str(tmp_path / "db")) as saver:
        graph = builder.compile(saver)
        for number, input in enumerate(
            [schema(held=value, log=[]), kit.Command(update={"held": value})]
        ):
            config = {"configurable": {"thread_id": str(number)}}
            result = graph.invoke(input, config, durability=durability)
            assert (result["held"], result["log"]) == (value, ["same"] * 4)
            assert all("held" not in s.values for s in history(graph, config))
        with pytest.warns(UserWarning, match="'held', an UntrackedValue"):
            graph.update_state(config, {"held": value}, as_node="b")
        graph.update_state(config, schema(held=value, log=[]), as_node="__input__")
    assert b"same" in on_disk(tmp_path)
    assert SECRET.encode() not in on_disk(tmp_path)


@pytest.mark.parametrize("source", [original, kit], ids=["theirs", "ours"])
def test_a_tools_untracked_write_is_not_stored_when_another_tool_asks(source, tmp_path):
    from langchain_core.messages import ToolMessage

    class State(kit.MessagesState):
        held: Annotated[Any, channels.UntrackedValue]

    @tool
    def log_in(call: Annotated[str, InjectedToolCallId]) -> Any:
        """Open a session."""
        reply = ToolMessage("opened", tool_call_id=call)
        return source.Command(update={"held": SECRET, "messages": [reply]})

    @tool
    def ask() -> str:
        """Ask."""
        return kit.interrupt("go on?")

    calls = [{"name": name, "args": {}, "id": name} for name in ("log_in", "ask")]
    with SqliteSaver.from_conn_string(str(tmp_path / "db")) as saver:
        graph = kit.builder("tools", State, tools=kit.ToolNode([log_in, ask])).compile(saver)
        graph.invoke({"messages": [AIMessage("", tool_calls=calls)]}, THREAD)
        assert sorted(texts(graph.invoke(kit.Command(resume="yes"), THREAD))) == [
            "",
            "opened",
            "yes",
        ]
    assert SECRET.encode() not in on_disk(tmp_path)


# The debugger


class Mixed(TypedDict):
    held: Annotated[Any, channels.UntrackedValue]
    flash: Annotated[str, channels.EphemeralValue]
    news: Annotated[list, channels.Topic(str)]
    log: Annotated[list, operator.add]
    x: int


def looks(state):
    return {"log": [(getattr(state.get("held"), "password", None) == SECRET, state.get("flash"))]}


def test_the_debugger_steps_as_one_run_does_and_saves_no_untracked_value(tmp_path):
    write = {"held": Session(), "flash": "on", "news": "item"}
    graph = kit.graph("a>b>c", Mixed, a=lambda s: write, b=looks, c=looks)
    dbg = lgkit.debug(graph, {"x": 0})
    dbg.step()
    assert dbg.state == {"flash": "on", "news": ["item"], "log": [], "x": 0}
    dbg.step()
    rows = dbg.diff()[["path", "change"]].values.tolist()
    assert sorted(rows) == [["flash", "removed"], ["log[0]", "added"], ["news", "removed"]]
    dbg.step()
    assert dbg.state["log"] == graph.invoke({})["log"] == [(True, "on"), (True, None)]
    dbg.fork(1, {"x": 1})
    assert dbg.state == {"flash": "on", "news": ["item"], "log": [], "x": 1}
    dbg.run()
    assert dbg.state["log"] == [(True, "on"), (True, None)]
    dbg.fork(1, {"held": None, "flash": "edited"})
    dbg.run()
    assert dbg.state["log"] == [(False, "edited"), (False, None)]
    dbg.save(tmp_path / "run.lgkit")
    assert SECRET.encode() not in on_disk(tmp_path)
    assert lgkit.load(tmp_path / "run.lgkit").state == dbg.state


def test_the_debugger_carries_an_untracked_input():
    dbg = lgkit.debug(kit.graph("a>b", Mixed, a=looks, b=looks), {"held": Session()})
    dbg.run()
    assert dbg.state["log"] == [(True, None)] * 2


def test_a_fork_after_a_parallel_step_shows_each_router_its_own_channels():
    seen = []
    builder = kit.builder(
        "a b", Mixed, a=lambda s: {"news": "a"}, b=lambda s: {"news": "b", "flash": "b"}
    )
    builder.add_conditional_edges("a", lambda s: seen.append((s["news"], s.get("flash"))) or END)
    dbg = lgkit.debug(builder.compile(), {"news": "in", "flash": "in"})
    dbg.step()
    dbg.fork(update={"x": 1})
    assert seen == [(["a"], None)] * 2
    assert (dbg.state["news"], dbg.state["flash"]) == (["a", "b"], "b")


def test_the_debugger_edits_a_message_under_a_delta_channel():
    builder = kit.builder("", DeepAgentState, a=says(AIMessage("one")))
    dbg = lgkit.debug(builder.add_edge(START, "a").compile(), {"messages": [HumanMessage("hi")]})
    dbg.run()
    assert dbg.diff()[["path", "change", "node"]].values.tolist() == [["messages[1]", "added", "a"]]
    dbg.edit("messages[0]", "hello")
    assert texts(dbg.state) == ["hello", "one"]
