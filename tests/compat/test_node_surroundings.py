"""What LangChain code finds around it in a node, with or without a handler listening."""

import asyncio

import pytest
from langchain_core.callbacks import (
    BaseCallbackHandler,
    adispatch_custom_event,
    dispatch_custom_event,
)
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage

from tests.compat.runtimes import collect


def reports(state):
    dispatch_custom_event("progress", 1)
    return {"x": 1}


async def reports_async(state, config):
    await adispatch_custom_event("progress", 1, config=config)
    return {"x": 2}


@pytest.mark.parametrize("mode", ["updates", "messages"])
@pytest.mark.parametrize("nested", [False, True])
def test_a_custom_event_needs_no_listener(lg, nested, mode):
    def graph(node):
        return lg.graph("a", a=lg.graph("i", i=node) if nested else node)

    assert list(graph(reports).stream({}, stream_mode=[mode, "values"]))[-1][1]["x"] == 1
    chunks = graph(reports_async).astream({}, stream_mode=[mode, "values"])
    assert asyncio.run(collect(chunks))[-1][1]["x"] == 2


def test_a_handler_that_a_node_adds_stays_in_that_node(lg):
    heard = []

    class Handler(BaseCallbackHandler):
        def on_custom_event(self, name, data, **about):
            heard.append(name)

    def listens(state, config):
        config["callbacks"].add_handler(Handler())
        dispatch_custom_event("mine", 1, config=config)

    lg.graph("a>b", a=listens, b=reports).invoke({})
    assert heard == ["mine"]


def test_a_models_own_tags_add_to_the_runs(lg):
    model = FakeListChatModel(responses=["x"]).with_config(tags=["own"])
    child = lg.graph("i", i=lambda s: {"log": [model.invoke("?").content]})
    graph = lg.graph("a", a=child.with_config(tags=["child"]))
    _, (_, metadata) = next(
        graph.stream({}, {"tags": ["run"]}, stream_mode="messages", subgraphs=True)
    )
    assert sorted(metadata["tags"]) == ["child", "own", "run"]


def test_checkpoint_ns_names_the_outermost_agent_of_a_message(lg):
    model = FakeListChatModel(responses=["x"])
    inner = lg.graph(
        "says>asks",
        says=lambda s: {"x": AIMessage("y")},
        asks=lambda s: {"x": model.invoke("?").content},
    )
    graph = lg.graph("agent", agent=lg.graph("middle", middle=inner))
    chunks = list(graph.stream({}, stream_mode="messages", subgraphs=True))
    assert {message.content for _, (message, _) in chunks} >= {"x", "y"}
    assert all(metadata["checkpoint_ns"] == path[0] for path, (_, metadata) in chunks)


@pytest.mark.parametrize("subgraphs", [False, True])
def test_the_messages_of_a_handoff_are_not_streamed(lg, subgraphs):
    def hand_off(state):
        update = {"messages": [AIMessage("carried")]}
        return lg.Command(graph=lg.Command.PARENT, goto="z", update=update)

    chat = lg.MessagesState
    child = lg.graph("i", chat, i=hand_off)
    graph = lg.graph("a", chat, a=child, z=lambda s: {"messages": AIMessage("z")})
    parts = graph.stream(
        {"messages": "?"}, stream_mode="messages", subgraphs=subgraphs, version="v2"
    )
    assert [part["data"][0].content for part in parts] == ["z"]


def test_a_call_with_callbacks_of_its_own_stays_out_of_the_stream(lg):
    def thinks(state):
        FakeListChatModel(responses=["hidden"]).invoke("?", {"callbacks": []})
        FakeListChatModel(responses=["shown"], callbacks=[BaseCallbackHandler()]).invoke("?")

    chunks = lg.graph("a", a=thinks).stream({}, stream_mode="messages")
    assert "".join(message.content for message, _ in chunks) == "shown"
