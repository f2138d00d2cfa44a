"""The dialect of `sql.SqlDatabase` for MySQL and MariaDB, through PyMySQL.

It keeps one connection, opens another if that drops or the process forks, and refuses to work
inside the user's transaction. The numbers below are MySQL's error codes, except `_IN_TRANSACTION`,
a status flag.
"""

import copy
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import parse_qsl, unquote, urlsplit

from lgkit import _forks
from lgkit._text import suggest
from lgkit.checkpoint._log.database import GONE, require_driver
from lgkit.checkpoint._log.sql import LOG, THREADS, SqlDatabase, in_a_transaction
from lgkit.errors import StorageError

_Result = TypeVar("_Result")

_DISCONNECTIONS = {0, 1053, 1927, 2003, 2006, 2013, 4031}
_DEADLOCK = 1213
_IN_TRANSACTION = 1
_NO_ROOM = "The server's disk is full. Free some space; what was stored before is intact."
_REMEDIES = {
    1021: _NO_ROOM,
    1046: "Name a database in the URL or the connection.",
    1049: "Create the database first.",
    1114: _NO_ROOM,
    1142: f"Grant this user access to {THREADS} and {LOG}, or call setup() as one that may.",
    1153: "Raise the server's max_allowed_packet to 4 MB or more.",
    1290: "The server is read-only. Connect to the primary.",
    **dict.fromkeys(_DISCONNECTIONS, GONE),
}
_URL_OPTIONS = ("charset", "ssl_ca", "ssl_cert", "ssl_key", "unix_socket")


class MySQLDatabase(SqlDatabase):
    """Logs in MySQL. `source` is a URL, a connection, or a function that returns a connection."""

    begin = "BEGIN"
    marks = ("UNHEX(%s)", "%s")
    elsewhere = "a database of its own"
    list_tables = "SHOW TABLES"
    schema = (
        f"CREATE TABLE IF NOT EXISTS {LOG} (thread BINARY(16), number BIGINT, "
        "data MEDIUMBLOB NOT NULL, PRIMARY KEY (thread, number)) ENGINE = InnoDB",
        f"CREATE TABLE IF NOT EXISTS {THREADS} "
        "(thread BINARY(16) PRIMARY KEY, head MEDIUMBLOB NOT NULL) ENGINE = InnoDB",
    )

    def __init__(self, source: Any) -> None:
        pymysql = require_driver("pymysql", "mysql")
        self._connection: Any = None
        self._connect: Callable[[], Any] | None = None
        if isinstance(source, str):
            source = pymysql.connect(**_parse_url(source), defer_connect=True)
            self._connection, self._owned = source, True
        elif isinstance(source, pymysql.connections.Connection):
            self._connection, self._owned = source, False
        elif callable(source):
            self._connect, self._owned = partial(_checked, source), True
        else:
            raise _not_a_connection(source)
        place = "MySQL"
        if self._connection is not None:
            database = source.db.decode() if isinstance(source.db, bytes) else source.db
            place = f"MySQL database {database!r} at {source.unix_socket or source.host}"
        super().__init__(place, pymysql, self._connection)
        self._inherited: list[Any] = []
        self._selected: Any = None
        """The database that the connection has selected, for one that takes its place."""
        if not self._owned and source.open:
            with suppress(pymysql.Error, StorageError):  # The first call will report it.
                self._lend_cursor(self._note_selected, writing=False)

    def _lend_cursor(self, use: Callable[[Any], _Result], writing: bool) -> _Result:
        with self._lock:
            if self._connection is None or not self._connection.open:
                self._reconnect()
            connection = self._connection
            if connection.server_status & _IN_TRANSACTION:
                raise in_a_transaction(self.place)
            try:
                return use(_HexCursor(connection.cursor(self._driver.cursors.Cursor)))
            except BaseException as error:
                # After an interrupt, the answer to a query may be left unread.
                if not isinstance(error, Exception) or _code(error) in _DISCONNECTIONS:
                    self._hang_up()
                raise
            finally:
                # Otherwise the next read would see the database as this one did.
                if connection.open and not connection.get_autocommit():
                    connection.rollback()

    def _reconnect(self) -> None:
        connection = self._connection if self._connect is None else self._connect()
        if connection in self._inherited:
            # PyMySQL has no other way to ask for all of a connection's parameters.
            connection = copy.copy(connection)
            connection._sock = connection._rfile = connection._result = None
        if not connection.open:
            connection.connect()
            if self._selected:
                connection.select_db(self._selected)
        self._connection = connection

    def _note_selected(self, cursor: Any) -> None:
        cursor.execute("SELECT DATABASE()")
        self._selected = cursor.fetchall()[0][0]

    def _table_names(self, cursor: Any) -> set[str]:
        self._note_selected(cursor)
        return super()._table_names(cursor)

    def _leave_inherited(self) -> None:
        if (inherited := self._connection) is not None:
            _forks.set_aside(inherited)
            self._inherited.append(inherited)
            self._connect = self._connect or (lambda: inherited)
            self._connection, self._owned = None, True

    def _should_retry(self, error: Exception, tries: int, seconds: float) -> bool:
        if _code(error) == _DEADLOCK:
            return tries < 20
        return _code(error) in _DISCONNECTIONS and tries == 1 and seconds < 5

    def _explain(self, error: Exception) -> str:
        cause = str(error.args[-1]).rstrip(".") or "the connection is closed"
        return f"{cause}. {_REMEDIES.get(_code(error), '')}".rstrip()

    def _hang_up(self) -> None:
        with suppress(self._driver.Error):
            if self._connection is not None and self._connection.open:
                self._connection.close()

    def _disconnect(self) -> None:
        if self._owned:
            self._hang_up()


