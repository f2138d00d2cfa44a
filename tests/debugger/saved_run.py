"""The graph of `saved-v1.lgkit`, and the moves that made that file with lgkit's first release.

The file holds fingerprints of these functions, so do not change them.
"""

import operator
from functools import partial
from typing import Annotated, TypedDict

import lgkit
from lgkit.graph import END, START, StateGraph
from lgkit.models import ScriptedChatModel
from lgkit.types import Send, interrupt

RATE = 3
ran = []


class Order(TypedDict):
    n: int
    log: Annotated[list, operator.add]


def scaled(n):
    return n * RATE


def price(state):
    ran.append("price")
    print("价格", state["n"])
    return {"n": scaled(state["n"])}


def add(state, amount):
    ran.append("add")
    return {"n": state["n"] + amount}


def fan_out(state):
    return [Send("写", word) for word in ("a", "b")]


def write(word):
    ran.append("write")
    return {"log": [ScriptedChatModel(word.upper()).invoke(word).content]}


def approve(state):
    ran.append("approve")
    return {"log": [interrupt(f"Pay {state['n']}?")]}


def build(price=price):
    child = StateGraph(Order).add_node("add", partial(add, amount=1)).add_edge(START, "add")
    builder = StateGraph(Order).add_node("price", price).add_node("child", child.compile())
    builder.add_node("写", write).add_node("approve", approve)
    builder.add_conditional_edges(START, lambda state: "price" if state["n"] else END)
    builder.add_edge("price", "child").add_conditional_edges("child", fan_out, ["写"])
    return builder.add_edge("写", "approve").compile()


def record(path):
    dbg = lgkit.debug(build(), {"n": 2})
    dbg.run()
    dbg.resume("yes")
    dbg.fork(1, {"n": 10}, name="十")
    dbg.run()
    dbg.goto(2)
    dbg.save(path)
