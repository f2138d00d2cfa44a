"""A chat model that answers from a recording, and adds to it when it has a real model to ask."""

import json
from collections.abc import Iterator, Mapping
from contextvars import Context
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from pydantic import PrivateAttr, SecretStr

from lgkit.models._offline import OfflineChatModel, chunks
from lgkit.models._recording import Exchange, Recording, Reply, Request, describe
from lgkit.models._request_key import SAMPLING_SETTINGS, turns

_TOOL_SETTINGS = ("tools", "tool_choice", "parallel_tool_calls")
# Only what is named here reaches the file. Headers, addresses and keys never do.
_RECORDED_SETTINGS = SAMPLING_SETTINGS | {*_TOOL_SETTINGS, "model", "response_format"}
_SHORTEST_SECRET = 8  # A shorter key, such as a local server's "none", may be an ordinary word.


class RecordedChatModel(OfflineChatModel):
    """The model that `recorded` returns. `live` is the real model to ask, if there is one."""

    _recording: Recording = PrivateAttr()
    _live: BaseChatModel | None = PrivateAttr()
    _options: Mapping[str, Any] = PrivateAttr()

    def __init__(self, path: Path, live: BaseChatModel | None, options: Mapping[str, Any]) -> None:
        super().__init__()
        if live is None and not path.is_file():
            raise FileNotFoundError(
                f"There is no recording at {path}. Check the path, or set LGKIT_MODEL to record."
            )
        self._recording, self._live, self._options = Recording(path), live, options
        self._recording.exchanges()

    def __repr__(self) -> str:
        name = self._recording.path.name
        if self._live is None:
            return f"<A model that replays the replies recorded in {name}>"
        return f"<The model {_identity(self._live)['name']}, recording to {name}>"

    __str__ = __repr__

    @property
    def _llm_type(self) -> str:
        return "recorded"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return {"recording": str(self._recording.path), **_recordable(self._options)}

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return ChatResult(
            generations=[ChatGeneration(message=self._answer(messages, stop, kwargs))]
        )

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        yield from chunks(self._answer(messages, stop, kwargs))

    def _answer(self, messages: list[BaseMessage], stop: Any, given: dict[str, Any]) -> AIMessage:
        given = {**given, "stop": stop} if stop else given
        settings = _recordable({**self._options, **given})
        request = Request(
            **self._without_secrets({"messages": turns(messages), "settings": settings})
        )
        exchange = self._recording.exchanges().get(request.key())
        if self._live and (exchange is None or exchange.model != _identity(self._live)):
            reply = Reply(**self._without_secrets(_ask(self._live, messages, given)))
            exchange = Exchange(model=_identity(self._live), request=request, reply=reply)
            self._recording.add(exchange)
        if exchange is None:
            raise LookupError(
                f"{self._recording.path} has no reply to the request that ends with "
                f"{describe(request.messages)}. {self._recording.explain_missing(request)} "
                "Ask what was recorded, or set LGKIT_MODEL to record this request."
            )
        metadata = {"model_name": exchange.model.get("name"), "recorded": True}
        return AIMessage(**exchange.reply.model_dump(), response_metadata=metadata)

    def _without_secrets(self, data: dict[str, Any]) -> Any:
        """Return `data` as JSON data, with "[secret]" wherever it quotes the real model's key."""
        text = json.dumps(data, default=_as_json)
        for _, value in self._live or ():
            if isinstance(value, SecretStr) and len(value) >= _SHORTEST_SECRET:
                text = text.replace(json.dumps(value.get_secret_value())[1:-1], "[secret]")
        return json.loads(text)


def _as_json(value: Any) -> Any:
    return value.model_json_schema() if hasattr(value, "model_json_schema") else str(value)


def _recordable(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name in _RECORDED_SETTINGS}


def _identity(model: BaseChatModel) -> dict[str, Any]:
    fields = dict(model)
    name = fields.get("model_name") or fields.get("model") or type(model).__name__
    sampling = {k: v for k, v in fields.items() if k in SAMPLING_SETTINGS and v is not None}
    return dict(json.loads(json.dumps({"name": name, **sampling}, default=str)))


def _ask(live: BaseChatModel, messages: list[BaseMessage], given: dict[str, Any]) -> dict[str, Any]:
    model: Runnable[Any, AIMessage] = live
    if "tools" in given:
        model = live.bind_tools(**{name: given[name] for name in _TOOL_SETTINGS if name in given})
    rest = {name: value for name, value in given.items() if name not in _TOOL_SETTINGS}
    # LangChain finds its callbacks through context variables. An empty context hides this inner
    # call from them, or streams and tracers would report each reply twice.
    reply = Context().run(model.invoke, messages, **rest)

    def only(fields: Mapping[str, Any], *names: str) -> dict[str, Any]:
        return {name: fields[name] for name in names}

    usage = reply.usage_metadata
    return {
        "content": reply.content,
        "tool_calls": [only(call, "name", "args", "id") for call in reply.tool_calls],
        "invalid_tool_calls": [
            only(call, "name", "args", "id") for call in reply.invalid_tool_calls
        ],
        "usage_metadata": usage and only(usage, "input_tokens", "output_tokens", "total_tokens"),
    }
