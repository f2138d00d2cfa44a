"""LangGraph's name for the PostgreSQL store of async graphs."""

from lgkit.store import _sql_store
from lgkit.store.postgres import _store

__all__ = ["AsyncPostgresStore"]


class AsyncPostgresStore(_store.CommonPostgresStore, _sql_store.AwaitedUpkeep):
    """`PostgresStore`, except that `setup` and the sweeping methods are awaited."""
