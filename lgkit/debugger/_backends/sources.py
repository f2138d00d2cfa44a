"""Copy a thread into memory from a *source*: a file or a saver, of either runtime.

A source is only read. LangGraph is imported only if the source is LangGraph's.
"""

import os
import re
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from lgkit._text import preview
from lgkit.checkpoint import _archive, _langgraph, _langgraph_file
from lgkit.checkpoint._codec import MemoryCodec
from lgkit.checkpoint._log.sql import THREADS
from lgkit.checkpoint._records import Checkpoint
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.debugger._backends import langgraph_records
from lgkit.debugger._backends.base import is_langgraph
from lgkit.errors import StorageError


class Source(ABC):
    """The threads that one runtime's saver has written to a place."""

    @abstractmethod
    def thread_ids(self) -> list[str]:
        """Return the id of every thread."""

    @abstractmethod
    def copy(self, thread_id: str) -> InMemorySaver:
        """Return a new saver with all of the thread. It is empty if there is no such thread."""

    def latest(self, thread_id: str) -> Thread:
        """Return the thread with at least the newest checkpoint of its root graph."""
        return self.copy(thread_id)._open(thread_id)


def copy_of(place: Any, thread_id: str | None, graph: Any) -> tuple[InMemorySaver, str]:
    """Return a copy of a thread and its id, which may be left out if `place` has only one."""
    with sources_in(place, graph) as sources:
        if thread_id is not None:  # Listing the threads of an application's saver may take long.
            for source in sources:
                if (saver := source.copy(thread_id))._open(thread_id).checkpoints:
                    return saver, thread_id
        found = threads_of(sources)
        is_path = isinstance(place, str | os.PathLike)
        name = repr(os.fspath(place)) if is_path else f"This {type(place).__name__}"
        thread_id = _archive.choose(list(found), thread_id, name)
        return found[thread_id].copy(thread_id), thread_id


def threads_of(sources: list[Source]) -> dict[str, Source]:
    found: dict[str, Source] = {}
    for source in sources:
        found |= {id: source for id in source.thread_ids() if id not in found}
    return found


def is_waiting(thread: Thread, checkpoint: Checkpoint) -> bool:
    """Tell whether the step from a root checkpoint has a question that is not answered."""
    tasks = langgraph_records.outcomes_of(thread.outcomes_of(checkpoint)).values()
    return any(task.latest().questions and task.routes is None for task in tasks)


@contextmanager
def sources_in(place: Any, graph: Any = None) -> Iterator[list[Source]]:
    """Open a path or a saver. One file may have the tables of both runtimes.

    If the user gave the `graph`, its Pydantic models may validate the values in LangGraph's file.
    """
    if isinstance(place, BaseCheckpointSaver):
        yield [_OfLgkit(place)]
    elif isinstance(place, _langgraph.saver_class() or ()):
        yield [_OfLangGraph(place, graph)]
    elif isinstance(place, str) and re.match(r"[\w+]{2,}://", place):
        raise ValueError(  # It may hold a password, so it is not repeated.
            "Cannot load a URL. Open the database with the saver that wrote it, such as "
            "PostgresSaver.from_conn_string(url), and give that saver to lgkit.load."
        )
    elif isinstance(place, str | os.PathLike):
        with ExitStack() as stack:
            sources: list[Source] = []
            theirs = stack.enter_context(_langgraph_file.connect(place))
            if theirs is None or _langgraph_file.has_table(theirs, THREADS):
                sources.append(_OfLgkit(stack.enter_context(_archive.open_file(place))))
            if theirs:
                sources.append(_FileOfLangGraph(theirs, os.fspath(place), graph))
            yield sources
    else:
        hint = ""
        if hasattr(place, "checkpointer"):
            hint = " For a graph's own thread, use lgkit.load(graph.checkpointer, graph)."
        elif hasattr(place, "__enter__") or hasattr(place, "__aenter__"):
            hint = " LangGraph's from_conn_string gives a saver only in a `with` block."
        raise TypeError(
            f"Cannot load {preview(place)}. Give the path of a file, or a saver of lgkit or "
            f"LangGraph.{hint}"
        )


class _OfLgkit(Source):
    def __init__(self, saver: BaseCheckpointSaver) -> None:
        self._saver = saver

    def thread_ids(self) -> list[str]:
        return self._saver.list_threads()

    def copy(self, thread_id: str) -> InMemorySaver:
        return _archive.in_memory(self._saver._open(thread_id))

    def latest(self, thread_id: str) -> Thread:
        return self._saver._open(thread_id)


class _OfLangGraph(Source):
    def __init__(self, saver: Any, graph: Any = None) -> None:
        self._saver, self._graph = saver, graph if is_langgraph(graph) else None

    def thread_ids(self) -> list[str]:
        from lgkit._bridge.host import Host

        return list(Host(self._saver).thread_ids())

    def copy(self, thread_id: str) -> InMemorySaver:
        from lgkit._bridge.mirror import copy_in

        copy_in(self._saver, thread_id, saver := _archive.LoadedSaver(MemoryCodec()), self._graph)
        return saver


class _FileOfLangGraph(Source):
    def __init__(self, connection: sqlite3.Connection, path: str, graph: Any) -> None:
        self._connection, self._path, self._graph = connection, path, graph
        try:
            from lgkit._bridge.sqlite_file import reading_saver
        except ModuleNotFoundError as error:
            if not (error.name or "").startswith("langgraph"):
                raise
            raise StorageError(
                f"{path!r} was written by LangGraph's SqliteSaver, which is needed to read it. "
                "Run `pip install langgraph langgraph-checkpoint-sqlite`."
            ) from error
        self._saver = reading_saver(connection, validates=graph is not None)

    def thread_ids(self) -> list[str]:
        with self._reading("the threads"):
            return _langgraph_file.thread_ids(self._connection)

    def copy(self, thread_id: str) -> InMemorySaver:
        with self._reading(f"thread {thread_id!r}"):
            return _OfLangGraph(self._saver, self._graph).copy(thread_id)

    def latest(self, thread_id: str) -> Thread:
        from lgkit._bridge.host import OnlyNewest

        with self._reading(f"thread {thread_id!r}"):
            thread = _OfLangGraph(OnlyNewest(self._saver)).latest(thread_id)
        tasks = [task for step in thread.outcomes.values() for task in step.values()]
        # Whether the error or the question came later may show only in a subgraph.
        return super().latest(thread_id) if any(t.error and t.questions for t in tasks) else thread

    @contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        start = f"Could not read {what} of {self._path!r}"
        try:
            yield
        except StorageError as error:
            raise StorageError(f"{start}: {error}") from None
        except (sqlite3.Error, ValueError, LookupError, TypeError, AttributeError) as error:
            raise StorageError(
                f"{start} ({type(error).__name__}: {error}). The file is damaged, or a newer "
                "LangGraph wrote it. Use a backup, or upgrade lgkit and LangGraph."
            ) from error
