import operator
from itertools import pairwise
from typing import Annotated, TypedDict

from lgkit.constants import END, START
from lgkit.draw import Diagram, Edge, Node
from lgkit.graph import StateGraph

AWKWARD_NAMES = [
    *("查询 库存", "end", "graph", "class", "default", "style", "o", "x", "constructor", "node_1"),
    *('say "hi"', "it's", "a<b", "<b>bold</b>", "a&amp;b", "#35;", "a|b", "[x](y)", "{z}", "a;b"),
    *("back\\slash\\", "\\N \\G \\n", '\\"', "`tick`", "**star**", "__init__", "1. one", "- item"),
    *("%% no", "$$x$$", "direction LR", "a --> b", "fa fa-car", "🙂", "snake_case", "a]]>b"),
    *("C:\\new\\notes.txt", "$$ to $$$", "fa:fa-car", "ﬂ°°60¶ß"),
]


def awkward(described=False):
    """A line of nodes, in which each name is also the label of the edge that leads to it."""
    names = [START, *AWKWARD_NAMES, END]
    nodes = {name: Node(name, name) for name in names}
    if described:
        nodes |= {name: Node(name, name, description=name) for name in AWKWARD_NAMES}
    return Diagram(nodes, [Edge(a, b, None if b == END else b, True) for a, b in pairwise(names)])


def refund():
    nodes = [Node(START, START), Node("classify", "classify", description="判断顾客想要什么")]
    nodes += [Node("pay:check", "check"), Node("pay:send", "send", None, {"__interrupt": "before"})]
    nodes += [Node("human", "human", missing=True), Node(END, END)]
    edges = [Edge(START, "classify"), Edge("classify", "pay:check", "refund", True)]
    edges += [Edge("classify", "human", None, True), Edge("pay:check", "pay:send")]
    edges += [Edge("pay:send", END, "good", True), Edge("pay:send", "classify", "again", True)]
    return Diagram({node.id: node for node in nodes}, edges)


def line(count):
    builder = StateGraph(Count).add_sequence([(f"step_{i}", _add_one) for i in range(count)])
    return builder.set_entry_point("step_0")


def fan_out(count):
    builder = line(1).add_node("collect", _add_one)
    for name in (f"工人_{i}" for i in range(count)):
        builder.add_node(name, _add_one).add_edge("step_0", name).add_edge(name, "collect")
    return builder


def layers(width, depth):
    """Several lines side by side, so that the graph is large in both directions."""
    builder = StateGraph(Count)
    for column in range(width):
        builder.add_sequence([(f"team_{column}_step_{i}", _add_one) for i in range(depth)])
        builder.set_entry_point(f"team_{column}_step_0")
    return builder


def swarm(count):
    """Each node has a router whose target cannot be read from its code."""
    builder = StateGraph(Count).set_entry_point("agent_0")
    for name in (f"agent_{i}" for i in range(count)):
        builder.add_node(name, _add_one)
        builder.add_conditional_edges(name, lambda state: state["route"][state["n"]])
    return builder


class Count(TypedDict):
    n: Annotated[int, operator.add]
    route: list[str]


def _add_one(state):
    return {"n": 1}
