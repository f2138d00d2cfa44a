"""Compare two states, path by path.

`differences` lists where two values are not the `same`. It takes any value, and never raises: what
has no paths inside it is compared, and shown, whole. Nothing here knows of checkpoints or nodes.

The items of two lists are *aligned* before they are compared, messages by id, so that one insertion
is one row. DataFrames are compared by cell, and a cell's path is `frame.column[row label]`.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import partial
from itertools import islice, zip_longest
from typing import Any, NamedTuple

from lgkit._copying import copied
from lgkit._introspect import is_a, is_message
from lgkit._sameness import (
    SCALARS,
    compared_fields,
    is_sequence,
    rekeyed,
    relabelled,
    same,
    same_kind,
)
from lgkit._text import preview
from lgkit.debugger._changes.paths import ABSENT, Keys, format_path

__all__ = ["SCALARS", "Change", "change_at", "copied", "differences", "same", "same_kind"]

_MOST_FRAME_ROWS = 100


def frame_differences(keys: Keys, before: Any, after: Any) -> list[tuple[Keys, Any, Any]] | None:
    """Return None when the frames are best shown whole: too much differs, or no cell does."""
    if before.equals(after):
        return []
    if not all(frame.index.is_unique and frame.columns.is_unique for frame in (before, after)):
        return None
    old, new, added, removed = before, after, [], []
    if not before.index.equals(after.index):
        added = after.index.difference(before.index, sort=False)
        removed = before.index.difference(after.index, sort=False)
        if len(added) + len(removed) > _MOST_FRAME_ROWS:
            return None
        new = after.drop(index=added)
        old = before.loc[new.index]
        added, removed = added.tolist(), removed.tolist()
    rows: list[tuple[Keys, Any, Any]] = [
        *(((*keys, label), ABSENT, after.loc[label].to_dict()) for label in added),
        *(((*keys, label), before.loc[label].to_dict(), ABSENT) for label in removed),
        *(((*keys, name), before[name], ABSENT) for name in before if name not in after),
    ]
    for name in after:
        if name not in before:
            rows.append(((*keys, name), ABSENT, after[name]))
            continue
        places = _differing(old[name], new[name])
        if len(rows) + len(places) > _MOST_FRAME_ROWS:
            return None
        labels = new.index[places].tolist()
        cells = (frame[name].iloc[places].tolist() for frame in (old, new))
        rows += [((*keys, name, label), a, b) for label, a, b in zip(labels, *cells, strict=True)]
    return rows or None


def _differing(old: Any, new: Any) -> Any:
    import numpy

    if old.equals(new):
        return []
    if old.dtype == object or new.dtype == object:
        return [n for n, (a, b) in enumerate(zip(old, new, strict=True)) if not same(a, b)]
    unequal = old.ne(new).fillna(True) & ~(old.isna() & new.isna())
    return numpy.flatnonzero(unequal.to_numpy(dtype=bool))


_DEEPEST = 50
_MOST_ROWS = 10_000
"""A list or mapping with more differences than this is one row."""
_MOST_CANDIDATE_PAIRS = 500_000


class Change(NamedTuple):
    """One row of a diff.

    Attributes:
        path: Where it is, as text.
        change: `"added"`, `"removed"` or `"changed"`.
        before: The old value, or None if it was added.
        after: The new value, or None if it was removed.
        node: Who made the change, once `blame` has said.
        keys: Where it is, as keys.
    """

    path: str
    change: str
    before: Any
    after: Any
    node: str | None
    keys: Keys


def change_at(keys: Keys, before: Any, after: Any, node: str | None = None) -> Change:
    """Return the row for two values, either of which may be `ABSENT`."""
    if before is ABSENT:
        return Change(format_path(keys), "added", None, after, node, keys)
    if after is ABSENT:
        return Change(format_path(keys), "removed", before, None, node, keys)
    return Change(format_path(keys), "changed", before, after, node, keys)


def differences(before: Any, after: Any, *, across_branches: bool = False) -> list[Change]:
    """Return the smallest parts in which two values differ.

    With `across_branches`, the ids of messages are ignored, since each branch made up its own, and
    so are objects that cannot be compared.
    """
    return [change_at(*row) for row in _Walk(across_branches).rows((), before, after)]


_Row = tuple[Keys, Any, Any]
_Pair = tuple[Any, Any, Any]


class _Walk:
    """Descends two values side by side. `_open` has the pairs on the way, to stop at cycles."""

    def __init__(self, across_branches: bool) -> None:
        self._across_branches = across_branches
        self._same = partial(same, across_branches=across_branches)
        self._open: set[tuple[int, int]] = set()

    def rows(self, keys: Keys, before: Any, after: Any) -> list[_Row]:
        pair = id(before), id(after)
        if before is after or pair in self._open:
            return []
        whole = [(keys, before, after)]
        if not same_kind(before, after):
            return whole
        self._open.add(pair)
        try:
            found = self._inside(keys, before, after) if len(keys) < _DEEPEST else None
        except Exception:
            found = None
        self._open.remove(pair)
        if found is None:
            return [] if self._same(before, after) else whole
        return whole if len(found) > _MOST_ROWS else found

    def _inside(self, keys: Keys, before: Any, after: Any) -> list[_Row] | None:
        """Return the rows for the parts of two values, or None to compare them whole."""
        if type(before) in SCALARS or relabelled(before, after):
            return None
        if is_a(before, "pandas", "DataFrame"):
            cells = frame_differences(keys, before, after)
            return cells and ([row for row in cells if not self._same(*row[1:])] or None)
        if is_sequence(before):
            pairs = self._aligned(list(before), list(after))
        elif (old := compared_fields(before)) is not None and (
            new := compared_fields(after)
        ) is not None:
            old = old if old.keys() <= new.keys() else rekeyed(old, new)
            names = [*new, *(name for name in old if name not in new)]
            if self._across_branches and is_message(after):
                names.remove("id")
            pairs = ((name, old.get(name, ABSENT), new.get(name, ABSENT)) for name in names)
        else:
            return None
        found = (row for key, a, b in pairs for row in self.rows((*keys, key), a, b))
        return list(islice(found, _MOST_ROWS + 1))

    def _aligned(self, before: list[Any], after: list[Any]) -> Iterator[_Pair]:
        """Yield (index, before, after). A removed item has the index that it had."""
        start, old_end, new_end = 0, len(before), len(after)
        if old_end == new_end == 1 and not is_message(after[0]):
            yield 0, before[0], after[0]
            return
        if old_end <= new_end and same(before, after[:old_end]):
            start = old_end
        while start < min(old_end, new_end) and same(before[start], after[start]):
            start += 1
        while start < min(old_end, new_end) and same(before[old_end - 1], after[new_end - 1]):
            old_end, new_end = old_end - 1, new_end - 1
        for i, j in _matched(before[start:old_end], after[start:new_end]):
            old = ABSENT if i is None else before[start + i]
            new = ABSENT if j is None else after[start + j]
            ids = _message_id(old), _message_id(new)
            if all(ids) and ids[0] != ids[1] and not self._across_branches:
                yield start + (i or 0), old, ABSENT
                old = ABSENT
            yield start + ((i or 0) if j is None else j), old, new


def _matched(old: Sequence[Any], new: Sequence[Any]) -> Iterator[tuple[int | None, int | None]]:
    """Yield pairs of indexes of items that belong together. An item with no match has None."""
    blocks = [(0, len(old), 0, len(new))]
    if old and new and abs(len(old) - len(new)) <= _MOST_ROWS:
        old_marks, new_marks = [*map(_mark, old)], [*map(_mark, new)]
        counts = Counter(new_marks)
        # Matching costs a step for each pair of equal items. Past the bound, go by position.
        if sum(counts[mark] for mark in old_marks) <= _MOST_CANDIDATE_PAIRS:
            matcher = SequenceMatcher(None, old_marks, new_marks, autojunk=False)
            blocks = [opcode[1:] for opcode in matcher.get_opcodes()]
    for i, i_end, j, j_end in blocks:
        yield from zip_longest(range(i, i_end), range(j, j_end))


def _message_id(item: Any) -> Any:
    return item.id if is_message(item) else None


def _mark(item: Any) -> Hashable:
    """Items with equal marks are taken for the same item, and then compared in full."""
    if type(item) in SCALARS and item == item:
        return type(item).__name__, item
    return _message_id(item) or preview(item, 300)
