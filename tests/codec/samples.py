"""One value or more of every kind, and a comparison that looks at types as well as content."""

import dataclasses
import datetime as dt
import enum
import ipaddress
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from decimal import Decimal
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any, Generic, NamedTuple, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pydantic
from langchain_core import messages as lc
from langchain_core.documents import Document

from lgkit.types import Command, Interrupt, Overwrite, Send

T = TypeVar("T")
SHANGHAI = ZoneInfo("Asia/Shanghai")


class Colour(enum.Enum):
    RED = 1
    绿 = (0, 255, 0)


class Size(enum.StrEnum):
    LARGE = "large"


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: Any
    y: Any = 0


Pair = namedtuple("Pair", "left right")


@dataclasses.dataclass
class Order:
    item: Any
    notes: list = dataclasses.field(default_factory=list)

    @dataclasses.dataclass
    class Line:
        count: int


@dataclasses.dataclass(frozen=True, slots=True)
class Key:
    part: Any


class Person(pydantic.BaseModel, extra="allow"):
    name: Any = pydantic.Field(alias="fullName")
    age: int = 0
    _seen: list = pydantic.PrivateAttr(default_factory=list)


class Box(pydantic.BaseModel, Generic[T], frozen=True):
    content: T


class Scores(pydantic.RootModel[list[int]]):
    pass


@pydantic.dataclasses.dataclass
class Checked:
    count: int


def _person():
    person = Person(fullName="李雷", hobby=("go",))
    person._seen.append({1})
    return person


# pandas keeps text in pyarrow if that is installed. The stored fixture was written without it.
_without_pyarrow = pd.option_context("mode.string_storage", "python")


@_without_pyarrow
def _frame():
    frame = pd.DataFrame(
        {
            "int": np.array([1, 2, 3], "int16"),
            "float": [1.5, np.nan, -0.0],
            "名字": ["甲", None, ""],
            "object": pd.Series(["a", "b", None], dtype=object),
            "mixed": [(1,), {"a": 1}, Decimal(1)],
            "string": pd.array(["a", None, "c"], "string"),
            "Int64": pd.array([1, None, 2**62], "Int64"),
            "Float32": pd.array([1, None, 3], "Float32"),
            "boolean": pd.array([True, None, False], "boolean"),
            "category": pd.Categorical(["b", None, "a"], ["b", "a", "z"], ordered=True),
            "naive": np.array(["2024-01-01", "NaT", "1500-01-01"], "M8[s]"),
            "aware": pd.date_range("2024-03-30", periods=3, tz="Europe/Berlin", unit="ms"),
            "span": np.array([1, 2, 3], "m8[ms]"),
            "period": pd.period_range("2024-01", periods=3, freq="M"),
            "bins": pd.cut([1, 5, 9], [0, 4, 10]),
            "interval": pd.interval_range(0, 3, closed="left"),
        }
    )
    frame.index = pd.Index(["x", "y", "x"], name="row")
    frame.attrs["source"] = ("ledger", 1)
    return frame


@_without_pyarrow
def _odd_frames():
    return [
        pd.DataFrame(),
        pd.DataFrame(index=range(3)),
        pd.DataFrame({"a": pd.Series([], dtype="int8")}),
        pd.DataFrame([[1, 2.0]], columns=["a", "a"]),
        pd.DataFrame(
            np.eye(2),
            pd.MultiIndex.from_product([range(2), ["a"]], names=["n", None]),
            pd.MultiIndex.from_tuples([("x", 1), ("x", None)]),
        ),
    ]


CALL = {"name": "stock", "args": {"item": "茶"}, "id": "call_1", "type": "tool_call"}
USAGE = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}

