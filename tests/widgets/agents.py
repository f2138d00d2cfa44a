"""Agents for the panel's tests. Browser tests run this file as a notebook's first cell."""

from dataclasses import dataclass
from typing import TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware

from lgkit.graph import START, StateGraph
from lgkit.models import ScriptedChatModel, call

ASK = {"messages": [("user", "Refund A1")]}
SECRET = "hunter2-hunter2"
CONFIG = {"configurable": {"user": "ann", "db": {"host": "here", "password": SECRET}}}
paid = []


def refund(order: str, amount: float, notify: bool = True) -> str:
    """Pay money back."""
    paid.append((order, amount, notify))
    return f"Paid {amount}."


def lookup(order: str) -> str:
    """Find an order."""
    return "open"


class QuietBookkeepingMiddleware(AgentMiddleware):
    def before_model(self, state, runtime):
        return None

    def after_model(self, state, runtime):
        return None


def clerk(*replies, allowed=True, middleware=()):
    """Looks two orders up, and asks before it refunds one."""
    replies = replies or (
        call("lookup", order="A1") + call("lookup", order="A2"),
        call("refund", order="1042", amount=899.0, notify=True),
        "Done.",
    )
    guard = HumanInTheLoopMiddleware({"refund": allowed})
    return create_agent(
        ScriptedChatModel(list(replies)),
        [refund, lookup],
        middleware=[QuietBookkeepingMiddleware(), guard, *middleware],
    )


@dataclass
class Plan:
    rate: int = 10
    api_key: str = SECRET


def pricing(builder=StateGraph):
    def price(state, runtime, config):
        return {"total": 2 * runtime.context.rate, "user": config["configurable"]["user"]}

    graph = builder(TypedDict("Bill", {"total": int, "user": str}), context_schema=Plan)
    return graph.add_node(price).add_edge(START, "price").compile()


def echo():
    model = ScriptedChatModel({"{words}": "You said {words}"})
    return create_agent(model, middleware=[QuietBookkeepingMiddleware()])
