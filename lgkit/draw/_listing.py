"""Draw a diagram without Graphviz, as a column of boxes that each name where they lead.

The boxes have the attributes that `Diagram.draw_svg` describes, so they can be marked and clicked.
"""

from collections.abc import Mapping, Sequence
from html import escape

from lgkit._text import visible
from lgkit.draw._guesses import with_marks
from lgkit.draw._parts import (
    COLOURS,
    NAME_SIZE,
    SMALL_SIZE,
    Edge,
    Node,
    role_of,
    shortened,
    title_of,
    width_of,
)

_HEIGHT, _GAP = 40, 6
_LONGEST_NOTE = 50


def listing(nodes: Mapping[str, Node], edges: Sequence[Edge], room: float) -> str:
    marked, drawn = with_marks(nodes, edges)
    targets: dict[str, list[str]] = {name: [] for name in nodes}
    for edge in drawn.values():
        targets[edge.source].append(title_of(marked[edge.target]))
    notes = [
        shortened(f"→ {', '.join(to)}", _LONGEST_NOTE) if to else "" for to in targets.values()
    ]
    names = [title_of(node) for node in nodes.values()]
    right = round(max(width_of(text, NAME_SIZE) for text in names + notes) + room) + 20
    boxes = []
    for index, node in enumerate(nodes.values()):
        top, (fill, line, ink) = _GAP + index * (_HEIGHT + _GAP), COLOURS[role_of(node)]
        bottom, middle = top + _HEIGHT, (_GAP + right) / 2
        boxes.append(
            f'<g id="n{index}" class="node {role_of(node)}" data-name="{escape(visible(node.id))}">'
            f"<title>{escape(shortened(node.id))}</title>"
            f'<path fill="{fill}" stroke="{line}" '
            f'd="M{_GAP},{top} L{right},{top} {right},{bottom} {_GAP},{bottom} Z"/>'
            f'<text class="name" x="{middle}" y="{top + (18 if notes[index] else 24)}" '
            f'fill="{ink}" font-size="{NAME_SIZE}">{escape(names[index])}</text>'
            f'<text class="note" x="{middle}" y="{top + 33}" '
            f'fill="{ink}" font-size="{SMALL_SIZE}">{escape(notes[index])}</text></g>'
        )
    size = f"{right + _GAP} {_GAP + len(nodes) * (_HEIGHT + _GAP)}"
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {size}" text-anchor="middle" '
        f'font-family="sans-serif">{"".join(boxes)}</svg>'
    )
