"""Values come back equal and of the same type, and equal content has one encoding."""

import dataclasses
import functools
from collections import Counter, OrderedDict, deque
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_st
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from lgkit._sameness import same
from lgkit.checkpoint._codec import uncopyable_types
from lgkit.types import Command
from tests.codec.samples import SAMPLES, Box, Colour, Key, Order, Person, Point, assert_same

text = st.text(st.characters(exclude_categories=()), max_size=8)
keys = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.integers(-(2**70), 2**70)
    | st.floats(allow_nan=False)
    | text
    | st.binary(max_size=8)
    | st.uuids()
    | st.dates()
    | st.timedeltas()
    | st.sampled_from(Colour),
    lambda inner: st.tuples(inner, inner) | st.frozensets(inner, max_size=3) | inner.map(Key),
    max_leaves=4,
)
values = st.recursive(
    keys
    | st.floats()
    | st.decimals()
    | st.complex_numbers()
    | st.binary(max_size=8).map(bytearray)
    | st.datetimes(timezones=st.none() | st.timezones())
    | st.times(),
    lambda inner: st.one_of(
        st.lists(inner, max_size=12),
        st.lists(inner, max_size=12).map(tuple),
        st.lists(inner, max_size=3).map(deque),
        st.sets(keys, max_size=12),
        st.dictionaries(text, inner, max_size=3),
        st.dictionaries(keys, inner, max_size=3),
        st.dictionaries(keys, inner, max_size=3).map(OrderedDict),
        st.lists(keys, max_size=3).map(Counter),
        inner.map(Order),
        inner.map(Point),
        inner.map(lambda item: Person(fullName=item, other=item)),
        inner.map(lambda item: ToolMessage("a", tool_call_id="c", artifact=item)),
    ),
    max_leaves=15,
)


def check(codec, value):
    encoded = codec.encode(value)
    assert type(encoded) is bytes or not (encoded.copies or encoded.references)
    assert_same(codec.decode(encoded), value)
    assert codec.encode(codec.decode(encoded)) == encoded
    assert codec.encode_each([value, 1]) == [encoded, codec.encode(1)]
    assert_same(codec.decode_each([encoded, encoded]), [value, value])


@pytest.mark.parametrize("name", SAMPLES)
def test_every_kind(codec, name):
    check(codec, SAMPLES[name])
    if type(SAMPLES[name]) is list:
        assert_same(codec.decode_each(codec.encode_each(SAMPLES[name])), SAMPLES[name])


@given(values)
def test_any_value(codec, value):
    check(codec, value)


@given(numpy_st.arrays(numpy_st.nested_dtypes(max_leaves=3), numpy_st.array_shapes(min_dims=0)))
def test_any_array(codec, array):
    back = codec.decode(codec.encode(array))
    assert (back.dtype, back.shape) == (array.dtype, array.shape)
    assert repr(back.tolist()) == repr(array.tolist())
    assert back.flags.writeable


def test_text_that_pandas_keeps_in_pyarrow_comes_back_in_pyarrow(codec):
    with pd.option_context("mode.string_storage", "pyarrow"):
        frame = pd.DataFrame({"名字": ["甲", None], "string": pd.array(["", None], "string")})
    assert frame["string"].dtype.storage == "pyarrow"
    assert_same(codec.decode(codec.encode(frame)), frame)


ARROW_COLUMNS = [
    (pa.null(), [None] * 20),
    (pa.bool_(), [True, None, False] * 5),
    (pa.int8(), [1, None, -3]),
    (pa.float64(), [1.5, None, float("inf")]),
    (pa.string(), ["甲", None, ""]),
    (pa.large_binary(), [b"\0", None, b"ab"]),
    (pa.string_view(), ["甲" * 20, None, "a"]),
    (pa.decimal128(5, 2), [Decimal("1.50"), None, Decimal(2)]),
    (pa.timestamp("ns", "Asia/Shanghai"), [1, None, 2**60]),
    (pa.time64("ns"), [1, None, 2]),
    (pa.date32(), [1, None, 2]),
    (pa.list_(pa.string()), [["a", None], None, ["乙"]]),
    (pa.list_(pa.float32(), 2), [[1, 2], None, [3, 4]]),
    (pa.map_(pa.string(), pa.int8()), [[("a", 1)], None, [("b", None)]]),
    (pa.struct([("名", pa.list_(pa.int8())), ("n", pa.null())]), [{"名": [1]}, None, {"名": [2]}]),
    (pa.dictionary(pa.int8(), pa.string(), ordered=True), ["b", None, "a"]),
]


