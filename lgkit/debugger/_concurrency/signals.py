"""The signals of a move on the main thread, which is the only one on which Python handles any."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lgkit.debugger._concurrency.turn import POLL, Turn

_WAKE = getattr(signal, "SIGURG", None)
"""The signal that wakes a stopped mover. By default it is ignored, so a late one does no harm."""

_MOST_WAKES = 4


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
    """Let `stop` raise `KeyboardInterrupt` in the user's code, once, so that the cell returns."""
    mover, heard = threading.get_ident(), threading.Event()
    raised = False

    def woken(*_: object) -> None:
        nonlocal raised
        if turn.taken_over and not raised:
            raised = True
            heard.set()
            if turn.interruptible:
                raise KeyboardInterrupt

    def wake() -> None:
        # A signal that arrives just before a wait begins is seen only after it, so send another.
        for _ in range(_MOST_WAKES):
            if _WAKE and turn.interruptible and not raised:
                signal.pthread_kill(mover, _WAKE)
                heard.wait(POLL)

    with _handling(_WAKE, signal.SIG_DFL, woken) as handled:
        if handled:
            turn.wake_with(wake)
        yield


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
