"""Write a file whole or not at all, and tell what a file holds without harming it.

The content goes to a *draft* in a temporary folder beside the target, and the draft is renamed once
it is complete. So a full disk, an error or Ctrl-C leaves the earlier file as it was.
"""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePath

from lgkit.errors import StorageError

SQLITE_MARK = b"SQLite format 3\0"
"""What every SQLite database begins with."""
_SQLITE_HEADER = 100
_SQLITE_COMPANIONS = ("wal", "shm", "journal")


def write(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace the file at `path`, unless it is a database. A device or a pipe is written to."""
    if os.path.exists(path) and not os.path.isfile(path):
        Path(path).write_bytes(content)
        return
    with replacing(path) as draft:
        if os.path.isfile(path) and start_of(path).startswith(SQLITE_MARK):
            raise refusal(path, "is a saved run or another SQLite database")
        draft.write_bytes(content)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Lend the path of a draft, which replaces `path` if the block ends without an exception.

    A symbolic link stays, and the file that it leads to is replaced. That keeps its permissions
    and, where the system allows, its owner. An `OSError` names `path`, and not the draft.
    """
    file = Path(os.path.realpath(path))
    try:
        earlier = _replaceable(file)
        folder = tempfile.mkdtemp(prefix=".lgkit-", dir=file.parent)
        try:
            yield (draft := Path(folder, file.name))
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if earlier:
                _pass_on_access(earlier, draft)
            draft.replace(file)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def refusal(path: str | os.PathLike[str], cause: str) -> StorageError:
    return StorageError(
        f"{os.fspath(path)!r} {cause}, and writing there would replace it. "
        "Choose a new name, or delete that file first."
    )


def start_of(path: str | os.PathLike[str]) -> bytes:
    """Return a file's first bytes. For a SQLite database that is only `SQLITE_MARK`.

    Closing a file drops every lock that the process has on it, and SQLite can lose commits without
    its locks. It guards against that when it closes a file itself, so it has the first look.
    """
    import sqlite3

    if os.path.getsize(path) >= _SQLITE_HEADER:
        uri = sqlite_uri(Path(path).absolute(), "mode=ro&immutable=1")
        try:
            with closing(sqlite3.connect(uri, uri=True)) as connection:
                connection.execute("PRAGMA schema_version")
            return SQLITE_MARK
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", "") == "SQLITE_CORRUPT":
                return SQLITE_MARK
    with open(path, "rb") as file:
        return file.read(_SQLITE_HEADER)


def sqlite_uri(file: PurePath, options: str) -> str:
    """Return the URI of an absolute path. SQLite takes no host, so a server goes in the path."""
    uri = file.as_uri()
    if not uri.startswith("file:///"):
        uri = uri.replace("file://", "file:////", 1)
    return f"{uri}?{options}"


def _replaceable(file: Path) -> os.stat_result | None:
    """Return the status of the file that is there, if any. Raise if it must stay."""
    stem, _, ending = str(file).rpartition("-")
    if ending in _SQLITE_COMPANIONS and os.path.isfile(stem) and start_of(stem) == SQLITE_MARK:
        raise StorageError(f"{str(file)!r} belongs to the database {stem!r}. Choose another name.")
    try:
        status = file.stat()
    except FileNotFoundError:
        return None
    if not file.is_file():
        raise StorageError(f"{str(file)!r} is a folder or a device. Name a file.")
    if not os.access(file, os.W_OK):  # Renaming asks only for the folder's permission.
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return status


def _pass_on_access(earlier: os.stat_result, draft: Path) -> None:
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(draft, -1, earlier.st_gid)
            os.chown(draft, earlier.st_uid, -1)
    with suppress(PermissionError):  # Some file systems have no permissions to set.
        draft.chmod(earlier.st_mode & 0o777)
