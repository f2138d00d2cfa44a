"""SQLite's dialect of `sql.SqlDatabase`.

A connection is *owned* if lgkit opened it, and only then does lgkit close it. A user's connection
may be tied to the Python thread that made it, so a call from another one opens the same file for
itself. Files are written in WAL mode, in which readers do not wait for a writer. `sqlite_forks`
says what happens to a connection when the process forks.
"""

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self, TypeVar
from uuid import uuid4

from lgkit import _forks
from lgkit._files import sqlite_uri
from lgkit.checkpoint._log import sqlite_errors, sqlite_forks
from lgkit.checkpoint._log.database import SALVAGE, Rows
from lgkit.checkpoint._log.sql import LOG, THREADS, SqlDatabase
from lgkit.errors import StorageError

_Result = TypeVar("_Result")

_SECONDS_FOR_A_LOCK = 30
_SECONDS_PER_TRY = 0.25
"""SQLite's own wait cannot be interrupted, so it is kept short."""

JOURNALS = ("-wal", "-journal")
_SMALLEST_PAGE = 512
_WAL_MARK = slice(18, 20), b"\2\2"
"""Where a file's header says that it is in WAL mode, and how."""
_CANNOT_SHARE = {sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_IOERR}


class SqliteDatabase(SqlDatabase):
    """Logs in a SQLite file, or in memory. Make one with a class method, such as `open`."""

    begin = "BEGIN IMMEDIATE"
    other_errors = (UnicodeDecodeError,)  # When SQLite's message quotes a damaged schema.
    marks = ("?", "?")
    elsewhere = "a file of its own"
    if_damaged = SALVAGE
    list_tables = "SELECT name FROM sqlite_master WHERE type = 'table'"
    schema = (
        f"CREATE TABLE IF NOT EXISTS {THREADS} (thread BLOB PRIMARY KEY, head BLOB) WITHOUT ROWID",
        f"CREATE TABLE IF NOT EXISTS {LOG} "
        "(thread BLOB, number INTEGER, data BLOB, PRIMARY KEY (thread, number))",
    )

    def __init__(
        self, path: str, given: sqlite3.Connection | None = None, *, read_only: bool = False
    ) -> None:
        """`path` is empty for a database in memory. `given` is the user's connection to it."""
        place = f"SQLite file {path!r}" if path else "SQLite database in memory"
        super().__init__(place, sqlite3, given)
        self.path, self._read_only = path, read_only
        self._owned = self._private = given is None
        """Whether lgkit opened the connection, and whether it has handed it to nobody."""
        self._must_reopen = self._in_temporary_file = False
        self._settings: tuple[str, ...] = ("journal_mode = WAL",)
        if self._owned:
            self._settings += ("synchronous = NORMAL",)
        self._cannot_share = False
        """Whether the next read should open the file read-only, since the usual way just failed."""
        self.file = os.path.realpath(path) if path else uuid4().hex
        sqlite_forks.require_sound(self.file, place)
        with sqlite_forks.no_fork:
            target = _read_only_uri(path) if read_only else path or ":memory:"
            self._connection = given or _connect(path, target)
            self._share_lock(self._connection)
            self._identity = sqlite_forks.identity(self.file)
            sqlite_forks.watch(self)

    @classmethod
    def open(cls, conn: Any, user: str) -> Self:
        """Open a path or a connection of either driver. `user` is the class to name in an error."""
        if isinstance(conn, sqlite3.Connection):
            return cls.on(conn)
        if isinstance(conn, str | os.PathLike):
            return cls.at(conn)
        if type(conn).__module__.startswith("aiosqlite"):
            return cls.at(_file_of_aiosqlite(conn) or ":memory:")
        raise TypeError(
            f"{user} takes a sqlite3 connection or the path of a file, not {type(conn).__name__}."
        )

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> Self:
        """Open or create the file at `path`, or a database in memory for `":memory:"`."""
        name = os.fspath(path)
        if not name or name.startswith(("sqlite:", "file:")):
            raise ValueError(f"SQLite takes the path of a file or ':memory:', not a URL: {name!r}.")
        return cls("" if name == ":memory:" else os.path.abspath(os.path.expanduser(name)))

    @classmethod
    def for_reading(cls, path: str | os.PathLike[str]) -> Self:
        """Open a file that exists, leaving it and its folder as they are."""
        return cls(os.path.realpath(os.path.expanduser(path)), read_only=True)

    @classmethod
    def for_a_draft(cls, path: Path) -> Self:
        """Open a new file that nobody reads until it is whole, so that it needs no journal."""
        database = cls.at(path)
        database._settings = ("journal_mode = MEMORY", "synchronous = OFF")
        return database

    @classmethod
    def on(cls, connection: sqlite3.Connection) -> Self:
        """Use a connection that belongs to the user."""
        try:
            if getattr(connection, "autocommit", None) is False:
                raise ValueError(
                    "A connection with autocommit=False is always in a transaction, and would not "
                    "see what others store. Leave that option out, or pass the path of the file."
                )
            with closing(connection.cursor()) as cursor:
                cursor.row_factory = None
                path = cursor.execute("PRAGMA database_list").fetchall()[0][2]
                journal = "" if path else cursor.execute("PRAGMA journal_mode").fetchall()[0][0]
        except sqlite3.Error as error:
            raise StorageError(f"Could not use this SQLite connection: {error}") from error
        database = cls(os.fsdecode(path), connection)
        database._in_temporary_file = os.fsdecode(journal) not in ("", "memory", "off")
        return database

    def hand_out(self) -> sqlite3.Connection:
        """Return the connection for the user to keep. From now on a fork leaves it open."""
        self._notice_fork()
        with self._lock:
            self._private = False
            return self._connection if self._closed else self._usual_connection()

    def before_fork(self) -> bool:
        is_this_process = self._process == os.getpid()
        with suppress(sqlite3.ProgrammingError):  # It is closed already.
            if self.path and self._private and is_this_process and not self._has_moved():
                self._must_reopen = True
                self._connection.close()
            return not self._connection.in_transaction
        return True

    def why_not_replace(self, most: int) -> str | None:
        """Say what would be lost with the file, if that is more than `most` saved threads."""
        if any(os.path.exists(self.path + suffix) for suffix in JOURNALS):
            return "is a database in use"
        try:
            if self._run(self._table_names, writing=False) - {THREADS, LOG}:
                return "is a database with other tables"
            count = len(self.heads())
        except StorageError:
            return "is a database that cannot be read as a saved run"
        if count > most:
            return f"is a database of {count} threads"
        # A saver writes in WAL mode, and a draft does not. With no journal there, no saver has
        # the file locked, so it is safe to open and close.
        where, mark = _WAL_MARK
        with open(self.path, "rb") as file:
            return "is a saver's database" if file.read(where.stop)[where] == mark else None

    def _lend_cursor(self, use: Callable[[Any], _Result], writing: bool) -> _Result:
        with self._lock:
            self._require_in_place(writing)
            cursor = None if self._cannot_share and not writing else self._usual_cursor(writing)
            self._cannot_share = False
            if cursor is not None:
                try:
                    return use(cursor)
                finally:
                    cursor.close()  # An unread result would pin the connection to an old snapshot.
            with closing(self._connect_again(read_only=not writing)) as connection:
                return use(connection.cursor())

    def _connect_again(self, *, read_only: bool) -> sqlite3.Connection:
        if self._has_moved():
            raise self._moved("another thread or a forked process cannot open it")
        sqlite_forks.require_sound(self.file, self.place)
        target = _read_only_uri(self.file) if read_only else sqlite_uri(Path(self.file), "mode=rw")
        return _connect(self.path, target)

    def _require_in_place(self, writing: bool) -> None:
        """Refuse a file that has been parted from its `-wal`, where SQLite would go on committing.

        It can still be read, until another database takes its name and so its `-wal` and `-shm`.
        """
        if not self.path or self._read_only:
            return
        found = sqlite_forks.identity(self.file)
        if found == self._identity or not (writing or found):
            return
        if not sqlite_forks.is_beside_its_log(self._identity):
            raise self._moved("what is written now would be lost" if writing else "it is not read")

    def _moved(self, effect: str) -> StorageError:
        return StorageError(
            f"{self.place} was moved, replaced or deleted while in use, so {effect}. To keep what "
            "it holds, put it back, and close it before you move it. To start anew, make a new "
            "saver, store or cache."
        )

    def _has_moved(self) -> bool:
        return sqlite_forks.identity(self.file) != self._identity

    def _usual_connection(self) -> sqlite3.Connection:
        if self._must_reopen:
            self._connection = self._connect_again(read_only=self._read_only)
            self._share_lock(self._connection)
            self._must_reopen = self._prepared = False
        return self._connection

    def _leave_inherited(self) -> None:
        if self.path:
            _forks.set_aside(self._connection)
            self._must_reopen = self._owned = self._private = True
            return
        # A database in memory was copied with the process, and serves on as the child's own.
        sqlite_forks.require_sound(self.file, self.place)
        if self._in_temporary_file:
            raise StorageError(
                "A forked process cannot use the temporary database of sqlite3.connect(''), whose "
                "file has no name. Connect to a named file, or to ':memory:'."
            )

    def _usual_cursor(self, writing: bool) -> sqlite3.Cursor | None:
        """Return a cursor, or None if the connection is another thread's and has a file to open."""
        connection = self._usual_connection()
        try:
            cursor = connection.cursor()
        except sqlite3.ProgrammingError as error:
            if self.path and "thread" in str(error):
                return None
            raise
        cursor.row_factory = None
        if connection.in_transaction and (writing or self._unfinished):
            cursor.execute("ROLLBACK" if self._unfinished else "COMMIT")
        self._unfinished = False
        return cursor

    def _look_at_tables(self, cursor: Any) -> None:
        self._require_whole_pages()
        super()._look_at_tables(cursor)

    def _require_whole_pages(self) -> None:
        # SQLite itself pads a last page that is cut short, and overwrites a file of one byte.
        if os.path.isfile(self.path) and os.path.getsize(self.path) % _SMALLEST_PAGE:
            if other := sqlite_errors.other_kind(self.path):
                raise StorageError(f"Could not read {self.path!r}: {other}")
            raise StorageError(
                f"{self.place} ends in the middle of a page: it is a file of another kind, or it "
                f"is truncated and damaged. {self.if_damaged}"
            )

    def _configure(self, cursor: Any) -> None:
        for setting in self._settings:
            cursor.execute(f"PRAGMA {setting}").fetchall()

    def _should_retry(self, error: Exception, tries: int, seconds: float) -> bool:
        if sqlite_errors.code_of(error) == sqlite3.SQLITE_BUSY:
            time.sleep(0.005)
            return seconds < _SECONDS_FOR_A_LOCK
        # In WAL mode even a reader creates files beside the database. If the folder is full or
        # read-only, try once more in a way that creates none.
        self._cannot_share = (
            tries == 1 and bool(self.path) and sqlite_errors.code_of(error) in _CANNOT_SHARE
        )
        return self._cannot_share

    def _explain(self, error: Exception) -> str:
        if isinstance(error, sqlite3.ProgrammingError):
            if "thread" in str(error):
                return (
                    "its connection belongs to another thread. "
                    "Make it with sqlite3.connect(':memory:', check_same_thread=False)."
                )
            return f"{error} Keep the connection open for as long as the graph is used."
        if sqlite_errors.code_of(error) == sqlite3.SQLITE_CORRUPT:
            return f"{error}. The file is damaged or truncated. {self.if_damaged}"
        if sqlite_errors.code_of(error) == sqlite3.SQLITE_BUSY:
            return (
                f"{error}. Another connection has kept it locked for {_SECONDS_FOR_A_LOCK} s. "
                "Commit or close that connection."
            )
        return sqlite_errors.explain(error, self.path)

    def _disconnect(self) -> None:
        if self._owned and not self._must_reopen:
            self._connection.close()


