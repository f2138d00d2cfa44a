"""Frozen copies of state values. A list is kept as a change to an earlier list."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from lgkit.checkpoint._codec import Codec, Encoded

_PLAIN = frozenset({type(None), bool, int, float, str})
_SHORTEST_SHARED = 48
_DEPTH_ALLOWANCE = 32


class StoredList:
    """The first `keep` items of `parent`, with `changes` made to them, followed by `tail`."""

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
"""Plain scalars are immutable already, and stand for themselves."""


class Freezer:
    """Turns one thread's live values into stored ones, holding equal content once."""

    def __init__(self, codec: Codec) -> None:
        self.codec = codec
        self._known: dict[Any, Any] = {}

    def share(self, content: Any) -> Any:
        """Return the first seen of all encodings or strings equal to `content`."""
        if len(content) < _SHORTEST_SHARED:
            return content
        return self._known.setdefault(content, content)

    def freeze(self, value: Any, earlier: Stored = None) -> Stored:
        """Store `value`. The result is `earlier` itself when that holds the same content."""
        kind = type(value)
        if kind in _PLAIN:
            return self.share(value) if kind is str else value  # type: ignore[no-any-return]
        if kind is list:
            return changed_list(earlier, self.freeze_each(value))
        encoded: Encoded = self.share(self.codec.encode(value))
        return earlier if type(earlier) is type(encoded) and earlier == encoded else encoded

    def freeze_each(self, items: Sequence[Any]) -> list[Encoded]:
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
        # The bound on depth keeps reading a list in proportion to its length.
        if 2 * len(changes) < keep and earlier.depth < len(items) + _DEPTH_ALLOWANCE:
            return StoredList(earlier, keep, changes, tuple(items[keep:]))
    return StoredList(None, 0, (), tuple(items))


def thaw(stored: Stored, codec: Codec) -> Any:
    """Return a new live value."""
    if type(stored) in _PLAIN:
        return stored
    if isinstance(stored, StoredList):
        return codec.decode_each(stored.items())
    if isinstance(stored, StoredDict):
        return {key: thaw(item, codec) for key, item in stored.entries.items()}
    return codec.decode(stored)  # type: ignore[arg-type]


class Thawer:
    """Reads many checkpoints, newest first, and decodes the list items that they share once."""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self._last: dict[str, tuple[StoredList, list[Any]]] = {}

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
        unused = dict(zip(known, values, strict=True))
        decode = self._codec.decode
        return [unused.pop(item) if item in unused else decode(item) for item in items]
