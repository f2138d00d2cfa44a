"""Tell when two model requests are the same one.

A request is its conversation and the settings that affect the reply. Ids, token counts and how the
server is reached are left out. A *turn* is one message, reduced to what a model reads of it.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from langchain_core.load import dumps
from langchain_core.messages import BaseMessage

SAMPLING_SETTINGS = frozenset(
    {
        "frequency_penalty",
        "logit_bias",
        "max_completion_tokens",
        "max_tokens",
        "presence_penalty",
        "reasoning",
        "reasoning_effort",
        "seed",
        "stop",
        "temperature",
        "top_p",
        "verbosity",
    }
)
_CONNECTION_WORDS = ("_key", "url", "api_base", "timeout", "retries", "proxy", "header", "stream")
_ID_FIELDS = ("id", "call_id", "tool_use_id", "index")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()


def turns(messages: Sequence[BaseMessage]) -> list[dict[str, Any]]:
    """Return what a model reads in `messages`, as JSON data."""
    return [_turn(dict(message)) for message in messages]


def cache_key(prompt: str, llm_string: str) -> str:
    """Return a key for the two arguments that LangChain gives to `BaseCache.lookup`."""
    conversation = [_turn(message["kwargs"]) for message in json.loads(prompt)]
    if not llm_string.startswith("{"):
        return digest([conversation, llm_string])
    model, end = json.JSONDecoder().raw_decode(llm_string)
    settings = {
        name: value
        for name, value in model.get("kwargs", {}).items()
        if not any(word in name for word in _CONNECTION_WORDS)
    }
    return digest([conversation, model.get("id"), settings, llm_string[end:]])


def key_of_call(model: Any, messages: list[BaseMessage], keywords: dict[str, Any]) -> str:
    """Return the key that a call of a chat model would have in a cache."""
    return cache_key(dumps(messages), model._get_llm_string(**keywords))


def _turn(fields: dict[str, Any]) -> dict[str, Any]:
    # A message put together from streamed chunks has the type "AIMessageChunk".
    role = fields.get("role") or fields["type"].removesuffix("MessageChunk").lower()
    turn = {"role": role, "content": _content(fields["content"])}
    if fields.get("name"):
        turn["name"] = fields["name"]
    if calls := fields.get("tool_calls"):
        turn["tool_calls"] = [{"name": call["name"], "args": call["args"]} for call in calls]
    return turn


def _content(content: str | list[Any]) -> str | list[Any]:
    if isinstance(content, str):
        return content
    return [
        {name: value for name, value in block.items() if name not in _ID_FIELDS}
        if isinstance(block, dict)
        else block
        for block in content
    ]
