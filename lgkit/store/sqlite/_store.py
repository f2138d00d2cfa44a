"""How the sync and the async SQLite store are opened."""

import os
import sqlite3
from typing import Any, Self

from lgkit.checkpoint._log.sqlite import HasConn
from lgkit.store._index import IndexConfig
from lgkit.store._sql_store import SqlStore
from lgkit.store.base import TTLConfig
from lgkit.store.sqlite._table import SqliteItemTable


class CommonSqliteStore(HasConn, SqlStore):
    def __init__(
        self,
        conn: sqlite3.Connection | str | os.PathLike[str],
        *,
        deserializer: Any = None,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> None:
        """Keep items in a SQLite database, which a `SqliteSaver` may share.

        Args:
            conn: The path of a file, `":memory:"`, or a `sqlite3` or aiosqlite connection.
            deserializer: Must be None. Values keep their own types, and are not stored as JSON.
            index: Turns on search by meaning, as in `{"embed": model, "dims": 1536}`.
            ttl: How items expire, in minutes, as in `{"default_ttl": 60}`.
        """
        super().__init__(deserializer, index, ttl)
        self._table = table = SqliteItemTable.open(conn, type(self).__name__)
        self._offer(table, conn)

    @classmethod
    def from_conn_string(
        cls,
        conn_string: str | os.PathLike[str],
        *,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> Self:
        """Open or create a store. A `with` block closes it, and it also works without one.

        Args:
            conn_string: The path of a file, or `":memory:"`.
            index: Turns on search by meaning, as in `{"embed": model, "dims": 1536}`.
            ttl: How items expire, in minutes, as in `{"default_ttl": 60}`.
        """
        return cls(conn_string, index=index, ttl=ttl)
