"""The Calls tab: the trace from `#0` to the cursor, as rows with bars.

A finished step's calls are summed up once, and a row is worded only when it is first shown. The
browser gets a *window* of the rows that are not folded away, and asks for another as it scrolls.
So a click costs about the same however many calls there are: see benchmarks/waterfall.py.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from lgkit._introspect import is_message
from lgkit._text import preview
from lgkit.debugger._view import Span, TraceRow, TreeNode, View, cost_of
from lgkit.widgets._json import Json, record
from lgkit.widgets._tabs import requests_of, speech_of, text_of
from lgkit.widgets._words import counted, duration, line

WINDOW = 100
_GIST = 160
_MOST_ARGUMENTS = 8
_SOURCES = {"stub": "stub", "fork": "given"}
_UNFINISHED = {"running": "running…", "interrupted": "? not finished"}


class Totals(NamedTuple):
    """What some steps took. `unpriced` counts the model calls whose price is not known."""

    seconds: float = 0.0
    tokens: int = 0
    dollars: float = 0.0
    unpriced: int = 0

    def plus(self, other: "Totals") -> "Totals":
        return Totals(*(a + b for a, b in zip(self, other, strict=True)))  # type: ignore[arg-type]

    def words(self) -> list[str]:
        """Return them for the status line, without what is unknown."""
        digits = 2 if self.dollars >= 1 else 3 if self.dollars >= 0.01 else 5
        price = f"{'at least ' if self.unpriced else ''}${max(self.dollars, 1e-5):,.{digits}f}"
        said = duration(self.seconds), counted(self.tokens, "token"), price
        return [text for text, amount in zip(said, self, strict=False) if amount]


@dataclass(eq=False)
class Line:
    """One call in the waterfall.

    Attributes:
        span: The call.
        depth: How many calls contain it.
        offset: What to add to its start, to count from `#0`.
        tokens: Its own, and those of all the calls within it.
        inside: How many calls are within it, at any depth. Their lines follow it.
    """

    span: Span
    depth: int
    offset: float
    tokens: int
    inside: int = 0

    @cached_property
    def row(self) -> Json:
        span = self.span
        return record(
            id=span.id,
            kind=span.kind,
            depth=self.depth,
            name=None if span.kind == "model" else line(span.name),
            gist=line(_gist(span, has_children=self.inside > 0), _GIST),
            status=None if span.status == "done" else span.status,
            reused=_why_not_made(span),
            inside=self.inside or None,
            start=None if span.start is None else round(self.offset + span.start, 5),
            seconds=None if span.seconds is None else round(span.seconds, 5),
            time=None if span.seconds is None else duration(span.seconds),
            tokens=self.tokens or None,
        )


class Step(NamedTuple):
    """The lines of one step, and the totals from `#0` to its end."""

    lines: list[Line]
    totals: Totals


class Waterfall:
    """Describes the trace of one view after another.

    Attributes:
        _steps: By the entry that each made. Those of a subgraph go when it is left.
        _begun: The unfinished step that was last described at each depth, and how far it had got.
        _folded: The ids of the calls whose children are hidden.
        _first: Where the window starts among the rows, or None to keep it at the end.
    """

    def __init__(self) -> None:
        self._steps: WeakKeyDictionary[TreeNode, Step] = WeakKeyDictionary()
        self._begun: dict[int, tuple[object, Step]] = {}
        self._folded: set[str] = set()
        self._first: int | None = None

    def fold(self, id: str) -> None:
        """Hide the calls within a call, or show them again."""
        self._folded ^= {id}

    def scroll(self, first: int | None) -> None:
        self._first = first

    def finished(self, view: View) -> Step:
        """Return the step that led to a view's checkpoint."""
        entry = view.entry
        if entry not in self._steps and entry.previous and entry.previous in self._steps:
            before = self._steps[entry.previous].totals
            self._steps[entry] = _step(view.trace_of(entry), entry.seconds, before)
        return self._steps.get(entry) or self._finished_steps(view)[-1]

    def unfinished(self, view: View) -> Step:
        """Return the step that has begun there. It is empty if none has."""
        before, depth = self.finished(view).totals, len(view.breadcrumb)
        key = before, view.unfinished_progress()
        if depth not in self._begun or self._begun[depth][0] != key:
            self._begun[depth] = key, _step(view.trace_of(None), None, before)
        return self._begun[depth][1]

    def _finished_steps(self, view: View) -> list[Step]:
        steps, before = [], Totals()
        for entry in view.entry.lineage():
            if (step := self._steps.get(entry)) is None:
                step = self._steps[entry] = _step(view.trace_of(entry), entry.seconds, before)
            steps.append(step)
            before = step.totals
        return steps

    def window(self, view: View, unfinished: Step) -> Json:
        """Return some rows by their index, how many rows there are, and how many calls."""
        lines = [each for step in (*self._finished_steps(view), unfinished) for each in step.lines]
        shown, index = [] if self._folded else lines, 0
        while self._folded and index < len(lines):
            shown.append(each := lines[index])
            index += 1 + (each.inside if each.span.id in self._folded else 0)
        last = max(len(shown) - WINDOW, 0)
        first = last if self._first is None else min(max(self._first, 0), last)
        rows = {
            index: each.row | {"folded": True} if each.span.id in self._folded else each.row
            for index, each in enumerate(shown[first : first + WINDOW], first)
        }
        return {"rows": rows, "length": len(shown), "count": len(lines)}


