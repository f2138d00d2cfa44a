"""Lesson 12: the same graph on LangGraph, and behind HTTP."""

from functools import partial
from typing import Any, TypedDict

from lgkit.checkpoint.memory import InMemorySaver
from lgkit.graph import StateGraph
from lgkit.types import Command, interrupt
from lgkit.workshop._report import Point
from lgkit.workshop._trial import Points, alone, attempt, every, exercise, same, thread

_LOOK = "print the snapshot in your endpoint"


@exercise("12.1", "Let the router itself return the default, as in exercise 3.3.")
def portable(switchboard: Any) -> Points:
    from langgraph.graph import StateGraph as LangGraphBuilder

    def goes(graph: Any, claim: str, topic: str, desk: str) -> Point:
        updates = attempt(list, graph.stream({"topic": topic}, stream_mode="updates"))
        return same(claim, [node for update in updates for node in update], [desk], "your router")

    for library, builder in {"lgkit": StateGraph, "LangGraph": LangGraphBuilder}.items():
        graph = attempt(switchboard, builder)
        yield goes(graph, f"On {library}, 'buy' goes to sales", "buy", "sales")
        topics = ("billing", "", "sales", "buyback", "退货")
        others = (goes(graph, f"{topic!r} goes to human", topic, "human") for topic in topics)
        yield every(f"On {library}, any other topic goes to human", others)


class _Order(TypedDict):
    amount: int
    outcome: str


def _approve(state: _Order) -> dict[str, str]:
    return {"outcome": "ordered" if interrupt("Pay?") is True else "cancelled"}


def _orders() -> Any:
    """Return a graph in which orders 1 and 4 are waiting, 2 is ordered and 3 is cancelled.

    Order 5 was cancelled and then placed anew. So it is waiting, and has an outcome as well.
    """
    graph = alone(_Order, "approve", _approve).compile(checkpointer=InMemorySaver())
    for order, answer in [(1, None), (2, True), (3, False), (4, None), (5, False), (5, None)]:
        graph.invoke({"amount": 10}, thread(f"order/{order}"))
        if answer is not None:
            graph.invoke(Command(resume=answer), thread(f"order/{order}"))
    return graph


def _client(service: Any, orders: Any) -> Any:
    """Return a client that raises an endpoint's error, where a server would only answer 500."""
    from fastapi.testclient import TestClient

    return TestClient(attempt(service, orders))


@exercise("12.2", "An unknown thread has empty values. A waiting one has interrupts.")
def order_status(status_service: Any) -> Points:
    with _client(status_service, _orders()) as client:
        for claim, order, status in [
            ("Order 1 is waiting", 1, "waiting"),
            ("Order 2 is ordered", 2, "ordered"),
            ("Order 3 is cancelled", 3, "cancelled"),
            ("Order 5, cancelled and then placed anew, is waiting", 5, "waiting"),
        ]:
            reply = attempt(client.get, f"/orders/{order}", look=_LOOK)
            got = reply.json() if reply.status_code == 200 else f"status {reply.status_code}"
            yield same(claim, got, {"status": status}, _LOOK)
        reply = attempt(client.get, "/orders/9", look=_LOOK)
        yield same("An unknown order gives 404", reply.status_code, 404, _LOOK)


@exercise("12.3", "Get the thread's snapshot first, and look at its interrupts.")
def decide_once(decision_service: Any) -> Points:
    orders = _orders()
    with _client(decision_service, orders) as client:
        for claim, order, approved, status, outcome in [
            ("A waiting order takes a decision", 1, True, 200, "ordered"),
            ("A refusal is a decision too", 4, False, 200, "cancelled"),
            ("A second decision gives 409", 1, False, 409, "ordered"),
            ("So does the same decision again", 2, True, 409, "ordered"),
            ("So does one for a cancelled order", 3, True, 409, "cancelled"),
            ("So does one for an unknown order", 9, True, 409, None),
            ("An order that was placed anew takes a new decision", 5, True, 200, "ordered"),
        ]:
            post = partial(client.post, f"/orders/{order}/decision", json={"approved": approved})
            code = attempt(post, look=_LOOK).status_code
            stored = orders.get_state(thread(f"order/{order}")).values.get("outcome")
            wanted = {"status code": status, "outcome": outcome}
            yield same(claim, {"status code": code, "outcome": stored}, wanted, _LOOK)
