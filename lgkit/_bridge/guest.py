"""Keep the history of an lgkit subgraph in the saver of the LangGraph graph that called it.

Each checkpoint becomes one of LangGraph's, under the same namespace and id, with the state in its
channels. So the host's serializer stores every value, and deleting the thread deletes these too.
What only lgkit can use goes in the channel `__lgkit__`: in a checkpoint, the rest of its record;
in a pending write, the outcomes of one commit. docs/storage-format.md gives both forms.
"""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple, empty_checkpoint

from lgkit._bridge.checkpoints import depth_of
from lgkit._engine.settings import lasting
from lgkit.checkpoint._codec import MemoryCodec
from lgkit.checkpoint._records import (
    LANGGRAPH_MARK,
    NOTHING,
    Agenda,
    Checkpoint,
    Commit,
    Note,
    Origin,
    Outcome,
    Question,
    Sent,
    new_id,
)
from lgkit.checkpoint._thread import Thread, wrong_runtime
from lgkit.checkpoint._values import thaw
from lgkit.checkpoint._views import iso_time, metadata_of
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.errors import StorageError

_CHANNEL = "__lgkit__"
_FORMAT = 1
_Convert = Callable[[Any], Any]


def own_saver(saver: Any) -> BaseCheckpointSaver | None:
    """Return the saver for an lgkit graph that LangGraph has given this one."""
    saver = getattr(saver, "saver", saver) if type(saver).__module__.startswith("lgkit.") else saver
    return saver if saver is None or isinstance(saver, BaseCheckpointSaver) else GuestSaver(saver)


class GuestSaver(BaseCheckpointSaver):
    """Serves an lgkit subgraph from `host`, one of LangGraph's savers.

    It only ever calls the host's plain methods, from a worker thread if a loop drives the run.
    LangGraph's async savers allow that.
    """

    _reads_on_demand = True

    def __init__(self, host: Any) -> None:
        self.host = host

    def _open(self, thread_id: str) -> Thread:
        return _GuestThread(thread_id, self.host)

    def _commit(self, thread: Thread, entry: Commit | Note, version: int | None) -> None:
        assert isinstance(thread, _GuestThread) and isinstance(entry, Commit)
        thread.store(entry)

    def list_threads(self) -> list[str]:
        return list({each.config["configurable"]["thread_id"]: 0 for each in self.host.list(None)})

    def delete_thread(self, thread_id: str) -> None:
        self.host.delete_thread(thread_id)


