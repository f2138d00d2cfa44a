"""The SQLite store."""

from lgkit.store import _sql_store
from lgkit.store._index import IndexConfig as SqliteIndexConfig
from lgkit.store.sqlite import _store

__all__ = ["SqliteIndexConfig", "SqliteStore"]


class SqliteStore(_store.CommonSqliteStore, _sql_store.PlainUpkeep):
    """Keeps items in SQLite, for sync and async graphs. Takes a connection or a path."""
