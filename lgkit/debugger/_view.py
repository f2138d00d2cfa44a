"""All that a panel shows of one checkpoint. Reading it never waits for a node, nor needs pandas."""

from collections import Counter
from functools import cached_property
from typing import Any

from lgkit.debugger._capture.log import Call, Finding, Log, Output
from lgkit.debugger._changes.diff import Change
from lgkit.debugger._cursor import Cursor, tip_of
from lgkit.debugger._moves.step import recorded_calls
from lgkit.debugger._session import Session
from lgkit.draw import Diagram


class View:
    def __init__(self, session: Session, at: Any = None) -> None:
        levels, turn = session.levels, session.turns.last
        self._session, self._root, self._level = session, levels[0], levels[-1]
        level = self._level
        self._cursor = cursor = level.cursor if at is None else level.find(at)
        self.entries = level.tree.entries
        """By number. It only ever grows."""
        self.entry = cursor.entry
        self.tree_id = level.tree.id
        self.at, self.branch = cursor.entry.number, cursor.branch.name
        self.branches = {name: each.tip.number for name, each in level.tree.branches.items()}
        self.status = "running" if turn.running and at is None else cursor.status
        self.next = cursor.next
        self.interrupts = tuple(question.interrupt for question in cursor.questions)
        self.error = cursor.attempt.error if cursor.attempt else None
        self.breadcrumb = level.breadcrumb
        self.notice = " ".join([*turn.swaps, *turn.remarks]) if at is None else ""
        points = session.breakpoints.get(level.breadcrumb, ())
        self.breakpoints = frozenset(p.node for p in points if p.node is not None)
        self.can_run = session.runtime is not None and not level.recorded
        self.reloads = session.code.reloads
        flight, depth = session.flight, len(level.breadcrumb)
        addresses = list(flight.running) if flight and self.status == "running" else []
        self.running = tuple(
            address[depth][0]
            for address in addresses
            if len(address) == depth + 1
            and tuple(node for node, _ in address[:depth]) == level.breadcrumb
        )

    @cached_property
    def can_step_into(self) -> bool:
        """Whether a subgraph is known to be next. `step_into` also finds those that are not."""
        shape, following = self._level.shape, self._cursor.following
        if not self._session.native:
            return False
        if following is not None:
            return bool(recorded_calls(self._level, following))
        return self.can_run and shape is not None and any(n in shape.subgraphs for n in self.next)

    @cached_property
    def recorded_children(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(call.node for call in recorded_calls(self._level, self.entry)))

    def tip_status(self, branch: str) -> str:
        return tip_of(self._level.tree.branches[branch]).status

    def values(self) -> Any:
        """The state itself, which must not be changed."""
        return self._level.values(self.entry)

    def changes(self) -> list[Change]:
        return self._level.changes(self.entry)

    def compare(self, a: Any, b: Any) -> tuple[list[Change], int | None]:
        return self._level.compare(self._level.find(a).entry, self._level.find(b).entry)

    def output(self) -> list[Output]:
        """That of the step that led here, then that of an unfinished one."""
        pending = self._unfinished(self._cursor).outputs(pending=True)
        return self.entry.log.outputs(pending=False) + pending

    def _unfinished(self, cursor: Cursor) -> Log:
        attempt, outer = cursor.attempt, self._root.cursor.attempt
        if attempt is None:
            return Log()
        if not self._level.namespace or self._level.recorded or outer is None:
            return attempt.log
        return outer.log.within({task.id for task in attempt.tasks})

    def _logs(self) -> list[tuple[int | None, Log]]:
        tips = map(tip_of, self._level.tree.branches.values())
        return [
            *((entry.number, entry.log) for entry in self.entries[:]),
            *((None, self._unfinished(tip)) for tip in tips),
        ]

    def calls(self) -> list[Call]:
        return [call for at, log in self._logs() if log.calls for call in log.calls_at(at)]

    def findings(self) -> list[Finding]:
        shape = self._level.shape
        found = [each for at, log in self._logs() if log.findings for each in log.findings_at(at)]
        return [*(shape.findings if shape else ()), *found]

    def visits(self) -> Counter[str]:
        return Counter(task.node for entry in self.entry.lineage() for task in entry.tasks)

    def edges(self) -> set[tuple[str, str]]:
        """The edges taken on the way here. An edit takes the place of the choice before it."""
        line = self.entry.lineage()
        replaced = {e.previous for e in line if e.kind == "edit" and e.as_node is None}
        return {edge for entry in line if entry not in replaced for edge in entry.edges}

    def diagram(self) -> Diagram:
        return self._level.diagram()
