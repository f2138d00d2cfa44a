"""What the scripted and the recorded model share: binding tools, and streaming a known reply."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool

_TOKEN = re.compile(r"\s*(?:[^\W\u2e80-\u9fff]+|\S)|\s+")

token_listener: ContextVar[Callable[[UUID, str, str], None] | None] = ContextVar(
    "lgkit_token_listener", default=None
)
"""Gets the call's id, a token and the reply's id, for each token of an unstreamed scripted reply.

The debugger's panel shows a reply growing in this way, which no callback of the program's notices.
"""


class OfflineChatModel(BaseChatModel):
    """A chat model that knows each whole reply at once, and takes tools in OpenAI's format."""

    def bind_tools(
        self,
        tools: Sequence[Any],
        *,
        tool_choice: Any = None,
        parallel_tool_calls: bool | None = None,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, AIMessage]:
        """Return a model that may call these tools. This model itself is not changed.

        Args:
            tools: LangChain tools, functions, Pydantic models, or dicts in OpenAI's format.
            tool_choice: The name of the tool that must be called; "any" or "required" for some
                tool; or "none" for no tool. By default, the script or the recording decides.
            parallel_tool_calls: If False, each reply calls one tool at most.
            **kwargs: `strict`, for the tools' schemas, and settings to send with each request.
        """
        strict = kwargs.pop("strict", None)
        if tool_choice:
            kwargs["tool_choice"] = tool_choice
        if parallel_tool_calls is not None:
            kwargs["parallel_tool_calls"] = parallel_tool_calls
        return self.bind(tools=[convert_to_openai_tool(t, strict=strict) for t in tools], **kwargs)


def tokens(text: str) -> list[str]:
    """Split `text` into words, marks and Chinese characters, losing nothing."""
    return _TOKEN.findall(text)


def paces(reply: AIMessage, run_manager: Any) -> Iterator[int]:
    """Yield how many tokens' time to wait, until all of `reply` and its end have been waited for.

    A listener is told of each token once its time has passed.
    """
    pieces, listener = tokens(reply.text), token_listener.get()
    if listener is None or run_manager is None:
        yield len(pieces) + 1
        return
    # This is the id that LangChain is about to give the reply.
    reply_id = f"lc_run--{run_manager.run_id}-0"
    for piece in pieces:
        yield 1
        listener(run_manager.run_id, piece, reply_id)
    yield 1


def chunks(reply: AIMessage) -> Iterator[ChatGenerationChunk]:
    """Yield the pieces that add up to `reply`."""
    pieces = tokens(reply.content) if isinstance(reply.content, str) else [reply.content]
    for piece in pieces:
        yield ChatGenerationChunk(message=AIMessageChunk(content=piece))
    calls = [(call, json.dumps(call["args"], ensure_ascii=False)) for call in reply.tool_calls]
    written = [*calls, *((call, call["args"]) for call in reply.invalid_tool_calls)]
    last = AIMessageChunk(
        content="",
        tool_call_chunks=[
            tool_call_chunk(name=call["name"], args=arguments, id=call["id"], index=index)
            for index, (call, arguments) in enumerate(written)
        ],
        additional_kwargs=reply.additional_kwargs,
        response_metadata=reply.response_metadata,
        usage_metadata=reply.usage_metadata,
        chunk_position="last",
    )
    yield ChatGenerationChunk(message=last)
