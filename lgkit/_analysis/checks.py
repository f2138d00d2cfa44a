"""Mistakes that compile, and show only when the graph runs.

A *problem* is one such mistake, with a message that gives the remedy. Each kind has a function here
that looks for it in `Routes`. Where code cannot be read, nothing is reported. A missing node that
is only inferred from code is worded as a possibility, since that branch may never be taken.
"""

from collections.abc import Collection, Iterable, Iterator
from html import escape
from typing import Any, Literal, NamedTuple

from lgkit._analysis.routes import Routes, reached_from
from lgkit._engine.actions import annotations_of
from lgkit._engine.program import Blueprint, subgraph_of
from lgkit._engine.schema import Schema, has_fields
from lgkit._text import NO_MATH, listed, nearest, visible
from lgkit.constants import END, START


class Problem(NamedTuple):
    kind: Literal["missing-node", "unreachable", "endless-loop", "double-edge", "parallel-write"]
    node: str
    message: str


class Problems(list[Problem]):
    """A list that displays as a report."""

    def __repr__(self) -> str:
        return "\n".join(f"{p.kind}: {p.message}" for p in self) or "No problems found."

    def _repr_html_(self) -> str | None:
        cell = '<td style="text-align:left;vertical-align:top{}">{}</td>'
        rows = "".join(
            f"<tr>{cell.format(';white-space:nowrap', f'<b>{problem.kind}</b>')}"
            f"{cell.format('', escape(visible(problem.message)))}</tr>"
            for problem in self
        )
        table = f'<table class="{NO_MATH}" style="margin-left:0;table-layout:auto">'
        return f"{table}{rows}</table>" if rows else None


def check(blueprint: Blueprint, pauses: Collection[str] = ()) -> list[Problem]:
    """Return the problems of a graph and its subgraphs. `pauses` are its breakpoints."""
    return Problems(_problems(blueprint, pauses, set()))


def pauses_of(graph: Any) -> list[str]:
    """Return the nodes that a builder or a compiled graph stops before or after."""
    stops = (graph.interrupt_before_nodes, graph.interrupt_after_nodes)
    return [node for each in stops for node in (graph._blueprint.nodes if each == "*" else each)]


def found_inside(node: str, problems: Iterable[Problem]) -> Iterator[Problem]:
    """Restate a subgraph's problems for the graph whose `node` calls it."""
    for problem in problems:
        yield Problem(problem.kind, node, f"In the subgraph of {node!r}: {problem.message}")


def _problems(
    blueprint: Blueprint, pauses: Collection[str], seen: set[tuple[Any, ...]]
) -> Iterator[Problem]:
    # A node may call its own graph, or a copy of it, and several nodes one subgraph.
    identity = (
        *((name, id(node.action)) for name, node in blueprint.nodes.items()),
        *((router.source, id(router.action)) for router in blueprint.routers),
        *blueprint.edges,
    )
    if identity in seen:
        return
    seen.add(identity)
    routes = Routes(blueprint)
    reachable = routes.reachable()
    yield from _missing_nodes(routes)
    yield from _unreachable(routes, reachable)
    yield from _endless_loops(routes, reachable, pauses)
    yield from _double_edges(routes)
    yield from _parallel_writes(routes, reachable)
    for name, node in blueprint.nodes.items():
        child: Any = subgraph_of(node.action)
        if child is not None:
            yield from found_inside(name, _problems(child._blueprint, pauses_of(child), seen))


def _shown(name: str) -> str:
    return {START: "START", END: "END"}.get(name, repr(name))


def _missing_nodes(routes: Routes) -> Iterator[Problem]:
    blueprint = routes.blueprint
    pairs = [
        *blueprint.edges,
        *((s, join.target) for join in blueprint.joins for s in join.sources),
    ]
    inferred = []
    for source, choices in routes.choices.items():
        # A subgraph's `destinations` may be its parent's nodes.
        if not (source in routes.conduct and routes.conduct[source].leaves):
            pairs += [(source, t) for c in choices for t in c.labels if t in c.declared]
            inferred += [(source, t) for c in choices for t in c.labels if t not in c.declared]
    missing = {n: pair for pair in (*inferred, *pairs) for n in pair if n not in blueprint.nodes}
    for name, (source, target) in missing.items():
        if name not in (START, END):
            match = nearest(name, [*blueprint.nodes, END])
            remedy = f"Did you mean {_shown(match)}?" if match else "Add it with add_node."
            verb = "leads" if (source, target) in pairs else "may lead"
            edge = f"{_shown(source)} {verb} to {_shown(target)}"
            yield Problem("missing-node", name, f"{edge}, but there is no node {name!r}. {remedy}")


def _unreachable(routes: Routes, reachable: set[str]) -> Iterator[Problem]:
    blueprint = routes.blueprint
    joined = {source for join in blueprint.joins for source in join.sources}
    for name in reachable.intersection(blueprint.nodes) - joined:
        # With no edge out, a result that cannot be read is likely to be a Command.
        if routes.conduct[name].opaque and not (routes.plain[name] or routes.choices[name]):
            return
    for name in blueprint.nodes:
        if name not in reachable:
            yield Problem(
                "unreachable",
                name,
                f"No path leads from START to {name!r}, so it never runs. Add an edge to it, or "
                "name it in the destinations of the node that goes there.",
            )


