"""A diagram as Mermaid text."""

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

# Mermaid's keywords, and the properties of the JavaScript objects in which it keeps nodes.
_RESERVED = re.compile(
    "end|graph|flowchart|subgraph|style|linkStyle|class|classDef|click|call|href|default|root"
    "|interpolate|accTitle|accDescr|swimlane|_self|_blank|_parent|_top|[ox]|.*direction"
    "|constructor|toString|toLocaleString|valueOf|hasOwnProperty|isPrototypeOf"
    r"|propertyIsEnumerable|__(?!start__|end__).*|(node|group)_\d+"
)
# ASCII punctuation may be Mermaid, Markdown or HTML. An underscore inside a word is none of them,
# and "direction TB" is a statement even between quotes.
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
    # JSON is YAML.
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
