"""Let the debugger's hook into LangGraph's graphs, as the engine lets it into lgkit's.

LangGraph has no such hook. So the debugger runs a *watched* copy of a graph, whose nodes and
routers ask the hook what to call and tell it what happens. The user's graph is never changed.

A subgraph may be called from anywhere, such as deep inside a tool. While the debugger runs a step,
`Pregel.stream` is therefore wrapped. A call that finds the hook in its config runs a watched copy
too, and any other call passes straight through.
"""

import asyncio
import copy
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, aclosing, closing, contextmanager
from functools import wraps
from typing import Any, Protocol

from langchain_core.runnables import Runnable
from langgraph._internal._config import ensure_config
from langgraph._internal._runnable import coerce_to_runnable
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
from langgraph.pregel import Pregel

from lgkit._abandoning import Abandoned, is_abandoned
from lgkit._bridge import channels, keys
from lgkit._bridge.calls import RESUMING, SubgraphSaver
from lgkit._bridge.lgkit_parent import graph_path
from lgkit._bridge.whole_states import WholeStates, with_snapshots
from lgkit._engine.hooks import TaskInfo
from lgkit.checkpoint._views import task_id
from lgkit.constants import START


class Watcher(Protocol):
    """What a watched graph needs of the debugger. The first two are those of the engine's hook."""

    def resolve(self, task: TaskInfo, action: Any, *, router: bool) -> Any: ...
    def child_at_checkpoint(self, graph: Any, config: dict[str, Any]) -> None: ...

    def running(self, task: TaskInfo) -> AbstractContextManager[None]:
        """Surround one attempt of a task: its node, and then its routers."""

    def checking(
        self, task: TaskInfo, keys: Collection[str], state: Any, *, router: bool
    ) -> Callable[[Any], None]:
        """Hear that a node or router is given `state`. Return what to call with its result."""

    def storing(self) -> AbstractContextManager[None]:
        """Surround a write to the saver, and drop it if the step has been abandoned.

        LangGraph may make the write from a callback, which has none of the step's context.
        """

    def stored_step(self, graph: Any, namespace: str, checkpoint_id: str) -> None:
        """Hear that a graph has come to a checkpoint, and that all before it is stored."""


class Watched:
    """One call of a LangGraph graph under the debugger.

    Attributes:
        original: The user's graph.
        graph: The copy to run.
        hook: The debugger.
        saver: The saver to run it with, or None if it keeps no history.
    """

    def __init__(self, original: Any, hook: Watcher, saver: SubgraphSaver | None) -> None:
        self.original, self.hook = original, hook
        self.graph = copy.copy(original)
        self.graph.channels = with_snapshots(original.channels)
        self.graph.nodes = {name: self._node(name, node) for name, node in original.nodes.items()}
        self._whole = saver and WholeStates(saver, original, hook.storing)
        self.saver = self._whole and self._whole.saver

    def _node(self, name: str, node: Any) -> Any:
        writers = [self._writer(name, writer) for writer in node.writers]
        bound = node.bound if name == START else _Latest(self, name, node.bound, router=False)
        asking = node.copy({"bound": bound, "writers": writers})
        # `bound` stays as it is, since the keys of a node's cache are made from it.
        twin = copy.copy(node)
        vars(twin).update(writers=writers, flat_writers=asking.flat_writers, node=asking.node)
        if asking.node is not None:
            vars(twin)["node"] = _Task(self, name, asking.node)
        return twin

    def _writer(self, name: str, writer: Any) -> Any:
        """Of what runs after a node, a router is a method of the tuple that describes it."""
        router = getattr(getattr(writer, "func", None), "__self__", None)
        if not (isinstance(router, tuple) and hasattr(router, "path")):
            return writer
        router = router._replace(path=_Latest(self, name, router.path, router=True))  # type: ignore[attr-defined]
        twin = copy.copy(writer)
        twin.func, twin.afunc = router._route, router._aroute
        return twin

    def will_write(self, config: Mapping[str, Any]) -> None:
        if self._whole:
            self._whole.expect(config["configurable"][keys.TASK_ID])

    def withdraw_questions(self, task: TaskInfo, config: Mapping[str, Any]) -> None:
        """Hear that a task paused without asking. LangGraph would keep what it asked last time."""
        if self.saver and task.id:
            entries = config["configurable"]
            at = {"checkpoint_ns": "|".join(task.namespace), "checkpoint_id": task.checkpoint_id}
            writes = [(channels.INTERRUPT, ())]
            self.saver.put_writes({"configurable": entries | at}, writes, entries[keys.TASK_ID])

    def reached(self, chunk: Mapping[str, Any]) -> dict[str, Any]:
        """Take a chunk of the `checkpoints` stream, and return the stored checkpoint's config."""
        assert self._whole and self.saver
        config: Any = self.saver._stored_as(chunk["config"])
        self._whole.wait_until_stored(config)
        at = config["configurable"]
        self.hook.stored_step(self.original, at.get("checkpoint_ns", ""), at["checkpoint_id"])
        return dict(config)


