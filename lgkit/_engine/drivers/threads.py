"""The driver behind `invoke` and `stream`: it serves requests on the calling thread.

Only `Start` takes other threads. A graph that runs one node at a time uses none.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from lgkit._engine.drivers.requests import (
    FLUSH,
    MOST_THREADS,
    Block,
    Call,
    Closed,
    Flow,
    Sleep,
    Start,
    Stop,
    Wait,
    hide_engine,
)

_Result = TypeVar("_Result")

# Windows delivers Ctrl+C only between waits.
_LONGEST_WAIT = 0.2 if os.name == "nt" else None


def drive(flow: Flow[_Result], error: BaseException | None = None) -> _Result:
    """Run `flow` to its end, or to its next FLUSH, which is then returned.

    `error` is thrown into a flow that has stopped at a FLUSH.
    """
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
            reply, error = _SERVE[type(request)](request), None
        except BaseException as raised:
            error = raised


def stream(flow: Flow[Any], outbox: deque[Any]) -> Iterator[Any]:
    """Run `flow`, and at each FLUSH yield what is in `outbox`. It runs only while being read."""
    flowing = True
    while flowing:
        try:
            flowing = drive(flow) is FLUSH
        except Exception:
            while outbox:
                yield outbox.popleft()
            raise
        try:
            while outbox:
                yield outbox.popleft()
        except BaseException:
            with suppress(Closed):
                drive(flow, Closed())
            raise


class _Pool:
    """Threads that drain a queue of flows. Each starts the next, so quick work needs few."""

    def __init__(self, request: Start) -> None:
        self._queue = deque(enumerate(request.flows))
        self._limit = request.limit or MOST_THREADS
        self._outstanding = len(self._queue)
        self._ended: deque[int] = deque()
        self._news = threading.Event()
        self._threads: list[threading.Thread] = []
        self._failed = self._stopped = False
        self._add_thread()

    @property
    def running(self) -> bool:
        return self._outstanding > 0

    def wake(self) -> None:
        if not self._news.is_set():
            self._news.set()

    def wait(self, timeout: float | None) -> None:
        if not self._ended:
            self._news.wait(_LONGEST_WAIT if timeout is None else timeout)
        self._news.clear()
        ended = [self._ended.popleft() for _ in range(len(self._ended))]
        self._outstanding -= len(ended)
        if not self._outstanding:
            self.stop(patient=True)

    def stop(self, patient: bool) -> None:
        self._stopped = True
        if patient:
            for thread in self._threads:
                thread.join()

    def _add_thread(self) -> None:
        thread = threading.Thread(target=self._drain, name="lgkit-task", daemon=True)
        self._threads.append(thread)
        thread.start()

    def _drain(self) -> None:
        first = True
        while True:
            try:
                position, flow = self._queue.popleft()
            except IndexError:
                return
            if first and self._queue and len(self._threads) < self._limit:
                # If the system has no more threads to give, those that exist do the work.
                try:
                    self._add_thread()
                except RuntimeError:
                    self._threads.pop()
            first = False
            runs = not (self._stopped or (self._failed and position >= self._limit))
            try:
                if runs and not drive(flow):
                    self._failed = True
            finally:
                self._ended.append(position)
                self.wake()


def serve(request: Call) -> Any:
    """Make the call on this thread. A node that is only async goes to the background loop."""
    plain, _, args, kwargs, context = request
    if plain is not None:
        return context.run(plain, *args, **kwargs)
    from lgkit._engine.drivers.aio import await_from_thread

    return await_from_thread(request)


_SERVE: dict[type, Callable[[Any], Any]] = {
    Call: serve,
    Block: lambda request: request.call(*request.args),
    Sleep: lambda request: time.sleep(request.seconds),
    Start: _Pool,
    Wait: lambda request: request.group.wait(request.timeout),
    Stop: lambda request: request.group.stop(request.patient),
}