class _HexCursor:
    """Sends bytes as hexadecimal, so that no character set or SQL mode can alter them."""

    def __init__(self, cursor: Any) -> None:
        self._cursor = cursor
        self.fetchall = cursor.fetchall
        self.rowcount = 0

    def execute(self, query: str, parameters: tuple[Any, ...] = ()) -> None:
        values = [value.hex() if isinstance(value, bytes) else value for value in parameters]
        self.rowcount = self._cursor.execute(query, values or None)


def _code(error: BaseException) -> int:
    return error.args[0] if error.args and isinstance(error.args[0], int) else -1


def _checked(connect: Callable[[], Any]) -> Any:
    connection = connect()
    if not hasattr(connection, "get_autocommit"):
        raise _not_a_connection(connection)
    return connection


def _not_a_connection(given: Any) -> TypeError:
    return TypeError(
        "A MySQL saver takes a URL, a PyMySQL connection or a function that returns one, not "
        f"{type(given).__module__}.{type(given).__name__}. Each serves async graphs without "
        "blocking, as in from_conn_string('mysql://user:password@host/database')."
    )


def _parse_url(url: str) -> dict[str, Any]:
    wrong = ValueError(
        "That is not a MySQL URL. Give one such as mysql://user:password@host:3306/database, "
        "with any special character of the password percent-encoded."
    )
    try:
        parts = urlsplit(url.strip())
        port = parts.port
    except ValueError:
        raise wrong from None
    if parts.scheme.partition("+")[0] not in ("mysql", "mariadb") or not parts.path.strip("/"):
        raise wrong
    options = dict(parse_qsl(parts.query))
    for name in options.keys() - set(_URL_OPTIONS):
        raise ValueError(
            f"A MySQL URL has no option {name!r}. {suggest(name, _URL_OPTIONS)} "
            "For any other, pass a PyMySQL connection."
        )
    return {
        "host": parts.hostname,
        "port": port or 0,
        "user": parts.username and unquote(parts.username),
        "password": unquote(parts.password or "").encode(),
        "database": unquote(parts.path[1:]),
        "autocommit": True,
        "read_timeout": 60,
        "write_timeout": 60,
        **options,
    }
