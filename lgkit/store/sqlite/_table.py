"""The store's SQL. Connecting, waiting for locks and explaining errors are the saver's."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from lgkit.checkpoint._codec import DamagedValue, DiskCodec
from lgkit.checkpoint._log.sqlite import SqliteDatabase
from lgkit.errors import StorageError
from lgkit.store._index import Vector
from lgkit.store._ops import GetOp, Item, ListNamespacesOp, Op, PutOp, Result, SearchOp
from lgkit.store._search import list_namespaces, search
from lgkit.store.sqlite import _rows
from lgkit.store.sqlite._rows import Row

VERSION = 1
ITEMS, FORMAT = "lgkit_store", "lgkit_store_format"
_LANGGRAPH_TABLES = {"store", "store_migrations"}
_COLUMNS = ", ".join(("checksum", *Row._fields))
_ONE_ITEM = "namespace = ? AND key = ?"
_ALIVE = "(expires_at IS NULL OR expires_at > ?)"
_LONGEST_LIFETIME = 2**62

_Name = tuple[bytes, bytes]


class ItemTable(SqliteDatabase):
    schema = (  # type: ignore[assignment]
        f"CREATE TABLE IF NOT EXISTS {FORMAT} (version INTEGER PRIMARY KEY)",
        f"INSERT INTO {FORMAT} SELECT {VERSION} WHERE NOT EXISTS (SELECT 1 FROM {FORMAT})",
        f"CREATE TABLE IF NOT EXISTS {ITEMS} (id INTEGER PRIMARY KEY, namespace BLOB, key BLOB, "
        "expires_at INTEGER, created_at INTEGER, updated_at INTEGER, lifetime INTEGER, "
        "checksum INTEGER, value BLOB, vectors BLOB, UNIQUE (namespace, key))",
        f"CREATE INDEX IF NOT EXISTS {ITEMS}_expiry ON {ITEMS} (expires_at) "
        "WHERE expires_at IS NOT NULL",
    )

    def __init__(self, connection: sqlite3.Connection, path: str, *, owned: bool) -> None:
        super().__init__(connection, path, owned=owned)
        self._codec = DiskCodec()

    def apply(self, ops: list[Op], vectors: list[list[Vector]], omit_expired: bool) -> list[Result]:
        """Answer the reads, then make the writes, which succeed or fail together."""
        if self._closed:
            raise StorageError(
                f"The store in {self.place} is closed. Keep the calls inside its `with` block, "
                "or make it without `with` and call close() when you are done."
            )
        puts = [
            (op, _rows.pack_content(op, own, self._codec))
            for op, own in zip(ops, vectors, strict=True)
            if isinstance(op, PutOp)
        ]
        renewed: list[_Name] = []

        def read(cursor: Any) -> list[Result]:
            if ITEMS not in self._tables:
                self._look_at_tables(cursor)
            reading = _Reading(cursor if ITEMS in self._tables else None, self._codec, omit_expired)
            results = list(map(reading.answer, ops, vectors))
            renewed[:] = reading.renewed
            return results

        def read_alone(cursor: Any) -> list[Result]:
            # A search stops at its last item, and would otherwise go on holding SQLite's lock.
            with closing(cursor):
                return read(cursor)

        def write(cursor: Any) -> bool:
            if puts:
                results[:] = read(cursor)
            now = _now()
            renew = f"UPDATE {ITEMS} SET expires_at = ? + lifetime WHERE {_ONE_ITEM}"
            for name in renewed:
                cursor.execute(renew, (now, *name))
            for op, content in puts:
                _put(cursor, op, content, now)
            return True

        try:
            results = [] if puts else self._run(read_alone, writing=False)
            if puts or renewed:
                self._run(write, writing=True)
        except DamagedValue as damage:
            raise StorageError(
                f"The store in {self.place} is damaged: {damage}. "
                "Put that item again, delete it, or restore a backup."
            ) from damage
        return results

    def sweep(self) -> int:
        sweep = f"DELETE FROM {ITEMS} WHERE expires_at <= ?"
        return int(self._run(lambda c: [c.execute(sweep, (_now(),)).rowcount], writing=True)[0])

    def _prepare(self, cursor: Any) -> None:
        self._look_at_tables(cursor)
        self._configure(cursor)
        if ITEMS not in self._tables:
            self._transact(cursor, lambda cursor: [cursor.execute(sql) for sql in self.schema])
        self._prepared = True

    def _look_at_tables(self, cursor: Any) -> None:
        tables = {name for (name,) in cursor.execute(self.list_tables).fetchall()}
        if ITEMS not in tables and FORMAT not in tables:
            if tables >= _LANGGRAPH_TABLES:
                raise StorageError(
                    f"{self.place} holds LangGraph's store tables. lgkit does not read their "
                    f"items, and has left it untouched. Give lgkit {self.elsewhere}."
                )
            super()._look_at_tables(cursor)
        elif (version := _version(cursor)) != VERSION:
            newer = type(version) is int and version > VERSION
            raise StorageError(
                f"The store in {self.place} has format version {version}, and this lgkit reads "
                f"version {VERSION}. {'Upgrade lgkit' if newer else 'Restore a backup'}."
            )
        self._tables = tables


class _Reading:
    """Answers the reads of one batch. There is no cursor while the table does not exist."""

    def __init__(self, cursor: Any, codec: DiskCodec, omit_expired: bool) -> None:
        self._cursor = cursor
        self._codec = codec
        self._alive_at = _now() if omit_expired else -_LONGEST_LIFETIME
        self._expiring: dict[tuple[tuple[str, ...], str], _Name] = {}
        self.renewed: list[_Name] = []

    def answer(self, op: Op, query: list[Vector]) -> Result:
        match op:
            case GetOp(namespace, key):
                found = [item for item, _ in self._items(_ONE_ITEM, _name(namespace, key), False)]
                self._renew(found if op.refresh_ttl else [])
                return found[0] if found else None
            case SearchOp(prefix):
                first = _rows.pack_namespace(prefix)
                # The inner query reads the index alone, so that no value is loaded to be sorted.
                under = f"id IN (SELECT id FROM {ITEMS} WHERE namespace BETWEEN ? AND ?)"
                span = first, first + _rows.AFTER_ALL_LABELS
                page = search(op, query, self._items(under, span, bool(query)))
                self._renew(page if op.refresh_ttl else [])
                return page
            case ListNamespacesOp():
                rows = self._select(f"SELECT DISTINCT namespace FROM {ITEMS} WHERE {_ALIVE}", ())
                return list_namespaces(op, (_rows.unpack_namespace(name) for (name,) in rows))
            case PutOp():
                return None
        raise ValueError(f"Unknown operation type: {type(op).__name__}. See lgkit.store.base.Op.")

    def _select(self, query: str, parameters: tuple[bytes, ...]) -> Any:
        return self._cursor.execute(query, (*parameters, self._alive_at)) if self._cursor else ()

    def _items(
        self, where: str, parameters: tuple[bytes, ...], ranked: bool
    ) -> Iterator[tuple[Item, list[Vector]]]:
        query = f"SELECT {_COLUMNS} FROM {ITEMS} WHERE {where} AND {_ALIVE} ORDER BY id DESC"
        for checksum, *columns in self._select(query, parameters):
            row = Row(*columns)
            item, vectors = row.read(checksum, self._codec, ranked)
            if row.lifetime is not None:
                self._expiring[item.namespace, item.key] = row.namespace, row.key
            yield item, vectors

    def _renew(self, items: Sequence[Item]) -> None:
        names = (self._expiring.get((item.namespace, item.key)) for item in items)
        self.renewed += filter(None, names)


def _now() -> int:
    return time.time_ns() // 1000


def _name(namespace: Sequence[str], key: str) -> _Name:
    return _rows.pack_namespace(namespace), _rows.pack_text(key)


def _version(cursor: Any) -> Any:
    return cursor.execute(f"SELECT max(version) FROM {FORMAT}").fetchall()[0][0]


def _put(cursor: Any, op: PutOp, content: tuple[bytes, bytes], now: int) -> None:
    name = _name(op.namespace, op.key)
    earlier = cursor.execute(f"SELECT created_at FROM {ITEMS} WHERE {_ONE_ITEM}", name).fetchall()
    cursor.execute(f"DELETE FROM {ITEMS} WHERE {_ONE_ITEM}", name)
    if op.value is not None:
        created = earlier[0][0] if earlier and type(earlier[0][0]) is int else now
        lifetime = None if op.ttl is None else int(min(op.ttl * 60e6, _LONGEST_LIFETIME))
        row = Row(*name, *content, created, now, lifetime)
        cursor.execute(
            f"INSERT INTO {ITEMS} (expires_at, {_COLUMNS}) VALUES (?, ?{', ?' * len(row)})",
            (None if lifetime is None else now + lifetime, row.checksum(), *row),
        )
