"""`get_state` and `get_state_history`: show checkpoints as `StateSnapshot`s.

A snapshot is a checkpoint thawed for a person to read: the state, the tasks that are due, and what
became of each. Reading changes nothing, and runs none of the user's nodes.

The *head* is a thread's latest checkpoint. If its superstep paused or failed, the head's snapshot
also counts in the writes of the tasks that did finish, as LangGraph's does.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from lgkit._engine import superstep
from lgkit._engine.drivers.requests import Block, Flow
from lgkit._engine.history.load import (
    caller_id,
    live_writes,
    open_thread,
    path_of,
    stored_namespace,
)
from lgkit._engine.program import Executable, Program, child_of
from lgkit._engine.schema import ROOT
from lgkit._engine.settings import lasting
from lgkit._engine.writes import Writes, result_in
from lgkit._langgraph import SAVER, handed_a_saver, nesting
from lgkit.checkpoint import _views
from lgkit.checkpoint._records import Checkpoint, Outcome, TaskKey
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import Thawer, thaw
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.types import Interrupt, PregelTask, StateSnapshot


def graph_at(graph: Executable | None, config: _views.Config) -> Any:
    """Return the graph, of either runtime, whose namespace the config names, if it can be found."""
    if handed_a_saver(config["configurable"]):
        return graph
    found: Any = graph
    for part in filter(None, _views.address_of(config).namespace.split("|")):
        name, is_task, _ = part.partition(":")
        if isinstance(found, Executable):
            if is_task or name in found._program.nodes:
                found = child_of(found._program, name)
        elif found is not None and (is_task or name in found.nodes):
            found = dict(found.get_subgraphs()).get(name)
    return found


def of_langgraph(graph: Any, saver: BaseCheckpointSaver) -> Any:
    """Return what reads and edits the history of `graph`, if that is a subgraph of LangGraph's."""
    is_theirs = graph is not None and not isinstance(graph, Executable)
    return nesting().Subgraph(graph, saver) if is_theirs else None


class _Pending(NamedTuple):
    name: str
    writes: Writes


class SnapshotBuilder:
    """Makes snapshots, which share the list items that they have in common.

    `program` is None for a subgraph whose code cannot be found. All stored keys are then shown.
    `saver` is needed only for the snapshots of subgraphs.
    """

    def __init__(
        self, thread: Thread, program: Program | None, saver: BaseCheckpointSaver | None = None
    ) -> None:
        self._saver = saver
        self._thread = thread
        self._program = program
        self._thawer = Thawer(thread.codec)
        self._children: dict[str, Any] = {}

    def snapshot(
        self, checkpoint: Checkpoint, *, as_head: bool = False, subgraphs: bool = False
    ) -> StateSnapshot:
        """Show one checkpoint. `subgraphs` asks for the snapshots of those that are running."""
        thread, program, stored = self._thread, self._program, checkpoint.values
        keys = program.keys if program else stored
        values = {key: self._thawer.thaw(key, stored[key]) for key in keys if key in stored}
        due = self._due(checkpoint)
        tasks = waiting = self.tasks(checkpoint, due, subgraphs)
        outcomes = thread.outcomes_of(checkpoint)
        if as_head and outcomes and program:
            done = {key: outcomes[key] for key, _ in due if _is_done(outcomes.get(key))}
            pending = [
                _Pending(name, [w for w in live_writes(done[key].writes, thread) if w[0] in keys])
                for key, name in sorted(due, key=lambda task: superstep.write_order(task[0]))
                if key in done
            ]
            with suppress(Exception):  # The run reports writes that do not fit; reading must work.
                values = superstep.preview(program, values, pending)
                values = {key: values[key] for key in keys if key in values}
            if len(done) < len(due):
                pairs = [(task, key in done) for task, (key, _) in zip(tasks, due, strict=True)]
                tasks = tuple(t._replace(interrupts=()) if over else t for t, over in pairs)
                waiting = tuple(task for task, over in pairs if not over)
        return StateSnapshot(
            values.get(ROOT) if ROOT in keys else values,
            tuple([task.name for task in waiting]),
            _views.config_of(thread.id, checkpoint.origin, checkpoint.id),
            _views.metadata_of(checkpoint),
            _views.iso_time(checkpoint.created),
            _views.parent_config_of(thread.id, checkpoint),
            tasks,
            tuple([question for task in waiting for question in task.interrupts]),
        )

    def _due(self, checkpoint: Checkpoint) -> list[tuple[TaskKey, str]]:
        """Return the `Send`s, then the nodes in the order in which they were added."""
        due = checkpoint.agenda.tasks()
        if self._program and len(due) > 1:
            position = self._program.position
            due.sort(key=lambda t: position.get(t[0], 0) if isinstance(t[0], str) else -1)
        return due

    def tasks(
        self,
        checkpoint: Checkpoint,
        due: list[tuple[TaskKey, str]] | None = None,
        subgraphs: bool = False,
    ) -> tuple[PregelTask, ...]:
        outcomes, seed = self._thread.outcomes_of(checkpoint), checkpoint.task_seed or checkpoint.id
        tasks = []
        for key, name in due or checkpoint.agenda.tasks():
            task_id, outcome = _views.task_id(seed, key), outcomes.get(key, _NOT_STARTED)
            wrote = outcome.writes is not None and not outcome.handled
            tasks.append(
                PregelTask(
                    task_id,
                    name,
                    path_of(key),
                    outcome.error,
                    self._interrupts(outcome) if outcome.questions else (),
                    self._child_state(checkpoint, name, task_id, outcome, subgraphs),
                    result_in(live_writes(outcome.writes, self._thread)) if wrote else None,
                )
            )
        return tuple(tasks)

    def _interrupts(self, outcome: Outcome) -> tuple[Interrupt, ...]:
        """Return the questions that are open or, once none is, those that it asked last."""
        codec = self._thread.codec
        unanswered = [q for q in outcome.questions if q.id not in outcome.answers]
        return tuple(
            Interrupt(thaw(q.value, codec), q.id, response_schema=thaw(q.schema, codec))
            for q in unanswered or outcome.questions
        )

    def _child_state(
        self, checkpoint: Checkpoint, name: str, task_id: str, outcome: Outcome, deep: bool
    ) -> Any:
        """Return `PregelTask.state`: the config of the task's subgraph, or if `deep` its head."""
        thread, outer = self._thread, checkpoint.origin.namespace
        child = self._child(name)
        if (child is None and not outcome.children) or (child and child.checkpointer is False):
            return None
        call_path = task_path = f"{outer}|{name}:{task_id}" if outer else f"{name}:{task_id}"
        # As in LangGraph, the subgraphs of the tasks that it called are not shown.
        own = [path for path in outcome.children if ":" not in path.rpartition(task_id)[2]]
        if child is None and not own:
            return None
        if own and call_path not in own:
            call_path = own[0]
        caller, remembers = caller_id(thread, checkpoint), child and child.checkpointer is True
        config = {"configurable": {"thread_id": thread.id, "checkpoint_ns": call_path}}
        if child and not deep:
            return config
        if child and self._saver and (theirs := of_langgraph(child, self._saver)):
            return theirs.state_of_call(config, caller, task_path, outcome.children)
        if deep:
            thread.fetch(call_path, outcome.children.get(call_path))
        found = thread.by_caller.get((caller, call_path))
        found = found or thread.checkpoints.get(outcome.children.get(call_path, ""))
        if found and found.runtime != "lgkit":
            return None  # Only its own graph could read it, and that was not found.
        if not deep:
            return config
        if not found and remembers:
            found = thread.heads.get(lasting(call_path))
            config["configurable"]["checkpoint_ns"] = lasting(call_path)
        builder = SnapshotBuilder(thread, child._program if child else None, self._saver)
        return builder.snapshot(found, as_head=True, subgraphs=True) if found else _empty(config)

    def _child(self, name: str) -> Any:
        if name not in self._children:
            self._children[name] = child_of(self._program, name) if self._program else None
        return self._children[name]


