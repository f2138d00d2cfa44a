"""`StateGraph`, the builder: it collects nodes, edges and routers, and compiles them.

A *node* is a function that reads the state and returns an update to it. An *edge* says which node
runs after which, and a *join* is an edge that waits for several nodes. A *router* is a function
that chooses the next node from the state.

The builder keeps all this in a `Blueprint`, which is plain data and may be incomplete: most edges
can name a node that is added later. `compile` checks the blueprint and gives the engine a copy, so
a graph that is already compiled never changes with its builder. Nothing here runs a node.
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

if TYPE_CHECKING:
    from concurrent.futures import Executor
    from datetime import timedelta

_Retries = RetryPolicy | Sequence[RetryPolicy] | None
_PathMap = Mapping[Any, str] | Sequence[str] | None


class StateGraph(Drawable, Subscriptable):
    """A graph under construction. Its nodes read a shared state and return updates to it.

    Add nodes and edges, then call `compile` to get a graph that runs. A run goes in *supersteps*:
    all the nodes that are due run on the same state, and then their updates are applied together.
    The methods that add or remove something return the builder, so calls can be chained.

    Args:
        state_schema: The state's class: a TypedDict, a dataclass or a Pydantic model. A key
            annotated as `Annotated[type, reducer]` takes each update as `reducer(old, update)`. Any
            other key holds the last value written, and only one node may write it in a superstep.
        context_schema: The class of the `context=` that a run is given: things that nodes need and
            that are not state, such as a user's id. Nodes read it as `runtime.context`.
        input_schema: A class with the keys that a run's input may set. By default, `state_schema`.
        output_schema: A class with the keys that `invoke` returns. By default, `state_schema`.
        **kwargs: The deprecated names `input`, `output` and `config_schema`, for `input_schema`,
            `output_schema` and `context_schema`. Any other keyword is ignored, with a warning.

    Example:
        class State(TypedDict):
            log: Annotated[list, operator.add]

        builder = StateGraph(State)
        builder.add_node("greet", lambda state: {"log": ["hello"]})
        builder.add_edge(START, "greet")
        builder.compile().invoke({"log": ["hi"]})  # {"log": ["hi", "hello"]}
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
        """For each node and router, which execution of a notebook cell added it."""

    if not TYPE_CHECKING:  # A type checker that saw this would accept any attribute.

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
        """What `add_node` was given for each node, by the node's name."""
        return self._draft.nodes

    @property
    def edges(self) -> set[tuple[str, str]]:
        """The plain edges, as `(source, target)` pairs. Editing this set edits the builder."""
        return EdgeSet(self._draft.edges)

    @property
    def waiting_edges(self) -> set[tuple[tuple[str, ...], str]]:
        """The edges that wait for several nodes, as `(sources, target)` pairs. It is a copy."""
        return set(self._draft.joins)

    @property
    def branches(self) -> Mapping[str, dict[str, RouterSpec]]:
        """The routers, as `branches[source_node][router_name]`."""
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
        """Add a node: a function that takes the state and returns an update to it.

        The function, sync or async, returns a dict of the keys to change, a `Command`, or None.
        After the state it may have parameters named `config`, `runtime`, `store` and `writer`,
        which are filled in. A LangChain Runnable or a compiled graph can be a node too.

        Adding a name twice is an error. In a notebook, adding it again from a later cell, or by
        running the cell again, replaces the node; that is not portable to LangGraph.

        Args:
            node: The node's name, which cannot contain ":" or "|". Or the function itself, and the
                node is then named after it.
            action: The function, when `node` is a name.
            defer: If True, then once the node is due it waits until no other node is, apart from
                those started by `Send`. Use it to gather branches of different lengths.
            metadata: Added to `config["metadata"]` inside the node, where callbacks see it too.
            input_schema: A class with the keys that this node is given. By default, the class that
                its first parameter is annotated with, or else the graph's state class.
            retry_policy: A `RetryPolicy`, to run the node again when it raises. Of a list of them,
                the first that covers the error applies. By default there are no retries.
            cache_policy: A `CachePolicy`, to reuse the node's result for an input that it has seen.
                It has an effect only with `compile(cache=...)`.
            error_handler: A function that runs in the node's place when the node has failed and no
                retry is left. It takes the state and, if it has a parameter `error`, a `NodeError`.
                The node's edges are then not followed: return `Command(goto=...)` to go on.
            destinations: The nodes that this one may name in `Command(goto=...)`, as names or as a
                dict from name to label. They are drawn and must exist, but do not limit the run. By
                default they come from a return annotation such as `Command[Literal["a", "b"]]`.
            timeout: The limit on one attempt: seconds, a `timedelta` or a `TimeoutPolicy`. Passing
                it raises `NodeTimeoutError`. Only an async node can have one.
            trace_policy: A `TracePolicy`, to change what callback handlers are shown of the node's
                input and output.
            description: The text under the node's name in pictures. By default, the first line of
                the function's docstring. Not portable to LangGraph.
            **kwargs: The deprecated names `retry` and `input`, for `retry_policy` and
                `input_schema`. Any other keyword is ignored, with a warning.

        Example:
            builder.add_node(search)  # The node is named "search".
            builder.add_node("fetch", fetch_page, retry_policy=RetryPolicy(max_attempts=5))
        """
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
        """Add one node that runs several functions at once and merges their results.

        Not portable to LangGraph.

        Args:
            name: The node's name, which edges use.
            functions: A dict from a label to a function. Each is given the same state, and may
                return anything.
            merge: Takes the list of results, in the order of `functions`, and returns the update.
            **options: Keywords of `add_node`, such as `retry_policy`. They apply to the whole node.

        Example:
            builder.add_parallel_nodes(
                "search", {"web": search_web, "docs": search_docs}, lambda found: {"hits": found}
            )
        """
        from lgkit._engine.parallel import ParallelNodes

        return self.add_node(name, ParallelNodes(name, functions, merge), **options)

    def add_sequence(self, nodes: Sequence[Any]) -> Self:
        """Add several nodes, with an edge from each to the next.

        No edge is added to the first node or from the last one.

        Args:
            nodes: Functions, or `(name, function)` pairs, in the order in which they run.

        Example:
            builder.add_sequence([load, clean, ("save", write_file)]).add_edge(START, "load")
        """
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
        """Run one node after another. Nodes that follow the same node run in parallel.

        Args:
            start_key: The node that runs first, or `START`. Given a list of nodes, which must have
                been added already, `end_key` waits until all of them have run.
            end_key: The node that runs next, or `END`.

        Example:
            builder.add_edge(START, "plan")
            builder.add_edge(["search", "calculate"], "answer")
        """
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
        """After a node, let a function choose what runs next. That function is called a router.

        Args:
            source: The node after which the router is called, or `START`.
            path: The router. It takes the state, with the update of `source` applied, and returns a
                node's name, `END`, a `Send`, or a list of these to run in parallel.
            path_map: A dict from what the router returns to a node's name, or a list of the names
                that it may return. Any other result raises `KeyError`. By default, the names in the
                router's `Literal` return annotation, if it has one.
            default: Where to go when the router's result is not in `path_map` or, if there is no
                map, is not a node's name. Not portable to LangGraph.

        Example:
            builder.add_conditional_edges(
                "review", lambda state: state["approved"], {True: END, False: "revise"}
            )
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
        """Refuse a repeated name, unless an earlier execution of a notebook cell added it."""
        cell = current_cell()
        if cell is None or cell is self._cells.get(key):
            raise ValueError(f"{problem}. Give the second one another name, or remove the first.")

    def set_entry_point(self, key: str) -> Self:
        """Start each run at a node. The same as `add_edge(START, key)`.

        Args:
            key: The node's name.
        """
        return self.add_edge(START, key)

    def set_conditional_entry_point(
        self, path: Any, path_map: _PathMap = None, *, default: str | None = None
    ) -> Self:
        """Let a router choose the first node. The same as `add_conditional_edges(START, ...)`.

        Args:
            path: The router. It takes the state, with the input applied, and returns a node's name,
                `END`, a `Send`, or a list of these.
            path_map: A dict from what the router returns to a node's name, or a list of the names
                that it may return.
            default: Where to go when the router's result leads nowhere. Not portable to LangGraph.
        """
        return self.add_conditional_edges(START, path, path_map, default=default)

    def set_finish_point(self, key: str) -> Self:
        """End a branch after a node. The same as `add_edge(key, END)`.

        Args:
            key: The node's name.
        """
        return self.add_edge(key, END)

    def set_node_defaults(
        self,
        *,
        retry_policy: _Retries = None,
        cache_policy: CachePolicy | None = None,
        error_handler: Any = None,
        timeout: "float | timedelta | TimeoutPolicy | None" = None,
    ) -> Self:
        """Set policies for every node that has none of its own, whenever it is added.

        `compile` applies them. An argument left as None keeps what an earlier call set. `add_node`
        describes each policy in full.

        Args:
            retry_policy: A `RetryPolicy`, or a list of them, to run a failed node again.
            cache_policy: A `CachePolicy`, to reuse a node's result for an input that it has seen.
            error_handler: A function that runs in the place of a node that has failed.
            timeout: The limit on one attempt: seconds, a `timedelta` or a `TimeoutPolicy`. Every
                node must then be async.
        """
        given = {
            "retry_policies": _validate.retries(retry_policy),
            "cache_policy": cache_policy,
            "error_handler": error_handler and as_action(error_handler, "The error_handler"),
            "timeout": TimeoutPolicy.coerce(timeout),
        }
        self._defaults |= {field: policy for field, policy in given.items() if policy}
        return self

    def remove_node(self, name: str) -> Self:
        """Remove a node, its edges, and the routers that follow it.

        An edge that waited for several nodes goes on waiting for the others. A path map or
        `destinations` that names the node is left as it is, and `compile` reports it. Graphs that
        are already compiled do not change. Not portable to LangGraph.

        Args:
            name: The node's name.

        Raises:
            ValueError: There is no such node.
        """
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
        """Remove the edge that `add_edge` added with the same arguments.

        Graphs that are already compiled do not change. Not portable to LangGraph.

        Args:
            start_key: The node that the edge leaves, or the list of nodes that it waits for.
            end_key: The node that it leads to.

        Raises:
            ValueError: There is no such edge.
        """
        edge = _validate.edge(start_key, end_key)
        edges: list[Any] = self._draft.joins if isinstance(edge, Join) else self._draft.edges
        if edge not in edges:
            known = [f"{s} → {t}" for s, t in (*self._draft.edges, *self._draft.joins)]
            wanted = f"{edge[0]} → {edge[1]}"
            raise ValueError(f"There is no edge {wanted} to remove. {suggest(wanted, known)}")
        edges.remove(edge)
        return self

    def validate(self, interrupt: Sequence[str] | None = None) -> Self:
        """Check that the graph can be compiled. `check` finds mistakes that would compile.

        Args:
            interrupt: The names of nodes to pause at, which must exist too.

        Raises:
            ValueError: Nothing leaves `START`, or something names a node that does not exist.
        """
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
        """Check the graph, and return a form of it that can run.

        Later changes to the builder do not reach the result: compile again to use them.

        Args:
            checkpointer: A saver, such as `InMemorySaver()`, that stores the state after each
                superstep, so that a run can be resumed, inspected and replayed. Each call then
                needs a config such as `{"configurable": {"thread_id": "1"}}`. In a subgraph, None
                uses the parent's saver and starts each call afresh, True also keeps the subgraph's
                state from one call to the next, and False stores nothing.
            cache: Where nodes with a `cache_policy` keep results, such as `InMemoryCache()`.
            store: Memory that all threads share, such as `InMemoryStore()`. Nodes reach it as
                `runtime.store`, or through a parameter named `store`.
            interrupt_before: The nodes to pause before, or "*" for all. With a checkpointer,
                `invoke(None, config)` continues.
            interrupt_after: The nodes to pause after, or "*" for all.
            debug: If True, runs print each node's update and the state after each superstep.
            name: The graph's name in traces, and as a node or an agent. By default, "LangGraph".
            recursion_limit: The number of supersteps at which a call raises `GraphRecursionError`;
                10007 by default. A call's config overrides it. Not portable to LangGraph.
            executor: A `concurrent.futures.Executor` to run the nodes on, such as a process pool or
                a Dask client's `get_executor()`. Not portable to LangGraph.

        Raises:
            ValueError: Nothing leaves `START`, something names a node that does not exist, or a
                sync node has a timeout.
        """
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


def _written_through(edit: Callable[..., Any]) -> Any:
    """Wrap a method of `set`, so that what it changes is copied to the builder's list of edges."""

    def method(self: "EdgeSet", *arguments: Any) -> Any:
        self._read()  # The builder may have gained edges since this set was made.
        result = edit(self, *arguments)
        added = sorted((plain(source), plain(to)) for source, to in self.difference(self._edges))
        self._edges[:] = [*(edge for edge in self._edges if edge in self), *added]
        return result

    return method


class EdgeSet(set[tuple[str, str]]):
    """What `builder.edges` returns: a set whose edits reach the builder.

    The builder keeps its edges in a list. LangGraph keeps them in a set, which programs edit in
    place, as in `builder.edges.remove(("a", "b"))`.
    """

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
