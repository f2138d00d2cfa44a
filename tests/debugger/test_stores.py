"""The calls of a store in the trace, and the finding `store-leak`."""

from importlib import import_module
from typing import TypedDict

import pytest
from langchain.agents import create_agent

import lgkit
from lgkit.models import ScriptedChatModel, call
from lgkit.prebuilt import create_react_agent
from lgkit.store.sqlite import SqliteStore

NS = ("users", "ann")


class State(TypedDict, total=False):
    write: object
    seen: object


@pytest.fixture(params=["lgkit", "langgraph"])
def store(request):
    return import_module(f"{request.param}.store.memory").InMemoryStore()


def chain(rt, store, *nodes):
    graph, last = rt.StateGraph(State), "__start__"
    for node in nodes:
        graph.add_node(node).add_edge(last, node.__name__)
        last = node.__name__
    return graph.compile(store=store)


def finished(graph, input):
    dbg = lgkit.debug(graph, input)
    assert dbg.run().status == "done", dbg.error
    return dbg


def leaks(dbg):
    findings = dbg.findings()
    return findings[findings["kind"] == "store-leak"]


def plain(state, runtime):
    runtime.store.put(NS, "city", {"name": "Oslo"})
    runtime.store.get(NS, key="city")
    runtime.store.search(("users",), limit=3)
    runtime.store.delete(NS, "city")
    return {"seen": id(runtime.store)}


async def awaited(state, runtime):
    await runtime.store.aput(NS, "city", {"name": "Oslo"})
    await runtime.store.aget(NS, key="city")
    await runtime.store.asearch(("users",), limit=3)
    await runtime.store.adelete(NS, "city")
    return {"seen": id(runtime.store)}


@pytest.mark.parametrize("node", [plain, awaited])
def test_each_call_is_one_row_and_the_store_is_the_users_own(rt, store, node, tmp_path):
    method = type(store).get
    live = finished(chain(rt, store, node), {"seen": 0})
    assert (live.state["seen"], type(store).get) == (id(store), method)
    live.save(tmp_path / "run.lgkit")
    item = {"namespace": NS, "key": "city"}
    for dbg in (live, lgkit.load(tmp_path / "run.lgkit")):
        assert dbg.trace()[["kind", "name", "input", "output"]].values.tolist() == [
            ["store", "put", {**item, "value": {"name": "Oslo"}}, None],
            ["store", "get", item, {"name": "Oslo"}],
            ["store", "search", {"namespace": ("users",), "limit": 3}, [
                {**item, "value": {"name": "Oslo"}}
            ]],
            ["store", "delete", item, None],
        ]  # fmt: skip
        assert dbg.calls().empty


def test_a_call_lies_under_the_tool_and_the_agent_that_made_it(rt, store):
    make = create_react_agent if rt.name == "lgkit" else create_agent

    def recall() -> str:
        """Read the store."""
        return str(store.get(NS, "city"))

    inner = make(ScriptedChatModel([call("recall"), "{result}"]), [recall], name="clerk")

    def outer(state):
        inner.invoke({"messages": ["Hi"]})

    trace = finished(chain(rt, store, outer), {"seen": 0}).trace()
    row = trace[trace["kind"] == "store"].iloc[0]
    assert (trace.loc[row["parent"], "name"], row["agent"]) == ("recall", "clerk")


def test_a_batch_and_a_failure(rt, store):
    ops = import_module(f"{type(store).__module__.partition('.')[0]}.store.base")

    def node(state):
        store.batch(
            iter([ops.PutOp(NS, "a", {"n": 1}), ops.ListNamespacesOp(), ops.GetOp(NS, "b")])
        )
        with pytest.raises(ValueError):
            store.put((), "a", {})

    trace = finished(chain(rt, store, node), {"seen": 0}).trace()
    assert list(trace["name"] + " " + trace["status"]) == ["put done", "get done", "put failed"]


def write(state, runtime):
    if state["write"] is not False:
        runtime.store.put(NS, "city", state["write"])


def get(state, runtime):
    return {"seen": bool(runtime.store.get(NS, "city"))}


def search(state, runtime):
    return {"seen": len(runtime.store.search(NS))}


@pytest.mark.parametrize("read", [get, search])
def test_a_branch_that_reads_anothers_item_is_told(rt, store, read, tmp_path):
    graph = chain(rt, store, write, read)
    first = finished(graph, {"write": {"name": "Oslo"}})
    assert leaks(first).empty
    first.save(tmp_path / "first.lgkit")
    for dbg in (first, lgkit.load(tmp_path / "first.lgkit", graph)):
        dbg.fork(0, {"write": False})
        dbg.run()
        ((node, message),) = leaks(dbg)[["node", "message"]].values
        assert node == read.__name__ and "'city'" in message and "'main' wrote" in message
        dbg.save(tmp_path / "both.lgkit")
        assert leaks(lgkit.load(tmp_path / "both.lgkit")).equals(leaks(dbg))


def test_what_a_branch_wrote_or_shares_or_was_put_back_is_no_leak(rt, store):
    dbg = finished(chain(rt, store, write, get), {"write": {"name": "Oslo"}})
    dbg.fork(1)
    dbg.run()
    dbg.fork(0, {"write": {"name": "Rome"}})
    dbg.run()
    store.delete(NS, "city")
    dbg.fork(0, {"write": False})
    dbg.run()
    assert leaks(dbg).empty


def test_an_item_that_another_branch_deleted_or_changed_in_a_database(rt):
    with SqliteStore.from_conn_string(":memory:") as store:
        dbg = finished(chain(rt, store, write, get), {"write": {"at": (1, 2)}})
        variants = {"kept": {"write": False}, "gone": {"write": None}, "late": {"write": False}}
        dbg.sweep(variants, at=0)
    first, second = leaks(dbg)["message"]
    assert "'main' wrote" in first and "'gone' deleted" in second


def test_a_step_that_fails_over_a_leak_has_the_finding(rt, store):
    def once(state, runtime):
        assert runtime.store.get(NS, "city") is None
        runtime.store.put(NS, "city", {})

    dbg = finished(chain(rt, store, once), {"seen": 0})
    dbg.fork(0)
    assert (dbg.run().status, len(leaks(dbg))) == ("failed", 1)
