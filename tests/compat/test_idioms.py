"""What tutorials import, print and call, beyond the documented core."""

import importlib
import operator
import warnings
from typing import Annotated

import pytest
from langchain_core.tools import tool
from pydantic import BaseModel, computed_field

from tests.compat.runtimes import START, THREAD


@pytest.mark.parametrize(
    "path",
    [
        "constants.Send",
        "graph.state.Command",
        "graph.state.RunnableConfig",
        "graph.message.Messages",
        "graph.message.AnyMessage",
        "graph.message.StateGraph",
        "graph.message.convert_to_messages",
        "graph.state.BaseStore",
        "graph.state.RetryPolicy",
        "config.RunnableConfig",
        "types.RunnableConfig",
        "types.ValuesStreamPart",
        "types.default_retry_on",
    ],
)
@pytest.mark.parametrize("package", ["lgkit", "langgraph"])
def test_old_import_paths(package, path):
    module, _, name = path.rpartition(".")
    with warnings.catch_warnings(action="ignore"):
        assert hasattr(importlib.import_module(f"{package}.{module}"), name)


def test_a_tool_can_be_annotated_with_messages_state(lg):
    @tool
    def count(state: lg.MessagesState) -> int:
        """Count the messages."""
        return len(state["messages"])

    assert count.invoke({"state": {"messages": []}}) == 0


def test_one_node_can_be_tested_alone(lg):
    graph = lg.graph("a", a=lambda s: {"x": s["x"] + 1})
    assert graph.nodes["a"].invoke({"x": 1}) == {"x": 2}
    assert graph.builder.nodes["a"].runnable.invoke({"x": 1}) == {"x": 2}


def test_a_builder_shows_its_parts(lg):
    def route(state):
        return "yes"

    builder = lg.builder("a>b").add_node("c", lambda s: None).add_edge(["a", "b"], "c")
    builder.add_conditional_edges("c", route, {"yes": "a"})
    assert builder.branches["c"]["route"].ends == {"yes": "a"}
    assert builder.waiting_edges == {(("a", "b"), "c")}
    assert {"log", "x"} <= set(builder.channels)


def test_a_saver_shows_its_threads(lg):
    graph = lg.saved("a")
    graph.invoke({"x": 0}, THREAD)
    assert list(graph.checkpointer.storage) == ["t"]
    assert len(graph.checkpointer.storage["t"][""]) == 3


def test_a_namespace_of_the_callers_own_is_no_subgraph(lg):
    graph = lg.saved("a")
    config = {"configurable": {"thread_id": "t", "checkpoint_ns": "mine"}}
    assert [graph.invoke({"x": 0}, config)["log"] for _ in range(2)] == [["a"], ["a", "a"]]


def test_a_stray_keyword_is_named_and_stops_nothing(kit):
    with pytest.warns(UserWarning, match="thread_id"):
        assert kit.graph("a").invoke({"x": 0}, thread_id="1")["log"] == ["a"]


@pytest.mark.filterwarnings("error")
def test_a_computed_field_is_no_undeclared_key(kit):
    class Box(BaseModel):
        side: Annotated[int, operator.add] = 0

        @computed_field
        def area(self) -> int:
            return self.side**2

    builder = kit.StateGraph(Box).add_node("a", lambda s: s.model_dump()).add_edge(START, "a")
    assert builder.compile().invoke({"side": 2}) == {"side": 4}
