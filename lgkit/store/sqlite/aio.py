"""LangGraph's name for the SQLite store of async graphs."""

from lgkit.store import _sql_store
from lgkit.store.sqlite import _store

__all__ = ["AsyncSqliteStore"]


class AsyncSqliteStore(_store.CommonSqliteStore, _sql_store.AwaitedUpkeep):
    """`SqliteStore`, except that `setup` and the sweeping methods are awaited."""
