"""Run the nodes that are due, and put what happened into the tree.

Only the root graph is ever run. A step of a subgraph is a stretch of the root's step, from one
hold at the flight's gate to the next.
"""

import time
from collections.abc import Callable
from typing import Any

from lgkit._names import listed
from lgkit.debugger._events import CHANGED
from lgkit.debugger._findings import notice_repeats
from lgkit.debugger._flight import Abandoned, Arrival, Flight
from lgkit.debugger._level import Level, checkpoint_id_in, tip_of
from lgkit.debugger._runtime import Runtime
from lgkit.debugger._session import Session
from lgkit.debugger._stored import Child, absorb, attempt_at
from lgkit.debugger._tracebacks import user_text, user_traceback
from lgkit.debugger._tree import Attempt, Entry, Question, Task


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
    attempt = _begin(session, runtime, level)
    watched = {each.namespace for each in session.levels[1 : -1 if leave else None]}
    session.turns.last.running = True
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
        raise
    finally:
        _note_the_base(root, flight)
        for each in {attempt, *(other.cursor.attempt for other in (root, *session.levels[1:]))}:
            if each is not None:
                each.seconds += time.perf_counter() - began
    flight.wanted = None
    if arrival:
        _hold(session, runtime, arrival)
    else:
        session.flight = None
        _land(session, runtime, root, flight, answers)
    return level.cursor.entry is not before and (level is root or level in session.levels)


def _begin(session: Session, runtime: Runtime, level: Level) -> Attempt:
    branch, entry = level.cursor
    shape, namespace = level.shape or runtime.shape, level.namespace
    if gone := [node for node in dict.fromkeys(entry.next) if node not in shape.wiring]:
        raise ValueError(
            f"{listed(gone)} is due at #{entry.number}, and the graph has no such node. "
            "Go back to before the node that led to it, or use(graph) with a graph that has it."
        )
    attempt, head = branch.attempt, None
    if attempt is None or namespace:
        head = session.reader.head(namespace)
    # A subgraph can carry on only from its newest checkpoint.
    if attempt is None or (namespace and attempt.base != head):
        base = entry.id
        if entry.used or head != base:
            if namespace:
                session.abandon_flight()
            base = runtime.copy(branch, namespace, entry)
            level.tree.by_id[base] = entry
        entry.used = True
        attempt = branch.attempt = Attempt(base)
        if namespace:
            attempt.tasks = session.reader.frame(namespace, base).tasks
    for node in dict.fromkeys(level.cursor.next):
        attempt.code[node] = session.code.stamp(shape, (*level.breadcrumb, node))
    return attempt


def _take_off(
    session: Session,
    runtime: Runtime,
    root: Level,
    answers: dict[str, Any],
    watched: set[str],
    wanted: Callable[[Arrival], bool] | None,
) -> Flight:
    attempt, branch = _begin(session, runtime, root), root.cursor.branch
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
        attempt.tasks = tuple(Task(task["id"], task["name"]) for task in first["tasks"])
        root.tree.by_id[attempt.base] = root.cursor.entry


def _is_known(session: Session, arrival: Arrival) -> bool:
    """A subgraph that is started again first comes to where it was."""
    return any(arrival.checkpoint_id in level.tree.by_id for level in session.levels[1:])


def _hold(session: Session, runtime: Runtime, arrival: Arrival) -> None:
    namespaces = [level.namespace for level in session.levels]
    if arrival.namespace not in namespaces:
        parent = session.level
        base = (parent.cursor.attempt or Attempt("")).base
        child = Child(arrival.address[-1][0], arrival.namespace, base)
        shape = runtime.child_shape(arrival.graph)
        enter(session, child, Level(session.reader, shape, child.namespace), parent.cursor.attempt)
        return
    session.levels = session.levels[: namespaces.index(arrival.namespace) + 1]
    level = session.level
    frame = session.reader.frame(arrival.namespace, arrival.checkpoint_id)
    attempt = level.cursor.branch.attempt
    if attempt is None or frame.parent_id != attempt.base:
        # The subgraph has started over, as under a retry policy.
        parent_base = (session.levels[-2].cursor.attempt or Attempt("")).base
        call = Child(level.breadcrumb[-1], level.namespace, parent_base)
        newest = absorb(level.tree, session.reader.frames(call), root=False)
        session.move_to(level, tip_of(newest or level.cursor.branch))
        return
    entry = _entry(attempt, frame.id, frame.next)
    entry.log = (session.flight.log if session.flight else attempt.log).within(
        {task.id for task in entry.tasks}
    )
    session.settle(level, level.cursor.branch, entry)


