"""The saver whose history lasts as long as the process.

It is the simplest saver: its `Thread` objects (see `_thread`) are the only copy of the history, and
one lock makes each commit atomic. Values are frozen as in any other saver, so a node that changes a
value in place does not change the past. docs/values.md lists the objects that cannot be copied.
"""

import weakref
from collections.abc import Mapping
from types import MappingProxyType

from lgkit import _forks
from lgkit.checkpoint import _codec, _records
from lgkit.checkpoint._thread import Thread as _Thread
from lgkit.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

__all__ = ["InMemorySaver", "MemorySaver"]


class InMemorySaver(BaseCheckpointSaver):
    """Keeps every checkpoint in memory. Each step adds only about as much as it wrote.

    Use it as `builder.compile(checkpointer=InMemorySaver())`. To keep history after the process
    ends, use `lgkit.checkpoint.sqlite.SqliteSaver`.
    """

    _blocking = False
    _thread_class = _Thread

    def __init__(self, *, serde: object = None) -> None:
        """Make an empty saver.

        Args:
            serde: A `JsonPlusSerializer`, which changes nothing. Any other serializer is refused.
        """
        self.serde = serde
        self._codec: _codec.Codec = _codec.MemoryCodec()
        self._lock = _forks.lock()
        self._written: dict[str, _Thread] = {}
        """The threads that have at least one entry."""
        # Every thread in use. The references are weak, so reading an unknown id leaves nothing.
        self._opened: weakref.WeakValueDictionary[str, _Thread] = weakref.WeakValueDictionary()

    def _open(self, thread_id: str) -> _Thread:
        with self._lock:
            thread = self._opened.get(thread_id)
            if thread is None:
                thread = self._opened[thread_id] = self._thread_class(thread_id, self._codec)
            return thread

    def _commit(
        self, thread: _Thread, entry: _records.Commit | _records.Note, version: int | None
    ) -> None:
        with self._lock:
            if self._written.get(thread.id) is not thread:
                if self._opened.get(thread.id) is not thread:
                    raise thread.conflict("it was deleted")
                self._written[thread.id] = thread
            thread.check(entry, version)
            thread.add(entry)

    @property
    def storage(self) -> Mapping[str, dict[str, dict[str, CheckpointTuple]]]:
        """A read-only copy of everything, by thread, namespace and checkpoint id."""
        found: dict[str, dict[str, dict[str, CheckpointTuple]]] = {}
        for saved in reversed(list(self.list(None))):
            at = saved.config["configurable"]
            namespaces = found.setdefault(at["thread_id"], {})
            namespaces.setdefault(at["checkpoint_ns"], {})[at["checkpoint_id"]] = saved
        return MappingProxyType(found)

    def list_threads(self) -> list[str]:
        """Return the id of every thread, oldest first."""
        return list(self._written)

    def delete_thread(self, thread_id: str) -> None:
        """Remove a thread with its whole history.

        Args:
            thread_id: The thread to remove. An unknown id is not an error.
        """
        with self._lock:
            self._written.pop(str(thread_id), None)
            self._opened.pop(str(thread_id), None)


MemorySaver = InMemorySaver
