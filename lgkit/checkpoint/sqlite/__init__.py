"""History in a SQLite file: no server, and nothing to install."""

import os
import sqlite3
from contextlib import AbstractContextManager, closing
from typing import Self

from lgkit.checkpoint._log import database as _database
from lgkit.checkpoint._log import saver as _saver
from lgkit.checkpoint._log import sqlite as _dialect

__all__ = ["SqliteSaver"]


class SqliteSaver(_dialect.HasConn, _saver.DurableSaver):
    """Keeps history in a SQLite file. Each step is stored before the next begins."""

    def __init__(
        self, conn: sqlite3.Connection | str | os.PathLike[str], *, serde: object = None
    ) -> None:
        """Open the database. The tables are created by the first write.

        Args:
            conn: The path of a file, which is created if it is missing; `":memory:"`; or an open
                `sqlite3` connection, which stays yours to close.
            serde: A `JsonPlusSerializer`, which changes nothing. Any other serializer is refused.
        """
        self.serde = serde
        database = _dialect.SqliteDatabase.open(conn, type(self).__name__)
        super().__init__(database)
        self._path = database.path
        self._offer(database, conn)

    @classmethod
    def from_conn_string(cls, conn_string: str | os.PathLike[str], *, serde: object = None) -> Self:
        """Return a saver for a file. Use it as it is, or in a `with` block, which closes it.

        Args:
            conn_string: The path of a file, which is created if it is missing, or `":memory:"`. It
                is not a URL.
            serde: A `JsonPlusSerializer`, which changes nothing. Any other serializer is refused.
        """
        return cls(conn_string) if serde is None else cls(conn_string, serde=serde)

    def _remains(self) -> AbstractContextManager[_database.Database]:
        return (
            closing(_dialect.Remains.for_reading(self._path)) if self._path else super()._remains()
        )
