"""Decide where each LangGraph graph below an lgkit task goes on, by lgkit's rules for branches.

LangGraph asks its saver for the newest checkpoint of a namespace. On a thread with branches, that
may belong to another branch. So each lgkit task hands out a saver of its own, which files the
checkpoints under the task's call, as an lgkit subgraph's are, and answers with that call's newest.

To go back to a pause, the saver stores a *copy* of the paused checkpoint. LangGraph derives the ids
of tasks and questions from a checkpoint's id, so it is shown the copy under the original's id.
"""

import time
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.base.id import uuid6

from lgkit._bridge import checkpoints
from lgkit._bridge.saver import LangGraphSaver, tuple_of
from lgkit._bridge.writes import only_questions, task_id_of
from lgkit._engine.history.load import caller_id
from lgkit._engine.history.record import Outcomes, Recorder
from lgkit._engine.resume import recalled
from lgkit._engine.settings import lasting
from lgkit._engine.task import Task
from lgkit.checkpoint._records import NOTHING, Checkpoint, Commit, Origin, new_id
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._views import address_of
from lgkit.checkpoint.base import BaseCheckpointSaver

_goes_on: ContextVar[bool] = ContextVar("lgkit_goes_on", default=False)


class _Resuming:
    """Tells a subgraph whether the checkpoint that it has just been given is one to go on from.

    One config serves all the calls of a node, and the answer may differ for each.
    """

    def __bool__(self) -> bool:
        return _goes_on.get()


RESUMING = _Resuming()


class SubgraphSaver(LangGraphSaver):
    """Serves a LangGraph subgraph of an lgkit graph, whose checkpoints may be copies."""

    tells_each_call = False
    """Whether `RESUMING` holds for a subgraph at any depth and step, and not only at the first."""

    def __init__(self, saver: BaseCheckpointSaver) -> None:
        super().__init__(saver)
        self._copies: dict[str, str] = {}
        """The id of each copy that it has handed out, by the id that LangGraph was shown."""

    def __deepcopy__(self, memo: object) -> "SubgraphSaver":
        return self  # It is in the node's config, which programs copy.

    def with_allowlist(self, extra_allowlist: Any) -> Any:
        return self

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        thread_id, namespace, checkpoint_id = address_of(self._stored_as(config))
        thread = self.saver._open(thread_id)
        if checkpoint_id:
            return self._handed_out(thread, thread.locate(namespace, checkpoint_id), config)
        return self._handed_out(thread, self._newest(thread, namespace), config)

    def put(self, config: RunnableConfig, *stored: Any, **more: Any) -> RunnableConfig:
        return super().put(self._stored_as(config), *stored, **more)

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        super().put_writes(self._stored_as(config), writes, task_id, task_path)

    def _newest(self, thread: Thread, namespace: str) -> Checkpoint | None:
        return thread.heads.get(namespace)

    def _stored_id(self, shown: str) -> str:
        return self._copies.get(shown, shown)

    def _stored_as(self, config: RunnableConfig) -> RunnableConfig:
        address = config["configurable"]
        if address.get("checkpoint_id") not in self._copies:
            return config
        stored = self._copies[address["checkpoint_id"]]
        return {**config, "configurable": {**address, "checkpoint_id": stored}}

    def _handed_out(
        self, thread: Thread, record: Checkpoint | None, config: RunnableConfig
    ) -> CheckpointTuple | None:
        if record is None:
            return None
        thread.require_runtime(record, "LangGraph")
        found = tuple_of(thread, record, config)
        if found.checkpoint["id"] != record.id:
            self._copies[found.checkpoint["id"]] = record.id
        return found


class ReadingSaver(SubgraphSaver):
    """Shows the subgraphs below one task of an lgkit checkpoint as that checkpoint has them."""

    def __init__(
        self, saver: BaseCheckpointSaver, caller: str, task_path: str, stopped_at: Mapping[str, str]
    ) -> None:
        super().__init__(saver)
        self._caller, self._task_path, self._stopped_at = caller, task_path, stopped_at

    def _newest(self, thread: Thread, namespace: str) -> Checkpoint | None:
        path = call_path(self._task_path, namespace)
        found = thread.by_caller.get((self._caller, path))
        found = found or thread.checkpoints.get(self._stopped_at.get(path, ""))
        root = thread.heads.get("")
        # Under a root of LangGraph's, a call goes on from the newest checkpoint of its namespace.
        by_namespace = (root and root.runtime != "lgkit") or outlasts(self._task_path, namespace)
        return found or (thread.heads.get(namespace) if by_namespace else None)


