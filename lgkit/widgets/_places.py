"""The State tab.

A *place* is a number that stands for a path in the state. The browser speaks only of places, since
a path's keys may be any Python values. A place keeps its number for the life of the panel, so what
is unfolded stays so as the cursor moves.
"""

from collections import deque
from collections.abc import Callable, Collection
from itertools import islice
from typing import Any

from lgkit._introspect import fields, is_a
from lgkit._text import preview
from lgkit.debugger._view import Keys, children, format_path
from lgkit.draw._parts import columns
from lgkit.widgets._json import Json, record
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

    def rows(self, values: Any, changed: Collection[Keys]) -> Json:
        """Return the State tab's rows by place: those of every unfolded place and of its parts.

        A row on the way to a path in `changed` is marked.
        """
        rows: Json = {}
        waiting: deque[tuple[Keys, Any]] = deque([((), values)])
        while waiting:
            keys, value = waiting.popleft()
            number = self.number(keys)
            count = self.opened.get(number, 0 if keys else _MOST_KEYS)
            rows[number], shown = self.row(keys, value, count or None)
            waiting += shown
        return self.marked(rows, changed)

    def row(self, keys: Keys, value: Any, count: int | None) -> tuple[Json, list[tuple[Keys, Any]]]:
        """Return one row, folded or with its first `count` parts, and their paths and values."""
        parts, shown = children(value), []
        row = _row(keys, value, parts is not None)
        if count is not None and parts is not None:
            shown = [((*keys, key), part) for key, part in islice(parts, count)]
            row["parts"] = [self.number(path) for path, _ in shown]
            row["more"] = len(value if (named := fields(value)) is None else named) - len(shown)
        elif count is not None and row["opens"]:
            row["whole"] = _whole(value)
        return row, shown

    def remembered(self, keys: Keys, value: Any, describe: Callable[[], Json]) -> Json:
        """Return `describe()`. A subclass may keep it while the same object is at that path."""
        return describe()

    def marked(self, rows: Json, changed: Collection[Keys]) -> Json:
        """Return the rows, with a mark on those on the way to a path in `changed`."""
        paths = {keys[:depth] for keys in changed for depth in range(1, len(keys) + 1)}
        touched = {self._numbers.get(path) for path in paths} & rows.keys()
        return rows | {place: rows[place] | {"changed": True} for place in touched}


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
