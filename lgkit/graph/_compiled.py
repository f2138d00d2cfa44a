"""A compiled graph's methods. Each hands one flow of the engine to one of the two drivers."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from itertools import islice
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from lgkit._engine import settings
from lgkit._engine.drivers import threads
from lgkit._engine.drivers.requests import Flow
from lgkit._engine.history import edit, snapshots
from lgkit._engine.policies import cache_namespace
from lgkit._engine.program import Executable, Node, Program, subgraph_of
from lgkit._engine.schema import ROOT
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.constants import START
from lgkit.graph import _calls
from lgkit.graph._drawable import Drawable
from lgkit.graph._runnable import RunnableLike
from lgkit.graph._validate import validate
from lgkit.runtime import RunControl
from lgkit.types import Durability, StateSnapshot, StateUpdate

if TYPE_CHECKING:
    from lgkit.graph._builder import StateGraph

_Config = Mapping[str, Any]
_Names = Sequence[str] | str
_Version = Literal["v1", "v2"]
_Result = TypeVar("_Result")
_HISTORY_BATCH = 32


class Subscriptable:
    """Lets annotations such as `StateGraph[State, Context]` be written."""

    def __class_getitem__(cls, parameters: Any) -> Any:
        return GenericAlias(cls, parameters)


class CompiledStateGraph(Executable, Drawable, RunnableLike, Subscriptable):
    """A graph that can run. `StateGraph.compile` makes it."""

    stream_mode: _Names = "updates"

    def __init__(self, builder: "StateGraph", program: Program, **attributes: Any) -> None:
        self.builder = builder
        self._program = program
        vars(self).update(attributes)
        _calls.check_services(self)
        self._become_runnable()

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

        A dict starts a run, None continues the thread, and `Command(resume=...)` answers it.
        """
        return threads.drive(_calls.invocation(_calls.arguments(locals()), False))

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
        return await _async_driver().drive(_calls.invocation(_calls.arguments(locals()), True))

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
        """Run as `invoke` does, yielding what happens. The next step waits for the reader."""
        return threads.stream(*_calls.streaming(_calls.arguments(locals()), False))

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
        return _async_driver().stream(*_calls.streaming(_calls.arguments(locals()), True))  # type: ignore[no-any-return]

    def get_state(self, config: _Config, *, subgraphs: bool = False) -> StateSnapshot:
        """Return the thread's latest snapshot, or that of the checkpoint that `config` names."""
        return threads.drive(snapshots.get_state(*self._at(config), subgraphs))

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
        """Yield the thread's snapshots, newest first, across all branches."""
        yield from threads.drive(snapshots.get_history(*self._at(config), filter, before, limit))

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
        """Write `values` as if `as_node` had returned them. Return the new checkpoint's config."""
        return self.bulk_update_state(config, [[StateUpdate(values, as_node, task_id)]])

    async def aupdate_state(
        self, config: _Config, values: Any, as_node: str | None = None, task_id: str | None = None
    ) -> dict[str, Any]:
        return await self.abulk_update_state(config, [[StateUpdate(values, as_node, task_id)]])

    def bulk_update_state(
        self, config: _Config, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> dict[str, Any]:
        """Apply several supersteps of edits, each of which becomes one checkpoint."""
        return threads.drive(edit.update_state(*self._at(config), supersteps, False))

    async def abulk_update_state(
        self, config: _Config, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> dict[str, Any]:
        return await _adrive(edit.update_state(*self._at(config), supersteps, True))

    def _at(self, config: _Config) -> tuple[BaseCheckpointSaver, Self, _Config]:
        config = settings.merge(self.config, config)
        caller = config["configurable"].get(settings.TASK)
        saver = self.checkpointer
        if not isinstance(saver, BaseCheckpointSaver):
            saver = caller.run.saver if caller and saver is not False else None
        if saver is None:
            raise ValueError(
                "No checkpointer set, so this graph keeps no history. "
                "Compile it with checkpointer=InMemorySaver()."
            )
        return saver, self, config

    def with_config(self, config: _Config | None = None, **kwargs: Any) -> Self:
        """Return a copy whose every run has this config."""
        return self.copy({"config": settings.merge(self.config, {**(config or {}), **kwargs})})

    def get_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> Iterator[tuple[str, Any]]:
        for name, spec in self._blueprint.nodes.items():
            child: Any = subgraph_of(spec.action)
            if child is None or child.checkpointer is False or child._program is self._program:
                continue
            inner = child.get_subgraphs(recurse=True) if recurse else ()
            found = [(name, child), *((f"{name}|{path}", graph) for path, graph in inner)]
            yield from (pair for pair in found if namespace in (None, pair[0]))

    async def aget_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> AsyncIterator[tuple[str, Any]]:
        for pair in self.get_subgraphs(namespace=namespace, recurse=recurse):
            yield pair

    def clear_cache(self, nodes: Sequence[str] | None = None) -> None:
        """Forget the cached results of `nodes`, or of all."""
        if self.cache is None:
            raise ValueError(
                "No cache is set for this graph. Compile it with cache=InMemoryCache()."
            )
        specs = self._blueprint.nodes
        self.cache.clear(
            [cache_namespace(n, specs[n].action) for n in nodes or specs if n in specs]
        )

    async def aclear_cache(self, nodes: Sequence[str] | None = None) -> None:
        self.clear_cache(nodes)


def _async_driver() -> Any:
    from lgkit._engine.drivers import aio

    return aio


async def _adrive(flow: Flow[_Result]) -> _Result:
    return await _async_driver().drive(flow)  # type: ignore[no-any-return]
