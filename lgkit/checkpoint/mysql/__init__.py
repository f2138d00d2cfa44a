"""History in MySQL or MariaDB. Needs PyMySQL."""

from typing import Any, Self

from lgkit.checkpoint._log import mysql as _dialect
from lgkit.checkpoint._log import saver as _saver

__all__ = ["MySQLSaver"]


class MySQLSaver(_saver.DurableSaver):
    """Keeps history in MySQL or MariaDB. Each step is stored before the next begins."""

    def __init__(self, conn: Any, serde: object = None) -> None:
        """Make a saver, which first contacts the server when it is used.

        Args:
            conn: A URL such as `"mysql://user:password@host:3306/database"`; a PyMySQL connection,
                which stays yours to close; or a function that returns a new connection.
            serde: A `JsonPlusSerializer`, which changes nothing. Any other serializer is refused.
        """
        self.serde = serde
        super().__init__(_dialect.MySQLDatabase(conn))

    @classmethod
    def from_conn_string(cls, conn_string: str, *, serde: object = None) -> Self:
        """Return a saver for a URL. Use it as it is, or in a `with` block, which closes it.

        Args:
            conn_string: A URL such as `"mysql://user:password@host:3306/database"`. Its query may
                set `charset`, `ssl_ca`, `ssl_cert`, `ssl_key` and `unix_socket`.
            serde: A `JsonPlusSerializer`, which changes nothing. Any other serializer is refused.
        """
        return cls(conn_string) if serde is None else cls(conn_string, serde=serde)
