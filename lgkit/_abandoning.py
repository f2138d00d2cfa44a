"""How running code learns that nobody waits for it any more, as after the debugger's `stop`.

Python cannot end a thread, so a node that hangs may come back later. Whatever would then start more
of the user's code calls `leave_if_abandoned` first. Outside the debugger that does nothing.
"""

from collections.abc import Callable
from contextvars import ContextVar

is_abandoned: ContextVar[Callable[[], bool]] = ContextVar("lgkit_is_abandoned", default=bool)
"""Tells whether the step that the calling code is part of has been abandoned."""


class Abandoned(BaseException):
    """Unwinds a run that nobody is waiting for any more."""


def leave_if_abandoned() -> None:
    if is_abandoned.get()():
        raise Abandoned