def _info(node: str, config: Mapping[str, Any]) -> TaskInfo:
    """Name the task as lgkit would, so that the debugger can do so before it has run.

    An error handler is named as the task that it stands in for. In an edit there is no task.
    """
    metadata, entries = config.get("metadata") or {}, config["configurable"]
    if metadata.get("langgraph_node") != node or keys.SCRATCHPAD not in entries:
        return TaskInfo("", node, (), "")
    path = graph_path(metadata)
    checkpoint_id = entries["checkpoint_map"]["|".join(path)]
    return TaskInfo(
        task_id(checkpoint_id, metadata["langgraph_path"][1]), node, path, checkpoint_id
    )


class _Task(Runnable[Any, Any]):
    """A node with all that runs after it."""

    def __init__(self, call: Watched, node: str, steps: Any) -> None:
        self._call, self._node, self._steps = call, node, steps

    def invoke(self, input: Any, config: Any = None, **options: Any) -> Any:
        with _Attempt(self._call, self._node, config):
            return self._steps.invoke(input, config, **options)

    async def ainvoke(self, input: Any, config: Any = None, **options: Any) -> Any:
        with _Attempt(self._call, self._node, config):
            return await self._steps.ainvoke(input, config, **options)


class _Dropped(GraphBubbleUp):
    """`Abandoned` as a signal, which LangGraph neither retries, handles, stores nor logs."""


@contextmanager
def _past_the_users_handlers() -> Iterator[None]:
    """Surround a subgraph. The node that called it might catch `_Dropped`, and carry on."""
    try:
        yield
    except _Dropped:
        raise Abandoned from None


class _Attempt:
    """Tells the debugger of a task, and the saver that the task's writes are on their way."""

    def __init__(self, call: Watched, node: str, config: Any) -> None:
        self._call, self._config = call, config
        task = self._task = _info(node, config)
        failed = node.removeprefix("__error_handler__")
        self._running = None if node == START else call.hook.running(task._replace(node=failed))

    def __enter__(self) -> None:
        try:
            if self._running:
                self._running.__enter__()
        except Abandoned:
            raise _Dropped from None

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        if error is None or isinstance(error, ParentCommand):
            self._call.will_write(self._config)
        elif isinstance(error, GraphInterrupt) and not error.args[0]:
            self._call.withdraw_questions(self._task, self._config)
        if self._running:
            self._running.__exit__(kind, error, traceback)
        if is_abandoned.get()() and isinstance(error, Exception | Abandoned):
            raise _Dropped from None


class _Latest(Runnable[Any, Any]):
    """A node's or a router's code, as the debugger has it at the moment of the call."""

    def __init__(self, call: Watched, node: str, given: Any, *, router: bool) -> None:
        self._call, self._node, self._given, self._router = call, node, given, router

    def _begin(self, state: Any, config: Any) -> tuple[Any, Callable[[Any], None]]:
        hook, router, task = self._call.hook, self._router, _info(self._node, config)
        latest = hook.resolve(task, self._given, router=router)
        runnable = coerce_to_runnable(latest, name=None if router else self._node, trace=router)
        shown = self._call.original.stream_channels_asis
        if isinstance(shown, str) or isinstance(runnable, Pregel):
            return runnable, lambda result: None
        return runnable, hook.checking(task, self._call.original.channels, state, router=router)

    def invoke(self, input: Any, config: Any = None, **options: Any) -> Any:
        runnable, check = self._begin(input, config)
        check(result := runnable.invoke(input, config, **options))
        return result

    async def ainvoke(self, input: Any, config: Any = None, **options: Any) -> Any:
        runnable, check = self._begin(input, config)
        check(result := await runnable.ainvoke(input, config, **options))
        return result


