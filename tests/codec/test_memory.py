"""In memory every value is accepted: encoded, else copied, else shared."""

import gc
import threading
import weakref
from collections import defaultdict
from dataclasses import make_dataclass

import numpy as np
import pydantic
import pytest

from lgkit.checkpoint._codec import DiskCodec, MemoryCodec, uncopyable_types
from tests.codec.samples import Order, Person

codec = MemoryCodec()


class Basket:
    def __init__(self, *items):
        self.items = list(items)


class Tags(list):
    pass


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def cycle():
    value = {"name": "a"}
    value["both"] = [value, value]
    return value


def test_running_a_class_cell_again_spoils_nothing():
    old, new = make_dataclass("Row", ["a"]), make_dataclass("Row", ["b", "c"])
    encodeds = codec.encode_each([old(1), new(2, 3)])
    assert codec.decode_each(encodeds) == [old(1), new(2, 3)]


def test_an_unknown_object_is_copied_on_the_way_in_and_out():
    basket = Basket("tea")
    encoded = codec.encode({"basket": basket})
    basket.items.append("rice")
    codec.decode(encoded)["basket"].items.append("salt")
    assert codec.decode(encoded)["basket"].items == ["tea"]
    assert uncopyable_types(encoded) == ()


def test_an_edit_to_a_copied_object_changes_its_encoding():
    basket = Basket({1, 2}, np.zeros(2))
    before = codec.encode(basket)
    assert {before} == {codec.encode(Basket({2, 1}, np.zeros(2)))}
    basket.items[1][0] = 1
    assert codec.encode(basket) != before
    assert len({codec.encode(Basket(item)) for item in (1, 1.0, True, "1", b"1", [1], (1,))}) == 7


@pytest.mark.parametrize(
    "value",
    [
        Basket(Basket(), {Basket(1), Basket(2)}, np.arange(3), Person(fullName="a"), len),
        Tags([1]),
        cycle(),
        nested(230),
        nested(5000),
        defaultdict(lambda: 5, a=1),
        ValueError("boom"),
        pydantic.SecretStr("key"),
        Person.model_construct(),
        np.ma.masked_array([1, 2], [0, 1]),
        Order(threading.Lock()),
        {Basket(1), Basket(1)},
        Basket().__init__,
        (letter for letter in "ab"),
        np,
    ],
    ids=lambda value: type(value).__name__,
)
def test_decoding_and_encoding_again_shows_no_edit(value):
    encoded = codec.encode(value)
    back = codec.decode(encoded)
    assert type(back) is type(value)
    assert codec.encode(back) == encoded == codec.encode(value)


def test_a_raised_exception_shows_no_edit_once_dask_is_loaded():
    pytest.importorskip("distributed")
    with pytest.raises(ZeroDivisionError) as raised:
        divmod(1, 0)
    encoded = codec.encode(raised.value)
    assert codec.encode(codec.decode(encoded)) == encoded != codec.encode(ZeroDivisionError())


def test_a_cycle_comes_back_as_a_cycle():
    value = cycle()
    back = codec.decode(codec.encode(value))
    assert back is not value
    assert back["both"][0] is back


def test_only_the_uncopyable_part_is_shared():
    lock = threading.Lock()
    value = Order(lock, ["a"])
    encoded = codec.encode(value)
    value.notes.append("b")
    assert codec.decode(encoded) == Order(lock, ["a"])
    assert uncopyable_types(encoded) == (type(lock),)
    assert encoded != codec.encode(Order(threading.Lock(), ["a"]))


def test_functions_classes_and_sentinels_are_themselves_and_need_no_warning():
    value = [cycle, Basket, object(), len]
    encoded = codec.encode(value)
    assert codec.decode(encoded) == value
    assert uncopyable_types(encoded) == ()


def test_what_is_held_is_freed_with_its_encoding():
    basket = Basket(threading.Lock())
    encoded = codec.encode([basket])
    alive = weakref.ref(basket)
    del basket
    gc.collect()
    assert alive() is codec.decode(encoded)[0]
    del encoded
    gc.collect()
    assert alive() is None


def test_a_placeholder_passes_through_memory_unchanged():
    stored = DiskCodec().encode(Order((1,))).replace(b":Order", b":Other")
    placeholder = DiskCodec().decode(stored)
    assert DiskCodec().encode(codec.decode(codec.encode(placeholder))) == stored
