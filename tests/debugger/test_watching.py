"""A run sends the same requests, and has the same calls listed, however it is watched."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import LLMToolSelectorMiddleware, SummarizationMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool

from lgkit.debugger import Debugger
from lgkit.models import ScriptedChatModel
from lgkit.prebuilt import create_react_agent
from tests.debugger.graphs import line, rows
from tests.models.openai_server import OpenAIServer

QUESTION = {"messages": [("user", "Is tea in stock?")]}


def stock(product: str) -> int:
    """Count a product."""
    return 12


def refusing_streams(body):
    if body.get("stream"):
        return 400
    return "Yes." if body["messages"][-1]["role"] == "tool" else [("stock", {"product": "tea"})]


def watched(graph, input):
    dbg, tokens = Debugger(graph, input), []
    dbg._remote.subscribe(lambda event: event.kind == "token" and tokens.append(event.text))
    return dbg, tokens


@pytest.mark.parametrize("make", [create_agent, create_react_agent])
@pytest.mark.parametrize("move", ["run", "arun", "sweep"])
def test_a_listener_changes_no_request_and_loses_no_usage(make, move):
    with OpenAIServer(refusing_streams) as plain, OpenAIServer(refusing_streams) as server:
        expected = make(plain.model(stream_usage=None), [stock]).invoke(QUESTION)["messages"]
        dbg, _ = watched(make(server.model(stream_usage=None), [stock]), QUESTION)
        if move == "sweep":
            dbg.sweep({"same": None})
            dbg.goto("same")
        else:
            asyncio.run(dbg.arun()) if move == "arun" else dbg.run()
    assert server.requests == plain.requests
    assert list(dbg.calls()["tokens"]) == [10, 0, 10]
    last = dbg.state["messages"][-1]
    assert (last.content, last.usage_metadata) == ("Yes.", expected[-1].usage_metadata)
    assert last.response_metadata.keys() == expected[-1].response_metadata.keys()


def test_a_model_that_streams_anyway_shows_its_tokens(rt):
    with OpenAIServer("One two") as server:
        model = server.model(streaming=True)
        dbg, tokens = watched(line(rt, a=lambda s: {"log": [model.invoke("Hi").content]}), {"n": 0})
        dbg.run()
    assert tokens == ["One", " two"]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_scripted_reply_grows_in_the_panel_unseen_by_the_programs_callbacks(rt, is_async):
    class Spy(BaseCallbackHandler):
        def on_llm_new_token(self, token, **_):
            heard.append(token)

    async def later(state):
        return {"log": [(await model.ainvoke("Hi")).content]}

    heard, model = [], ScriptedChatModel("One two", callbacks=[Spy()])
    node = later if is_async else lambda s: {"log": [model.invoke("Hi").content]}
    dbg, tokens = watched(line(rt, a=node), {"n": 0})
    dbg.run()
    assert (tokens, heard, dbg.state["log"]) == (["One", " two"], [], ["One two"])


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.recent
def test_a_middlewares_own_model_calls_are_listed(is_async):
    middleware = [
        SummarizationMiddleware(
            ScriptedChatModel("So far."), trigger=("messages", 3), keep=("messages", 1)
        ),
        LLMToolSelectorMiddleware(model=ScriptedChatModel({...: {"tools": ["stock"]}})),
    ]
    agent = create_agent(ScriptedChatModel("Hello."), [stock], middleware=middleware)
    dbg = Debugger(agent, {"messages": [("user", "a"), ("ai", "b"), ("user", "c")]})
    asyncio.run(dbg.arun()) if is_async else dbg.run()
    calls = dbg.calls()
    assert list(calls["node"]) == ["SummarizationMiddleware.before_model", "model", "model"]
    assert [reply.text for reply in calls["output"]] == ["So far.", "", "Hello."]


@pytest.mark.parametrize(
    "config",
    [
        {"metadata": {"mine": 1}},
        {"metadata": {"mine": 1}, "configurable": {"thread_id": "other"}, "callbacks": []},
    ],
    ids=["metadata", "all"],
)
@pytest.mark.parametrize("through", ["retry", "lambda", "batch", "stream", "tool", "graph"])
def test_a_call_under_a_config_of_its_own_is_listed(rt, through, config):
    model = ScriptedChatModel("Hello.")

    @tool
    def ask(text: str) -> str:
        """Ask the model."""
        return model.invoke(text).content

    graph = line(rt, inner=lambda s: {"log": [model.invoke("Hi").content]})
    work = {
        "retry": lambda: model.with_retry().invoke("Hi", config),
        "lambda": lambda: RunnableLambda(lambda text: model.invoke(text)).invoke("Hi", config),
        "batch": lambda: (model | str).batch(["Hi"], config),
        "stream": lambda: list((model | str).stream("Hi", config)),
        "tool": lambda: ask.invoke("Hi", config),
        "graph": lambda: graph.invoke({"n": 0}, config),
    }[through]
    dbg = Debugger(line(rt, outer=lambda s: work() and None), {"n": 0})
    assert dbg.run().status == "done"
    assert rows(dbg.calls().query("kind == 'model'"), "checkpoint", "node") == [(1, "outer")]
