"""Step into and out of subgraphs, running or recorded."""

from lgkit._names import suggest
from lgkit.debugger import _stepping
from lgkit.debugger._attempts import enter
from lgkit.debugger._flight import Arrival
from lgkit.debugger._flying import fly
from lgkit.debugger._level import Cursor, Level, tip_of
from lgkit.debugger._session import Session
from lgkit.debugger._stored import Child
from lgkit.debugger._tree import Entry


def recorded_calls(level: Level, entry: Entry | None) -> list[Child]:
    return level.reader.children(level.namespace, entry.base) if entry and entry.base else []


def step_into(session: Session, node: str | None) -> None:
    if not session.native:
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
    if following and not _stepping.renewed_nodes(session, level, following):
        calls = [call for call in recorded_calls(level, following) if node in (None, call.node)]
        if calls:
            _enter_recorded(session, calls[0], following).leads_to = following
            return
    known = [name for name in cursor.next if level.shape and name in level.shape.subgraphs]
    chosen = node or next(iter(known), None)

    def wanted(arrival: Arrival) -> bool:
        crumbs = tuple(name for name, _ in arrival.address)
        inside = arrival.namespace.startswith(level.namespace) and crumbs[:-1] == level.breadcrumb
        return inside and chosen in (None, crumbs[-1])

    if cursor.status == "interrupted" and not following:
        fly(session, level, {}, wanted)
    elif _stepping.step(session, level, wanted) and len(session.levels) == depth:
        session.remark("No subgraph with checkpoints was called, so this was a plain step.")


def browse(session: Session, node: str | None) -> None:
    level = session.level
    entry = level.cursor.entry
    calls = recorded_calls(level, entry)
    chosen = [call for call in calls if node in (None, call.node)]
    if not chosen:
        which = "No subgraph" if node is None else f"No subgraph of {node!r}"
        hint = (
            suggest(node, [call.node for call in calls]) if calls else "Go to just after one ran."
        )
        raise ValueError(f"{which} was recorded in the step that led to #{entry.number}. {hint}")
    _enter_recorded(session, chosen[0], entry)


def _enter_recorded(session: Session, call: Child, step: Entry) -> Level:
    parent = session.level
    shape = parent.shape.subgraphs.get(call.node) if parent.shape else None
    level = Level(session.reader, shape, call.namespace)
    level.recorded = True
    level.saved_diagram = session.notes.diagram((*parent.breadcrumb, call.node))
    enter(session, call, level, step)
    session.move_to(level, Cursor(level.cursor.branch, level.cursor.branch.line[0]))
    return level


def step_out(session: Session) -> None:
    level = session.level
    if not level.namespace:
        session.remark("This is the outermost graph, so there is nothing to step out of.")
        return
    parent = session.levels[-2]
    if not level.recorded:
        level.cursor = tip_of(level.cursor.branch)
        if level.cursor.status != "interrupted":
            fly(session, level, {}, leave=True)
    if level in session.levels:
        session.levels = session.levels[:-1]
    if level.leads_to is not None:
        session.move_to(parent, Cursor(parent.cursor.branch, level.leads_to))
