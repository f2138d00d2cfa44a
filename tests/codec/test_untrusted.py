"""Stored bytes give a value or DamagedValue, and cannot cause an import or a call."""

import dataclasses
import enum
import importlib.util
import random
import sys
import tracemalloc
import types
import warnings

import ormsgpack
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.runnables import RunnablePassthrough

from lgkit.checkpoint._codec import DamagedValue, DiskCodec, Placeholder, _table
from tests.codec.samples import SAMPLES

codec = DiskCodec()
calls = []


def read(tree):
    return codec.decode(ormsgpack.packb(tree))


def instances_named(name):
    """Return what every kind that names a class makes of this name."""
    states = {32: ["A"], 33: [{"a": 1}], 34: [{"a": 1}], 35: [{"a": 1}, [0, []], None, None]}
    return [read([tag, name, *state]) for tag, state in states.items()]


def function(*args, **kwargs):
    calls.append("function")


class Ordinary:
    def __new__(cls, *args, **kwargs):
        calls.append("__new__")


@dataclasses.dataclass
class Finalized:
    a: int

    def __del__(self):
        calls.append("__del__")


@pytest.fixture(autouse=True)
def no_calls():
    calls.clear()
    yield
    assert calls == []


@pytest.fixture
def trap(tmp_path, monkeypatch):
    """An importable module that leaves a file behind if it is ever run."""
    (tmp_path / "trap.py").write_text("open(__file__ + '.ran', 'w').close()\nclass A: pass")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    assert not (tmp_path / "trap.py.ran").exists()


def test_a_named_module_is_not_imported(trap):
    assert {type(value) for value in instances_named("trap:A")} == {Placeholder}
    assert isinstance(read([21, "trap/A"]), Placeholder)
    for tree in (
        [21, "../trap"],
        [15, "trap.A", "a"],
        [14, "trap.A"],
        [40, "trap.A", [0, []], b""],
    ):
        with pytest.raises(DamagedValue):
            read(tree)
    assert "trap" not in sys.modules


def test_a_lazy_module_is_not_woken(trap, monkeypatch):
    spec = importlib.util.find_spec("trap")
    spec.loader = importlib.util.LazyLoader(spec.loader)
    lazy = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(lazy)
    hooked = types.ModuleType("hooked")
    hooked.__getattr__ = function
    hooked.inner = lazy
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "trap", lazy)
        patch.setitem(sys.modules, "hooked", hooked)
        found = [instances_named(name) for name in ("trap:A", "hooked:A", "hooked:inner.A")]
    assert {type(value) for values in found for value in values} == {Placeholder}


@pytest.mark.parametrize("target", [function, Ordinary, Finalized, RunnablePassthrough, dict])
def test_only_the_listed_kinds_are_built(target):
    values = instances_named(f"{target.__module__}:{target.__qualname__}")
    assert {type(value) for value in values} == {Placeholder}


def test_no_constructor_validator_or_setter_runs():
    @dataclasses.dataclass
    class Row:
        a: int
        __post_init__ = __setstate__ = __setattr__ = __call__ = function

    @dataclasses.dataclass
    class Grown:
        a: int
        b: int = dataclasses.field(default_factory=function)

    class Form(pydantic.BaseModel):
        a: int

        @pydantic.field_validator("a")
        def check(cls, a):
            function()

        def model_post_init(self, context):
            function()

    class Mood(enum.Flag):
        A = 1
        B = 2
        _missing_ = classmethod(function)

    def name(cls):
        return f"{cls.__module__}:{cls.__qualname__}"

    row = [34, name(Row), {"a": 1}]
    assert type(read(row)) is Row
    assert type(read([34, name(Grown), {"a": 1}])) is Placeholder
    assert type(read([35, name(Form), {"a": 1}, [0, ["a"]], None, None])) is Form
    assert read([32, name(Mood), 3]).value == 3
    assert type(read([32, name(Mood), 64])) is Placeholder
    with pytest.raises(DamagedValue):
        read([14, row])


def array(dtype, shape, content):
    return [40, dtype, [0, shape], content]


