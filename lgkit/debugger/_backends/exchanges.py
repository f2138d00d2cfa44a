"""Read the questions that the tasks of a stored step asked, each with its answer.

A thread keeps every answer, but of each task's questions only the last, and mostly the first.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from lgkit.checkpoint._records import NOTHING, Outcome
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import thaw
from lgkit.debugger._backends import langgraph_records
from lgkit.debugger._backends.native_reader import NativeReader
from lgkit.debugger._changes.paths import ABSENT


class Exchange(NamedTuple):
    """A question and its answer. Whichever is not known is `ABSENT`.

    Attributes:
        asker: The task's key in its step. Unlike its id, that is the same in every run.
        turn: How many questions the task had asked before.
        id: The question's, if that is known.
        question: What `interrupt()` was given.
        answer: What it returned.
    """

    asker: str
    turn: int
    id: str | None
    question: Any
    answer: Any


def exchanges_at(
    reader: NativeReader, namespace: str, checkpoint_id: str, inner: set[str | None]
) -> Iterator[Exchange]:
    """Yield those of the step from a checkpoint, but for the ids that its subgraphs have asked."""
    thread, checkpoint = reader.record(namespace, checkpoint_id)
    first = thread.first_pauses.get(checkpoint.id, NOTHING)
    read = _of_lgkit if checkpoint.runtime == "lgkit" else _of_langgraph
    outcomes, seen = thread.outcomes_of(checkpoint), set(inner) - {None}
    # A task also lists the questions of the tasks that it called, whose keys are longer.
    for key in sorted(outcomes, key=lambda key: -len(str(outcomes[key].parts.get("path", key)))):
        found = read(thread, first.get(key, Outcome()), outcomes[key])
        own = [each for each in found if each[0] not in seen]
        seen.update(each[0] for each in own if each[0])
        asker = str(outcomes[key].parts.get("path", key))
        yield from (Exchange(asker, turn, *each) for turn, each in enumerate(own))


def _of_lgkit(thread: Thread, first: Outcome, last: Outcome) -> list[tuple[Any, Any, Any]]:
    asked = {q.id: thaw(q.value, thread.codec) for q in (*first.questions, *last.questions)}
    answers = {id: thaw(answer, thread.codec) for id, answer in last.answers.items()}
    waiting = [q.id for q in last.questions if last.routes is None]
    ids = dict.fromkeys([*answers, *waiting])
    return [(id, asked.get(id, ABSENT), answers.get(id, ABSENT)) for id in ids]


def _of_langgraph(thread: Thread, first: Outcome, last: Outcome) -> list[tuple[Any, Any, Any]]:
    answers = langgraph_records.answers_of(thread, last) if "slots" in last.parts else []
    if last.latest().questions and last.writes is None:
        answers = [*answers, ABSENT]
    asked = {len(answers) - 1: last.questions[0]} if last.questions else {}
    # A copy of a thread may have a later pause in the place of the first.
    if first.questions and not langgraph_records.answers_of(thread, first):
        asked.setdefault(0, first.questions[0])
    return [
        (q.id, thaw(q.value, thread.codec), answer)
        if (q := asked.get(n))
        else (None, ABSENT, answer)
        for n, answer in enumerate(answers)
    ]
