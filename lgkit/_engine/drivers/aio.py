"""The driver behind `ainvoke` and `astream`: it serves requests on the running event loop.

Whatever would block the loop, such as a plain function or a database, goes to a thread. This
module also has the one background loop, on which `invoke` and the debugger run async code.
"""

import asyncio
import os
import threading
import time
import types
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from functools import partial
from typing import Any, TypeVar

from lgkit import _forks
from lgkit._abandoning import Abandoned, is_abandoned, leave_if_abandoned
from lgkit._engine.drivers.requests import (
    FLUSH,
    MOST_THREADS,
    Block,
    Call,
    CancelledItself,
    Closed,
    Flow,
    Sleep,
    Start,
    Stop,
    Wait,
    hide_engine,
)

_Result = TypeVar("_Result")

_LONGEST_TURN = 0.001
"""Seconds after which nodes that never suspend give way to the loop's other tasks."""

_CHECK_EVERY = 0.05
"""Seconds after which a thread that waits for a coroutine sees whether to cancel it."""


async def drive(flow: Flow[_Result]) -> _Result:
    with _Driver() as driver:
        return await driver.drive(flow)


async def stream(flow: Flow[Any], outbox: deque[Any]) -> AsyncGenerator[Any, None]:
    """Run `flow`, and at each FLUSH yield what is in `outbox`. It runs only while being read."""
    with _Driver() as driver:
        flowing = True
        while flowing:
            try:
                flowing = await driver.drive(flow) is FLUSH
            except Exception:
                while outbox:
                    yield outbox.popleft()
                raise
            try:
                while outbox:
                    yield outbox.popleft()
            except BaseException:
                with suppress(Closed):
                    await driver.drive(flow, Closed())
                raise


class _Driver:
    """Serves one call. `in_threads` holds the asyncio tasks that are waiting on a thread."""

    def __init__(self) -> None:
        self.in_threads: set[asyncio.Task[Any] | None] = set()
        self._pool: ThreadPoolExecutor | None = None
        self._left_running = False
        self._turn_ends = time.monotonic() + _LONGEST_TURN

    def __enter__(self) -> "_Driver":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait=not self._left_running, cancel_futures=True)

    async def drive(self, flow: Flow[_Result], error: BaseException | None = None) -> _Result:
        reply = None
        while True:
            try:
                request = flow.send(reply) if error is None else flow.throw(error)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            except Exception as escaped:
                hide_engine(escaped)
                raise
            if request is FLUSH:
                return FLUSH  # type: ignore[no-any-return]
            try:
                reply, error = await self._serve(request), None
            except GeneratorExit:
                raise
            except BaseException as raised:
                error = raised

    async def _serve(self, request: Any) -> Any:
        match request:
            case Call():
                if request.coroutine is None:
                    plain, _, args, kwargs, context = request
                    assert plain
                    return await self._in_thread(partial(context.run, plain, *args, **kwargs))
                if time.monotonic() > self._turn_ends:
                    await asyncio.sleep(0)
                    self._turn_ends = time.monotonic() + _LONGEST_TURN
                return await _await_call(request)
            case Block(call, args):
                return await self._in_thread(partial(call, *args), to_its_end=True)
            case Sleep(seconds):
                return await asyncio.sleep(seconds)
            case Start():
                return _Tasks(self, request)
            case Wait(group, timeout):
                return await group.wait(timeout)
            case Stop(group):
                return await group.stop()

    async def _in_thread(self, call: Callable[[], Any], *, to_its_end: bool = False) -> Any:
        if self._pool is None:
            self._pool = ThreadPoolExecutor(MOST_THREADS, "lgkit-task")
        future = asyncio.get_running_loop().run_in_executor(self._pool, _guarded, call)
        self.in_threads.add(task := asyncio.current_task())
        try:
            return await (asyncio.shield(future) if to_its_end else future)
        except asyncio.CancelledError:
            self._left_running = True
            if to_its_end:
                await asyncio.gather(future, return_exceptions=True)
            raise
        finally:
            self.in_threads.discard(task)


