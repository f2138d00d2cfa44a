"""One move, and the two ways to end it early: a kernel interrupt, and `stop`.

Either *cancels* the turn, and the move then unwinds with `KeyboardInterrupt`. After an interrupt
that reaches the caller. After a stop, the move returns as usual.

A mover that is in the user's code may never come back to unwind. So `stop` *takes the turn over*:
on its own thread, it throws the exception into each context manager that the mover has entered
through `within`. Those tidy up, make the move's result and release the lock. If the mover ever does
come back, it finds them closed, and leaves with that result.

What always holds: whatever must happen when a cancelled move unwinds is in such a manager, and
never in a plain `finally` or `except` around `interruptibly`.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

_Result = TypeVar("_Result")

POLL = 0.05
"""Seconds to wait at a time. On some platforms, an endless wait misses a kernel interrupt."""

PATIENCE = 5.0
"""Seconds for which a stop waits for the debugger's own work, such as a write to the saver."""


@dataclass(eq=False)
class Turn:
    """What is known about the move under way.

    Attributes:
        thread: The mover, once it has the lock.
        background: Whether a click started it, so that there is no cell to print in.
        loop: For `astep` and the like, the event loop on which nodes must run.
        stoppable: Whether `stop` applies to it. It does not to a `save`, for one.
        running: Whether it has begun to run the user's code, and has not ended.
        paused: Whether `pause()` has asked it to stop after the current step.
        awaited: Whether the main thread, which runs cells, waits for it on another.
        interrupted: Whether a kernel interrupt has asked it to stop at once.
        stopped: Whether `stop` has.
        taken_over: Whether `stop` has ended it without the mover.
        interruptible: Whether it is in code where a kernel interrupt may be raised directly.
        over: Set once it has released the lock.
        wake: Gets the mover out of the user's code, where that is possible.
        remarks: Sentences for the user, shown after the move's summary.
        swaps: The sentences that said which nodes run new code.
        result: What the move returns.
        _unfinished: The remark to make if it is cancelled.
        _open: The context managers that the mover is within, outermost first.
        _taking_over: Held by `stop` while it works, to keep the mover from coming back meanwhile.
    """

    thread: threading.Thread | None = None
    background: bool = False
    loop: asyncio.AbstractEventLoop | None = None
    stoppable: bool = False
    running: bool = False
    paused: bool = False
    awaited: bool = False
    interrupted: bool = False
    stopped: bool = False
    taken_over: bool = False
    interruptible: bool = False
    over: threading.Event = field(default_factory=threading.Event)
    wake: Callable[[], None] | None = None
    remarks: list[str] = field(default_factory=list)
    swaps: list[str] = field(default_factory=list)
    result: Any = None
    _unfinished: str = "Stopped before the move was complete."
    _open: list[ExitStack] = field(default_factory=list)
    _taking_over: AbstractContextManager[Any] = field(default_factory=threading.RLock)

    @property
    def cancelled(self) -> bool:
        """Whether it has been asked to stop at once, in either way."""
        return self.interrupted or self.stopped

    @property
    def holds_up_a_cell(self) -> bool:
        return self.awaited or bool(self.loop) or self.thread is threading.main_thread()

    def note_awaited(self, awaited: bool) -> None:
        self.awaited = awaited

    def begin(self) -> None:
        """Note that the move has the lock, and is made on this thread."""
        self.thread = threading.current_thread()

    def start_running(self) -> None:
        self.running = True

    def end(self) -> None:
        self.running = self.stoppable = False

    def pause(self) -> None:
        self.paused = True

    def interrupt(self) -> None:
        self.interrupted = True
        if self.wake and self.interruptible:
            self.wake()

    def wake_with(self, wake: Callable[[], None]) -> None:
        self.wake = wake

    def note_result(self, result: object) -> None:
        self.result = result

    def note_unfinished(self, text: str) -> None:
        """Give the sentence that says what the move has left undone, now that it is cancelled."""
        self._unfinished = text

    def announce(self, swap: str) -> None:
        """Say that a node's code was swapped. It is printed, as a move's line may not be shown."""
        self.swaps.append(swap)
        if not self.background:
            print(swap)

    def remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks.append(text)

    def make(self, act: Callable[[], object], report: Callable[[], _Result]) -> _Result:
        """Call `act`, which `stop` may cut short. Then call `report`, and return what it gives."""
        self.stoppable = True
        try:
            with self.within(self._reporting(report)):
                if self.cancelled:
                    raise KeyboardInterrupt
                act()
        except KeyboardInterrupt:
            if self.interrupted or not self.taken_over:
                raise
        result: _Result = self.result
        return result

    @contextmanager
    def _reporting(self, report: Callable[[], object]) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self.remark(self._unfinished)
            if self.interrupted or not self.stopped:
                raise
        self.result = report()

    @contextmanager
    def within(self, manager: AbstractContextManager[Any]) -> Iterator[None]:
        """Enter a context manager that `stop` may have to leave, on another thread."""
        with ExitStack() as stack:
            stack.enter_context(manager)
            self._open.append(stack)
            try:
                yield
            finally:
                self._open.remove(stack)

    def interruptibly(self, work: Callable[[], _Result]) -> _Result:
        """Call `work`, and let a kernel interrupt be raised inside it, or `stop` take over.

        This is for what may take long and can be left at any point: the user's code, above all.
        """
        try:
            self.interruptible = True
            if self.cancelled:
                raise KeyboardInterrupt
            return work()
        finally:
            self.interruptible = False
            with self._taking_over:
                if self.taken_over:
                    raise KeyboardInterrupt

    def stop(self) -> None:
        """Cancel the move. If its mover is in the user's code, also end it here and now."""
        with self._taking_over:
            if self.taken_over or not self.stoppable:
                return
            self.stopped = True
            if not self.interruptible:
                return
            self.taken_over = True
            with suppress(KeyboardInterrupt), ExitStack() as unwinding:
                for stack in self._open:
                    unwinding.push(stack.pop_all())
                raise KeyboardInterrupt
        if self.wake:
            self.wake()
