"""The SQL of every store that is kept in a database.

Connecting, retrying and explaining errors are inherited from the savers' `SqlDatabase`. A dialect
subclasses both `ItemTable` and its saver's database class, and adds the schema.

The writes of a batch are one transaction, and its reads see the items as they were before it.
Reading creates no table. An item with a lifetime expires that long after it was put or last
renewed, and a read renews it unless the operation says otherwise.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

from lgkit.checkpoint._codec import DamagedValue, DiskCodec
from lgkit.checkpoint._log.sql import SqlDatabase
from lgkit.errors import StorageError
from lgkit.store import _rows
from lgkit.store._index import Vector
from lgkit.store._ops import GetOp, Item, ListNamespacesOp, Op, PutOp, Result, SearchItem, SearchOp
from lgkit.store._rows import Row
from lgkit.store._search import Ranking, list_namespaces, search

VERSION = 1
ITEMS, FORMAT = "lgkit_store", "lgkit_store_format"
COMMON_SCHEMA = (
    f"CREATE TABLE IF NOT EXISTS {FORMAT} (version INTEGER PRIMARY KEY)",
    f"INSERT INTO {FORMAT} SELECT {VERSION} WHERE NOT EXISTS (SELECT 1 FROM {FORMAT})",
    f"CREATE INDEX IF NOT EXISTS {ITEMS}_expiry ON {ITEMS} (expires_at) "
    "WHERE expires_at IS NOT NULL",
)
"""The statements that follow the creation of the items' table, in every dialect."""

_LANGGRAPH_TABLES = {"store", "store_migrations"}
_COLUMNS = ", ".join(("checksum", *Row._fields))
_ONE_ITEM = "namespace = ? AND key = ?"
# The inner query reads the index alone, so that no value is loaded to be sorted.
_UNDER_PREFIX = f"id IN (SELECT id FROM {ITEMS} WHERE namespace BETWEEN ? AND ?)"
_ALIVE = "(expires_at IS NULL OR expires_at > ?)"
_LONGEST_LIFETIME = 2**62

Name: TypeAlias = tuple[bytes, bytes]
"""The `namespace` and `key` columns, which together identify an item."""
_Result = TypeVar("_Result")


class ItemTable(SqlDatabase):
    """The items of one store. Safe to use from any thread."""

    ranking = Ranking()
    unless_busy = "{}"
    """Narrows a condition to the rows that no other transaction is changing."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.codec = DiskCodec()

    def apply(self, ops: list[Op], vectors: list[list[Vector]], omit_expired: bool) -> list[Result]:
        """Answer the reads, then make the writes, which succeed or fail together."""
        self._require_open()
        puts = [
            (op, _rows.pack_content(op, own, self.codec))
            for op, own in zip(ops, vectors, strict=True)
            if isinstance(op, PutOp)
        ]
        results: list[Result] = []
        renewed: list[Name] = []

        def read(cursor: Any) -> None:
            reading = _Reading(self, cursor if self._exists(cursor) else None, omit_expired)
            results[:] = list(map(reading.answer, ops, vectors))
            renewed[:] = reading.renewed

        def write(cursor: Any) -> bool:
            self._reserve(cursor, [_name(op.namespace, op.key) for op, _ in puts])
            # After a commit whose answer was lost, reading again would see the batch's own writes.
            if not results:
                read(cursor)
            now = _now()
            for op, content in puts:
                self._put(cursor, op, content, now)
            # Renewals come last and never wait, so that they cannot take part in a deadlock.
            where = self.unless_busy.format(_ONE_ITEM)
            renew = f"UPDATE {ITEMS} SET expires_at = ? + lifetime WHERE {where}"
            for name in renewed:
                self.execute(cursor, renew, (now, *name))
            return True

        try:
            if not puts:
                self._run(read, writing=False)
            if puts or renewed:
                self._run(write, writing=True)
        except DamagedValue as damage:
            raise StorageError(
                f"The store in {self.place} is damaged: {damage}. "
                "Put that item again, delete it, or restore a backup."
            ) from damage
        return results

    def sweep(self) -> int:
        """Delete the items that have expired, and return how many there were."""
        self._require_open()
        sweep = f"DELETE FROM {ITEMS} WHERE {self.unless_busy.format('expires_at <= ?')}"

        def work(cursor: Any) -> list[int]:
            # In a list, since a result that is false would roll the transaction back.
            return [self.execute(cursor, sweep, (_now(),)).rowcount]

        return self._run(work, writing=True)[0]

    def setup(self) -> None:
        self._require_open()
        super().setup()

    def execute(self, cursor: Any, statement: str, parameters: Sequence[Any]) -> Any:
        """Run a statement whose placeholders are written `?`, and return the cursor."""
        return cursor.execute(statement.replace("?", self.marks[0]), parameters)

    def scan(
        self,
        cursor: Any,
        query: str,
        parameters: Sequence[Any],
        use: Callable[[Iterable[Any]], _Result],
    ) -> _Result:
        """Call `use` with the rows of a query that may have more of them than fit in memory."""
        return use(self.execute(cursor, query, parameters))

    def _reserve(self, cursor: Any, names: Sequence[Name]) -> None:
        """Keep other writers from these items until the transaction ends, if `begin` does not."""

    def _put(self, cursor: Any, op: PutOp, content: tuple[bytes, bytes], now: int) -> None:
        # A replaced item becomes a new row, whose higher id puts it first in a search.
        name = _name(op.namespace, op.key)
        ask = f"SELECT created_at FROM {ITEMS} WHERE {_ONE_ITEM}"
        if earlier := self.execute(cursor, ask, name).fetchall():
            self.execute(cursor, f"DELETE FROM {ITEMS} WHERE {_ONE_ITEM}", name)
        if op.value is not None:
            created = earlier[0][0] if earlier and type(earlier[0][0]) is int else now
            lifetime = None if op.ttl is None else int(min(op.ttl * 60e6, _LONGEST_LIFETIME))
            row = Row(*name, *content, created, now, lifetime)
            self.execute(
                cursor,
                f"INSERT INTO {ITEMS} (expires_at, {_COLUMNS}) VALUES (?, ?{', ?' * len(row)})",
                (None if lifetime is None else now + lifetime, row.checksum(), *row),
            )

    def _require_open(self) -> None:
        if self._closed:
            raise StorageError(
                f"The store in {self.place} is closed. Keep the calls inside its `with` block, "
                "or make it without `with` and call close() when you are done."
            )

    def _prepare(self, cursor: Any) -> None:
        exists = self._exists(cursor)
        self._configure(cursor)
        if not exists:
            self._transact(cursor, lambda cursor: [cursor.execute(sql) for sql in self.schema])
        self._prepared = True

    def _exists(self, cursor: Any) -> bool:
        """Tell whether the table is there. Raise if the database is not one for this store."""
        if ITEMS in self._tables:
            return True
        tables = self._table_names(cursor)
        if ITEMS not in tables and FORMAT not in tables:
            self._check_vacant(cursor, tables)
        elif (version := _version(cursor)) != VERSION:
            newer = type(version) is int and version > VERSION
            raise StorageError(
                f"The store in {self.place} has format version {version}, and this lgkit reads "
                f"version {VERSION}. {'Upgrade lgkit' if newer else 'Restore a backup'}."
            )
        self._tables = tables
        return ITEMS in tables

    def _check_vacant(self, cursor: Any, tables: set[str]) -> None:
        """Refuse to start an empty store where the user expects to find LangGraph's items."""
        if tables >= _LANGGRAPH_TABLES:
            raise StorageError(
                f"{self.place} holds LangGraph's store tables. lgkit does not read their "
                f"items, and has left it untouched. Give lgkit {self.elsewhere}."
            )


