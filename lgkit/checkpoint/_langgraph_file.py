"""Recognise and open the file of LangGraph's `SqliteSaver`, without importing LangGraph."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from lgkit._files import sqlite_uri

_COLUMNS = """
    SELECT count(*) FROM pragma_table_info('checkpoints')
    WHERE name IN ('thread_id', 'checkpoint_ns', 'checkpoint_id', 'checkpoint')
"""
_THREADS = "SELECT thread_id FROM checkpoints GROUP BY thread_id ORDER BY min(rowid)"


@contextmanager
def connect(path: str | os.PathLike[str]) -> Iterator[sqlite3.Connection | None]:
    """Lend a connection that changes no file, or None if the file is not one of LangGraph's.

    The newest commits may be only in the file's *log*, `-wal`. Connections share an index of that
    log, `-shm`, and even one that only reads would create or update the index.
    """
    file = Path(path).expanduser().resolve()
    log, index = Path(f"{file}-wal"), Path(f"{file}-shm")
    with ExitStack() as stack:
        if log.exists() and index.exists():
            options = "mode=ro&readonly_shm=1"
        elif log.exists() and log.stat().st_size and file.is_file():
            # Nobody has it open. That matters, since closing a file drops this process's locks.
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="lgkit-"))
            shutil.copyfile(log, Path(folder, log.name))
            file, options = shutil.copyfile(file, Path(folder, file.name)), "mode=ro"
        else:
            options = "mode=ro" if Path(f"{file}-journal").exists() else "mode=ro&immutable=1"
        try:
            connection = sqlite3.connect(sqlite_uri(file, options), uri=True)
            stack.enter_context(closing(connection))
            is_theirs = connection.execute(_COLUMNS).fetchone() == (4,)
        except sqlite3.Error:
            is_theirs = False  # lgkit's own reader will say what is wrong with the file.
        yield connection if is_theirs else None


def thread_ids(connection: sqlite3.Connection) -> list[str]:
    """Return the id of every thread, oldest first. The saver would decode every checkpoint."""
    return [str(thread_id) for (thread_id,) in connection.execute(_THREADS)]


def has_table(connection: sqlite3.Connection, name: str) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchall())
