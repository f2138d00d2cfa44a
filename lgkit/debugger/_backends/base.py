"""Run and edit one thread through a graph's public methods, which both runtimes share."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Mapping
from concurrent.futures import CancelledError, TimeoutError
from contextlib import aclosing, closing, suppress
from contextvars import copy_context
from types import ModuleType
from typing import Any

from lgkit._engine.drivers.aio import in_background
from lgkit.debugger._backends.rerouting import Rerouting, Writes, has_parallel_routers
from lgkit.debugger._backends.shape import Shape
from lgkit.debugger._backends.stored import AS_NODE, COPY_OF, ThreadReader, marks_of
from lgkit.debugger._capture.log import Address
from lgkit.debugger._capture.watcher import StepWatcher
from lgkit.debugger._concurrency import POLL
from lgkit.debugger._tree import Attempt, Branch, TreeNode

_ADDRESS_KEYS = ("thread_id", "checkpoint_id", "checkpoint_ns", "checkpoint_map")


def finish(work: Coroutine[Any, Any, Any], flight: StepWatcher | None = None) -> Any:
    """Wait for a coroutine, which runs on the flight's event loop or else in the background."""
    if flight and flight.loop:
        future = asyncio.run_coroutine_threadsafe(work, flight.loop)
    else:
        future = in_background(work, copy_context())
    try:
        while not future.done() and not (flight and flight.abandoned):
            with suppress(TimeoutError, CancelledError):
                future.exception(POLL)
        return future.result() if future.done() else None
    finally:
        future.cancel()


class Backend(ABC):
    types: ModuleType
    errors: ModuleType
    shape: Shape
    reopens_questions = False
    """Whether a finished step can be answered again, with the work done before its question."""

    def __init__(self, reader: ThreadReader, config: Mapping[str, Any], context: Any) -> None:
        self.reader = reader
        self._config = config
        self._context = context
        self._child_shapes: dict[int, Shape] = {}

    @property
    def graph(self) -> Any:
        return self.shape.graph

    @property
    def recursion_limit(self) -> int | None:
        limit = self._config.get("recursion_limit") or self._own_limit()
        return int(limit) if limit else None

    def _own_limit(self) -> Any:
        return (self.graph.config or {}).get("recursion_limit")

    def child_shape(self, graph: Any) -> Shape:
        if id(graph) not in self._child_shapes:
            self._child_shapes[id(graph)] = type(self.shape)(graph)
        return self._child_shapes[id(graph)]

    def config(
        self, branch: Branch, at: Mapping[str, Any] | None = None, **marks: str
    ) -> dict[str, Any]:
        """Return the user's config, for the checkpoint `at` or else for the thread's head."""
        given = self._config.get("configurable") or {}
        address = at["configurable"] if at else {"thread_id": self.reader.thread_id}
        marks |= marks_of(branch)
        return {
            **{key: value for key, value in self._config.items() if key not in _ADDRESS_KEYS},
            "configurable": {k: v for k, v in given.items() if k not in _ADDRESS_KEYS} | address,
            "metadata": {**(self._config.get("metadata") or {}), **marks},
        }

    def copy(self, branch: Branch, namespace: str, entry: TreeNode) -> str:
        """Store a copy of a checkpoint from which nothing has run, and return its id."""
        config = self.config(branch, self.reader.config(namespace, entry.id), **{COPY_OF: entry.id})
        return self._update(config, [(None, "__copy__")])

    def edit(
        self,
        branch: Branch,
        namespace: str,
        shape: Shape,
        entry: TreeNode,
        update: Any,
        as_node: str | None,
    ) -> str:
        at = self.reader.config(namespace, entry.id)
        if as_node is not None:
            return self._update(self.config(branch, at, **{AS_NODE: as_node}), [(update, as_node)])
        step, rerouting = entry.router, None
        if step.base is not None and has_parallel_routers(shape, step):
            before = self.reader.values(namespace, step.base)
            rerouting = Rerouting(shape, entry, update, before, self._writes_of(namespace, step))
        return self._edit_and_route_again(branch, at, entry, update, rerouting)

    def enter(
        self, flight: StepWatcher, branch: Branch, entry: TreeNode | None, input: Any
    ) -> None:
        """Apply an input, and stop before the first node."""
        at = self.reader.config("", entry.id) if entry else None
        self._stream(flight, self.graph, input, self.config(branch, at), interrupt_before="*")

    def _stream(
        self, flight: StepWatcher, graph: Any, input: Any, config: Any, **options: Any
    ) -> None:
        options |= {"stream_mode": ["checkpoints", "tasks"], "durability": "sync"}
        if self._context is not None:
            options["context"] = self._context

        async def consume() -> None:
            async with aclosing(graph.astream(input, config, **options)) as chunks:
                async for chunk in chunks:
                    self._take(flight, chunk)

        if flight.loop or self._needs_loop():
            finish(consume(), flight)
            return
        with closing(graph.stream(input, config, **options)) as chunks:
            for chunk in chunks:
                self._take(flight, chunk)

    def _take(self, flight: StepWatcher, chunk: Any) -> None:
        flight.take(*chunk)

    def can_retry(self, attempt: Attempt) -> bool:
        """Tell whether a failed step can carry on, or has to be taken again as a whole."""
        return True

    def _needs_loop(self) -> bool:
        return False

    @abstractmethod
    def use(self, graph: Any) -> None: ...

    @abstractmethod
    def locate(self) -> Address:
        """Return the address of the task that is calling."""

    @abstractmethod
    def runs_inline(self, due: tuple[str, ...]) -> bool:
        """Tell whether to run a step on the caller's thread, as `invoke` does with a lone node.

        Anything that waits for other threads runs elsewhere, so that an interrupt can leave it.
        """

    @abstractmethod
    def step(self, flight: StepWatcher, branch: Branch, base: str, answers: dict[str, Any]) -> None:
        """Run the tasks at `base` that have not finished."""

    @abstractmethod
    def _edit_and_route_again(
        self,
        branch: Branch,
        at: dict[str, Any],
        entry: TreeNode,
        update: Any,
        rerouting: Rerouting | None,
    ) -> str: ...

    @abstractmethod
    def _writes_of(self, namespace: str, step: TreeNode) -> list[tuple[str, Writes]]:
        """Return the node and the writes of each task of a step."""

    @abstractmethod
    def _update(
        self,
        config: Mapping[str, Any],
        edits: list[tuple[Any, str]],
        rerouting: Rerouting | None = None,
    ) -> str:
        """Store (update, as_node) pairs as one superstep, and return the checkpoint's id."""
