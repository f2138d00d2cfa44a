"""The field for a chat's next turn."""

from typing import Any

from lgkit._introspect import is_message
from lgkit.debugger._view import View
from lgkit.widgets._literals import LONGEST
from lgkit.widgets._tabs import chat_in


def takes_a_turn(view: View) -> bool:
    """Tell whether a chat has ended its turn here, so that the user may say the next thing."""
    is_over = view.can_run and not view.breadcrumb and not view.next
    return is_over and chat_in(view.values())[0] is not None


def next_turn(view: View, at: int, text: str) -> dict[Any, Any]:
    """Return the input that adds `text` to the chat, in the form that its messages have."""
    if view.at != at or not takes_a_turn(view):
        raise ValueError("The debugger has moved since that was typed, so nothing was sent.")
    text = text.replace("\r\n", "\n").strip()
    if not text:
        raise ValueError("Type a message.")
    if len(text) > LONGEST:
        raise ValueError(f"A field takes {LONGEST:,} characters at most. Call send() from Python.")
    key, chat = chat_in(view.values())
    message: Any = ("user", text)
    if is_message(chat[-1]):
        from langchain_core.messages import HumanMessage

        message = HumanMessage(text)
    elif isinstance(chat[-1], dict):
        message = {"role": "user", "content": text}
    elif isinstance(chat[-1], str):
        message = text
    return {key: [message] if view.has_reducer(key) else [*chat, message]}
