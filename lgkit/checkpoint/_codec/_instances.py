"""Instances of users' own classes: enums, named tuples, dataclasses and Pydantic models.

They are taken apart and put together without running their constructors, validators or setters.
"""

import dataclasses
import enum
import sys
from collections.abc import Collection
from functools import cached_property, lru_cache
from types import MemberDescriptorType
from typing import Any

from lgkit.checkpoint._codec._errors import Refusal, Unavailable
from lgkit.checkpoint._codec._kind import Kind, expect

_EMPTY_FACTORIES = (list, dict, set, tuple, frozenset, str, int, float)
_NO_DEFAULT = dataclasses.MISSING


def _members(cls: type, kind: type) -> dict[str, Any]:
    inherited = {name: item for base in reversed(cls.__mro__) for name, item in vars(base).items()}
    return {name: item for name, item in inherited.items() if isinstance(item, kind)}


@lru_cache(maxsize=1024)
def _slots(cls: type) -> dict[str, Any]:
    return _members(cls, MemberDescriptorType)


@lru_cache(maxsize=1024)
def _derived(cls: type) -> frozenset[str]:
    """Attributes that appear by merely using an instance, and so are no part of its content."""
    return frozenset({"__orig_class__", *_members(cls, cached_property)})


def _attributes(value: Any) -> dict[str, Any]:
    cls: type = type(value)
    derived = _derived(cls)
    attributes = vars(value) if cls.__dictoffset__ else {}
    return {name: item for name, item in attributes.items() if name not in derived}


def _named(fields: Any) -> dict[str, Any]:
    for name in expect(fields, dict):
        expect(name, str)
    return dict(fields)


def _default(name: str, default: Any, factory: Any = None) -> Any:
    """Return the value of a field that the class gained after the instance was stored."""
    if factory in _EMPTY_FACTORIES:
        return factory()
    if default is _NO_DEFAULT:
        raise Unavailable(f"its class now has a field {name!r} with no plain default")
    from copy import deepcopy

    return deepcopy(default)


def _refuse_dropped(stored: Collection[str], present: Collection[str]) -> None:
    for name in stored:
        if name not in present:
            raise Unavailable(f"its class no longer has the field {name!r}")


def _require(declared: Collection[str], present: Collection[str]) -> None:
    for name in declared:
        if name not in present:
            raise Refusal(f"its field {name!r} has no value", "Give every field a value.")


def _split_enum(member: enum.Enum) -> tuple[Any]:
    if isinstance(member, enum.Flag):
        return (member._value_,)
    if member._name_ not in type(member).__members__:
        raise Refusal("it is not a named member of its enum", "Store its `.value`.")
    return (member._name_,)


def _enum(cls: Any, key: str | int) -> Any:
    if type(key) is int and issubclass(cls, enum.Flag):
        try:
            # Flag's own way to combine members, not an override of it.
            combine = vars(enum.Flag)["_missing_"].__func__
            known = cls._value2member_map_
            return known[key] if key in known else combine(cls, key)
        except ValueError:
            pass
    elif key in cls.__members__:
        return cls.__members__[key]
    raise Unavailable(f"its enum no longer has the member {key!r}")


def _split_named_tuple(value: Any) -> tuple[dict[str, Any]]:
    if _attributes(value):
        raise Refusal("it has attributes besides its fields", "Make them fields.")
    return (dict(zip(value._fields, tuple.__iter__(value), strict=True)),)


def _named_tuple(cls: Any, fields: dict[str, Any]) -> Any:
    _refuse_dropped(fields, cls._fields)
    defaults = getattr(cls, "_field_defaults", {})
    items = [
        fields[name] if name in fields else _default(name, defaults.get(name, _NO_DEFAULT))
        for name in cls._fields
    ]
    return tuple.__new__(cls, items)


@lru_cache(maxsize=1024)
def _own_fields(cls: type) -> dict[str, dataclasses.Field[Any]]:
    """The fields that an instance must hold: no class attribute or descriptor answers for them."""
    if _is_langgraph_send(cls):
        # A slot that an older LangGraph did not have, such as `timeout`, is read as None.
        optional: Any = dataclasses.field(default=None)
        return dict.fromkeys(_slots(cls), optional)
    answered = _members(cls, object).keys() - _slots(cls).keys()
    fields = dataclasses.fields(cls)
    return {field.name: field for field in fields if field.init and field.name not in answered}


