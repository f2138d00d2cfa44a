"""Tell which graph made the stored steps of a subgraph, when it was not seen to run.

One node may call several graphs, as the tool node of an agent with sub-agents does.
"""

from collections.abc import Iterable
from typing import Any

from lgkit._introspect import is_graph
from lgkit.constants import START
from lgkit.debugger._backends.stored import CheckpointInfo
from lgkit.debugger._marks import reachable


def graphs_within(action: Any) -> list[Any]:
    """Return the graphs that a node's code leads to, at any depth."""
    return list(filter(is_graph, reachable([action])))


def maker_of(steps: list[CheckpointInfo], name: str | None, graphs: Iterable[Any]) -> Any:
    """Return the only graph that has the nodes of these steps, or the one of them with the name."""
    nodes = {task.node for step in steps for task in step.tasks} - {START}
    fitting = {id(graph.nodes): graph for graph in graphs if nodes <= graph.nodes.keys()}
    # LangChain's agents leave their names in the metadata. The span's may be that of a caller.
    stated = next(filter(None, (step.metadata.get("lc_agent_name") for step in steps)), None)
    named = [graph for graph in fitting.values() if graph.name == (stated or name)]
    if named and (stated or len(named) == 1):
        return named[0]
    return next(iter(fitting.values())) if len(fitting) == 1 else None
