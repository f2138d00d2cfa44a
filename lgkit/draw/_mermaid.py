"""Write a diagram as a Mermaid flowchart.

A node's name serves as its id only if Mermaid cannot mistake it for syntax; other nodes get a
numbered id. In labels, every character that could be syntax is written as a character code.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import Any

from lgkit.draw._layout import PAGE_WIDTH, estimated_width, reads_across
from lgkit.draw._parts import (
    COLOURS,
    EDGE_COLOUR,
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
)

# Names that cannot be ids: Mermaid's keywords, the properties that every JavaScript object has,
# since Mermaid keeps its nodes in one, and the numbered ids that this module makes.
_RESERVED = re.compile(
    "end|graph|flowchart|subgraph|style|linkStyle|class|classDef|click|call|href|default|root"
    "|interpolate|accTitle|accDescr|swimlane|_self|_blank|_parent|_top|[ox]|.*direction"
    "|constructor|toString|toLocaleString|valueOf|hasOwnProperty|isPrototypeOf"
    r"|propertyIsEnumerable|__(?!start__|end__).*|(node|group)_\d+"
)
# What to escape in a label. Mermaid may read ASCII punctuation as its own syntax, as Markdown or as
# HTML, except for an underscore inside a word. It obeys "direction TB" even between quotes, so the
# space after that word is escaped too.
_SYNTAX = re.compile(
    r"[!-+\--/:-@\[-^`{-~\u2060]|(?<![^\W_])_|_(?![^\W_])|(?<=direction)\s|^\s|\s$"
)
# Mermaid 11 decodes the character codes, and then still reads `\n` as a line break, `$$` as maths
# and `fa:fa-` as an icon. It also uses "ﬂ°" and "¶ß" for codes of its own. Each is parted by a word
# joiner, which cannot be seen.
_READ_AFTER_DECODING = re.compile(
    r"(?<=\\)(?=n)|(?<=\$)(?=\$)|(?<=:)(?=fa-)|(?<=ﬂ)(?=°)|(?<=¶)(?=ß)"
)
_WIDER_BOXES = 25
"""How much more room than Graphviz Mermaid leaves beside a name, in points."""
_CLASSES = {"step": "default", "start": "first", "end": "last", "missing": "missing", "any": "any"}


def to_mermaid(
    nodes: Mapping[str, Node],
    edges: Mapping[int, Edge],
    *,
    with_styles: bool,
    curve: str | None,
    styles: Mapping[Role, str],
    words_per_line: int,
    frontmatter: Mapping[str, Any],
) -> str:
    ids = {name: name if _is_safe(name) else f"node_{i}" for i, name in enumerate(nodes)}
    lines = [
        *_frontmatter(frontmatter, curve),
        "graph LR;" if reads_across(nodes, edges) else "graph TD;",
    ]
    numbers = count()
    lines += _declarations(grouped(nodes.values()), ids, numbers, "\t")
    for edge in edges.values():
        label = _text(label_of(edge, words_per_line))
        arrow = ("-.->" if edge.conditional else "-->") + (f'|"{label}"|' if label else "")
        lines.append(f"\t{ids[edge.source]} {arrow} {ids[edge.target]};")
    if with_styles:
        for number in range(next(numbers)):
            lines.append(f"\tstyle group_{number} fill:none,stroke:{EDGE_COLOUR}")
        for role, (fill, line, text) in COLOURS.items():
            members = [ids[node.id] for node in nodes.values() if role_of(node) == role]
            if members:
                style = styles.get(role, f"fill:{fill},stroke:{line},color:{text}")
                lines.append(f"\tclassDef {_CLASSES[role]} {style}")
                if role != "step":
                    lines.append(f"\tclass {','.join(members)} {_CLASSES[role]}")
    return "\n".join(lines) + "\n"


def with_room(picture: str, nodes: Mapping[str, Node], edges: Mapping[int, Edge]) -> str:
    """Put a wide picture's Markdown or HTML in a box that scrolls, so that it stays readable."""
    width = estimated_width(nodes, edges, _WIDER_BOXES)
    if width <= PAGE_WIDTH:
        return picture
    box = f'<div style="overflow:auto"><div style="min-width:{width:.0f}px">'
    return f"{box}\n\n{picture}\n\n</div></div>"


def _is_safe(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not _RESERVED.fullmatch(name)


def _text(lines: Iterable[str]) -> str:
    parted = (_READ_AFTER_DECODING.sub("\u2060", line) for line in lines)
    return "<br>".join(_SYNTAX.sub(lambda match: f"#{ord(match[0])};", line) for line in parted)


def _frontmatter(given: Mapping[str, Any], curve: str | None) -> list[str]:
    settings = dict(given)
    if curve is not None:
        config = settings.get("config", {})
        settings["config"] = {
            **config,
            "flowchart": {**config.get("flowchart", {}), "curve": curve},
        }
    # The front matter is YAML, which accepts values written as JSON.
    lines = [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]
    return ["---", *lines, "---"] if lines else []


def _declarations(
    group: Group, ids: Mapping[str, str], numbers: Iterator[int], indent: str
) -> Iterator[str]:
    for node in group.nodes:
        # Some versions of Mermaid show any tag but <br> as text, so notes are not made smaller.
        label = _text([title_of(node), *notes_of(node)]) or " "
        shape = '(["{}"])' if role_of(node) in ("start", "end", "any") else '("{}")'
        yield indent + ids[node.id] + shape.format(label)
    for name, inner in group.groups.items():
        yield f'{indent}subgraph group_{next(numbers)} ["{_text([shortened(name)])}"]'
        yield from _declarations(inner, ids, numbers, indent + "\t")
        yield f"{indent}end"
