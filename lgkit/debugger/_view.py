"""The debugger's boundary above: all that a panel may use, besides `Debugger`'s public methods.

A `View` reads one checkpoint. A `Remote` makes views, starts a move in the background, subscribes
to events and toggles a breakpoint. `lgkit.widgets` imports no other private module of the debugger,
and nothing here knows of widgets, HTML or JSON.

What always holds:

- Reading takes no lock, never waits for a node and does not need pandas. It is safe on any thread,
  also during a run.
- A view stays on the checkpoint that it was made for. Make a new one after each event.
- What a view returns is shared with the debugger, and must not be changed.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakMethod

from lgkit.debugger import _call
from lgkit.debugger._approvals import Approval, Decision, approvals_in
from lgkit.debugger._backends.stored import is_call_at
from lgkit.debugger._backends.variants import Setting
from lgkit.debugger._breakpoints import Breakpoint
from lgkit.debugger._changes.diff import Change
from lgkit.debugger._changes.paths import ABSENT, Keys, children, find, format_path
from lgkit.debugger._concurrency import Event
from lgkit.debugger._cursor import Cursor, Standing, tip_of
from lgkit.debugger._log import Call, Finding, Log, Output
from lgkit.debugger._moves import aside
from lgkit.debugger._moves.questions import Asked, questions_at
from lgkit.debugger._moves.subgraphs import names_of
from lgkit.debugger._prices import cost_of
from lgkit.debugger._session import Session
from lgkit.debugger._span import CHANGING_PARTS, Span
from lgkit.debugger._trace import TraceRow, no_such_call, row_of, rows_of
from lgkit.debugger._tree import TreeNode, common_ancestor
from lgkit.debugger._why import Why, first_difference
from lgkit.debugger._why_steps import steps_to
from lgkit.draw import Diagram

# With `View` and `Remote` come the types that they return, and the means to follow a path.
__all__ = [
    "ABSENT",
    "Approval",
    "Asked",
    "Call",
    "Change",
    "Decision",
    "Event",
    "Finding",
    "Keys",
    "Output",
    "Past",
    "Ref",
    "Remote",
    "Setting",
    "Span",
    "TraceRow",
    "TreeNode",
    "View",
    "Why",
    "children",
    "cost_of",
    "find",
    "format_path",
]  # fmt: skip

Ref: TypeAlias = int | str | dict[str, Any]
"""Names a checkpoint: its number, the name of the branch whose tip it is, or its config."""

_Logs: TypeAlias = list[tuple[int | None, Log]]
"""Logs, each with the number of its entry, or None for an unfinished step."""


class Past(NamedTuple):
    """What has happened on the way from `#0` to a checkpoint.

    Attributes:
        findings: Those about the wiring, and then those of the steps.
        visits: How many times each node has run.
        edges: The (source, target) pairs that were taken.
    """

    findings: list[Finding]
    visits: Counter[str]
    edges: set[tuple[str, str]]


class View:
    """One checkpoint of the level that is shown: the cursor's, or the one that `at` names.

    Attributes:
        tree_id: Identifies the tree. It changes when a subgraph is entered or left.
        entries: The tree's entries by number. The list may grow while the view is in use.
        entry: The entry of this checkpoint.
        at: Its number.
        branch: The name of the branch that it is seen on.
        branches: The number of each branch's tip, by name.
        status: `running`, `paused`, `interrupted`, `failed` or `done`.
        pausing: Whether it is running, and has been asked to pause.
        holds_up_a_cell: Whether it is running, and a cell cannot end before it does.
        next: The nodes that are still to run from here.
        running: The nodes that are running at this moment.
        interrupts: The questions that wait here.
        error: What the failed step raised.
        failure: That in one line, which is known also where the exception is gone.
        breadcrumb: The nodes through which this subgraph was entered. Empty in the root graph.
        agents: For each of those, the name of the agent that it called, if that is known.
        notice: What the last move had to say.
        breakpoints: The nodes that a breakpoint names.
        plain_breakpoints: Those whose breakpoint has no condition.
        conditions: In words, each breakpoint that names a node and has one, with that node.
        has_graph: Whether the debugger has a graph. A history can be loaded without one.
        can_run: Whether nodes can run here, and not only be replayed.
        reloads: Whether a redefined function is picked up.
        fork_warning: What to tell the user before a fork is edited or run, since that would take
            the place of an application's own thread. Empty if it would not, or once it was said.
    """

    def __init__(
        self, session: Session, at: Ref | Cursor | None = None, tips: dict[str, int] | None = None
    ) -> None:
        levels, turn = session.levels, session.turn
        self._backend, self._root, self._level = session.backend, levels[0], levels[-1]
        self._session, level = session, self._level
        place = level.cursor if at is None else at
        self._cursor = cursor = place if isinstance(place, Cursor) else level.find(place)
        self.tree_id, self.entries, self.entry = level.tree.id, level.tree.entries, cursor.entry
        self.at, self.branch = cursor.entry.number, cursor.branch.name
        self.branches = tips or {name: b.tip.number for name, b in level.tree.branches.items()}
        self.status = "running" if turn.running and at is None else cursor.status
        self.pausing = self.status == "running" and turn.paused
        self.holds_up_a_cell = self.status == "running" and turn.holds_up_a_cell
        self.next = cursor.next
        self.interrupts = tuple(question.interrupt for question in cursor.questions)
        self.error = cursor.attempt.error if cursor.attempt else None
        self.failure = cursor.attempt.headline if cursor.attempt else ""
        self.breadcrumb, self.agents = level.breadcrumb, [each.agent for each in levels[1:]]
        self.notice = " ".join([*turn.swaps, *turn.remarks]) if at is None else ""
        points = session.breakpoints.of(level)
        self.breakpoints = frozenset(p.node for p in points if p.node is not None)
        self.plain_breakpoints = {node for node in self.breakpoints if Breakpoint(node) in points}
        self.conditions = [(p.node, str(p)) for p in points if p.node and p != Breakpoint(p.node)]
        self.has_graph = session.backend.has_graph
        self.can_run = self.has_graph and level.shape is not None
        self.reloads = session.code.reloads
        self.fork_warning = session.head.warning
        watcher, depth = session.watcher, len(level.breadcrumb)
        addresses = list(watcher.running) if watcher and self.status == "running" else []
        self.running = tuple(
            address[depth][0]
            for address in addresses
            if len(address) == depth + 1
            and tuple(node for node, _ in address[:depth]) == level.breadcrumb
        )

    def beside(self, at: Ref) -> "View":
        """Return a view of another checkpoint. It is quick however many branches there are."""
        return View(self._session, at, self.branches)

    def before(self, entry: TreeNode) -> "View":
        """Return a view of the checkpoint before an entry, on a branch that goes on to it."""
        return View(self._session, Cursor(entry.lane, entry.previous or entry), self.branches)

    @property
    def subgraph(self) -> Hashable:
        """Identifies the call of a subgraph that is shown, however it was entered."""
        return self._level.call

    @property
    def leads_to(self) -> int | None:
        """Where the outer graph's cursor goes when this subgraph is left, if it is to move."""
        return self._level.leads_to.number if self._level.leads_to else None

    def shows(self, agent: Span) -> bool:
        """Tell whether these are the steps of an agent that the outer graph's step called."""
        return is_call_at(self._level.call, agent.details.get("namespace", ""))

    @cached_property
    def approvals(self) -> list[Approval]:
        """The tool calls that the questions here ask about. Other questions have none."""
        asked = [question.interrupt for question in self._cursor.answerable]
        spans = self._level.recent_spans(self._cursor, self._root) if asked else []
        return approvals_in(asked, spans)

    @cached_property
    def questions(self) -> list[Asked]:
        """All that can be answered here: what waits, and what a node asked before it failed."""
        return questions_at(self._session, self._level, self._cursor)

    @cached_property
    def standing(self) -> Standing:
        """Which nodes of the step from here have failed, ask or have finished."""
        return self._cursor.standing

    @cached_property
    def entrances(self) -> list[str]:
        """The subgraphs that can be entered, as `step_into` or else `browse` takes their names."""
        level, following = self._level, self._cursor.following
        calls = level.recorded_calls(following if self.can_step_into else self.entry)
        if following or not self.can_step_into:
            return names_of(call.node for call in calls)
        begun = [call.node for call in level.unfinished_calls()]
        known = level.shape.subgraphs if level.shape and not level.recorded else ()
        return list(dict.fromkeys([*begun, *(node for node in self.next if node in known)]))

    @cached_property
    def can_step_into(self) -> bool:
        """Whether a subgraph is known to be next. `step_into` also finds those that are not."""
        shape, following = self._level.shape, self._cursor.following
        if following is not None:
            return bool(self._level.recorded_calls(following))
        if self._level.unfinished_calls():
            return True
        if shape is None or self._level.recorded:
            return False
        return any(node in shape.subgraphs for node in self.next)

    @cached_property
    def recorded_children(self) -> tuple[str, ...]:
        """The nodes whose subgraphs ran in the step that led here, and can be browsed."""
        return tuple(dict.fromkeys(call.node for call in self._level.recorded_calls(self.entry)))

    def tip_status(self, branch: str) -> str:
        return tip_of(self._level.tree.branches[branch]).status

    def tip_nodes(self, branch: str) -> tuple[str, ...]:
        """Return the nodes that a branch's status is about: those that failed, ask or are due."""
        tip = tip_of(self._level.tree.branches[branch])
        standing = tip.standing
        return standing.failed or standing.asking or tip.next

    def tools_asked(self, place: TreeNode | str) -> list[str]:
        """Return the tools that an entry's step asked approval for, or that a branch waits for."""
        branches = self._level.tree.branches
        asked = tip_of(branches[place]).questions if isinstance(place, str) else place.asked
        return [each.tool for each in approvals_in(question.interrupt for question in asked)]

    def diagram(self) -> Diagram:
        return self._level.diagram()

    def values(self) -> Any:
        """Return the state itself, which must not be changed."""
        return self._level.values(self.entry)

    def settings(self) -> list[Setting]:
        """Return the fields of the context and of `configurable` that a step from here gets."""
        backend, variant = self._backend, self._session.variant(self._level, self._cursor)
        graph = backend.graph if backend.has_graph else None
        return [setting for setting, _ in backend.variants.settings(variant, graph)]

    def changes(self) -> list[Change]:
        """Return what the step, edit or input that led here changed."""
        return self._level.blame.changes(self.entry)

    def changed_keys(self, entry: TreeNode) -> tuple[Any, ...]:
        """Return the state keys that any entry changed."""
        return self._level.blame.changed_keys(entry)

    def updates(self, entry: TreeNode) -> list[Any]:
        """Return what the tasks of any entry's step wrote, also to keys that are not kept."""
        return self._level.blame.updates(entry)

    def origin(self, keys: Keys) -> tuple[TreeNode, Keys]:
        """Return the entry that wrote the value at a path, and its path there. It may take long."""
        return self._level.blame.origin(self.entry, keys)

    def declared_class(self, key: Any) -> type | None:
        """Return the class that a state key is declared with, if that is one class."""
        return self._level.shape.classes.get(key) if self._level.shape else None

    def unset_keys(self) -> list[str]:
        """Return the declared keys that have no value here, and could be given one."""
        shape, unwritten = self._level.shape, self._level.unwritten(self.entry)
        return [k for k in unwritten if shape and shape.is_plain(k) and k not in shape.untracked]

    def has_reducer(self, key: str) -> bool:
        """Tell whether a write to a key is combined with its value, and does not replace it."""
        return bool(self._level.shape and self._level.shape.reducers.get(key))

    def compare(self, a: Ref, b: Ref) -> tuple[list[Change], int | None]:
        """Return what differs between two checkpoints, and the last one on the way to both."""
        return self._level.blame.compare(self._level.find(a).entry, self._level.find(b).entry)

    def why(self, a: Ref, b: "Ref | View") -> Why:
        """Return where two branches first part. A view stands for the whole of its branch."""
        theirs, ref = (b, b.branch) if isinstance(b, View) else (self, b)
        one, other = self._level.find(a), theirs._level.find(ref)
        shared = common_ancestor(one.entry, other.entry)
        runs = (
            steps_to(view._backend, view._level, end, view._unfinished(end), shared)
            for view, end in ((self, one), (theirs, other))
        )
        labels = [
            end.branch.name if given == end.branch.name else f"#{end.entry.number}"
            for given, end in ((a, one), (ref, other))
        ]
        return Why(first_difference(*runs), (labels[0], labels[1] if theirs is self else "other"))

    def output(self) -> list[Output]:
        """Return what the step that led here printed, and then what an unfinished one has."""
        pending = self._unfinished(self._cursor).outputs(pending=True)
        return self.entry.log.outputs(pending=False) + pending

    def calls(self) -> list[Call]:
        """Return the calls of every branch."""
        return _calls_in(self._all_logs())

    def trace(self) -> list[TraceRow]:
        """Return all that was called from `#0` to here, and in a step that is unfinished here."""
        finished = [row for entry in self.entry.lineage() for row in self.trace_of(entry)]
        return finished + self.trace_of(None)

    def trace_of(self, entry: TreeNode | None) -> list[TraceRow]:
        """Return the calls of the step that made an entry, or with None of the unfinished one."""
        return rows_of(entry, self._session.log_of(entry) if entry else self._begun(self._cursor))

    def unfinished_progress(self) -> object:
        """Return a value that stays equal for as long as the unfinished step's calls do."""
        spans = [span for _, span in self._begun(self._cursor).spans[:]]
        return spans, [[*map(attrgetter(part), spans)] for part in CHANGING_PARTS]

    def row(self, id: object) -> TraceRow:
        """Return a call of this branch or else of any, or raise an error that names the ids."""
        log_of, tips = self._session.log_of, map(tip_of, self._level.tree.branches.values())
        steps = chain(
            ((entry, log_of(entry)) for entry in self.entry.lineage()),
            ((None, self._begun(cursor)) for cursor in [self._cursor]),
            ((entry, log_of(entry)) for entry in self.entries[:]),
            ((None, self._begun(tip)) for tip in tips),
        )
        for entry, log in steps if isinstance(id, str) else ():
            if found := row_of(entry, log, str(id).strip()):
                return found
        raise no_such_call(id, self.trace())

    def findings(self) -> list[Finding]:
        """Return the findings about the wiring, and those of every branch."""
        return self._wiring_findings() + _findings_in(self._all_logs())

    def past(self, before: Past | None = None) -> Past:
        """Return what happened in the finished steps from `#0` to here.

        Given the past of the parent checkpoint as `before`, it does not walk back to `#0`.
        """
        entries = [self.entry] if before else self.entry.lineage()
        start = before or Past(self._wiring_findings(), Counter(), set())
        logs: _Logs = [(entry.number, entry.log) for entry in entries]
        only_adds = before is not None and self.entry.kind != "edit"
        return Past(
            start.findings + _findings_in(logs),
            start.visits + Counter(node for entry in entries for node in entry.nodes),
            start.edges.union(self.entry.edges) if only_adds else self._edges(),
        )

    def with_unfinished(self, past: Past) -> Past:
        """Return `past` with the step that is running, asking or failed here."""
        log = self._unfinished(self._cursor)
        return past._replace(findings=past.findings + log.findings_at(None))

    def _edges(self) -> set[tuple[str, str]]:
        """Return the edges taken on the way here. An edit replaces the choice made before it."""
        line = self.entry.lineage()
        replaced = {e.previous for e in line if e.kind == "edit" and e.as_node is None}
        return {edge for entry in line if entry not in replaced for edge in entry.edges}

    def _wiring_findings(self) -> list[Finding]:
        return list(self._level.shape.findings) if self._level.shape else []

    def _all_logs(self) -> _Logs:
        tips = map(tip_of, self._level.tree.branches.values())
        return [
            *((entry.number, entry.log) for entry in self.entries[:]),
            *((None, self._unfinished(tip)) for tip in tips),
        ]

    def _begun(self, cursor: Cursor) -> Log:
        """Like `_unfinished`, with the last calls of a subgraph that failed in a finished step."""
        attempt, made = cursor.attempt, self._level.made
        if attempt and made:
            return made.log.within({task.id for task in attempt.tasks})
        return self._unfinished(cursor)

    def _unfinished(self, cursor: Cursor) -> Log:
        """Return the log of the attempt at a cursor. A live subgraph's is within the root's."""
        attempt, outer = cursor.attempt, self._root.cursor.attempt
        if attempt is None:
            return Log()
        if not self._level.namespace or self._level.recorded or outer is None:
            return attempt.log
        return outer.log.within({task.id for task in attempt.tasks})


