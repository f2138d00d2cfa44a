"""A graph as a Runnable, Runnables in a graph, and what a tracer sees."""

import asyncio

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda, RunnableParallel

from tests.compat.runtimes import END, THREAD, collect, failing

IN = {"x": 0}


class Tracer(BaseCallbackHandler):
    """Records each run by its path from the root."""

    run_inline = True

    def __init__(self):
        self.paths, self.started, self.ended = {}, {}, {}

    def on_chain_start(self, serialized, inputs, *, run_id, parent_run_id=None, **details):
        path = (*self.paths.get(parent_run_id, ()), details.get("name") or "model")
        self.paths[run_id] = path
        self.started["/".join(path)] = {"inputs": inputs, **details}

    def on_chain_end(self, outputs, *, run_id, **details):
        self.ended["/".join(self.paths[run_id])] = outputs

    on_chat_model_start = on_chain_start
    on_chain_error = on_llm_end = on_chain_end


def talker(lg):
    def talk(state):
        return {"log": [GenericFakeChatModel(messages=iter(["hi there"])).invoke("?").content]}

    def route(state):
        return END

    builder = lg.builder("a", a={"action": talk, "metadata": {"own": 1}})
    return builder.add_conditional_edges("a", route).compile()


@pytest.mark.parametrize("asynchronous", [False, True])
def test_callbacks_tags_and_metadata_reach_a_model(lg, asynchronous):
    graph, tracer = talker(lg), Tracer()
    config = {"callbacks": [tracer], "tags": ["mine"], "metadata": {"k": 2}, "run_name": "root"}
    result = asyncio.run(graph.ainvoke(IN, config)) if asynchronous else graph.invoke(IN, config)
    assert list(tracer.started) == ["root", "root/a", "root/a/model", "root/a/route"]
    model = tracer.started["root/a/model"]
    assert "mine" in model["tags"]
    assert model["metadata"].items() >= {"k": 2, "own": 1, "langgraph_node": "a"}.items()
    assert "graph:step:1" in tracer.started["root/a"]["tags"]
    assert (tracer.started["root"]["inputs"], tracer.ended["root"]) == (IN, result)
    assert (tracer.ended["root/a"], tracer.ended["root/a/route"]) == ({"log": ["hi there"]}, END)


def test_a_child_is_traced_under_its_node(lg):
    tracer = Tracer()
    lg.graph("s", s=lg.builder("i").compile(name="child")).invoke(IN, {"callbacks": [tracer]})
    assert list(tracer.started)[-1] == "LangGraph/s/child/i"
    assert set(tracer.ended) == set(tracer.started)


def test_a_tracer_sees_an_error(lg):
    tracer, error = Tracer(), ValueError("boom")
    with pytest.raises(ValueError):
        lg.graph("a", a=failing(error)).invoke(IN, {"callbacks": [tracer]})
    assert tracer.ended == {"LangGraph/a": error, "LangGraph": error}


def test_astream_events(lg):
    events = asyncio.run(collect(talker(lg).astream_events(IN, version="v2")))
    assert [e["name"] for e in events if e["event"] == "on_chain_start"] == [
        "LangGraph",
        "a",
        "route",
    ]
    tokens = [e for e in events if e["event"] == "on_chat_model_stream"]
    assert "".join(e["data"]["chunk"].content for e in tokens) == "hi there"
    assert {e["metadata"]["langgraph_node"] for e in tokens} == {"a"}
    streamed = {e["name"]: e["data"]["chunk"] for e in events if e["event"] == "on_chain_stream"}
    assert streamed == {"a": {"log": ["hi there"]}, "LangGraph": {"a": {"log": ["hi there"]}}}
    assert events[-1]["data"]["output"] == {"log": ["hi there"], "x": 0}


def test_astream_events_can_be_filtered(lg):
    events = asyncio.run(collect(talker(lg).astream_events(IN, version="v2", include_names=["a"])))
    assert [e["event"] for e in events] == ["on_chain_start", "on_chain_stream", "on_chain_end"]


def test_with_config_gives_a_configured_copy(lg):
    def node(state, config):
        return {"log": [config["configurable"].get(key) for key in "pq"]}

    graph = lg.saved("a", a=node)
    bound = graph.with_config({"configurable": {"thread_id": "t", "p": 1, "q": 1}})
    assert bound.invoke(IN, {"configurable": {"q": 2}})["log"] == [1, 2]
    assert bound.get_state(THREAD).values["log"] == [1, 2]
    assert graph.invoke(IN, THREAD)["log"] == [1, 2, None, None]
    with pytest.raises(lg.GraphRecursionError):
        lg.graph("a>b>c").with_config(recursion_limit=2).invoke(IN)


def test_batch(lg):
    graph = lg.graph("a", a=lambda s: {"x": 6 // s["x"]})
    inputs = [{"x": 1}, {"x": 2}]
    assert [r["x"] for r in graph.batch(inputs)] == [6, 3]
    assert [r["x"] for r in asyncio.run(graph.abatch(inputs))] == [6, 3]
    assert isinstance(graph.batch([IN, *inputs], return_exceptions=True)[0], ZeroDivisionError)
    saved = lg.saved("a")
    saved.batch(inputs, [{"configurable": {"thread_id": name}} for name in "st"])
    assert saved.get_state(THREAD).values["x"] == 2


def test_runnables_as_nodes_and_routers(lg):
    model = GenericFakeChatModel(messages=iter(["b", "b"]))
    chain = ChatPromptTemplate([("user", "{x}")]) | model | StrOutputParser()
    builder = lg.builder("a", a=chain | (lambda text: {"log": [text]}), b={})
    router = RunnableLambda(lambda s: s["log"][-1], name="last")
    graph = builder.add_conditional_edges("a", router).compile()
    assert graph.invoke(IN)["log"] == asyncio.run(graph.ainvoke(IN))["log"] == ["b", "b"]


def test_a_graph_composes_with_runnables(lg):
    graph, tracer = lg.graph("a"), Tracer()
    chain = RunnableLambda(lambda x: {"x": x}) | graph | (lambda state: state["log"])
    assert chain.invoke(1, {"callbacks": [tracer]}) == asyncio.run(chain.ainvoke(1)) == ["a"]
    assert "RunnableSequence/LangGraph/a" in tracer.started
    assert (graph | (lambda state: state["x"])).invoke({"x": 3}) == 3
    assert ((lambda x: {"x": x}) | graph).invoke(3)["x"] == 3
    assert RunnableParallel(one=graph).invoke(IN) == {"one": {"log": ["a"], "x": 0}}


def test_a_graph_piped_into_a_function_is_still_a_subgraph(lg):
    graph = lg.saved("s", s=lg.graph("i", i=lg.asking("?")) | (lambda s: {"x": s["log"][0]}))
    graph.invoke(IN, THREAD)
    assert graph.invoke(lg.Command(resume=4), THREAD)["x"] == 4


def test_with_retry_and_fallbacks(lg):
    retried = lg.graph("a", a=failing(ValueError())).with_retry(wait_exponential_jitter=False)
    assert retried.invoke(IN)["log"] == ["ok"]
    backed = lg.graph("a", a=failing(ValueError())).with_fallbacks([lg.graph("spare")])
    assert backed.invoke(IN)["log"] == ["spare"]
