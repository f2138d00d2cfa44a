"""Warn before a what-if takes the place of an application's own thread.

A thread's *head* is its newest checkpoint, from which the application's next turn goes on. Whatever
the debugger stores becomes the head. That is as it should be for a step on the head's own branch,
and a surprise for anything else.
"""

import sys
import warnings
from collections.abc import Callable

from lgkit.debugger._backends.stored import ThreadReader
from lgkit.debugger._tree import Branch


def warn_the_user(message: str) -> None:
    """Warn at the nearest line that is not lgkit's."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "lgkit":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


class HeadGuard:
    """Knows which branch the application is on, until the user has been told of leaving it."""

    def __init__(self, reader: ThreadReader) -> None:
        self._reader = reader
        self._branch: Branch | None = None

    def guard(self, branch: Branch) -> None:
        """Start to guard a thread that the debugger did not start, whose head is on `branch`."""
        self._branch = branch

    def follow(self, branch: Branch) -> None:
        """Hear that another writer has put the head on `branch`."""
        self._branch = self._branch and branch

    def check(self, branch: Branch, say: Callable[[str], None] | None) -> None:
        """Give the warning if storing on `branch` calls for it: to `say`, or at the user's line."""
        if self._branch not in (None, branch):
            (say or warn_the_user)(self.warning)
            self._branch = None

    @property
    def warning(self) -> str:
        """The warning while it is still to be given, and else nothing."""
        branch = self._branch
        if branch is None:
            return ""
        config = self._reader.config("", branch.tip.id)
        waiting = " The unfinished step there then starts over." if branch.attempt else ""
        return (
            f"The debugger did not start thread {self._reader.thread_id!r}, and a fork that is "
            "edited or run becomes its head, so the application's next turn would go on from the "
            "fork. To try things on a copy, use lgkit.load(saver, graph, thread_id=...). To put "
            f"the head back at #{branch.tip.number} afterwards, call "
            f"graph.update_state({config}, None, as_node='__copy__').{waiting}"
        )
