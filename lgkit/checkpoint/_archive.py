"""Copy a thread: to a file, into memory, or to a new id in the same saver.

The file is an ordinary SQLite saver's.
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from lgkit._text import listed, suggest
from lgkit.checkpoint._codec import Codec, DiskCodec, MemoryCodec, UnstorableValue
from lgkit.checkpoint._copy import Copier
from lgkit.checkpoint._log.large import LargeValues
from lgkit.checkpoint._log.saver import DurableSaver
from lgkit.checkpoint._log.sqlite import SqliteDatabase
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.errors import StorageError


def open_file(path: str | os.PathLike[str]) -> DurableSaver:
    """Return a saver that reads the file and cannot change it. Use it in a `with` block."""
    if not Path(path).expanduser().exists():
        raise FileNotFoundError(f"There is no file {os.path.abspath(path)!r}. Check the path.")
    return DurableSaver(SqliteDatabase.for_reading(path))


def copy_thread(saver: BaseCheckpointSaver, source_id: str, target_id: str) -> None:
    """Copy a thread, with all its branches and notes, to an id that is not in use."""
    if "" in saver._open(target_id).heads:
        raise ValueError(f"Thread {target_id!r} exists already. Delete it, or copy to a new id.")
    _write(saver._open(source_id), saver, target_id)


def in_memory(source: Thread) -> InMemorySaver:
    """Return a new saver with a copy of a thread from any of lgkit's savers."""
    is_durable = isinstance(source.codec, LargeValues)
    saver = LoadedSaver(_LoadedCodec() if is_durable else source.codec)
    _write(source, saver, source.id)
    return saver


def _write(source: Thread, saver: BaseCheckpointSaver, thread_id: str) -> None:
    target = saver._open(thread_id)
    same_bytes = isinstance(source.codec, LargeValues) or target.codec is source.codec
    for entry in Copier(source, target, same_bytes=same_bytes).entries():
        saver._commit(target, entry, None)


def choose(thread_ids: list[str], wanted: str | None, place: str) -> str:
    """Return the thread that was asked for, or the only one. `place` begins each error."""
    if not thread_ids:
        raise StorageError(
            f"{place} holds no lgkit thread, and none of LangGraph's. It is empty, or of another "
            "kind."
        )
    if wanted is None and len(thread_ids) == 1:
        return thread_ids[0]
    if wanted is not None and str(wanted) in thread_ids:
        return str(wanted)
    if wanted is not None:
        raise ValueError(f"{place} has no thread {wanted!r}. {suggest(wanted, thread_ids)}")
    raise ValueError(
        f"{place} holds {len(thread_ids)} threads: {listed(thread_ids)}. "
        "Name the one to use with thread_id=."
    )


class _Kept(bytes):
    """The encoding of a value that was written after loading, and that no file could hold."""

    encoded: bytes


class _LoadedCodec(Codec):
    """Keeps the file's encodings, so that a class defined after loading is still found."""

    def __init__(self) -> None:
        self._disk, self._memory = DiskCodec(), MemoryCodec()

    def encode(self, value: Any) -> bytes:
        try:
            return self._disk.encode(value)
        except UnstorableValue:
            encoded = self._memory.encode(value)
        # No MessagePack data begins with this byte, so it cannot equal an encoding from the file.
        kept = _Kept(b"\xc1" + encoded)
        vars(kept).update(getattr(encoded, "__dict__", {}), encoded=encoded)
        return kept

    def encode_each(self, items: Sequence[Any]) -> list[bytes]:
        return [self.encode(item) for item in items]

    def decode(self, encoded: bytes) -> Any:
        if type(encoded) is _Kept:
            return self._memory.decode(encoded.encoded)
        return self._disk.decode(encoded)

    def decode_each(self, encodeds: Iterable[bytes]) -> list[Any]:
        return [self.decode(encoded) for encoded in encodeds]


class _LoadedThread(Thread):
    """A copy that is there to be browsed, whichever runtime wrote it."""

    find = Thread.locate


class LoadedSaver(InMemorySaver):
    """Holds the copy of a thread, in the encodings of `codec`."""

    _thread_class = _LoadedThread

    def __init__(self, codec: Codec) -> None:
        super().__init__()
        self._codec = codec
