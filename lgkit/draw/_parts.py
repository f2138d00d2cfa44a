"""`Node` and `Edge`, and what all formats share: their wording, their grouping and their colours.

A node's *role* decides its shape and colour. Its *title* is the name that is shown, and its *notes*
are the small lines below that. Text is measured in *columns*, of which a Chinese character takes
two. Nothing here is escaped: each format does that itself.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple
from unicodedata import east_asian_width

from lgkit._text import visible
from lgkit.constants import END, START

Role = Literal["start", "end", "missing", "step", "any"]

NAME_SIZE = 13
SMALL_SIZE = 12
"""For all but a step's name. It is barely smaller, as it limits how far a picture may shrink."""
WORDS_PER_LINE = 9
_COLUMN_WIDTH = 0.58
"""The width of one column of text, as a fraction of the font's size.

Boxes are sized with this. Graphviz would measure the text in this machine's fonts, which may lack
Chinese characters that the user's browser can show.
"""
_NAME_COLUMNS = 60
_NOTE_COLUMNS = 30
_NOTE_LINES = 2


class Node(NamedTuple):
    """A box in a `Diagram`.

    Attributes:
        id: What edges call it. Inside an opened subgraph this is "outer:inner".
        name: The text in the box. For the id "outer:inner", it is "inner".
        data: The node's function or other object, if it is known. It is not drawn.
        metadata: The node's metadata. The keys "__interrupt" and "defer" are drawn as notes.
        description: The text under the name.
        missing: True if an edge names this node, but it has not been added.
    """

    id: str
    name: str
    data: Any = None
    metadata: dict[str, Any] | None = None
    description: str | None = None
    missing: bool = False

    def copy(self, **changes: Any) -> "Node":
        """Return the node with some fields replaced, as LangGraph does to draw a subgraph.

        Args:
            **changes: The new values, by field name.
        """
        return self._replace(**changes)


class Edge(NamedTuple):
    """An arrow in a `Diagram`.

    Attributes:
        source: The id of the node that it leaves.
        target: The id of the node that it leads to.
        data: Its label, or None.
        conditional: True if a router or a `Command` decides whether it is taken. It is drawn
            dashed.
    """

    source: str
    target: str
    data: Any = None
    conditional: bool = False

    def copy(self, **changes: Any) -> "Edge":
        """Return the edge with some fields replaced, as LangGraph does to draw a subgraph.

        Args:
            **changes: The new values, by field name.
        """
        return self._replace(**changes)


class GuessedEdge(Edge):
    """An edge that is there only because a router's or a `Command`'s targets are unknown."""


class AnyNode(Node):
    """The mark that is drawn in place of the targets of one node's guessed edges."""


class Colours(NamedTuple):
    fill: str
    line: str
    text: str


# An image cannot follow the notebook's theme, so these are legible on white and on black.
COLOURS: dict[Role, Colours] = {
    "start": Colours("#1f2430", "#7a8394", "#ffffff"),
    "end": Colours("#f4f6f8", "#a9b1bf", "#1f2430"),
    "step": Colours("#e8effd", "#8fb0ee", "#1f2430"),
    "missing": Colours("#fff4e0", "#d98a00", "#6b4200"),
    "any": Colours("#f4f6f8", "#a9b1bf", "#566070"),
}
EDGE_COLOUR = "#8b94a3"
LABEL_COLOUR = "#737d8c"
NOTE_COLOUR = "#566070"


def role_of(node: Node) -> Role:
    if isinstance(node, AnyNode):
        return "any"
    if node.missing:
        return "missing"
    return "start" if node.name == START else "end" if node.name == END else "step"


def title_of(node: Node) -> str:
    titles = {"start": "start", "end": "end", "any": "any node"}
    return titles.get(role_of(node)) or shortened(node.name)


def notes_of(node: Node) -> list[str]:
    """Return the small lines under a node's name."""
    if node.missing:
        return ["not added"]
    metadata = node.metadata or {}
    notes = _wrapped(node.description or "")
    if when := metadata.get("__interrupt"):
        notes.append(shortened(f"(pauses {when})".replace(",", " and ")))
    if metadata.get("defer"):
        notes.append("(deferred)")
    return notes


def label_of(edge: Edge, words_per_line: int) -> list[str]:
    if words_per_line < 1:
        raise ValueError(f"wrap_label_n_words must be at least 1, not {words_per_line!r}.")
    words = [] if edge.data is None else shortened(str(edge.data), 4 * _NAME_COLUMNS).split()
    return [" ".join(words[i : i + words_per_line]) for i in range(0, len(words), words_per_line)]


def columns(text: str) -> int:
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text)


def width_of(text: str, size: int) -> float:
    """Return the width of a line, in points."""
    return columns(text) * size * _COLUMN_WIDTH


def shortened(text: str, most: int = _NAME_COLUMNS) -> str:
    text = visible(text[: most + 1])
    return text if columns(text) <= most else _fitting(text, most - 1) + "…"


def _fitting(text: str, most: int) -> str:
    text = text[:most]
    while columns(text) > most:
        text = text[:-1]
    return text


def _wrapped(text: str) -> list[str]:
    """Break a description into lines: at a space near the line's end, or else anywhere."""
    rest = visible(" ".join(text[: 4 * _NOTE_COLUMNS * _NOTE_LINES].split()))
    lines: list[str] = []
    while columns(rest) > _NOTE_COLUMNS and len(lines) < _NOTE_LINES - 1:
        line = _fitting(rest, _NOTE_COLUMNS)
        if (space := rest.rfind(" ", len(line) // 2, len(line) + 1)) > 0:
            line = rest[:space]
        lines.append(line)
        rest = rest[len(line) :].lstrip()
    return [*lines, shortened(rest, _NOTE_COLUMNS)] if rest else lines


@dataclass
class Group:
    """The nodes of one graph, and its subgraphs by name."""

    nodes: list[Node] = field(default_factory=list)
    groups: "dict[str, Group]" = field(default_factory=dict)


def groups_around(node: Node) -> list[str]:
    """Return the names of the subgraphs that a node lies in, outermost first."""
    inside = node.id.endswith(f":{node.name}")
    return node.id.removesuffix(f":{node.name}").split(":") if inside else []


def grouped(nodes: Iterable[Node]) -> Group:
    root = Group()
    for node in nodes:
        group = root
        for name in groups_around(node):
            group = group.groups.setdefault(name, Group())
        group.nodes.append(node)
    return root
