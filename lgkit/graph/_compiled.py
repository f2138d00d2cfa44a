"""A compiled graph's public methods. Each hands one flow of the engine to one of the two drivers.

A method and its async twin differ only in the driver, so they share their documentation.
"""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from itertools import islice
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from lgkit._engine import configs
from lgkit._engine.drivers import threads
from lgkit._engine.drivers.requests import Flow
from lgkit._engine.history import snapshots
from lgkit._engine.policies import cache_namespace
from lgkit._engine.program import Executable, Node, Program, graph_of
from lgkit._engine.schema import ROOT
from lgkit._engine.settings import Options
from lgkit._langgraph import LGKIT_TASK, SAVER, TASK_ID, handed_a_saver, nesting, pair_with_twins
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.constants import START
from lgkit.graph import _calls
from lgkit.graph._calls import Reading
from lgkit.graph._drawable import Drawable
from lgkit.graph._runnable import RunnableLike, register_as_runnable
from lgkit.graph._validate import validate
from lgkit.runtime import RunControl
from lgkit.types import Durability, StateSnapshot, StateUpdate

if TYPE_CHECKING:
    from lgkit.graph._builder import StateGraph

_Config = Mapping[str, Any]
_Names = Sequence[str] | str
_Version = Literal["v1", "v2"]
_Result = TypeVar("_Result")
_Method = TypeVar("_Method", bound=Callable[..., Any])
_HISTORY_BATCH = 32


def _async_twin_of(method: Callable[..., Any]) -> Callable[[_Method], _Method]:
    """Give an async method the docstring of its plain twin."""

    def document(twin: _Method) -> _Method:
        twin.__doc__ = f"The async form of `{method.__name__}`.\n\n        {method.__doc__}"
        return twin

    return document


class Subscriptable:
    """Lets annotations such as `StateGraph[State, Context]` be written."""

    def __class_getitem__(cls, parameters: Any) -> Any:
        return GenericAlias(cls, parameters)


