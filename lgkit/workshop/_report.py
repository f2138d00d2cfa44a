"""What a check says: each point that is right or wrong, and where to look."""

from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lgkit.debugger import Debugger

Replay = Callable[[], "Debugger"]
_REPLAY = "add .debug() after the check, and step through the run that went wrong"


@dataclass(frozen=True)
class Point:
    """One thing that a check looked at.

    Attributes:
        passed: Whether the learner's work got it right.
        claim: What should be true, in words.
        found: What was found. It is shown only if the point failed.
        look: Where to look for the mistake, in words; or a function that opens the run in a
            debugger.
    """

    passed: bool
    claim: str
    found: str = ""
    look: str | Replay = ""


@dataclass(frozen=True, repr=False)
class Report:
    """The outcome of `check`. It is true when every point passed.

    Attributes:
        exercise: The exercise's number, such as "1.2".
    """

    exercise: str
    _points: tuple[Point, ...]

    @property
    def passed(self) -> bool:
        """Whether everything that was checked is right."""
        return all(point.passed for point in self._points)

    def debug(self) -> "Debugger | Report":
        """Open the first run that went wrong in the debugger. With none, return this report."""
        for point in self._points:
            if not point.passed and callable(point.look):
                return point.look()
        print("No run of a graph went wrong in this check, so there is none to step through.")
        return self

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _repr_html_(self) -> str:
        title, *rest = (escape(line) for line in self._lines())
        colour = "#2e9e5b" if self.passed else "#e39b17"
        return (
            f'<div style="border-left: 4px solid {colour}; padding: 4px 12px; line-height: 1.6; '
            f'white-space: pre-wrap"><b>{title}</b><br>{"<br>".join(rest)}</div>'
        )

    def _lines(self) -> list[str]:
        right = sum(point.passed for point in self._points)
        verdict = "passed" if self.passed else f"not yet ({right} of {len(self._points)} right)"
        lines = [f"Exercise {self.exercise}: {verdict}"]
        looks: list[str] = []
        for point in self._points:
            lines.append(f"{'✓' if point.passed else '✗'} {point.claim}")
            if not point.passed:
                lines += [f"     {line}" for line in point.found.splitlines()]
                looks.append(_REPLAY if callable(point.look) else point.look)
        if not self.passed:
            lines += [f"Where to look: {look}" for look in filter(None, looks)][:1]
            lines.append(f'Stuck? Run hint("{self.exercise}"), or solution("{self.exercise}").')
        return lines
