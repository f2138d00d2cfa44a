"""Find the cause of a SQLite error, and its remedy."""

import os
import shutil
import sqlite3
import tempfile
from codecs import BOM_UTF8
from contextlib import suppress

from lgkit._files import SQLITE_MARK, start_of

_ROOM_TO_START = 1024 * 1024
"""With fewer free bytes than this, a disk counts as full."""

_NO_ROOM = "The disk is full, or failing. Free some space; what was stored before is intact."
_READ_ONLY = (
    "The file or its folder is read-only. SQLite must be able to write to both, "
    "so change their permissions or copy the file elsewhere."
)
_NO_WAL = (
    "SQLite cannot create, lock or share the files that it keeps beside the database (-wal and "
    "-shm). Network drives and folders shared with a virtual machine often do not allow that. "
    "Keep the database on a local disk."
)
_REMEDIES = {
    sqlite3.SQLITE_NOTADB: "It is a file of another kind, or its start is damaged. Check the path.",
    sqlite3.SQLITE_ERROR: "The file's tables are damaged, or not lgkit's. Restore a backup.",
    sqlite3.SQLITE_FULL: _NO_ROOM,
    sqlite3.SQLITE_READONLY: _READ_ONLY,
    sqlite3.SQLITE_PROTOCOL: _NO_WAL,
}
_FAILED_WRITES = {
    sqlite3.SQLITE_IOERR_WRITE,
    sqlite3.SQLITE_IOERR_FSYNC,
    sqlite3.SQLITE_IOERR_TRUNCATE,
    sqlite3.SQLITE_IOERR_SHMSIZE,
}
"""These may come of a quota, on a disk that has room."""
_FAILED_READS = {sqlite3.SQLITE_IOERR_READ, sqlite3.SQLITE_IOERR_SHORT_READ}


def code_of(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF


def explain(error: Exception, path: str) -> str:
    if os.path.isdir(path):
        return "it is a folder. Name a file in it."
    if code_of(error) == sqlite3.SQLITE_NOTADB and (other := other_kind(path)):
        return other
    if code_of(error) not in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_IOERR):
        return f"{error}. {_REMEDIES.get(code_of(error), '')}".rstrip()
    if not path:  # Only a temporary file can have failed.
        return f"{error}. {_NO_ROOM}"
    folder = os.path.dirname(path)
    if not os.path.isdir(folder):
        return f"the folder {folder!r} does not exist. Create it, or correct the path."
    if os.path.exists(path) and not os.access(path, os.R_OK):
        return "you have no permission to read it."
    return f"{error}. {_fault_of_folder(getattr(error, 'sqlite_errorcode', 0), path)}"


def _fault_of_folder(code: int, path: str) -> str:
    """Say why SQLite could not open or use a file. Its own message is the same for many causes."""
    folder = os.path.dirname(path)
    if code in _FAILED_READS:
        return "The disk is failing, or no longer connected."
    if not os.access(folder, os.W_OK):
        return _READ_ONLY
    if code in _FAILED_WRITES or shutil.disk_usage(folder).free < _ROOM_TO_START:
        return _NO_ROOM
    try:
        with tempfile.TemporaryFile(dir=folder), suppress(FileNotFoundError):
            os.stat(f"{path}-journal")  # The longest of the names that SQLite needs.
    except OSError as error:
        return f"The system says: {error.strerror}."
    return _NO_WAL if os.path.exists(path) else "The file is gone, or cannot be created there."


def other_kind(path: str) -> str | None:
    """Say what the file is, if it is plainly no database, whether whole or damaged."""
    try:
        start = start_of(path)
    except OSError:
        return None
    if SQLITE_MARK.startswith(start) or b"\0" in start:
        return None
    if start.removeprefix(BOM_UTF8).lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return (
            "it is a file of another kind, an HTML page. Open it in a browser. "
            "lgkit.load takes the file that save() writes, and not the page from to_html()."
        )
    return "it is a file of another kind, and neither a saved run nor a database. Check the path."
