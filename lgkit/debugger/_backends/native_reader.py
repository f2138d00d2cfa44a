"""Read a thread in one of lgkit's savers. It needs no graph, and decodes only what is asked for."""

import operator
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from lgkit._engine.history.load import live_targets, live_writes
from lgkit._engine.messages import REMOVE_ALL_MESSAGES
from lgkit._engine.superstep import write_order
from lgkit._engine.writes import result_in
from lgkit._introspect import fields
from lgkit.checkpoint import _views
from lgkit.checkpoint._records import NOTHING, Checkpoint, Outcome, TaskKey
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import Stored, StoredList, thaw, thaw_each
from lgkit.debugger._backends import langgraph_records
from lgkit.debugger._backends.rerouting import Writes
from lgkit.debugger._backends.stored import CheckpointInfo, Child, ThreadReader, nodes_in
from lgkit.debugger._changes.diff import same
from lgkit.debugger._changes.paths import WHOLE
from lgkit.debugger._shape import Shape
from lgkit.debugger._tree import Question, TaskRef
from lgkit.types import Interrupt, Overwrite, Send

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
        self._recent: dict[int, deque[dict[str, _Decoded]]] = {}
        """By depth, so that reading a subgraph does not push out the states of its caller."""
        self._states = langgraph_records.States(lambda namespace: None)
        self._calls: dict[str, dict[str, dict[str, None]]] = {}
        """The ids of subgraphs' checkpoints, by the calling checkpoint and then by namespace."""
        self._indexed = 0

    def order_keys(self, keys: list[str]) -> None:
        self._key_order = keys

    def use(self, shape: Shape, shape_at: Callable[[str], Shape | None]) -> None:
        """Take what the graph can tell. `shape_at` returns the graph that runs in a namespace."""
        self.order_keys(list(shape.reducers))
        self._states = langgraph_records.States(shape_at)

    def refresh(self) -> None:
        """Take in what others have added to the thread, if the saver only mirrors their saver."""
        if refresh := getattr(type(self.saver), "refresh", None):
            refresh(self.saver, self.thread_id)

    def record(self, namespace: str, checkpoint_id: str) -> tuple[Thread, Checkpoint]:
        thread: Thread = self.saver._open(self.thread_id)
        thread.fetch(namespace, checkpoint_id)
        if (found := thread.locate(namespace, checkpoint_id)) is None:
            raise LookupError(f"Thread {self.thread_id!r} has been deleted from its checkpointer.")
        return thread, found

    def _stored(self, thread: Thread, checkpoint: Checkpoint) -> Mapping[str, Stored]:
        is_own = checkpoint.runtime == "lgkit"
        return checkpoint.values if is_own else self._states.at(thread, checkpoint)

    def checkpoints(self, child: Child | None = None) -> list[CheckpointInfo]:
        thread: Thread = self.saver._open(self.thread_id)
        if child is None:
            found = list(thread.newest_first(""))
        else:
            ids = list(self._calls_from(thread, child.caller).get(child.namespace, ()))
            found = [thread.checkpoints[id] for id in reversed(ids)]
            # A question that was answered again carries on the steps of an earlier call.
            while found and found[-1].source != "input" and found[-1].parent_id:
                found.append(thread.checkpoints[found[-1].parent_id])
        return [_info(thread, checkpoint) for checkpoint in reversed(found)]

    def checkpoint(self, namespace: str, checkpoint_id: str) -> CheckpointInfo:
        return _info(*self.record(namespace, checkpoint_id))

    def head(self, namespace: str) -> str | None:
        found = self.saver._open(self.thread_id).locate(namespace, None)
        return found.id if found else None

    def values(self, namespace: str, checkpoint_id: str) -> Any:
        thread, checkpoint = self.record(namespace, checkpoint_id)
        stored = self._stored(thread, checkpoint)
        return self._state({key: thaw(value, thread.codec) for key, value in stored.items()})

    def shared_values(self, namespace: str, checkpoint_id: str) -> Any:
        """Return the state. What did not change is the same object as in the last few reads.

        So a diff can skip it by identity, and a long list has only its new items decoded.
        """
        thread, checkpoint = self.record(namespace, checkpoint_id)
        reads = self._recent.setdefault(namespace.count(":"), deque(maxlen=_RECENT_READS))
        recent = list(reads)
        read = {
            key: _decoded(stored, [each[key] for each in recent if key in each], thread)
            for key, stored in self._stored(thread, checkpoint).items()
        }
        reads.append(read)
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
        thread, checkpoint = self.record(namespace, checkpoint_id)
        tasks, outcomes = _tasks(thread, checkpoint), _outcomes(thread, checkpoint)
        return [
            (tasks[key].node, live_writes(outcomes.get(key, Outcome()).writes, thread))
            for key in sorted(tasks, key=write_order)
        ]

    def writes_by_id(self, namespace: str, checkpoint_id: str) -> dict[str, Any]:
        thread, checkpoint = self.record(namespace, checkpoint_id)
        tasks, outcomes = _tasks(thread, checkpoint), _outcomes(thread, checkpoint).items()
        return {tasks[key].id: live_writes(o.writes, thread) for key, o in outcomes if key in tasks}

    def children(self, namespace: str, checkpoint_id: str) -> list[Child]:
        namespaces = list(self._calls_from(self.saver._open(self.thread_id), checkpoint_id))
        return [Child(nodes_in(each.split("|"))[-1], each, checkpoint_id) for each in namespaces]

    def _calls_from(self, thread: Thread, checkpoint_id: str) -> Mapping[str, Collection[str]]:
        if self._indexed > len(thread.checkpoints):  # The thread was deleted.
            self._calls, self._indexed = {}, 0
        if len(thread.checkpoints) != self._indexed:
            everything = list(thread.checkpoints.values())
            for checkpoint in everything[self._indexed :]:
                if caller := _called_from(thread, checkpoint):
                    calls = self._calls.setdefault(caller, {})
                    calls.setdefault(checkpoint.origin.namespace, {})[checkpoint.id] = None
            self._indexed = len(everything)
        return self._calls.get(checkpoint_id, NOTHING)

    def ids_in_namespaces(self, namespace: str, checkpoint_id: str) -> dict[str, str]:
        thread, checkpoint = self.record(namespace, checkpoint_id)
        outcomes = thread.outcomes_of(checkpoint) if checkpoint.runtime != "lgkit" else {}
        tasks = _tasks(thread, checkpoint).items()
        return {task.id: str(outcomes[key].parts["id"]) for key, task in tasks if key in outcomes}

    def waiting_input(self, namespace: str, checkpoint_id: str) -> Any:
        """Return the input that a checkpoint holds beside its state, as an entrypoint's does."""
        thread, checkpoint = self.record(namespace, checkpoint_id)
        return thaw(checkpoint.input, thread.codec)

    def answers(self, namespace: str, checkpoint_id: str) -> dict[str, list[Any]]:
        """Return, by task id, the answers that a step's own tasks have used, in order."""
        thread, checkpoint = self.record(namespace, checkpoint_id)
        tasks, found = _tasks(thread, checkpoint), dict[str, list[Any]]()
        for key, outcome in thread.outcomes_of(checkpoint).items():
            if checkpoint.runtime == "lgkit":  # A subgraph's answer is noted here as None.
                used = [thaw(a, thread.codec) for a in outcome.answers.values() if a is not None]
            else:
                used = langgraph_records.answers_of(thread, outcome)
            # A called task is on no agenda, so its answers count as those of the first task.
            if used and (task := tasks.get(key) or next(iter(tasks.values()), None)):
                found.setdefault(task.id, []).extend(used)
        return found

    # What LangGraph's own streams and edits do not tell

    def as_chunk(self, checkpoint_id: str) -> dict[str, Any]:
        """Return a root checkpoint in the form of lgkit's `checkpoints` stream."""
        info = self.checkpoint("", checkpoint_id)
        return {
            "config": self.config("", info.id),
            "parent_config": info.parent_id and self.config("", info.parent_id),
            "values": self.shared_values("", info.id),
            "next": list(info.next),
            "tasks": [{"id": task.id, "name": task.node} for task in info.tasks],
        }

    def task_chunks(self, checkpoint_id: str) -> Iterator[dict[str, Any]]:
        """Yield the results and questions at a root checkpoint, as its `tasks` stream would."""
        thread, checkpoint = self.record("", checkpoint_id)
        info, outcomes = _info(thread, checkpoint), _outcomes(thread, checkpoint)
        for position, (key, task) in enumerate(_tasks(thread, checkpoint).items()):
            asked = [each.interrupt for each in info.questions if each.position == position]
            if asked or task.id in info.finished:
                yield {
                    "id": task.id,
                    "name": task.node,
                    "error": None,
                    "result": result_in(live_writes(outcomes[key].writes, thread)),
                    "interrupts": [fields(question) for question in asked],
                }

    def targets(self, namespace: str, checkpoint_id: str) -> Iterator[tuple[str, bool, list[Any]]]:
        """Yield each task's node, whether its error handler stood in, and where it led."""
        thread, checkpoint = self.record(namespace, checkpoint_id)
        outcomes = _outcomes(thread, checkpoint)
        for key, task in _tasks(thread, checkpoint).items():
            outcome = outcomes.get(key, Outcome())
            led = live_targets(outcome.routes or (), thread)
            sends = [
                t if isinstance(t, str) else Send(t.node, t.arg, timeout=t.timeout) for t in led
            ]
            yield task.node, outcome.handled, sends

    def step_before(self, namespace: str, checkpoint_id: str) -> Collection[TaskRef]:
        """Return the tasks of the superstep that made a checkpoint, if one did."""
        thread, checkpoint = self.record(namespace, checkpoint_id)
        parent = thread.checkpoints.get(checkpoint.parent_id or "")
        return _tasks(thread, parent).values() if parent and checkpoint.source == "loop" else ()

    def edited_in_place(self, namespace: str, checkpoint_id: str, shape: Shape) -> list[str]:
        """Return the keys that changed in that superstep by more than its writes account for."""
        thread, checkpoint = self.record(namespace, checkpoint_id)
        parent = thread.checkpoints[checkpoint.parent_id or ""]
        writes = [write for _, each in self.writes_by_task(namespace, parent.id) for write in each]
        before, edited = self._stored(thread, parent), []
        for key, stored in self._stored(thread, checkpoint).items():
            own = [value for name, value in writes if name == key]
            if key not in before or before[key] is stored:
                continue
            if not own or shape.reducer_of(key) is operator.add:
                expected = shape.after_step(key, thaw(before[key], thread.codec), own)
                edited += [] if same(expected, thaw(stored, thread.codec)) else [key]
        return edited


