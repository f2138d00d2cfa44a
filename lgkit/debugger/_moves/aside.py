"""Read every subgraph of a run, on twins of the session, so that the user's cursor stays put."""

from collections.abc import Iterator

from lgkit.debugger._breakpoints import Breakpoints
from lgkit.debugger._cursor import Cursor, tip_of
from lgkit.debugger._session import Session
from lgkit.debugger._tree import TreeNode


def around(session: Session) -> Iterator[Session]:
    """Yield a twin for each level, outermost first. Nothing runs there, so it has no breakpoint."""
    for count in range(1, len(session.levels) + 1):
        twin = session.aside()
        twin.keep_levels(count)
        twin.breakpoints = Breakpoints(twin.listeners)
        yield twin


def within(session: Session, step: TreeNode | str) -> Iterator[Session]:
    """Yield a twin for each subgraph of an entry's step, or of the one unfinished on a branch."""
    level = session.level
    if isinstance(step, TreeNode):
        made, cursor, calls = step, Cursor(step.lane, step), level.recorded_calls(step)
    else:
        made, cursor = None, tip_of(level.tree.branches[step])
        calls = (
            session.reader.children(level.namespace, cursor.attempt.base) if cursor.attempt else []
        )
    for call in calls:
        twin = session.aside()
        twin.level.point_at(cursor)
        twin.look_into(call, made)
        yield twin
