"""PostgreSQL's dialect of `sql.SqlDatabase`, for psycopg 3.

It uses the connection or pool that it is given. For a URL, an async connection or an async pool,
and in place of a connection that has broken or is a parent process's, it opens a connection of its
own with the same parameters. It never closes the user's, and refuses to work inside the user's
transaction.
"""

import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from lgkit import _forks
from lgkit.checkpoint._log.database import GONE, require_driver
from lgkit.checkpoint._log.sql import LOG, THREADS, SqlDatabase, in_a_transaction
from lgkit.errors import StorageError

_Result = TypeVar("_Result")

_DEFAULTS = {
    # A pooler such as PgBouncer may not keep prepared statements.
    "prepare_threshold": None,
    # Without these, a server that vanishes would keep a run waiting for hours.
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
}

_GET_SESSION = "SELECT current_setting('search_path'), current_setting('role')"
_SET_SESSION = "SELECT set_config('search_path', %s, false), set_config('role', %s, false)"

_REMEDIES = {
    "25006": "The server or the session is read-only. Connect to the primary.",
    "3F000": "Create the schema that search_path names.",
    "42501": f"Grant this role access to {THREADS} and {LOG}, or call setup() as one that may.",
    "53100": "The server's disk is full. Free some space; what was stored before is intact.",
}


class PostgresDatabase(SqlDatabase):
    """Logs in PostgreSQL. `source` is a URL, a connection or a pool."""

    begin = "BEGIN ISOLATION LEVEL READ COMMITTED"
    marks = ("%s", "%s")
    elsewhere = "a database of its own, or a schema: add ?options=-csearch_path%3DNAME to the URL"
    list_tables = (
        "SELECT relname::text FROM pg_class "
        "WHERE relkind IN ('r', 'p') AND pg_table_is_visible(oid)"
    )
    schema = (
        # IF NOT EXISTS alone fails when two sessions create a table at once.
        "SELECT pg_advisory_xact_lock(hashtext('lgkit'))",
        f"CREATE TABLE IF NOT EXISTS {THREADS} (thread bytea PRIMARY KEY, head bytea NOT NULL)",
        f"CREATE TABLE IF NOT EXISTS {LOG} "
        "(thread bytea, number bigint, data bytea NOT NULL, PRIMARY KEY (thread, number))",
    )

    def __init__(self, source: Any) -> None:
        psycopg = require_driver("psycopg", "postgres")
        self._given = source if isinstance(source, psycopg.Connection) else None
        self._connection: Any = self._given
        is_pool = hasattr(source, "getconn") and hasattr(source, "connection")
        self._pool = source if is_pool and not inspect.iscoroutinefunction(source.getconn) else None
        self._parameters = _parameters_of(psycopg, source, is_pool, self._pool is not None)
        host, database = self._parameters.get("host"), self._parameters.get("dbname")
        place = f"PostgreSQL database {database!r}" if database else "PostgreSQL"
        super().__init__(f"{place} at {host}" if host else place, psycopg, self._given)
        self._inherited_pool: Any = None
        self._session: tuple[Any, ...] | None = None
        """The search path and the role of the user's connection, for one that takes its place."""
        if self._given is not None:
            with suppress(psycopg.Error, StorageError):  # The first call will report it.
                self._lend_cursor(self._note_session, writing=False)

    def _lend_cursor(self, use: Callable[[Any], _Result], writing: bool) -> _Result:
        if self._pool is not None:
            with self._pool.connection() as connection:
                return self._use_on(connection, use)
        with self._lock:
            if self._connection is None or self._connection.broken:
                self._disconnect()
                self._connection = self._connect()
            if self._unfinished:
                self._connection.rollback()
                self._unfinished = False
            return self._use_on(self._connection, use)

    def _connect(self) -> Any:
        if (pool := self._inherited_pool) is not None:
            url, more = (
                each() if callable(each) else each for each in (pool.conninfo, pool.kwargs)
            )
            connection = pool.connection_class.connect(url, **(more or {}))
            if pool._configure:
                pool._configure(connection)
            return connection
        connection = self._driver.connect(**{**_DEFAULTS, **self._parameters})
        if self._session:
            connection.execute(_SET_SESSION, self._session)
            connection.commit()
        return connection

    def _note_session(self, cursor: Any) -> None:
        if cursor.connection is self._given:
            self._session = tuple(map(os.fsdecode, cursor.execute(_GET_SESSION).fetchone()))

    def _table_names(self, cursor: Any) -> set[str]:
        self._note_session(cursor)
        return super()._table_names(cursor)

    def _leave_inherited(self) -> None:
        _forks.set_aside(self._connection)
        self._connection = None
        # A pool that was opened after the fork has its workers, and connections of its own.
        if self._pool is not None and not any(t.is_alive() for t in self._pool._workers):
            _forks.set_aside(self._pool)
            self._inherited_pool, self._pool = self._pool, None

    def _use_on(self, connection: Any, use: Callable[[Any], _Result]) -> _Result:
        if connection.info.transaction_status.name in ("INTRANS", "INERROR"):
            raise in_a_transaction(self.place)
        autocommit = connection.autocommit
        connection.autocommit = True
        try:
            with connection.cursor(row_factory=self._driver.rows.tuple_row) as cursor:
                return use(cursor)
        finally:
            status = connection.info.transaction_status.name
            if status == "IDLE":
                connection.autocommit = autocommit
            elif status == "ACTIVE":  # After an interrupt, the answer to a query is left unread.
                connection.pgconn.finish()

    def _should_retry(self, error: Exception, tries: int, seconds: float) -> bool:
        # After a restart, each connection that was open fails once.
        stale = self._pool.max_size if self._pool else 1
        return self._is_disconnection(error) and tries <= stale and seconds < 5

    def _is_disconnection(self, error: Any) -> bool:
        state = error.sqlstate or "08"
        return isinstance(error, self._driver.OperationalError) and state.startswith(("08", "57P"))

    def _explain(self, error: Any) -> str:
        cause = " ".join(str(error).split()).rstrip(".")
        if getattr(self._pool, "closed", False) or self._given_was_closed():
            return f"{cause}. Keep it open for as long as the graph is used."
        remedy = GONE if self._is_disconnection(error) else _REMEDIES.get(error.sqlstate, "")
        return f"{cause}. {remedy}".rstrip()

    def _given_was_closed(self) -> bool:
        given = self._given
        return given is not None and given is self._connection and given.closed and not given.broken

    def _disconnect(self) -> None:
        if self._connection is not None and self._connection is not self._given:
            self._connection.close()
        self._connection = None


