"""Common mistakes in an agent, and what the debugger says about them."""

import threading
from dataclasses import dataclass, field
from typing import TypedDict

import pytest
from langchain_core.messages import HumanMessage, RemoveMessage
from langchain_core.tools import tool
from pydantic import BaseModel

from lgkit.debugger import Debugger
from lgkit.models import call, chat_model
from tests.debugger.graphs import (
    END,
    PATIENCE,
    START,
    THREAD,
    cell,
    chain,
    line,
    logs,
    maths,
    rows,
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
def test_an_assignment_that_is_not_returned_is_a_finding(rt, node):
    dbg = Debugger(side_by_side(rt, count=node, other=logs("other")), {"n": 0})
    dbg.run()
    (finding,) = dbg.findings().itertuples(index=False)
    assert (dbg.state["n"], finding[:3]) == (0, ("mutation", 1, "count"))
    assert "Return {'n': ...}" in finding.message


@pytest.mark.parametrize("schema", [Model, Record])
def test_an_assignment_in_a_router(rt, schema):
    def router(state):
        state.n += 1
        return END

    dbg = Debugger(chain(rt, schema, a=lambda s: {}).add_conditional_edges("a", router), {"n": 0})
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
def test_an_assignment_that_is_passed_on_is_no_finding(rt, result):
    def node(state):
        state["n"] = 1
        return result(rt, state)

    dbg = Debugger(line(rt, a=node, b=lambda s: {}), {"n": 0})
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


def test_an_answer_that_made_the_node_fail_can_be_given_again(rt):
    def order(state):
        return {"log": [rt.interrupt("what?")], "n": int(rt.interrupt("how many?"))}

    dbg = Debugger(line(rt, rt.InMemorySaver(), order=order), {"n": 0})
    dbg.run()
    dbg.resume("茶")
    assert [dbg.resume(text).status for text in ("three", "三", "3")] == [
        "failed",
        "failed",
        "done",
    ]
    assert (dbg.state["log"], dbg.state["n"], dbg.goto("main").status) == (["茶"], 3, "failed")


def test_an_answer_is_given_again_inside_a_subgraph(rt):
    child = line(rt, order=lambda s: {"n": int(rt.interrupt("how many?"))})
    dbg = Debugger(line(rt, child=child), {"n": 0})
    dbg.step_into()
    dbg.step()
    assert [dbg.resume(text).status for text in ("three", "3")] == ["failed", "done"]
    assert (dbg.step_out().status, dbg.state["n"]) == ("done", 3)


def test_a_failed_answer_in_a_reopened_thread_has_a_remedy(own):
    graph = line(own, own.InMemorySaver(), order=lambda s: {"n": int(own.interrupt("?"))})
    dbg = Debugger(graph, {"n": 0}, THREAD)
    dbg.run()
    dbg.resume("three")
    dbg = Debugger(graph, None, THREAD)
    with pytest.raises(RuntimeError, match=r"fork\(\) and step\(\)"):
        dbg.resume("3")
    dbg.fork()
    dbg.step()
    assert dbg.resume("3").status == "done"


def test_a_replay_mentions_a_prompt_that_was_changed_in_another_cell(rt):
    source = "def write(state):\n    global count\n    count += 1\n    return {'log': [PROMPT]}"
    notebook = cell(f"PROMPT, count = 'Be brief', 0\n{source}")
    dbg = Debugger(line(rt, write=notebook["write"]), {"n": 0})
    dbg.run()
    dbg.goto(0)
    assert "since" not in repr(dbg.run())
    cell("PROMPT = 'Be kind'", notebook)
    dbg.goto(0)
    assert "'write' was replayed, though 'PROMPT' has been set since" in repr(dbg.run())


@pytest.mark.parametrize("reuse", [False, True])
def test_a_routers_model_calls_count_at_an_input_and_at_an_edit(rt, reuse):
    model = chat_model("a")
    builder = rt.StateGraph(Record).add_node("a", lambda s: {})
    builder.add_conditional_edges(START, lambda s: model.invoke("Which?").content, ["a"])
    dbg = Debugger(builder, {"n": 0}, reuse_calls=reuse)
    dbg.fork(0, {"n": 1})
    calls = dbg.calls()
    assert rows(calls, "checkpoint", "node", "reused") == [(0, "input", False), (1, "edit", reuse)]
    assert [tokens > 0 for tokens in dbg.history().tokens] == [True, not reuse]


def test_an_input_key_outside_the_input_schema_is_a_finding(rt):
    class Given(TypedDict):
        n: int

    builder = rt.StateGraph(Record, input_schema=Given).add_node("a", lambda s: {})
    dbg = Debugger(builder.add_edge(START, "a"), {"n": 0, "urgent": True})
    assert "'urgent', which the graph's input_schema lacks" in dbg.findings().message[0]


def test_messages_removed_or_replaced_in_a_parallel_step_name_their_node(rt):
    builder = rt.StateGraph(rt.MessagesState)
    writes = {"trim": RemoveMessage("1"), "mend": HumanMessage("B", id="2"), "say": ("ai", "hi")}
    for name, message in writes.items():
        builder.add_node(name, lambda s, message=message: {"messages": [message]})
        builder.add_edge(START, name)
    dbg = Debugger(builder, {"messages": [HumanMessage(n, id=n) for n in "123"]})
    assert rows(dbg.step().diff, "path", "change", "node") == [
        ("messages[0]", "removed", "trim"),
        ("messages[0].content", "changed", "mend"),
        ("messages[2]", "added", "say"),
    ]


def test_a_limit_on_one_run_holds_across_steps():
    from langchain.agents import create_agent
    from langchain.agents.middleware import ModelCallLimitMiddleware

    def pay() -> str:
        """Pay."""
        return "paid"

    model = chat_model([call(pay), call(pay), "Done."])
    agent = create_agent(model, [pay], middleware=[ModelCallLimitMiddleware(run_limit=2)])
    expected = [message.content for message in agent.invoke({"messages": "go"})["messages"]]
    assert "limit" in expected[-1]
    dbg = Debugger(agent, {"messages": "go"})
    dbg.run()
    assert [message.content for message in dbg.state["messages"]] == expected
    dbg.fork(4, {"messages": []})
    dbg.run()
    assert [message.content for message in dbg.state["messages"]] == expected
    dbg.send({"messages": "go"})
    dbg.run()
    assert [message.content for message in dbg.state["messages"]] == expected * 2
