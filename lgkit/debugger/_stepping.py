"""Take one superstep: along the record when it still holds, else by running the nodes."""

import re
from collections.abc import Callable
from typing import Any

from lgkit._names import listed, suggest
from lgkit._preview import preview
from lgkit.constants import START
from lgkit.debugger import _forks
from lgkit.debugger._equality import same
from lgkit.debugger._flight import Arrival
from lgkit.debugger._flying import fly
from lgkit.debugger._level import Cursor, Level
from lgkit.debugger._session import Session
from lgkit.debugger._stamps import differ
from lgkit.debugger._tree import Attempt, Entry, Question


def step(session: Session, level: Level, wanted: Callable[[Arrival], bool] | None = None) -> bool:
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
        _forks.fork(session, level, cursor.entry)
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


def _mention_new_settings(session: Session, level: Level, entry: Entry) -> None:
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


def renewed_nodes(session: Session, level: Level, work: Entry | Attempt | None) -> list[str]:
    """Return the nodes whose code is no longer what did this work."""
    if work is None or level.shape is None or level.recorded:
        return []
    return [
        node
        for node, recorded in work.code.items()
        if node != START
        and differ(recorded, session.code.stamp(level.shape, (*level.breadcrumb, node)))
    ]


def _route_input_again(session: Session, level: Level) -> bool:
    """The edges from START are code too, and what they chose is stored with the input."""
    cursor, following = level.cursor, level.cursor.following
    recorded = cursor.entry.code.get(START)
    if recorded is None or level.shape is None or (following and following.kind != "step"):
        return False
    if not differ(recorded, session.code.stamp(level.shape, (*level.breadcrumb, START))):
        return False
    _forks.fork(session, level, cursor.entry, as_node=START)
    session.remark(f"The way from START is new: forked {level.cursor.branch.name!r}.")
    return True


def resume(session: Session, level: Level, value: Any) -> bool:
    runtime, _ = _forks.require_editable(session, level)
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
        _forks.fork(session, level, cursor.entry)
        session.remark(f"Forked {level.cursor.branch.name!r} for the new answer.")
        reopens = runtime.reopens_questions and not level.namespace
        if reopens and old.base and not renewed_nodes(session, level, old):
            level.cursor.branch.attempt = Attempt(
                old.base, questions=questions, first_questions=questions, code=dict(old.code)
            )
    if level.cursor.attempt is None:
        return _ask_and_answer(session, level, [(questions, answers)])
    return _answer(session, level, answers)


def _answer(session: Session, level: Level, answers: dict[str, Any]) -> bool:
    before = level.cursor.attempt
    assert before is not None
    answered = (*before.answered, (before.questions, answers))
    moved = fly(session, level, answers)
    if not moved and (attempt := level.cursor.attempt):
        attempt.answered = answered
    return moved


def _answer_again(session: Session, level: Level, failed: Attempt, value: Any) -> bool:
    """The node may have failed over its last answer, which `value` then takes the place of."""
    *earlier, (questions, _) = failed.answered
    answers = _answers(questions, value)
    _forks.fork(session, level, level.cursor.entry)
    session.remark(f"Forked {level.cursor.branch.name!r} for the new answer.")
    return _ask_and_answer(session, level, [*earlier, (questions, answers)])


def _ask_and_answer(
    session: Session, level: Level, rounds: list[tuple[tuple[Question, ...], dict[str, Any]]]
) -> bool:
    """This branch has yet to ask, and its questions will have ids of their own."""
    moved = fly(session, level, {})
    for questions, answers in rounds:
        if moved or not level.cursor.questions:
            session.remark("The question was not asked this time, so the answer was not used.")
            return False
        moved = _answer(session, level, _for_new_ids(questions, answers, level.cursor.questions))
    return moved


def _asked_elsewhere(level: Level, cursor: Cursor) -> tuple[Question, ...]:
    """A fork that was made at a question can be answered straight away."""
    if cursor.following or cursor.attempt:
        return ()
    entry: Entry | None = cursor.entry
    while entry is not None and entry.next == cursor.entry.next:
        for branch in level.tree.branches.values():
            if branch.holds(entry) and (questions := Cursor(branch, entry).questions):
                return questions
        entry = entry.previous if entry.kind == "edit" else None
    return ()


def _answers(questions: tuple[Question, ...], value: Any) -> dict[str, Any]:
    pending = {question.interrupt.id: question.interrupt.value for question in questions}
    if isinstance(value, dict) and value and all(map(_is_id, value)):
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
    return {key: value for key in pending if _is_id(key)}


def _is_id(key: Any) -> bool:
    return isinstance(key, str) and re.fullmatch("[0-9a-f]{32}", key) is not None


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