class CompiledStateGraph(Executable, Drawable, RunnableLike, Subscriptable):
    """A graph that can run. `StateGraph.compile` makes it.

    Args:
        builder: The `StateGraph` that it was compiled from.
        program: The nodes and edges, prepared for running.
        **attributes: The arguments of `compile`, such as `checkpointer`, kept as attributes.
    """

    stream_mode: _Names = "updates"

    def __init__(self, builder: "StateGraph", program: Program, **attributes: Any) -> None:
        self.builder = builder
        self._program = program
        vars(self).update(attributes)
        _calls.check_services(self)

    @property
    def nodes(self) -> Mapping[str, Node]:
        return self._program.nodes

    @property
    def context_schema(self) -> Any:
        return self._program.context_schema

    @property
    def input_channels(self) -> str:
        return START

    @property
    def output_channels(self) -> list[str] | str:
        """The keys that `invoke` returns."""
        output = self._program.schemas.output
        return ROOT if output.is_root else list(output.stored)

    @property
    def stream_channels(self) -> list[str] | str:
        """The keys that streams and snapshots show."""
        return ROOT if self._program.is_root else self.stream_channels_list

    @property
    def stream_channels_list(self) -> list[str]:
        return list(self._program.keys)

    def validate(self) -> Self:
        """Raise a `ValueError` if a breakpoint that was set after compiling names no node."""
        stops = (self.interrupt_before_nodes, self.interrupt_after_nodes)
        validate(self._blueprint, [name for each in stops if each != "*" for name in each])
        return self

    def invoke(
        self,
        input: Any,
        config: _Config | None = None,
        *,
        context: Any = None,
        stream_mode: _Names = "values",
        print_mode: _Names = (),
        output_keys: _Names | None = None,
        interrupt_before: _Names | None = None,
        interrupt_after: _Names | None = None,
        durability: Durability | None = None,
        control: RunControl | None = None,
        version: _Version = "v1",
        **kwargs: Any,
    ) -> Any:
        """Run to the end or to a pause, and return the state.

        Args:
            input: A dict of state keys starts a run. None continues the thread where it stopped.
                `Command(resume=...)` answers the question that it paused at.
            config: LangChain's settings, such as `recursion_limit`, `tags` and `callbacks`. With a
                checkpointer it must name a thread: `{"configurable": {"thread_id": "1"}}`. A
                snapshot's config runs on from that checkpoint, on a new branch.
            context: What nodes get as `runtime.context`. It is not stored.
            stream_mode: With any other than "values", return the list of what `stream` yields.
            print_mode: Stream modes whose chunks are also printed.
            output_keys: The state keys to show. One name alone gives that key's value.
            interrupt_before: Nodes to pause before, or "*" for all. If any are given, they take the
                place of `compile`'s.
            interrupt_after: Nodes to pause after, likewise.
            durability: "sync", the default, stores each checkpoint before the next superstep, and
                so does "async". "exit" stores only the last.
            control: A `RunControl`, through which another thread can stop the run between steps.
            version: "v2" returns a `GraphOutput`, with the state and the questions apart.
            **kwargs: `subgraphs` and `debug`, as for `stream`. Others have no effect, and warn.

        Returns:
            The keys of the output schema, or None if neither the input nor a node wrote any. After
            a pause, "__interrupt__" lists the questions.
        """
        options = Options(
            False, context, output_keys, interrupt_before, interrupt_after, durability, control
        )
        reading = Reading(stream_mode, print_mode, version)
        return threads.drive(_calls.invocation(self, input, config, options, reading, kwargs))

    @_async_twin_of(invoke)
    async def ainvoke(
        self,
        input: Any,
        config: _Config | None = None,
        *,
        context: Any = None,
        stream_mode: _Names = "values",
        print_mode: _Names = (),
        output_keys: _Names | None = None,
        interrupt_before: _Names | None = None,
        interrupt_after: _Names | None = None,
        durability: Durability | None = None,
        control: RunControl | None = None,
        version: _Version = "v1",
        **kwargs: Any,
    ) -> Any:
        options = Options(
            True, context, output_keys, interrupt_before, interrupt_after, durability, control
        )
        reading = Reading(stream_mode, print_mode, version)
        return await _adrive(_calls.invocation(self, input, config, options, reading, kwargs))

    def stream(
        self,
        input: Any,
        config: _Config | None = None,
        *,
        context: Any = None,
        stream_mode: _Names | None = None,
        print_mode: _Names = (),
        output_keys: _Names | None = None,
        interrupt_before: _Names | None = None,
        interrupt_after: _Names | None = None,
        durability: Durability | None = None,
        control: RunControl | None = None,
        subgraphs: bool = False,
        debug: bool | None = None,
        version: _Version = "v1",
        **kwargs: Any,
    ) -> Iterator[Any]:
        """Run as `invoke` does, and yield what happens. The next superstep waits for the reader.

        Args:
            input: A dict of state keys starts a run. None continues the thread where it stopped.
                `Command(resume=...)` answers the question that it paused at.
            config: LangChain's settings, such as `recursion_limit`, `tags` and `callbacks`. With a
                checkpointer it must name a thread: `{"configurable": {"thread_id": "1"}}`. A
                snapshot's config runs on from that checkpoint, on a new branch.
            context: What nodes get as `runtime.context`. It is not stored.
            stream_mode: What to yield. A list of modes yields (mode, chunk) pairs.
                "updates", the default: what each node returned.
                "values": the whole state, after each superstep.
                "messages": (message, metadata) for each token of a model and each new message.
                "custom": what nodes pass to their stream writer.
                "tools": the start and end of each tool call.
                "tasks", "checkpoints": each of those, in full. "debug" is both.
            print_mode: Stream modes whose chunks are also printed.
            output_keys: The state keys to show. One name alone gives that key's value.
            interrupt_before: Nodes to pause before, or "*" for all. If any are given, they take the
                place of `compile`'s.
            interrupt_after: Nodes to pause after, likewise.
            durability: "sync", the default, stores each checkpoint before the next superstep, and
                so does "async". "exit" stores only the last.
            control: A `RunControl`, through which another thread can stop the run between steps.
            subgraphs: Also yield from inside subgraphs. Each item then begins with its namespace.
            debug: Print the values and updates. By default, as `compile` was told.
            version: "v2" yields dicts with the keys "type", "ns" and "data", whatever the mode.
            **kwargs: They have no effect, and warn.
        """
        options = Options(
            False, context, output_keys, interrupt_before, interrupt_after, durability, control
        )
        reading = Reading(stream_mode or self._mode(config), print_mode, version, subgraphs, debug)
        return threads.stream(*_calls.streaming(self, input, config, options, reading, kwargs))

    @_async_twin_of(stream)
    def astream(
        self,
        input: Any,
        config: _Config | None = None,
        *,
        context: Any = None,
        stream_mode: _Names | None = None,
        print_mode: _Names = (),
        output_keys: _Names | None = None,
        interrupt_before: _Names | None = None,
        interrupt_after: _Names | None = None,
        durability: Durability | None = None,
        control: RunControl | None = None,
        subgraphs: bool = False,
        debug: bool | None = None,
        version: _Version = "v1",
        **kwargs: Any,
    ) -> AsyncIterator[Any]:
        options = Options(
            True, context, output_keys, interrupt_before, interrupt_after, durability, control
        )
        reading = Reading(stream_mode or self._mode(config), print_mode, version, subgraphs, debug)
        flow, outbox = _calls.streaming(self, input, config, options, reading, kwargs)
        return _async_driver().stream(flow, outbox)  # type: ignore[no-any-return]

    def _mode(self, config: _Config | None) -> _Names:
        """Return the default stream mode. As in LangGraph, a node's own config changes it."""
        given = (config.get("configurable") or {}) if isinstance(config, Mapping) else {}
        return "values" if LGKIT_TASK in given or TASK_ID in given else self.stream_mode

    def get_state(self, config: _Config, *, subgraphs: bool = False) -> StateSnapshot:
        """Return the thread's latest snapshot, or that of the checkpoint that `config` names.

        Args:
            config: Names the thread, as in `{"configurable": {"thread_id": "1"}}`, and perhaps a
                `checkpoint_id` or a subgraph's `checkpoint_ns`.
            subgraphs: Give each task's `state` as its subgraph's snapshot, and not as a config.
        """
        return threads.drive(snapshots.get_state(*self._at(config), subgraphs))

    @_async_twin_of(get_state)
    async def aget_state(self, config: _Config, *, subgraphs: bool = False) -> StateSnapshot:
        return await _adrive(snapshots.get_state(*self._at(config), subgraphs))

    def get_state_history(
        self,
        config: _Config,
        *,
        filter: Mapping[str, Any] | None = None,
        before: _Config | None = None,
        limit: int | None = None,
    ) -> Iterator[StateSnapshot]:
        """Yield the thread's snapshots, newest first, across all branches.

        Args:
            config: Names the thread, and perhaps a subgraph's `checkpoint_ns`. With a
                `checkpoint_id`, only that checkpoint is yielded.
            filter: Only those whose metadata has these values, as in `{"source": "input"}`.
            before: Only those older than the checkpoint that this config names.
            limit: At most this many.
        """
        yield from threads.drive(snapshots.get_history(*self._at(config), filter, before, limit))

    @_async_twin_of(get_state_history)
    async def aget_state_history(
        self,
        config: _Config,
        *,
        filter: Mapping[str, Any] | None = None,
        before: _Config | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[StateSnapshot]:
        saver, graph, config = self._at(config)
        found = await _adrive(snapshots.get_history(saver, graph, config, filter, before, limit))
        while batch := await saver._off_loop(lambda: list(islice(found, _HISTORY_BATCH))):
            for snapshot in batch:
                yield snapshot

    def update_state(
        self, config: _Config, values: Any, as_node: str | None = None, task_id: str | None = None
    ) -> dict[str, Any]:
        """Write `values` as if `as_node` had returned them. That makes a new checkpoint.

        The values go through the reducers, and the node's edges decide what is due next.

        Args:
            config: Names the thread. With a `checkpoint_id`, the edit starts a branch there.
            values: Whatever a node may return: a dict of state keys, a `Command` or None.
            as_node: The node to act as. By default, the one that ran last.
            task_id: Which due task the values are the result of, if several have that node.

        Returns:
            The new checkpoint's config. `invoke(None, that)` runs on from the edit.
        """
        return self.bulk_update_state(config, [[StateUpdate(values, as_node, task_id)]])

    @_async_twin_of(update_state)
    async def aupdate_state(
        self, config: _Config, values: Any, as_node: str | None = None, task_id: str | None = None
    ) -> dict[str, Any]:
        return await self.abulk_update_state(config, [[StateUpdate(values, as_node, task_id)]])

    def bulk_update_state(
        self, config: _Config, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> dict[str, Any]:
        """Apply several supersteps of edits, each of which becomes one checkpoint.

        Args:
            config: Names the thread, and perhaps the checkpoint to start from.
            supersteps: For each superstep a list of `StateUpdate(values, as_node)`, which act
                as nodes that ran in parallel.

        Returns:
            The last checkpoint's config.
        """
        return threads.drive(self._edit(config, supersteps, asynchronous=False))

    @_async_twin_of(bulk_update_state)
    async def abulk_update_state(
        self, config: _Config, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> dict[str, Any]:
        return await _adrive(self._edit(config, supersteps, asynchronous=True))

    def _edit(
        self, config: _Config, supersteps: Sequence[Sequence[StateUpdate]], *, asynchronous: bool
    ) -> Flow[dict[str, Any]]:
        from lgkit._engine.edit import update_state  # Most programs never need it.

        return update_state(*self._at(config), supersteps, asynchronous)

    def _at(self, config: _Config) -> tuple[BaseCheckpointSaver, Self, _Config]:
        """Return the saver, the graph and the whole config. A subgraph uses its caller's saver."""
        config = configs.merge(self.config, config)
        configurable, saver = config["configurable"], self.checkpointer
        caller = configurable.get(LGKIT_TASK)
        if handed_a_saver(configurable) and saver is not False:
            saver = configurable[SAVER]
            saver = saver if isinstance(saver, BaseCheckpointSaver) else nesting().own_saver(saver)
        elif not isinstance(saver, BaseCheckpointSaver):
            saver = caller.settings.saver if caller and saver is not False else None
        if saver is None:
            raise ValueError(
                "No checkpointer set, so this graph keeps no history. "
                "Compile it with checkpointer=InMemorySaver()."
            )
        return saver, self, config

    def with_config(self, config: _Config | None = None, **kwargs: Any) -> Self:
        """Return a copy whose every run has this config.

        Args:
            config: Settings to add to the graph's own. A call's config is laid over both.
            **kwargs: More of them, as in `with_config(recursion_limit=10)`.
        """
        return self.copy({"config": configs.merge(self.config, {**(config or {}), **kwargs})})

    def get_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> Iterator[tuple[str, Any]]:
        """Yield (node name, graph) for each node that is a graph or refers to one.

        Args:
            namespace: Only the one with this name.
            recurse: Also their subgraphs, under names such as "outer|inner".
        """
        for name, spec in self._blueprint.nodes.items():
            child = graph_of(spec.action)
            if child is None or child.checkpointer is False or child.nodes is self.nodes:
                continue
            inner = child.get_subgraphs(recurse=True) if recurse else ()
            found = [(name, child), *((f"{name}|{path}", graph) for path, graph in inner)]
            yield from (pair for pair in found if namespace in (None, pair[0]))

    @_async_twin_of(get_subgraphs)
    async def aget_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> AsyncIterator[tuple[str, Any]]:
        for pair in self.get_subgraphs(namespace=namespace, recurse=recurse):
            yield pair

    def clear_cache(self, nodes: Sequence[str] | None = None) -> None:
        """Forget cached results.

        Args:
            nodes: The names of the nodes whose results to forget. By default, all.
        """
        if self.cache is None:
            raise ValueError(
                "No cache is set for this graph. Compile it with cache=InMemoryCache()."
            )
        specs = self._blueprint.nodes
        self.cache.clear(
            [cache_namespace(n, specs[n].action) for n in nodes or specs if n in specs]
        )

    @_async_twin_of(clear_cache)
    async def aclear_cache(self, nodes: Sequence[str] | None = None) -> None:
        self.clear_cache(nodes)


pair_with_twins("graphs", CompiledStateGraph)
register_as_runnable(CompiledStateGraph)


def _async_driver() -> Any:
    from lgkit._engine.drivers import aio

    return aio


async def _adrive(flow: Flow[_Result]) -> _Result:
    return await _async_driver().drive(flow)  # type: ignore[no-any-return]
