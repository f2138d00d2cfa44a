"""What is decided before Graphviz or Mermaid lays a diagram out. Edges go by their positions.

That is which edges close a loop, and so should point upwards; whether the flow runs down, across
or in wrapped lines, so that the picture suits a page; and which edges of a huge graph cross so many
rows of nodes that drawing them would take too long.
"""

from collections.abc import Mapping
from graphlib import TopologicalSorter
from typing import NamedTuple

from lgkit.draw._parts import (
    NAME_SIZE,
    SMALL_SIZE,
    WORDS_PER_LINE,
    Edge,
    Node,
    groups_around,
    label_of,
    notes_of,
    title_of,
    width_of,
)

_MOST_ROWS_CROSSED = 3000
"""Graphviz adds a hidden node for each row that an edge crosses. 20,000 of them take seconds."""
PAGE_WIDTH, _PAGE_HEIGHT = 640, 800
"""The size, in points, that a picture should keep to. It can be read in a narrow window."""
_MOST_ROWS_UNWRAPPED = 12
_NODE_HEIGHT, _BESIDE_A_NAME = 56, 44
"""The room that a node takes with its share of the gaps, in points."""


class _Size(NamedTuple):
    width: float
    height: float

    @property
    def pages(self) -> float:
        """How many times it would have to shrink to fit a page."""
        return max(self.width / PAGE_WIDTH, self.height / _PAGE_HEIGHT)


def returning_edges(nodes: Mapping[str, Node], edges: Mapping[int, Edge]) -> set[int]:
    """Find the edges that close a loop, seen from the start, so that the flow reads downwards."""
    leaving: dict[str, list[int]] = {name: [] for name in nodes}
    for index, edge in edges.items():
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


def _rows(nodes: Mapping[str, Node], edges: Mapping[int, Edge]) -> list[list[str]]:
    """Return the nodes in rows, each as high as the edges that lead down to it allow."""
    returning = returning_edges(nodes, edges)
    above: dict[str, list[str]] = {name: [] for name in nodes}
    for index, edge in edges.items():
        if index in returning:
            above[edge.source].append(edge.target)
        elif edge.source != edge.target:
            above[edge.target].append(edge.source)
    depths: dict[str, int] = {}
    rows: dict[int, list[str]] = {}
    for name in TopologicalSorter(above).static_order():
        depths[name] = max((depths[other] + 1 for other in above[name]), default=0)
        rows.setdefault(depths[name], []).append(name)
    return list(rows.values())


def _width(node: Node, room: float) -> float:
    notes = (width_of(note, SMALL_SIZE) for note in notes_of(node))
    return max([width_of(title_of(node), NAME_SIZE) + room, *notes]) + _BESIDE_A_NAME


def _sizes(
    nodes: Mapping[str, Node], edges: Mapping[int, Edge], room: float
) -> tuple[_Size, _Size]:
    """Estimate the picture's size with the flow running down, and with it running across."""
    labels = dict.fromkeys(nodes, 0.0)
    for edge in edges.values():
        widths = (width_of(line, SMALL_SIZE) for line in label_of(edge, WORDS_PER_LINE))
        labels[edge.target] = max([labels[edge.target], *widths])
    rows = [[(_width(nodes[n], room), labels[n]) for n in row] for row in _rows(nodes, edges)]
    down = max((sum(map(max, row)) for row in rows), default=0)
    across = sum(max(map(sum, row)) for row in rows)
    return (
        _Size(down, len(rows) * _NODE_HEIGHT),
        _Size(across, max(map(len, rows), default=0) * _NODE_HEIGHT),
    )


def reads_across(nodes: Mapping[str, Node], edges: Mapping[int, Edge], room: float = 0) -> bool:
    """Tell whether the flow should run from left to right: downwards, it would be too wide."""
    down, across = _sizes(nodes, edges, room)
    return down.width > PAGE_WIDTH and across.pages < down.pages


def estimated_width(nodes: Mapping[str, Node], edges: Mapping[int, Edge], room: float) -> float:
    """Estimate the picture's width in the direction that `reads_across` chooses, in points."""
    down, across = _sizes(nodes, edges, room)
    return (across if reads_across(nodes, edges) else down).width


def nodes_per_line(nodes: Mapping[str, Node], room: float) -> int:
    """Return how many nodes fit side by side on a page."""
    return int(PAGE_WIDTH // max(_width(node, room) for node in nodes.values()))


def wrapped_lines(
    nodes: Mapping[str, Node], edges: Mapping[int, Edge], room: float
) -> list[list[str]]:
    """Break one long sequence of nodes into lines, which the flow takes to and fro.

    Each line is listed in the order of the flow. Any other graph gets no lines.
    """
    rows = _rows(nodes, edges)
    if len(nodes) > len(rows) or len(rows) <= _MOST_ROWS_UNWRAPPED:
        return []
    steps = {name: step for step, [name] in enumerate(rows)}
    ends = [(steps[edge.source], steps[edge.target]) for edge in edges.values()]
    jumps = [(source, target) for source, target in ends if target - source not in (0, 1)]
    # Jumps must find their way between the lines, so there may be only a few.
    if len(jumps) > len(nodes) / 4 or any(map(groups_around, nodes.values())):
        return []
    for count in range(nodes_per_line(nodes, room), 1, -1):
        # Graphviz draws a jump within one line over other edges, or loses it.
        if all(source // count != target // count for source, target in jumps):
            names = list(steps)
            return [names[start : start + count] for start in range(0, len(names), count)]
    return []


def overlong_edges(nodes: Mapping[str, Node], edges: Mapping[int, Edge]) -> set[int]:
    """Return the longest edges, as many as must go for the layout to be quick. Usually none."""
    depths = {name: depth for depth, row in enumerate(_rows(nodes, edges)) for name in row}
    crossed = {i: max(abs(depths[e.source] - depths[e.target]) - 1, 0) for i, e in edges.items()}
    total = 0
    for length in sorted(crossed.values()):
        total += length
        if total > _MOST_ROWS_CROSSED:
            return {index for index, own in crossed.items() if own >= length}
    return set()
