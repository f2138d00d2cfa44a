"""Run the nodes that are due at a branch's tip, and put what became of them into the tree.

A step is *live* when its nodes run, as against *replayed* from the record. It ends in one of four
ways:

- *Finished*: the runtime stored a checkpoint, which becomes the branch's new tip.
- *Suspended*: a task asked a question or failed. The attempt stays at the tip.
- *Held*: a subgraph that the user has stepped into came to a checkpoint, and waits there.
- *Abandoned*: the move was interrupted or stopped. The attempt stays, and can be run again.

What always holds:

- Only the root graph is ever run. A step of a subgraph is the part of the root's step from one hold
  to the next.
- A checkpoint is the base of one new attempt at most. Any other runs from a copy, so that no branch
  sees the writes of another.

This module does not decide whether to run or to replay, which `step` does. It does not know which
runtime it has.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from lgkit._abandoning import Abandoned
from lgkit._text import listed, preview
from lgkit.debugger._backends.stored import Child, attempt_at, checkpoint_id_in, extend_tree
from lgkit.debugger._capture.findings import notice_repeats
from lgkit.debugger._capture.inheriting import leave_tasks, mark_outdated
from lgkit.debugger._capture.leaks import notice_leaks
from lgkit.debugger._capture.tracebacks import headline, user_traceback
from lgkit.debugger._capture.watcher import Arrival, StepWatcher, Wanted
from lgkit.debugger._changes.diff import copied
from lgkit.debugger._cursor import GraphCursor, tip_of
from lgkit.debugger._fingerprints import differ
from lgkit.debugger._log import Log
from lgkit.debugger._session import Session
from lgkit.debugger._shape import Shape
from lgkit.debugger._span import Span
from lgkit.debugger._tree import Attempt, Question, TaskRef


class LiveStep:
    """One try at the step at the tip that `level` is on. Make one, and call `run` once.

    Args:
        session: The debugger's state.
        level: The root graph's level or a subgraph's, with its cursor at a tip.
        answers: The answers to pending questions, by id.
        awaited: For a new attempt, the calls that another run of the step has made already.
    """

    def __init__(
        self,
        session: Session,
        level: GraphCursor,
        answers: dict[str, Any] | None = None,
        awaited: Log | None = None,
    ) -> None:
        self._awaited = awaited
        self._session, self._backend = session, session.require_graph()
        self._level, self._answers = level, answers or {}
        # A sweep runs with a root level of its own, which is not the session's.
        self._root = session.root if level.namespace else level
        held, begun = session.watcher, self._root.cursor.attempt
        if held and not (begun and begun.log is held.log):  # It waits on another branch.
            held.give_up()
            session.abandon_step()
        self._watcher = None if held is None or held.abandoned else held

    def run(self, wanted: Wanted | None = None, *, leave: bool = False) -> bool:
        """Run the nodes that are due, and tell whether the level has a new entry.

        Args:
            wanted: Picks a subgraph to stop inside, for `step_into`.
            leave: Whether the level, a subgraph, runs on to its end, for `step_out`.
        """
        session, level = self._session, self._level
        before = level.cursor.entry
        attempt = self._begin(level)
        held = {each.namespace for each in session.levels[1 : -1 if leave else None]}
        watcher, arrival = self._run_until_it_stops(attempt, held, wanted)
        if arrival and arrival.call:
            session.remark(f"Breakpoint before the tool {_shown(arrival.call)}.")
            session.changed()
        elif arrival:
            self._hold(watcher, arrival)
        else:
            session.end_step()
            self._finish(watcher)
        return level.cursor.entry is not before and (level is self._root or level in session.levels)

    # Before the nodes run

    def _begin(self, level: GraphCursor) -> Attempt:
        """Return the attempt at a level's tip, a new one unless the last can be carried on."""
        branch, entry = level.cursor
        shape = level.shape  # After a load, a graph that a node builds is unknown until it runs.
        if shape and (gone := [n for n in dict.fromkeys(entry.next) if n not in shape.wiring]):
            raise ValueError(
                f"{listed(gone)} is due at #{entry.number}, and the graph has no such node. "
                "Go back to before the node that led to it, or use(graph) with a graph that has it."
            )
        attempt = branch.attempt
        if attempt and attempt.failed and not self._backend.can_retry(attempt):
            attempt = None
        if shape and attempt and attempt.due():
            self._mention_kept_results(level, shape, attempt)
        # A subgraph can carry on only from its newest checkpoint.
        if attempt is None or (level.namespace and attempt.base != self._head(level)):
            attempt = self._new_attempt(level)
        if shape:
            self._note_code(level, shape, attempt)
        return attempt

    def _head(self, level: GraphCursor) -> str | None:
        return self._session.reader.head(level.namespace)

    def _new_attempt(self, level: GraphCursor) -> Attempt:
        """Start a step afresh. It runs from a copy, unless the tip is the untouched newest."""
        (branch, entry), namespace = level.cursor, level.namespace
        base = entry.id
        if self._head(level) != base or entry.used:
            if namespace:
                # The held subgraph is at another checkpoint, so the root's step must start again.
                self._session.abandon_step()
                self._watcher = None
            base = self._backend.copy(branch, namespace, entry)
            level.tree.alias(base, entry)
        entry.mark_used()
        # The calls of an earlier try were made and paid for, so they stay in the log.
        log = Log(spans=branch.attempt.log.spans) if branch.attempt else self._awaited or Log()
        tasks = self._session.reader.checkpoint(namespace, base).tasks if namespace else ()
        attempt = Attempt(base, tasks, log=log)
        branch.set_attempt(attempt)
        return attempt

    def _note_code(self, level: GraphCursor, shape: Shape, attempt: Attempt) -> None:
        """Note what code is about to run, so that a later step can tell whether it is new."""
        code = self._session.code
        for node in dict.fromkeys(level.cursor.next):
            place = (*level.breadcrumb, node)
            attempt.note_code(node, code.fingerprint(shape, place), code.settings(shape, place))

    def _mention_kept_results(self, level: GraphCursor, shape: Shape, attempt: Attempt) -> None:
        finished = (task.node for task in attempt.tasks if task.id in attempt.finished)
        for node in dict.fromkeys(finished):
            fingerprint = self._session.code.fingerprint(shape, (*level.breadcrumb, node))
            if node not in attempt.due() and differ(attempt.code.get(node), fingerprint):
                self._session.remark(
                    f"{node!r} had finished, and keeps the result of its old code. "
                    f"To run it again, goto({level.cursor.entry.number}) and step()."
                )

    # While they run

    def _run_until_it_stops(
        self, attempt: Attempt, held: set[str], wanted: Wanted | None
    ) -> tuple[StepWatcher, Arrival | None]:
        """Start the root's step, or let it go on. Wait until it ends or a subgraph is held."""
        session = self._session
        session.turn.start_running()
        # The watcher imports this, and the first time that takes too long to count as the step's.
        import lgkit.debugger._capture.calls  # noqa: F401

        with session.turn.within(self._running(attempt)):
            if (watcher := self._watcher) is None:
                watcher = self._start(held, wanted)
            else:
                watcher.hold_at(held, wanted, session.breakpoints.tools())
                watcher.release()
            while (arrival := watcher.wait()) and self._is_known(arrival):
                watcher.release()
        watcher.stop_picking()
        return watcher, arrival

    @contextmanager
    def _running(self, attempt: Attempt) -> Iterator[None]:
        """Time the nodes, and abandon the step if the move is cut short."""
        began = time.perf_counter()
        try:
            yield
        except BaseException:
            self._abandon()
            raise
        else:
            self._note_base()
        finally:
            levels = (self._root, *self._session.levels[1:])
            for each in filter(None, {attempt, *(level.cursor.attempt for level in levels)}):
                each.add_time(time.perf_counter() - began)

    def _start(self, held: set[str], wanted: Wanted | None) -> StepWatcher:
        """Have the backend run the root graph's step."""
        session, backend, root = self._session, self._backend, self._root
        attempt, branch = self._begin(root), root.cursor.branch
        asked = {each.interrupt.id: each.interrupt.value for each in attempt.questions}
        pairs = [(asked[id], answer) for id, answer in self._answers.items() if id in asked]
        attempt.log.note_answers(copied(pairs))
        mark_outdated(attempt, is_answered=bool(self._answers))
        attempt.log.forget_unfinished(attempt.finished)
        tools = session.breakpoints.tools()
        may_be_held = bool(held or wanted or tools)
        leave_tasks(attempt.log, session.tasks_left() if root is session.root else ())
        watcher = session.new_watcher(
            attempt.log, branch.tip, attempt.base, may_be_held=may_be_held
        )
        watcher.hold_at(held, wanted, tools)
        inline = not (may_be_held or watcher.loop) and backend.runs_inline(root.cursor.next)
        self._watcher = watcher
        session.begin_step(watcher)
        watcher.launch(
            partial(backend.step, watcher, branch, attempt.base, self._answers),
            backend.locate,
            inline=inline,
        )
        return watcher

    def _is_known(self, arrival: Arrival) -> bool:
        """Tell whether a subgraph that was started again has only come to where it had been."""
        for level in self._session.levels[1:]:
            if arrival.checkpoint_id in level.tree.by_id:
                level.use(level.shape or self._backend.child_shape(arrival.graph))
                return True
        return False

    def _note_base(self) -> None:
        """Learn from the stream's first chunk where the run started. It may have made a copy."""
        root, watcher = self._root, self._watcher
        if (attempt := root.cursor.attempt) and watcher and watcher.checkpoints:
            first = watcher.checkpoints[0]
            attempt.runs_from(checkpoint_id_in(first["config"]) or attempt.base, _tasks_in(first))
            root.tree.alias(attempt.base, root.cursor.entry)

    def _abandon(self) -> None:
        """Give up after an interrupt or a stop. Tasks that had finished will not run again."""
        if self._watcher:
            self._watcher.give_up()
        self._session.abandon_step()
        self._session.turn.note_unfinished(
            "Stopped in the middle of a step, which step() will take again."
        )
        self._note_base()
        if attempt := self._root.cursor.attempt:
            with suppress(Exception):
                attempt.note_finished(self._session.reader.checkpoint("", attempt.base).finished)

    # When a subgraph is held

    def _hold(self, watcher: StepWatcher, arrival: Arrival) -> None:
        """Show the checkpoint at which a subgraph is held: as a new level, or its next entry."""
        session = self._session
        namespaces = [level.namespace for level in session.levels]
        if arrival.namespace not in namespaces:
            self._enter(arrival)
            return
        session.keep_levels(namespaces.index(arrival.namespace) + 1)
        level = session.level
        branch = level.cursor.branch
        made = session.reader.checkpoint(arrival.namespace, arrival.checkpoint_id)
        if (attempt := branch.attempt) and made.parent_id == attempt.base:
            log = watcher.log.within({task.id for task in attempt.tasks})
            session.record(level, branch, attempt.as_entry(made.id, made.next, log))
            return
        # The subgraph has started over, as under a retry policy.
        call = Child(level.breadcrumb[-1], level.namespace, _base_of(session.levels[-2]))
        newest = extend_tree(level.tree, session.reader.checkpoints(call), root=False)
        session.move_to(level, tip_of(newest or branch))

    def _enter(self, arrival: Arrival) -> None:
        session, parent = self._session, self._session.level
        call = Child(arrival.address[-1][0], arrival.namespace, _base_of(parent))
        shape = self._backend.child_shape(arrival.graph)
        level = GraphCursor(session.reader, shape, call.namespace, (*parent.breadcrumb, call.node))
        # While the root's step is unfinished, its log holds the records of every level.
        outer = parent.cursor.attempt and session.root.cursor.attempt
        session.enter(level, call, outer.log if outer else None)

    # When the root's step has ended

    def _finish(self, watcher: StepWatcher) -> None:
        """Add an entry if the step made a checkpoint. If it asked or failed, suspend it."""
        session, backend, root = self._session, self._backend, self._root
        branch, error = root.cursor.branch, watcher.error
        attempt = branch.attempt
        assert attempt is not None
        for breadcrumb, graph in watcher.children.items():
            session.notes.write_diagram(breadcrumb, backend.child_shape(graph).diagram)
        if not attempt.tasks:
            attempt.runs_from(attempt.base, session.reader.checkpoint("", attempt.base).tasks)
        attempt.log.order_calls(task.id for task in attempt.tasks)
        notice_leaks(root.tree, branch, attempt.log)
        if made := _checkpoint_after(attempt.base, watcher):
            self._mention_unused_result(attempt.log.drop_awaited())
            due = _tasks_in(made)
            checkpoint_id = checkpoint_id_in(made["config"]) or ""
            entry = attempt.as_entry(checkpoint_id, tuple(task.node for task in due), attempt.log)
            after = watcher.checkpoints[-1]["values"]
            notice_repeats(backend.shape, entry, branch.line, watcher.results, after)
            session.keep_levels(1)
            session.record(root, branch, entry)
            if error is None or not due:
                return
            # The checkpoint was stored, and then the next node's input could not be built. That
            # is a failure of the next step.
            attempt = self._begin(root)
            attempt.runs_from(attempt.base, due)
        elif error is not None and self._answers and backend.errors.is_invalid_resume(error):
            # The answer was refused, so the question still stands, and the step has not failed.
            attempt.log.clear_tracebacks()
            raise error
        self._suspend(attempt, watcher)

    def _mention_unused_result(self, unused: list[Span]) -> None:
        for span in (span for span in unused if span.source == "fork"):
            self._session.remark(
                f"{span.name!r} was not called in the same way this time, so the result that the "
                "fork gave it was not used."
            )

    def _suspend(self, attempt: Attempt, watcher: StepWatcher) -> None:
        """Keep a step that asked or failed at its branch's tip, for a later move to carry on."""
        session, backend = self._session, self._backend
        if backend.reopens_questions:
            # A step that is answered again keeps the results of the tasks that had not asked.
            attempt.note_finished(session.reader.checkpoint("", attempt.base).finished)
        attempt.note_finished(task.id for task in watcher.results)
        attempt.note_questions(
            tuple(
                Question(position, backend.types.Interrupt(**asked))
                for position, task in enumerate(attempt.tasks)
                for asked in watcher.asked.get(task.id, ())
            )
        )
        error = None if isinstance(watcher.error, Abandoned) else watcher.error
        self._note_error(attempt, error)
        if attempt.questions:
            attempt.log.note_question()
        if error is not None:
            _show_traceback(attempt, watcher, error)
        session.notes.write_attempt(attempt)
        if not (attempt.failed or attempt.questions):
            session.remark("A subgraph paused at a breakpoint of its own.")
        for depth, level in enumerate(session.levels[1:], 1):
            if not self._suspend_inside(level, watcher):
                session.keep_levels(depth)
                break
        session.changed()

    def _note_error(self, attempt: Attempt, error: BaseException | None) -> None:
        attempt.note_error(error, "" if error is None else headline(error, self._session.secrets()))

    def _suspend_inside(self, level: GraphCursor, watcher: StepWatcher) -> bool:
        """Suspend a subgraph's step too. Tell whether that is where the root's step stopped."""
        branch = level.cursor.branch
        earlier = branch.attempt
        if earlier is None or self._head(level) != earlier.base:
            return False
        attempt = attempt_at(self._session.reader.checkpoint(level.namespace, earlier.base))
        attempt.restore(earlier.seconds, earlier.code, attempt.log)
        ids = {task.id for task in attempt.tasks}
        errors = (error for at, error in watcher.failures.items() if at[-1][1] in ids)
        self._note_error(attempt, next(errors, None))
        branch.set_attempt(attempt)
        return attempt.failed or bool(attempt.questions)


