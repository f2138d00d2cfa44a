"""How the panel words a status, a checkpoint and a piece of text."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence, Sized
from typing import Any

from lgkit._text import preview, short_name, visible
from lgkit.debugger._view import TreeNode, View
from lgkit.widgets._json import Json, record
from lgkit.widgets._middleware import changed_nothing

_MOST_NAMES = 5
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def line(text: object, limit: int = 80) -> str:
    """Return text as one line of `limit` characters at most, with control characters shown."""
    text = str(text)
    return visible(text if len(text) <= limit else text[: limit - 1] + "…")


def block(text: str, limit: int, *, keep_end: bool = False) -> str:
    """Return `text` with its line breaks, and say how much of it was left out."""
    cut = len(text) - limit
    if cut > 0 and keep_end:
        text = f"… {cut:,} earlier characters\n{text[-limit:]}"
    elif cut > 0:
        text = f"{text[:limit]}\n… {cut:,} more characters"
    return "\n".join(visible(row.expandtabs(4)) for row in _COLOUR_CODE.sub("", text).splitlines())


def prose(value: Any, limit: int) -> str:
    """Return text as it is, and any other value as its preview."""
    return block(value, limit) if isinstance(value, str) else preview(value, limit)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def the_rest(items: Sized, shown: int, noun: str) -> list[str]:
    """Return a line that counts the items past the first `shown`, if there are any."""
    return [f"… {counted(len(items) - shown, f'more {noun}')}"] if len(items) > shown else []


def names(nodes: Iterable[object], *, whole: bool = False) -> str:
    """Return a short list of nodes, such as `plan, search ×3`. `whole` is for a tooltip."""
    counts = Counter(node if whole else short_name(str(node)) for node in nodes)
    shown = [
        line(name) + (f" ×{n}" if n > 1 else "") for name, n in counts.most_common(_MOST_NAMES)
    ]
    more = len(counts) - len(shown)
    return ", ".join(shown) + (f" and {more} more" if more else "")


def duration(seconds: float) -> str:
    return f"{seconds:,.1f} s" if seconds >= 0.1 else f"{max(seconds * 1000, 1):.0f} ms"


def failure(error: BaseException) -> str:
    try:
        message = line(str(error), 200)
    except Exception:
        message = ""
    return type(error).__name__ + (f": {message}" if message else "")


def status(view: View, totals: list[str]) -> Json:
    """Return the status line: its kind, headline and details, and any names that were shortened."""
    if view.pausing:
        details = [f"waiting for {names(view.running or view.next)} to finish"]
    elif view.status == "running":
        details = [names(view.running or view.next)]
    elif view.status == "interrupted" and view.approvals:
        details = [f"waiting for approval: {names(each.tool for each in view.approvals)}"]
    elif view.status == "interrupted":
        details = [f"waiting for an answer: {names(view.standing.asking)}"]
    elif view.status == "failed":
        error = failure(view.error) if view.error else line(view.failure, 200)
        details = [names(view.standing.failed), error]
    else:
        details = [f"next: {names(view.next)}" if view.next else ""]
    details += totals
    headline = f"{'Pausing' if view.pausing else view.status.capitalize()} at #{view.at}"
    details = [detail for detail in details if detail]
    return record(kind=view.status, headline=headline, details=details, full=unshortened(view.next))


def unshortened(nodes: Sequence[str], shown: str | None = None) -> str | None:
    """Return the nodes' own names for a tooltip, unless what is shown has them already."""
    whole = names(nodes, whole=True)
    return None if whole in (names(nodes) if shown is None else shown) else whole


def remedy(view: View) -> str:
    """Return what to do about a failed step."""
    if not view.can_run:
        return ""
    mend = "Redefine the function" if view.reloads else "Pass a mended graph to use()"
    if any(asked.failed for asked in view.questions):
        return (
            "Nothing is lost. It failed after an answer, so give another below. "
            f"If the code is at fault, {mend.lower()}, then press Step."
        )
    return f"Nothing is lost. {mend}, then press Step: only what failed runs again."


def caption(view: View, entry: TreeNode) -> str:
    """Return a checkpoint's label on the timeline. An agent's `tools` is named by its calls."""
    if entry.kind == "edit":
        return f"edit: {names(entry.edited)}" if entry.edited else "edit"
    if entry.kind == "input":
        return "input"
    rows = view.trace_of(entry) if set(entry.nodes) == {"tools"} else []
    tools = [row.span.name for row in rows if row.depth == 0 and row.span.kind == "tool"]
    label = names(tools or view.tools_asked(entry) or entry.nodes) + (" ?" if entry.asked else "")
    if entry.next:
        return label
    return "done" if changed_nothing(view, entry) else f"{label} · done"
