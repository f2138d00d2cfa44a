"""Each of many small changes to a graph fails `verify`, and the unchanged graph passes."""

import random
import re

import pytest

import lgkit
from lgkit.debugger import Debugger
from tests.debugger.graphs import cell

SOURCE = """
import operator
from typing import Annotated, TypedDict
from langchain_core.tools import tool
from lgkit.models import ScriptedChatModel

class Order(TypedDict):
    amount: int
    log: Annotated[list, operator.add]

model = ScriptedChatModel(lambda chat: made.append("model") or f"reply {len(made)}")

@tool
def pay(amount: int, note: str) -> str:
    '''Pays.'''
    return made.append("pay") or f"receipt {len(made)}"

def fee(state):
    return {"amount": state["amount"] + <3|4>}

def draft(state):
    rule = (<"system"|"user">, <"简短"|"简单">)
    reply = model.invoke([rule, ("user", str(state[<"amount"|"log">]))])
    return {"log": [reply.content<|.upper()>]}

inner = rt.StateGraph(Order).add_node(fee).add_node(draft)
inner = inner.add_edge("__start__", "fee")<.add_edge("fee", "draft")|>.compile()

def prepare(state):
    return inner.invoke({"amount": state["amount"]<|* 2>})

def review(topic):
    reply = model.bind(temperature=<0|1>).invoke(f"<Check|Judge> {topic}")
    <pass|model.invoke("Sure?")>
    return {"log": [topic, <reply.content|"fine">]}

def reviews(state):
    topics = [<"risk", "law"|"law", "risk"><|, "tax"><, "cost"|>]
    return [rt.Send("review", topic) for topic in topics]

def settle(state):
    <pass|pay.invoke({"amount": 1, "note": "early"})>
    if state["amount"] LESS <100|1000> or <rt.interrupt(<"Pay?"|"Sure?">)|True>:
        <pay.invoke({"amount": 0, "note": "fee"})|pass>
        receipt = pay.invoke({"amount": state["amount"]<|- 1>, "note": <"refund"|"Refund">})
        return {"log": [receipt]}
    return {"log": [<"refused"|"denied">]<|, "amount": 0>}

builder = rt.StateGraph(Order).add_node(prepare).add_node(review).add_node(settle)
builder.add_edge("__start__", <"prepare"|"settle">).add_conditional_edges("prepare", reviews)
graph = builder.add_edge("review", "settle")<|.add_edge("settle", "prepare")>.compile()
"""
CHOICE = re.compile(r"<([^<>|]*)\|([^<>|]*)>")


def variant(changed=None):
    """Return the source with the second form of one choice, and how many choices it has."""
    source, number = SOURCE, 0
    while choice := CHOICE.search(source):
        form = choice[2 if number == changed else 1]
        source, number = source[: choice.start()] + form + source[choice.end() :], number + 1
    return source.replace("LESS", "<"), number


def test_every_mutant_departs_and_none_calls_anything(rt, tmp_path):
    made, path, chance = [], tmp_path / "gold.lgkit", random.Random(7)

    def build(changed=None):
        return cell(variant(changed)[0], {"__name__": "__main__", "rt": rt, "made": made})["graph"]

    dbg = Debugger(build(), {"amount": chance.randrange(90)})
    dbg.run()
    dbg.edit("amount", chance.randrange(200, 900), at=0)
    dbg.run()
    asked_at = dbg.at
    for answer in (True, False):
        dbg.goto(asked_at)
        assert dbg.resume(answer).status == "done"
    dbg.save(path)
    made.clear()
    lgkit.verify(path, build())
    total = variant()[1]
    assert total > 20
    for changed in chance.sample(range(total), total):
        with pytest.raises(AssertionError) as caught:
            lgkit.verify(path, build(changed))
            print(variant(changed)[0])
        assert caught.value.why.cause in ("request", "state") and len(caught.value.why.diff)
    assert made == []
