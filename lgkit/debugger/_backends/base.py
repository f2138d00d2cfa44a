"""What the debugger needs of a runtime: apply an input, take one superstep, edit, and copy.

A `Backend` owns the graph, the user's config and context, and the writing of checkpoints. It works
through `stream` and `bulk_update_state`, which both runtimes have, and a subclass adds what its
runtime needs besides. It knows nothing of the cursor or of views, and never changes the tree.

What always holds:

- The user's graph is never changed. The backend runs a copy of it.
- A stored checkpoint is never changed. Every method adds new ones.
- Each new checkpoint has the name and key of its branch in its metadata. These *marks* let a thread
  that is opened again show the same branches.
"""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Mapping
from concurrent.futures import CancelledError, TimeoutError
from contextlib import aclosing, closing, suppress
from contextvars import copy_context
from types import ModuleType
from typing import Any, ClassVar

from lgkit._engine.drivers.aio import in_background
from lgkit.debugger._backends.rerouting import Rerouting, Writes, has_parallel_routers
from lgkit.debugger._backends.stored import AS_NODE, COPY_OF, ThreadReader, marks_of
from lgkit.debugger._capture.watcher import StepWatcher
from lgkit.debugger._concurrency import POLL
from lgkit.debugger._log import Address
from lgkit.debugger._reload import Code
from lgkit.debugger._shape import Shape
from lgkit.debugger._tree import Attempt, Branch, TreeNode

_ADDRESS_KEYS = ("thread_id", "checkpoint_id", "checkpoint_ns", "checkpoint_map")


def wait_for(work: Coroutine[Any, Any, Any], watcher: StepWatcher | None = None) -> Any:
    """Run a coroutine on the step's event loop, or else in the background, and return its result.

    If the step is abandoned meanwhile, cancel the coroutine and return None.
    """
    if watcher and watcher.loop:
        future = asyncio.run_coroutine_threadsafe(work, watcher.loop)
    else:
        future = in_background(work, copy_context())
    try:
        while not future.done() and not (watcher and watcher.abandoned):
            with suppress(TimeoutError, CancelledError):
                future.exception(POLL)
        return future.result() if future.done() else None
    finally:
        future.cancel()


def is_langgraph(thing: Any) -> bool:
    """Tell whether a graph or a saver is LangGraph's, without importing LangGraph."""
    return any(kind.__module__.startswith("langgraph.") for kind in type(thing).__mro__)


