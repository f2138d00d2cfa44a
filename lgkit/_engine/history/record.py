"""Write a run's checkpoints and outcomes to its thread, at the cost of what changed."""

import operator
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

from lgkit._engine.actions import warn
from lgkit._engine.drivers.requests import Block, Flow
from lgkit._engine.history.unchanged import LoadedMessages
from lgkit._engine.messages import add_messages
from lgkit._engine.program import Program
from lgkit._engine.superstep import Result
from lgkit._engine.writes import Dispatch, Targets, Writes, only_names, writer
from lgkit.checkpoint._codec import Encoded, UnstorableValue, uncopyable_types
from lgkit.checkpoint._records import (
    NOTHING,
    Agenda,
    Checkpoint,
    Commit,
    Origin,
    Outcome,
    Sent,
    TaskKey,
    new_id,
)
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import Stored, StoredDict, StoredList, changed_list, thaw
from lgkit.checkpoint._views import Address
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.constants import START
from lgkit.types import Overwrite, TimeoutPolicy

StoredWrites = tuple[tuple[str, Stored, bool], ...]

_APPENDING = (operator.add, operator.iadd, operator.concat, add_messages)
_NUMBERS = frozenset({type(None), bool, int, float})
_SELF_CONTAINED = _NUMBERS | {str, bytes}
_warned: WeakKeyDictionary[BaseCheckpointSaver, set[tuple[str, type]]] = WeakKeyDictionary()


def open_thread(saver: BaseCheckpointSaver, address: Address) -> Flow[Thread]:
    """Return the thread, with the checkpoint at `address` ready to be read."""
    if not saver._blocking:
        return saver._open(address.thread_id)
    thread: Thread = yield Block(saver._open, (address.thread_id,))
    if address.namespace or address.checkpoint_id:
        yield Block(thread.fetch, (address.namespace, address.checkpoint_id))
    return thread


