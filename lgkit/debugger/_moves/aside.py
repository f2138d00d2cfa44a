"""Read every subgraph of a run, on twins of the session, so that the user's cursor stays put."""

from collections.abc import Iterator

from lgkit.debugger._cursor import Cursor, tip_of
from lgkit.debugger._moves.subgraphs import names_of
from lgkit.debugger._session import Session
from lgkit.debugger._tree import TreeNode


def around(session: Session) -> Iterator[Session]:
    """Yield a twin for each level, outermost first."""
    for count in range(1, len(session.levels) + 1):
        twin = session.aside()
        twin.keep_levels(count)
        yield twin


def within(session: Session, step: TreeNode | str) -> Iterator[tuple[str | None, Session]]:
    """Yield a twin for each subgraph of an entry's step, or of the one unfinished on a branch.

    With it comes the name that `step_into` takes, or None for one that finished while its step
    did not, and so is entered only by its call.
    """
    outer = session.aside()
    level = outer.level
    made = step if isinstance(step, TreeNode) else None
    cursor = Cursor(made.lane, made) if made else tip_of(level.tree.branches[str(step)])
    outer.move_to(level, cursor)
    calls = level.recorded_calls(made or level.cursor.attempt)
    named = calls if made else level.unfinished_calls()
    names = dict(zip(named, names_of(call.node for call in named), strict=True))
    for call in calls:
        twin = outer.aside()
        try:
            twin.look_into(call, made)
        except ValueError:
            continue  # It failed on its input, and so has no checkpoint to show.
        yield names.get(call), twin
