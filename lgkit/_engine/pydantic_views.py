"""Pydantic's view of a user's class, for validation and JSON schemas."""

import typing
from typing import Any

import typing_extensions
from pydantic import RootModel, TypeAdapter, create_model

from lgkit._engine.schema import Schema
from lgkit._introspect import is_model


def adapter_of(declared: Any) -> TypeAdapter[Any]:
    return TypeAdapter(acceptable(declared))


def model_of(schema: Schema, name: str) -> Any:
    if is_model(schema.declared):
        return schema.declared
    return create_model(name, __base__=RootModel, root=(acceptable(schema.declared), ...))


def json_schema_of(schema: Schema) -> dict[str, Any]:
    """Return the JSON schema of a state class, in which its `optional` fields are not required."""
    whole = adapter_of(schema.declared).json_schema()
    # A class that contains itself is described among the definitions.
    own = whole["$defs"][whole["$ref"].rpartition("/")[2]] if "$ref" in whole else whole
    for name in schema.optional.keys() & own.get("required", ()):
        own["properties"][name]["default"] = None
        own["required"].remove(name)
    if own.get("required") == []:
        del own["required"]
    return whole


def acceptable(declared: Any) -> Any:
    """Before Python 3.12, Pydantic takes only the TypedDict of `typing_extensions`."""
    if not typing_extensions.is_typeddict(declared):
        return declared
    hints = typing.get_type_hints(declared, include_extras=True)
    typed_dict: Any = typing_extensions.TypedDict
    required: Any = typing_extensions.Required
    fields = {
        key: required[acceptable(hint)] if key in declared.__required_keys__ else acceptable(hint)
        for key, hint in hints.items()
    }
    for key, hint in hints.items():
        if typing.get_origin(hint) in (typing.Required, typing.NotRequired):
            fields[key] = hint
    return typed_dict(declared.__name__, fields, total=False)
