"""The short form of LangChain's messages and documents: a tag and the values, with no names.

It is only a shorter and quicker way to write a Pydantic model. A message that does not fit, such
as one with an extra field or with a tuple in its metadata, is written as any other model is.
"""

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any

from lgkit.checkpoint._codec import _wire

_BASE = "content additional_kwargs response_metadata type name id"
_AI = f"{_BASE} tool_calls invalid_tool_calls usage_metadata"
_TOOL = f"{_BASE} tool_call_id artifact status"


_BUILDER = """
def build(node):
    _, mask, {names} = node
    model = new(cls)
    set_fields(model, {{{pairs}}})
    set_given(model, set(given.get(mask) or unmask(mask)))
    set_extra(model, {extra})
    set_private(model, None)
    return model
"""
"""Written out for each class, this takes half the time of `dict(zip(fields, node[2:]))`.

It is filled in only with the names in this file.
"""


class Layout:
    """The order in which one class's fields are stored."""

    def __init__(self, tag: int, module: str, name: str, fields: str) -> None:
        self.tag = tag
        self.module = f"langchain_core.{module}"
        self.name = name
        self.fields = tuple(fields.split())
        self._extra: dict[str, Any] | None = None if name == "Document" else {}
        self._masks: dict[frozenset[str], int] = {}
        self._given: dict[int, frozenset[str]] = {}
        self.build: Callable[[list[Any]], Any] = self._build_first
        """Returns the model, or None if the installed class does not have exactly these fields."""

    def pack(self, model: Any, levels: int) -> bytes | None:
        """Return the short form, or None if the model does not fit it."""
        fields = model.__dict__
        if (
            tuple(fields) != self.fields
            or model.__pydantic_extra__ != self._extra
            or model.__pydantic_private__ is not None
        ):
            return None
        given = frozenset(model.__pydantic_fields_set__)
        mask = self._masks.get(given)
        if mask is None:
            if not given.issubset(self.fields):
                return None
            mask = self._masks[given] = sum(1 << self.fields.index(name) for name in given)
        values = fields.values()
        return _wire.pack_plain((self.tag, mask, *values), values, levels)

    def long_form(self, node: list[Any]) -> list[Any]:
        """Return the parts that the same model has when it is written with names."""
        if len(node) != len(self.fields) + 2:
            raise ValueError(f"a {self.name} has the wrong number of fields")
        fields = dict(zip(self.fields, node[2:], strict=True))
        extra = None if self._extra is None else dict(self._extra)
        return [f"{self.module}:{self.name}", fields, sorted(self._unmask(node[1])), extra, None]

    def _unmask(self, mask: int) -> frozenset[str]:
        if not 0 <= mask < 1 << len(self.fields):
            raise ValueError(f"a {self.name} marks fields that it does not have")
        given = frozenset(name for bit, name in enumerate(self.fields) if mask >> bit & 1)
        self._given[mask] = given
        return given

    def _build_first(self, node: list[Any]) -> Any:
        from lgkit.checkpoint._codec._instances import model_setters

        try:
            cls = getattr(import_module(self.module), self.name)
        except (ImportError, AttributeError):
            return None
        if tuple(cls.model_fields) != self.fields or cls.__private_attributes__:
            return None
        setters = "set_fields", "set_given", "set_extra", "set_private"
        scope = dict(zip(setters, model_setters(), strict=True))
        scope |= {"new": object.__new__, "cls": cls, "given": self._given, "unmask": self._unmask}
        names = [f"_{name}" for name in self.fields]
        pairs = ", ".join(f"{name!r}: _{name}" for name in self.fields)
        exec(_BUILDER.format(names=", ".join(names), pairs=pairs, extra=self._extra), scope)
        self.build = scope["build"]
        return self.build(node)


_LAYOUTS = (
    Layout(64, "messages.human", "HumanMessage", _BASE),
    Layout(65, "messages.ai", "AIMessage", _AI),
    Layout(66, "messages.system", "SystemMessage", _BASE),
    Layout(67, "messages.tool", "ToolMessage", _TOOL),
    Layout(68, "messages.chat", "ChatMessage", f"{_BASE} role"),
    Layout(69, "messages.function", "FunctionMessage", _BASE),
    Layout(70, "messages.modifier", "RemoveMessage", _BASE),
    Layout(71, "messages.ai", "AIMessageChunk", f"{_AI} tool_call_chunks chunk_position"),
    Layout(72, "documents.base", "Document", "id metadata page_content type"),
)
BY_TAG = {layout.tag: layout for layout in _LAYOUTS}
MODULES = frozenset(layout.module for layout in _LAYOUTS)
_BY_NAME = {(layout.module, layout.name): layout for layout in _LAYOUTS}

BY_CLASS: dict[type, Layout] = {}
"""The classes that `layout_of` has recognised so far."""


def layout_of(cls: type) -> Layout | None:
    layout = _BY_NAME.get((cls.__module__, cls.__qualname__))
    if layout is not None:
        BY_CLASS[cls] = layout
    return layout


def are_message_classes(classes: Iterable[type]) -> bool:
    """Tell whether all of these have a short form."""
    return all(map(layout_of, set(classes)))
