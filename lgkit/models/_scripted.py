"""`ScriptedChatModel`: the LangChain chat model around a script.

`_script` chooses each reply. This module turns the reply into a message with token counts, and with
tool-call ids that depend only on the conversation.
"""

import asyncio
import json
import time
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from pydantic import Field, PrivateAttr

from lgkit._text import suggest
from lgkit.models._chat import Calls, Chat
from lgkit.models._offline import OfflineChatModel, chunks, paces, tokens
from lgkit.models._request_key import digest, turns
from lgkit.models._script import Reply, Script, Wanted


class ScriptedChatModel(OfflineChatModel):
    """A chat model that reads its replies from a script, whatever `LGKIT_MODEL` says.

    This suits tests. To be able to switch to a real model, call `chat_model`.

    Args:
        script: A dict from phrases to replies, or one reply. `chat_model` describes it.
        **fields: `delay`, the seconds that each token takes, and the fields that every LangChain
            chat model has, such as `name`, `tags` and `callbacks`.
    """

    delay: float = Field(default=0, ge=0)
    _script: Script = PrivateAttr()
    # Part of the key in a cache of model calls, so that one script never gets another's replies.
    _script_id: str = PrivateAttr(default_factory=lambda: uuid.uuid4().hex)

    def __init__(self, script: Any = None, **fields: Any) -> None:
        for name in fields.keys() - type(self).model_fields.keys():
            choices = suggest(name, type(self).model_fields)
            raise TypeError(f"ScriptedChatModel has no option {name!r}. {choices}")
        super().__init__(**fields)
        self._script = Script(script)

    def __repr__(self) -> str:
        return "<A scripted model, not a real one. Set LGKIT_MODEL to use a real model.>"

    __str__ = __repr__

    @property
    def _llm_type(self) -> str:
        return "scripted"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return {"model_name": "scripted", "script": self._script_id}

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> Any:
        return {**super()._get_ls_params(stop, **kwargs), "ls_model_name": "scripted"}

    def get_num_tokens(self, text: str) -> int:
        return len(tokens(text))

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        reply = self._answer(messages, stop, **kwargs)
        for count in paces(reply, run_manager):
            if self.delay:
                time.sleep(self.delay * count)
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        reply = self._answer(messages, stop, **kwargs)
        for count in paces(reply, run_manager):
            await asyncio.sleep(self.delay * count)
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        for chunk in chunks(self._answer(messages, stop, **kwargs)):
            time.sleep(self.delay)
            yield chunk

    async def _astream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        for chunk in chunks(self._answer(messages, stop, **kwargs)):
            await asyncio.sleep(self.delay)
            yield chunk

    def _answer(
        self,
        messages: list[BaseMessage],
        stop: Sequence[str] | None,
        tools: Sequence[dict[str, Any]] = (),
        tool_choice: Any = None,
        parallel_tool_calls: bool | None = None,
        **_sampling: Any,
    ) -> AIMessage:
        chat = Chat(messages, [tool.get("function", tool).get("name") for tool in tools])
        forced = _forced_tool(tool_choice, chat.tools)
        wanted = Wanted(no_calls=tool_choice == "none", one_call=parallel_tool_calls is False)
        reply: Reply | None = None
        if forced and isinstance(data := self._script.reply(chat, Wanted(data=True)), dict):
            reply = Calls(((forced, data),))
        if reply is None:
            reply = self._script.reply(chat, wanted)
        if forced and not isinstance(reply, Calls | AIMessage):
            raise ValueError(
                f"The scripted model was asked for a {forced}, but its script has no dict to reply "
                f"to {chat.question!r} with. Add one with the fields of {forced}."
            )
        return _as_message(self._script.admit_gap(chat) if reply is None else reply, chat, stop)


def _forced_tool(choice: Any, tools: Sequence[str]) -> str | None:
    """Name the tool that must be called, which is how LangChain asks for structured output."""
    if isinstance(choice, dict):
        return str(choice.get("function", choice)["name"])
    if choice in ("any", "required", True):
        return tools[0] if len(tools) == 1 else None
    return choice if choice in tools else None


def _as_message(reply: Reply, chat: Chat, stop: Sequence[str] | None) -> AIMessage:
    conversation = turns(chat.messages)
    if isinstance(reply, AIMessage):
        message = AIMessage(reply.content, tool_calls=reply.tool_calls)
    elif isinstance(reply, Calls):
        message = AIMessage(reply.text, tool_calls=_tool_calls(reply, chat, digest(conversation)))
    else:
        text = reply if isinstance(reply, str) else json.dumps(reply, ensure_ascii=False)
        for word in stop or ():
            text = text.partition(word)[0]
        message = AIMessage(text)
    read, written = _count(conversation), _count(turns([message]))
    message.usage_metadata = {
        "input_tokens": read,
        "output_tokens": written,
        "total_tokens": read + written,
    }
    finish_reason = "tool_calls" if message.tool_calls else "stop"
    message.response_metadata = {"model_name": "scripted", "finish_reason": finish_reason}
    return message


def _tool_calls(reply: Calls, chat: Chat, conversation: str) -> list[dict[str, Any]]:
    for name, _ in reply.calls:
        if name not in chat.tools:
            raise ValueError(
                f"The script calls the tool {name!r}, which this model has not been given. Use the "
                "model that model.bind_tools([...]) returns. "
                + (suggest(name, chat.tools) if chat.tools else "")
            )
    return [
        {"name": name, "args": args, "id": f"call_{digest([conversation, i, name, args])[:12]}"}
        for i, (name, args) in enumerate(reply.calls)
    ]


def _count(conversation: list[dict[str, Any]]) -> int:
    texts = (f"{turn['content']}{turn.get('tool_calls', '')}" for turn in conversation)
    return sum(len(tokens(text)) for text in texts)
