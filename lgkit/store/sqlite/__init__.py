"""Long-term memory in a SQLite file."""

from lgkit.store.sqlite.aio import AsyncSqliteStore
from lgkit.store.sqlite.base import SqliteStore

__all__ = ["AsyncSqliteStore", "SqliteStore"]
