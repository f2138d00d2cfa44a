"""An empty database of each kind: savers on it, and its rows as an administrator sees them."""

import sqlite3
from contextlib import closing

from lgkit.checkpoint.memory import InMemorySaver
from lgkit.checkpoint.mysql import MySQLSaver
from lgkit.checkpoint.postgres import PostgresSaver
from lgkit.checkpoint.redis import RedisSaver
from lgkit.checkpoint.sqlite import SqliteSaver

SAVERS = {
    "sqlite": SqliteSaver,
    "postgres": PostgresSaver,
    "mysql": MySQLSaver,
    "redis": RedisSaver,
}


class Place:
    def __init__(self, kind, url=None, server=None):
        self.kind, self.url, self.server = kind, url, server
        self._savers = []

    def saver(self, url=None):
        """Return a saver that shares nothing with the others, as in another process."""
        if self.kind != "memory":
            self._savers.append(SAVERS[self.kind].from_conn_string(url or self.url))
        elif not self._savers:
            self._savers.append(InMemorySaver())
        return self._savers[-1]

    def close(self):
        for saver in self._savers:
            saver.__exit__()

    def connect(self, **options):
        if self.kind == "sqlite":
            return sqlite3.connect(self.url, **{"isolation_level": None, **options})
        if self.kind == "postgres":
            import psycopg

            return psycopg.connect(self.url, **{"autocommit": True, **options})
        if self.kind == "mysql":
            return self.server.connect(self.url.rpartition("/")[2], **options)
        return self.server.connect(**options)

    def sql(self, statement, *parameters):
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            cursor.execute(
                statement.replace("?", "?" if self.kind == "sqlite" else "%s"), parameters
            )
            return list(cursor.fetchall()) if cursor.description else None

    def rows(self):
        """Return the only thread's rows by number, and its head as "head"."""
        if self.kind != "redis":
            heads = self.sql("SELECT 'head', head FROM lgkit_threads")
            return dict(heads + self.sql("SELECT number, data FROM lgkit_log"))
        with self.connect() as client:
            fields = [item for name in client.scan_iter() for item in client.hgetall(name).items()]
        return {"head" if field == b"head" else int(field): data for field, data in fields}

    def size(self):
        return sum(map(len, self.rows().values()))

    def put(self, number, data):
        """Replace one of `rows()`, or with None remove it."""
        if self.kind == "redis":
            with self.connect() as client:
                (name,) = client.keys()
                client.hdel(name, number) if data is None else client.hset(name, number, data)
        elif number == "head" and data is None:
            self.sql("DELETE FROM lgkit_threads")
        elif number == "head":
            self.sql("UPDATE lgkit_threads SET head = ?", data)
        elif data is None:
            self.sql("DELETE FROM lgkit_log WHERE number = ?", number)
        else:
            self.sql("UPDATE lgkit_log SET data = ? WHERE number = ?", data, number)
