"""`builder.edges`: a set, as in LangGraph, whose edits reach the builder.

`StateGraph`: collect nodes and edges, then compile them.
"""

import types
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self, get_origin

from lgkit._engine.actions import annotations_of, as_action, name_of
from lgkit._engine.program import Blueprint, Join, NodeSpec, Program, RouterSpec, Schemas
from lgkit._engine.schema import Schema, has_fields, merge_keys
from lgkit._introspect import current_cell
from lgkit._text import listed, suggest
from lgkit.constants import END, START
from lgkit.graph import _validate
from lgkit.graph._compiled import CompiledStateGraph, Subscriptable
from lgkit.graph._drawable import Drawable
from lgkit.graph._validate import check_name, check_timeout, plain, validate
from lgkit.types import CachePolicy, RetryPolicy, TimeoutPolicy, TracePolicy


def _written_through(edit: Callable[..., Any]) -> Any:
    def method(self: "EdgeSet", *arguments: Any) -> Any:
        self._read()  # The builder may have gained edges since this set was made.
        result = edit(self, *arguments)
        added = sorted((plain(source), plain(to)) for source, to in self.difference(self._edges))
        self._edges[:] = [*(edge for edge in self._edges if edge in self), *added]
        return result

    return method


class EdgeSet(set[tuple[str, str]]):
    def __init__(self, edges: list[tuple[str, str]]) -> None:
        self._edges = edges
        self._read()

    def _read(self) -> None:
        set.__init__(self, self._edges)

    def __repr__(self) -> str:
        return repr(set(self))

    add = _written_through(set.add)
    clear = _written_through(set.clear)
    difference_update = _written_through(set.difference_update)
    discard = _written_through(set.discard)
    intersection_update = _written_through(set.intersection_update)
    pop = _written_through(set.pop)
    remove = _written_through(set.remove)
    symmetric_difference_update = _written_through(set.symmetric_difference_update)
    update = _written_through(set.update)


if TYPE_CHECKING:
    from concurrent.futures import Executor
    from datetime import timedelta

_Retries = RetryPolicy | Sequence[RetryPolicy] | None
_PathMap = Mapping[Any, str] | Sequence[str] | None


