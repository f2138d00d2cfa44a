"""Tell the views that something has happened."""

import logging
from collections.abc import Callable
from typing import Literal, NamedTuple


class Event(NamedTuple):
    """Something that a view may want to show.

    Attributes:
        kind: `changed` for the tree, the cursor, the status or the breakpoints. `task` when a task
            starts, prints or ends. `token` for a piece of a model's reply. `progress` in a sweep.
            `error` when a move that a click started has raised.
        node: For `task` and `token`, the node of the root graph.
        text: The token, or the name of the branch that a sweep is starting.
        message_id: The reply that a token belongs to.
        done: How many of a sweep's runs have ended.
        total: How many runs it has.
        error: What the move raised.
        ended: For `changed`, the move that a click started, if it is now over and the lock is free.
    """

    kind: Literal["changed", "task", "token", "progress", "error"]
    node: str = ""
    text: str = ""
    message_id: str = ""
    done: int = 0
    total: int = 0
    error: BaseException | None = None
    ended: Callable[[], object] | None = None


CHANGED = Event("changed")


class Listeners:
    """The functions to call with each event, on whichever thread it happens."""

    def __init__(self) -> None:
        self._listeners: dict[object, Callable[[Event], object]] = {}

    def __bool__(self) -> bool:
        return bool(self._listeners)

    def add(self, listener: Callable[[Event], object]) -> Callable[[], object]:
        """Add a listener. Return the function that removes it."""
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
