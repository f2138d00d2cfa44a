"""Describe a LangGraph graph as a `Blueprint`, so that lgkit can check and draw it as its own."""

import operator
from typing import Any

from lgkit._engine.program import Blueprint, Join, NodeSpec, RouterSpec
from lgkit._engine.schema import Key
from lgkit.constants import END, START


def reducer_of(channel: Any) -> Any:
    """Return a function of a value and one write, or None if a write replaces the value."""
    if batched := getattr(channel, "reducer", None):
        return lambda value, write: batched(value, [write])
    return getattr(channel, "operator", None)


def handlers_of(graph: Any) -> dict[str, str]:
    """Return the node that handles each node's errors. An older LangGraph has no such nodes."""
    return dict(getattr(graph, "node_error_handler_map", None) or {})


def blueprint_of(graph: Any) -> Blueprint:
    builder = getattr(graph, "builder", None)
    if builder is None:  # An entrypoint.
        nodes = {
            name: NodeSpec(name, _function_of(node.bound)) for name, node in graph.nodes.items()
        }
        return Blueprint({}, nodes, [pair for n in nodes for pair in ((START, n), (n, END))])
    reduced = {name: reducer_of(graph.channels[name]) for name in graph.stream_channels_list}
    blueprint = Blueprint(
        {name: Key(operator.add if reducer else None) for name, reducer in reduced.items()},
        {name: _node_spec(name, spec) for name, spec in builder.nodes.items()},
        sorted(builder.edges),
        [Join(*join) for join in sorted(builder.waiting_edges)],
        [
            RouterSpec(source, name, _function_of(router.path), router.ends)
            for source, routers in builder.branches.items()
            for name, router in routers.items()
        ],
    )
    nodes, handlers = blueprint.nodes, handlers_of(graph)
    for node, handler in handlers.items():
        nodes[node] = nodes[node]._replace(error_handler=nodes[handler].action)
    for handler in set(handlers.values()):
        del nodes[handler]
    return blueprint


def _function_of(runnable: Any) -> Any:
    plain = type(runnable).__name__ == "RunnableCallable"
    return (runnable.func or runnable.afunc) if plain else runnable


def _node_spec(name: str, spec: Any) -> NodeSpec:
    ends = spec.ends if isinstance(spec.ends, dict) else dict.fromkeys(spec.ends or ())
    action = _function_of(spec.runnable)
    return NodeSpec(
        name, action, metadata=spec.metadata, destinations=ends or None, defer=spec.defer
    )
