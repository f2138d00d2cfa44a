"""PostgreSQL's dialect of the store's table.

Writers run side by side, and none can deadlock. Each first takes a lock for every item that it
will put or delete, in ascending order. Renewing and sweeping pass over a row that another
transaction holds, which is then being replaced, renewed or deleted anyway.
"""

import inspect
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from lgkit.checkpoint._log.database import GONE, require_driver
from lgkit.checkpoint._log.postgres import _DEFAULTS, PostgresDatabase
from lgkit.store._table import COMMON_SCHEMA, FORMAT, ITEMS, ItemTable, Name

_Result = TypeVar("_Result")

_LOCKS = 64
"""Items share this many locks, since the server has room for only 64 in each transaction."""

_GONE = "Check that the server is running and that the address and password are right."
_REMEDIES = {
    "42501": f"Grant this role access to {ITEMS} and {FORMAT}, or call setup() as one that may.",
    "54000": "An item's namespace and key may take about 2,600 bytes together. Shorten them.",
}


class PostgresItemTable(ItemTable, PostgresDatabase):
    schema = (  # type: ignore[assignment]
        # IF NOT EXISTS alone fails when two sessions create a table at once.
        "SELECT pg_advisory_xact_lock(hashtext('lgkit'))",
        f"CREATE TABLE IF NOT EXISTS {ITEMS} (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, "
        "expires_at bigint, created_at bigint, updated_at bigint, lifetime bigint, "
        "checksum bigint, namespace bytea NOT NULL, key bytea NOT NULL, value bytea, "
        "vectors bytea, UNIQUE (namespace, key))",
        *COMMON_SCHEMA,
    )
    unless_busy = f"id IN (SELECT id FROM {ITEMS} WHERE {{}} FOR UPDATE SKIP LOCKED)"
    _owns_pool = False

    def open_pool(self, settings: Mapping[str, Any]) -> None:
        """Take connections from a new pool, which is closed with the table."""
        if awaited := [key for key in settings if inspect.iscoroutinefunction(settings[key])]:
            raise TypeError(
                f"pool_config[{awaited[0]!r}] is async. Make it a plain function: the store uses "
                "sync connections, which serve async graphs from worker threads."
            )
        kwargs = {**_DEFAULTS, "autocommit": True, **self._parameters}
        kwargs |= settings.get("kwargs") or {}
        options = {"min_size": 1, **settings, "kwargs": kwargs, "open": True}
        self._pool = require_driver("psycopg_pool", "postgres").ConnectionPool(**options)
        self._owns_pool = True

    def connection_or_pool(self) -> Any:
        """Return the pool if there is one, and else the connection, opening it if need be."""
        self._require_open()
        self._notice_fork()
        if self._pool is not None:
            return self._pool
        connection = self._run(lambda cursor: cursor.connection, writing=False)
        if connection.info.transaction_status.name == "IDLE":
            connection.autocommit = True  # Or the caller's first query would open a transaction.
        return connection

    def close(self) -> None:
        super().close()
        if self._owns_pool and self._pool is not None:
            self._pool.close()

    def scan(
        self,
        cursor: Any,
        query: str,
        parameters: Sequence[Any],
        use: Callable[[Iterable[Any]], _Result],
    ) -> _Result:
        # An ordinary cursor would fetch every row at once. A named one needs a transaction.
        def work(cursor: Any) -> list[_Result]:
            tuples = self._driver.rows.tuple_row
            with cursor.connection.cursor("lgkit_scan", row_factory=tuples, binary=True) as rows:
                return [use(self.execute(rows, query, parameters))]

        idle = cursor.connection.info.transaction_status.name == "IDLE"
        return (self._transact(cursor, work) if idle else work(cursor))[0]

    def _reserve(self, cursor: Any, names: Sequence[Name]) -> None:
        if locks := sorted({zlib.crc32(namespace + key) % _LOCKS for namespace, key in names}):
            # Advisory locks, since an item that is new has no row to lock.
            take = f"SELECT pg_advisory_xact_lock(hashtext('{ITEMS}'), n) FROM unnest(?::int[]) n"
            self.execute(cursor, take, (locks,))

    def _explain(self, error: Any) -> str:
        if remedy := _REMEDIES.get(error.sqlstate):
            return f"{error.diag.message_primary}. {remedy}"
        return super()._explain(error).replace(GONE, _GONE)