def _parameters_of(psycopg: Any, source: Any, is_pool: bool, is_used: bool) -> dict[str, Any]:
    """Return the parameters with which to connect as `source` does.

    `is_used` says that `source` is a pool whose own connections will serve, so the parameters are
    needed only to name the database in messages.
    """
    if isinstance(source, str):
        conninfo, more = source.strip(), {}
        if not conninfo:
            raise ValueError("The URL is empty. Give one such as postgresql://user@host/database.")
    elif isinstance(source, psycopg.BaseConnection):
        if source.closed:
            raise ValueError("This PostgreSQL connection is closed. Pass an open one, or the URL.")
        conninfo, more = source.info.dsn, {"password": source.info.password or None}
    elif is_pool:
        conninfo, more = source.conninfo, source.kwargs or {}
        if callable(conninfo) or callable(more) or getattr(source, "_configure", None):
            if is_used:
                return {}
            raise TypeError(
                "lgkit cannot call the async functions that set up this pool's connections. Pass a "
                "psycopg_pool.ConnectionPool or the URL: both serve async graphs without blocking."
            )
    else:
        raise TypeError(
            "For PostgreSQL, lgkit takes a URL, or a connection or pool of psycopg 3, "
            f"not {type(source).__module__}.{type(source).__name__}."
        )
    try:
        return {**psycopg.conninfo.conninfo_to_dict(conninfo), **more}
    except psycopg.ProgrammingError:
        # The driver's message may quote the password.
        raise ValueError(
            "That is not a PostgreSQL URL. Write postgresql://user:password@host/database, "
            "with any special character of the password percent-encoded."
        ) from None
