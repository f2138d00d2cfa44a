"""What can be answered at a cursor, and what is known about each answer. This only reads."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from lgkit.debugger._capture.answer_uses import uses_as_bool
from lgkit.debugger._changes.diff import same
from lgkit.debugger._changes.paths import ABSENT
from lgkit.debugger._cursor import Cursor, GraphCursor
from lgkit.debugger._session import Session
from lgkit.debugger._shape import Shape
from lgkit.debugger._tree import Question, TreeNode

MOST_QUESTIONS = 50
"""How many questions of one step are described."""


class Asked(NamedTuple):
    """A question that `resume` takes an answer to.

    Attributes:
        interrupt: The runtime's `Interrupt`.
        position: That of the task that asks. It is the same on every branch.
        answer: What it was answered on this branch, or `ABSENT`.
        failed: Whether its node failed after that answer.
        is_later: Whether that node had been given other answers before it.
        wants_bool: Whether its node's code takes the answer for true or false.
    """

    interrupt: Any
    position: int
    answer: Any
    failed: bool
    is_later: bool
    wants_bool: bool


def questions_at(session: Session, level: GraphCursor, cursor: Cursor) -> list[Asked]:
    """Return the first of the questions that can be answered at a cursor."""
    attempt, following = cursor.attempt, cursor.following
    step, questions = following or attempt, cursor.answerable[:MOST_QUESTIONS]
    if step is None or not questions:
        return []
    failed = {q.interrupt.id: answer for q, answer in attempt.failed_answers()} if attempt else {}
    answers = _recorded_answers(session, level, following, questions) if following else failed

    def wants_bool(question: Question) -> bool:
        if level.shape is None or question.position >= len(step.tasks):
            return False
        place = (*level.breadcrumb, step.tasks[question.position].node)
        return set(_uses(session, level.shape, place, ())) == {True}

    rounds = Counter(
        position
        for asked, given in (attempt.answered if attempt else ())
        for position in {each.position for each in asked if each.interrupt.id in given}
    )
    return [
        Asked(
            question.interrupt,
            question.position,
            answers.get(question.interrupt.id, ABSENT),
            failed=question.interrupt.id in failed,
            is_later=rounds[question.position] > 1,
            wants_bool=wants_bool(question),
        )
        for question in questions
    ]


def _recorded_answers(
    session: Session, level: GraphCursor, step: TreeNode, questions: tuple[Question, ...]
) -> dict[str, Any]:
    """Return, by id, the answers to a finished step's first questions, where they are certain.

    The saver has those of the step's own tasks. The log also has those of its subgraphs, by the
    question's value.
    """
    stored = session.backend.reader.answers(level.namespace, step.base) if step.base else {}
    callers = {call.node for call in level.recorded_calls(step)}
    asked_by = Counter(question.position for question in step.asked)
    found = {}
    for position, asked in questions:
        task = step.tasks[position]
        logged = [answer for value, answer, _ in step.log.answered if same(value, asked.value)]
        if task.node not in callers and asked_by[position] == 1 and task.id in stored:
            found[asked.id] = stored[task.id][0]
        elif logged and sum(same(each.interrupt.value, asked.value) for each in step.asked) == 1:
            found[asked.id] = logged[0]
    return found


def _uses(
    session: Session, shape: Shape, place: tuple[str, ...], within: tuple[Any, ...]
) -> Iterator[bool]:
    """Yield, for each `interrupt()` of a node and of its subgraph, whether it is used as a bool."""
    if (wiring := shape.wiring.get(place[-1])) is None:
        return
    bools = frozenset(key for key, kind in shape.classes.items() if kind is bool)
    for action in (session.code.last_resolved(place, wiring.action), *wiring.routers):
        yield from uses_as_bool(action, bools)
    child = shape.subgraphs.get(place[-1])
    if child and not any(child.graph.nodes is nodes for nodes in within):
        for node in child.wiring:
            yield from _uses(session, child, (*place, node), (*within, child.graph.nodes))
