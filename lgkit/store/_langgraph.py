"""Let lgkit's stores and operations and LangGraph's pass for each other under `isinstance`.

Pydantic checks a tool's `InjectedStore` that way, and a store's `batch` tells operations apart that
way. Only public names of `langgraph.store.base` are used. That module is never imported here: a
notebook may import it before or after it makes a store, so each check looks whether it is loaded.
"""

import sys
from typing import TYPE_CHECKING, Any, TypeVar, cast

_Class = TypeVar("_Class", bound=type)


def counterpart(name: str) -> Any:
    """Return what LangGraph's store module has under `name`, or None if it is not loaded."""
    return getattr(sys.modules.get("langgraph.store.base"), name, None)


class PassesForLangGraphStore:
    """Makes an instance of a subclass an instance of LangGraph's `BaseStore` too."""

    __slots__ = ()

    if not TYPE_CHECKING:

        def _class(self) -> type:
            # An abstract class reads `__class__` at the start of every `isinstance`, which is the
            # last moment to register with it, and the first at which it is sure to exist.
            if theirs := counterpart("BaseStore"):
                theirs.register(type(self))
            return type(self)

        __class__ = property(_class, vars(object)["__class__"].__set__)


def is_langgraph_store(cls: type) -> bool:
    """Tell whether `cls` inherits from LangGraph's `BaseStore`."""
    return counterpart("BaseStore") in cls.__mro__[1:]


class _MatchesCounterpart(type):
    def __instancecheck__(cls, value: object) -> bool:
        if super().__instancecheck__(value):
            return True
        name = vars(cls).get("_counterpart")
        return name is not None and isinstance(value, counterpart(name) or ())


def matches_counterpart(operation: _Class) -> _Class:
    """Make LangGraph's named tuple of the same name, and same fields, an instance of this one."""
    kept = {key: vars(operation)[key] for key in ("__module__", "__doc__")}
    members = {**kept, "__slots__": (), "_counterpart": operation.__name__}
    return cast(_Class, _MatchesCounterpart(operation.__name__, (operation,), members))
