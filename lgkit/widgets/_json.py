"""The JSON that describes a panel, and the difference between two such descriptions.

A difference is a JSON merge patch (RFC 7386): it has only the keys that changed, with `null` for
one that was removed. So a description itself never holds a `null` in a dict.
"""

from typing import Any, TypeAlias

Json: TypeAlias = dict[Any, Any]
"""Long collections are dicts with numbers for keys, since a patch replaces a list whole."""


def record(**fields: Any) -> Json:
    """Leave out what is None, which in a patch means "remove"."""
    return {name: value for name, value in fields.items() if value is not None}


def patched(target: Json, patch: Json) -> Json:
    """Return `target` with a merge patch applied. What that does not touch is shared."""
    result = dict(target)
    for key, value in patch.items():
        if value is None:
            del result[key]
        elif isinstance(value, dict) and isinstance(result.get(key), dict):
            result[key] = patched(result[key], value)
        else:
            result[key] = value
    return result


def difference(old: Json, new: Json) -> Json:
    """Return the merge patch that turns `old` into `new`."""
    patch: Json = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        before = old.get(key)
        if before is value or before == value:
            continue
        both_dicts = isinstance(before, dict) and isinstance(value, dict)
        patch[key] = difference(old[key], value) if both_dicts else value
    return patch
