"""Arrange the runs' scores in columns. A check's keys are known only once it has returned."""

from collections.abc import Sequence
from itertools import count
from statistics import fmean

from lgkit.evaluation._checks import Check
from lgkit.evaluation._run import Run

_OF_A_RUN = ("graph", "example", "repeat", "status", "route", "tokens", "cost", "seconds", "error")
_TAKEN = (*_OF_A_RUN, "runs", "passed")


class Scores:
    """The columns of scores.

    Attributes:
        columns: The position of the check and the key, by the column's name. That is the key, with
            a number after it if the report or an earlier check has such a column.
    """

    def __init__(self, checks: Sequence[Check], runs: Sequence[Run]) -> None:
        self.columns: dict[str, tuple[int, str]] = {}
        for position, check in enumerate(checks):
            keys = dict.fromkeys(s.key for run in runs for s in run.scores.get(position, ()))
            for key in keys or [check.name]:
                names = (key if n == 1 else f"{key}_{n}" for n in count(1))
                free = next(name for name in names if name not in (*_TAKEN, *self.columns))
                self.columns[free] = position, key

    def values(self, column: str, runs: Sequence[Run]) -> list[bool | float | None]:
        """Return each run's score. It is False if the run did not end, or the check raised."""
        position, key = self.columns[column]
        return [
            next((score.value for score in run.scores[position] if score.key == key), None)
            if position in run.scores
            else False
            for run in runs
        ]

    def means(self, runs: Sequence[Run]) -> dict[str, float]:
        """Return the mean of each column that applies to any of these runs."""
        known = {c: [v for v in self.values(c, runs) if v is not None] for c in self.columns}
        return {column: fmean(values) for column, values in known.items() if values}
