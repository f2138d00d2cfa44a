"""A graph in three stages: described, prepared for running, and compiled.

- A `Blueprint` is what a builder has been told: keys, nodes, edges and routers. It may be
  incomplete, and is enough to draw the graph.
- A `Program` is a valid blueprint with everything that a superstep looks up worked out once. Every
  run of the graph shares it, and no run changes what it means.
- An `Executable` is a program with the saver, store and settings that `compile` gave it.

An *action* is whatever the user gave as a node or a router: a function, a Runnable or a graph.
"""

import inspect
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from lgkit._engine.actions import Action, annotations_of, is_runnable
from lgkit._engine.schema import ROOT, Schema, has_fields
from lgkit._introspect import graphs_in, is_graph
from lgkit._text import suggest
from lgkit.checkpoint._records import Agenda
from lgkit.constants import END, START

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from lgkit._engine.schema import Key
    from lgkit.checkpoint.base import BaseCheckpointSaver
    from lgkit.types import CachePolicy, RetryPolicy, TimeoutPolicy, TracePolicy


PREVIOUS = "__previous__"
"""The key that holds what an entrypoint's next run gets as `previous`."""

_MOST_AGENDAS_KEPT = 1024


class NodeSpec(NamedTuple):
    """The arguments of one `add_node`, which describes them, in their normal forms."""

    name: str
    action: Any
    """As the user gave it: a callable, a Runnable or a compiled graph."""
    input_schema: Any = None
    description: str | None = None
    """As given to `add_node`; pictures fall back on the docstring."""
    metadata: dict[str, Any] | None = None
    destinations: Mapping[str, str | None] | None = None
    """Targets of `Command(goto=...)` with their labels, if declared or annotated."""
    defer: bool = False
    retry_policies: "tuple[RetryPolicy, ...]" = ()
    cache_policy: "CachePolicy | None" = None
    timeout: "TimeoutPolicy | None" = None
    error_handler: Any = None
    trace_policy: "TracePolicy | None" = None

    @property
    def retry_policy(self) -> "RetryPolicy | tuple[RetryPolicy, ...] | None":
        return (
            self.retry_policies[0] if len(self.retry_policies) == 1 else self.retry_policies or None
        )

    @property
    def runnable(self) -> Any:
        """The action as a LangChain Runnable, for testing it alone."""
        from langchain_core.runnables import RunnableLambda

        return self.action if is_runnable(self.action) else RunnableLambda(self.action)


class RouterSpec(NamedTuple):
    """The arguments of one `add_conditional_edges`, in their normal forms."""

    source: str
    name: str
    action: Any
    path_map: Mapping[Hashable, str] | None = None
    """As given, or from a `Literal` return annotation."""
    default: str | None = None

    @property
    def ends(self) -> Mapping[Hashable, str] | None:
        return self.path_map


class Join(NamedTuple):
    """An edge that is followed once all its sources have run."""

    sources: tuple[str, ...]
    target: str


@dataclass(eq=False, repr=False)
class Blueprint:
    """All that a builder has been given. A `Program` is made from a copy of it."""

    keys: "dict[str, Key]" = field(default_factory=dict)
    """Every state key. `keys[name].reducer` is None for a key that holds the last value."""
    nodes: dict[str, NodeSpec] = field(default_factory=dict)
    edges: list[tuple[str, str]] = field(default_factory=list)
    joins: list[Join] = field(default_factory=list)
    routers: list[RouterSpec] = field(default_factory=list)

    def copy(self) -> "Blueprint":
        return Blueprint(
            dict(self.keys), dict(self.nodes), [*self.edges], [*self.joins], [*self.routers]
        )


class Schemas(NamedTuple):
    """The classes that `StateGraph` was given for its state, its input and its output."""

    state: Schema
    input: Schema
    output: Schema

    def seen_by(self, action: Any, declared: Any = None) -> Schema:
        """Return the schema in which `action` gets the state."""
        if declared is None:
            annotated = annotations_of(action)[0]
            declared = annotated if has_fields(annotated) else self.state.declared
        for schema in self:
            if schema.declared is declared:
                return schema
        for schema in self:
            if _is_redefinition(schema.declared, declared):
                return schema
        return Schema(declared)