_NOT_STARTED = Outcome()


def _is_done(outcome: Outcome | None) -> bool:
    return outcome is not None and outcome.routes is not None and not outcome.edited


def _empty(config: Mapping[str, Any]) -> StateSnapshot:
    return StateSnapshot({}, (), dict(config), None, None, None, (), ())


def get_state(
    saver: BaseCheckpointSaver, graph: Executable | None, config: _views.Config, subgraphs: bool
) -> Flow[StateSnapshot]:
    address, owner = _views.address_of(config), graph_at(graph, config)
    if theirs := of_langgraph(owner, saver):
        return (yield Block(theirs.get_state, (config, subgraphs)))  # type: ignore[no-any-return]
    thread = yield from open_thread(saver, address)
    found = thread.find(stored_namespace(thread, address.namespace), address.checkpoint_id)
    if found is None:
        named = {k: v for k, v in config["configurable"].items() if k != SAVER}
        if owner and owner.checkpointer is True:
            named["checkpoint_ns"] = lasting(address.namespace)
        return _empty({"configurable": {**named, "thread_id": thread.id}})
    builder = SnapshotBuilder(thread, owner and owner._program, saver)
    show = partial(builder.snapshot, as_head=address.checkpoint_id is None, subgraphs=subgraphs)
    return (yield Block(show, (found,))) if subgraphs and saver._blocking else show(found)


def get_history(
    saver: BaseCheckpointSaver,
    graph: Executable | None,
    config: _views.Config,
    filter: Mapping[str, Any] | None,
    before: _views.Config | None,
    limit: int | None,
) -> Flow[Iterator[StateSnapshot]]:
    address, owner = _views.address_of(config), graph_at(graph, config)
    if theirs := of_langgraph(owner, saver):
        selection = {"filter": filter, "before": before, "limit": limit}
        return (yield Block(theirs.get_history, (config, selection)))  # type: ignore[no-any-return]
    thread = yield from open_thread(saver, address)
    namespace = stored_namespace(thread, address.namespace)
    found = _views.select(thread, namespace, address.checkpoint_id, filter, before, limit)
    return map(SnapshotBuilder(thread, owner and owner._program).snapshot, found)
