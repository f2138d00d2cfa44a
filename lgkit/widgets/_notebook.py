"""Output for a notebook that needs no widget."""

from collections.abc import Callable
from html import escape
from typing import Any
from uuid import uuid4

from lgkit._text import html_block
from lgkit.debugger._view import Event
from lgkit.widgets._words import line


def publish(shell: Any, html: str, text: str, display_id: str, *, update: bool = False) -> None:
    """Show HTML under the running cell, or with `update` replace what has that `display_id`.

    `text` is its plain form. It should be the same every time, so that a test can compare a
    notebook's recorded outputs.
    """
    bundle = {"text/html": html, "text/plain": text}
    shell.display_pub.publish(bundle, {}, transient={"display_id": display_id}, update=update)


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
