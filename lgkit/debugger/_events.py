"""How a debugger tells its views that something has happened."""

import logging
from collections.abc import Callable
from typing import Literal, NamedTuple


class Event(NamedTuple):
    kind: Literal["changed", "task", "token", "progress", "error"]
    node: str = ""
    text: str = ""
    message_id: str = ""
    done: int = 0
    total: int = 0
    error: BaseException | None = None


CHANGED = Event("changed")


class Listeners:
    def __init__(self) -> None:
        self._listeners: dict[object, Callable[[Event], object]] = {}

    def __bool__(self) -> bool:
        return bool(self._listeners)

    def add(self, listener: Callable[[Event], object]) -> Callable[[], object]:
        key = object()
        self._listeners[key] = listener
        return lambda: self._listeners.pop(key, None)

    def tell(self, event: Event) -> None:
        for listener in list(self._listeners.values()):
            try:
                listener(event)
            except Exception:
                # A broken view must not fail the node that happened to be printing.
                logging.getLogger("lgkit").exception("A view of the debugger failed.")
