"""The debugger's answers as plain DataFrames.

Cells hold whole values, as copies that the reader may change. pandas is imported only when a table
is asked for. The columns are described on the methods of `Debugger`.
"""

import copy
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

from lgkit._introspect import fields, is_message
from lgkit._text import html_block, preview, visible
from lgkit.debugger._changes.diff import SCALARS, Change, copied
from lgkit.debugger._changes.paths import ABSENT, Keys, find, missing
from lgkit.debugger._cursor import Cursor, GraphCursor
from lgkit.debugger._prices import cost_of
from lgkit.debugger._span import Span
from lgkit.debugger._trace import TraceRow
from lgkit.debugger._tree import TreeNode

if TYPE_CHECKING:
    from pandas import DataFrame

_CELL_WIDTH = 80
_UNPAID = {"input": 0, "cached": 0, "output": 0}
"""What a reply that came from the record counts."""
DIFF_COLUMNS = ("path", "change", "before", "after", "node")


def table(
    rows: Iterable[Sequence[Any]],
    columns: Sequence[Any],
    index: Any = None,
    index_name: str | None = None,
) -> "DataFrame":
    """Return a DataFrame with a copy of each value in its cell, just as it is."""
    import numpy
    import pandas

    rows = list(rows)
    # Filled cell by cell, or pandas would unpack lists and turn None into NaN.
    cells = numpy.empty((len(rows), len(columns)), dtype=object)
    for i, row in enumerate(rows):
        for j, value in enumerate(row):
            cells[i, j] = copied(value)
    frame = pandas.DataFrame(cells, index=index, columns=list(columns), dtype=object)
    frame.index.name = index_name
    return with_previews(frame)


def with_previews(frame: "DataFrame") -> "DataFrame":
    # Set on the object, so that the frame stays a plain DataFrame.
    object.__setattr__(frame, "_repr_html_", lambda: _html(frame))
    return frame


def _html(frame: "DataFrame") -> str | None:
    """Return the table with a preview of each value.

    pandas itself would show a message as its `str`, and would fail on a value whose `repr` fails.
    """
    import pandas

    shown = pandas.DataFrame(frame, dtype=object).map(_shown)
    with pandas.option_context("display.max_colwidth", _CELL_WIDTH + 1):
        html: str | None = shown._repr_html_()  # type: ignore[operator]
    return html and html_block(html)


