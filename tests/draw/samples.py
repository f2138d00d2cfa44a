from itertools import pairwise

from lgkit.constants import END, START
from lgkit.draw import Diagram, Edge, Node

AWKWARD_NAMES = [
    *("查询 库存", "end", "graph", "class", "default", "style", "o", "x", "constructor", "node_1"),
    *('say "hi"', "it's", "a<b", "<b>bold</b>", "a&amp;b", "#35;", "a|b", "[x](y)", "{z}", "a;b"),
    *("back\\slash\\", "\\N \\G \\n", '\\"', "`tick`", "**star**", "__init__", "1. one", "- item"),
    *("%% no", "$$x$$", "direction LR", "a --> b", "fa fa-car", "🙂", "snake_case", "a]]>b"),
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