def _called_from(thread: Thread, checkpoint: Checkpoint) -> str | None:
    """Return the checkpoint whose task called this one's graph.

    The nearest lgkit task files all the calls below it, also those that a LangGraph graph makes.
    """
    origin = checkpoint.origin
    if origin.caller is None or not origin.parents:
        return origin.caller and origin.caller[0]
    nearest = origin.parents[max(origin.parents, key=lambda each: (bool(each), each.count("|")))]
    parent = thread.checkpoints.get(nearest)
    return origin.caller[0] if parent and parent.runtime == "lgkit" else nearest


def _tasks(thread: Thread, checkpoint: Checkpoint) -> dict[TaskKey, TaskRef]:
    if checkpoint.runtime == "lgkit":
        seed, due = checkpoint.task_seed or checkpoint.id, checkpoint.agenda.tasks()
    else:
        seed = langgraph_records.task_seed(thread, checkpoint)
        due = langgraph_records.due_tasks(thread, checkpoint)
    return {key: TaskRef(_views.task_id(seed, key), node) for key, node in due}


def _outcomes(thread: Thread, checkpoint: Checkpoint) -> Mapping[TaskKey, Outcome]:
    stored = {key: outcome.latest() for key, outcome in thread.outcomes_of(checkpoint).items()}
    return stored if checkpoint.runtime == "lgkit" else langgraph_records.outcomes_of(stored)


