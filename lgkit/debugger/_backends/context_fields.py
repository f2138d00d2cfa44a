"""Read and set the fields of a context, whether it is a dict, a record or a plain object.

A dict stands for an instance if the graph's `context_schema` is a dataclass or a Pydantic model,
since both runtimes then build one from it. The user's context is never changed.
"""

import copy
import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from lgkit._introspect import fields, is_model


def declared_names(schema: Any) -> list[str]:
    """Return the fields of a `context_schema`, which may be None."""
    if is_model(schema):
        return list(schema.model_fields)
    if dataclasses.is_dataclass(schema):
        return [each.name for each in dataclasses.fields(schema) if each.init]
    return list(getattr(schema, "__annotations__", ()))


def values_of(context: Any, schema: Any) -> dict[str, Any]:
    """Return the fields as a node would read them, so with the schema's defaults."""
    with suppress(Exception):
        context = _built(context, schema)
    named = fields(context)
    if named is None:
        named = {k: v for k, v in getattr(context, "__dict__", {}).items() if k[0] != "_"}
    return {name: value for name, value in named.items() if isinstance(name, str)}


def with_fields(context: Any, changes: Mapping[str, Any]) -> Any:
    """Return a copy of a context with some fields set."""
    if not changes:
        return context
    if context is None or isinstance(context, Mapping):
        return {**(context or {}), **changes}
    if is_model(type(context)):
        return context.model_copy(update=changes)
    if isinstance(context, tuple):
        return context._replace(**changes)  # type: ignore[attr-defined]
    if dataclasses.is_dataclass(context) and changes.keys() <= {*declared_names(type(context))}:
        # This runs `__post_init__`, which may work out other fields from these.
        return dataclasses.replace(context, **changes)  # type: ignore[type-var]
    twin = copy.copy(context)
    for name, value in changes.items():
        object.__setattr__(twin, name, value)
    return twin


def validated(context: Any, schema: Any, changes: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return `changes` as the context's class takes them, or raise if it refuses them."""
    kind = type(context)
    try:
        if not is_model(kind):
            _built(with_fields(context, changes), schema)
            return changes
        whole = kind.model_validate({**values_of(context, None), **changes}, by_name=True)
        return {name: getattr(whole, name) for name in changes}
    except (TypeError, ValueError) as error:
        # Pydantic's own text quotes the values, secrets among them.
        faults = error.errors() if hasattr(error, "errors") else [{"loc": (), "msg": str(error)}]
    said = (": ".join([*map(str, each["loc"]), str(each["msg"]).rstrip(".")]) for each in faults)
    raise ValueError(f"The context's class refuses these values. {'. '.join(said)}.")


def _built(context: Any, schema: Any) -> Any:
    builds = isinstance(context, dict) and (is_model(schema) or dataclasses.is_dataclass(schema))
    return schema(**context) if builds else context
