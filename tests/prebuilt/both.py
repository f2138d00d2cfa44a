"""Run one scenario on lgkit and on LangGraph, and compare what comes out."""

import asyncio
import dataclasses
import importlib
import warnings

import pytest
from langchain_core.messages import AIMessage, BaseMessage

_MODULES = (
    "prebuilt",
    "prebuilt.tool_node",
    "prebuilt.chat_agent_executor",
    "graph",
    "graph.message",
    "types",
    "errors",
    "managed",
    "checkpoint.memory",
    "store.memory",
)
THREAD = {"configurable": {"thread_id": "t"}}


class Library:
    """Every name that a scenario needs from one package, and one way of invoking a graph."""

    def __init__(self, package, mode="sync"):
        self.package, self.mode = package, mode

    def __getattr__(self, name):
        paths = [f"{self.package}.{module}" for module in _MODULES]
        if self.package == "langgraph" and "supervisor" in name:
            return pytest.importorskip("langgraph_supervisor").create_supervisor
        for path in paths:
            if hasattr(module := importlib.import_module(path), name):
                return getattr(module, name)
        raise AttributeError(name)

    def run(self, graph, *arguments, **options):
        if self.mode == "sync":
            return graph.invoke(*arguments, **options)
        return asyncio.run(graph.ainvoke(*arguments, **options))

    def line(self, node, schema=None, **options):
        builder = self.StateGraph(schema or self.MessagesState).add_node("tools", node)
        return builder.add_edge(self.START, "tools").compile(**options)


def asking(*calls):
    """Return a state whose one message makes the given `(name, arguments)` calls."""
    made = [{"name": name, "args": args, "id": f"c{i}"} for i, (name, args) in enumerate(calls)]
    return {"messages": [AIMessage("", tool_calls=made)]}


def contents(state):
    return [message.content for message in state["messages"]]


def plain(value):
    """Reduce a result to data that does not depend on the package or on random ids."""
    if isinstance(value, BaseMessage):
        calls = [(call["name"], call["args"]) for call in getattr(value, "tool_calls", ())]
        return value.type, value.name, value.content, calls, getattr(value, "status", None)
    if type(value).__name__ == "Interrupt":
        return value.value
    if dataclasses.is_dataclass(value):
        return {f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def same(lg, scenario):
    """Assert that `scenario(library)` ends alike on both packages, and return lgkit's outcome.

    The outcome of a scenario that raises is the name of its exception's class.
    """

    def outcome(library):
        try:
            return scenario(library)
        except Exception as error:
            raised.append(error)
            return type(error).__name__

    raised = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = outcome(Library("langgraph", lg.mode))
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        found = outcome(lg)
    assert plain(found) == plain(expected), f"\n{plain(found)}\n{plain(expected)}\n{raised}"
    return found
