"""Where each node of a blueprint can lead, as declared or as its code shows.

A *target* is a node's name, or END. It is *declared* if a path map, a `Literal` annotation or
`destinations` gives it, and *inferred* if it was only read from the code. The code may never take
the branch that names an inferred target.

Pictures and `check()` both start from `Routes`. This module judges nothing and draws nothing.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from inspect import getattr_static
from typing import Any

from lgkit._analysis.bytecode.reader import CodeReader
from lgkit._analysis.bytecode.values import (
    NOTHING,
    STATE,
    UNKNOWN,
    Built,
    Known,
    Value,
    contents,
    is_collection,
    text_of,
    union,
)
from lgkit._engine.parallel import ParallelNodes
from lgkit._engine.program import Blueprint, NodeSpec, RouterSpec, subgraph_of
from lgkit._introspect import Link, has_invoke, walk
from lgkit.constants import END, START
from lgkit.types import Send

_FORMS = ("func", "afunc", "coroutine")
"""The attributes in which a Runnable or a tool keeps its function."""


@dataclass
class Choice:
    """The targets among which a router, or a node's `Command(goto=...)`, chooses.

    Attributes:
        labels: Each target, with the texts to draw on its edge.
        declared: The targets that were declared. The others are inferred.
        open: Whether the code may name targets that cannot be read from it.
        optional: Whether it may choose no target at all.
        together: Groups of targets that are chosen at once. One that gets many `Send`s is listed
            twice.
        sent: The targets that are reached by a `Send`.
    """

    labels: dict[str, list[str]] = field(default_factory=dict)
    declared: set[str] = field(default_factory=set)
    open: bool = False
    optional: bool = False
    together: list[list[str]] = field(default_factory=list)
    sent: set[str] = field(default_factory=set)

    def add(self, target: str, label: object = None) -> None:
        labels = self.labels.setdefault(target, [])
        if label is not None and label != target and str(label) not in labels:
            labels.append(str(label))

    def targets(self, blueprint: Blueprint) -> list[str]:
        return list(
            dict.fromkeys([*self.labels, *blueprint.nodes, END] if self.open else self.labels)
        )


@dataclass
class NodeFacts:
    """What a node's code shows that it does.

    Attributes:
        goto: The targets of its `Command`s.
        parent_goto: The targets of its `Command(graph=Command.PARENT)`s.
        leaves: Whether it may hand over to the parent graph.
        interrupts: Whether it calls `interrupt`.
        writes: The keys that it returns on every path.
        returns_state: Whether it returns the whole state on every path.
        opaque: Whether it returns something that cannot be read, which might be a `Command`.
    """

    goto: Choice
    parent_goto: Choice
    leaves: bool
    interrupts: bool
    writes: set[str]
    returns_state: bool
    opaque: bool


def functions_of(action: Any) -> list[Any]:
    """Return the callables whose result is the action's result, such as a `ToolNode`'s tools."""
    if isinstance(action, ParallelNodes):
        return [action._merge.plain or action._merge.coroutine]
    found = walk(action, _gives_result)
    return [item for item in found if not (has_invoke(item) or hasattr(item, "tools_by_name"))]


def _gives_result(holder: Any, link: Link, part: Any) -> bool:
    if link not in _FORMS:
        return link == "tool"
    # Of a plain and an async form, the first stands for both.
    forms = (getattr_static(holder, name, None) for name in _FORMS)
    return part is next(filter(callable, forms), None)


def _read(action: Any) -> tuple[CodeReader, Value]:
    reader = CodeReader()
    calls = enumerate(functions_of(action))
    return reader, union(reader.call(Known(f), [STATE], {}, index) for index, f in calls)


def router_choice(router: RouterSpec) -> Choice:
    """Return where a router can lead. A path map, if it has one, limits all but its `Send`s."""
    found = _choice(_read(router.action)[1])
    if router.path_map is None:
        found.open |= not found.labels
        choice = found
    else:
        choice = Choice(optional=found.optional or found.open, sent=found.sent)
        for label, target in router.path_map.items():
            choice.add(target, label)
        choice.declared.update(choice.labels)
        for target in sorted(found.sent):
            choice.add(target)
        path_map = router.path_map
        choice.together = [
            [name if name in found.sent else path_map.get(name, name) for name in group]
            for group in found.together
        ]
    if router.default is not None:
        choice.add(router.default, "default")
        choice.declared.add(router.default)
    return choice


def conduct_of(node: NodeSpec) -> NodeFacts:
    """Read a node's action and its error handler."""
    reader, returned = _read(node.action)
    own = [command for command in reader.commands if not _is_for_parent(command)]
    for_parent = [command for command in reader.commands if _is_for_parent(command)]
    goto = _goto(own)
    goto.optional |= not returned or not all(m in own and "goto" in m.parts for m in returned)
    if node.destinations:
        found = [] if goto.open else list(goto.labels)
        goto.labels, goto.open = {}, False
        for target, label in node.destinations.items():
            goto.add(target, label)
        goto.declared.update(node.destinations)
        for target in found:
            goto.add(target)
    if node.error_handler is not None:
        rescue = _goto(_read(node.error_handler)[0].commands)
        goto.open |= rescue.open
        for target in rescue.labels:
            goto.add(target, "on error")
    updates = union(
        m.parts.get("update", UNKNOWN) if m in own else frozenset({m}) for m in returned
    )
    keys = [set(m.parts) if isinstance(m, Built) and m.kind is dict else set() for m in updates]
    writes = {key for key in set.intersection(*keys) if isinstance(key, str)} if keys else set()
    whole = bool(updates) and all(m in STATE or getattr(m, "spreads_state", False) for m in updates)
    opaque = _flattened(returned) >= UNKNOWN and subgraph_of(node.action) is None
    return NodeFacts(
        goto, _goto(for_parent), bool(for_parent), reader.interrupts, writes, whole, opaque
    )


