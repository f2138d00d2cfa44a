"""Reach the running graph's config, store and stream from any function that a node calls.

These functions find the running node through a context variable, so nothing has to be passed down.
"""

from collections import UserDict as _UserDict
from typing import TYPE_CHECKING, Any

from lgkit._aliases import aliases as _aliases
from lgkit._context import langchain_config_variable as _langchain_config_variable
from lgkit._context import require_task as _require_task

if TYPE_CHECKING:
    from lgkit.types import StreamWriter

__all__ = ["get_config", "get_store", "get_stream_writer"]


def get_config() -> dict[str, Any]:
    """Return the config of the tool or other Runnable that is running, or else the node's.

    What the caller passed, such as `thread_id`, is under "configurable". The node's name is
    `config["metadata"]["langgraph_node"]`.

    Raises:
        RuntimeError: Neither a graph nor a Runnable is running.
    """
    variable = _langchain_config_variable()
    if config := variable and variable.get():
        return config.data if isinstance(config, _UserDict) else config
    return _require_task("get_config").config


def get_store() -> Any:
    """Return the store that the running graph was compiled with, or None if it has none.

    Raises:
        RuntimeError: No graph is running.
    """
    return _require_task("get_store").runtime.store


def get_stream_writer() -> "StreamWriter":
    """Return a function that sends any value to the reader of `stream(stream_mode="custom")`.

    If nobody reads that stream, the value is dropped.

    Raises:
        RuntimeError: No graph is running.

    Example:
        get_stream_writer()({"progress": 0.5})
    """
    writer: StreamWriter = _require_task("get_stream_writer").runtime.stream_writer
    return writer


__getattr__ = _aliases(__name__, {"langchain_core.runnables": ["RunnableConfig"]})
