"""The debugger's public methods. Start reading here.

`Debugger` has no state of its own apart from its `Session`. Each move checks its arguments and
calls `Debugger._move`, which takes the move lock, hands over to a function in `_moves`, and
describes the outcome as a `Move`. Each table is made by `_tables`. The package's docstring defines
the words.
"""

import os
import weakref
from collections.abc import Callable, Mapping
from contextlib import ExitStack, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from lgkit._text import preview, visible
from lgkit.debugger import _tables
from lgkit.debugger._approvals import Decision, for_all
from lgkit.debugger._backends.opening import Empty, Fixed, Loaded, compiled, read_file
from lgkit.debugger._backends.stored import checkpoint_id_in, thread_id_in
from lgkit.debugger._breakpoints import Breakpoint
from lgkit.debugger._call import Call
from lgkit.debugger._capture import tracebacks
from lgkit.debugger._capture.record import Rules
from lgkit.debugger._changes.paths import Keys, format_path, missing, parse_path
from lgkit.debugger._cursor import Cursor, tip_of
from lgkit.debugger._log import Call as CallRow
from lgkit.debugger._log import Finding
from lgkit.debugger._move import Move, summary
from lgkit.debugger._moves import fork, resume, step, subgraphs
from lgkit.debugger._moves.at_call import fork_at_call
from lgkit.debugger._moves.resume import Choose
from lgkit.debugger._moves.step import MOST_STEPS, checked_count
from lgkit.debugger._session import Session
from lgkit.debugger._tool_names import checked_name, checked_policies
from lgkit.debugger._view import Ref, Remote, View, Why

if TYPE_CHECKING:
    from pandas import DataFrame

Predicate = Callable[[Any], object]
_Result = TypeVar("_Result")
_NOT_GIVEN: Any = ...


