"""Step into and out of subgraphs.

Entering adds a level to the session. At a tip the subgraph is live: the root's step starts, and the
subgraph is held at its first checkpoint. Behind a tip, and with `browse`, it is recorded, and its
checkpoints are only read.
"""

from lgkit._text import suggest
from lgkit.debugger._backends.stored import Child
from lgkit.debugger._capture.watcher import Arrival
from lgkit.debugger._cursor import Cursor, GraphCursor, tip_of
from lgkit.debugger._moves.step import renewed_nodes, run_live, step
from lgkit.debugger._session import Session
from lgkit.debugger._tree import TreeNode


def step_into(session: Session, node: str | None) -> None:
    """Enter the subgraph that `node` is about to call, or with None the first that is called."""
    if not session.backend.can_hold_subgraphs:
        raise NotImplementedError(
            "step_into needs lgkit's own runtime, as LangGraph cannot hold a subgraph between "
            "steps. Call step(), and then browse() to see the subgraph's recorded steps."
        )
    level = session.level
    cursor, depth = level.cursor, len(session.levels)
    if node is not None and node not in cursor.next:
        raise ValueError(
            f"{node!r} is not due at #{cursor.entry.number}. {suggest(node, cursor.next)}"
        )
    following = cursor.following
    if following and not renewed_nodes(session, level, following):
        calls = [call for call in level.recorded_calls(following) if node in (None, call.node)]
        if calls:
            _enter_recorded(session, calls[0], following, leads_to=following)
            return
    known = [name for name in cursor.next if level.shape and name in level.shape.subgraphs]
    chosen = node or next(iter(known), None)

    def wanted(arrival: Arrival) -> bool:
        crumbs = tuple(name for name, _ in arrival.address)
        inside = arrival.namespace.startswith(level.namespace) and crumbs[:-1] == level.breadcrumb
        return inside and chosen in (None, crumbs[-1])

    if cursor.status == "interrupted" and not following:
        run_live(session, level, wanted=wanted)
    elif step(session, level, wanted) and len(session.levels) == depth:
        session.remark("No subgraph with checkpoints was called, so this was a plain step.")


def browse(session: Session, node: str | None) -> None:
    """Enter a subgraph that ran in the step that led to the cursor."""
    level = session.level
    entry = level.cursor.entry
    calls = level.recorded_calls(entry)
    chosen = [call for call in calls if node in (None, call.node)]
    if not chosen:
        which = "No subgraph" if node is None else f"No subgraph of {node!r}"
        hint = (
            suggest(node, [call.node for call in calls]) if calls else "Go to just after one ran."
        )
        raise ValueError(f"{which} was recorded in the step that led to #{entry.number}. {hint}")
    _enter_recorded(session, chosen[0], entry)


def _enter_recorded(
    session: Session, call: Child, entry: TreeNode, leads_to: TreeNode | None = None
) -> None:
    """Show a call that was made in the step that led to `entry`, from its first checkpoint."""
    parent = session.level
    breadcrumb = (*parent.breadcrumb, call.node)
    level = GraphCursor(
        session.reader,
        parent.shape.subgraphs.get(call.node) if parent.shape else None,
        call.namespace,
        breadcrumb,
        recorded=True,
        leads_to=leads_to,
        saved_diagram=session.notes.diagram(breadcrumb),
    )
    session.enter(level, call, entry.log)


def step_out(session: Session) -> None:
    """Leave the subgraph that is shown. A live one first runs on from its branch's tip."""
    level = session.level
    if not level.namespace:
        session.remark("This is the outermost graph, so there is nothing to step out of.")
        return
    parent = session.levels[-2]
    if not level.recorded:
        session.move_to(level, tip_of(level.cursor.branch))
        if level.cursor.status != "interrupted":
            run_live(session, level, leave=True)
    if level in session.levels:
        session.keep_levels(len(session.levels) - 1)
    if level.leads_to is not None:
        session.move_to(parent, Cursor(parent.cursor.branch, level.leads_to))
