"""Compare two DataFrames by cell. A cell's path is `frame.column[row label]`."""

from typing import Any

from lgkit.debugger._equality import same
from lgkit.debugger._paths import ABSENT, Keys

_MOST_ROWS = 100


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
        if len(added) + len(removed) > _MOST_ROWS:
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
        if len(rows) + len(places) > _MOST_ROWS:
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