def _decoded(stored: Stored, earlier: list[_Decoded], thread: Thread) -> _Decoded:
    """Decode one key's value, taking all that can be taken from `earlier` reads of that key."""
    for each in earlier:
        if each.stored is stored or (type(stored) is bytes and each.stored == stored):
            return each
    if not isinstance(stored, StoredList):
        return _Decoded(stored, thaw(stored, thread.codec), ())
    for each in earlier:
        if each.stored is stored.parent and not stored.changes and stored.parent is not None:
            value = each.value[: stored.keep] + thaw_each(stored.tail, thread.codec)
            return _Decoded(stored, value, [*each.encoded[: stored.keep], *stored.tail])
    encoded = stored.items()
    lists = (zip(each.encoded, each.value, strict=True) for each in earlier if each.encoded)
    known = dict(chain.from_iterable(lists))
    new = [item for item in dict.fromkeys(encoded) if item not in known]
    known.update(zip(new, thaw_each(new, thread.codec), strict=True))
    return _Decoded(stored, [known[item] for item in encoded], encoded)


def _info(thread: Thread, checkpoint: Checkpoint) -> CheckpointInfo:
    tasks = _tasks(thread, checkpoint)
    outcomes = {k: o for k, o in _outcomes(thread, checkpoint).items() if k in tasks}
    first = thread.first_pauses.get(checkpoint.id, NOTHING)
    if checkpoint.runtime != "lgkit":  # Its tasks report one by one, and keep their questions.
        first = {
            k: o._replace(routes=None)
            for k, o in {**thread.outcomes_of(checkpoint), **first}.items()
        }
    done = {key for key, o in outcomes.items() if o.routes is not None and not o.edited}
    unfinished = {key: outcome for key, outcome in outcomes.items() if key not in done}

    def asked(among: Mapping[TaskKey, Outcome]) -> tuple[Question, ...]:
        if not any(outcome.questions for outcome in among.values()):
            return ()
        return tuple(
            Question(
                position,
                Interrupt(
                    thaw(q.value, thread.codec), q.id, response_schema=thaw(q.schema, thread.codec)
                ),
            )
            for position, key in enumerate(tasks)
            if (outcome := among.get(key)) and outcome.routes is None
            # LangGraph lists a question again for each called task that it comes up through.
            for q in {each.id: each for each in outcome.questions}.values()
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
        asked(first),
        frozenset(q.id for each in outcomes.values() for q in each.questions),
    )
