"""Choose the settings that a recording writes down: those that can change a reply, less secrets."""

import json
import re
from collections.abc import Mapping
from typing import Any

from lgkit.models._request_key import SAMPLING_SETTINGS, digest

TOOL_SETTINGS = ("tools", "tool_choice", "parallel_tool_calls")
_OF_VERSION_1 = SAMPLING_SETTINGS | {*TOOL_SETTINGS, "model", "response_format"}
_OF_A_MODEL = SAMPLING_SETTINGS | {
    "context_management",
    "disabled_params",
    "extra_body",
    "include",
    "logprobs",
    "max_output_tokens",
    "model_kwargs",
    "n",
    "num_ctx",
    "num_predict",
    "output_config",
    "repeat_penalty",
    "response_mime_type",
    "response_schema",
    "safety_settings",
    "stop_sequences",
    "thinking",
    "thinking_budget",
    "thinking_config",
    "top_k",
    "top_logprobs",
    "truncation",
    "use_responses_api",
}
"""Most of a model's fields say how to reach it, so those that shape its replies are listed."""
_OF_DELIVERY = re.compile(
    r"(extra_)?(headers|query)|(request_)?timeout|max_retries|stream(_\w+)?|ls_\w+|user|metadata"
    r"|store|service_tier|safety_identifier|prompt_cache_\w+|cache_control"
)
"""A call's keywords go to the server, so all count but these."""
_SECRET_NAME = re.compile(
    r"(?i)api.?key|secret|passw(or)?d|passphrase|credential|authorization|cookie|headers$"
    r"|connection.?string|(^|(access|auth|api|bearer|session|private|subscription).?)(key|token)$"
)
_SECRET_TEXT = re.compile(r"(sk-|Bearer |gh[pousr]_|AIza)\S{8,}")


def of_request(options: Mapping[str, Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of a call with these `keywords`, to a model made with these `options`."""
    own = _OF_A_MODEL | _OF_VERSION_1 | {"model_name"}
    return _written({name: options[name] for name in options if name in own} | _sent(keywords))


def of_model(model: Any) -> dict[str, Any]:
    """Return a model's name and its own settings."""
    fields = dict(model)
    name = fields.get("model_name") or fields.get("model") or type(model).__name__
    own = {key: value for key, value in fields.items() if key in _OF_A_MODEL and value is not None}
    return {"name": as_json(name), **_written(own)}


def of_version_1(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return what version 1 of the file wrote down of a request's or a model's settings."""
    return {key: value for key, value in settings.items() if key in _OF_VERSION_1 or key == "name"}


def as_json(data: Any) -> Any:
    def plain(value: Any) -> Any:
        return value.model_json_schema() if hasattr(value, "model_json_schema") else str(value)

    return json.loads(json.dumps(data, default=plain))


def _sent(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if not _OF_DELIVERY.fullmatch(name)}


def _written(settings: dict[str, Any]) -> dict[str, Any]:
    if settings.get("model_kwargs"):
        settings = settings | {"model_kwargs": _sent(settings["model_kwargs"])}
    return {
        name: value if name in _OF_VERSION_1 else _hidden(name, value)
        for name, value in as_json(settings).items()
        if name in _OF_VERSION_1 or value not in (None, {}, [])
    }


def _hidden(name: str, value: Any, *, secret: bool = False) -> Any:
    """Hide the secrets in a free-form setting, and the addresses, which may hold one."""
    secret = secret or bool(_SECRET_NAME.search(name))
    if isinstance(value, dict):
        return {key: _hidden(key, part, secret=secret) for key, part in value.items()}
    if isinstance(value, list):
        return [_hidden(name, part, secret=secret) for part in value]
    if not isinstance(value, str):
        return value
    if secret or _SECRET_TEXT.fullmatch(value):
        return "[secret]"
    return re.sub(r"\b\w{2,12}://\S+", lambda url: f"[address {digest(url[0])[:8]}]", value)
