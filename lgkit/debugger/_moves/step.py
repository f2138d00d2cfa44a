"""Take one superstep: along the record when it still holds, else by running the nodes.

Many steps at a time: a run to the next reason to stop, and a sweep of runs.

Step into and out of subgraphs, running or recorded.
"""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from lgkit._engine.interrupts import is_question_id
from lgkit._text import listed, preview, suggest
from lgkit.constants import START
from lgkit.debugger._backends.stored import Child
from lgkit.debugger._breakpoints import holds, is_hit
from lgkit.debugger._capture.findings import loop_in
from lgkit.debugger._capture.watcher import Arrival
from lgkit.debugger._changes.diff import same
from lgkit.debugger._concurrency import Event
from lgkit.debugger._cursor import Cursor, GraphCursor, tip_of
from lgkit.debugger._fingerprints import differ
from lgkit.debugger._moves import fork
from lgkit.debugger._moves.live_step import enter, fly
from lgkit.debugger._session import Session
from lgkit.debugger._tree import Attempt, Question, TreeNode


def step(
    session: Session, level: GraphCursor, wanted: Callable[[Arrival], bool] | None = None
) -> bool:
    """Tell whether the cursor has moved on. `wanted` picks a subgraph to stop inside."""
    if _route_input_again(session, level):
        return True
    cursor = level.cursor
    if following := cursor.following:
        renewed = renewed_nodes(session, level, following)
        if not renewed:
            _mention_new_settings(session, level, following)
            session.move_to(level, Cursor(cursor.branch, following))
            return True
        fork.fork(session, level, cursor.entry)
        cause = "" if session.announced else f", for the new code in {listed(renewed)}"
        session.remark(f"Forked {level.cursor.branch.name!r} at #{cursor.entry.number}{cause}.")
    elif not cursor.entry.next or level.recorded:
        back = f" step_out() returns from {level.breadcrumb[-1]!r}." if level.namespace else ""
        session.remark(f"Nothing is left to run.{back}")
        return False
    elif cursor.status == "interrupted" and not renewed_nodes(session, level, cursor.attempt):
        session.remark("Answer with resume(value).")
        return False
    return fly(session, level, {}, wanted)


def _mention_new_settings(session: Session, level: GraphCursor, entry: TreeNode) -> None:
    """A prompt or model that was changed in another cell is not new code, so it forks nothing."""
    for node, earlier in entry.settings.items() if level.shape and not level.recorded else ():
        assert level.shape
        now = session.code.settings(level.shape, (*level.breadcrumb, node))
        if names := [
            name for name, value in earlier.items() if not same(now.get(name, value), value)
        ]:
            session.remark(
                f"{node!r} was replayed, though {listed(names)} has been set since. "
                "To run it again, fork() before it."
            )


def renewed_nodes(
    session: Session, level: GraphCursor, work: TreeNode | Attempt | None
) -> list[str]:
    """Return the nodes whose code is no longer what did this work."""
    if work is None or level.shape is None or level.recorded:
        return []
    return [
        node
        for node, recorded in work.code.items()
        if node != START
        and differ(recorded, session.code.stamp(level.shape, (*level.breadcrumb, node)))
    ]


def _route_input_again(session: Session, level: GraphCursor) -> bool:
    """The edges from START are code too, and what they chose is stored with the input."""
    cursor, following = level.cursor, level.cursor.following
    recorded = cursor.entry.code.get(START)
    if recorded is None or level.shape is None or (following and following.kind != "step"):
        return False
    if not differ(recorded, session.code.stamp(level.shape, (*level.breadcrumb, START))):
        return False
    fork.fork(session, level, cursor.entry, as_node=START)
    session.remark(f"The way from START is new: forked {level.cursor.branch.name!r}.")
    return True


def resume(session: Session, level: GraphCursor, value: Any) -> bool:
    runtime, _ = fork.require_editable(session, level)
    cursor = level.cursor
    questions = cursor.questions or _asked_elsewhere(level, cursor)
    if not questions and (attempt := cursor.attempt) and attempt.failed:
        if attempt.answered:
            return _answer_again(session, level, attempt, value)
        if attempt.first_questions:
            raise RuntimeError(
                f"The step from #{cursor.entry.number} has had its answer, and then failed. "
                "Call step() to try it again, or fork() and step() to be asked afresh."
            )
    if not questions:
        raise RuntimeError(
            f"There is no question to answer at #{cursor.entry.number}, where the status is "
            f"{cursor.status!r}. Call step() or run(), or go back to a question."
        )
    answers = _answers(questions, value)
    if old := cursor.following:
        fork.fork(session, level, cursor.entry)
        session.remark(f"Forked {level.cursor.branch.name!r} for the new answer.")
        reopens = runtime.reopens_questions and not level.namespace
        if reopens and old.base and not renewed_nodes(session, level, old):
            level.cursor.branch.attempt = Attempt(
                old.base, questions=questions, first_questions=questions, code=dict(old.code)
            )
    if level.cursor.attempt is None:
        return _ask_and_answer(session, level, [(questions, answers)])
    return _answer(session, level, answers)


