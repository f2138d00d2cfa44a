"""The graph, laid out once, and the marks that show where a run has got to."""

import re
from collections import Counter
from xml.etree import ElementTree

from lgkit.debugger._view import Past, View
from lgkit.draw import Diagram
from lgkit.draw._guesses import stand_ins
from lgkit.draw._listing import listing
from lgkit.draw._render import GraphvizMissingError
from lgkit.widgets._json import Json, record
from lgkit.widgets._middleware import with_short_names
from lgkit.widgets._words import failure, line

_ROOM_FOR_MARKS = 40
_MOST_COUNTED = 999
_SVG = "{http://www.w3.org/2000/svg}"

# An image takes no style sheet from the page, so these suit a light and a dark one alike.
_PAINTED_COLOURS = {
    "": ("#f4f6f8", "#a9b1bf", "#1f2430"),
    "visited": ("#e3ecfd", "#8fb0ee", "#1f2430"),
    "ran": ("#2b63dc", "#2b63dc", "#ffffff"),
    "asking": ("#fff4e0", "#e59a12", "#1f2430"),
    "failed": ("#ffe3e1", "#d92d2d", "#1f2430"),
}
_PAINTED_ACCENT = "#3f78f0"
_PAINTED_STOP = "#e03131"


class Picture:
    """One diagram as SVG. It is sent once, and after that only its marks change.

    Attributes:
        diagram: What was drawn.
        names: Each node's name, by the id of its group in the SVG.
        part: What the browser gets: the `svg`, or else the `problem` that kept it from being drawn.
    """

    def __init__(self, diagram: Diagram) -> None:
        self.diagram = diagram
        self.names = {f"n{index}": name for index, name in enumerate(diagram.nodes)}
        drawn_as = stand_ins(diagram.edges)
        self._edges = {
            (edge.source, edge.target): f"e{drawn_as.get(index, index)}"
            for index, edge in enumerate(diagram.edges)
        }
        self._corners: dict[str, list[float]] = {}
        self.part: Json = {"problem": "This run was stored without its graph's picture."}
        if diagram.nodes:
            try:
                self.part = {"svg": _drawn(with_short_names(diagram))}
            except Exception as error:
                self.part = {"problem": f"The graph could not be drawn. {failure(error)}"}

    def marks(self, view: View, past: Past) -> Json:
        """Return, by SVG id, the kinds of mark and what to write around a node's name."""
        if "svg" not in self.part:
            return {}
        visits, taken = past.visits, past.edges
        failed, asking, finished = map(set, view.standing)
        ran, due = {*view.entry.nodes, *finished}, set(view.next)
        visits = visits + Counter(view.standing.finished)
        marks: Json = {key: {"kinds": "taken"} for e, key in self._edges.items() if e in taken}
        for key, name in self.names.items():
            kinds, before, after = [], None, None
            if count := visits.get(name):
                kinds.append("visited")
                after = f" ×{count}" if count <= _MOST_COUNTED else f" ×{count // 1000}k"
            if name in ran:
                kinds, before = [*kinds, "ran"], "✓ "
            if name in due and view.status == "running":
                kinds, before = [*kinds, "next", "running"], "▸ "
            elif name in failed:
                kinds, before = [*kinds, "next", "failed"], "✗ "
            elif name in asking:
                kinds, before = [*kinds, "next", "asking"], "? "
            elif name in due:
                kinds, before = [*kinds, "next"], "▸ "
            if name in view.breakpoints:
                marks[key] = record(
                    stop=self._corner(key),
                    plain=name in view.plain_breakpoints or None,
                    conditions=[line(text) for at, text in view.conditions if at == name] or None,
                )
            if kinds or key in marks:
                marks.setdefault(key, {}).update(
                    record(kinds=" ".join(kinds), before=before, after=after)
                )
        return marks

    def _corner(self, key: str) -> list[float]:
        """Return the point near a node's top left corner where its breakpoint is drawn."""
        if not self._corners:
            for group in ElementTree.fromstring(self.part["svg"]).iter(f"{_SVG}g"):
                if group.get("id") in self.names:
                    outline = next(group.iter(f"{_SVG}path")).attrib["d"]
                    numbers = [float(number) for number in re.findall(r"-?[\d.]+", outline)]
                    corner = [min(numbers[::2]) + 3, min(numbers[1::2]) + 3]
                    self._corners[group.attrib["id"]] = corner
        return self._corners[key]

    def painted(self, marks: Json) -> str:
        """Return the SVG with `marks` painted in, for a page that runs no script."""
        root = ElementTree.fromstring(self.part["svg"].replace(f' xmlns="{_SVG[1:-1]}"', "", 1))
        for group in root.iter("g"):
            mark = marks.get(group.get("id"), {})
            if "step" in group.get("class", "").split():
                _paint_node(group, mark)
            elif mark.get("kinds") == "taken":
                for shape in group.findall("path"):
                    shape.attrib |= {"stroke": _PAINTED_ACCENT, "stroke-width": "2"}
                for shape in group.findall("polygon"):
                    shape.attrib |= {"stroke": _PAINTED_ACCENT, "fill": _PAINTED_ACCENT}
        root.set("xmlns", _SVG[1:-1])
        return ElementTree.tostring(root, encoding="unicode")


def _drawn(diagram: Diagram) -> str:
    try:
        return diagram.draw_svg(room=_ROOM_FOR_MARKS)
    except GraphvizMissingError:  # Mermaid's picture could be neither marked nor clicked.
        return listing(diagram.nodes, diagram.edges, _ROOM_FOR_MARKS)


def _paint_node(group: ElementTree.Element, mark: Json) -> None:
    kinds = ["", *mark.get("kinds", "").split()]
    fill, outline, ink = [_PAINTED_COLOURS[kind] for kind in kinds if kind in _PAINTED_COLOURS][-1]
    box = next(group.iter("path"))
    box.attrib |= {"fill": fill, "stroke": _PAINTED_ACCENT if kinds[-1] == "next" else outline}
    box.set("stroke-width", "2.2" if "next" in kinds else "1")
    for text in group.iter("text"):
        text.set("fill", ink)
        if text.get("class") == "name":
            text.text = mark.get("before", "") + (text.text or "") + mark.get("after", "")
    if "stop" in mark:
        across, down = map(str, mark["stop"])
        ElementTree.SubElement(group, "circle", cx=across, cy=down, r="5.5", fill=_PAINTED_STOP)
