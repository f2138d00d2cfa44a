"""A saver of LangGraph's kind that keeps its history in one of lgkit's savers.

Every lgkit saver passes LangGraph's calls on to this adapter. Which runtime wrote a history is a
property of each namespace of a thread, so a graph of one runtime can be the subgraph of the other.
The adapter names no thread version in its commits: as on LangGraph's own savers, two runs on one
thread make two branches. Its commits to a subgraph's namespace leave the thread's version alone,
so they never disturb an lgkit parent.
"""

import threading
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint import base as langgraph
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from lgkit import _forks
from lgkit._bridge import checkpoints, transcripts
from lgkit._bridge.writes import TaskWrites, pending_writes
from lgkit._engine.configs import checkpoint_metadata
from lgkit.checkpoint._archive import copy_thread
from lgkit.checkpoint._records import Checkpoint, Commit
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._views import address_of
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.errors import StorageError

_LOCKS = 64
_APPEND_ONLY = (
    "lgkit stores each checkpoint as a change to the one before, so it removes only whole "
    "threads. Use delete_thread."
)


class _Arrivals:
    """Puts in order the calls that LangGraph makes on one saver from its background threads."""

    def __init__(self) -> None:
        self._locks = [_forks.lock() for _ in range(_LOCKS)]
        self.early: dict[tuple[str, str], list[TaskWrites]] = {}
        """Writes that overtook their checkpoint and wait for it, by thread and checkpoint id."""

    def lock(self, thread_id: str) -> threading.Lock:
        return self._locks[hash(thread_id) % _LOCKS]