def _answer(session: Session, level: GraphCursor, answers: dict[str, Any]) -> bool:
    before = level.cursor.attempt
    assert before is not None
    answered = (*before.answered, (before.questions, answers))
    moved = fly(session, level, answers)
    if not moved and (attempt := level.cursor.attempt):
        attempt.answered = answered
    return moved


def _answer_again(session: Session, level: GraphCursor, failed: Attempt, value: Any) -> bool:
    """The node may have failed over its last answer, which `value` then takes the place of."""
    *earlier, (questions, _) = failed.answered
    answers = _answers(questions, value)
    fork.fork(session, level, level.cursor.entry)
    session.remark(f"Forked {level.cursor.branch.name!r} for the new answer.")
    return _ask_and_answer(session, level, [*earlier, (questions, answers)])


def _ask_and_answer(
    session: Session, level: GraphCursor, rounds: list[tuple[tuple[Question, ...], dict[str, Any]]]
) -> bool:
    """This branch has yet to ask, and its questions will have ids of their own."""
    moved = fly(session, level, {})
    for questions, answers in rounds:
        if moved or not level.cursor.questions:
            session.remark("The question was not asked this time, so the answer was not used.")
            return False
        moved = _answer(session, level, _for_new_ids(questions, answers, level.cursor.questions))
    return moved


def _asked_elsewhere(level: GraphCursor, cursor: Cursor) -> tuple[Question, ...]:
    """A fork that was made at a question can be answered straight away."""
    if cursor.following or cursor.attempt:
        return ()
    entry: TreeNode | None = cursor.entry
    while entry is not None and entry.next == cursor.entry.next:
        for branch in level.tree.branches.values():
            if branch.holds(entry) and (questions := Cursor(branch, entry).questions):
                return questions
        entry = entry.previous if entry.kind == "edit" else None
    return ()


def _answers(questions: tuple[Question, ...], value: Any) -> dict[str, Any]:
    pending = {question.interrupt.id: question.interrupt.value for question in questions}
    if isinstance(value, dict) and value and all(map(is_question_id, value)):
        for key in value:
            if key not in pending:
                raise ValueError(f"No pending question has the id {key!r}. {suggest(key, pending)}")
        return value
    if len(pending) > 1:
        shown = ", ".join(f"{key!r} ({preview(asked, 40)})" for key, asked in pending.items())
        raise ValueError(
            f"{len(pending)} questions are pending, so answer with {{id: value}}: {shown}."
        )
    # The deprecated NodeInterrupt takes no answer, and has no real id.
    return {key: value for key in pending if is_question_id(key)}


def _for_new_ids(
    old: tuple[Question, ...], answers: dict[str, Any], new: tuple[Question, ...]
) -> dict[str, Any]:
    unmatched, matched = list(new), {}
    for question in old:
        peers = [each for each in unmatched if each.position == question.position]
        alike = [each for each in peers if same(each.interrupt.value, question.interrupt.value)]
        if peers:
            unmatched.remove(twin := (alike or peers)[0])
            if question.interrupt.id in answers:
                matched[twin.interrupt.id] = answers[question.interrupt.id]
    return matched


MOST_STEPS = 100


def checked_count(name: str, count: Any, least: int = 0) -> int:
    if not hasattr(count, "__index__") or isinstance(count, bool) or count < least:
        raise ValueError(f"{name} is a whole number, {least} or more, not {preview(count)}.")
    return int(count)


def steps(session: Session, level: GraphCursor, count: int) -> None:
    for _ in range(count):
        if not step(session, level) or _over(level.cursor) or _told_to_stop(session):
            return


def run(
    session: Session,
    level: GraphCursor,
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
    session: Session,
    level: GraphCursor,
    entry: TreeNode,
    until: str | Callable[[Any], object] | None,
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


def _name_loop(session: Session, level: GraphCursor, count: int, cause: str) -> None:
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


def sweep(session: Session, start: TreeNode, updates: Mapping[str, Any]) -> dict[str, Cursor]:
    """Fork and run each update with a cursor of its own, and return where each ended."""
    runtime, shape = fork.require_editable(session, session.root)
    if not isinstance(updates, Mapping):
        raise TypeError(f"A sweep takes {{branch name: update}}, not {preview(updates)}.")
    for name, update in updates.items():
        fork.checked_name(name)
        fork.checked_update(runtime, shape, session.root.values(start), update)
    ends: dict[str, Cursor] = {}
    for name, update in updates.items():
        if _told_to_stop(session):
            break
        session.listeners.tell(Event("progress", text=name, done=len(ends), total=len(updates)))
        level = copy.copy(session.root)
        fork.fork(session, level, start, update, name)
        if level.cursor.next:
            run(session, level, None, MOST_STEPS, breakpoints=False)
        ends[name] = level.cursor
    session.listeners.tell(Event("progress", done=len(updates), total=len(updates)))
    return ends


def recorded_calls(level: GraphCursor, entry: TreeNode | None) -> list[Child]:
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
    if following and not renewed_nodes(session, level, following):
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
    elif step(session, level, wanted) and len(session.levels) == depth:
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


def _enter_recorded(session: Session, call: Child, step: TreeNode) -> GraphCursor:
    parent = session.level
    shape = parent.shape.subgraphs.get(call.node) if parent.shape else None
    level = GraphCursor(session.reader, shape, call.namespace)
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
