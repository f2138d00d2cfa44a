"""Common mistakes in an agent, and what the debugger says about them."""

import threading
from dataclasses import dataclass, field

import pytest
from langchain_core.tools import tool
from pydantic import BaseModel

from lgkit.debugger import Debugger
from tests.debugger.graphs import (
    END,
    PATIENCE,
    START,
    THREAD,
    chain,
    line,
    logs,
    maths,
    side_by_side,
)


class Model(BaseModel):
    n: int = 0
    urgent: bool = False
    tags: list = []


@dataclass
class Record:
    n: int = 0
    urgent: bool = False
    tags: list = field(default_factory=list)


def assigns(state):
    state["n"] += 1
    return {"log": ["done"]}


async def assigns_later(state, config):
    state["n"] = config["metadata"]["langgraph_step"] + 5


@pytest.mark.parametrize("node", [assigns, assigns_later])
def test_an_assignment_that_is_not_returned_is_a_finding(own, node):
    dbg = Debugger(side_by_side(own, count=node, other=logs("other")), {"n": 0})
    dbg.run()
    (finding,) = dbg.findings().itertuples(index=False)
    assert (dbg.state["n"], finding[:3]) == (0, ("mutation", 1, "count"))
    assert "Return {'n': ...}" in finding.message


@pytest.mark.parametrize("schema", [Model, Record])
def test_an_assignment_in_a_router(own, schema):
    def router(state):
        state.n += 1
        return END

    dbg = Debugger(chain(own, schema, a=lambda s: {}).add_conditional_edges("a", router), {"n": 0})
    dbg.run()
    assert dbg.findings().message[0].startswith("The router of 'a' assigned to 'n'")


@pytest.mark.parametrize(
    "result",
    [
        lambda rt, s: s,
        lambda rt, s: {"n": s["n"]},
        lambda rt, s: rt.Command(update={"n": 1}),
        lambda rt, s: [rt.Command(update=[("n", 1)])],
        lambda rt, s: rt.Command(goto=[rt.Send("b", s)]),
    ],
)
def test_an_assignment_that_is_passed_on_is_no_finding(own, result):
    def node(state):
        state["n"] = 1
        return result(own, state)

    dbg = Debugger(line(own, a=node, b=lambda s: {}), {"n": 0})
    assert dbg.step().status == "paused"
    assert "mutation" not in list(dbg.findings().kind)


def test_the_wiring_of_subgraphs_is_checked(rt):
    inner = chain(rt, a=logs("a")).add_node("lost", logs("lost")).compile()
    dbg = Debugger(line(rt, outer=line(rt, inner=inner)), {"n": 0})
    (finding,) = dbg.findings().itertuples(index=False)
    assert finding[:3] == ("unreachable", None, "outer")
    assert finding.message.startswith("In the subgraph of 'outer': In the subgraph of 'inner': No")


def test_a_subgraph_that_repeats_items_gets_its_own_remedy(rt):
    dbg = Debugger(line(rt, child=line(rt, a=logs("a"))), {"log": ["first"]})
    dbg.run()
    assert "A subgraph returns its whole state" in dbg.findings().message[0]


def test_a_breakpoint_on_a_subgraphs_node_says_where_it_is(rt):
    with pytest.raises(ValueError, match="'double' is a node of the subgraph 'child'"):
        Debugger(line(rt, child=maths(rt)), {"n": 0}).break_on("double")


@pytest.mark.parametrize("schema", [Model, Record])
def test_a_predicate_sees_defaults_as_nodes_do(rt, schema):
    builder = chain(rt, schema, count=lambda s: {"n": s.n + 1}).add_edge("count", "count")
    dbg = Debugger(builder, {"n": 0})
    dbg.run(until=lambda s: s.urgent or s["tags"] or s.n == 3)
    assert dbg.state["n"] == 3


@pytest.mark.parametrize(
    ("fail", "said"),
    [
        (lambda: Model(n="many"), "ValidationError: 1 validation error for Model n Input should"),
        (lambda: ExceptionGroup("all", [KeyError("k")]), "(1 sub-exception), first KeyError: 'k'"),
        (lambda: ValueError("库存\n不足"), "ValueError: 库存 不足"),
    ],
)
def test_a_failure_is_named_also_when_reopened(rt, fail, said, tmp_path):
    def node(state):
        raise fail()

    dbg = Debugger(line(rt, a=node), {"n": 0})
    assert said in repr(dbg.step())
    dbg.save(tmp_path / "run")
    assert said in repr(Debugger.load(tmp_path / "run"))


def test_a_failure_outside_the_debugger_is_named(rt):
    graph = line(rt, rt.InMemorySaver(), a=lambda s: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        graph.invoke({"n": 0}, THREAD)
    assert "division by zero" in repr(Debugger(graph, None, THREAD))


def test_parallel_calls_are_listed_in_the_order_of_their_tasks(rt):
    second_is_done = threading.Event()

    @tool
    def look_up(word: str) -> str:
        """Look a word up."""
        assert word == "second" or second_is_done.wait(PATIENCE)
        return word

    def node(word):
        look_up.invoke({"word": word})
        second_is_done.set()

    builder = rt.StateGraph(Record).add_node("find", node)
    sends = [rt.Send("find", word) for word in ("first", "second")]
    dbg = Debugger(builder.add_conditional_edges(START, lambda s: sends, ["find"]), {"n": 0})
    dbg.run()
    assert list(dbg.calls().output) == ["first", "second"]


def test_post_mortem_opens_where_the_node_raised_and_reaches_the_cause(rt, monkeypatch, capsys):
    def divide(amount):
        return amount / 0

    def node(state):
        currency = "yuan"
        try:
            return divide(42)
        except ZeroDivisionError as error:
            raise ValueError(currency) from error

    dbg = Debugger(line(rt, a=node), {"n": 0})
    dbg.step()
    typed = iter(["p currency * 2", "exceptions 0", "p amount * 100", "quit"])
    monkeypatch.setattr("builtins.input", lambda prompt="": next(typed))
    dbg.post_mortem()
    printed = capsys.readouterr().out
    assert "yuanyuan" in printed
    assert "4200" in printed
