"""History in PostgreSQL. Needs psycopg 3."""

from typing import Any, Self

from lgkit.checkpoint._log import postgres as _dialect
from lgkit.checkpoint._log import saver as _saver

__all__ = ["PostgresSaver"]


class PostgresSaver(_saver.DurableSaver):
    """Keeps history in PostgreSQL. Each step is stored before the next begins."""

    def __init__(self, conn: Any, *, serde: object = None) -> None:
        """Make a saver, which first contacts the server when it is used.

        Args:
            conn: A URL such as `"postgresql://user:password@host/database"`, or a connection or
                pool of psycopg 3, which stays yours to close.
            serde: A `JsonPlusSerializer`, which changes nothing. Any other serializer is refused.
        """
        self.serde = serde
        super().__init__(_dialect.PostgresDatabase(conn))

    @classmethod
    def from_conn_string(cls, conn_string: str, *, serde: object = None) -> Self:
        """Return a saver for a URL. Use it as it is, or in a `with` block, which closes it.

        Args:
            conn_string: A URL such as `"postgresql://user:password@host/database"`.
            serde: A `JsonPlusSerializer`, which changes nothing. Any other serializer is refused.
        """
        return cls(conn_string) if serde is None else cls(conn_string, serde=serde)