class LangGraphSaver(langgraph.BaseCheckpointSaver[int]):
    """Serves LangGraph's graphs from `saver`. Any number of adapters may share one saver."""

    def __init__(self, saver: BaseCheckpointSaver) -> None:
        self.saver = saver
        shared = vars(saver)
        self._arrivals: _Arrivals = shared.get("_arrivals") or shared.setdefault(
            "_arrivals", _Arrivals()
        )

    def put(
        self,
        config: RunnableConfig,
        checkpoint: langgraph.Checkpoint,
        metadata: langgraph.CheckpointMetadata,
        new_versions: langgraph.ChannelVersions,
    ) -> RunnableConfig:
        thread_id, namespace, parent_id = address_of(config)
        given = {**checkpoint_metadata(config), **metadata}
        with self._arrivals.lock(thread_id):
            early = self._arrivals.early.pop((thread_id, checkpoint["id"]), ())
            thread = self._open(thread_id, namespace)
            stored = _stored(thread, namespace, checkpoint["id"])
            _require_newest(thread, namespace, parent_id, checkpoint["id"], stored)
            if stored:
                parent_id, new_versions = stored.parent_id, checkpoint["channel_versions"]
            record, ledger = checkpoints.freeze(
                thread, namespace, parent_id, checkpoint, given, new_versions
            )
            record = self._filed(thread, record, thread.checkpoints.get(parent_id or ""))
            outcomes = {**(thread.outcomes_of(stored) if stored else {}), **ledger}
            for task in early:
                outcomes |= task.add_to(thread, record, outcomes)
            self.saver._commit(thread, Commit(record.id, outcomes, record), None)
        return _config_of(config["configurable"]["thread_id"], namespace, record.id)

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        thread_id, namespace, _ = address_of(config)
        checkpoint_id = config["configurable"]["checkpoint_id"]
        with self._arrivals.lock(thread_id):
            thread = self._open(thread_id, namespace)
            record = _stored(thread, namespace, checkpoint_id)
            near = record or thread.heads.get(namespace)
            task = TaskWrites(thread, near, task_id, task_path, writes)
            if record is None:
                self._arrivals.early.setdefault((thread_id, checkpoint_id), []).append(task)
            elif outcomes := task.add_to(thread, record, thread.outcomes_of(record)):
                self.saver._commit(thread, Commit(record.id, outcomes), None)

    def get_tuple(self, config: RunnableConfig) -> langgraph.CheckpointTuple | None:
        thread_id, namespace, checkpoint_id = address_of(config)
        thread = self._open(thread_id, namespace)
        record = thread.locate(namespace, checkpoint_id)
        return record and tuple_of(thread, record, config)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[Any]:
        return BaseCheckpointSaver.list(
            self.saver, config, filter=filter, before=before, limit=limit
        )

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, Any]:
        """For each `DeltaChannel`, return its last saved value and the writes that followed."""
        thread_id, namespace, checkpoint_id = address_of(config)
        thread = self._open(thread_id, namespace)
        record = thread.locate(namespace, checkpoint_id)
        histories: dict[str, dict[str, Any]] = {channel: {"writes": []} for channel in channels}
        unseeded = [*histories]
        while unseeded and record and (record := thread.checkpoints.get(record.parent_id or "")):
            for write in reversed([*pending_writes(thread, record, unseeded)]):
                histories[write[1]]["writes"].append(write)
            for channel in record.values.keys() & unseeded:
                histories[channel]["seed"] = checkpoints.state_value(thread, record, channel)
                unseeded.remove(channel)
        for history in histories.values():
            history["writes"].reverse()
        return histories

    def get_transcript(self, *, config: RunnableConfig, ref: Any) -> Any:
        thread_id, namespace, _ = address_of(config)
        messages = checkpoints.transcript(self._open(thread_id, namespace), namespace, *ref)
        return transcripts.loaded(ref.transcript_id, messages)

    def delete_thread(self, thread_id: str) -> None:
        self.saver.delete_thread(thread_id)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        copy_thread(self.saver, str(source_thread_id), str(target_thread_id))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        if strategy != "delete":
            raise NotImplementedError(f"Cannot prune with strategy={strategy!r}: {_APPEND_ONLY}")
        if isinstance(thread_ids, str):
            raise TypeError(f"prune takes a list of thread ids, such as [{thread_ids!r}].")
        for thread_id in thread_ids:
            self.delete_thread(thread_id)

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        raise NotImplementedError(f"Cannot delete single runs: {_APPEND_ONLY}")

    def get_next_version(self, current: Any, channel: None = None) -> Any:
        """Count on in the form of `current`, which is text in a thread from LangGraph's savers."""
        if self.saver._next_version:
            return self.saver._next_version(current)
        if isinstance(current, str):
            count = current.partition(".")[0]
            return f"{int(count) + 1:0{len(count)}}"
        return (current or 0) + 1

    def with_allowlist(self, extra_allowlist: Any) -> Any:
        """Return the saver as it is: an allowlist limits what reading imports, which is nothing."""
        return self.saver

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: langgraph.Checkpoint,
        metadata: langgraph.CheckpointMetadata,
        new_versions: langgraph.ChannelVersions,
    ) -> RunnableConfig:
        return await self.saver._off_loop(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        await self.saver._off_loop(self.put_writes, config, writes, task_id, task_path)

    async def aget_tuple(self, config: RunnableConfig) -> langgraph.CheckpointTuple | None:
        return await self.saver._off_loop(self.get_tuple, config)

    def alist(self, config: RunnableConfig | None, **selection: Any) -> AsyncIterator[Any]:
        return BaseCheckpointSaver.alist(self.saver, config, **selection)

    async def aget_delta_channel_history(self, **arguments: Any) -> Mapping[str, Any]:
        return await self.saver._off_loop(self.get_delta_channel_history, **arguments)

    async def aget_transcript(self, **arguments: Any) -> Any:
        return await self.saver._off_loop(self.get_transcript, **arguments)

    async def adelete_thread(self, thread_id: str) -> None:
        await self.saver.adelete_thread(thread_id)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await self.saver._off_loop(self.copy_thread, source_thread_id, target_thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await self.saver._off_loop(self.prune, thread_ids, strategy=strategy)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        self.delete_for_runs(run_ids)

    def _filed(self, thread: Thread, record: Checkpoint, parent: Checkpoint | None) -> Checkpoint:
        """Return a new checkpoint as it is to be stored. A subclass may know who called for it."""
        return record

    def _open(self, thread_id: str, namespace: str) -> Thread:
        thread = self.saver._open(thread_id)
        thread.require_runtime(thread.heads.get(namespace), "LangGraph")
        return thread


def is_default_serializer(serde: object) -> bool:
    """Tell whether this is LangGraph's `JsonPlusSerializer`, with none of the user's code in it."""
    if type(serde) is not JsonPlusSerializer:
        return False
    return getattr(serde._unpack_ext_hook, "__module__", None) == JsonPlusSerializer.__module__


def tuple_of(
    thread: Thread, record: Checkpoint, config: Mapping[str, Any] | None
) -> langgraph.CheckpointTuple:
    """Return what LangGraph stored, as the answer to a call with `config`."""
    # A run passes this id on to its nodes, so one that is a number or a UUID must stay so.
    thread_id = ((config or {}).get("configurable") or {}).get("thread_id", thread.id)
    namespace = record.origin.namespace
    return langgraph.CheckpointTuple(
        _config_of(thread_id, namespace, record.id),
        cast(langgraph.Checkpoint, checkpoints.checkpoint_of(thread, record)),
        cast(langgraph.CheckpointMetadata, checkpoints.metadata_of(thread, record)),
        _config_of(thread_id, namespace, record.parent_id) if record.parent_id else None,
        list(pending_writes(thread, record)),
    )


def _config_of(thread_id: Any, namespace: str, checkpoint_id: str) -> RunnableConfig:
    address = {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
    return {"configurable": address}


def _stored(thread: Thread, namespace: str, checkpoint_id: str) -> Checkpoint | None:
    """Return the checkpoint if it has arrived."""
    head = thread.heads.get(namespace)
    # Ids sort by time, so there is no need to search the whole log for a newer one.
    searched = thread if head and checkpoint_id < head.id else thread.in_memory()
    return searched.checkpoints.get(checkpoint_id)


def _require_newest(
    thread: Thread,
    namespace: str,
    parent_id: str | None,
    checkpoint_id: str,
    stored: Checkpoint | None,
) -> None:
    """Refuse what would make an old checkpoint the current one, as the last to be stored is."""
    head = thread.heads.get(namespace)
    if head is None or head.id == checkpoint_id:
        return
    if stored:
        cause = "it already, and history is never rewritten. To branch from it, use update_state"
    elif checkpoint_id < head.id and parent_id and parent_id not in thread.checkpoints:
        cause = "neither it nor its parent, but a newer one. Put checkpoints oldest first"
    else:
        return
    raise StorageError(
        f"Could not save checkpoint {checkpoint_id!r}: thread {thread.id!r} has {cause}."
    )
