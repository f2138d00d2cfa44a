"""The grid of a report: examples down the side, graphs across the top, and totals at the foot.

The same HTML serves the live grid and its saved view. A notebook that is not trusted keeps only
inline styles, so all that the saved view needs is inline, and `front/grid.css` adds the rest.
"""

from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple, TypeAlias

from lgkit._text import NO_MATH
from lgkit.widgets._saved_view import HIDE_DEAD_WIDGET
from lgkit.widgets._words import block, counted, duration, line

PAGE = 50
"""How many examples are shown at a time."""
_MOST_IN_TEXT = 20
_MOST_REPEATS = 100
_RULE = "1px solid rgba(127,139,163,0.4)"
_BOX = f"text-align:left;vertical-align:top;padding:5px 12px;border-bottom:{_RULE}"
_QUIET = "font-size:12px;font-weight:normal;opacity:0.75;overflow-wrap:anywhere"
_LOOKS = {
    "passed": ("✓", "rgba(34,180,85,0.15)"),
    "failed": ("✗", "rgba(255,77,66,0.17)"),
    "flaky": ("≈", "rgba(255,176,31,0.2)"),
}

Cell: TypeAlias = Mapping[int, Sequence[str]]
"""The runs of one example on one graph: by repeat, the reasons why that run does not pass."""


class Row(NamedTuple):
    """An example's name, a preview of its inputs, and a cell for each graph."""

    name: str
    inputs: str
    cells: Sequence[Cell]


class Total(NamedTuple):
    """All the runs of one graph. `tokens` and `cost` are None if any run's is unknown."""

    graph: str
    runs: int
    passed: int
    means: Mapping[str, float]
    tokens: int | None
    cost: float | None
    seconds: float


class Grid(NamedTuple):
    """What is shown of a report. `planned` is how many runs there would be without Ctrl-C."""

    rows: Sequence[Row]
    totals: Sequence[Total]
    planned: int


def first_to_open(cell: Cell) -> int:
    """Return the first repeat that failed, or else the first of all."""
    return min(cell, key=lambda repeat: (not cell[repeat], repeat))


def as_text(grid: Grid) -> str:
    """Return the counts and the failing cells, for a terminal or the message of a test."""
    failing = [
        f"  {line(row.name)} on {line(total.graph)}: {_count(cell)} passed. "
        f"Repeat {first_to_open(cell)}: {line(_joined(cell[first_to_open(cell)]), 300)}"
        for row in grid.rows
        for total, cell in zip(grid.totals, row.cells, strict=True)
        if any(cell.values())
    ]
    more = len(failing) - _MOST_IN_TEXT
    rest = [f"  and {more:,} more"] if more > 0 else []
    return "\n".join([" · ".join(_headline(grid)), *failing[:_MOST_IN_TEXT], *rest])


def saved_grid(grid: Grid, css_class: str) -> str:
    """Return the saved view. The live grid finds it by `css_class`, and hides it."""
    more = len(grid.rows) - PAGE
    rest = f"{more:,} more are not shown. " if more > 0 else ""
    return (
        f'<div class="{css_class} lgk-still {NO_MATH}" '
        f'style="border:{_RULE};border-radius:8px;font-size:13px;line-height:1.5">'
        f"{HIDE_DEAD_WIDGET}{_heading(grid)}"
        f'<div style="overflow-x:auto">{_table(grid, 0, live=False)}</div>'
        f'<div style="padding:6px 12px;{_QUIET}">'
        f"{rest}Saved view. Run the cell to open a run.</div></div>"
    )


def live_grid(grid: Grid, page: int) -> str:
    """Return one page. A button's `data-do` is the message that a click on it sends."""
    start, count, pager = page * PAGE, len(grid.rows), ""
    if count > PAGE:
        pager = (
            f'<div class="lgk-report-strip">{_turn("Previous", page - 1, start > 0)}'
            f"{_turn('Next', page + 1, start + PAGE < count)}"
            f"{start + 1:,}–{min(start + PAGE, count):,} of {count:,}, failing first</div>"
        )
    table = _table(grid, start, live=True)
    heading = _heading(grid, '<span class="lgk-report-hint">Click a cell to open its run</span>')
    return f'{heading}<div class="lgk-report-scroll">{table}</div>{pager}'


