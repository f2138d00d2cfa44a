"""How `interrupt`, `get_config` and a subgraph find the task that they are running in."""

import sys
from contextvars import ContextVar
from typing import Any, Protocol

from lgkit._langgraph import is_task_of_langgraph, nesting


class RunningTask(Protocol):
    @property
    def config(self) -> dict[str, Any]: ...

    @property
    def runtime(self) -> Any: ...

    def ask(self, value: Any, response_schema: Any) -> Any: ...


running_task: ContextVar[RunningTask | None] = ContextVar("lgkit_task", default=None)
"""The nearest task of lgkit's. A graph of LangGraph's may be running inside it."""


def langchain_config_variable() -> ContextVar[Any] | None:
    """Return the variable in which Runnables find their parent's config, if any can exist."""
    module = sys.modules.get("langchain_core.runnables.config")
    return None if module is None else getattr(module, "var_child_runnable_config", None)


def config_in_langgraph() -> dict[str, Any] | None:
    """Return the config of the calling code, if the nearest node around it is LangGraph's."""
    variable = langchain_config_variable()
    config = variable and variable.get()
    is_theirs = type(config) is dict and is_task_of_langgraph(config.get("configurable") or {})
    return config if is_theirs else None


def current_task() -> RunningTask | None:
    """Return the nearest task, of either runtime."""
    config = config_in_langgraph()
    return nesting().NodeOfLangGraph(config) if config else running_task.get()


def require_task(caller: str) -> RunningTask:
    task = current_task()
    if task is None:
        raise RuntimeError(
            f"{caller}() was called outside of a running graph. Call it from a node, a router or a "
            "tool. In a thread that a node starts, run it with contextvars.copy_context().run."
        )
    return task
