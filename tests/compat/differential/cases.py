"""Random cases as plain data: a graph, and a script of operations to run on one thread."""

from dataclasses import MISSING, dataclass, fields, is_dataclass, replace

from tests.compat.runtimes import END, START

MODES = ("values", "updates", "custom", "tasks", "checkpoints", "debug")


@dataclass(frozen=True)
class Jump:
    """Names to go to, and names to `Send` to."""

    to: tuple = ()
    send: tuple = ()


@dataclass(frozen=True)
class Node:
    name: str
    writes: str = "log"
    edges: tuple = ()
    router: tuple = ()
    """Jumps, of which the state picks one."""
    goto: Jump | None = None
    parent_goto: str | None = None
    asks: int = 0
    fails: bool = False
    defer: bool = False
    child: "Graph | None" = None
    called: bool = False
    """The child is invoked by a function, not added as the node."""

    @property
    def jumps(self):
        return (*self.router, *filter(None, [self.goto]))


@dataclass(frozen=True)
class Graph:
    nodes: tuple
    entry: tuple
    joins: tuple = ()
    before: tuple = ()
    after: tuple = ()
    checkpointer: bool | None = None

    @property
    def children(self):
        return [node.child for node in self.nodes if node.child]

    @property
    def has_joins(self):
        return bool(self.joins) or any(child.has_joins for child in self.children)

    @property
    def remembers(self):
        return self.checkpointer is True or any(child.remembers for child in self.children)

    @property
    def sequential(self):
        """Whether at most one task can run at a time, here and in every child."""

        def width(node):
            routed = max((len(jump.to + jump.send) for jump in node.router), default=0)
            commanded = len(node.goto.to + node.goto.send) if node.goto else 0
            from_child = node.child is not None and any(n.parent_goto for n in node.child.nodes)
            return len(node.edges) + routed + commanded + from_child

        return (
            len(self.entry) == 1
            and not self.joins
            and all(width(node) <= 1 for node in self.nodes)
            and all(child.sequential for child in self.children)
        )


@dataclass(frozen=True)
class Op:
    kind: str
    """turn, continue, answer, answer_one, edit, fork, replay or command."""
    modes: tuple = ()
    """Stream these; `invoke` if there are none."""
    subgraphs: bool = False
    outage: bool = False
    """Nodes marked `fails` raise during this operation."""
    back: int = 0
    """How many checkpoints before the newest to fork or replay from."""
    writes: str | None = None
    node: str | None = None
    """`as_node` of an edit, or `goto` of a command."""


@dataclass(frozen=True)
class Case:
    graph: Graph
    script: tuple
    asynchronous: bool = False


class Dice:
    """Makes choices from `roll(n)`, a number below n. A roll of 0 gives the simplest choice."""

    def __init__(self, roll):
        self.roll = roll

    def one(self, options):
        return options[self.roll(len(options))]

    def chance(self, one_in):
        return self.roll(one_in) == one_in - 1

    def some(self, options, most):
        picks = [self.one(options) for _ in range(1 + self.roll(most))] if options else []
        return tuple(dict.fromkeys(picks))


def make_case(roll):
    dice = Dice(roll)
    graph = _graph(dice, depth=0, parent_names=(), wide=dice.chance(2))
    if graph.has_joins:
        graph = _saving_everywhere(graph)
    names = [node.name for node in graph.nodes]
    kinds = ["continue"] * 3 + ["answer"] * 4 + ["edit"] * 2 + ["replay"] * 2
    kinds += ["turn", "fork", "answer_one", "command"]
    script = ["turn", *(dice.one(kinds) for _ in range(dice.roll(7)))]
    return Case(graph, tuple(_op(dice, kind, names) for kind in script), dice.chance(2))


def _saving_everywhere(graph):
    # Joins are run with durability="sync", under which LangGraph crashes in a child with no saver.
    nodes = tuple(replace(n, child=n.child and _saving_everywhere(n.child)) for n in graph.nodes)
    return replace(graph, nodes=nodes, checkpointer=graph.checkpointer or None)


