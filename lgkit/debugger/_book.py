"""The messages of a tree's model calls, each held once however many prompts repeat it."""

import threading
from collections.abc import Hashable
from typing import Any

from lgkit.debugger._equality import copied


class CallBook:
    def __init__(self, *, reuse: bool) -> None:
        self.reuse = reuse
        self.messages: list[Any] = []
        self.replies: dict[str, list[Any]] = {}
        """By the key of the request."""
        self._numbers: dict[Hashable, int] = {}
        self._lock = threading.Lock()

    def number(self, message: Any) -> int:
        content = message.content if isinstance(message.content, str) else repr(message.content)
        calls = vars(message).get("tool_calls") or vars(message).get("tool_call_id")
        key = message.type, message.id, message.name, content, calls and repr(calls)
        with self._lock:
            number = self._numbers.setdefault(key, len(self.messages))
            if number == len(self.messages):
                self.messages.append(copied(message))
        return number

    def kept(self, message: Any) -> Any:
        return self.messages[self.number(message)]

    def remember(self, request: str, replies: list[Any]) -> None:
        self.replies[request] = [self.kept(reply) for reply in replies]
