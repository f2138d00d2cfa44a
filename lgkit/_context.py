"""How `interrupt`, `get_config` and a subgraph find the task that they are running in."""

import sys
from contextvars import ContextVar
from typing import Any, Protocol


class RunningTask(Protocol):
    @property
    def config(self) -> dict[str, Any]: ...

    @property
    def runtime(self) -> Any: ...

    def ask(self, value: Any, response_schema: Any) -> Any: ...


running_task: ContextVar[RunningTask | None] = ContextVar("lgkit_task", default=None)


def langchain_config_variable() -> ContextVar[Any] | None:
    """Return the variable in which Runnables find their parent's config, if any can exist."""
    module = sys.modules.get("langchain_core.runnables.config")
    return None if module is None else getattr(module, "var_child_runnable_config", None)


def require_task(caller: str) -> RunningTask:
    task = running_task.get()
    if task is None:
        raise RuntimeError(
            f"{caller}() was called outside of a running graph. Call it from a node, a router or a "
            "tool. In a thread that a node starts, run it with contextvars.copy_context().run."
        )
    return task
