"""History in Redis, with no server modules. Needs redis-py."""

from collections.abc import Mapping
from typing import Any, Self

from lgkit.checkpoint._log import redis as _dialect
from lgkit.checkpoint._log import saver as _saver

__all__ = ["RedisSaver"]


class RedisSaver(_saver.DurableSaver):
    """Keeps history in Redis. Each step is stored before the next begins."""

    def __init__(
        self,
        redis_url: str | None = None,
        *,
        redis_client: Any = None,
        connection_args: Mapping[str, Any] | None = None,
        ttl: Mapping[str, Any] | None = None,
        serde: object = None,
    ) -> None:
        """Make a saver from either a URL or a client. It first contacts the server when it is used.

        Args:
            redis_url: A URL such as `"redis://host:6379"`.
            redis_client: A `redis.Redis` client to use in place of a URL. It stays yours to close.
            connection_args: Keyword arguments for `redis.Redis.from_url`. They need `redis_url`.
            ttl: When threads expire; by default, never. With `{"default_ttl": 60}`, a thread
                expires 60 minutes after its last write. Add `"refresh_on_read": True` to count from
                its last use.
            serde: A `JsonPlusSerializer`, which changes nothing. Any other serializer is refused.
        """
        self.serde = serde
        if (redis_url is None) == (redis_client is None):
            raise TypeError(
                f"{type(self).__name__} takes either a URL, such as 'redis://host:6379', "
                "or a redis_client."
            )
        source = redis_client if redis_url is None else redis_url
        super().__init__(_dialect.RedisDatabase(source, connection_args or {}, ttl or {}))

    @classmethod
    def from_conn_string(cls, redis_url: str | None = None, **options: Any) -> Self:
        """Return a saver for a URL. Use it as it is, or in a `with` block, which closes it.

        Args:
            redis_url: A URL such as `"redis://host:6379"`.
            **options: The constructor's other arguments, such as `redis_client` or `ttl`.
        """
        return cls(redis_url, **options)
