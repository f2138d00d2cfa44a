"""Begin a superstep at a branch's tip, and put what became of it into the tree.

Run the nodes that are due.

Only the root graph is ever run. A step of a subgraph is a stretch of the root's step, from one
hold at the flight's gate to the next.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

from lgkit._introspect import latest
from lgkit._text import listed
from lgkit.debugger._backends.base import Backend
from lgkit.debugger._backends.shape import Shape
from lgkit.debugger._backends.stored import CheckpointInfo, Child, absorb, attempt_at
from lgkit.debugger._capture.findings import notice_repeats
from lgkit.debugger._capture.log import Log
from lgkit.debugger._capture.output import headline, user_text, user_traceback
from lgkit.debugger._capture.watcher import Abandoned, Arrival, StepWatcher
from lgkit.debugger._concurrency import CHANGED
from lgkit.debugger._cursor import GraphCursor, checkpoint_id_in, tip_of
from lgkit.debugger._fingerprints import differ
from lgkit.debugger._session import Session
from lgkit.debugger._tree import Attempt, Question, TaskRef, TreeNode


def begin(session: Session, runtime: Backend, level: GraphCursor) -> Attempt:
    branch, entry = level.cursor
    shape, namespace = level.shape or runtime.shape, level.namespace
    if gone := [node for node in dict.fromkeys(entry.next) if node not in shape.wiring]:
        raise ValueError(
            f"{listed(gone)} is due at #{entry.number}, and the graph has no such node. "
            "Go back to before the node that led to it, or use(graph) with a graph that has it."
        )
    attempt, head = branch.attempt, None
    earlier_calls = attempt.log.calls if attempt else []
    if attempt and attempt.failed and not runtime.can_retry(attempt):
        attempt = None
    if attempt and attempt.due():
        _mention_kept_results(session, level, shape, attempt)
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
        attempt = branch.attempt = Attempt(base, log=Log(calls=earlier_calls))
        if namespace:
            attempt.tasks = session.reader.frame(namespace, base).tasks
    for node in dict.fromkeys(level.cursor.next):
        attempt.code[node] = session.code.stamp(shape, (*level.breadcrumb, node))
        attempt.settings[node] = session.code.settings(shape, (*level.breadcrumb, node))
        function = getattr(shape.wiring[node].action, "func", None)
        if not session.native and latest(function) is not function:
            session.remark(
                f"{node!r} still runs its old function, as reload needs lgkit's own runtime. "
                "Build the graph again and call use(graph)."
            )
    return attempt


def _mention_kept_results(
    session: Session, level: GraphCursor, shape: Shape, attempt: Attempt
) -> None:
    for node in dict.fromkeys(task.node for task in attempt.tasks if task.id in attempt.finished):
        stamp = session.code.stamp(shape, (*level.breadcrumb, node))
        if node not in attempt.due() and differ(attempt.code.get(node), stamp):
            session.remark(
                f"{node!r} had finished, and keeps the result of its old code. "
                f"To run it again, goto({level.cursor.entry.number}) and step()."
            )


def hold(session: Session, runtime: Backend, arrival: Arrival) -> None:
    namespaces = [level.namespace for level in session.levels]
    if arrival.namespace not in namespaces:
        parent = session.level
        base = (parent.cursor.attempt or Attempt("")).base
        child = Child(arrival.address[-1][0], arrival.namespace, base)
        shape = runtime.child_shape(arrival.graph)
        enter(
            session,
            child,
            GraphCursor(session.reader, shape, child.namespace),
            parent.cursor.attempt,
        )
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


def enter(
    session: Session, child: Child, level: GraphCursor, work: TreeNode | Attempt | None
) -> None:
    """Show a call of a subgraph, at its newest checkpoint. `work` is the calling step."""
    parent = session.level
    level.breadcrumb = (*parent.breadcrumb, child.node)
    newest = absorb(level.tree, session.reader.frames(child), root=False)
    if newest is None:
        raise ValueError(f"No step of {child.node!r} was recorded.")
    # While the root's step is unfinished, it holds the log of every level.
    outer = session.root.cursor.attempt if isinstance(work, Attempt) else work
    if outer is not None:
        for entry in level.tree.entries:
            entry.log = outer.log.within({task.id for task in entry.tasks})
    level.cursor = tip_of(newest)
    session.levels = (*session.levels, level)
    session.listeners.tell(CHANGED)


def _entry(attempt: Attempt, checkpoint_id: str, due: tuple[str, ...]) -> TreeNode:
    return TreeNode(
        checkpoint_id,
        "step",
        due,
        attempt.tasks,
        attempt.base,
        attempt.seconds,
        attempt.first_questions,
        log=attempt.log,
        code=attempt.code,
        settings=attempt.settings,
    )


def land(
    session: Session,
    runtime: Backend,
    root: GraphCursor,
    flight: StepWatcher,
    answers: dict[str, Any],
) -> None:
    branch = root.cursor.branch
    attempt = branch.attempt
    assert attempt is not None
    for breadcrumb, graph in flight.children.items():
        session.notes.write_diagram(breadcrumb, runtime.child_shape(graph).diagram)
    attempt.tasks = attempt.tasks or session.reader.frame("", attempt.base).tasks
    attempt.log.order_calls(task.id for task in attempt.tasks)
    if made := _checkpoint_made(attempt, flight):
        entry = _entry(attempt, made.id, made.next)
        after = flight.checkpoints[-1]["values"]
        notice_repeats(runtime.shape, entry, branch.line, flight.results, after)
        session.levels = session.levels[:1]
        session.settle(root, branch, entry)
        if flight.error is None or not made.tasks:
            return
        # Building the next node's input can fail after the checkpoint is stored.
        attempt = begin(session, runtime, root)
        attempt.tasks = made.tasks
    elif flight.error is not None and answers and runtime.errors.is_invalid_resume(flight.error):
        attempt.log.tracebacks.clear()
        raise flight.error
    if runtime.reopens_questions:
        # A step that is answered again keeps the results of the tasks that had not asked.
        attempt.finished |= session.reader.frame("", attempt.base).finished
    _stall(runtime, attempt, flight)
    session.notes.write_attempt(attempt)
    if not (attempt.failed or attempt.questions):
        session.remark("A subgraph paused at a breakpoint of its own.")
    for depth, level in enumerate(session.levels[1:], 1):
        if not _stall_inside(session, level, flight):
            session.levels = session.levels[:depth]
            break
    session.listeners.tell(CHANGED)


def _checkpoint_made(attempt: Attempt, flight: StepWatcher) -> CheckpointInfo | None:
    for chunk in flight.checkpoints:
        if checkpoint_id_in(chunk["parent_config"]) == attempt.base:
            return CheckpointInfo(
                checkpoint_id_in(chunk["config"]) or "", attempt.base, {}, tasks_in(chunk)
            )
    return None


def tasks_in(chunk: dict[str, Any]) -> tuple[TaskRef, ...]:
    return tuple(TaskRef(task["id"], task["name"]) for task in chunk["tasks"])


def _stall(runtime: Backend, attempt: Attempt, flight: StepWatcher) -> None:
    error = None if isinstance(flight.error, Abandoned) else flight.error
    attempt.finished |= {task.id for task in flight.results}
    attempt.questions = tuple(
        Question(position, runtime.types.Interrupt(**asked))
        for position, task in enumerate(attempt.tasks)
        for asked in flight.asked.get(task.id, ())
    )
    attempt.first_questions = attempt.first_questions or attempt.questions
    _set_error(attempt, error)
    attempt.all_returned = error is not None and (
        not attempt.due() or "Before task with name" in "".join(getattr(error, "__notes__", ()))
    )
    if error is None:
        return
    if not any(len(at) == 1 and failure is error for at, failure in flight.failures.items()):
        # It belongs to no one task, as when two of them wrote the same key.
        due = [task for task in attempt.tasks if task.id not in attempt.finished]
        blamed = (due or attempt.tasks)[0]
        attempt.log.tracebacks[((blamed.node, blamed.id),)] = user_text(error)
    error.__traceback__ = user_traceback(error)


def _set_error(attempt: Attempt, error: BaseException | None) -> None:
    attempt.failed, attempt.error = error is not None, error
    attempt.headline = "" if error is None else headline(error)


def _stall_inside(session: Session, level: GraphCursor, flight: StepWatcher) -> bool:
    """Tell whether the root's step stopped within this subgraph's step."""
    branch = level.cursor.branch
    earlier = branch.attempt
    if earlier is None or session.reader.head(level.namespace) != earlier.base:
        return False
    attempt = attempt_at(session.reader.frame(level.namespace, earlier.base))
    attempt.seconds, attempt.code = earlier.seconds, earlier.code
    ids = {task.id for task in attempt.tasks}
    _set_error(attempt, next((e for at, e in flight.failures.items() if at[-1][1] in ids), None))
    branch.attempt = attempt
    return attempt.failed or bool(attempt.questions)


def fly(
    session: Session,
    level: GraphCursor,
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
    import_module(
        "lgkit.debugger._capture.calls"
    )  # It takes long, and is no part of the step's time.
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
    runtime: Backend,
    root: GraphCursor,
    answers: dict[str, Any],
    watched: set[str],
    wanted: Callable[[Arrival], bool] | None,
) -> StepWatcher:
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


def _note_the_base(root: GraphCursor, flight: StepWatcher | None) -> None:
    """A stream starts with the checkpoint that it runs from, which may be a copy of its own."""
    attempt = root.cursor.attempt
    if attempt is not None and flight is not None and flight.checkpoints:
        first = flight.checkpoints[0]
        attempt.base = checkpoint_id_in(first["config"]) or attempt.base
        attempt.tasks = tasks_in(first)
        root.tree.by_id[attempt.base] = root.cursor.entry


def _note_what_finished(session: Session, root: GraphCursor) -> None:
    """Tasks whose results were stored before the step was stopped will not run again."""
    if attempt := root.cursor.attempt:
        with suppress(Exception):
            attempt.finished |= session.reader.frame("", attempt.base).finished


def _is_known(session: Session, arrival: Arrival) -> bool:
    """A subgraph that is started again first comes to where it was."""
    return any(arrival.checkpoint_id in level.tree.by_id for level in session.levels[1:])
