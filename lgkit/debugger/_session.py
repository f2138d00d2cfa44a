"""Everything that one debugger holds.

The session owns the backend, the levels, the breakpoints and the step that is running. The
functions in `_moves` decide what a move does, and call the methods here to make it so. The session
does not know which runtime it has, nor what is showing it.

What always holds:

- Only the session moves a cursor, or adds or removes a level.
- `levels` starts with the root graph's, and each later one is a subgraph that the one before
  called. The tuple is replaced as a whole, so any thread can read it.
- An entry is added to a tree only after its checkpoint is stored.
- Whoever changes a tree or a cursor holds `lock`. Breakpoints can be set without it, so that they
  can be set during a run.
"""

import copy
import os
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any

from lgkit._introspect import is_graph
from lgkit._text import suggest
from lgkit.constants import START
from lgkit.debugger._backends import saving
from lgkit.debugger._backends.base import Backend
from lgkit.debugger._backends.given import Given
from lgkit.debugger._backends.head import HeadGuard, warn_the_user
from lgkit.debugger._backends.opening import open_backend
from lgkit.debugger._backends.stored import (
    BRANCH_KEY,
    Child,
    answered_inside,
    attempt_at,
    checkpoints_of,
    extend_tree,
    is_call_at,
    thread_id_in,
)
from lgkit.debugger._backends.variants import Variant
from lgkit.debugger._breakpoints import Breakpoints
from lgkit.debugger._callees import graphs_within, maker_of
from lgkit.debugger._capture.pool import MessagePool
from lgkit.debugger._capture.record import Record, Rules
from lgkit.debugger._capture.tracebacks import cause_with
from lgkit.debugger._capture.watcher import StepWatcher
from lgkit.debugger._concurrency import CHANGED, Listeners, MoveLock, Turn
from lgkit.debugger._cursor import Cursor, GraphCursor, tip_of
from lgkit.debugger._log import Log
from lgkit.debugger._notes import Notes, cursor_in, given_in, notes_for_a_file
from lgkit.debugger._rebuilt import needs_rebuilding, rebuilt
from lgkit.debugger._shape import Shape
from lgkit.debugger._span import Span, hash_of
from lgkit.debugger._tool_names import doubts_about, tools_in
from lgkit.debugger._tree import Branch, TreeNode


