"""LangGraph's name for the SQLite store of async graphs."""

from typing import TYPE_CHECKING

from lgkit.store.sqlite import _store

if TYPE_CHECKING:
    import asyncio

__all__ = ["AsyncSqliteStore"]


class AsyncSqliteStore(_store.CommonSqliteStore):
    """`SqliteStore`, with its upkeep awaited. It also takes an aiosqlite connection."""

    async def setup(self) -> None:
        await _store.off_loop(self._table.setup)

    async def sweep_ttl(self) -> int:
        return await _store.off_loop(self._table.sweep)

    async def start_ttl_sweeper(
        self, sweep_interval_minutes: float | None = None
    ) -> "asyncio.Future[None]":
        from asyncio import wrap_future

        return wrap_future(self._start_sweeping(sweep_interval_minutes))

    async def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:
        return await _store.off_loop(self._stop_sweeping, timeout)