class Remains(SqliteDatabase):
    """Reads what is left of a damaged file, and treats a row that it cannot reach as missing."""

    def read(self, key: bytes, first: int, last: int) -> Rows:
        def work(cursor: sqlite3.Cursor) -> Rows:
            # Without this, SQLite reads no part of a file that is shorter than its header says.
            cursor.execute("PRAGMA writable_schema = ON")
            return cursor.execute(self._select_rows, (key, first, last)).fetchall()

        try:
            return self._lend_cursor(work, writing=False)
        except (sqlite3.DatabaseError, *self.other_errors):
            return []


class HasConn:
    """Gives a saver or a store the attribute `conn`, which LangGraph's have."""

    def _offer(self, database: SqliteDatabase, given: Any) -> None:
        self._conn = database if isinstance(given, str | os.PathLike) else given

    @property
    def conn(self) -> Any:
        """The connection that was given, or else the one that this process has opened."""
        return self._conn.hand_out() if isinstance(self._conn, SqliteDatabase) else self._conn

    @conn.setter
    def conn(self, connection: Any) -> None:
        self._conn = connection


def _connect(path: str, target: str) -> sqlite3.Connection:
    try:
        return sqlite3.connect(
            target,
            timeout=_SECONDS_PER_TRY,
            isolation_level=None,
            check_same_thread=False,
            uri=target.startswith("file:"),
        )
    except sqlite3.Error as error:
        raise StorageError(
            f"Could not open {path!r}: {sqlite_errors.explain(error, path)}"
        ) from error


def _file_of_aiosqlite(connection: Any) -> str:
    """Return the path of the connection's file, which is empty for a database in memory.

    The saver opens that file itself, so that it never has to wait for the user's event loop.
    """
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    async def ask() -> str:
        return os.fsdecode((await connection.execute_fetchall("PRAGMA database_list"))[0][2])

    async def ask_even_if_unopened() -> str:
        try:
            return await ask()
        except ValueError:
            async with connection:
                return await ask()

    with ThreadPoolExecutor(1) as worker:
        return worker.submit(asyncio.run, ask_even_if_unopened()).result()


def _read_only_uri(path: str) -> str:
    """Return a URI that opens the file for reading.

    If no journal holds part of the database, the file is opened as immutable, which keeps SQLite
    from creating other files beside it.
    """
    for suffix in JOURNALS:
        with suppress(OSError):
            if os.path.getsize(path + suffix):
                return sqlite_uri(Path(path), "mode=ro")
    return sqlite_uri(Path(path), "mode=ro&immutable=1")