HUGE_RANGE = [47, [10, 0, 10**9, 1], None]
ONE = array("<i8", [1], bytes(8))
ATTACKS = {
    "nothing": b"",
    "an array that claims four billion items": b"\xdd\xff\xff\xff\xff",
    "text that claims four gigabytes": b"\xdb\xff\xff\xff\xff",
    "deep lists": b"\x91" * 100_000,
    "deep tuples": b"\x92\x03" * 300 + b"\x01",
    "a MessagePack extension": b"\xd4\x01a",
    "an unknown tag": [126],
    "a held object": [127, b"a"],
    "a class by number": [34, 0, {}],
    "a bytearray by length": [8, 10**9],
    "an array with no content": array("<f8", [10**5, 10**4], b""),
    "an array of pointers": array("|O8", [1], b"\x41" * 8),
    "a field of pointers": array(
        {"names": ["a"], "formats": ["|O"], "offsets": [0], "itemsize": 8}, [1], b"\x41" * 8
    ),
    "a unit that divides by zero": array("<M8[s/0]", [1], bytes(8)),
    "items of no size": array("<U0", [10**9], b""),
    "a range as objects": array("|O", [10**9], [10, 0, 10**9, 1]),
    "an index as a dtype": array(HUGE_RANGE, [1], b"a"),
    "a scalar to broadcast": [45, {}, True, 1, HUGE_RANGE, None],
    "one row to broadcast": [45, {}, True, ONE, HUGE_RANGE, None],
    "one column to broadcast": [44, {}, True, HUGE_RANGE, [47, [10, 0, 1, 1], None], ONE],
    "a range as categories": [49, HUGE_RANGE, ONE, False],
    "a range as a level": [48, [1, HUGE_RANGE], [0, [None]], ONE],
}


@pytest.mark.parametrize("name", ATTACKS)
def test_a_bomb_is_refused_before_it_takes_memory(name):
    attack = ATTACKS[name]
    tracemalloc.start()
    try:
        with pytest.raises(DamagedValue, match="A stored value cannot be read"):
            codec.decode(attack if type(attack) is bytes else ormsgpack.packb(attack))
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


def test_comparing_placeholders_does_not_expand_what_they_hold():
    def member(stop):
        return [34, "a:B", [2, "a", [47, [10, 0, stop, 1], None]]]

    assert len(read([4, member(10**15), member(10**15), member(10**15 + 1)])) == 2


def survives(data):
    """Say whether the bytes are a value. Any error but DamagedValue fails the test."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            codec.decode(data)
        except DamagedValue as error:
            assert not isinstance(error.__cause__, MemoryError | SystemError)
            return False
    return True


@given(st.binary(max_size=40))
def test_any_bytes_give_one_verdict_alone_and_in_a_list(data):
    if survives(data):
        assert len(codec.decode_each([data])) == 1
    else:
        with pytest.raises(DamagedValue):
            codec.decode_each([data])


def corpus():
    items = (value if type(value) is list else [value] for value in SAMPLES.values())
    return [encoded for values in items for encoded in codec.encode_each(values)]


def test_every_truncation_is_noticed():
    for data in corpus():
        assert not any(survives(data[:length]) for length in range(len(data)))


def test_changed_bytes(rounds=3000, seed=0):
    chance, samples = random.Random(seed), corpus()
    verdicts = set()
    for _ in range(rounds):
        data = bytearray(chance.choice(samples))
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(len(data))] = chance.randrange(256)
        verdicts.add(survives(bytes(data)))
    assert verdicts == {True, False}


def arrays_in(tree):
    if type(tree) is list:
        yield tree
        for part in tree:
            yield from arrays_in(part)


def test_well_formed_parts_in_the_wrong_places(rounds=3000, seed=0):
    chance, samples = random.Random(seed), [data for data in corpus() if data[0] >> 4 == 9]
    parts = [
        part for data in samples for node in arrays_in(ormsgpack.unpackb(data)) for part in node
    ]
    parts += [
        *_table.BY_TAG,
        -1,
        2**63,
        1e300,
        [47, [10, 0, 10**15, 1], None],
        [10, 0, 10**12, 1],
    ] * 5
    verdicts = set()
    for _ in range(rounds):
        tree = ormsgpack.unpackb(chance.choice(samples))
        node = chance.choice([node for node in arrays_in(tree) if node])
        node[chance.randrange(len(node))] = chance.choice(parts)
        verdicts.add(survives(ormsgpack.packb(tree)))
    assert verdicts == {True, False}