class Backend(ABC):
    """Runs and edits one thread of one runtime.

    Attributes:
        can_reload: Whether a node's function can be swapped without building the graph again.
        can_hold_subgraphs: Whether a running subgraph can be stopped between two of its steps.
        keeps_notes: Whether the thread's own saver can store the debugger's notes. If not, they
            last only in a file that `save` writes.
        reopens_questions: Whether a finished step can be answered again without repeating the work
            that it did before its question.
        types: The runtime's module with `Command`, `Overwrite` and `Interrupt`.
        errors: The runtime's module of exceptions.
        reader: Reads the thread.
        code: Says which function each node runs now.
        note_saver: The saver, always one of lgkit's, in which the notes are kept.
        has_graph: False for a file that was loaded without its graph, and so can only be browsed.
        shape: What is known of the graph. It is set once `has_graph` is true.
    """

    can_reload: ClassVar[bool]
    can_hold_subgraphs: ClassVar[bool]
    keeps_notes: ClassVar[bool]
    reopens_questions: ClassVar[bool]
    types: ModuleType
    errors: ModuleType
    shape: Shape

    def __init__(
        self,
        reader: ThreadReader,
        config: Mapping[str, Any],
        context: Any,
        code: Code,
        note_saver: Any,
        *,
        made_by_langgraph: bool,
    ) -> None:
        self.reader, self.code, self.note_saver = reader, code, note_saver
        self.has_graph = False
        self._made_by_langgraph = made_by_langgraph
        self._config = config
        self._context = context
        self._child_shapes: dict[int, Shape] = {}

    def use(self, graph: Any) -> None:
        """Run this graph from now on. It must be of the runtime that made the thread."""
        if is_langgraph(graph) != self._made_by_langgraph:
            ours = "LangGraph" if self._made_by_langgraph else "lgkit"
            raise TypeError(
                f"This history was made by {ours}, so only a graph built with {ours} can carry on "
                "from it. To change over, start again with lgkit.debug(graph, input)."
            )
        self._use(graph)
        self.has_graph = True
        self.code.forget_replacements()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the thread and its notes to a file."""
        from lgkit.checkpoint._archive import save_thread

        save_thread(self._as_lgkit_saver(), self.reader.thread_id, path)

    def thread_ids(self) -> list[str]:
        """Return the saver's threads, if it can list them, to suggest one after a typo."""
        return []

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
        """Return the shape of a subgraph that a node was seen to call."""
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
        """Store `entry` with `update` applied as a new checkpoint, and return its id.

        With `as_node`, the update counts as that node's, so its edges say what is due. Without, the
        routers that chose what is due at `entry` are asked again.
        """
        at = self.reader.config(namespace, entry.id)
        if as_node is not None:
            return self._update(self.config(branch, at, **{AS_NODE: as_node}), [(update, as_node)])
        step, rerouting = entry.router, None
        if step.base is not None and has_parallel_routers(shape, step):
            before = self.reader.values(namespace, step.base)
            rerouting = Rerouting(shape, entry, update, before, self._writes_of(namespace, step))
        return self._edit_and_route_again(branch, at, entry, update, rerouting)

    def enter(
        self, watcher: StepWatcher, branch: Branch, entry: TreeNode | None, input: Any
    ) -> None:
        """Apply an input, and stop before the first node."""
        at = self.reader.config("", entry.id) if entry else None
        self._stream(watcher, self.graph, input, self.config(branch, at), interrupt_before="*")

    def _stream(
        self, watcher: StepWatcher, graph: Any, input: Any, config: Any, **options: Any
    ) -> None:
        """Run the graph, and hand `watcher` each checkpoint once stored and each task's result."""
        options |= {"stream_mode": ["checkpoints", "tasks"], "durability": "sync"}
        if self._context is not None:
            options["context"] = self._context

        async def consume() -> None:
            async with aclosing(graph.astream(input, config, **options)) as chunks:
                async for chunk in chunks:
                    self._take(watcher, chunk)

        if watcher.loop or self._needs_loop():
            wait_for(consume(), watcher)
            return
        with closing(graph.stream(input, config, **options)) as chunks:
            for chunk in chunks:
                self._take(watcher, chunk)

    def _take(self, watcher: StepWatcher, chunk: Any) -> None:
        watcher.take(*chunk)

    def can_retry(self, attempt: Attempt) -> bool:
        """Tell whether a failed step can carry on, or has to be taken again as a whole."""
        return True

    def _needs_loop(self) -> bool:
        return False

    @abstractmethod
    def _use(self, graph: Any) -> None:
        """Set `shape`, to that of a copy of `graph` that stores in this thread's saver."""

    @abstractmethod
    def _as_lgkit_saver(self) -> Any:
        """Return a saver of lgkit's that holds the thread and its notes."""

    @abstractmethod
    def is_question_id(self, key: Any) -> bool:
        """Tell whether `key` has the form that the runtime gives to the id of a question."""

    @abstractmethod
    def locate(self) -> Address:
        """Return the address of the task that is calling."""

    @abstractmethod
    def runs_inline(self, due: tuple[str, ...]) -> bool:
        """Tell whether to run a step on the caller's thread, as `invoke` does with a lone node.

        Anything that waits for other threads runs elsewhere, so that an interrupt can leave it.
        """

    @abstractmethod
    def step(
        self, watcher: StepWatcher, branch: Branch, base: str, answers: dict[str, Any]
    ) -> None:
        """Run the tasks at `base` that have not finished."""

    @abstractmethod
    def _edit_and_route_again(
        self,
        branch: Branch,
        at: dict[str, Any],
        entry: TreeNode,
        update: Any,
        rerouting: Rerouting | None,
    ) -> str:
        """Store the edit as if the last step's nodes had written it, and return the new id."""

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
