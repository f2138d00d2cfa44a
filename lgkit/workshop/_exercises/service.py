"""Lesson 12: the same graph on LangGraph, and behind HTTP."""

from typing import Any, TypedDict

from lgkit.checkpoint.memory import InMemorySaver
from lgkit.graph import START, StateGraph
from lgkit.types import Command, interrupt
from lgkit.workshop._serve import serve
from lgkit.workshop._trial import Points, exercise, same, thread


@exercise("12.1", "Let the router itself return the default, as in exercise 3.3.")
def portable(switchboard: Any) -> Points:
    from langgraph.graph import StateGraph as LangGraphBuilder

    for library, builder in {"lgkit": StateGraph, "LangGraph": LangGraphBuilder}.items():
        graph = switchboard(builder)
        for topic, desk in {"buy": "sales", "billing": "human"}.items():
            reached = graph.invoke({"topic": topic}).get("desk")
            yield same(f"On {library}, {topic!r} goes to {desk}", reached, desk, "your router")


class _Order(TypedDict):
    amount: int
    outcome: str


def _approve(state: _Order) -> dict[str, str]:
    return {"outcome": "ordered" if interrupt("Pay?") else "cancelled"}


def _orders() -> Any:
    """Return a graph in which order 1 is waiting, 2 is ordered and 3 is cancelled."""
    builder = StateGraph(_Order).add_node("approve", _approve).add_edge(START, "approve")
    graph = builder.compile(checkpointer=InMemorySaver())
    for order, answer in {1: None, 2: True, 3: False}.items():
        graph.invoke({"amount": 10}, thread(f"order/{order}"))
        if answer is not None:
            graph.invoke(Command(resume=answer), thread(f"order/{order}"))
    return graph


@exercise("12.2", "An unknown thread has empty values. A waiting one has interrupts.")
def order_status(status_service: Any) -> Points:
    look = "print the snapshot in your endpoint"
    with serve(status_service(_orders())) as client:
        for order, status in {1: "waiting", 2: "ordered", 3: "cancelled"}.items():
            reply = client.get(f"/orders/{order}")
            got = reply.json() if reply.is_success else f"status {reply.status_code}"
            yield same(f"Order {order} is {status}", got, {"status": status}, look)
        yield same("An unknown order gives 404", client.get("/orders/9").status_code, 404, look)


@exercise("12.3", "Get the thread's snapshot first, and look at its interrupts.")
def decide_once(decision_service: Any) -> Points:
    with serve(decision_service(_orders())) as client:
        for claim, order, status in [
            ("A waiting order takes a decision", 1, 200),
            ("A second decision gives 409", 1, 409),
            ("So does one for an unknown order", 9, 409),
        ]:
            reply = client.post(f"/orders/{order}/decision", json={"approved": True})
            yield same(claim, reply.status_code, status, "print the snapshot in your endpoint")
