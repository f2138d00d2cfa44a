"""What a node only reads is never reported as changed, and what it edits in place still is."""

import array
import io
import logging
import random
import re
import sqlite3
import threading
import warnings
from collections import Counter
from fractions import Fraction
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any, TypedDict
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from langchain_core.prompts import ChatPromptTemplate

from lgkit._sameness import same
from lgkit.debugger import Debugger
from lgkit.types import interrupt
from tests.debugger.graphs import rows

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot be copied")


class Box(TypedDict, total=False):
    n: int
    value: Any


class Thing:
    def __init__(self, **parts):
        vars(self).update(parts)

    @cached_property
    def size(self):
        return len(vars(self))


class Equal(Thing):
    def __eq__(self, other):
        return vars(self) == vars(other)


class Restless:
    """No two copies of it are alike."""

    def __getstate__(self):
        return {"stamp": random.random()}


def figure():
    made = pytest.importorskip("matplotlib.figure").Figure(figsize=(1, 1))
    made.subplots().plot([1, 2])
    return made


def frame():
    return pd.DataFrame({"a": [1, 1, 2], "b": [0.5, np.nan, 2], "城市": ["甲", None, "丙"]})


def arrow_frame():
    pytest.importorskip("pyarrow")
    return frame().convert_dtypes(dtype_backend="pyarrow")


def image():
    return pytest.importorskip("PIL.Image").new("RGB", (2, 2))


def put(key, item):
    return lambda value: value.__setitem__(key, item)


def put_cell(table):
    table.iloc[0, 0] = 7


def draw(value):
    value.savefig(io.BytesIO())


def cycle():
    thing = Thing()
    thing.peers = {thing, Thing(owner=thing)}
    return thing


# How to make each value, how to read it, and how to edit it if it can be compared.
SAMPLES = {
    "figure": (figure, draw, None),
    "axes": (lambda: figure().axes[0], lambda axes: axes.get_xticklabels(), None),
    "figure in a dict": (lambda: {"f": figure()}, lambda v: draw(v["f"]), put("title", "新")),
    "figure in an object": (
        lambda: Thing(f=figure(), notes=[]),
        lambda v: draw(v.f),
        lambda v: v.notes.append(1),
    ),
    "Arrow frame": (arrow_frame, lambda v: v.describe(), put_cell),
    "groupby": (lambda: frame().groupby("a"), lambda v: v["b"].sum().sum() + v.ngroups, None),
    "rolling": (lambda: frame()["b"].rolling(2), lambda v: v.mean(), None),
    "styler": (lambda: frame().style.set_uuid("t"), repr, None),
    "sparse column": (lambda: pd.Series([0, 1], dtype="Sparse[int]"), repr, None),
    "frame of objects": (lambda: pd.DataFrame({"a": [Thing(), Restless()]}), len, put_cell),
    "frame of arrays": (lambda: pd.DataFrame({"a": [np.ones(2), np.ones(3)]}), repr, put_cell),
    "frame in an object": (
        lambda: Thing(t=frame()),
        lambda v: v.t.groupby("a").size(),
        lambda v: put_cell(v.t),
    ),
    "masked array": (lambda: np.ma.masked_array([1, 2], [0, 1]), repr, put(0, 5)),
    "random numbers": (lambda: np.random.default_rng(0), repr, lambda v: v.random()),
    "Random": (lambda: random.Random(0), repr, lambda v: v.random()),
    "image": (image, lambda v: v.tobytes(), lambda v: v.putpixel((0, 0), (1, 2, 3))),
    "buffer": (lambda: io.StringIO("a"), lambda v: v.getvalue(), lambda v: v.write("b")),
    "array": (lambda: array.array("d", [1]), sum, put(0, 2)),
    "XML": (lambda: ElementTree.XML("<a><b/></a>"), list, lambda v: v.set("k", "v")),
    "namespace": (lambda: SimpleNamespace(a=Thing()), repr, lambda v: setattr(v.a, "b", 1)),
    "cached property": (Thing, lambda v: v.size, lambda v: setattr(v, "b", 1)),
    "private list": (lambda: Thing(_items=[]), repr, lambda v: v._items.append(1)),
    "own ==": (lambda: Equal(a=Thing(), n=1), repr, lambda v: setattr(v, "n", 2)),
    "set of objects": (lambda: {Thing(n=n) for n in range(30)}, len, lambda v: v.pop()),
    "objects as keys": (lambda: Counter([Thing(n=1), Thing(n=2)]), len, put("k", 1)),
    "cycle": (cycle, repr, lambda v: v.peers.pop()),
    "odds": (
        lambda: [Fraction(1, 3), re.compile("a"), partial(max, 1), ValueError(1)],
        len,
        list.pop,
    ),
    "restless part": (lambda: Thing(r=Restless(), n=1), repr, lambda v: setattr(v, "n", 2)),
    "prompt": (
        lambda: ChatPromptTemplate(["{a}"]),
        lambda v: v.invoke("甲"),
        lambda v: v.append("b"),
    ),
    "closure": (lambda: put("k", 1), repr, None),
    "restless": (Restless, repr, None),
    "logger": (lambda: logging.getLogger("shop"), lambda v: v.debug("a"), None),
    "lock": (threading.Lock, lambda v: v.locked(), None),
    "generator": (lambda: (n for n in range(9)), next, None),
    "connection": (lambda: sqlite3.connect(":memory:", check_same_thread=False), repr, None),
}