def _is_for_parent(command: Built) -> bool:
    return any(getattr(m, "thing", m) is not None for m in command.parts.get("graph", ()))


def _goto(commands: list[Built]) -> Choice:
    return _choice(union(command.parts.get("goto", NOTHING) for command in commands))


def _choice(value: Value) -> Choice:
    choice = Choice()
    for member in value:
        if is_collection(member):
            group = list(_certain_targets(member))
            choice.optional |= not group
            repeated = member.repeated if isinstance(member, Built) else NOTHING
            if all(isinstance(m, Built) for m in repeated) and (sole := _sole_target(repeated)):
                group += [sole, sole]
            if len(group) > 1:
                choice.together.append(group)
    names = set()
    for member in _flattened(value):
        sent = isinstance(member, Built) and member.kind is Send
        for target in member.parts["node"] if sent else [member]:
            if (name := _name(target)) is not None:
                names.add(name)
                choice.sent.update([name] if sent else [])
            elif not (isinstance(target, Known) and target.thing is None):
                choice.open = True
    choice.labels = {name: [] for name in sorted(names)}
    choice.together.sort()
    return choice


def _flattened(value: Value) -> Value:
    return union(contents(m) if is_collection(m) else frozenset({m}) for m in value)


def _name(member: Any) -> str | None:
    text = text_of(frozenset({member}))
    # A member of a `str` enum stands for its value, whatever `str()` makes of it.
    return None if text is None else str.__str__(text)


def _certain_targets(collection: Any) -> Iterator[str]:
    if isinstance(collection, Known):
        slots = [frozenset({Known(thing)}) for thing in collection.thing]
    else:
        slots = list(collection.parts.values())
    for slot in slots:
        if name := _sole_target(slot):
            yield name


def _sole_target(slot: Value) -> str | None:
    if len(slot) != 1:
        return None
    (member,) = slot
    if isinstance(member, Built) and member.kind is Send:
        return _sole_target(member.parts["node"])
    return _name(member)


class Routes:
    """Every way from one node to another.

    Attributes:
        blueprint: The graph. Its joins are read from there.
        conduct: What each node's code shows.
        plain: The targets of each node's plain edges.
        choices: For each node, a choice for each router and one for its `Command`s.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint = blueprint
        self.conduct = {name: conduct_of(node) for name, node in blueprint.nodes.items()}
        self.plain: dict[str, list[str]] = defaultdict(list)
        self.choices: dict[str, list[Choice]] = defaultdict(list)
        for source, target in dict.fromkeys(blueprint.edges):
            self.plain[source].append(target)
        for router in blueprint.routers:
            self.choices[router.source].append(router_choice(router))
        for name, conduct in self.conduct.items():
            for choice in (conduct.goto, _handovers(blueprint.nodes[name])):
                if choice.labels or choice.open:
                    self.choices[name].append(choice)

    def reachable(self) -> set[str]:
        """Return the nodes that some path from START may reach."""
        following = {name: list(targets) for name, targets in self.plain.items()}
        for join in self.blueprint.joins:
            for source in join.sources:
                following.setdefault(source, []).append(join.target)
        for name, choices in self.choices.items():
            for choice in choices:
                following.setdefault(name, []).extend(choice.targets(self.blueprint))
        return reached_from([START], following)


def reached_from(roots: Iterable[str], following: Mapping[str, Iterable[str]]) -> set[str]:
    reached, waiting = set(), list(roots)
    while waiting:
        if (name := waiting.pop()) not in reached:
            reached.add(name)
            waiting += following.get(name, ())
    return reached


def _handovers(node: NodeSpec) -> Choice:
    """Return where a subgraph's nodes send the parent, unless `destinations` says so already."""
    choice = Choice(optional=True)
    child = None if node.destinations else subgraph_of(node.action)
    for inner in child._blueprint.nodes.values() if child is not None else ():
        goto = conduct_of(inner).parent_goto
        choice.open |= goto.open
        choice.labels |= goto.labels
    return choice
