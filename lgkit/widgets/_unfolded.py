"""The State tab of an exported page, which cannot ask for more and so is unfolded in advance.

Each key of the state has its own allowance of rows, and a value shares what is left of that evenly
among its parts. So one long list never keeps its neighbours from opening.
"""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from lgkit.debugger._view import Keys, children
from lgkit.widgets._json import Json
from lgkit.widgets._places import Places

_MOST_PARTS = 100
_ROWS_FOR_A_KEY = 1_600
_DEEPEST = 20


class _Described(NamedTuple):
    """A value, its allowance, and the rows of it and of all within it, by place."""

    value: Any
    allowance: int
    rows: Json
    parts: "dict[Keys, _Described]"


class Unfolded(Places):
    """Describes one state after another, and again only what is not the same object as before."""

    def __init__(self) -> None:
        super().__init__()
        self._last: _Described | None = None
        self._known: dict[Keys, tuple[Any, Json]] = {}

    def remembered(self, keys: Keys, value: Any, describe: Callable[[], Json]) -> Json:
        if keys not in self._known or self._known[keys][0] is not value:
            self._known[keys] = value, describe()
        return self._known[keys][1]

    def rows(self, values: Any, changed: Collection[Keys]) -> Json:
        self._last = self._described((), values, _ROWS_FOR_A_KEY, self._last)
        return self.marked(self._last.rows, changed)

    def _described(
        self, keys: Keys, value: Any, allowance: int, last: _Described | None
    ) -> _Described:
        if last and last.value is value and last.allowance == allowance:
            return last
        count = min(allowance, _MOST_PARTS) if len(keys) < _DEEPEST else 0
        row, shown = self.row(keys, value, count)
        rows, parts = {self.number(keys): row}, {}
        share = _share(allowance, [part for _, part in shown]) if keys else allowance
        for path, part in shown:
            parts[path] = self._described(path, part, share, last.parts.get(path) if last else None)
            rows |= parts[path].rows
        return _Described(value, allowance, rows, parts)


def _share(allowance: int, parts: list[Any]) -> int:
    """Return each part's allowance. It is rounded down, so it seldom changes as a list grows."""
    takers = sum(children(part) is not None for part in parts)
    share = (allowance - len(parts)) // max(takers, 1)
    return share if share < 16 else 1 << share.bit_length() - 1
