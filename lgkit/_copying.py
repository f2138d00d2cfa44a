"""Deep copies that leave no trace in pyplot, and that know which object they were made from.

An object's *origin* is a mark that it shares with its copies, and with theirs. Where two objects
cannot be compared, their origins still tell whether one has been replaced by the other.
"""

import sys
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any, TypeVar
from weakref import ref

from lgkit._introspect import is_a

_Value = TypeVar("_Value")
_origins: dict[int, tuple[object, ref[Any]]] = {}
"""By an object's id. The weak reference removes the entry when the object goes."""


def copy_of(value: _Value) -> _Value:
    """Return a deep copy."""
    made: dict[int, Any] = {}
    try:
        copy = deepcopy(value, made)
    finally:
        # The copy of an open figure opens itself, and a notebook would show it as another plot.
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            for part in made.values():
                if is_a(part, "matplotlib.figure", "Figure") and _is_open(part):
                    pyplot.close(part)
    if copy is not value:
        with suppress(TypeError):  # It takes no weak reference.
            _mark(copy, origin(value) or _mark(value, object()))
    return copy


def copied(value: Any) -> Any:
    """Return a deep copy, or the value itself if it will not be copied."""
    try:
        return copy_of(value)
    except Exception:
        return value


def origin(value: Any) -> object | None:
    """Return None for an object that was never copied here, or only as a part of another."""
    return _origins.get(id(value), (None,))[0]


def _mark(value: Any, mark: object) -> object:
    _origins[id(value)] = mark, ref(value, partial(_origins.pop, id(value)))
    return mark


def _is_open(figure: Any) -> bool:
    return getattr(vars(figure).get("canvas"), "manager", None) is not None
