"""Answer a question: the pending one, or one that was answered before.

At a tip, the answer goes to the suspended attempt. Anywhere else the debugger forks, so that the
old answer stays on its branch. The new branch may have to run the step to be asked afresh. Its
questions then have new ids, and the answers are matched to them by the position of the task.
A decision about a tool call is matched only to a question about an equal call.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from lgkit._text import preview, suggest
from lgkit.debugger._approvals import (
    Approval,
    Decision,
    answers_for,
    approvals_in,
    ask_the_same,
    check_answer,
)
from lgkit.debugger._backends.base import Backend
from lgkit.debugger._capture.inheriting import awaiting_the_same, until_the_question
from lgkit.debugger._changes.diff import same
from lgkit.debugger._cursor import Cursor, GraphCursor
from lgkit.debugger._log import Log
from lgkit.debugger._moves import fork
from lgkit.debugger._moves.step import renewed_nodes, run_live
from lgkit.debugger._session import Session
from lgkit.debugger._tree import Attempt, Question, Round, TreeNode

Choose: TypeAlias = Callable[[list[Approval]], Sequence[Decision]]
"""Makes a decision for each of the calls that wait."""

_Fits: TypeAlias = Callable[[Any, Any], bool]
"""Tells whether the answer to one `Interrupt` may go to another, which is asked in its place."""


def decide(session: Session, choose: Choose) -> bool:
    """Answer the approvals at the cursor with the decisions that `choose` makes for them."""
    level = session.level
    session.require_graph()
    cursor = level.cursor
    questions = cursor.answerable or _asked_elsewhere(level, cursor)
    if not questions and (attempt := cursor.attempt) and attempt.failed and attempt.answered:
        questions = attempt.answered[-1][0]
    interrupts = [question.interrupt for question in questions]
    approvals = approvals_in(interrupts, level.recent_spans(cursor, session.root))
    if not approvals:
        raise RuntimeError(
            f"The question {preview(interrupts[0].value, 60)} is not about a tool call. "
            "Answer it with resume(value)."
            if interrupts
            else f"No tool call waits for a decision at #{cursor.entry.number}, where the status "
            f"is {cursor.status!r}. Call step() or run(), or go back to a question."
        )
    answers = answers_for(interrupts, approvals, choose(approvals))
    return resume(session, level, answers, ask_the_same)


def resume(session: Session, level: GraphCursor, value: Any, fits: _Fits | None = None) -> bool:
    """Answer the questions at the cursor with `value`. Tell whether the step then finished."""
    backend = session.require_graph()
    cursor = level.cursor
    questions = cursor.questions or _asked_elsewhere(level, cursor)
    attempt = cursor.attempt
    if attempt and attempt.failed and (not questions or _names_a_failed_answer(attempt, value)):
        if attempt.answered:
            return _answer_again(session, level, attempt, value, fits)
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
    answers = _answers(session.backend, questions, value)
    awaited = None
    if old := cursor.following:
        awaited = _calls_before_the_question(session, level, old)
        fork.fork(session, level, cursor.entry)
        session.remark(f"Forked {level.cursor.branch.name!r} for the new answer.")
        reopens = backend.reopens_questions and not level.namespace
        if reopens and old.base and not renewed_nodes(session, level, old):
            level.cursor.branch.set_attempt(
                Attempt(
                    old.base,
                    questions=questions,
                    first_questions=questions,
                    log=until_the_question(old.log),
                    code=dict(old.code),
                )
            )
    if not level.cursor.questions:
        return _ask_and_answer(session, level, [(questions, answers)], fits, awaited)
    return _answer(session, level, answers)


def _answer(session: Session, level: GraphCursor, answers: dict[str, Any]) -> bool:
    """Run the attempt at the cursor with these answers, and remember them if it stops again."""
    before = level.cursor.attempt
    assert before is not None
    answered = (*before.answered, (before.questions, answers))
    moved = run_live(session, level, answers)
    if not moved and (attempt := level.cursor.attempt):
        attempt.note_answers(answered)
    return moved


def _answer_again(
    session: Session, level: GraphCursor, failed: Attempt, value: Any, fits: _Fits | None
) -> bool:
    """Fork, and give `value` in place of the answer over which a node may have failed."""
    doubted = tuple(question for question, _ in failed.failed_answers())
    is_by_id = _names_a_failed_answer(failed, value)
    asked = (*doubted, *failed.questions, *failed.answered[-1][0]) if is_by_id else doubted
    new = _answers(session.backend, asked or failed.answered[-1][0], value)
    rounds = [(questions, dict(answers)) for questions, answers in failed.answered]
    for id, answer in new.items():
        holders = (answers for _, answers in reversed(rounds) if id in answers)
        next(holders, rounds[-1][1])[id] = answer
    awaited = _calls_before_the_question(session, level, failed)
    fork.fork(session, level, level.cursor.entry)
    session.remark(f"Forked {level.cursor.branch.name!r} for the new answer.")
    return _ask_and_answer(session, level, rounds, fits, awaited)


def _names_a_failed_answer(attempt: Attempt, value: Any) -> bool:
    ids = (question.interrupt.id for question, _ in attempt.failed_answers())
    return isinstance(value, dict) and any(id in value for id in ids)


def _calls_before_the_question(
    session: Session, level: GraphCursor, step: TreeNode | Attempt
) -> Log | None:
    """A step that is run again only to be asked afresh need not make its calls again."""
    is_the_same = not (level.namespace or renewed_nodes(session, level, step))
    return awaiting_the_same(step.log) if is_the_same else None


def _ask_and_answer(
    session: Session,
    level: GraphCursor,
    rounds: list[Round],
    fits: _Fits | None,
    awaited: Log | None,
) -> bool:
    """Run a step that has not yet asked on this branch, and give it each round of answers."""
    moved = run_live(session, level, awaited=awaited)
    for questions, answers in rounds:
        if moved or not level.cursor.questions:
            session.remark("The question was not asked this time, so the answer was not used.")
            return False
        matched = _for_new_ids(questions, answers, level.cursor.questions, fits)
        if fits and len(matched) < len(answers):
            session.remark("Another call waits this time, so the decision was not used.")
            return False
        moved = _answer(session, level, matched)
    return moved


def _asked_elsewhere(level: GraphCursor, cursor: Cursor) -> tuple[Question, ...]:
    """Return what another branch asked here, so that a fresh fork can be answered at once."""
    attempt = cursor.attempt
    if cursor.following or (attempt and (attempt.failed or attempt.first_questions)):
        return ()
    entry: TreeNode | None = cursor.entry
    while entry is not None and entry.next == cursor.entry.next:
        for branch in level.tree.branches.values():
            if branch.holds(entry) and (questions := Cursor(branch, entry).questions):
                return questions
        entry = entry.previous if entry.kind == "edit" else None
    return ()


def _answers(backend: Backend, questions: tuple[Question, ...], value: Any) -> dict[str, Any]:
    """Return the answers by question id, or raise if one cannot be right for its question."""
    answers = _by_id(backend, questions, value)
    for asked in (question.interrupt for question in questions):
        if asked.id in answers:
            check_answer(asked, answers[asked.id])
    return answers


def _by_id(backend: Backend, questions: tuple[Question, ...], value: Any) -> dict[str, Any]:
    """`value` is one answer, or already a dict of them by id."""
    pending = {question.interrupt.id: question.interrupt.value for question in questions}
    if isinstance(value, dict) and value and all(map(backend.is_question_id, value)):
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
    return {key: value for key in pending if backend.is_question_id(key)}


def _for_new_ids(
    old: tuple[Question, ...],
    answers: dict[str, Any],
    new: tuple[Question, ...],
    fits: _Fits | None,
) -> dict[str, Any]:
    """Return `answers` under the ids of the `new` questions that match the `old` ones."""
    unmatched, matched = list(new), {}
    for question in old:
        peers = [each for each in unmatched if each.position == question.position]
        peers = [each for each in peers if not fits or fits(question.interrupt, each.interrupt)]
        alike = [each for each in peers if same(each.interrupt.value, question.interrupt.value)]
        if peers:
            unmatched.remove(twin := (alike or peers)[0])
            if question.interrupt.id in answers:
                matched[twin.interrupt.id] = answers[question.interrupt.id]
    return matched