class _GuestThread(Thread):
    """The part of a thread that has been asked for so far. `fetch` reads more."""

    def __init__(self, thread_id: str, host: Any) -> None:
        super().__init__(thread_id, MemoryCodec())
        self._host = host
        self._versions: dict[str, dict[str, str]] = {}
        """By checkpoint id: for each channel, the id of the checkpoint that last changed it."""

    def _config(self, namespace: str, checkpoint_id: str | None = None) -> dict[str, Any]:
        address = {"thread_id": self.id, "checkpoint_ns": namespace}
        return {
            "configurable": address | ({"checkpoint_id": checkpoint_id} if checkpoint_id else {})
        }

    # Writing

    def store(self, commit: Commit) -> None:
        """Write the outcomes before the checkpoint that follows from them, so none is lost."""
        settled, outcomes, checkpoint = commit
        is_own = checkpoint is not None and checkpoint.id == settled
        if settled and not is_own:
            self._put_outcomes(self.checkpoints[settled], outcomes)
        if checkpoint:
            self._put(checkpoint)
            if is_own:
                self._put_outcomes(checkpoint, outcomes)
        self.add(commit)

    def _live(self, stored: Any) -> Any:
        return thaw(stored, self.codec)

    def _put(self, record: Checkpoint) -> None:
        parent = self.checkpoints.get(record.parent_id or "")
        unchanged = {
            key: self._versions[parent.id][key]
            for key, stored in (parent.values.items() if parent else ())
            if parent and key in record.values and record.values[key] is stored
        }
        changed = {key: record.id for key in [*record.values, _CHANNEL] if key not in unchanged}
        self._versions[record.id] = unchanged | changed
        rest = {
            "format": _FORMAT,
            "agenda": _agenda(record.agenda, self._live, _as_list),
            "input": self._live(record.input),
            "task_seed": record.task_seed,
            "caller": list(record.origin.caller or ()),
        }
        values = {key: self._live(stored) for key, stored in record.values.items()}
        checkpoint = {
            **empty_checkpoint(),
            "id": record.id,
            "ts": iso_time(record.created),
            "channel_values": {**values, _CHANNEL: rest},
            "channel_versions": unchanged | changed,
        }
        config = self._config(record.origin.namespace, record.parent_id)
        self._host.put(config, checkpoint, metadata_of(record), changed)

    def _put_outcomes(self, record: Checkpoint, outcomes: Mapping[Any, Outcome]) -> None:
        plain = [[key, _outcome(each, self._live, _as_list)] for key, each in outcomes.items()]
        config = self._config(record.origin.namespace, record.id)
        # The host keeps only the first write of a task id, so each commit has one of its own.
        self._host.put_writes(config, [(_CHANNEL, plain)], new_id())

    # Reading

    def fetch(self, namespace: str, checkpoint_id: str | None) -> None:
        if namespace and namespace not in self.heads:
            found = self._host.get_tuple(self._config(namespace))
            self._take(found or self._host.get_tuple(self._config(lasting(namespace))))
        if checkpoint_id and checkpoint_id not in self.checkpoints:
            self._take(self._host.get_tuple(self._config(namespace, checkpoint_id)))

    def newest_first(self, namespace: str | None) -> Iterator[Checkpoint]:
        assert namespace
        for saved in list(self._host.list(self._config(namespace))):
            self._take(saved)
            yield self.checkpoints[saved.checkpoint["id"]]

    def _take(self, saved: CheckpointTuple | None) -> None:
        """Index a checkpoint of the host. The newest of a namespace is always taken first."""
        if saved is None or saved.checkpoint["id"] in self.checkpoints:
            return
        record = self._record(saved)
        namespace, caller = record.origin.namespace, record.origin.caller
        assert caller
        head, newest_of_call = self.heads.get(namespace), self.by_caller.get(caller)
        self.add(Commit(None, NOTHING, record))
        for _, _, plain in sorted(saved.pending_writes or (), key=lambda write: write[0]):
            frozen = {key: _outcome(each, self.freezer.freeze, _as_record) for key, each in plain}
            self.add(Commit(record.id, frozen))
        self._versions[record.id] = dict(saved.checkpoint["channel_versions"])  # type: ignore[arg-type]
        if head:
            self.heads[namespace], self.finished[record.id] = head, None
        self.by_caller[caller] = newest_of_call or record
        if record.amends_parent:
            self.fetch(namespace, record.parent_id)

    def _record(self, saved: CheckpointTuple) -> Checkpoint:
        values, metadata = dict(saved.checkpoint["channel_values"]), dict(saved.metadata)
        namespace = saved.config["configurable"]["checkpoint_ns"]
        if (rest := values.pop(_CHANNEL, None)) is None:
            theirs = Origin(namespace, {LANGGRAPH_MARK: 1})
            raise wrong_runtime(
                self.id, Checkpoint("", None, 0, "", 0, theirs, {}, Agenda()), "lgkit"
            )
        if rest["format"] != _FORMAT:
            raise StorageError(
                f"The subgraph {namespace!r} of thread {self.id!r} was saved by a newer lgkit. "
                "Run `pip install --upgrade lgkit`."
            )
        step, source, parents = map(metadata.pop, ("step", "source", "parents"))
        # A database may reorder the keys, and the nearest graph has to come last.
        in_order = dict(sorted(parents.items(), key=lambda pair: depth_of(pair[0])))  # type: ignore[attr-defined]
        freeze: Any = self.freezer.freeze
        return Checkpoint(
            saved.checkpoint["id"],
            saved.parent_config and saved.parent_config["configurable"]["checkpoint_id"],  # type: ignore[arg-type]
            step,  # type: ignore[arg-type]
            source,  # type: ignore[arg-type]
            datetime.fromisoformat(saved.checkpoint["ts"]).timestamp(),
            Origin(namespace, metadata, in_order, tuple(rest["caller"])),  # type: ignore[arg-type]
            {key: freeze(value) for key, value in values.items()},
            _agenda(rest["agenda"], freeze, _as_record),
            freeze(rest["input"]),
            rest["task_seed"],
        )


# Records as plain lists, and back. Each function below goes either way: `value` converts the
# user's values, and `make` builds a record or a list.


def _as_list(kind: Any, *fields: Any) -> Any:
    return list(fields)


def _as_record(kind: Any, *fields: Any) -> Any:
    return fields if kind is tuple else kind(*fields)


def _target(target: Any, value: _Convert, make: Any) -> Any:
    if isinstance(target, str):
        return target
    node, arg, timeout = target
    return make(Sent, node, value(arg), timeout and make(tuple, *timeout))


def _targets(targets: Any, value: _Convert, make: Any) -> Any:
    return None if targets is None else make(tuple, *(_target(t, value, make) for t in targets))


def _agenda(agenda: Any, value: _Convert, make: Any) -> Any:
    def names(given: Any) -> Any:
        return make(tuple, *given)

    nodes, sends, joins, deferred, ran, ran_sent, gotos = agenda
    joins = names(names((names(sources), node, names(came))) for sources, node, came in joins)
    gotos = names(names((node, _target(target, value, make))) for node, target in gotos)
    sends = _targets(sends, value, make)
    return make(Agenda, names(nodes), sends, joins, *map(names, (deferred, ran, ran_sent)), gotos)


def _outcome(outcome: Any, value: _Convert, make: Any) -> Any:
    writes, routes, gotos, error, handled, edited, questions, answers, parts, children = outcome
    if writes is not None:
        writes = make(tuple, *(make(tuple, key, value(v), over) for key, v, over in writes))
    return make(
        Outcome,
        writes,
        _targets(routes, value, make),
        _targets(gotos, value, make),
        error,
        handled,
        edited,
        make(tuple, *(make(Question, id, value(v), value(schema)) for id, v, schema in questions)),
        {asked: value(answer) for asked, answer in answers.items()},
        {name: value(result) for name, result in parts.items()},
        dict(children),
    )
