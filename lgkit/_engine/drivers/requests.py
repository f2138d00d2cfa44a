"""What a flow may ask of its driver.

A flow is a generator that holds the logic of an operation and never waits. It yields a request,
and the thread driver or the asyncio driver sends back the reply or throws in the exception.

Keep the runtime's own frames out of the tracebacks that users read.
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
    """Wait for news. The reply lists the positions of the flows that ended since the last."""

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


_OURS = ("lgkit._engine.", "lgkit.graph._")


def hide_engine(error: BaseException) -> None:
    """Drop the leading frames that belong to the engine, but never the one that raised."""
    frames = error.__traceback__
    while frames and frames.tb_next:
        if not frames.tb_frame.f_globals.get("__name__", "").startswith(_OURS):
            break
        frames = frames.tb_next
    error.__traceback__ = frames
