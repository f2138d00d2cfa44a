"""Turn an item into a row of the store's table, and back. Every SQL database holds the same bytes.

Namespaces and keys are stored as bytes, so no collation or pattern gives a character a meaning.
Stored rows outlive this code: a change to their layout needs a new format version.
"""

import struct
import zlib
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from lgkit.checkpoint._codec import DamagedValue, DiskCodec, UnstorableValue
from lgkit.store._index import Vector
from lgkit.store._ops import Item, PutOp

# UTF-8 has neither byte, so a label can hold any text and a prefix is a range of keys.
_END_OF_LABEL, AFTER_ALL_LABELS = b"\xfe", b"\xff"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def pack_text(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def pack_namespace(labels: Sequence[str]) -> bytes:
    return b"".join(pack_text(label) + _END_OF_LABEL for label in labels)


def unpack_namespace(data: Any) -> tuple[str, ...]:
    try:
        *labels, _ = data.split(_END_OF_LABEL)
        return tuple(label.decode("utf-8", "surrogatepass") for label in labels)
    except (AttributeError, TypeError, ValueError) as error:
        raise DamagedValue("a namespace is not text") from error


def pack_content(op: PutOp, vectors: Sequence[Vector], codec: DiskCodec) -> tuple[bytes, bytes]:
    """Return the `value` and `vectors` columns."""
    try:
        value = codec.encode(dict(op.value or {}))
    except UnstorableValue as error:
        error.add_note(f"In the store's item {op.key!r}, under {op.namespace!r}")
        raise
    return value, codec.encode([struct.pack(f"<{len(each)}d", *each) for each in vectors])


class Row(NamedTuple):
    """The columns that the checksum covers. Times are microseconds since 1970, in UTC."""

    namespace: bytes
    key: bytes
    value: bytes
    vectors: bytes
    created_at: int
    updated_at: int
    lifetime: int | None

    def checksum(self) -> int:
        head = repr((self.namespace, self.key, len(self.value), *self[4:])).encode()
        return zlib.crc32(self.vectors, zlib.crc32(self.value, zlib.crc32(head)))

    def read(self, checksum: int, codec: DiskCodec, ranked: bool) -> tuple[Item, list[Vector]]:
        """Return the item, with its vectors if it is to be ranked."""
        try:
            if checksum != self.checksum():
                raise ValueError("its checksum does not match")
            value = codec.decode(self.value)
            if type(value) is not dict:
                raise ValueError("its value is not a dict")
            times = (_EPOCH + timedelta(microseconds=t) for t in (self.created_at, self.updated_at))
            key = self.key.decode("utf-8", "surrogatepass")
            packed = codec.decode(self.vectors) if ranked else []
            vectors: list[Vector] = [struct.unpack(f"<{len(each) // 8}d", each) for each in packed]
            return Item(unpack_namespace(self.namespace), key, value, *times), vectors
        except (AttributeError, TypeError, ValueError, OverflowError, struct.error) as error:
            name = self.key.decode(errors="replace") if type(self.key) is bytes else self.key
            place = unpack_namespace(self.namespace)
            raise DamagedValue(f"the item {name!r} under {place!r}: {error}") from error
