"""Builds values from unpacked MessagePack, which it does not trust."""

from collections.abc import Callable
from typing import Any

from lgkit.checkpoint._codec import _instances, _messages, _table
from lgkit.checkpoint._codec._classes import NamedClasses, NumberedClasses, Searches, class_name
from lgkit.checkpoint._codec._errors import Unavailable
from lgkit.checkpoint._codec._kind import Kind, expect
from lgkit.checkpoint._codec._placeholder import Placeholder
from lgkit.checkpoint._codec._wire import HELD, MAX_DEPTH, PLAIN_LIST


class ValueDecoder:
    """Serves one call of the codec, as the classes that are loaded may change between calls."""

    def __init__(self, classes: NamedClasses | NumberedClasses) -> None:
        self._classes = classes
        self._searches: Searches = {}
        self.fetch_held: Callable[[bytes], Any] | None = None

    def read(self, node: list[Any], depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
        tag = expect(node[0], int)
        if tag == PLAIN_LIST:
            _, items = node
            return expect(items, list)
        if layout := _messages.BY_TAG.get(tag):
            model = layout.build(node)
            if model is None:
                parts = layout.long_form(node)
                return self._instance(_instances.MODEL, [_instances.MODEL.tag, *parts], parts)
            return model
        if tag == HELD and self.fetch_held:
            return self.fetch_held(node[1])
        kind = _table.BY_TAG.get(tag)
        if kind is None:
            raise ValueError(f"no kind of value has the tag {tag}")
        parts = [self.read(part, depth + 1) if type(part) is list else part for part in node[1:]]
        if kind.fields is not None:
            return self._instance(kind, node, parts)
        try:
            return kind.build(*parts)
        except (Unavailable, ImportError) as error:
            name = kind.types.split()[0]
            return Placeholder(name, {"parts": parts}, str(error), node, parts)

    def _instance(self, kind: Kind, node: list[Any], parts: list[Any]) -> Any:
        assert kind.fields is not None
        reference, *state = parts
        if not isinstance(self._classes, NumberedClasses):
            expect(reference, str)
        fields = kind.fields(*state)
        reason = "its class is not loaded; define or import the class, then read the value again"
        for cls in self._classes.candidates(reference, _instances.base_of(kind), self._searches):
            try:
                if _table.kind_of(cls) is not kind:
                    raise Unavailable("the class of that name is of another kind")
                return kind.build(cls, *state)
            except Unavailable as error:
                reason = str(error)
                if type(reference) is int:
                    parts[0] = class_name(cls)
        return Placeholder(parts[0].replace(":", "."), fields, reason, node, parts)
