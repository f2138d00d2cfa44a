"""Where each node of a blueprint can lead, as declared or as its code shows."""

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
from lgkit.constants import END, START
from lgkit.types import Send


@dataclass
class Choice:
    """The targets among which a router, or a node's `Command(goto=...)`, chooses."""

    labels: dict[str, list[str]] = field(default_factory=dict)
    """By target."""
    open: bool = False
    """The code may name targets that cannot be read from it."""
    optional: bool = False
    """It may choose no target at all."""
    together: list[list[str]] = field(default_factory=list)
    """Targets that are chosen at once. One that gets many `Send`s is listed twice."""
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
    """What a node's code shows that it does."""

    goto: Choice
    parent_goto: Choice
    """Its `Command(graph=Command.PARENT)` targets."""
    leaves: bool
    """It may hand over to the parent graph."""
    interrupts: bool
    writes: set[str]
    """The keys that it returns, whichever way it returns."""
    returns_state: bool
    opaque: bool
    """It returns something that was made out of sight, which might be a `Command`."""


def functions_of(action: Any) -> list[Any]:
    """Return the callables behind a function, a `RunnableLambda`, a tool or a `ToolNode`."""
    if isinstance(action, ParallelNodes):
        return [action._merge.plain or action._merge.coroutine]
    tools = getattr(action, "tools_by_name", None)
    if isinstance(tools, dict):
        return [function for tool in tools.values() for function in functions_of(tool)]
    inner = [getattr_static(action, name, None) for name in ("func", "afunc", "coroutine")]
    is_runnable = hasattr(type(action), "invoke")
    return [f for f in inner if callable(f)][:1] if is_runnable else [action]


def _read(action: Any) -> tuple[CodeReader, Value]:
    reader = CodeReader()
    calls = enumerate(functions_of(action))
    return reader, union(reader.call(Known(f), [STATE], {}, index) for index, f in calls)


def router_choice(router: RouterSpec) -> Choice:
    found = _choice(_read(router.action)[1])
    if router.path_map is None:
        found.open |= not found.labels
        choice = found
    else:
        choice = Choice(optional=found.optional or found.open, sent=found.sent)
        for label, target in router.path_map.items():
            choice.add(target, label)
        for target in sorted(found.sent):
            choice.add(target)
        path_map = router.path_map
        choice.together = [
            [name if name in found.sent else path_map.get(name, name) for name in group]
            for group in found.together
        ]
    if router.default is not None:
        choice.add(router.default, "default")
    return choice


def conduct_of(node: NodeSpec) -> NodeFacts:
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
    """Every way from one node to another."""

    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint = blueprint
        self.conduct = {name: conduct_of(node) for name, node in blueprint.nodes.items()}
        self.plain: dict[str, list[str]] = defaultdict(list)
        """Without joins."""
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
