"""`update_state`: write to a thread as if nodes had run.

An *edit* is a superstep in which no node is called. The caller gives what a node would have
returned. Its writes go through the reducers, its edges are followed and its routers are asked, and
the result is a new checkpoint. The old one is never changed. `paused.py` says what becomes of a
subgraph that was paused there.
"""

from collections.abc import Mapping, Sequence
from contextvars import copy_context
from dataclasses import replace
from typing import Any, NamedTuple

from lgkit._engine import configs, paused, superstep
from lgkit._engine.actions import warn
from lgkit._engine.callers import find_caller
from lgkit._engine.drivers.requests import Call, Flow
from lgkit._engine.history.freeze import FrozenResult
from lgkit._engine.history.load import (
    caller_id,
    live_agenda,
    open_thread,
    stored_namespace,
    unknown_checkpoint,
)
from lgkit._engine.history.record import Outcomes, Recorder
from lgkit._engine.history.snapshots import graph_at, of_langgraph
from lgkit._engine.hooks import active_hook
from lgkit._engine.inputs import by_field_name
from lgkit._engine.observer import Observer
from lgkit._engine.perform import ask_routers
from lgkit._engine.position import NOWHERE, Position
from lgkit._engine.program import Executable, Program
from lgkit._engine.settings import Options, Settings
from lgkit._engine.task import DUE, Task, due_tasks
from lgkit._engine.writes import StoredWrites, Targets, Writes, interpret, unknown_key_message
from lgkit._text import listed, suggest
from lgkit.checkpoint._records import NOTHING, Agenda, Checkpoint, Origin, Outcome, TaskKey
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._views import address_of, config_of
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.constants import END, START
from lgkit.errors import InvalidUpdateError
from lgkit.types import StateUpdate

# What `as_node` may be, beside a node's name and END.
COPY = "__copy__"
"""Store a copy of the checkpoint beside it."""
INPUT = "__input__"
"""Store a new input, without running it."""
LAST = "__last__"
"""Act as all the nodes that ran last, which is how the debugger forks after a parallel step."""


class Edit(NamedTuple):
    """Stands for a finished task of the node `name`. Its fields are those of `Task`.

    One that `amends` the state counts as no superstep, so it empties no channel.
    """

    name: str
    writes: Writes
    frozen: StoredWrites
    gotos: Targets = ()
    routes: Targets = ()
    was_sent: bool = False
    follows_edges: bool = True
    amends: bool = True


def update_state(
    saver: BaseCheckpointSaver,
    root: Executable,
    config: Mapping[str, Any],
    supersteps: Sequence[Sequence[Sequence[Any]]],
    asynchronous: bool,
) -> Flow[dict[str, Any]]:
    """Make one checkpoint of each superstep's updates, and return the last one's config."""
    if not supersteps or not all(supersteps):
        raise ValueError("No updates provided: every superstep needs at least one StateUpdate.")
    if theirs := of_langgraph(graph_at(root, config), saver):
        forms = theirs.update_state, theirs.aupdate_state
        return (yield Call(*forms, (config, supersteps), {}, copy_context()))  # type: ignore[no-any-return]
    editor = yield from _open(saver, root, config, asynchronous)
    for updates in supersteps:
        yield from editor.edit([StateUpdate(*update) for update in updates])
    recorder = editor.recorder
    assert recorder.checkpoint
    return config_of(recorder.thread.id, recorder.origin, recorder.checkpoint.id)


def _open(
    saver: BaseCheckpointSaver, root: Executable, config: Mapping[str, Any], asynchronous: bool
) -> Flow["_Editor"]:
    thread_id, namespace, checkpoint_id = address = address_of(config)
    thread = yield from open_thread(saver, address)
    namespace = stored_namespace(thread, namespace)
    version, found = thread.version, thread.find(namespace, checkpoint_id)
    if found is None and (checkpoint_id or namespace):
        raise unknown_checkpoint(thread_id, namespace, checkpoint_id)
    graph = graph_at(root, config)
    if graph is None:
        raise ValueError(
            f"Subgraph {namespace!r} not found in this graph. Add it as a node, or refer to it by "
            "a variable in the function of the node that calls it."
        )
    graph = graph.copy({"checkpointer": saver, "store": root.store})
    expected = None if checkpoint_id or namespace else version
    return _editor_at(graph, config, asynchronous, thread, found, expected)


