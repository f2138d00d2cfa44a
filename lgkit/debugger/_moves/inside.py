"""Have the stored thread lead to the cursor, when that is inside a subgraph.

Only the root graph is ever run, and a subgraph that it calls goes on from that call's newest
checkpoint. The cursor may be elsewhere: on another branch of the subgraph, or in a call that ended
long ago. `aim` closes that gap. It is the one way in which a subgraph comes to run from a fork.

The step that made a recorded call is over, and must stay as it is. So the graph around such a call
gets a new branch, on which that step is unfinished again.
"""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

from lgkit.debugger._backends.reentry import Stop, reenter
from lgkit.debugger._backends.stored import has_checkpoints, is_call_at
from lgkit.debugger._capture.inheriting import go_back_to, inherited
from lgkit.debugger._cursor import Cursor, GraphCursor, tip_of
from lgkit.debugger._log import Log
from lgkit.debugger._session import Session
from lgkit.debugger._span import Span
from lgkit.debugger._trace import TraceRow, rows_of
from lgkit.debugger._tree import Attempt, TaskRef, TreeNode


def is_aimed(session: Session) -> bool:
    """Tell whether the root's step, if it ran now, would lead to the tip that is shown."""
    return all(_is_newest(session, level) for level in session.levels[1:])


def _is_newest(session: Session, level: GraphCursor) -> bool:
    branch, head = level.cursor.branch, session.reader.head(level.namespace)
    if level.recorded:
        return False
    if branch.attempt is not None:
        return branch.attempt.base == head
    return branch.tip.id == head and branch.tip.lane is branch and not branch.tip.used


class Reopened(NamedTuple):
    """A step that is to go on with one of its tasks started over.

    Attributes:
        before: The entry that it ran from.
        base: The id of the checkpoint that has its outcomes.
        task: The id of that task.
        log: Its log.
    """

    before: TreeNode
    base: str
    task: str
    log: Log


def aim(session: Session, cursor: Cursor, edit: str | None = None) -> str:
    """Make the subgraph that is shown go on from `cursor`, which is at a tip.

    Return the id of the checkpoint that it goes on from. With `edit`, the id of a detached edit of
    the cursor's entry, that is the edit's. The caller then adds it to the tree.
    """
    cursors = [*_cursors_around(session, anew=False), cursor]
    log, shown = _root_log(session, cursors[0]), session.level.call
    agents = [each for each in log.spans if each[1].kind == "agent" and not each[1].is_left]
    for address, agent in agents[::-1]:
        if is_call_at(shown, agent.details["namespace"]):
            left = session.tasks_left(cursors)
            go_back_to(log, address, agent, left, partial(_has_steps, session))
            break
    begun = cursor.branch.attempt
    last = Stop(cursor.branch, cursor.entry.id, begun.base if begun else None, shown.caller)
    return _lead_to(session, cursors, last, log, edit)


def aim_at_call(session: Session, step: Reopened, row: TraceRow, name: str | None) -> None:
    """Give every level a new branch, on which the run goes on just before the call of `row`."""
    level = session.level
    cursors = [*_cursors_around(session, anew=True), tip_of(level.tree.draft(step.before, None))]
    cursors[0] = tip_of(session.root.tree.draft(cursors[0].entry, name))
    log = _root_log(session, cursors[0]) if level.namespace else inherited(step.log)
    call = next(span for _, span in log.spans if span.id == row.span.id)
    left = session.tasks_left(cursors) - {task.id for task in _tasks_at(session, step.base)}
    go_back_to(log, row.address, call, left, partial(_has_steps, session))
    last = Stop(cursors[-1].branch, step.before.id, step.base, level.call.caller, step.task)
    _lead_to(session, cursors, last, log, None)


def _tasks_at(session: Session, base: str) -> tuple[TaskRef, ...]:
    return session.reader.checkpoint(session.level.namespace, base).tasks


def _has_steps(session: Session, agent: Span) -> bool:
    return has_checkpoints(session.reader, agent.details["namespace"])


def _cursors_around(session: Session, *, anew: bool) -> list[Cursor]:
    """Return for each graph around the shown one the tip at which its calling step is to go on."""
    cursors = []
    for level, below in pairwise(session.levels):
        at = level.cursor
        if below.made or anew:
            at = tip_of(level.tree.draft(below.made.previous if below.made else at.entry, None))
        # So that the tasks of the calling step count as the branch's.
        if at.branch.attempt is None:
            tasks = session.reader.checkpoint(level.namespace, below.call.caller).tasks
            at.branch.set_attempt(Attempt(below.call.caller, tasks))
        cursors.append(at)
    return cursors


def _root_log(session: Session, cursor: Cursor) -> Log:
    """Return the log that the root's step has on that cursor's branch."""
    shown, made = session.root.cursor, session.levels[1].made
    step = made or shown.attempt
    if step is None:
        return Log()
    return step.log if cursor.branch is shown.branch else inherited(step.log)


def _lead_to(
    session: Session, cursors: list[Cursor], last: Stop, log: Log, edit: str | None
) -> str:
    levels = session.levels
    session.before_storing(cursors[-1].branch)
    session.abandon_step()
    stops = [
        Stop(at.branch, at.entry.id, below.call.caller, level.call.caller)
        for (level, below), at in zip(pairwise(levels), cursors, strict=False)
    ]
    spans = (row.span for row in rows_of(None, log) if row.span.status == "done")
    done = {s.details["namespace"]: s.kind for s in spans if s.kind in ("agent", "task")}
    copies = reenter(session.reader, [*stops, last], edit, done)

    for level, caller in zip(levels[1:], copies, strict=False):
        session.revive(level, caller)
    for level, at, copy in zip(levels, cursors, copies, strict=True):
        goes_back = level is not levels[-1] or last.task is not None
        if not goes_back and edit is not None:
            break
        stored = session.reader.checkpoint(level.namespace, copy)
        attempt = at.branch.attempt or Attempt(copy)
        attempt.runs_from(copy, stored.tasks)
        if level is levels[0]:
            attempt.take_log(log)
        if goes_back:
            attempt.go_back_to_a_call(stored.finished)
        level.tree.alias(copy, at.entry)
        at.entry.mark_used()
        at.branch.set_attempt(attempt)
        if level.tree.branches.get(at.branch.name) is not at.branch and goes_back:
            session.record(level, at.branch)
            where = repr(level.breadcrumb[-1]) if level.namespace else "the outermost graph"
            if last.task is None:
                session.remark(
                    f"The result will go to {at.branch.name!r}, a new branch of {where}."
                )
        session.notes.write_attempt(attempt)
    return copies[-1]
