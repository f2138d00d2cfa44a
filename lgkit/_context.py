"""How `interrupt`, `get_config` and a subgraph find the task that they are running in."""

from contextvars import ContextVar
from typing import Any, Protocol


class RunningTask(Protocol):
    @property
    def config(self) -> dict[str, Any]: ...

    @property
    def runtime(self) -> Any: ...

    def ask(self, value: Any, response_schema: Any) -> Any: ...


running_task: ContextVar[RunningTask | None] = ContextVar("lgkit_task", default=None)


def require_task(caller: str) -> RunningTask:
    task = running_task.get()
    if task is None:
        raise RuntimeError(
            f"{caller}() was called outside of a running graph. Call it from a node, a router or a "
            "tool. In a thread that a node starts, run it with contextvars.copy_context().run."
        )
    return task
