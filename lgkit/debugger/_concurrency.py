"""One move at a time, whether it comes from a cell, a click or a coroutine.

A *move* is a call that changes the tree or the cursor, such as `step` or `fork`. It holds the
`MoveLock` from start to end, and its *turn* is what is known about it meanwhile. Views take no
lock. They hear through `Listeners` that something has happened, and then read what they need.

What always holds:

- The lock is released however a move ends, and also if it never starts.
- A first kernel interrupt (Ctrl-C) never lands in the debugger's bookkeeping. It is raised in the
  user's code, or at the next wait, or when the move ends.
- A listener that raises harms neither the move nor the other listeners.

This module knows nothing of graphs, trees or checkpoints.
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
    """Something that a view may want to show.

    Attributes:
        kind: `changed` for the tree, the cursor, the status or the breakpoints. `task` when a task
            starts, prints or ends. `token` for a piece of a model's reply. `progress` in a sweep.
            `error` when a move that a click started has raised.
        node: For `task` and `token`, the node of the root graph.
        text: The token, or the name of the branch that a sweep is starting.
        message_id: The reply that a token belongs to.
        done: How many of a sweep's runs have ended.
        total: How many runs it has.
        error: What the move raised.
    """

    kind: Literal["changed", "task", "token", "progress", "error"]
    node: str = ""
    text: str = ""
    message_id: str = ""
    done: int = 0
    total: int = 0
    error: BaseException | None = None


CHANGED = Event("changed")


class Listeners:
    """The functions to call with each event, on whichever thread it happens."""

    def __init__(self) -> None:
        self._listeners: dict[object, Callable[[Event], object]] = {}

    def __bool__(self) -> bool:
        return bool(self._listeners)

    def add(self, listener: Callable[[Event], object]) -> Callable[[], object]:
        """Add a listener. Return the function that removes it."""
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
"""Seconds to wait at a time. On some platforms, an endless wait misses a kernel interrupt."""

in_node_of: ContextVar["MoveLock | None"] = ContextVar("lgkit_in_node_of", default=None)
"""Within a node, the lock of the debugger that runs it, for which the node must not wait."""


@dataclass
class Turn:
    """What is known about the move under way.

    Attributes:
        thread: The thread that makes it, once it has the lock.
        background: Whether a click started it, so that there is no cell to print in.
        loop: For `astep` and the like, the event loop on which nodes must run.
        running: Whether it has begun to run nodes, and has not ended.
        paused: Whether `pause()` has asked it to stop after the current step.
        cancelled: Whether an interrupt has asked it to stop at once.
        interruptible: Whether it is in code where a kernel interrupt may be raised directly.
        remarks: Sentences for the user, shown after the move's summary.
        swaps: The sentences that said which nodes run new code.
    """

    thread: threading.Thread | None = None
    background: bool = False
    loop: asyncio.AbstractEventLoop | None = None
    running: bool = False
    paused: bool = False
    cancelled: bool = False
    interruptible: bool = False
    remarks: list[str] = field(default_factory=list)
    swaps: list[str] = field(default_factory=list)

    def begin(self) -> None:
        """Note that the move has the lock, and is made on this thread."""
        self.thread = threading.current_thread()

    def start_running(self) -> None:
        self.running = True

    def end(self) -> None:
        self.running = False

    def pause(self) -> None:
        self.paused = True

    def cancel(self) -> None:
        self.cancelled = True

    def announce(self, swap: str) -> None:
        """Say that a node's code was swapped. It is printed, as a move's line may not be shown."""
        self.swaps.append(swap)
        if not self.background:
            print(swap)

    def remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks.append(text)

    def interruptibly(self, work: Callable[[], _Result]) -> _Result:
        """Call `work`, and let a kernel interrupt be raised inside it.

        This is for what may take long and can be left at any point: the user's code, above all.
        """
        try:
            self.interruptible = True
            if self.cancelled:
                raise KeyboardInterrupt
            return work()
        finally:
            self.interruptible = False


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
        again = turn.cancelled
        turn.cancel()
        if again or turn.interruptible:
            raise KeyboardInterrupt

    try:
        signal.signal(signal.SIGINT, interrupted)
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if turn.cancelled:
        raise KeyboardInterrupt


def in_thread(work: Callable[[], object]) -> None:
    """Call `work` on a new thread, with a copy of this context."""
    context = copy_context()
    threading.Thread(target=context.run, args=(work,), name="lgkit-debugger", daemon=True).start()


class MoveLock:
    """Lets one move through at a time.

    Attributes:
        last: The turn of the move under way, or else of the one before.
    """

    def __init__(self, listeners: Listeners) -> None:
        self._listeners = listeners
        self._lock = threading.Lock()
        self._current: Turn | None = None
        self._worker: Future[Any] | None = None
        self.last = Turn()

    @contextmanager
    def take(self, turn: Turn | None = None) -> Iterator[Turn]:
        """Hold the lock, after waiting for the move under way to end.

        A thread that holds it already goes straight on in the same turn, so a move can make others.
        """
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
        """Make `turn` the current one, and at the end release the lock, which the caller took."""
        try:
            turn.begin()
            self._current = self.last = turn
            yield turn
        finally:
            turn.end()
            self._current = None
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
        """Make a move on a new thread. If one is under way, do nothing and return False.

        The lock is taken here and released by that thread. If the thread cannot start, this
        raises and leaves all as it was.
        """
        turn = Turn(background=True)
        result: Future[Any] = Future()

        def work() -> None:
            if not result.set_running_or_notify_cancel():
                return
            try:
                with self._holding(turn):
                    value = move()
            except BaseException as error:
                self._listeners.tell(Event("error", error=error))
                result.set_exception(error)
            else:
                result.set_result(value)

        if not self._lock.acquire(blocking=False):
            return False
        earlier = self.last, self._worker
        try:
            self.last, self._worker = turn, result
            in_thread(work)
        except BaseException:
            # After an interrupt the thread may exist all the same. Whichever of the two claims
            # the future first is the one to release the lock.
            if result.cancel():
                self.last, self._worker = earlier
                self._lock.release()
            raise
        return True

    def wait(self, timeout: float | None) -> Any:
        """Return the result of the move that `start` began, once. With none to wait for, None."""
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
            self.last.cancel()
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
            turn.cancel()
            await asyncio.gather(done, return_exceptions=True)
            raise
        except Exception:
            # A pool that could not start a thread keeps the work, and would make the move later.
            if turn.thread is None:
                turn.cancel()
            raise
