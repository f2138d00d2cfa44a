"""Several updates to one value, and the metadata by which tracing tools know a graph."""

import operator
from typing import Annotated

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage

from tests.compat.runtimes import THREAD


def test_updates_show_every_update_to_a_single_value(lg):
    def several(state):
        return [lg.Command(update=[1]), [2], lg.Command(update=[3])]

    graph = lg.graph("a>b", Annotated[list, operator.add], a=several, b=lambda state: [4])
    assert list(graph.stream([0])) == [{"a": [[1], [2], [3]]}, {"b": [4]}]


def test_updates_show_every_update_to_the_one_output_key(lg):
    graph = lg.graph("a", a=lambda state: [lg.Command(update={"log": [n]}) for n in (1, 2)])
    assert list(graph.stream({}, output_keys="log")) == [{"a": [[1], [2]]}]


@pytest.mark.parametrize("given", [None, "mine"])
def test_messages_and_callbacks_name_the_integration_and_the_config_does_not(lg, given):
    chains, in_config = [], []

    class Handler(BaseCallbackHandler):
        def on_chain_start(self, serialized, inputs, *, name, metadata, **about):
            chains.append((name, metadata["ls_integration"], metadata["thread_id"]))

    speak = lg.task(lambda: AIMessage("from a task"), name="speak")

    def a(state, config):
        in_config.append(config["metadata"].get("ls_integration"))
        speak().result()
        return {"messages": [AIMessage("from a node")]}

    graph = lg.saved("sub", lg.MessagesState, sub=lg.graph("a", lg.MessagesState, a=a))
    config = {**THREAD, "callbacks": [Handler()], "metadata": given and {"ls_integration": given}}
    chunks = graph.stream({"messages": []}, config, stream_mode="messages", subgraphs=True)
    expected = given or "langgraph"
    assert [about["ls_integration"] for _, (_, about) in chunks] == [expected] * 2
    assert chains == [(n, expected, "t") for n in ("LangGraph", "sub", "LangGraph", "a", "speak")]
    assert in_config == [given]
