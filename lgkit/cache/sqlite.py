"""A node cache in a SQLite file, which outlasts the process."""

import json
import os
import sqlite3
import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from time import time
from typing import Any

from lgkit.cache._serde import check_serde
from lgkit.cache.base import BaseCache, FullKey, Namespace
from lgkit.checkpoint._codec import DamagedValue, DiskCodec, UnstorableValue

__all__ = ["SqliteCache"]

_TABLE = "lgkit_cache_1"
"""The name ends in the format's version. A new format gets a new table, and starts out empty."""
_SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS {_TABLE}
        (namespace TEXT, key TEXT, expires_at REAL, value BLOB, PRIMARY KEY (namespace, key));
    CREATE INDEX IF NOT EXISTS {_TABLE}_expiry ON {_TABLE} (expires_at);
"""


class SqliteCache(BaseCache[Any]):
    """A cache of node results in a SQLite file. Pass it to `compile(cache=...)`.

    It can hold the values that `SqliteSaver` can. Threads and processes may share the file.

    Args:
        path: The file, which is created if it is missing.
        serde: A `JsonPlusSerializer`, which changes nothing. Any other serializer is refused.
    """

    def __init__(self, *, path: str | os.PathLike[str], serde: object = None) -> None:
        check_serde(self, serde)
        self._codec = DiskCodec()
        self._lock = threading.Lock()
        self._connection = sqlite3.connect(path, timeout=30, check_same_thread=False)
        weakref.finalize(self, self._connection.close)
        self._connection.executescript(_SCHEMA)

    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        query = (
            f"SELECT value FROM {_TABLE} WHERE namespace = ? AND key = ? "
            "AND (expires_at IS NULL OR expires_at > ?)"
        )
        found = {}
        for key in keys:
            with self._lock:
                rows = self._connection.execute(query, (*map(json.dumps, key), time())).fetchall()
            for (stored,) in rows:
                # A damaged entry counts as missing, so the node runs again and replaces it.
                with suppress(DamagedValue):
                    found[key] = self._codec.decode(stored)
        return found

    def set(self, pairs: Mapping[FullKey, tuple[Any, float | None]]) -> None:
        now = time()
        rows = [
            (*map(json.dumps, key), None if ttl is None else now + ttl, self._encode(key, value))
            for key, (value, ttl) in pairs.items()
        ]
        with self._lock, self._connection as connection:
            connection.execute(f"DELETE FROM {_TABLE} WHERE expires_at <= ?", (now,))
            connection.executemany(f"REPLACE INTO {_TABLE} VALUES (?, ?, ?, ?)", rows)

    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        with self._lock, self._connection as connection:
            if namespaces is None:
                connection.execute(f"DELETE FROM {_TABLE}")
            for namespace in namespaces or ():
                delete = f"DELETE FROM {_TABLE} WHERE namespace = ?"
                connection.execute(delete, (json.dumps(namespace),))

    def _encode(self, key: FullKey, value: Any) -> bytes:
        try:
            return self._codec.encode(value)
        except UnstorableValue as error:
            error.add_note(f"In the cache, under {key[0]!r}. InMemoryCache takes any value.")
            raise
