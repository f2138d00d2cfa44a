"""The builder, and the graph that it compiles to."""

from importlib import import_module
from typing import Any

from lgkit.constants import END, START
from lgkit.graph._builder import StateGraph
from lgkit.graph._compiled import CompiledStateGraph
from lgkit.types import Command, Send

__all__ = ["END", "START", "Command", "CompiledStateGraph", "Send", "StateGraph"]

_ELSEWHERE = {
    "langchain_core.runnables": ("Runnable", "RunnableConfig"),
    "lgkit.cache.base": ("BaseCache",),
    "lgkit.store.base": ("BaseStore",),
    "lgkit.errors": ("InvalidUpdateError", "ParentCommand"),
    "lgkit.types": ("All", "CachePolicy", "Checkpointer", "RetryPolicy", "TimeoutPolicy"),
}
"""Editors offer to import these from here, and tutorials keep that path."""


def __getattr__(name: str) -> Any:
    for module, names in _ELSEWHERE.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
