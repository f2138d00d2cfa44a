"""Say what a model was asked for, besides its messages, in plain data that holds no secret."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from lgkit._introspect import is_model
from lgkit.debugger._marks import model_mark
from lgkit.debugger._secrets import is_secret

_DEEPEST = 30
_NOT_SETTINGS = ("tools", "functions", "_type", "stream", "stream_options", "extra_headers")


def described(told: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `provider`, `tools` and `settings` from the arguments of LangChain's callback."""
    given = told.get("invocation_params") or {}
    settings = {
        name: _discreet(name, value)
        for name, value in given.items()
        if name not in _NOT_SETTINGS and value is not None
    }
    found = {
        "provider": (told.get("metadata") or {}).get("ls_provider"),
        "tools": given.get("tools") or given.get("functions"),
        "settings": settings,
    }
    return {name: value for name, value in found.items() if value}


def repeatable(model: Any, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return what else it takes to send the request again from a file.

    That is a mark of the `model`, the names of the `keywords`, whose values are among the tools and
    settings, and the names of those that are `unstored` there.
    """
    names = [name for name in keywords if name == "tools" or name not in _NOT_SETTINGS]
    lost = [name for name in names if name != "tools" and not _is_kept(name, keywords[name])]
    found: dict[str, Any] = {"keywords": names, **({"unstored": lost} if lost else {})}
    with suppress(Exception):  # A record never fails a call.
        found["model"] = model_mark(model)
    return found


def _is_kept(name: str, value: Any) -> bool:
    is_plain = isinstance(value, str | int | float | list | tuple | dict | None)
    return is_plain and _discreet(name, value) == (list(value) if type(value) is tuple else value)


def _discreet(name: Any, value: Any, depth: int = 0) -> Any:
    if is_secret(name, value, ()):
        return "***"
    if isinstance(value, Mapping) and depth < _DEEPEST:
        return {str(key): _discreet(key, item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth < _DEEPEST:
        return [_discreet(None, item, depth + 1) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    if is_model(value):  # A schema for the reply, whose descriptions are part of the prompt.
        with suppress(Exception):
            return _schema_of(value)
    # An object's text may have an address or a key in it.
    return getattr(value, "__name__", None) or type(value).__name__


@lru_cache(maxsize=64)
def _schema_of(kind: Any) -> Any:
    return json.loads(json.dumps(kind.model_json_schema()))
