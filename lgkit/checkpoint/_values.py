"""Freeze state values for the history, and thaw them again.

A value is *live* while nodes can read and change it. To *freeze* it is to make an immutable copy,
of the type `Stored`, which no later change can reach. To *thaw* that copy is to build a new live
value from it. The *codec* (see `_codec`) turns single values into bytes and back.

This module makes history cost what changed, and not the size of the state at every step. A value is
encoded, compared with what its key held before, and kept as a change to that (see `_chains`). Only
bytes are compared, so whatever the codec tells apart, such as 1 from True or one order of a dict
from another, stays apart. Long content that occurs twice in a thread is held once.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias

from lgkit.checkpoint._chains import Item, Joined, Piece, Pieces, Slice, bytes_of
from lgkit.checkpoint._chains import StoredList as StoredList
from lgkit.checkpoint._codec import (
    SHORTEST_MARKED,
    Codec,
    Encoded,
    Growth,
    Holding,
    uncopyable_types,
)
from lgkit.checkpoint._seen_messages import BLOCK, SeenMessages
from lgkit.checkpoint._splicing import grown_bytes, spliced_bytes, spliced_list

_PLAIN = frozenset({type(None), bool, int, float, str})
_SHORTEST_SHARED = 48
"""Content of fewer bytes or characters is not worth a place in the table of shared content."""
_SHORTEST_SPLICED = SHORTEST_MARKED
"""Nor is shorter content than this worth comparing with its earlier form."""
_RECENT = 8
_MOST_SEARCHES = 1000
_SLOW_TO_JOIN = 4096
"""Below this mean length of its pieces, a value takes longer to join than to encode."""


class StoredDict:
    """A dict that stands for a whole state, such as an input, kept key by key."""

    __slots__ = ("entries",)

    def __init__(self, entries: "dict[str, Stored]") -> None:
        self.entries = entries


Stored: TypeAlias = "bool | int | float | str | Item | StoredList | StoredDict | None"
"""A frozen value. Numbers and short text are immutable already, and are their own frozen form."""

Written: TypeAlias = Sequence[Stored]
"""The frozen writes from which a reducer made a value. What is new in it is mostly found there."""


class Freezer:
    """Freezes the values of one thread, and holds equal content only once."""

    remembers_earlier = True
    """Whether to fill in `Pieces.earlier`, which keeps all of a value's past in memory."""

    def __init__(self, codec: Codec) -> None:
        self.codec = codec
        self._known: dict[Any, Any] = {}
        self._joined: deque[Pieces] = deque()
        self._replayed: deque[StoredList] = deque()
        self.longest: dict[str, Stored] = {}
        """For callers whose checkpoints may lack a key: its latest long value, by key."""
        self._seen = SeenMessages(codec)

    def share(self, content: Any) -> Any:
        """Return the first seen of all encodings or strings equal to `content`."""
        if len(content) < _SHORTEST_SHARED:
            return content
        return self._known.setdefault(content, content)

    def freeze(self, value: Any, earlier: Stored = None, written: Written = ()) -> Stored:
        """Return a frozen copy of `value`.

        `earlier` is what the same key held before. The value is kept as a change to it where that
        saves room, and is returned as `earlier` itself if it has the same content.
        """
        kind = type(value)
        if kind is str:
            if len(value) < _SHORTEST_SPLICED or (type(earlier) is str and earlier == value):
                return self.share(value)  # type: ignore[no-any-return]
        elif kind in _PLAIN:
            return value  # type: ignore[no-any-return]
        elif kind is list:
            return self._freeze_list(value, earlier)
        return self.store(self.codec.encode_whole(value), earlier, written)

    def freeze_each(self, items: Sequence[Any]) -> list[Encoded]:
        """Encode the items of a list, one by one."""
        share = self._known.setdefault
        return [
            item if len(item) < _SHORTEST_SHARED else share(item, item)
            for item in self.codec.encode_each(items)
        ]

    def changed_list(self, earlier: StoredList, items: Sequence[Item]) -> StoredList:
        """Keep encoded `items` as a change to `earlier`."""
        before, codec = earlier.items(), self.codec
        if Pieces in set(map(type, before)):
            pieced = (each for each in before if type(each) is Pieces)
            same: dict[Item, Item] = {codec.set_apart(p.encoding(codec)): p for p in pieced}
            items = [same.get(item, item) for item in items]
        stored = spliced_list(earlier, before, list(items), self._store_item)
        if earlier.length >= BLOCK and earlier.replayed is None:
            earlier.replayed = before
            self._replayed.append(earlier)
            if len(self._replayed) > _RECENT // 2:
                self._replayed.popleft().replayed = None
        return stored

    def whole(self, encoding: Encoded) -> Encoded:
        """Keep an encoding as it is, and not as a change to anything."""
        return self.share(self.codec.set_apart(encoding))  # type: ignore[no-any-return]

    def stretch(self, content: bytes) -> bytes:
        """Keep bytes for pieces to refer to. They may be a whole encoding, or any part of one."""
        kept = self.codec.set_apart(bytes(content))
        if len(kept) < _SHORTEST_SHARED:
            return kept
        # Under a key of their own: these bytes must not stand in for an equal `Holding`.
        return self._known.get(kept) or self._known.setdefault((kept,), kept)  # type: ignore[no-any-return]

    def store(self, encoding: Encoded, earlier: Stored, written: Written = ()) -> Item:
        """Keep a whole encoding, as a change to `earlier` if that saves room."""
        if len(encoding) >= _SHORTEST_SPLICED and isinstance(earlier, bytes | Pieces):
            stored = self._as_change(encoding, earlier, written)
            if stored is not None:
                return stored
        kept = self.whole(encoding)
        return earlier if type(earlier) is type(kept) and earlier == kept else kept

    def grown(self, earlier: Pieces, growth: Growth, written: Written) -> Pieces | None:
        """Keep an encoding that has a new header and more bytes, if that needs no comparison."""
        (piece,), referred = self._pieces_for(written, [growth.added])
        stored = grown_bytes(earlier, growth.old_header, growth.header, piece, referred)
        earlier.joined = None
        if stored is not None and self.remembers_earlier:
            stored.earlier = earlier
        return stored

    def _freeze_list(self, value: list[Any], earlier: Stored) -> StoredList:
        if not isinstance(earlier, StoredList) or (value and not earlier.length):
            return StoredList(None, 0, (), tuple(self.freeze_each(value)))
        if len(value) < BLOCK:
            return self.changed_list(earlier, self.codec.encode_each(value))
        items, new_blocks = self._seen.encode_each(value)
        stored = self.changed_list(earlier, items)
        if new_blocks:
            self._seen.remember(new_blocks, stored.items())
        return stored

    def _store_item(self, item: Item, replaced: Item | None) -> Item:
        if isinstance(item, Pieces):
            return item
        if replaced is None or item in self._known:
            return self.share(item)  # type: ignore[no-any-return]
        return self.store(self.codec.content(item), replaced)

    def _as_change(self, encoding: Encoded, earlier: Item, written: Written) -> Item | None:
        if isinstance(earlier, Pieces):
            if 2 * len(encoding) <= earlier.size:  # Most likely an update for a reducer.
                return None
            old, held = earlier.join(self.codec), earlier.holding
        else:
            content = self.codec.content(earlier)
            if 2 * len(encoding) <= len(content):
                return None
            old = Joined([Slice(earlier, 0, len(content))], [len(content)], content)
            held = earlier if type(earlier) is Holding else None
        if old.content == encoding:
            return earlier
        if type(encoding) not in (bytes, Holding):
            return None
        stored = spliced_bytes(earlier, old, encoding, partial(self._pieces_for, written))
        if stored is not None:
            if type(encoding) is Holding:
                stored.holding = encoding.objects_only(held)
            if self.remembers_earlier:
                stored.earlier = earlier
            self._keep_joined(stored, earlier)
        return stored

    def _pieces_for(self, written: Written, stretches: list[bytes]) -> tuple[list[Piece], int]:
        """Refer to each stretch where it was written, if it was. Count the bytes referred to."""
        most = 2 * sum(map(len, stretches)) + _SHORTEST_SPLICED
        sources = [(w, bytes_of(w, self.codec)) for w in written if isinstance(w, bytes | str)]
        sources = [each for each in sources if len(each[1]) <= most]
        if len(sources) * len(stretches) > _MOST_SEARCHES:
            sources = []
        pieces: list[Piece] = []
        used: dict[Any, int] = {}
        for stretch in stretches:
            size = len(stretch)
            for source, content in sources if size >= _SHORTEST_SHARED else ():
                if (at := content.find(stretch)) >= 0:
                    pieces.append(Slice(source, at, at + size))
                    used[source] = len(content)
                    break
            else:
                kept = self.stretch(stretch)
                pieces.append(kept if type(kept) is bytes else Slice(kept, 0, size))
                used[kept] = size
        return pieces, sum(used.values())

    def _keep_joined(self, stored: Pieces, earlier: Item) -> None:
        """Let a few values keep their content, so that their next change need not join it."""
        if isinstance(earlier, Pieces):
            earlier.joined = None
        if stored.size > _SLOW_TO_JOIN * stored.length:
            stored.joined = None
            return
        self._joined.append(stored)
        if len(self._joined) > _RECENT:
            self._joined.popleft().joined = None


