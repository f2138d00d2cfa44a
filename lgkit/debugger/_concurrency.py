"""How a debugger tells its views that something has happened.

One move at a time, whether it comes from a cell, a click or a coroutine.
"""

import asyncio
import logging
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar


class Event(NamedTuple):
    kind: Literal["changed", "task", "token", "progress", "error"]
    node: str = ""
    text: str = ""
    message_id: str = ""
    done: int = 0
    total: int = 0
    error: BaseException | None = None


CHANGED = Event("changed")


class Listeners:
    def __init__(self) -> None:
        self._listeners: dict[object, Callable[[Event], object]] = {}

    def __bool__(self) -> bool:
        return bool(self._listeners)

    def add(self, listener: Callable[[Event], object]) -> Callable[[], object]:
        key = object()
        self._listeners[key] = listener
        return lambda: self._listeners.pop(key, None)

    def tell(self, event: Event) -> None:
        for listener in list(self._listeners.values()):
            try:
                listener(event)
            except Exception:
                # A broken view must not fail the node that happened to be printing.
                logging.getLogger("lgkit").exception("A view of the debugger failed.")


_Result = TypeVar("_Result")

POLL = 0.05
"""Seconds. A wait with no limit would not notice a kernel interrupt on every platform."""

in_node_of: ContextVar["MoveLock | None"] = ContextVar("lgkit_in_node_of", default=None)


@dataclass
class Turn:
    """What is known about the move under way."""

    thread: threading.Thread | None = None
    background: bool = False
    """Started by a click, so there is no cell to print in."""
    loop: asyncio.AbstractEventLoop | None = None
    """The event loop on which nodes must run."""
    running: bool = False
    paused: bool = False
    cancelled: bool = False
    exposed: bool = False
    """Whether a kernel interrupt may be raised at once."""
    remarks: list[str] = field(default_factory=list)
    swaps: list[str] = field(default_factory=list)

    def remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks.append(text)

    def interruptibly(self, work: Callable[[], _Result]) -> _Result:
        """Do what may take long, and can be left at any point: the user's code, above all."""
        try:
            self.exposed = True
            if self.cancelled:
                raise KeyboardInterrupt
            return work()
        finally:
            self.exposed = False


@contextmanager
def _interrupts_held_back(turn: Turn) -> Iterator[None]:
    """Keep a kernel interrupt out of the bookkeeping, which it would leave half done.

    It cancels the turn instead. A second one is always raised.
    """
    usual = signal.default_int_handler
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or signal.getsignal(signal.SIGINT) is not usual:
        yield
        return

    def interrupted(*_: object) -> None:
        again, turn.cancelled = turn.cancelled, True
        if again or turn.exposed:
            raise KeyboardInterrupt

    try:
        signal.signal(signal.SIGINT, interrupted)
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if turn.cancelled:
        raise KeyboardInterrupt


def in_thread(work: Callable[[], object]) -> None:
    context = copy_context()
    threading.Thread(target=context.run, args=(work,), name="lgkit-debugger", daemon=True).start()


class MoveLock:
    def __init__(self, listeners: Listeners) -> None:
        self._listeners = listeners
        self._lock = threading.Lock()
        self._current: Turn | None = None
        self._worker: Future[Any] | None = None
        self.last = Turn()
        """The move under way, or else the one before."""

    @contextmanager
    def take(self, turn: Turn | None = None) -> Iterator[Turn]:
        """Wait for the move under way to end. A move may be made of other moves."""
        if in_node_of.get() is self:
            raise RuntimeError("A node cannot move the debugger that is running it.")
        current = self._current
        if current is not None and current.thread is threading.current_thread():
            yield current
            return
        turn = turn or Turn()
        with _interrupts_held_back(turn):
            while not self._lock.acquire(timeout=POLL):
                if turn.cancelled:
                    raise KeyboardInterrupt
                self._refuse_to_block_the_loop()
            with self._holding(turn):
                yield turn

    @contextmanager
    def _holding(self, turn: Turn) -> Iterator[Turn]:
        try:
            turn.thread = threading.current_thread()
            self._current = self.last = turn
            yield turn
        finally:
            turn.running, self._current = False, None
            self._lock.release()
            self._listeners.tell(CHANGED)

    def _refuse_to_block_the_loop(self) -> None:
        current = self._current
        if current and current.loop and current.loop is asyncio._get_running_loop():
            raise RuntimeError(
                "astep, arun or aresume is under way on this event loop, and waiting for it here "
                "would stop it. Await it first, or call pause()."
            )

    def start(self, move: Callable[[], object]) -> bool:
        if not self._lock.acquire(blocking=False):
            return False
        self.last = turn = Turn(background=True)
        result: Future[Any] = Future()
        self._worker = result

        def work() -> None:
            try:
                with self._holding(turn):
                    value = move()
            except BaseException as error:
                self._listeners.tell(Event("error", error=error))
                result.set_exception(error)
            else:
                result.set_result(value)

        in_thread(work)
        return True

    def wait(self, timeout: float | None) -> Any:
        worker, left = self._worker, float("inf") if timeout is None else timeout
        if worker is None:
            return None
        try:
            while not worker.done():
                if left <= 0:
                    raise TimeoutError(f"Still running after {timeout} s. pause() stops the run.")
                with suppress(TimeoutError):
                    worker.exception(min(POLL, left))
                left -= POLL
        except KeyboardInterrupt:
            self.last.cancelled = True
            raise
        if self._worker is worker:
            self._worker = None
        return worker.result()

    async def on_this_loop(self, move: Callable[[], _Result]) -> _Result:
        """Make an ordinary move on another thread, which hands its nodes back to this loop."""
        turn = Turn(loop=asyncio.get_running_loop())

        def work() -> _Result:
            try:
                with self.take(turn):
                    if turn.cancelled:
                        raise KeyboardInterrupt
                    return move()
            except KeyboardInterrupt:
                # Raised in a task, it would stop the whole event loop.
                raise asyncio.CancelledError from None

        done = asyncio.ensure_future(asyncio.to_thread(work))
        try:
            return await asyncio.shield(done)
        except asyncio.CancelledError:
            turn.cancelled = True
            await asyncio.gather(done, return_exceptions=True)
            raise