class Session:
    """One debugger's state.

    Attributes:
        backend: Runs and edits the thread.
        reader: The backend's reader of the thread.
        code: The backend's account of which function each node runs now.
        notes: Stores what checkpoints do not say.
        head: Says when a move would take a stored thread away from its application.
        levels: The root graph's tree and cursor, then those of each subgraph that has been entered.
        watcher: That of the root's step while it runs or a subgraph is held within it, else None.
        lock: Lets one move through at a time.
        listeners: The views to tell of what happens.
        _given: The config and the context that the user gave, before any fork.
        rules: Which calls are answered from the record, or by a function.
        breakpoints: Where a run stops.
        _pool: The messages of all model calls.
        _swaps: Sentences about new code, to be announced when the move ends.
        _shapes: By breadcrumb, the subgraphs that nodes were seen to call.
        _own_head: The thread's newest checkpoint when the last move ended.
        _unrecorded: The root graph's stored steps whose calls are still to be rebuilt.
    """

    def __init__(
        self,
        graph: Any,
        file: Any,
        config: Mapping[str, Any],
        context: Any,
        *,
        reload: bool,
        rules: Rules,
    ) -> None:
        """`file` is the saver that a file was read into, or None. Only with one may `graph` be."""
        self.listeners = Listeners()
        self.lock = MoveLock(self.listeners)
        self.watcher: StepWatcher | None = None
        self._pool, self.rules = MessagePool(), rules
        self.breakpoints = Breakpoints(self.listeners)
        self._swaps: list[str] = []
        self._shapes: dict[tuple[str, ...], Shape] = {}
        self._own_head: str | None = None
        self._unrecorded: set[TreeNode] = set()
        self._rebuilding = threading.Lock()
        given, thread_id = Given(config, context), thread_id_in(config)
        if file is not None and thread_id is not None:
            given = given.completed_from(given_in(file, thread_id))
        self._given = given
        self.backend = backend = open_backend(
            graph, file, given.config, given.context, reload=reload, announce=self._swaps.append
        )
        self.reader, self.code = backend.reader, backend.code
        rules.hide(backend.variants.secrets)
        self.notes = Notes(backend.note_saver, self.reader.thread_id, self._pool)
        self.head, self._is_copy = HeadGuard(self.reader), file is not None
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

    @property
    def given(self) -> Given:
        return self._given

    @property
    def turn(self) -> Turn:
        """The move under way, or else the one before."""
        return self.lock.last

    # The graph and the thread

    def use(self, graph: Any) -> None:
        """Run this graph from now on, and leave any subgraph."""
        self.backend.use(graph)
        self.root.use(self.backend.shape)
        self._shapes.clear()
        self.abandon_step()
        self.keep_levels(1)

    def require_graph(self) -> Backend:
        """Return the backend, or raise if it has no graph to run."""
        if not self.backend.has_graph:
            raise RuntimeError(
                "This history was loaded without its graph, so it can only be browsed. "
                "To run or edit it, open it with lgkit.load(path, graph)."
            )
        return self.backend

    def secrets(self) -> tuple[str, ...]:
        """Return the secrets of every branch's config and context, and of models that failed."""
        return self.rules.secrets()

    def variant(self, level: GraphCursor, place: Cursor | TreeNode) -> Variant:
        """Return the context and the config of an entry, or of the step from a cursor."""
        if isinstance(place, TreeNode):
            return self.backend.variants.at(level.namespace, place.id)
        step = place.attempt
        return self.backend.variants.at(level.namespace, step.base if step else place.entry.id)

    def open(self) -> bool:
        """Read what the thread holds, and go to its head. Tell whether it holds anything."""
        root = self.root
        newest = self._read_thread()
        if newest is None:
            return False
        root.point_at(tip_of(newest))
        first = self.reader.checkpoint("", root.tree.entries[0].id)
        if not (self._is_copy or BRANCH_KEY in first.metadata):
            self.head.guard(newest)
        self.notes.read()
        self.rules.first_replies.update(self.notes.first_replies)
        if not self.backend.has_graph:
            self.reader.order_keys(self.notes.keys)
        root.restore_diagram(self.notes.diagram(()))
        self._complete(root)
        self._note_unrecorded(0)
        if self._is_copy:
            self._go_to_saved_cursor()
        else:
            note = given_in(self.backend.note_saver, self.reader.thread_id)
            self._given = self._given.completed_from(note)
        tip = self.reader.checkpoint("", newest.tip.id).metadata
        if self.backend.has_graph and BRANCH_KEY not in tip:
            self._given = self._given.compared_with(tip, self.backend.graph)
        if self.backend.has_graph and self._given.warning:
            warn_the_user(self._given.warning)
        return True

    def _complete(self, level: GraphCursor) -> None:
        """Add to a tree that was just read what its checkpoints do not say."""
        namespace = level.namespace
        for branch in level.tree.branches.values():
            base = branch.stands_on
            if branch.attempt is not None or base is None:
                continue
            # A step that was held or abandoned has begun, though no task has left an outcome.
            if self.notes.has_attempt(base) or self.reader.children(namespace, base):
                branch.set_attempt(attempt_at(self.reader.checkpoint(namespace, base)))
                branch.tip.mark_used()
        self.notes.restore(level)
        for attempt in filter(None, (branch.attempt for branch in level.tree.branches.values())):
            if attempt.questions:
                attempt.drop_questions(answered_inside(self.reader, namespace, attempt.base))
        for entry in level.tree.entries:
            if entry.kind == "edit" and not entry.edited:
                entry.note_edited(level.blame.changed_keys(entry))

    def _note_unrecorded(self, first: int) -> None:
        """Note the steps just read that ran without the debugger. An unfinished one may go on."""
        tree = self.root.tree
        self._unrecorded |= set(filter(needs_rebuilding, tree.entries[first:]))
        for attempt in (branch.attempt for branch in tree.branches.values()):
            if attempt and not (self.watcher or attempt.settings) and needs_rebuilding(attempt):
                attempt.log.set_spans(rebuilt(self.reader, attempt))

    def log_of(self, entry: TreeNode) -> Log:
        """Return an entry's log, after rebuilding its calls if it has no record of them."""
        if entry in self._unrecorded:
            with self._rebuilding:
                if entry in self._unrecorded:
                    entry.log.set_spans(rebuilt(self.reader, entry))
                    self._unrecorded.remove(entry)
        return entry.log

    def _go_to_saved_cursor(self) -> None:
        if self.notes.saved_cursor is None:
            return
        self.root.point_at(self.notes.saved_cursor)
        # Without its graph a file is there to be read or exported, which starts from the outside.
        for saved in self.notes.saved_levels if self.backend.has_graph else ():
            entries = self.level.tree.by_id
            call = Child(saved.node, saved.namespace, saved.caller)
            self.look_into(call, entries.get(saved.made or ""), entries.get(saved.leads_to or ""))
            level = self.level
            level.point_at(cursor_in(level.tree, saved.branch, saved.entry) or level.cursor)

    def nothing_to_open(self, thread_id: str | None) -> ValueError:
        """Return the error for a debugger that has neither an input nor a stored thread."""
        if thread_id is None:
            return ValueError(
                "There is nothing to debug. Give an input, as in lgkit.debug(graph, {...}), or a "
                "config with the thread_id of a stored thread."
            )
        threads = self.backend.thread_ids()
        if thread_id in threads:
            return ValueError(
                f"Thread {thread_id!r} has no state to show, since its run ended before the input "
                "was applied. Start again with lgkit.debug(graph, input)."
            )
        hint = f" {suggest(thread_id, threads)}" if threads else ""
        return ValueError(
            f"The graph's checkpointer has no thread {thread_id!r}. "
            f"Give an input to start it.{hint}"
        )

    def _read_thread(self) -> Branch | None:
        newest = extend_tree(self.root.tree, self.reader.checkpoints(), root=True)
        if newest is not None:
            self.head.follow(newest)
        return newest

    def find(self, ref: Any) -> Cursor:
        """Return the place that a ref stands for, in the level that is shown.

        A config may name a checkpoint that the graph's own methods have added to the thread. So
        if it is unknown, the thread is read again.
        """
        level = self.level
        try:
            return level.find(ref)
        except ValueError:
            if not isinstance(ref, dict) or level.namespace:
                raise
        with self.lock.take():
            known = len(level.tree.entries)
            self.reader.refresh()
            self._read_thread()
            self._note_unrecorded(known)
        return level.find(ref)

    @contextmanager
    def caught_up(self) -> Iterator[None]:
        """Surround a move that writes. First take in what others have added to the thread."""
        if self.backend.has_graph and not self.level.namespace:
            self.reader.refresh()
            head = self.reader.head("")
            if head != self._own_head and head not in self.root.tree.by_id:
                self._catch_up()
        try:
            yield
        finally:
            self.backend.end_move()
            # A move that failed may have left a checkpoint that the tree does not know. The next
            # move must not take that for somebody else's work.
            with suppress(Exception):
                self._own_head = self.reader.head("")

    def _catch_up(self) -> None:
        entries = self.root.tree.entries
        known = len(entries)
        self._read_thread()
        self._note_unrecorded(known)
        if len(entries) > known:
            self.remark(f"The thread went on outside the debugger, to #{len(entries) - 1}.")
            self.changed()

    def before_storing(self, branch: Branch) -> None:
        """Warn, once, if what is about to be stored on `branch` displaces an application's work."""
        # A click has no line to warn at, and the panel has asked already.
        self.head.check(branch, self.remark if self.turn.background else None)

    def keep_shape(self) -> None:
        """Store the graph's picture and keys with the thread, and what the user gave it."""
        if not self.code.is_fixed:  # Then `for_a_file` stores them, for the few that are opened.
            self._write_shape()
        self.notes.write_given(self._given)

    def _write_shape(self) -> None:
        if self.backend.has_graph:
            self.notes.write_diagram((), self.backend.shape.diagram)
            self.notes.write_keys(list(self.backend.shape.reducers))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the thread to a file, with all that is needed to browse it without the graph."""
        thread = self.for_a_file()
        self.turn.interruptibly(lambda: saving.save(path, [thread]))

    def for_a_file(self) -> saving.Saved:
        """Bring the thread's notes up to date, and return what a file is to hold of it."""
        for level in self.levels:
            self.notes.write_branches(level)
            for branch in level.tree.branches.values():
                if branch.attempt is not None:
                    self.notes.write_attempt(branch.attempt, with_answers=True)
        self._write_shape()
        is_as_loaded = not self.backend.has_graph and self.root.cursor == self.notes.saved_cursor
        unopened = self.notes.saved_levels if is_as_loaded else ()
        notes, secrets = notes_for_a_file(self.levels, self._given, unopened), self.secrets()
        return saving.Saved(self.reader, self.reader.thread_id, notes, secrets)

    # The cursor and the levels

    def move_to(self, level: GraphCursor, cursor: Cursor) -> None:
        level.point_at(cursor)
        self.changed()

    def record(self, level: GraphCursor, branch: Branch, entry: TreeNode | None = None) -> None:
        """Add an entry, a new branch or both to the tree, store their notes, and move there."""
        if entry is not None:
            level.tree.add(branch, entry)
        if level.tree.branches.get(branch.name) is not branch and (old := level.tree.adopt(branch)):
            self.remark(f"The earlier {branch.name!r} is now {old.name!r}.")
        level.point_at(tip_of(branch))
        self.notes.write_branches(level)
        if entry is not None:
            self.notes.write_entry(entry)
        self.changed()

    def enter(self, level: GraphCursor, call: Child, log: Log | None) -> None:
        """Read a call of a subgraph into `level`, which is new, and show it.

        A running call is shown at its newest checkpoint, and a recorded one at its first. `log`
        is that of the calling step, from which each step of the subgraph takes its own part.
        """
        newest = extend_tree(level.tree, checkpoints_of(self.reader, call), root=False)
        if newest is None:
            raise ValueError(f"No step of {call.node!r} was recorded.")
        level.show(call)
        level.take_name_from(log := log or Log())
        tasks = [task for entry in level.tree.entries for task in entry.tasks]
        tasks += newest.attempt.tasks if newest.attempt else ()
        log = log.within({task.id for task in tasks})  # Once, since the step may be far larger.
        for entry in level.tree.entries:
            entry.take_log_from(log)
            entry.assume_code(self._code_of(level, entry.nodes, log))
        if attempt := newest.attempt:
            own = attempt.log
            if level.recorded:  # The step at which it failed, though its caller went on.
                seen = log.within({task.id for task in attempt.tasks})
                own = replace(own, spans=seen.spans, prints=seen.prints)
            attempt.restore(0.0, self._code_of(level, attempt.due(), log), own)
        self._complete(level)
        level.point_at(Cursor(newest, newest.line[0] if level.recorded else newest.tip))
        self.levels = (*self.levels, level)
        self.changed()

    def _code_of(self, level: GraphCursor, nodes: tuple[str, ...], log: Log) -> dict[str, str]:
        """Return the fingerprints with which a subgraph's nodes ran, or else their present ones."""
        if (shape := level.shape) is None:
            return {}
        places = {node: (*level.breadcrumb, node) for node in nodes}
        return {
            node: log.inner_code.get(place) or self.code.fingerprint(shape, place)
            for node, place in places.items()
        }

    def look_into(
        self, call: Child, made: TreeNode | None, leads_to: TreeNode | None = None
    ) -> None:
        """Enter a stored call: one of the step that made an entry, or of the unfinished step."""
        parent, outer = self.level, self.root.cursor.attempt
        breadcrumb = (*parent.breadcrumb, call.node)
        # While the root's step is unfinished, its log holds the records of every level.
        log = self.log_of(made) if made else outer.log if outer else Log()
        span = _span_of(call, [log])
        level = GraphCursor(
            self.reader,
            self.shape_of(call, span),
            call.namespace,
            breadcrumb,
            made=made,
            leads_to=leads_to,
            saved_diagram=self.notes.diagram(breadcrumb),
        )
        self.enter(level, call, log)
        if (inner := level.cursor.branch.attempt) and inner.failed:
            # The saver has only a repr. The trace has the headline, and the caller the exception.
            said = str(span.result) if span and span.status == "failed" else inner.headline
            raised = outer.error if outer and not made else None
            inner.identify_failure(cause_with(said, raised, self.secrets()), said)

    def shape_of(self, call: Child, span: Span | None = None) -> Shape | None:
        """Return the graph that a node of the level that is shown has called, if it is known.

        Given the call's `span`, it does not search every step for that.
        """
        parent = self.level
        if seen := self.backend.seen_in(call.namespace):
            return seen
        wiring = parent.shape.wiring.get(call.node) if parent.shape else None
        if wiring and parent.shape and is_graph(wiring.action):
            return parent.shape.subgraphs.get(call.node)
        span = span or _span_of(call, self._logs())
        name = span.name if span else None
        steps, last = (
            self.reader.checkpoints(call),
            self._shapes.get((*parent.breadcrumb, call.node)),
        )
        graph = maker_of(steps, name, graphs_within(wiring.action) if wiring else ())
        # A node that builds its graph as it runs is taken to build the same one each time.
        graph = graph or maker_of(steps, name, [last.graph] if last else ())
        return graph and self.backend.child_shape(graph)

    def revive(self, level: GraphCursor, caller: str) -> None:
        """Note that a subgraph's call is now part of the unfinished step that runs from `caller`.

        That step's log has nothing of what came before, so each entry gets a note of its own.
        """
        if level.recorded:
            for entry in level.tree.entries:
                self.notes.write_entry(entry)
        level.revive(caller)
        self.notes.write_branches(level)

    def keep_levels(self, count: int) -> None:
        """Leave every subgraph below the first `count` levels."""
        self.levels = self.levels[:count]

    def restore_levels(self, levels: tuple[GraphCursor, ...], cursors: Sequence[Cursor]) -> None:
        """Show what was shown before a move that has failed."""
        self.levels = levels
        for level, cursor in zip(levels, cursors, strict=True):
            self.move_to(level, cursor)

    def spare_root(self) -> GraphCursor:
        """Return a second cursor on the root's tree, which can move without being shown."""
        return copy.copy(self.root)

    def aside(self) -> "Session":
        """Return a twin for reading, whose cursors can move and enter subgraphs unseen."""
        twin = copy.copy(self)
        twin.levels, twin.listeners = tuple(map(copy.copy, self.levels)), Listeners()
        twin.breakpoints = Breakpoints(twin.listeners)  # Nothing runs there.
        return twin

    # The step that is running

    def tasks_left(self, cursors: Sequence[Cursor] = ()) -> set[str]:
        """Return the tasks of the entered subgraphs that are not on their cursors' branches."""
        left: set[str] = set()
        for level, cursor in zip(self.levels[1:], cursors[1:] or repeat(None), strict=False):
            everywhere = {task for each in level.tree.branches.values() for task in each.task_ids()}
            left |= everywhere - set((cursor or level.cursor).branch.task_ids())
        return left

    def check_tools(self, names: Collection[str]) -> None:
        """Raise or warn for the name of a tool that the graph does not seem to have."""
        if names and self.backend.has_graph:
            spans = (span for log in self._logs() for _, span in log.spans)
            called = (span.name for span in spans if span.kind == "tool" and span.status == "done")
            for doubt in doubts_about(names, [self.backend.graph], called):
                warn_the_user(doubt)

    def known_tools(self) -> list[str]:
        """Return the names of the tools that the graph is seen to have."""
        return tools_in(self.backend.graph) if self.backend.has_graph else []

    def _logs(self) -> list[Log]:
        tree = self.root.tree
        begun = [branch.attempt for branch in tree.branches.values() if branch.attempt]
        return [*map(self.log_of, tree.entries[:])] + [attempt.log for attempt in begun]

    def new_watcher(
        self, log: Log, after: TreeNode | None, base: str = "", *, may_be_held: bool = False
    ) -> StepWatcher:
        """Return the watcher for what runs after a root entry. `base` is that of a step."""

        def before() -> list[Log]:
            return [entry.log for entry in (after.lineage() if after else ())]

        has_repeats = self.rules.reuse or len(self.root.tree.branches) > 1 or len(self.levels) > 1

        def everywhere() -> list[Log]:
            return [*self.rules.elsewhere, *(self._logs() if has_repeats else ())]

        given = partial(self._hashed_settings, base or (after.id if after else None))
        record = Record(self.rules, log, before, everywhere, given)
        # A step that is held outlives this move, and the next move may block the event loop. So
        # such a step never runs on that loop.
        loop = None if may_be_held else self.turn.loop
        return StepWatcher(log, self._pool, record, self.lock, self.listeners, loop)

    def _hashed_settings(self, checkpoint_id: str | None) -> dict[str, str]:
        """A secret or a client counts only if a fork has set it, and is then known by that fork."""
        variants = self.backend.variants
        variant = variants.at("", checkpoint_id)
        return {
            f"{each.section}.{each.name}": (
                hash_of(value) if not each.hidden else variant.key if each.changed else ""
            )
            for each, value in variants.settings(variant, self.backend.graph)
        }

    def begin_step(self, watcher: StepWatcher) -> None:
        self.watcher = watcher
        self.changed()

    def end_step(self) -> None:
        """Let go of the root's step, and note the code of the subgraphs that it called."""
        watcher, self.watcher = self.watcher, None
        if watcher is None:
            return
        for breadcrumb, graph in list(watcher.children.items()):
            shape = self._shapes[breadcrumb] = self.backend.child_shape(graph)
            for node in shape.wiring.keys() - {START}:
                place = (*breadcrumb, node)
                watcher.log.note_inner_code(place, self.code.fingerprint(shape, place))

    def abandon_step(self) -> None:
        """Give up the step that is running or held, if there is one."""
        watcher, self.watcher = self.watcher, None
        if watcher is not None:
            watcher.abandon()

    def close(self) -> None:
        """Let go of every thread that a step, or a run that is held between steps, has."""
        self.abandon_step()
        self.backend.release()

    # Telling the user

    def changed(self) -> None:
        """Tell the views to read again."""
        self.listeners.tell(CHANGED)

    def remark(self, text: str) -> None:
        """Add a sentence to what the move under way will say."""
        self.turn.remark(text)

    @property
    def has_swaps(self) -> bool:
        """Whether the move under way will announce that a node runs new code."""
        return bool(self._swaps)

    def tell_of_repeats(self, say: Callable[[str], None]) -> None:
        """Say which tools have acted again since this was last called."""
        if repeats := self.rules.repeats:
            names = [name if n == 1 else f"{name} ({n} times)" for name, n in repeats.items()]
            policy = f'tools={{{next(iter(repeats))!r}: "once"}}'
            advice = f" To answer from the record, start the debugger with {policy}."
            has_policy = {"*", *repeats} & self.rules.tools.keys()
            say(
                f"Ran again as on another branch: {', '.join(names)}.{'' if has_policy else advice}"
            )
            repeats.clear()
        for remark in self.rules.remarks:
            say(remark)
        self.rules.remarks.clear()

    def announce_swaps(self) -> None:
        self.tell_of_repeats(self.remark)
        while self._swaps:
            self.turn.announce(self._swaps.pop(0))


def _span_of(call: Child, logs: list[Log]) -> Span | None:
    """Return the latest record in the trace of a call of a subgraph."""
    spans = (span for log in logs for _, span in log.spans[::-1] if span.kind == "agent")
    return next((span for span in spans if is_call_at(call, span.details["namespace"])), None)