def _graph(dice, depth, parent_names, wide):
    # Not in alphabetical order, since writes are applied by name.
    names = ("aZb审c", "qp", "v")[depth] + ("", "r", "u")[depth]
    names = tuple(names[: 1 + dice.roll(len(names))])
    children = {
        name: _graph(dice, depth + 1, names, wide and dice.chance(2))
        for name in names
        if depth < 2 and dice.chance(5)
    }
    # Two tasks of a child that remembers would race for one namespace.
    sendable = [name for name in names if not (name in children and children[name].remembers)]
    nodes = [
        _node(dice, name, names, sendable, children.get(name), loops=depth == 0, wide=wide)
        for name in names
    ]
    joins = ()
    if wide and len(names) > 2 and dice.chance(3):
        joins = ((dice.some(names[:-1], 3), dice.one(names[2:])),)
    graph = Graph(
        nodes=tuple(nodes),
        entry=tuple(dict.fromkeys((names[0], *(dice.some(names, 2) if wide else ())))),
        joins=joins,
        before=dice.some(names, 2) if dice.chance(4 + 4 * depth) else (),
        after=dice.some(names, 2) if dice.chance(6 + 4 * depth) else (),
        checkpointer=dice.one([None, None, True, False]) if depth else None,
    )
    # A command to the parent cancels its siblings, wherever they have got to.
    if depth and graph.sequential and not nodes[-1].child and dice.chance(5):
        nodes[-1] = replace(nodes[-1], parent_goto=dice.one([parent_names[-1], END]))
        return replace(graph, nodes=tuple(nodes))
    return graph


def _node(dice, name, names, sendable, child, loops, wide):
    later = names[names.index(name) + 1 :]
    most = 2 if wide else 1

    def jump():
        receivers = [target for target in later if target in sendable]
        if receivers and dice.chance(3):
            return Jump(send=tuple(dice.one(receivers) for _ in range(1 + dice.roll(most))))
        return Jump(to=dice.some((*later, END, *(names if loops else ())), most))

    ways = dice.some(["edge", "edge", "edge", "router", "router", "goto"], most)
    called = child is not None and dice.chance(2)
    node = Node(
        name,
        edges=(dice.some(later, most) if wide else later[:1]) if "edge" in ways else (),
        router=tuple(jump() for _ in range(1 + dice.roll(2))) if "router" in ways else (),
        defer=dice.chance(8),
        child=child,
        called=called,
    )
    if child and not called:
        return node
    return replace(
        node,
        writes=dice.one(["log", "log", "log total", "log total", "log x", ""]),
        goto=jump() if "goto" in ways else None,
        asks=dice.one([0, 0, 0, 0, 0, 1, 1, 2]),
        fails=dice.chance(6),
    )


def _op(dice, kind, names):
    op = Op(kind, back=1 + dice.roll(5) if kind in ("fork", "replay") else 0)
    if kind in ("edit", "fork"):
        node = dice.one([*names, START, END, "__copy__"]) if dice.chance(2) else None
        writes = None if node in (END, "__copy__") else dice.one(["log", "log x", "total", None])
        return replace(op, node=node, writes=writes)
    if kind == "command":
        node = dice.one(names) if dice.chance(2) else None
        op = replace(op, node=node, writes=None if node and dice.chance(2) else "log x")
    elif kind == "answer" and dice.chance(6):
        op = replace(op, writes="log")
    modes = dice.one([(), ("updates",), ("values",), MODES[:5], dice.some(MODES, 3)])
    return replace(op, modes=modes, subgraphs=bool(modes) and dice.chance(2), outage=dice.chance(3))


def source(value):
    """Return Python text that rebuilds `value`, leaving out every default."""
    if is_dataclass(value):
        given = [
            ("" if field.default is MISSING else f"{field.name}=") + source(item)
            for field in fields(value)
            if (item := getattr(value, field.name)) != field.default
        ]
        return f"{type(value).__name__}({', '.join(given)})"
    if isinstance(value, tuple):
        return f"({', '.join(map(source, value))}{',' * (len(value) == 1)})"
    return repr(value)


def describe(case):
    lines = ["async" if case.asynchronous else "sync", *_describe_graph(case.graph)]
    lines += [f"{number}. {source(op)}" for number, op in enumerate(case.script)]
    return "\n".join(lines)


def _describe_graph(graph):
    yield source(replace(graph, nodes=())).replace("(), ", "START -> ", 1)
    for node in graph.nodes:
        yield "  " + source(replace(node, child=None))
        if node.child:
            yield from ("    " + line for line in _describe_graph(node.child))
