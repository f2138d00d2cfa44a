"""In memory, what has no encoding is kept beside the bytes: as a copy, or else as it is."""

import copyreg
import os
from hashlib import blake2b
from types import BuiltinFunctionType, FunctionType
from typing import Any
from weakref import ref

from lgkit._copying import copy_of
from lgkit.checkpoint._codec import _wire
from lgkit.checkpoint._codec._classes import NumberedClasses
from lgkit.checkpoint._codec._errors import Refusal, UnstorableValue
from lgkit.checkpoint._codec._holding import SHORTEST_MARKED, Holding
from lgkit.checkpoint._codec._writer import Writer

# `deepcopy` returns these themselves.
_NEVER_COPIED = (type, FunctionType, BuiltinFunctionType, ref, property)


class HoldingWriter(Writer):
    """Writes one value, whatever it is."""

    def __init__(self, classes: NumberedClasses) -> None:
        super().__init__(classes)
        self._copies: dict[bytes, Any] = {}
        self._references: dict[bytes, Any] = {}
        self._uncopyable: dict[type, None] = {}

    def encode(self, value: Any) -> bytes:
        try:
            data = super().encode(value)
        except UnstorableValue:
            for found in (self._copies, self._references, self._uncopyable):
                found.clear()
            data = self._hold(value)
        is_local = self.names_classes and len(data) >= SHORTEST_MARKED
        if not (self._copies or self._references or is_local):
            return data
        holding = Holding(data)
        holding.copies = self._copies
        holding.references = self._references
        holding.uncopyable = tuple(self._uncopyable)
        return holding

    def stand_in(self, value: Any, refusal: Refusal) -> bytes:
        return self._hold(value)

    def _hold(self, value: Any) -> bytes:
        try:
            # The digest comes first because it fails without leaving half-made copies behind.
            key = _digest(value, {})
            # A bare object is a sentinel: its identity is all there is to it.
            copy = value if type(value) is object else copy_of(value)
        except Exception:
            self._uncopyable[type(value)] = None
            copy = value
        if copy is value:
            key = id(value).to_bytes(8)
            self._references[key] = value
        else:
            self._copies[key] = copy
        return _wire.packb((_wire.HELD, key))


def _digest(value: Any, seen: dict[int, tuple[int, Any]]) -> bytes:
    """Digest what `deepcopy` would copy. `seen` numbers the objects met so far."""
    cls = type(value)
    content: bytes
    if cls is bytes or cls is bytearray:
        content = bytes(value)
    elif cls is int:
        content = hex(value).encode()
    elif cls is str:
        content = value.encode("utf-8", "surrogatepass")
    elif cls in _wire.NUMBERS:
        content = repr(value).encode()
    elif isinstance(value, _NEVER_COPIED):
        content = _callable_identity(value)
    elif id(value) in seen:
        content = b"again %d" % seen[id(value)][0]
    else:
        seen[id(value)] = len(seen), value
        if cls is set or cls is frozenset:
            content = b"".join(sorted(_digest_apart(item, seen) for item in value))
        else:
            parts = []
            for part in _parts(value):
                parts.append(_digest(part, seen))
            content = b"".join(parts)
    return blake2b(id(cls).to_bytes(8) + content, digest_size=16).digest()


def _digest_apart(value: Any, seen: dict[int, tuple[int, Any]]) -> bytes:
    """Digest a member of a set, so that the order of the members has no effect."""
    before = len(seen)
    digest = _digest(value, seen)
    while len(seen) > before:
        seen.popitem()
    return digest


def _callable_identity(value: Any) -> bytes:
    # A built-in method is a new object each time that it is looked up.
    if isinstance(value, BuiltinFunctionType):
        return id(value.__self__).to_bytes(8) + value.__name__.encode()
    return id(value).to_bytes(8)


def _parts(value: Any) -> list[Any]:
    cls = type(value)
    if cls is list or cls is tuple:
        return list(value)
    if cls is dict:
        return [part for pair in value.items() for part in pair]
    try:
        # Importing Dask adds a recipe for exceptions, with a traceback that no copy matches.
        reduce: Any = not isinstance(value, BaseException) and copyreg.dispatch_table.get(cls)
        recipe = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:
        if not hasattr(cls, "__deepcopy__"):
            raise
        return [os.urandom(16)]  # Its content cannot be seen, so it equals no other.
    if isinstance(recipe, str):
        return [id(value)]
    make, arguments, state, items, pairs = (*recipe, None, None, None)[:5]
    if type(state) is dict and not state:
        state = None  # An object's `__dict__` may come into being only when it is looked at.
    return [make, arguments, state, list(items or ()), list(pairs or ())]
