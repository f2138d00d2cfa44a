"""Turn a graph's blueprint, finished or not, into the `Diagram` that `get_graph` returns.

This module decides which nodes and edges are shown. `lgkit._analysis.routes` tells it where routers
and commands can lead, and `lgkit.draw` renders the result. A graph imports it on first use, so
that `import lgkit.graph` loads neither of those.
"""

from collections.abc import Collection
from functools import partial
from inspect import isroutine
from typing import Any

from lgkit._analysis.routes import Routes, functions_of
from lgkit._engine.parallel import ParallelNodes
from lgkit._engine.program import Blueprint, Executable, NodeSpec, graph_of
from lgkit.constants import END, START
from lgkit.draw import Diagram, Edge, Node
from lgkit.draw._parts import GuessedEdge

_FRAMEWORKS = ("langchain", "langchain_core", "langgraph")


def diagram_of(
    blueprint: Blueprint,
    *,
    xray: int | bool = False,
    interrupt_before: Collection[str] = (),
    interrupt_after: Collection[str] = (),
    _enclosing: tuple[Blueprint, ...] = (),
) -> Diagram:
    """Return the diagram. `xray` opens subgraphs: all of them if True, else that many levels."""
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
        child, deeper = graph_of(spec.action), xray if xray is True else xray - 1
        if child is not None and not isinstance(child, Executable):
            _open(diagram, name, Diagram.of(child.get_graph(xray=deeper)))
        # A node may call the very graph that it is part of.
        elif child is not None and not any(child._blueprint is outer for outer in enclosing):
            inner = diagram_of(
                child._blueprint,
                xray=deeper,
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
    """Return the first line of the docstring of the function behind a node, if there is one.

    An object's docstring is not used, as it describes a class such as `ToolNode` and not this node.
    Nor is that of a function inside LangChain or LangGraph, such as an agent's model node.
    """
    if isinstance(action, ParallelNodes):
        return action.__doc__ or ""
    functions = [] if hasattr(action, "tools_by_name") else functions_of(action)
    function = functions[0] if functions else None
    while isinstance(function, partial):
        function = function.func
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    doc = function.__doc__ if isroutine(function) and package not in _FRAMEWORKS else None
    return (doc or "").strip().partition("\n")[0].strip()


def _edges(blueprint: Blueprint) -> list[Edge]:
    """Return the edges to draw, by LangGraph's conventions.

    Two nodes get at most one edge in each direction, and a plain edge hides a conditional one. A
    node that can be reached and has no way out gets an edge to END.
    """
    routes = Routes(blueprint)
    labels: dict[tuple[str, str], list[str]] = {}
    edges: dict[tuple[str, str], Edge] = {}
    for source, choices in routes.choices.items():
        for choice in choices:
            for target in choice.targets(blueprint):
                edges[source, target] = GuessedEdge(source, target, conditional=True)
            for target, words in choice.labels.items():
                labels.setdefault((source, target), []).extend(words)
    edges |= {
        pair: Edge(*pair, " / ".join(dict.fromkeys(words)) or None, conditional=True)
        for pair, words in labels.items()
    }
    joined = [(source, join.target) for join in blueprint.joins for source in join.sources]
    edges |= {pair: Edge(*pair) for pair in [*blueprint.edges, *joined]}
    dead_ends = (routes.reachable() & blueprint.nodes.keys()) - {source for source, _ in edges}
    edges |= {(name, END): Edge(name, END) for name in dead_ends}
    return [edges[pair] for pair in sorted(edges)]


def _open(diagram: Diagram, name: str, inner: Diagram) -> None:
    """Put the subgraph's diagram `inner` in place of the node `name`, with ids `name:node`."""
    first, last = inner._trim(START), inner._trim(END)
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
