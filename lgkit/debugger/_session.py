"""Everything that one debugger holds, and how it opens a thread."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

from lgkit._text import preview
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.debugger._backends.base import Backend
from lgkit.debugger._backends.native_reader import NativeReader
from lgkit.debugger._backends.stored import ThreadReader, absorb
from lgkit.debugger._breakpoints import Breakpoint
from lgkit.debugger._capture.log import Log, MessagePool
from lgkit.debugger._capture.watcher import StepWatcher
from lgkit.debugger._concurrency import CHANGED, Listeners, MoveLock
from lgkit.debugger._cursor import Cursor, GraphCursor, tip_of
from lgkit.debugger._notes import LANGGRAPH_NOTE, Notes
from lgkit.debugger._reload import Code
from lgkit.debugger._tree import Branch, TreeNode


def compiled(graph: Any) -> Any:
    if hasattr(graph, "add_node") and hasattr(graph, "compile"):
        return graph.compile()
    if not (hasattr(graph, "_blueprint") or (is_langgraph(graph) and hasattr(graph, "builder"))):
        raise TypeError(
            f"Cannot debug {preview(graph)}. Give a StateGraph of lgkit or LangGraph, compiled or "
            "not."
        )
    return graph


def is_langgraph(thing: Any) -> bool:
    return any(kind.__module__.startswith("langgraph.") for kind in type(thing).__mro__)


def thread_id_in(config: Mapping[str, Any]) -> str | None:
    given = {**config, **(config.get("configurable") or {})}.get("thread_id")
    return None if given is None else str(given)


class Session:
    def __init__(
        self,
        graph: Any,
        saver: Any,
        config: Mapping[str, Any],
        context: Any,
        *,
        reload: bool,
        reuse_calls: bool,
    ) -> None:
        """With no graph, the thread in `saver` can be browsed. With no saver, one is made."""
        self.listeners = Listeners()
        self.turns = MoveLock(self.listeners)
        self.book = MessagePool(reuse=reuse_calls)
        self.breakpoints: dict[tuple[str, ...], tuple[Breakpoint, ...]] = {}
        """By breadcrumb."""
        self.flight: StepWatcher | None = None
        self.announced: list[str] = []
        self.runtime: Backend | None = None
        self._own_head: str | None = None
        self._config, self._context = config, context
        thread_id = thread_id_in(config) or str(uuid4())
        copied = saver is not None and bool(saver._read_note(thread_id, LANGGRAPH_NOTE))
        self.reader = _reader(graph, saver, thread_id, copied=copied)
        self.native = not is_langgraph(self.reader.saver)
        self.code = Code(reload=reload and self.native, announce=self.announced.append)
        self.made_by_langgraph = copied or not self.native
        holder = self.reader.saver if self.native else saver or InMemorySaver()
        self.notes = Notes(holder, thread_id, self.book)
        self.levels: tuple[GraphCursor, ...] = (GraphCursor(self.reader, None),)
        if graph is not None:
            self.use(graph)

    @property
    def root(self) -> GraphCursor:
        return self.levels[0]

    @property
    def level(self) -> GraphCursor:
        """The level that is shown."""
        return self.levels[-1]

    def use(self, graph: Any) -> None:
        if is_langgraph(graph) != self.made_by_langgraph:
            ours = "LangGraph" if self.made_by_langgraph else "lgkit"
            raise TypeError(
                f"This history was made by {ours}, so only a graph built with {ours} can carry on "
                "from it. To change over, start again with lgkit.debug(graph, input)."
            )
        if self.native and self.made_by_langgraph:
            raise TypeError(
                "To run a saved LangGraph history, open it with lgkit.load(path, graph)."
            )
        if self.native:
            from lgkit.debugger._backends.native import NativeBackend

            runtime: Backend = NativeBackend(self.reader, self._config, self._context, self.code)
        else:
            from lgkit.debugger._backends.langgraph import LangGraphBackend

            runtime = LangGraphBackend(self.reader, self._config, self._context)
        runtime.use(graph)
        self.runtime, self.root.shape = runtime, runtime.shape
        self.code.replacements.clear()

    def open(self) -> bool:
        """Read what the thread holds, and go to its head. Tell whether it holds anything."""
        root = self.root
        newest = absorb(root.tree, self.reader.frames(), root=True)
        if newest is None:
            return False
        root.cursor = tip_of(newest)
        self.notes.restore(root)
        if isinstance(self.reader, NativeReader) and self.runtime is None:
            self.reader.key_order = self.notes.keys
        root.saved_diagram = self.notes.diagram(())
        for entry in root.tree.entries:
            if entry.kind == "edit" and not entry.edited:
                entry.edited = root.changed_keys(entry)
        return True

    def find(self, ref: Any) -> Cursor:
        """A config may name a checkpoint that was made through the graph's own methods."""
        level = self.level
        try:
            return level.find(ref)
        except ValueError:
            if not isinstance(ref, dict) or level.namespace:
                raise
        with self.turns.take():
            absorb(level.tree, self.reader.frames(), root=True)
        return level.find(ref)

    @contextmanager
    def caught_up(self) -> Iterator[None]:
        """First take in what others have added to the thread, so that nothing is built over it."""
        if self.runtime is not None and not self.level.namespace:
            head = self.reader.head("")
            if head != self._own_head and head not in self.root.tree.by_id:
                self._catch_up()
        try:
            yield
        finally:
            # A move that failed may have left a checkpoint that takes no number.
            with suppress(Exception):
                self._own_head = self.reader.head("")

    def _catch_up(self) -> None:
        tree = self.root.tree
        known = len(tree.entries)
        absorb(tree, self.reader.frames(), root=True)
        if len(tree.entries) > known:
            self.remark(f"The thread went on outside the debugger, to #{len(tree.entries) - 1}.")
            self.listeners.tell(CHANGED)

    def require_runtime(self) -> Backend:
        if self.runtime is None:
            raise RuntimeError(
                "This history was loaded without its graph, so it can only be browsed. "
                "To run or edit it, open it with lgkit.load(path, graph)."
            )
        return self.runtime

    def new_flight(self, log: Log) -> StepWatcher:
        return StepWatcher(log, self.book, self.turns, self.listeners)

    def abandon_flight(self) -> None:
        flight, self.flight = self.flight, None
        if flight is not None:
            flight.abandon()

    def remark(self, text: str) -> None:
        self.turns.last.remark(text)

    def announce_swaps(self) -> None:
        """Printed, since the move's own line is seen only when it ends a cell."""
        turn = self.turns.last
        while self.announced:
            turn.swaps.append(self.announced.pop(0))
            if not turn.background:
                print(turn.swaps[-1])

    def write_shape(self) -> None:
        if self.runtime is not None:
            self.notes.write_diagram((), self.runtime.shape.diagram)
            self.notes.write_keys(list(self.runtime.shape.reducers))

    def move_to(self, level: GraphCursor, cursor: Cursor) -> None:
        level.cursor = cursor
        self.listeners.tell(CHANGED)

    def settle(self, level: GraphCursor, branch: Branch, entry: TreeNode | None = None) -> None:
        """Add an entry, a new branch or both to the tree, and move there."""
        if entry is not None:
            level.tree.add(branch, entry)
        if level.tree.branches.get(branch.name) is not branch and (old := level.tree.adopt(branch)):
            self.remark(f"The earlier {branch.name!r} is now {old.name!r}.")
        level.cursor = tip_of(branch)
        if not level.namespace:
            self.notes.write_branches(level.tree)
            if entry is not None:
                self.notes.write_entry(entry)
        self.listeners.tell(CHANGED)


def _reader(graph: Any, saver: Any, thread_id: str, *, copied: bool) -> ThreadReader:
    if copied and is_langgraph(graph):
        from lgkit.debugger._backends.langgraph_files import imported

        saver = imported(saver, thread_id)
    elif saver is None and not isinstance(graph.checkpointer, bool):
        saver = graph.checkpointer
    if is_langgraph(graph if saver is None else saver):
        from langgraph.checkpoint.memory import InMemorySaver as LangGraphSaver

        from lgkit.debugger._backends.langgraph_reader import LangGraphReader

        return LangGraphReader(LangGraphSaver() if saver is None else saver, thread_id)

    return NativeReader(InMemorySaver() if saver is None else saver, thread_id)
