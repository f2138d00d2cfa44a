"""A state that holds a conversation: `MessagesState`, and its reducer `add_messages`.

LangChain's message classes, such as `RemoveMessage`, can be imported from here too. Importing this
module does not load LangChain; using a message does.
"""

import warnings
from typing import TYPE_CHECKING, Annotated, Any

# Before Python 3.12, Pydantic refuses typing.TypedDict, and it validates a tool's injected state.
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
        """Stands in for LangChain's `AnyMessage`, which is imported only if Pydantic needs it."""

        @classmethod
        def __get_pydantic_core_schema__(cls, source, handler):
            return handler.generate_schema(_messages._langchain().AnyMessage)


class MessagesState(TypedDict):
    """A state with one key, `messages`. Subclass it to add more.

    Attributes:
        messages: The conversation. A message that a node returns is appended, or replaces the one
            that has the same id: see `add_messages`.
    """

    messages: Annotated[list[_AnyMessage], add_messages]


class MessageGraph(StateGraph):
    """Deprecated: a graph whose whole state is a list of messages."""

    def __init__(self) -> None:
        message = "MessageGraph is deprecated. Use StateGraph(MessagesState) instead."
        warnings.warn(message, DeprecationWarning, stacklevel=2)
        super().__init__(Annotated[list[Any], add_messages])


def push_message(message: Any, *, state_key: str | None = "messages") -> Any:
    """From inside a node, send a message to `stream_mode="messages"` at once.

    Args:
        message: A message, which must have an `id`.
        state_key: The state key that the message is also written to when the node returns. None
            leaves the state alone.

    Returns:
        The message, as a LangChain message object.
    """
    from langchain_core.messages import convert_to_messages

    from lgkit._context import require_task

    scope: Any = require_task("push_message")
    message = convert_to_messages([message])[0]
    if message.id is None:
        raise ValueError("Message ID is required: give push_message a message with an id.")
    scope.task.push_message(message, state_key)
    return message


__getattr__ = _aliases(__name__, {"langchain_core.messages": _FROM_LANGCHAIN})
