"""Wherever a step hangs, it can be stopped. What had finished is kept, and nothing else runs on."""

import asyncio
import gc
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from itertools import product

import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableParallel
from langchain_core.tools import tool

from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.debugger import Debugger
from lgkit.models import ScriptedChatModel
from tests.debugger.conftest import runtime
from tests.debugger.graphs import PATIENCE, START, Sum, line, logs, side_by_side
from tests.debugger.test_stop import Hang, laid_out, on_a_thread

needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="needs pthread_kill")


@pytest.fixture(params=["lgkit", "langgraph"])
def inner(request):
    """The runtime of a subgraph."""
    return runtime(request.param)


@pytest.fixture(autouse=True)
def nothing_is_logged(caplog):
    yield
    gc.collect()
    assert [each.getMessage() for each in caplog.get_records("call") + caplog.records] == []


def finish(hang, dbg):
    dbg._session.backend.release()  # A run that is held keeps LangGraph's idle threads.
    hang.finish()


def until(holds):
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class AsyncHang:
    """A coroutine that hangs the first time. When it is cancelled, it raises `error` if given."""

    def __init__(self, error=None):
        self.entered, self.cancelled, self.error = threading.Event(), threading.Event(), error

    async def node(self, state):
        if not self.entered.is_set():
            self.entered.set()
            try:
                await asyncio.sleep(10 * PATIENCE)
            except asyncio.CancelledError as cancelled:
                self.cancelled.set()
                raise (self.error or cancelled) from None
        return {"n": 1}

    def stop(self, dbg):
        assert self.entered.wait(PATIENCE)
        dbg.stop()
        assert self.cancelled.wait(PATIENCE)


# What had finished


def wait_until_quick_is_done(dbg, ran):
    def is_done():
        watcher = dbg._session.watcher
        return ran and all(at[-1][0] != "quick" for at in list(watcher.running))

    def is_stored():
        reader = dbg._session.reader
        heads = list(reader.saver._open(reader.thread_id).heads.items())
        return any(reader.checkpoint(namespace, head.id).finished for namespace, head in heads)

    until(is_done)
    return is_stored


@pytest.mark.parametrize("kind", [Hang, AsyncHang])
@pytest.mark.parametrize(
    ("where", "outer"),
    [("root", None), ("database", None), *product(["subgraph", "held"], ["lgkit", "langgraph"])],
)
def test_tasks_that_had_finished_do_not_run_again(inner, where, outer, kind, tmp_path):
    hang, ran, is_root = kind(), [], outer is None
    saver = SqliteSaver(tmp_path / "threads.sqlite") if where == "database" else None
    graph = side_by_side(inner, saver, slow=hang.node, quick=logs("quick", ran))
    dbg = Debugger(graph if is_root else line(runtime(outer), child=graph), {"n": 0})
    if where == "held":
        dbg.step_into()
    on_a_thread(dbg.step)
    is_stored = wait_until_quick_is_done(dbg, ran)
    if inner.name == "langgraph":  # It stores a result a moment after the task has ended.
        until(is_stored)
    hang.stop(dbg)
    assert dbg.next == ("slow",) or not is_root
    dbg.run()
    dbg.step_out()
    if kind is Hang:
        finish(hang, dbg)
    assert (dbg.status, dbg.state["n"], dbg.state["log"], ran) == ("done", 1, ["quick"], ["quick"])


# Coroutines


@pytest.mark.parametrize("error", [None, ConnectionError()], ids=["plain", "raising"])
@pytest.mark.parametrize("layout", ["alone", "parallel", "subgraph"])
def test_an_async_node_under_a_plain_step_is_cancelled(rt, layout, error):
    hang = AsyncHang(error)
    dbg = Debugger(laid_out(rt, layout, hang.node), {"n": 0})
    result = on_a_thread(dbg.step)
    hang.stop(dbg)
    assert result.result(PATIENCE).status == "paused"
    assert (dbg.step().status, dbg.state["n"], dbg.branches) == ("done", 1, {"main": 1})


@pytest.mark.parametrize("move", ["edit", "send", "step"])
def test_an_async_router_is_cancelled(rt, move):
    hang = AsyncHang()

    async def router(state):
        if state["n"] == 7:
            await hang.node(state)
        return "a" if not state["log"] else "__end__"

    builder = rt.StateGraph(Sum).add_node("a", lambda state: {"n": 7, "log": ["a"]})
    for source in (START, "a"):
        builder.add_conditional_edges(source, router, ["a", "__end__"])
    dbg = Debugger(builder, {"n": 0})
    moves = {"edit": lambda: dbg.edit("n", 7), "send": lambda: dbg.send({"n": 7}), "step": dbg.step}
    result = on_a_thread(moves[move])
    hang.stop(dbg)
    assert (result.result(PATIENCE).status, dbg.branches) == ("paused", {"main": 0})
    assert (dbg.run().status, dbg.state["log"]) == ("done", ["a"])


