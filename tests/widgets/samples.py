"""Graphs for the panel's tests. Browser tests run this file as a notebook's first cell."""

import operator
import threading
from typing import Annotated, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.tools import tool

from lgkit.checkpoint.memory import InMemorySaver
from lgkit.graph import END, START, StateGraph, add_messages
from lgkit.types import interrupt

MARKUP = "<img src=x onerror=alert(1)></script><b id=x>$1 & $2"


class Sum(TypedDict, total=False):
    n: int
    note: str
    log: Annotated[list, operator.add]
    profile: dict
    messages: Annotated[list, add_messages]


def line(schema=Sum, **nodes):
    builder, previous = StateGraph(schema), START
    for name, action in nodes.items():
        builder.add_node(name, action).add_edge(previous, name)
        previous = name
    return builder.add_edge(previous, END).compile()


def maths():
    return line(
        add=lambda s: {"n": s["n"] + 1, "log": ["add"]},
        double=lambda s: {"n": s["n"] * 2, "log": ["double"]},
        negate=lambda s: {"n": -s["n"], "log": ["negate"]},
    )


def asking():
    return line(ask=lambda s: {"log": [interrupt("Refund 退款?")]}, finish=lambda s: {"n": 1})


def marked_up():
    def node(state):
        print(MARKUP)
        return {"note": MARKUP, "profile": {MARKUP: [MARKUP]}, "messages": [("ai", MARKUP)]}

    def fail(state):
        raise ValueError(MARKUP)

    return line(**{MARKUP: node, "fail": fail})


class Model(BaseChatModel):
    """Says `reply`, and waits for `gate`, if any, after the first word."""

    reply: str
    gate: threading.Event | None = None
    _llm_type = property(lambda self: "sample")

    def _usage(self):
        return {"input_tokens": 200, "output_tokens": 12, "total_tokens": 212}

    def _generate(self, messages, stop=None, run_manager=None, **options):
        message = AIMessage(self.reply, usage_metadata=self._usage())
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _stream(self, messages, stop=None, run_manager=None, **options):
        first, space, rest = self.reply.partition(" ")
        yield ChatGenerationChunk(message=AIMessageChunk(first + space))
        assert self.gate is None or self.gate.wait(300)
        yield ChatGenerationChunk(message=AIMessageChunk(rest, usage_metadata=self._usage()))


class Ticket(TypedDict, total=False):
    amount: int
    order: dict
    answer: str
    approved: bool
    messages: Annotated[list, add_messages]


TICKET = {
    "amount": 480,
    "order": {"id": "A-1042", "item": "机械键盘", "status": "open", "hold": True},
    "messages": [("user", "My keyboard arrived broken. 请退款，谢谢！")],
}


@tool
def pay_back(order: str, amount: int) -> str:
    """Return the money for an order."""
    return f"Paid {amount} back for {order}."


def support():
    def refund(state):
        if state["amount"] > 100:
            interrupt({"question": "Refund this order?", "amount": state["amount"]})
        order = {key: value for key, value in state["order"].items() if key != "hold"}
        print(pay_back.invoke({"order": order["id"], "amount": state["amount"]}))
        reply = Model(reply="Refunded.").invoke(state["messages"])
        order["status"] = "refunded"
        return {"answer": reply.content, "messages": [reply], "order": order, "aproved": True}

    def rewrite(state):
        answer = f"Sorry about that. We have refunded ${state['amount']} to your card."
        return {"answer": answer, "messages": [Model(reply=answer).invoke(state["messages"])]}

    def judge(state):
        return "short" if len(state["answer"]) < 20 else "good"

    builder = StateGraph(Ticket).add_node("classify", lambda s: {}).add_node(refund)
    for name in ("delivery", "advice", "human"):
        builder.add_node(name, lambda s: {"answer": "See you."})
    builder.add_node(rewrite).add_edge(START, "classify").add_edge("human", END)
    builder.add_conditional_edges("classify", lambda s: "refund", ["refund", "delivery", "advice"])
    builder.add_conditional_edges("refund", judge, {"short": "rewrite", "good": END})
    builder.add_edge("delivery", "rewrite").add_edge("advice", "rewrite")
    routes = {"short": "rewrite", "good": END, "give_up": "human"}
    return builder.add_conditional_edges("rewrite", judge, routes).compile()


def in_production(graph):
    """Return `lgkit.debug`'s arguments for a thread on which an application has run `graph`."""
    graph = graph.builder.compile(checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "customer-7"}}
    graph.invoke({"n": 1}, config)
    return graph, None, config
