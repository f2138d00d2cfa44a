"""Work out the chain (see `_chains`) that turns a value's earlier form into its new one.

Reading a chain replays it, so each function here also bounds that work by the size of the value.
Past the bound a chain starts afresh, which adds a constant share to the cost of the changes.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate, compress, count
from operator import ne

from lgkit.checkpoint._chains import Item, Joined, Piece, Pieces, Slice, StoredList
from lgkit.checkpoint._differences import Difference, differences, item_differences

_GRAIN = 128
"""Fewer equal bytes than these are stored again, since referring to them would save little."""
_COST_OF_A_PIECE = 64
"""What it takes to hold and to read a piece, as a number of bytes."""
_MOST_COST_OVER_SIZE = 3
_SHORTEST_SLICE = 24
_DEPTH_ALLOWANCE = 32
_PIECES_PER_ANCESTOR = 8


def spliced_list(
    earlier: StoredList,
    before: list[Item],
    items: list[Item],
    store: Callable[[Item, Item | None], Item],
) -> StoredList:
    """Return `items` as a change to `earlier`, which has the items `before`, or else whole.

    `store` is given each new item, with the one whose place it takes, and returns what to keep.
    """
    found = _list_differences(before, items)
    if not found:
        return earlier
    changes = []
    for start, stop, new_start, new_stop in reversed(found):
        replaced = iter(before[start:stop])
        new = tuple([store(item, next(replaced, None)) for item in items[new_start:new_stop]])
        changes.append((start, stop, new))
    keep, tail = len(before), ()
    if changes[0][1] == keep:
        keep, _, tail = changes.pop(0)  # type: ignore[assignment]
    stored = StoredList(earlier, keep, tuple(changes), tail)
    changed = sum(len(new) for _, _, new in changes)
    if 2 * changed < stored.length - len(tail) and earlier.depth < len(items) + _DEPTH_ALLOWANCE:
        return stored
    return StoredList(None, 0, (), tuple(stored.items()))


def _list_differences(before: list[Item], items: list[Item]) -> list[Difference]:
    """Most lists grow, shrink or have a few items replaced. Only others need a search."""
    shared = min(len(before), len(items))
    alike = before[:shared] == items[:shared]
    places = [] if alike else list(compress(count(), map(ne, before, items)))
    if len(places) > 4:
        sample = [item for item in items[:16] if isinstance(item, bytes)]
        grain = _GRAIN // 2 * len(sample) // max(sum(map(len, sample)), 1)
        found = item_differences(before, items, max(grain, 1))
        if sum(d.new_stop - d.new_start for d in found) <= len(places) + len(items) - shared:
            return found
    found = [Difference(place, place + 1, place, place + 1) for place in places]
    if len(before) != len(items):
        found.append(Difference(shared, len(before), shared, len(items)))
    return found


def spliced_bytes(
    earlier: Item,
    old: Joined,
    content: bytes,
    pieces_for: Callable[[list[bytes]], tuple[Sequence[Piece], int]],
) -> Pieces | None:
    """Return `content` as a change to `earlier`, or None if it is better stored whole.

    `pieces_for` is given the new stretches of bytes. It returns a piece for each, and the size of
    all that those refer to.
    """
    found = differences(old.content, content, _GRAIN)[::-1]
    overhead = 2 * _COST_OF_A_PIECE * len(found)
    new_bytes = sum([new_stop - new_start for _, _, new_start, new_stop in found])
    cost = overhead + (earlier.cost if isinstance(earlier, Pieces) else len(old.content))
    size = len(content)
    if 4 * (new_bytes + overhead) > 3 * size or cost + new_bytes > _MOST_COST_OVER_SIZE * size:
        return None
    fresh, referred = pieces_for([content[each.new_start : each.new_stop] for each in found])

    # From the end backwards, so that no change moves the pieces that the next one cuts.
    pieces, lengths = old.pieces.copy(), old.lengths.copy()
    starts, known = [0, *accumulate(lengths)], len(pieces)
    changes = []
    for (start, stop, new_start, new_stop), piece in zip(found, fresh, strict=True):
        first = bisect_right(starts, start, hi=known + 1) - 1
        last = bisect_left(starts, stop, hi=known)
        new = [piece] if new_stop > new_start else []
        if starts[first] < start:
            new.insert(0, _cut(pieces[first], 0, start - starts[first]))
        if last and stop - starts[last - 1] < lengths[last - 1]:
            new.append(_cut(pieces[last - 1], stop - starts[last - 1], lengths[last - 1]))
        pieces[first:last], lengths[first:last] = new, map(_length, new)
        changes.append((first, last, tuple(new)))

    parent = earlier if isinstance(earlier, Pieces) else None
    if parent and _has_room(parent):
        stored = Pieces(parent, known, tuple(changes), ())
    else:
        stored = Pieces(None, 0, (), tuple(pieces))
    stored.measured(size, cost + referred).joined = Joined(pieces, lengths, content)
    return stored


def grown_bytes(
    earlier: Pieces, old_header: bytes, header: bytes, piece: Piece, referred: int
) -> Pieces | None:
    """Return `earlier` with `header` in place of `old_header` and with `piece` at its end.

    This looks at no other piece. It returns None unless that header is a piece of its own.
    """
    start, _, new = earlier.changes[-1] if earlier.changes else (earlier.keep, 0, earlier.tail)
    size = earlier.size + len(header) - len(old_header) + _length(piece)
    cost = earlier.cost + 2 * _COST_OF_A_PIECE + referred
    if start or new[:1] != (old_header,) or cost > _MOST_COST_OVER_SIZE * size:
        return None
    stored = Pieces(earlier, earlier.length, ((0, 1, (header,)),), (piece,))
    if not _has_room(earlier):
        stored = Pieces(None, 0, (), tuple(stored.items()))
    return stored.measured(size, cost)


def _has_room(parent: Pieces) -> bool:
    """Tell whether a chain may grow. If not, its pieces are listed afresh."""
    return parent.depth < _DEPTH_ALLOWANCE + parent.length // _PIECES_PER_ANCESTOR


def _cut(piece: Piece, start: int, stop: int) -> Piece:
    if isinstance(piece, Slice):
        return Slice(piece.source, piece.start + start, piece.start + stop)
    return piece[start:stop] if stop - start < _SHORTEST_SLICE else Slice(piece, start, stop)


def _length(piece: Piece) -> int:
    return piece.stop - piece.start if isinstance(piece, Slice) else len(piece)
