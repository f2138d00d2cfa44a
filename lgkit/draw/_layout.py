"""Decide two things before Graphviz lays a diagram out, and name the edges by their positions.

One is which edges close a loop, and so should point upwards. The other is which edges of a huge
graph cross so many rows of nodes that drawing them would take too long.
"""

from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter

from lgkit.draw._parts import Edge, Node

_MOST_ROWS_CROSSED = 3000
"""Graphviz adds a hidden node for each row that an edge crosses. 20,000 of them take seconds."""


def returning_edges(nodes: Mapping[str, Node], edges: Sequence[Edge]) -> set[int]:
    """Find the edges that close a loop, seen from the start, so that the flow reads downwards."""
    leaving: dict[str, list[int]] = {name: [] for name in nodes}
    for index, edge in enumerate(edges):
        leaving[edge.source].append(index)
    found, seen = set(), set()
    for root in nodes:
        path = {} if root in seen else {root: iter(leaving[root])}
        while path:
            name = next(reversed(path))
            seen.add(name)
            step = next(path[name], None)
            if step is None:
                del path[name]
            elif (target := edges[step].target) not in seen:
                path[target] = iter(leaving[target])
            elif target in path and target != name:
                found.add(step)
    return found


def overlong_edges(nodes: Mapping[str, Node], edges: Sequence[Edge]) -> set[int]:
    """Return the longest edges, as many as must go for the layout to be quick. Usually none."""
    returning = returning_edges(nodes, edges)
    above: dict[str, list[str]] = {name: [] for name in nodes}
    for index, edge in enumerate(edges):
        if index in returning:
            above[edge.source].append(edge.target)
        elif edge.source != edge.target:
            above[edge.target].append(edge.source)
    rows: dict[str, int] = {}
    for name in TopologicalSorter(above).static_order():
        rows[name] = 1 + max((rows[other] for other in above[name]), default=0)
    crossed = [max(abs(rows[edge.source] - rows[edge.target]) - 1, 0) for edge in edges]
    total = 0
    for length in sorted(crossed):
        total += length
        if total > _MOST_ROWS_CROSSED:
            return {index for index, own in enumerate(crossed) if own >= length}
    return set()
