"""Have Graphviz turn DOT text into an image, and mark an SVG's parts with the names they stand for.

The `pygraphviz` package is used if it is installed, and otherwise Graphviz's `dot` program.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from xml.etree import ElementTree

from lgkit import _forks
from lgkit._text import visible
from lgkit.draw._parts import AnyNode, Edge, Node, title_of

_SVG = "http://www.w3.org/2000/svg"
_LONGEST_TOOLTIP = 500
_ABOUT_ANY_NODE = "the target is computed at run time. A path map or destinations would name it."
_graphviz_lock = _forks.lock()


class GraphvizMissingError(ImportError):
    """Neither `pygraphviz` nor the `dot` program is installed."""


def render(dot: str, image_format: str) -> bytes:
    try:
        import pygraphviz
    except ImportError:
        return _render_with_program(dot, image_format)
    with _graphviz_lock, _without_font_warnings():
        return bytes(pygraphviz.AGraph(string=dot).draw(format=image_format, prog="dot"))


def _render_with_program(dot: str, image_format: str) -> bytes:
    import graphviz

    try:
        return bytes(graphviz.pipe("dot", image_format, dot.encode(), quiet=True))
    except graphviz.ExecutableNotFound:
        raise GraphvizMissingError(
            "Drawing SVG or PNG needs Graphviz. Run `pip install 'pygraphviz>=2'`, or put "
            "Graphviz's `dot` program on PATH. show('mermaid') and draw_mermaid() need neither."
        ) from None


@contextmanager
def _without_font_warnings() -> Iterator[None]:
    """Silence the process's standard error while Graphviz draws.

    The Fontconfig library inside `pygraphviz` warns about system files that are newer than it is.
    It writes to file descriptor 2, so replacing `sys.stderr` would not catch that.
    """
    with open(os.devnull, "wb") as null:
        saved = os.dup(2)
        os.dup2(null.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def annotated(svg: bytes, nodes: Mapping[str, Node], edges: Mapping[int, Edge]) -> str:
    """Return Graphviz's SVG with the attributes that `Diagram.draw_svg` describes, and tooltips."""
    root = ElementTree.fromstring(svg)
    for element in root.iter():
        element.tag = element.tag.removeprefix(f"{{{_SVG}}}")
    root.set("xmlns", _SVG)
    groups = {group.get("id"): group for group in root.iter("g")}
    for group in groups.values():
        # Graphviz titles each part with its internal id, which a browser would show on hover.
        for title in group.findall("title"):
            group.remove(title)
        if group.get("class") == "node title":
            group.set("class", "title")
    for index, node in enumerate(nodes.values()):
        _annotate_node(groups[f"n{index}"], node)
    for index, edge in edges.items():
        if (arrow := groups.get(f"e{index}")) is not None:
            arrow.set("data-source", visible(edge.source))
            arrow.set("data-target", _name(nodes[edge.target]))
    return ElementTree.tostring(root, encoding="unicode")


def _name(node: Node) -> str:
    return title_of(node) if isinstance(node, AnyNode) else visible(node.id)


def _annotate_node(group: ElementTree.Element, node: Node) -> None:
    group.set("data-name", _name(node))
    about = _ABOUT_ANY_NODE if isinstance(node, AnyNode) else node.description
    tooltip = f"{_name(node)}: {about}" if about else _name(node)
    ElementTree.SubElement(group, "title").text = visible(tooltip[:_LONGEST_TOOLTIP])
    # Graphviz anchors the text of a label with notes at its left end. In a browser with other fonts
    # it would then be off centre, so each line is anchored at the middle of the box.
    outline = next(group.iter("path")).attrib["d"]
    across = [float(x) for x in re.findall(r"(-?[\d.]+),", outline)]
    for line, text in enumerate(group.iter("text")):
        text.set("x", f"{(min(across) + max(across)) / 2:.2f}")
        text.set("text-anchor", "middle")
        text.set("class", "note" if line else "name")
