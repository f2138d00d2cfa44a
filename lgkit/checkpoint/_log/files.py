"""Write a SQLite file of saved threads, whole or not at all. It replaces only such a file."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

from lgkit import _files
from lgkit.checkpoint._log.sqlite import JOURNALS, SqliteDatabase
from lgkit.errors import StorageError


@contextmanager
def new_file(path: str | os.PathLike[str], replaces: int = 1) -> Iterator[SqliteDatabase]:
    """Lend an empty database, which replaces `path` if the block ends without an exception.

    A file with more threads than `replaces` is refused.
    """
    file = os.path.realpath(os.path.expanduser(path))
    try:
        with _files.replacing(file) as draft:
            if os.path.exists(file) and (cause := _why_not_replace(file, replaces)):
                raise _files.refusal(file, cause)
            _require_no_journal(file)
            with closing(SqliteDatabase.for_a_draft(draft)) as database:
                database.place = f"SQLite file {file!r}"
                yield database
    except OSError as error:
        message = f"Could not save to {file!r}: {error.strerror}. Choose another place."
        raise StorageError(message) from error


def _require_no_journal(file: str) -> None:
    """Refuse a name whose journal is still there, since SQLite would read it into the new file."""
    for journal in (file + suffix for suffix in JOURNALS):
        if os.path.exists(journal):
            raise StorageError(
                f"{journal!r} holds the newest steps of an earlier database of that name, and "
                f"would spoil {file!r}. Choose a new name, or delete that file first."
            )


def _why_not_replace(file: str, most: int) -> str | None:
    start = _files.start_of(file)
    if not start.startswith(_files.SQLITE_MARK):
        return "holds something other than a saved run" if start else None
    with closing(SqliteDatabase.for_reading(file)) as existing:
        return existing.why_not_replace(most)
