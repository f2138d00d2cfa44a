"""The diagram of a blueprint, finished or not."""

from collections.abc import Collection
from functools import partial
from inspect import isroutine
from typing import Any

from lgkit._analysis.routes import Routes, functions_of
from lgkit._engine.parallel import ParallelNodes
from lgkit._engine.program import Blueprint, NodeSpec, subgraph_of
from lgkit.constants import END, START
from lgkit.draw import Diagram, Edge, Node


def diagram_of(
    blueprint: Blueprint,
    *,
    xray: int | bool = False,
    interrupt_before: Collection[str] = (),
    interrupt_after: Collection[str] = (),
    _enclosing: tuple[Blueprint, ...] = (),
) -> Diagram:
    """`xray` opens subgraphs: all of them if True, else that many levels."""
    edges = _edges(blueprint)
    nodes = {START: Node(START, START)}
    for name, spec in blueprint.nodes.items():
        pauses = {"before": interrupt_before, "after": interrupt_after}
        nodes[name] = _node(spec, [w for w, at in pauses.items() if at == "*" or name in at])
    named = dict.fromkeys(name for edge in edges for name in (edge.source, edge.target))
    nodes |= {n: Node(n, n, missing=True) for n in named if n not in nodes and n != END}
    if END in named:
        nodes[END] = Node(END, END)
    diagram = Diagram(nodes, edges)
    enclosing = (*_enclosing, blueprint)
    for name, spec in blueprint.nodes.items() if xray else ():
        child = subgraph_of(spec.action)
        # A node may call the very graph that it is part of.
        if child is not None and not any(child._blueprint is outer for outer in enclosing):
            inner = diagram_of(
                child._blueprint,
                xray=xray if xray is True else xray - 1,
                interrupt_before=child.interrupt_before_nodes,
                interrupt_after=child.interrupt_after_nodes,
                _enclosing=enclosing,
            )
            _open(diagram, name, inner)
    return diagram


def _node(spec: NodeSpec, pauses: list[str]) -> Node:
    metadata = dict(spec.metadata or {})
    if spec.defer:
        metadata["defer"] = True
    if pauses:
        metadata["__interrupt"] = ",".join(pauses)
    description = _first_doc_line(spec.action) if spec.description is None else spec.description
    return Node(spec.name, spec.name, spec.action, metadata or None, description or None)


def _first_doc_line(action: Any) -> str:
    """A library class's docstring says nothing about this node, so only functions' count."""
    if isinstance(action, ParallelNodes):
        return action.__doc__ or ""
    functions = [] if hasattr(action, "tools_by_name") else functions_of(action)
    function = functions[0] if functions else None
    while isinstance(function, partial):
        function = function.func
    doc = function.__doc__ if isroutine(function) else None
    return (doc or "").strip().partition("\n")[0].strip()


def _edges(blueprint: Blueprint) -> list[Edge]:
    """As in LangGraph: one edge for a pair of nodes, plain if any is, and dead ends lead to END."""
    routes = Routes(blueprint)
    labels: dict[tuple[str, str], list[str]] = {}
    for source, choices in routes.choices.items():
        for choice in choices:
            for target in choice.targets(blueprint):
                labels.setdefault((source, target), []).extend(choice.labels.get(target, ()))
    edges = {
        pair: Edge(*pair, " / ".join(dict.fromkeys(words)) or None, conditional=True)
        for pair, words in labels.items()
    }
    joined = [(source, join.target) for join in blueprint.joins for source in join.sources]
    edges |= {pair: Edge(*pair) for pair in [*blueprint.edges, *joined]}
    dead_ends = (routes.reachable() & blueprint.nodes.keys()) - {source for source, _ in edges}
    edges |= {(name, END): Edge(name, END) for name in dead_ends}
    return [edges[pair] for pair in sorted(edges)]


def _open(diagram: Diagram, name: str, inner: Diagram) -> None:
    """Put `inner` in place of the node `name`."""
    first, last = _trim(inner, START, "source", "target"), _trim(inner, END, "target", "source")
    if last not in inner.nodes:
        inner.nodes[END] = Node(END, END)
    del diagram.nodes[name]
    for key, node in inner.nodes.items():
        diagram.nodes[f"{name}:{key}"] = node._replace(id=f"{name}:{key}")
    diagram.edges = [
        edge._replace(
            source=f"{name}:{last}" if edge.source == name else edge.source,
            target=f"{name}:{first}" if edge.target == name else edge.target,
        )
        for edge in diagram.edges
    ]
    diagram.edges += [
        edge._replace(source=f"{name}:{edge.source}", target=f"{name}:{edge.target}")
        for edge in inner.edges
    ]


def _trim(diagram: Diagram, terminal: str, near: str, far: str) -> str:
    """Drop START or END where one node can take its place, and return whichever is there now."""
    touching = [edge for edge in diagram.edges if getattr(edge, near) == terminal]
    if len(touching) != 1:
        return terminal
    neighbour: str = getattr(touching[0], far)
    if neighbour in (START, END) or sum(getattr(e, far) == neighbour for e in diagram.edges) > 1:
        return terminal
    diagram.edges.remove(touching[0])
    del diagram.nodes[terminal]
    return neighbour
