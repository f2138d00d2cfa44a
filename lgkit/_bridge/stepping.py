"""Run and edit a LangGraph graph for the debugger, on any branch of a thread in an lgkit saver.

LangGraph takes a checkpoint that is named in the config for a replay, and would run its finished
tasks again. So the config names none. The run gets a saver that answers with the checkpoint that
it is to start from, and gives each subgraph what belongs to that branch.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph import types
from langgraph._internal._config import ensure_config
from langgraph.channels import UntrackedValue
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.managed.is_last_step import IsLastStepManager, RemainingStepsManager
from langgraph.runtime import Runtime

from lgkit._bridge import channels, keys
from lgkit._bridge.calls import ChoosingSaver, SubgraphSaver
from lgkit._bridge.checkpoints import depth_of, shared_with
from lgkit._bridge.watching import Watched, Watcher
from lgkit._engine.history import branches
from lgkit._introspect import is_model
from lgkit.checkpoint._records import Checkpoint
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._views import address_of
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.types import Overwrite


class BranchSaver(ChoosingSaver):
    """Serves one run of a root graph, and all its LangGraph subgraphs."""

    tells_each_call = True

    def __init__(self, saver: BaseCheckpointSaver, thread_id: str, start: str | None) -> None:
        super().__init__(saver)
        self._thread_id, self._start_id = thread_id, start
        self._callers: dict[tuple[str, str], str] = {}
        """The task that made each call in this run. `Send`s to one node share a call's name."""
        self.newest: list[str] = []
        """The ids of the root graph's checkpoints that this run has stored, oldest first."""

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """An older LangGraph would count a finished task's question as still pending."""
        if (found := super().get_tuple(config)) is None:
            return None
        writes = found.pending_writes or []
        done = {task for task, channel, _ in writes if channel not in channels.REPORTS}
        kept = [w for w in writes if w[1] != channels.INTERRUPT or w[0] not in done]
        return found._replace(pending_writes=kept)

    def _is_below(self, thread_id: str, namespace: str) -> bool:
        return thread_id == self._thread_id

    def _choose(self, thread: Thread, config: RunnableConfig) -> tuple[Checkpoint | None, bool]:
        namespace, entries = address_of(config).namespace, config["configurable"]
        if not namespace:
            return thread.checkpoints.get(self._start_id or ""), True
        above = {key: self._stored_id(id) for key, id in entries["checkpoint_map"].items()}
        caller = above[max(above, key=depth_of)]
        remembers = ":" not in namespace
        call = caller, f"{namespace}:" if remembers else namespace
        is_own = self._callers.setdefault(call, entries[keys.TASK_ID]) == entries[keys.TASK_ID]
        # Below a graph without history, every call is new.
        if is_own and caller in thread.checkpoints and call in thread.by_caller:
            return thread.by_caller[call], True
        if not remembers:
            return None, False
        tip = thread.checkpoints[above[""]]
        found = branches.remembered(thread, namespace, tip)
        return found, is_own and branches.paused_before_edit(thread, found, tip)

    def _filed(self, thread: Thread, record: Checkpoint, parent: Checkpoint | None) -> Checkpoint:
        origin = record.origin
        if origin.caller is None:
            return record
        parents = {key: self._stored_id(id) for key, id in origin.parents.items()}
        caller = self._stored_id(origin.caller[0]), origin.caller[1]
        origin = shared_with(parent, origin._replace(parents=parents, caller=caller))
        return record._replace(origin=origin)

    def put(self, config: RunnableConfig, *stored: Any, **more: Any) -> RunnableConfig:
        made = super().put(config, *stored, **more)
        thread_id, namespace, checkpoint_id = address_of(made)
        if (thread_id, namespace) == (self._thread_id, "") and checkpoint_id:
            self.newest.append(checkpoint_id)
        return made


