"""Read a thread of a host, one of LangGraph's savers, into one of lgkit's."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

from langgraph.checkpoint.base import WRITES_IDX_MAP, CheckpointTuple
from langgraph.checkpoint.serde import types as serde_types
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from lgkit._bridge import channels, checkpoints, guest, transcripts
from lgkit._bridge.host import Host, address
from lgkit._bridge.host_names import (
    MARK,
    HostNames,
    inverse,
    renamed,
    renamed_metadata,
    renamed_writes,
)
from lgkit._bridge.keys import ANSWER_CHANNEL
from lgkit._bridge.task_ids import Step, Writes, hints_in
from lgkit._bridge.writes import TaskWrites, pending_writes
from lgkit._engine.settings import lasting
from lgkit.checkpoint._codec import DiskCodec
from lgkit.checkpoint._records import (
    ENTRYPOINT_MARK,
    NOTHING,
    Checkpoint,
    Commit,
    Note,
    Outcome,
    TaskKey,
)
from lgkit.checkpoint._thread import Thread

NOTES = "__lgkit_notes__"
"""The host's namespace for notes. Each is a checkpoint with the channels `name` and `value`."""


class Link:
    """What is known of how a thread in lgkit's saver corresponds to the one in the host.

    Attributes:
        names: What the host calls the tasks at and below copies.
        hints: The names of nodes and joins that were seen, by namespace without its ids.
        guests: Converts the records of lgkit's subgraphs.
        guest_commits: How many pending writes of each guest checkpoint both sides have.
        notes: The ids of the host's notes that both sides have.
        entrypoint: The name of the root graph, if it is known to be an entrypoint. A host has that
            name only once the function has returned.
    """

    def __init__(self, host: Host, thread: Thread, entrypoint: str | None) -> None:
        self.host, self.names, self.entrypoint = host, HostNames(), entrypoint
        self.hints: defaultdict[str, set[str]] = defaultdict(set)
        self.hints[""].update([entrypoint] if entrypoint else [])
        self.guests = guest._GuestThread(thread.id, host)
        self.guests.codec, self.guests.freezer = thread.codec, thread.freezer
        self.guest_commits: defaultdict[str, int] = defaultdict(int)
        self.notes: set[str] = set()


