"""`compile(executor=...)`, on a real Dask cluster and on the standard library's pools."""

import asyncio
import multiprocessing
import os
import signal
import threading
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster
from pydantic import BaseModel, ValidationError

import lgkit
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.config import get_store
from lgkit.graph import START, StateGraph
from lgkit.store.memory import InMemoryStore
from lgkit.types import Command, RetryPolicy, Send, interrupt
from tests.engine.graphs import THREAD, State, line


def cell(source, **names):
    """Define functions as a notebook does: in a `__main__` that no worker can import."""
    namespace = {"__name__": "__main__", "os": os, "interrupt": interrupt, **names}
    exec(source, namespace)
    return namespace


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as c,
    ):
        yield c


@pytest.fixture(scope="module", params=["dask", "processes"])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("client").get_executor()
    else:
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            yield pool


def fan_out(node, count, executor):
    builder = StateGraph(State).add_node("work", node)
    builder.add_conditional_edges(START, lambda _: [Send("work", i) for i in range(count)])
    return builder.compile(InMemorySaver(), executor=executor)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_notebook_functions_and_classes_run_in_other_processes(executor, asynchronous):
    made = cell(
        "import dataclasses\n"
        "@dataclasses.dataclass\nclass Square:\n    area: int\n    pid: int\n"
        "def work(i): return {'log': [Square(i * i, os.getpid())]}"
    )
    graph = fan_out(made["work"], 6, executor)
    result = asyncio.run(graph.ainvoke({}, THREAD)) if asynchronous else graph.invoke({}, THREAD)
    assert [square.area for square in result["log"]] == [0, 1, 4, 9, 16, 25]
    assert {type(square) for square in result["log"]} == {made["Square"]}
    assert os.getpid() not in {square.pid for square in result["log"]}


def test_equal_tasks_each_run(executor):
    graph = line(lambda s: {"log": [os.urandom(8)]}, executor=executor, checkpointer=None)
    assert graph.invoke({}) != graph.invoke({})


def test_commands_async_nodes_and_injected_arguments(executor):
    async def choose(state, config, runtime, writer):
        writer("working")
        said = [config["configurable"]["thread_id"], runtime.context]
        return Command(update={"log": said}, goto="last")

    builder = StateGraph(State).add_node(choose).add_node("last", lambda s: {"n": 1})
    graph = builder.add_edge(START, "choose").compile(executor=executor)
    assert list(graph.stream({}, THREAD, context="语境", stream_mode=["custom", "updates"])) == [
        ("custom", "working"),
        ("updates", {"choose": {"log": ["t", "语境"]}}),
        ("updates", {"last": {"n": 1}}),
    ]


def test_two_questions_and_an_invalid_answer(executor):
    Size = cell("class Size(BaseModel):\n    cm: int", BaseModel=BaseModel)["Size"]

    def form(state):
        return {"log": [interrupt("name?"), interrupt("size?", response_schema=Size).cm]}

    graph = line(form, executor=executor)
    assert graph.invoke({}, THREAD)["__interrupt__"][0].value == "name?"
    (second,) = graph.invoke(Command(resume="Li"), THREAD)["__interrupt__"]
    with pytest.raises(ValidationError):
        graph.invoke(Command(resume={"cm": "tall"}), THREAD)
    assert graph.invoke(Command(resume={second.id: {"cm": "170"}}), THREAD)["log"] == ["Li", 170]


def test_retries(executor):
    def flaky(state, runtime):
        if runtime.execution_info.node_attempt < 3:
            raise ConnectionError
        return {"n": runtime.execution_info.node_attempt}

    policy = RetryPolicy(initial_interval=0, jitter=False)
    builder = StateGraph(State).add_node(flaky, retry_policy=policy).add_edge(START, "flaky")
    assert builder.compile(executor=executor).invoke({})["n"] == 3


def test_an_exception_comes_back_with_its_type_and_frames(executor):
    class Refused(Exception):
        def __init__(self, order, *, reason):
            super().__init__(f"{order}: {reason}")
            self.order = order

    def deep_inside():
        raise Refused(7, reason="no stock")

    with pytest.raises(Refused, match="7: no stock") as caught:
        line(lambda s: deep_inside(), executor=executor).invoke({}, THREAD)
    assert caught.value.order == 7
    assert "in deep_inside" in "".join(traceback.format_exception(caught.value))


def test_what_cannot_cross_is_named(executor):
    guard = threading.Lock()
    cases = [
        (lambda s: guard.locked() and None, {}, "'guard' in its function"),
        (lambda s: None, {"value": guard}, "'value' in the state"),
        (lambda s: {"value": threading.Lock()}, {}, "'value' in its result"),
        (lambda s, store: None, {}, "the store"),
    ]
    for node, state, culprit in cases:
        graph = line(node, executor=executor, checkpointer=None, store=InMemoryStore())
        with pytest.raises(TypeError, match=f"Node 'a'.*{culprit}"):
            graph.invoke(state)
    with pytest.raises(AttributeError, match="store cannot be used on a worker"):
        line(lambda s: get_store().get(("a",), "b"), executor=executor).invoke({}, THREAD)


def test_a_subgraph_keeps_its_history_here(executor):
    child = line(lambda s: {"log": [interrupt("?")]}, checkpointer=None, executor=executor)
    graph = line(child, executor=executor)
    graph.invoke({}, THREAD)
    assert graph.get_state(THREAD, subgraphs=True).tasks[0].state.next == ("a",)
    assert graph.invoke(Command(resume="yes"), THREAD)["log"] == ["yes"]


def test_the_debugger_steps_and_forks(executor):
    graph = line(lambda s: {"n": s["n"] + 1}, lambda s: {"n": 10 // s["n"]}, executor=executor)
    dbg = lgkit.debug(graph, {"n": -1})
    dbg.run()
    assert (dbg.at, dbg.status, type(dbg.error)) == (1, "failed", ZeroDivisionError)
    dbg.fork(update={"n": 5})
    dbg.run()
    assert (dbg.status, dbg.state["n"]) == ("done", 2)


def test_a_thread_pool_needs_no_pickling():
    guard = threading.Lock()
    with ThreadPoolExecutor(1, "mine") as pool:
        node = lambda s: {"log": [guard.locked(), threading.current_thread().name]}  # noqa: E731
        assert line(node, executor=pool).invoke({}, THREAD)["log"] == [False, "mine_0"]


def test_a_worker_killed_in_the_middle_of_a_run(client, tmp_path):
    def work(i):
        if i == 2 and not (tmp_path / "pid").exists():
            (tmp_path / "writing").write_text(str(os.getpid()))
            (tmp_path / "writing").rename(tmp_path / "pid")
            time.sleep(120)
        return {"log": [i]}

    with ThreadPoolExecutor(1) as caller:
        running = caller.submit(fan_out(work, 6, client.get_executor()).invoke, {}, THREAD)
        while not (tmp_path / "pid").exists() and not running.done():
            time.sleep(0.02)
        os.kill(int((tmp_path / "pid").read_text()), getattr(signal, "SIGKILL", signal.SIGTERM))
        assert running.result(timeout=100)["log"] == list(range(6))
