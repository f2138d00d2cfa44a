"""Read every subgraph of a run, on twins of the session, so that the user's cursor stays put."""

from collections.abc import Iterator

from lgkit.debugger._breakpoints import Breakpoints
from lgkit.debugger._cursor import Cursor, tip_of
from lgkit.debugger._moves.subgraphs import names_of
from lgkit.debugger._session import Session
from lgkit.debugger._tree import TreeNode


def around(session: Session) -> Iterator[Session]:
    """Yield a twin for each level, outermost first. Nothing runs there, so it has no breakpoint."""
    for count in range(1, len(session.levels) + 1):
        twin = session.aside()
        twin.keep_levels(count)
        twin.breakpoints = Breakpoints(twin.listeners)
        yield twin


def within(session: Session, step: TreeNode | str) -> Iterator[tuple[str, Session]]:
    """Yield a twin, by name, for each subgraph of an entry's step or a branch's unfinished one."""
    level = session.level
    if isinstance(step, TreeNode):
        made, cursor = step, Cursor(step.lane, step)
    else:
        made, cursor = None, tip_of(level.tree.branches[step])
    calls = level.recorded_calls(made or cursor.attempt)
    for name, call in zip(names_of(call.node for call in calls), calls, strict=True):
        twin = session.aside()
        twin.level.point_at(cursor)
        try:
            twin.look_into(call, made)
        except ValueError:
            continue  # It failed on its input, and so has no checkpoint to show.
        yield name, twin
