"""The State tab and the fork form.

A *place* is a number that stands for a path in the state. The browser speaks only of places, since
a path's keys may be any Python values. A place keeps its number for the life of the panel, so what
is unfolded stays so as the cursor moves.
"""

from collections import deque
from collections.abc import Collection, Sized
from itertools import islice
from typing import Any

from lgkit._introspect import is_a
from lgkit._text import preview
from lgkit.debugger._view import ABSENT, Keys, children, find, format_path
from lgkit.draw._parts import columns
from lgkit.widgets._json import Json, record
from lgkit.widgets._literals import written
from lgkit.widgets._words import block, counted, line

ROOT = 0
_PAGE = 50
_MOST_KEYS = 100
_SUMMARY = 160
_SHORT_TEXT = 40
_WHOLE_TEXT = 10_000
_FRAME_ROWS, _FRAME_COLUMNS, _FRAME_CELL = 10, 6, 16
_UNITS: dict[type, str] = {str: "character", bytes: "byte", dict: "key"}


class Places:
    """Numbers the paths, and remembers which are unfolded."""

    def __init__(self) -> None:
        self._numbers: dict[Keys, int] = {(): ROOT}
        self._paths: list[Keys] = [()]
        self.opened: dict[int, int] = {}
        """How many parts of each open place to show."""

    def number(self, keys: Keys) -> int:
        if keys not in self._numbers:
            self._numbers[keys] = len(self._paths)
            self._paths.append(keys)
        return self._numbers[keys]

    def keys(self, number: int) -> Keys:
        return self._paths[number]

    def open(self, place: int, count: int) -> None:
        """Show the first `count` parts of a place. With 0 it is folded."""
        # Replaced as a whole, since another thread may be describing the state.
        self.opened = {**self.opened, place: count}

    def rows(self, values: Any, changed: Collection[Keys], *, unasked: int = 0) -> Json:
        """Return the State tab's rows by place: those of every unfolded place and of its parts.

        A row on the way to a path in `changed` is marked. An exported page cannot ask for more, so
        further places are unfolded, outermost first, until there are about `unasked` rows.
        """
        touched = {keys[:depth] for keys in changed for depth in range(1, len(keys) + 1)}
        rows: Json = {}
        waiting: deque[tuple[Keys, Any]] = deque([((), values)])
        while waiting:
            keys, value = waiting.popleft()
            number, parts = self.number(keys), children(value)
            count = self.opened.get(number, 0) if keys else self.opened.get(ROOT, _MOST_KEYS)
            count = count or max(0, min(_PAGE, unasked - len(rows) - len(waiting)))
            row = rows[number] = _row(keys, value, parts is not None)
            if keys in touched:
                row["changed"] = True
            if count and parts is not None:
                shown = [((*keys, key), part) for key, part in islice(parts, count)]
                row["parts"] = [self.number(path) for path, _ in shown]
                row["more"] = len(value) - len(shown) if isinstance(value, Sized) else 0
                waiting += shown
            elif count and row["opens"]:
                row["whole"] = _whole(value)
        return rows

    def editor(self, values: Any, chosen: Keys | None, request: Keys | None) -> Json:
        """Describe the fork form: the paths on offer, the chosen one, and its value as text.

        `chosen` is None until the user picks a path, and `()` for a fork with no edit. `request` is
        the path to what the human said last in a chat. It is offered since a list of messages
        cannot be typed into a field.
        """
        tops = [((key,), value) for key, value in islice(children(values) or (), _MOST_KEYS)]
        if chosen is None or find(values, chosen) is ABSENT:
            plain = (keys for keys, value in tops if isinstance(value, str | int | float))
            chosen = next(plain, request or (tops[0][0] if tops else ()))
        paths = dict.fromkeys([*(keys for keys, _ in tops), request, chosen])
        choices = [[self.number(keys), line(format_path(keys))] for keys in paths if keys]
        if not chosen:
            return {"choices": choices, "text": "", "hint": "run again from here"}
        text = written(find(values, chosen)) or ""
        hint = "JSON or Python literal"
        return {"choices": choices, "place": self.number(chosen), "text": text, "hint": hint}


def _row(keys: Keys, value: Any, has_parts: bool) -> Json:
    text = preview(value, _SUMMARY) if keys or not has_parts else ""
    opens = bool(_length(value) != 0) if has_parts else len(text) > _SHORT_TEXT or _is_frame(value)
    key = line(format_path(keys[-1:]))
    return record(key=key, text=text, size=_size(value), opens=opens)


def _length(value: Any) -> int | None:
    return (
        len(value) if isinstance(value, str | bytes | list | tuple | dict | set | deque) else None
    )


def _size(value: Any) -> str:
    kind, length = type(value).__name__, _length(value)
    if length is None or (isinstance(value, str) and length <= _SHORT_TEXT):
        return kind
    return counted(length, _UNITS.get(type(value), "item"))


def _is_frame(value: Any) -> bool:
    return is_a(value, "pandas", "DataFrame")


def _whole(value: Any) -> str:
    """Return what an unfolded value with no parts shows: its text, or a DataFrame's corner."""
    if isinstance(value, str):
        return block(value, _WHOLE_TEXT)
    if not _is_frame(value):
        return preview(value, _WHOLE_TEXT)
    corner = value.iloc[:_FRAME_ROWS, :_FRAME_COLUMNS]
    rows = [["", *(line(label, _FRAME_CELL) for label in corner.columns)]]
    for label, *cells in corner.itertuples(name=None):
        rows.append([line(label, _FRAME_CELL), *(preview(cell, _FRAME_CELL) for cell in cells)])
    # pandas pads by characters, and a Chinese one is two columns wide.
    widths = [max(map(columns, cells)) for cells in zip(*rows, strict=True)]
    lines = [
        "  ".join(" " * (width - columns(c)) + c for c, width in zip(row, widths, strict=True))
        for row in rows
    ]
    shape = f"{counted(value.shape[0], 'row')} × {counted(value.shape[1], 'column')}"
    return "\n".join([*lines, shape])
