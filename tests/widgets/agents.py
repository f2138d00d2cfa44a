"""Agents for the panel's tests. Browser tests run this file as a notebook's first cell."""

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware

from lgkit.models import ScriptedChatModel, call

ASK = {"messages": [("user", "Refund A1")]}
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


def echo():
    model = ScriptedChatModel({"{words}": "You said {words}"})
    return create_agent(model, middleware=[QuietBookkeepingMiddleware()])