SAMPLES = {
    "scalars": [None, True, 1, 1.0, -0.0, float("nan"), float("inf"), 2**64 - 1, -(2**63), b"\0"],
    "text": "中文\0😀\r\n",
    "plain": {"a": [1, {"b": []}], "": None},
    "lone surrogates": ["\ud800", "\ud83d\ude00", {"\udfff": 1}],
    "huge integers": [2**64, -(2**63) - 1, 7**500],
    "list": [(), [()]],
    "keys": {1: "a", (2, 3): "b", None: "c", b"d": "d", 1.5: "e", Size.LARGE: "f", Key(1): "g"},
    "tuple": (1, [2], (3,), *range(20)),
    "set": {1, "a", (2,), frozenset({3, 4})},
    "bytearray": {"a": [bytearray(b"abc")]},
    "complex": 1 - 2j,
    "range": range(1, 10**30, 3),
    "deque": [deque([1, 2]), deque([1], maxlen=3)],
    "Counter": Counter({"a": 2, "b": 0, 3: -1}),
    "OrderedDict": OrderedDict(b=1, a=2),
    "defaultdict": [defaultdict(list, a=[1]), defaultdict(None), defaultdict(Counter)],
    "Decimal": [Decimal("1.10"), Decimal("-0"), Decimal("NaN"), Decimal("1E+400")],
    "UUID": UUID(int=5),
    "paths": [PurePosixPath("/数据/a b"), PureWindowsPath(r"C:\a")],
    "addresses": [ipaddress.ip_address("::1"), ipaddress.ip_network("192.0.2.0/24")],
    "URL": pydantic.HttpUrl("https://example.com/a?b=1"),
    "date": dt.date(2024, 2, 29),
    "time": [dt.time(1, 2, 3, 4), dt.time(1, tzinfo=dt.UTC)],
    "datetime": [
        dt.datetime.min,
        dt.datetime(2024, 10, 27, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"), fold=1),
        dt.datetime(2024, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=8), "CST")),
        pydantic.TypeAdapter(dt.datetime).validate_python("2024-01-01T00:00:00+08:00"),
    ],
    "timedelta": [dt.timedelta.max, dt.timedelta(microseconds=-1)],
    "enum": [Colour.RED, Colour.绿, Size.LARGE, Access.READ | Access.WRITE, Access(0), Access(8)],
    "named tuple": [Point(1, (2,)), Pair([], None)],
    "dataclass": [Order({1}, ["a"]), Order.Line(2), Key((1,)), Checked(1)],
    "model": [_person(), Box[int](content=1), Box(content=(1,)), Scores([1])],
    "messages": [
        lc.HumanMessage("你好", id="1"),
        lc.AIMessage("", id="2", tool_calls=[CALL], usage_metadata=USAGE),
        lc.SystemMessage([{"type": "text", "text": "a"}], id="3", name="rules"),
        lc.ToolMessage("7", id="4", tool_call_id="call_1", status="error"),
        lc.ChatMessage("a", id="5", role="judge"),
        lc.FunctionMessage("a", id="6", name="f"),
        lc.RemoveMessage(id="7"),
        lc.AIMessageChunk("a", id="8", chunk_position="last"),
    ],
    "long-form messages": [
        lc.HumanMessage("a", id="1", mood="calm"),
        lc.ToolMessage("7", id="2", tool_call_id="c", artifact={1: (2,)}),
        lc.HumanMessageChunk("a", id="3"),
        lc.SystemMessageChunk("a", id="4"),
        lc.ToolMessageChunk("a", id="5", tool_call_id="c"),
        lc.ChatMessageChunk("a", id="6", role="judge"),
        lc.FunctionMessageChunk("a", id="7", name="f"),
        lc.BaseMessage("a", id="8", type="other"),
    ],
    "documents": [Document("a", metadata={"page": 1}), Document("b", metadata={"at": (1, 2)})],
    "lgkit types": [
        Command(goto=[Send("a", {"n": 1})], update={"x": Overwrite([1])}),
        Interrupt("ok?", "abc"),
    ],
    "arrays": [
        np.arange(6, dtype=">i4").reshape(2, 3).T,
        np.array(1.5),
        np.empty((0, 3)),
        np.array(["甲", "bc"]),
        np.array(["甲", "bc"], "T"),
        np.array([[1], (2, 3), None], object),
        np.array(["2024-01-01", "NaT"], "M8[D]"),
        np.array([(1, [2, 3], (4,))], [("a", "i1"), ("b", "f4", 2), ("c", [("d", "u2")])]),
    ],
    "NumPy scalars": [
        np.float64(1.5),
        np.float32("nan"),
        np.int8(-1),
        np.True_,
        np.complex64(1j),
        np.datetime64("2024-01"),
        np.timedelta64(5, "15m"),
        np.str_(""),
        np.bytes_(b"a\0"),
    ],
    "DataFrame": _frame(),
    "odd frames": _odd_frames(),
    "Series": [
        pd.Series([1, 2], pd.date_range("2024-01-01", periods=2, freq="W", tz=SHANGHAI), name=(1,)),
        pd.Series([pd.Timestamp(0), dt.datetime(2024, 1, 1)], dtype=object),
        pd.Series([1], pd.Index([(1, 2)], tupleize_cols=False)).set_flags(
            allows_duplicate_labels=False
        ),
    ],
    "indexes": [
        pd.RangeIndex(5, 0, -2, name="n"),
        pd.Index(["a"], object),
        pd.CategoricalIndex(pd.Categorical.from_codes([0], pd.RangeIndex(2))),
        pd.period_range("2024", periods=2, freq="Q"),
        pd.timedelta_range("1h", periods=2, freq="30min"),
        pd.interval_range(0, 2),
    ],
    "Arrow column": pd.Series(
        [["甲"], None], pd.Index([1, 2], "int8[pyarrow]"), pd.ArrowDtype(pa.list_(pa.string()))
    ),
    "pandas scalars": [
        pd.Timestamp("2024-01-01 00:00:00.000000001", tz=SHANGHAI),
        pd.Timedelta(1, "ns"),
        pd.Period("2024Q1"),
        pd.Interval(0, 1.5, "both"),
        pd.NA,
        pd.NaT,
    ],
}


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, pd.DataFrame | pd.Series):
        check = pd.testing.assert_frame_equal if got.ndim == 2 else pd.testing.assert_series_equal
        check(got, expected, check_exact=True, check_index_type=True)
        assert_same(got.attrs, expected.attrs)
    elif isinstance(expected, pd.Index):
        pd.testing.assert_index_equal(got, expected, exact=True)
        assert getattr(got, "freq", None) == getattr(expected, "freq", None)
    elif isinstance(expected, np.ndarray):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        assert repr(got.tolist()) == repr(expected.tolist())
    elif isinstance(expected, pydantic.BaseModel):
        assert_same(got.__getstate__(), expected.__getstate__())
    elif dataclasses.is_dataclass(expected):
        for field in dataclasses.fields(expected):
            assert_same(getattr(got, field.name), getattr(expected, field.name))
    elif isinstance(expected, dict):
        assert_same(list(got.items()), list(expected.items()))
        assert getattr(got, "default_factory", 0) is getattr(expected, "default_factory", 0)
    elif isinstance(expected, list | tuple | deque):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
        assert getattr(got, "maxlen", 0) == getattr(expected, "maxlen", 0)
    elif isinstance(expected, set | frozenset):
        assert got == expected
        assert {(item, type(item)) for item in got} == {(item, type(item)) for item in expected}
    else:
        assert repr(got) == repr(expected)
