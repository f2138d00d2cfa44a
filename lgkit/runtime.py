"""What a node can know about its run: the context, the store, the attempt."""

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
    checkpoint_id: str
    checkpoint_ns: str
    task_id: str
    thread_id: str | None = None
    run_id: str | None = None
    node_attempt: int = 1
    node_first_attempt_time: float | None = None

    def patch(self, **overrides: Any) -> Self:
        return replace(self, **overrides)


class RunControl:
    """Pass as `invoke(..., control=...)` to stop the run between supersteps, from any thread."""

    def __init__(self) -> None:
        self._reason: str | None = None

    def request_drain(self, reason: str = "shutdown") -> None:
        """Let the current superstep finish, then raise `GraphDrained`."""
        self._reason = reason

    @property
    def drain_requested(self) -> bool:
        return self._reason is not None

    @property
    def drain_reason(self) -> str | None:
        return self._reason


@dataclass(frozen=True, kw_only=True)
class Runtime(Generic[_ContextT]):
    """Given to a node or router that has a parameter named `runtime`."""

    context: _ContextT = None  # type: ignore[assignment]
    store: Any = None
    stream_writer: Callable[[Any], None] = _do_nothing
    heartbeat: Callable[[], None] = _do_nothing
    """Call to show progress to an `idle_timeout`."""
    previous: Any = None
    execution_info: ExecutionInfo | None = None
    server_info: Any = None
    control: RunControl | None = None

    @property
    def drain_requested(self) -> bool:
        return self.drain_reason is not None

    @property
    def drain_reason(self) -> str | None:
        return self.control.drain_reason if self.control else None

    def override(self, **overrides: Any) -> Self:
        return replace(self, **overrides)

    def merge(self, other: "Runtime[_ContextT]") -> Self:
        """Return a copy with every field that `other` sets."""
        given = {field.name: (getattr(other, field.name), field.default) for field in fields(other)}
        return replace(self, **{name: v for name, (v, unset) in given.items() if v is not unset})

    def patch_execution_info(self, **overrides: Any) -> Self:
        if self.execution_info is None:
            raise RuntimeError("This runtime has no execution_info to patch: no node is running.")
        return replace(self, execution_info=self.execution_info.patch(**overrides))


def get_runtime(context_schema: type[_ContextT] | None = None) -> Runtime[_ContextT]:
    """Return the running node's `Runtime`. `context_schema` informs a type checker."""
    runtime: Runtime[_ContextT] = _require_task("get_runtime").runtime
    return runtime
