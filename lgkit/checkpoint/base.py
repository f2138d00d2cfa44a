"""The base class of all savers, and the types that its methods return.

A *saver* keeps the history of threads. Savers differ in four operations: `_open` a thread,
`_commit` an entry to it, `list_threads` and `delete_thread`. Everything else is written here, once,
on top of those. A graph uses `_open` and `_commit` directly, and an entry is always stored whole or
not at all. `_records` defines the words.

The public `Checkpoint` is the dict that LangGraph's programs expect. It is built on request from
`_records.Checkpoint`, so changing it does not change the history.
"""

import builtins
import warnings
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from itertools import islice
from typing import Any, ClassVar, NamedTuple, Self, TypedDict, TypeVar, cast

from lgkit.checkpoint import _langgraph, _records, _views
from lgkit.checkpoint._thread import Thread as _Thread
from lgkit.checkpoint._thread import wrong_runtime as _wrong_runtime
from lgkit.checkpoint._values import thaw as _thaw
from lgkit.checkpoint.serde.jsonplus import JsonPlusSerializer as _JsonPlusSerializer

__all__ = ["BaseCheckpointSaver", "Checkpoint", "CheckpointMetadata", "CheckpointTuple"]

_Result = TypeVar("_Result")
_LANGGRAPH_WRITERS = ("put", "aput", "put_writes", "aput_writes", "get_next_version")
_READERS = ("get", "aget", "get_tuple", "aget_tuple", "list", "alist")


class Checkpoint(TypedDict):
    """A thread's state at one moment.

    Attributes:
        v: The version of this dict's layout, which is 1.
        id: The checkpoint's id.
        ts: When it was made, in ISO 8601 and UTC.
        channel_values: The state, by key.
    """

    v: int
    id: str
    ts: str
    channel_values: dict[str, Any]


class CheckpointMetadata(TypedDict, total=False):
    """How a checkpoint came about.

    Attributes:
        source: What made it: `"input"`, `"loop"` (a step), `"update"` or `"fork"`.
        step: The number of the step. A thread's first checkpoint has -1.
        parents: For a subgraph, the checkpoint id in each enclosing graph, by namespace.
    """

    source: str
    step: int
    parents: dict[str, str]


class CheckpointTuple(NamedTuple):
    """A checkpoint with all that is known about it.

    Attributes:
        config: The config that points to it. Pass it to a graph to read or run from there.
        checkpoint: Its id, time and state.
        metadata: The keys of `CheckpointMetadata`, and plain values from the run's config.
        parent_config: The config of the checkpoint before it, or None for the first.
        pending_writes: (task id, key, value) for each write of the tasks that started from it.
    """

    config: dict[str, Any]
    checkpoint: Checkpoint
    metadata: dict[str, Any]
    parent_config: dict[str, Any] | None = None
    pending_writes: list[tuple[str, str, Any]] | None = None


