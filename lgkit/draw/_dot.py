"""Write a diagram in DOT, the language that Graphviz reads.

Users' text appears only in labels, and is escaped there. The i-th node has the id `n{i}` and the
i-th edge `e{i}`, by which `_render` finds them in the SVG.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from itertools import count, pairwise
from typing import Any

from lgkit.draw._layout import (
    nodes_per_line,
    overlong_edges,
    reads_across,
    returning_edges,
    wrapped_lines,
)
from lgkit.draw._parts import (
    COLOURS,
    EDGE_COLOUR,
    LABEL_COLOUR,
    NAME_SIZE,
    NOTE_COLOUR,
    SMALL_SIZE,
    WORDS_PER_LINE,
    AnyNode,
    Colours,
    Edge,
    Group,
    Node,
    Role,
    grouped,
    label_of,
    notes_of,
    role_of,
    shortened,
    title_of,
    width_of,
)

_POINTS_PER_INCH = 72
_MANY_EDGES = 150


@dataclass(frozen=True)
class Look:
    """The settings of one picture.

    Attributes:
        every_edge: If False, a huge graph's longest edges are left out, to keep the layout quick.
        room: Extra width beside each node's name, in points.
        background: The background's colour.
        padding: The margin around the picture, in points.
        font: The font of all the text.
        splines: Graphviz's name for the shape of the edges.
        title: The text above the picture.
        words_per_line: The most words on one line of an edge's label.
        colours: The colours of the nodes, by their role.
    """

    every_edge: bool = False
    room: float = 0
    background: str = "transparent"
    padding: float = 6
    font: str = "Helvetica,Arial,sans-serif"
    splines: str = "spline"
    title: str = ""
    words_per_line: int = WORDS_PER_LINE
    colours: Mapping[Role, Colours] = field(default_factory=COLOURS.copy)


def to_dot(nodes: Mapping[str, Node], edges: Mapping[int, Edge], look: Look) -> str:
    import graphviz

    dot = graphviz.Digraph()
    dot.attr(bgcolor=look.background, pad=_inches(look.padding), splines=look.splines)
    dot.attr(fontname=look.font, fontcolor=LABEL_COLOUR, nodesep="0.3", ranksep="0.36")
    if look.title:
        dot.attr(label=_plain([shortened(look.title)]), labelloc="t")
    if len(edges) > _MANY_EDGES:
        # Limit Graphviz's search for the tidiest layout, which takes minutes on a dense graph.
        dot.attr(nslimit="1", mclimit="0.3")
    dot.attr("node", shape="box", style="rounded,filled", fontname=look.font, margin="0.08,0.06")
    dot.attr("edge", color=EDGE_COLOUR, arrowsize="0.7", fontname=look.font)
    dot.attr("edge", fontcolor=LABEL_COLOUR, fontsize=str(SMALL_SIZE))
    # A name cannot serve as an id, since DOT reads "a:b" as the part "b" of the node "a".
    ids = {name: f"n{index}" for index, name in enumerate(nodes)}
    omitted = set() if look.every_edge else overlong_edges(nodes, edges)
    undrawn: dict[str, list[str]] = {name: [] for name in nodes}
    for index in sorted(omitted):
        undrawn[edges[index].source].append(title_of(nodes[edges[index].target]))
    boxes = {name: {"id": ids[name], **_box(n, undrawn[name], look)} for name, n in nodes.items()}
    _declare(dot, grouped(nodes.values()), boxes, count())
    returning = returning_edges(nodes, edges)
    if rows := wrapped_lines(nodes, edges, look.room):
        places = _wrap(dot, [[ids[name] for name in row] for row in rows])
        returning = {i for i, e in edges.items() if places[ids[e.source]] > places[ids[e.target]]}
    elif sum(isinstance(node, AnyNode) for node in nodes.values()) > len(edges) / 2:
        # Most nodes lead only to a mark, so the picture falls into pieces. They fill a grid.
        dot.attr(pack="14", packmode=f"array_it{max(nodes_per_line(nodes, look.room), 1)}")
    elif reads_across(nodes, edges, look.room):
        dot.attr(rankdir="LR", nodesep="0.14", ranksep="0.5")
    for index, edge in edges.items():
        if index in omitted:
            continue
        lines = [f" {line} " for line in label_of(edge, look.words_per_line)]
        ends = [ids[edge.source], ids[edge.target]]
        attributes = {"id": f"e{index}", "label": _plain(lines) if lines else None}
        if edge.conditional:
            attributes |= {"style": "dashed", "class": "conditional"}
        if index in returning:
            ends.reverse()
            attributes["dir"] = "back"
        dot.edge(*ends, **attributes)
    return str(dot.source)


def _wrap(dot: Any, lines: Sequence[Sequence[str]]) -> dict[str, tuple[int, int]]:
    """Hold the nodes in a grid whose every other line runs leftwards. Return each one's place."""
    places = {
        node: (row, len(lines[0]) - 1 - step if row % 2 else step)
        for row, line in enumerate(lines)
        for step, node in enumerate(line)
    }
    for line in lines:
        with dot.subgraph(graph_attr={"rank": "same"}) as level:
            for node in line:
                level.node(node)
    for upper, lower in pairwise(lines):
        for pair in zip(reversed(upper), lower, strict=False):
            dot.edge(*pair, style="invis", weight="100")
    return places


