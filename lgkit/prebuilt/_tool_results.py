"""Check what tools return, and turn it into a node's update."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    RemoveMessage,
    ToolCall,
    ToolMessage,
    convert_to_messages,
)
from langchain_core.tools.base import TOOL_MESSAGE_BLOCK_TYPES

from lgkit.graph.message import REMOVE_ALL_MESSAGES
from lgkit.types import Command

Result = ToolMessage | Command[Any]


@dataclass(frozen=True)
class Shape:
    """Where the messages are in a state and in an update: under a key, or the whole list."""

    key: str
    is_list: bool

    def update(self, messages: Sequence[Any]) -> Any:
        return messages if self.is_list else {self.key: messages}

    def messages_in(self, result: Result) -> list[BaseMessage]:
        if isinstance(result, ToolMessage):
            return [result]
        update = result.update
        written: Any = update.get(self.key) if isinstance(update, dict) else update
        if not isinstance(update, dict | list) or not written:
            return []
        written = getattr(written, "value", written)  # An Overwrite.
        return convert_to_messages(written if isinstance(written, list) else [written])


def msg_content_output(output: Any) -> str | list[Any]:
    """Turn a tool's result into content that a `ToolMessage` can hold.

    Args:
        output: The result. Text and lists of content blocks are returned as they are. Anything else
            becomes JSON text, with `str` for values that JSON lacks.
    """
    is_blocks = isinstance(output, list) and all(
        isinstance(item, dict) and item.get("type") in TOOL_MESSAGE_BLOCK_TYPES for item in output
    )
    if isinstance(output, str) or is_blocks:
        return output  # type: ignore[no-any-return]
    return json.dumps(output, ensure_ascii=False, default=str)


def check(output: Any, call: ToolCall, shape: Shape) -> None:
    """Refuse a result that leaves `call` unanswered: the model's next request would fail."""
    tool, answers = call["name"], 0
    for result in output if isinstance(output, list) else [output]:
        if not isinstance(result, ToolMessage | Command):
            raise TypeError(f"Tool {tool!r} gave {result!r}, not a ToolMessage or a Command.")
        if isinstance(result, Command):
            _check_shape(result, tool, shape)
        for message in shape.messages_in(result):
            if isinstance(message, ToolMessage) and message.tool_call_id == call["id"]:
                answers += 1
                if isinstance(result, Command):
                    message.name = tool
    if answers != 1 if isinstance(output, list) else not answers and _must_answer(output, shape):
        raise ValueError(
            f"Tool {tool!r} returned {answers} ToolMessages for its call, and must return one. "
            f"Return Command(update={{{shape.key!r}: [ToolMessage('Done', tool_call_id=...)]}}), "
            "with the id from a `runtime: ToolRuntime` parameter."
        )


def _check_shape(command: Command[Any], tool: str, shape: Shape) -> None:
    if isinstance(command.update, dict if shape.is_list else list):
        state = "a list of messages" if shape.is_list else f"a dict with the key {shape.key!r}"
        raise ValueError(
            f"Tool {tool!r} returned a Command whose update is a {type(command.update).__name__}. "
            f"The ToolNode was given {state}, so the update must be one too."
        )


def _must_answer(result: Result, shape: Shape) -> bool:
    if (
        isinstance(result, ToolMessage)
        or result.graph
        or not isinstance(result.update, dict | list)
    ):
        return False
    written = shape.messages_in(result)
    return not any(isinstance(m, RemoveMessage) and m.id == REMOVE_ALL_MESSAGES for m in written)


def combine(results: list[Result], shape: Shape) -> Any:
    if not any(isinstance(result, Command) for result in results):
        return shape.update(results)
    outputs = [r if isinstance(r, Command) else shape.update([r]) for r in results]
    return outputs + _left_behind(results, shape)


def _left_behind(results: list[Result], shape: Shape) -> list[Command[Any]]:
    """Return commands that take the other tools' results to the parent graph, beside a handoff.

    A handoff copies the model's message to the parent, with all of its tool calls. Without their
    answers, the next model would refuse that history.
    """
    leaving = [r for r in results if isinstance(r, Command) and r.graph == Command.PARENT]
    carried = [message for command in leaving for message in shape.messages_in(command)]
    asked = {call["id"] for m in carried if isinstance(m, AIMessage) for call in m.tool_calls}
    asked -= {message.tool_call_id for message in carried if isinstance(message, ToolMessage)}
    return [
        Command(graph=Command.PARENT, update=shape.update([result]))
        if isinstance(result, ToolMessage)
        else replace(result, graph=Command.PARENT, goto=())
        for result in results
        if any(getattr(m, "tool_call_id", None) in asked for m in shape.messages_in(result))
    ]