def _shown(call: Span) -> str:
    given = call.input.items() if isinstance(call.input, dict) else [("input", call.input)]
    return f"{call.name}({', '.join(f'{key}={preview(value, 40)}' for key, value in given)})"


def _base_of(level: GraphCursor) -> str:
    attempt = level.cursor.attempt
    return attempt.base if attempt else ""


def _checkpoint_after(base: str, watcher: StepWatcher) -> dict[str, Any] | None:
    """Return the stream's chunk for the checkpoint that a step from `base` stored, if it did."""
    chunks = watcher.checkpoints
    return next((each for each in chunks if checkpoint_id_in(each["parent_config"]) == base), None)


def _tasks_in(chunk: dict[str, Any]) -> tuple[TaskRef, ...]:
    return tuple(TaskRef(task["id"], task["name"]) for task in chunk["tasks"])


def _show_traceback(attempt: Attempt, watcher: StepWatcher, error: BaseException) -> None:
    """See that some task's output has the error, and cut its traceback to the user's frames."""
    if not any(len(at) == 1 and failure is error for at, failure in watcher.failures.items()):
        # It belongs to no one task, as when two of them wrote the same key.
        due = [task for task in attempt.tasks if task.id not in attempt.finished]
        blamed = (due or attempt.tasks)[0]
        attempt.log.set_traceback(((blamed.node, blamed.id),), watcher.traceback_of(error))
    error.__traceback__ = user_traceback(error)
