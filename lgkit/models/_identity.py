"""Tell one chat model from another, whoever provides it, without reading any secret."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from lgkit.models._request_key import SAMPLING_SETTINGS
from lgkit.models._scripted import ScriptedChatModel

_NAME_FIELDS = ("model_name", "model", "model_id", "deployment_name", "region_name")
_SERVER_ENDINGS = ("url", "api_base", "endpoint", "host")


def identity(model: Any) -> list[object]:
    """Return a model's class, its name and its server, as plain data."""
    fields = _fields(model)
    names = [fields[name] for name in _NAME_FIELDS if isinstance(fields.get(name), str)]
    return [type(model).__name__, names, sorted(set(filter(None, _servers(fields))))]


def settings(model: Any) -> dict[str, Any]:
    """Return what else decides a model's replies: how it samples, or its script."""
    if isinstance(model, ScriptedChatModel):
        return {"script": model._script.source}
    fields = _fields(model)
    given = {**fields, **(fields.get("model_kwargs") or {})}
    return {name: given[name] for name in sorted(SAMPLING_SETTINGS) if given.get(name) is not None}


def reported(model: Any, keywords: Mapping[str, Any] | None = None) -> Mapping[str, Any]:
    """Return what a model tells LangChain's callbacks, such as `ls_model_name`, `ls_provider`."""
    return dict(model._get_ls_params(**keywords or {}))


def _fields(model: Any) -> dict[str, Any]:
    # The declared fields alone, since a model may make a client when it is first called.
    return {name: vars(model).get(name) for name in type(model).model_fields}


def _servers(fields: dict[str, Any]) -> Iterator[str]:
    for name, value in fields.items():
        if isinstance(value, str) and name.endswith(_SERVER_ENDINGS):
            yield _without_secrets(value)
        elif name.endswith("client") and (url := getattr(value, "base_url", None)):
            # Only the client knows of a server that an environment variable named.
            yield _without_secrets(str(url))


def _without_secrets(url: str) -> str:
    """Return a URL's host, port and path. A password or a query may hold a key."""
    with suppress(ValueError):
        parts = urlsplit(url if "//" in url else f"//{url}")
        return parts.netloc.rpartition("@")[2] + parts.path.rstrip("/")
    return ""
