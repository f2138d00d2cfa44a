"""On disk a class is a name: what is read when it is missing, local or changed."""

import copy
import dataclasses
import enum
import gc
import sys
import types

import pydantic
import pytest
from langchain_core.messages import AIMessage

from lgkit.checkpoint._codec import DiskCodec, Placeholder, _messages
from tests.codec.samples import SAMPLES, assert_same

IMPORTS = "from dataclasses import *; from enum import *; from typing import *; import pydantic\n"


@pytest.fixture
def cell(monkeypatch):
    """Run code as a notebook would, and return the value of a last expression."""
    module = types.ModuleType("notebook")
    monkeypatch.setitem(sys.modules, "notebook", module)

    def run(code, result="None"):
        exec(IMPORTS + code, vars(module))
        return eval(result, vars(module))

    return run


def stored(value):
    return DiskCodec().encode(value)


def read(encoded):
    return DiskCodec().decode(encoded)


def test_classes_made_in_a_function_are_found_by_another_codec():
    @dataclasses.dataclass
    class Row:
        cell: object

    class Form(pydantic.BaseModel):
        row: Row

    value = Form(row=Row(enum.Enum("Mood", "CALM").CALM))
    assert read(stored(value)) == value


def test_of_two_local_classes_with_one_name_a_codec_prefers_the_one_it_wrote():
    first, _second = (enum.Enum("Twin", "A") for _ in range(2))
    codec = DiskCodec()
    assert codec.decode(codec.encode(first.A)) is first.A


@pytest.mark.parametrize(
    "definition",
    [
        "@dataclass\nclass Row:",
        "@dataclass(slots=True, frozen=True)\nclass Row:",
        "class Row(pydantic.BaseModel):",
        "class Row(NamedTuple):",
    ],
)
class TestAClassThatChanged:
    @pytest.fixture
    def encoded(self, cell, definition):
        return stored(cell(f"{definition}\n a: tuple\n b: int", "Row(a=(1,), b=2)"))

    def test_the_current_class_is_used(self, cell, definition, encoded):
        expected = cell(f"{definition}\n b: int\n a: tuple", "Row(a=(1,), b=2)")
        assert type(read(encoded)) is type(expected)
        assert read(encoded) == expected

    def test_a_new_field_takes_its_default(self, cell, definition, encoded):
        cls = cell(f"{definition}\n a: tuple\n b: int\n c: int = 3", "Row")
        assert (type(read(encoded)), read(encoded).c) == (cls, 3)

    def test_a_new_field_with_no_default_gives_a_placeholder(self, cell, definition, encoded):
        cell(f"{definition}\n a: tuple\n b: int\n c: int")
        with pytest.raises(AttributeError, match="its class now has a field 'c'"):
            _ = read(encoded).c
        assert stored(read(encoded)) == encoded

    def test_a_dropped_field_is_not_lost(self, cell, definition, encoded):
        cell(f"{definition}\n a: tuple")
        assert read(encoded).b == 2
        assert stored(read(encoded)) == encoded

    def test_a_missing_class_gives_a_placeholder_until_it_is_defined(self, cell, definition):
        encoded = stored(cell(f"{definition}\n a: tuple", "Row(a=(1,))"))
        name = f"N{len(definition)}"  # Each case's own, as earlier cases' classes may live on.
        encoded = encoded.replace(b":Row", f":{name}".encode())
        codec = DiskCodec()
        placeholder = codec.decode(encoded)
        assert repr(placeholder) == f"<Placeholder notebook.{name}(a=(1,))>"
        assert placeholder.fields == {"a": placeholder.a}
        assert placeholder == copy.deepcopy(placeholder)
        assert codec.encode(placeholder) == encoded
        expected = cell(f"{definition.replace('Row', name)}\n a: tuple", f"{name}(a=(1,))")
        assert codec.decode(encoded) == expected


def test_placeholders_can_be_keys_and_members(cell):
    encoded = stored(cell("class Mood(Enum):\n A = 1\n B = 2", "{Mood.A: {Mood.A, Mood.B}}"))
    cell("class Mood(Enum):\n B = 2")
    gc.collect()
    ((key, members),) = read(encoded).items()
    assert repr(key) == "<Placeholder notebook.Mood(name='A')>"
    assert members == {key, cell("", "Mood.B")}
    assert stored(read(encoded)) == encoded


@pytest.mark.parametrize("name", ["datetime", "DataFrame"])
def test_a_time_zone_that_is_not_installed_gives_a_placeholder(name):
    encoded = stored(SAMPLES[name]).replace(b"Europe/Berlin", b"Europe/Narnia")
    assert "<Placeholder " in repr(read(encoded)) and "Europe/Narnia" in repr(read(encoded))
    assert stored(read(encoded)) == encoded


def test_a_path_of_another_system_gives_a_placeholder():
    name = b"PosixPath" if sys.platform == "win32" else b"WindowsPath"
    encoded = b"\x93\x0f%c%b\xa1a" % (0xA0 + len(name), name)
    assert isinstance(read(encoded), Placeholder)
    assert stored(read(encoded)) == encoded


def test_a_message_survives_a_langchain_that_has_gained_a_field(monkeypatch):
    fields = " ".join([*AIMessage.model_fields][:-1])
    older = _messages.Layout(65, "messages.ai", "AIMessage", fields)
    message = AIMessage("a", id="1")
    encoded = stored(message)
    monkeypatch.setitem(_messages.BY_TAG, 65, older)
    assert_same(read(bytes([encoded[0] - 1]) + encoded[1:-1]), message)
