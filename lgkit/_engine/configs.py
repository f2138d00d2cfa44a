"""Combine the configs that reach a run: the enclosing one, the graph's and the call's.

A *config* is LangChain's `RunnableConfig`: a dict of tags, callbacks and limits, with the user's
own settings under "configurable". Its *address* is the part of those that names a place in history.
"""

import re
import sys
from collections import UserDict
from collections.abc import Mapping
from typing import Any

from lgkit._engine.cached_property import cached_property
from lgkit._langgraph import LGKIT_TASK, PREFIX, SAVER, TASK_ID

DEFAULT_RECURSION_LIMIT = 10007

_KNOWN = frozenset(
    {"tags", "metadata", "callbacks", "run_name", "max_concurrency", "recursion_limit", "run_id"}
)
_SECRET = r"(?i)api.?key|secret|passw(or)?d|credential|authorization|(^|[_-])token$"
_ADDRESS = frozenset({"thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map"})


def merge(base: Mapping[str, Any], config: Mapping[str, Any] | None) -> dict[str, Any]:
    """Lay `config` over `base`. Tags, metadata and callbacks add up; other keys replace."""
    if config is not None and not isinstance(config, Mapping):
        raise TypeError(
            f"The config must be a dict, not {type(config).__name__}. "
            'For a thread, pass {"configurable": {"thread_id": "1"}}.'
        )
    merged = dict(base)
    configurable = dict(base.get("configurable") or ())
    for key, value in (config or {}).items():
        if value is None:
            continue
        if key == "configurable":
            configurable.update(value)
        elif key not in _KNOWN:
            configurable.setdefault(key, value)
        elif key == "metadata":
            merged[key] = {**(base.get(key) or {}), **value}
        elif key == "tags":
            merged[key] = list(dict.fromkeys([*(base.get(key) or ()), *value]))
        elif key == "callbacks" and base.get(key) and base[key] is not value:
            merged[key] = _both_callbacks(base[key], value)
        else:
            merged[key] = value
    merged["configurable"] = configurable
    return merged


def _both_callbacks(one: Any, other: Any) -> Any:
    if isinstance(one, list) and isinstance(other, list):
        return [*one, *(handler for handler in other if handler not in one)]
    manager, extra = (one, other) if isinstance(other, list) else (other, one)
    manager = manager.copy()
    for handler in extra if isinstance(extra, list) else extra.inheritable_handlers:
        manager.add_handler(handler, inherit=True)
    return manager


def without_address(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the config as a separate run inherits it."""
    configurable = config.get("configurable") or {}
    kept = {k: v for k, v in configurable.items() if k not in _ADDRESS and k != LGKIT_TASK}
    return without_langgraph({**config, "configurable": kept})


def without_langgraph(config: dict[str, Any]) -> dict[str, Any]:
    """Return the config without the entries that were meant for LangGraph's code in one node."""
    configurable = config["configurable"]
    if TASK_ID not in configurable and SAVER not in configurable:
        return config
    kept = {k: v for k, v in configurable.items() if not str(k).startswith(PREFIX)}
    return {**config, "configurable": kept}


def checkpoint_metadata(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return what history keeps of `metadata` and `configurable`: scalars, but no secret."""
    return {
        key: value
        for source in (config.get("configurable"), config.get("metadata"))
        for key, value in (source or {}).items()
        if type(value) in (str, int, float, bool)
        and type(key) is str
        and key not in _ADDRESS
        and not key.startswith(("__", "langgraph_"))
        and not (type(value) is str and re.search(_SECRET, key))
    }


def may_be_traced(config: Mapping[str, Any], *, is_root: bool) -> bool:
    """Tell, without importing LangChain, whether a callback handler might listen to a run.

    A root run also gets handlers from LangChain's environment and context managers.
    """
    if is_root and "langchain_core.callbacks.manager" in sys.modules:
        return True
    callbacks = config.get("callbacks")
    return bool(callbacks and (getattr(callbacks, "handlers", True) or config.get("tags")))


def has_langchain_limit(config: Mapping[str, Any]) -> bool:
    """Tell whether LangChain filled in its own default limit, as it does for `batch` or a chain."""
    filled_in = all(key in config for key in ("tags", "metadata", "callbacks", "configurable"))
    return filled_in and config.get("recursion_limit") == 25


class LazyConfig(UserDict[str, Any]):
    """The config that LangChain's Runnables inherit from a task, built only if one asks for it.

    It exists only for speed: most nodes call no Runnable. Without it, a bare superstep takes twice
    as long: see "a loop with LangChain loaded" in benchmarks/shortcuts.py.
    """

    _task: Any

    @classmethod
    def of(cls, task: Any) -> "LazyConfig":
        config = cls.__new__(cls)  # `UserDict`'s own operators need its constructor as it is.
        config._task = task
        return config

    @cached_property
    def data(self) -> dict[str, Any]:
        return self._task.full_config  # type: ignore[no-any-return]

    def copy(self) -> Any:
        return self.data.copy()

    def items(self) -> Any:
        return self.data.items()
