"""What has happened on the way from #0 to a checkpoint."""

from collections import Counter
from typing import NamedTuple

from lgkit.debugger._capture.log import Call, Finding
from lgkit.debugger._view import View


class Past(NamedTuple):
    calls: list[Call]
    findings: list[Finding]
    visits: Counter[str]
    edges: set[tuple[str, str]]

    @classmethod
    def of(cls, view: View) -> "Past":
        line, shape = view.entry.lineage(), view._level.shape
        found = [each for e in line if e.log.findings for each in e.log.findings_at(e.number)]
        return cls(
            [call for e in line if e.log.calls for call in e.log.calls_at(e.number)],
            [*(shape.findings if shape else ()), *found],
            view.visits(),
            view.edges(),
        )

    def then(self, view: View) -> "Past":
        """Return the past of a child of this checkpoint, without walking back to #0."""
        entry = view.entry
        return Past(
            self.calls + entry.log.calls_at(entry.number),
            self.findings + entry.log.findings_at(entry.number),
            self.visits + Counter(entry.nodes),
            view.edges() if entry.kind == "edit" else self.edges.union(entry.edges),
        )

    def with_unfinished(self, view: View) -> "Past":
        """Add the step that is running, asking or failed here, and not those of other branches."""
        log = view._unfinished(view._cursor)
        calls = [] if view.status in ("paused", "done") else log.calls_at(None)
        return self._replace(
            calls=self.calls + calls, findings=self.findings + log.findings_at(None)
        )
