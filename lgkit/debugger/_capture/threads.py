"""Know which step the calling code is part of, also on a thread that a node has started itself.

A thread does not inherit the context of the code that starts it. So while a step runs, each thread
and each job of a thread pool that it starts is told its *origin*. Nothing else of the context is
passed on, since that would change what the program does.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, NamedTuple
from uuid import UUID
from weakref import ref

from langchain_core.runnables.config import var_child_runnable_config

from lgkit.debugger._capture.output import Methods, patch_of_methods
from lgkit.debugger._log import Address


class Origin(NamedTuple):
    """Where a thread or a job was started.

    Attributes:
        step: Returns the step. It is a weak reference, since a thread may outlive its step.
        address: That of the task.
        run_id: LangChain's id for the node, the chain or the tool.
        turn: How many jobs that task had given to the same pool before.
    """

    step: Callable[[], Any]
    address: Address
    run_id: UUID | None
    turn: int


own_step: ContextVar[Any] = ContextVar("lgkit_recorded_step", default=None)
"""The step whose context this is."""
handler: ContextVar[Any] = ContextVar("lgkit_call_handler", default=None)
"""The callback handler that LangChain adds to every call."""

_origin: ContextVar[Origin | None] = ContextVar("lgkit_origin", default=None)
_thread = threading.local()
"""Has the `origin` too, for a job that goes on in a context of its own, as those of `batch` do."""
_usual: Methods = {}


def current_step() -> Any:
    """Return the step that the calling code is part of, or None."""
    if (step := own_step.get()) is not None:
        return step
    step = (origin := _origin.get()) and origin.step()
    return step if step and not step.is_over else None


def stray_origin() -> Origin | None:
    """Return the origin of the calling code, if it has lost its step's context."""
    return _origin.get() if own_step.get() is None else None


def current_run_id() -> UUID | None:
    """Return LangChain's id for the node, the chain or the tool that the calling code is in."""
    manager = (var_child_runnable_config.get() or {}).get("callbacks")
    origin = stray_origin()
    return getattr(manager, "parent_run_id", origin and origin.run_id)


def turn_in(address: Address) -> int | None:
    """Tell the jobs of one task apart, in a way that does not depend on which runs first."""
    origin: Origin | None = getattr(_thread, "origin", None)
    return origin.turn if origin and origin.address == address else None


def _told(function: Callable[..., Any], pool: Any) -> Callable[..., Any]:
    """Return a function that runs as part of the calling code's step, or of none."""
    step, origin, hearing = current_step(), None, handler.get()
    if step and (address := step.locate()):
        origin = Origin(ref(step), address, current_run_id(), step.next_turn(pool, address))

    def job(*args: Any, **kwargs: Any) -> Any:
        tokens = _origin.set(origin), handler.set(hearing)
        _thread.origin = origin
        try:
            return function(*args, **kwargs)
        finally:
            _thread.origin = None
            _origin.reset(tokens[0])
            handler.reset(tokens[1])

    return job


def _start(self: Any) -> None:
    # A pool's worker goes on to do jobs for others.
    if current_step() and not getattr(_thread, "is_submitting", False):
        run = _told(self.run, None)

        def once() -> None:
            del self.run  # It refers to the thread, which could then not be freed at its end.
            run()

        self.run = once
    _usual[threading.Thread, "start"](self)


def _submit(self: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    job = _told(function, self) if current_step() else function
    _thread.is_submitting = True
    try:
        return _usual[ThreadPoolExecutor, "submit"](self, job, *args, **kwargs)
    finally:
        _thread.is_submitting = False


_WRAPPERS: Methods = {
    (threading.Thread, "start"): _start,
    (ThreadPoolExecutor, "submit"): _submit,
}
followed = patch_of_methods(_WRAPPERS, _usual)
