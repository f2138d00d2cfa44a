"""Calls on the threads that a node or a tool starts itself are part of its step."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool

import lgkit
from lgkit.debugger._capture.nesting import Nesting
from lgkit.models import ScriptedChatModel, call
from tests.debugger.graphs import PATIENCE, chain, line, side_by_side
from tests.debugger.teams import ASK, REFUNDER, answer, finished, ids, outline, refunds


def in_a_pool(work):
    with ThreadPoolExecutor(2) as pool:
        return pool.submit(work).result()


def on_a_thread(work):
    results = []
    thread = threading.Thread(target=lambda: results.append(work()))
    thread.start()
    thread.join()
    return results[0]


def two_deep(work):
    return on_a_thread(lambda: in_a_pool(work))


def on_a_loop(work):
    async def wait():
        return await asyncio.get_running_loop().run_in_executor(None, work)

    return on_a_thread(lambda: asyncio.run(wait()))


@pytest.fixture(params=[in_a_pool, on_a_thread, two_deep, on_a_loop])
def apart(request):
    return request.param


def test_a_policy_holds_there_and_the_trace_has_the_call(rt, apart):
    refund, paid = refunds()
    graph = line(rt, pay=lambda s: {"log": [apart(lambda: tool(refund).invoke({"amount": 5}))]})
    dbg = finished(graph, {"n": 0}, tools={"refund": lambda amount: "faked"})
    assert (dbg.state["log"], paid, list(dbg.trace()["node"])) == (["faked"], [], ["pay"])
    dbg = finished(graph, {"n": 0}, tools={"refund": "once"})
    dbg.fork(0)
    dbg.run()
    lgkit.verify(dbg, graph)
    assert (dbg.state["log"], paid) == (["paid 5"], [5])


def test_an_agent_there_is_under_the_tool_that_started_it(agent, apart):
    refund, paid = refunds()
    clerk = agent([call("refund", amount=5), "{result}"], [refund], "clerk")

    def delegate() -> str:
        """Ask the clerk."""
        return answer(apart(lambda: clerk.invoke(ASK)))

    graph = agent([call("delegate"), "{result}"], [delegate])
    dbg = finished(graph, tools={"refund": "once"})
    assert "delegate/clerk/refund done" in outline(dbg)
    dbg.fork(0)
    dbg.run()
    lgkit.verify(dbg, graph)
    assert (answer(dbg), paid) == ("paid 5", [5])


def test_the_store_is_seen_there(rt):
    store = import_module(f"{rt.name}.store.memory").InMemoryStore()
    builder = chain(rt, a=lambda s: in_a_pool(lambda: store.put(("n",), "k", {"v": 1})))
    assert len(ids(finished(builder.compile(store=store), {"n": 0}), kind="store")) == 1


def test_a_pool_that_a_node_has_used_does_the_jobs_of_others_as_usual(rt):
    refund, paid = refunds()
    used, beside, results = threading.Event(), threading.Event(), []
    with ThreadPoolExecutor(1) as pool:

        def pay(amount):
            return pool.submit(tool(refund).invoke, {"amount": amount}).result()

        def node(state):
            result = pay(1)
            used.set()
            assert beside.wait(PATIENCE)
            return {"log": [result]}

        other = threading.Thread(
            target=lambda: (used.wait(PATIENCE), results.append(pay(2)), beside.set())
        )
        other.start()
        dbg = finished(line(rt, node=node), {"n": 0}, tools={"refund": lambda amount: "faked"})
        other.join()
        assert (dbg.state["log"], results, pay(3)) == (["faked"], ["paid 2"], "paid 3")
    assert (paid, len(dbg.trace())) == ([2, 3], 1)


def test_a_thread_that_outlives_its_step_is_part_of_no_later_one(rt):
    model, later, threads = ScriptedChatModel("Hi."), threading.Event(), []

    def start(state):
        threads.append(threading.Thread(target=lambda: (later.wait(PATIENCE), model.invoke("x"))))
        threads[0].start()

    dbg = finished(line(rt, start=start, wait=lambda s: later.set() or threads[0].join()), {"n": 0})
    assert dbg.trace().empty


def test_equal_prompts_in_a_batch_keep_their_replies_in_any_order(rt):
    """The recorded calls arrive last to first, and today's first to last."""
    order, arrived = [2, 1, 0], {}
    model = ScriptedChatModel(lambda chat: f"reply {len(arrived)}")

    def ask(place):
        with turn:
            assert turn.wait_for(lambda: order[len(arrived)] == place, PATIENCE)
            arrived[place] = model.invoke("Vote.").content
            turn.notify_all()
        return arrived[place]

    turn = threading.Condition()
    graph = line(rt, vote=lambda s: {"log": RunnableLambda(ask).batch([0, 1, 2])})
    dbg = finished(graph, {"n": 0})
    assert dbg.state["log"] == ["reply 2", "reply 1", "reply 0"]
    order.reverse()
    arrived.clear()
    lgkit.verify(dbg, graph)


