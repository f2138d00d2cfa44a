"""The `Task` of a called task. It returns a value to its caller, and writes nothing to the state.

It has an id and a namespace of its own, which tell its questions and subgraphs from all others.
What history keeps of those, it keeps with its owner, as a parallel part of a node does.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from lgkit._engine.functional.function import Arguments, Function
from lgkit._engine.history.load import path_of
from lgkit._engine.program import Executable
from lgkit._engine.task import ASKER, RETURNED, Task
from lgkit.errors import GraphInterrupt
from lgkit.types import Command

RETURN = "__return__"
"""The key of a called task's one write, which is its result."""


class CalledTask(Task):
    """One call of a `Function`.

    Attributes:
        caller: The task that called it.
        owner: The task on the agenda that it is below. Its `key` is that task's.
        place: Its key in the ledger.
        function: What it runs.
    """

    caller: Task

    def __init__(
        self, caller: Task, function: Function, arguments: Arguments, place: str, id: str
    ) -> None:
        super().__init__(caller.run, function.node_in(caller.settings.program), caller.key)
        self.caller, self.function, self.place = caller, function, place
        self.owner: Task = owner_of(caller)
        self.at, self.start, self.earlier = caller.at, caller.start, caller.earlier
        self.was_sent = True
        self.id, self.namespace = id, f"{caller.namespace}|{self.name}:{id}"
        self._arguments = arguments
        self._answers, self._children = caller._answers, caller._children
        self._parts, self._stops = caller._parts, caller._stops

    @property
    def path(self) -> tuple[Any, ...]:
        above = self.caller.path if self.caller.caller else path_of(self.key)
        return "__pregel_push", above, int(self.place.rpartition("#")[2]), True

    @property
    def result(self) -> Any:
        return self.writes[0][1]

    def input(self) -> Arguments:
        return self._arguments

    def accept(self, result: Any) -> Sequence[str]:
        if self.settings.resumable:
            what = "the result of its call as a task"
            self.frozen = (
                (RETURN, self.run.recorder.state.freeze(self.name, what, result), False),
            )
        self.writes, self.status = [(RETURN, result)], RETURNED
        return ()

    def accept_cached(self, command: Command[Any], passed_on: Mapping[str, Any]) -> None:
        self.cached = True
        self.accept(dict(command.update)[RETURN])

    def keep_questions(self, pause: GraphInterrupt) -> None:
        super().keep_questions(pause)
        for question in self._questions:  # The tasks above it will let the same pause through.
            self._parts.setdefault(ASKER + question.id, self.id)

    def note_subgraph(self, graph: Executable) -> None:
        """A snapshot shows no called task, and so none of its subgraphs."""

    def push_message(self, message: Any, key: str | None) -> None:
        super().push_message(message, None)
        if key:
            self.owner._pushed += ((key, message),)

    def note_progress(self) -> None:
        super().note_progress()
        self.caller.note_progress()

    def kept_parts(self, names: Sequence[str]) -> dict[str, Any]:
        kept = super().kept_parts([f"{self.id}|{name}" for name in names])
        return {name.partition("|")[2]: result for name, result in kept.items()}

    def keep_part(self, name: str, what: str, result: Any) -> None:
        super().keep_part(f"{self.id}|{name}", what, result)


def owner_of(task: Task) -> Task:
    return task.owner if isinstance(task, CalledTask) else task
