"""History in a SQLite file: no server, and nothing to install."""

import os
import sqlite3
from typing import Any, Self

from lgkit.checkpoint._log import saver as _saver
from lgkit.checkpoint._log import sqlite as _dialect

__all__ = ["SqliteSaver"]


class SqliteSaver(_saver.DurableSaver):
    """Stores each superstep in SQLite before the next begins. Takes a connection or a path."""

    def __init__(self, conn: sqlite3.Connection | str | os.PathLike[str]) -> None:
        if isinstance(conn, sqlite3.Connection):
            backend = _dialect.SqliteBackend.on(conn)
        elif isinstance(conn, str | os.PathLike):
            backend = _dialect.SqliteBackend.at(conn)
        elif type(conn).__module__.startswith("aiosqlite"):
            backend = _dialect.SqliteBackend.at(_file_of_aiosqlite(conn) or ":memory:")
        else:
            raise TypeError(
                f"{type(self).__name__} takes a sqlite3 connection or the path of a file, "
                f"not {type(conn).__name__}."
            )
        super().__init__(backend)
        self.conn = backend.connection if isinstance(conn, str | os.PathLike) else conn

    @classmethod
    def from_conn_string(cls, conn_string: str | os.PathLike[str]) -> Self:
        """Open or create a file, or `":memory:"`. A `with` block closes it; it works without."""
        return cls(conn_string)


def _file_of_aiosqlite(connection: Any) -> str:
    """The saver opens the file itself, so that it never has to wait for the user's event loop."""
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