def _is_redefinition(one: Any, other: Any) -> bool:
    """Tell whether two classes come from two runs of the same notebook cell."""
    homes = {
        (getattr(c, "__module__", ""), getattr(c, "__qualname__", id(c))) for c in (one, other)
    }
    return len(homes) == 1 and homes.pop()[0] == "__main__"


class Router:
    """A router, ready to be called with the state in its `schema`.

    With `sees_result`, it declares no schema, and so also sees the returned keys that its node's
    schema lacks.
    """

    def __init__(self, spec: RouterSpec, schema: Schema, *, sees_result: bool) -> None:
        self.action = Action(spec.action)
        self.schema = schema
        self.path_map = spec.path_map
        self.default = spec.default
        self.sees_result = sees_result


class Node:
    """A node, ready to run. `graph.nodes[name]` is one.

    Attributes:
        name: Its name.
        spec: What `add_node` was given.
        action: How to call it.
        schema: The keys that it sees, and the class that it gets them in.
        handler: How to call its error handler, if it has one.
        timeout: The limit on one attempt.
        is_start: Whether it is `START`, the node that writes the input.
        is_subgraph: Whether its action is a compiled graph, of either runtime.
        successors: The nodes that its plain edges lead to.
        joins: The joins that it is a source of.
        routers: Its conditional edges.
        passes_on: Whether it has a router whose schema lacks keys that it may rightly return.
        triggers: What can make it due, in LangGraph's words.
        as_targets: Its name as a router's targets, which all stored outcomes share.
    """

    def __init__(self, spec: NodeSpec, schemas: Schemas) -> None:
        self.name = spec.name
        self.spec = spec
        self.action = Action(spec.action, is_node=True)
        self.schema = schemas.seen_by(spec.action, spec.input_schema)
        self.handler = spec.error_handler and Action(spec.error_handler, takes_error=True)
        self.timeout = spec.timeout
        self.is_start = spec.name == START
        self.is_subgraph = is_graph(spec.action)
        self.successors: list[str] = []
        self.joins: list[Join] = []
        self.routers: list[Router] = []
        self.passes_on = False
        self.triggers: tuple[str, ...] = (f"branch:to:{spec.name}",)
        self.as_targets = (spec.name,)

    @property
    def bound(self) -> Any:
        return self.spec.runnable

    @property
    def metadata(self) -> dict[str, Any] | None:
        return self.spec.metadata

    def invoke(self, state: Any, config: Any = None) -> Any:
        """Run this node alone, as a test would, and return what it returns.

        Args:
            state: What the node is called with.
            config: The config that it gets, if it takes one.
        """
        return self.bound.invoke(state, config)

    async def ainvoke(self, state: Any, config: Any = None) -> Any:
        """The async form of `invoke`, with the same `state` and `config`."""
        return await self.bound.ainvoke(state, config)


