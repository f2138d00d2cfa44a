"""The graph of `saved-langgraph-v1.lgkit`, and the moves that made it with lgkit's first release.

The file holds fingerprints of these functions, so do not change them.
"""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import Send, interrupt

import lgkit
from lgkit.models import ScriptedChatModel

ran = []


class Order(TypedDict):
    n: int
    log: Annotated[list, operator.add]


def price(state):
    ran.append("price")
    print("价格", state["n"])
    return {"n": state["n"] * 3}


def add(state):
    ran.append("add")
    return {"n": state["n"] + 1}


def double(state):
    ran.append("double")
    return {"n": state["n"] * 2}


def fan_out(state):
    return [Send("写", word) for word in ("a", "b")]


def write(word):
    ran.append("write")
    return {"log": [ScriptedChatModel(word.upper()).invoke(word).content]}


def approve(state):
    ran.append("approve")
    return {"log": [interrupt(f"Pay {state['n']}?")]}


def audit(state):
    ran.append("audit")
    return {"log": ["audited"]}


def build():
    child = StateGraph(Order).add_sequence([add, double]).add_edge(START, "add")
    builder = StateGraph(Order).add_node(price).add_node("child", child.compile())
    builder.add_node("写", write).add_node(approve).add_node(audit)
    builder.add_edge(START, "price").add_edge("price", "child")
    builder.add_conditional_edges("child", fan_out, ["写"])
    return builder.add_edge("写", "approve").add_edge("写", "audit").compile()


def record(path):
    dbg = lgkit.debug(build(), {"n": 2})
    dbg.run()
    dbg.resume("yes")
    dbg.fork(1, {"n": 10}, name="十")
    dbg.run()
    dbg.goto(2)
    dbg.save(path)
