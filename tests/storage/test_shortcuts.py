"""The shortcuts for growing dicts and long chats skip the encoding, and miss no edit."""

import copy
import operator
from typing import Annotated, TypedDict

import numpy as np
import pytest
from langchain_core.messages import AIMessage, HumanMessage

from lgkit.checkpoint._codec import Codec, DiskCodec, UnstorableValue
from lgkit.checkpoint._values import Freezer, thaw
from lgkit.checkpoint.memory import InMemorySaver
from tests.storage.graphs import loop, on
from tests.storage.test_changes import exactly


class Table(TypedDict):
    n: int
    until: int
    table: Annotated[dict, operator.or_]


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
    if edit != "no longer plain":
        assert sum(size > 1 for size in encoded) < 20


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
