"""SQLite's dialect of the store's table. A write locks the whole file, so writers take turns."""

from typing import Any

from lgkit.checkpoint._log.sqlite import SqliteDatabase
from lgkit.store._table import COMMON_SCHEMA, ITEMS, ItemTable


class SqliteItemTable(ItemTable, SqliteDatabase):
    schema = (  # type: ignore[assignment]
        f"CREATE TABLE IF NOT EXISTS {ITEMS} (id INTEGER PRIMARY KEY, namespace BLOB, key BLOB, "
        "expires_at INTEGER, created_at INTEGER, updated_at INTEGER, lifetime INTEGER, "
        "checksum INTEGER, value BLOB, vectors BLOB, UNIQUE (namespace, key))",
        *COMMON_SCHEMA,
    )
    if_damaged = "Restore a backup."

    def _check_vacant(self, cursor: Any, tables: set[str]) -> None:
        super()._check_vacant(cursor, tables)
        # The saver's own check refuses a truncated file, and one with LangGraph's threads.
        self._look_at_tables(cursor)