def root_run(
    graph: Any,
    hook: Watcher,
    saver: BranchSaver,
    steps_left: int | None,
    untracked: Mapping[str, Any],
) -> Watched:
    """Return the graph, ready to be run as the outermost one, with no breakpoints of its own.

    Args:
        graph: The user's graph.
        hook: The debugger.
        saver: Where the run starts, and where it goes.
        steps_left: What `RemainingSteps` reads at first, if the run carries on an earlier one.
        untracked: The `UntrackedValue`s that an earlier run on this branch held.
    """
    call = Watched(graph, hook, saver)
    twin = call.graph
    twin.checkpointer, twin.interrupt_before_nodes, twin.interrupt_after_nodes = call.saver, (), ()
    for key, channel in graph.channels.items():
        if steps_left is not None and channel in (RemainingStepsManager, IsLastStepManager):
            twin.channels[key] = _counting(channel, steps_left)
        elif isinstance(channel, UntrackedValue) and key in untracked:
            twin.channels[key] = carried = _Carried(channel.typ, channel.guard)
            carried.key, carried.carried = key, untracked[key]
    return call


def default_recursion_limit() -> int:
    return int(ensure_config({"configurable": {}}).get("recursion_limit", 0))


def _counting(manager: Any, steps_left: int) -> type:
    first: dict[None, int] = {}

    def get(scratchpad: Any) -> Any:
        left = steps_left - (scratchpad.step - first.setdefault(None, scratchpad.step))
        return left if manager is RemainingStepsManager else left == 1

    return type(manager.__name__, (manager,), {"get": staticmethod(get)})


class _Carried(UntrackedValue[Any]):
    carried: Any

    def from_checkpoint(self, checkpoint: Any) -> Any:
        channel = super().from_checkpoint(checkpoint)
        channel.update([self.carried])
        return channel


# Edits


class _EditSaver(SubgraphSaver):
    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """Show the next step's results as no task's, or an older LangGraph would apply them.

        They cannot be left out: a newer one must see them, to keep them from a `DeltaChannel`.
        """
        if (found := super().get_tuple(config)) is None:
            return None
        writes = [(f"not {task}", key, value) for task, key, value in found.pending_writes or ()]
        return found._replace(pending_writes=writes)

    def put_writes(self, *args: Any, **kwargs: Any) -> None:
        """LangGraph would file an edit as the result of a task, in a step that may be history."""


def editing(
    graph: Any, hook: Watcher, saver: BaseCheckpointSaver, config: Any, context: Any, store: Any
) -> tuple[Any, dict[str, Any]]:
    """Return the graph and the config on which to call `bulk_update_state`.

    Its routers then get the context and the store, which LangGraph's own edit withholds.
    """
    call = Watched(graph, hook, _EditSaver(saver))
    call.graph.checkpointer = graph.checkpointer if graph.checkpointer is True else call.saver
    for node in call.graph.nodes.values():
        node.mapper = None  # It would refuse the very value that the edit is to mend.
    if not hasattr(types, "Overwrite"):
        call.graph.channels = {k: _overwritable(each) for k, each in call.graph.channels.items()}
    schema = graph.context_schema
    if isinstance(context, dict) and (is_model(schema) or is_dataclass(schema)):
        context = schema(**context)
    entries = {keys.SAVER: call.saver, keys.RUNTIME: Runtime(context=context, store=store)}
    return call.graph, {**config, "configurable": {**config["configurable"], **entries}}


def _overwritable(channel: Any) -> Any:
    """Teach `Overwrite` to a reducer's channel, in a LangGraph that is older than it."""
    if (reducer := getattr(channel, "operator", None)) is None:
        return channel
    twin = copy.copy(channel)
    twin.operator = lambda old, new: new.value if isinstance(new, Overwrite) else reducer(old, new)
    return twin


def as_updates(edits: Sequence[tuple[Any, str]]) -> list[list[Any]]:
    return [[types.StateUpdate(*edit) for edit in edits]]
