"""The texts that a field path picks out of a value, to be embedded."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

_STEP = re.compile(r"\{.*\}|\[[^\]]*\]|[^.\[{]+")
_SEPARATING_COMMA = re.compile(r",(?![^{]*\})")


def get_text_at_path(obj: Any, path: str) -> list[str]:
    """Return the texts that a path picks out of a value. A dict or a list becomes JSON text.

    Args:
        obj: The value, usually a dict.
        path: "a.b" is a nested key, "a[0]" one item of a list, "a[*].b" a key of every item, "a.*"
            every value of a dict, "{a,b.c}" several paths, and "$" all of `obj`. A path that leads
            nowhere, or to None, gives no text.
    """
    found = [obj] if path == "$" else _follow(obj, path)
    return [_text(value) for value in found if value is not None]


def _follow(value: Any, path: str) -> list[Any]:
    found = [value]
    for step in _STEP.findall(path):
        found = [child for parent in found for child in _children(parent, step)]
    return found


def _children(parent: Any, step: str) -> Iterator[Any]:
    if step.startswith("{"):
        for path in _SEPARATING_COMMA.split(step[1:-1]):
            yield from _follow(parent, path.strip())
    elif isinstance(parent, Mapping):
        if step == "*":
            yield from parent.values()
        elif step in parent:
            yield parent[step]
    elif isinstance(parent, list | tuple):
        if step in ("*", "[*]"):
            yield from parent
        elif re.fullmatch(r"\[-?\d+\]", step) and -len(parent) <= int(step[1:-1]) < len(parent):
            yield parent[int(step[1:-1])]


def _text(value: Any) -> str:
    import json

    if isinstance(value, dict | list | tuple):
        return json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)
    return str(value)
