"""Run the nodes that are due.

Only the root graph is ever run. A step of a subgraph is a stretch of the root's step, from one
hold at the flight's gate to the next.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

from lgkit.debugger._attempts import begin, hold, land, tasks_in
from lgkit.debugger._events import CHANGED
from lgkit.debugger._flight import Arrival, Flight
from lgkit.debugger._level import Level, checkpoint_id_in
from lgkit.debugger._runtime import Runtime
from lgkit.debugger._session import Session


def fly(
    session: Session,
    level: Level,
    answers: dict[str, Any],
    wanted: Callable[[Arrival], bool] | None = None,
    *,
    leave: bool = False,
) -> bool:
    """Run from the tip that `level` is at. With `leave`, a subgraph runs to its end."""
    runtime = session.require_runtime()
    root = session.root if level.namespace else level
    before = level.cursor.entry
    attempt = begin(session, runtime, level)
    watched = {each.namespace for each in session.levels[1 : -1 if leave else None]}
    session.turns.last.running = True
    import_module("lgkit.debugger._calls")  # It takes long, and is no part of the step's time.
    began = time.perf_counter()
    flight = session.flight
    try:
        if flight is not None:
            flight.watched, flight.wanted = watched, wanted
            flight.release()
        else:
            flight = _take_off(session, runtime, root, answers, watched, wanted)
        while (arrival := flight.wait()) and _is_known(session, arrival):
            flight.release()
    except BaseException:
        session.abandon_flight()
        session.remark("Stopped in the middle of a step, which step() will take again.")
        _note_the_base(root, flight)
        _note_what_finished(session, root)
        raise
    else:
        _note_the_base(root, flight)
    finally:
        for each in {attempt, *(other.cursor.attempt for other in (root, *session.levels[1:]))}:
            if each is not None:
                each.seconds += time.perf_counter() - began
    flight.wanted = None
    if arrival:
        hold(session, runtime, arrival)
    else:
        session.flight = None
        land(session, runtime, root, flight, answers)
    return level.cursor.entry is not before and (level is root or level in session.levels)


def _take_off(
    session: Session,
    runtime: Runtime,
    root: Level,
    answers: dict[str, Any],
    watched: set[str],
    wanted: Callable[[Arrival], bool] | None,
) -> Flight:
    attempt, branch = begin(session, runtime, root), root.cursor.branch
    log = attempt.log
    for records in (log.prints, log.tracebacks):
        for address in [at for at in records if len(at) == 1 and at[0][1] not in attempt.finished]:
            del records[address]
    flight = session.flight = session.new_flight(log)
    flight.watched, flight.wanted = watched, wanted
    if watched or wanted:
        # A held step outlives this move, and the next may block the notebook's event loop.
        flight.loop = None
    inline = not (watched or wanted or flight.loop) and runtime.runs_inline(root.cursor.next)
    session.listeners.tell(CHANGED)
    flight.launch(
        lambda: runtime.step(flight, branch, attempt.base, answers), runtime.locate, inline=inline
    )
    return flight


def _note_the_base(root: Level, flight: Flight | None) -> None:
    """A stream starts with the checkpoint that it runs from, which may be a copy of its own."""
    attempt = root.cursor.attempt
    if attempt is not None and flight is not None and flight.checkpoints:
        first = flight.checkpoints[0]
        attempt.base = checkpoint_id_in(first["config"]) or attempt.base
        attempt.tasks = tasks_in(first)
        root.tree.by_id[attempt.base] = root.cursor.entry


def _note_what_finished(session: Session, root: Level) -> None:
    """Tasks whose results were stored before the step was stopped will not run again."""
    if attempt := root.cursor.attempt:
        with suppress(Exception):
            attempt.finished |= session.reader.frame("", attempt.base).finished


def _is_known(session: Session, arrival: Arrival) -> bool:
    """A subgraph that is started again first comes to where it was."""
    return any(arrival.checkpoint_id in level.tree.by_id for level in session.levels[1:])
