"""Tell whether two values are the same, whatever they are. Nothing here raises."""

import copy
import operator
import pickle
from collections import OrderedDict
from datetime import datetime
from types import FunctionType, ModuleType
from typing import Any

from lgkit.debugger._paths import fields, is_a, is_sequence

SCALARS = frozenset({type(None), bool, int, float, str, bytes})
_LONG = 200


def same(one: Any, other: Any) -> bool:
    """Unlike `==`: NaN is NaN, 1 is not True, and arrays, cycles and deep values are fine."""
    pending = [(one, other)]
    # The pairs are kept as well as their ids, so that no id is used twice.
    seen: dict[tuple[int, int], object] = {}
    while pending:
        a, b = pair = pending.pop()
        if a is b:
            continue
        if not same_kind(a, b):
            return False
        if type(a) in SCALARS:
            if a != b and (a == a or b == b):
                return False
        elif (id(a), id(b)) not in seen:
            seen[id(a), id(b)] = pair
            try:
                parts = _parts(a, b)
            except Exception:
                parts = [] if _same_pickle(a, b) else None
            if parts is None:
                return False
            pending += parts
    return True


def same_kind(a: Any, b: Any) -> bool:
    """A class whose cell was run again is still the same class to its user."""
    return type(a) is type(b) or type(a).__qualname__ == type(b).__qualname__


def relabelled(a: Any, b: Any) -> bool:
    """Tell whether two values of one kind differ in a way that their contents do not show."""
    if isinstance(a, OrderedDict):
        return [key for key in a if key in b] != [key for key in b if key in a]
    if type(a) is datetime or is_a(a, "pandas", "Timestamp"):
        return bool(a.utcoffset() != b.utcoffset())
    if is_a(a, "pandas", "Series"):
        return not same([a.name, *a.index.names], [b.name, *b.index.names])
    if is_a(a, "pandas", "DataFrame"):
        return not same([*a.columns.names, *a.index.names], [*b.columns.names, *b.index.names])
    return False


def _parts(a: Any, b: Any) -> list[tuple[Any, Any]] | None:
    """Return the pairs that remain to be compared, or None if a difference has been found."""
    if is_sequence(a):
        if len(a) != len(b):
            return None
        if all(map(operator.is_, a, b)):
            return []
        parts = [(x, y) for x, y in zip(a, b, strict=True) if x is not y]
        return [] if len(parts) > _LONG and _same_pickle(a, b) else parts
    if relabelled(a, b):
        return None
    named, others = fields(a), fields(b)
    if named is not None and others is not None:
        return [(named[k], others[k]) for k in named] if named.keys() == others.keys() else None
    if is_a(a, "numpy", "ndarray") or is_a(a, "numpy", "generic"):
        if (a.shape, a.dtype) != (b.shape, b.dtype):
            return None
        if a.dtype.hasobject:
            return [(a.tolist(), b.tolist())]
        return [] if a.tobytes() == b.tobytes() else None
    if any(is_a(a, "pandas", name) for name in ("DataFrame", "Series", "Index")):
        return [] if a.equals(b) or _same_pickle(a, b) else None
    if isinstance(a, type | FunctionType | ModuleType):
        return None
    return [] if a == b or _same_pickle(a, b) else _attributes(a, b)


def _attributes(a: Any, b: Any) -> list[tuple[Any, Any]] | None:
    """An object with no `==` of its own differs from its copy, so look at what it holds."""
    if not any("__eq__" in vars(kind) for kind in type(a).__mro__[:-1]):
        return [(a.__reduce_ex__(2)[1:3], b.__reduce_ex__(2)[1:3])]
    return None


def _same_pickle(a: Any, b: Any) -> bool:
    """Equal bytes prove sameness, at the speed of C. They are never loaded."""
    try:
        return pickle.dumps(a) == pickle.dumps(b)
    except Exception:
        held = getattr(a, "__dict__", None)
        return bool(held) and not is_sequence(a) and _same_attributes(held, b)


def _same_attributes(held: Any, b: Any) -> bool:
    try:
        return bool(held == vars(b))
    except Exception:
        return False


def copied(value: Any) -> Any:
    """Return a deep copy, or the value itself if it will not be copied."""
    try:
        return copy.deepcopy(value)
    except Exception:
        return value
