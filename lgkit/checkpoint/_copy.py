"""Turn a thread back into entries, so that a saver with another codec can store its history."""

from collections.abc import Callable, Iterator, Mapping
from itertools import count
from typing import Any

from lgkit.checkpoint._chains import Chain, Item, Piece, Pieces, Slice
from lgkit.checkpoint._codec import UnstorableValue
from lgkit.checkpoint._records import Checkpoint, Commit, Note, Outcome, Question, Sent, TaskKey
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import Stored, StoredDict, StoredList, thaw
from lgkit.errors import StorageError

_LONGEST_BARE = 4096
"""A longer piece is copied as a `Slice`, so that a file can set its bytes apart."""


class Copier:
    """Makes the frozen values of `thread` into values of `target`.

    Each value is converted once, so values that were shared stay shared. If the two codecs write
    the `same_bytes`, nothing is decoded.
    """

    def __init__(self, thread: Thread, target: Thread, *, same_bytes: bool) -> None:
        self._thread, self._freezer, self._same_bytes = thread, target.freezer, same_bytes
        self._values: dict[Any, Any] = {}
        self._sources: dict[Any, Any] = {}
        self._chains: dict[Chain[Any], Any] = {}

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
        if isinstance(stored, str):
            return self._freezer.share(stored)  # type: ignore[no-any-return]
        if isinstance(stored, StoredDict):
            if stored not in self._values:
                entries = stored.entries.items()
                self._values[stored] = StoredDict(
                    {key: self._value(v, f"key {key!r} of {what}") for key, v in entries}
                )
            return self._values[stored]  # type: ignore[no-any-return]
        try:
            if isinstance(stored, StoredList):
                return self._chain(stored, self._item)  # type: ignore[no-any-return]
            return self._encoded(stored) if isinstance(stored, bytes | Pieces) else stored
        except UnstorableValue as error:
            message = f"Could not save {what}, in thread {self._thread.id!r}. {error}"
            raise StorageError(message) from error

    def _encoded(self, newest: Item) -> Item:
        """Convert one encoding. If its bytes will differ, first convert what it is a change to."""
        line = [newest]
        while line[-1] not in self._values and (earlier := self._base_of(line[-1])) is not None:
            line.append(earlier)
        codec, freezer = self._thread.codec, self._freezer
        converted: Item | None = None
        for stored in reversed(line):
            if stored in self._values:
                converted = self._values[stored]
            elif isinstance(stored, Pieces) and (self._same_bytes or stored.holding is None):
                converted = self._chain(stored, self._piece)
            elif isinstance(stored, bytes) and self._same_bytes:
                converted = freezer.whole(codec.content(stored))
            else:
                try:
                    encoding = freezer.codec.encode_whole(thaw(stored, codec))
                    converted = freezer.store(encoding, converted, self._written(stored))
                except UnstorableValue:
                    if stored is newest:
                        raise
                    continue  # It need not be in the history itself.
            self._values[stored] = converted
        assert converted is not None
        return converted

    def _written(self, stored: Item) -> list[Stored]:
        """Return the converted writes in which a value's new bytes lay before it was converted."""
        added = stored.added() if isinstance(stored, Pieces) else ()
        sources = dict.fromkeys(piece.source for piece in added if isinstance(piece, Slice))
        return [self._values[each] for each in sources if each in self._values][-8:]

    def _base_of(self, stored: Item) -> Item | None:
        differs = isinstance(stored, Pieces) and stored.holding is not None
        return stored.earlier if differs and not self._same_bytes else None  # type: ignore[union-attr]

    def _chain(self, newest: Chain[Any], part: Callable[[Any, int], Any]) -> Any:
        """Copy a chain link by link. `part` converts each part, and is given its index."""
        line = []
        link: Chain[Any] | None = newest
        while link is not None and link not in self._chains:
            line.append(link)
            link = link.parent
        for link in reversed(line):
            changes = tuple(
                (start, stop, tuple(map(part, new, count(start))))
                for start, stop, new in link.changes
            )
            tail = tuple(map(part, link.tail, count(link.length - len(link.tail))))
            copy = type(link)(link.parent and self._chains[link.parent], link.keep, changes, tail)
            if isinstance(link, Pieces) and isinstance(copy, Pieces):
                copy.measured(link.size, link.cost)
                copy.holding = link.holding if self._same_bytes else None
            self._chains[link] = copy
        return self._chains[newest]

    def _item(self, item: Item, index: int) -> Item:
        try:
            return self._encoded(item)
        except UnstorableValue as error:
            raise error.inside(f"[{index}]") from None

    def _piece(self, piece: Piece, index: int) -> Piece:
        """Copy a piece. Its bytes are never decoded on their own, so any codec's will do."""
        if not isinstance(piece, Slice):
            if len(piece) < _LONGEST_BARE:
                return piece
            piece = Slice(piece, 0, len(piece))
        source = piece.source
        if isinstance(source, str):
            return piece
        if source not in self._sources:
            self._sources[source] = self._freezer.stretch(self._thread.codec.content(source))
        return Slice(self._sources[source], piece.start, piece.stop)