class HostReader:
    """Gives `commit` each entry that `thread` lacks. `commit` must add it to the thread."""

    def __init__(self, link: Link, thread: Thread, commit: Callable[[Commit | Note], None]) -> None:
        self._link, self._host, self._thread, self._commit = link, link.host, thread, commit

    def read(self) -> bool:
        """Take what is new. Return whether the host has the thread at all.

        A host cannot list what is new without decoding the whole thread. So this first asks for
        the few checkpoints that any run, edit or answer would have changed or followed.
        """
        if self._thread.checkpoints and all(map(self._is_known, self._likely_news())):
            return True
        found = self._host.list(address(self._thread.id))
        for saved in found:
            if _namespace(saved) != NOTES:
                self._link.hints[lasting(_namespace(saved))].update(hints_in(saved.checkpoint))
        taken = []
        for saved in _oldest_first(found):
            if _namespace(saved) == NOTES:
                self._take_note(saved)
            elif guest._CHANNEL in saved.checkpoint["channel_values"]:
                self._take_guest(saved)
            elif not _mark(saved).get("filler"):
                taken.append((saved, self._take_checkpoint(saved)))
        # Writes come last, since they repeat the questions of subgraphs that began later.
        resumed = {_namespace(saved) for saved in found if _has_answers(saved)}
        for saved, record in taken:
            self._take_writes(saved, record, resumed)
        return bool(found)

    def _likely_news(self) -> Iterator[CheckpointTuple | None]:
        thread, host = self._thread, self._host
        yield from host.list(address(thread.id), limit=1)
        if note := host.get_tuple(address(thread.id, NOTES)):
            yield note
        records = list(thread.checkpoints.values())
        followed = {record.parent_id for record in records}
        tips = {
            record.id: self._link.names.namespace_of(record)
            for record in records
            if record.id not in followed and (record.agenda.nodes or record.agenda.sends)
        }
        for namespace in {"", *tips.values()}:
            yield (head := host.get_tuple(address(thread.id, namespace)))
            tips.pop(head and head.checkpoint["id"], None)
        for id, namespace in tips.items():
            yield host.get_tuple(address(thread.id, namespace, id))

    def _is_known(self, saved: CheckpointTuple | None) -> bool:
        if saved is None:
            return False
        id = saved.checkpoint["id"]
        if _namespace(saved) == NOTES:
            return id in self._link.notes
        if (record := self._thread.checkpoints.get(id)) is None:
            return False
        if record.runtime == "lgkit":
            return len(saved.pending_writes or ()) <= self._link.guest_commits[id]
        return not self._new_writes(saved, record)

    # LangGraph's checkpoints

    def _take_checkpoint(self, saved: CheckpointTuple) -> Checkpoint:
        id = saved.checkpoint["id"]
        if (record := self._thread.checkpoints.get(id)) is None:
            record, ledger = self._freeze(saved)
            self._commit(Commit(id, ledger, record))
        own, theirs = (_shown_id(saved), record.origin.namespace), (id, _namespace(saved))
        if own != theirs:
            self._link.names.learn(record, self._step(saved, record).renaming(own, theirs))
        return record

    def _step(self, saved: CheckpointTuple, record: Checkpoint) -> Step:
        hints = self._link.hints[lasting(record.origin.namespace)]
        return Step(saved.checkpoint, record.step, hints)

    def _freeze(self, saved: CheckpointTuple) -> tuple[Checkpoint, Mapping[TaskKey, Outcome]]:
        thread, mark = self._thread, _mark(saved)
        ids = inverse(self._link.names.of_callers(saved.metadata.get("parents") or {}))
        metadata = renamed_metadata(saved.metadata, ids)
        metadata.pop(MARK, None)
        if self._link.entrypoint and not _namespace(saved):
            metadata.setdefault(ENTRYPOINT_MARK, self._link.entrypoint)
        values = {
            key: self._whole(saved, value) if transcripts.is_pointer(value) else value
            for key, value in saved.checkpoint["channel_values"].items()
        }
        given = {**saved.checkpoint, "channel_values": values}
        namespace, parent_id = renamed(_namespace(saved), ids), _parent_id(saved)
        # Every value counts as new, since two branches may have given one version to two values.
        record, ledger = checkpoints.freeze(thread, namespace, parent_id, given, metadata, values)
        if caller := mark.get("caller"):
            origin = record.origin._replace(caller=tuple(caller))
            parent = thread.checkpoints.get(parent_id or "")
            record = record._replace(origin=checkpoints.shared_with(parent, origin))
        if shown := mark.get("shown"):
            scratch = with_outcomes(thread, record._replace(id=shown), ledger)
            ledger = checkpoints.ledger_for_copy(scratch, record._replace(id=shown), keeps_ids=True)
        return record, ledger

    def _whole(self, saved: CheckpointTuple, pointer: Any) -> Any:
        """Return a transcript as the write that would create it."""
        entries = self._host.get_transcript(config=saved.config, ref=pointer).entries
        return serde_types._TranscriptWrite(pointer.transcript_id, 0, pointer.head, entries)

    def _take_writes(self, saved: CheckpointTuple, record: Checkpoint, resumed: set[str]) -> None:
        """`resumed` are the namespaces in which a question has been answered."""
        if not (new := self._new_writes(saved, record)):
            return
        paths = self._step(saved, record).paths(
            _shown_id(saved), record.origin.namespace, self._writes_in(saved)
        )
        # A host keeps a task's question beside its result. The pause is stored first, as it was.
        paused = {
            task_id: [write for write in writes if write[0] == channels.INTERRUPT] or writes
            for task_id, writes in new.items()
        }
        answered = {task_id: w for task_id, w in new.items() if len(w) > len(paused[task_id])}
        # It does not tell whether an error or a question came later. After an answer, the error
        # most likely did. Of two reports, `TaskWrites` takes the first for the latest.
        for task_id, writes in answered.items():
            went_on = _has_answers(saved) or any(task_id in each for each in resumed)
            older = channels.INTERRUPT if went_on else channels.ERROR
            answered[task_id] = sorted(writes, key=lambda write: write[0] == older)
        for stage in (paused, answered):
            outcomes: dict[TaskKey, Outcome] = {}
            for task_id, writes in stage.items():
                task = TaskWrites(self._thread, record, task_id, paths.get(task_id, ""), writes)
                before = {**self._thread.outcomes_of(record), **outcomes}
                outcomes |= task.add_to(self._thread, record, before)
            if outcomes:
                self._commit(Commit(record.id, outcomes))

    def _writes_in(self, saved: CheckpointTuple) -> dict[str, Writes]:
        ids = inverse(self._link.names.of_tasks(saved.checkpoint["id"]))
        found = by_task(saved.pending_writes or ())
        return {ids.get(id, id): renamed_writes(writes, ids) for id, writes in found.items()}

    def _new_writes(self, saved: CheckpointTuple, record: Checkpoint) -> dict[str, Writes]:
        known = by_task(pending_writes(self._thread, record))
        found = {id: _news(w, known.get(id, [])) for id, w in self._writes_in(saved).items()}
        return {task_id: writes for task_id, writes in found.items() if writes}

    # lgkit's checkpoints and notes

    def _take_guest(self, saved: CheckpointTuple) -> None:
        thread, guests, id = self._thread, self._link.guests, saved.checkpoint["id"]
        if id not in thread.checkpoints:
            record, parent_id = guests._record(saved), _parent_id(saved)
            ends = record.source == "loop" and parent_id in thread.outcomes
            settled = parent_id if ends and parent_id not in thread.finished else None
            self._commit(Commit(settled, NOTHING, record))
        guests.checkpoints[id] = thread.checkpoints[id]
        guests._versions[id] = dict(saved.checkpoint["channel_versions"])  # type: ignore[arg-type]
        commits = sorted(saved.pending_writes or (), key=lambda write: write[0])
        freeze = thread.freezer.freeze
        for _, _, plain in commits[self._link.guest_commits[id] :]:
            if id not in thread.finished:
                outcomes = {key: guest._outcome(o, freeze, guest._as_record) for key, o in plain}
                self._commit(Commit(id, outcomes))
        self._link.guest_commits[id] = len(commits)

    def _take_note(self, saved: CheckpointTuple) -> None:
        if saved.checkpoint["id"] not in self._link.notes:
            note = saved.checkpoint["channel_values"]
            value = self._thread.codec.encode(DiskCodec().decode(note["value"]))
            self._commit(Note(note["name"], value))
            self._link.notes.add(saved.checkpoint["id"])


