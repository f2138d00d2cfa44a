"""The form in which history holds a value that changes: as a change to its earlier form.

A `Chain` is a sequence of *parts*, kept as a few splices of its parent's. It has two uses.

- The parts of a `StoredList` are the encodings of a list's items, so that a reader can decode only
  those that are new to it.
- The parts of `Pieces` are stretches of bytes. Joined, they are the encoding of one long value of
  any kind: text, a dict, a set, an array, a DataFrame, an instance, or an item of a list.

What they stand for never changes. `_values` decides when a value becomes which.
"""

from collections.abc import Iterator
from typing import Any, Generic, NamedTuple, Self, TypeAlias, TypeVar

from lgkit.checkpoint._codec import MAX_BYTES, Codec, DamagedValue, Encoded, Holding

_Part = TypeVar("_Part")


class Chain(Generic[_Part]):
    """The first `keep` parts of `parent`, with `changes` made to them, followed by `tail`.

    A change `(start, stop, new)` means `parts[start:stop] = new`, and they are made in order.
    `depth` is the number of ancestors. A few recent chains keep their parts in `replayed`, only
    for speed.
    """

    __slots__ = ("changes", "depth", "keep", "length", "parent", "replayed", "tail")

    def __init__(
        self,
        parent: Self | None,
        keep: int,
        changes: tuple[tuple[int, int, tuple[_Part, ...]], ...],
        tail: tuple[_Part, ...],
    ) -> None:
        self.parent = parent
        self.keep = keep
        self.changes = changes
        self.tail = tail
        self.replayed: list[_Part] | None = None
        self.length: int = keep + len(tail)
        for start, stop, new in changes:
            self.length += len(new) - (stop - start)
        self.depth: int = 0 if parent is None else parent.depth + 1

    def items(self) -> list[_Part]:
        """Return the parts, by replaying the changes from the oldest ancestor on."""
        chain = []
        link: Chain[_Part] | None = self
        known = None
        while link is not None and (known := link.replayed) is None:
            chain.append(link)
            link = link.parent
        parts = known.copy() if known else []
        for link in reversed(chain):
            if link.keep < len(parts):
                del parts[link.keep :]
            if link.changes:
                for start, stop, new in link.changes:
                    parts[start:stop] = new
            parts += link.tail
        return parts

    def added(self) -> Iterator[_Part]:
        """Yield the parts that it does not take from its parent."""
        for _, _, new in self.changes:
            yield from new
        yield from self.tail


class Slice(NamedTuple):
    """Some of the bytes of an encoding that the thread holds whole, or of a text in UTF-8."""

    source: Encoded | str
    start: int
    stop: int


Piece: TypeAlias = bytes | Slice


class Joined(NamedTuple):
    """What replaying a chain of `Pieces` gives."""

    pieces: list[Piece]
    lengths: list[int]
    content: bytes


class Pieces(Chain[Piece]):
    """One long encoding.

    Attributes:
        size: Its length in bytes.
        cost: Roughly how many bytes must be read to join it.
        holding: In memory, the objects that the encoding refers to, if it has any.
        earlier: In memory, the value that it was compared with, even if that is not its parent.
        joined: Its content, while it is the latest form of a value that keeps changing.
    """

    __slots__ = ("cost", "earlier", "holding", "joined", "size")

    def measured(self, size: int, cost: int) -> Self:
        """Finish making it."""
        self.size, self.cost = size, cost
        self.holding: Holding | None = None
        self.earlier: Item | None = None
        self.joined: Joined | None = None
        return self

    def join(self, codec: Codec) -> Joined:
        if joined := self.joined:
            return joined
        pieces = self.items()
        sources: dict[Any, Any] = {}
        parts: list[Any] = []
        for piece in pieces:
            if isinstance(piece, bytes):
                parts.append(piece)
                continue
            source, start, stop = piece
            if stop - start < 4096 and type(source) is bytes:  # A view costs more than such a copy.
                parts.append(source[start:stop])
                continue
            if (view := sources.get(source)) is None:
                view = sources[source] = memoryview(bytes_of(source, codec))
            parts.append(view[start:stop])
        lengths = list(map(len, parts))
        if not sum(lengths) == self.size <= MAX_BYTES:
            raise DamagedValue("A stored value cannot be read: its pieces do not have its size")
        return Joined(pieces, lengths, b"".join(parts))

    def encoding(self, codec: Codec) -> Encoded:
        content = self.join(codec).content
        return content if self.holding is None else self.holding.around(content)


Item: TypeAlias = Encoded | Pieces
"""One frozen value that the codec can decode, once any pieces are joined."""


class StoredList(Chain[Item]):
    """A frozen list."""

    __slots__ = ()


def bytes_of(source: Encoded | str, codec: Codec) -> bytes:
    """Return the bytes that a `Slice` of `source` counts in."""
    if isinstance(source, str):
        return source.encode(errors="surrogatepass")
    return codec.content(source)
