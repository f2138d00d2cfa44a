"""What the debugger needs of a runtime: apply an input, take one superstep, edit, and copy.

A `Backend` owns the graph, the user's config and context, and the writing of checkpoints. The
history is in one of lgkit's savers, whichever runtime makes it, and a subgraph may be of either. So
a subclass has only to run the outermost graph. A backend knows nothing of the cursor or of views,
and never changes the tree.

What always holds:

- The user's graph is never changed. The backend runs a copy of it.
- A stored checkpoint is never changed. Every method adds new ones.
- Each new checkpoint has the name and key of its branch in its metadata. These *marks* let a thread
  that is opened again show the same branches.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, ClassVar

from lgkit import errors, types
from lgkit._engine.configs import DEFAULT_RECURSION_LIMIT, checkpoint_metadata
from lgkit._engine.interrupts import is_question_id
from lgkit._engine.writes import own
from lgkit._langgraph import has_graphs, nesting
from lgkit.checkpoint._records import Checkpoint, Commit, new_id
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.debugger._backends.edits import Editor, NativeEditor
from lgkit.debugger._backends.given import Given
from lgkit.debugger._backends.hooks import EditHook, StepHook, address
from lgkit.debugger._backends.native_reader import NativeReader
from lgkit.debugger._backends.native_shape import NativeShape
from lgkit.debugger._backends.rerouting import Rerouting, has_parallel_routers
from lgkit.debugger._backends.stored import AS_NODE, COPY_OF, VARIANT, marks_of, nodes_in
from lgkit.debugger._backends.variants import Variant, Variants
from lgkit.debugger._capture.output import SharedPatch
from lgkit.debugger._capture.watcher import StepWatcher, current_watcher
from lgkit.debugger._log import Address
from lgkit.debugger._reload import Code
from lgkit.debugger._shape import Shape
from lgkit.debugger._tree import Attempt, Branch, TreeNode

_ADDRESS_KEYS = ("thread_id", "checkpoint_id", "checkpoint_ns", "checkpoint_map")


def is_langgraph(thing: Any) -> bool:
    """Tell whether a graph or a saver is LangGraph's, without importing LangGraph."""
    return any(kind.__module__.startswith("langgraph.") for kind in type(thing).__mro__)


def shape_of(graph: Any) -> Shape:
    if not is_langgraph(graph):
        return NativeShape(graph, shape_of)
    from lgkit.debugger._backends.langgraph_shape import LangGraphShape

    return LangGraphShape(graph, shape_of)


class _Guarded(BaseCheckpointSaver):
    """A saver that refuses the writes of an abandoned step, and passes on all others.

    A node on another thread outlives a kernel interrupt. Without this, it would store its result
    when it ends, in the middle of whatever the user had gone on to do.
    """

    def __init__(self, saver: BaseCheckpointSaver) -> None:
        self._saver = saver
        vars(self).update(_blocking=saver._blocking, _next_version=saver._next_version)

    def _open(self, thread_id: str) -> Thread:
        return self._saver._open(thread_id)

    def _commit(self, thread: Thread, entry: Any, version: int | None) -> None:
        watcher = current_watcher.get(None)
        with watcher.writing() if watcher else nullcontext():
            self._saver._commit(thread, entry, version)

    def list_threads(self) -> list[str]:
        return self._saver.list_threads()

    def delete_thread(self, thread_id: str) -> None:
        self._saver.delete_thread(thread_id)


