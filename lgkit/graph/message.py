"""A state that holds a conversation."""

import warnings
from typing import TYPE_CHECKING, Annotated, Any

# Before Python 3.12, Pydantic validates a tool's injected state only with this one.
from typing_extensions import TypedDict

from lgkit._aliases import aliases as _aliases
from lgkit._engine import messages as _messages
from lgkit._engine.messages import REMOVE_ALL_MESSAGES, add_messages
from lgkit.graph._builder import StateGraph

__all__ = [
    "REMOVE_ALL_MESSAGES",
    "MessageGraph",
    "Messages",
    "MessagesState",
    "add_messages",
    "input_message_id",
    "push_message",
]

Messages = Any
"""What `add_messages` takes: one message or a list, in any form."""

_FROM_LANGCHAIN = (
    *("AnyMessage", "BaseMessage", "BaseMessageChunk", "MessageLikeRepresentation"),
    *("RemoveMessage", "convert_to_messages", "message_chunk_to_message"),
)

input_message_id = _messages.input_message_id


if TYPE_CHECKING:
    _AnyMessage = Any
else:

    class _AnyMessage:
        """Is LangChain's `AnyMessage` to Pydantic, and loads LangChain only when Pydantic asks."""

        @classmethod
        def __get_pydantic_core_schema__(cls, source, handler):
            return handler.generate_schema(_messages._langchain().AnyMessage)


class MessagesState(TypedDict):
    messages: Annotated[list[_AnyMessage], add_messages]


class MessageGraph(StateGraph):
    """Deprecated: a graph whose whole state is a list of messages."""

    def __init__(self) -> None:
        message = "MessageGraph is deprecated. Use StateGraph(MessagesState) instead."
        warnings.warn(message, DeprecationWarning, stacklevel=2)
        super().__init__(Annotated[list[Any], add_messages])


def push_message(message: Any, *, state_key: str | None = "messages") -> Any:
    """Send a message to the `messages` stream now, and write it to `state_key` afterwards."""
    from langchain_core.messages import convert_to_messages

    from lgkit._context import require_task

    scope: Any = require_task("push_message")
    message = convert_to_messages([message])[0]
    if message.id is None:
        raise ValueError("Message ID is required: give push_message a message with an id.")
    if scope.task.tap:
        scope.task.tap.send(message, scope.config["metadata"], unless_seen=False)
    if state_key:
        scope.task.pushed += ((state_key, message),)
    return message


__getattr__ = _aliases(__name__, {"langchain_core.messages": _FROM_LANGCHAIN})
