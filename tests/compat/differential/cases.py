"""Random cases as plain data: a graph, and a script of operations to run on one thread."""

from dataclasses import MISSING, dataclass, fields, is_dataclass, replace

from tests.compat.runtimes import END, START

MODES = ("values", "updates", "custom", "tasks", "checkpoints", "debug", "messages")
KINDS = ("graphs", "mixed", "saver", "entrypoints", "mixed entrypoints")
"""What is compared with pure LangGraph: lgkit's graphs, graphs of both runtimes nested in each
other, LangGraph's graphs on lgkit's savers, and the first two again with the functional API."""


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
    tasks: tuple = ()
    """Groups of nodes to call as a `@task`. Those of one group run at once."""
    talks: str | None = None
    """It returns a message: a "model" streams it, or it is made by "hand"."""
    borrows: bool = False
    """It takes `Command`, `Send`, `interrupt` and the stream writer from the other library."""

    @property
    def with_tasks(self):
        """Itself, and every task below it."""
        return [self, *(each for group in self.tasks for task in group for each in task.with_tasks)]

    @property
    def children(self):
        return [each.child for each in self.with_tasks if each.child]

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
    entrypoint: bool = False
    """Its one node is an `@entrypoint`."""
    langgraph: bool = False
    """LangGraph runs it, whichever runtime is being tested."""

    @property
    def children(self):
        return [child for node in self.nodes for child in node.children]

    @property
    def family(self):
        """Itself, and every graph below it."""
        return [self, *(graph for child in self.children for graph in child.family)]

    @property
    def callers(self):
        """The graphs in its family that call a `@task`."""
        return [graph for graph in self.family if any(node.tasks for node in graph.nodes)]

    @property
    def crossings(self):
        """How often the runtime changes, on the way down on which it does so most."""
        below = (child.crossings + (child.langgraph != self.langgraph) for child in self.children)
        return max(below, default=0)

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
            and all(len(g) <= 1 for n in self.nodes for each in n.with_tasks for g in each.tasks)
            and all(child.sequential for child in self.children)
        )


@dataclass(frozen=True)
class Op:
    kind: str
    """turn, continue, answer, answer_one, answer_again, edit, fork, replay or command."""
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
    depth: int = 0
    """Use the config of a subgraph this many levels down, or else of the deepest."""

    @property
    def edits(self):
        return self.kind in ("edit", "fork")


@dataclass(frozen=True)
class Case:
    graph: Graph
    script: tuple
    asynchronous: bool = False
    saver: str = "memory"
    """The tested runtime's saver in "memory" or in "sqlite", or else that of "langgraph"."""


class Dice:
    """Makes choices from `roll(n)`, a number below n. A roll of 0 gives the simplest choice."""

    def __init__(self, roll, kind):
        self.roll = roll
        self.mixed, self.functional = "mixed" in kind, "entrypoints" in kind

    def one(self, options):
        return options[self.roll(len(options))]

    def chance(self, one_in):
        return self.roll(one_in) == one_in - 1

    def some(self, options, most):
        picks = [self.one(options) for _ in range(1 + self.roll(most))] if options else []
        return tuple(dict.fromkeys(picks))


def make_case(roll, kind="graphs"):
    dice = Dice(roll, kind)
    # Left to chance, few graphs would be deep, so one line of children is made to be.
    levels = dice.one([1, 1, 2, 2, 3]) if dice.mixed else 0
    graph = _graph(dice, depth=0, parent_names=(), wide=dice.chance(2), levels=levels)
    if graph.has_joins:
        # Joins are run with durability="sync", which crashes a LangGraph child with no saver.
        graph = changed(graph, Graph, lambda g: replace(g, checkpointer=g.checkpointer or None))
    saver = "memory"
    if kind == "saver":
        graph = changed(graph, Graph, lambda g: replace(g, langgraph=True))
        saver = dice.one(["memory", "sqlite"])
    elif dice.mixed:
        graph = _mixed(dice, graph)
        saver = dice.one(["memory", "memory", "sqlite", *["langgraph"] * 3 * graph.langgraph])
    kinds = ["continue"] * 3 + ["answer"] * 4 + ["replay"] * 2 + ["turn", "answer_one"]
    if not graph.entrypoint:
        kinds += ["edit", "edit", "fork", "command"]
    if dice.mixed or kind == "saver":
        kinds += ["answer_again"] * 2
    script = ["turn", *(dice.one(kinds) for _ in range(dice.roll(7)))]
    return Case(graph, tuple(_op(dice, each, graph) for each in script), dice.chance(2), saver)


def changed(value, cls, change):
    """Return `value` with `change` applied to each instance of `cls` in it."""
    if isinstance(value, tuple):
        return tuple(changed(item, cls, change) for item in value)
    if not is_dataclass(value):
        return value
    value = replace(value, **{k: changed(item, cls, change) for k, item in vars(value).items()})
    return change(value) if isinstance(value, cls) else value


def pure(case):
    """Return the case with nothing in it that is bound to LangGraph."""
    case = changed(case, Graph, lambda graph: replace(graph, langgraph=False))
    return replace(changed(case, Node, lambda node: replace(node, borrows=False)), saver="memory")


def _mixed(dice, graph):
    graph = changed(graph, Graph, lambda each: replace(each, langgraph=dice.chance(2)))
    graph = changed(graph, Node, lambda node: replace(node, borrows=dice.chance(5)))
    return graph if graph.crossings else replace(graph, langgraph=not graph.langgraph)


