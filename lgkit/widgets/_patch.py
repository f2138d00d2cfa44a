"""What changed between two views, as a JSON merge patch (RFC 7386)."""

from typing import Any, TypeAlias

Json: TypeAlias = dict[Any, Any]
"""Long collections are dicts with numbers for keys, since a patch replaces a list whole."""


def record(**fields: Any) -> Json:
    """Leave out what is None, which in a patch means "remove"."""
    return {name: value for name, value in fields.items() if value is not None}


def difference(old: Json, new: Json) -> Json:
    patch: Json = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        before = old.get(key)
        if before is value or before == value:
            continue
        both_dicts = isinstance(before, dict) and isinstance(value, dict)
        patch[key] = difference(old[key], value) if both_dicts else value
    return patch
