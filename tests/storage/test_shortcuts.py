"""The shortcuts for growing dicts and long chats skip the encoding, and miss no edit."""

import copy
import operator
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

import numpy as np
import pytest
from langchain_core.messages import AIMessage, HumanMessage

from lgkit.checkpoint._codec import Codec, DiskCodec, UnstorableValue
from lgkit.checkpoint._values import Freezer, thaw
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.graph import START, MessagesState, StateGraph, add_messages
from lgkit.types import Command, Overwrite, RetryPolicy
from tests.storage.graphs import line, loop, on
from tests.storage.test_changes import exactly


class Table(TypedDict):
    n: int
    until: int
    table: Annotated[dict, operator.or_]


class Text(str):
    pass


def entry(n):
    return {f"k{n}": {"text": f"{n} " * 100, "count": 1, "tags": [1, []], "last": None}}


DICT_EDITS = {
    "none": lambda table: None,
    "an equal number": lambda table: table["k3"].update(count=True),
    "an equal item": lambda table: table["k3"]["tags"].__setitem__(0, 1.0),
    "deep": lambda table: table["k3"]["tags"][1].append(0),
    "moved between lists": lambda table: table["k3"]["tags"][1].append(table["k4"]["tags"].pop(0)),
    "renamed": lambda table: table["k3"].update(final=table["k3"].pop("last")),
    "reordered": lambda table: table.update(k3=table.pop("k3")),
    "removed": lambda table: table.pop("k29"),
    "a subclass of dict": lambda table: table.update(k3=OrderedDict(table["k3"])),
    "a subclass of str": lambda table: table["k3"].update(text=Text(table["k3"]["text"])),
    "a subclass as a new key": lambda table: table.update({Text("new"): 1}),
    "a new bytearray": lambda table: table.update(new=bytearray(b"1")),
    "no longer plain": lambda table: table.update({(1, 2): {3}}),
}


@pytest.mark.parametrize("edit", DICT_EDITS)
def test_a_growing_dict_is_exact_at_every_step(edit, monkeypatch):
    seen, encoded, encode = [], [], Codec.encode_whole

    def grow(state):
        seen.append(copy.deepcopy(state["table"]))
        if state["n"] == 30:
            DICT_EDITS[edit](state["table"])
        return {"table": entry(state["n"])}

    def counting(self, value):
        encoded.append(len(value))
        return encode(self, value)

    monkeypatch.setattr(Codec, "encode_whole", counting)
    graph = loop(InMemorySaver(), grow, Table)
    seen.append(graph.invoke({"n": 0, "until": 100, "table": {}}, on())["table"])
    stored = [each.values["table"] for each in graph.get_state_history(on())][-2::-1]
    assert exactly(stored) == exactly(seen)
    assert [*map(type, stored[-1].values())] == [*map(type, seen[-1].values())]
    if not edit.startswith(("no longer", "a subclass", "a new")):
        assert sum(size > 1 for size in encoded) < 20


@pytest.mark.parametrize("odd", ["", "\ud800", Overwrite("new " * 500), Overwrite("\ud800" * 2000)])
def test_a_growing_text_is_exact_at_every_step(odd, monkeypatch):
    class Report(Table):
        text: Annotated[str, operator.add]

    def step(state):
        seen.append(state["text"])
        return {"text": odd if state["n"] == 80 else f"{state['n']} 茶" * 200}

    def counting(self, value):
        encoded.append(len(value) if type(value) is str else 0)
        return encode(self, value)

    seen, encoded, encode = [], [], Codec.encode_whole
    monkeypatch.setattr(Codec, "encode_whole", counting)
    graph = loop(InMemorySaver(), step, Report)
    seen.append(graph.invoke({"n": 0, "until": 90, "text": ""}, on())["text"])
    assert [each.values["text"] for each in graph.get_state_history(on())][-2::-1] == seen
    assert len(seen[80].encode()) > 2**16  # From there on its header is longer.
    assert sum(size > 5000 for size in encoded) < 12


def chat():
    extra = {"count": 1, "tags": [1], "a": "", "b": ""}
    return [AIMessage(str(n), id=str(n), additional_kwargs=copy.deepcopy(extra)) for n in range(40)]


MESSAGE_EDITS = {
    "content": lambda m: setattr(m, "content", "other"),
    "an equal number": lambda m: m.additional_kwargs.update(count=1.0),
    "a tuple for a list": lambda m: m.additional_kwargs.update(tags=(1,)),
    "reordered": lambda m: m.additional_kwargs.update(a=m.additional_kwargs.pop("a")),
    "a field is now set": lambda m: setattr(m, "name", None),
    "an extra field": lambda m: setattr(m, "mood", "good"),
    "another class": lambda m: object.__setattr__(m, "__class__", HumanMessage),
}


@pytest.mark.parametrize("edit", MESSAGE_EDITS)
def test_an_edited_message_is_not_taken_for_its_old_self(edit, monkeypatch):
    messages, freezer = chat(), Freezer(codec := DiskCodec())
    stored = freezer.freeze(messages, freezer.freeze(messages))
    encoded, encode = [], codec.encode
    monkeypatch.setattr(codec, "encode", lambda value: encoded.append(value) or encode(value))
    assert freezer.freeze(messages, stored) is stored
    assert encoded == messages[32:]
    MESSAGE_EDITS[edit](messages[3])
    assert freezer.freeze(messages, stored).items() == codec.encode_each(messages) != stored.items()


