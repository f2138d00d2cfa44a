"""What a node is given, where it runs, and the policies around it."""

import asyncio
import contextvars
import functools
import threading
import time
from dataclasses import dataclass

import pytest
from langchain_core.runnables import RunnableConfig

from tests.compat.runtimes import PATIENCE, START, THREAD, State, failing, history, mark

IN = {"x": 0}


@dataclass
class Context:
    user: str


def quick(lg, **options):
    return lg.RetryPolicy(initial_interval=0.001, jitter=False, **options)


def test_injection_by_name(lg):
    store = lg.InMemoryStore()

    def node(state, config: RunnableConfig, *, runtime, store: lg.BaseStore, writer):
        assert store is runtime.store is lg.get_store()
        assert lg.get_runtime().context == runtime.context
        assert lg.get_config()["configurable"]["k"] == config["configurable"]["k"]
        writer(runtime.context)
        runtime.stream_writer((config["configurable"]["k"], store))

    builder = lg.StateGraph(State, context_schema=Context).add_node(node).add_edge(START, "node")
    chunks = builder.compile(store=store).stream(
        IN, {"configurable": {"k": 1}}, context={"user": "li"}, stream_mode="custom"
    )
    assert list(chunks) == [Context("li"), (1, store)]


def test_a_router_is_injected_too(lg):
    def route(state, config, runtime):
        return [config["configurable"]["to"], runtime.context["to"]]

    graph = lg.builder("a", b={}, c={}).add_conditional_edges("a", route).compile()
    result = graph.invoke(IN, {"configurable": {"to": "b"}}, context={"to": "c"})
    assert result["log"] == ["a", "b", "c"]


def test_config_annotated_as_dict_is_not_injected(lg):
    def node(state, config: dict):
        return None

    with pytest.warns(UserWarning, match="config"):
        graph = lg.graph("a", a=node)
    with pytest.raises(TypeError):
        graph.invoke(IN)


def test_partials_methods_and_callable_objects(lg):
    class Counter:
        def __call__(self, state, config):
            return {"log": [config["metadata"]["langgraph_step"]]}

        def method(self, state, config):
            return self(state, config)

    partial = functools.partial(lambda state, label: {"log": [label]}, label="p")
    graph = lg.graph("a>b>c", a=Counter(), b=Counter().method, c=partial)
    assert graph.invoke(IN)["log"] == [1, 2, "p"]


def test_get_config_outside_a_run(lg):
    with pytest.raises(RuntimeError):
        lg.get_config()


def test_which_thread_runs_a_node(lg):
    def where(state):
        return {"log": [threading.current_thread() is threading.main_thread()]}

    assert lg.graph("a", a=where).invoke(IN)["log"] == [True]
    assert asyncio.run(lg.graph("a", a=where).ainvoke(IN))["log"] == [False]


def test_siblings_run_at_once_and_see_context_variables(lg):
    together, variable = threading.Barrier(3), contextvars.ContextVar("variable")

    def node(state):
        together.wait(PATIENCE)
        return {"log": [variable.get()]}

    variable.set("set")
    graph = lg.graph("a b c", a=node, b=node, c=node)
    assert graph.invoke(IN)["log"] == asyncio.run(graph.ainvoke(IN))["log"] == ["set"] * 3


@pytest.mark.parametrize("asynchronous", [False, True])
def test_max_concurrency(lg, asynchronous):
    running = set()

    def node(state, config):
        running.add(name := config["metadata"]["langgraph_node"])
        time.sleep(0.01)
        count = len(running)
        running.remove(name)
        return {"log": [count]}

    graph, config = lg.graph("a b c", a=node, b=node, c=node), {"max_concurrency": 1}
    result = asyncio.run(graph.ainvoke(IN, config)) if asynchronous else graph.invoke(IN, config)
    assert result["log"] == [1, 1, 1]


def test_retry_defaults(lg):
    assert lg.RetryPolicy()[:5] == (0.5, 2.0, 128.0, 3, True)


@pytest.mark.parametrize("error", [ConnectionError, Exception])
def test_three_attempts_in_all(lg, error):
    def graph(failures):
        return lg.graph(
            "a", a={"action": failing(*[error()] * failures), "retry_policy": quick(lg)}
        )

    assert graph(2).invoke(IN)["log"] == asyncio.run(graph(2).ainvoke(IN))["log"] == ["ok"]
    with pytest.raises(error):
        graph(3).invoke(IN)


