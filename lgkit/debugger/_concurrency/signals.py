"""The signals of a move on the main thread, which is the only one on which Python handles any."""

import _thread
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from traceback import walk_stack
from types import FrameType

from lgkit.debugger._concurrency.turn import POLL, Turn

_WAKE = getattr(signal, "SIGURG", None)
"""The signal that wakes a stopped mover. By default it is ignored, so a late one does no harm."""


@contextmanager
def interrupts_held_back(turn: Turn) -> Iterator[None]:
    """Keep a kernel interrupt out of the bookkeeping, which it would leave half done.

    It cancels the turn instead. A second one is always raised.
    """

    def interrupted(*_: object) -> None:
        again = turn.interrupted
        turn.interrupt()
        if again or turn.interruptible:
            raise KeyboardInterrupt

    with _handling(signal.SIGINT, signal.default_int_handler, interrupted):
        yield
    if turn.interrupted:
        raise KeyboardInterrupt


@contextmanager
def woken_when_stopped(turn: Turn) -> Iterator[None]:
    """Get a cancelled mover out of the user's code, so that the cell returns.

    `stop` raises `KeyboardInterrupt` there once, as a kernel interrupt does. It is raised again
    only where the unwinding code waits for a pool of threads, since one of those is what hangs.
    """
    mover, raised = threading.get_ident(), False

    def woken(_: int, frame: FrameType | None) -> None:
        nonlocal raised
        if turn.cancelled and turn.interruptible:
            is_first, raised = not (raised or turn.interrupted), True
            if is_first or _waits_for_a_pool(frame):
                raise KeyboardInterrupt

    def keep_waking() -> None:
        while _WAKE and turn.interruptible:
            signal.pthread_kill(mover, _WAKE)
            time.sleep(POLL)

    def wake() -> None:
        # A signal handler calls this, and `Thread.start` takes locks that the mover may hold.
        with suppress(RuntimeError):
            _thread.start_new_thread(keep_waking, ())

    with _handling(_WAKE, signal.SIG_DFL, woken) as handled:
        if handled:
            turn.wake_with(wake)
        yield


def _waits_for_a_pool(frame: FrameType | None) -> bool:
    modules = (each.f_globals.get("__name__", "") for each, _ in walk_stack(frame))
    caller = next((name for name in modules if name != "threading"), "")
    return frame is not None and caller.startswith("concurrent.futures.")


@contextmanager
def _handling(number: int | None, usual: object, handler: Callable[..., None]) -> Iterator[bool]:
    """Handle a signal for a while, unless the program has its own use for it. Tell whether."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    if number is None or not on_main_thread or (found := signal.getsignal(number)) is not usual:
        yield False
        return
    try:
        signal.signal(number, handler)
        yield True
    finally:
        signal.signal(number, found)
