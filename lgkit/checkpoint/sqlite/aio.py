"""LangGraph's name for the SQLite saver of async graphs."""

from lgkit.checkpoint import sqlite as _sqlite
from lgkit.checkpoint._log import saver as _saver

__all__ = ["AsyncSqliteSaver"]


class AsyncSqliteSaver(_saver.AwaitedSetup, _sqlite.SqliteSaver):
    """`SqliteSaver`, with a `setup()` to await. It also takes an aiosqlite connection."""
