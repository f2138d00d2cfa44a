"""The store that every SQL database shares: batches, closing, and the sweeper.

The sweeper is a background thread that deletes expired items at an interval. Upkeep is `setup` and
the sweeping methods: LangGraph's sync stores call them and its async stores await them, so they
come in two forms. Everything else serves sync and async code alike.
"""

import threading
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self, TypeVar

from lgkit._text import suggest
from lgkit.errors import StorageError
from lgkit.store._index import Index, IndexConfig, Vector
from lgkit.store._ops import Op, Result
from lgkit.store._table import ItemTable
from lgkit.store.base import BaseStore, TTLConfig

if TYPE_CHECKING:
    import asyncio

_MINUTES_BETWEEN_SWEEPS = 5
_Result = TypeVar("_Result")


async def _off_loop(call: Callable[..., _Result], *args: Any) -> _Result:
    from asyncio import to_thread

    return await to_thread(call, *args)


class SqlStore(BaseStore):
    """A store over an `ItemTable`, which a subclass opens once the settings have been checked."""

    supports_ttl = True
    _table: ItemTable
    _keeps_unit_vectors = True

    def __init__(self, deserializer: Any, index: IndexConfig | None, ttl: TTLConfig | None) -> None:
        if deserializer is not None:
            raise ValueError(
                "lgkit does not store items as JSON, and gives values back with their own types. "
                "Leave out `deserializer`."
            )
        known = TTLConfig.__annotations__
        for key in (ttl or {}).keys() - known.keys():
            message = f"The store's ttl has no setting {key!r}. {suggest(key, known)}"
            warnings.warn(message, stacklevel=3)
        self._index = Index(index, self._keeps_unit_vectors)
        self.index_config = index
        self.embeddings = self._index.embeddings
        self.ttl_config = ttl
        self._sweeper: tuple[threading.Thread, Future[None]] | None = None

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Serve several operations. Reads come first, and the writes succeed or fail together.

        Args:
            ops: Any mix of `GetOp`, `SearchOp`, `PutOp` and `ListNamespacesOp`.

        Returns:
            One result for each operation, in order. That of a `PutOp` is None.

        Raises:
            StorageError: The database cannot be reached, read or written.
        """
        ops = list(ops)
        return self._apply(ops, self._index.embed(ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """Do as `batch`, waiting for the database on a worker thread.

        Args:
            ops: Any mix of `GetOp`, `SearchOp`, `PutOp` and `ListNamespacesOp`.
        """
        ops = list(ops)
        return await _off_loop(self._apply, ops, await self._index.aembed(ops))

    def close(self) -> None:
        """Stop the sweeper, and close the connections that the store opened. Yours stay open."""
        self._stop_sweeping(None)
        self._table.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await _off_loop(self.close)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._table.place}>"

    def _apply(self, ops: list[Op], vectors: list[list[Vector]]) -> list[Result]:
        return self._table.apply(ops, vectors, (self.ttl_config or {}).get("omit_expired", False))

    def _start_sweeping(self, minutes: float | None) -> Future[None]:
        # A forked process inherits the sweeper's future, but not its thread.
        if self._sweeper and self._sweeper[0].is_alive() and not self._sweeper[1].done():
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


class PlainUpkeep(SqlStore):
    """The upkeep of LangGraph's sync stores."""

    def setup(self) -> None:
        """Connect, and create the tables. Optional: the first write does so too."""
        self._table.setup()

    def sweep_ttl(self) -> int:
        """Delete the items that have expired, and return how many there were."""
        return self._table.sweep()

    def start_ttl_sweeper(self, sweep_interval_minutes: float | None = None) -> Future[None]:
        """Delete expired items in the background. A sweep that fails gives a warning.

        Args:
            sweep_interval_minutes: The time between sweeps. By default the `ttl` setting of the
                same name, or else 5.

        Returns:
            A future that is done once the sweeper is stopped. Cancelling it stops the sweeper.
        """
        return self._start_sweeping(sweep_interval_minutes)

    def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:
        """Stop the sweeper, if it is running.

        Args:
            timeout: The seconds to wait for a sweep that is under way. None waits for its end.

        Returns:
            Whether the sweeper has ended.
        """
        return self._stop_sweeping(timeout)


class AwaitedUpkeep(SqlStore):
    """The upkeep of LangGraph's async stores."""

    async def setup(self) -> None:
        """Connect, and create the tables. Optional: the first write does so too."""
        await _off_loop(self._table.setup)

    async def sweep_ttl(self) -> int:
        """Delete the items that have expired, and return how many there were."""
        return await _off_loop(self._table.sweep)

    async def start_ttl_sweeper(
        self, sweep_interval_minutes: float | None = None
    ) -> "asyncio.Future[None]":
        """Delete expired items in the background. A sweep that fails gives a warning.

        Args:
            sweep_interval_minutes: The time between sweeps. By default the `ttl` setting of the
                same name, or else 5.

        Returns:
            A future that is done once the sweeper is stopped. Cancelling it stops the sweeper.
        """
        from asyncio import wrap_future

        return wrap_future(self._start_sweeping(sweep_interval_minutes))

    async def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:
        """Stop the sweeper, if it is running.

        Args:
            timeout: The seconds to wait for a sweep that is under way. None waits for its end.

        Returns:
            Whether the sweeper has ended.
        """
        return await _off_loop(self._stop_sweeping, timeout)