class _Reading:
    """Answers the reads of one batch. There is no cursor while the table does not exist."""

    def __init__(self, table: ItemTable, cursor: Any, omit_expired: bool) -> None:
        self._table, self._cursor = table, cursor
        self._alive_at = _now() if omit_expired else -_LONGEST_LIFETIME
        self._expiring: dict[tuple[tuple[str, ...], str], Name] = {}
        self.renewed: list[Name] = []

    def answer(self, op: Op, query: list[Vector]) -> Result:
        match op:
            case GetOp(namespace, key):
                rows = self._select(_newest_first(_ONE_ITEM), *_name(namespace, key))
                found = [item for item, _ in self._items(rows, ranked=False)]
                self._renew(found if op.refresh_ttl else [])
                return found[0] if found else None
            case SearchOp():
                page = self._search(op, query)
                self._renew(page if op.refresh_ttl else [])
                return page
            case ListNamespacesOp():
                rows = self._select(f"SELECT DISTINCT namespace FROM {ITEMS} WHERE {_ALIVE}")
                return list_namespaces(op, (_rows.unpack_namespace(name) for (name,) in rows))
            case PutOp():
                return None
        raise ValueError(f"Unknown operation type: {type(op).__name__}. See lgkit.store.base.Op.")

    def _search(self, op: SearchOp, query: list[Vector]) -> list[SearchItem]:
        def choose(rows: Iterable[Any], op: SearchOp = op) -> list[SearchItem]:
            return search(op, query, self._items(rows, ranked=bool(query)), self._table.ranking)

        if self._cursor is None:
            return choose(())
        first = _rows.pack_namespace(op.namespace_prefix)
        span = first, first + _rows.AFTER_ALL_LABELS
        under = _newest_first(_UNDER_PREFIX)
        if query or op.filter or min(op.limit, op.offset) < 0:
            return self._table.scan(self._cursor, under, (*span, self._alive_at), choose)
        # With nothing to filter or rank, the database can cut out the page.
        page = self._select(f"{under} LIMIT {op.limit:d} OFFSET {op.offset:d}", *span)
        return choose(page, op._replace(offset=0))

    def _select(self, query: str, *parameters: bytes) -> Any:
        if self._cursor is None:
            return ()
        return self._table.execute(self._cursor, query, (*parameters, self._alive_at))

    def _items(self, rows: Iterable[Any], ranked: bool) -> Iterator[tuple[Item, list[Vector]]]:
        for checksum, *columns in rows:
            row = Row(*columns)
            item, vectors = row.read(checksum, self._table.codec, ranked)
            if row.lifetime is not None:
                self._expiring[item.namespace, item.key] = row.namespace, row.key
            yield item, vectors

    def _renew(self, items: Sequence[Item]) -> None:
        names = (self._expiring.get((item.namespace, item.key)) for item in items)
        self.renewed += filter(None, names)


def _now() -> int:
    return time.time_ns() // 1000


def _name(namespace: Sequence[str], key: str) -> Name:
    return _rows.pack_namespace(namespace), _rows.pack_text(key)


def _newest_first(where: str) -> str:
    return f"SELECT {_COLUMNS} FROM {ITEMS} WHERE {where} AND {_ALIVE} ORDER BY id DESC"


def _version(cursor: Any) -> Any:
    return cursor.execute(f"SELECT max(version) FROM {FORMAT}").fetchall()[0][0]