@pytest.mark.parametrize("layout", ["alone", "parallel", "subgraph"])
def test_a_stopped_arun_leaves_asyncio_nothing_to_log(rt, layout):
    hang = AsyncHang()

    async def main():
        dbg = Debugger(laid_out(rt, layout, hang.node), {"n": 0})
        await asyncio.gather(dbg.arun(), asyncio.to_thread(hang.stop, dbg))
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(others)

    asyncio.run(main())


# After a late node


@pytest.mark.parametrize("then", ["router", "retry", "handler", "tool", "subgraph"])
def test_no_more_of_the_users_code_runs_after_a_late_node(rt, then):
    hang, ran = Hang(), []
    child = line(rt, b=logs("subgraph", ran))

    @tool
    def refund() -> None:
        """Send money."""
        ran.append("tool")

    def node(state):
        ran.append("node")
        hang.hangs()
        if then in ("retry", "handler"):
            raise ConnectionError
        if then != "router":
            refund.invoke({}) if then == "tool" else child.invoke(state)

    policy = import_module(f"{rt.name}.types").RetryPolicy(initial_interval=0, jitter=False)
    options = {
        "retry": {"retry_policy": policy},
        "handler": {"error_handler": lambda state: ran.append("handler")},
    }
    builder = rt.StateGraph(Sum).add_node("a", node, **options.get(then, {})).add_edge(START, "a")
    builder.add_conditional_edges("a", lambda state: ran.append("router") or [])
    dbg = Debugger(builder, {"n": 0})
    on_a_thread(dbg.step)
    hang.stop(dbg)
    hang.finish()
    assert (ran, dbg.status) == (["node"], "paused")


def test_a_node_that_catches_its_subgraphs_errors_does_not_carry_on(rt, inner):
    hang, ran = Hang(), []
    child = side_by_side(inner, slow=hang.node, quick=logs("quick"))

    def careful(state):
        try:
            child.invoke(state)
        except Exception:
            ran.append("fallback")

    dbg = Debugger(line(rt, careful=careful), {"n": 0})
    on_a_thread(dbg.step)
    hang.stop(dbg)
    hang.finish()
    assert ran == []


# Subgraphs, agents and entrypoints


@pytest.mark.parametrize("late", ["before the next step", "after it"])
@pytest.mark.parametrize("entered", [0, 1, 2])
def test_a_grandchild_is_stopped_and_goes_on_from_its_last_step(rt, inner, entered, late):
    hang, ran = Hang(), []
    grandchild = line(rt, first=logs("first", ran), slow=hang.node)
    child = side_by_side(inner, grandchild=grandchild, other=lambda state: None)
    dbg = Debugger(line(rt, child=child), {"n": 0})
    for node in ("child", "grandchild")[:entered]:
        dbg.step_into(node)
    on_a_thread(dbg.run)
    hang.stop(dbg)
    if late == "before the next step":
        finish(hang, dbg)
    for _ in range(entered):
        dbg.step_out()
    dbg.run()
    finish(hang, dbg)
    assert (dbg.status, dbg.state["n"], ran, dbg.branches) == ("done", 1, ["first"], {"main": 1})


@pytest.mark.parametrize("where", ["inside", "after the call"])
def test_step_out_is_stopped(rt, inner, where):
    hang, ran = Hang(), []
    slow = hang.node if where == "inside" else lambda state: None
    child = line(inner, first=logs("first", ran), slow=slow)

    def outer(state):
        state = child.invoke(state)
        return {"n": state["n"]} if where == "inside" else hang.node(state)

    dbg = Debugger(line(rt, outer=outer), {"n": 0})
    dbg.step_into()
    on_a_thread(dbg.step_out)
    hang.stop(dbg)
    assert dbg._view().breadcrumb == ("outer",)
    dbg.step_out()
    finish(hang, dbg)
    assert (dbg._view().breadcrumb, dbg.status, dbg.state["n"], ran) == ((), "done", 1, ["first"])


def agent(rt, model, *tools):
    if rt.name == "lgkit":
        return import_module("lgkit.prebuilt").create_react_agent(model, tools)
    return pytest.importorskip("langchain.agents").create_agent(model, tools)