class Program:
    """What a run looks up.

    Attributes:
        blueprint: What it was made from.
        schemas: The state, input and output classes.
        context_schema: The class of the run's context, if one was declared.
        keys: The state's keys, less those that the engine works out, such as `RemainingSteps`.
        channels: The channel of each key that has one.
        untracked: The keys whose values must not be stored.
        is_root: Whether the state is a single value, kept under the key `ROOT`.
        state_keys: The keys to show for the whole state: that one name, or a tuple of all.
        nodes: The nodes by name, `START` among them.
        position: Each node's place in the order in which they were added.
        deferred: The nodes with `defer=True`.
        asking: The nodes whose own code calls `interrupt`.
        agendas: What `plan` has found to follow a lone node, by its name and its routes.
        called: The subgraph that each node was last seen to call.
        entrypoint: The one node, if this is an entrypoint and not a `StateGraph`.
    """

    def __init__(self, blueprint: Blueprint, schemas: Schemas, context_schema: Any) -> None:
        self.blueprint = blueprint
        self.schemas = schemas
        self.context_schema = context_schema
        self.keys = {name: key for name, key in blueprint.keys.items() if not key.managed}
        self.channels = {name: key.channel for name, key in self.keys.items() if key.channel}
        self.untracked = frozenset(name for name, c in self.channels.items() if not c._is_stored)
        self.is_root = schemas.state.is_root
        self.state_keys: str | tuple[str, ...] = ROOT if self.is_root else tuple(self.keys)
        specs = {START: NodeSpec(START, None), **blueprint.nodes}
        self.nodes = {
            name: Node(spec._replace(action=_no_action) if name == START else spec, schemas)
            for name, spec in specs.items()
        }
        self.position = {name: position for position, name in enumerate(specs)}
        self.deferred = frozenset(name for name, spec in specs.items() if spec.defer)
        self.asking = frozenset(name for name, spec in specs.items() if _asks(spec.action))
        for source, target in blueprint.edges:
            if target != END:
                self.nodes[source].successors.append(target)
        for join in blueprint.joins:
            self._attach_join(join)
        for router in blueprint.routers:
            self._attach_router(router)
        self.agendas: dict[tuple[str, tuple[str, ...]], Agenda] = {}
        self.called: dict[str, Executable] = {}
        self.entrypoint: Node | None = None

    def writes_of(self, returned: Any) -> list[tuple[str, Any]]:
        """For an entrypoint, return the writes that stand for what its function returned."""
        raise NotImplementedError

    def keep_agenda(self, key: tuple[str, tuple[str, ...]], agenda: Agenda) -> None:
        if len(self.agendas) < _MOST_AGENDAS_KEPT:
            self.agendas[key] = agenda

    def note_call(self, node: str, graph: "Executable") -> None:
        """Remember a subgraph that reading the node's code may not find, for snapshots of it."""
        self.called[node] = graph

    def _attach_join(self, join: Join) -> None:
        if join.target != END:
            self.nodes[join.target].triggers += (f"join:{'+'.join(join.sources)}:{join.target}",)
            for source in join.sources:
                self.nodes[source].joins.append(join)

    def _attach_router(self, spec: RouterSpec) -> None:
        node = self.nodes[spec.source]
        # As in LangGraph, a router without an annotation sees what its node sees.
        unannotated = not has_fields(annotations_of(spec.action)[0])
        schema = node.schema if unannotated else self.schemas.seen_by(spec.action)
        router = Router(spec, schema, sees_result=unannotated)
        node.routers.append(router)
        if unannotated and (node.is_subgraph or not self.keys.keys() <= schema.keys.keys()):
            node.passes_on = True


def _asks(action: Any) -> bool:
    code = getattr(inspect.unwrap(action), "__code__", None) if inspect.isroutine(action) else None
    return code is not None and "interrupt" in code.co_names + code.co_freevars


def _no_action(state: Any) -> None:
    """Stands for `START`, whose result is the run's input."""


class Executable:
    """A program with its services and settings. `StateGraph.compile` describes each."""

    _program: Program
    name: str
    checkpointer: "BaseCheckpointSaver | bool | None"
    store: Any
    cache: Any
    executor: "Executor | None"
    interrupt_before_nodes: Sequence[str] | str
    interrupt_after_nodes: Sequence[str] | str
    config: dict[str, Any]
    debug: bool
    step_timeout: float | None = None

    @property
    def _blueprint(self) -> Blueprint:
        return self._program.blueprint

    def copy(self, update: Mapping[str, Any] | None = None) -> Self:
        """Return the same graph with some attributes replaced.

        Args:
            update: The new attributes by name, as in `{"checkpointer": saver}`.
        """
        for name in update or ():
            if not hasattr(self, name):
                public = [name for name in vars(self) if not name.startswith("_")]
                raise AttributeError(f"A graph has no {name!r} to replace. {suggest(name, public)}")
        twin = object.__new__(type(self))
        vars(twin).update({**vars(self), **(update or {})})
        return twin


def graph_of(action: Any) -> Any:
    """Return the compiled graph, of either runtime, that `action` is, wraps or refers to."""
    return next(graphs_in(action), None)


def subgraph_of(action: Any) -> Executable | None:
    """Return such a graph if it is lgkit's."""
    return next((graph for graph in graphs_in(action) if isinstance(graph, Executable)), None)


def child_of(program: Program, node: str) -> Any:
    """Return the subgraph of a node: the one it was seen to call, or else one that it refers to."""
    if node in program.called:
        return program.called[node]
    return graph_of(program.nodes[node].spec.action) if node in program.nodes else None