# Subgraphs


class _Subgraph:
    """One call of `stream` on a subgraph. It also reads `checkpoints`, to hold it at each."""

    def __init__(self, graph: Any, config: Any, entries: Any, options: dict[str, Any]) -> None:
        saver = entries.get(keys.SAVER) if graph.checkpointer is not False else None
        is_given = keys.TASK_ID in ((config or {}).get("configurable") or {})
        mode = options.get("stream_mode") or ("values" if is_given else graph.stream_mode)
        self.call = Watched(graph, entries[keys.HOOK], saver and WholeStates.plain(saver))
        # Without a saver, LangGraph fails if it is to wait for one.
        own = {**entries, keys.DURABILITY: "async"}
        if self.call.saver:
            own[keys.SAVER] = self.call.saver
            own |= {keys.RESUMING: RESUMING} if self.call.saver.tells_each_call else {}
        self._wanted = [mode] if isinstance(mode, str) else list(mode)
        self._names_mode, self._names_path = isinstance(mode, list), options.get("subgraphs")
        self._own_path: Any = None
        self.config = {**(config or {}), "configurable": own}
        self.options = {**options, "stream_mode": [*self._wanted, "checkpoints"]}
        if self.call.saver:
            self.options["durability"] = "sync"

    def split(self, item: Any) -> tuple[Mapping[str, Any] | None, list[Any]]:
        """Return the graph's own checkpoint if `item` is one, and what the caller is to get."""
        shown: Any
        if isinstance(item, dict):
            path, mode, data, shown = item["ns"], item["type"], item["data"], item
        else:
            path, mode, data = item if self._names_path else ((), *item)
            parts = (*[path][: bool(self._names_path)], *[mode][: self._names_mode], data)
            shown = parts if len(parts) > 1 else data
        if mode == "checkpoints" and self._own_path is None:
            self._own_path = path
        is_own = mode == "checkpoints" and path == self._own_path
        return data if is_own else None, [shown] if mode in self._wanted else []

    def offer(self, chunk: Mapping[str, Any]) -> None:
        """Wait until the debugger lets the graph go on. Writing the input is not worth a stop."""
        config = self.call.reached(chunk)
        if list(chunk["next"]) != [START]:
            self.call.hook.child_at_checkpoint(self.call.original, config)


def _as_subgraph(graph: Any, config: Any, options: dict[str, Any]) -> _Subgraph | None:
    entries = ensure_config(graph.config, config)["configurable"]
    is_watched = keys.HOOK in entries and keys.TASK_ID in entries
    return _Subgraph(graph, config, entries, options) if is_watched else None


_usual: dict[str, Any] = {"stream": Pregel.stream, "astream": Pregel.astream}
"""The methods that are wrapped, which another library may have wrapped already."""


@wraps(Pregel.stream)
def _watched_stream(self: Any, input: Any, config: Any = None, **options: Any) -> Iterator[Any]:
    if (sub := _as_subgraph(self, config, options)) is None:
        yield from _usual["stream"](self, input, config, **options)
        return
    items = _usual["stream"](sub.call.graph, input, sub.config, **sub.options)
    with _past_the_users_handlers(), closing(items):
        for item in items:
            checkpoint, shown = sub.split(item)
            if checkpoint:
                sub.offer(checkpoint)
            yield from shown


@wraps(Pregel.astream)
async def _watched_astream(
    self: Any, input: Any, config: Any = None, **options: Any
) -> AsyncIterator[Any]:
    sub = _as_subgraph(self, config, options)
    arguments = (sub.call.graph, input, sub.config) if sub else (self, input, config)
    items = _usual["astream"](*arguments, **(sub.options if sub else options))
    with _past_the_users_handlers():
        async with aclosing(items):
            async for item in items:
                checkpoint, shown = sub.split(item) if sub else (None, [item])
                if sub and checkpoint:
                    await asyncio.to_thread(sub.offer, checkpoint)
                for each in shown:
                    yield each


_WATCHED = {"stream": _watched_stream, "astream": _watched_astream}


def watch_subgraphs() -> None:
    for name, wrapper in _WATCHED.items():
        if getattr(Pregel, name) is not wrapper:
            _usual[name] = getattr(Pregel, name)
            setattr(Pregel, name, wrapper)


def stop_watching_subgraphs() -> None:
    for name, method in _usual.items():
        setattr(Pregel, name, method)
