"""Compare two states, path by path."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import islice, zip_longest
from typing import Any, NamedTuple

from lgkit._preview import preview
from lgkit.debugger._equality import SCALARS, relabelled, same, same_kind
from lgkit.debugger._frames import frame_differences
from lgkit.debugger._paths import ABSENT, Keys, fields, format_path, is_a, is_message, is_sequence

_DEEPEST = 50
_MOST_ROWS = 10_000
"""A list or mapping with more differences than this is one row."""
_MOST_CANDIDATE_PAIRS = 500_000


class Change(NamedTuple):
    path: str
    change: str
    before: Any
    after: Any
    node: str | None
    keys: Keys


def change_at(keys: Keys, before: Any, after: Any, node: str | None = None) -> Change:
    if before is ABSENT:
        return Change(format_path(keys), "added", None, after, node, keys)
    if after is ABSENT:
        return Change(format_path(keys), "removed", before, None, node, keys)
    return Change(format_path(keys), "changed", before, after, node, keys)


def differences(before: Any, after: Any, *, across_branches: bool = False) -> list[Change]:
    """Across branches, a message's id says nothing: each branch made up its own."""
    return [change_at(*row) for row in _Walk(across_branches).rows((), before, after)]


_Row = tuple[Keys, Any, Any]
_Pair = tuple[Any, Any, Any]


class _Walk:
    def __init__(self, across_branches: bool) -> None:
        self._across_branches = across_branches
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
            return [] if same(before, after) else whole
        return whole if len(found) > _MOST_ROWS else found

    def _inside(self, keys: Keys, before: Any, after: Any) -> list[_Row] | None:
        if type(before) in SCALARS or relabelled(before, after):
            return None
        if is_a(before, "pandas", "DataFrame"):
            return frame_differences(keys, before, after)
        if is_sequence(before):
            pairs = self._aligned(list(before), list(after))
        elif (old := fields(before)) is not None and (new := fields(after)) is not None:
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
