"""Do in a new debugger all that was done in a recorded one, and compare after each move.

The two histories are the *recorded* one and *today's*. An entry that several branches share is made
once. A script accounts for the calls, and `why`'s comparison for the states and the routes.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any

from lgkit._abandoning import Abandoned
from lgkit.debugger import Debugger
from lgkit.debugger._backends.stored import checkpoint_id_in
from lgkit.debugger._capture.tracebacks import headline
from lgkit.debugger._capture.watcher import Arrival, current_watcher
from lgkit.debugger._changes.comparable import Comparable
from lgkit.debugger._changes.diff import change_at, same
from lgkit.debugger._changes.paths import ABSENT
from lgkit.debugger._cursor import Cursor, GraphCursor, tip_of
from lgkit.debugger._log import Log
from lgkit.debugger._moves import fork
from lgkit.debugger._moves.step import run_live
from lgkit.debugger._session import Session
from lgkit.debugger._tree import Attempt, Branch, TreeNode
from lgkit.debugger._why import Called, Comparison, Difference, Step, Task
from lgkit.debugger._why_steps import steps_to
from lgkit.evaluation._verify_inside import Inner, Pairing, Place, entries_within, questions_within
from lgkit.evaluation._verify_script import MessageIds, StepScript


def works_on(branch: Branch) -> list[TreeNode | Attempt]:
    """Return a branch's entries, and its unfinished step if that has failed or waits."""
    last = branch.attempt
    return [*branch.line, *([last] if last and (last.failed or last.questions) else [])]