class ChoosingSaver(SubgraphSaver):
    """Chooses the checkpoint that each run starts from, and tells `RESUMING` what it chose."""

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        if not self._starts_a_call(config):
            return super().get_tuple(config)
        found, goes_on = self._start(config)
        _goes_on.set(goes_on)
        return found

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        if not self._starts_a_call(config):
            return await super().aget_tuple(config)
        found, goes_on = await self.saver._off_loop(self._start, config)
        _goes_on.set(goes_on)
        return found

    def _starts_a_call(self, config: RunnableConfig) -> bool:
        """A run passes on its whole config. `get_state` and its kin have other ones."""
        thread_id, namespace, checkpoint_id = address_of(config)
        return not checkpoint_id and self._is_below(thread_id, namespace)

    def _start(self, config: RunnableConfig) -> tuple[CheckpointTuple | None, bool]:
        thread = self.saver._open(address_of(config).thread_id)
        record, goes_on = self._choose(thread, config)
        return self._handed_out(thread, record, config), goes_on and record is not None

    def _is_below(self, thread_id: str, namespace: str) -> bool:
        """Tell whether a run in that namespace is one of those that it chooses for."""
        raise NotImplementedError

    def _choose(self, thread: Thread, config: RunnableConfig) -> tuple[Checkpoint | None, bool]:
        """Return where the call starts, and whether it goes on there or takes its input."""
        raise NotImplementedError


class CallSaver(ChoosingSaver):
    """Serves all the LangGraph graphs that run below one lgkit task."""

    def __init__(self, saver: BaseCheckpointSaver, task: Task, caller: str) -> None:
        super().__init__(saver)
        self._task, self._caller = task, caller

    @classmethod
    def below(cls, task: Task) -> "CallSaver":
        saver, recorder = task.settings.shared_saver, task.run.recorder
        assert saver
        if isinstance(recorder, Recorder) and task.start:
            return cls(saver, task, caller_id(recorder.thread, task.start))
        return cls(saver, task, new_id())  # Below a graph without history, every call is new.

    def _is_below(self, thread_id: str, namespace: str) -> bool:
        own = self._task.settings.config["configurable"].get("thread_id")
        return thread_id == str(own) and lasting(namespace).startswith(
            lasting(self._task.namespace)
        )

    def _choose(self, thread: Thread, config: RunnableConfig) -> tuple[Checkpoint | None, bool]:
        task, namespace = self._task, address_of(config).namespace
        path, goes_on = call_path(task.namespace, namespace), True
        record = thread.by_caller.get((self._caller, path))
        if record is None and (stopped_at := task.earlier.children.get(path)):
            # The call was made from another checkpoint, of which the task's is a copy.
            old = thread.checkpoints[stopped_at]
            record = self._copy(thread, old, path, _when_paused(thread, old))
        elif record is None and _remembers(namespace):
            record, goes_on = recalled(thread, namespace, task)
            if record and record is not thread.heads[namespace]:
                carried = _when_paused(thread, record) if goes_on else None
                record = self._copy(thread, record, path, carried)
        elif record is None and outlasts(task.namespace, namespace):
            record = thread.heads.get(namespace)
        if record:
            task.note_stop(path, record)
        return record, goes_on

    def _copy(
        self, thread: Thread, old: Checkpoint, path: str, carried: Outcomes | None
    ) -> Checkpoint:
        thread.require_runtime(old, "LangGraph")
        settings = self._task.settings
        here = {**settings.parents, settings.namespace: self._task.checkpoint_id}
        parents = {
            key: here.get(key) or self._stored_id(id) for key, id in old.origin.parents.items()
        }
        origin = old.origin._replace(parents=parents, caller=(self._caller, path))
        return _commit_copy(self.saver, thread, old, origin, carried)

    def _filed(self, thread: Thread, record: Checkpoint, parent: Checkpoint | None) -> Checkpoint:
        origin = record.origin
        if not self._is_below(thread.id, origin.namespace):
            return record
        path = call_path(self._task.namespace, origin.namespace)
        parents = {key: self._stored_id(id) for key, id in origin.parents.items()}
        origin = origin._replace(parents=parents, caller=(self._caller, path))
        record = record._replace(origin=checkpoints.shared_with(parent, origin))
        self._task.note_stop(path, record)
        return record


