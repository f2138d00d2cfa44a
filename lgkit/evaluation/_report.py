"""The result of `evaluate`: its tables, its runs, its file and its display."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, Any

from lgkit._introspect import kernel_shell
from lgkit._text import listed, preview, suggest
from lgkit.debugger._backends import saving
from lgkit.debugger._backends.head import warn_the_user
from lgkit.debugger._tables import with_previews
from lgkit.evaluation._examples import Example
from lgkit.evaluation._run import Run, Setup
from lgkit.evaluation._scores import Scores
from lgkit.widgets import NotebookDebugger
from lgkit.widgets._grid import Cell, Grid, Row, Total, as_text

if TYPE_CHECKING:
    from pandas import DataFrame

_NOTE = "evaluated"
"""Marks the threads of a report's file, so that another report may replace it."""
_ROUNDING = 1e-9


class Report:
    """The runs that `lgkit.evaluate` made. As a cell's result, it shows them as a grid.

    A run *passes* if it came to its end with no error, and every score is True or at least 1.
    """

    def __init__(
        self,
        *,
        _setups: Sequence[Setup],
        _examples: Sequence[Example],
        _repeats: int,
        _runs: Sequence[Run],
    ) -> None:
        """Keep the runs that finished. There is no need to make a report yourself."""
        self._graphs = [setup.name for setup in _setups]
        self._examples = {example.name: example for example in _examples}
        self._repeats, self._runs = _repeats, _runs
        self._planned = len(_setups) * len(_examples) * _repeats
        self._scores = Scores(_setups[0].checks, _runs)
        self._cells: dict[tuple[str, Any], list[Run]] = {}
        self._in_the_grid: dict[tuple[int, int, int], NotebookDebugger] = {}
        self._opened: NotebookDebugger | None = None
        for run in _runs:
            self._cells.setdefault((run.setup.name, run.example.name), []).append(run)

    @property
    def passed(self) -> bool:
        """Whether every run was made, and passed. It is also the report's truth value."""
        return len(self._runs) == self._planned and not any(run.faults for run in self._runs)

    def __bool__(self) -> bool:
        return self.passed

    @cached_property
    def runs(self) -> "DataFrame":
        """A row for each run.

        The columns are `graph, example, repeat, status, route`, one for each check, and `tokens,
        cost, seconds, error`. What is unknown or does not apply is missing.
        """
        from pandas import DataFrame, Series

        runs = self._runs
        columns: dict[str, tuple[list[Any], Any]] = {
            "graph": ([run.setup.name for run in runs], object),
            "example": ([run.example.name for run in runs], object),
            "repeat": ([run.repeat for run in runs], int),
            "status": ([run.status for run in runs], object),
            "route": ([run.route for run in runs], object),
            **{name: _typed(self._scores.values(name, runs)) for name in self._scores.columns},
            "tokens": ([run.tokens for run in runs], "Int64"),
            "cost": ([run.cost for run in runs], float),
            "seconds": ([run.seconds for run in runs], float),
            "error": ([" ".join(run.errors) or None for run in runs], object),
        }
        series = {name: Series(v, dtype=kind) for name, (v, kind) in columns.items()}
        return with_previews(DataFrame(series))

    def summary(self) -> "DataFrame":
        """Return a row for each graph, with the mean of each check.

        Then come `runs`, how many of them `passed`, and the totals of `tokens, cost, seconds`. A
        run that did not end counts as 0 in every check.
        """
        from pandas import DataFrame, Index

        totals = [self._total(graph) for graph in self._graphs]
        rows = [
            (*map(t.means.get, self._scores.columns), t.runs, t.passed, t.tokens, t.cost, t.seconds)
            for t in totals
        ]
        kinds: dict[str, Any] = dict.fromkeys(self._scores.columns, float)
        kinds |= {"runs": int, "passed": int, "tokens": "Int64", "cost": float, "seconds": float}
        index = Index(self._graphs, name="graph")
        return DataFrame(rows, index=index, columns=list(kinds)).astype(kinds)

    def regressions(self, old: str, new: str) -> "DataFrame":
        """Return the `example`, the `check` and both means, `old` and `new`, where new is lower.

        If fewer runs pass and no check shows it, the row's check is `passed`.

        Args:
            old: The name of the graph to compare with.
            new: The name of the graph that should be no worse.
        """
        from pandas import DataFrame

        pair, rows = (self._graph_named(old), self._graph_named(new)), []
        for example in self._examples:
            cells = [self._cells.get((graph, example), []) for graph in pair]
            if not all(cells):
                continue
            before, after = map(self._scores.means, cells)
            means = [(name, before[name], after[name]) for name in before if name in after]
            passes = ("passed", *(fmean(not run.faults for run in cell) for cell in cells))
            rows += [(example, *each) for each in _lower(means) or _lower([passes])]
        return with_previews(DataFrame(rows, columns=["example", "check", "old", "new"]))

    def debug(self, example: Any, graph: str | None = None, repeat: int = 0) -> NotebookDebugger:
        """Return a new debugger at the end of one run. Nothing is run again.

        Args:
            example: The example's name, which is its position if it was given none.
            graph: The graph's name, if there are several.
            repeat: Which of its runs, counted from 0.
        """
        if graph is None and len(self._graphs) > 1:
            raise ValueError(f"Name one of the graphs with graph=: {listed(self._graphs)}.")
        graph = self._graphs[0] if graph is None else self._graph_named(graph)
        names = {str(name): name for name in self._examples}
        if str(example) not in names:
            raise ValueError(f"There is no example {example!r}. {suggest(example, self._examples)}")
        example = names[str(example)]
        if repeat not in range(self._repeats):
            raise ValueError(f"repeat is from 0 to {self._repeats - 1}, not {preview(repeat)}.")
        for run in self._cells.get((graph, example), ()):
            if run.repeat == repeat:
                return run.open()
        raise ValueError("The evaluation was stopped before that run had finished. Evaluate again.")

    @property
    def opened(self) -> NotebookDebugger:
        """The debugger that a click in the grid last opened, with the forks that you made there."""
        if self._opened is None:
            raise LookupError("No run is open. Click a cell of the grid, or call debug(example).")
        return self._opened

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write every run to one file, as a thread named `graph/example/repeat`.

        `lgkit threads` lists them, and `lgkit.load(path, thread_id=...)` opens one.

        Args:
            path: The file. An earlier report or saved run that is there is replaced.
        """
        threads: dict[str, saving.Saved] = {}
        without = []
        for run in self._runs:
            name = f"{run.setup.name}/{run.example.name}/{run.repeat}"
            if name in threads:
                raise ValueError(f"Two runs would be saved as {name!r}. Rename one of the graphs.")
            if not run.has_history:
                without.append(name)
                continue
            saved = run.for_a_file()
            threads[name] = saved._replace(thread_id=name, notes={**saved.notes, _NOTE: True})
        if not threads:
            raise ValueError("No run has a history to save. See report.runs for the errors.")
        replaces = max(saving.threads_noted(path, _NOTE), 1)
        if refusals := saving.save(path, [*threads.values()], replaces):
            warn_the_user(f"The file lacks {len(refusals)} of {len(threads)} runs. {refusals[0]}")
        if without:
            warn_the_user(f"The file lacks {listed(without)}, which failed before any checkpoint.")

    def __repr__(self) -> str:
        return as_text(self._grid)

    def _ipython_display_(self) -> None:
        shell = kernel_shell()
        if shell is None:
            print(repr(self))
            return
        from lgkit.widgets._grid_widget import LiveGrid

        LiveGrid(self._grid, shell, self._open_in_the_grid).show(self)

    def _open_in_the_grid(self, row: int, column: int, repeat: int) -> NotebookDebugger:
        """A run keeps its forks when it is opened again."""
        if (place := (row, column, repeat)) not in self._in_the_grid:
            example = list(self._examples)[row]
            self._in_the_grid[place] = self.debug(example, self._graphs[column], repeat)
        self._opened = self._in_the_grid[place]
        return self._opened

    def _graph_named(self, name: Any) -> str:
        if name not in self._graphs:
            raise ValueError(f"There is no graph {name!r}. {suggest(name, self._graphs)}")
        return str(name)

    def _total(self, graph: str) -> Total:
        runs = [run for run in self._runs if run.setup.name == graph]
        return Total(
            graph=graph,
            runs=len(runs),
            passed=sum(not run.faults for run in runs),
            means=self._scores.means(runs),
            tokens=_sum([run.tokens for run in runs]),
            cost=_sum([run.cost for run in runs]),
            seconds=sum(run.seconds for run in runs),
        )

    @cached_property
    def _grid(self) -> Grid:
        def cell(graph: str, example: Any) -> Cell:
            return {run.repeat: run.faults for run in self._cells.get((graph, example), ())}

        rows = [
            Row(str(name), preview(example.inputs, 80), [cell(g, name) for g in self._graphs])
            for name, example in self._examples.items()
        ]
        return Grid(rows, [self._total(graph) for graph in self._graphs], self._planned)


def _typed(values: list[bool | float | None]) -> tuple[list[Any], Any]:
    if any(type(value) is float for value in values):
        return values, float
    return values, "boolean" if None in values else bool


def _sum(values: list[Any]) -> Any:
    return None if None in values else sum(values)


def _lower(means: Iterable[Sequence[Any]]) -> list[Sequence[Any]]:
    return [each for each in means if each[2] < each[1] - _ROUNDING]
