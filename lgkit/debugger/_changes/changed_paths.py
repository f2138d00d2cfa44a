"""The paths that one step changed, and how it moved the items of lists.

An index names a position, not an item: after a removal, `messages[2]` is what `messages[3]` was. To
say who wrote a value many steps ago, its path is followed through each step's moves.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from lgkit.debugger._changes.diff import Change
from lgkit.debugger._changes.paths import Keys, find, is_sequence

_Items = dict[Keys, dict[int, str | None]]
"""By the path of a list: some of its indexes, in order, each with a node."""


class ChangedPaths:
    """One step's changes without their values, so that one can be kept for every checkpoint.

    Attributes:
        paths: The path of each row of the step's diff.
        moves_items: Whether any item of a list has another index after the step.
        _written: The node that wrote each path that was added or changed.
        _above: A node that wrote somewhere inside each path.
        _added: The items that lists gained, by their index after the step.
        _removed: The items that lists lost, by their index before it.
    """

    def __init__(self, rows: Sequence[Change], after: Any) -> None:
        self.paths = [row.keys for row in rows]
        self._written: dict[Keys, str | None] = {}
        self._added: _Items = {}
        self._removed: _Items = {}
        for row in rows:
            if is_item(row, after):
                items = self._added if row.change == "added" else self._removed
                items.setdefault(row.keys[:-1], {})[row.keys[-1]] = row.node
                if row.change == "removed":
                    continue
            self._written[row.keys] = row.node
        self._above = {row.keys[:n]: row.node for row in rows for n in range(len(row.keys))}
        self.moves_items = bool(self._removed) or any(
            min(added) + len(added) < len(find(after, at)) for at, added in self._added.items()
        )

    def writer(self, path: Keys) -> str | None:
        """Return the node that wrote at, around or inside a path of the state after the step."""
        outer = (path[:n] for n in range(len(path), -1, -1))
        return next((self._written[k] for k in outer if k in self._written), self._above.get(path))

    def remover(self, path: Keys) -> str | None:
        """Return the node that took the item at a path of the state before the step."""
        return self._removed.get(self.later(path[:-1]), {}).get(path[-1]) if path else None

    def movers(self, path: Keys) -> list[str]:
        """Return the nodes that added or removed items in the lists on the way to a path."""
        lists = [path[:n] for n in range(len(path))]
        found = (items.get(at, {}) for items in (self._removed, self._added) for at in lists)
        named = (node for nodes in found for node in nodes.values() if node)
        return list(dict.fromkeys(name for node in named for name in node.split(", ")))

    def earlier(self, path: Keys) -> Keys:
        """Return where the value at `path` was before the step. A new item keeps its index."""
        if not (self._added or self._removed):
            return path
        return tuple(
            _moved(key, self._added.get(path[:n], {}), self._removed.get(path[:n], {}))
            for n, key in enumerate(path)
        )

    def later(self, path: Keys) -> Keys:
        """The reverse of `earlier`."""
        moved: Keys = ()
        for key in path:
            moved += (_moved(key, self._removed.get(moved, {}), self._added.get(moved, {})),)
        return moved


def is_item(row: Change, state: Any) -> bool:
    """Tell whether the row adds an item to a list, or removes one."""
    return row.change != "changed" and bool(row.keys) and is_sequence(find(state, row.keys[:-1]))


def _moved(key: Any, gone: dict[int, Any], come: dict[int, Any]) -> Any:
    """Return an index after the items at `gone` are taken out, and those at `come` put in."""
    if type(key) is not int or key in gone:
        return key
    index = key - bisect_left(list(gone), key)
    for new in come:
        index += new <= index
    return index


class _Stretch(ChangedPaths):
    """Steps that moved no item of a list, taken as one step.

    It exists for speed alone. Without it, each row of a diff searches every step of a long run: see
    "a diff across a long run" in benchmarks/shortcuts.py.
    """

    def __init__(self, steps: Iterable[ChangedPaths]) -> None:
        super().__init__((), None)
        self._steps = list(steps)
        self._last_at = {k: n for n, step in enumerate(self._steps) for k in step._written}
        self._last_inside = {k: n for n, step in enumerate(self._steps) for k in step._above}

    def writer(self, path: Keys) -> str | None:
        around = (self._last_at.get(path[:n], -1) for n in range(len(path) + 1))
        last = max(self._last_inside.get(path, -1), *around)
        return self._steps[last].writer(path) if last >= 0 else None


def condensed(steps: Iterable[ChangedPaths]) -> list[ChangedPaths]:
    """Return the steps, with each series of those that moved no item taken as one."""
    runs = groupby(steps, lambda step: step.moves_items)
    return [step for moves, run in runs for step in (run if moves else [_Stretch(run)])]


def author(path: Keys, back: Iterable[ChangedPaths], forth: Iterable[ChangedPaths]) -> str | None:
    """Return the node that last changed the value at `path`, between two entries.

    `back` are the steps from one entry back to where the two lines parted, newest first. `forth`
    are those from there to the other entry.
    """
    for step in back:
        if node := step.writer(path):
            return node
        path = step.earlier(path)
    last = None
    for step in forth:
        if node := step.remover(path):
            return node
        path = step.later(path)
        last = step.writer(path) or last
    return last
