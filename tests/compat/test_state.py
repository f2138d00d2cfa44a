"""Writes, reducers and schemas."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NotRequired

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from pydantic import BaseModel, ValidationError
from typing_extensions import TypedDict

from tests.compat.runtimes import START, THREAD, history


def test_writes_apply_by_node_name_and_then_in_the_order_sent(lg):
    builder = lg.builder("z a B", A=lambda arg: {"log": [arg]})
    builder.add_conditional_edges(START, lambda s: [lg.Send("A", n) for n in range(12, 0, -1)])
    assert builder.compile().invoke({})["log"] == ["B", "a", "z", *range(12, 0, -1)]


def test_siblings_see_the_same_state(lg):
    graph = lg.graph("a b", a=lambda s: {"x": 2}, b=lambda s: {"log": [s["x"]]})
    assert graph.invoke({"x": 1}) == {"log": [1], "x": 2}


def test_two_equal_writes_to_a_plain_key_conflict(lg):
    with pytest.raises(lg.InvalidUpdateError, match="x"):
        lg.graph("a b", a=lambda s: {"x": 1}, b=lambda s: {"x": 1}).invoke({})


def test_overwrite_discards_the_other_writes_of_its_step(lg):
    graph = lg.saved("a b>d c", b=lambda s: {"log": lg.Overwrite(["only"])})
    assert graph.invoke({"log": ["in"]}, THREAD)["log"] == ["only", "d"]
    assert history(graph)[2].values == {"log": ["only"]}
    assert (
        graph.get_state(graph.update_state(THREAD, {"log": lg.Overwrite([])})).values["log"] == []
    )


def test_two_overwrites_conflict(lg):
    def wipe(state):
        return {"log": lg.Overwrite([])}

    with pytest.raises(lg.InvalidUpdateError):
        lg.graph("a b", a=wipe, b=wipe).invoke({})


def test_starting_values(lg):
    class Schema(TypedDict):
        count: Annotated[int, lambda old, new: old - new]
        names: Annotated[list[str], operator.add]
        seq: Annotated[Sequence[str], operator.add]
        extra: NotRequired[Annotated[dict, operator.or_]]
        maybe: Annotated[list | None, lambda old, new: ["reduced"]]
        plain: int

    seen = []
    graph = lg.graph("a", Schema, a=lambda s: seen.append(s) or {"count": 2, "maybe": ["first"]})
    result = graph.invoke({})
    assert seen == [{"count": 0, "names": [], "seq": [], "extra": {}}]
    assert (result["count"], result["maybe"]) == (-2, ["first"])


@pytest.mark.filterwarnings("ignore")
def test_unknown_keys_are_dropped(lg):
    graph = lg.graph("a", a=lambda s: {"x": len(s), "other": 1})
    assert graph.invoke({"stray": 1}) == {"log": [], "x": 1}


def test_a_number_is_not_an_update(lg):
    with pytest.raises(lg.InvalidUpdateError):
        lg.graph("a", a=lambda s: 5).invoke({})


def test_result_is_none_when_nothing_was_written(lg):
    assert lg.graph("a", a=lambda s: None).invoke({}) is None


def test_state_is_a_shallow_copy(lg):
    def meddle(state):
        state["x"] = 9
        state["log"].append("in place")

    assert lg.graph("a", a=meddle).invoke({"x": 1}) == {"log": ["in place"], "x": 1}


class Model(BaseModel):
    x: int
    label: str = "default"


def test_pydantic_state_is_validated_for_nodes_and_returned_raw(lg):
    seen = []
    graph = lg.graph("a", Model, a=seen.append)
    assert graph.invoke({"x": "3"}) == {"x": "3"}
    assert seen == [Model(x=3)]
    assert graph.invoke(Model(x=3)) == {"x": 3, "label": "default"}


def test_last_write_to_pydantic_state_is_unchecked(lg):
    assert lg.graph("a", Model, a=lambda s: {"x": "bad"}).invoke({"x": 1}) == {"x": "bad"}


def test_later_node_never_sees_invalid_state(lg):
    seen = []
    with pytest.raises(ValidationError, match="x"):
        lg.graph("a>b", Model, a=lambda s: {"x": "bad"}, b=seen.append).invoke({"x": 1})
    assert seen == []


@dataclass
class Record:
    x: int
    label: str = "default"


@pytest.mark.parametrize("schema", [Model, Record])
def test_a_node_may_return_an_instance_of_the_schema(lg, schema):
    graph = lg.graph("a", schema, a=lambda s: schema(x=s.x + 1, label=s.label + "!"))
    assert graph.invoke({"x": 1}) == {"x": 2, "label": "default!"}


class Question(TypedDict):
    question: str


class Answer(TypedDict):
    answer: str


class Overall(Question, Answer):
    notes: str


class Private(TypedDict):
    secret: str


@pytest.mark.filterwarnings("ignore")
def test_input_output_and_private_schemas(lg):
    seen = []

    def think(state: Overall):
        seen.append(state)
        return {"secret": "s", "notes": "n"}

    def say(state: Private):
        seen.append(state)
        return {"answer": "a"}

    builder = lg.StateGraph(state_schema=Overall, input_schema=Question, output_schema=Answer)
    graph = lg.save(builder.add_sequence([think, say]).set_entry_point("think"))
    assert graph.invoke({"question": "q", "notes": "filtered"}, THREAD) == {"answer": "a"}
    assert seen == [{"question": "q"}, {"secret": "s"}]
    everything = {"question": "q", "answer": "a", "notes": "n", "secret": "s"}
    assert graph.get_state(THREAD).values == everything
    assert list(graph.stream({"question": "q"}, THREAD, stream_mode="values"))[-1] == everything
    assert list(graph.get_input_jsonschema()["properties"]) == ["question"]
    assert list(graph.get_output_jsonschema()["properties"]) == ["answer"]


def test_input_schema_given_to_add_node(lg):
    node = {"action": lambda s: {"answer": ",".join(s)}, "input_schema": Question}
    result = lg.graph("a", Overall, a=node).invoke({"question": "q", "notes": "n"})
    assert result["answer"] == "question"


def test_single_value_states(lg):
    assert lg.graph("a", dict, a=lambda s: {"new": s["old"]}).invoke({"old": 1}) == {"new": 1}
    graph = lg.graph("a", Annotated[list, operator.add], a=lambda s: [len(s)])
    assert graph.invoke(["in"]) == ["in", 1]


@pytest.mark.parametrize(
    "given", ["hi", ("user", "hi"), {"role": "user", "content": "hi"}, HumanMessage("hi"), ["hi"]]
)
def test_add_messages_accepts_every_form(lg, given):
    (message,) = lg.add_messages([], given)
    assert (type(message), message.content, bool(message.id)) == (HumanMessage, "hi", True)


def test_add_messages_replaces_and_removes_by_id(lg):
    old = [AIMessage(text, id=text) for text in "abc"]
    merged = lg.add_messages(old, [AIMessage("new", id="a"), RemoveMessage(id="b")])
    assert [m.content for m in merged] == ["new", "c"]
    assert [m.content for m in old] == ["a", "b", "c"]
    with pytest.raises(ValueError, match="nobody"):
        lg.add_messages(old, RemoveMessage(id="nobody"))
    wiped = lg.add_messages(old, ["dropped", RemoveMessage(id=lg.REMOVE_ALL_MESSAGES), "kept"])
    assert [m.content for m in wiped] == ["kept"]


def test_messages_have_their_ids_when_they_are_streamed(lg):
    update = {"messages": [("ai", "x"), {"role": "ai", "content": "y"}]}
    graph = lg.saved("a", lg.MessagesState, a=lambda s: update)
    (chunk,) = graph.stream({"messages": []}, THREAD)
    first, second = chunk["a"]["messages"]
    assert (type(first), type(second)) == (AIMessage, dict)
    assert [m.id for m in graph.get_state(THREAD).values["messages"]] == [first.id, second["id"]]