def _editor_at(
    graph: Executable,
    config: Mapping[str, Any],
    asynchronous: bool,
    thread: Thread,
    found: Checkpoint | None,
    version: int | None,
) -> "_Editor":
    # Even a subgraph's routers are asked as if it were a root graph, since nothing is calling it.
    plain = configs.without_address(config)
    plain["configurable"]["thread_id"] = thread.id
    options = Options(asynchronous, getattr(active_hook.get(), "context", None))
    settings = Settings.of(graph, find_caller(graph, plain)[1], options)
    metadata = configs.checkpoint_metadata(config) or NOTHING
    origin = (found.origin if found else Origin())._replace(metadata=metadata)
    recorder = Recorder(settings, thread, origin, version)
    if found is None:
        return _Editor(settings, recorder, Position({}, Agenda(), -1, settings.last_step_from(-1)))
    recorder.stand_at(found)
    values, agenda = recorder.state.load(found), live_agenda(found.agenda, thread)
    at = Position(values, agenda, found.step, settings.last_step_from(found.step))
    return _Editor(settings, recorder, replace(at, outcomes=thread.outcomes_of(found)))


class _Editor:
    """Moves a thread from edit to edit. To the routers that it asks, it looks like a `Run`."""

    parent = None
    listeners = ()

    def __init__(self, settings: Settings, recorder: Recorder, at: Position) -> None:
        self.settings = settings
        self.recorder = recorder
        self.at = at
        self.reducers = superstep.reducers_of(settings.program)
        self._program = settings.program

    def emit(self, mode: str, chunk: Any) -> None:
        """Nobody reads a stream of an edit."""

    def is_abandoned(self) -> bool:
        return False

    def edit(self, updates: list[StateUpdate]) -> Flow[None]:
        """Take one superstep of updates."""
        values, as_node, _ = updates[0]
        if as_node in (COPY, INPUT, END) and len(updates) > 1:
            raise InvalidUpdateError(f"An update as {as_node!r} must be alone in its superstep.")
        if as_node == COPY:
            yield from self._copy()
            for group in values or ():
                yield from self.edit([StateUpdate(*group)])
        elif as_node == INPUT:
            yield from self._set_input(values)
        elif as_node == END and values is None:
            yield from self._skip_unfinished_tasks()
        else:
            yield from self._act_as_nodes(updates)

    def _copy(self) -> Flow[None]:
        if self.recorder.checkpoint is None:
            raise InvalidUpdateError(
                "Cannot copy a checkpoint of an empty thread. Run the graph first."
            )
        yield from self.recorder.commit_sibling(self.at)
        self.at = self.at.after({}, self.at.agenda)

    def _set_input(self, input: Any) -> Flow[None]:
        at = self.at
        if self.recorder.checkpoint is None:
            at = replace(at, values=superstep.starting_values(self._program), step=NOWHERE.step)
        agenda = at.agenda._replace(nodes=(START, *(n for n in at.agenda.nodes if n != START)))
        self.at = replace(at.after({}, agenda), input=by_field_name(self._program, input))
        yield from self.recorder.commit_input(self.at)

    def _skip_unfinished_tasks(self) -> Flow[None]:
        before = self.at.agenda
        finished = [task for task in due_tasks(self) if task.finished]
        agenda = superstep.plan(self._program, before, finished)
        if before.nodes:
            agenda = agenda._replace(ran=before.nodes, ran_sent=())
        else:
            agenda = _keeping_who_ran(agenda, before)
        # The superstep has passed even if no task of it had finished.
        passed = [Edit(START, [], (), amends=not before.tasks())]
        yield from self._store(finished or passed, agenda, NOTHING)

    def _act_as_nodes(self, updates: list[StateUpdate]) -> Flow[None]:
        program, before = self._program, self.at.agenda
        edits, given = [], []
        for values, as_node, _ in updates:
            if as_node is None and len(updates) > 1:
                raise InvalidUpdateError(
                    "as_node is required when a superstep has several updates."
                )
            first, *others = _acting_as(program, before, as_node)
            edits += [self._as_edit(first, values), *(self._as_edit(n, None) for n in others)]
            given += [values if isinstance(values, dict) else NOTHING, *[NOTHING] * len(others)]
        if self.recorder.checkpoint is None:
            written = {key for edit in edits for key, _ in edit.writes}
            self.at = replace(self.at, values=superstep.starting_values(program, written))
        together = any(update.as_node in (None, LAST) for update in updates)
        for position, edit in enumerate(edits):
            if program.nodes[edit.name].routers and edit.follows_edges:
                routes = yield from self._route(
                    edit, given[position], edits if together else [edit]
                )
                edits[position] = edit._replace(routes=routes)
        # A deferred node whose turn had come waits anew if the edit leads to it again.
        again = superstep.plan(program, Agenda(), edits, ()).deferred
        still_due = tuple(name for name in before.nodes if name not in again)
        agenda = superstep.plan(program, before._replace(nodes=still_due), edits, ())
        agenda = _keeping_who_ran(agenda, before)
        if calls := self._kept_calls(updates, edits, agenda):
            yield from self._store_and_carry_on(edits, agenda, calls)
        else:
            yield from self._store(edits, agenda, self._as_outcomes(updates, edits))

    def _as_edit(self, actor: str, values: Any) -> Edit:
        """`actor` is a node's name, with a prefix if it was the node's error handler that ran."""
        name = actor.removeprefix(superstep.HANDLER)
        program, state = self._program, self.recorder.state
        writes, gotos, unknown = interpret(program, name, values, program.keys)
        for key in unknown:
            warn(unknown_key_message(program.keys, f"update_state, acting as {name!r},", key))
        # Edges and routers are followed again, but only the node's own code knew its goto.
        gotos = state.freeze_targets(name, gotos) or tuple(
            target
            for node, target in self.at.agenda.gotos
            if node == actor and getattr(target, "node", target) in program.nodes
        )
        hook = self.settings.hook
        for key in () if hook else sorted(program.untracked.intersection(dict(writes))):
            warn(
                f"update_state wrote to {key!r}, an UntrackedValue, which is never stored, so the "
                "next run will not see it. Pass it in that run's input or Command(update=...)."
            )
        frozen, amends = state.freeze_writes(name, writes), bool(hook and hook.amends)
        return Edit(name, writes, frozen, gotos, follows_edges=actor == name, amends=amends)

    def _route(self, edit: Edit, update: Mapping[str, Any], seen: list[Edit]) -> Flow[Targets]:
        """Ask the routers of the edit's node, which see the state after the edits in `seen`."""
        task = Task(self, self._program.nodes[edit.name], edit.name)
        task.stand_in(update)
        task.begin()
        values = superstep.preview(self._program, self.at.values, seen)
        task.route((yield from ask_routers(task, Observer(), values)))
        return task.routes

    def _as_outcomes(self, updates: list[StateUpdate], edits: list[Edit]) -> Outcomes:
        """Show an edit of the latest checkpoint as the result of the due task that it replaces."""
        head = self.recorder.thread.heads.get(self.recorder.origin.namespace)
        if head is None or head is not self.recorder.checkpoint:
            return NOTHING
        open_tasks = [task for task in due_tasks(self) if task.status is DUE]
        outcomes: dict[TaskKey, Outcome] = {}
        for edit, update in zip(edits, updates, strict=False):
            if not _has_an_effect(self._program, edit):
                continue
            for task in open_tasks:
                is_meant = task.name == edit.name and update.task_id in (None, task.id)
                if is_meant and task.key not in outcomes:
                    outcomes[task.key] = task.earlier._replace(writes=edit.frozen, edited=True)
                    break
        return outcomes

    def _store(
        self, edits: Sequence[FrozenResult], agenda: Agenda, outcomes: Outcomes
    ) -> Flow[None]:
        self.recorder.state.add_new_keys(self.at.values)  # Before a reducer can edit them in place.
        changed = superstep.apply(self.reducers, self.at.values, edits)
        yield from self.recorder.commit_edit(self.at, edits, changed, agenda, outcomes)
        self.at = self.at.after(changed, agenda)

    # Paused subgraphs

    def _kept_calls(
        self, updates: list[StateUpdate], edits: list[Edit], agenda: Agenda
    ) -> Outcomes:
        """An edit of an old checkpoint is a fork, as is one by the debugger. Those start over."""
        recorder, at = self.recorder, self.at
        head = recorder.thread.heads.get(recorder.origin.namespace)
        if not at.outcomes or head is not recorder.checkpoint or self.settings.hook:
            return NOTHING
        named = [update.as_node for update in updates]
        keys = [key for edit in edits for key, _ in edit.writes]
        agendas = at.agenda, agenda
        return paused.kept_calls(self._program, recorder.thread, at.outcomes, agendas, named, keys)

    def _store_and_carry_on(
        self, edits: list[Edit], agenda: Agenda, outcomes: Outcomes, *, is_step: bool = True
    ) -> Flow[None]:
        """Store a checkpoint whose tasks go on from these `outcomes`, and pass the edit down."""
        recorder, at = self.recorder, replace(self.at, outcomes=NOTHING)
        recorder.state.add_new_keys(at.values)
        changed = superstep.apply(self.reducers, at.values, edits)
        if is_step:
            yield from recorder.commit_edit(at, edits, changed, agenda, NOTHING, carries_on=True)
        else:
            yield from recorder.commit_amendment(at, edits[0], changed, agenda)
        names, carried = dict(agenda.tasks()), dict(outcomes)
        for key, outcome in outcomes.items():
            if outcome.children:
                children = dict(outcome.children)
                for path in children if changed and isinstance(key, str) else ():
                    if amended := (yield from self._pass_down(names[key], path, edits, changed)):
                        children[path] = amended
                # One that had finished is called again, and at once returns its edited state.
                carried[key] = outcome._replace(
                    writes=None, routes=None, gotos=(), handled=False, children=children
                )
        yield from recorder.close(carried)
        self.at = replace(at.after(changed, agenda), outcomes=carried)

    def _pass_down(
        self, name: str, path: str, edits: list[Edit], changed: Mapping[str, Any]
    ) -> Flow[str | None]:
        """Write an edit to the subgraph of node `name` too, and return its new checkpoint's id."""
        node, settings, thread = self._program.nodes[name], self.settings, self.recorder.thread
        assert self.recorder.checkpoint
        found = thread.by_caller.get((caller_id(thread, self.recorder.checkpoint), path))
        graph = node.spec.action
        has_its_input = found and found.runtime == "lgkit" and found.agenda.nodes != (START,)
        if not (isinstance(graph, Executable) and has_its_input) or graph._program.entrypoint:
            if seen := [key for key in changed if key in node.schema.stored]:
                warn(
                    f"The subgraph that node {name!r} called goes on from where it stopped, with "
                    f"the input that it had, so it will not see the edit of {listed(seen)}. "
                    "Edit it with its task's `state` as the config. Or have it start over, by "
                    'update_state(config, None, as_node="__copy__").'
                )
            return None
        if not (writes := paused.passed_down(self._program, graph._program, edits, changed)):
            return None
        graph = graph.copy({"checkpointer": settings.saver})
        child = _editor_at(graph, settings.config, settings.asynchronous, thread, found, None)
        edit = Edit(START, writes, child.recorder.state.freeze_writes(START, writes))
        at = child.at
        yield from child._store_and_carry_on([edit], at.agenda, at.outcomes, is_step=False)
        assert child.recorder.checkpoint
        return child.recorder.checkpoint.id


def _keeping_who_ran(agenda: Agenda, before: Agenda) -> Agenda:
    """An edit does not change which nodes ran last, so the next edit acts as the same ones."""
    edited = set(agenda.ran)
    kept = tuple(goto for goto in before.gotos if goto[0] not in edited)
    return agenda._replace(ran=before.ran, ran_sent=before.ran_sent, gotos=agenda.gotos + kept)


def _acting_as(program: Program, agenda: Agenda, as_node: str | None) -> list[str]:
    """Return the nodes that an update stands for: the one named, or those that ran last."""
    nodes = program.nodes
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


def _has_an_effect(program: Program, edit: Edit) -> bool:
    blueprint = program.blueprint
    targets = [*edit.gotos, *edit.routes, *(to for at, to in blueprint.edges if at == edit.name)]
    joins = any(edit.name in join.sources for join in blueprint.joins)
    return bool(edit.writes) or joins or any(target != END for target in targets)