def _step(rows: list[TraceRow], seconds: float | None, before: Totals) -> Step:
    """Sum up a step. It lasts as long as its calls at least, also those that a fork has kept."""
    # In a subgraph, calls are on the clock of the outermost graph's step.
    began = min((row.span.start or 0.0 for row in rows), default=0.0)
    ended = max((row.span.end for row in rows), default=0.0)
    offset = before.seconds - (began if seconds is None or ended > seconds else 0.0)
    seconds = max(seconds or 0.0, ended - began)
    lines: dict[str, Line] = {}
    tokens, dollars, unpriced = 0, 0.0, 0
    for row in rows:
        span, own = row.span, 0
        if span.kind == "model" and span.source is None:
            tokens += (own := span.usage.get("total", 0))
            price = cost_of(span)
            dollars, unpriced = dollars + (price or 0.0), unpriced + (price is None and own > 0)
        lines[span.id] = Line(span, row.depth, offset, own)
    for row in reversed(rows):
        if row.parent:
            child, parent = lines[row.span.id], lines[row.parent.span.id]
            parent.tokens += child.tokens
            parent.inside += child.inside + 1
    return Step([*lines.values()], before.plus(Totals(seconds, tokens, dollars, unpriced)))


def _why_not_made(span: Span) -> str | None:
    if span.source:
        return _SOURCES.get(span.source, "reused")
    return "kept" if span.is_inherited else None


def _gist(span: Span, *, has_children: bool) -> str:
    """A tool that ran other calls is told by its arguments, since their rows have the outcome."""
    arguments = _arguments(span.input) if span.kind == "tool" and has_children else ""
    if span.status == "failed":
        return f"{line(arguments, 30)} {failure_of(span, _brief(span.output))}".lstrip()
    if arguments:
        return arguments
    return _UNFINISHED.get(span.status) or _brief(span.output)


def failure_of(span: Span, error: str) -> str:
    went_on = "failed, and the caller went on: " if span.is_caught else ""
    return f"✗ {went_on}{error}"


def _arguments(given: Any) -> str:
    values = islice(given.values(), _MOST_ARGUMENTS) if isinstance(given, Mapping) else [given]
    return " · ".join(map(_brief, values))


def last_said(value: Any) -> Any:
    """Return the last message of a state or of a `Command`. Any other value is itself."""
    state = getattr(value, "update", None) if type(value).__name__ == "Command" else value
    chat = state.get("messages") if isinstance(state, dict) else None
    return chat[-1] if isinstance(chat, list) and chat else value


def _brief(value: Any) -> str:
    value = last_said(value)
    if is_message(value) and (requests := requests_of(value)):
        return "→ " + ", ".join(requests)
    if speech := speech_of(value):
        value = speech[1] if isinstance(speech[1], str) else text_of(speech[1], 2 * _GIST)
    text = value[: 2 * _GIST] if isinstance(value, str) else preview(value, _GIST)
    return " ".join(text.split())
