"""Freeze a list that a known reducer has extended, without encoding its old items again.

A `StoredList` is an earlier list plus what has changed. For an arbitrary reducer the only way to
find the change is to encode the whole result and compare. For `operator.add` and `add_messages` the
change is the written items, which were frozen when the node returned them. This is why a step of a
long chat costs what it wrote.
"""

import operator
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, TypeAlias

from lgkit._engine.channels import Topic
from lgkit._engine.messages import add_messages
from lgkit._engine.schema import Key
from lgkit.checkpoint._chains import Item, Pieces
from lgkit.checkpoint._values import Freezer, Stored, StoredList
from lgkit.types import Overwrite

APPENDING = (operator.add, operator.iadd, operator.concat, add_messages)
"""The reducers that never change an item that is already in the list."""

Lists: TypeAlias = Mapping[str, tuple[StoredList, list[Any]]]
"""Lists of a state by key, each both frozen and live."""


def paired(stored: Mapping[str, Stored], live: Mapping[str, Any]) -> Lists:
    return {
        key: (frozen, live[key].copy())
        for key, frozen in stored.items()
        if isinstance(frozen, StoredList) and type(live.get(key)) is list
    }


def has_items(value: Any, items: list[Any]) -> bool:
    """Tell whether `value` is a list of these very objects."""
    is_as_long = type(value) is list and len(value) == len(items)
    return is_as_long and all(map(operator.is_, value, items))


def channel_appends(key: Key) -> bool:
    """Tell whether the key has a channel that is known to behave as one of `APPENDING`."""
    channel = key.channel
    return channel is not None and (
        key.holds_messages or (isinstance(channel, Topic) and channel.accumulate)
    )


def extended(
    freezer: Freezer,
    key: Key,
    earlier: StoredList,
    before: Any,
    after: list[Any],
    written: Sequence[Any],
    frozen: Sequence[Stored],
) -> StoredList | None:
    """Return `after` frozen, or None if it has to be compared with `earlier` item by item.

    `earlier` is the frozen form of the list `before`. The step's writes took that to `after`. They
    are given twice: live in `written`, and in `frozen`.
    """
    # A length that differs shows that a node has edited the list in place.
    in_step = type(before) is list and (len(before) == earlier.length or before is after)
    if not in_step or Overwrite in map(type, written):
        return None
    only = frozen[0] if len(frozen) == 1 else None
    if type(only) is StoredList and 0 < only.length == len(after) and has_items(written[0], after):
        return only  # A subgraph and its caller thus share the list that they pass around.
    returned = [item for each in written for item in (each if type(each) is list else [each])]
    keeps_old = not key.holds_messages or _begins_with(after, before)
    if keeps_old and len(after) == earlier.length + len(returned):
        added = after[earlier.length :]
        # `add_messages` turns a dict or a string into a message, which has not been frozen yet.
        as_written = all(map(operator.is_, added, returned))
        tail = (as_written and _items_of(frozen)) or tuple(freezer.freeze_each(added))
        return StoredList(earlier, earlier.length, (), tail) if tail else earlier
    if key.holds_messages and before is not after:
        return _merged_messages(freezer, earlier, before, after, returned, _items_of(frozen))
    return None


def _begins_with(after: list[Any], before: list[Any]) -> bool:
    """`add_messages` replaces an old item that is no whole message, as an `Overwrite` may leave.

    Lists are ordered by their first unequal items, and messages have no order. So this finds such
    an item without copying either list.
    """
    try:
        return before <= after
    except Exception:
        return False


def _items_of(frozen: Sequence[Stored]) -> tuple[Item, ...] | None:
    """Return the items that the writes were frozen as, if all were encoded."""
    parts: list[Sequence[Item]] = []
    for stored in frozen:
        if isinstance(stored, StoredList):
            parts.append(stored.items() if stored.parent else stored.tail)
        elif isinstance(stored, bytes | Pieces):
            parts.append((stored,))
        else:
            return None
    return tuple(parts[0] if len(parts) == 1 else chain.from_iterable(parts))


def _merged_messages(
    freezer: Freezer,
    earlier: StoredList,
    before: list[Any],
    after: list[Any],
    returned: list[Any],
    frozen: Sequence[Item] | None,
) -> StoredList:
    """Some messages were replaced or removed. The others keep the bytes that they had."""
    known = dict(zip(map(id, before), earlier.items(), strict=True))
    if frozen and len(frozen) == len(returned):
        known.update(zip(map(id, returned), frozen, strict=True))
    else:
        for message in returned:
            known.pop(id(message), None)
    fresh = iter(freezer.freeze_each([m for m in after if id(m) not in known]))
    return freezer.changed_list(earlier, [known.get(id(m)) or next(fresh) for m in after])
