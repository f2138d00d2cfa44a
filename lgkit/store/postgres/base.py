"""The PostgreSQL store, and the types of its settings."""

from lgkit.store import _sql_store
from lgkit.store.postgres import _store
from lgkit.store.postgres._store import PoolConfig, PostgresIndexConfig

__all__ = ["PoolConfig", "PostgresIndexConfig", "PostgresStore"]


class PostgresStore(_store.CommonPostgresStore, _sql_store.PlainUpkeep):
    """Keeps items in PostgreSQL, for sync and async graphs. Takes a URL, a connection or a pool."""
