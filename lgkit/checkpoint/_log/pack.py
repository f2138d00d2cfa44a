"""Pack an entry as a record that holds only what its chapter does not have yet.

A short value is written in place. A longer one is defined once in the chapter and then referred to
by number (see `chapter`), and a checkpoint lists only the keys that differ from its parent's.
docs/storage-format.md gives the layouts, which must not change. `unpack` is the reverse.
"""

from collections.abc import Mapping
from operator import eq
from typing import Any

import ormsgpack

from lgkit.checkpoint._chains import Chain, Pieces, Slice
from lgkit.checkpoint._log import chapter as kinds
from lgkit.checkpoint._log.chapter import Chapter
from lgkit.checkpoint._log.large import PART_SIZE, Extent, Large, split
from lgkit.checkpoint._records import (
    Agenda,
    Checkpoint,
    Commit,
    Note,
    Origin,
    Outcome,
    Target,
    TaskKey,
)
from lgkit.checkpoint._values import Stored, StoredDict, StoredList

_SHORTEST_DEFINED = 24
_FEWEST_ITEMS_DEFINED = 4
_SCALARS = frozenset({type(None), bool, int, float})
_PLAIN_OUTCOME = Outcome()[2:]
_ABSENT = object()


class Packer:
    """Packs one record. It changes nothing outside itself, because the commit may yet fail.

    Once the record is stored, the caller copies `defined` and `large` to the thread's tables.
    """

    def __init__(self, chapter: Chapter, extents: Mapping[bytes, Extent], parts: int) -> None:
        self._chapter, self._stored_extents = chapter, extents
        self._definitions: list[Any] = []
        self._new_extents: dict[bytes, Extent] = {}
        self.defined: dict[Any, int] = {}
        """The values that the record defines, in order, each with its number."""
        self.large: list[tuple[Large, Extent]] = []
        """The large values that the record refers to, and where each lies."""
        self.parts = parts
        """How many rows of the log hold parts of large values, counting `part_rows`."""
        self.part_rows: list[tuple[int, bytes]] = []
        """The new parts of large values, which must be stored together with the record."""
        self.size = 0

    def pack(self, entry: Commit | Note) -> bytes:
        """Return the record. One too long for a row is stored as a large value, and referred to."""
        chapter = self._chapter
        recap = None if chapter.entries else (chapter.recap.version, self._map(chapter.recap.notes))
        if isinstance(entry, Note):
            body: tuple[Any, ...] = (entry.name, self._value(entry.value))
        else:
            settled, outcomes, checkpoint = entry
            body = (
                chapter.positions.get(settled, settled) if settled else None,
                [self._outcome(task, outcome) for task, outcome in outcomes.items()],
                checkpoint and self._checkpoint(checkpoint),
            )
        record = _to_bytes((recap, self._definitions, *body))
        self.size = len(record)
        if self.size > PART_SIZE:
            large = Large.of(record)
            return _to_bytes((bytes(large), *self._store(record)))
        return record

    def _checkpoint(self, checkpoint: Checkpoint) -> tuple[Any, ...]:
        id, parent_id, step, source, created, origin, values, agenda, input, task_seed = checkpoint
        position = self._chapter.positions.get(parent_id) if parent_id else None
        parent = None if position is None else self._chapter.checkpoint_at(position)
        before = parent.values if parent else {}
        # A list of changes cannot remove or reorder keys. If the state did, all keys are written.
        inherits = len(values) >= len(before) and all(map(eq, values, before))
        changed = [
            (key, self._value(value))
            for key, value in values.items()
            if not inherits or before.get(key, _ABSENT) is not value
        ]
        return (
            id,
            parent_id if position is None else position,
            step,
            source,
            created,
            None if parent and parent.origin is origin else self._origin(origin),
            inherits,
            changed,
            None if parent and parent.agenda is agenda else self._agenda(agenda),
            self._value(input),
            task_seed,
        )

    def _origin(self, origin: Origin) -> tuple[Any, ...]:
        namespace, metadata, parents, caller = origin
        return namespace, self._map(metadata), list(parents.items()), caller

    def _agenda(self, agenda: Agenda) -> tuple[Any, ...]:
        nodes, sends, joins, deferred, ran, ran_sent, gotos = agenda
        sent = sends and self._targets(sends)
        went = gotos and [(node, self._target(target)) for node, target in gotos]
        return nodes, sent, joins, deferred, ran, ran_sent, went

    def _outcome(self, task: TaskKey, outcome: Outcome) -> tuple[Any, ...]:
        value = self._value
        writes = outcome.writes and [(key, value(v), whole) for key, v, whole in outcome.writes]
        routes = outcome.routes and self._targets(outcome.routes)
        if outcome[2:] == _PLAIN_OUTCOME:
            return task, writes, routes
        return (
            task,
            writes,
            routes,
            self._targets(outcome.gotos),
            outcome.error,
            outcome.handled,
            outcome.edited,
            [(id, value(asked), value(schema)) for id, asked, schema in outcome.questions],
            self._map(outcome.answers),
            self._map(outcome.parts),
            list(outcome.children.items()),
        )

    def _targets(self, targets: tuple[Target, ...]) -> list[Any]:
        return [self._target(target) for target in targets]

    def _target(self, target: Target) -> Any:
        if isinstance(target, str):
            return target
        return target.node, self._value(target.arg), target.timeout

    def _map(self, values: Mapping[str, Stored]) -> list[tuple[str, Any]]:
        return [(key, self._value(value)) for key, value in values.items()]

    def _value(self, value: Any) -> Any:
        """Return a short value itself, and any other as the number of its definition."""
        kind = type(value)
        if kind in _SCALARS:
            return value
        if kind is Large:
            return (self._large(value),)
        if kind is StoredList or kind is Pieces:
            return (self._chain(value),)
        if kind is Slice:
            return self._value(value.source), value.start, value.stop
        if kind is not StoredDict and (kind not in (str, bytes) or len(value) < _SHORTEST_DEFINED):
            return value
        number = self._number(value)
        if number is None and kind is StoredDict:
            number = self._define(value, (kinds.DICT, self._map(value.entries)))
        elif number is None:
            number = self._define(value, (kinds.CONTENT, value))
        return (number,)

    def _chain(self, newest: Chain[Any]) -> int:
        """Define a chain and those of its ancestors that the chapter lacks. Return its number."""
        unstored = []
        link: Chain[Any] | None = newest
        number = None
        while link is not None and (number := self._number(link)) is None:
            unstored.append(link)
            link = link.parent
        value = self._value
        for link in reversed(unstored):
            changes = [(start, stop, [*map(value, new)]) for start, stop, new in link.changes]
            if isinstance(link, Pieces):
                kind, rest = kinds.PIECES, ([*map(value, link.tail)], link.size, link.cost)
            else:
                kind, rest = kinds.LIST, (self._items(link.tail),)  # type: ignore[assignment]
            number = self._define(link, (kind, number, link.keep, changes, *rest))
        assert number is not None
        return number

    def _items(self, items: tuple[Any, ...]) -> Any:
        if len(items) < _FEWEST_ITEMS_DEFINED:
            return [self._value(item) for item in items]
        number = self._number(items)
        if number is None:
            return self._define(items, (kinds.ITEMS, [self._value(item) for item in items]))
        for item in items:
            if type(item) is Large:
                self._large(item)
        return number

    def _large(self, large: Large) -> int:
        extent = self._stored_extents.get(large) or self._new_extents.get(large)
        if extent is None:
            assert large.unsaved is not None
            extent = self._new_extents[large] = self._store(large.unsaved)
        self.large.append((large, extent))
        number = self._number(large)
        if number is None:
            number = self._define(large, (kinds.LARGE, bytes(large), *extent))
        return number

    def _store(self, content: bytes) -> Extent:
        rows = split(content, self.parts)
        extent = Extent(self.parts, len(rows))
        self.part_rows += rows
        self.parts += len(rows)
        return extent

    def _number(self, value: Any) -> int | None:
        """Return the number of the value's definition, or None if it has none yet."""
        number = self._chapter.numbers.get(value)
        return self.defined.get(value) if number is None else number

    def _define(self, value: Any, definition: tuple[Any, ...]) -> int:
        number = self.defined[value] = len(self._chapter.defined) + len(self._definitions)
        self._definitions.append(definition)
        return number


def _to_bytes(record: tuple[Any, ...]) -> bytes:
    try:
        return ormsgpack.packb(record)
    except ormsgpack.MsgpackEncodeError:
        return ormsgpack.packb(_with_extensions(record))


def _with_extensions(part: Any) -> Any:
    """Replace what MessagePack may refuse: text with lone surrogates, and huge integers."""
    if isinstance(part, tuple | list):
        return [_with_extensions(item) for item in part]
    if isinstance(part, str) and not part.isascii():
        return ormsgpack.Ext(kinds.ODD_TEXT, part.encode(errors="surrogatepass"))
    if isinstance(part, int) and part.bit_length() > 63:
        return ormsgpack.Ext(
            kinds.HUGE_INT, part.to_bytes(part.bit_length() // 8 + 1, "big", signed=True)
        )
    return float(part) if isinstance(part, float) else part