def as_text(line: str, rows: Sequence[Sequence[str]]) -> str:
    """Return a line with a small table of text below it. The first row has the headings."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join([line, *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)])


def as_html(line: str, rows: Sequence[Sequence[str]]) -> str:
    """Like `as_text`, for a notebook."""
    lines = [
        "<tr>"
        + "".join(f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in row)
        + "</tr>"
        for index, row in enumerate(rows)
        for tag in ["td" if index else "th"]
    ]
    table = lines and (
        f'<table style="margin:4px 0;table-layout:auto"><thead>{lines[0]}</thead>'
        f"<tbody>{''.join(lines[1:])}</tbody></table>"
    )
    return html_block(f"<div>{escape(line)}</div>{table or ''}")


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return visible(value[:_CELL_WIDTH]) + ("…" if len(value) > _CELL_WIDTH else "")
    return f"{value:.6g}" if type(value) is float else preview(value, _CELL_WIDTH)


def trace(rows: Sequence[TraceRow]) -> "DataFrame":
    """Deep copies of every prompt would take seconds, so each message is copied once, and flat."""
    import pandas

    own: dict[int, Any] = {}

    def apart(value: Any) -> Any:
        if type(value) is list:
            return [own.get(id(item)) or apart(item) for item in value]
        if type(value) is dict:
            return {key: apart(item) for key, item in value.items()}
        if is_message(value):
            return own.get(id(value)) or own.setdefault(id(value), copy.copy(value))
        return value if type(value) in SCALARS else copied(value)

    spans = [row.span for row in rows]
    paid = [span.usage if span.source is None else _UNPAID if span.usage else {} for span in spans]
    columns: dict[str, tuple[list[Any], Any]] = {
        "parent": ([row.parent and row.parent.span.id for row in rows], object),
        "checkpoint": ([row.checkpoint for row in rows], "Int64"),
        "node": ([row.node for row in rows], object),
        "kind": ([span.kind for span in spans], object),
        "name": ([span.name for span in spans], object),
        "agent": ([row.agent for row in rows], object),
        "input": ([apart(span.input) for span in spans], object),
        "output": ([apart(span.output) for span in spans], object),
        "status": ([span.status for span in spans], object),
        "start": ([span.start for span in spans], float),
        "seconds": ([span.seconds for span in spans], float),
        **{f"{name}_tokens": ([usage.get(name) for usage in paid], "Int64") for name in _UNPAID},
        "cost": (list(map(cost_of, spans)), float),
        "reused": ([span.source is not None for span in spans], bool),
    }
    index = pandas.Index([span.id for span in spans], dtype=object, name="id")
    series = {
        name: pandas.Series(_cells(values) if kind is object else values, index, dtype=kind)
        for name, (values, kind) in columns.items()
    }
    return with_previews(pandas.DataFrame(series))


def retries(spans: Sequence[Span]) -> "DataFrame":
    import pandas

    columns: dict[str, tuple[Any, Any]] = {
        "output": (_cells([span.output for span in spans]), object),
        "status": ([span.status for span in spans], object),
        **{f"{name}_tokens": ([s.usage.get(name) for s in spans], "Int64") for name in _UNPAID},
        "cost": (list(map(cost_of, spans)), float),
        "seconds": ([span.seconds for span in spans], float),
    }
    series = {name: pandas.Series(values, dtype=kind) for name, (values, kind) in columns.items()}
    return with_previews(pandas.DataFrame(series))


def _cells(values: Sequence[Any]) -> Any:
    import numpy

    return numpy.fromiter(values, dtype=object, count=len(values))


def diff(changes: Iterable[Change]) -> "DataFrame":
    return table((change[: len(DIFF_COLUMNS)] for change in changes), DIFF_COLUMNS)


def history(level: GraphCursor) -> "DataFrame":
    rows = [
        (e.parent, e.branch, e.nodes, level.blame.changed_keys(e), e.next, e.seconds, e.tokens)
        for e in level.tree.entries[:]
    ]
    columns = ("parent", "branch", "nodes", "changed", "next", "seconds", "tokens")
    return table(rows, columns, index_name="checkpoint")


def blame(level: GraphCursor, end: TreeNode, path: Keys) -> "DataFrame":
    rows = [
        (entry.number, row.node, row.path, row.change, row.before, row.after)
        for entry in end.lineage()
        for row in level.blame.changes_under(entry, path)
    ]
    state = level.values(end)
    declared = len(path) == 1 and path[0] in level.unwritten(end)
    if not rows and not declared and find(state, path) is ABSENT:
        raise missing(state, path)
    return table(rows, ("checkpoint", "node", "path", "change", "before", "after"))


def compare(
    level: GraphCursor, one: TreeNode, other: TreeNode, labels: Sequence[Any]
) -> "DataFrame":
    changes, diverged_at = level.blame.compare(one, other)
    frame = table(((row.path, row.before, row.after) for row in changes), ("path", *labels))
    frame.attrs["diverged_at"] = diverged_at
    return frame


def sweep(level: GraphCursor, start: TreeNode, ends: Mapping[str, Cursor]) -> "DataFrame":
    own = ("status", "route", "tokens")
    states = [_named(level.values(end.entry)) for end in ends.values()]
    keys = list(dict.fromkeys(key for state in states for key in state))
    rows = []
    for end, state in zip(ends.values(), states, strict=True):
        steps = end.entry.lineage()[start.depth + 1 :]
        route = " → ".join(" + ".join(entry.nodes) for entry in steps if entry.nodes)
        tokens = sum(e.tokens for e in steps) + (end.attempt.log.tokens if end.attempt else 0)
        rows.append((end.status, route, tokens, *map(state.get, keys)))
    columns = (*own, *(f"state.{key}" if key in own else key for key in keys))
    return table(rows, columns, list(ends), "name")


def _named(state: Any) -> Mapping[Any, Any]:
    named = fields(state)
    return {"state": state} if named is None else named
