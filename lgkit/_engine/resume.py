"""From an input and a config to the `Position` that a run starts from.

A run either takes a *new input*, or *continues* earlier work:

| Input | Config | What happens |
|---|---|---|
| A dict | A thread | New input: `START` is due, on top of the thread's latest state |
| None, or a `Command` | A thread | Continues: the tasks that were due, less those that finished |
| A dict | A `checkpoint_id` | New input on top of that checkpoint, which makes a branch |
| None, or a `Command` | A `checkpoint_id` | Continues on a branch: see `history/branches.py` |

A subgraph's config says none of this. It continues if the calling task has made this call before.

This module only tells the run where it stands. It changes nothing of the run itself.
"""

from dataclasses import replace
from typing import Any

from lgkit._engine import configs, superstep
from lgkit._engine.actions import warn
from lgkit._engine.drivers.requests import Block, Flow
from lgkit._engine.edit import Edit
from lgkit._engine.history import branches
from lgkit._engine.history.load import (
    caller_id,
    live_agenda,
    open_thread,
    stored_namespace,
    unknown_checkpoint,
)
from lgkit._engine.history.record import NULL_RECORDER, AnyRecorder, Recorder
from lgkit._engine.inputs import own_input
from lgkit._engine.interrupts import Answers, resumes
from lgkit._engine.position import NOWHERE, Position
from lgkit._engine.program import Program
from lgkit._engine.settings import Settings
from lgkit._engine.task import RunView, Task
from lgkit._engine.writes import interpret, own, unknown_key_message
from lgkit._text import suggest
from lgkit.checkpoint._records import NOTHING, Agenda, Checkpoint, Origin, new_id
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._views import address_of, config_of
from lgkit.constants import START
from lgkit.errors import EmptyInputError, InvalidUpdateError
from lgkit.types import Command


def open_recorder(settings: Settings, parent: Task | None) -> Flow[AnyRecorder]:
    """Open the run's thread, and return a recorder for it that stands nowhere yet."""
    saver, caller, version = settings.saver, None, None
    if saver is None:
        return NULL_RECORDER
    if parent is None:
        address = address_of(settings.config)
        thread = yield from open_thread(saver, address)
        names_a_place = address.checkpoint_id or _subgraph_named(thread, address.namespace)
        version = None if names_a_place and thread.heads else thread.version
    elif isinstance(above := parent.run.recorder, Recorder):
        assert above.checkpoint
        thread = above.thread
        caller = caller_id(thread, above.checkpoint), settings.call_path
    else:
        thread = yield from open_thread(saver, address_of(settings.config)._replace(namespace=""))
        # Only a LangGraph parent can be resumed though lgkit keeps no history of it.
        caller = parent.checkpoint_id if settings.resumable else new_id(), settings.call_path
    metadata = configs.checkpoint_metadata(settings.config) or NOTHING
    origin = Origin(settings.namespace, metadata, settings.parents, caller)
    recorder = Recorder(settings, thread, origin, version)
    if caller and (calling := thread.in_memory().checkpoints.get(caller[0])):
        recorder.state.outer = calling.values
    elif settings.hook and not settings.caller:
        recorder.state.chats = settings.hook.chats
    return recorder


def starting_position(run: RunView, input: Any) -> Flow[Position]:
    """Return where `run` starts. Its recorder then stands at the same place."""
    settings, recorder = run.settings, run.recorder
    command = input if isinstance(input, Command) else None
    if command and command.graph is not None:
        raise InvalidUpdateError(
            "There is no parent graph to take this Command. Leave out `graph`."
        )
    if isinstance(recorder, Recorder):
        at = yield from _stored_position(run, recorder, input)
    else:
        at = _nowhere(settings)
    if command and resumes(command):
        _check_resuming(run, command)
        resuming = at.resuming or recorder is NULL_RECORDER
        at = replace(at, answers=Answers(command.resume, at.outcomes), resuming=resuming)
    if command and settings.program.entrypoint:
        _check_command_to_entrypoint(run, at, command)
        return at
    if not at.resuming:
        at = _with_input(run, at, input)
        yield from recorder.commit_input(at)
    elif command and (command.update is not None or command.goto):
        at = yield from _amended(run, at, command)
    return at


def _nowhere(settings: Settings) -> Position:
    return Position({}, NOWHERE.agenda, NOWHERE.step, settings.last_step_from(NOWHERE.step))


def _check_command_to_entrypoint(run: RunView, at: Position, command: Command[Any]) -> None:
    """An entrypoint has no keys to update and no nodes to go to, so a command only resumes it."""
    (name,) = run.settings.program.blueprint.nodes
    if not at.resuming or run.recorder is NULL_RECORDER:
        raise EmptyInputError(
            f"The entrypoint {name!r} got a Command, which continues a saved run, and there is "
            "none. Check the thread_id, or pass the function's input."
        )
    if command.update is not None or command.goto:
        warn(
            f"The entrypoint {name!r} has no state keys or nodes, so the `update` and `goto` of "
            "this Command have no effect. Pass the value as Command(resume=...)."
        )


