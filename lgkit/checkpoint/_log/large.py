"""Keep large values in rows of their own, so that only the calls that need them read them.

An encoding of 64 KiB or more is a *large value*. Checkpoints hold a `Large` in its place, which is
its SHA-256 *digest*. The content is cut into *parts* of one row each, which have negative numbers,
and its *extent* says which rows those are. The content is checked against the digest whenever it is
read from the database, and the contents that were used last are held in memory.
"""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from lgkit import _forks
from lgkit.checkpoint._chains import Chain, Slice
from lgkit.checkpoint._codec import Codec
from lgkit.checkpoint._log.checksums import Damage, damaged, read_rows, thread_key
from lgkit.checkpoint._log.database import Database
from lgkit.checkpoint._records import Checkpoint
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import Freezer, StoredDict

SHORTEST_LARGE = 64 * 1024
PART_SIZE = 1024 * 1024
"""Even escaped, this is under the smallest packet limit that a MySQL server has by default."""
_RECENT_BYTES = 16 * 1024 * 1024


class Large(bytes):
    """Stands for an encoded value. Its bytes are the value's SHA-256, so it compares by content."""

    unsaved: bytes | None = None
    """The encoded value, until it has been committed."""

    @classmethod
    def of(cls, content: bytes) -> "Large":
        large = cls(sha256(content).digest())
        large.unsaved = content
        return large


class Extent(NamedTuple):
    """Where a large value lies: in the rows from `-start - parts` up to `-start - 1`."""

    start: int
    parts: int


def split(content: bytes, start: int) -> list[tuple[int, bytes]]:
    """Return the rows for `content`, in a log that has `start` rows of parts already."""
    offsets = range(0, len(content), PART_SIZE)
    first = -start - len(offsets)
    return [(first + i, content[at : at + PART_SIZE]) for i, at in enumerate(offsets)]


class LargeValues(Codec):
    """One thread's codec. It wraps the disk's, and puts a `Large` in place of a long encoding."""

    def __init__(self, database: Database, thread_id: str, codec: Codec) -> None:
        self._database, self._thread_id, self._codec = database, thread_id, codec
        self.extents: dict[bytes, Extent] = {}
        """Where each stored large value lies, by digest."""
        self.held_bytes = 0
        self._held: OrderedDict[bytes, bytes] = OrderedDict()
        self._budget = _RECENT_BYTES
        self._lock = _forks.lock()

    def encode(self, value: Any) -> bytes:
        return self.set_apart(self._codec.encode(value))

    def encode_whole(self, value: Any) -> bytes:
        return self._codec.encode(value)

    def set_apart(self, content: bytes) -> bytes:
        return content if len(content) < SHORTEST_LARGE else Large.of(content)

    def encode_each(self, items: Sequence[Any]) -> list[bytes]:
        contents = self._codec.encode_each(items)
        if max(map(len, contents), default=0) < SHORTEST_LARGE:
            return contents
        stand_ins = {content: self.set_apart(content) for content in set(contents)}
        return [stand_ins[content] for content in contents]

    def decode(self, encoded: bytes) -> Any:
        return self._codec.decode(self.content(encoded))

    def decode_each(self, encodeds: Iterable[bytes]) -> list[Any]:
        return self._codec.decode_each(self.content(e) if type(e) is Large else e for e in encodeds)

    def saved(self, large: Large, extent: Extent) -> None:
        """Note that a value is in the database, so that its content need not stay in memory."""
        digest = bytes(large)
        self.extents[digest] = extent
        if large.unsaved is not None:
            self._hold(digest, large.unsaved)
            large.unsaved = None

    def keep_ready(self, values: Iterable[Large]) -> None:
        """Fetch these now and make room for them, so that decoding them waits for nothing."""
        contents = {bytes(large): self.content(large) for large in dict.fromkeys(values)}
        self._budget = _RECENT_BYTES + sum(map(len, contents.values()))
        for digest, content in contents.items():
            self._hold(digest, content)

    def fetch(self, digest: bytes, extent: Extent) -> bytes:
        """Read a value's content from the database, and check it against its digest."""
        first, last = -extent.start - extent.parts, -extent.start - 1
        rows = read_rows(self._database, thread_key(self._thread_id), first, last)
        content = b"".join(row for _, row in rows)
        if sha256(content).digest() != digest:
            raise Damage(f"the large value in rows {first} to {last} fails its checksum")
        return content

    def content(self, encoded: bytes) -> bytes:
        """Return the bytes that a `Large` stands for, from memory if they are there."""
        if type(encoded) is not Large:
            return encoded
        large = encoded
        content = large.unsaved or self._held.get(large)
        if content is None:
            try:
                content = self.fetch(large, self.extents[large])
            except Damage as damage:
                place = self._database.place
                raise damaged(place, self._thread_id, damage, may_be_deleted=True) from None
        self._hold(bytes(large), content)
        return content

    def _hold(self, digest: bytes, content: bytes) -> None:
        with self._lock:
            if digest not in self._held:
                self._held[digest] = content
                self.held_bytes += len(content)
            self._held.move_to_end(digest)
            # The last stays whatever its size, since the next change to it is compared with it.
            while self.held_bytes > self._budget and len(self._held) > 1:
                self.held_bytes -= len(self._held.popitem(last=False)[1])


class LargeFreezer(Freezer):
    """A freezer for a thread that holds only the end of its history in memory."""

    remembers_earlier = False

    def keep_only(self, values: Iterable[Any]) -> None:
        """Forget all shared content but `values`, so that memory does not grow with the log."""
        self._known = {value: value for value in values if type(value) in (str, bytes)}


def large_values_at(thread: Thread, checkpoint: Checkpoint) -> Iterator[Large]:
    """Yield the large values of a checkpoint, and of the unfinished subgraph runs around it."""
    pending: list[Any] = [checkpoint]
    seen = {checkpoint.id}
    while pending:
        part = pending.pop()
        if type(part) is Large:
            yield part
        elif isinstance(part, Checkpoint):
            outcomes = thread.outcomes_of(part)
            pending += [part.values, part.input, part.agenda, outcomes]
            inner = (id for outcome in outcomes.values() for id in outcome.children.values())
            around = {*inner, *part.origin.parents.values()} - seen
            pending += map(thread.checkpoints.get, around)
            seen |= around
        elif isinstance(part, Chain):
            pending += (item for item in part.items() if type(item) is not bytes)
        elif type(part) is Slice:
            pending.append(part.source)
        elif isinstance(part, StoredDict):
            pending.append(part.entries)
        elif isinstance(part, Mapping):
            pending += part.values()
        elif isinstance(part, tuple):
            pending += part
