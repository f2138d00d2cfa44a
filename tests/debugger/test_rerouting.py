"""A fork after a parallel step changes the route only through the edit."""

import operator
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

import pytest
from pydantic import BaseModel

from lgkit.debugger import Debugger
from tests.debugger.graphs import START, chain, line


class Plain(TypedDict):
    b: int
    note: str
    log: Annotated[list, operator.add]


class Model(BaseModel):
    b: int = 0
    note: str = ""
    log: Annotated[list, operator.add] = []


@dataclass
class Record:
    b: int = 0
    note: str = ""
    log: Annotated[list, operator.add] = field(default_factory=list)


def siblings(rt, schema, router, *, both=False):
    builder = rt.StateGraph(schema)
    builder.add_node("甲", lambda s: {"log": ["甲"]}).add_edge(START, "甲")
    builder.add_node("乙", lambda s: {"log": ["乙"], "b": 1}).add_edge(START, "乙")
    for name in ("yes", "no", "other"):
        builder.add_node(name, lambda s: {})
    builder.add_conditional_edges("甲", router, {True: "yes", False: "no"})
    if both:
        builder.add_conditional_edges("乙", lambda s: "other", ["other"])
    return builder.compile()


@pytest.mark.parametrize("both", [False, True])
@pytest.mark.parametrize("schema", [Plain, Model, Record])
def test_a_router_sees_its_own_writes_and_the_edit(rt, schema, both):
    seen = []

    def router(state):
        values = state if schema is Plain else vars(state)
        seen.append((values.get("b", 0), values["note"], values["log"]))
        return bool(values.get("b"))

    dbg = Debugger(siblings(rt, schema, router, both=both), {"note": ""})
    dbg.step()
    route = dbg.next
    dbg.fork(1, {"note": "x", "log": ["edit"]})
    assert (seen[0], seen[-1], dbg.next) == ((0, "", ["甲"]), (0, "x", ["甲", "edit"]), route)
    assert (dbg.state["b"], dbg.state["log"]) == (1, ["乙", "甲", "edit"])
    dbg.fork(1, {"b": 2})
    assert "yes" in dbg.next
    dbg.edit("note", "later")
    assert (seen[-1], "yes" in dbg.next) == ((2, "later", ["甲"]), True)


def test_an_async_router_with_a_config(rt):
    async def router(state, config):
        return state["b"] == config["configurable"]["wanted"]

    dbg = Debugger(siblings(rt, Plain, router), {"b": 0}, {"configurable": {"wanted": 1}})
    dbg.step()
    dbg.fork(1, {"note": "x"})
    assert dbg.next == ("no",)
    dbg.fork(1, {"b": 1})
    assert dbg.next == ("yes",)


def test_each_sent_task_routes_again(rt):
    def check(state):
        return rt.Send("check", state["note"] + state["log"][-1])

    builder = rt.StateGraph(Plain).add_node("write", lambda text: {"log": [text]})
    builder.add_node("check", lambda text: {"log": [f"checked {text}"]})
    builder.add_conditional_edges(START, lambda s: [rt.Send("write", t) for t in "ab"], ["write"])
    dbg = Debugger(builder.add_conditional_edges("write", check, ["check"]), {"note": ""})
    dbg.step()
    dbg.fork(1, {"note": "new "})
    dbg.run()
    assert dbg.state["log"] == ["a", "b", "checked new a", "checked new b"]


@pytest.mark.recent
def test_an_overwrite_by_the_routers_own_node(rt):
    builder = chain(rt, Plain, a=lambda s: {"log": rt.Overwrite(["a"])})
    builder.add_node("b", lambda s: {"b": 1}).add_edge(START, "b").add_node("c", lambda s: {})
    builder.add_conditional_edges("a", lambda s: "c" if s["log"] == ["a"] else [], ["c"])
    dbg = Debugger(builder, {"log": ["old"]})
    dbg.step()
    dbg.fork(1, {"note": "x"})
    assert dbg.next == ("c",)


def test_inside_a_subgraph(rt):
    child = siblings(rt, Plain, lambda s: bool(s["b"]))
    dbg = Debugger(chain(rt, Plain, child=child), {"b": 0})
    dbg.step_into()
    dbg.step()
    dbg.fork(1, {"note": "x"})
    assert dbg.next == ("no",)


def test_an_edit_that_a_reducer_refuses_says_that_nothing_was_forked(rt):
    dbg = Debugger(line(rt, a=lambda s: {}), {"log": ["a"]})
    with pytest.raises(TypeError, match="Nothing was forked at #0"):
        dbg.fork(0, {"log": 5})
