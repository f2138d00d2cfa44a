"""Threads, tasks and event loops: what runs where, and what is left behind."""

import asyncio
import contextvars
import copy
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from lgkit.checkpoint._records import new_id
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.graph import START, StateGraph
from lgkit.types import Send
from tests.engine.graphs import THREAD, State, line, side_by_side

HEAVY = {"asyncio", "pandas", "numpy", "pydantic", "langchain_core", "langgraph", "IPython"}
HEAVY |= {"graphviz", "pygraphviz", "ipywidgets", "cloudpickle", "sqlite3"}


def test_building_and_running_a_graph_imports_nothing_heavy():
    program = """
import sys, typing
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.graph import START, StateGraph
builder = StateGraph(typing.TypedDict("State", {"n": list})).add_node("a", lambda s: {"n": [1]})
graph = builder.add_edge(START, "a").compile(InMemorySaver())
assert graph.invoke({}, {"configurable": {"thread_id": 1}}) == {"n": [1]}
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "lgkit.graph" in loaded
    assert HEAVY.isdisjoint(loaded)


def fan_out(node, count):
    builder = StateGraph(State).add_node("work", node)
    builder.add_conditional_edges(START, lambda _: [Send("work", i) for i in range(count)])
    return builder.compile(InMemorySaver())


def invoke(graph, asynchronous, *args):
    return asyncio.run(graph.ainvoke(*args)) if asynchronous else graph.invoke(*args)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_many_more_branches_than_cores_run_at_once(asynchronous):
    everyone = threading.Barrier(48, timeout=60)
    graph = fan_out(lambda i: {"log": [everyone.wait()]}, 48)
    assert sorted(invoke(graph, asynchronous, {}, THREAD)["log"]) == list(range(48))


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_wide_fan_out_uses_a_bounded_pool_and_leaves_no_thread(asynchronous):
    used = set()
    graph = fan_out(lambda i: used.add(threading.current_thread()) or {"log": [i]}, 2000)
    assert invoke(graph, asynchronous, {}, THREAD)["log"] == list(range(2000))
    assert len(used) <= 64
    assert not any(thread.is_alive() for thread in used)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_nodes_see_the_callers_context_and_cannot_change_it(asynchronous):
    variable = contextvars.ContextVar("variable")
    variable.set("caller")

    def node(state):
        seen = variable.get()
        variable.set("node")
        return {"log": [seen]}

    async def async_node(state):
        return node(state)

    graph = line(node, async_node, node)
    assert invoke(graph, asynchronous, {}, THREAD)["log"] == ["caller"] * 3
    assert variable.get() == "caller"


def test_invoke_runs_nested_async_nodes_from_inside_a_running_loop():
    async def leaf(state):
        await asyncio.sleep(0)
        return {"n": 1}

    async def calls_sync(state):
        return line(leaf, checkpointer=None).invoke({})

    async def cell():
        return line(calls_sync).invoke({}, THREAD)

    assert asyncio.run(cell())["n"] == 1


def test_async_nodes_that_never_suspend_can_be_cancelled():
    async def spin(state):
        return {"n": state["n"] + 1}

    graph = StateGraph(State).add_node(spin).add_edge(START, "spin").add_edge("spin", "spin")

    async def main():
        await asyncio.wait_for(graph.compile(recursion_limit=10**9).ainvoke({"n": 0}), 0.01)

    with pytest.raises(TimeoutError):
        asyncio.run(main())


@pytest.mark.parametrize("asynchronous", [False, True])
def test_stop_iteration_in_a_node_is_an_error_and_no_hang(asynchronous):
    with pytest.raises((StopIteration, RuntimeError)) as caught:
        invoke(line(lambda s: next(iter(()))), asynchronous, {}, THREAD)
    assert "StopIteration" in repr(caught.value)


def test_a_keyboard_interrupt_keeps_finished_siblings():
    ran, pressed = [], [KeyboardInterrupt()]

    def interrupted(state):
        if pressed:
            raise pressed.pop()
        return {"log": ["b"]}

    graph = side_by_side(lambda s: ran.append("a") or {"log": ["a"]}, interrupted)
    with pytest.raises(KeyboardInterrupt):
        graph.invoke({}, THREAD)
    assert (graph.invoke(None, THREAD)["log"], ran) == (["a", "b"], ["a"])


def test_the_graphs_own_limit_survives_langchains_default():
    graph = line(lambda s: None, lambda s: None, checkpointer=None, recursion_limit=1)
    assert isinstance(graph.batch([{}], return_exceptions=True)[0], RecursionError)


def test_a_traceback_leads_quickly_to_the_users_code():
    with pytest.raises(ZeroDivisionError) as caught:
        line(lambda s: 1 / 0).invoke({}, THREAD)
    assert [entry.name for entry in caught.traceback[1:]] == ["invoke", "<lambda>"]


def test_checkpoint_ids_are_uuids_that_sort_by_time_and_never_repeat():
    with ThreadPoolExecutor(4) as pool:
        batches = list(pool.map(lambda _: [new_id() for _ in range(5000)], range(4)))
    assert len({each for batch in batches for each in batch}) == 20_000
    ids = [new_id() for _ in range(5000)]
    assert ids == sorted(ids)
    assert uuid.UUID(ids[0]).version == 7


def test_leaving_a_stream_ends_the_step_once_its_running_tasks_have():
    first_read = threading.Event()
    graph = side_by_side(lambda s: {"log": ["a"]}, lambda s: first_read.wait(60) and {"log": ["b"]})
    chunks = graph.stream({}, THREAD)
    assert next(chunks) == {"a": {"log": ["a"]}}
    first_read.set()
    chunks.close()
    assert graph.get_state(THREAD)[:2] == ({"log": ["a", "b"]}, ())


def test_a_node_can_copy_its_config():
    graph = line(lambda s, config: {"value": copy.deepcopy(config)["configurable"]["thread_id"]})
    assert graph.invoke({}, THREAD)["value"] == "t"
