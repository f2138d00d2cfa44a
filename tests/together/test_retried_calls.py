"""A retried node calls its subgraphs afresh. With `lg`, LangGraph proves what lgkit must give."""

from itertools import count

import pytest

from lgkit.debugger import Debugger
from tests.compat.runtimes import THREAD, questions
from tests.together.savers import LANGGRAPH, LGKIT


@pytest.fixture(params=[LGKIT, LANGGRAPH], ids=["lgkit child", "langgraph child"])
def inner(request, lg):
    if (lg.package, request.param) == ("langgraph", LGKIT):
        return lg
    return request.param


def again(api):
    return api.RetryPolicy(initial_interval=0.001, jitter=False, retry_on=ValueError)


def dice(api, **options):
    """Return a graph that gives 0 the first time that it runs, then 1, and so on."""
    throws = count()
    return api.builder("throw", throw=lambda state: {"x": next(throws)}).compile(**options)


def at_least(least, graph):
    def checked(state):
        if (x := graph.invoke({})["x"]) < least:
            raise ValueError(x)
        return {"x": x}

    return checked


def retried(api, action):
    node = {"action": action, "retry_policy": again(api)}
    return api.builder("check", check=node).compile(api.InMemorySaver())


def test_a_rejected_result_is_not_given_again(lg, inner, call):
    assert call(retried(lg, at_least(2, dice(inner))), {}, THREAD)["x"] == 2


def test_a_subgraph_that_failed_takes_the_new_input(lg, inner):
    def refuse_zero(state):
        return {"log": [1 / state["x"]]} if state["x"] else int("zero")

    child, attempts = inner.builder("a", a=refuse_zero).compile(), count()
    graph = retried(lg, lambda state: child.invoke({"x": next(attempts)}))
    assert graph.invoke({}, THREAD) == {"log": [1.0], "x": 1}


@pytest.mark.parametrize("retrying", ["task", "entrypoint"])
def test_in_the_functional_api(lg, inner, retrying):
    child, policy = dice(inner), {retrying: {"retry_policy": again(lg)}}
    throw = lg.task(name="throw", **policy.get("task", {}))(at_least(1, child))
    flow = lg.entrypoint(checkpointer=lg.InMemorySaver(), **policy.get("entrypoint", {}))
    assert flow(lambda state: throw(state).result()).invoke({}, THREAD) == {"x": 1}


@pytest.mark.parametrize("inner", [LGKIT, LANGGRAPH], ids=["lgkit", "langgraph"])
def test_a_question_in_the_second_attempt_is_resumed_there(inner):
    ran, throws = [], count()

    def throw(state):
        ran.append(x := next(throws))
        return {"x": x}

    def ask(state):
        return {"x": inner.interrupt("keep it?")} if state["x"] else None

    graph = retried(LGKIT, at_least(1, inner.builder("throw>ask", throw=throw, ask=ask).compile()))
    assert questions(graph.invoke({}, THREAD)) == ["keep it?"]
    assert (graph.invoke(LGKIT.Command(resume=7), THREAD)["x"], ran) == (7, [0, 1])


@pytest.mark.parametrize("inner", [LGKIT, LANGGRAPH], ids=["lgkit", "langgraph"])
def test_a_subgraph_that_remembers_goes_on_and_keeps_its_memory(inner):
    failures = iter([ValueError()])

    def flaky(state):
        if error := next(failures, None):
            raise error

    child = inner.builder("a>flaky", flaky=flaky).compile(checkpointer=True)
    graph = retried(LGKIT, lambda state: {"x": len(child.invoke({"x": 0})["log"])})
    assert [graph.invoke({}, THREAD)["x"] for _ in range(2)] == [1, 2]


@pytest.mark.parametrize("inner", [LGKIT, LANGGRAPH], ids=["lgkit", "langgraph"])
def test_the_debugger_forks_inside_the_second_attempt(inner):
    throws = count()

    def throw(state):
        return {"x": next(throws) or int("zero")}

    child = inner.builder("throw>last", throw=throw).compile()
    dbg = Debugger(retried(LGKIT, lambda state: {"x": child.invoke({})["x"]}), {"x": 0})
    dbg.run()
    dbg.browse("check[1]")
    dbg.edit("x", 50, at=1)
    dbg.step_out()
    assert (dbg.status, dbg.state["x"], next(throws)) == ("done", 50, 2)