def _guarded(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except StopIteration as stop:  # A future refuses this exception, and would never finish.
        raise RuntimeError("The function raised StopIteration.") from stop
    except asyncio.CancelledError as cancelled:
        raise CancelledItself from cancelled


class _Tasks:
    """A `Group` of asyncio tasks that drain a queue of flows."""

    def __init__(self, driver: _Driver, request: Start) -> None:
        self._driver = driver
        self._loop = asyncio.get_running_loop()
        self._queue = deque(enumerate(request.flows))
        self._limit = request.limit or len(self._queue)
        self._has_news = False
        self._news = asyncio.Event()
        self._waking = self._failed = False
        self._workers: set[asyncio.Task[None]] = set()
        for _ in range(min(self._limit, len(self._queue))):
            self._workers.add(worker := self._loop.create_task(self._drain()))
            worker.add_done_callback(self._retire)

    @property
    def running(self) -> bool:
        return bool(self._workers or self._has_news)

    def wake(self) -> None:
        if not self._waking:
            self._waking = True
            with suppress(RuntimeError):  # A thread may outlive the loop.
                self._loop.call_soon_threadsafe(self._news.set)

    async def wait(self, timeout: float | None) -> None:
        if not self._has_news:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self._news.wait()
        self._news.clear()
        self._waking = False
        if self._failed:
            for worker in self._workers - self._driver.in_threads:
                if not worker.cancelling():
                    worker.cancel()
        self._has_news = False

    async def stop(self) -> None:
        self._queue.clear()
        for worker in self._workers:
            worker.cancel()
        await asyncio.gather(*self._workers, return_exceptions=True)

    def _retire(self, worker: asyncio.Task[None]) -> None:
        self._workers.discard(worker)
        self._news.set()

    async def _drain(self) -> None:
        while self._queue and not (self._failed and self._queue[0][0] >= self._limit):
            _, flow = self._queue.popleft()
            if not await self._driver.drive(flow):
                self._failed = True
            self._has_news = True
            self._news.set()


async def _await_call(request: Call) -> Any:
    _, coroutine, args, kwargs, context = request
    assert coroutine is not None
    try:
        return await _within(context, context.run(coroutine, *args, **kwargs))
    except asyncio.CancelledError as cancelled:
        task = asyncio.current_task()
        if task is not None and not task.cancelling():
            raise CancelledItself from cancelled
        raise


@types.coroutine
def _within(context: Context, awaitable: Awaitable[Any]) -> Generator[Any, Any, Any]:
    """Await in `context`, which a task of its own would do at many times the cost."""
    steps = awaitable.__await__()
    resume: Callable[[Any], Any] = steps.send
    value: Any = None
    while True:
        try:
            waiting_on = context.run(resume, value)
        except StopIteration as stop:
            return stop.value
        try:
            resume, value = steps.send, (yield waiting_on)
        except BaseException as raised:
            resume, value = steps.throw, raised


_holds_background = ContextVar("lgkit_holds_background", default=False)
_background_lock = _forks.lock()
_background: tuple[asyncio.AbstractEventLoop, threading.Thread, int] | None = None
"""The loop, its thread and its process. A forked process needs a loop of its own."""


def in_background(work: Coroutine[Any, Any, _Result], context: Context) -> Future[_Result]:
    """Start `work` on the background loop, in a copy of `context`.

    One loop serves all such work, because async clients bind to the loop that first uses them.
    """
    inside = context.copy()
    if inside.get(_holds_background):
        # The caller may itself be a coroutine on that loop, which then cannot serve it.
        spare = ThreadPoolExecutor(1, "lgkit-loop")
        future: Future[_Result] = spare.submit(inside.run, asyncio.run, work)
        spare.shutdown(wait=False)
        return future
    inside.run(_holds_background.set, True)
    return inside.run(asyncio.run_coroutine_threadsafe, work, _background_loop())


def _background_loop() -> asyncio.AbstractEventLoop:
    global _background
    with _background_lock:
        if _background is None or not _background[1].is_alive() or _background[2] != os.getpid():
            loop = asyncio.new_event_loop()
            thread = threading.Thread(target=loop.run_forever, name="lgkit-loop", daemon=True)
            thread.start()
            _background = loop, thread, os.getpid()
        return _background[0]


def await_from_thread(request: Call) -> Any:
    """Run an async node for `invoke`, whose caller may be inside a running loop."""

    async def work() -> Any:
        return await _await_call(request._replace(context=copy_context()))

    return wait_for(work, request.context)


def wait_for(
    work: Callable[[], Awaitable[_Result]],
    context: Context | None = None,
    loop: asyncio.AbstractEventLoop | None = None,
) -> _Result:
    """Await `work()` on `loop`, or else in the background, and return its result to this thread.

    It is cancelled if the thread is interrupted, or if the debugger abandons the step.
    """

    async def run() -> _Result:
        task = asyncio.current_task()
        try:
            return await work()
        except (Exception, Abandoned):
            if is_abandoned.get()() or (task and task.cancelling()):
                # Nobody will ask for the exception, so asyncio would log it.
                raise asyncio.CancelledError from None
            raise

    context = copy_context() if context is None else context.copy()
    if loop:
        future = context.run(asyncio.run_coroutine_threadsafe, run(), loop)
    else:
        future = in_background(run(), context)
    try:
        while (gone := context.get(is_abandoned)) and not (future.done() or gone()):
            with suppress(TimeoutError, CancelledError):
                future.exception(_CHECK_EVERY)
        context.run(leave_if_abandoned)
        return future.result()
    finally:
        future.cancel()
