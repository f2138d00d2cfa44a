"""Read a thread in one of lgkit's savers. It needs no graph, and decodes only what is asked for."""

from collections import deque
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from lgkit._engine.history.load import live_writes
from lgkit._engine.messages import REMOVE_ALL_MESSAGES
from lgkit._engine.superstep import write_order
from lgkit.checkpoint import _views
from lgkit.checkpoint._records import Checkpoint, Outcome, TaskKey
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import Stored, StoredList, thaw
from lgkit.debugger._backends.rerouting import Writes
from lgkit.debugger._backends.stored import CheckpointInfo, Child, ThreadReader
from lgkit.debugger._changes.paths import WHOLE
from lgkit.debugger._tree import Question, TaskRef
from lgkit.types import Interrupt, Overwrite

_RECENT_READS = 3


class _Decoded(NamedTuple):
    stored: Stored
    value: Any
    encoded: Sequence[Any]
    """A list's items, as stored."""


class NativeReader(ThreadReader):
    """Reads checkpoints straight from the saver's records, since there may be no graph to ask."""

    remove_all_id = REMOVE_ALL_MESSAGES

    def __init__(self, saver: Any, thread_id: str) -> None:
        self.saver, self.thread_id = saver, thread_id
        self._key_order: list[str] = []
        self._recent: deque[dict[str, _Decoded]] = deque(maxlen=_RECENT_READS)

    def order_keys(self, keys: list[str]) -> None:
        self._key_order = keys

    def _open(self, namespace: str, checkpoint_id: str) -> tuple[Thread, Checkpoint]:
        thread: Thread = self.saver._open(self.thread_id)
        thread.fetch(namespace, checkpoint_id)
        if (found := thread.find(namespace, checkpoint_id)) is None:
            raise LookupError(f"Thread {self.thread_id!r} has been deleted from its checkpointer.")
        return thread, found

    def checkpoints(self, child: Child | None = None) -> list[CheckpointInfo]:
        thread: Thread = self.saver._open(self.thread_id)
        found = list(thread.newest_first(child.namespace if child else ""))
        if child is not None:
            found = [c for c in found if c.origin.caller and c.origin.caller[0] == child.caller]
            # A question that was answered again carries on the steps of an earlier call.
            while found and found[-1].source != "input" and found[-1].parent_id:
                found.append(thread.checkpoints[found[-1].parent_id])
        return [_info(thread, checkpoint) for checkpoint in reversed(found)]

    def checkpoint(self, namespace: str, checkpoint_id: str) -> CheckpointInfo:
        return _info(*self._open(namespace, checkpoint_id))

    def head(self, namespace: str) -> str | None:
        found = self.saver._open(self.thread_id).find(namespace, None)
        return found.id if found else None

    def values(self, namespace: str, checkpoint_id: str) -> Any:
        thread, checkpoint = self._open(namespace, checkpoint_id)
        return self._state(
            {k: thaw(stored, thread.codec) for k, stored in checkpoint.values.items()}
        )

    def shared_values(self, namespace: str, checkpoint_id: str) -> Any:
        """Return the state. What did not change is the same object as in the last few reads.

        So a diff can skip it by identity, and a long list has only its new items decoded.
        """
        thread, checkpoint = self._open(namespace, checkpoint_id)
        recent = list(self._recent)
        read = {
            key: _decoded(stored, [each[key] for each in recent if key in each], thread)
            for key, stored in checkpoint.values.items()
        }
        self._recent.append(read)
        return self._state({key: decoded.value for key, decoded in read.items()})

    def _state(self, values: dict[str, Any]) -> Any:
        if WHOLE in values:
            return values[WHOLE]
        return {key: values[key] for key in self._key_order if key in values} | values

    def writes(self, namespace: str, checkpoint_id: str) -> list[tuple[str, Any]]:
        return [
            (node, {name: value.value if isinstance(value, Overwrite) else value})
            for node, writes in self.writes_by_task(namespace, checkpoint_id)
            for name, value in writes
        ]

    def writes_by_task(self, namespace: str, checkpoint_id: str) -> list[tuple[str, Writes]]:
        thread, checkpoint = self._open(namespace, checkpoint_id)
        outcomes = thread.outcomes_of(checkpoint)
        return [
            (node, live_writes(outcomes.get(key, Outcome()).writes, thread))
            for key, node in sorted(checkpoint.agenda.tasks(), key=lambda t: write_order(t[0]))
        ]

    def children(self, namespace: str, checkpoint_id: str) -> list[Child]:
        thread: Thread = self.saver._open(self.thread_id)
        return [
            Child(path.rpartition(":")[0].rpartition("|")[2], newest.origin.namespace, caller)
            for (caller, path), newest in list(thread.by_caller.items())
            if caller == checkpoint_id
        ]


def _decoded(stored: Stored, earlier: list[_Decoded], thread: Thread) -> _Decoded:
    """Decode one key's value, taking all that can be taken from `earlier` reads of that key."""
    for each in earlier:
        if each.stored is stored or (type(stored) is bytes and each.stored == stored):
            return each
    if not isinstance(stored, StoredList):
        return _Decoded(stored, thaw(stored, thread.codec), ())
    for each in earlier:
        if each.stored is stored.parent and not stored.changes and stored.parent is not None:
            value = each.value[: stored.keep] + thread.codec.decode_each(stored.tail)
            return _Decoded(stored, value, [*each.encoded[: stored.keep], *stored.tail])
    encoded = stored.items()
    lists = (zip(each.encoded, each.value, strict=True) for each in earlier if each.encoded)
    known = dict(chain.from_iterable(lists))
    new = [item for item in dict.fromkeys(encoded) if item not in known]
    known.update(zip(new, thread.codec.decode_each(new), strict=True))
    return _Decoded(stored, [known[item] for item in encoded], encoded)


def _info(thread: Thread, checkpoint: Checkpoint) -> CheckpointInfo:
    seed, due = checkpoint.task_seed or checkpoint.id, checkpoint.agenda.tasks()
    tasks = {key: TaskRef(_views.task_id(seed, key), node) for key, node in due}
    outcomes = {k: o for k, o in thread.outcomes_of(checkpoint).items() if k in tasks}
    done = {key for key, o in outcomes.items() if o.routes is not None and not o.edited}
    unfinished = {key: outcome for key, outcome in outcomes.items() if key not in done}

    def asked(among: Mapping[TaskKey, Outcome]) -> tuple[Question, ...]:
        return tuple(
            Question(
                position,
                Interrupt(
                    thaw(q.value, thread.codec), q.id, response_schema=thaw(q.schema, thread.codec)
                ),
            )
            for position, key in enumerate(tasks)
            if (outcome := among.get(key)) and outcome.routes is None
            for q in outcome.questions
            if q.id not in outcome.answers
        )

    return CheckpointInfo(
        checkpoint.id,
        checkpoint.parent_id,
        _views.metadata_of(checkpoint),
        tuple(tasks.values()),
        frozenset(tasks[key].id for key in done),
        tuple((tasks[key], outcome.error) for key, outcome in unfinished.items() if outcome.error),
        asked(unfinished),
        asked(thread.first_pauses.get(checkpoint.id, {})),
    )
