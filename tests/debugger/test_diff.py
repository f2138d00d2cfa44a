import threading
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage

from lgkit.debugger import Debugger
from lgkit.debugger._changes.diff import copied, differences
from lgkit.debugger._changes.paths import format_path, parse_path
from tests.debugger.graphs import chain, line, logs, rows, side_by_side


def changes(before, after):
    return [(row.path, row.change) for row in differences({"x": before}, {"x": after})]


def test_one_row_for_each_changed_path(rt):
    graph = line(rt, move=lambda s: {"log": ["b"], "profile": {"city": "Oslo", "age": 30}})
    profile = {"city": "Rome", "age": 30, "pet": "cat"}
    dbg = Debugger(graph, {"n": 1, "log": ["a"], "profile": profile})
    dbg.step()
    assert list(dbg.diff().columns) == ["path", "change", "before", "after", "node"]
    assert rows(dbg.diff(), *dbg.diff().columns) == [
        ("log[1]", "added", None, "b", "move"),
        ("profile.city", "changed", "Rome", "Oslo", "move"),
        ("profile.pet", "removed", "cat", None, "move"),
    ]
    assert type(dbg.diff()) is pd.DataFrame
    assert set(dbg.diff().dtypes) == {np.dtype(object)}


def test_a_diff_over_many_steps_names_the_last_writers(rt):
    graph = line(rt, a=lambda s: {"n": 1, "log": ["a"]}, b=lambda s: {"n": 2}, c=logs("c"))
    dbg = Debugger(graph, {"n": 0})
    expected = [("log[0]", "a"), ("log[1]", "c"), ("n", "b")]
    assert rows(dbg.run().diff, "path", "node") == rows(dbg.diff(0), "path", "node") == expected
    assert rows(dbg.diff(2, 1), "path", "before", "after") == [("n", 2, 1)]


def test_parallel_writers_of_equal_items_get_one_each(rt):
    graph = side_by_side(rt, b=logs("same"), a=logs("same"), c=lambda s: {"n": 4})
    table = Debugger(graph, {"n": 0}).step().diff
    assert rows(table, "path", "node") == [("log[0]", "a"), ("log[1]", "b"), ("n", "c")]


def test_blame_follows_a_nested_path(rt):
    graph = line(rt, a=logs("a"), b=lambda s: {"profile": {"city": "Oslo", "age": 3}})
    dbg = Debugger(graph, {"profile": {"city": "Rome"}})
    dbg.run()
    assert rows(dbg.blame("profile.city"), *dbg.blame().columns) == [
        (0, "input", "profile.city", "added", None, "Rome"),
        (2, "b", "profile.city", "changed", "Rome", "Oslo"),
    ]
    assert rows(dbg.blame("log[-1]"), "node", "after") == [("a", "a")]
    assert len(dbg.blame("n")) == 0


def test_messages_are_aligned_by_id(rt):
    update = [RemoveMessage("1"), AIMessage("better", id="2"), AIMessage("new", id="4")]
    graph = chain(rt, rt.MessagesState, tidy=lambda s: {"messages": update})
    given = [HumanMessage("q", id="1"), AIMessage("a", id="2"), HumanMessage("q", id="3")]
    table = Debugger(graph, {"messages": given}).step().diff
    assert rows(table, "path", "change") == [
        ("messages[0]", "removed"),
        ("messages[0].content", "changed"),
        ("messages[2]", "added"),
    ]


def test_lists_are_aligned():
    assert changes([1, 2, 3, 4], [2, 3, 4]) == [("x[0]", "removed")]
    assert changes([1, 2, 3], [2, 3, 4]) == [("x[0]", "removed"), ("x[2]", "added")]
    assert changes([{"a": 1}, 5], [{"a": 2}, 5]) == [("x[0].a", "changed")]
    assert changes([0] * 20_000, [1] * 20_000) == [("x", "changed")]


class Hostile:
    def __init__(self, n):
        self.n = n

    def __eq__(self, other):
        raise RuntimeError("no ==")

    def __repr__(self):
        raise RuntimeError("no repr")


class Plain:
    def __init__(self, n):
        self.n, self.f = n, lambda: None


@dataclass
class Point:
    x: float


def cycle(n):
    value = {"n": n}
    value["self"] = [value]
    return value


def nested(n):
    for _ in range(3000):
        n = [n]
    return n


AWKWARD = [
    Hostile,
    Plain,
    cycle,
    nested,
    lambda n: [float("nan"), n],
    lambda n: np.array([np.nan, n]),
    lambda n: np.array([{"n": n}, None], dtype=object),
    lambda n: pd.Series([np.nan, n]),
    lambda n: pd.DataFrame({"a": [None, [n]], "b": [np.nan, 1]}),
    lambda n: pd.DataFrame({"a": [n, 0]}, index=[0, 0]),
    lambda n: {n, "x"},
    lambda n: Point(float("nan") if n == 1 else n),
    lambda n: {(1, 2): n, None: 0},
    lambda n: [True if n == 1 else 1],
]


@pytest.mark.parametrize("make", AWKWARD)
def test_awkward_values_differ_only_when_they_do(make):
    value = make(1)
    assert changes(value, make(1) if make is nested else copied(value)) == []
    assert len(changes(value, make(2))) == 1


@pytest.mark.filterwarnings("ignore:.*cannot be copied")
def test_awkward_values_in_a_state_are_diffed_and_shown(rt):
    def node(n):
        return lambda s: {"profile": {"a.b": Hostile(n), "c": cycle(n), "l": threading.Lock()}}

    dbg = Debugger(line(rt, one=node(1), two=node(2)), {"n": 0})
    dbg.step()
    move = dbg.step()
    assert list(move.diff["path"]) == ["profile['a.b']", "profile.c.n", "profile.l"]
    assert "Hostile" in repr(move)
    assert "Hostile" in move._repr_html_()
    assert "Hostile" in move.diff._repr_html_()
    assert list(dbg.blame("profile['a.b']")["node"]) == ["one", "two"]


def test_a_dataframe_is_compared_by_cell_up_to_a_point():
    before = pd.DataFrame({"price": [1.0, np.nan, 3.0], "名": list("abc")})
    after = before.assign(price=[1.0, np.nan, 4.0], new=1).drop(index=0)
    assert changes(before, after) == [
        ("x[0]", "removed"),
        ("x.price[2]", "changed"),
        ("x.new", "added"),
    ]
    large = pd.DataFrame({"n": range(1000)})
    assert len(changes(large, large.where(large.n >= 100, -1))) == 100
    assert changes(large, large.where(large.n >= 101, -1)) == [("x", "changed")]


@given(st.lists(st.text() | st.integers(), max_size=4).map(tuple))
def test_a_path_reads_back_as_it_was_written(keys):
    assert parse_path(format_path(keys)) == keys


def test_a_typed_path_may_be_untidy():
    assert parse_path(' 订单 . items[ 0 ]["a.b"] ') == ("订单", "items", 0, "a.b")


def test_a_table_displays_messages_as_a_chat_and_markup_as_text(rt):
    graph = chain(rt, rt.MessagesState, bot=lambda s: {"messages": [AIMessage("<img src=x>")]})
    dbg = Debugger(graph, {"messages": []})
    dbg.step()
    assert "ai: &lt;img src=x&gt;" in dbg.diff()._repr_html_()
    assert "<td>bot</td>" in dbg.blame()._repr_html_()
    assert "<th>checkpoint</th>" in dbg.history()._repr_html_()
