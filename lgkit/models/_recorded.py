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

from lgkit.models._exchanges import Request, describe
from lgkit.models._offline import OfflineChatModel, chunks
from lgkit.models._recorded_settings import (
    TOOL_SETTINGS,
    as_json,
    of_model,
    of_request,
    of_version_1,
)
from lgkit.models._recording import Recording, recording_at
from lgkit.models._recording_format import Exchange, Reply
from lgkit.models._request_key import turns

_ENDINGS = ("finish_reason", "stop_reason", "done_reason", "incomplete_details")
"""Why a reply ended, under each provider's name for it."""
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
        self._recording, self._live, self._options = recording_at(path), live, options
        self._recording.read()

    def __repr__(self) -> str:
        name = self._recording.path.name
        if self._live is None:
            return f"<A model that replays the replies recorded in {name}>"
        return f"<The model {of_model(self._live)['name']}, recording to {name}>"

    __str__ = __repr__

    @property
    def _llm_type(self) -> str:
        return "recorded"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return {"recording": str(self._recording.path), **of_request(self._options, {})}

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
        asked = {"messages": turns(messages), "settings": of_request(self._options, given)}
        request = Request(**self._without_secrets(asked))
        exchange = self._recording.find(request)
        model, reply = (exchange.model, exchange.reply) if exchange else ({}, None)
        if self._live:
            live_model = self._without_secrets(of_model(self._live))
            if exchange is None or not _is_by(exchange, live_model):
                model = live_model
                reply = Reply(**self._without_secrets(_ask(self._live, messages, given)))
                self._recording.add(model, request, reply)
        if reply is None:
            raise LookupError(
                f"{self._recording.path} has no reply to the request that ends with "
                f"{describe(request.messages)}. {self._recording.explain_missing(request)} "
                "Ask what was recorded, or set LGKIT_MODEL to record this request."
            )
        fields = reply.model_dump()
        fields["response_metadata"] |= {"model_name": model.get("name"), "recorded": True}
        return AIMessage(**fields)

    def _without_secrets(self, data: dict[str, Any]) -> Any:
        """Return `data` as JSON data, with "[secret]" wherever it quotes the real model's key."""
        text = json.dumps(as_json(data))
        for _, value in self._live or ():
            if isinstance(value, SecretStr) and len(value) >= _SHORTEST_SECRET:
                text = text.replace(json.dumps(value.get_secret_value())[1:-1], "[secret]")
        return json.loads(text)


def _is_by(exchange: Exchange, model: dict[str, Any]) -> bool:
    return exchange.model == (of_version_1(model) if exchange.from_version_1 else model)


def _ask(live: BaseChatModel, messages: list[BaseMessage], given: dict[str, Any]) -> dict[str, Any]:
    model: Runnable[Any, AIMessage] = live
    if "tools" in given:
        model = live.bind_tools(**{name: given[name] for name in TOOL_SETTINGS if name in given})
    rest = {name: value for name, value in given.items() if name not in TOOL_SETTINGS}
    # LangChain finds its callbacks through context variables. An empty context hides this inner
    # call from them, or streams and tracers would report each reply twice.
    reply = Context().run(model.invoke, messages, **rest)

    def only(fields: Mapping[str, Any], *names: str) -> dict[str, Any]:
        return {name: fields[name] for name in names}

    usage, metadata = reply.usage_metadata, reply.response_metadata
    return {
        "content": reply.content,
        "tool_calls": [only(call, "name", "args", "id") for call in reply.tool_calls],
        "invalid_tool_calls": [
            only(call, "name", "args", "id") for call in reply.invalid_tool_calls
        ],
        "usage_metadata": usage and only(usage, "input_tokens", "output_tokens", "total_tokens"),
        "response_metadata": {name: metadata[name] for name in _ENDINGS if metadata.get(name)},
    }
