"""History in MySQL or MariaDB. Needs PyMySQL."""

from typing import Any, Self

from lgkit.checkpoint._log import mysql as _dialect
from lgkit.checkpoint._log import saver as _saver

__all__ = ["MySQLSaver"]


class MySQLSaver(_saver.DurableSaver):
    """Stores each superstep before the next begins.

    Takes a URL, a PyMySQL connection, or a function that returns a new one.
    """

    def __init__(self, conn: Any) -> None:
        super().__init__(_dialect.MySQLDatabase(conn))

    @classmethod
    def from_conn_string(cls, conn_string: str) -> Self:
        """Connect on first use. A `with` block closes the saver; it also works without."""
        return cls(conn_string)
