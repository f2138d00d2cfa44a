"""History in a SQLite file: no server, and nothing to install."""

import os
import sqlite3
from contextlib import AbstractContextManager, closing
from typing import Self

from lgkit.checkpoint._log import database as _database
from lgkit.checkpoint._log import saver as _saver
from lgkit.checkpoint._log import sqlite as _dialect

__all__ = ["SqliteSaver"]


class SqliteSaver(_saver.DurableSaver):
    """Stores each superstep in SQLite before the next begins. Takes a connection or a path."""

    def __init__(self, conn: sqlite3.Connection | str | os.PathLike[str]) -> None:
        backend = _dialect.SqliteDatabase.open(conn, type(self).__name__)
        super().__init__(backend)
        self._path = backend.path
        self.conn = backend.connection if isinstance(conn, str | os.PathLike) else conn

    @classmethod
    def from_conn_string(cls, conn_string: str | os.PathLike[str]) -> Self:
        """Open or create a file, or `":memory:"`. A `with` block closes it; it works without."""
        return cls(conn_string)

    def _remains(self) -> AbstractContextManager[_database.Database]:
        return (
            closing(_dialect.Remains.for_reading(self._path)) if self._path else super()._remains()
        )