class FreshStart:
    """Keeps a subgraph from building on an earlier call, below an lgkit graph without history.

    Such a graph starts over on resuming, with the same task ids, so the namespace is in use. This
    serves where the outermost graph is LangGraph's, in place of that graph's note of a `replay`.
    """

    def __init__(self, replay: Any) -> None:
        self._replay = replay

    def get_checkpoint(self, namespace: str, saver: Any, config: RunnableConfig) -> Any:
        if not _remembers(namespace):
            return None
        if self._replay:
            return self._replay.get_checkpoint(namespace, saver, config)
        return saver.get_tuple(config)

    async def aget_checkpoint(self, namespace: str, saver: Any, config: RunnableConfig) -> Any:
        if not _remembers(namespace):
            return None
        if self._replay:
            return await self._replay.aget_checkpoint(namespace, saver, config)
        return await saver.aget_tuple(config)


def call_path(task_path: str, namespace: str) -> str:
    """Return what names a call below a task. A namespace without ids is not enough for that."""
    if not _remembers(namespace):
        return namespace
    return task_path + namespace.removeprefix(lasting(task_path))


def outlasts(task_path: str, namespace: str) -> bool:
    """Tell whether a later task can use the namespace too, since a graph on the way remembers."""
    return not namespace.startswith(task_path)


def _remembers(namespace: str) -> bool:
    return ":" not in namespace


def _when_paused(thread: Thread, checkpoint: Checkpoint) -> Outcomes:
    """Return the outcomes of the checkpoint's tasks, as they were before any was answered."""
    outcomes = thread.outcomes_of(checkpoint)
    caller = checkpoint.origin.caller
    if caller is None or thread.by_caller[caller] is checkpoint:
        return outcomes  # It is still paused there.
    if not any(outcome.questions for outcome in outcomes.values()):
        return NOTHING
    first = thread.first_pauses.get(checkpoint.id, NOTHING)
    return {
        key: only_questions(first.get(key, outcome), thread) if outcome.questions else outcome
        for key, outcome in outcomes.items()
    }


def copy_for_reentry(
    saver: BaseCheckpointSaver,
    thread: Thread,
    old: Checkpoint,
    origin: Origin,
    call: str | None,
    replay: bool,
) -> Checkpoint:
    """Copy a checkpoint on the way to the one that a run is to start from.

    `call` is the path of the call that leads there, and None if `old` is that checkpoint itself.
    """
    carried: Outcomes | None = None if replay else _when_paused(thread, old)
    if call is not None:
        # The path to a subgraph that remembers has only the name of the node that called it.
        part = call.split("|")[checkpoints.depth_of(old.origin.namespace)]
        named = [key for key, name in old.agenda.tasks() if name == part]
        carried = {
            key: each
            for key, each in thread.outcomes_of(old).items()
            if key not in named and str(task_id_of(each)) not in call
        }
    origin = origin._replace(metadata=old.origin.metadata)
    return _commit_copy(saver, thread, old, origin, carried)


def fresh_copy(
    saver: BaseCheckpointSaver, thread: Thread, old: Checkpoint, marks: Mapping[str, Any]
) -> Checkpoint:
    """Store a copy from which nothing has run, with `marks` added to its metadata."""
    origin = old.origin._replace(metadata={**old.origin.metadata, **marks})
    return _commit_copy(saver, thread, old, origin, None)


def _commit_copy(
    saver: BaseCheckpointSaver,
    thread: Thread,
    old: Checkpoint,
    origin: Origin,
    carried: Outcomes | None,
) -> Checkpoint:
    """Store a copy whose tasks start afresh, or keep their ids and the `carried` outcomes.

    It gets the parent of `old`, since a `DeltaChannel` counts in the writes of all its ancestors.
    """
    copy = old._replace(id=str(uuid6(clock_seq=old.step)), created=time.time(), origin=origin)
    ledger = checkpoints.ledger_for_copy(thread, old, keeps_ids=carried is not None)
    saver._commit(thread, Commit(copy.id, {**(carried or NOTHING), **ledger}, copy), None)
    return copy
