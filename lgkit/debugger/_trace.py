"""Arrange the spans of one branch as a tree: the *trace*."""

from collections.abc import Iterator
from typing import NamedTuple

from lgkit._text import suggest
from lgkit.debugger._log import Address, Log
from lgkit.debugger._span import Span
from lgkit.debugger._tree import TreeNode

_MOST_SUGGESTED = 12


class TraceRow(NamedTuple):
    """A span in its place.

    Attributes:
        span: The call.
        parent: The row that contains it.
        entry: The entry that its step made, or None if that step is unfinished.
        address: The task that made the call, as the graph that is shown sees it.
        agent: The name of the nearest agent that contains it.
        depth: How many rows contain it.
    """

    span: Span
    parent: "TraceRow | None"
    entry: TreeNode | None
    address: Address
    agent: str | None
    depth: int

    @property
    def checkpoint(self) -> int | None:
        return self.entry.number if self.entry else None

    @property
    def node(self) -> str:
        return self.address[0][0]

    def way_down(self) -> list["TraceRow"]:
        """Return the rows that contain it, outermost first, and then itself."""
        return [*self.parent.way_down(), self] if self.parent else [self]


def rows_of(entry: TreeNode | None, log: Log) -> list[TraceRow]:
    """Return the calls of one step: a parent, and then its children by start."""
    spans = [record for record in log.spans[:] if not record[1].is_left]
    known = {span.id for _, span in log.spans[:]}  # What a call that was left contains is left too.
    children: dict[str | None, list[tuple[Address, Span]]] = {}
    for record in sorted(spans, key=lambda record: record[1].start or 0.0):
        parent = record[1].parent
        children.setdefault(parent if parent in known else None, []).append(record)

    def below(parent: TraceRow | None) -> Iterator[TraceRow]:
        for address, span in children.get(parent.span.id if parent else None, ()):
            yield (row := _row_under(parent, entry, address, span))
            if span.id in children:
                yield from below(row)

    return list(below(None)) if spans else []


def _row_under(
    parent: TraceRow | None, entry: TreeNode | None, address: Address, span: Span
) -> TraceRow:
    if parent is None:
        return TraceRow(span, None, entry, address, None, 0)
    agent = parent.span.name if parent.span.kind == "agent" else parent.agent
    return TraceRow(span, parent, entry, address, agent, parent.depth + 1)


def row_of(entry: TreeNode | None, log: Log, id: str) -> TraceRow | None:
    """Return one of the rows of `rows_of`, if it is there, without arranging the others."""
    by_id = {record[1].id: record for record in log.spans[:]}

    def row(address: Address, span: Span) -> TraceRow | None:
        if span.is_left:
            return None
        if span.parent not in by_id:
            return _row_under(None, entry, address, span)
        parent = row(*by_id[span.parent])
        return parent and _row_under(parent, entry, address, span)

    return row(*by_id[id]) if id in by_id else None


def no_such_call(id: object, trace: list[TraceRow]) -> ValueError:
    ids = [row.span.id for row in trace[-_MOST_SUGGESTED:]]
    return ValueError(
        f"There is no call {id!r}. A call's id is in the index of trace(). {suggest(id, ids)}"
    )
