"""Agents of LangChain's, and small graphs to put around them or inside them."""

import asyncio

import pytest
from langchain_core.tools import tool

from tests.compat.runtimes import collect
from tests.together.savers import Plan

HELLO = {"messages": [("user", "hello")]}
APPROVE = {"decisions": [{"type": "approve"}]}
REJECT = {"decisions": [{"type": "reject", "message": "no"}]}


def agent_with(*tools, asks=(), **options):
    """Return an agent that calls each tool in turn, and needs approval for those in `asks`."""
    agents = pytest.importorskip("langchain.agents")
    if asks:
        approval = agents.middleware.HumanInTheLoopMiddleware(dict.fromkeys(asks, True))
        options["middleware"] = [approval]
    tools = [each if hasattr(each, "args") else tool(each, description="A tool.") for each in tools]
    model = options.pop("model", None) or Plan(calls=[(each.name, {}) for each in tools])
    return agents.create_agent(model, tools, **options)


def logging_tool(name, log):
    return tool(name, description="A tool.")(lambda: log.append(name) or f"{name} done")


def last(state):
    return state["messages"][-1].text


def texts(state):
    return [message.text for message in state["messages"] if message.text]


def names_in(path):
    return tuple(part.partition(":")[0] for part in path)


class Caller:
    """Calls a graph's plain methods, or their async forms."""

    def __init__(self, awaits):
        self.awaits = awaits

    def __call__(self, graph, *arguments, **options):
        return self.method(graph, "invoke", *arguments, **options)

    def method(self, graph, name, *arguments, **options):
        if self.awaits:
            return asyncio.run(getattr(graph, f"a{name}")(*arguments, **options))
        return getattr(graph, name)(*arguments, **options)

    def stream(self, graph, *arguments, **options):
        if self.awaits:
            return asyncio.run(collect(graph.astream(*arguments, **options)))
        return list(graph.stream(*arguments, **options))

    def node_calling(self, graph):
        """Return a node whose function calls the graph, and passes it no config."""

        async def awaiting(state):
            return await graph.ainvoke(state)

        return awaiting if self.awaits else lambda state: graph.invoke(state)
