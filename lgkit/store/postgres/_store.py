"""How the sync and the async PostgreSQL store are opened, and the settings that only they have."""

import math
from typing import Any, Literal, Self, TypedDict, cast

from lgkit._text import suggest
from lgkit.store._index import IndexConfig
from lgkit.store._search import Ranking, cosine, dot_product
from lgkit.store._sql_store import SqlStore
from lgkit.store.base import TTLConfig
from lgkit.store.postgres._table import PostgresItemTable

_SCORES = {"cosine": cosine, "inner_product": dot_product, "l2": lambda a, b: -math.dist(a, b)}


class PoolConfig(TypedDict, total=False):
    """A pool of connections. Any other argument of `psycopg_pool.ConnectionPool` may be added.

    Attributes:
        min_size: The number of connections that are kept open. By default 1.
        max_size: The most connections that may be open at once. By default `min_size`.
        kwargs: Arguments for `psycopg.connect`.
    """

    min_size: int
    max_size: int | None
    kwargs: dict[str, Any]


class PostgresIndexConfig(IndexConfig, total=False):
    """`IndexConfig`, with the settings that LangGraph adds for PostgreSQL.

    Attributes:
        dims: The length of a vector.
        embed: What turns texts into vectors, as in `IndexConfig`.
        fields: The paths of the fields to embed. By default the whole value is embedded.
        distance_type: What `score` is: the cosine (the default), the dot product, or minus the
            distance.
        ann_index_config: Tunes pgvector's approximate search in LangGraph. It has no effect here,
            since search is exact.
    """

    distance_type: Literal["cosine", "inner_product", "l2"]
    ann_index_config: dict[str, Any]


class CommonPostgresStore(SqlStore):
    _table: PostgresItemTable
    _keeps_unit_vectors = False  # Two of the scores depend on a vector's length.

    def __init__(
        self,
        conn: Any,
        *,
        pipe: Any = None,
        deserializer: Any = None,
        index: PostgresIndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> None:
        """Keep items in a PostgreSQL database, which a `PostgresSaver` may share.

        Args:
            conn: A URL, or a connection or pool of psycopg 3. Given an async one, the store opens
                a connection of its own with the same parameters.
            pipe: Must be None. The store does not work in psycopg's pipeline mode.
            deserializer: Must be None. Values keep their own types, and are not stored as JSON.
            index: Turns on search by meaning, as in `{"embed": model, "dims": 1536}`.
            ttl: How items expire, in minutes, as in `{"default_ttl": 60}`.
        """
        if pipe is not None:
            raise ValueError(
                "The store needs each answer before its next statement, so it cannot use a "
                "pipeline. Leave out `pipe`, and pass a connection that is not in pipeline mode."
            )
        distance = (index or {}).get("distance_type", "cosine")
        if distance not in _SCORES:
            raise ValueError(
                f"The store's index has no distance_type {distance!r}. {suggest(distance, _SCORES)}"
            )
        own = PostgresIndexConfig.__annotations__.keys() - IndexConfig.__annotations__.keys()
        common = {key: value for key, value in (index or {}).items() if key not in own}
        super().__init__(deserializer, cast(IndexConfig, common), ttl)
        self.index_config = index
        self._table = PostgresItemTable(conn)
        self._table.ranking = Ranking(_SCORES[distance], keeps_unembedded=False)
        self._given = None if isinstance(conn, str) else conn

    @property
    def conn(self) -> Any:
        """The connection or pool that the store was given, or else the one that it opened."""
        return self._table.connection_or_pool() if self._given is None else self._given

    @classmethod
    def from_conn_string(
        cls,
        conn_string: str,
        *,
        pipeline: bool = False,
        pool_config: PoolConfig | None = None,
        index: PostgresIndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> Self:
        """Make a store. A `with` or `async with` block closes it, and it also works without one.

        Args:
            conn_string: A URL such as `postgresql://user:password@host/database`.
            pipeline: Has no effect. In LangGraph it changes how statements are sent.
            pool_config: Opens a pool, as in `{"min_size": 1, "max_size": 10}`. Without one the
                store has a single connection, and its calls take turns.
            index: Turns on search by meaning, as in `{"embed": model, "dims": 1536}`.
            ttl: How items expire, in minutes, as in `{"default_ttl": 60}`.
        """
        store = cls(conn_string, index=index, ttl=ttl)
        if pool_config is not None:
            store._table.open_pool(pool_config)
        return store
