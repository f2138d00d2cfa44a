"""History in Redis, with no server modules. Needs redis-py."""

from collections.abc import Mapping
from typing import Any, Self

from lgkit.checkpoint._log import redis as _dialect
from lgkit.checkpoint._log import saver as _saver

__all__ = ["RedisSaver"]


class RedisSaver(_saver.DurableSaver):
    """Stores each superstep before the next begins. Takes a URL or a client.

    With `ttl={"default_ttl": minutes}`, a thread expires that long after its last write, or with
    `"refresh_on_read": True` after its last use.
    """

    def __init__(
        self,
        redis_url: str | None = None,
        *,
        redis_client: Any = None,
        connection_args: Mapping[str, Any] | None = None,
        ttl: Mapping[str, Any] | None = None,
    ) -> None:
        if (redis_url is None) == (redis_client is None):
            raise TypeError(
                f"{type(self).__name__} takes either a URL, such as 'redis://host:6379', "
                "or a redis_client."
            )
        source = redis_client if redis_url is None else redis_url
        super().__init__(_dialect.RedisDatabase(source, connection_args or {}, ttl or {}))

    @classmethod
    def from_conn_string(cls, redis_url: str | None = None, **options: Any) -> Self:
        """Connect on first use. A `with` block closes the saver; it also works without."""
        return cls(redis_url, **options)
