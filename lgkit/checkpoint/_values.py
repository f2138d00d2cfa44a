"""Freeze state values for the history, and thaw them again.

A value is *live* while nodes can read and change it. To *freeze* it is to make an immutable copy,
of the type `Stored`, which no later change can reach. To *thaw* that copy is to build a new live
value from it. The *codec* (see `_codec`) turns single values into bytes and back.

This module makes history cost what changed, and not the size of the state at every step. A list is
frozen item by item and kept as a change to an earlier list, and long content that occurs twice in a
thread is held once.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

from lgkit.checkpoint._codec import Codec, Encoded

_PLAIN = frozenset({type(None), bool, int, float, str})
_SHORTEST_SHARED = 48
"""Content of fewer bytes or characters is not worth a place in the table of shared content."""
_DEPTH_ALLOWANCE = 32
"""By how much a chain of `StoredList`s may be longer than the list that it describes."""


class StoredList:
    """A frozen list, kept as a change to an earlier one.

    It is the first `keep` items of `parent`, with the (index, item) pairs in `changes` put in their
    places, followed by `tail`. `depth` is the number of its ancestors.
    """

    __slots__ = ("changes", "depth", "keep", "length", "parent", "tail")

    def __init__(
        self,
        parent: "StoredList | None",
        keep: int,
        changes: tuple[tuple[int, Encoded], ...],
        tail: tuple[Encoded, ...],
    ) -> None:
        self.parent = parent
        self.keep = keep
        self.changes = changes
        self.tail = tail
        self.length: int = keep + len(tail)
        self.depth: int = 0 if parent is None else parent.depth + 1

    def items(self) -> list[Encoded]:
        """Return the encoded items, by replaying the changes from the oldest ancestor on."""
        chain = []
        link: StoredList | None = self
        while link is not None:
            chain.append(link)
            link = link.parent
        items: list[Encoded] = []
        for link in reversed(chain):
            if link.keep < len(items):
                del items[link.keep :]
            items += link.tail
            if link.changes:
                for index, item in link.changes:
                    items[index] = item
        return items


class StoredDict:
    """A dict that stands for a whole state, such as an input, kept key by key."""

    __slots__ = ("entries",)

    def __init__(self, entries: "dict[str, Stored]") -> None:
        self.entries = entries


Stored: TypeAlias = "bool | int | float | str | Encoded | StoredList | StoredDict | None"
"""A frozen value. Plain scalars are immutable already, so they are their own frozen form."""


class Freezer:
    """Freezes the values of one thread, and holds equal content only once."""

    def __init__(self, codec: Codec) -> None:
        self.codec = codec
        self._known: dict[Any, Any] = {}

    def share(self, content: Any) -> Any:
        """Return the first seen of all encodings or strings equal to `content`."""
        if len(content) < _SHORTEST_SHARED:
            return content
        return self._known.setdefault(content, content)

    def freeze(self, value: Any, earlier: Stored = None) -> Stored:
        """Return a frozen copy of `value`.

        `earlier` is what the same key held before. A list is kept as a change to it, and an encoded
        value with the same content is returned as `earlier` itself.
        """
        kind = type(value)
        if kind in _PLAIN:
            return self.share(value) if kind is str else value  # type: ignore[no-any-return]
        if kind is list:
            return changed_list(earlier, self.freeze_each(value))
        encoded: Encoded = self.share(self.codec.encode(value))
        return earlier if type(earlier) is type(encoded) and earlier == encoded else encoded

    def freeze_each(self, items: Sequence[Any]) -> list[Encoded]:
        """Encode the items of a list, one by one."""
        share = self._known.setdefault
        return [
            item if len(item) < _SHORTEST_SHARED else share(item, item)
            for item in self.codec.encode_each(items)
        ]


def changed_list(earlier: Stored, items: list[Encoded]) -> StoredList:
    """Store `items` as the smallest change to `earlier`, or whole when that is no larger."""
    if isinstance(earlier, StoredList):
        before = earlier.items()
        keep = min(len(before), len(items))
        if before[:keep] == items[:keep]:
            if len(before) == len(items):
                return earlier
            changes: tuple[tuple[int, Encoded], ...] = ()
        else:
            changes = tuple((i, items[i]) for i in range(keep) if items[i] != before[i])
        # Reading replays the whole chain, so a chain much longer than the list starts afresh.
        if 2 * len(changes) < keep and earlier.depth < len(items) + _DEPTH_ALLOWANCE:
            return StoredList(earlier, keep, changes, tuple(items[keep:]))
    return StoredList(None, 0, (), tuple(items))


def thaw(stored: Stored, codec: Codec) -> Any:
    """Build a new live value from a frozen one."""
    if type(stored) in _PLAIN:
        return stored
    if isinstance(stored, StoredList):
        return codec.decode_each(stored.items())
    if isinstance(stored, StoredDict):
        return {key: thaw(item, codec) for key, item in stored.entries.items()}
    return codec.decode(stored)  # type: ignore[arg-type]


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

    def _reusing(self, items: list[Encoded], known: list[Encoded], values: list[Any]) -> list[Any]:
        """Decode `items`, taking those that occur in `known` from their live forms in `values`."""
        unused = dict(zip(known, values, strict=True))
        decode = self._codec.decode
        return [unused.pop(item) if item in unused else decode(item) for item in items]
