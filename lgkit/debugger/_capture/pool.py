"""The messages of a debugger's model calls, each held once however many prompts repeat it.

Every prompt of a chat repeats the one before. Held apart, they would grow as the square of its
length, in memory and in the stored notes.
"""

import threading
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

from lgkit._introspect import is_message
from lgkit._text import preview
from lgkit.debugger._changes.diff import SCALARS, copied
from lgkit.types import Command

_DEEPEST = 30


class MessagePool:
    """Numbers distinct messages.

    Attributes:
        messages: Private copies, by number. It only grows.
    """

    def __init__(self) -> None:
        self.messages: list[Any] = []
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

    def held(self, value: Any, *, whole: bool = True, depth: int = 0) -> Any:
        """Return a copy of any value, with the pool's own messages in it.

        Unless it is to be `whole`, an object such as an array is kept only as its text. That is
        for a graph's state, which each call would copy again, and which its checkpoints have.
        """
        if type(value) in SCALARS:
            return value
        if is_message(value):
            kept, artifact = self.kept(value), getattr(value, "artifact", None)
            # Messages that differ only in their artifacts have one number.
            is_own = whole and not depth and artifact is not getattr(kept, "artifact", None)
            return kept.model_copy(update={"artifact": copied(artifact)}) if is_own else kept
        if depth < _DEEPEST:
            hold = partial(self.held, whole=whole, depth=depth + 1)
            if isinstance(value, dict):
                return {key: hold(item) for key, item in value.items()}
            if type(value) in (list, tuple):
                return type(value)(map(hold, value))
            if isinstance(value, Command) and isinstance(value.update, dict):
                return replace(value, update=hold(value.update))
        return copied(value) if whole else preview(value)
