"""The `Database` for SQL: one table of heads, and one of rows.

This module owns the queries, the transactions and the retries. A *dialect* is a subclass that says
how to connect, how to create the tables, and what its driver's errors mean. Reading never creates a
table, and a database that holds LangGraph's checkpoints and none of lgkit's is refused untouched.
"""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, ClassVar, TypeVar
from weakref import WeakValueDictionary

from lgkit import _forks
from lgkit.checkpoint._log.database import Rows, closed
from lgkit.errors import StorageError

_Result = TypeVar("_Result")
THREADS, LOG = "lgkit_threads", "lgkit_log"
_LANGGRAPH_TABLES = ({"checkpoints", "writes"}, {"checkpoints", "checkpoint_writes"})
_LOCKS: WeakValueDictionary[int, Any] = WeakValueDictionary()
"""One lock for each connection, by its `id`, since savers and stores may share a connection."""


def in_a_transaction(place: str) -> StorageError:
    return StorageError(
        f"The connection to {place} is in a transaction of yours, whose rollback would undo what "
        "lgkit stores. Commit it, connect with autocommit=True, or pass the URL instead."
    )


class SqlDatabase(ABC):
    """What the dialects share. Each sets the class variables and fills in the abstract methods."""

    begin: ClassVar[str]
    """The statement that starts a transaction."""
    schema: ClassVar[tuple[str, ...]]
    """The statements that create the tables."""
    list_tables: ClassVar[str]
    """The query for the names of the tables that exist."""
    marks: ClassVar[tuple[str, str]]
    """The placeholders for bytes and for an integer."""
    elsewhere: ClassVar[str]
    """Ends the sentence "Give lgkit ...", in the error for a database that is LangGraph's."""
    other_errors: ClassVar[tuple[type[Exception], ...]] = ()
    """The exceptions that the driver raises which are not subclasses of its `Error`."""

    def __init__(self, place: str, driver: Any, connection: object | None) -> None:
        self.place, self._driver = place, driver
        self._lock = _LOCKS.setdefault(id(connection or self), _forks.lock())
        self._process = os.getpid()
        self._unfinished = False
        """Whether a transaction of lgkit's own may still be open.

        It stays set if a second Ctrl-C cuts the rollback short. The next call then knows that the
        open transaction is not the user's, and rolls it back.
        """
        self._closed = False
        self._tables: set[str] = set()
        self._prepared = False
        b, n = self.marks
        self._select_head = f"SELECT head FROM {THREADS} WHERE thread = {b}"
        self._insert_head = f"INSERT INTO {THREADS} (thread, head) VALUES ({b}, {b})"
        self._update_head = f"UPDATE {THREADS} SET head = {b} WHERE thread = {b} AND head = {b}"
        self._insert_row = f"INSERT INTO {LOG} (thread, number, data) VALUES ({b}, {n}, {b})"
        self._select_rows = (
            f"SELECT number, data FROM {LOG} WHERE thread = {b} AND number BETWEEN {n} AND {n}"
        )

    @abstractmethod
    def _lend_cursor(self, use: Callable[[Any], _Result], writing: bool) -> _Result:
        """Call `use` with a cursor that no other Python thread is using, outside any transaction.

        The cursor must give rows as tuples. This is not a context manager, because Ctrl-C can leave
        one suspended while it still holds the lock.
        """

    @abstractmethod
    def _should_retry(self, error: Exception, tries: int, seconds: float) -> bool:
        """Tell whether to try again, after `tries` failures in `seconds`.

        Every operation is safe to repeat, even one that may have succeeded.
        """

    @abstractmethod
    def _explain(self, error: Exception) -> str:
        """Return the cause and the remedy."""

    @abstractmethod
    def _disconnect(self) -> None:
        """Close the connection, unless it is the user's."""

    @abstractmethod
    def _leave_inherited(self) -> None:
        """In a forked process: set the parent's connection aside, and let the next call connect."""

    def head(self, key: bytes) -> bytes | None:
        found = self._select(THREADS, self._select_head, (key,))
        return found[0][0] if found else None

    def read(self, key: bytes, first: int, last: int) -> Rows:
        return self._select(LOG, self._select_rows, (key, first, last))

    def heads(self) -> Sequence[bytes]:
        return [head for (head,) in self._select(THREADS, f"SELECT head FROM {THREADS}", ())]

    def append(self, key: bytes, old_head: bytes | None, new_head: bytes, rows: Rows) -> bool:
        def work(cursor: Any) -> bool:
            try:
                if old_head is None:
                    cursor.execute(self._insert_head, (key, new_head))
                else:
                    cursor.execute(self._update_head, (new_head, key, old_head))
                    if cursor.rowcount != 1:
                        return False
                for number, data in rows:
                    cursor.execute(self._insert_row, (key, number, data))
            except self._driver.IntegrityError:
                return False
            return True

        return self._run(work, writing=True)

    def delete(self, key: bytes) -> None:
        def work(cursor: Any) -> bool:
            cursor.execute(f"DELETE FROM {THREADS} WHERE thread = {self.marks[0]}", (key,))
            # Where there was no head to lock, a writer may have created the thread just now.
            cursor.execute(
                f"DELETE FROM {LOG} WHERE thread = {self.marks[0]} "
                f"AND NOT EXISTS (SELECT 1 FROM {THREADS} WHERE thread = {self.marks[0]})",
                (key, key),
            )
            return True

        self._run(work, writing=True)

    def setup(self) -> None:
        self._run(lambda cursor: True, writing=True)

    def close(self) -> None:
        self._notice_fork()
        with self._lock:
            self._closed = True
            self._disconnect()

    def _notice_fork(self) -> None:
        if self._process != os.getpid():
            with self._lock:
                if self._process != os.getpid():
                    self._leave_inherited()
                    self._process, self._unfinished = os.getpid(), False

    def _share_lock(self, connection: object) -> None:
        """Have a saver or store that is given this connection take turns with this database."""
        _LOCKS[id(connection)] = self._lock

    def _select(self, table: str, query: str, parameters: tuple[Any, ...]) -> list[Any]:
        def work(cursor: Any) -> list[Any]:
            if table not in self._tables:
                self._look_at_tables(cursor)
                if table not in self._tables:
                    return []
            cursor.execute(query, parameters)
            return list(cursor.fetchall())

        return self._run(work, writing=False)

    def _run(self, work: Callable[[Any], _Result], writing: bool) -> _Result:
        """Call `work`. When `writing`, do so in a transaction, which is kept if it returns True."""

        def write(cursor: Any) -> _Result:
            if not self._prepared:
                self._prepare(cursor)
            return self._transact(cursor, work)

        self._notice_fork()
        tries, start = 0, time.monotonic()
        while not self._closed:
            try:
                return self._lend_cursor(write if writing else work, writing)
            except (self._driver.Error, *self.other_errors) as error:
                self._tables, self._prepared = set(), False
                tries += 1
                if not self._should_retry(error, tries, time.monotonic() - start):
                    action = "write to" if writing else "read"
                    message = f"Could not {action} {self.place}: {self._explain(error)}"
                    raise StorageError(message) from error
        raise closed(self.place)

    def _transact(self, cursor: Any, work: Callable[[Any], _Result]) -> _Result:
        self._unfinished = True
        try:
            cursor.execute(self.begin)
            result = work(cursor)
            cursor.execute("COMMIT" if result else "ROLLBACK")
        except BaseException:
            with suppress(self._driver.Error):
                cursor.execute("ROLLBACK")
            self._unfinished = False
            raise
        self._unfinished = False
        return result

    def _prepare(self, cursor: Any) -> None:
        def create(cursor: Any) -> bool:
            for statement in self.schema:
                cursor.execute(statement)
            return True

        self._look_at_tables(cursor)
        self._configure(cursor)
        if not {THREADS, LOG} <= self._tables:
            self._transact(cursor, create)
        self._prepared = True

    def _configure(self, cursor: Any) -> None:  # noqa: B027
        """Called before the first write, once the database is known not to be LangGraph's."""

    def _table_names(self, cursor: Any) -> set[str]:
        cursor.execute(self.list_tables)
        # As bytes or as text, by the server's encoding and the connection's settings.
        return {os.fsdecode(name) for (name,) in cursor.fetchall()}

    def _look_at_tables(self, cursor: Any) -> None:
        """Note which tables exist, and refuse a database that is LangGraph's."""
        tables = self._table_names(cursor)
        if THREADS not in tables and any(theirs <= tables for theirs in _LANGGRAPH_TABLES):
            raise StorageError(
                f"{self.place} holds LangGraph's checkpoint tables. lgkit does not read "
                f"LangGraph's threads, and has left it untouched. Give lgkit {self.elsewhere}. "
                "To debug those threads, pass LangGraph's saver or its SQLite file to lgkit.load."
            )
        self._tables = tables
