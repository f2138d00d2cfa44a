"""Writes any value, part by part, and says where inside it a fault lies."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from lgkit._introspect import is_message_text
from lgkit.checkpoint._codec import _messages, _table, _wire
from lgkit.checkpoint._codec._classes import NamedClasses, NumberedClasses
from lgkit.checkpoint._codec._errors import Refusal, ShapeRefusal, UnstorableValue
from lgkit.checkpoint._codec._placeholder import Placeholder
from lgkit.checkpoint._codec._wire import MAX_BYTES, MAX_DEPTH, NUMBERS, SCALARS, TOO_LARGE

_LONGEST_PATH = 12
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep", "Flatten it."


class Writer:
    """Writes one value."""

    def __init__(self, classes: NamedClasses | NumberedClasses) -> None:
        self._classes = classes
        self.names_classes = False
        self._path: dict[int, Any] = {}
        # A part that occurs many times is written once. It is kept, so that its id stays its own.
        self._written: dict[tuple[int, int], tuple[bytes, Any]] = {}

    def encode(self, value: Any) -> bytes:
        try:
            return self._write(value)
        except RecursionError:
            refusal = Refusal("it is nested too deeply for Python's stack", "Flatten it.")
        except Refusal as error:
            refusal = error
        path = list(self._path.values()) or [value]
        culprit = type(path[-1]).__name__
        raise UnstorableValue(culprit, _describe(path), refusal.reason, refusal.remedy)

    def stand_in(self, value: Any, refusal: Refusal) -> bytes:
        """Return what to write for a part that has no encoding."""
        raise refusal

    def _write(self, value: Any) -> bytes:
        cls = type(value)
        if cls in SCALARS:
            try:
                if cls not in NUMBERS and len(value) > MAX_BYTES:
                    raise ShapeRefusal(*TOO_LARGE)
                packed = _wire.packb(value)
            except TypeError:
                pass  # A lone surrogate or a huge integer, each of which has a kind.
            else:
                if len(packed) > MAX_BYTES:
                    raise ShapeRefusal(*TOO_LARGE)
                return packed
        elif is_message_text(cls):
            return self._write(str(value))
        path, identity = self._path, id(value)
        depth = len(path)
        if known := self._written.get((identity, depth)):
            return known[0]
        if identity in path:
            path[0] = value
            raise ShapeRefusal("it contains itself", "Refer to it by a name or an index instead.")
        if depth >= MAX_DEPTH:
            raise ShapeRefusal(*_TOO_DEEP)
        path[identity] = value
        try:
            packed = _short_form(value, MAX_DEPTH - depth) or self._write_parts(value)
        except ShapeRefusal:
            raise
        except Refusal as refusal:
            packed = self.stand_in(value, refusal)
        del path[identity]
        self._written[identity, depth] = packed, value
        return packed

    def _write_parts(self, value: Any) -> bytes:
        tag, parts, unordered = self._split(value)
        packed = _wire.pack_scalars(parts) if len(parts) > 8 else None
        if packed is None:
            packed = []
            size = 0
            for part in parts:
                packed.append(data := self._write(part))
                size += len(data)
                if size > MAX_BYTES:
                    raise ShapeRefusal(*TOO_LARGE)
        if unordered:
            packed.sort()
        node = _wire.pack_node(tag, packed)
        if len(node) > MAX_BYTES:
            raise ShapeRefusal(*TOO_LARGE)
        return node

    def _split(self, value: Any) -> tuple[int, Sequence[Any], bool]:
        cls: type = type(value)
        if cls is Placeholder:
            return value._node[0], value._parts, False
        kind = _table.kind_of(cls)
        if kind is None:
            raise _table.refusal_of(value)
        try:
            parts = kind.split(value)
        except (Refusal, RecursionError):
            raise
        except Exception as error:  # An instance that was left half made, for example.
            raise Refusal(f"reading it failed with {error!r}", "Store a plain copy.") from error
        if kind.fields is not None:
            parts, self.names_classes = (self._classes.refer(cls), *parts), True
        return kind.tag, parts, kind.unordered


def _short_form(value: Any, levels: int) -> bytes | None:
    cls = type(value)
    if cls is dict or cls is list:
        return _wire.pack_container(value, levels)
    layout = _messages.layout_of(cls)
    return layout.pack(value, levels - 2) if layout else None


def _describe(path: list[Any]) -> str:
    """Spell the way from the first object to the last, past the writer's own temporary parts."""
    steps = []
    outer = path[0]
    for inner in path[1:]:
        if step := _step(outer, inner):
            steps.append(step)
            outer = inner
    return "".join(steps[:_LONGEST_PATH]) + ("…" if len(steps) > _LONGEST_PATH else "")


def _step(outer: Any, inner: Any) -> str | None:
    if isinstance(outer, dict):
        # Only plain keys are shown: another key's repr could be long, or could give away a secret.
        keys = (key for key, item in outer.items() if item is inner)
        return next((f"[{k!r:.60}]" if type(k) in (str, int) else "[…]" for k in keys), None)
    if isinstance(outer, list | tuple | deque) and not hasattr(outer, "_fields"):
        return next((f"[{index}]" for index, item in enumerate(outer) if item is inner), None)
    cls: type = type(outer)
    kind = _table.kind_of(cls)
    if kind is None or kind.fields is None:
        return None
    attributes = (part for part in kind.split(outer) if type(part) is dict)
    names = (name for part in attributes for name, item in part.items() if item is inner)
    return next((f".{name}" for name in names), None)
