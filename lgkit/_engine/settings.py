"""What is fixed for the whole of one run: the graph, its config, its services and its limits.

`Options` are what the caller passed. `Settings` are those, checked, and completed from the compiled
graph and from the run that called this one as a subgraph.

A *call path* names one call of a subgraph, as in `"outer:<task id>|inner:<task id>"`. A run's
*namespace* is where in the thread its checkpoints go. That is its call path, except for a subgraph
with `checkpointer=True`, whose calls all share the path without the ids.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from typing import Any, NamedTuple

from lgkit._context import running_task
from lgkit._engine.cached_property import cached_property
from lgkit._engine.configs import DEFAULT_RECURSION_LIMIT
from lgkit._engine.hooks import Hook, active_hook
from lgkit._engine.program import Executable, Program
from lgkit._engine.retried_calls import unmarked
from lgkit._introspect import is_model
from lgkit._text import suggest
from lgkit.checkpoint._records import NOTHING
from lgkit.checkpoint._views import task_id
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.runtime import RunControl

Names = Sequence[str] | str


class Options(NamedTuple):
    """The arguments of `invoke` that steer a run, as `CompiledStateGraph.invoke` describes them.

    `asynchronous` tells whether the call was `ainvoke` or `astream`.
    """

    asynchronous: bool = False
    context: Any = None
    output_keys: Names | None = None
    interrupt_before: Names | None = None
    interrupt_after: Names | None = None
    durability: str | None = None
    control: RunControl | None = None


class Caller(NamedTuple):
    """The task that called a subgraph: its run's settings, its namespace and its checkpoint."""

    settings: "Settings"
    namespace: str
    checkpoint_id: str
    call_path: str


