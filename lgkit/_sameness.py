"""Tell whether two values are the same, whatever they are. Only a proven difference counts.

History holds copies, and most objects are unequal to their own copy. So an object is compared by
what a copy would take from it, less its caches. Some *cannot be compared* even so: what changes by
being used, such as a matplotlib figure; what differs from a copy just made; and what cannot be
looked into, such as a lock. One of these differs only from an object that replaced it.
"""

import copyreg
import operator
import pickle
from collections import OrderedDict, deque
from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import cached_property
from numbers import Number
from types import FunctionType, ModuleType
from typing import Any

from lgkit._copying import copy_of, origin
from lgkit._introspect import fields, is_a, is_message_text

SCALARS = frozenset({type(None), bool, int, float, str, bytes})
_LONG = 200
_MISSING = object()
_CHANGED_BY_USE = (
    ("matplotlib.artist", "Artist"),
    ("sklearn.neighbors", "KDTree"),
    ("sklearn.neighbors", "BallTree"),
)
"""An artist rewrites itself when it is drawn, and these trees count their queries."""
_Pairs = list[tuple[Any, Any]]


def same(one: Any, other: Any, *, across_branches: bool = False) -> bool:
    """Unlike `==`: NaN is NaN, 1 is not True, and arrays, cycles and deep values are fine.

    With `across_branches`, two objects that cannot be compared are the same, since each branch may
    have made its own.
    """
    return _Comparison(across_branches).same(one, other)


def same_kind(a: Any, b: Any) -> bool:
    """A class whose cell was run again is still the same class to its user."""
    return type(a) is type(b) or _kind_name(type(a)) == _kind_name(type(b))


def _kind_name(cls: type) -> str:
    return "str" if is_message_text(cls) else cls.__qualname__


def is_sequence(value: Any) -> bool:
    """Tell whether a value's parts go by index. Those of a named tuple go by name."""
    return isinstance(value, list | tuple | deque) and not hasattr(value, "_fields")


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


def compared_fields(value: Any) -> Mapping[Any, Any] | None:
    """Return the `fields` of a value, less the results that a Pydantic model keeps among them."""
    named = fields(value)
    declared = getattr(type(value), "__pydantic_fields__", None)
    if named is None or declared is None or named.keys() <= declared.keys():
        return named
    return {name: part for name, part in named.items() if not _is_cache(value, name)}


