"""Let some of lgkit's classes and their *twins*, LangGraph's of the same name, pass for each other.

A program may import `Command` from lgkit and give it to an agent of LangGraph's, or catch lgkit's
`GraphRecursionError` around that agent. Neither library's own behaviour changes by any of this.

Each function here gets lgkit's classes and the module of their twins. It runs while LangGraph is
still being imported, so it imports none of it.
"""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from functools import update_wrapper
from types import ModuleType
from typing import Any

from lgkit._langgraph import TwinnedClass, own_class


def _pairs(classes: Sequence[type], home: ModuleType) -> list[tuple[Any, Any]]:
    """An older LangGraph lacks some of the twins."""
    return [(ours, theirs) for ours in classes if (theirs := vars(home).get(ours.__name__))]


def pair_values(classes: Sequence[type], home: ModuleType) -> None:
    """Make `isinstance` true in both directions, which inheritance cannot do."""
    for ours, theirs in _pairs(classes, home):
        own_class[theirs] = ours
        for field in fields(ours) if is_dataclass(ours) else ():
            if field.default is None and not hasattr(theirs, field.name):
                setattr(theirs, field.name, None)  # This LangGraph is older than the field.
        if updates := vars(theirs).get("_update_as_tuples"):
            ours._update_as_tuples = updates
    TwinnedClass.__instancecheck__ = _is_instance  # type: ignore[method-assign]


def _is_instance(cls: type, value: object) -> bool:
    kind = type(value)
    return cls in own_class.get(kind, kind).__mro__


def pair_errors(classes: Sequence[type], home: ModuleType) -> None:
    """Have `except` with either twin catch both. It goes by inheritance alone.

    So LangGraph's class gains lgkit's as a base, and lgkit's makes instances of LangGraph's.
    """
    pairs = [pair for pair in _pairs(classes, home) if issubclass(pair[0], Exception)]
    for ours, theirs in pairs:
        theirs.__bases__ = (*map(_ahead_of_lgkit, theirs.__bases__), ours)
    for ours, theirs in pairs:
        if not hasattr(theirs, "__deprecated__"):  # It would warn of a subclass.
            _make_as_both(ours, theirs)


def _ahead_of_lgkit(base: type) -> type:
    """Return what takes the place of a base class, since a built-in one must follow lgkit's.

    It has the same layout, which Python insists on, and keeps LangGraph from lgkit's constructors.
    """
    members = {"__slots__": (), "__init__": Exception.__init__, "__module__": __name__}
    return type(base.__name__, (base,), members) if base.__module__ == "builtins" else base


def _make_as_both(ours: Any, theirs: type) -> None:
    """Have `ours`, and each subclass that is not LangGraph's, make an instance of `theirs`."""
    made: dict[type, type] = {}

    def new(cls: Any, *_args: Any, **_kwargs: Any) -> Any:
        if not issubclass(cls, theirs):
            cls = made.get(cls) or made.setdefault(cls, _heir(cls, ours, theirs))
        return Exception.__new__(cls, *_args, **_kwargs)

    if "__init__" in vars(ours):
        update_wrapper(new, ours.__init__)  # So that help shows the same arguments.
    ours.__new__ = staticmethod(new)


def _heir(cls: Any, ours: type, theirs: type) -> type:
    def reduce(self: BaseException) -> tuple[Any, ...]:
        return cls, *BaseException.__reduce__(self)[1:]

    members = {"__module__": cls.__module__, "__init__": cls.__init__, "__reduce__": reduce}
    return type(cls.__name__, (theirs,) if cls is ours else (cls, theirs), members)


def pair_markers(classes: Sequence[type], home: ModuleType) -> None:
    """Make the annotations of a tool's injected parameters known to LangGraph's `ToolNode`."""
    for ours, theirs in _pairs(classes, home):
        ours.__bases__ = (theirs,)


def pair_graphs(classes: Sequence[type], home: ModuleType) -> None:
    """Have LangGraph take an lgkit graph for a subgraph, to ask it for its state and picture."""
    for ours in classes:
        home.Pregel.register(ours)
