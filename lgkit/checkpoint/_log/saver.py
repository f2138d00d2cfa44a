"""The saver that every database shares.

It owns a `Database` and a cache of the threads that were used last. Opening a thread always asks
the database for its head, so a cached thread never hides what another process has stored.
"""

import os
from contextlib import AbstractContextManager, nullcontext

from lgkit.checkpoint._codec import DiskCodec
from lgkit.checkpoint._log.cache import ThreadCache
from lgkit.checkpoint._log.checksums import Damage, Head, damaged, thread_key
from lgkit.checkpoint._log.database import Database
from lgkit.checkpoint._log.files import new_file
from lgkit.checkpoint._log.salvage import copy_intact_rows
from lgkit.checkpoint._log.thread import LogThread
from lgkit.checkpoint._records import Commit, Note
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.errors import StorageError


class DurableSaver(BaseCheckpointSaver):
    """A saver whose history outlasts the process. Its subclasses only choose the database."""

    def __init__(self, database: Database) -> None:
        self._backend, codec = database, DiskCodec()
        self._cache = ThreadCache(lambda thread_id: LogThread(thread_id, database, codec))

    def _open(self, thread_id: str) -> Thread:
        while True:
            thread = self._cache.get(thread_id)
            thread.refresh()
            if not thread.lost:
                return thread

    def _commit(self, thread: Thread, entry: Commit | Note, version: int | None) -> None:
        assert isinstance(thread, LogThread)
        thread.commit(entry, version)
        self._cache.grown.add(thread.id)

    def list_threads(self) -> list[str]:
        """Return the id of every thread, oldest first."""
        place = self._backend.place
        try:
            heads = sorted(Head.from_bytes(head, place) for head in self._backend.heads())
        except Damage as damage:
            raise damaged(place, None, damage) from None
        return [head.thread_id for head in heads]

    def delete_thread(self, thread_id: str) -> None:
        """Remove a thread with its whole history.

        Args:
            thread_id: The thread to remove. An unknown id is not an error.
        """
        self._backend.delete(thread_key(str(thread_id)))
        self._cache.drop(str(thread_id))

    def salvage(self, thread_id: str, path: str | os.PathLike[str]) -> int:
        """Copy a damaged thread, up to the first damage, to a new SQLite file.

        Args:
            thread_id: The thread to copy. The original stays as it is.
            path: The file to create. Open it afterwards with `SqliteSaver(path)`.

        Returns:
            How many checkpoints were copied.

        Raises:
            StorageError: If `path` exists, or if the thread has no intact checkpoint.
        """
        if os.path.lexists(os.path.expanduser(path)):
            raise StorageError(f"{os.fspath(path)!r} exists already. Salvage to a new file.")
        with self._remains() as source, new_file(path) as target:
            return copy_intact_rows(str(thread_id), source, target)

    def _remains(self) -> AbstractContextManager[Database]:
        """Lend the database that `salvage` reads. For SQLite, it is one that tolerates damage."""
        return nullcontext(self._backend)

    def setup(self) -> None:
        """Connect, and create the tables. Optional: the first write does so too."""
        self._backend.setup()

    def close(self) -> None:
        """Close the connections that the saver opened. One that you passed in stays open."""
        self._backend.close()
        self._cache.clear()

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aexit__(self, *exception: object) -> None:
        await self._off_loop(self.close)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._backend.place}>"


class AwaitedSetup(DurableSaver):
    """Makes `setup` a coroutine, as it is in LangGraph's async savers.

    Nothing else sets an async saver apart, since every saver serves both sync and async graphs.
    """

    async def setup(self) -> None:  # type: ignore[override]
        """Connect, and create the tables. Optional: the first write does so too."""
        await self._off_loop(self._backend.setup)