def is_slight(stored: Stored) -> bool:
    """Tell whether a frozen value is so small that no other could be a change to it."""
    if isinstance(stored, StoredList):
        return not stored.length
    if type(stored) is bytes:
        return len(stored) < _SHORTEST_SPLICED // 2
    return not isinstance(stored, bytes | Pieces)


def base_for(value: Any, earlier: Stored) -> Stored:
    """Return `earlier`, unless `value` is a short update that would gain nothing by comparison."""
    if isinstance(earlier, StoredList) and type(value) is list:
        return earlier if 2 * len(value) > earlier.length else None
    return earlier


def uncopyable_in(stored: Stored) -> Iterable[type]:
    """Return the types of the live objects that a value which was just frozen still refers to."""
    if isinstance(stored, StoredList):
        parts = stored.added() if stored.changes else stored.tail
        return [kind for item in parts if type(item) is not bytes for kind in uncopyable_in(item)]
    held = stored.holding if isinstance(stored, Pieces) else stored
    return uncopyable_types(held) if isinstance(held, bytes) else ()


def thaw(stored: Stored, codec: Codec) -> Any:
    """Build a new live value from a frozen one."""
    if type(stored) in _PLAIN:
        return stored
    if isinstance(stored, StoredList):
        return thaw_each(stored.items(), codec)
    if isinstance(stored, StoredDict):
        return {key: thaw(item, codec) for key, item in stored.entries.items()}
    if isinstance(stored, Pieces):
        return codec.decode(stored.encoding(codec))
    return codec.decode(stored)  # type: ignore[arg-type]


