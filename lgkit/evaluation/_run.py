"""One run of one graph on one example: make it, score it, and open it again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from uuid import uuid4

from lgkit._introspect import fields
from lgkit.debugger import Debugger
from lgkit.debugger._backends.context_fields import with_fields
from lgkit.debugger._backends.opening import Fixed
from lgkit.debugger._backends.saving import Saved
from lgkit.debugger._capture.record import Rules
from lgkit.debugger._capture.tracebacks import headline
from lgkit.debugger._changes.diff import copied
from lgkit.debugger._concurrency import Turn
from lgkit.debugger._log import Log
from lgkit.debugger._prices import cost_of
from lgkit.evaluation._checks import Check, Score
from lgkit.evaluation._examples import Example
from lgkit.evaluation._script import play
from lgkit.evaluation._store import StoreOverlay
from lgkit.widgets import NotebookDebugger


class Setup(NamedTuple):
    """What all the runs of one graph share.

    Attributes:
        name: The graph's name in the report.
        graph: The graph, without its saver and its cache.
        checks: What scores a run.
        tools: The policies, by a tool's name.
        context: The context that an example may change.
        config: The user's config.
        reloads: Whether a debugger on a run picks up redefined functions. It does not if the graph
            held an old one already, since it is then kept to show what the old code does.
        fingerprints: What the runs' debuggers have worked out about the graph's code.
    """

    name: str
    graph: Any
    checks: Sequence[Check]
    tools: Mapping[str, Any]
    context: Any
    config: Mapping[str, Any]
    reloads: bool
    fingerprints: dict[Any, Any]


@dataclass(eq=False)
class Run:
    """A row of the report, and the history behind it.

    Attributes:
        status: `done`, `failed` or `interrupted`.
        scores: By the position of each check that returned. None is called unless the run is done.
        errors: A sentence for each thing that went wrong, apart from a low score.
        tokens: None if a model did not say. Likewise `cost`, in dollars.
        seconds: The time that its steps took, as the panel gives it.
        _debugger: Holds the history, and is never handed out. None if the input was refused.
        _elsewhere: The logs of the runs that share its calls, to which later runs add theirs.
    """

    setup: Setup
    example: Example
    repeat: int
    status: str = "failed"
    route: str = ""
    scores: dict[int, list[Score]] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    tokens: int | None = 0
    cost: float | None = 0.0
    seconds: float = 0.0
    _debugger: Debugger | None = None
    _store: StoreOverlay | None = None
    _elsewhere: Sequence[Log] = ()

    @property
    def faults(self) -> list[str]:
        """Why it does not pass, or nothing if it does."""
        low = (score for each in self.scores.values() for score in each if score.fails)
        return [*self.errors, *map(_described, low)]

    @property
    def has_history(self) -> bool:
        return self._debugger is not None

    def perform(self, stopped: Callable[[], bool], elsewhere: Sequence[Log]) -> None:
        """Run and score it. `elsewhere` has the calls that a tool which acts once has made."""
        setup, self._elsewhere = self.setup, elsewhere
        rules: Any = Rules(tools=setup.tools, elsewhere=tuple(elsewhere))
        try:
            graph, self._store = _with_overlay(setup.graph, setup.graph.store)
            self._debugger = debugger = Debugger(
                Fixed(graph, setup.fingerprints),
                _own(self.example.inputs),
                self._config(str(uuid4())),
                context=self._context(),
                reload=False,
                tools=rules,
            )
            answers = map(copied, self.example.answers)
            # What a move in the background prints goes to its history alone.
            with debugger._session.lock.take(Turn(background=True, stoppable=True)):
                self.status, error = play(debugger, answers, stopped)
        except BaseException as raised:
            error = headline(raised, rules.secrets())
            if self._debugger and self._debugger.status == "interrupted":
                self.status, error = "interrupted", f"An answer was refused. {error}"
        self.errors += [error] if error else []
        if self._debugger and not stopped():
            self._debugger._session.close()
            self._measure(self._debugger)
            if self.status == "done":
                self._score(self._debugger, rules.secrets())

    def stop(self) -> None:
        if debugger := self._debugger:
            debugger.stop()

    def logs(self) -> list[Log]:
        if self._debugger is None:
            return []
        return [step.log for _, step in self._debugger._session.root.cursor.branch.steps()]

    def open(self) -> NotebookDebugger:
        """Return a debugger on a copy of the history, so that the run stays as it was scored."""
        if self._debugger is None:
            raise ValueError(
                f"Example {self.example.name!r} has no history to open, since it failed before "
                f"its first checkpoint: {self.errors[0]}"
            )
        session = self._debugger._session
        reader, earlier = session.for_a_file().reader, session.rules
        own = set(map(id, self.logs()))
        others = tuple(log for log in self._elsewhere if id(log) not in own)
        rules: Any = Rules(tools=earlier.tools, keys={*earlier.keys}, elsewhere=others)
        copy = NotebookDebugger.load(
            reader.saver,
            _with_overlay(self.setup.graph, self._store)[0],
            config=self._config(reader.thread_id),
            context=self._context(),
            reload=self.setup.reloads,
            tools=rules,
        )
        # A history has only the text of an error, and `post_mortem` needs the exception itself.
        failed, copied_step = session.root.cursor.attempt, copy._session.root.cursor.attempt
        if failed and failed.error and copied_step:
            copied_step.note_error(failed.error, failed.headline)
        return copy

    def for_a_file(self) -> Saved:
        assert self._debugger is not None
        return self._debugger._session.for_a_file()

    def _config(self, thread_id: str) -> dict[str, Any]:
        config = self.setup.config
        configurable = {**(config.get("configurable") or {}), "thread_id": thread_id}
        return {**config, "configurable": configurable}

    def _context(self) -> Any:
        shared, own = self.setup.context, self.example.context
        context = with_fields(shared, own) if isinstance(own, dict) else own
        context = shared if context is None else context
        return dict(context) if type(context) is dict else context

    def _measure(self, debugger: Debugger) -> None:
        cursor = debugger._session.root.cursor
        steps = [entry.nodes for entry in cursor.entry.lineage()]
        steps += [cursor.entry.next] if cursor.attempt else []
        self.route = " → ".join(" + ".join(nodes) for nodes in steps if nodes)
        self.seconds = sum(step.seconds or 0.0 for _, step in cursor.branch.steps())
        spans = (span for log in self.logs() for _, span in log.spans)
        replies = [s for s in spans if (s.kind, s.status, s.source) == ("model", "done", None)]
        costs = [cost for cost in map(cost_of, replies) if cost is not None]
        self.tokens = sum(s.tokens for s in replies) if all(s.usage for s in replies) else None
        self.cost = sum(costs, 0.0) if len(costs) == len(replies) else None

    def _score(self, debugger: Debugger, secrets: tuple[str, ...]) -> None:
        example = self.example
        makers: dict[str, Callable[[], Any]] = {
            "inputs": lambda: _own(example.inputs),
            "outputs": lambda: _outputs(debugger.state, self.setup.graph.output_channels),
            "reference_outputs": lambda: {} if example.outputs is None else _own(example.outputs),
            "trace": debugger.trace,
            "state": lambda: debugger.state,
            "expected": lambda: example.outputs,
        }
        for position, check in enumerate(self.setup.checks):
            try:
                self.scores[position] = check.scores(makers)
            except BaseException as error:  # `pytest.fail` raises no `Exception`.
                self.errors.append(f"Check {check.name!r} raised {headline(error, secrets)}")


def _described(score: Score) -> str:
    verdict = "failed" if score.value is False else f"is {score.value:.3g}"
    if score.comment:
        return f"{score.key}{'' if score.value is False else f' {verdict}'}: {score.comment}"
    return f"{score.key} {verdict}"


def _with_overlay(graph: Any, store: Any) -> tuple[Any, StoreOverlay | None]:
    if store is None:
        return graph, None
    overlay = StoreOverlay(store)
    return graph.copy({"store": overlay}), overlay


def _own(value: Any) -> Any:
    """Return a copy that a node may change. A value that will not be copied spoils no other."""
    return {k: copied(v) for k, v in value.items()} if type(value) is dict else copied(value)


def _outputs(state: Any, keys: Sequence[str] | str) -> Any:
    """Return what `invoke` would, which is the keys of the output schema."""
    named = None if isinstance(keys, str) else fields(state)
    return state if named is None else {key: named[key] for key in keys if key in named}
