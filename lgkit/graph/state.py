"""`StateGraph`, the builder, and `CompiledStateGraph`, the graph that it compiles to.

Both are defined in private modules. This one gives them the import path that LangGraph uses.
"""

from lgkit._aliases import aliases as _aliases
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
__getattr__ = _aliases(__name__, _ELSEWHERE)