@pytest.mark.parametrize(
    "error", [ValueError, TypeError, KeyError, RuntimeError, OSError, TimeoutError]
)
def test_errors_that_are_retried_only_on_request(lg, error):
    def run(policy):
        return lg.graph("a", a={"action": failing(error()), "retry_policy": policy}).invoke(IN)

    with pytest.raises(error):
        run(quick(lg))
    for retry_on in (error, [error], lambda raised: isinstance(raised, error)):
        assert run([quick(lg), quick(lg, retry_on=retry_on)])["log"] == ["ok"]


def test_a_pause_is_neither_retried_nor_handled(lg):
    runs = []
    node = {
        "action": lambda s: runs.append(1) or lg.interrupt("?"),
        "retry_policy": quick(lg),
        "error_handler": mark("handled"),
    }
    result = lg.saved("a", a=node).invoke(IN, THREAD)
    assert (result["log"], len(result["__interrupt__"]), runs) == ([], 1, [1])


def test_execution_info(lg):
    seen, flaky = [], failing(ConnectionError())

    def node(state, runtime):
        seen.append(runtime.execution_info)
        return flaky(state)

    graph = lg.saved("a", a={"action": node, "retry_policy": quick(lg)})
    graph.invoke(IN, THREAD)
    (first, second), start = seen, history(graph)[1]
    assert (first.node_attempt, second.node_attempt, first.thread_id) == (1, 2, "t")
    assert first.node_first_attempt_time == second.node_first_attempt_time > 0
    assert (first.task_id, first.checkpoint_ns) == (start.tasks[0].id, f"a:{first.task_id}")
    assert first.checkpoint_id == start.config["configurable"]["checkpoint_id"]


def test_cache(lg):
    runs = []
    node = {
        "action": lambda s: runs.append(s["x"]) or {"log": ["a"]},
        "cache_policy": lg.CachePolicy(key_func=lambda s: str(s["x"] % 2)),
    }
    graph = lg.builder("a>b", a=node).compile(cache=lg.InMemoryCache())
    graph.invoke({"x": 0})
    graph.invoke({"x": 1})
    hit = {"a": {"log": ["a"]}, "__metadata__": {"cached": True}}
    assert list(graph.stream({"x": 2})) == [hit, {"b": {"log": ["b"]}}]
    graph.clear_cache()
    graph.invoke({"x": 4})
    assert runs == [0, 1, 4]


@pytest.mark.parametrize("goto, after", [((), []), ("c", ["c"])])
def test_error_handler_replaces_the_node_and_its_edges(lg, goto, after):
    def handle(state, error: lg.NodeError):
        return lg.Command(update={"log": [error.node, str(error.error)]}, goto=goto)

    node = {"action": failing(ValueError("boom")), "error_handler": handle}
    chunks = list(lg.graph("a>b", a=node, c={}).stream(IN))
    assert chunks[0] == {"__error_handler__a": {"log": ["a", "boom"]}}
    assert [name for chunk in chunks[1:] for name in chunk] == after


def test_node_defaults_retry_before_they_handle(lg):
    errors = [ConnectionError()] * 2
    builder = lg.builder("a>b", a=failing(errors[0]), b=failing(*errors))
    builder.set_node_defaults(retry_policy=quick(lg, max_attempts=2), error_handler=mark("handled"))
    assert builder.compile().invoke(IN)["log"] == ["ok", "handled"]


async def endless(state):
    await asyncio.sleep(PATIENCE)


@pytest.mark.parametrize("kind", ["seconds", "run", "idle"])
def test_timeout(lg, kind):
    timeout = 0.01 if kind == "seconds" else lg.TimeoutPolicy(**{f"{kind}_timeout": 0.01})
    with pytest.raises(lg.NodeTimeoutError) as caught:
        asyncio.run(lg.graph("a", a={"action": endless, "timeout": timeout}).ainvoke(IN))
    assert (caught.value.node, caught.value.kind) == ("a", "idle" if kind == "idle" else "run")


def test_a_sync_node_cannot_have_a_timeout(lg):
    with pytest.raises(ValueError, match="async"):
        lg.graph("a", a={"timeout": 1})


def test_step_timeout(lg):
    graph = lg.graph("a b", a=endless)
    graph.step_timeout = 0.01
    with pytest.raises(TimeoutError):
        asyncio.run(graph.ainvoke(IN))


def test_drain_finishes_the_step_and_can_be_continued(lg):
    control = lg.RunControl()
    graph = lg.saved("a>b", a=lambda s: control.request_drain("deploy") or {"log": ["a"]})
    with pytest.raises(lg.GraphDrained) as caught:
        graph.invoke(IN, THREAD, control=control)
    assert (caught.value.reason, graph.get_state(THREAD).next) == ("deploy", ("b",))
    assert graph.invoke(None, THREAD)["log"] == ["a", "b"]