def test_the_calls_of_parallel_nodes_are_under_their_subgraph(rt):
    model = ScriptedChatModel("Hi.")
    inner = side_by_side(rt, **{name: lambda s: model.invoke("x") and None for name in "abc"})
    trace = finished(line(rt, team=inner), {"n": 0}).trace()
    assert list(trace["agent"][trace["kind"] == "model"]) == ["team"] * 3


@pytest.mark.parametrize("query", ["a", "b"])
def test_a_fork_at_one_of_a_sub_agents_parallel_calls(agent, query):
    acted = []
    search = tool("search", description="Finds.")(lambda q: acted.append(q) or q)
    finder = agent([call("search", q="a") + call("search", q="b"), "{results}"], [search])
    delegate = tool("delegate", description="Asks.")(lambda: answer(finder.invoke(ASK)))
    graph = agent([call("delegate"), "{result}"], [delegate])
    trace = (dbg := finished(graph)).trace()
    dbg.fork(call=next(id for id, row in trace.iterrows() if row.input == {"q": query}), result="!")
    dbg.run()
    lgkit.verify(dbg, graph)
    assert (answer(dbg), len(acted)) == ("a; b".replace(query, "!"), 2)


def test_nodes_that_start_at_the_same_instant_give_their_subgraph_one_row(rt, monkeypatch):
    begin = Nesting._begin_agent
    monkeypatch.setattr(Nesting, "_begin_agent", lambda *args: time.sleep(0.02) or begin(*args))
    inner = side_by_side(rt, **dict.fromkeys("abc", lambda s: None))
    assert outline(finished(line(rt, team=inner), {"n": 0})) == ["team done"]


@pytest.mark.parametrize(("kind", "place"), [("model", 1), ("model", -2), ("tool", 1), ("tool", 2)])
def test_a_fork_at_a_call_of_one_of_two_agents_in_a_pool(agent, kind, place):
    paid, both = [], threading.Barrier(2)

    def refund(amount: int) -> None:
        """Pay, once the other clerk is here too."""
        both.wait(PATIENCE)
        paid.append(amount)

    clerk = agent(REFUNDER, [refund], "clerk")

    def fan() -> str:
        """Ask two clerks."""
        with ThreadPoolExecutor() as pool:
            asks = [{"messages": [("user", f"refund {n}")]} for n in (1, 2)]
            return " ".join(map(answer, pool.map(clerk.invoke, asks)))

    dbg = finished(graph := agent([call("fan"), "{result}"], [fan]))
    dbg.fork(call=ids(dbg, kind=kind)[place], result="given")
    dbg.run()
    assert (answer(dbg).count("given"), sorted(paid)) == (1, [1, 2])
    assert set(dbg.trace()["status"]) == {"done"}
    lgkit.verify(dbg, graph)
