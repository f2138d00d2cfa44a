"""Turn a thread back into entries, so that a saver with another codec can store its history."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from lgkit.checkpoint._codec import UnstorableValue
from lgkit.checkpoint._records import Checkpoint, Commit, Note, Outcome, Question, Sent, TaskKey
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import Stored, StoredDict, StoredList
from lgkit.errors import StorageError


class Copier:
    """Converts a thread's frozen values with the two functions that it is given.

    `convert_item` takes the encoded items of lists, and `convert_value` any other text or encoding.
    Each value is converted once, so values that were shared stay shared.
    """

    def __init__(
        self,
        thread: Thread,
        convert_value: Callable[[Any], Stored],
        convert_item: Callable[[bytes], bytes],
    ) -> None:
        self._thread = thread
        self._convert_value, self._convert_item = convert_value, convert_item
        self._values: dict[Any, Any] = {}
        self._items: dict[bytes, bytes] = {}

    def entries(self) -> Iterator[Commit | Note]:
        """Yield commits and notes that rebuild the thread when they are added in this order."""
        thread = self._thread
        checkpoints = {c.id: c for c in reversed(list(thread.newest_first(None)))}
        ended_by: dict[str | None, str] = {}
        for checkpoint in checkpoints.values():
            if checkpoint.source == "loop" and checkpoint.parent_id in thread.finished:
                ended_by.setdefault(checkpoint.parent_id, checkpoint.id)
        for id, checkpoint in checkpoints.items():
            if checkpoint.runtime == "LangGraph":  # It cannot be read without its outcomes.
                outcomes = self._outcomes(checkpoint, thread.outcomes_of(checkpoint))
                yield Commit(id, outcomes, self._checkpoint(checkpoint))
                continue
            if ended_by.get(checkpoint.parent_id) == id:
                parent = checkpoints[checkpoint.parent_id or ""]
                outcomes = self._outcomes(parent, thread.outcomes_of(parent))
                yield Commit(parent.id, outcomes, self._checkpoint(checkpoint))
            else:
                yield Commit(checkpoint=self._checkpoint(checkpoint))
            if first_pause := thread.first_pauses.get(id):
                yield Commit(id, self._outcomes(checkpoint, first_pause))
            latest = thread.outcomes_of(checkpoint)
            if latest and latest is not first_pause and id not in ended_by:
                yield Commit(id, self._outcomes(checkpoint, latest))
        for name, value in thread.notes.copy().items():
            yield Note(name, self._value(value, f"the note {name!r}"))

    def _checkpoint(self, checkpoint: Checkpoint) -> Checkpoint:
        agenda = checkpoint.agenda
        if agenda.sends or agenda.gotos:
            agenda = agenda._replace(
                sends=self._targets(agenda.sends),
                gotos=tuple((node, self._targets((to,))[0]) for node, to in agenda.gotos),
            )
        where = f"at step {checkpoint.step}"
        return checkpoint._replace(
            input=self._value(checkpoint.input, "the input"),
            values={k: self._value(v, f"key {k!r} {where}") for k, v in checkpoint.values.items()},
            agenda=agenda,
        )

    def _outcomes(
        self, checkpoint: Checkpoint, outcomes: Mapping[TaskKey, Outcome]
    ) -> dict[TaskKey, Outcome]:
        nodes = dict(checkpoint.agenda.tasks())
        return {task: self._outcome(nodes.get(task, task), o) for task, o in outcomes.items()}

    def _outcome(self, node: TaskKey, outcome: Outcome) -> Outcome:
        def value(stored: Stored, what: str) -> Stored:
            return self._value(stored, f"{what} node {node!r}")

        return outcome._replace(
            writes=outcome.writes
            and tuple((k, value(v, f"key {k!r}, written by"), w) for k, v, w in outcome.writes),
            routes=outcome.routes and self._targets(outcome.routes),
            gotos=self._targets(outcome.gotos),
            questions=tuple(
                Question(id, value(asked, "a question of"), value(schema, "a response_schema of"))
                for id, asked, schema in outcome.questions
            ),
            answers={id: value(v, "an answer to") for id, v in outcome.answers.items()},
            parts={id: value(v, "a partial result of") for id, v in outcome.parts.items()},
        )

    def _targets(self, targets: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(
            target._replace(arg=self._value(target.arg, f"a Send to node {target.node!r}"))
            if isinstance(target, Sent)
            else target
            for target in targets
        )

    def _value(self, stored: Stored, what: str) -> Stored:
        if not isinstance(stored, str | bytes | StoredList | StoredDict):
            return stored
        if stored not in self._values:
            try:
                if isinstance(stored, StoredList):
                    self._list(stored)
                elif isinstance(stored, StoredDict):
                    entries = stored.entries.items()
                    self._values[stored] = StoredDict(
                        {key: self._value(v, f"key {key!r} of {what}") for key, v in entries}
                    )
                else:
                    self._values[stored] = self._convert_value(stored)
            except UnstorableValue as error:
                message = f"Could not save {what}, in thread {self._thread.id!r}. {error}"
                raise StorageError(message) from error
        return self._values[stored]  # type: ignore[no-any-return]

    def _list(self, newest: StoredList) -> None:
        chain = []
        link: StoredList | None = newest
        while link is not None and link not in self._values:
            chain.append(link)
            link = link.parent
        for link in reversed(chain):
            self._values[link] = StoredList(
                link.parent and self._values[link.parent],
                link.keep,
                tuple((index, self._item(index, item)) for index, item in link.changes),
                tuple(self._item(index, item) for index, item in enumerate(link.tail, link.keep)),
            )

    def _item(self, index: int, item: bytes) -> bytes:
        if item not in self._items:
            try:
                self._items[item] = self._convert_item(item)
            except UnstorableValue as error:
                raise error.inside(f"[{index}]") from None
        return self._items[item]