def test_equal_bytes_of_another_type_in_a_message():
    messages, freezer, stored = chat(), Freezer(DiskCodec()), None
    for data in b"ab", b"ab", bytearray(b"ab"), np.frombuffer(b"ab", "u1"), b"ab":
        messages[3].additional_kwargs["a"] = data
        stored = freezer.freeze(messages, stored)
        assert type(thaw(stored, freezer.codec)[3].additional_kwargs["a"]) is type(data)


def test_a_refusal_names_the_message():
    messages, freezer = chat(), Freezer(DiskCodec())
    stored = freezer.freeze(messages)
    messages[20].additional_kwargs["a"] = len
    with pytest.raises(UnstorableValue, match=r"\[20\]"):
        freezer.freeze(messages, stored)


def test_a_message_that_is_edited_while_it_is_frozen_spoils_no_later_one(monkeypatch):
    """LangGraph stores a step in the background, while the next node already runs."""
    messages, freezer = chat(), Freezer(codec := DiskCodec())
    stored, encode = freezer.freeze(messages), codec.encode

    def overtaken(value):
        messages[3].content = "edited"
        return encode(value)

    with monkeypatch.context() as patch:
        patch.setattr(codec, "encode", overtaken)
        freezer.freeze(messages, stored)
    messages[3].content = "3"
    assert thaw(freezer.freeze(messages, stored), codec) == chat()


def test_a_list_that_is_added_to_itself_in_place():
    class Doubled(TypedDict):
        items: Annotated[list, operator.iadd]

    graph = line(InMemorySaver(), Doubled, a=lambda s: {"items": s["items"]}, b=lambda s: None)
    graph.invoke({"items": [1, 2]}, on())
    assert [s.values["items"] for s in graph.get_state_history(on())][:2] == [[1, 2, 1, 2]] * 2


def edit_and_say(state):
    state["messages"][3].content += "!"
    return {"messages": [AIMessage("more", id=f"m{len(state['messages'])}")]}


def edit_and_leave(state):
    edit_and_say(state)
    return Command(graph=Command.PARENT, update={"messages": state["messages"]})


def editing_after(child):
    def call(state):
        result = child.invoke(state)
        edit_and_say(result)
        return result

    return call


def failing_once():
    failures = [ConnectionError()]

    def node(state):
        update = edit_and_say(state)
        if failures:
            raise failures.pop()
        return update

    return node


def inner(node):
    return line(None, MessagesState, say=node)


CALLS = {
    "as a node": lambda: inner(edit_and_say),
    "nested": lambda: inner(inner(edit_and_say)),
    "with no history": lambda: inner(edit_and_say).builder.compile(checkpointer=False),
    "left by a command": lambda: inner(edit_and_leave),
    "from a function": lambda: editing_after(inner(edit_and_say)),
    "retried": lambda: inner(failing_once()),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_subgraph_hands_back_its_chat_with_every_edit(call):
    seen = []
    builder = StateGraph(MessagesState).add_edge(START, "call").add_edge("call", "look")
    builder.add_node("call", CALLS[call](), retry_policy=RetryPolicy(0, jitter=False))
    builder.add_node("look", lambda state: seen.append(copy.deepcopy(state["messages"])))
    builder.add_conditional_edges("look", lambda _: "call" if len(seen) < 3 else "__end__")
    graph = builder.compile(checkpointer=InMemorySaver())
    graph.invoke({"messages": chat()}, on())
    history = list(graph.get_state_history(on()))[::-1]
    assert [s.values["messages"] for s in history if s.next == ("look",)] == seen
    assert [s.tasks[0].result["messages"] for s in history if s.next == ("call",)] == seen
    assert len({each[3].content for each in seen}) == 3


def test_a_subgraphs_call_looks_at_the_chat_only_as_it_starts_and_ends(monkeypatch):
    lengths, freeze = [], Freezer._freeze_list

    def counting(self, value, earlier):
        lengths.append(len(value))
        return freeze(self, value, earlier)

    graph = line(InMemorySaver(), MessagesState, a=lambda _: lengths.clear(), b=inner(edit_and_say))
    monkeypatch.setattr(Freezer, "_freeze_list", counting)
    graph.invoke({"messages": chat()}, on())
    assert [n for n in lengths if n > 1] == [40, 41, 41]  # The last is the caller's own end.


def test_a_deleted_thread_leaves_nothing_for_its_successor_to_refer_to(place):
    saver = place.saver()
    graph = line(saver, MessagesState, a=edit_and_say, b=edit_and_say)
    long = [*chat(), AIMessage("长" * 70_000, id="long")]
    for deleter in saver, place.saver(), None:
        result = graph.invoke({"messages": copy.deepcopy(long[::-1])}, on())
        assert line(place.saver(), MessagesState, a=len).get_state(on()).values == result
        if deleter:
            deleter.delete_thread("t")


@pytest.mark.parametrize("old", [HumanMessage("a"), {"role": "user", "content": "a"}, "a"])
def test_history_shows_what_add_messages_made_of_a_default(old):
    @dataclass
    class Chat:
        messages: Annotated[list, add_messages] = field(default_factory=lambda: [copy.copy(old)])

    graph = line(InMemorySaver(), Chat, a=lambda _: {"messages": "b"}, b=lambda _: None)
    result = graph.invoke({}, on())
    assert [m.content for m in result["messages"] if m.id] == ["a", "b"]
    assert [s.values for s in graph.get_state_history(on())][:2] == [result] * 2