class Recorder:
    def __init__(
        self, program: Program, saver: BaseCheckpointSaver, thread: Thread, origin: Origin
    ) -> None:
        self.program = program
        self.saver = saver
        self.thread = thread
        self.origin = origin
        self.checkpoint: Checkpoint | None = None
        self.values: dict[str, Stored] = {}
        self.version: int | None = None
        """The thread's version that this run built on. None for a deliberate fork."""
        self.until_exit = False
        self.failed = False
        """A commit has failed, so whether the thread has moved on is unknown."""
        self._unsaved: Checkpoint | None = None
        self._loaded: dict[str, LoadedMessages] = {}

    def stand_at(self, checkpoint: Checkpoint) -> None:
        self.checkpoint, self.values = checkpoint, checkpoint.values

    def note_loaded(self, live: Mapping[str, Any]) -> None:
        for key, value in live.items():
            if self.program.keys[key].holds_messages:
                self._loaded[key] = LoadedMessages(self.values.get(key), value)

    def freeze(self, node: str, what: str, value: Any, earlier: Stored = None) -> Stored:
        """Store one value. `what` is a key's repr, or words for where the value was given."""
        try:
            stored = self.thread.freezer.freeze(value, earlier)
        except UnstorableValue as error:
            raise _unstorable(node, what, error) from None
        if type(stored) not in _SELF_CONTAINED:
            self._warn_if_shared(node, what, stored)
        return stored

    def freeze_state(self, node: str, what: str, value: Any) -> Stored:
        """Store what may be a copy of the state, so that it shares the state's lists."""
        if type(value) is not dict or not all(type(key) is str for key in value):
            return self.freeze(node, what, value)
        return StoredDict(
            {
                key: self.freeze(node, f"{key!r} in {what}", item, self._base(key, item))
                for key, item in value.items()
            }
        )

    def freeze_writes(self, node: str, writes: Writes) -> StoredWrites:
        frozen = []
        for key, value in writes:
            overwrites = type(value) is Overwrite
            value = value.value if overwrites else value
            if type(value) not in _NUMBERS:
                value = self.freeze(node, repr(key), value, self._base(key, value))
            frozen.append((key, value, overwrites))
        return tuple(frozen)

    def _base(self, key: str, value: Any) -> Stored:
        """Return what to store `value` as a change to. A short update needs no long list."""
        earlier = self.values.get(key)
        if isinstance(earlier, StoredList) and type(value) is list:
            return earlier if 2 * len(value) > earlier.length else None
        return earlier

    def freeze_targets(self, node: str, targets: Targets) -> Targets:
        if only_names(targets):
            return targets
        return tuple([t if type(t) is str else self._freeze_send(node, t) for t in targets])

    def _freeze_send(self, node: str, send: Dispatch) -> Dispatch:
        name, arg, limit, _ = send
        timeout: Any = limit and (limit.run_timeout, limit.idle_timeout, limit.refresh_on)
        stored = self.freeze_state(node, f"the argument of Send({name!r}, ...)", arg)
        return Dispatch(name, arg, limit, Sent(name, stored, timeout))

    def _warn_if_shared(self, node: str, what: str, stored: Stored) -> None:
        parts: Iterable[Any] = [stored]
        if isinstance(stored, StoredList):
            parts = stored.tail
            if stored.changes:
                parts = [*parts, *(item for _, item in stored.changes)]
        for part in parts:
            for kind in () if type(part) is bytes else uncopyable_types(part):
                warned = _warned.setdefault(self.saver, set())
                name = what.partition(" in ")[0]
                if (name, kind) not in warned:
                    warned.add((name, kind))
                    warn(
                        f"{writer(node)} put a {kind.__name__} in {what}. It cannot be copied, so "
                        "every checkpoint refers to the same object, and history will not show "
                        "how it was. Pass such objects in the run's context, not in the state."
                    )

    def with_new_keys(self, live: Mapping[str, Any]) -> dict[str, Stored]:
        """Return the stored state, with the starting values of keys that it does not hold yet."""
        new = {k: self.freeze(START, repr(k), v) for k, v in live.items() if k not in self.values}
        return self.values | new if new else self.values

    def values_after(
        self,
        before: Mapping[str, Any],
        changed: Mapping[str, Any],
        results: Sequence[Result],
        frozen: Sequence[StoredWrites],
    ) -> dict[str, Stored]:
        """Return the stored state after a step that took `before` to `changed`."""
        if not changed:
            return self.values
        values, keys = self.values.copy(), self.program.keys
        for writes in frozen:
            for key, stored, _ in writes:
                values[key] = stored
        for key, value in changed.items():
            if keys[key].reducer is not None:
                values[key] = self._reduced(key, before.get(key), value, results, frozen)
        return values

    def _reduced(
        self,
        key: str,
        before: Any,
        value: Any,
        results: Sequence[Result],
        frozen: Sequence[StoredWrites],
    ) -> Stored:
        earlier, reducer = self.values.get(key), self.program.keys[key].reducer
        if reducer in _APPENDING and type(value) is list and isinstance(earlier, StoredList):
            written = [w for result in results for name, w in result.writes if name == key]
            in_step = type(before) is list and (len(before) == earlier.length or before is value)
            if in_step and Overwrite not in map(type, written):
                returned = [i for w in written for i in (w if type(w) is list else [w])]
                if len(value) == earlier.length + len(returned):
                    added = value[earlier.length :]
                    as_returned = all(map(operator.is_, added, returned))
                    tail = _written_items(key, frozen) if as_returned else None
                    tail = tail or tuple(self.thread.freezer.freeze_each(added))
                    return StoredList(earlier, earlier.length, (), tail) if tail else earlier
                if reducer is add_messages:
                    return self._merged_messages(earlier, before, value, returned)
        node = next(r.name for r in results for name, _ in r.writes if name == key)
        return self.freeze(node, repr(key), value, earlier)

    def _merged_messages(
        self, earlier: StoredList, before: list[Any], value: list[Any], returned: list[Any]
    ) -> StoredList:
        untouched = dict(zip(map(id, before), earlier.items(), strict=True))
        for message in returned:
            untouched.pop(id(message), None)
        fresh = iter(self.thread.freezer.freeze_each([m for m in value if id(m) not in untouched]))
        return changed_list(earlier, [untouched.get(id(m)) or next(fresh) for m in value])

    def edited_in_place(
        self, node: str, live: Mapping[str, Any], stored: Mapping[str, Stored]
    ) -> dict[str, Stored]:
        """Return the keys whose live value no longer matches what is stored, frozen anew."""
        found = {}
        for key, value in live.items():
            earlier = stored.get(key)
            if key in self._loaded and self._only_appended(key, earlier, value):
                continue
            if type(value) not in _SELF_CONTAINED or key not in stored:
                now = self.freeze(node, repr(key), value, earlier)
                if now is not earlier or key not in stored:
                    found[key] = now
        return found

    def _only_appended(self, key: str, stored: Stored, messages: Any) -> bool:
        later = self._loaded[key].appended(stored, messages)
        with suppress(UnstorableValue):  # The full comparison then names it.
            return later is not None and self.thread.codec.encode_each(later[0]) == later[1]
        return False

    def next_checkpoint(
        self,
        source: str,
        step: int,
        values: dict[str, Stored],
        agenda: Agenda,
        input: Stored = None,
        task_seed: str | None = None,
    ) -> Checkpoint:
        """Make the checkpoint that follows the current one, from an agenda with live `Send`s."""
        if agenda.sends or agenda.gotos:
            agenda = agenda._replace(
                sends=stored_targets(agenda.sends),
                gotos=tuple((name, stored_targets((t,))[0]) for name, t in agenda.gotos),
            )
        parent = (
            self._unsaved.parent_id if self._unsaved else self.checkpoint and self.checkpoint.id
        )
        return Checkpoint(
            new_id(),
            parent,
            step,
            source,
            time.time(),
            self.origin,
            values,
            agenda,
            input,
            task_seed,
        )

    def advance(
        self, checkpoint: Checkpoint, outcomes: Mapping[TaskKey, Outcome] = NOTHING
    ) -> Iterable[Block]:
        """Store `checkpoint`, with the outcomes of the tasks that led to it. Use as a flow."""
        settled = self.checkpoint.id if outcomes and self.checkpoint else None
        if self.until_exit:
            self._unsaved = self.checkpoint = checkpoint
            self.values = checkpoint.values
        elif self.saver._blocking:
            return [Block(self._commit, (Commit(settled, outcomes, checkpoint), checkpoint))]
        else:
            self._commit(Commit(settled, outcomes, checkpoint), checkpoint)
        return ()

    def settle(self, outcomes: Mapping[TaskKey, Outcome]) -> Flow[None]:
        """Store all that is left as the run ends, and the outcomes of an unfinished superstep."""
        unsaved, self._unsaved = self._unsaved, None
        if self.checkpoint and (outcomes or unsaved) and not self.failed:
            yield from self.commit(
                Commit(self.checkpoint.id if outcomes else None, outcomes, unsaved)
            )

    def commit(self, entry: Commit) -> Flow[None]:
        if self.saver._blocking:
            yield Block(self._commit, (entry,))
        else:
            self._commit(entry)

    def _commit(self, entry: Commit, move_to: Checkpoint | None = None) -> None:
        """Moves on here, since a run that is cancelled meanwhile goes no further than this call."""
        self.failed = True
        self.saver._commit(self.thread, entry, self.version)
        self.failed = False
        if self.version is not None:
            self.version += 1
        if move_to is not None:
            self.checkpoint, self.values = move_to, move_to.values


