"""Stop the calls that a scripted step makes on threads of its own.

A thread does not inherit the context of the code that starts it, so its calls are not recorded, and
cannot be answered. While a script is followed, such a thread is told which step it works for.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary, ref

from lgkit.debugger._capture.output import Methods, patch_of_methods

current_step: ContextVar[Any] = ContextVar("lgkit_recorded_step", default=None)
"""The step that the calling code is part of."""

_works_for: WeakKeyDictionary[threading.Thread, Any] = WeakKeyDictionary()
"""A weak reference to the step, since a thread may outlive it."""
_usual: Methods = {}


def stop_if_stray(kind: str, name: str) -> None:
    """Raise if the calling thread works for a scripted step, and is outside its context."""
    if current_step.get() is None and (step := _step()):
        step.before_stray(kind, name)


def _step() -> Any:
    held = _works_for.get(threading.current_thread())
    return current_step.get() or (held and held())


def _start(self: threading.Thread) -> None:
    _works_for[self] = (step := _step()) and ref(step)
    _usual[threading.Thread, "start"](self)


def _submit(self: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    step = _step()

    def job() -> Any:
        _works_for[threading.current_thread()] = step and ref(step)
        return function(*args, **kwargs)

    return _usual[ThreadPoolExecutor, "submit"](self, job)


_WRAPPERS: Methods = {
    (threading.Thread, "start"): _start,
    (ThreadPoolExecutor, "submit"): _submit,
}
followed = patch_of_methods(_WRAPPERS, _usual)
