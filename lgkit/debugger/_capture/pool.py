"""The messages of a debugger's model calls, each held once however many prompts repeat it.

Every prompt of a chat repeats the one before. Held apart, they would grow as the square of its
length, in memory and in the stored notes.
"""

import threading
from collections.abc import Hashable
from typing import Any

from lgkit.debugger._capture.ledger import Replies
from lgkit.debugger._changes.diff import copied


class MessagePool:
    """Numbers distinct messages, and remembers the replies to each request.

    Attributes:
        reuse: Whether a repeated request is answered from `record`.
        messages: Private copies, by number. It only grows.
        record: The replies, and which tasks got them.
    """

    def __init__(self, *, reuse: bool) -> None:
        self.reuse = reuse
        self.messages: list[Any] = []
        self.record = Replies()
        self._numbers: dict[Hashable, int] = {}
        self._lock = threading.Lock()

    def number(self, message: Any) -> int:
        """Return a message's number, and add a copy of it if it is new."""
        content = message.content if isinstance(message.content, str) else repr(message.content)
        calls = vars(message).get("tool_calls") or vars(message).get("tool_call_id")
        key = message.type, message.id, message.name, content, calls and repr(calls)
        with self._lock:
            number = self._numbers.setdefault(key, len(self.messages))
            if number == len(self.messages):
                self.messages.append(copied(message))
        return number

    def kept(self, message: Any) -> Any:
        """Return the pool's own copy of a message."""
        return self.messages[self.number(message)]
