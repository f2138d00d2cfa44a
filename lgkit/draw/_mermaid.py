"""Write a diagram as a Mermaid flowchart.

A node's name serves as its id only if Mermaid cannot mistake it for syntax; other nodes get a
numbered id. In labels, every character that could be syntax is written as a character code.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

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
_SYNTAX = re.compile(r"[!-+\--/:-@\[-^`{-~]|(?<![^\W_])_|_(?![^\W_])|(?<=direction)\s|^\s|\s$")
_CLASSES = {"step": "default", "start": "first", "end": "last", "missing": "missing"}


def to_mermaid(
    nodes: Mapping[str, Node],
    edges: Sequence[Edge],
    *,
    with_styles: bool,
    curve: str | None,
    styles: Mapping[Role, str],
    words_per_line: int,
    frontmatter: Mapping[str, Any],
) -> str:
    ids = {name: name if _is_safe(name) else f"node_{i}" for i, name in enumerate(nodes)}
    lines = [*_frontmatter(frontmatter, curve), "graph TD;"]
    numbers = count()
    lines += _declarations(grouped(nodes.values()), ids, numbers, "\t")
    for edge in edges:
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


def _is_safe(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not _RESERVED.fullmatch(name)


def _text(lines: Iterable[str]) -> str:
    return "<br>".join(_SYNTAX.sub(lambda match: f"#{ord(match[0])};", line) for line in lines)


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
        label = _text([title_of(node)]) or " "
        if notes := notes_of(node):
            label += f"<br><small>{_text(notes)}</small>"
        shape = '(["{}"])' if role_of(node) in ("start", "end") else '("{}")'
        yield indent + ids[node.id] + shape.format(label)
    for name, inner in group.groups.items():
        yield f'{indent}subgraph group_{next(numbers)} ["{_text([shortened(name)])}"]'
        yield from _declarations(inner, ids, numbers, indent + "\t")
        yield f"{indent}end"
