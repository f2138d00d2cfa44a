"""What the tables say stays true when items move, and when `==` cannot see a change."""

import random
from collections import OrderedDict
from datetime import UTC, datetime, timedelta, timezone
from typing import Any, TypedDict

import pandas as pd
import pytest
from pydantic import BaseModel, PrivateAttr, field_validator

from lgkit.debugger import Debugger


class Box(TypedDict):
    x: Any


def writing(rt, start, **values):
    """Run a line of nodes, each of which writes its value."""
    nodes = [(name, lambda _, value=value: {"x": value}) for name, value in values.items()]
    builder = rt.StateGraph(Box).add_sequence(nodes).add_edge("__start__", nodes[0][0])
    dbg = Debugger(builder, {"x": start})
    dbg.run()
    return dbg


def rows(table):
    return [tuple(row) for row in table.itertuples(index=False)]


@pytest.mark.parametrize("seed", range(25))
def test_a_long_diff_names_who_added_and_who_removed_each_item(rt, seed):
    chance, start = random.Random(seed), [f"start {n}" for n in range(4)]
    items, values, adders, removers = list(start), {}, {}, {}
    for node in "abcdef":
        if chance.random() < 0.5 and items:
            removers[items.pop(chance.randrange(len(items)))] = node
        else:
            for item in (f"{node}1", f"{node}2"):
                items.insert(chance.randint(0, len(items)), item)
                adders[item] = node
        values[node] = list(items)
    dbg = writing(rt, start, **values)
    for _, change, before, after, node in rows(dbg.diff(0)):
        assert node == (removers[before] if change == "removed" else adders[after])
    for _, change, before, after, node in rows(dbg.diff("main", 0)):
        assert node == (adders[before] if change == "removed" else removers[after])


def test_a_change_inside_an_item_is_followed_as_the_item_moves(rt):
    one, two = {"n": 1}, {"n": 2}
    dbg = writing(rt, [one], change=[two], insert=["new", two], other=["newer", two])
    assert rows(dbg.diff(1, 3)) == [("x[0]", "added", None, "newer", "other")]
    assert dbg.diff(0).iloc[-1]["node"] == "change"


def test_blame_of_an_index_ends_at_the_value_that_is_there(rt):
    dbg = writing(rt, ["a", "b"], add=["a", "b", "c"], trim=["b", "c"], pop=["b"])
    assert rows(dbg.blame("x[0]"))[1:] == [(2, "trim", "x[0]", "changed", "a", "b")]
    assert rows(dbg.blame("x[1]"))[1:] == [
        (2, "trim", "x[1]", "changed", "b", "c"),
        (3, "pop", "x[1]", "removed", "c", None),
    ]
    assert list(dbg.blame("x[-1]")["node"]) == ["input", "add", "pop"]


def test_a_breakpoint_on_an_index_sees_an_item_move_there(rt):
    dbg = writing(rt, ["a", "b", "c"], idle=["a", "b", "c"], trim=["b", "c"], last=["b", "c"])
    dbg.goto(0)
    dbg.break_on(changed="x[1]")
    dbg.run()
    assert dbg.at == 2


NOON = datetime(2024, 1, 1, 12, tzinfo=UTC)
FRAME = pd.DataFrame({"a": [1, 2]})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (OrderedDict(a=1, b=2), OrderedDict(b=2, a=1)),
        (NOON, NOON.astimezone(timezone(timedelta(hours=8)))),
        (FRAME, FRAME.rename_axis("row")),
        (FRAME["a"], FRAME["a"].rename("b")),
    ],
)
def test_a_new_order_zone_or_label_is_a_change(rt, before, after):
    dbg = writing(rt, [before], change=[after], again=[after])
    assert (list(dbg.diff(0, 1)["path"]), len(dbg.diff())) == (["x[0]"], 0)


class Price(BaseModel):
    count: int
    cents: int
    _source: str = PrivateAttr("")

    @field_validator("cents")
    @classmethod
    def from_euros(cls, euros):
        return euros * 100


def test_editing_one_field_of_a_model_leaves_the_rest_alone(rt):
    price = Price(count=1, cents=2)
    price._source = "shop"
    dbg = writing(rt, None, quote=price)
    dbg.edit("x.count", 5)
    assert rows(dbg.diff()) == [("x.count", "changed", 1, 5, "edit")]
    assert dbg.state["x"]._source == "shop"
