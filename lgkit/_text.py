"""Text for people to read: hints in errors, previews of values, and a snapshot's HTML table.

A *preview* is one line that stands for a value. It reads only as much of the value as it shows, so
its cost does not grow with the value, and it never raises.

A user's text stays text: control characters are spelled out, HTML is escaped, and MathJax is told
to keep off. This module knows nothing of graphs, threads or the debugger.
"""

import re
import sys
from collections import UserDict, UserList, deque
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from itertools import islice
from types import MappingProxyType
from typing import Any

from lgkit._introspect import is_a, is_message, shown_fields

NO_MATH = "tex2jax_ignore mathjax_ignore"
"""The CSS classes of an element that MathJax must leave alone."""

MIDDLEWARE_HOOK = re.compile(r"(.+)\.((?:before|after)_(?:agent|model))")
"""The name of a node that `create_agent` makes of a middleware's hook."""

_MOST_LISTED = 20


def nearest(name: object, choices: Iterable[object]) -> str | None:
    """Return the choice that `name` is most likely a misspelling of, if any is close."""
    from difflib import get_close_matches

    by_folded = {str(choice).casefold(): str(choice) for choice in choices}
    matches = get_close_matches(str(name).strip().casefold(), by_folded, n=1, cutoff=0.5)
    return by_folded[matches[0]] if matches else None


def listed(names: Iterable[object]) -> str:
    """Return names in quotes, with commas between. A long list is cut short."""
    shown = [repr(name) for name in names]
    hidden = len(shown) - _MOST_LISTED
    return ", ".join(shown[:_MOST_LISTED]) + (f" and {hidden} more" if hidden > 0 else "")


def suggest(name: object, choices: Iterable[object]) -> str:
    """Return the sentences that end an error about `name`: the nearest choice, and all of them."""
    choices = list(choices)
    if not choices:
        return "There is nothing to choose from yet."
    match = nearest(name, choices)
    if (word := str(name).strip("_ ").upper()) in (
        "END",
        "START",
    ) and f"__{word.lower()}__" in choices:
        return f"Use the constant {word} from lgkit.graph, without quotes."
    return (f"Did you mean {match!r}? " if match else "") + f"The choices are {listed(choices)}."


_DEEPEST = 20
_LARGEST_REPR_BYTES = 20_000
_LONGEST_INT_BITS = 4_000
_MOST_KEYS = 100
_MOST_MESSAGES = 20
_CELL_LIMIT = 300
_OPENED_LIMIT = 3_000
# Control characters, line separators, direction overrides and lone surrogates.
_INVISIBLE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
_BRACKETS: dict[type, tuple[str, str]] = {list: ("[", "]"), tuple: ("(", ")"), set: ("{", "}")}


def preview(value: Any, limit: int = 120) -> str:
    """Return one line of at most `limit` characters. Only what is shown of `value` is read."""
    text = ""
    for piece in _Writer(max(limit, 1)).write(value):
        text += visible(piece[: limit + 1])
        if len(text) > limit:
            return text[: limit - 1] + "…" if limit > 0 else ""
    return text


def short_name(node: str) -> str:
    """Return `PII[email]` for `PIIMiddleware[email].after_model`, and other names as they are."""
    hook = MIDDLEWARE_HOOK.fullmatch(node)
    return (hook[1].replace("Middleware", "").lstrip("_") or hook[1]) if hook else node


def visible(text: str) -> str:
    """Spell out the characters that would break a line, a page or an encoder."""
    return re.sub(_INVISIBLE, lambda match: ascii(match[0])[1:-1], text)


def _holds_much(value: Any) -> bool:
    """Tell whether an object's own `repr` might have to walk through a large attribute."""
    for item in islice(getattr(value, "__dict__", {}).values(), _MOST_KEYS):
        plain = isinstance(item, str | bytes | bytearray | list | tuple | set | dict | deque)
        if plain and sys.getsizeof(item) > _LARGEST_REPR_BYTES:
            return True
    return False