def _graph(dice, depth, parent_names, wide, levels=0):
    """`levels` is how many more graphs must be nested in this one."""
    if dice.functional and not dice.chance(2 if depth else 3):
        return _entrypoint(dice, depth, wide, levels)
    # Not in alphabetical order, since writes are applied by name.
    names = ("aZb审c", "qpr", "vu", "nm")[depth][: 3 if dice.mixed or dice.functional else None]
    names = tuple(names[: 1 + dice.roll(len(names))])
    deep = dice.one([names[0], *names]) if levels else None
    below = {name: levels - 1 if name == deep else 0 for name in names}
    children = {
        name: _graph(dice, depth + 1, names, wide and dice.chance(2), below[name])
        for name in names
        if name == deep or (depth < 2 and dice.chance(5))
    }
    # Two tasks of a child that remembers would race for one namespace.
    sendable = [name for name in names if not (name in children and children[name].remembers)]
    nodes = [
        _node(dice, name, names, sendable, children.get(name), loops=depth == 0, wide=wide)
        for name in names
    ]
    if dice.mixed and depth and not children and dice.chance(2):
        nodes[0] = replace(nodes[0], asks=1)  # A script reaches only into a child that has stopped.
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
    if parent_names and graph.sequential and not nodes[-1].children and dice.chance(5):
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
        _with_work(dice, node),
        writes=dice.one(["log", "log", "log total", "log total", "log x", ""]),
        goto=jump() if "goto" in ways else None,
        tasks=_tasks(dice, name, 3, wide) if dice.functional and dice.chance(3) else (),
    )


def _with_work(dice, node):
    return replace(
        node,
        asks=dice.one([0, 0, 0, 0, 0, 1, 1, 2]),
        fails=dice.chance(6),
        talks=dice.one(["hand", "model"]) if dice.chance(6) else None,
    )


def _entrypoint(dice, depth, wide, levels):
    name = "efgh"[depth]
    in_task = levels and dice.chance(2)
    tasks = _tasks(dice, name, depth, wide, levels if in_task else 0)
    node = _with_work(dice, Node(name, dice.one(["log", "log total"]), tasks=tasks))
    if (levels and not in_task) or (depth < 2 and dice.chance(6)):
        child = _graph(dice, depth + 1, (), wide, max(levels - 1, 0))
        node = replace(node, child=child, called=True)
    return Graph((node,), (name,), entrypoint=True)


def _tasks(dice, caller, depth, wide, levels=0):
    """A task's name is its caller's with a digit added. The first of all gets the `levels`."""
    sizes = [1 + dice.roll(3 if wide and len(caller) == 1 else 1) for _ in range(1 + dice.roll(2))]
    names = (f"{caller}{number}" for number in range(6))

    def task(name):
        node = _with_work(dice, Node(name))
        if len(name) < 3 and dice.chance(5):
            node = replace(node, tasks=_tasks(dice, name, 3, wide))
        below = levels if name == f"{caller}0" else 0
        if below or (depth < 2 and dice.chance(6)):
            child = _graph(dice, depth + 1, (), wide and dice.chance(2), max(below - 1, 0))
            node = replace(node, child=child, called=True)
        return node

    return tuple(tuple(task(next(names)) for _ in range(size)) for size in sizes)


def _op(dice, kind, graph):
    op = Op(kind, back=1 + dice.roll(5) if kind in ("fork", "replay", "answer_again") else 0)
    if graph.children and kind not in ("turn", "command"):
        inside = dice.chance(2 if kind in ("edit", "fork", "replay", "answer_again") else 6)
        op = replace(op, depth=1 + dice.roll(3) if inside else 0)
    # The nodes of a subgraph are known only once it has stopped, so they go by their place.
    names = ["#0", "#1"] if op.depth else [node.name for node in graph.nodes]
    if kind in ("edit", "fork"):
        node = dice.one([*names, START, END, "__copy__"]) if dice.chance(2) else None
        writes = None if node in (END, "__copy__") else dice.one(["log", "log x", "total", None])
        return replace(op, node=node, writes=writes)
    if kind == "command":
        node = dice.one(names) if dice.chance(2) else None
        op = replace(op, node=node, writes=None if node and dice.chance(2) else "log x")
    elif kind == "answer" and not (op.depth or graph.entrypoint) and dice.chance(6):
        op = replace(op, writes="log")
    most = tuple(mode for mode in MODES if mode != "debug")
    modes = dice.one([(), ("updates",), ("values",), most, dice.some(MODES, 3)])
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
    lines = [f"{'async' if case.asynchronous else 'sync'}, saver: {case.saver}"]
    lines += _describe_graph(case.graph)
    lines += [f"{number}. {source(op)}" for number, op in enumerate(case.script)]
    return "\n".join(lines)


def _describe_graph(graph):
    yield source(replace(graph, nodes=())).replace("(), ", "START -> ", 1)
    yield from ("  " + line for node in graph.nodes for line in _describe_node(node))


def _describe_node(node):
    yield source(replace(node, child=None, tasks=()))
    if node.child:
        yield from ("  " + line for line in _describe_graph(node.child))
    for number, group in enumerate(node.tasks):
        yield from (f"  {number}| {line}" for task in group for line in _describe_node(task))
