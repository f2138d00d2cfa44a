"""Have the stored thread lead to the cursor, when that is inside a subgraph.

Only the root graph is ever run, and a subgraph that it calls goes on from that call's newest
checkpoint. The cursor may be elsewhere: on another branch of the subgraph, or in a call that ended
long ago. `aim` closes that gap. It is the one way in which a subgraph comes to run from a fork.

The step that made a recorded call is over, and must stay as it is. So the graph around such a call
gets a new branch, on which that step is unfinished again.
"""

from lgkit.debugger._backends.reentry import Stop, reenter
from lgkit.debugger._cursor import Cursor, GraphCursor, tip_of
from lgkit.debugger._session import Session
from lgkit.debugger._tree import Attempt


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


def aim(session: Session, cursor: Cursor, edit: str | None = None) -> str:
    """Make the subgraph that is shown go on from `cursor`, which is at a tip.

    Return the id of the checkpoint that it goes on from. With `edit`, the id of a detached edit of
    the cursor's entry, that is the edit's. The caller then adds it to the tree.
    """
    levels = session.levels
    session.before_storing(cursor.branch)
    session.abandon_step()
    cursors, stops = [], []
    for level, below in zip(levels, [*levels[1:], None], strict=True):
        at = level.cursor if below else cursor
        if below and below.made:
            assert below.made.previous
            at = tip_of(level.tree.draft(below.made.previous, None))
        begun = at.branch.attempt
        base = below.call.caller if below else begun.base if begun else None
        cursors.append(at)
        stops.append(Stop(at.branch, at.entry.id, base, level.call.caller))
    copies = reenter(session.reader, stops, edit)

    for level, caller in zip(levels[1:], copies, strict=False):
        session.revive(level, caller)
    for level, at, copy in zip(levels, cursors, copies, strict=True):
        is_shown = level is levels[-1]
        if is_shown and edit is not None:
            break
        stored = session.reader.checkpoint(level.namespace, copy)
        attempt = at.branch.attempt or Attempt(copy)
        attempt.runs_from(copy, stored.tasks)
        if not is_shown:
            attempt.go_back_to_a_call(stored.finished)
        level.tree.alias(copy, at.entry)
        at.entry.mark_used()
        at.branch.set_attempt(attempt)
        if level.tree.branches.get(at.branch.name) is not at.branch and not is_shown:
            session.record(level, at.branch)
            where = repr(level.breadcrumb[-1]) if level.namespace else "the outermost graph"
            session.remark(f"The result will go to {at.branch.name!r}, a new branch of {where}.")
        session.notes.write_attempt(attempt)
    return copies[-1]
