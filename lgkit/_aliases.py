"""Let a module offer names that are defined elsewhere, without importing them up front.

Editors suggest importing a name from any module that uses it, so programs written for LangGraph
contain lines such as `from langgraph.graph.state import RunnableConfig`. The same lines must work
on lgkit, and without loading LangChain for programs that do not use it.
"""

from collections.abc import Callable, Collection, Mapping
from importlib import import_module
from typing import Any


def aliases(module: str, homes: Mapping[str, Collection[str]]) -> Callable[[str], Any]:
    """Return a `__getattr__` for `module`. `homes` maps other modules to the names they supply."""

    def find(name: str) -> Any:
        for home, names in homes.items():
            if name in names:
                return getattr(import_module(home), name)
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return find
