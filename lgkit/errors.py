"""The exceptions that lgkit raises.

Most report a failure. The subclasses of `GraphBubbleUp` do not: they are signals with which a run
pauses, stops early or reaches its parent graph, and no retry policy or error handler sees them.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from lgkit._langgraph import pair_with_twins as _pair_with_twins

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

_INVALID_RESUME = "_langgraph_invalid_resume"
"""Marks an error as a bad answer. It has LangGraph's name, so that both runtimes know the mark."""


class GraphRecursionError(RecursionError):
    """The run took as many supersteps as its `recursion_limit` allows.

    Look for a loop that never leads to `END`, or pass a config such as `{"recursion_limit": 100}`.
    """


class InvalidUpdateError(Exception):
    """A node's result, or an edit, cannot be applied to the state.

    The usual causes are a result that is not a dict, and two nodes that write in one superstep to a
    key with no reducer.
    """


class EmptyInputError(Exception):
    """There is nothing to start from: no input and no saved run, or no such checkpoint."""


class StorageError(Exception):
    """A saver cannot read or write its history. Not portable to LangGraph."""


class ThreadConflictError(StorageError):
    """Another writer changed the thread after this run read it. Not portable to LangGraph."""


class GraphBubbleUp(Exception):
    """A signal, not a failure. Code that catches `Exception` in a node should re-raise it."""


class GraphInterrupt(GraphBubbleUp):
    """Raised by `interrupt()` to pause the run. The graph catches it; a node should not.

    Args:
        interrupts: A list of `Interrupt`s. Any other value is taken as one question.
    """

    def __init__(self, interrupts: "Sequence[Interrupt]" = ()) -> None:
        from lgkit.types import Interrupt

        is_list = isinstance(interrupts, list | tuple)
        if not (is_list and all(isinstance(each, Interrupt) for each in interrupts)):
            interrupts = (Interrupt(interrupts),)  # It was given a bare question.
        super().__init__(interrupts)


class NodeInterrupt(GraphInterrupt):
    """Deprecated: raise it to pause the run. Call `interrupt()`, which can also take an answer.

    Args:
        value: What the caller is shown as the reason for the pause.
        id: The id of the resulting `Interrupt`. By default, a placeholder.
    """

    def __init__(self, value: Any, id: str | None = None) -> None:
        from lgkit.types import Interrupt

        message = "NodeInterrupt is deprecated. Call lgkit.types.interrupt(value) instead."
        warnings.warn(message, DeprecationWarning, stacklevel=2)
        super().__init__([Interrupt(value) if id is None else Interrupt(value, id)])


class GraphDrained(GraphBubbleUp):
    """`RunControl.request_drain` stopped the run between two supersteps.

    With a checkpointer, `invoke(None, config)` continues it.

    Args:
        reason: The reason that `request_drain` was given. It is kept as `reason`.
    """

    def __init__(self, reason: str = "shutdown") -> None:
        super().__init__(f"Graph drained: {reason}")
        self.reason = reason


class ParentCommand(GraphBubbleUp):
    """Carries `Command(graph=Command.PARENT)` out of a subgraph. `args` holds each command.

    Args:
        command: The command for the parent graph.
        *more: Any other such commands.
    """

    def __init__(self, command: "Command[Any]", *more: "Command[Any]") -> None:
        super().__init__(command, *more)


@dataclass(frozen=True, slots=True)
class NodeError:
    """What an `error_handler` is given in its parameter `error`. It is not an exception.

    Attributes:
        node: The name of the node that failed.
        error: The exception that it raised.
    """

    node: str
    error: BaseException


class NodeCancelledError(Exception):
    """A node raised `asyncio.CancelledError` although nobody cancelled the run.

    Args:
        node: The node's name. It is kept as `node`.
        message: Replaces the standard message.
    """

    def __init__(self, node: str, message: str | None = None) -> None:
        super().__init__(message or f"Node {node!r} raised asyncio.CancelledError by itself.")
        self.node = node


class NodeTimeoutError(Exception):
    """A node ran past its `timeout`. Not a `TimeoutError`, so that `RetryPolicy()` retries it.

    Each argument is kept as an attribute, and `timeout` is the limit that was passed.

    Args:
        node: The node's name.
        elapsed: The seconds since the attempt began.
        kind: "run" if it took too long in all, or "idle" if it showed no progress for too long.
        idle_timeout: The node's limit on time without progress, in seconds.
        run_timeout: The node's limit on the whole attempt, in seconds.
    """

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
    """An answer matches no waiting question. lgkit never raises it.

    It exists so that code written for LangGraph's server, which catches it, can be imported.

    Args:
        message: The error's text.
        reason: Why the answer was refused: "not_pending", "empty_map" or "ambiguous".
        interrupt_ids: The ids that the answer named.
        pending_ids: The ids of the questions that are waiting.
    """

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
    """Tell whether an error means that an answer did not match its `response_schema`.

    If so, the question is still open and can be answered again.

    Args:
        error: An exception that `invoke(Command(resume=...))` raised.
    """
    return getattr(error, _INVALID_RESUME, False) is True


_pair_with_twins(
    "errors", *(each for each in map(globals().get, __all__) if isinstance(each, type))
)
