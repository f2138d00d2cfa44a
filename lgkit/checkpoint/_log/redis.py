"""The `Database` for Redis.

A thread is one hash, with a field for the head and one for each row, so it expires, moves and is
evicted as a whole. Redis runs a Lua script without interruption, which makes `append` atomic.
"""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from lgkit import _forks
from lgkit._text import suggest
from lgkit.checkpoint._log.database import GONE, Rows, closed, require_driver
from lgkit.errors import StorageError

_PREFIX = "lgkit:thread:"
_TTL_OPTIONS = ("default_ttl", "refresh_on_read")
_APPEND = """
if (redis.call('HGET', KEYS[1], 'head') or '') ~= ARGV[1] then return 0 end
if redis.call('HEXISTS', KEYS[1], ARGV[#ARGV - 1]) == 1 then return 0 end
for i = 4, #ARGV, 2 do redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1]) end
redis.call('HSET', KEYS[1], 'head', ARGV[2])
if ARGV[3] ~= '0' then redis.call('PEXPIRE', KEYS[1], ARGV[3]) end
return 1
"""
"""Takes the old head, the new head, the lifetime in milliseconds, then each row's number and bytes.
"""


class RedisDatabase:
    """Logs in Redis. `source` is a URL or a client, and the rest is as `RedisSaver` takes it."""

    def __init__(
        self, source: Any, connection_args: Mapping[str, Any], ttl: Mapping[str, Any]
    ) -> None:
        self._driver = require_driver("redis", "redis")
        self._milliseconds, self._refresh_on_read = _lifetime(ttl)
        self._owned, self._closed = isinstance(source, str), False
        if self._owned:
            settings = {"socket_connect_timeout": 10, "socket_timeout": 60, **connection_args}
            source = self._driver.Redis.from_url(source.strip(), **settings)
        elif not hasattr(source, "hmget") or inspect.iscoroutinefunction(source.execute_command):
            raise TypeError(
                "A Redis saver takes a URL or a redis.Redis client, not "
                f"{type(source).__module__}.{type(source).__name__}. Both serve async graphs "
                "without blocking, as in from_conn_string('redis://host:6379')."
            )
        elif connection_args:
            raise TypeError("connection_args go with a URL. Give them to your client instead.")
        self._last_client, self._process = source, os.getpid()
        address = source.get_connection_kwargs()
        where = address.get("path") or address.get("host")
        self.place = f"Redis at {where}" if where else "Redis"

    @property
    def _client(self) -> Any:
        """A client's pool notices a fork by itself, but a client with one connection does not."""
        client = self._last_client
        if self._process != os.getpid():
            if getattr(client, "connection", None) is not None:
                _forks.set_aside(client)
                self._last_client = self._driver.Redis(connection_pool=client.connection_pool)
            self._process = os.getpid()
        return self._last_client

    def head(self, key: bytes) -> bytes | None:
        if self._refresh_on_read:
            self._call("read", self._client.pexpire, _name(key), self._milliseconds)
        return self._fields(_name(key), ["head"])[0]

    def read(self, key: bytes, first: int, last: int) -> Rows:
        numbers = range(first, last + 1)
        rows = self._fields(_name(key), numbers)
        return [(number, row) for number, row in zip(numbers, rows, strict=True) if row is not None]

    def append(self, key: bytes, old_head: bytes | None, new_head: bytes, rows: Rows) -> bool:
        fields = [part for row in rows for part in row]
        arguments = (_name(key), old_head or b"", new_head, self._milliseconds, *fields)
        return bool(self._call("write to", self._client.eval, _APPEND, 1, *arguments))

    def heads(self) -> Sequence[bytes]:
        names = self._call("read", lambda: set(self._client.scan_iter(f"{_PREFIX}*", count=1000)))
        return [head for name in names if (head := self._fields(name, ["head"])[0]) is not None]

    def delete(self, key: bytes) -> None:
        self._call("write to", self._client.unlink, _name(key))

    def setup(self) -> None:
        self._call("reach", self._client.ping)

    def close(self) -> None:
        self._closed = True
        if self._owned:
            self._client.close()

    def _fields(self, name: str, fields: Sequence[str | int]) -> list[bytes | None]:
        # The option keeps bytes as they are on a client made with decode_responses=True.
        command = partial(self._client.execute_command, NEVER_DECODE=True)
        return list(self._call("read", command, "HMGET", name, *fields))

    def _call(self, action: str, command: Callable[..., Any], *arguments: Any) -> Any:
        if self._closed:
            raise closed(self.place)
        errors = self._driver.exceptions
        try:
            try:
                return command(*arguments)
            except errors.ConnectionError:
                return command(*arguments)  # Safe even if the first try succeeded.
        except errors.RedisError as error:
            remedies = {
                (errors.ConnectionError, errors.TimeoutError): GONE,
                errors.OutOfMemoryError: "Redis is full. Raise maxmemory, or delete old threads.",
                errors.ReadOnlyError: "Connect to the primary.",
            }
            remedy = next((text for kind, text in remedies.items() if isinstance(error, kind)), "")
            message = f"Could not {action} {self.place}: {str(error).rstrip('.')}. {remedy}"
            raise StorageError(message.rstrip()) from error
        except KeyboardInterrupt:
            # An answer may be left unread, and the next command would take it for its own.
            if pool := getattr(self._client, "connection_pool", None):
                pool.disconnect(inuse_connections=False)
            raise


def _name(key: bytes) -> str:
    return _PREFIX + key.hex()


def _lifetime(ttl: Mapping[str, Any]) -> tuple[int, bool]:
    """Return the milliseconds that an unused thread lasts, 0 for ever, and whether reads count."""
    if not isinstance(ttl, Mapping):
        raise TypeError('ttl is a dict, such as {"default_ttl": 60} for 60 minutes.')
    for name in ttl.keys() - set(_TTL_OPTIONS):
        raise ValueError(f"ttl has no option {name!r}. {suggest(name, _TTL_OPTIONS)}")
    minutes = ttl.get("default_ttl")
    if minutes in (None, -1):
        return 0, False
    if not isinstance(minutes, int | float) or not 0 < minutes < 1e9:
        raise ValueError(f"default_ttl must be a positive number of minutes, not {minutes!r}.")
    return max(round(minutes * 60_000), 1), bool(ttl.get("refresh_on_read"))