class BaseCheckpointSaver(_langgraph.ServesLangGraph, ABC):
    """Keeps the history of threads. Use it in annotations; it is not meant for subclassing.

    `get`, `get_tuple` and `list` are there for your own code. An lgkit graph does not call them, so
    overriding them does not change what it reads. Every saver serves both sync and async graphs,
    and can be used in a `with` or `async with` block.

    Every saver also serves LangGraph's graphs, such as those from `create_agent`. For what those
    wrote, `get`, `get_tuple` and `list` return what LangGraph's own savers would.
    """

    _blocking: ClassVar[bool] = True
    """Whether `_open` and `_commit` wait on I/O, and so must stay off an event loop."""
    _reads_on_demand: ClassVar[bool] = False
    """Whether an opened thread holds only the namespaces that `Thread.fetch` was asked for."""
    _next_version: Any = None
    """Numbers LangGraph's channel versions, if this saver also writes to one of LangGraph's."""
    _serde: object = _JsonPlusSerializer()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if unused := [name for name in _LANGGRAPH_WRITERS if hasattr(cls, name)]:
            raise TypeError(
                f"{cls.__name__} defines {', '.join(unused)}, which lgkit never calls: it stores "
                "history in its own format, and takes no custom savers. Use a saver from "
                'lgkit.checkpoint; to watch what is saved, use stream_mode="checkpoints".'
            )
        if unused := [name for name in _READERS if name in vars(cls)]:
            warnings.warn(
                f"{cls.__name__} overrides {', '.join(unused)}, which a graph never calls: it "
                "reads history in lgkit's own format. Only your own calls, and those of "
                "LangGraph's graphs, will reach your code.",
                stacklevel=3,
            )

    @property
    def serde(self) -> Any:
        """The `JsonPlusSerializer` that the saver was given. No other serializer can be set."""
        return self._serde

    @serde.setter
    def serde(self, serde: object) -> None:
        if serde is not None and not _is_default_serializer(serde):
            given = (
                f"the class {serde.__name__}"
                if isinstance(serde, type)
                else f"this {type(serde).__name__}"
            )
            raise TypeError(
                f"{type(self).__name__} cannot use {given} as its serde: lgkit stores values in "
                "its own encoding, and would neither call it nor encrypt anything. Leave serde "
                "out, or pass a plain JsonPlusSerializer(). To encrypt history, encrypt the disk "
                "or the database."
            )
        self._serde = serde or BaseCheckpointSaver._serde

    @abstractmethod
    def _open(self, thread_id: str) -> _Thread:
        """Return the thread with all that has been stored so far. An unknown one is empty."""

    @abstractmethod
    def _commit(
        self, thread: _Thread, entry: _records.Commit | _records.Note, version: int | None
    ) -> None:
        """In one transaction: call `thread.check`, store the entry, and call `thread.add`."""

    @abstractmethod
    def list_threads(self) -> builtins.list[str]:
        """Return the id of every thread."""

    @abstractmethod
    def delete_thread(self, thread_id: str) -> None:
        """Remove a thread with its whole history.

        Args:
            thread_id: The thread to remove. An unknown id is not an error.
        """

    def get(self, config: _views.Config) -> Checkpoint | None:
        """Return one checkpoint, or None if there is no such checkpoint.

        Args:
            config: A config such as `{"configurable": {"thread_id": "1"}}`, which means the
                thread's newest checkpoint. Add `checkpoint_id` for another, and `checkpoint_ns` for
                a subgraph's.
        """
        found = self.get_tuple(config)
        return found.checkpoint if found else None

    def get_tuple(self, config: _views.Config) -> CheckpointTuple | None:
        """Return one checkpoint with its config, metadata and writes, or None if there is none.

        Args:
            config: A config such as `{"configurable": {"thread_id": "1"}}`, which means the
                thread's newest checkpoint. Add `checkpoint_id` for another, and `checkpoint_ns` for
                a subgraph's.
        """
        thread_id, namespace, checkpoint_id = _views.address_of(config)
        thread = self._open(thread_id)
        checkpoint = thread.locate(namespace, checkpoint_id)
        return _as_tuple(thread, checkpoint, config) if checkpoint else None

    def list(
        self,
        config: _views.Config | None,
        *,
        filter: Mapping[str, Any] | None = None,
        before: _views.Config | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """Yield checkpoints, thread by thread, and within a thread newest first.

        Args:
            config: A config with the `thread_id` to list, or None for every thread. Subgraphs'
                checkpoints are included, unless a `checkpoint_ns` or `checkpoint_id` beside the
                `thread_id` narrows the list.
            filter: Keep only checkpoints whose metadata has all these items, such as `{"source":
                "input"}`.
            before: The config of a checkpoint. Keep only those that are older.
            limit: The most checkpoints to yield in all, or None for no limit.
        """
        given = (config or {}).get("configurable") or {}
        thread_ids = [_views.address_of(config).thread_id] if config else self.list_threads()
        namespace, checkpoint_id = given.get("checkpoint_ns"), given.get("checkpoint_id")
        found = (
            _as_tuple(thread, checkpoint, config)
            for thread in map(self._open, thread_ids)
            for checkpoint in _views.candidates(thread, namespace, checkpoint_id, before)
            if not filter or _views.matches(_metadata_of(thread, checkpoint), filter)
        )
        return islice(found, limit)

    async def aget(self, config: _views.Config) -> Checkpoint | None:
        """Return one checkpoint or None, as `get` does, without blocking the event loop.

        Args:
            config: A config such as `{"configurable": {"thread_id": "1"}}`, which means the
                thread's newest checkpoint. Add `checkpoint_id` for another, and `checkpoint_ns` for
                a subgraph's.
        """
        return await self._off_loop(self.get, config)

    async def aget_tuple(self, config: _views.Config) -> CheckpointTuple | None:
        """Return a checkpoint or None, as `get_tuple` does, without blocking the event loop.

        Args:
            config: A config such as `{"configurable": {"thread_id": "1"}}`, which means the
                thread's newest checkpoint. Add `checkpoint_id` for another, and `checkpoint_ns` for
                a subgraph's.
        """
        return await self._off_loop(self.get_tuple, config)

    async def alist(
        self,
        config: _views.Config | None,
        *,
        filter: Mapping[str, Any] | None = None,
        before: _views.Config | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        """Yield checkpoints, as `list` does, without blocking the event loop.

        Args:
            config: A config with the `thread_id` to list, or None for every thread. Subgraphs'
                checkpoints are included, unless a `checkpoint_ns` or `checkpoint_id` beside the
                `thread_id` narrows the list.
            filter: Keep only checkpoints whose metadata has all these items, such as `{"source":
                "input"}`.
            before: The config of a checkpoint. Keep only those that are older.
            limit: The most checkpoints to yield in all, or None for no limit.
        """
        found = await self._off_loop(self.list, config, filter=filter, before=before, limit=limit)
        while item := await self._off_loop(next, found, None):
            yield item

    async def alist_threads(self) -> builtins.list[str]:
        """Return the id of every thread, without blocking the event loop."""
        return await self._off_loop(self.list_threads)

    async def adelete_thread(self, thread_id: str) -> None:
        """Remove a thread with its whole history, without blocking the event loop.

        Args:
            thread_id: The thread to remove. An unknown id is not an error.
        """
        await self._off_loop(self.delete_thread, thread_id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        return None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        return None

    async def _off_loop(self, call: Callable[..., _Result], *args: Any, **kwargs: Any) -> _Result:
        """Make the call on a worker thread if this saver waits on I/O, and otherwise directly."""
        import asyncio

        if self._blocking:
            return await asyncio.to_thread(call, *args, **kwargs)
        return call(*args, **kwargs)

    def _write_note(self, thread_id: str, name: str, value: Any) -> None:
        thread = self._open(str(thread_id))
        self._commit(thread, _records.Note(name, thread.codec.encode(value)), None)

    def _read_note(self, thread_id: str, name: str) -> Any:
        thread = self._open(str(thread_id))
        return _thaw(thread.notes.get(name), thread.codec)

    def _read_notes(self, thread_id: str) -> dict[str, Any]:
        thread = self._open(str(thread_id))
        return {name: _thaw(value, thread.codec) for name, value in thread.notes.copy().items()}


def _is_default_serializer(serde: object) -> bool:
    if type(serde) is _JsonPlusSerializer:
        return True
    return bool(_langgraph.saver_class() and _langgraph.bridge().is_default_serializer(serde))


def _is_for_langgraph(checkpoint: _records.Checkpoint) -> bool:
    """Without LangGraph loaded, its checkpoints are shown as lgkit's are: the state alone."""
    return checkpoint.runtime == "LangGraph" and _langgraph.saver_class() is not None


def _metadata_of(thread: _Thread, checkpoint: _records.Checkpoint) -> Mapping[str, Any]:
    if _is_for_langgraph(checkpoint):
        return dict(_langgraph.bridge().checkpoints.metadata_of(thread, checkpoint))
    metadata = _views.metadata_of(checkpoint)
    return {key: value for key, value in metadata.items() if key != _records.LANGGRAPH_MARK}


def _as_tuple(
    thread: _Thread, checkpoint: _records.Checkpoint, config: _views.Config | None
) -> CheckpointTuple:
    if _is_for_langgraph(checkpoint):
        return cast(CheckpointTuple, _langgraph.bridge().tuple_of(thread, checkpoint, config))
    values = {key: _thaw(value, thread.codec) for key, value in checkpoint.values.items()}
    writes = [
        (_views.task_id(checkpoint.task_seed or checkpoint.id, task), key, _thaw(v, thread.codec))
        for task, outcome in thread.outcomes_of(checkpoint).items()
        for key, v, _ in outcome.writes or ()
    ]
    created = _views.iso_time(checkpoint.created)
    shown = Checkpoint(v=1, id=checkpoint.id, ts=created, channel_values=values)
    if _langgraph.saver_class():
        refusal = str(_wrong_runtime(thread.id, checkpoint, "LangGraph"))
        shown = cast(Checkpoint, _langgraph.CheckpointOfLgkit(shown, refusal))
    return CheckpointTuple(
        _views.config_of(thread.id, checkpoint.origin, checkpoint.id),
        shown,
        dict(_metadata_of(thread, checkpoint)),
        _views.parent_config_of(thread.id, checkpoint),
        writes,
    )