def _declare(
    dot: Any, group: Group, boxes: Mapping[str, dict[str, str]], numbers: Iterator[int]
) -> None:
    for node in group.nodes:
        dot.node(boxes[node.id]["id"], **boxes[node.id])
    for name, inner in group.groups.items():
        number = next(numbers)
        with dot.subgraph(name=f"cluster_{number}") as cluster:
            # The subgraph's name is drawn as a node, since edges avoid nodes but cross labels.
            cluster.node(f"t{number}", id=f"t{number}", **_title(shortened(name)))
            cluster.attr(label="")  # Otherwise it would inherit the picture's title.
            cluster.attr(style="rounded", color=EDGE_COLOUR, bgcolor="#8b94a314", margin="12")
            _declare(cluster, inner, boxes, numbers)


def _title(text: str) -> dict[str, str]:
    return {
        "label": _plain([text]),
        "class": "title",
        "shape": "none",
        "style": "",
        "margin": "0",
        "width": _inches(width_of(text, SMALL_SIZE)),
        "height": _inches(24),
        "labelloc": "t",
        "fontsize": str(SMALL_SIZE),
        "fontcolor": LABEL_COLOUR,
    }


def _box(node: Node, undrawn: Sequence[str], look: Look) -> dict[str, str]:
    role, title, notes = role_of(node), title_of(node), notes_of(node)
    if undrawn:
        more = f" and {len(undrawn) - 1} more" if len(undrawn) > 1 else ""
        notes.append(f"also → {undrawn[0]}{more}")
    terminal = role in ("start", "end", "any")
    size = SMALL_SIZE if terminal else NAME_SIZE
    widths = [width_of(title, size) + (0 if terminal else look.room)]
    widths += [width_of(note, SMALL_SIZE) for note in notes]
    colours = look.colours[role]
    note_colour = colours.text if terminal else NOTE_COLOUR
    box = {
        "label": _with_notes(title, notes, note_colour) if notes else _plain([title]),
        "class": role,
        "width": _inches(max(*widths, 24) + 20),
        "height": _inches((24 if terminal else 32) + (SMALL_SIZE + 2) * len(notes)),
        "fontsize": str(size),
        "fillcolor": colours.fill,
        "color": colours.line,
        "fontcolor": colours.text,
    }
    return {**box, "style": "rounded,filled,dashed"} if role in ("missing", "any") else box


def _inches(points: float) -> str:
    return f"{points / _POINTS_PER_INCH:.3f}"


def _plain(lines: Sequence[str]) -> str:
    """Join lines into a label, escaped so that Graphviz shows `&`, `<` and backslashes as text."""
    return "\\n".join(map(_escaped, lines))


def _escaped(text: str) -> str:
    return escape(text).replace("&#x27;", "'").replace("\\", "\\\\")


def _with_notes(title: str, notes: Sequence[str], colour: str) -> str:
    font = f'<font point-size="{SMALL_SIZE}" color="{escape(colour)}">'
    cells = [_escaped(title) or " ", *(f"{font}{_escaped(note)}</font>" for note in notes)]
    rows = "".join(f"<tr><td>{cell}</td></tr>" for cell in cells)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{rows}</table>>'
