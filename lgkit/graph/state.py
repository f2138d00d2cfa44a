"""The builder, and the graph that it compiles to."""

from typing import Any

from lgkit.constants import END, START
from lgkit.graph._builder import StateGraph
from lgkit.graph._compiled import CompiledStateGraph
from lgkit.types import Command, Send

__all__ = ["END", "START", "Command", "CompiledStateGraph", "Send", "StateGraph"]


def __getattr__(name: str) -> Any:
    if name == "RunnableConfig":  # Editors offer this path, and tutorials keep it.
        from langchain_core.runnables import RunnableConfig

        return RunnableConfig
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
