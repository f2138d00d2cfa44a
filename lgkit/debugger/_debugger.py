"""The debugger's public face. Each method checks its arguments, takes its turn and hands over."""

import os
import weakref
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, Self

from lgkit._text import preview, visible
from lgkit.debugger import _files, _tables
from lgkit.debugger._breakpoints import Breakpoint
from lgkit.debugger._capture import output
from lgkit.debugger._capture.log import Call, Finding
from lgkit.debugger._changes.paths import Keys, format_path, missing, parse_path
from lgkit.debugger._concurrency import CHANGED, Event
from lgkit.debugger._cursor import Cursor, checkpoint_id_in
from lgkit.debugger._move import Move, summary
from lgkit.debugger._moves import fork, step
from lgkit.debugger._moves.step import MOST_STEPS, checked_count
from lgkit.debugger._session import Session, compiled, thread_id_in
from lgkit.debugger._view import View

if TYPE_CHECKING:
    from pandas import DataFrame

Ref = int | str | dict[str, Any]
Predicate = Callable[[Any], object]


class Debugger:
    """A cursor over a graph's checkpoints, with named branches, as in git.

    It starts paused at `#0`, with the input applied. Given a `thread_id` and no input, it opens
    that thread at its head. A *ref* is a checkpoint's number, a branch's name or a config.
    """

    def __init__(
        self,
        graph: Any,
        input: Any = None,
        config: Mapping[str, Any] | None = None,
        *,
        context: Any = None,
        reload: bool = True,
        reuse_calls: bool = False,
    ) -> None:
        if not isinstance(config, Mapping | None):
            raise TypeError(f"A config is a dict, not {preview(config)}.")
        saver = None
        if isinstance(graph, _files.Loaded):
            graph, saver = graph
        if graph is not None or saver is None:
            graph = compiled(graph)
        config = dict(config or {})
        own_thread_id = thread_id_in(getattr(graph, "config", None) or {})
        if own_thread_id and not thread_id_in(config):
            config["thread_id"] = own_thread_id
        self._session = session = Session(
            graph, saver, config, context, reload=reload, reuse_calls=reuse_calls
        )
        weakref.finalize(self, session.abandon_flight)
        opened = thread_id_in(config) is not None and session.open()
        if opened and checkpoint_id_in(config):
            session.root.cursor = session.root.find(config)
        if input is not None:
            with session.turns.take():
                fork.send(session, session.root.cursor if opened else None, input)
        elif not opened:
            raise ValueError(_files.nothing_to_open(session, thread_id_in(config)))

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        graph: Any = None,
        *,
        thread_id: str | None = None,
        config: Mapping[str, Any] | None = None,
        context: Any = None,
        reload: bool = True,
        reuse_calls: bool = False,
    ) -> Self:
        """Open a saved tree, or a thread of a SQLite file. The file is read, and never changed."""
        loaded, config = _files.load(path, graph, thread_id, config)
        debugger = cls(
            loaded, None, config, context=context, reload=reload, reuse_calls=reuse_calls
        )
        session = debugger._session
        session.root.cursor = session.notes.saved_cursor or session.root.cursor
        return debugger

    def __repr__(self) -> str:
        level = self._session.level
        return f"<Debugger: {summary(level.cursor, level.breadcrumb)}>"

    @property
    def at(self) -> int:
        """The cursor's number."""
        return self._session.level.cursor.entry.number

    @property
    def branch(self) -> str:
        return self._session.level.cursor.branch.name

    @property
    def branches(self) -> dict[str, int]:
        """The number of each branch's tip."""
        return self._view().branches

    @property
    def state(self) -> Any:
        """A copy of the values at the cursor."""
        level = self._session.level
        return level.state(level.cursor.entry)

    @property
    def next(self) -> tuple[str, ...]:
        """The nodes that are due to run."""
        return self._session.level.cursor.next

    @property
    def status(self) -> str:
        """`paused`, `running`, `interrupted`, `failed` or `done`."""
        return self._view().status

    @property
    def interrupts(self) -> tuple[Any, ...]:
        """The questions that wait for `resume`."""
        return self._view().interrupts

    @property
    def error(self) -> BaseException | None:
        """What the failed step raised."""
        return self._view().error

    @property
    def config(self) -> dict[str, Any]:
        """The cursor as a config, for the graph's own methods."""
        level = self._session.level
        return level.config(level.cursor.entry)

    @property
    def breakpoints(self) -> list[Breakpoint]:
        return list(self._session.breakpoints.get(self._session.level.breadcrumb, ()))

    def step(self, n: int = 1) -> Move:
        """Take supersteps. Behind a branch's tip this follows the record, unless code is new."""
        session, count = self._session, checked_count("n", n)
        return self._move(lambda: step.steps(session, session.level, count))

    def run(self, until: str | Predicate | None = None, max_steps: int = MOST_STEPS) -> Move:
        """Go on to the end, a question, an error, a breakpoint or `until`, a node or predicate."""
        session, most = self._session, checked_count("max_steps", max_steps, 1)
        if until is not None and not callable(until):
            session.level.require_node(until)
        return self._move(lambda: step.run(session, session.level, until, most))

    def resume(self, value: Any) -> Move:
        """Answer the question, or several with `{id: value}`. Behind a branch's tip this forks."""
        return self._move(lambda: step.resume(self._session, self._session.level, value))

    async def astep(self, n: int = 1) -> Move:
        """`step`, with async nodes on the caller's event loop."""
        return await self._session.turns.on_this_loop(lambda: self.step(n))

    async def arun(self, until: str | Predicate | None = None, max_steps: int = MOST_STEPS) -> Move:
        """`run`, with async nodes on the caller's event loop."""
        return await self._session.turns.on_this_loop(lambda: self.run(until, max_steps))

    async def aresume(self, value: Any) -> Move:
        """`resume`, with async nodes on the caller's event loop."""
        return await self._session.turns.on_this_loop(lambda: self.resume(value))

    def back(self, n: int = 1) -> Move:
        """Move the cursor towards `#0`, on the same branch."""
        session, count = self._session, checked_count("n", n)

        def rewind() -> None:
            branch, entry = session.level.cursor
            if count > entry.depth:
                session.remark("This is the start.")
            session.move_to(session.level, Cursor(branch, branch.line[max(entry.depth - count, 0)]))

        return self._move(rewind, steps=False)

    def goto(self, ref: Ref) -> Move:
        """Move the cursor. It stays on its branch if the checkpoint is on it."""
        session = self._session
        return self._move(lambda: session.move_to(session.level, session.find(ref)), steps=False)

    def fork(
        self,
        at: Ref | None = None,
        update: Any = None,
        *,
        name: str | None = None,
        as_node: str | None = None,
    ) -> Move:
        """Start a branch and move to it. `update` goes through the reducers and the routers."""
        session = self._session
        if isinstance(at, dict) and "configurable" not in at:
            raise TypeError(f"{preview(at)} is not a ref. For an edit, write fork(update=...).")
        return self._move(
            lambda: fork.fork(session, session.level, self._at(at).entry, update, name, as_node),
            forks=True,
        )

    def edit(
        self, path: str | Keys, value: Any, *, at: Ref | None = None, name: str | None = None
    ) -> Move:
        """Fork with `path` set to exactly `value`, whatever the reducer."""
        session, keys = self._session, parse_path(path)
        return self._move(
            lambda: fork.edit(session, session.level, self._at(at).entry, keys, value, name),
            forks=True,
        )

    def send(self, input: Any) -> Move:
        """Start the next turn, paused before its first node. Behind a branch's tip this forks."""
        return self._move(lambda: fork.send(self._outside("send"), self._at(None), input))

    def step_into(self, node: str | None = None) -> Move:
        """Enter the subgraph that is due. `node` chooses among parallel ones."""
        return self._move(lambda: step.step_into(self._session, node))

    def browse(self, node: str | None = None) -> Move:
        """Enter the recorded steps of a subgraph that ran in the step that led to the cursor."""
        return self._move(lambda: step.browse(self._session, node), steps=False)

    def step_out(self) -> Move:
        """Finish the subgraph and its parent's step."""
        return self._move(lambda: step.step_out(self._session))

    def pause(self) -> None:
        """Stop a run that is under way, once its current step has finished."""
        self._session.turns.last.paused = True

    def wait(self, timeout: float | None = None) -> Any:
        """Wait for a move that the panel started. Return its result, or raise what it raised."""
        return self._session.turns.wait(timeout)

    def replace(self, node: str, fn: Callable[..., Any]) -> None:
        """Run `fn` in place of a node's function. The graph itself is not changed."""
        session = self._session
        if not session.native:
            raise NotImplementedError(
                "replace needs lgkit's own runtime. With a LangGraph graph, build it again with "
                "the new function and call use(graph)."
            )
        if not (callable(fn) or hasattr(fn, "invoke")):
            raise TypeError(f"Node {node!r} needs a function, not {preview(fn)}.")
        with session.turns.take():
            session.require_runtime()
            session.level.require_node(node)
            session.code.replacements[(*session.level.breadcrumb, node)] = fn

    def use(self, graph: Any) -> None:
        """Carry on with a rebuilt graph. This leaves any subgraph, and ends earlier `replace`s."""
        session = self._session
        with session.turns.take():
            session.use(compiled(graph))
            session.abandon_flight()
            session.levels = session.levels[:1]
            if session.native:
                session.write_shape()

    def post_mortem(self) -> None:
        """Open IPython's debugger in the frame where the failed node raised."""
        output.post_mortem(self.error, self.status)

    def break_on(
        self, node: str | None = None, *, when: Predicate | None = None, changed: str | None = None
    ) -> Breakpoint:
        """Stop a run before `node`, when `when(state)` becomes true, or after `changed` changed."""
        level = self._session.level
        if node is None and when is None and changed is None:
            raise TypeError("break_on needs a node, when=predicate or changed=path.")
        if when is not None and not callable(when):
            raise TypeError(f"when is a function of the state, not {preview(when)}.")
        if node is not None:
            level.require_node(node)
        if changed is not None:
            keys, declared = parse_path(changed), level.shape and level.shape.keys
            if declared and keys and keys[0] not in declared:
                raise missing(dict.fromkeys(declared), keys[:1])
            changed = format_path(keys)
        point = Breakpoint(node, when, changed)
        self._set_breakpoints([*(p for p in self.breakpoints if p != point), point])
        return point

    def clear_breakpoints(self) -> None:
        self._session.breakpoints.clear()
        self._session.listeners.tell(CHANGED)

    def diff(self, a: Ref | None = None, b: Ref | None = None) -> "DataFrame":
        """What the last step changed, or what differs from `a` to `b`, by default the cursor."""
        level, end = self._session.level, self._at(b).entry
        if a is None:
            return _tables.diff(level.changes(end))
        return _tables.diff(level.changes_between(self._at(a).entry, end))

    def history(self) -> "DataFrame":
        """Every checkpoint of every branch, by number."""
        return _tables.history(self._session.level)

    def blame(self, path: str | Keys | None = None) -> "DataFrame":
        """Every change to `path` from `#0` to the cursor, and who made it."""
        keys = () if path is None else parse_path(path)
        return _tables.blame(self._session.level, self._at(None).entry, keys)

    def compare(self, a: Ref, b: Ref) -> "DataFrame":
        """The paths that differ. `attrs["diverged_at"]` is the last checkpoint that both share."""
        one, other = self._at(a).entry, self._at(b).entry
        labels = [e.number if isinstance(ref, dict) else ref for ref, e in ((a, one), (b, other))]
        return _tables.compare(self._session.level, one, other, labels)

    def sweep(self, updates: Mapping[str, Any], at: Ref | None = None) -> "DataFrame":
        """Fork and run each update, past any breakpoints. The cursor stays where it is."""
        with self._session.turns.take(), self._session.caught_up():
            session, start = self._outside("sweep"), self._at(at).entry
            try:
                return _tables.sweep(session.root, start, step.sweep(session, start, updates))
            finally:
                session.announce_swaps()

    def calls(self) -> "DataFrame":
        """The model and tool calls of every branch."""
        return _tables.table(self._view().calls(), Call._fields)

    def findings(self) -> "DataFrame":
        """Likely slips: those in the graph's wiring, and those seen on any branch."""
        return _tables.table(self._view().findings(), Finding._fields)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole tree to one file, which `lgkit.load` opens."""
        with self._session.turns.take():
            _files.save(self._session, path)

    # The rest is for views, and for the methods above.

    def _view(self, at: Ref | None = None) -> View:
        return View(self._session, at)

    def _subscribe(self, listener: Callable[[Event], object]) -> Callable[[], object]:
        """`listener` is called on any thread. Call the result to unsubscribe."""
        return self._session.listeners.add(listener)

    def _start(self, move: Callable[[], object]) -> bool:
        """Make a move on a worker thread. If one is under way, do nothing and return False."""
        return self._session.turns.start(move)

    def _toggle_breakpoint(self, node: str) -> None:
        others = [point for point in self.breakpoints if point.node != node]
        if len(others) == len(self.breakpoints):
            self.break_on(node)
        else:
            self._set_breakpoints(others)

    def _set_breakpoints(self, points: list[Breakpoint]) -> None:
        self._session.breakpoints[self._session.level.breadcrumb] = tuple(points)
        self._session.listeners.tell(CHANGED)

    def _at(self, ref: Ref | None) -> Cursor:
        return self._session.level.cursor if ref is None else self._session.find(ref)

    def _outside(self, method: str) -> Session:
        if breadcrumb := self._session.level.breadcrumb:
            raise RuntimeError(
                f"{method} works on the outermost graph, and the cursor is inside "
                f"{breadcrumb[-1]!r}. Call step_out() first."
            )
        return self._session

    def _move(self, act: Callable[[], object], *, steps: bool = True, forks: bool = False) -> Move:
        session = self._session
        with session.turns.take() as turn, session.caught_up() if steps else nullcontext():
            starts = {each: (each.cursor.entry, len(each.tree.entries)) for each in session.levels}
            try:
                act()
            except KeyboardInterrupt as interrupt:
                # It then shows where a node was stuck, and not dozens of frames of waiting.
                raise interrupt.with_traceback(output.user_traceback(interrupt)) from None
            finally:
                session.announce_swaps()
            level = session.level
            end = level.cursor.entry
            start, known = starts.get(level, (end, end.number + 1))
            if forks:
                start = (end.previous or end) if end.number >= known else end
            taken = end.lineage()[start.depth + 1 :] if steps else []
            replayed = tuple(node for e in taken if e.number < known for node in e.nodes)
            ran = tuple(node for e in taken if e.number >= known for node in e.nodes)
            said = summary(level.cursor, level.breadcrumb, replayed, ran)
            line = " · ".join([said, *map(visible, turn.remarks)])
            return Move(
                replayed + ran, level.cursor, line, lambda: level.changes_between(start, end)
            )