def _split_dataclass(value: Any) -> tuple[dict[str, Any]]:
    cls: type = type(value)
    attributes = _attributes(value)
    for name, slot in _slots(cls).items():
        try:
            attributes[name] = slot.__get__(value)
        except AttributeError:
            continue
    _require(_own_fields(cls), attributes)
    return (attributes,)


def _dataclass(cls: Any, stored: dict[str, Any]) -> Any:
    attributes = dict(stored)
    for name, field in _own_fields(cls).items():
        if name not in stored:
            attributes[name] = _default(name, field.default, field.default_factory)
    slots = _slots(cls)
    if not cls.__dictoffset__:
        _refuse_dropped(stored, slots)
    value = object.__new__(cls)
    for name, item in attributes.items():
        if name in slots:
            slots[name].__set__(value, item)
        else:
            object.__getattribute__(value, "__dict__")[name] = item
    return value


def _split_model(model: Any) -> tuple[Any, ...]:
    declared, fields = type(model).__pydantic_fields__, _attributes(model)
    _require(declared, fields)
    fields_set = sorted(model.__pydantic_fields_set__)
    return fields, fields_set, model.__pydantic_extra__, model.__pydantic_private__


def model_setters() -> list[Any]:
    """Return what sets a model's fields, its set of given fields, its extras and its privates."""
    slots = vars(sys.modules["pydantic.main"].BaseModel)
    names = "__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__"
    return [slots[name].__set__ for name in names]


def _model(cls: Any, stored: dict[str, Any], given: list[str], extra: Any, private: Any) -> Any:
    from pydantic_core import PydanticUndefined

    def completed(values: dict[str, Any], declared: dict[str, Any]) -> dict[str, Any]:
        for name, field in declared.items():
            if name not in values:
                default = _NO_DEFAULT if field.default is PydanticUndefined else field.default
                # A private attribute, unlike a field, may have no value at all.
                if default is not _NO_DEFAULT or field.default_factory or name[0] != "_":
                    values[name] = _default(name, default, field.default_factory)
        return values

    if extra is not None or cls.model_config.get("extra") == "allow":
        extra = _named(extra or {})
    if private is not None or cls.__private_attributes__:
        private = completed(_named(private or {}), cls.__private_attributes__)
    fields = completed(dict(stored), cls.__pydantic_fields__)
    state = fields, {expect(name, str) for name in expect(given, list)}, extra, private
    model = object.__new__(cls)
    for setter, part in zip(model_setters(), state, strict=True):
        setter(model, part)
    return model


def _enum_fields(key: Any) -> dict[str, Any]:
    return {"value": key} if type(key) is int else {"name": expect(key, str)}


def _model_fields(fields: Any, given: Any, extra: Any, private: Any) -> dict[str, Any]:
    return _named(fields) | ({} if extra is None else _named(extra))


ENUM = Kind(32, "", _split_enum, _enum, fields=_enum_fields)
NAMED_TUPLE = Kind(33, "", _split_named_tuple, _named_tuple, fields=_named)
DATACLASS = Kind(34, "", _split_dataclass, _dataclass, fields=_named)
MODEL = Kind(35, "", _split_model, _model, fields=_model_fields)
KINDS = (ENUM, NAMED_TUPLE, DATACLASS, MODEL)


def base_of(kind: Kind) -> type:
    """Return a class that every loaded class of this kind inherits from."""
    if kind is MODEL:
        return getattr(sys.modules.get("pydantic.main"), "BaseModel", bool)  # bool has no heirs.
    return enum.Enum if kind is ENUM else tuple if kind is NAMED_TUPLE else object


def _is_langgraph_send(cls: type) -> bool:
    """LangGraph's `Send` is a dataclass in all but name, and is stored as one."""
    return cls.__qualname__ == "Send" and cls.__module__ == "langgraph.types"


def kind_of_class(cls: type) -> Kind | None:
    """Return the kind of a class's instances, if their attributes are all that there is to them."""
    if issubclass(cls, enum.Enum):
        return ENUM
    if hasattr(cls, "__del__"):
        return None
    if issubclass(cls, tuple):
        return NAMED_TUPLE if isinstance(getattr(cls, "_fields", None), tuple) else None
    if "pydantic.main" in sys.modules and issubclass(cls, base_of(MODEL)):
        kind = MODEL
    elif dataclasses.is_dataclass(cls) or _is_langgraph_send(cls):
        kind = DATACLASS
    else:
        return None
    try:
        object.__new__(cls)
    except TypeError:  # Abstract, or built on a type such as dict or Exception.
        return None
    return kind
