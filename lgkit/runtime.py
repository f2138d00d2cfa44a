"""What a node can know about its run, and how a caller can stop a run early.

A node gets a `Runtime` through a parameter named `runtime`, or from `get_runtime`. It holds what is
not part of the state: the caller's context, the store, and which attempt this is.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Generic, Self, TypeVar

from lgkit._context import require_task as _require_task

__all__ = ["ExecutionInfo", "RunControl", "Runtime", "get_runtime"]

_ContextT = TypeVar("_ContextT")


def _do_nothing(*_: Any) -> None:
    return None


@dataclass(frozen=True, slots=True)
class ExecutionInfo:
    """Which run of a node this is. A node reads it as `runtime.execution_info`.

    Attributes:
        checkpoint_id: The checkpoint that this superstep started from.
        checkpoint_ns: The task's place, as "node:task_id". In a subgraph, those of the calling
            nodes come first, separated by "|".
        task_id: The id of this run of the node. It stays the same across retries.
        thread_id: The config's `thread_id` as text, or None.
        run_id: The config's `run_id` as text, or None.
        node_attempt: 1 on the first attempt, 2 on the first retry, and so on.
        node_first_attempt_time: When the first attempt began, as `time.time()` gives it.
    """

    checkpoint_id: str
    checkpoint_ns: str
    task_id: str
    thread_id: str | None = None
    run_id: str | None = None
    node_attempt: int = 1
    node_first_attempt_time: float | None = None

    def patch(self, **overrides: Any) -> Self:
        """Return a copy with some fields replaced.

        Args:
            **overrides: The new values, by field name.
        """
        return replace(self, **overrides)


class RunControl:
    """Stops a run between two supersteps, at the request of a node or of any Python thread.

    A request cannot be withdrawn, so use a new `RunControl` to continue the run.

    Example:
        control = RunControl()
        threading.Timer(60, control.request_drain).start()
        graph.invoke(inputs, config, control=control)  # Raises GraphDrained after a minute.
    """

    def __init__(self) -> None:
        self._reason: str | None = None

    def request_drain(self, reason: str = "shutdown") -> None:
        """Let the current superstep finish, then raise `GraphDrained` if any node is still due.

        A run that is at a breakpoint pauses there instead. A subgraph that does not store each of
        its steps runs to its end first.

        Args:
            reason: Text that becomes `drain_reason`, and the exception's `reason`.
        """
        self._reason = reason

    @property
    def drain_requested(self) -> bool:
        """Whether `request_drain` has been called."""
        return self._reason is not None

    @property
    def drain_reason(self) -> str | None:
        """The reason that `request_drain` was given, or None if it has not been called."""
        return self._reason


@dataclass(frozen=True, kw_only=True)
class Runtime(Generic[_ContextT]):
    """What a node or a router is given in a parameter named `runtime`.

    Attributes:
        context: What the caller passed as `invoke(..., context=...)`, or None.
        store: The store that the graph was compiled with, or None.
        stream_writer: A function that sends a value to `stream_mode="custom"`.
        heartbeat: A function to call during long work, which restarts the node's `idle_timeout`.
        previous: In an entrypoint and its tasks, what its last run saved. None in a `StateGraph`.
        execution_info: The ids of the thread, checkpoint and task, and the attempt's number.
        server_info: Always None. It belongs to LangGraph's server.
        control: The `RunControl` that the caller passed as `control=`, or None.

    Example:
        def greet(state, runtime: Runtime[Context]):
            return {"text": f"Hello, {runtime.context.user}"}
    """

    context: _ContextT = None  # type: ignore[assignment]
    store: Any = None
    stream_writer: Callable[[Any], None] = _do_nothing
    heartbeat: Callable[[], None] = _do_nothing
    previous: Any = None
    execution_info: ExecutionInfo | None = None
    server_info: Any = None
    control: RunControl | None = None

    @property
    def drain_requested(self) -> bool:
        """Whether the run has been asked to stop after this superstep."""
        return self.drain_reason is not None

    @property
    def drain_reason(self) -> str | None:
        """Why the run has been asked to stop, or None if it has not."""
        return self.control.drain_reason if self.control else None

    def override(self, **overrides: Any) -> Self:
        """Return a copy with some fields replaced. The run itself is not changed.

        Args:
            **overrides: The new values, by field name.
        """
        return replace(self, **overrides)

    def merge(self, other: "Runtime[_ContextT]") -> Self:
        """Return a copy that takes over the fields which another runtime sets.

        Args:
            other: The runtime whose fields win, apart from those left at their defaults.
        """
        given = {field.name: (getattr(other, field.name), field.default) for field in fields(other)}
        return replace(self, **{name: v for name, (v, unset) in given.items() if v is not unset})

    def patch_execution_info(self, **overrides: Any) -> Self:
        """Return a copy with some fields of its `execution_info` replaced.

        Args:
            **overrides: The new values, by the field names of `ExecutionInfo`.

        Raises:
            RuntimeError: This runtime has no `execution_info`.
        """
        if self.execution_info is None:
            raise RuntimeError("This runtime has no execution_info to patch: no node is running.")
        return replace(self, execution_info=self.execution_info.patch(**overrides))


def get_runtime(context_schema: type[_ContextT] | None = None) -> Runtime[_ContextT]:
    """Return the running node's `Runtime`, from any function that the node calls.

    Args:
        context_schema: The context's class. It only tells a type checker what `context` is.

    Raises:
        RuntimeError: No graph is running.
    """
    runtime: Runtime[_ContextT] = _require_task("get_runtime").runtime
    return runtime
