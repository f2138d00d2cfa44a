"""Long-term memory in PostgreSQL. Needs psycopg 3, and no extension on the server."""

from lgkit.store.postgres.aio import AsyncPostgresStore
from lgkit.store.postgres.base import PoolConfig, PostgresStore

__all__ = ["AsyncPostgresStore", "PoolConfig", "PostgresStore"]