def with_outcomes(
    thread: Thread, record: Checkpoint, outcomes: Mapping[TaskKey, Outcome]
) -> Thread:
    """Return a stand-in for the thread, through which outcomes are read before they are stored."""
    scratch = Thread(thread.id, thread.codec)
    scratch.freezer, scratch.outcomes[record.id] = thread.freezer, outcomes
    return scratch


def by_task(writes: Iterable[tuple[str, str, Any]]) -> dict[str, Writes]:
    found: dict[str, Writes] = {}
    for task_id, channel, value in writes:
        found.setdefault(task_id, []).append((channel, value))
    return found


def _news(given: Writes, known: Writes) -> Writes:
    """Return what to pass on of a task's writes in the host, in the order of its own call."""
    results = [write for write in given if write[0] not in WRITES_IDX_MAP]
    reports = {key: value for key, value in given if key in WRITES_IDX_MAP}
    before = {key: value for key, value in known if key in WRITES_IDX_MAP}
    changed = [(k, v) for k, v in reports.items() if k not in before or not _same(v, before[k])]
    if len(results) <= len(known) - len(before):
        return changed
    # A host does not tell the slots. A task wrote its answers so far at each of its questions.
    answers = reports.get(ANSWER_CHANNEL)
    asked = [(ANSWER_CHANNEL, answers)] * len(answers) if type(answers) is list else []
    return [*asked, *results, *changed]


def _has_answers(saved: CheckpointTuple) -> bool:
    given = [value for _, key, value in saved.pending_writes or () if key == ANSWER_CHANNEL]
    return any(type(value) is not list or value for value in given)


def _same(theirs: Any, own: Any) -> bool:
    """Compare two values as a host would store them, which turns tuples into lists."""
    dump = JsonPlusSerializer().dumps_typed
    try:
        return dump(theirs) == dump(own)
    except TypeError:
        return repr(theirs) == repr(own)


def _oldest_first(found: Iterable[CheckpointTuple]) -> Iterator[CheckpointTuple]:
    """Order by id within a namespace, as the host does. The two runtimes' ids do not compare."""
    namespaces: dict[str, list[CheckpointTuple]] = {}
    for saved in sorted(found, key=lambda each: each.checkpoint["id"]):
        namespaces.setdefault(_namespace(saved), []).append(saved)
    outer_first = [namespaces[name] for name in sorted(namespaces, key=len)]
    return heapq.merge(*outer_first, key=lambda each: datetime.fromisoformat(each.checkpoint["ts"]))


def _namespace(saved: CheckpointTuple) -> str:
    return str(saved.config["configurable"].get("checkpoint_ns", ""))


def _parent_id(saved: CheckpointTuple) -> str | None:
    return saved.parent_config["configurable"]["checkpoint_id"] if saved.parent_config else None


def _mark(saved: CheckpointTuple) -> Mapping[str, Any]:
    """Some versions of LangGraph hand a checkpoint's metadata on to an edit of it."""
    mark: Any = saved.metadata.get(MARK) or {}
    return mark if mark.get("id") == saved.checkpoint["id"] else {}


def _shown_id(saved: CheckpointTuple) -> str:
    return str(_mark(saved).get("shown", saved.checkpoint["id"]))