class Replay:
    """Makes today's history.

    Args:
        recorded: The session of the recorded history. It is only read.
        today: A debugger on an empty thread.
        ignore: Patterns of text that may differ.
    """

    def __init__(
        self, recorded: Session, today: Debugger, ignore: Sequence[re.Pattern[str]]
    ) -> None:
        self._recorded, self._debugger, self._today = recorded, today, today._session
        self._comparable, self._ids = Comparable(ignore), MessageIds()
        self._made: dict[TreeNode, TreeNode] = {}

    def follow(self, branch: Branch) -> Difference | None:
        """Make what a branch has and today's history lacks. Return the first departure."""
        before: TreeNode | None = None
        for work in works_on(branch):
            if work not in self._made and (found := self._repeat(branch, before, work)):
                return found
            before = work if isinstance(work, TreeNode) else None
        return None

    def _repeat(
        self, branch: Branch, before: TreeNode | None, work: TreeNode | Attempt
    ) -> Difference | None:
        recorded, today = self._recorded, self._today
        kind = work.kind if isinstance(work, TreeNode) else "step"
        name = work.lane.name if isinstance(work, TreeNode) else branch.name
        start = self._made[before] if before else None
        if start and kind != "edit":
            self._go_to(start, name)
        inner = entries_within(recorded.backend, work.base) if work.base else ()
        edits = {each.place: each for each in inner if each.entry.kind == "edit"}
        for each in edits.values():
            recorded.notes.restore(each.level)
        logs = [work.log, *(each.entry.log for each in edits.values())]
        self._comparable.learn([(s.input, s.result) for log in logs for _, s in log.spans])
        script = StepScript(logs, Comparison(self._comparable), self._ids, self._abandon)
        today.rules.follow(script)
        found = refusal = None
        try:
            if not isinstance(work, TreeNode) or kind == "step":
                found = self._step(work, script, edits)
            elif kind == "input":
                self._input(work, start)
            elif start:
                self._move(partial(self._edit, recorded.root, work, start, name))
        except (Exception, Abandoned) as error:
            what = f"the recorded {'edit' if edits else kind} cannot be applied"
            change = change_at(("error",), ABSENT, headline(error, today.secrets()))
            refusal = script.departure or Difference("state", what, [change], (kind,))
        finally:
            today.rules.follow(None)
        if script.unanswerable:
            call = script.unanswerable
            raise ValueError(
                f"The {call.kind} {call.name!r} is called in a way that cannot be answered from a "
                "record, so the call was stopped. Use invoke, stream or batch, and record the run "
                "again."
            )
        end = Cursor(branch, work) if isinstance(work, TreeNode) else tip_of(branch)
        if found := refusal or self._departure(end, work, before, script, found):
            return found._replace(at=(getattr(work, "number", None), None))
        if isinstance(work, TreeNode):
            self._made[work] = made = today.root.cursor.entry
            self._ids.pair(recorded.root.values(work), today.root.values(made))
        return None

    # The moves

    def _move(self, act: Callable[[], object]) -> None:
        self._debugger._move(act)

    def _abandon(self) -> None:
        if watcher := self._today.watcher or current_watcher.get(None):
            watcher.abandon()

    def _go_to(self, start: TreeNode, name: str) -> None:
        """Stand at `start`, on a branch that ends there."""
        cursor = self._today.root.cursor
        is_there = cursor.entry is start and not cursor.following and not cursor.attempt
        if not is_there or cursor.branch.name != name:
            self._move(lambda: fork.fork(self._today, self._today.root, start, name=name))

    def _input(self, entry: TreeNode, start: TreeNode | None) -> None:
        reader = self._recorded.reader
        input = reader.waiting_input("", entry.id)
        if input is None:
            input = reader.waiting_input("", reader.checkpoint("", entry.id).parent_id or "")
        cursor = self._today.root.cursor if start else None
        with self._today.lock.take():
            fork.send(self._today, cursor, self._ids.translated(input))

    def _edit(self, level: GraphCursor, entry: TreeNode, start: TreeNode, name: str | None) -> None:
        """A thread keeps what an edit led to, and not the update, so the keys are overwritten."""
        assert entry.previous
        today, recorded = self._today, self._recorded
        backend, shape = fork.require_editable(today, today.level)
        old, new = level.values(entry.previous), self._ids.translated(level.state(entry))
        if shape.keys is None:
            update = None if same(old, level.values(entry)) else new
            if update is not None and any(shape.reducers.values()):
                update = backend.types.Overwrite(update)
        else:
            keys = (k for k, v in level.values(entry).items() if not same(old.get(k, ABSENT), v))
            update = {key: backend.types.Overwrite(new[key]) for key in keys}
        earlier, variant = (recorded.variant(level, each) for each in (entry.previous, entry))
        changes: dict[str, Any] = {"context": {}, "config": {}}
        for (section, field), value in variant.known.items() if variant is not earlier else ():
            changes[section][field] = value
        fork.fork(today, today.level, start, update, name, entry.as_node, **changes)

    def _step(
        self, work: TreeNode | Attempt, script: StepScript, edits: dict[Place, Inner]
    ) -> Difference | None:
        """Take the step as far as it was recorded. Return how its questions differ, if they do."""
        today, root = self._today, self._today.root
        asked, start = questions_within(self._recorded.backend, work), root.cursor.entry
        answers: dict[str, Any] = {}
        waiting = dict(edits)
        while True:
            stored = len(today.reader.record("", start.id)[0].checkpoints)
            reached: list[Inner] = []
            wanted = partial(self._stop_for_an_edit, waiting, reached) if waiting else None
            self._move(partial(run_live, today, root, answers, wanted=wanted))
            script.next_try(was_cut_short=bool(reached))
            if reached and not script.departure:
                self._move(partial(self._edit_inside, reached[0], waiting))
                answers = {}
                continue
            is_done = root.cursor.entry is not start
            step = root.cursor.entry if is_done else root.cursor.attempt
            assert step
            now = questions_within(today.backend, step)
            pairing = Pairing(asked, now, (work.log, step.log), Comparison(self._comparable))
            pending = [each.interrupt.id for each in root.cursor.questions if not is_done]
            answers = {id: pairing.answers[id] for id in pending if id in pairing.answers}
            if len(pending) == 1 == len(pairing.answers):  # Some subgraphs change the id.
                answers = dict(zip(pending, pairing.answers.values(), strict=True))
            has_moved = len(today.reader.record("", start.id)[0].checkpoints) > stored
            # With no question, it is a subgraph that has paused at a breakpoint of its own.
            goes_on = answers or (has_moved and not pending)
            is_over = is_done or root.cursor.status == "failed" or script.departure
            if is_over or pairing.has_new_questions or not goes_on:
                return pairing.difference(", ".join(dict.fromkeys(start.next)))

    def _stop_for_an_edit(
        self, edits: dict[Place, Inner], reached: list[Inner], arrival: Arrival
    ) -> bool:
        """Cut the step short if a subgraph has come to where the recorded one was edited."""
        watcher, nodes = current_watcher.get(), [node for node, _ in arrival.address]
        if reached or not any(nodes[-1] == each.calls[-1].node for each in edits.values()):
            return False
        base = checkpoint_id_in(watcher.checkpoints[0]["config"]) or ""
        for each in entries_within(self._today.backend, base, arrival):
            is_here = each.level.tree.by_id.get(arrival.checkpoint_id) is each.entry
            if is_here and _after(each.place) in edits:
                reached.append(each)
                watcher.give_up()
                break
        return False

    def _edit_inside(self, reached: Inner, edits: dict[Place, Inner]) -> None:
        today, place = self._today, reached.place
        try:
            for call in reached.calls:
                today.look_into(call, None)
            while edit := edits.pop(place := _after(place), None):
                self._edit(edit.level, edit.entry, today.level.cursor.entry, None)
        finally:
            today.keep_levels(1)

    # The comparison

    def _departure(
        self,
        end: Cursor,
        work: TreeNode | Attempt,
        before: TreeNode | None,
        script: StepScript,
        questions: Difference | None,
    ) -> Difference | None:
        """Return the difference that came first in one step, input or edit."""
        compare = partial(self._compare, end, work, before)
        states = compare(with_calls=False)
        cursor = self._today.root.cursor
        is_done = cursor.entry is not (self._made[before] if before else None)
        # What ran beside a task that failed may have been cancelled at any point.
        has_failed = not is_done and cursor.status == "failed"
        if script.departure:
            # An earlier step of a subgraph may have gone wrong, of which the call is the effect.
            cause = compare(with_calls=True)
            is_earlier = cause and cause.cause == "state" and not _is_about_an_error(cause)
            return cause if is_earlier and not questions else script.departure
        if has_failed and states:
            return states
        not_made = None if has_failed or (questions and not is_done) else script.not_made()
        if states or not_made:
            is_plain = not any("is_outdated" in span.details for _, span in work.log.spans)
            cause = compare(with_calls=True) if is_plain else None
            is_named = cause and not_made and cause.calls[0] == not_made.calls[0]
            if cause and not (is_named or (questions and len(cause.way) == 1)):
                return cause
        if not (found := questions or not_made or states) and is_done != (work is end.entry):
            ends = ["finished", "did not finish"][:: -1 if is_done else 1]
            way = (", ".join(dict.fromkeys(task.node for task in work.tasks)),)
            return Difference(
                "state", "the step ended otherwise", [change_at(("step",), *ends)], way
            )
        return found

    def _compare(
        self, end: Cursor, work: TreeNode | Attempt, before: TreeNode | None, *, with_calls: bool
    ) -> Difference | None:
        recorded, today = self._recorded, self._today
        start = self._made[before] if before else None
        cursor = today.root.cursor
        sides = [
            (recorded, end, work.log, before),
            (today, cursor, cursor.attempt.log if cursor.attempt else Log(), start),
        ]
        runs: list[list[Step]] = []
        for session, at, log, first in sides:
            steps = steps_to(session.backend, session.root, at, log, first, with_calls=with_calls)
            runs.append(list(map(_bare, islice(steps, 2 if before else 1))))
        found = Comparison(self._comparable).of_runs(*runs)
        what = found.what.removesuffix(", and its calls were not recorded")
        return found._replace(what=what) if found.cause else None


def _bare(step: Step) -> Step:
    """Leave out the context, which the caller may choose, and the questions, which are paired."""

    def bare(call: Called) -> Called:
        return Called(call.span, list(map(bare, call.calls)), list(map(_bare, call.steps)))

    tasks = [
        Task(each.node, list(map(bare, each.calls)), writes=each.writes) for each in step.tasks
    ]
    return step._replace(settings=(), tasks=tasks)


def _after(place: Place) -> Place:
    return (*place[:-1], place[-1] + 1)


def _is_about_an_error(difference: Difference) -> bool:
    return any(change.path == "error" for change in difference.changes)