def _calls_in(logs: _Logs) -> list[Call]:
    return [call for at, log in logs if log.spans for call in log.calls_at(at)]


def _findings_in(logs: _Logs) -> list[Finding]:
    return [each for at, log in logs if log.findings for each in log.findings_at(at)]


class Remote:
    """What a panel needs of a debugger besides its public methods. It is `debugger._remote`."""

    def __init__(self, session: Session, decide: Callable[..., object]) -> None:
        """`decide` is a method of the debugger, which this must not keep alive."""
        self._session, self._decide = session, WeakMethod(decide)

    def view(self, at: Ref | None = None) -> View:
        """Return a view of the cursor's checkpoint, or of the one that `at` names."""
        return View(self._session, at)

    def around(self) -> list["Remote"]:
        """Return a remote that only reads for each graph on the breadcrumb, outermost first."""
        return [Remote(twin, self.decide) for twin in aside.around(self._session)]

    def within(self, step: TreeNode | str) -> Iterator[tuple[str | None, "Remote"]]:
        """Yield one, by name, for each subgraph of an entry's step or a branch's unfinished one."""
        for name, twin in aside.within(self._session, step):
            yield name, Remote(twin, self.decide)

    def secrets(self) -> tuple[str, ...]:
        """Return the texts that no page may quote."""
        return self._session.secrets()

    def start(self, move: Callable[[], object]) -> bool:
        """Call `move` on a worker thread. If a move is under way, do nothing and return False."""
        return self._session.lock.start(move)

    def decide(self, decisions: Sequence[Decision]) -> object:
        """Make the move that gives each of the cursor's `View.approvals` its decision, in order."""
        decide = self._decide()
        return decide(lambda _: decisions) if decide else None

    def subscribe(self, listener: Callable[[Event], object]) -> Callable[[], object]:
        """Have `listener` called with each event, on any thread. Call the result to unsubscribe."""
        return self._session.listeners.add(listener)

    def call(self, id: object) -> _call.Call:
        """Return a call of any branch as `Debugger.call` does. Only its `retry` needs pandas."""
        session = self._session
        graph = session.backend.graph if session.backend.has_graph else None
        return _call.Call(self.view().row(id).span, graph, session.secrets())

    def retry(self, id: object, /, **changes: Any) -> Iterator[Span]:
        """Ask a model's call again, with the arguments of `Call.retry`. A bad one raises at once.

        Each item waits for one request, so read them on a thread that can be left behind, and stop
        reading to cancel the rest. A refused request is `failed`, with its error as its `output`.
        It takes no lock, so moves go on meanwhile.
        """
        return _call.replies(self.call(id), changes)

    def toggle_breakpoint(self, node: str) -> None:
        """Set or clear the plain breakpoint before a node. Those with a condition stay."""
        level = self._session.level
        level.require_node(node)
        self._session.breakpoints.toggle(level, Breakpoint(node))
