"""Begin a superstep at a branch's tip, and put what became of it into the tree."""

from typing import Any

from lgkit._engine.notebook import latest
from lgkit._names import listed
from lgkit.debugger._events import CHANGED
from lgkit.debugger._findings import notice_repeats
from lgkit.debugger._flight import Abandoned, Arrival, Flight
from lgkit.debugger._level import Level, checkpoint_id_in, tip_of
from lgkit.debugger._log import Log
from lgkit.debugger._runtime import Runtime
from lgkit.debugger._session import Session
from lgkit.debugger._shape import Shape
from lgkit.debugger._stamps import differ
from lgkit.debugger._stored import Child, Frame, absorb, attempt_at
from lgkit.debugger._tracebacks import headline, user_text, user_traceback
from lgkit.debugger._tree import Attempt, Entry, Question, Task


def begin(session: Session, runtime: Runtime, level: Level) -> Attempt:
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


def _mention_kept_results(session: Session, level: Level, shape: Shape, attempt: Attempt) -> None:
    for node in dict.fromkeys(task.node for task in attempt.tasks if task.id in attempt.finished):
        stamp = session.code.stamp(shape, (*level.breadcrumb, node))
        if node not in attempt.due() and differ(attempt.code.get(node), stamp):
            session.remark(
                f"{node!r} had finished, and keeps the result of its old code. "
                f"To run it again, goto({level.cursor.entry.number}) and step()."
            )


def hold(session: Session, runtime: Runtime, arrival: Arrival) -> None:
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
    # While the root's step is unfinished, it holds the log of every level.
    outer = session.root.cursor.attempt if isinstance(work, Attempt) else work
    if outer is not None:
        for entry in level.tree.entries:
            entry.log = outer.log.within({task.id for task in entry.tasks})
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
        settings=attempt.settings,
    )


def land(
    session: Session, runtime: Runtime, root: Level, flight: Flight, answers: dict[str, Any]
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


def _checkpoint_made(attempt: Attempt, flight: Flight) -> Frame | None:
    for chunk in flight.checkpoints:
        if checkpoint_id_in(chunk["parent_config"]) == attempt.base:
            return Frame(checkpoint_id_in(chunk["config"]) or "", attempt.base, {}, tasks_in(chunk))
    return None


def tasks_in(chunk: dict[str, Any]) -> tuple[Task, ...]:
    return tuple(Task(task["id"], task["name"]) for task in chunk["tasks"])


def _stall(runtime: Runtime, attempt: Attempt, flight: Flight) -> None:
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


def _stall_inside(session: Session, level: Level, flight: Flight) -> bool:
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
