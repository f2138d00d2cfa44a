"""What the names of LangGraph's channels mean.

LangGraph keeps everything in *channels*. A *state channel* is a key of the user's state. The
others are *control channels*, through which the runtime triggers nodes and reports on tasks.
"""

from collections.abc import Mapping
from typing import Any

INPUT = "__start__"
SENDS = "__pregel_tasks"
ERROR = "__error__"
FAILED_NODE = "__error_source_node__"
INTERRUPT = "__interrupt__"
REPORTS = (ERROR, FAILED_NODE, INTERRUPT, "__resume__")
"""The channels to which a task writes that it has not finished, and why."""

_WHOLE_STATE = "__root__"
_EDGE, _JOIN = "branch:to:", "join:"


def is_state(channel: str) -> bool:
    return channel == _WHOLE_STATE or not channel.startswith(("__", _EDGE, _JOIN))


def entrypoint_name(graph: Any) -> str | None:
    """Return the one node of a LangGraph entrypoint, which takes the input itself, or else None."""
    nodes = getattr(graph, "nodes", ())
    return None if INPUT in nodes else next(iter(nodes), None)


def edge_target(channel: str) -> str | None:
    """Return the node that a write to this channel leads to, if it is the channel of an edge."""
    return channel.removeprefix(_EDGE) if channel.startswith(_EDGE) else None


def due_nodes(checkpoint: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the nodes that edges trigger at one of LangGraph's checkpoints.

    This lets lgkit's tools show a thread without its graph. LangGraph works it out for itself.
    """
    versions, seen = checkpoint["channel_versions"], checkpoint["versions_seen"]
    due = set()
    for channel, value in checkpoint["channel_values"].items():
        node = _triggered_node(channel, value)
        if node is not None and versions.get(channel) != seen.get(node, {}).get(channel):
            due.add(node)
    return tuple(sorted(due))


def _triggered_node(channel: str, value: Any) -> str | None:
    if channel == INPUT:
        return INPUT
    if not channel.startswith((_EDGE, _JOIN)):
        return None
    # The channel of a node with `defer=True` pairs its value with whether the wait is over.
    if isinstance(value, tuple | list) and len(value) == 2:
        value, wait_is_over = value
        if not wait_is_over:
            return None
    if channel.startswith(_EDGE):
        return edge_target(channel)
    sources, _, node = channel.removeprefix(_JOIN).rpartition(":")
    arrived = "+".join(value or ())
    return node if set(arrived.split("+")) == set(sources.split("+")) else None
