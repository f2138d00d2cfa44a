"""A node cache in a SQLite file, which outlasts the process."""

import json
import os
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import suppress
from time import time
from typing import Any

from lgkit.cache._serde import check_serde
from lgkit.cache.base import BaseCache, FullKey, Namespace
from lgkit.checkpoint._codec import DamagedValue, DiskCodec, UnstorableValue
from lgkit.checkpoint._log.sqlite import SqliteDatabase

__all__ = ["SqliteCache"]

_TABLE = "lgkit_cache_1"
"""The name ends in the format's version. A new format gets a new table, and starts out empty."""
_SELECT = (
    f"SELECT value FROM {_TABLE} WHERE namespace = ? AND key = ? "
    "AND (expires_at IS NULL OR expires_at > ?)"
)


class _Table(SqliteDatabase):
    """The cache's table. Connecting, retrying and explaining errors are as for a saver."""

    schema = (
        f"CREATE TABLE IF NOT EXISTS {_TABLE} "
        "(namespace TEXT, key TEXT, expires_at REAL, value BLOB, PRIMARY KEY (namespace, key))",
        f"CREATE INDEX IF NOT EXISTS {_TABLE}_expiry ON {_TABLE} (expires_at)",
    )
    if_damaged = "If it holds only the cache, delete it, and the nodes will run again."

    def find(self, key: FullKey) -> list[Any]:
        return self._select(_TABLE, _SELECT, (*map(json.dumps, key), time()))

    def change(self, *statements: tuple[str, Sequence[Sequence[Any]]]) -> None:
        """In one transaction, run each statement once for each of its rows of parameters."""
        self._run(lambda cursor: [cursor.executemany(*each) for each in statements], writing=True)

    def _prepare(self, cursor: Any) -> None:
        # The file keeps its journal mode, so a cache also works where WAL does not.
        self._look_at_tables(cursor)
        self._transact(cursor, lambda cursor: [cursor.execute(sql) for sql in self.schema])
        self._prepared = True

    def _look_at_tables(self, cursor: Any) -> None:
        # LangGraph's tables are no obstacle, since its saver may share the file.
        self._require_whole_pages()
        self._tables = self._table_names(cursor)

    def __del__(self) -> None:
        if hasattr(self, "_connection"):  # A cache has no `close`.
            self.close()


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
        name = os.fsdecode(path) or ":memory:"
        if name.startswith("file:"):  # Some builds of SQLite read this as a URI.
            self._table = _Table.on(sqlite3.connect(name, check_same_thread=False))
        else:
            self._table = _Table.at(name)
        self._table.find(((), ""))  # So that a wrong file is reported here.

    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        found = {}
        for key in keys:
            for (stored,) in self._table.find(key):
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
        self._table.change(
            (f"DELETE FROM {_TABLE} WHERE expires_at <= ?", [(now,)]),
            (f"REPLACE INTO {_TABLE} VALUES (?, ?, ?, ?)", rows),
        )

    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        if namespaces is None:
            self._table.change((f"DELETE FROM {_TABLE}", [()]))
        else:
            names = [(json.dumps(namespace),) for namespace in namespaces]
            self._table.change((f"DELETE FROM {_TABLE} WHERE namespace = ?", names))

    def _encode(self, key: FullKey, value: Any) -> bytes:
        try:
            return self._codec.encode(value)
        except UnstorableValue as error:
            error.add_note(f"In the cache, under {key[0]!r}. InMemoryCache takes any value.")
            raise
