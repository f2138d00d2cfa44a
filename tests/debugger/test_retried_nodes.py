"""A node that fails after a call and runs again, by its retry policy or by another step."""

from importlib import import_module

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.tools import tool

import lgkit
from lgkit.debugger import Debugger
from lgkit.models import ScriptedChatModel, call
from tests.debugger.graphs import START, Sum, line
from tests.debugger.teams import ASK, answer, finished, refunds


def retrying(rt, node):
    policy = import_module(f"{rt.name}.types").RetryPolicy(initial_interval=0, jitter=False)
    builder = rt.StateGraph(Sum).add_node("node", node, retry_policy=policy)
    return builder.add_edge(START, "node").compile()


def failing_after(work, failures):
    def node(state):
        result = work()
        if failures:
            raise ConnectionError(failures.pop())
        return {"log": result}

    return node


@pytest.fixture(params=["directly", "through an agent"])
def paying(request, agent):
    """Returns a function that refunds 5 twice, and what was paid."""
    refund, paid = refunds()
    clerk = agent([call("refund", amount=5), call("refund", amount=5), "{result}"], [refund])
    if request.param == "directly":
        return lambda: [tool(refund).invoke({"amount": 5}) for _ in "ab"][1:], paid
    return lambda: [answer(clerk.invoke(ASK))], paid


@pytest.mark.parametrize("depth", [0, 1])
def test_once_acts_once_under_a_retry_policy(rt, paying, depth):
    pay, paid = paying
    graph = retrying(rt, failing_after(pay, [1, 2]))
    dbg = finished(line(rt, inner=graph) if depth else graph, {"n": 0}, tools={"refund": "once"})
    assert (dbg.state["log"], paid) == (["paid 5"], [5, 5])


def test_once_acts_once_when_the_step_is_taken_again(rt, paying):
    pay, paid = paying
    dbg = Debugger(line(rt, node=failing_after(pay, [1])), {"n": 0}, tools={"refund": "once"})
    assert [dbg.run().status, dbg.run().status, paid] == ["failed", "done", [5, 5]]


@pytest.mark.parametrize("by_policy", [False, True])
def test_a_subgraph_that_failed_halfway_makes_each_of_its_calls_once(rt, by_policy):
    refund, paid = refunds()

    def pay():
        return [tool(refund).invoke({"amount": 5})]

    inner = line(rt, a=failing_after(pay, []), b=failing_after(list, [1]), c=failing_after(pay, []))
    graph = retrying(rt, inner) if by_policy else line(rt, node=inner)
    dbg = Debugger(graph, {"n": 0}, tools={"refund": "once"})
    assert [dbg.run().status, dbg.run().status][1:] == ["done"] and paid == [5, 5]


@pytest.mark.parametrize("today", [0, 1, 2])
@pytest.mark.parametrize("then", [0, 1, 2])
def test_verify_holds_a_retried_node_to_its_last_try(rt, then, today):
    replies = iter("abc")
    model, failures = ScriptedChatModel(lambda chat: next(replies)), [1] * then
    graph = retrying(rt, failing_after(lambda: [model.invoke("x").content], failures))
    dbg = finished(graph, {"n": 0})
    failures += [1] * today
    lgkit.verify(dbg, graph)
    assert (dbg.state["log"], failures) == (["abc"[then]], [])


def test_verify_needs_the_policy_that_got_a_node_past_a_failed_call(rt):
    failures = [1]
    fetch = tool("fetch", description="Fetches.")(
        lambda: failing_after(list, failures)({}) and "ok"
    )

    def node(state):
        return {"log": [fetch.invoke({})]}

    dbg = finished(retrying(rt, node), {"n": 0})
    lgkit.verify(dbg, retrying(rt, node))
    with pytest.raises(AssertionError, match="ConnectionError"):
        lgkit.verify(dbg, line(rt, node=node))


def test_once_acts_once_within_a_tool_that_middleware_tries_again(paying):
    pay, paid = paying
    work = failing_after(pay, [1, 2])
    errand = tool("errand", description="Pays.")(lambda: work({})["log"][0])
    again = ToolRetryMiddleware(initial_delay=0, jitter=False)
    graph = create_agent(
        ScriptedChatModel([call("errand"), "{result}"]), [errand], middleware=[again]
    )
    assert (answer(finished(graph, tools={"refund": "once"})), paid) == ("paid 5", [5, 5])


@pytest.mark.parametrize("fails_again", [False, True])
def test_a_fork_at_a_call_of_the_last_try(rt, fails_again):
    (refund, paid), failures = refunds(), [1]
    graph = retrying(rt, failing_after(lambda: [tool(refund).invoke({"amount": 5})], failures))
    dbg = finished(graph, {"n": 0})
    failures += [1] * fails_again
    dbg.fork(call=dbg.trace().index[-1], result="given")
    assert "not used" not in repr(dbg.run())
    assert (dbg.state["log"], paid) == (["given"], [5, 5])
    lgkit.verify(dbg, graph)
