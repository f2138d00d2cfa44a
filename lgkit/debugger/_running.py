"""Many steps at a time: a run to the next reason to stop, and a sweep of runs."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from lgkit._preview import preview
from lgkit.debugger import _forks
from lgkit.debugger._breakpoints import holds, is_hit
from lgkit.debugger._events import Event
from lgkit.debugger._findings import loop_in
from lgkit.debugger._level import Cursor, Level
from lgkit.debugger._session import Session
from lgkit.debugger._stepping import step
from lgkit.debugger._tree import Entry

MOST_STEPS = 100


def checked_count(name: str, count: Any, least: int = 0) -> int:
    if not hasattr(count, "__index__") or isinstance(count, bool) or count < least:
        raise ValueError(f"{name} is a whole number, {least} or more, not {preview(count)}.")
    return int(count)


def steps(session: Session, level: Level, count: int) -> None:
    for _ in range(count):
        if not step(session, level) or _over(level.cursor) or _told_to_stop(session):
            return


def run(
    session: Session,
    level: Level,
    until: str | Callable[[Any], object] | None,
    max_steps: int,
    *,
    breakpoints: bool = True,
) -> None:
    session.turns.last.running = True
    for _ in range(max_steps):
        if not step(session, level):
            return
        entry = level.cursor.entry
        why = partial(_reason_to_stop, session, level, entry, until)
        if breakpoints and (reason := session.turns.last.interruptibly(why)):
            session.remark(reason)
            return
        if _over(level.cursor) or _told_to_stop(session):
            return
        limit = session.runtime and session.runtime.recursion_limit
        if entry.steps == limit and entry.next and not level.cursor.following:
            _name_loop(
                session, level, limit, f"invoke would stop here, at its recursion_limit of {limit}"
            )
            return
    _name_loop(session, level, max_steps, f"Stopped after {max_steps} steps (max_steps)")


def _over(cursor: Cursor) -> bool:
    return not (cursor.entry.next or cursor.following)


def _told_to_stop(session: Session) -> bool:
    turn = session.turns.last
    if turn.cancelled:
        raise KeyboardInterrupt
    return turn.paused


def _reason_to_stop(
    session: Session, level: Level, entry: Entry, until: str | Callable[[Any], object] | None
) -> str | None:
    if isinstance(until, str) and until in entry.next:
        return f"Stopped before {until}."
    if callable(until) and holds(until, level, entry):
        return "The condition is true."
    for point in session.breakpoints.get(level.breadcrumb, ()):
        if is_hit(point, level, entry):
            return f"Breakpoint {point}."
    if level.shape and entry.next and (place := level.shape.stops(entry.nodes, entry.next)):
        return f"The graph's own breakpoint {place}."
    return None


def _name_loop(session: Session, level: Level, count: int, cause: str) -> None:
    entry = level.cursor.entry
    loop = loop_in(entry.lineage()[-count:])
    if not loop:
        session.remark(f"{cause}.")
        return
    message = f"{cause}, in the loop {' → '.join([*loop, loop[0]])}."
    session.remark(message)
    if not level.cursor.following:
        advice = "Check the condition that should end it."
        entry.log.notice((), "loop", f"{message} {advice}", (entry.nodes or loop)[0])
        if not level.namespace:
            session.notes.write_entry(entry)


def sweep(session: Session, start: Entry, updates: Mapping[str, Any]) -> dict[str, Cursor]:
    """Fork and run each update with a cursor of its own, and return where each ended."""
    runtime, shape = _forks.require_editable(session, session.root)
    if not isinstance(updates, Mapping):
        raise TypeError(f"A sweep takes {{branch name: update}}, not {preview(updates)}.")
    for name, update in updates.items():
        _forks.checked_name(name)
        _forks.checked_update(runtime, shape, session.root.values(start), update)
    ends: dict[str, Cursor] = {}
    for name, update in updates.items():
        if _told_to_stop(session):
            break
        session.listeners.tell(Event("progress", text=name, done=len(ends), total=len(updates)))
        level = copy.copy(session.root)
        _forks.fork(session, level, start, update, name)
        if level.cursor.next:
            run(session, level, None, MOST_STEPS, breakpoints=False)
        ends[name] = level.cursor
    session.listeners.tell(Event("progress", done=len(updates), total=len(updates)))
    return ends