def _endless_loops(
    routes: Routes, reachable: set[str], pauses: Collection[str]
) -> Iterator[Problem]:
    """Find the loops among *trapped* nodes: those that start a trapped node whatever is chosen.

    Every node starts as trapped, and those that have a way out are removed until none has.
    """
    blueprint = routes.blueprint
    trapped = {
        name
        for name in reachable & blueprint.nodes.keys()
        if name not in pauses and not _can_stop(routes, name)
    }
    while True:
        following = {name: _forced(routes, name, trapped) for name in trapped}
        if all(following.values()):
            break
        trapped = {name for name, targets in following.items() if targets}
    reach = {name: reached_from(following[name], following) for name in trapped}
    reported: set[str] = set()
    for name in blueprint.nodes:
        if name in reach.get(name, ()) and name not in reported:
            loop = [
                other for other in blueprint.nodes if other in reach[name] and name in reach[other]
            ]
            reported.update(loop)
            yield Problem(
                "endless-loop",
                name,
                f"The loop through {listed(loop)} has no way out, so it runs until the recursion "
                "limit. A plain edge always fires: replace one with a conditional edge that can "
                "lead to END.",
            )


def _can_stop(routes: Routes, name: str) -> bool:
    """Tell whether a node can pause or leave a loop. A chat that waits each turn is no mistake."""
    node, conduct = routes.blueprint.nodes[name], routes.conduct[name]
    if conduct.interrupts or conduct.leaves or node.error_handler is not None:
        return True
    child = subgraph_of(node.action)
    inner = Routes(child._blueprint).conduct.values() if child is not None else ()
    return any(conduct.interrupts or conduct.leaves for conduct in inner)


def _forced(routes: Routes, name: str, trapped: set[str]) -> set[str]:
    forced = set(routes.plain[name])
    for join in routes.blueprint.joins:
        if name in join.sources and trapped.issuperset(join.sources):
            forced.add(join.target)
    for choice in routes.choices[name]:
        if not (choice.open or choice.optional) and trapped.issuperset(choice.labels):
            forced.update(choice.labels)
    return forced & trapped


def _double_edges(routes: Routes) -> Iterator[Problem]:
    for source, choices in routes.choices.items():
        chosen = {target for choice in choices for target in choice.labels}
        for target in routes.plain[source]:
            if target in chosen and target != END:
                yield Problem(
                    "double-edge",
                    target,
                    f"Both a plain and a conditional edge lead from {_shown(source)} to "
                    f"{target!r}. The plain one always fires, so {target!r} runs whatever is "
                    f"chosen. Remove add_edge({_shown(source)}, {target!r}).",
                )


def _parallel_writes(routes: Routes, reachable: set[str]) -> Iterator[Problem]:
    blueprint = routes.blueprint
    unreduced = {
        name for name, key in blueprint.keys.items() if not (key.takes_several or key.managed)
    }
    sent = {name for choices in routes.choices.values() for c in choices for name in c.sent}
    conflicts: dict[tuple[str, ...], set[str]] = {}
    for step in _parallel_steps(routes, reachable):
        writers: dict[str, list[str]] = {}
        for name in step:
            written = routes.conduct[name].writes
            # What a Send passes in is not the state.
            if routes.conduct[name].returns_state and name not in sent:
                written = written | _keys_seen(blueprint, name)
            for key in sorted(written & unreduced):
                writers.setdefault(key, []).append(name)
        for key, names in writers.items():
            if len(names) > 1:
                conflicts.setdefault(tuple(dict.fromkeys(names)), set()).add(key)
    for nodes, keys in conflicts.items():
        yield Problem("parallel-write", nodes[0], _conflict(routes, nodes, keys))


def _keys_seen(blueprint: Blueprint, name: str) -> set[str]:
    node = blueprint.nodes[name]
    declared = node.input_schema or annotations_of(node.action)[0]
    return set(Schema(declared).keys if has_fields(declared) else blueprint.keys)


def _conflict(routes: Routes, nodes: tuple[str, ...], keys: set[str]) -> str:
    who = listed(nodes) if len(nodes) > 1 else f"Several Sends to {nodes[0]!r}"
    remedy = "Add one, as in Annotated[list, operator.add], or write to separate keys."
    if whole := [name for name in nodes if routes.conduct[name].returns_state]:
        remedy = f"Have {listed(whole)} return only the changed keys, not the whole state."
    return (
        f"{who} run in the same step and each write {listed(sorted(keys))}. With no reducer, that "
        f"raises InvalidUpdateError. {remedy}"
    )


def _parallel_steps(routes: Routes, reachable: set[str]) -> Iterator[tuple[str, ...]]:
    """Yield nodes that are sure to share a superstep: a fan-out, then along its plain edges."""
    nodes = routes.blueprint.nodes
    waiting: list[list[str]] = []
    for source in sorted(reachable, reverse=True):
        plain = routes.plain[source]
        waiting.append(plain)
        for choice in routes.choices[source]:
            waiting += [[t, *plain] for t in choice.labels if t not in plain]
            waiting += [
                [*group, *(t for t in plain if t not in group)] for group in choice.together
            ]
    seen: set[tuple[str, ...]] = set()
    # Loops of different lengths can go a very long time before they line up again.
    most = len(waiting) + 10 * len(nodes)
    while waiting and len(seen) < most:
        step = tuple(sorted(n for n in waiting.pop() if n in nodes and not nodes[n].defer))
        if len(step) > 1 and step not in seen:
            seen.add(step)
            yield step
            waiting.append(list({target for name in step for target in routes.plain[name]}))
