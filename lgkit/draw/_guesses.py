"""Draw one "any node" mark in place of a router's guessed edges, once they would be a tangle."""

from collections.abc import Mapping, Sequence
from itertools import takewhile

from lgkit.draw._parts import AnyNode, Edge, GuessedEdge, Node, groups_around

_MOST_GUESSES = 10


def stand_ins(edges: Sequence[Edge]) -> dict[int, int]:
    """For the position of each edge that a mark replaces, return that of the mark's own edge."""
    guesses = [index for index, edge in enumerate(edges) if isinstance(edge, GuessedEdge)]
    if len(guesses) <= _MOST_GUESSES:
        return {}
    first: dict[str, int] = {}
    return {index: first.setdefault(edges[index].source, index) for index in guesses}


def with_marks(
    nodes: Mapping[str, Node], edges: Sequence[Edge]
) -> tuple[dict[str, Node], dict[int, Edge]]:
    """Return the nodes to draw, with the marks last, and the edges to draw by their positions."""
    drawn_nodes, drawn_edges = dict(nodes), dict(enumerate(edges))
    reached: dict[int, list[list[str]]] = {}
    for index, stand_in in stand_ins(edges).items():
        target = drawn_edges.pop(index).target
        reached.setdefault(stand_in, []).append(groups_around(nodes[target]))
    for index, places in reached.items():
        # The mark lies in the innermost frame that holds all that it stands for.
        shared = takewhile(lambda names: len(set(names)) == 1, zip(*places, strict=False))
        name = f"\0{index}"
        mark = AnyNode(":".join([*(names[0] for names in shared), name]), name)
        drawn_nodes[mark.id] = mark
        drawn_edges[index] = Edge(edges[index].source, mark.id, conditional=True)
    return drawn_nodes, dict(sorted(drawn_edges.items()))
