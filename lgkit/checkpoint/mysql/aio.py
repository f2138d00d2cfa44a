"""LangGraph's name for the MySQL saver of async graphs."""

from lgkit.checkpoint import mysql as _mysql
from lgkit.checkpoint._log import saver as _saver

__all__ = ["AIOMySQLSaver"]


class AIOMySQLSaver(_saver.AwaitedSetup, _mysql.MySQLSaver):
    """`MySQLSaver`, with a `setup()` to await. It uses PyMySQL too."""
