"""`chat_model` and `recorded`, which choose a scripted, a real or a recorded model.

The choice is made by two environment variables. `LGKIT_MODEL` names a real model, and
`LGKIT_RECORDING` a file of recorded replies. `LGKIT_EXTRA_BODY` adds to a real model's requests.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from lgkit._text import nearest
from lgkit.models._recorded import RecordedChatModel
from lgkit.models._request_key import SAMPLING_SETTINGS
from lgkit.models._scripted import ScriptedChatModel


def chat_model(script: Any = None, *, delay: float = 0, **options: Any) -> BaseChatModel:
    """Return a model that follows a script, or a real one if `LGKIT_MODEL` names it.

    The real model is a `ChatOpenAI`. If `LGKIT_RECORDING` names a file, the real model's replies
    are added to it. With that variable alone, the replies are read from the file, as by `recorded`.

    Args:
        script: A dict from a phrase in the user's latest message to the reply. The first phrase
            that matches wins, and the key `...` stands for anything else. A phrase may have
            `{blanks}`, which the reply can use. A reply is text, a `call`, a dict for structured
            output, a function of a `Chat`, or a list of these to give one after another. One reply
            can also be the whole script.
        delay: The seconds that each token of a scripted reply takes.
        **options: Keywords of `ChatOpenAI`, such as `temperature`. A scripted model only checks
            their names.

    Example:
        chat_model({
            "Is {product} in stock?": [call("check_stock", product="{product}"), "{result} left."],
            ...: "Ask me about our stock.",
        })
    """
    scripted = ScriptedChatModel(script, delay=delay)
    _check_options(options)
    real = _real_model(options)
    if path := named_recording():
        return RecordedChatModel(path.resolve(), real, options)
    return real or scripted


def recorded(path: str | os.PathLike[str], model: BaseChatModel | None = None) -> BaseChatModel:
    """Return a model that answers from a file of recorded replies, with no key and no network.

    Args:
        path: The JSON file. It is created when the first reply is recorded.
        model: The chat model that answers a request which the file lacks; its reply is then added
            to the file. By default, the one that `LGKIT_MODEL` names. With neither, such a request
            raises a `LookupError` that quotes it.

    Raises:
        FileNotFoundError: There is no such file, and no model to record.
    """
    if not isinstance(model, BaseChatModel | None):
        raise TypeError(
            f"recorded() takes a chat model, not a {type(model).__name__}. Record the plain model, "
            "and call bind_tools or with_structured_output on the result."
        )
    return RecordedChatModel(Path(path).expanduser().resolve(), model or _real_model({}), {})


def named_recording() -> Path | None:
    """Return the path in `LGKIT_RECORDING`, which may be relative."""
    path = _setting("LGKIT_RECORDING")
    return Path(path).expanduser() if path else None


def _check_options(options: dict[str, Any]) -> None:
    """Catch a mistyped option now, and not on the day that a real model is switched on."""
    if options.keys() <= SAMPLING_SETTINGS:  # All are valid, so the slow import can be skipped.
        return
    from langchain_openai import ChatOpenAI

    fields = ChatOpenAI.model_fields
    known = {"delay", *fields, *(field.alias for field in fields.values() if field.alias)}
    for name in options.keys() - known - SAMPLING_SETTINGS:
        match = nearest(name, known)
        remedy = f"Did you mean {match!r}?" if match else "Put a server's own in extra_body={...}."
        raise TypeError(f"Neither chat_model nor ChatOpenAI has the option {name!r}. {remedy}")


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().strip("\"'")


def _real_model(options: dict[str, Any]) -> BaseChatModel | None:
    name = _setting("LGKIT_MODEL")
    if not name:
        return None
    from langchain_openai import ChatOpenAI

    from lgkit.models import _compatible

    defaults: dict[str, Any] = {"model": name, "stream_usage": True, "extra_body": _extra_body()}
    servers = (options.get(each) for each in ("base_url", "openai_api_base"))
    server = next(
        filter(None, [*servers, *map(_setting, ("OPENAI_API_BASE", "OPENAI_BASE_URL"))]), ""
    )
    if "api_key" not in options and not _setting("OPENAI_API_KEY"):
        if not server:
            raise ValueError(
                f"LGKIT_MODEL asks for the model {name!r}, but there is no key or server for it. "
                "Set OPENAI_API_KEY, or OPENAI_BASE_URL for a server of your own; or unset "
                "LGKIT_MODEL to use the scripted model."
            )
        defaults["api_key"] = "none"  # The client insists on one, though a local server does not.
    return (_compatible.ChatOpenAI if server else ChatOpenAI)(**{**defaults, **options})


def _extra_body() -> dict[str, Any] | None:
    text = _setting("LGKIT_EXTRA_BODY")
    with suppress(ValueError):
        if isinstance(fields := json.loads(text or "null"), dict | None):
            return fields
    raise ValueError(
        "LGKIT_EXTRA_BODY is not a JSON object. Write it with double quotes and with true or false "
        'in lower case, as in {"enable_thinking": false}. Your shell may have taken the quotes out.'
    )
