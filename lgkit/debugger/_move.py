"""What a move returns."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from lgkit._text import preview, visible
from lgkit.debugger import _tables
from lgkit.debugger._changes.diff import Change
from lgkit.debugger._cursor import Cursor
from lgkit.debugger._tables import as_html, as_text

if TYPE_CHECKING:
    from pandas import DataFrame

_ROWS_SHOWN = 20
_NAMES_SHOWN = 8
_CELL_WIDTH = 60


class Move:
    """What a move such as `step` or `fork` returns. It displays as one line and a table of changes.

    The debugger makes these. There is no need to make one yourself.

    Args:
        nodes: The nodes of the steps taken, in order.
        end: Where the cursor is after the move.
        line: The line to display.
        changes: Returns the rows of `diff`, when they are first needed.

    Attributes:
        nodes: The nodes of the steps taken, replayed or run, in order.
        status: `"paused"`, `"interrupted"`, `"failed"` or `"done"`, as the move left it.
        diff: A DataFrame of what differs between where the cursor was and where it is.
    """

    nodes: tuple[str, ...]
    status: str

    def __init__(
        self,
        nodes: tuple[str, ...],
        end: Cursor,
        line: str,
        changes: Callable[[], list[Change]],
    ) -> None:
        self.nodes, self.status = nodes, end.status
        self._line, self._changes = line, changes

    @cached_property
    def diff(self) -> "DataFrame":
        """What differs between where the cursor was and where it is."""
        return _tables.diff(self._changes())

    @cached_property
    def _rows(self) -> list[tuple[str, ...]]:
        changes = self._changes()
        rows: list[tuple[str, ...]] = [
            (
                visible(row.path),
                row.change,
                "" if row.change == "added" else preview(row.before, _CELL_WIDTH),
                "" if row.change == "removed" else preview(row.after, _CELL_WIDTH),
                visible(row.node or ""),
            )
            for row in changes[:_ROWS_SHOWN]
        ]
        if len(changes) > _ROWS_SHOWN:
            rows.append((f"and {len(changes) - _ROWS_SHOWN:,} more", "", "", "", ""))
        return [_tables.DIFF_COLUMNS, *rows] if rows else []

    def __repr__(self) -> str:
        return as_text(self._line, self._rows)

    def _repr_html_(self) -> str:
        return as_html(self._line, self._rows)


def summary(
    cursor: Cursor,
    breadcrumb: tuple[str, ...],
    replayed: tuple[str, ...] = (),
    ran: tuple[str, ...] = (),
) -> str:
    """Return a line such as `Paused at #2 on main · ran: add · next: double`."""
    place = f"#{cursor.entry.number} on {cursor.branch.name}"
    if breadcrumb:
        place += f" in {' › '.join(breadcrumb)}"
    parts = [f"{cursor.status.capitalize()} at {place}"]
    if replayed:
        # A step that has asked or failed may have run just now, though it made no entry.
        note = " (not run again)" if cursor.attempt else " (from the record, nothing ran)"
        parts.append(f"replayed: {_names(replayed)}{'' if ran else note}")
    for label, nodes in (("ran", ran), ("next", cursor.next)):
        if nodes:
            parts.append(f"{label}: {_names(nodes)}")
    if cursor.attempt and cursor.attempt.headline:
        parts.append(cursor.attempt.headline[:300])
    elif questions := cursor.questions:
        more = f" and {len(questions) - 1} more" if len(questions) > 1 else ""
        parts.append(f"asks: {preview(questions[0].interrupt.value)}{more}")
    return visible(" · ".join(parts))


def _names(nodes: tuple[str, ...]) -> str:
    if len(nodes) <= _NAMES_SHOWN:
        return ", ".join(nodes)
    return f"{', '.join(nodes[: _NAMES_SHOWN - 2])}, … {nodes[-1]} ({len(nodes)} in all)"
