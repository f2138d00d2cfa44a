"""`update_state`: write to a thread as if nodes had run."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lgkit._engine import settings, superstep
from lgkit._engine.actions import warn
from lgkit._engine.drivers.requests import Flow
from lgkit._engine.history.record import Recorder, live_agenda, open_thread
from lgkit._engine.history.snapshots import (
    graph_at,
    live_values,
    stored_namespace,
    unknown_checkpoint,
)
from lgkit._engine.perform import ask_routers, prepare
from lgkit._engine.program import Executable
from lgkit._engine.restore import due_tasks
from lgkit._engine.run import Options, Run
from lgkit._engine.task import Task
from lgkit._engine.writes import Targets, Writes, interpret, unknown_key_message
from lgkit._text import listed, suggest
from lgkit.checkpoint._records import NOTHING, Agenda, Origin, Outcome, TaskKey
from lgkit.checkpoint._views import address_of, config_of
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.constants import END, START
from lgkit.errors import InvalidUpdateError
from lgkit.types import StateUpdate

COPY = "__copy__"
INPUT = "__input__"
LAST = "__last__"
"""Act as all the nodes that ran last, which is how the debugger forks after a parallel step."""


class Edit(NamedTuple):
    name: str
    writes: Writes
    gotos: Targets = ()
    routes: Targets = ()
    was_sent: bool = False
    follows_edges: bool = True


def update_state(
    saver: BaseCheckpointSaver,
    root: Executable,
    config: Mapping[str, Any],
    supersteps: Sequence[Sequence[Sequence[Any]]],
    asynchronous: bool,
) -> Flow[dict[str, Any]]:
    if not supersteps or not all(supersteps):
        raise ValueError("No updates provided: every superstep needs at least one StateUpdate.")
    run = yield from _stand(saver, root, config, asynchronous)
    recorder = run.recorder
    assert recorder
    for updates in supersteps:
        yield from _edit(run, recorder, [StateUpdate(*update) for update in updates])
    assert recorder.checkpoint
    return config_of(recorder.thread.id, recorder.origin, recorder.checkpoint.id)


def _stand(
    saver: BaseCheckpointSaver, root: Executable, config: Mapping[str, Any], asynchronous: bool
) -> Flow[Run]:
    """Return a run that stands at the checkpoint, for the routers that the edit will ask."""
    thread_id, namespace, checkpoint_id = address = address_of(config)
    thread = yield from open_thread(saver, address)
    namespace = stored_namespace(thread, namespace)
    version, found = thread.version, thread.find(namespace, checkpoint_id)
    if found is None and (checkpoint_id or namespace):
        raise unknown_checkpoint(thread_id, namespace, checkpoint_id)
    graph = graph_at(root, namespace)
    if graph is None:
        raise ValueError(
            f"Subgraph {namespace!r} not found in this graph. Add it as a node, or refer to it by "
            "a variable in the function of the node that calls it."
        )
    detached = graph.copy({"checkpointer": saver, "store": root.store})
    plain = settings.without_address(config)
    plain["configurable"]["thread_id"] = thread_id
    run = Run(detached, plain, Options(asynchronous))
    metadata = settings.checkpoint_metadata(config) or NOTHING
    origin = (found.origin if found else Origin())._replace(metadata=metadata)
    run.recorder = recorder = Recorder(run.program, saver, thread, origin)
    recorder.version = None if checkpoint_id or namespace else version
    run.step = -1
    if found:
        recorder.stand_at(found)
        run.values, run.step = live_values(run.program, found, thread), found.step
        run.agenda, run.outcomes = live_agenda(found.agenda, thread), thread.outcomes_of(found)
    run.last_step = run.step + run.limit + 2
    return run


def _edit(run: Run, recorder: Recorder, updates: list[StateUpdate]) -> Flow[None]:
    values, as_node, _ = updates[0]
    if as_node in (COPY, INPUT, END) and len(updates) > 1:
        raise InvalidUpdateError(f"An update as {as_node!r} must be alone in its superstep.")
    if as_node == COPY:
        yield from _copy(run, recorder)
        for group in values or ():
            yield from _edit(run, recorder, [StateUpdate(*group)])
    elif as_node == INPUT:
        yield from _set_input(run, recorder, values)
    elif as_node == END and values is None:
        finished = [task for task in due_tasks(run) if task.finished]
        agenda = superstep.plan(run.program, run.agenda, finished, run.agenda.nodes)
        yield from _store(run, recorder, finished, _ran(agenda, run.agenda, due=True))
    else:
        yield from _act_as_nodes(run, recorder, updates)


def _copy(run: Run, recorder: Recorder) -> Flow[None]:
    old = recorder.checkpoint
    if old is None:
        raise InvalidUpdateError(
            "Cannot copy a checkpoint of an empty thread. Run the graph first."
        )
    copy = recorder.next_checkpoint("fork", run.step + 1, old.values, run.agenda, old.input)
    yield from recorder.advance(copy._replace(parent_id=old.parent_id))
    run.step, run.outcomes = run.step + 1, NOTHING


def _set_input(run: Run, recorder: Recorder, input: Any) -> Flow[None]:
    if recorder.checkpoint is None:
        run.values, run.step = superstep.starting_values(run.program), -2
    run.agenda = run.agenda._replace(nodes=(START, *(n for n in run.agenda.nodes if n != START)))
    run.step, run.outcomes = run.step + 1, NOTHING
    values = recorder.with_new_keys(run.values)
    stored = recorder.freeze_state(START, "the input", input)
    yield from recorder.advance(
        recorder.next_checkpoint("input", run.step, values, run.agenda, stored)
    )


def _act_as_nodes(run: Run, recorder: Recorder, updates: list[StateUpdate]) -> Flow[None]:
    before = run.agenda
    edits, given = [], []
    for values, as_node, _ in updates:
        if as_node is None and len(updates) > 1:
            raise InvalidUpdateError("as_node is required when a superstep has several updates.")
        first, *others = _acting_as(run, as_node)
        edits += [_as_edit(run, first, values), *(_as_edit(run, name, None) for name in others)]
        given += [values if isinstance(values, dict) else NOTHING, *[NOTHING] * len(others)]
    if recorder.checkpoint is None:
        run.values = superstep.starting_values(run.program, {k for e in edits for k, _ in e.writes})
    together = any(update.as_node in (None, LAST) for update in updates)
    for position, edit in enumerate(edits):
        task = Task(run, run.program.nodes[edit.name], edit.name)
        if task.node.routers and edit.follows_edges:
            prepare(task)
            task.passed_on = given[position]
            seen = superstep.preview(run.program, run.values, edits if together else [edit])
            edits[position] = edit._replace(routes=(yield from ask_routers(task, seen)))
    # A deferred node whose turn had come waits anew if the edit leads to it again.
    again = superstep.plan(run.program, Agenda(), edits, ()).deferred
    still_due = tuple(name for name in before.nodes if name not in again)
    agenda = superstep.plan(run.program, before._replace(nodes=still_due), edits, ())
    yield from _store(run, recorder, edits, _ran(agenda, before), _as_results(run, updates, edits))


def _ran(agenda: Agenda, before: Agenda, due: bool = False) -> Agenda:
    """An edit does not change which nodes ran last."""
    if due and before.nodes:
        return agenda._replace(ran=before.nodes, ran_sent=())
    edited = set(agenda.ran)
    kept = tuple(goto for goto in before.gotos if goto[0] not in edited)
    return agenda._replace(ran=before.ran, ran_sent=before.ran_sent, gotos=agenda.gotos + kept)


def _acting_as(run: Run, as_node: str | None) -> list[str]:
    nodes, agenda = run.program.nodes, run.agenda
    if as_node not in (None, LAST):
        if as_node not in nodes:
            raise InvalidUpdateError(f"Node {as_node!r} does not exist. {suggest(as_node, nodes)}")
        return [as_node]
    if as_node is None and len(agenda.ran) > 1:
        raise InvalidUpdateError(
            f"Ambiguous update, specify as_node: {listed(agenda.ran)} ran last, in parallel. "
            "Name the one whose edges should be followed, or use bulk_update_state."
        )
    names = list(dict.fromkeys(agenda.ran + agenda.ran_sent)) or [START]
    for name in names:
        if name.removeprefix(superstep.HANDLER) not in nodes:
            raise InvalidUpdateError(
                f"The node {name!r} ran last, but this graph lacks it. Specify as_node. "
                f"{suggest(name, nodes)}"
            )
    return names


def _as_edit(run: Run, actor: str, values: Any) -> Edit:
    name = actor.removeprefix(superstep.HANDLER)
    program, recorder = run.program, run.recorder
    assert recorder

    def on_unknown_key(key: str) -> None:
        warn(unknown_key_message(program, f"update_state, acting as {name!r},", key))

    writes, gotos = interpret(program, name, values, program.keys, on_unknown_key)
    # Edges and routers are followed again, but only the node's own code knew its goto.
    gotos = recorder.freeze_targets(name, gotos) or tuple(
        target
        for node, target in run.agenda.gotos
        if node == actor and getattr(target, "node", target) in program.nodes
    )
    return Edit(name, writes, gotos, follows_edges=actor == name)


def _as_results(run: Run, updates: list[StateUpdate], edits: list[Edit]) -> dict[TaskKey, Outcome]:
    """Show an edit as the result of the due task that it stands in for."""
    recorder = run.recorder
    assert recorder
    head = recorder.thread.heads.get(recorder.origin.namespace)
    if head is None or head is not recorder.checkpoint:
        return {}
    open_tasks = [task for task in due_tasks(run) if not task.returned]
    results: dict[TaskKey, Outcome] = {}
    for edit, update in zip(edits, updates, strict=False):
        if not _has_an_effect(run, edit):
            continue
        for task in open_tasks:
            if (
                task.name == edit.name
                and update.task_id in (None, task.id)
                and task.key not in results
            ):
                writes = recorder.freeze_writes(edit.name, edit.writes)
                results[task.key] = task.earlier._replace(writes=writes, edited=True)
                break
    return results


def _has_an_effect(run: Run, edit: Edit) -> bool:
    blueprint = run.program.blueprint
    targets = [*edit.gotos, *edit.routes, *(to for at, to in blueprint.edges if at == edit.name)]
    joins = any(edit.name in join.sources for join in blueprint.joins)
    return bool(edit.writes) or joins or any(target != END for target in targets)


def _store(
    run: Run,
    recorder: Recorder,
    edits: Sequence[superstep.Result],
    agenda: Agenda,
    results: Mapping[TaskKey, Outcome] = NOTHING,
) -> Flow[None]:
    frozen = [recorder.freeze_writes(edit.name, edit.writes) for edit in edits]
    recorder.values = recorder.with_new_keys(run.values)
    changed = superstep.apply(run.reducers, run.values, edits)
    values = recorder.values_after(run.values, changed, edits, frozen)
    yield from recorder.advance(
        recorder.next_checkpoint("update", run.step + 1, values, agenda), results
    )
    run.values, run.agenda, run.outcomes = run.values | changed, agenda, NOTHING
    run.step += 1
