"""What lgkit asks of a notebook's kernel, other than widgets."""

import asyncio
import gc
import threading
from collections.abc import Callable
from html import escape
from typing import Any
from uuid import uuid4

from lgkit._text import html_block
from lgkit.debugger._view import Event
from lgkit.widgets._words import line

_collection_due = threading.Event()


def publish(shell: Any, html: str, text: str, display_id: str, *, update: bool = False) -> None:
    """Show HTML under the running cell, or with `update` replace what has that `display_id`.

    `text` is its plain form. It should be the same every time, so that a test can compare a
    notebook's recorded outputs.
    """
    bundle = {"text/html": html, "text/plain": text}
    shell.display_pub.publish(bundle, {}, transient={"display_id": display_id}, update=update)


def running_cell(shell: Any) -> tuple[str | None, str | None]:
    """Return the id of the cell being run, if the front end sends one, and of this execution."""
    request = shell.get_parent()
    return request.get("metadata", {}).get("cellId"), request.get("header", {}).get("msg_id")


def forget_result(shell: Any, value: object) -> None:
    """Take a value out of IPython's record of results: `Out`, `_7`, `_` and the like.

    The user's own variables stay. If none holds the value, it is freed once the cell has ended.
    """
    results, automatic = shell.history_manager.output_hist, shell.user_ns_hidden
    for number in [number for number, result in results.items() if result is value]:
        del results[number]
    for name in [name for name, held in automatic.items() if held is value and name[0] == "_"]:
        del automatic[name]
        if shell.user_ns.get(name) is value:
            del shell.user_ns[name]
    for name in ("_", "__", "___"):
        if getattr(shell.displayhook, name) is value:
            setattr(shell.displayhook, name, "")
            shell.user_ns.setdefault(name, "")
    # A debugger's parts refer to each other, and Python's collector counts objects, not bytes.
    if loop := asyncio._get_running_loop():
        _collection_due.set()
        loop.call_soon(_collect)


def _collect() -> None:
    if _collection_due.is_set():  # Once, however many debuggers the cell had shown.
        _collection_due.clear()
        gc.collect()


def progress_bar(shell: Any) -> Callable[[Event], None]:
    """Return a listener that shows a sweep's progress under the running cell."""
    display_id, shown = uuid4().hex, False

    def listen(event: Event) -> None:
        nonlocal shown
        if event.kind == "progress":
            running = f" · {escape(line(event.text))}" if event.done < event.total else ""
            html = html_block(
                f'<progress value="{event.done}" '
                f'max="{event.total}" style="vertical-align:middle;accent-color:#2b63dc">'
                f"</progress> {event.done} of {event.total}{running}"
            )
            publish(shell, html, "<Sweep progress>", display_id, update=shown)
            shown = True

    return listen


class LineUnderCell:
    """A file for a progress bar to write to. Each write replaces one line under the cell."""

    def __init__(self, shell: Any) -> None:
        self._shell, self._display_id, self._shown = shell, uuid4().hex, False

    def write(self, text: str) -> None:
        html = f"<pre>{escape(text.strip())}</pre>" if text.strip() else "<div></div>"
        if text:
            publish(self._shell, html, "<Progress>", self._display_id, update=self._shown)
            self._shown = True

    def flush(self) -> None:
        """Nothing is held back."""
