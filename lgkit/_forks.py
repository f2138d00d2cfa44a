"""Let a process that `os.fork` made go on with the objects that it inherited.

Only the thread that forks lives on in the child. A lock that another thread held would stay held
for ever, so the locks made here are freed in the child. To what such a lock guards, that is as if
Ctrl-C had stopped its holder. Use them for whatever outlasts one call.
"""

import os
import threading
from typing import Any
from weakref import WeakSet

_locks: WeakSet[Any] = WeakSet()
_set_aside: list[object] = []


def lock() -> threading.Lock:
    _locks.add(made := threading.Lock())
    return made


def reentrant_lock() -> "threading.RLock":
    _locks.add(made := threading.RLock())
    return made


def set_aside(inherited: object) -> None:
    """Keep the parent's connection from the garbage collector, which would close it."""
    _set_aside.append(inherited)


def _free_locks() -> None:
    for each in _locks:
        if each.acquire(blocking=False):
            each.release()
        else:
            each._at_fork_reinit()  # As `threading` and `logging` do with their own locks.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_locks)
