"""`Diagram`: a graph's nodes and edges as plain data, with a method for each kind of picture.

The methods read their arguments and choose a format. `_dot` and `_mermaid` write the text, and
`_render` has Graphviz turn DOT text into an image.
"""

import json
import os
import re
import sys
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from lgkit import _files
from lgkit._introspect import kernel_shell
from lgkit._text import preview, suggest
from lgkit.constants import END, START
from lgkit.draw._dot import Look, to_dot
from lgkit.draw._guesses import with_marks
from lgkit.draw._image import image
from lgkit.draw._mermaid import to_mermaid, with_room
from lgkit.draw._parts import COLOURS, Colours, Edge, GuessedEdge, Node, Role, label_of, shortened
from lgkit.draw._render import GraphvizMissingError, annotated, render

_VIEWS = ("graphviz", "mermaid")
_LONGEST_ALT_TEXT = 1000
_PIXELS_PER_POINT = 4 / 3


@dataclass(repr=False)
class Diagram:
    """A graph's nodes and edges, as `get_graph()` returns them. It displays as a picture.

    Attributes:
        nodes: Each `Node` by its id. `START` and `END` are nodes too.
        edges: The `Edge`s between those ids.
    """

    nodes: dict[str, Node] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)

    @classmethod
    def of(cls, drawable: Any) -> "Diagram":
        """Return a `Diagram` of any result of `get_graph()`, such as LangGraph's, to draw here.

        Args:
            drawable: An object with `nodes` and `edges`. A `Diagram` is returned as it is.
        """
        if isinstance(drawable, Diagram):
            return drawable
        return cls(
            {key: Node(key, n.name, n.data, n.metadata) for key, n in drawable.nodes.items()},
            [Edge(e.source, e.target, e.data, e.conditional) for e in drawable.edges],
        )

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Diagram":
        """Rebuild a diagram from JSON data. It draws the same, and holds no functions.

        Args:
            data: What `to_json` returned.
        """
        nodes = {
            node["id"]: Node(
                node["id"],
                node.get("data", {}).get("name", node["id"]),
                metadata=node.get("metadata"),
                description=node.get("description"),
                missing=node.get("missing", False),
            )
            for node in data["nodes"]
        }
        return cls(nodes, [_edge_from_json(**edge) for edge in data["edges"]])

    def to_json(self) -> dict[str, list[dict[str, Any]]]:
        """Return plain dicts and lists. Metadata that JSON cannot hold becomes text."""
        nodes = [
            {"id": node.id, "type": "runnable", "data": {"name": node.name}}
            | _given(metadata=node.metadata, description=node.description, missing=node.missing)
            for node in self.nodes.values()
        ]
        edges = [_given(**e._asdict(), guessed=isinstance(e, GuessedEdge)) for e in self.edges]
        text = json.dumps({"nodes": nodes, "edges": edges}, default=preview, skipkeys=True)
        plain: dict[str, list[dict[str, Any]]] = json.loads(text)
        return plain

    def first_node(self) -> Node | None:
        """Return the node `START`, or once that is trimmed, the node that it led to."""
        return self.nodes.get(START) or self._only_node_without("target")

    def last_node(self) -> Node | None:
        """Return the node `END`, or else the only node with no way out. There may be neither."""
        return self.nodes.get(END) or self._only_node_without("source")

    def _only_node_without(self, side: str) -> Node | None:
        found = self.nodes.keys() - {getattr(edge, side) for edge in self.edges}
        return self.nodes[found.pop()] if len(found) == 1 else None

    def trim_first_node(self) -> None:
        """Drop `START` if it merely leads to one node, which nothing else leads to."""
        self._trim(START)

    def trim_last_node(self) -> None:
        """Drop `END` if only one node leads to it, which leads nowhere else."""
        self._trim(END)

    def _trim(self, terminal: str) -> str:
        """Return the node that outer edges should attach to: the neighbour, or else `terminal`."""
        near, far = ("source", "target") if terminal == START else ("target", "source")
        touching = [edge for edge in self.edges if getattr(edge, near) == terminal]
        if len(touching) != 1:
            return terminal
        neighbour: str = getattr(touching[0], far)
        if neighbour in (START, END) or sum(getattr(e, far) == neighbour for e in self.edges) > 1:
            return terminal
        self.edges.remove(touching[0])
        del self.nodes[terminal]
        return neighbour

    def draw_mermaid(
        self,
        *,
        with_styles: bool = True,
        curve_style: Any = None,
        node_colors: Any = None,
        wrap_label_n_words: int = 9,
        frontmatter_config: Mapping[str, Any] | None = None,
    ) -> str:
        """Return the diagram as the text of a Mermaid flowchart.

        Args:
            with_styles: If False, the colours are left out.
            curve_style: The shape of the edges: a LangChain `CurveStyle`, or Mermaid's name for
                one, such as "linear". By default, Mermaid chooses.
            node_colors: A LangChain `NodeStyles`. Its `first` is for `START`, its `last` for `END`
                and its `default` for the others. Each is a colour, or CSS such as "fill:#fee".
            wrap_label_n_words: The most words on one line of an edge's label.
            frontmatter_config: Mermaid's settings, such as `{"title": "Refunds"}`, to put at the
                top.
        """
        return to_mermaid(
            *with_marks(self.nodes, self.edges),
            with_styles=with_styles,
            curve=getattr(curve_style, "value", curve_style),
            styles=_styles(node_colors),
            words_per_line=wrap_label_n_words,
            frontmatter=frontmatter_config or {},
        )

    def draw_dot(self) -> str:
        """Return Graphviz's DOT text."""
        return to_dot(*with_marks(self.nodes, self.edges), Look(every_edge=True))

    def draw_svg(self, *, room: float = 0) -> str:
        """Return the text of an `<svg>` element, laid out by Graphviz.

        The i-th node is `<g id="n{i}" class="node step" data-name>`, with `start`, `end` or
        `missing` in place of `step`. The i-th edge is `<g id="e{i}" class="edge" data-source
        data-target>`, with the class `conditional` if it is dashed. In a huge graph the longest
        edges are left out, and named in their source nodes. An "any node" mark has the class `any`,
        and its edge has the id of the first edge that it stands for.

        Args:
            room: Extra width, in points, beside each node's name, for marks that you draw there.
        """
        nodes, edges = with_marks(self.nodes, self.edges)
        return annotated(render(to_dot(nodes, edges, Look(room=room)), "svg"), nodes, edges)

    def draw_png(
        self,
        output_file_path: str | os.PathLike[str] | None = None,
        fontname: str | None = None,
        labels: Mapping[str, Mapping[str, str]] | None = None,
    ) -> bytes | None:
        """Return the bytes of a PNG drawn by Graphviz, or write them to a file and return None.

        Args:
            output_file_path: The file to write. One that exists is replaced.
            fontname: The name of an installed font, for all the text.
            labels: Other texts to show, as `{"nodes": {id: text}, "edges": {label: text}}`.
        """
        names, words = (labels or {}).get("nodes", {}), (labels or {}).get("edges", {})
        renamed = Diagram(
            {key: n._replace(name=names.get(key, n.name)) for key, n in self.nodes.items()},
            [edge._replace(data=words.get(edge.data, edge.data)) for edge in self.edges],
        )
        png = renamed._png(Look(background="white", font=fontname or Look.font), output_file_path)
        return png if output_file_path is None else None

    def draw_mermaid_png(
        self,
        *,
        curve_style: Any = None,
        node_colors: Any = None,
        wrap_label_n_words: int = 9,
        output_file_path: str | os.PathLike[str] | None = None,
        draw_method: Any = None,
        background_color: str | None = "white",
        padding: int = 10,
        max_retries: int = 1,
        retry_delay: float = 1.0,
        frontmatter_config: Mapping[str, Any] | None = None,
        base_url: str | None = None,
        proxies: Mapping[str, str] | None = None,
    ) -> bytes:
        """Return the bytes of a PNG. Graphviz draws it here, in spite of the method's name.

        LangGraph's method of this name sends the graph to Mermaid's web service. The arguments that
        say how to reach that service are accepted, so that the same call works.

        Args:
            curve_style: A LangChain `CurveStyle`, or its name. The "linear" and "step" styles give
                straight lines, and any other gives curves.
            node_colors: A LangChain `NodeStyles`, as for `draw_mermaid`. Of its CSS, "fill",
                "stroke" and "color" are used.
            wrap_label_n_words: The most words on one line of an edge's label.
            output_file_path: A file to write the PNG to as well. One that exists is replaced.
            draw_method: Not used.
            background_color: A colour's name or code, or None for a transparent background.
            padding: The margin around the picture, in points.
            max_retries: Not used.
            retry_delay: Not used.
            frontmatter_config: Its "title" is written above the picture. Any other setting is
                ignored, with a warning.
            base_url: Not used.
            proxies: Not used.
        """
        settings = dict(frontmatter_config or {})
        title = str(settings.pop("title", ""))
        if settings:
            warnings.warn(
                "This PNG is drawn by Graphviz, which takes only 'title' from frontmatter_config. "
                "Pass Mermaid's own settings to draw_mermaid().",
                stacklevel=2,
            )
        curve = getattr(curve_style, "value", curve_style)
        look = Look(
            background=background_color or "transparent",
            padding=padding,
            splines="polyline" if str(curve).startswith(("linear", "step")) else "spline",
            title=title,
            words_per_line=wrap_label_n_words,
            colours=COLOURS | {r: _colours(css) for r, css in _styles(node_colors).items()},
        )
        return self._png(look, output_file_path)

    def _png(self, look: Look, path: str | os.PathLike[str] | None) -> bytes:
        png = render(to_dot(*with_marks(self.nodes, self.edges), look), "png")
        if path is not None:
            _files.write(path, png)
        return png

    def draw_ascii(self) -> str:
        """Return one line for each edge, and for each node that has none."""
        lines = []
        for edge in self.edges:
            label = "".join(f"[{line}]" for line in label_of(edge, sys.maxsize))
            arrow = f"..{label}..>" if edge.conditional else f"--{label}-->"
            lines.append(f"{shortened(edge.source)} {arrow} {shortened(edge.target)}")
        joined = {name for edge in self.edges for name in (edge.source, edge.target)}
        return "\n".join(lines + [shortened(name) for name in self.nodes if name not in joined])

    def print_ascii(self) -> None:
        """Print the text that `draw_ascii` returns."""
        print(self.draw_ascii())

    def show(self, view: Literal["graphviz", "mermaid"] = "graphviz") -> None:
        """Display the picture in a notebook. Anywhere else, print its DOT or Mermaid text.

        Args:
            view: "graphviz" or "mermaid": which draws it. Without Graphviz, Mermaid does.
        """
        if view not in _VIEWS:
            raise ValueError(f"There is no view called {view!r}. {suggest(view, _VIEWS)}")
        bundle = self._mermaid_bundle if view == "mermaid" else self._repr_mimebundle_
        if marimo := _running_marimo():
            marimo.output.append(marimo.Html(bundle()["text/html"]))
        elif kernel_shell() is None:
            print(self.draw_mermaid() if view == "mermaid" else self.draw_dot())
        else:
            from IPython.display import display

            display(bundle(), raw=True)  # type: ignore[no-untyped-call]

    def __repr__(self) -> str:
        return f"<Diagram: {len(self.nodes)} nodes, {len(self.edges)} edges>"

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        try:
            svg = self.draw_svg()
        except GraphvizMissingError:
            return self._mermaid_bundle()
        words = self.draw_ascii()[:_LONGEST_ALT_TEXT].replace("\n", "; ")
        html = image(svg, words, _PIXELS_PER_POINT)
        return {"text/html": html, "image/svg+xml": svg, "text/plain": repr(self)}

    def _mermaid_bundle(self) -> dict[str, str]:
        text, drawn = self.draw_mermaid(), with_marks(self.nodes, self.edges)
        if marimo := _running_marimo():
            kind, picture = "text/html", marimo.mermaid(text).text
        else:
            # Notebook 7 draws Mermaid in a Markdown code block, but not as text/vnd.mermaid.
            kind, picture = "text/markdown", f"```mermaid\n{text}```"
        return {kind: with_room(picture, *drawn), "text/plain": repr(self)}


def _running_marimo() -> Any:
    """Return the `marimo` module if this is one of its notebooks, and otherwise None."""
    marimo = sys.modules.get("marimo")
    return marimo if marimo and marimo.running_in_notebook() else None


def _edge_from_json(guessed: bool = False, **fields: Any) -> Edge:
    return (GuessedEdge if guessed else Edge)(**fields)


def _given(**fields: Any) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None and value is not False}


def _styles(node_colors: Any) -> dict[Role, str]:
    if node_colors is None:
        return {}
    styles: dict[Role, str] = {
        "step": node_colors.default,
        "start": node_colors.first,
        "end": node_colors.last,
    }
    # Programs written for LangGraph also give a plain colour, such as "#ffdfba", in place of CSS.
    return {role: css if ":" in css else f"fill:{css}" for role, css in styles.items()}


def _colours(css: str) -> Colours:
    given, usual = dict(re.findall(r"([\w-]+)\s*:\s*([^,;\s]+)", css)), COLOURS["end"]
    return Colours(
        given.get("fill", usual.fill),
        given.get("stroke", usual.line),
        given.get("color", usual.text),
    )