def enter(session: Session, child: Child, level: Level, work: Entry | Attempt | None) -> None:
    """Show a call of a subgraph, at its newest checkpoint. `work` is the calling step."""
    parent = session.level
    level.breadcrumb = (*parent.breadcrumb, child.node)
    newest = absorb(level.tree, session.reader.frames(child), root=False)
    if newest is None:
        raise ValueError(f"No step of {child.node!r} was recorded.")
    live = session.root.cursor.attempt if isinstance(work, Attempt) else work
    for entry in level.tree.entries if live else ():
        entry.log = live.log.within({task.id for task in entry.tasks}) if live else entry.log
    level.cursor = tip_of(newest)
    session.levels = (*session.levels, level)
    session.listeners.tell(CHANGED)


def _entry(attempt: Attempt, checkpoint_id: str, due: tuple[str, ...]) -> Entry:
    return Entry(
        checkpoint_id,
        "step",
        due,
        attempt.tasks,
        attempt.base,
        attempt.seconds,
        attempt.first_questions,
        log=attempt.log,
        code=attempt.code,
    )


def _land(
    session: Session, runtime: Runtime, root: Level, flight: Flight, answers: dict[str, Any]
) -> None:
    branch = root.cursor.branch
    attempt = branch.attempt
    assert attempt is not None
    for breadcrumb, graph in flight.children.items():
        session.notes.write_diagram(breadcrumb, runtime.child_shape(graph).diagram)
    made = [c for c in flight.checkpoints if checkpoint_id_in(c["parent_config"]) == attempt.base]
    attempt.tasks = attempt.tasks or session.reader.frame("", attempt.base).tasks
    if made:
        entry = _entry(attempt, checkpoint_id_in(made[-1]["config"]) or "", tuple(made[-1]["next"]))
        notice_repeats(entry, branch.line, flight.results, made[-1]["values"])
        session.levels = session.levels[:1]
        session.settle(root, branch, entry)
        if flight.error is None:
            return
        # Building the next node's input can fail after the checkpoint is stored.
        attempt = _begin(session, runtime, root)
        attempt.tasks = tuple(Task(task["id"], task["name"]) for task in made[-1]["tasks"])
    elif flight.error is not None and answers and runtime.errors.is_invalid_resume(flight.error):
        attempt.log.tracebacks.clear()
        raise flight.error
    _stall(runtime, attempt, flight)
    session.notes.write_attempt(attempt)
    if not (attempt.failed or attempt.questions):
        session.remark("A subgraph paused at a breakpoint of its own.")
    for depth, level in enumerate(session.levels[1:], 1):
        if not _stall_inside(session, level, flight):
            session.levels = session.levels[:depth]
            break
    session.listeners.tell(CHANGED)


def _stall(runtime: Runtime, attempt: Attempt, flight: Flight) -> None:
    error = None if isinstance(flight.error, Abandoned) else flight.error
    attempt.finished |= {task.id for task in flight.results}
    attempt.questions = tuple(
        Question(position, runtime.types.Interrupt(**asked))
        for position, task in enumerate(attempt.tasks)
        for asked in flight.asked.get(task.id, ())
    )
    attempt.first_questions = attempt.first_questions or attempt.questions
    attempt.failed, attempt.error = error is not None, error
    if error is None:
        return
    if not any(len(at) == 1 and failure is error for at, failure in flight.failures.items()):
        # It belongs to no one task, as when two of them wrote the same key.
        due = [task for task in attempt.tasks if task.id not in attempt.finished]
        blamed = (due or attempt.tasks)[0]
        attempt.log.tracebacks[((blamed.node, blamed.id),)] = user_text(error)
    error.__traceback__ = user_traceback(error)


def _stall_inside(session: Session, level: Level, flight: Flight) -> bool:
    """Tell whether the root's step stopped within this subgraph's step."""
    branch = level.cursor.branch
    earlier = branch.attempt
    if earlier is None or session.reader.head(level.namespace) != earlier.base:
        return False
    attempt = attempt_at(session.reader.frame(level.namespace, earlier.base))
    attempt.seconds, attempt.code = earlier.seconds, earlier.code
    ids = {task.id for task in attempt.tasks}
    attempt.error = next((e for at, e in flight.failures.items() if at[-1][1] in ids), None)
    attempt.failed = attempt.error is not None
    branch.attempt = attempt
    return attempt.failed or bool(attempt.questions)