class _Writer:
    """Yields a value's text piece by piece, so that the reader can stop at any point."""

    def __init__(self, limit: int) -> None:
        self._room = limit + 1
        self._open: list[int] = []

    def write(self, value: Any) -> Iterator[str]:
        if id(value) in self._open or len(self._open) >= _DEEPEST:
            yield "…"
            return
        self._open.append(id(value))
        try:
            yield from self._pieces(value)
        except Exception as error:
            yield f"<{type(value).__name__}: showing it raised {type(error).__name__}>"
        self._open.pop()

    def _pieces(self, value: Any) -> Iterable[str]:
        name = type(value).__name__
        if isinstance(value, Enum):
            return [f"{name}.{value.name}"]
        if isinstance(value, str):
            return ['"' + value[: self._room].replace("\\", "\\\\").replace('"', '\\"') + '"']
        if isinstance(value, bytes | bytearray):
            return [repr(value[: self._room])]
        if isinstance(value, int) and value.bit_length() > _LONGEST_INT_BITS:
            return [f"<int of {value.bit_length():,} bits>"]
        if is_message(value):
            return self._message(value)
        if is_a(value, "pandas", "DataFrame"):
            rows, columns = value.shape
            return self._items(f"DataFrame({rows:,} × {columns:,}: ", value.columns, ")")
        if is_a(value, "pandas", "Series") or is_a(value, "pandas", "Index"):
            return self._items(f"{name}({len(value):,} × {value.dtype}: ", value, ")")
        if is_a(value, "numpy", "ndarray"):
            shape = " × ".join(f"{length:,}" for length in value.shape) or "scalar"
            return self._items(f"array({shape} {value.dtype}: ", value.flat, ")")
        if is_a(value, "numpy", "number") or is_a(value, "numpy", "bool_"):
            return [str(value)]
        if (fields := shown_fields(value)) is not None:
            return self._record(name, fields)
        if isinstance(value, BaseException) and value.args:
            return self._items(f"{name}(", value.args, ")")
        if type(value) is tuple and len(value) == 1:
            return self._items("(", value, ",)")
        if isinstance(value, dict | UserDict | MappingProxyType):
            return self._mapping(value)
        if isinstance(value, list | tuple | set | frozenset | deque | UserList) and value:
            opening, closing = _BRACKETS.get(type(value), (f"{name}([", "])"))
            return self._items(opening, value, closing)
        if _holds_much(value):
            return [f"<{name}, too large to show>"]
        return [re.sub(r"\s*\n\s*", " ", repr(value)[: 4 * self._room])]

    def _items(self, opening: str, items: Iterable[Any], closing: str) -> Iterator[str]:
        yield opening
        for index, item in enumerate(items):
            yield ", " if index else ""
            yield from self.write(item)
        yield closing

    def _mapping(self, mapping: Mapping[Any, Any]) -> Iterator[str]:
        plain = type(mapping) is dict
        yield "{" if plain else type(mapping).__name__ + "({"
        for index, (key, item) in enumerate(mapping.items()):
            yield ", " if index else ""
            yield from self.write(key)
            yield ": "
            yield from self.write(item)
        yield "}" if plain else "})"

    def _record(self, name: str, fields: Iterable[tuple[str, Any]]) -> Iterator[str]:
        yield f"{name}("
        for index, (field, item) in enumerate(fields):
            yield f", {field}=" if index else f"{field}="
            yield from self.write(item)
        yield ")"

    def _message(self, message: Any) -> Iterator[str]:
        role = getattr(message, "role", None) or message.type.removesuffix("MessageChunk").lower()
        yield f"remove: {message.id}" if role == "remove" else f"{role}:"
        blocks = [message.content] if isinstance(message.content, str) else message.content
        for block in islice(blocks, self._room):
            text = block if isinstance(block, str) else block.get("text", f"[{block.get('type')}]")
            if text:
                yield " " + text[: self._room]
        for call in getattr(message, "tool_calls", ()):
            yield " → "
            yield from self._record(call["name"], call["args"].items())


def html_block(html: str) -> str:
    """Wrap HTML that holds a user's text, so that MathJax reads no formula in "$5 or $6"."""
    return f'<div class="{NO_MATH}">{html}</div>'


def snapshot_html(snapshot: Any) -> str:
    """Return a snapshot as a table. It sets no colour, so it suits any theme, trusted or not."""
    step = (snapshot.metadata or {}).get("step")
    if snapshot.metadata is None and not snapshot.values:
        title = "Nothing is saved for this thread or checkpoint"
    else:
        due = ", ".join(islice(snapshot.next, _MOST_KEYS))
        title = f"Step {step} · " + (f"next: {due}" if due else "done")
    values = snapshot.values if isinstance(snapshot.values, Mapping) else {"": snapshot.values}
    rows = [_row(str(key), _cell(value)) for key, value in islice(values.items(), _MOST_KEYS)]
    if len(values) > _MOST_KEYS:
        rows.append(_row("…", f"and {len(values) - _MOST_KEYS:,} more keys"))
    for task in islice(snapshot.tasks, _MOST_KEYS):
        rows += [_row(f"? {task.name} asks", _cell(asked.value)) for asked in task.interrupts]
        if task.error is not None:
            error = task.error if isinstance(task.error, str) else preview(task.error, _CELL_LIMIT)
            rows.append(_row(f"✗ {task.name} failed", _text(error[:_OPENED_LIMIT])))
    return html_block(
        f'<div style="margin-bottom:4px"><b>{_text(title)}</b></div>'
        f'<table style="margin-left:0;table-layout:auto">{"".join(rows)}</table>'
    )


def _text(text: str) -> str:
    from html import escape

    return escape(visible(text))


def _row(heading: str, cell: str) -> str:
    style = "text-align:left;vertical-align:top"
    return (
        f'<tr><th style="{style};white-space:nowrap">{_text(heading)}</th>'
        f'<td style="{style};overflow-wrap:anywhere">{cell}</td></tr>'
    )


def _cell(value: Any) -> str:
    if not (isinstance(value, list) and value and is_message(value[-1])):
        return _line(value)
    hidden = len(value) - _MOST_MESSAGES
    earlier = f"<div><i>{hidden:,} earlier messages</i></div>" if hidden > 0 else ""
    return earlier + "".join(map(_line, value[-_MOST_MESSAGES:]))


def _line(value: Any) -> str:
    short, long = preview(value, _CELL_LIMIT), preview(value, _OPENED_LIMIT)
    if short == long:
        return f"<div>{_text(short)}</div>"
    rest = long[len(short) - 1 :]
    return f"<details><summary>{_text(short)}</summary>…{_text(rest)}</details>"
