"""Write a SQLite file, whole or not at all.

It is written to a *draft* in a temporary folder beside the target, and the draft is renamed
once it is complete. A database with other tables, or with more threads than the caller `replaces`,
is never replaced.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from lgkit.checkpoint._log.sqlite import SqliteDatabase
from lgkit.errors import StorageError


@contextmanager
def new_file(path: str | os.PathLike[str], replaces: int = 1) -> Iterator[SqliteDatabase]:
    """Lend an empty database, which replaces `path` if the block ends without an exception."""
    file = Path(path).expanduser().resolve()
    if file.is_file():
        with closing(SqliteDatabase.for_reading(file)) as existing:
            if cause := existing.why_not_replace(replaces):
                raise StorageError(
                    f"{str(file)!r} {cause}, and saving would replace it. Choose a new name."
                )
    try:
        with tempfile.TemporaryDirectory(prefix=".lgkit-", dir=file.parent) as folder:
            draft = Path(folder, file.name)
            with closing(SqliteDatabase.for_a_draft(draft)) as database:
                database.place = f"SQLite file {str(file)!r}"
                yield database
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            with suppress(FileNotFoundError):
                shutil.copymode(file, draft)
            draft.replace(file)
    except OSError as error:
        message = f"Could not save to {str(file)!r}: {error.strerror}. Choose another place."
        raise StorageError(message) from error
