"""The bytes of a thread's head and rows, with the checksums that reveal damage to them.

To *seal* a record is to put a CRC-32 before it, which makes it a row. Each row's checksum continues
that of the row before, and the head holds the last one. So a row that is changed, missing, out of
order or from another thread is noticed when it is read. The chain starts from the thread's *birth*,
12 bytes that are drawn when it is first written.

The checksums guard against accidents. They do not stop someone who can write to the database.
"""

import os
import struct
import time
from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple
from zlib import crc32

from lgkit.checkpoint._log.database import SALVAGE, Database
from lgkit.errors import StorageError

FORMAT_VERSION = 2
_ENVELOPE = struct.Struct(">IH")
_FIELDS = struct.Struct(">12sQIQQ")
_ROWS_PER_READ = 1000


class Damage(Exception):
    """Stored bytes are not what was written. `damaged` turns this into the error that users see."""


def damaged(
    place: str, thread_id: str | None, cause: object, may_be_deleted: bool = False
) -> StorageError:
    """Return the error for damage to a thread, or to the list of threads if the id is None."""
    if may_be_deleted:
        cause = f"{cause}, unless the thread was deleted during this call"
    subject = "The list of threads" if thread_id is None else f"Thread {thread_id!r}"
    return StorageError(f"{subject} in {place} is damaged: {cause}. {SALVAGE}")


def thread_key(thread_id: str) -> bytes:
    """Return the thread's key in a database: 16 bytes, so no collation or length limit matters."""
    return sha256(thread_id.encode(errors="surrogatepass")).digest()[:16]


class Head(NamedTuple):
    """Where a thread's log ends. Without it, a log that lost its last rows would look complete."""

    birth: bytes
    """The time of the first write, then random bytes. Row 0 holds a copy.

    It tells a thread from a deleted one that had the same id.
    """
    length: int
    """The number of the last row."""
    checksum: int
    """The checksum of the last row."""
    chapter: int
    """The row where the last chapter opens."""
    parts: int
    """How many rows hold parts of large values."""
    thread_id: str

    @classmethod
    def first(cls, thread_id: str, birth: bytes = b"") -> "Head":
        """Return the head of a log that has no rows yet."""
        birth = birth or time.time_ns().to_bytes(8, "big") + os.urandom(4)
        return cls(birth, 0, crc32(birth), 1, 0, thread_id)

    @property
    def seed(self) -> int:
        """The checksum that the first row continues."""
        return crc32(self.birth)

    @staticmethod
    def akin(one: bytes, other: bytes) -> bool:
        """Tell whether two stored heads have the same birth."""
        birth = slice(_ENVELOPE.size, _ENVELOPE.size + 12)
        return one[birth] == other[birth]

    def to_bytes(self) -> bytes:
        body = _FIELDS.pack(*self[:5]) + self.thread_id.encode(errors="surrogatepass")
        return _ENVELOPE.pack(crc32(body, FORMAT_VERSION), FORMAT_VERSION) + body

    @classmethod
    def from_bytes(cls, data: bytes, place: str) -> "Head":
        if not isinstance(data, bytes) or len(data) < _ENVELOPE.size:
            raise Damage("a thread's head is cut short")
        checksum, version = _ENVELOPE.unpack_from(data)
        body = data[_ENVELOPE.size :]
        if crc32(body, version) != checksum:
            raise Damage("a thread's head fails its checksum")
        if version > FORMAT_VERSION:
            raise StorageError(
                f"{place} holds a thread in format version {version}, and this lgkit reads up to "
                f"version {FORMAT_VERSION}. Upgrade lgkit."
            )
        try:
            thread_id = body[_FIELDS.size :].decode(errors="surrogatepass")
            return cls._make((*_FIELDS.unpack_from(body), thread_id))
        except (struct.error, ValueError):
            raise Damage("a thread's head is malformed") from None


def seal(record: bytes, previous: int) -> tuple[bytes, int]:
    """Return the row for `record`, and its checksum, which continues that of the row before."""
    checksum = crc32(record, previous)
    return checksum.to_bytes(4, "big") + record, checksum


def checksum_of(row: bytes) -> int:
    return int.from_bytes(row[:4], "big")


def unseal(number: int, row: bytes, previous: int) -> bytes:
    """Return the record in a row, having checked it. `previous` is the row before's checksum."""
    record = row[4:]
    if crc32(record, previous) != checksum_of(row):
        raise Damage(f"row {number} fails its checksum")
    return record


def read_row(database: Database, key: bytes, number: int) -> bytes:
    return next(read_rows(database, key, number, number))[1]


def read_rows(database: Database, key: bytes, first: int, last: int) -> Iterator[tuple[int, bytes]]:
    """Yield the rows `first` to `last` with their numbers. Raise `Damage` if one is missing."""
    for start in range(first, last + 1, _ROWS_PER_READ):
        end = min(start + _ROWS_PER_READ - 1, last)
        found = dict(database.read(key, start, end))
        for number in range(start, end + 1):
            row = found.pop(number, None)
            if not isinstance(row, bytes):
                raise Damage(f"row {number} is missing")
            yield number, row
