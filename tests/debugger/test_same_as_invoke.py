"""A run under the debugger ends as `invoke` does, whatever its values and wherever it is held."""

import operator
from importlib import import_module
from typing import Annotated, Any, TypedDict

import pandas as pd
import pytest

from lgkit.debugger import Debugger
from tests.debugger import random_graphs
from tests.debugger.conftest import runtime
from tests.debugger.graphs import START, asks, cell, chain, line, logs


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", random_graphs.KINDS)
def test_random_moves_on_random_graphs(kind):
    for seed in range(6):
        mismatch = random_graphs.compare(random_graphs.make_case(seed, kind), seed)
        assert mismatch is None, str(mismatch)


def test_the_random_walk_notices_a_debugger_that_withholds_the_context(monkeypatch):
    def other_context(graph, input, config, context):
        return Debugger(graph, input, config, context={"lean": 4})

    other_context.load = Debugger.load
    monkeypatch.setattr(random_graphs, "Debugger", other_context)
    assert random_graphs.compare(random_graphs.make_case(0, "lgkit"), 0)


class Holder(TypedDict):
    value: Any
    seen: str


class Plain:
    pass


@pytest.mark.parametrize(
    "value",
    [(1, 2), pd.Series([1, 2]).mean(), pd.DataFrame({"价": [1]}), Plain(), {1: {2}}],
    ids=lambda value: type(value).__name__,
)
def test_a_value_reaches_the_next_node_as_it_is(rt, value):
    nodes = {"make": lambda s: {"value": value}, "see": lambda s: {"seen": repr(type(s["value"]))}}
    dbg = Debugger(chain(rt, Holder, **nodes).compile(), {"seen": ""})
    assert (dbg.run().status, dbg.state["seen"]) == ("done", repr(type(value)))
    dbg.fork(1)
    assert (dbg.run().status, dbg.state["seen"]) == ("done", repr(type(value)))


@pytest.mark.recent
def test_the_other_librarys_send_and_overwrite(rt):
    other = runtime("langgraph" if rt.name == "lgkit" else "lgkit")

    class State(TypedDict):
        log: Annotated[list, operator.add]

    builder = chain(rt, State, reset=lambda s: {"log": other.Overwrite(["new"])})
    builder.add_node("work", lambda s: {"log": [s["job"]]})
    builder.add_conditional_edges("reset", lambda s: [other.Send("work", {"job": 7})])
    dbg = Debugger(builder.compile(), {"log": ["old"]})
    dbg.step()
    assert (dbg.next, dbg.state) == (("work",), {"log": ["new"]})
    assert (dbg.run().status, dbg.state) == ("done", {"log": ["new", 7]})


def test_step_into_does_not_run_a_plain_node_that_has_asked(rt):
    ran = []
    dbg = Debugger(line(rt, ask=lambda s: ran.append(1) or asks(rt, "ok?")(s)), {"n": 0})
    dbg.run()
    assert (dbg.step_into().status, ran) == ("interrupted", [1])


def test_a_router_without_a_path_map_is_drawn_to_its_targets(rt):
    def route(state):
        return "big" if state["n"] > 9 else "small"

    builder = chain(rt, intake=logs("intake")).add_conditional_edges("intake", route)
    builder.add_node("big", logs("big")).add_node("small", logs("small"))
    edges = Debugger(builder.compile(), {"n": 1})._view().diagram().edges
    drawn = {(edge.source, edge.target) for edge in edges}
    assert drawn >= {(START, "intake"), ("intake", "big"), ("intake", "small")}
    assert ("intake", "__end__") not in drawn


def test_an_entrypoint_keeps_its_finished_tasks(rt):
    func, ran = import_module(f"{rt.name}.func"), []

    @func.task
    def double(n):
        ran.append(n)
        return n * 2

    @func.entrypoint()
    def flow(n):
        return [double(n).result(), rt.interrupt("ok?")]

    dbg = Debugger(flow, 4)
    assert dbg.run().status == "interrupted"
    assert (dbg.resume("yes").status, dbg.state, ran) == ("done", [8, "yes"], [4])


def test_the_targets_of_either_librarys_command_and_send_are_drawn(rt):
    for library in ("lgkit", "langgraph"):
        code = cell(
            f"from {library}.types import Command, Send\n"
            "def jump(state): return Command(goto='fan')\n"
            "def spread(state): return [Send('work', n) for n in range(3)]"
        )
        builder = chain(rt, jump=code["jump"]).add_node("fan", logs("fan"))
        builder.add_node("work", logs("work")).add_conditional_edges("fan", code["spread"])
        dbg = Debugger(builder, {"n": 1})
        drawn = {(edge.source, edge.target) for edge in dbg._view().diagram().edges}
        assert drawn == {(START, "jump"), ("jump", "fan"), ("fan", "work"), ("work", "__end__")}
        assert dbg.findings().empty


@pytest.mark.recent
def test_a_question_from_deep_among_called_tasks_is_listed_once(real):
    from langgraph.func import entrypoint, task

    child = chain(real, ask=asks(real, "ok?")).compile(checkpointer=False)

    @task
    async def inner():
        return (await child.ainvoke({"n": 0}))["log"]

    @entrypoint()
    async def middle(_):
        return await inner()

    @task
    async def outer():
        return await middle.ainvoke(1)

    @entrypoint()
    async def flow(_):
        return await outer()

    dbg = Debugger(flow, 1)
    dbg.run()
    assert [each.value for each in dbg.interrupts] == ["ok?"]
    assert (dbg.resume("yes").status, dbg.state) == ("done", ["yes"])