def _written_items(key: str, frozen: Sequence[StoredWrites]) -> tuple[Encoded, ...] | None:
    """Return the items that a step's writes to `key` were stored as, if all were encoded."""
    parts: list[Sequence[Encoded]] = []
    for writes in frozen:
        for name, stored, _ in writes:
            if name != key:
                continue
            if isinstance(stored, StoredList):
                parts.append(stored.items() if stored.parent else stored.tail)
            elif isinstance(stored, bytes):
                parts.append((stored,))
            else:
                return None
    return tuple(parts[0] if len(parts) == 1 else chain.from_iterable(parts))


def _unstorable(node: str, what: str, error: UnstorableValue) -> UnstorableValue:
    error.args = (f"{writer(node)} wrote a value to {what} that cannot be stored. {error}",)
    return error


def stored_targets(targets: Targets) -> Targets:
    if only_names(targets):
        return targets
    return tuple([t if type(t) is str else t.stored for t in targets])


def live_targets(targets: Targets, thread: Thread) -> Targets:
    return tuple([t if type(t) is str else _live_send(t, thread) for t in targets])


def _live_send(sent: Sent, thread: Thread) -> Dispatch:
    timeout = None
    if sent.timeout:
        run, idle, refresh_on = sent.timeout
        timeout = TimeoutPolicy(run_timeout=run, idle_timeout=idle, refresh_on=refresh_on)  # type: ignore[arg-type]
    return Dispatch(sent.node, thaw(sent.arg, thread.codec), timeout, sent)


def live_agenda(agenda: Agenda, thread: Thread) -> Agenda:
    if not agenda.sends and not agenda.gotos:
        return agenda
    return agenda._replace(
        sends=live_targets(agenda.sends, thread),
        gotos=tuple((name, live_targets((t,), thread)[0]) for name, t in agenda.gotos),
    )


def live_writes(writes: StoredWrites | None, thread: Thread) -> Writes:
    thawed = ((key, thaw(stored, thread.codec), over) for key, stored, over in writes or ())
    return [(key, Overwrite(value) if over else value) for key, value, over in thawed]
