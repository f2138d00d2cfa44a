"""A lightweight graph runtime with LangGraph's API, and a time-travel debugger for Jupyter.

Build a graph with `StateGraph`, and step through a run of it with `debug`. The names that most
programs need are here. Each is also in a module of its own, and those that LangGraph has too have
its path there: `lgkit.graph` stands for `langgraph.graph`, and so on.

A name's module is imported when the name is first used, so `import lgkit` costs almost nothing.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lgkit.constants import END, START
    from lgkit.evaluation import evaluate, verify
    from lgkit.graph import MessagesState, StateGraph, add_messages
    from lgkit.types import Command, Overwrite, Send, interrupt
    from lgkit.widgets import debug, load

__version__ = "0.2.0"
__all__ = [
    "END",
    "START",
    "Command",
    "MessagesState",
    "Overwrite",
    "Send",
    "StateGraph",
    "add_messages",
    "debug",
    "evaluate",
    "interrupt",
    "load",
    "verify",
]

_HOMES = {
    "constants": ("END", "START"),
    "evaluation": ("evaluate", "verify"),
    "graph": ("MessagesState", "StateGraph", "add_messages"),
    "types": ("Command", "Overwrite", "Send", "interrupt"),
    "widgets": ("debug", "load"),
}
_SUBPACKAGES = ("errors", "func", "graph", "models", "prebuilt", "types", "workshop")


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return _import_module(f"lgkit.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(_import_module(f"lgkit.{home}"), name)
    raise AttributeError(f"module 'lgkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES]