def graph_of(rt, saver=None, **nodes):
    builder, previous = rt.StateGraph(Box), "__start__"
    for name, action in nodes.items():
        builder.add_node(name, action).add_edge(previous, name)
        previous = name
    return builder.compile(checkpointer=saver)


def using(action):
    def node(state):
        action(state["value"])
        return {"n": state["n"] + 1}

    return node


def changers(dbg):
    return list(dict.fromkeys(dbg.blame("value")["node"]))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_value_that_is_only_read_never_changes(rt, name):
    make, read, _ = SAMPLES[name]
    graph = graph_of(rt, make=lambda s: {"value": make()}, read=using(read), pass_on=lambda s: s)
    dbg = Debugger(graph, {"n": 0})
    dbg.run()
    assert (dbg.status, changers(dbg), len(dbg.findings())) == ("done", ["make"], 0)
    dbg.fork(0, {"n": 5}, name="again")
    dbg.run()
    assert list(dbg.compare("main", "again")["path"]) == ["n"]
    assert "value" not in str(dbg.why("main", "again"))


@pytest.mark.parametrize("name", [name for name, (*_, edit) in SAMPLES.items() if edit])
def test_an_edit_in_place_is_found(rt, name):
    make, _, edit = SAMPLES[name]
    graph = graph_of(rt, make=lambda s: {"value": make()}, edit=using(edit), idle=using(id))
    dbg = Debugger(graph, {"n": 0})
    dbg.run()
    assert changers(dbg) == ["make", "edit"]
    assert rows(dbg.findings(), "kind", "node") == [("mutation", "edit")]


@pytest.mark.parametrize("make", [figure, Restless, threading.Lock])
def test_what_cannot_be_compared_is_seen_to_be_replaced(rt, make):
    def new(state):
        return {"value": make()}

    dbg = Debugger(graph_of(rt, make=new, idle=using(id), remake=new), {"n": 0})
    dbg.run()
    assert (changers(dbg), len(dbg.findings())) == (["make", "remake"], 0)


def test_the_bytes_between_the_fields_of_an_array_do_not_count():
    kind = np.dtype("i1,i2", align=True)
    one, padded, other = (np.frombuffer(data, kind) for data in (b"a.bb", b"a!bb", b"a.bc"))
    assert (same(one, padded), same(one, other)) == (True, False)


def test_an_edit_that_cannot_be_reported_is_still_kept(rt):
    name = using(lambda value: value.suptitle("销量"))
    dbg = Debugger(graph_of(rt, make=lambda s: {"value": figure()}, name=name), {"n": 0})
    dbg.run()
    assert dbg.state["value"].get_suptitle() == "销量"
    dbg.back()
    assert dbg.state["value"].get_suptitle() == ""


def test_no_copy_of_a_figure_is_left_open(rt):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    before = pyplot.get_fignums()
    made = pyplot.figure()
    try:
        graph = graph_of(rt, make=lambda s: {"value": [Thing(f=made), made]}, idle=using(id))
        dbg = Debugger(graph, {"n": 0})
        assert len(dbg.run().diff) == 2
        assert dbg.state["value"][1] is not made
        assert (pyplot.get_fignums(), pyplot.gcf()) == ([*before, made.number], made)
    finally:
        pyplot.close(made)


def test_a_pause_does_not_warn_of_an_edit_to_an_untouched_figure(own):
    def confirm():
        interrupt("ok?")

    nodes = {"make": lambda s: {"value": figure()}, "ask": lambda s: confirm()}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        graph = graph_of(own, own.InMemorySaver(), **nodes)
        assert "__interrupt__" in graph.invoke({"n": 0}, {"configurable": {"thread_id": "1"}})
