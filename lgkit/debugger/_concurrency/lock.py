"""Let one move through at a time: on the caller's thread, in the background, or for a coroutine."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from lgkit.debugger._concurrency.events import CHANGED, Event, Listeners
from lgkit.debugger._concurrency.signals import interrupts_held_back, woken_when_stopped
from lgkit.debugger._concurrency.turn import PATIENCE, POLL, Turn

_Result = TypeVar("_Result")

in_node_of: ContextVar["MoveLock | None"] = ContextVar("lgkit_in_node_of", default=None)
"""Within a node, the lock of the debugger that runs it, for which the node must not wait."""


def in_thread(work: Callable[[], object]) -> None:
    """Call `work` on a new thread, with a copy of this context."""
    context = copy_context()
    threading.Thread(target=context.run, args=(work,), name="lgkit-debugger", daemon=True).start()


class MoveLock:
    """Lets one move through at a time.

    Attributes:
        last: The turn of the move under way, or else of the one before.
        _movers: The turn of each thread that is in a move. All but one have been taken over.
        _worker: The turn of the last move that `start` began, and its outcome.
    """

    def __init__(self, listeners: Listeners) -> None:
        self._listeners = listeners
        self._lock = threading.Lock()
        self._movers: dict[int, Turn] = {}
        self._worker: tuple[Turn, Future[Any]] | None = None
        self.last = Turn()

    @contextmanager
    def take(self, turn: Turn | None = None) -> Iterator[Turn]:
        """Hold the lock, after waiting for the move under way to end.

        A thread that holds it already goes straight on in the same turn, so a move can make others.
        """
        if in_node_of.get() is self:
            raise RuntimeError("A node cannot move the debugger that is running it.")
        if current := self._movers.get(threading.get_ident()):
            if current.taken_over:
                raise KeyboardInterrupt
            yield current
            return
        turn = turn or Turn()
        with interrupts_held_back(turn), woken_when_stopped(turn):
            while not self._lock.acquire(timeout=POLL):
                if turn.cancelled:
                    raise KeyboardInterrupt
                self._refuse_to_block_the_loop()
                self._note_awaited(self.last, True)
            with self._moving(turn):
                yield turn

    @contextmanager
    def _moving(self, turn: Turn) -> Iterator[None]:
        """Make this thread the mover of `turn`. The caller has taken the lock."""
        with turn.within(self._holding(turn)):
            try:
                self._movers[threading.get_ident()] = turn
                yield
            finally:
                self._movers.pop(threading.get_ident(), None)

    @contextmanager
    def _holding(self, turn: Turn) -> Iterator[None]:
        """Make `turn` the current one, and at the end release the lock."""
        try:
            turn.begin()
            self.last = turn
            yield
        finally:
            turn.end()
            self._lock.release()
            turn.over.set()
            self._listeners.tell(CHANGED)

    def _note_awaited(self, turn: Turn, awaited: bool) -> None:
        """Tell the views when a cell waits for a move, since their clicks may then wait too."""
        if threading.current_thread() is threading.main_thread() and turn.awaited != awaited:
            turn.note_awaited(awaited)
            self._listeners.tell(CHANGED)

    def _refuse_to_block_the_loop(self) -> None:
        turn = self.last
        if turn.loop and turn.loop is asyncio._get_running_loop() and not turn.over.is_set():
            raise RuntimeError(
                "astep, arun or aresume is under way on this event loop, and waiting for it here "
                "would stop it. Await it first, or call pause() or stop()."
            )

    def stop(self) -> None:
        """Stop the move under way, if there is one, and return when the lock is free."""
        turn = self.last
        turn.stop()
        if turn.stopped and turn.thread is not threading.current_thread():
            turn.over.wait(PATIENCE)

    def start(self, move: Callable[[], object]) -> bool:
        """Make a move on a new thread. If one is under way, do nothing and return False.

        The lock is taken here and released by that thread. If the thread cannot start, this
        raises and leaves all as it was.
        """
        turn = Turn(background=True, stoppable=True)
        outcome: Future[Any] = Future()

        def work() -> None:
            if not outcome.set_running_or_notify_cancel():
                return
            telling = turn.within(self._telling(turn, move))
            with _delivering(turn, outcome), telling, self._moving(turn):
                turn.note_result(move())

        if not self._lock.acquire(blocking=False):
            return False
        earlier = self.last, self._worker
        try:
            self.last, self._worker = turn, (turn, outcome)
            in_thread(work)
        except BaseException:
            # After an interrupt the thread may exist all the same. Whichever of the two claims
            # the future first is the one to release the lock.
            if outcome.cancel():
                self.last, self._worker = earlier
                self._lock.release()
            raise
        return True

    @contextmanager
    def _telling(self, turn: Turn, move: Callable[[], object]) -> Iterator[None]:
        """Tell the views how a move that `start` began has ended."""
        try:
            yield
        except BaseException as error:
            if not _is_stop(turn, error):
                self._listeners.tell(Event("error", error=error))
            raise
        finally:
            self._listeners.tell(Event("changed", ended=move))

    def wait(self, timeout: float | None) -> Any:
        """Return the result of the move that `start` began, once. With none to wait for, None."""
        worker, left = self._worker, float("inf") if timeout is None else timeout
        if worker is None:
            return None
        turn, outcome = worker
        try:
            while not outcome.done():
                self._note_awaited(turn, left > 0)
                if left <= 0:
                    raise TimeoutError(
                        f"Still running after {timeout} s. pause() stops the run after this step, "
                        "and stop() at once."
                    )
                with suppress(TimeoutError):
                    outcome.exception(min(POLL, left))
                left -= POLL
        except KeyboardInterrupt:
            turn.stop()
            raise
        if self._worker is worker:
            self._worker = None
        return outcome.result()

    async def on_this_loop(self, move: Callable[[], _Result]) -> _Result:
        """Make an ordinary move on another thread, which hands its nodes back to this loop."""
        turn = Turn(loop=asyncio.get_running_loop(), stoppable=True)
        outcome: Future[_Result] = Future()

        def work() -> None:
            with _delivering(turn, outcome), self.take(turn):
                turn.note_result(move())

        in_thread(work)
        done = asyncio.wrap_future(outcome)
        try:
            return await asyncio.shield(done)
        except asyncio.CancelledError:
            turn.stop()
            await asyncio.gather(done, return_exceptions=True)
            raise
        except KeyboardInterrupt:
            # Raised in a task, it would stop the whole event loop.
            raise asyncio.CancelledError from None


@contextmanager
def _delivering(turn: Turn, outcome: Future[Any]) -> Iterator[None]:
    """Surround all the work of a thread that was started for a move, and give `outcome` its end."""

    @contextmanager
    def delivery() -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if not _is_stop(turn, error):
                outcome.set_exception(error)
                return
        outcome.set_result(turn.result)

    # A mover that was taken over unwinds with this, and has nobody to tell.
    with suppress(KeyboardInterrupt), turn.within(delivery()):
        yield


def _is_stop(turn: Turn, error: BaseException) -> bool:
    return turn.stopped and isinstance(error, KeyboardInterrupt)
