"""Write the entries of one of lgkit's threads to a host, one of LangGraph's savers."""

from collections.abc import Mapping
from typing import Any

from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde import types as serde_types

from lgkit._bridge import checkpoints, transcripts
from lgkit._bridge.from_host import NOTES, Link, with_outcomes
from lgkit._bridge.host import address
from lgkit._bridge.host_names import MARK, renamed, renamed_metadata, renamed_writes
from lgkit._bridge.task_ids import Step, Writes, hints_in
from lgkit._bridge.writes import pending_writes, task_id_of
from lgkit._engine.settings import lasting
from lgkit.checkpoint._codec import DiskCodec, UnstorableValue
from lgkit.checkpoint._records import Checkpoint, Commit, Note, Outcome, TaskKey
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import thaw
from lgkit.errors import StorageError


class HostWriter:
    """Writes entries that `thread` has yet to add."""

    def __init__(self, link: Link, thread: Thread) -> None:
        self._link, self._host, self._thread = link, link.host, thread

    def write(self, entry: Commit | Note) -> None:
        if isinstance(entry, Note):
            self._put_note(entry)
            return
        settled, outcomes, made = entry
        if (made or self._thread.checkpoints[settled or ""]).runtime == "lgkit":
            self._link.guests.store(entry)
            if settled:
                self._link.guest_commits[settled] += 1
        elif made:
            self._put_new(made, outcomes)
        else:
            record = self._thread.checkpoints[settled or ""]
            self._put_writes(record, outcomes, self._link.names.namespace_of(record))

    def _put_new(self, record: Checkpoint, outcomes: Mapping[TaskKey, Outcome]) -> None:
        names, origin = self._link.names, record.origin
        ids = names.of_callers(origin.parents)
        namespace = renamed(origin.namespace, ids)
        self._fill(record, namespace)
        given = self._put(record, outcomes, namespace, ids, filler=False)
        hints = self._link.hints[lasting(namespace)]
        hints.update(hints_in(given))
        own, theirs = (given["id"], origin.namespace), (record.id, namespace)
        if own != theirs:
            names.learn(record, Step(given, record.step, hints).renaming(own, theirs))
        self._put_writes(record, outcomes, namespace)

    def _fill(self, record: Checkpoint, namespace: str) -> None:
        """Repeat the ancestors that the host has in another namespace."""
        thread, missing = self._thread, []
        at = thread.checkpoints.get(record.parent_id or "")
        while at and self._link.names.namespace_of(at) != namespace:
            missing.append(at)
            at = thread.checkpoints.get(at.parent_id or "")
        for each in reversed(missing):
            self._put(each, thread.outcomes_of(each), namespace, {}, filler=True)
            self._put_writes(each, thread.outcomes_of(each), namespace)

    def _put(
        self,
        record: Checkpoint,
        outcomes: Mapping[TaskKey, Outcome],
        namespace: str,
        ids: Mapping[str, str],
        *,
        filler: bool,
    ) -> dict[str, Any]:
        """Store a checkpoint without its writes. Return it as LangGraph is shown it."""
        thread, scratch = self._thread, with_outcomes(self._thread, record, outcomes)
        given = checkpoints.checkpoint_of(scratch, record)
        metadata = renamed_metadata(checkpoints.metadata_of(scratch, record), ids)
        shown = given["id"] if given["id"] != record.id else None
        mark = {"shown": shown, "caller": list(record.origin.caller or ()), "filler": filler}
        if mark := {key: value for key, value in mark.items() if value}:
            metadata[MARK] = {"id": record.id, **mark}
        parent = thread.checkpoints.get(record.parent_id or "")
        old = checkpoints._ledger(thread, parent)["versions"] if parent else None
        before = dict(thaw(old, thread.codec) or ())
        new = {k: v for k, v in given["channel_versions"].items() if before.get(k) != v}
        values = dict(given["channel_values"])
        for key, value in values.items():
            if transcripts.is_pointer(value) and key in new:
                values[key] = self._transcript(record, parent, key, value, namespace, new)
        config = address(thread.id, namespace, record.parent_id)
        self._host.put(config, {**given, "id": record.id, "channel_values": values}, metadata, new)
        return given

    def _transcript(
        self,
        record: Checkpoint,
        parent: Checkpoint | None,
        key: str,
        pointer: Any,
        namespace: str,
        new_versions: dict[str, Any],
    ) -> Any:
        """Return the write that takes a transcript from the parent's messages to the record's."""
        thread, (id, head) = self._thread, pointer
        earlier: Any = None
        if parent and key in parent.values:
            earlier = checkpoints.state_value(thread, parent, key)
        same_place = (
            each
            for each in thread.newest_first(record.origin.namespace)
            if each.parent_id == record.parent_id and key in each.values
            if self._link.names.namespace_of(each) == namespace
        )
        if any(checkpoints.state_value(thread, each, key) == pointer for each in same_place):
            del new_versions[key]  # This is a copy, and its original has stored the messages.
            return pointer
        base, forked_from = 0, None
        if parent and transcripts.is_pointer(earlier):
            old, now = (each.values[key].items() for each in (parent, record))  # type: ignore[union-attr]
            differing = (
                n for n, pair in enumerate(zip(old, now, strict=False)) if len({*pair}) > 1
            )
            base = next(differing, min(len(old), len(now)))
            if earlier.transcript_id == id:
                base = earlier.head
            elif base:
                forked_from = earlier.transcript_id
        entries = transcripts.loaded(id, thaw(record.values[key], thread.codec)).entries[base:]
        fork = (forked_from, base) if forked_from else ()
        return serde_types._TranscriptWrite(id, base, head, entries, *fork)

    def _put_writes(
        self, record: Checkpoint, outcomes: Mapping[TaskKey, Outcome], namespace: str
    ) -> None:
        ids = self._link.names.of_tasks(record.id)
        config = address(self._thread.id, namespace, record.id)
        for key, outcome in outcomes.items():
            if task_id := task_id_of(outcome):
                scratch = with_outcomes(self._thread, record, {key: outcome})
                writes = renamed_writes([w[1:] for w in pending_writes(scratch, record)], ids)
                slots = [slot for slot, *_ in thaw(outcome.parts["slots"], scratch.codec)]
                for call in _calls(dict(zip(slots, writes, strict=True))):
                    host_id = ids.get(str(task_id), task_id)
                    self._host.put_writes(config, call, host_id, outcome.parts["path"])

    def _put_note(self, note: Note) -> None:
        try:
            value = DiskCodec().encode(thaw(note.value, self._thread.codec))
        except UnstorableValue as error:
            raise StorageError(f"Could not save the note {note.name!r}. {error}") from error
        values = {"name": note.name, "value": bytes(value)}
        checkpoint = empty_checkpoint()
        versions: Any = dict.fromkeys(values, checkpoint["id"])
        checkpoint.update({"channel_values": values, "channel_versions": versions})
        metadata = {"source": "update", "step": -1, "parents": {}}
        self._host.put(address(self._thread.id, NOTES), checkpoint, metadata, versions)
        self._link.notes.add(checkpoint["id"])


def _calls(slots: Mapping[int, tuple[str, Any]]) -> list[Writes]:
    """Return calls of `put_writes` that put each write in its slot (see `writes.py`).

    A slot is a position in the call, so a report stands where one stood in LangGraph's call. Some
    hosts replace an earlier report only in a call that has nothing but reports.
    """
    reports = [write for slot, write in slots.items() if slot < 0]
    places = range(max(slots, default=-1) + 1)
    results = [slots.get(n) or reports[0] for n in places if reports or n in slots]
    return [call for call in (results, reports) if call]