def _check_resuming(run: RunView, command: Command[Any]) -> None:
    recorder = run.recorder
    if command.goto:
        return
    if not isinstance(recorder, Recorder):
        raise RuntimeError(
            "Cannot use Command(resume=...) without a checkpointer. Compile with one, or say "
            "where to go on: Command(goto=node, update=state, resume=answer)."
        )
    if not (recorder.checkpoint or run.parent or run.settings.program.entrypoint):
        warn(
            f"Nothing is paused on the thread {recorder.thread.id!r}, which has never run, so "
            "this Command(resume=...) starts it from the beginning. Check the thread_id; an "
            "InMemorySaver also forgets its threads when it is made again."
        )


# Finding the checkpoint


def _stored_position(run: RunView, recorder: Recorder, input: Any) -> Flow[Position]:
    """Bring the recorder to the checkpoint that the run builds on, and return that live."""
    settings, thread, program = run.settings, recorder.thread, run.settings.program
    continues = input is None or isinstance(input, Command)
    counted_from = None
    if run.parent:
        continues = yield from _find_as_subgraph(run.parent, settings, recorder, continues)
    else:
        counted_from = yield from _find_as_root(settings, recorder, input, continues)
    checkpoint = recorder.checkpoint
    if checkpoint is None:
        return _nowhere(settings)
    values = recorder.state.load(checkpoint)
    last_step = settings.last_step_from((counted_from or checkpoint).step)
    if not continues:
        return Position(values, superstep.abandon(checkpoint.agenda), checkpoint.step, last_step)
    outcomes = thread.outcomes_of(checkpoint)
    _check_nodes(program, checkpoint.agenda)
    for outcome in outcomes.values():
        targets = (*outcome.gotos, *(outcome.routes or ()))
        _check_nodes(program, Agenda(tuple(t if isinstance(t, str) else t.node for t in targets)))
    agenda, input = live_agenda(checkpoint.agenda, thread), recorder.state.thaw(checkpoint.input)
    return Position(
        values, agenda, checkpoint.step, last_step, input, resuming=True, outcomes=outcomes
    )


def _subgraph_named(thread: Thread, namespace: str) -> str:
    """Return the config's namespace, unless it is a label of the caller's own."""
    return namespace if ":" in namespace or namespace in thread.heads else ""


def _find_as_root(
    settings: Settings, recorder: Recorder, input: Any, continues: bool
) -> Flow[Checkpoint | None]:
    """Stand at the checkpoint that the config names, or at a copy of it.

    Return the original of such a copy, from which the recursion limit counts.
    """
    thread = recorder.thread
    thread_id, namespace, checkpoint_id = address_of(settings.config)
    namespace = _subgraph_named(thread, namespace)
    find = thread.locate if namespace else thread.find  # A subgraph may be LangGraph's.
    found = find(stored_namespace(thread, namespace), checkpoint_id)
    if found is None:
        if namespace or (checkpoint_id and (continues or thread.heads)):
            raise unknown_checkpoint(thread_id, namespace, checkpoint_id)
        if checkpoint_id:
            warn(
                f"The thread {thread_id!r} is new and has no checkpoint {checkpoint_id!r}, so it "
                "starts from the beginning. Leave checkpoint_id out: the saver makes the ids."
            )
        return None
    if namespace:
        if not continues:
            raise InvalidUpdateError(
                f"The config names the subgraph {namespace!r}, which cannot take a new input. "
                "Pass None to run on from there, or a config with only the thread_id."
            )
        chain = branches.way_to(thread, found, replay=input is None)
        if not settings.hook:
            _warn_of_an_unused_edit(thread, chain[0])
        yield from branches.reenter_subgraph(recorder, chain, replay=input is None)
        return None
    recorder.stand_at(found)
    if continues and checkpoint_id:
        if not settings.hook:
            _warn_of_an_unused_edit(thread, found)
        _check_nodes(settings.program, found.agenda)
        if input is None:
            yield from branches.replay(recorder)
        elif found.id in thread.finished:
            yield from branches.reopen(recorder)
    return found


def _warn_of_an_unused_edit(thread: Thread, found: Checkpoint) -> None:
    head = thread.heads[""]
    if head.source == "update" and head.parent_id == found.id and head.id not in thread.outcomes:
        warn(
            "This run starts from the checkpoint before your edit, so the edit is not used. "
            "Pass the config that update_state returned: "
            f"{config_of(thread.id, head.origin, head.id)}"
        )


