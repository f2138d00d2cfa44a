"""Name a place inside the state, such as `messages[2].content`, and read or replace it."""

import ast
import copy
import dataclasses
import re
from collections.abc import Iterable
from enum import Enum
from typing import Any, TypeAlias

from lgkit._introspect import fields, is_a
from lgkit._sameness import is_sequence as is_sequence
from lgkit._text import preview, suggest
from lgkit.types import Overwrite

Keys: TypeAlias = tuple[Any, ...]
"""A path as its keys and indexes: `("messages", 2, "content")`. The whole state is `()`."""


class _Absent(Enum):
    ABSENT = "absent"


ABSENT = _Absent.ABSENT
"""Stands for a value that is not there, since None is a value."""

WHOLE = "__root__"
"""The key under which the runtimes keep a state that is a single value."""

_WHOLE_STATE = "(state)"
_PLAIN_KEY = re.compile(r"""[^\s.\[\]"'()]+""")
_PART = re.compile(
    r"""\s*(?: \[ (?P<literal> (?: "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' | [^\]"'] )+ ) \]
             | (?:^|\.) (?P<name> [^.\[\]]+ ) )""",
    re.VERBOSE,
)


def is_overwrite(value: Any) -> bool:
    """Tell whether a value is an `Overwrite` of either runtime."""
    return isinstance(value, Overwrite) or is_a(value, "langgraph.types", "Overwrite")


def children(value: Any) -> Iterable[tuple[Any, Any]] | None:
    """Return the (key, child) pairs that a path can reach, or None for a leaf."""
    if is_sequence(value):
        return enumerate(value)
    named = fields(value)
    return None if named is None else named.items()


def format_path(keys: Keys) -> str:
    """Return the text for a path, as tables show it."""
    text = ""
    for key in keys:
        if isinstance(key, str) and _PLAIN_KEY.fullmatch(key) and key.isprintable():
            text += f".{key}" if text else key
        else:
            text += f"[{key!r}]" if type(key) in (str, int) else f"[{preview(key)}]"
    return text or _WHOLE_STATE


def parse_path(path: str | Keys) -> Keys:
    """Return the keys of a path that is given as text. Keys are returned as they are."""
    if isinstance(path, tuple):
        return path
    if not isinstance(path, str):
        raise TypeError(f"A path is text such as 'profile.city', not {preview(path)}.")
    text, keys, position = path.strip(), [], 0
    if text == _WHOLE_STATE:
        return ()
    try:
        while match := _PART.match(text, position):
            name, literal = match["name"], match["literal"]
            keys.append(name.strip() if name else ast.literal_eval(literal.strip()))
            position = match.end()
    except (SyntaxError, ValueError):
        position = -1
    if not keys or position != len(text):
        raise ValueError(
            f"{path!r} is not a path. Write n, profile.city or messages[2].content, "
            "and files['a.txt'] for a key that contains a dot."
        )
    return tuple(keys)


def child(value: Any, key: Any) -> Any:
    """Return the part of `value` at one key, or `ABSENT`."""
    if is_sequence(value):
        return value[key] if type(key) is int and -len(value) <= key < len(value) else ABSENT
    if is_a(value, "pandas", "DataFrame"):
        return value[key] if key in value.columns else ABSENT
    if is_a(value, "pandas", "Series"):
        return value.loc[key] if key in value.index else ABSENT
    return (fields(value) or {}).get(key, ABSENT)


def find(value: Any, keys: Keys) -> Any:
    """Return the part of `value` at a path, or `ABSENT`."""
    for key in keys:
        value = child(value, key)
    return value


def missing(root: Any, keys: Keys) -> ValueError:
    """Return the error for a path that `root` lacks, with what is there instead."""
    depth = next(n for n in range(len(keys)) if find(root, keys[: n + 1]) is ABSENT)
    holder = find(root, keys[:depth])
    where = format_path(keys[:depth]) if depth else "The state"
    if is_sequence(holder):
        hint = f"{where} has {len(holder)} items."
    elif (named := fields(holder)) is not None:
        hint = f"{where} has no {keys[depth]!r}. {suggest(keys[depth], named)}"
    else:
        hint = f"{where} is {preview(holder, 60)}."
    return ValueError(f"There is no path {format_path(keys)}. {hint}")


def replaced(root: Any, keys: Keys, new: Any) -> Any:
    """Return `root` with `new` at `keys`. What lies on the way is copied, never changed."""
    if not keys:
        return new
    holder, key = find(root, keys[:-1]), keys[-1]
    if holder is ABSENT or (child(holder, key) is ABSENT and not isinstance(holder, dict)):
        raise missing(root, keys)
    return replaced(root, keys[:-1], _with_child(holder, key, new))


def _with_child(holder: Any, key: Any, new: Any) -> Any:
    if is_a(holder, "pydantic.main", "BaseModel"):
        # Validating may rewrite the other fields, and it forgets private attributes.
        checked = type(holder).model_validate({**dict(holder), key: new}, by_name=True)
        return holder.model_copy(update={key: getattr(checked, key)})
    if isinstance(holder, tuple):
        if hasattr(holder, "_replace"):
            return holder._replace(**{key: new})
        return type(holder)(_with_child(list(holder), key, new))
    if is_a(holder, "pandas", "Series"):
        holder = holder.copy()
        holder.loc[key] = new
        return holder
    holder = copy.copy(holder)
    if dataclasses.is_dataclass(holder):
        object.__setattr__(holder, key, new)
    else:
        holder[key] = new
    return holder


def overlap(one: Keys, other: Keys) -> bool:
    """Tell whether one path lies inside the other."""
    shared = min(len(one), len(other))
    return one[:shared] == other[:shared]
