"""What every saver offers, on top of the four operations in which savers differ."""

import builtins
import warnings
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from itertools import islice
from typing import Any, ClassVar, NamedTuple, Self, TypedDict, TypeVar

from lgkit.checkpoint import _records, _views
from lgkit.checkpoint._thread import Thread as _Thread
from lgkit.checkpoint._values import thaw as _thaw

__all__ = ["BaseCheckpointSaver", "Checkpoint", "CheckpointMetadata", "CheckpointTuple"]

_Result = TypeVar("_Result")
_LANGGRAPH_WRITERS = ("put", "aput", "put_writes", "aput_writes", "get_next_version")
_READERS = ("get", "aget", "get_tuple", "aget_tuple", "list", "alist")


class Checkpoint(TypedDict):
    v: int
    id: str
    ts: str
    channel_values: dict[str, Any]


class CheckpointMetadata(TypedDict, total=False):
    source: str
    step: int
    parents: dict[str, str]


class CheckpointTuple(NamedTuple):
    config: dict[str, Any]
    checkpoint: Checkpoint
    metadata: dict[str, Any]
    parent_config: dict[str, Any] | None = None
    pending_writes: list[tuple[str, str, Any]] | None = None


class BaseCheckpointSaver(ABC):
    """Keeps the history of threads. Use it in annotations; it is not meant for subclassing.

    `get`, `get_tuple` and `list` are for callers. A graph does not read through them.
    """

    _blocking: ClassVar[bool] = True
    """Whether `_open` and `_commit` wait on I/O, and so must stay off an event loop."""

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
                "reads history in lgkit's own format. Only your own calls will reach your code.",
                stacklevel=3,
            )

    @abstractmethod
    def _open(self, thread_id: str) -> _Thread:
        """Return the thread with all that has been stored so far. An unknown one is empty."""

    @abstractmethod
    def _commit(
        self, thread: _Thread, entry: _records.Commit | _records.Note, version: int | None
    ) -> None:
        """In one transaction: `thread.check(entry, version)`, store the entry, `thread.add` it."""

    @abstractmethod
    def list_threads(self) -> builtins.list[str]:
        """Return the id of every thread."""

    @abstractmethod
    def delete_thread(self, thread_id: str) -> None:
        """Remove a thread with its whole history."""

    def get(self, config: _views.Config) -> Checkpoint | None:
        found = self.get_tuple(config)
        return found.checkpoint if found else None

    def get_tuple(self, config: _views.Config) -> CheckpointTuple | None:
        thread_id, namespace, checkpoint_id = _views.address_of(config)
        thread = self._open(thread_id)
        checkpoint = thread.find(namespace, checkpoint_id)
        return _as_tuple(thread, checkpoint) if checkpoint else None

    def list(
        self,
        config: _views.Config | None,
        *,
        filter: Mapping[str, Any] | None = None,
        before: _views.Config | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """Yield checkpoints, newest first: those of one thread, or with None those of all."""
        given = (config or {}).get("configurable") or {}
        thread_ids = [_views.address_of(config).thread_id] if config else self.list_threads()
        namespace, checkpoint_id = given.get("checkpoint_ns"), given.get("checkpoint_id")
        found = (
            _as_tuple(thread, checkpoint)
            for thread in map(self._open, thread_ids)
            for checkpoint in _views.select(thread, namespace, checkpoint_id, filter, before, None)
        )
        return islice(found, limit)

    async def aget(self, config: _views.Config) -> Checkpoint | None:
        return await self._off_loop(self.get, config)

    async def aget_tuple(self, config: _views.Config) -> CheckpointTuple | None:
        return await self._off_loop(self.get_tuple, config)

    async def alist(
        self,
        config: _views.Config | None,
        *,
        filter: Mapping[str, Any] | None = None,
        before: _views.Config | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = await self._off_loop(self.list, config, filter=filter, before=before, limit=limit)
        while item := await self._off_loop(next, found, None):
            yield item

    async def alist_threads(self) -> builtins.list[str]:
        return await self._off_loop(self.list_threads)

    async def adelete_thread(self, thread_id: str) -> None:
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


def _as_tuple(thread: _Thread, checkpoint: _records.Checkpoint) -> CheckpointTuple:
    values = {key: _thaw(value, thread.codec) for key, value in checkpoint.values.items()}
    writes = [
        (_views.task_id(checkpoint.task_seed or checkpoint.id, task), key, _thaw(v, thread.codec))
        for task, outcome in thread.outcomes_of(checkpoint).items()
        for key, v, _ in outcome.writes or ()
    ]
    created = _views.iso_time(checkpoint.created)
    return CheckpointTuple(
        _views.config_of(thread.id, checkpoint.origin, checkpoint.id),
        Checkpoint(v=1, id=checkpoint.id, ts=created, channel_values=values),
        _views.metadata_of(checkpoint),
        _views.parent_config_of(thread.id, checkpoint),
        writes,
    )
