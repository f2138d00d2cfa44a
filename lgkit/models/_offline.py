"""What the scripted and the recorded model share: binding tools, and streaming a known reply."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool

_TOKEN = re.compile(r"\s*(?:[^\W\u2e80-\u9fff]+|\S)|\s+")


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
