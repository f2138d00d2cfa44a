"""Start one more flow while a superstep is under way.

`Start` is a request from a flow, for a fixed list of others. A *job* is a flow that the user's code
starts, from whatever thread it is on, by calling a task. A `Starter` runs one caller's jobs, each
under one of the two drivers. Every caller has its own, so a job that waits for the jobs that it has
started can never be holding the place that they need.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

from lgkit._engine.drivers import threads
from lgkit._engine.drivers.requests import MOST_THREADS, Flow

if TYPE_CHECKING:
    import asyncio

Cancel = Callable[[], object]
"""Keeps a job from starting. On an event loop, it also cancels one that has started."""


class Starter:
    """Runs jobs, at most `limit` at once: on `loop` if there is one, and otherwise on threads."""

    def __init__(self, loop: "asyncio.AbstractEventLoop | None", limit: int | None) -> None:
        self.loop, self._limit = loop, limit
        self._pool: ThreadPoolExecutor | None = None
        self._gates: dict[int, asyncio.Semaphore] = {}

    def limit_for(self, *, is_async: bool) -> int | None:
        return self._limit or (None if is_async and self.loop else MOST_THREADS)

    def start(self, flow: Flow[None], ended: Callable[[], None], *, is_async: bool) -> Cancel:
        """Run `flow`, which raises nothing. `ended` is called afterwards, even if it never began.

        `is_async` tells that the flow's work needs no thread.
        """
        limit = self.limit_for(is_async=is_async)
        if self.loop:
            return self._on_loop(self.loop, flow, ended, limit)
        if self._pool is None:
            self._pool = ThreadPoolExecutor(limit, "lgkit-task")
        job = self._pool.submit(copy_context().run, threads.drive, flow)
        job.add_done_callback(lambda _: ended())
        return job.cancel

    def close(self) -> None:
        """Let the threads go, once the jobs that are running have ended."""
        if self._pool:
            self._pool.shutdown(wait=False)

    def _on_loop(
        self,
        loop: "asyncio.AbstractEventLoop",
        flow: Flow[None],
        ended: Callable[[], None],
        limit: int | None,
    ) -> Cancel:
        import asyncio

        from lgkit._engine.drivers import aio

        if limit and limit not in self._gates:
            self._gates[limit] = asyncio.Semaphore(limit)
        job: asyncio.Task[Any]

        async def run() -> None:
            async with self._gates[limit] if limit else nullcontext():
                await aio.drive(flow)

        def begin() -> None:
            nonlocal job
            job = loop.create_task(run())
            job.add_done_callback(lambda _: ended())

        def cancel() -> None:
            with suppress(RuntimeError):  # A thread may outlive the loop.
                loop.call_soon_threadsafe(lambda: job.cancelling() or job.cancel())

        loop.call_soon_threadsafe(begin)
        return cancel
