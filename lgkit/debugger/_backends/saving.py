"""Write a thread to a file, with notes that only the file gets, and with no secret in its records.

Both runtimes copy a config's plain values into each checkpoint's metadata.
"""

import os
from collections.abc import Mapping
from typing import Any

from lgkit.checkpoint import _archive
from lgkit.checkpoint._log.files import new_file
from lgkit.checkpoint._log.saver import DurableSaver
from lgkit.checkpoint._records import Commit, Note
from lgkit.checkpoint._thread import Thread
from lgkit.debugger._backends.stored import ThreadReader
from lgkit.debugger._secrets import is_secret, without_secrets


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


def save(
    reader: ThreadReader,
    path: str | os.PathLike[str],
    notes: Mapping[str, Any],
    secrets: tuple[str, ...],
) -> None:
    """Write the thread with all its branches and notes. On failure, `path` stays as it was."""
    thread_id = reader.thread_id
    source = reader.saver._open(thread_id)
    if "" not in source.heads:
        raise ValueError(f"Thread {thread_id!r} has no checkpoint to save. Run it first.")
    with new_file(path) as draft:
        file = _DiscreetSaver(draft)
        file.secrets = secrets
        _archive._write(source, file, thread_id)
        for name, value in notes.items():
            file._write_note(thread_id, name, value)
