"""Write threads to a file, with notes that only the file gets, and with no secret in its records.

Both runtimes copy a config's plain values into each checkpoint's metadata.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from lgkit.checkpoint import _archive
from lgkit.checkpoint._codec import UnstorableValue
from lgkit.checkpoint._log.files import new_file
from lgkit.checkpoint._log.saver import DurableSaver
from lgkit.checkpoint._records import Commit, Note
from lgkit.checkpoint._thread import Thread
from lgkit.debugger._backends.stored import ThreadReader
from lgkit.debugger._secrets import is_secret, without_secrets
from lgkit.errors import StorageError


class _DiscreetSaver(DurableSaver):
    secrets: tuple[str, ...] = ()

    def _commit(self, thread: Thread, entry: Commit | Note, version: int | None) -> None:
        if isinstance(entry, Commit) and (checkpoint := entry.checkpoint):
            origin = checkpoint.origin
            kept = {
                name: value
                for name, value in origin.metadata.items()
                if name.startswith("lgkit_") or not is_secret(name, value, self.secrets)
            }
            if len(kept) < len(origin.metadata):
                checkpoint = checkpoint._replace(origin=origin._replace(metadata=kept))
                entry = entry._replace(checkpoint=checkpoint)
        if isinstance(entry, Commit):
            quiet = {
                key: each._replace(error=without_secrets(each.error, self.secrets))
                for key, each in entry.outcomes.items()
                if each.error
            }
            entry = entry._replace(outcomes={**entry.outcomes, **quiet}) if quiet else entry
        super()._commit(thread, entry, version)


class Saved(NamedTuple):
    """A thread, the id and the further notes that it has in a file, and the secrets to keep out."""

    reader: ThreadReader
    thread_id: str
    notes: Mapping[str, Any]
    secrets: tuple[str, ...]


def save(path: str | os.PathLike[str], threads: Sequence[Saved], replaces: int = 1) -> list[str]:
    """Write threads with all their branches and notes. On failure, `path` stays as it was.

    A file with more threads than `replaces` is refused. A thread with a value that no file can hold
    is left out, unless none would remain. Return the reason for each that is.
    """
    refusals: list[str] = []
    with new_file(path, replaces) as draft:
        file = _DiscreetSaver(draft)
        for reader, thread_id, notes, secrets in threads:
            source = reader.saver._open(reader.thread_id)
            if "" not in source.heads:
                raise ValueError(f"Thread {thread_id!r} has no checkpoint to save. Run it first.")
            file.secrets = secrets
            try:
                _archive._write(source, file, thread_id)
            except StorageError as error:
                is_last = len(refusals) == len(threads) - 1
                if is_last or not isinstance(error.__cause__, UnstorableValue):
                    raise
                refusals.append(str(error).replace(repr(reader.thread_id), repr(thread_id)))
                file.delete_thread(thread_id)
                continue
            for name, value in notes.items():
                file._write_note(thread_id, name, value)
    return refusals


def threads_noted(path: str | os.PathLike[str], note: str) -> int:
    """Return how many threads a file has, if each of them has this note. Otherwise, return 0."""
    with suppress(OSError, StorageError), _archive.open_file(path) as file:
        ids = file.list_threads()
        return len(ids) if all(file._read_note(id, note) for id in ids) else 0
    return 0
