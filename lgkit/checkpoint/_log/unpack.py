"""Unpack records into entries, the reverse of `pack`.

A record may come from a damaged or hostile file, so the type of every field is checked, and any
other shape than docs/storage-format.md gives is reported as `Damage`. Values stay frozen: nothing
here decodes them.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import ormsgpack

from lgkit.checkpoint._chains import Item, Piece, Pieces, Slice
from lgkit.checkpoint._log import chapter as kinds
from lgkit.checkpoint._log.chapter import Chapter, Recap
from lgkit.checkpoint._log.checksums import Damage
from lgkit.checkpoint._log.large import Extent, Large, LargeValues
from lgkit.checkpoint._records import (
    NOTHING,
    Agenda,
    Checkpoint,
    Commit,
    Note,
    Origin,
    Outcome,
    Question,
    Sent,
    Target,
    TaskKey,
)
from lgkit.checkpoint._values import Freezer, Stored, StoredDict, StoredList

_Kind = TypeVar("_Kind")
_SCALARS = frozenset({type(None), bool, int, float, str, bytes})


def unpack(
    number: int, record: bytes, chapter: Chapter | None, large: LargeValues, freezer: Freezer
) -> Chapter:
    """Add the entry in row `number` to `chapter`, or to a new one if the record opens one.

    Return the chapter that it was added to.
    """
    try:
        fields = _from_bytes(record)
        if type(fields[0]) is bytes:
            digest, *extent = fields
            large.extents[digest] = _extent(*extent)
            record = large.fetch(digest, large.extents[digest])
            fields = _from_bytes(record)
        recap, definitions, *body = fields
        if recap is not None:
            chapter = Chapter(number, Recap(0, NOTHING))
        if chapter is None:
            raise ValueError("it should open a chapter")
        reader = _RecordDecoder(chapter, large, freezer)
        for definition in definitions:
            chapter.define(reader.definition(*definition))
        if recap is not None:
            chapter.recap = Recap(_of(int, recap[0]), reader.map(recap[1]))
        chapter.add(reader.note(*body) if len(body) == 2 else reader.commit(*body), len(record))
        if recap is not None and number > 1:
            chapter.checkpoint_at(0)
    except (ValueError, TypeError, LookupError) as error:
        raise Damage(f"row {number} is malformed ({error})") from None
    return chapter


class _RecordDecoder:
    """Builds the parts of one record, and looks up its references in the chapter."""

    def __init__(self, chapter: Chapter, large: LargeValues, freezer: Freezer) -> None:
        self._chapter, self._large, self._share = chapter, large, freezer.share

    def definition(self, kind: int, *fields: Any) -> Any:
        match kind, fields:
            case kinds.CONTENT, (str() | bytes() as content,):
                return self._share(content)
            case kinds.LIST, (parent, int(keep), changes, tail):
                items = self._defined(tuple, tail) if type(tail) is int else self._items(tail)
                return self._chain(StoredList, self._items, parent, keep, changes, items)
            case kinds.PIECES, (parent, int(keep), changes, tail, int(size), int(cost)):
                chain = self._chain(Pieces, self._pieces, parent, keep, changes, self._pieces(tail))
                return chain.measured(size, cost)
            case kinds.LARGE, (bytes(digest), start, parts):
                self._large.extents[digest] = _extent(start, parts)
                return Large(digest)
            case kinds.ITEMS, (items,):
                return self._items(items)
            case kinds.DICT, (pairs,):
                entries = dict(self.map(pairs))
                if not any(type(value) is StoredDict for value in entries.values()):
                    return StoredDict(entries)
        raise ValueError("a definition is of no known kind")

    def note(self, name: Any, value: Any) -> Note:
        return Note(_of(str, name), self._value(value))

    def commit(self, settled: Any, outcomes: Any, checkpoint: Any) -> Commit:
        if type(settled) is int:
            settled = self._chapter.checkpoint_at(settled).id
        if settled is None and checkpoint is None:
            raise ValueError("it belongs to no checkpoint")
        return Commit(
            _optional_text(settled),
            dict([self._outcome(*outcome) for outcome in outcomes]) if outcomes else NOTHING,
            None if checkpoint is None else self._checkpoint(*checkpoint),
        )

    def map(self, pairs: Any) -> Mapping[str, Any]:
        return {_of(str, key): self._value(value) for key, value in pairs} if pairs else NOTHING

    def _checkpoint(
        self, id: Any, parent_id: Any, step: Any, source: Any, *rest: Any
    ) -> Checkpoint:
        created, origin, inherits, changed, agenda, input, task_seed = rest
        before: dict[str, Stored] = {}
        if type(parent_id) is int:
            parent = self._chapter.checkpoint_at(parent_id)
            parent_id, before = parent.id, parent.values if inherits else {}
            origin = parent.origin if origin is None else self._origin(*origin)
            agenda = parent.agenda if agenda is None else self._agenda(*agenda)
        else:
            origin, agenda = self._origin(*origin), self._agenda(*agenda)
        return Checkpoint(
            _of(str, id),
            _optional_text(parent_id),
            _of(int, step),
            _of(str, source),
            _of(float, created),
            origin,
            {**before, **self.map(changed)},
            agenda,
            self._value(input),
            _optional_text(task_seed),
        )

    def _origin(self, namespace: Any, metadata: Any, parents: Any, caller: Any) -> Origin:
        if caller is not None:
            checkpoint_id, path = _names(caller)
            caller = checkpoint_id, path
        return Origin(_of(str, namespace), self.map(metadata), _name_map(parents), caller)

    def _agenda(self, *fields: Any) -> Agenda:
        nodes, sends, joins, deferred, ran, ran_sent, gotos = fields
        return Agenda(
            _names(nodes),
            tuple([self._sent(*sent) for sent in sends]),
            tuple([(_names(all_), _of(str, to), _names(some)) for all_, to, some in joins]),
            _names(deferred),
            _names(ran),
            _names(ran_sent),
            tuple([(_of(str, node), self._target(target)) for node, target in gotos]),
        )

    def _outcome(self, task: Any, writes: Any, routes: Any, *rest: Any) -> tuple[TaskKey, Outcome]:
        value = self._value
        key = task if type(task) is int else _of(str, task)
        if writes is not None:
            writes = tuple([(_of(str, k), value(v), _of(bool, whole)) for k, v, whole in writes])
        if routes is not None:
            routes = tuple([self._target(target) for target in routes])
        if not rest:
            return key, Outcome(writes, routes)
        gotos, error, handled, edited, questions, answers, parts, children = rest
        return key, Outcome(
            writes,
            routes,
            tuple([self._target(target) for target in gotos]),
            _optional_text(error),
            _of(bool, handled),
            _of(bool, edited),
            tuple([Question(_of(str, id), value(v), value(schema)) for id, v, schema in questions]),
            self.map(answers),
            self.map(parts),
            _name_map(children),
        )

    def _target(self, target: Any) -> Target:
        return target if type(target) is str else self._sent(*target)

    def _sent(self, node: Any, arg: Any, timeout: Any) -> Sent:
        match timeout:
            case None | (None | int() | float(), None | int() | float(), str()):
                return Sent(_of(str, node), self._value(arg), timeout and tuple(timeout))
        raise ValueError("a Send has a timeout of no known kind")

    def _value(self, packed: Any) -> Any:
        if type(packed) in _SCALARS:
            return packed
        (number,) = packed
        value = self._chapter.defined[number]
        if type(value) is tuple:
            raise ValueError("a list's items stand where a value should")
        return value

    def _defined(self, kind: type[_Kind], number: Any) -> _Kind:
        return _of(kind, self._chapter.defined[number])

    def _chain(
        self,
        kind: Any,
        parts: Callable[[Any], tuple[Any, ...]],
        number: Any,
        keep: int,
        changes: Any,
        tail: tuple[Any, ...],
    ) -> Any:
        parent = None if number is None else self._defined(kind, number)
        fits, length, made = 0 <= keep <= (parent.length if parent else 0), keep, []
        for change in changes:
            if len(change) == 2:  # Version 1 could only put one item in the place of another.
                change = change[0], change[0] + 1, change[1:]
            start, stop, new = change
            made.append((_of(int, start), _of(int, stop), new := parts(new)))
            fits = fits and 0 <= start <= stop <= length
            length += len(new) - (stop - start)
        if not fits:
            raise ValueError("a value changes parts that it does not have")
        return kind(parent, keep, tuple(made), tail)

    def _items(self, items: Any) -> tuple[Item, ...]:
        return tuple([item if type(item) is bytes else self._item(item) for item in items])

    def _item(self, packed: Any) -> Item:
        item = self._value(packed)
        return item if type(item) is Pieces else _of(bytes, item)

    def _pieces(self, pieces: Any) -> tuple[Piece, ...]:
        return tuple([piece if type(piece) is bytes else self._piece(piece) for piece in pieces])

    def _piece(self, packed: Any) -> Piece:
        match packed:
            case (source, int(start), int(stop)) if 0 <= start <= stop:
                if isinstance(source := self._value(source), bytes | str):
                    return Slice(source, start, stop)
            case (_,) if type(piece := self._value(packed)) is bytes:
                return piece
        raise ValueError("a piece is of no known kind")


def _of(kind: type[_Kind], value: Any) -> _Kind:
    """Return `value`, having checked that it is of that type."""
    if isinstance(value, kind):
        return value
    raise TypeError(f"{type(value).__name__} stands where {kind.__name__} should")


def _optional_text(value: Any) -> str | None:
    return None if value is None else _of(str, value)


def _names(names: Any) -> tuple[str, ...]:
    return tuple([_of(str, name) for name in names]) if names else ()


def _name_map(pairs: Any) -> Mapping[str, str]:
    return {_of(str, key): _of(str, name) for key, name in pairs} if pairs else NOTHING


def _extent(start: Any, parts: Any) -> Extent:
    if not (0 <= _of(int, start) < 2**62 and 0 < _of(int, parts) < 2**62):
        raise ValueError("a large value lies in rows that cannot exist")
    return Extent(start, parts)


def _from_bytes(record: bytes) -> Any:
    return ormsgpack.unpackb(record, ext_hook=_extension)


def _extension(code: int, data: bytes) -> str | int:
    if code == kinds.ODD_TEXT:
        return data.decode(errors="surrogatepass")
    if code == kinds.HUGE_INT:
        return int.from_bytes(data, "big", signed=True)
    raise ValueError(f"extension {code} is of no known kind")