def opened_run(grid: Grid, place: tuple[int, int, int], trouble: str) -> str:
    """Return the strip above the panel: which run it shows, why that fails, and its repeats."""
    row, column, repeat = place
    cell = grid.rows[row].cells[column]
    first = max(list(cell).index(repeat) - _MOST_REPEATS // 2, 0)
    buttons = [
        f'<button type="button" class="lgk-button" data-do="open {row} {column} {each}" '
        f'aria-pressed="{str(each == repeat).lower()}" aria-label="Repeat {each}, {kind}" '
        f'style="background:{_LOOKS[kind][1]}">{_LOOKS[kind][0]} {each}</button>'
        for each in list(cell)[first : first + _MOST_REPEATS]
        for kind in ["failed" if cell[each] else "passed"]
    ]
    title = f"<b>{_text(grid.rows[row].name)}</b> on <b>{_text(grid.totals[column].graph)}</b>"
    picker = f"<span>Repeat</span>{''.join(buttons)}" if len(cell) > 1 else ""
    reasons = [trouble] if trouble else cell[repeat]
    faults = "".join(f"<pre>{escape(block(text, 2000))}</pre>" for text in reasons)
    return (
        f'<div class="lgk-report-strip" data-cell="open {row} {column}">'
        f"<span>{title}</span>{picker}{faults}</div>"
    )


def _headline(grid: Grid) -> list[str]:
    runs, passed = sum(t.runs for t in grid.totals), sum(t.passed for t in grid.totals)
    flaky = sum(_kind(cell) == "flaky" for row in grid.rows for cell in row.cells if cell)
    parts = [f"{passed:,} of {counted(runs, 'run')} passed", counted(len(grid.rows), "example")]
    parts += [f"{flaky:,} flaky"] if flaky else []
    stopped = f"Stopped after {runs:,} of {counted(grid.planned, 'run')}"
    return [stopped, *parts] if runs < grid.planned else parts


def _heading(grid: Grid, hint: str = "") -> str:
    first, *rest = _headline(grid)
    return (
        f'<div style="padding:8px 12px;border-bottom:{_RULE};'
        f'background-color:rgba(127,139,163,0.09)"><b>{first}</b> · {" · ".join(rest)}{hint}</div>'
    )


def _table(grid: Grid, start: int, *, live: bool) -> str:
    order = list(range(len(grid.rows)))
    if len(order) > PAGE:
        order.sort(key=lambda n: not any(any(cell.values()) for cell in grid.rows[n].cells))
    head = [_box("th", _text(name)) for name in ("Example", *(t.graph for t in grid.totals))]
    body = [
        [
            _box("th", _text(row.name) + _quiet(row.inputs)),
            *(_cell(cell, f"{n} {column}", live) for column, cell in enumerate(row.cells)),
        ]
        for n in order[start : start + PAGE]
        for row in [grid.rows[n]]
    ]
    foot = [_box("th", "Total"), *(_box("td", _total(total)) for total in grid.totals)]

    def rows(*all_boxes: list[str]) -> str:
        return "".join(
            f'<tr style="background-color:transparent">{"".join(boxes)}</tr>' for boxes in all_boxes
        )

    return (
        f'<table style="width:100%;min-width:{150 * len(head)}px;margin:0;table-layout:fixed;'
        f'border-spacing:0;font-size:13px"><thead>{rows(head)}</thead>'
        f"<tbody>{rows(*body)}</tbody><tfoot>{rows(foot)}</tfoot></table>"
    )


def _cell(cell: Cell, place: str, live: bool) -> str:
    if not cell:
        return _box("td", _quiet("not run"))
    kind, repeat = _kind(cell), first_to_open(cell)
    sign, tint = _LOOKS[kind]
    inner = f"<b>{sign} {_count(cell)}</b>{' flaky' if kind == 'flaky' else ''}"
    inner += _quiet(_joined(cell[repeat]))
    if live:
        inner = f'<button type="button" data-do="open {place} {repeat}">{inner}</button>'
    return _box("td", inner, f"background-color:{tint}")


def _total(total: Total) -> str:
    means = (f"{line(name, 30)} {mean:,.2f}" for name, mean in _rounded(total.means).items())
    tokens = "tokens unknown" if total.tokens is None else counted(total.tokens, "token")
    used = [tokens, _dollars(total.cost), duration(total.seconds)] if total.runs else []
    notes = _quiet(" · ".join(means), 300) + _quiet(" · ".join(used))
    return f"<b>{total.passed:,}/{total.runs:,}</b> passed{notes}"


def _rounded(means: Mapping[str, float]) -> dict[str, float]:
    """A mean that is short of 1 must not be shown as 1."""
    return {name: min(mean, 0.99) if mean < 1 else mean for name, mean in means.items()}


def _dollars(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return f"${cost:,.2f}" if cost >= 0.1 or not cost else f"${max(cost, 1e-4):.4f}"


def _kind(cell: Cell) -> str:
    return "failed" if all(cell.values()) else "flaky" if any(cell.values()) else "passed"


def _count(cell: Cell) -> str:
    return f"{sum(not faults for faults in cell.values())}/{len(cell)}"


def _turn(label: str, page: int, enabled: bool) -> str:
    action = f'data-do="page {page}"' if enabled else 'aria-disabled="true"'
    return f'<button type="button" class="lgk-button" {action}>{label}</button>'


def _box(tag: str, inner: str, style: str = "") -> str:
    return f'<{tag} style="{_BOX};overflow-wrap:anywhere;{style}">{inner}</{tag}>'


def _joined(faults: Sequence[str]) -> str:
    return "; ".join(fault.removesuffix(".") for fault in faults)


def _quiet(text: str, limit: int = 90) -> str:
    return text and f'<div style="{_QUIET}">{_text(text, limit)}</div>'


def _text(text: str, limit: int = 80) -> str:
    return escape(line(text, limit))