def with_a_slow_tool(rt, hang):
    @tool
    def search() -> str:
        """Search."""
        return "late" if hang.hangs() else "found"

    calls = [{"name": "search", "args": {}, "id": "1"}]
    return agent(rt, ScriptedChatModel([AIMessage("", tool_calls=calls), "Done."]), search)


def texts(dbg):
    return [each.content for each in dbg.state["messages"]]


def test_a_tool_is_stopped(rt):
    hang = Hang()
    dbg = Debugger(with_a_slow_tool(rt, hang), {"messages": ["Go."]})
    dbg._remote.start(dbg.run)
    hang.stop(dbg)
    finish(hang, dbg)
    assert (dbg.run().status, texts(dbg)) == ("done", ["Go.", "", "found", "Done."])
    assert dbg.calls().query("kind == 'tool'")["output"].tolist() == ["found"]


def test_a_late_reply_is_not_reused(rt):
    hang = Hang()
    model = ScriptedChatModel(lambda messages: "late" if hang.hangs() else "in time")
    dbg = Debugger(agent(rt, model), {"messages": ["Go."]}, reuse_calls=True)
    dbg._remote.start(dbg.run)
    hang.stop(dbg)
    hang.finish()
    assert (dbg.run().status, texts(dbg)) == ("done", ["Go.", "in time"])


@pytest.mark.parametrize("move", ["run", "arun"])
def test_a_model_whose_server_never_answers_is_stopped(rt, move):
    openai = pytest.importorskip("langchain_openai")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/v1"
        model = openai.ChatOpenAI(model="m", base_url=url, api_key="none", max_retries=0)
        dbg = Debugger(agent(rt, model), {"messages": ["Go."]})
        for _ in range(2):
            on_a_thread(dbg.run if move == "run" else lambda: asyncio.run(dbg.arun()))
            with server.accept()[0]:
                dbg.stop()
                assert (dbg.status, dbg.at) == ("paused", 0)
    assert (dbg.status, texts(dbg)) == ("paused", ["Go."])


def test_an_entrypoint_keeps_its_finished_tasks_and_starts_no_more(rt):
    func, hang, ran = import_module(f"{rt.name}.func"), Hang(), []

    @func.task
    def note(text):
        ran.append(text)

    @func.task
    def slow():
        return hang.node({"n": 0})["n"]

    @func.entrypoint()
    def flow(n):
        note("first").result()
        n += slow().result()
        note("last").result()
        return n

    dbg = Debugger(flow, 1)
    on_a_thread(dbg.run)
    assert hang.entered.wait(PATIENCE)
    reader = dbg._session.reader
    until(lambda: (t := reader.saver._open(reader.thread_id)).outcomes_of(t.heads[""]))
    hang.stop(dbg)
    hang.finish()
    assert ran == ["first"]
    assert (dbg.run().status, dbg.state, ran) == ("done", 2, ["first", "last"])


# A cell


def on_a_pool(node):
    def waits(state):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(node, state).result()

    return waits


@needs_signals
@pytest.mark.parametrize("how", ["stop", "interrupt"])
@pytest.mark.parametrize("where", ["pool", "runnables", "lgkit", "langgraph"])
def test_a_cell_does_not_wait_for_the_threads_that_its_node_started(rt, where, how):
    hang = Hang()
    if where == "pool":
        node = on_a_pool(hang.node)
    elif where == "runnables":
        both = RunnableParallel(slow=hang.node, quick=lambda state: None)
        node = lambda state: both.invoke(state)["slow"]  # noqa: E731
    else:
        graphs = [laid_out(runtime(where), "parallel", hang.node)]
        node = lambda state: graphs[0].invoke(state)  # noqa: E731
    dbg = Debugger(line(rt, node=node), {"n": 0})

    def interrupt():
        assert hang.entered.wait(PATIENCE)
        turn, poke = dbg._session.turn, partial(signal.pthread_kill, threading.main_thread().ident)
        poke(signal.SIGINT)
        # Python sees a signal that comes just before a wait only when another ends that wait.
        until(lambda: turn.interrupted or poke(signal.SIGURG))

    on_a_thread(interrupt if how == "interrupt" else lambda: hang.stop(dbg))
    try:
        dbg.step()
    except KeyboardInterrupt:
        assert how == "interrupt"
    assert (dbg.status, hang.left.is_set()) == ("paused", False)
    assert (dbg.step().status, dbg.state["n"]) == ("done", 1)
    hang.released.set()
    assert hang.left.wait(PATIENCE)