@pytest.mark.parametrize(("kind", "items"), ARROW_COLUMNS, ids=lambda each: str(each)[:20])
def test_an_arrow_column_whole_sliced_joined_or_empty(codec, kind, items):
    whole = pd.DataFrame({"列": pd.arrays.ArrowExtensionArray(pa.array(items, kind))})
    for frame in whole, whole[1:], pd.concat([whole, whole[2:]]), whole[:0]:
        encoded = codec.encode(frame)
        back = codec.decode(encoded)
        assert back["列"].dtype == frame["列"].dtype
        assert back["列"].array.__arrow_array__().equals(frame["列"].array.__arrow_array__())
        assert type(encoded) is bytes
        assert codec.encode(back) == encoded


def test_a_slice_of_an_arrow_column_stores_nothing_of_the_rest(codec):
    column = pd.Series(["kept", "cut off"], dtype=pd.ArrowDtype(pa.string()))
    assert b"cut off" not in codec.encode(column[:1])


def test_a_path_of_this_system(codec):
    check(codec, Path.cwd() / "数据")


def test_long_containers(codec):
    numbers = list(range(120_000))
    check(codec, {"a": tuple(numbers[:70_000]), "b": set(numbers[:20])})
    value = {"numbers": numbers, "tail": [*numbers[:20], 2**70]}
    assert codec.decode(codec.encode(value)) == value


def test_lookalikes_have_different_encodings(codec):
    alike = [1, 1.0, True, "1", b"1", bytearray(b"1"), [1], (1,), {1}, np.int64(1), 0.0, -0.0]
    alike += [[3, 1], [[3, 1]], [0, [1]], {"1": 1}, {1: 1}, Point(1), (1, 0)]
    assert len(set(codec.encode_each(alike))) == len(alike)


def test_the_order_of_a_set_and_the_sharing_of_parts_do_not_count(codec):
    assert list({0, 8}) != list({8, 0})
    assert codec.encode({0, 8}) == codec.encode({8, 0})
    shared = [(1,)]
    assert codec.encode([shared, shared]) == codec.encode([[(1,)], [(1,)]])


@pytest.mark.parametrize("words", ["茶", "\ud800", "long " * 1000])
def test_a_messages_text_is_stored_as_a_plain_string(codec, words):
    def holders(text):
        nested = [{"a": [text]}, {"a": {text: 1}}, {1: text}, {text: (1,)}, (text,), {text}]
        return [text, *nested, Key(text), AIMessage("", id="1", additional_kwargs={text: text})]

    text = type(AIMessage("").text)(words)
    assert type(text) is not str
    assert codec.encode_each(holders(text)) == codec.encode_each(holders(words))
    assert same(holders(text), holders(words)) and same(holders(words), holders(text))
    assert not same(text, "other") and not same("other", text)


def test_using_a_value_does_not_change_its_encoding(codec):
    @dataclasses.dataclass
    class Report:
        rows: list

        @functools.cached_property
        def total(self):
            return sum(self.rows)

    report = Report([1, 2])
    before = codec.encode(report)
    assert report.total == 3
    assert codec.encode(report) == before
    assert codec.encode(Command[str](goto="a")) == codec.encode(Command(goto="a"))


def test_each_decoding_is_new(codec):
    value = [AIMessage("a"), Person(fullName=[]), pd.DataFrame({"a": [1]}), np.zeros(1)]
    encodeds = codec.encode_each(value)
    message, person, frame, array = codec.decode_each(encodeds)
    message.name = "b"
    message.extra = 1
    message.tool_calls.append({})
    person._seen.append(1)
    frame.loc[0, "a"] = array[0] = 2
    assert_same(codec.decode_each(encodeds), value)


def test_message_ids_keep_their_meaning(codec):
    automatic, named = HumanMessage("a"), HumanMessage("a", id="1")
    back = codec.decode_each(codec.encode_each([automatic, named]))
    assert [message.id for message in back] == [automatic.id, "1"]
    assert (back[0] == HumanMessage("a")) is (automatic == HumanMessage("a"))
    assert back[1] == named != HumanMessage("a", id="2")
    assert back[0].model_dump(exclude_unset=True) == automatic.model_dump(exclude_unset=True)


def test_a_message_costs_little_more_than_its_text(codec):
    assert len(codec.encode(AIMessage("x" * 500))) < 600


def test_a_subclass_of_a_message_stays_itself(codec):
    class Verdict(AIMessage):
        score: int = 0

    check(codec, Verdict("a", score=3))


def test_an_unnamed_frequency_is_all_that_an_index_loses(codec):
    index = pd.date_range("2024-01-01", periods=3, freq=pd.DateOffset(months=2))
    back = codec.decode(codec.encode(index))
    assert back.equals(index)
    assert back.freq is None


def test_many_threads_share_a_codec(codec):
    def work(number):
        cls = dataclasses.make_dataclass(f"Row{number}", ["cell"])
        value = [cls(Box(content=number)), AIMessage(str(number))]
        encoded = codec.encode(value)
        return codec.decode(encoded) == value and not uncopyable_types(encoded)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(64)))
