"""The way from the rest of lgkit into `lgkit._bridge`, which knows LangGraph's insides.

Nothing here imports LangGraph, or the bridge, before the program has imported LangGraph.

A *twin* is the class of the same name and meaning in the other library, such as the two `Command`s.
Once both are loaded, each passes for the other.
"""

import sys
from collections.abc import Mapping
from functools import cache, partial
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

from lgkit._imports import when_imported

if TYPE_CHECKING:
    from contextvars import ContextVar

    from lgkit._bridge.nesting import Nesting

LGKIT_TASK = "__pregel_lgkit_task"
"""In a node's `configurable`, so that a subgraph finds its parent from a thread with no context.

LangGraph leaves a key with this prefix out of the configs that it streams.
"""
PREFIX = "__pregel_"
"""Begins each key of `configurable` that is meant for LangGraph."""
TASK_ID = "__pregel_task_id"
SAVER = "__pregel_checkpointer"

_Class = TypeVar("_Class", bound=type)

own_class: dict[type, type] = {}
"""lgkit's twin of each of LangGraph's value classes that has been loaded."""


def as_own(thing: Any) -> Any:
    """Return lgkit's twin if `thing` is one of those classes, or else `thing`."""
    return own_class.get(thing, thing) if isinstance(thing, type) else thing


class TwinnedClass(type):
    """Once there are twins, the bridge gives this an `isinstance` check that accepts them."""


def accepts_twin(named_tuple: _Class) -> _Class:
    """Make the twin of a named tuple an instance of it. A named tuple takes no metaclass itself."""
    kept = {key: getattr(named_tuple, key) for key in ("__module__", "__doc__", "__annotations__")}
    members = {**kept, "__slots__": ()}
    return cast(_Class, TwinnedClass(named_tuple.__name__, (named_tuple,), members))


class Twinned(metaclass=TwinnedClass):
    """A value that passes for its twin. LangGraph's savers store it as the twin, too."""

    __slots__ = ()

    if not TYPE_CHECKING:

        @property
        def __class__(self) -> type:
            # `isinstance` asks for this when `type` says no.
            for theirs, ours in own_class.items():
                if ours is type(self):
                    return theirs
                if ours in type(self).__mro__:
                    return heir_of_both(type(self), theirs)
            return type(self)

        def __reduce_ex__(self, protocol: int) -> Any:
            if self.__class__ is type(self):
                return super().__reduce_ex__(protocol)
            # Pickle's usual way of making the object refuses one that passes for another class.
            return object.__new__, (type(self),), super().__reduce_ex__(2)[2]


class _Unchecked:
    __slots__ = ()

    def __init_subclass__(cls) -> None:
        """Skip any check that the two classes make of their subclasses."""


@cache
def heir_of_both(ours: type, theirs: type) -> type:
    """Return a class that exists only to answer `isinstance`. Calling it makes one of `ours`."""
    members = {
        "__module__": ours.__module__,
        "__qualname__": ours.__qualname__,
        "__doc__": ours.__doc__,
        "__new__": lambda _, *args, **kwargs: ours(*args, **kwargs),
    }
    return type(ours.__name__, (_Unchecked, ours, theirs), members)


def pair_with_twins(kind: Literal["values", "errors", "markers", "graphs"], *classes: type) -> None:
    """Pair these classes with their twins, as soon as the program has imported those."""
    when_imported(_HOMES[kind], partial(_pair, kind, classes))


_HOMES = {
    "values": "langgraph.types",
    "errors": "langgraph.errors",
    "markers": "langgraph.prebuilt.tool_node",
    "graphs": "langgraph.pregel",
}


def _pair(kind: str, classes: tuple[type, ...], home: ModuleType) -> None:
    try:
        from lgkit._bridge import twins
    except ImportError:
        return  # This LangGraph does not fit. That is an error only where the two libraries meet.
    getattr(twins, f"pair_{kind}")(classes, home)


def has_graphs() -> bool:
    """Tell whether the program has loaded enough of LangGraph to run one of its graphs."""
    return "langgraph.pregel" in sys.modules


def is_task_of_langgraph(configurable: Mapping[str, Any]) -> bool:
    """Tell whether a node of LangGraph was given this. It may have lgkit's nodes above it."""
    if TASK_ID not in configurable:
        return False
    above = configurable.get(LGKIT_TASK)
    return above is None or above.id != configurable[TASK_ID]


def handed_a_saver(configurable: Mapping[str, Any]) -> bool:
    """Tell whether a LangGraph graph is asking its lgkit subgraph about the subgraph's history."""
    return SAVER in configurable and (
        TASK_ID not in configurable or is_task_of_langgraph(configurable)
    )


def nesting() -> "type[Nesting]":
    """Return what lets a graph of one runtime be a subgraph of the other's.

    Raises:
        ImportError: The installed LangGraph does not fit.
    """
    found = _nesting_or_refusal()
    if isinstance(found, str):
        raise ImportError(found)
    return found


def entries_for(task: Any) -> dict[str, Any]:
    """Return what LangGraph's code looks for in the `configurable` of the node that calls it."""
    found = _nesting_or_refusal()
    if isinstance(found, str):
        return dict.fromkeys((SAVER, f"{PREFIX}runtime"), _Refusal())
    return found.entries_for(task)


def hearing_pushes(handler: _Class) -> _Class:
    """Return a class of callback handler that LangGraph's `push_message` would also report to."""
    found = has_graphs() and _nesting_or_refusal()
    return cast(_Class, found.hearing_pushes(handler)) if isinstance(found, type) else handler


def tool_output_variable() -> "ContextVar[Any] | None":
    """Return the variable in which LangGraph's `ToolRuntime.emit_output_delta` finds its writer."""
    found = has_graphs() and _nesting_or_refusal()
    return found.tool_output_variable() if isinstance(found, type) else None


@cache
def _nesting_or_refusal() -> "type[Nesting] | str":
    try:
        from lgkit._bridge.nesting import Nesting
    except ImportError as error:
        return str(error)
    return Nesting


class _Refusal:
    """Raises the error for a LangGraph that does not fit, when one of its graphs uses this."""

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):
            nesting()
        raise AttributeError(name)
