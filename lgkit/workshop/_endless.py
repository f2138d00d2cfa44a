"""End a learner's endless loop, so that a check reports it and does not hang."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

# No exercise needs a hundredth as many.
_MOST_ROUNDS = 5000


class EndlessLoop(BaseException):
    """It is no `Exception`, since the loop may well be one that swallows those."""

    def __init__(self, function: str) -> None:
        self.function = function


@contextmanager
def loops_limited() -> Iterator[None]:
    """Raise `EndlessLoop` in any function of the notebook that goes round too often in one call."""
    if sys.gettrace() is not None:  # The learner is in a Python debugger, which must keep working.
        yield
        return
    sys.settrace(_watch)
    try:
        yield
    finally:
        sys.settrace(None)


def _watch(frame: FrameType, *_: object) -> Any:
    if frame.f_globals.get("__name__") != "__main__":
        return None
    rounds, latest, top = 0, -1, sys.maxsize

    def count(frame: FrameType, event: str, _: object) -> Any:
        nonlocal rounds, latest, top
        if event == "line":
            here = frame.f_lasti
            if here <= latest:
                rounds += 1
                # The top of the outermost loop lies outside any `try` in it, even a bare one.
                if rounds > _MOST_ROUNDS and here <= top:
                    raise EndlessLoop(frame.f_code.co_name)
                top = here if rounds == _MOST_ROUNDS // 2 else min(top, here)
            latest = here
        return count

    return count