def _find_as_subgraph(
    parent: Task, settings: Settings, recorder: Recorder, asked_to_continue: bool
) -> Flow[bool]:
    """Stand where this call left off, if it has been made before. Return whether to continue."""
    thread, root = recorder.thread, parent.root_run.recorder
    remembers = settings.graph.checkpointer is True
    assert recorder.origin.caller and settings.saver
    stopped_at = parent.earlier.children.get(settings.call_path)
    if settings.saver._reads_on_demand:
        yield Block(thread.fetch, (settings.namespace, stopped_at))
    if parent.at.resuming and (yield from parent.redirect(recorder)):
        return True
    if found := thread.by_caller.get(recorder.origin.caller):
        thread.require_runtime(found, "lgkit")
        recorder.stand_at(found)
        return True
    if stopped_at:
        # The call was made from another checkpoint, of which the parent's is a copy.
        recorder.stand_at(thread.checkpoints[stopped_at])
        # Or else the subgraph remembers, and paused at a checkpoint that an earlier call made.
        still_there = remembers and thread.heads.get(settings.namespace) is recorder.checkpoint
        if root.forks or not still_there:
            yield from branches.reopen(recorder)
        return True
    if not remembers:
        return False
    if settings.saver._blocking:
        yield Block(thread.fetch, (settings.namespace, None))
        remembered, goes_on = yield Block(recalled, (thread, settings.namespace, parent))
    else:
        remembered, goes_on = recalled(thread, settings.namespace, parent)
    if remembered is None:
        return False
    thread.require_runtime(remembered, "lgkit")
    recorder.stand_at(remembered)
    return asked_to_continue or goes_on


def recalled(thread: Thread, namespace: str, parent: Task) -> tuple[Checkpoint | None, bool]:
    """Return where a subgraph with `checkpointer=True` was left, and whether it goes on there."""
    found, replays = parent.remembered(thread, namespace)
    paused = found is not None and bool(found.agenda.tasks()) and found.id not in thread.finished
    # The debugger resumes at every step, where `invoke` would only have gone on.
    only_steps = parent.settings.hook and parent.start and parent.start.source == "loop"
    return found, paused and parent.at.resuming and not (replays or only_steps)


def _check_nodes(program: Program, agenda: Agenda) -> None:
    for _, name in agenda.tasks():
        if name not in program.nodes:
            raise ValueError(
                f"The thread is paused at the node {name!r}, which this graph lacks. "
                f"{suggest(name, program.blueprint.nodes)} The pause is kept: add the node "
                "again, or choose where to go on with update_state(config, None, as_node=...)."
            )


# Taking the input


def _with_input(run: RunView, at: Position, given: Any) -> Position:
    """Return the position at which `START` is due to write a new input."""
    program = run.settings.program
    if given is None and not (run.parent and program.is_root):
        wanted = "any other value" if program.entrypoint else "a dict, even an empty one"
        raise EmptyInputError(
            "Received no input for __start__: None continues a saved run, and there is none. "
            f"Pass {wanted}, or the config of a thread that has run."
        )
    if node := program.entrypoint:
        agenda = Agenda((node.name,), ran=(node.name,))
        return Position(
            at.values, agenda, at.step + 1, at.last_step, own(given), answers=at.answers
        )
    whole = dict(given) if program.nodes[START].routers and isinstance(given, dict) else NOTHING
    input = own_input(program, given, is_subgraph=run.parent is not None)
    # This also refuses an input of the wrong shape before anything is stored.
    writes = interpret(program, START, input, program.keys)[0]
    values = at.values
    if at.step == NOWHERE.step:
        values = superstep.starting_values(program, {key for key, _ in writes})
    agenda = at.agenda._replace(nodes=(START,))
    return Position(values, agenda, at.step + 1, at.last_step, input, whole, answers=at.answers)


def _amended(run: RunView, at: Position, command: Command[Any]) -> Flow[Position]:
    """Apply a `Command` input. A checkpoint never changes, so history gets an amended copy."""
    program, recorder = run.settings.program, run.recorder
    writes, gotos, unknown = interpret(program, START, command, program.keys)
    for key in unknown:
        warn(unknown_key_message(program.keys, "Command(update=...)", key))
    writes = [(key, own(value)) for key, value in writes]
    if recorder is NULL_RECORDER:
        values = superstep.starting_values(program, {key for key, _ in writes})
        at = replace(at, values=values, step=0, last_step=run.settings.recursion_limit)
    edit = Edit(START, writes, recorder.state.freeze_writes(START, writes))
    changed = superstep.apply(run.reducers, at.values, [edit])
    gotos = recorder.state.freeze_targets(START, gotos)
    agenda = at.agenda._replace(
        nodes=tuple(sorted({*at.agenda.nodes, *(t for t in gotos if type(t) is str)})),
        sends=(*at.agenda.sends, *(t for t in gotos if not isinstance(t, str))),
    )
    yield from recorder.commit_amendment(at, edit, changed, agenda)
    return replace(at, values=at.values | changed, agenda=agenda)
