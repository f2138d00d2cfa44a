"""History in PostgreSQL. Needs psycopg 3."""

from typing import Any, Self

from lgkit.checkpoint._log import postgres as _dialect
from lgkit.checkpoint._log import saver as _saver

__all__ = ["PostgresSaver"]


class PostgresSaver(_saver.DurableSaver):
    """Stores each superstep before the next begins. Takes a URL, a connection or a pool."""

    def __init__(self, conn: Any) -> None:
        super().__init__(_dialect.PostgresDatabase(conn))

    @classmethod
    def from_conn_string(cls, conn_string: str) -> Self:
        """Connect on first use. A `with` block closes the saver; it also works without."""
        return cls(conn_string)