@dataclass(frozen=True, eq=False, repr=False)
class Settings:
    """Everything about a run that no superstep changes.

    Attributes:
        graph: The compiled graph.
        program: Its nodes, edges and keys.
        config: The configs of the enclosing run, the graph and the call, merged.
        asynchronous: Whether an event loop drives the run.
        calls_on_the_spot: Whether a plain node is simply called, with no event loop or executor.
        caller: Who called it as a subgraph. None for a root graph.
        namespace: Where its checkpoints go. Empty for a root graph.
        shared_saver: The saver that its subgraphs use, even if it keeps no history itself.
        saver: Where it keeps its history, if anywhere.
        resumable: Whether a later call can find it again. Below a graph without history, none can.
        durability: When checkpoints are stored. "exit" stores only the last.
        store: The long-term memory that nodes get.
        cache: Holds the results of nodes that have a cache policy.
        context: What nodes get as `runtime.context`.
        control: Lets another thread stop the run between supersteps.
        hook: The debugger's way in, if it is running the graph.
        idle_callbacks: What a node's config holds under "callbacks" while no handler listens.
        recursion_limit: The most supersteps that it may take.
        interrupt_before: The nodes before which it pauses.
        interrupt_after: The nodes after which it pauses.
        output_keys: The keys that it returns and streams. One name stands for that key's value.
    """

    graph: Executable
    program: Program
    config: dict[str, Any]
    asynchronous: bool
    calls_on_the_spot: bool
    caller: Caller | None
    namespace: str
    shared_saver: BaseCheckpointSaver | None
    saver: BaseCheckpointSaver | None
    resumable: bool
    durability: str
    store: Any
    cache: Any
    context: Any
    control: RunControl | None
    hook: Hook | None
    idle_callbacks: Any
    recursion_limit: int
    interrupt_before: frozenset[str]
    interrupt_after: frozenset[str]
    output_keys: Names

    @classmethod
    def of(
        cls,
        graph: Executable,
        config: dict[str, Any],
        options: Options,
        caller: Caller | None = None,
        idle_callbacks: Any = None,
    ) -> "Settings":
        """Settle a run's settings. A subgraph inherits what it is not given."""
        program = graph._program
        above = caller.settings if caller else None
        call_path = caller.call_path if caller else ""
        shared_saver = _saver(graph, above, config)
        saver = None if graph.checkpointer is False else shared_saver
        # A graph that a node runs on a thread_id of its own is not the one being debugged.
        hook = above.hook if above else None if running_task.get() else active_hook.get()
        before = options.interrupt_before or graph.interrupt_before_nodes
        after = options.interrupt_after or graph.interrupt_after_nodes
        return cls(
            graph=graph,
            program=program,
            config=config,
            asynchronous=options.asynchronous,
            calls_on_the_spot=not (options.asynchronous or graph.executor),
            caller=caller,
            namespace=lasting(call_path) if graph.checkpointer is True else call_path,
            shared_saver=shared_saver,
            saver=saver,
            resumable=saver is not None and (above is None or above.resumable),
            durability=options.durability or (above.durability if above else "sync"),
            store=above.store if above and above.store is not None else graph.store,
            cache=above.cache if above and above.cache is not None else graph.cache,
            context=_context(program.context_schema, options.context, above),
            control=options.control or (above.control if above else None),
            hook=hook,
            idle_callbacks=idle_callbacks or (above.idle_callbacks if above else None),
            recursion_limit=config.get("recursion_limit", DEFAULT_RECURSION_LIMIT),
            interrupt_before=_breakpoints(program, before),
            interrupt_after=_breakpoints(program, after),
            output_keys=options.output_keys or program.state_keys,
        )

    def __post_init__(self) -> None:
        limit, keys = self.recursion_limit, self.output_keys
        if not isinstance(limit, int | float) or limit < 1:
            raise ValueError(f"recursion_limit must be at least 1, not {limit!r}.")
        if (most := self.config.get("max_concurrency")) is not None and most < 1:
            raise ValueError(f"max_concurrency must be at least 1, not {most!r}.")
        if self.durability not in ("sync", "async", "exit"):
            raise ValueError(
                f"durability must be 'sync', 'async' or 'exit', not {self.durability!r}."
            )
        for key in [keys] if isinstance(keys, str) else keys:
            if key not in self.program.keys:
                raise KeyError(f"output_keys names {key!r}. {suggest(key, self.program.keys)}")

    @property
    def root(self) -> "Settings":
        """The settings of the outermost run."""
        return self.caller.settings.root if self.caller else self

    @property
    def call_path(self) -> str:
        return self.caller.call_path if self.caller else ""

    @cached_property
    def path(self) -> tuple[str, ...]:
        """The namespace in parts, as streams show it."""
        return tuple(self.namespace.split("|")) if self.namespace else ()

    @cached_property
    def parents(self) -> Mapping[str, str]:
        """The checkpoint id in each enclosing graph, by namespace."""
        if self.caller is None:
            return NOTHING
        above = self.caller.settings
        return {**above.parents, above.namespace: self.caller.checkpoint_id}

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """What models and tracers inside every node are told."""
        metadata = dict(self.config.get("metadata") or ())
        if (thread_id := self.config["configurable"].get("thread_id")) is not None:
            metadata.setdefault("thread_id", thread_id)
        if self.caller:
            metadata.setdefault("checkpoint_ns", self.caller.namespace)
        return metadata

    def unsaved_checkpoint_id(self, step: int) -> str:
        """Make up a checkpoint id for a run without history, whose tasks need ids all the same."""
        return task_id(self._unsaved_seed, step)

    @cached_property
    def _unsaved_seed(self) -> str:
        # A subgraph without history starts over on resuming, and must ask under the same ids.
        return self.call_path or os.urandom(16).hex()

    def last_step_from(self, step: int) -> int:
        """Return where the limit stops a run from `step`. Taking an input uses two more numbers."""
        return step + self.recursion_limit + 2

    def is_output(self, changed: Mapping[str, Any]) -> bool:
        """Tell whether the caller gets to see any of the `changed` keys."""
        keys = self.output_keys
        return keys in changed if isinstance(keys, str) else not changed.keys().isdisjoint(keys)


def lasting(call_path: str) -> str:
    """Return the path without task ids: the namespace of a subgraph with `checkpointer=True`."""
    parts = call_path.split("|")
    parts = [part.partition(":")[0] if ":" in part else unmarked(part)[0] for part in parts]
    return "|".join(filter(None, parts))


def _saver(
    graph: Executable, above: Settings | None, config: Mapping[str, Any]
) -> BaseCheckpointSaver | None:
    if above is None and graph.checkpointer is True:
        raise RuntimeError(
            "checkpointer=True cannot be used for root graphs: it borrows a parent graph's saver. "
            "Pass a saver, such as InMemorySaver()."
        )
    own = graph.checkpointer if isinstance(graph.checkpointer, BaseCheckpointSaver) else None
    if above is None:
        return own
    return above.shared_saver or (own if "thread_id" in config["configurable"] else None)


def _context(schema: Any, given: Any, above: Settings | None) -> Any:
    if given is None:
        return above.context if above else None
    builds = isinstance(given, dict) and (is_model(schema) or is_dataclass(schema))
    return schema(**given) if builds else given


def _breakpoints(program: Program, given: Names) -> frozenset[str]:
    nodes = program.blueprint.nodes
    if given == "*":
        return frozenset(nodes)
    names = frozenset([given] if isinstance(given, str) else given)
    for name in names.difference(nodes):
        raise ValueError(f"Interrupt node {name!r} not found. {suggest(name, nodes)}")
    return names