class Debugger:
    """A cursor over a graph's checkpoints, with named branches, as in git.

    It starts paused at `#0`, with the input applied. Each finished step, edit or input takes the
    next number, and nothing is ever overwritten. Where a method takes a *ref*, give a checkpoint's
    number, a branch's name or a config. A name stands for that branch's last checkpoint, its *tip*.

    Args:
        graph: A `StateGraph`, compiled or not, or an entrypoint, of lgkit or LangGraph. The history
            goes to its checkpointer, or else is kept in memory.
        input: The state to start from. Leave it out to open a stored thread where it stands.
        config: The config for every step. A `thread_id` opens that thread with all its branches,
            and a `checkpoint_id` puts the cursor there. With no `thread_id`, a new thread is
            started.
        context: The run's context, which nodes read as `runtime.context`.
        reload: Whether to run a node's or router's newest definition, after its cell was run again.
        reuse_calls: Whether a chat model's request that was already made in this history is
            answered from the record.
        tools: By a tool's name, `"once"` to answer it from the record if another branch made the
            same call, or a function to call in its place. `"*"` stands for every other tool.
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
        tools: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(config, Mapping | None):
            raise TypeError(f"A config is a dict, not {preview(config)}.")
        # `lgkit.evaluate` gives whole rules, with names that it has checked against all its graphs.
        given: Any = tools if isinstance(cast(object, tools), Rules) else None
        file = None
        rules = given or Rules(reuse_calls, checked_policies(tools))
        graph, known = graph if isinstance(graph, Fixed) else (graph, None)
        if is_empty := isinstance(graph, Empty):
            graph = graph.graph
        if isinstance(graph, Loaded):
            graph, file = graph
        if graph is not None or file is None:
            graph = compiled(graph)
        config = dict(config or {})
        own_thread_id = thread_id_in(getattr(graph, "config", None) or {})
        if own_thread_id and not thread_id_in(config):
            config["thread_id"] = own_thread_id
        self._session = session = Session(graph, file, config, context, reload=reload, rules=rules)
        if known is not None:
            session.code.fix(known)
        self._remote = Remote(session, self._decide)
        weakref.finalize(self, session.close)
        opened = thread_id_in(config) is not None and session.open()
        session.check_tools(() if given else rules.tools)
        if opened and checkpoint_id_in(config):
            session.keep_levels(1)
            session.move_to(session.root, session.root.find(config))
        if input is not None:
            with session.lock.take():
                fork.send(session, session.root.cursor if opened else None, input)
        elif not (opened or is_empty):
            raise session.nothing_to_open(thread_id_in(config))

    @classmethod
    def load(
        cls,
        path: Any,
        graph: Any = None,
        *,
        thread_id: str | None = None,
        config: Mapping[str, Any] | None = None,
        context: Any = None,
        reload: bool = True,
        reuse_calls: bool = False,
        tools: Mapping[str, Any] | None = None,
    ) -> Self:
        """Open a copy of a stored thread. The file or saver that it comes from is never changed.

        Args:
            path: A file that `save` wrote, the file of lgkit's or LangGraph's `SqliteSaver`, or any
                saver of either runtime.
            graph: The graph to carry on with. Without one, the history can only be browsed.
            thread_id: The thread to open, if there are several.
            config: The config for every step, on top of what `save` kept. It may give the
                `thread_id` instead, and a `checkpoint_id` puts the cursor there.
            context: The run's context, in place of the one that `save` kept.
            reload: Whether to run a node's or router's newest definition, after its cell was run
                again.
            reuse_calls: Whether a chat model's request that was already made in this history is
                answered from the record.
            tools: By a tool's name, `"once"` to answer it from the record if another branch made
                the same call, or a function to call in its place. `"*"` stands for all others.
        """
        loaded, config = read_file(path, graph, thread_id, config)
        return cls(
            loaded,
            None,
            config,
            context=context,
            reload=reload,
            reuse_calls=reuse_calls,
            tools=tools,
        )

    def __repr__(self) -> str:
        level = self._session.level
        return f"<Debugger: {summary(level.cursor, level.breadcrumb)}>"

    @property
    def at(self) -> int:
        """The cursor's number."""
        return self._session.level.cursor.entry.number

    @property
    def branch(self) -> str:
        """The name of the cursor's branch."""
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
        """The breakpoints of the graph or subgraph that the cursor is in."""
        return list(self._session.breakpoints.of(self._session.level))

    def step(self, n: int = 1) -> Move:
        """Take a superstep: run all the nodes that are due, and apply what they return.

        Behind a branch's tip this follows the record and calls nothing, unless a node's code is
        new: then it forks and runs. After a failure it runs only the tasks that did not finish.

        Args:
            n: How many steps to take. Fewer are taken at the end, a question or an error.
        """
        session, count = self._session, checked_count("n", n)
        return self._move(lambda: step.steps(session, session.level, count))

    def run(self, until: str | Predicate | None = None, max_steps: int = MOST_STEPS) -> Move:
        """Step on to the end, a question, an error, a breakpoint or `until`.

        Args:
            until: A node to stop before, or a function of the state to stop when it is true.
            max_steps: The most steps to take. If they run out, the move names the loop that it is
                in.
        """
        session, most = self._session, checked_count("max_steps", max_steps, 1)
        if until is not None and not callable(until):
            session.level.require_node(until)
        return self._move(lambda: step.run(session, session.level, until, most), breaks=True)

    def resume(self, value: Any) -> Move:
        """Answer the pending question, and finish its step. Behind a branch's tip this forks.

        Args:
            value: What `interrupt()` returns in the node. If several questions are pending, give
                `{id: answer}` with the ids in `interrupts`.
        """
        return self._move(
            lambda: resume.resume(self._session, self._session.level, value), breaks=True
        )

    def approve(self, /, **args: Any) -> Move:
        """Let every tool call that waits for a decision run. Behind a branch's tip this forks.

        It answers LangChain's `HumanInTheLoopMiddleware`, or a `HumanInterrupt`.

        Args:
            args: New values for some arguments, if only one call waits.
        """
        decision = Decision("edit" if args else "approve", args)
        return self._decide(partial(for_all, decision=decision))

    def reject(self, reason: str = "") -> Move:
        """Refuse every tool call that waits for a decision. Behind a branch's tip this forks.

        Args:
            reason: What the model is told.
        """
        return self._decide(partial(for_all, decision=Decision("reject", message=reason)))

    async def astep(self, n: int = 1) -> Move:
        """Like `step`, with async nodes on the caller's event loop.

        Args:
            n: How many steps to take. Fewer are taken at the end, a question or an error.
        """
        return await self._session.lock.on_this_loop(lambda: self.step(n))

    async def arun(self, until: str | Predicate | None = None, max_steps: int = MOST_STEPS) -> Move:
        """Like `run`, with async nodes on the caller's event loop.

        Args:
            until: A node to stop before, or a function of the state to stop when it is true.
            max_steps: The most steps to take. If they run out, the move names the loop that it is
                in.
        """
        return await self._session.lock.on_this_loop(lambda: self.run(until, max_steps))

    async def aresume(self, value: Any) -> Move:
        """Like `resume`, with async nodes on the caller's event loop.

        Args:
            value: What `interrupt()` returns in the node. If several questions are pending, give
                `{id: answer}` with the ids in `interrupts`.
        """
        return await self._session.lock.on_this_loop(lambda: self.resume(value))

    def back(self, n: int = 1) -> Move:
        """Move the cursor towards `#0`, on the same branch. Nothing is run or undone.

        Args:
            n: How many checkpoints to go back. It stops at the first.
        """
        session, count = self._session, checked_count("n", n)

        def rewind() -> None:
            branch, entry = session.level.cursor
            if count > entry.depth:
                session.remark("This is the start.")
            session.move_to(session.level, Cursor(branch, branch.line[max(entry.depth - count, 0)]))

        return self._move(rewind, steps=False)

    def goto(self, ref: Ref) -> Move:
        """Move the cursor. It stays on its branch if the checkpoint is on it.

        Args:
            ref: Where to go: a checkpoint's number, a branch's name or a config.
        """
        session = self._session
        return self._move(lambda: session.move_to(session.level, session.find(ref)), steps=False)

    def fork(
        self,
        at: Ref | None = None,
        update: Any = None,
        *,
        name: str | None = None,
        as_node: str | None = None,
        context: Any = None,
        config: Mapping[str, Any] | None = None,
        call: str | None = None,
        result: Any = _NOT_GIVEN,
    ) -> Move:
        """Start a branch and move to it. No node runs until the next step.

        Args:
            at: Where to start: a checkpoint's number, a branch's name or a config. By default, the
                cursor.
            update: A dict of state keys, applied through the reducers as a node's would be.
                `Overwrite(value)` bypasses a reducer. The routers are then asked again what is due.
            name: The new branch's name, by default `fork-1`, `fork-2` and so on. A branch that has
                the name already becomes `name~1`.
            as_node: Count the update as this node's, so that its edges say what is due.
            context: A dict of the context's fields to change, for this branch and all that go on
                from it. The routers are asked again.
            config: Likewise, a dict of fields of the config's `configurable`.
            call: In place of `at` and an update, the id in `trace` of a model's or a tool's call.
                The branch goes on from the middle of that call's step.
            result: What that call gives on the new branch: a message or text for a model, and any
                value for a tool. An exception is raised in the call's place.
        """
        session = self._session
        if call is not None or result is not _NOT_GIVEN:
            others = (at, update, as_node, context, config)
            if call is None or result is _NOT_GIVEN or any(each is not None for each in others):
                raise TypeError(
                    "To fork at a call, give call=id and result=value, and only a name."
                )
            row = self._view().row(call)
            return self._move(lambda: fork_at_call(session, row, result, name), forks=True)
        if isinstance(at, dict) and "configurable" not in at:
            raise TypeError(f"{preview(at)} is not a ref. For an edit, write fork(update=...).")
        start = partial(fork.fork, context=context, config=config)
        return self._move(
            lambda: start(session, session.level, self._at(at).entry, update, name, as_node),
            forks=True,
        )

    def edit(
        self, path: str | Keys, value: Any, *, at: Ref | None = None, name: str | None = None
    ) -> Move:
        """Fork with one part of the state set to exactly `value`, whatever its reducer.

        Args:
            path: The part, such as `"n"`, `"profile.city"` or `"messages[-1].content"`, or a tuple
                of keys.
            value: Its new value. Where there was a message, text replaces the message's content.
            at: Where to fork: a checkpoint's number, a branch's name or a config. By default, the
                cursor.
            name: The new branch's name, by default `fork-1`, `fork-2` and so on. A branch that has
                the name already becomes `name~1`.
        """
        session, keys = self._session, parse_path(path)
        return self._move(
            lambda: fork.edit(session, session.level, self._at(at).entry, keys, value, name),
            forks=True,
        )

    def send(self, input: Any) -> Move:
        """Start the next turn, paused before its first node. Behind a branch's tip this forks.

        Args:
            input: What `invoke` would be given. It is applied to the state at the cursor.
        """
        return self._move(lambda: fork.send(self._outside("send"), self._at(None), input))

    def step_into(self, node: str | None = None) -> Move:
        """Enter the subgraph that is due. The properties, moves and tables are then the subgraph's.

        Args:
            node: Which to enter, if several are due. By default, the first.
        """
        return self._move(lambda: subgraphs.step_into(self._session, node))

    def browse(self, node: str | None = None, *, call: str | None = None) -> Move:
        """Enter the recorded steps of a subgraph that ran in the step that led to the cursor.

        Args:
            node: Which to enter, if several ran. By default, the first.
            call: In place of `node`, the id of an `agent` row of `trace`, at any step and depth.
        """
        if call is not None:
            if node is not None:
                raise TypeError("browse takes a node or call=id, and not both.")
            session, row = self._session, self._view().row(call)
            return self._move(lambda: subgraphs.browse_call(session, row), steps=False)
        return self._move(lambda: subgraphs.browse(self._session, node), steps=False)

    def step_out(self) -> Move:
        """Leave the subgraph. If it is running, finish it and its parent's step."""
        return self._move(lambda: subgraphs.step_out(self._session), breaks=True)

    def pause(self) -> None:
        """Stop a run that is under way, once its current step has finished."""
        self._session.turn.pause()

    def stop(self) -> None:
        """Abandon the step that is running, at once. Call it from any thread.

        The move under way returns, and the debugger is free for the next. `step` takes the step
        again, but for the tasks that had finished. An async node is cancelled, and a node on the
        main thread is interrupted. Any other runs to its end, and its result is dropped. With
        nothing running, this does nothing.
        """
        self._session.lock.stop()

    def wait(self, timeout: float | None = None) -> Any:
        """Wait for a move that the panel started. Return its result, or raise what it raised.

        With no such move, return None.

        Args:
            timeout: Seconds after which to raise `TimeoutError`, while the move goes on. By
                default, there is no limit.
        """
        return self._session.lock.wait(timeout)

    def replace(self, node: str, fn: Callable[..., Any]) -> None:
        """Run `fn` in place of a node's function. The graph itself is not changed.

        Args:
            node: A node of the graph or subgraph that the cursor is in.
            fn: A function or runnable, as `add_node` takes.
        """
        session = self._session
        if not (callable(fn) or hasattr(fn, "invoke")):
            raise TypeError(f"Node {node!r} needs a function, not {preview(fn)}.")
        with session.lock.take():
            session.require_graph()
            session.level.require_node(node)
            session.code.replace((*session.level.breadcrumb, node), fn)

    def use(self, graph: Any) -> None:
        """Carry on with a rebuilt graph. This leaves any subgraph, and ends earlier `replace`s.

        Args:
            graph: A `StateGraph`, compiled or not, of the runtime that made the history.
        """
        session = self._session
        with session.lock.take():
            inside = session.level.breadcrumb
            session.use(compiled(graph))
            if inside:
                session.turn.announce(f"Left {inside[-1]!r}. The cursor is in the outermost graph.")
            session.keep_shape()

    def post_mortem(self) -> None:
        """Open IPython's debugger in the frame where the failed node raised."""
        tracebacks.post_mortem(self.error, self.status)

    def break_on(
        self,
        node: str | None = None,
        *,
        when: Predicate | None = None,
        changed: str | None = None,
        tool: str | None = None,
    ) -> Breakpoint:
        """Set a breakpoint for `run`, and return it. All that is given must hold for it to stop.

        Args:
            node: Stop before this node. With `changed`, stop after this node has made the change.
            when: A function of the state. Alone, it stops a run when it turns from false to true.
                It is false while a key that it reads has no value.
            changed: Stop after a step that changed this path, such as `"profile.city"`.
            tool: Stop just before this tool is called, at any depth. It takes none of the others.
        """
        level = self._session.level
        if (node is None and when is None and changed is None) == (tool is None):
            raise TypeError(
                "break_on needs a node, when=predicate or changed=path, or only tool=name."
            )
        if tool is not None:
            self._session.check_tools([tool := checked_name(tool)])
        if when is not None and not callable(when):
            raise TypeError(f"when is a function of the state, not {preview(when)}.")
        if node is not None:
            if node not in level.nodes() and node in self._session.known_tools():
                raise ValueError(f"{node!r} is a tool, and no node. Call break_on(tool={node!r}).")
            level.require_node(node)
        if changed is not None:
            keys, declared = parse_path(changed), level.shape and level.shape.keys
            if declared and keys and keys[0] not in declared:
                raise missing(dict.fromkeys(declared), keys[:1])
            changed = format_path(keys)
        point = Breakpoint(node, when, changed, tool)
        self._session.breakpoints.add(level, point)
        return point

    def clear_breakpoints(self) -> None:
        """Remove every breakpoint, those set inside subgraphs included."""
        self._session.breakpoints.clear()

    def diff(self, a: Ref | None = None, b: Ref | None = None) -> "DataFrame":
        """Return what changed, as a DataFrame of `path, change, before, after, node`.

        Args:
            a: Where to compare from: a checkpoint's number, a branch's name or a config. By
                default, the checkpoint before `b`, which gives what one step changed.
            b: Where to compare to. By default, the cursor.
        """
        level, end = self._session.level, self._at(b).entry
        if a is None:
            return _tables.diff(level.blame.changes(end))
        return _tables.diff(level.blame.changes_between(self._at(a).entry, end))

    def history(self) -> "DataFrame":
        """Return every checkpoint of every branch, as a DataFrame indexed by number.

        Its columns are `parent, branch, nodes, changed, next, seconds, tokens`.
        """
        return _tables.history(self._session.level)

    def blame(self, path: str | Keys | None = None) -> "DataFrame":
        """Return every change from `#0` to the cursor, and who made it.

        The DataFrame's columns are `checkpoint, node, path, change, before, after`.

        Args:
            path: The part of the state to follow, such as `"profile.city"`, or a tuple of keys. By
                default, all of it.
        """
        keys = () if path is None else parse_path(path)
        return _tables.blame(self._session.level, self._at(None).entry, keys)

    def compare(self, a: Ref, b: Ref) -> "DataFrame":
        """Return the paths that differ between two checkpoints, with a column for each.

        The ids of messages are ignored. `attrs["diverged_at"]` is the last checkpoint that both
        share.

        Args:
            a: One of them: a checkpoint's number, a branch's name or a config.
            b: The other.
        """
        one, other = self._at(a).entry, self._at(b).entry
        labels = [e.number if isinstance(ref, dict) else ref for ref, e in ((a, one), (b, other))]
        return _tables.compare(self._session.level, one, other, labels)

    def why(self, a: Ref, b: "Ref | Debugger") -> Why:
        """Return the first place where two branches part, with its `cause`, `node` and `diff`.

        It looks inside subgraphs and sub-agents. Ids, usage and times never count, nor does the
        order in which parallel calls came.

        Args:
            a: One of them: a branch's name, or a checkpoint's number or config for the way there.
            b: The other, or another debugger, which stands for the branch that its cursor is on.
        """
        return self._view().why(a, b._view() if isinstance(b, Debugger) else b)

    def sweep(
        self,
        variants: Mapping[str, Any] | None = None,
        at: Ref | None = None,
        *,
        vary: str = "state",
        updates: Mapping[str, Any] | None = None,
    ) -> "DataFrame":
        """Fork and run each variant, past any breakpoints. The cursor stays where it is.

        The DataFrame has a row for each branch, with `status, route, tokens` and the final state.

        Args:
            variants: For each new branch's name, a dict of what to change, as `fork` takes.
            at: Where to fork: a checkpoint's number, a branch's name or a config. By default, the
                cursor.
            vary: What they change: the `"state"`, the `"context"` or the `"config"`.
            updates: The earlier name of `variants`.
        """
        if (variants is None) == (updates is None):
            raise TypeError("A sweep takes {branch name: update}, as its first argument.")
        changes: Any = updates if variants is None else variants
        with self._session.lock.take() as turn, turn.within(self._session.caught_up()):
            session, start = self._outside("sweep"), self._at(at).entry
            session.breakpoints.heed_tools(False)
            tree = session.root.tree
            earlier = set(tree.branches.values())
            ends: list[dict[str, Cursor]] = []

            def report() -> "DataFrame":
                if not ends:  # It was stopped, so the table has the branches that it had begun.
                    begun = {n: tip_of(b) for n, b in tree.branches.items() if b not in earlier}
                    ends.append({name: begun[name] for name in changes if name in begun})
                return _tables.sweep(session.root, start, ends[0])

            return self._make(
                lambda: ends.append(step.sweep(session, start, changes, vary)), report
            )

    def calls(self) -> "DataFrame":
        """Return the model and tool calls of every branch, as a DataFrame.

        Its columns are `checkpoint, node, kind, name, input, output, tokens, seconds, reused`.
        """
        return _tables.table(self._view().calls(), CallRow._fields)

    def trace(self) -> "DataFrame":
        """Return all that was called on the cursor's branch up to the cursor, as a tree.

        The DataFrame's index is each call's id, and a call follows the one that contains it. Its
        columns are `parent, checkpoint, node, kind, name, agent, input, output, status, start,
        seconds, input_tokens, cached_tokens, output_tokens, cost, reused`.
        """
        return _tables.trace(self._view().trace())

    def call(self, id: str) -> Call:
        """Return one call, to read its request or to `retry` it.

        Args:
            id: From the index of `trace`, on any branch.
        """
        return self._remote.call(id)

    def findings(self) -> "DataFrame":
        """Return likely slips: those in the graph's wiring, and those seen on any branch.

        The DataFrame's columns are `kind, checkpoint, node, message`.
        """
        return _tables.table(self._view().findings(), Finding._fields)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write every branch, with its prints and calls, to one file that `lgkit.load` opens.

        Args:
            path: The file. A saved run that is there already is replaced, and nothing else is.
        """
        with self._session.lock.take():
            self._session.save(path)

    def _view(self, at: Ref | None = None) -> View:
        return self._remote.view(at)

    def _decide(self, choose: Choose) -> Move:
        return self._move(lambda: resume.decide(self._session, choose), breaks=True)

    def _at(self, ref: Ref | None) -> Cursor:
        """Return the place that a ref stands for, or with None the cursor."""
        return self._session.level.cursor if ref is None else self._session.find(ref)

    def _outside(self, method: str) -> Session:
        """Return the session, or raise if `method` was called inside a subgraph."""
        if breadcrumb := self._session.level.breadcrumb:
            raise RuntimeError(
                f"{method} works on the outermost graph, and the cursor is inside "
                f"{breadcrumb[-1]!r}. Call step_out() first."
            )
        return self._session

    def _move(
        self,
        act: Callable[[], object],
        *,
        steps: bool = True,
        forks: bool = False,
        breaks: bool = False,
    ) -> Move:
        """Call `act` under the move lock, and describe where it took the cursor.

        Args:
            act: Does the move's work.
            steps: False for a move that only moves the cursor, and so names no nodes.
            forks: True if the move's diff is its edit alone, wherever the cursor was before.
            breaks: True if it stops before a tool that has a breakpoint.
        """
        session = self._session
        writing = session.caught_up() if steps else nullcontext()
        with session.lock.take() as turn, turn.within(writing):
            session.breakpoints.heed_tools(breaks)
            # By level: where its cursor is, and how many entries its tree has.
            starts = {each: (each.cursor.entry, len(each.tree.entries)) for each in session.levels}

            def report() -> Move:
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
                changes = partial(level.blame.changes_between, start, end)
                return Move(replayed + ran, level.cursor, line, changes)

            return self._make(act, report)

    def _make(self, act: Callable[[], object], report: Callable[[], _Result]) -> _Result:
        """Call `act`, which `stop` may cut short, and then `report`. The caller holds the lock."""
        session = self._session
        turn = session.turn

        def announced() -> None:
            ending = ExitStack()
            ending.callback(session.announce_swaps)
            with turn.within(ending):
                act()

        try:
            return turn.make(announced, report)
        except KeyboardInterrupt as interrupt:
            # Show where the user's node was stuck, and not the debugger's frames of waiting.
            raise interrupt.with_traceback(tracebacks.user_traceback(interrupt)) from None
