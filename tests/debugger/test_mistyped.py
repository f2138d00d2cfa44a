"""Text that is written to a key declared `bool` or a number, on both runtimes."""

from dataclasses import dataclass
from typing import Annotated, NotRequired, TypedDict

import pytest
from pydantic import BaseModel

from lgkit.debugger import Debugger


class Refund(TypedDict):
    approved: bool
    count: NotRequired[int | None]
    price: float
    either: int | str
    note: str
    total: Annotated[int, lambda old, new: old + int(new)]


@dataclass
class Record:
    approved: bool = False


class Model(BaseModel):
    approved: bool = False


def one_node(rt, node, schema=Refund, name="ask"):
    return rt.StateGraph(schema).add_node(name, node).add_edge("__start__", name).compile()


def found(dbg):
    return [(row.kind, row.node, row.message) for row in dbg.findings().itertuples()]


@pytest.mark.parametrize("where", ["root", "dataclass", "command", "async", "subgraph", "hidden"])
def test_a_typed_refusal_that_lands_in_a_bool_is_a_finding(rt, where, reopen):
    def ask(state):
        update = {"approved": rt.interrupt("是否退款 899 元？")}
        return rt.Command(update=update) if where == "command" else update

    async def ask_later(state):
        return ask(state)

    graph = one_node(
        rt, ask_later if where == "async" else ask, Record if where == "dataclass" else Refund
    )
    if where == "subgraph":
        graph = one_node(rt, graph, name="inner")
    elif where == "hidden":
        graph = one_node(rt, lambda s: one_node(rt, ask).invoke(s) and None, name="inner")
    dbg = Debugger(graph, {"approved": False})
    dbg.run()
    dbg.resume("否")
    [(kind, _, message)] = found(reopen(dbg, graph))
    assert kind == "wrong-type"
    assert "Node 'ask' wrote the text \"否\" to 'approved', which is declared bool." in message


def test_only_new_text_in_a_key_that_takes_none_is_a_finding(rt):
    update = {"count": "3", "price": "9.9", "either": "a", "note": "b", "total": "4"}
    dbg = Debugger(one_node(rt, lambda state: state | update), {"approved": "as it was given"})
    dbg.run()
    [count, price] = [message for _, _, message in found(dbg)]
    assert "'count'" in count and "int(...)" in count
    assert "'price'" in price and "float(...)" in price


def test_a_pydantic_state_converts_the_text_itself(rt):
    dbg = Debugger(one_node(rt, lambda state: {"approved": "no"}, Model), {"approved": True})
    assert (dbg.run().status, found(dbg)) == ("done", [])
