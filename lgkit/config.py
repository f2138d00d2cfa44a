"""Reach the running graph's config, store and stream from any function that a node calls."""

from collections import UserDict as _UserDict
from typing import TYPE_CHECKING, Any

from lgkit._aliases import aliases as _aliases
from lgkit._context import langchain_config_variable as _langchain_config_variable
from lgkit._context import require_task as _require_task

if TYPE_CHECKING:
    from lgkit.types import StreamWriter

__all__ = ["get_config", "get_store", "get_stream_writer"]


def get_config() -> dict[str, Any]:
    """Return the config of the tool or other Runnable that is running, or else the node's."""
    variable = _langchain_config_variable()
    if config := variable and variable.get():
        return config.data if isinstance(config, _UserDict) else config
    return _require_task("get_config").config


def get_store() -> Any:
    """Return the store given to `compile`, or None."""
    return _require_task("get_store").runtime.store


def get_stream_writer() -> "StreamWriter":
    """Return the function that sends a value to `stream_mode="custom"`."""
    writer: StreamWriter = _require_task("get_stream_writer").runtime.stream_writer
    return writer


__getattr__ = _aliases(__name__, {"langchain_core.runnables": ["RunnableConfig"]})