def rekeyed(old: Mapping[Any, Any], new: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """Return `old` under the keys of `new`, where a key is an object that no copy of it equals."""
    twins = dict(_Comparison(True).twins(old, new))
    return {twins.get(key, key): part for key, part in old.items()} if twins else old


class _Comparison:
    """Walks two values side by side.

    Attributes:
        _seen: The pairs that have been met. They are kept, so that no id is used twice.
        _in_object: Whether the walk is inside an object that is being compared by what it holds.
    """

    def __init__(self, across_branches: bool) -> None:
        self._across_branches = across_branches
        self._seen: dict[tuple[int, int], object] = {}
        self._in_object = False

    def same(self, one: Any, other: Any) -> bool:
        """After a difference, the pairs met on the way no longer count as the same."""
        known = len(self._seen)
        if self._walk([(one, other)]):
            return True
        while len(self._seen) > known:
            self._seen.popitem()
        return False

    def _walk(self, pending: _Pairs) -> bool:
        while pending:
            a, b = pair = pending.pop()
            if a is b:
                continue
            if not same_kind(a, b):
                return False
            if type(a) in SCALARS or is_message_text(type(a)):
                if a != b and (a == a or b == b):
                    return False
            elif (id(a), id(b)) not in self._seen:
                self._seen[id(a), id(b)] = pair
                try:
                    parts = self._parts(a, b)
                except Exception:
                    never_copied = not hasattr(type(a), "__deepcopy__") and origin(a) is None
                    parts = None if self._replaced(a, b, never_copied) else []
                if parts is None:
                    return False
                pending += parts
        return True

    def _parts(self, a: Any, b: Any) -> _Pairs | None:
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
        named, others = compared_fields(a), compared_fields(b)
        if named is not None and others is not None:
            if named.keys() == others.keys():
                return [(named[key], others[key]) for key in named]
            keys = self._paired(named, others)
            return None if keys is None else [(named[x], others[y]) for x, y in keys]
        if isinstance(a, set | frozenset):
            return [] if a == b or self._paired(a, b) is not None else None
        if is_a(a, "numpy", "ndarray") or is_a(a, "numpy", "generic"):
            if (a.shape, a.dtype) != (b.shape, b.dtype):
                return None
            if a.dtype.names:  # The bytes between the fields may be anything.
                return [(a[name], b[name]) for name in a.dtype.names]
            if a.dtype.hasobject:
                return [(a.tolist(), b.tolist())]
            return [] if a.tobytes() == b.tobytes() else None
        if any(is_a(a, "pandas", name) for name in ("DataFrame", "Series", "Index")):
            return [] if _holds(type(a).equals, a, b) or _same_pickle(a, b) else _cells(a, b)
        if self._across_branches and type(a) is FunctionType and a.__code__ is b.__code__:
            return [(_bound_values(a), _bound_values(b))]
        if isinstance(a, type | FunctionType | ModuleType):
            return None
        if _changes_by_use(a):
            return None if self._replaced(a, b) else []
        if _holds(_equal, a, b):
            return []
        if isinstance(a, Number | date | time | timedelta):
            return [] if _same_pickle(a, b) else None
        return self._held(a, b)

    def _held(self, a: Any, b: Any) -> _Pairs | None:
        """Compare two objects by what they hold. A part that no copy matches proves nothing."""
        parts = _contents(a, b)
        if self._in_object:
            return list(parts.values())
        self._in_object = True
        try:
            unlike = [name for name, pair in parts.items() if not self.same(*pair)]
            if not unlike:
                return []
            if self._replaced(a, b):
                return None
            control = _contents(a, copy_of(a))
            return None if any(self.same(*control.get(name, (0, 0))) for name in unlike) else []
        finally:
            self._in_object = False

    def _replaced(self, a: Any, b: Any, never_copied: bool = False) -> bool:
        """Tell whether two objects are known not to be copies of one."""
        origins = origin(a), origin(b)
        apart = never_copied or (all(origins) and origins[0] is not origins[1])
        return apart and not self._across_branches

    def _paired(self, a: Collection[Any], b: Collection[Any]) -> _Pairs | None:
        """Pair each member or key of `a` with one of `b`, or return None if they differ."""
        if len(a) != len(b):
            return None
        pairs = [*((key, key) for key in a if key in b), *self.twins(a, b)]
        return pairs if len(pairs) == len(a) else None

    def twins(self, a: Collection[Any], b: Collection[Any]) -> Iterator[tuple[Any, Any]]:
        """Yield the members or keys that only one side has, yet that are the same as one there."""
        unpaired: dict[Hashable, list[Any]] = {}
        for key in b:
            if type(key) not in SCALARS and key not in a:
                unpaired.setdefault(_sketch(key), []).append(key)
        for key in a if unpaired else ():
            alike = [] if key in b else unpaired.get(_sketch(key), [])
            for index, candidate in enumerate(alike):
                if self.same(key, candidate):
                    yield key, alike.pop(index)
                    break


def _changes_by_use(value: Any) -> bool:
    return any(is_a(value, *name) for name in _CHANGED_BY_USE)


def _sketch(value: Any) -> Hashable:
    """Return something quick that values have in common if they are the same."""
    if type(value) is tuple:
        return tuple(map(_sketch, value))
    if type(value) in SCALARS:
        return repr(value)
    held = {} if _changes_by_use(value) else getattr(value, "__dict__", {})
    public = (part for name, part in held.items() if not _may_be_lazy(value, name))
    return frozenset(repr(part) for part in public if type(part) in SCALARS)


def _bound_values(function: FunctionType) -> list[Any]:
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    return [cells, function.__defaults__, function.__kwdefaults__]


def _equal(a: Any, b: Any) -> bool:
    """Only True counts. An array of one item is true, and so is an expression that `==` built."""
    result = a == b
    return result is True or (is_a(result, "numpy", "bool_") and bool(result))


def _holds(test: Any, a: Any, b: Any) -> bool:
    with suppress(Exception):
        return bool(test(a, b))
    return False


def _same_pickle(a: Any, b: Any) -> bool:
    """Equal bytes prove sameness, at the speed of C. They are never loaded."""
    with suppress(Exception):
        return pickle.dumps(a) == pickle.dumps(b)
    return False


def _cells(a: Any, b: Any) -> _Pairs | None:
    """pandas has found a difference, which counts unless it lies in a column of objects."""
    if a.shape != b.shape:
        return None
    if a.ndim == 2:
        columns = ([column for _, column in frame.items()] for frame in (a, b))
        return [(a.columns, b.columns), (a.index, b.index), *zip(*columns, strict=True)]
    labels = [(a.index, b.index)] if is_a(a, "pandas", "Series") else []
    if a.dtype == b.dtype == object:
        return [*labels, (a.tolist(), b.tolist())]
    return labels if labels and a.array.equals(b.array) else None


def _contents(a: Any, b: Any) -> dict[Any, tuple[Any, Any]]:
    """Pair what copies of two objects would be made from. Raises if either cannot be copied."""
    (state, *rest), (other_state, *other_rest) = _recipe(a), _recipe(b)
    if type(state) is not dict or type(other_state) is not dict:
        state, other_state = {"": state}, {"": other_state}
    pairs = {
        name: (state.get(name, _MISSING), other_state.get(name, _MISSING))
        for name in state | other_state
        if not (_is_cache if name in state and name in other_state else _may_be_lazy)(a, name)
    }
    return pairs | {_MISSING: (rest, other_rest)}


def _recipe(value: Any) -> tuple[Any, ...]:
    # Importing Dask adds a recipe for exceptions, with a traceback that no copy matches.
    reduce: Any = not isinstance(value, BaseException) and copyreg.dispatch_table.get(type(value))
    recipe = reduce(value) if reduce else value.__reduce_ex__(4)
    if isinstance(recipe, str):  # The name of a global, which is its own copy.
        return None, recipe
    state, items, pairs = (*recipe[2:], None, None, None)[:3]
    arguments = [each.__qualname__ if each is type(value) else each for each in recipe[1]]
    match state:
        case tuple([dict() | None as attributes, dict() as slots]):
            state = (attributes or {}) | slots
    return {} if state is None else state, arguments, list(items or ()), list(pairs or ())


def _is_cache(value: Any, name: Any) -> bool:
    """Tell whether an attribute changes by merely using the object."""
    if type(name) is not str:
        return False
    is_named_so = name.startswith("_") and "cache" in name
    return is_named_so or isinstance(getattr(type(value), name, None), cached_property)


def _may_be_lazy(value: Any, name: Any) -> bool:
    """A private attribute that only one of two objects has is taken for a result that it kept."""
    return type(name) is str and (name.startswith("_") or _is_cache(value, name))
