"""Exceptions, and the signals that a run uses to pause or to reach a parent graph."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from lgkit.types import Command, Interrupt

__all__ = [
    "EmptyInputError",
    "GraphBubbleUp",
    "GraphDrained",
    "GraphInterrupt",
    "GraphRecursionError",
    "InvalidUpdateError",
    "NodeCancelledError",
    "NodeError",
    "NodeInterrupt",
    "NodeTimeoutError",
    "ParentCommand",
    "StorageError",
    "ThreadConflictError",
    "UnknownInterruptError",
    "is_invalid_resume",
]

_INVALID_RESUME = "_lgkit_invalid_resume"


class GraphRecursionError(RecursionError):
    """The run used up its `recursion_limit`."""


class InvalidUpdateError(Exception):
    """A node's result, or an edit, cannot be applied to the state."""


class EmptyInputError(Exception):
    """The input is None, and there is no saved run to continue."""


class StorageError(Exception):
    """A saver cannot read or write its history."""


class ThreadConflictError(StorageError):
    """Another writer changed the thread after this run read it."""


class GraphBubbleUp(Exception):
    """A signal, not a failure. Code that catches `Exception` in a node should re-raise it."""


class GraphInterrupt(GraphBubbleUp):
    """Raised by `interrupt()` to pause the run."""

    def __init__(self, interrupts: "Sequence[Interrupt]" = ()) -> None:
        from lgkit.types import Interrupt

        is_list = isinstance(interrupts, list | tuple)
        if not (is_list and all(isinstance(each, Interrupt) for each in interrupts)):
            interrupts = (Interrupt(interrupts),)  # Programs raise it with the question itself.
        super().__init__(interrupts)


class NodeInterrupt(GraphInterrupt):
    """Deprecated: call `interrupt()`, which can also take an answer."""

    def __init__(self, value: Any, id: str | None = None) -> None:
        from lgkit.types import Interrupt

        message = "NodeInterrupt is deprecated. Call lgkit.types.interrupt(value) instead."
        warnings.warn(message, DeprecationWarning, stacklevel=2)
        super().__init__([Interrupt(value) if id is None else Interrupt(value, id)])


class GraphDrained(GraphBubbleUp):
    """`RunControl.request_drain` stopped the run. `invoke(None, config)` continues it."""

    def __init__(self, reason: str = "shutdown") -> None:
        super().__init__(f"Graph drained: {reason}")
        self.reason = reason


class ParentCommand(GraphBubbleUp):
    """Carries `Command(graph=Command.PARENT)` out of a subgraph. `args` holds each command."""

    def __init__(self, command: "Command[Any]", *more: "Command[Any]") -> None:
        super().__init__(command, *more)


@dataclass(frozen=True, slots=True)
class NodeError:
    """What an `error_handler` is told about the failure."""

    node: str
    error: BaseException


class NodeCancelledError(Exception):
    """A node raised `asyncio.CancelledError` although nobody cancelled the run."""

    def __init__(self, node: str, message: str | None = None) -> None:
        super().__init__(message or f"Node {node!r} raised asyncio.CancelledError by itself.")
        self.node = node


class NodeTimeoutError(Exception):
    """A node ran past its `timeout`. Not a `TimeoutError`, so that `RetryPolicy()` retries it."""

    def __init__(
        self,
        node: str,
        elapsed: float,
        *,
        kind: Literal["idle", "run"],
        idle_timeout: float | None = None,
        run_timeout: float | None = None,
    ) -> None:
        self.node, self.elapsed, self.kind = node, elapsed, kind
        self.idle_timeout, self.run_timeout = idle_timeout, run_timeout
        self.timeout = idle_timeout if kind == "idle" else run_timeout
        super().__init__(
            f"Node {node!r} exceeded its {kind} timeout of {self.timeout} s "
            f"(after {elapsed:.3f} s). "
            "Raise its timeout, or give it a retry_policy or an error_handler."
        )


class UnknownInterruptError(Exception):
    """For code that catches it. LangGraph raises it only in its server's strict resume mode."""

    def __init__(
        self,
        message: str,
        *,
        reason: Literal["not_pending", "empty_map", "ambiguous"],
        interrupt_ids: Sequence[str] = (),
        pending_ids: Sequence[str] = (),
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.interrupt_ids, self.pending_ids = tuple(interrupt_ids), tuple(pending_ids)


def is_invalid_resume(error: BaseException) -> bool:
    """Tell whether `error` means that an answer did not match its `response_schema`."""
    return getattr(error, _INVALID_RESUME, False) is True
