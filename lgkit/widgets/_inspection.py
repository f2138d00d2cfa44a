"""The call that is open in the inspector, and the replies that asking again has brought.

Requests are sent on a thread of their own. They are no moves, so the debugger stays free.
"""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from lgkit.debugger._view import Remote, Span, TraceRow, View
from lgkit.widgets import _inspector
from lgkit.widgets._json import Json, record
from lgkit.widgets._words import counted, duration

_MOST_TRIES = 20
_MOST_AT_ONCE = 10


@dataclass
class _Tries:
    """What one call has been answered so far.

    Attributes:
        replies: In the order of their coming. A reply's number is its index.
        rows: By that number, the row of each.
        awaited: Stands for the requests under way, if there are any. Without it they are dropped.
        left: How many of those have no reply yet.
    """

    replies: list[Span] = field(default_factory=list)
    rows: Json = field(default_factory=dict)
    awaited: object = None
    left: int = 0


class Inspection:
    """Carries out the inspector's actions, but for a fork, which is a move.

    Args:
        remote: The debugger's.
        repaint: Called on any thread when a reply has come.
    """

    def __init__(self, remote: Remote, repaint: Callable[[], object]) -> None:
        self._remote, self._repaint = remote, repaint
        self._row: TraceRow | None = None
        self._tree_id = ""
        self._listed = _inspector.PAGE
        self._worded: tuple[object, Json] = None, {}
        self._tries: dict[str, _Tries] = {}
        self._lock = threading.Lock()

    def open(self, id: str | None) -> None:
        """Show a call, or with None close the inspector. Requests under way go on."""
        view = self._remote.view()
        self._row, self._tree_id = None if id is None else view.row(id), view.tree_id
        self._listed = _inspector.PAGE

    def list_earlier(self) -> None:
        self._listed += _inspector.PAGE

    def describe(self, view: View) -> Json | None:
        """Return the inspector. It closes on the way into an agent that its call is no part of."""
        if (row := self._row) and view.tree_id != self._tree_id:
            try:
                self._row, self._tree_id = view.row(row.span.id), view.tree_id
            except ValueError:
                self._row = None
        if (row := self._row) is None:
            return None
        key = row.span, self._tree_id, row.span.status, row.span.is_caught, self._listed
        if self._worded[0] != key:
            self._worded = key, _inspector.described(row, self._listed)
        with self._lock:
            tries = self._tries.get(row.span.id) or _Tries()
            rows = dict(list(tries.rows.items())[-_MOST_TRIES:])
            if tries.awaited:
                more = f" {tries.left - 1} more will follow." if tries.left > 1 else ""
                rows[len(tries.replies)] = {"text": "", "note": f"Waiting for the model…{more}"}
            return self._worded[1] | {"tries": rows, "asking": bool(tries.awaited)}

    def ask(self, id: str, edits: dict[str, str], n: int) -> None:
        """Start asking `n` times, with the texts of some messages replaced."""
        tries = self._tries.setdefault(id, _Tries())
        if tries.awaited:
            raise ValueError("The model is still being asked. Wait for it, or press Stop asking.")
        n = min(n, _MOST_AT_ONCE)
        messages = _inspector.edited_prompt(self._span(id), edits) if edits else None
        replies = self._remote.retry(id, messages=messages, n=n)
        tries.awaited, tries.left = (token := object()), n
        arguments = replies, tries, token, bool(edits)
        threading.Thread(target=self._gather, args=arguments, name="lgkit-ask", daemon=True).start()

    def _gather(self, replies: Iterator[Span], tries: _Tries, token: object, edited: bool) -> None:
        while tries.awaited is token:
            reply = next(replies)  # A request that fails is a reply too.
            with self._lock:
                if tries.awaited is token:
                    tries.rows[len(tries.replies)] = _row(reply, len(tries.replies), edited)
                    tries.replies.append(reply)
                    tries.left -= 1
                    tries.awaited = token if tries.left else None
            self._repaint()

    def stop(self, id: str | None = None) -> None:
        """Send no more requests for a call, or for any, and drop the reply that is awaited."""
        with self._lock:
            for each, tries in self._tries.items():
                if id in (None, each):
                    tries.awaited = None

    def result(self, action: Json) -> Any:
        """Return what a fork's action gives its call: a reply by its number, or what was typed."""
        if "reply" in action:
            return self._tries[action["id"]].replies[action["reply"]].result
        return _inspector.typed_result(self._span(action["id"]), action["text"])

    def _span(self, id: str) -> Span:
        row = self._row
        return (row if row and row.span.id == id else self._remote.view().row(id)).span


def _row(reply: Span, number: int, edited: bool) -> Json:
    tokens = reply.usage.get("total")
    notes = [
        "edited prompt" if edited else "same prompt",
        reply.seconds is not None and duration(reply.seconds),
        tokens and counted(tokens, "token"),
    ]
    return record(
        number=number,
        note=" · ".join(note for note in notes if isinstance(note, str)),
        usable=reply.status == "done",
        **_inspector.outcome(reply),
    )
