"""One call of a graph: its settings, where it stands, and who listens."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from lgkit._context import langchain_config_variable, running_task
from lgkit._engine import settings
from lgkit._engine.history.record import Recorder
from lgkit._engine.history.snapshots import lasting
from lgkit._engine.hooks import Hook, active_hook
from lgkit._engine.interrupts import Answers
from lgkit._engine.messages import MessageAppender, add_messages
from lgkit._engine.once import cached_property
from lgkit._engine.program import Executable
from lgkit._engine.schema import ROOT
from lgkit._engine.stream import Listener, shown
from lgkit._introspect import is_model
from lgkit._text import suggest
from lgkit.checkpoint._records import NOTHING, Agenda, Outcome, TaskKey
from lgkit.checkpoint._views import task_id
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.runtime import RunControl
from lgkit.types import Interrupt

if TYPE_CHECKING:
    from lgkit._engine.task import Scope, Task
    from lgkit._engine.tracing import Span


class Options(NamedTuple):
    """The arguments of `invoke` and `stream`, other than the input and the config."""

    asynchronous: bool
    listener: Listener | None = None
    output_keys: str | Sequence[str] | None = None
    context: Any = None
    interrupt_before: Sequence[str] | str | None = None
    interrupt_after: Sequence[str] | str | None = None
    durability: str | None = None
    control: RunControl | None = None


class Run:
    def __init__(self, graph: Executable, config: Mapping[str, Any] | None, options: Options):
        self.graph = graph
        self.program = program = graph._program
        self.asynchronous = options.asynchronous
        scope, self.config = _place(graph, config)
        self.parent: Task | None = scope.task if scope else None
        above = self.parent.run if self.parent else None
        self.call_path = scope.next_call_path(graph) if scope else ""
        self.namespace = lasting(self.call_path) if graph.checkpointer is True else self.call_path
        self.path = tuple(self.namespace.split("|")) if self.namespace else ()
        self.lent_saver: BaseCheckpointSaver | None = _saver(graph, above, self.config)
        """What its subgraphs use, even if it keeps no history itself."""
        self.saver = None if graph.checkpointer is False else self.lent_saver
        self.resumable: bool = self.saver is not None and (above is None or above.resumable)
        """Whether a later call finds this run again. Below a graph without history, none does."""
        self.store: Any = above.store if above and above.store is not None else graph.store
        self.cache: Any = above.cache if above and above.cache is not None else graph.cache
        self.control: RunControl | None = options.control or (above.control if above else None)
        self.durability: str = options.durability or (above.durability if above else "sync")
        self.hook: Hook | None = (
            above.hook if above else None if _in_a_task() else active_hook.get()
        )
        self.context: Any = _context(program.context_schema, options.context, above)
        self.before = _breakpoints(graph, options.interrupt_before or graph.interrupt_before_nodes)
        self.after = _breakpoints(graph, options.interrupt_after or graph.interrupt_after_nodes)
        listener = options.listener
        self.reader = listener if listener and listener.is_read else None
        self.listeners: list[Listener] = (
            [e for e in above.listeners if e.subgraphs] if above else []
        )
        self.listeners += [listener] if listener else []
        self.modes = frozenset(mode for each in self.listeners for mode in each.modes)
        self.taps_models = not self.modes.isdisjoint(("messages", "tools"))
        self.state_keys: str | tuple[str, ...] = ROOT if program.is_root else tuple(program.keys)
        self.output_keys = options.output_keys or self.state_keys
        self.reducers = {
            name: MessageAppender() if key.reducer is add_messages else key.reducer
            for name, key in program.keys.items()
        }
        self.limit: int = self.config.get("recursion_limit", settings.DEFAULT_RECURSION_LIMIT)
        _check_arguments(self)
        self.values: dict[str, Any] = {}
        self.agenda = Agenda()
        self.step = -2
        """The number of the checkpoint that the run stands at."""
        self.last_step = 0
        self.recorder: Recorder | None = None
        self.span: Span | None = None
        self.idle_callbacks: Any = above.idle_callbacks if above else None
        """What nodes get while no handler listens, since `dispatch_custom_event` needs a run."""
        self.input: Any = None
        self.whole_input: Mapping[str, Any] = NOTHING
        """With the keys that the input schema lacks, which routers after START still see."""
        self.answers: Answers | None = None
        """For the first superstep only."""
        self.outcomes: Mapping[TaskKey, Outcome] = NOTHING
        """What became of the due tasks in earlier calls."""
        self.resuming = False
        """True during the first superstep of a call that continues earlier work."""
        self.interrupts: tuple[Interrupt, ...] = ()
        self.has_output = self.forked = self.abandoned = False

    @property
    def root(self) -> "Run":
        return self.parent.run.root if self.parent else self

    @property
    def remaining_steps(self) -> int:
        if self.hook and self.hook.steps_left is not None and self.parent is None:
            return self.hook.steps_left
        return self.last_step - self.step - 1

    @cached_property
    def _unsaved_seed(self) -> str:
        # A subgraph without history starts over on resuming, and must ask under the same ids.
        return self.call_path or os.urandom(16).hex()

    def unsaved_checkpoint_id(self, step: int) -> str:
        return task_id(self._unsaved_seed, step)

    @cached_property
    def parents(self) -> Mapping[str, str]:
        if self.parent is None:
            return NOTHING
        above = self.parent.run
        return {**above.parents, above.namespace: self.parent.checkpoint_id}

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """What models and tracers inside every node are told."""
        metadata = dict(self.config.get("metadata") or ())
        if (thread_id := self.config["configurable"].get("thread_id")) is not None:
            metadata.setdefault("thread_id", thread_id)
        if self.parent:
            metadata.setdefault("checkpoint_ns", self.parent.namespace)
        return metadata

    def is_abandoned(self) -> bool:
        return self.abandoned or (self.parent is not None and self.parent.run.is_abandoned())

    def emit(self, mode: str, data: Any) -> None:
        for listener in self.listeners:
            if mode in listener.modes:
                listener.send(self.path, mode, data)

    def emit_values(self, interrupts: Sequence[Interrupt] = ()) -> None:
        for listener in self.listeners:
            if "values" in listener.modes:
                state = shown(self.values, self.output_keys)
                typed = listener.version == "v2" and self.output_keys == self.state_keys
                state = self.program.schemas.state.build(state) if typed else state
                listener.send(self.path, "values", state, interrupts)


def _in_a_task() -> bool:
    return running_task.get() is not None


def _place(
    graph: Executable, given: Mapping[str, Any] | None
) -> "tuple[Scope | None, dict[str, Any]]":
    """Return the scope that this run is a subgraph call of, if any, and its whole config."""
    config = settings.merge(graph.config, given)
    configurable = config["configurable"]
    scope: Any = running_task.get() or configurable.get(settings.TASK)
    variable = langchain_config_variable()
    around = (variable and variable.get()) or (scope.config if scope else None)
    # A thread_id of its own makes the call a separate run, not a subgraph.
    separate = "thread_id" in configurable and not configurable.get("checkpoint_ns")
    if scope is not None and (separate or scope.task.ended):
        scope, separate = None, True
        if settings.TASK in configurable:
            config = settings.without_address(config)
            config["configurable"]["thread_id"] = configurable.get("thread_id")
    if around:
        around = settings.without_address(around) if separate else around
        inherited = {k: v for k, v in around.items() if k not in ("run_id", "run_name")}
        config = settings.merge(inherited, config)
    if "recursion_limit" in graph.config and given and settings.has_langchain_limit(given):
        config["recursion_limit"] = graph.config["recursion_limit"]
    return scope, config


def _saver(
    graph: Executable, above: Run | None, config: Mapping[str, Any]
) -> BaseCheckpointSaver | None:
    if above is None and graph.checkpointer is True:
        raise RuntimeError(
            "checkpointer=True cannot be used for root graphs: it borrows a parent graph's saver. "
            "Pass a saver, such as InMemorySaver()."
        )
    own = graph.checkpointer if isinstance(graph.checkpointer, BaseCheckpointSaver) else None
    if above is None:
        return own
    return above.lent_saver or (own if "thread_id" in config["configurable"] else None)


def _context(schema: Any, given: Any, above: Run | None) -> Any:
    if given is None:
        return above.context if above else None
    builds = isinstance(given, dict) and (is_model(schema) or is_dataclass(schema))
    return schema(**given) if builds else given


def _breakpoints(graph: Executable, given: Sequence[str] | str) -> frozenset[str]:
    nodes = graph._program.blueprint.nodes
    if given == "*":
        return frozenset(nodes)
    names = frozenset([given] if isinstance(given, str) else given)
    for name in names.difference(nodes):
        raise ValueError(f"Interrupt node {name!r} not found. {suggest(name, nodes)}")
    return names


def _check_arguments(run: Run) -> None:
    if not isinstance(run.limit, int | float) or run.limit < 1:
        raise ValueError(f"recursion_limit must be at least 1, not {run.limit!r}.")
    if (most := run.config.get("max_concurrency")) is not None and most < 1:
        raise ValueError(f"max_concurrency must be at least 1, not {most!r}.")
    if run.durability not in ("sync", "async", "exit"):
        raise ValueError(f"durability must be 'sync', 'async' or 'exit', not {run.durability!r}.")
    keys = run.output_keys
    for key in [keys] if isinstance(keys, str) else keys:
        if key not in run.program.keys:
            raise KeyError(f"output_keys names {key!r}. {suggest(key, run.program.keys)}")