class StateGraph(Drawable, Subscriptable):
    """A graph under construction. Its nodes read a shared state and return updates to it.

    `state_schema` is a TypedDict, a dataclass or a Pydantic model. A key annotated as
    `Annotated[type, reducer]` combines updates with that function; any other holds the last one.
    """

    def __init__(
        self,
        state_schema: Any = None,
        context_schema: Any = None,
        *,
        input_schema: Any = None,
        output_schema: Any = None,
        **kwargs: Any,
    ) -> None:
        old = _validate.renamed(
            kwargs, input="input_schema", output="output_schema", config_schema="context_schema"
        )
        self.input_schema = input_schema or old.get("input_schema") or state_schema
        self.output_schema = output_schema or old.get("output_schema") or state_schema
        self.context_schema = context_schema or old.get("context_schema")
        self.state_schema = state_schema
        if not isinstance(state_schema, type) and get_origin(state_schema) is None:
            raise TypeError(
                "StateGraph needs the state's class: a TypedDict, a dataclass or a Pydantic model, "
                f"not {type(state_schema).__name__}. Pass the class itself: StateGraph(State)."
            )
        self._schemas = Schemas(*map(Schema, (state_schema, self.input_schema, self.output_schema)))
        self._draft = Blueprint()
        for schema in self._schemas:
            merge_keys(self._draft.keys, schema)
        self.compiled = False
        self._defaults: dict[str, Any] = {}
        self._cells: dict[Any, object] = {}
        """The run of the notebook cell that added each node and router."""

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            hint = ""
            if not name.startswith("_") and hasattr(CompiledStateGraph, name):
                hint = f" Compile it first: builder.compile().{name}"
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.{hint}")

    @property
    def _blueprint(self) -> Blueprint:
        return self._draft

    @property
    def nodes(self) -> dict[str, NodeSpec]:
        return self._draft.nodes

    @property
    def edges(self) -> set[tuple[str, str]]:
        return EdgeSet(self._draft.edges)

    @property
    def waiting_edges(self) -> set[tuple[tuple[str, ...], str]]:
        return set(self._draft.joins)

    @property
    def branches(self) -> Mapping[str, dict[str, RouterSpec]]:
        """The routers, by their node and their name."""
        found: dict[str, dict[str, RouterSpec]] = defaultdict(dict)
        for router in self._draft.routers:
            found[router.source][router.name] = router
        return types.MappingProxyType(found)

    def add_node(
        self,
        node: Any,
        action: Any = None,
        *,
        defer: bool = False,
        metadata: dict[str, Any] | None = None,
        input_schema: Any = None,
        retry_policy: _Retries = None,
        cache_policy: CachePolicy | None = None,
        error_handler: Any = None,
        destinations: Mapping[str, str] | Sequence[str] | None = None,
        timeout: "float | timedelta | TimeoutPolicy | None" = None,
        trace_policy: TracePolicy | None = None,
        description: str | None = None,
        **kwargs: Any,
    ) -> Self:
        """Add a function, a Runnable or a compiled graph, under `node` or under its own name."""
        old = _validate.renamed(kwargs, retry="retry_policy", input="input_schema")
        if action is None and isinstance(node, str):
            raise RuntimeError(f"Node {node!r} has no function. Call add_node({node!r}, function).")
        if not isinstance(node, str):
            if action is not None:
                raise TypeError(
                    f"A node's name must be a string, not {type(node).__name__}. "
                    'The name goes first: add_node("name", function).'
                )
            node, action = name_of(node), node
        name = _validate.plain(node)
        check_name(name)
        action = as_action(action, f"Node {name!r}")
        spec = NodeSpec(
            name,
            action,
            input_schema or old.get("input_schema"),
            description,
            metadata,
            _validate.destinations(destinations, action),
            defer,
            _validate.retries(retry_policy or old.get("retry_policy")),
            cache_policy,
            TimeoutPolicy.coerce(timeout),
            error_handler and as_action(error_handler, f"The error_handler of {name!r}"),
            trace_policy,
        )
        check_timeout(spec)
        if name in self._draft.nodes:
            self._require_later_cell(name, f"Node {name!r} already present")
        merge_keys(self._draft.keys, self._schemas.seen_by(action, spec.input_schema))
        if name in self._draft.nodes:
            print(f"Replaced node {name!r}. Compile again to use it.")
        self._draft.nodes[name] = spec
        self._cells[name] = current_cell()
        return self

    def add_parallel_nodes(
        self,
        name: str,
        functions: Mapping[str, Any],
        merge: Callable[[list[Any]], Any],
        **options: Any,
    ) -> Self:
        """Add one node that runs `functions` at once and returns `merge` of their results."""
        from lgkit._engine.parallel import ParallelNodes

        return self.add_node(name, ParallelNodes(name, functions, merge), **options)

    def add_sequence(self, nodes: Sequence[Any]) -> Self:
        """Add functions or `(name, function)` pairs, with an edge from each to the next."""
        named = [n if isinstance(n, tuple) else (name_of(n), n) for n in nodes]
        names = [name for name, _ in named]
        if not names:
            raise ValueError("Sequence requires at least one node.")
        if repeated := {name for name in names if names.count(name) > 1}:
            raise ValueError(
                f"Node names must be unique, but the sequence repeats {listed(repeated)}. "
                "Give (name, function) pairs."
            )
        for name, action in named:
            self.add_node(name, action)
        for source, target in pairwise(names):
            self.add_edge(source, target)
        return self

    def add_edge(self, start_key: str | Sequence[str], end_key: str) -> Self:
        """Run `end_key` after `start_key`; given a list, after all of them have run."""
        edge = _validate.edge(start_key, end_key)
        sources = edge.sources if isinstance(edge, Join) else (edge[0],)
        if END in sources:
            raise ValueError("END cannot be a start node. Swap the arguments of add_edge.")
        if edge[1] == START:
            raise ValueError("START cannot be an end node. To loop, lead to the first node.")
        if isinstance(edge, Join):
            for name in (*sources, edge.target):
                if name not in self._draft.nodes and name != END:
                    raise ValueError(
                        f"Need to add_node {name!r} first, before an edge that joins nodes. "
                        f"{suggest(name, self._draft.nodes)}"
                    )
        edges: list[Any] = self._draft.joins if isinstance(edge, Join) else self._draft.edges
        if edge not in edges:
            edges.append(edge)
        return self

    def add_conditional_edges(
        self, source: str, path: Any, path_map: _PathMap = None, *, default: str | None = None
    ) -> Self:
        """After `source`, go where `path(state)` says: a name, a `Send`, or a list of them.

        `path_map` translates its result into names, and `default` takes what the map lacks.
        """
        source = _validate.plain(source)
        if isinstance(path, Mapping) and any(isinstance(to, str) for to in path.values()):
            raise TypeError(
                f"The router after {source!r} is missing. It goes before the path map: "
                f"add_conditional_edges({source!r}, router, {{...}})."
            )
        path = as_action(path, f"The router after {source!r}")
        name = name_of(path).replace("<lambda>", "condition")
        spec = RouterSpec(
            source,
            name,
            path,
            _validate.path_map(path_map, path, has_default=default is not None),
            default and _validate.plain(default),
        )
        routers = self._draft.routers
        others = [r for r in routers if (r.source, r.name) != (source, name)]
        if len(others) < len(routers):
            self._require_later_cell(
                (source, name), f"Branch with name {name!r} already exists for node {source!r}"
            )
        if has_fields(annotations_of(path)[0]):
            merge_keys(self._draft.keys, self._schemas.seen_by(path))
        if len(others) < len(routers):
            print(f"Replaced the router {name} after {source!r}. Compile again to use it.")
        routers[:] = [*others, spec]
        self._cells[source, name] = current_cell()
        return self

    def _require_later_cell(self, key: Hashable, problem: str) -> None:
        cell = current_cell()
        if cell is None or cell is self._cells.get(key):
            raise ValueError(f"{problem}. Give the second one another name, or remove the first.")

    def set_entry_point(self, key: str) -> Self:
        return self.add_edge(START, key)

    def set_conditional_entry_point(
        self, path: Any, path_map: _PathMap = None, *, default: str | None = None
    ) -> Self:
        return self.add_conditional_edges(START, path, path_map, default=default)

    def set_finish_point(self, key: str) -> Self:
        return self.add_edge(key, END)

    def set_node_defaults(
        self,
        *,
        retry_policy: _Retries = None,
        cache_policy: CachePolicy | None = None,
        error_handler: Any = None,
        timeout: "float | timedelta | TimeoutPolicy | None" = None,
    ) -> Self:
        """Set policies for every node that has none of its own."""
        given = {
            "retry_policies": _validate.retries(retry_policy),
            "cache_policy": cache_policy,
            "error_handler": error_handler and as_action(error_handler, "The error_handler"),
            "timeout": TimeoutPolicy.coerce(timeout),
        }
        self._defaults |= {field: policy for field, policy in given.items() if policy}
        return self

    def remove_node(self, name: str) -> Self:
        """Remove a node with its edges and routers. Other routers that name it are left to fix."""
        draft = self._draft
        if name not in draft.nodes:
            raise ValueError(f"There is no node {name!r} to remove. {suggest(name, draft.nodes)}")
        del draft.nodes[name]
        draft.edges[:] = [edge for edge in draft.edges if name not in edge]
        draft.routers[:] = [router for router in draft.routers if router.source != name]
        joins = [Join(tuple(s for s in j.sources if s != name), j.target) for j in draft.joins]
        draft.joins[:] = [j for j in dict.fromkeys(joins) if j.sources and j.target != name]
        return self

    def remove_edge(self, start_key: str | Sequence[str], end_key: str) -> Self:
        """Remove what `add_edge` added with the same arguments."""
        edge = _validate.edge(start_key, end_key)
        edges: list[Any] = self._draft.joins if isinstance(edge, Join) else self._draft.edges
        if edge not in edges:
            known = [f"{s} → {t}" for s, t in (*self._draft.edges, *self._draft.joins)]
            wanted = f"{edge[0]} → {edge[1]}"
            raise ValueError(f"There is no edge {wanted} to remove. {suggest(wanted, known)}")
        edges.remove(edge)
        return self

    def validate(self, interrupt: Sequence[str] | None = None) -> Self:
        """Raise the `ValueError` that `compile` would."""
        validate(self._draft, interrupt or ())
        return self

    def compile(
        self,
        checkpointer: Any = None,
        *,
        cache: Any = None,
        store: Any = None,
        interrupt_before: Sequence[str] | str | None = None,
        interrupt_after: Sequence[str] | str | None = None,
        debug: bool = False,
        name: str | None = None,
        recursion_limit: int | None = None,
        executor: "Executor | None" = None,
    ) -> CompiledStateGraph:
        """Check the graph and freeze it. Later changes to the builder do not reach the result."""
        before, after = _validate.names(interrupt_before), _validate.names(interrupt_after)
        self.validate([name for each in (before, after) if each != "*" for name in each])
        blueprint = self._draft.copy()
        for key, spec in blueprint.nodes.items():
            unset = {field: p for field, p in self._defaults.items() if not getattr(spec, field)}
            blueprint.nodes[key] = spec = spec._replace(**unset)
            check_timeout(spec)
        self.compiled = True
        return CompiledStateGraph(
            self,
            Program(blueprint, self._schemas, self.context_schema),
            checkpointer=checkpointer,
            cache=cache,
            store=store,
            executor=executor,
            interrupt_before_nodes=before,
            interrupt_after_nodes=after,
            debug=debug,
            name=name or "LangGraph",
            config={} if recursion_limit is None else {"recursion_limit": recursion_limit},
        )