def thaw_each(items: Sequence[Any], codec: Codec) -> list[Any]:
    """Build a new list from some items of a `StoredList`."""
    if Pieces in set(map(type, items)):
        items = [item.encoding(codec) if type(item) is Pieces else item for item in items]
    return codec.decode_each(items)


class Thawer:
    """Thaws many checkpoints, newest first, and decodes the list items that they share only once.

    The lists that it returns for one key are separate, but their items may be the same objects.
    """

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self._last: dict[str, tuple[StoredList, list[Any]]] = {}
        """For each key, the list that was thawed last: its frozen form and its live items."""

    def thaw(self, key: str, stored: Stored) -> Any:
        if not isinstance(stored, StoredList):
            return thaw(stored, self._codec)
        later, values = self._last.get(key, (None, []))
        if later is None:
            values = thaw(stored, self._codec)
        elif later.parent is stored and later.keep == stored.length and not later.changes:
            del values[later.keep :]
        elif later is not stored:
            values = self._reusing(stored.items(), later.items(), values)
        self._last[key] = stored, values
        return values.copy()

    def _reusing(self, items: list[Item], known: list[Item], values: list[Any]) -> list[Any]:
        """Decode `items`, taking those that occur in `known` from their live forms in `values`."""
        unused = dict(zip(known, values, strict=True))
        return [unused.pop(item) if item in unused else thaw(item, self._codec) for item in items]
