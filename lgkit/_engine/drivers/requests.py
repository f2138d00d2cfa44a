"""What a flow may ask of its driver.

`invoke` and `ainvoke` must behave alike, so the engine is written once, as *flows*. A flow is a
generator that holds the logic of an operation, and never waits. Where it would, it yields one of
the *requests* below. A *driver* serves the request, on threads or on an event loop, and sends the
reply back into the flow, or throws the exception into it. So

    result = yield Call(function, ...)

reads as a call, and `yield from other_flow()` as an `await`. User code cannot yield, so `jobs.py`
has the one thing that it asks for directly: to start another flow.
"""

from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
from contextvars import Context
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

MOST_THREADS = 64
"""Parallel nodes mostly wait on I/O, so the pool is not sized by cores."""

_Result = TypeVar("_Result")
Flow: TypeAlias = Generator[Any, Any, _Result]


class Call(NamedTuple):
    """Call user code. Each driver prefers its own form, and can run the other."""

    plain: Callable[..., Any] | None
    coroutine: Callable[..., Awaitable[Any]] | None
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    context: Context


class Block(NamedTuple):
    """Wait on storage. It runs to its end even if the run is cancelled."""

    call: Callable[..., Any]
    args: tuple[Any, ...]


class Sleep(NamedTuple):
    seconds: float


class Group(Protocol):
    @property
    def running(self) -> bool: ...

    def wake(self) -> None:
        """End the current `Wait` early. Safe from any thread."""


class Start(NamedTuple):
    """Run flows at once; the reply is a `Group`.

    The flows raise nothing. One that returns False has failed: those beyond `limit` are then not
    started, and those waiting on a coroutine are cancelled.
    """

    flows: Sequence[Flow[bool]]
    limit: int | None


class Wait(NamedTuple):
    """Wait until a flow of the group ends, the group is woken, or the time is up."""

    group: Any
    timeout: float | None = None


class Stop(NamedTuple):
    """Start no more flows and cancel what can be. If `patient`, wait for what cannot."""

    group: Any
    patient: bool


FLUSH: Any = object()
"""Hand the waiting chunks to whoever reads the stream."""


class Closed(BaseException):
    """The reader has closed the stream. Unlike `GeneratorExit`, it lets a flow tidy up."""


class CancelledItself(Exception):
    """A coroutine raised `CancelledError` although nobody cancelled it."""


_OURS = ("lgkit._engine.", "lgkit.graph._", "lgkit.func._")


def hide_engine(error: BaseException) -> None:
    """Keep the engine's frames out of a traceback that a user will read.

    Only the leading ones are dropped, and never the one that raised.
    """
    frames = error.__traceback__
    while frames and frames.tb_next:
        if not frames.tb_frame.f_globals.get("__name__", "").startswith(_OURS):
            break
        frames = frames.tb_next
    error.__traceback__ = frames