class Backend(ABC):
    """Runs and edits one thread.

    Attributes:
        reopens_questions: Whether a finished step can be answered again without repeating the work
            that it did before its question.
        types: The module with `Command`, `Overwrite` and `Interrupt`. Both runtimes take lgkit's.
        errors: The module of exceptions, likewise.
        reader: Reads the thread.
        saver: What runs and edits write to.
        note_saver: The saver in which the notes are kept.
        code: Says which function each node runs now.
        variants: The user's context and config, as each checkpoint has them.
        has_graph: False for a file that was loaded without its graph, and so can only be browsed.
        is_async: Whether some part of the graph runs only under `astream`.
        shape: What is known of the graph. It is set once `has_graph` is true.
    """

    reopens_questions: ClassVar[bool]
    types, errors = types, errors
    shape: Shape
    shape_of = staticmethod(shape_of)

    def __init__(
        self,
        reader: NativeReader,
        config: Mapping[str, Any],
        context: Any,
        code: Code,
        *,
        made_by_langgraph: bool,
    ) -> None:
        self.reader, self.code = reader, code
        self.variants = Variants(reader, Given(config, context))
        self.saver, self.note_saver = _Guarded(reader.saver), reader.saver
        self._untracked: dict[str, dict[str, Any]] = {}
        self.has_graph = self.is_async = False
        self._made_by_langgraph = made_by_langgraph
        self._config = config
        self._child_shapes: dict[int, Shape] = {}
        self._seen_in: dict[str, Shape] = {}

    def use(self, graph: Any) -> None:
        """Run this graph from now on. It must be of the runtime that made the thread."""
        if is_langgraph(graph) != self._made_by_langgraph:
            ours = "LangGraph" if self._made_by_langgraph else "lgkit"
            raise TypeError(
                f"This history was made by {ours}, so only a graph built with {ours} can carry on "
                "from it. To change over, start again with lgkit.debug(graph, input)."
            )
        self._use(graph)
        self.has_graph, self.is_async = True, self.shape.is_async()
        self._seen_in.clear()
        self.reader.use(self.shape, self.shape_at)
        self.code.forget_replacements()

    def release(self) -> None:  # noqa: B027
        """Let go of whatever is kept running from one step to the next."""

    def end_move(self) -> None:  # noqa: B027
        """Forget what only spares work between the steps of one move."""

    def thread_ids(self) -> list[str]:
        """Return the saver's threads, to suggest one after a typo."""
        return list(self.reader.saver.list_threads())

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
            self._child_shapes[id(graph)] = shape_of(graph)
        return self._child_shapes[id(graph)]

    def seen_in(self, namespace: str) -> Shape | None:
        """Return the graph that was seen to run in a namespace, since `use` was last called."""
        return self._seen_in.get(namespace)

    def shape_at(self, namespace: str) -> Shape | None:
        """Return the graph that was seen to run in a namespace, or else that its nodes refer to."""
        shape = self._seen_in.get(namespace)
        if shape is None and self.has_graph:
            shape = self.shape
            for node in nodes_in(namespace.split("|")):
                shape = shape and shape.subgraphs.get(node)
        return shape

    def _shape_of_call(self, namespace: str, graph: Any) -> Shape:
        if not namespace:
            return self.shape
        shape = self._seen_in[namespace] = self.child_shape(graph)
        return shape

    def is_question_id(self, key: Any) -> bool:
        """Tell whether `key` has the form that both runtimes give to the id of a question."""
        return is_question_id(key)

    def locate(self) -> Address:
        """Return the address of the task that is calling."""
        return address.get()

    def config(
        self, branch: Branch, variant: Variant, at: Mapping[str, Any] | None = None, **marks: str
    ) -> dict[str, Any]:
        """Return the user's config, for the checkpoint `at` or else for the thread's head."""
        config = variant.given.config
        given = config.get("configurable") or {}
        address = at["configurable"] if at else {"thread_id": self.reader.thread_id}
        marks |= marks_of(branch) | ({VARIANT: variant.key} if variant.key else {})
        return {
            **{key: value for key, value in config.items() if key not in _ADDRESS_KEYS},
            "configurable": {k: v for k, v in given.items() if k not in _ADDRESS_KEYS} | address,
            "metadata": {**(config.get("metadata") or {}), **marks},
        }

    # Copies and edits

    def copy(self, branch: Branch, namespace: str, entry: TreeNode) -> str:
        """Store beside a checkpoint a copy from which nothing has run, and return its id."""
        thread, old = self.reader.record(namespace, entry.id)
        config = self.config(
            branch, self.variants.at(namespace, entry.id), None, **{COPY_OF: entry.id}
        )
        return self._store_again(thread, old._replace(source="fork"), config)

    def _store_again(self, thread: Thread, old: Checkpoint, config: Mapping[str, Any]) -> str:
        marks, fresh = checkpoint_metadata(config), old._replace(step=old.step + 1, task_seed=None)
        if old.runtime == "LangGraph":
            return nesting().fresh_copy(self.saver, thread, fresh, marks).id
        origin = old.origin._replace(metadata=marks)
        fresh = fresh._replace(id=new_id(), created=time.time(), origin=origin)
        self.saver._commit(thread, Commit(checkpoint=fresh), None)
        return fresh.id

    def edit(
        self,
        branch: Branch,
        namespace: str,
        shape: Shape,
        entry: TreeNode,
        update: Any,
        as_node: str | None,
        variant: Variant,
    ) -> str:
        """Store `entry` with `update` applied as a new checkpoint, and return its id.

        With `as_node`, the update counts as that node's, so its edges say what is due. Without, the
        routers that chose what is due at `entry` are asked again. The new checkpoint has `variant`.
        """
        if update is None and as_node is None and shape.is_entrypoint:
            # It has no router, and any edit would count as its result.
            thread, old = self.reader.record(namespace, entry.id)
            kept = {k: v for k, v in old.origin.metadata.items() if k not in (COPY_OF, AS_NODE)}
            origin = old.origin._replace(metadata=kept)
            old = old._replace(source="update", parent_id=old.id, origin=origin)
            return self._store_again(thread, old, self.config(branch, variant))
        reader, step, rerouting = self.reader, entry.router, None
        if as_node is None and step.base is not None and has_parallel_routers(shape, step):
            before, tasks = (
                reader.values(namespace, step.base),
                reader.writes_by_task(namespace, step.base),
            )
            rerouting = Rerouting(shape, entry, update, before, tasks)
        held = self._untracked_at(entry.id)
        context = variant.given.context
        hook = EditHook(self.code, shape, held, rerouting, context, amends=as_node is None)

        def config(checkpoint_id: str, **marks: str) -> dict[str, Any]:
            return self.config(branch, variant, reader.config(namespace, checkpoint_id), **marks)

        store = shape.graph.store if self.graph.store is None else self.graph.store
        editor = _editor_for(shape)(reader, self.saver, namespace, shape, store, hook, config)
        made = (
            editor.as_node(entry, update, as_node) if as_node else editor.route_again(entry, update)
        )
        if not namespace and isinstance(update, Mapping | None):
            self._keep_untracked(made, {**held, **(update or {})})
        return made

    # For the subclasses' runs

    def _keep_untracked(self, checkpoint_id: str, values: Mapping[str, Any]) -> None:
        """Remember what a run holds at a root checkpoint, and the checkpoint does not."""
        if keys := self.shape.untracked:
            self._untracked[checkpoint_id] = {key: values[key] for key in keys if key in values}

    def _untracked_at(self, checkpoint_id: str) -> dict[str, Any]:
        held = self._untracked.get(checkpoint_id, {})
        return {key: own(value) for key, value in held.items() if key in self.shape.untracked}

    def _step_hook(self, untracked: Mapping[str, Any]) -> StepHook:
        return StepHook(self.code, self.shape, untracked, self.reader, self._shape_of_call)

    def _steps_left(self, branch: Branch) -> int:
        """Return what `RemainingSteps` would read at the tip, had one run come all the way."""
        return max((self.recursion_limit or DEFAULT_RECURSION_LIMIT) - branch.tip.steps - 1, 0)

    def _as_resume(self, base: str, answers: dict[str, Any]) -> Any:
        """Give a lone answer without its id, as a program would. Some subgraphs change the id."""
        pending = [each.interrupt.id for each in self.reader.checkpoint("", base).questions]
        if len(answers) != 1 or pending != [*answers]:
            return answers
        (answer,) = answers.values()
        looks_like_ids = isinstance(answer, dict) and all(map(is_question_id, answer))
        return answers if answer is None or looks_like_ids else answer

    def _turn_async(self, watcher: StepWatcher, error: Exception) -> None:
        """Use an event loop from now on, if that is what `error` asks for. Or else raise it."""
        asks = any(words in str(error).lower() for words in ("synchronous", "sync invocation"))
        if watcher.loop or self.is_async or not asks:
            raise error
        self.is_async = True

    def _watching_langgraph(self) -> AbstractContextManager[None]:
        """Meanwhile, a LangGraph graph that a node calls consults the hook too."""
        patch = _langgraph_patch() if has_graphs() else None
        return patch.applied() if patch else nullcontext()

    def can_retry(self, attempt: Attempt) -> bool:
        """Tell whether a failed step can carry on, or has to be taken again as a whole."""
        return True

    @abstractmethod
    def _use(self, graph: Any) -> None:
        """Set `shape`."""

    @abstractmethod
    def runs_inline(self, due: tuple[str, ...]) -> bool:
        """Tell whether to run a step on the caller's thread, as `invoke` does with a lone node.

        Anything that waits for other threads runs elsewhere, so that an interrupt can leave it.
        """

    @abstractmethod
    def enter(
        self, watcher: StepWatcher, branch: Branch, entry: TreeNode | None, input: Any
    ) -> None:
        """Apply an input, and stop before the first node."""

    @abstractmethod
    def step(
        self, watcher: StepWatcher, branch: Branch, base: str, answers: dict[str, Any]
    ) -> None:
        """Run the tasks at `base` that have not finished."""


def _editor_for(shape: Shape) -> type[Editor]:
    if isinstance(shape, NativeShape):
        return NativeEditor
    from lgkit.debugger._backends.langgraph_edits import LangGraphEditor

    return LangGraphEditor


@cache
def _langgraph_patch() -> SharedPatch | None:
    try:
        from lgkit._bridge.watching import stop_watching_subgraphs, watch_subgraphs
    except ImportError:
        return None  # This LangGraph does not fit, which a node that uses it will be told.
    return SharedPatch(watch_subgraphs, stop_watching_subgraphs)
