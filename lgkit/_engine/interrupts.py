"""Questions and their answers.

`interrupt(value)` asks a *question*. If no answer is known, it raises `GraphInterrupt`, and the run
pauses. `Command(resume=...)` brings the answer, and the node runs again from its first line. This
time `interrupt` returns the answer.

A question's id depends only on where it was asked: the task, the part of it, and how many
questions came before. So the same call has the same id each time that the node runs. `Scope.ask`
in `task.py` does the counting.
"""

import re
from collections.abc import Mapping
from typing import Any

from lgkit._langgraph import own_class
from lgkit._text import listed
from lgkit.checkpoint._records import Outcome, TaskKey
from lgkit.checkpoint._views import digest
from lgkit.errors import _INVALID_RESUME, GraphInterrupt
from lgkit.types import Command, Interrupt

NO_ANSWER: Any = object()


def resumes(command: Command[Any]) -> bool:
    """A bare `Command(resume=None)` answers None. Beside an update or a goto, None is no answer."""
    return command.resume is not None or (command.update is None and not command.goto)


class Answers:
    """What one `Command(resume=...)` brought: answers by question id, or one plain answer.

    A plain answer is used once, by the task whose question was open in `outcomes`.
    """

    open_question: str | None = None
    """The id of the question that a plain answer is meant for, if one was open."""

    def __init__(self, resume: Any, outcomes: Mapping[TaskKey, Outcome]) -> None:
        self.by_id: Mapping[str, Any] = {}
        self._plain: list[Any] = []
        self._asker: TaskKey | None = None
        if isinstance(resume, dict) and all(map(is_question_id, resume)):
            self.by_id = resume
            return
        pending = [
            (key, question.id)
            for key, outcome in outcomes.items()
            for question in outcome.questions
            if outcome.routes is None and question.id not in outcome.answers
        ]
        if len({asked for _, asked in pending}) > 1:
            raise RuntimeError(
                "When there are multiple pending interrupts, you must specify the interrupt id "
                "when resuming. Pass Command(resume={id: answer}); the pending ids are "
                f"{listed(asked for _, asked in pending)}."
            )
        self._plain.append(resume)
        if pending:
            self._asker, self.open_question = pending[0]

    def take(self, asked: str, asker: TaskKey, *, exactly: bool = False) -> Any:
        """Return the answer for a question asked at or below the task `asker`, or NO_ANSWER.

        With `exactly`, a plain answer is only for the very question that was open. That is needed
        where others may be asking at the same time, whose questions have not been shown.
        """
        if asked in self.by_id:
            return self.by_id[asked]
        if exactly and self.open_question not in (None, asked):
            return NO_ANSWER
        return self.plain(asker, take=True)

    def plain(self, asker: TaskKey, *, take: bool) -> Any:
        """Return the plain answer if it is for that task and is still there, or else NO_ANSWER."""
        if self._asker is not None and self._asker != asker:
            return NO_ANSWER
        try:
            return self._plain.pop() if take else self._plain[0]
        except IndexError:
            return NO_ANSWER


def own_question(question: Any) -> Interrupt:
    """Return a question of either runtime as lgkit's."""
    if type(question) not in own_class:
        return question  # type: ignore[no-any-return]
    return Interrupt(question.value, question.id, response_schema=question.response_schema)


def is_question_id(key: Any) -> bool:
    return isinstance(key, str) and re.fullmatch("[0-9a-f]{32}", key) is not None


def question_id(namespace: str, label: str, number: int) -> str:
    return digest(f"{namespace}|{label}|{number}")


def pause_for(value: Any, asked: str, response_schema: Any) -> GraphInterrupt:
    schema = _json_schema_of(response_schema)
    return GraphInterrupt((Interrupt(value, asked, response_schema=schema),))


def _json_schema_of(response_schema: Any) -> dict[str, Any] | None:
    if response_schema is None or isinstance(response_schema, dict):
        return response_schema
    return _adapter(response_schema).json_schema()  # type: ignore[no-any-return]


def validated(answer: Any, response_schema: Any) -> Any:
    if response_schema is None or isinstance(response_schema, dict):
        return answer
    from pydantic import ValidationError

    try:
        return _adapter(response_schema).validate_python(answer)
    except ValidationError as error:
        setattr(error, _INVALID_RESUME, True)
        error.add_note("The question is still open. Answer it again with Command(resume=...).")
        raise


def _adapter(response_schema: Any) -> Any:
    from lgkit._engine.pydantic_views import adapter_of

    return adapter_of(response_schema)
