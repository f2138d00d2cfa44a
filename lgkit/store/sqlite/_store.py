"""All of the SQLite store but the few methods that LangGraph has both plain and awaited."""

import os
import sqlite3
import threading
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any, Self, TypeVar

from lgkit._text import suggest
from lgkit.errors import StorageError
from lgkit.store._index import Index, IndexConfig, Vector
from lgkit.store._ops import Op, Result
from lgkit.store.base import BaseStore, TTLConfig
from lgkit.store.sqlite._table import ItemTable

_MINUTES_BETWEEN_SWEEPS = 5
_Result = TypeVar("_Result")


async def off_loop(call: Callable[..., _Result], *args: Any) -> _Result:
    from asyncio import to_thread

    return await to_thread(call, *args)


class CommonSqliteStore(BaseStore):
    supports_ttl = True

    def __init__(
        self,
        conn: sqlite3.Connection | str | os.PathLike[str],
        *,
        deserializer: Any = None,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> None:
        if deserializer is not None:
            raise ValueError(
                "lgkit does not store items as JSON, and gives values back with their own types. "
                "Leave out `deserializer`."
            )
        known = TTLConfig.__annotations__
        for key in (ttl or {}).keys() - known.keys():
            message = f"The store's ttl has no setting {key!r}. {suggest(key, known)}"
            warnings.warn(message, stacklevel=2)
        self._index = Index(index)
        self.index_config = index
        self.embeddings = self._index.embeddings
        self.ttl_config = ttl
        self._table = ItemTable.open(conn, type(self).__name__)
        self.conn = self._table.connection if isinstance(conn, str | os.PathLike) else conn
        self._sweeper: tuple[threading.Thread, Future[None]] | None = None

    @classmethod
    def from_conn_string(
        cls,
        conn_string: str | os.PathLike[str],
        *,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> Self:
        """Open or create a file, or `":memory:"`. A `with` block closes it; it works without."""
        return cls(conn_string, index=index, ttl=ttl)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        return self._apply(ops, self._index.embed(ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        return await off_loop(self._apply, ops, await self._index.aembed(ops))

    def close(self) -> None:
        """Close the connection that the store opened. One that you passed in stays open."""
        self._stop_sweeping(None)
        self._table.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await off_loop(self.close)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._table.place}>"

    def _apply(self, ops: list[Op], vectors: list[list[Vector]]) -> list[Result]:
        return self._table.apply(ops, vectors, (self.ttl_config or {}).get("omit_expired", False))

    def _start_sweeping(self, minutes: float | None) -> Future[None]:
        if self._sweeper is not None and not self._sweeper[1].done():
            return self._sweeper[1]
        configured = (self.ttl_config or {}).get("sweep_interval_minutes")
        seconds = 60 * (minutes or configured or _MINUTES_BETWEEN_SWEEPS)
        if seconds < 0:
            raise ValueError("sweep_interval_minutes cannot be negative.")
        stopped = threading.Event()
        future: Future[None] = Future()
        future.add_done_callback(lambda _: stopped.set())

        def sweep() -> None:
            while not stopped.wait(seconds):
                try:
                    self._table.sweep()
                except StorageError as error:
                    warnings.warn(f"Expired items were not removed. {error}", stacklevel=1)

        thread = threading.Thread(target=sweep, name="lgkit-ttl-sweeper", daemon=True)
        self._sweeper = thread, future
        thread.start()
        return future

    def _stop_sweeping(self, timeout: float | None) -> bool:
        if self._sweeper is None:
            return True
        thread, future = self._sweeper
        with suppress(InvalidStateError):
            future.set_result(None)
        thread.join(timeout)
        return not thread.is_alive()
