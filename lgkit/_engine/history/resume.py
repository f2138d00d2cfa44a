"""Work out what an input means, and bring a run to the checkpoint that it starts from."""

from collections.abc import Collection, Container, Iterable, Mapping
from typing import Any

from lgkit._engine import settings, superstep
from lgkit._engine.actions import warn
from lgkit._engine.drivers.requests import Block, Flow
from lgkit._engine.history import branches
from lgkit._engine.history.edit import Edit
from lgkit._engine.history.record import Recorder, live_agenda, open_thread
from lgkit._engine.history.snapshots import (
    caller_id,
    live_values,
    stored_namespace,
    unknown_checkpoint,
)
from lgkit._engine.interrupts import Answers, resumes
from lgkit._engine.run import Run
from lgkit._engine.stream import own
from lgkit._engine.writes import interpret, unknown_key_message
from lgkit._text import suggest
from lgkit.checkpoint._records import NOTHING, Agenda, Checkpoint, Commit, Origin, new_id
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import thaw
from lgkit.checkpoint._views import address_of, config_of
from lgkit.constants import START
from lgkit.errors import EmptyInputError, InvalidUpdateError
from lgkit.types import Command


def begin(run: Run, input: Any) -> Flow[bool]:
    """Return whether the run continues earlier work, as opposed to starting from `START`."""
    command = input if isinstance(input, Command) else None
    if command and command.graph is not None:
        raise InvalidUpdateError(
            "There is no parent graph to take this Command. Leave out `graph`."
        )
    continuing = False
    if run.parent:
        run.parent.children[run.call_path] = run
    if run.saver and run.parent:
        continuing = yield from _find_as_subgraph(run, input is None or command is not None)
    elif run.saver:
        continuing = yield from _find_as_root(run, input, command)
    recorder = run.recorder
    if recorder and recorder.checkpoint:
        _load(run, recorder, recorder.checkpoint, continuing)
    if not run.last_step:
        run.last_step = run.step + run.limit + 2
    if command and resumes(command):
        if not recorder and not command.goto:
            raise RuntimeError(
                "Cannot use Command(resume=...) without a checkpointer. Compile with one, or say "
                "where to go on: Command(goto=node, update=state, resume=answer)."
            )
        if recorder and not (recorder.checkpoint or command.goto or run.parent):
            warn(
                f"Nothing is paused on the thread {recorder.thread.id!r}, which has never run, so "
                "this Command(resume=...) starts it from the beginning. Check the thread_id; an "
                "InMemorySaver also forgets its threads when it is made again."
            )
        run.answers = Answers(command.resume, run.outcomes)
        continuing = continuing or not recorder
    if not continuing:
        yield from _take_input(run, input)
    elif command and (command.update is not None or command.goto):
        yield from _amend(run, command)
    if recorder:
        recorder.until_exit = run.durability == "exit"
    return continuing


def _recorder(run: Run, thread: Thread, caller: tuple[str, str] | None = None) -> Recorder:
    assert run.saver
    metadata = settings.checkpoint_metadata(run.config) or NOTHING
    origin = Origin(run.namespace, metadata, run.parents, caller)
    run.recorder = Recorder(run.program, run.saver, thread, origin)
    return run.recorder


def _find_as_root(run: Run, input: Any, command: Command[Any] | None) -> Flow[bool]:
    assert run.saver
    thread_id, namespace, checkpoint_id = address = address_of(run.config)
    thread = yield from open_thread(run.saver, address)
    if ":" not in namespace and namespace not in thread.heads:
        namespace = ""  # A label of the caller's own, which names no subgraph.
    recorder, version = _recorder(run, thread), thread.version
    run.forked = bool(checkpoint_id or namespace)
    recorder.version = None if run.forked else version
    found = thread.find(stored_namespace(thread, namespace), checkpoint_id)
    continuing = input is None or command is not None
    if found is None:
        if run.forked:
            if continuing or namespace or thread.heads:
                raise unknown_checkpoint(thread_id, namespace, checkpoint_id)
            warn(
                f"The thread {thread_id!r} is new and has no checkpoint {checkpoint_id!r}, so it "
                "starts from the beginning. Leave checkpoint_id out: the saver makes the ids."
            )
            run.forked, recorder.version = False, version
        return False
    if namespace:
        if not continuing:
            raise InvalidUpdateError(
                f"The config names the subgraph {namespace!r}, which cannot take a new input. "
                "Pass None to run on from there, or a config with only the thread_id."
            )
        yield from branches.reenter_subgraph(recorder, found, replay=command is None)
        return True
    recorder.stand_at(found)
    if continuing and checkpoint_id:
        if not run.hook:
            _warn_of_an_unused_edit(thread, found)
        _check_nodes(run, found.agenda)
        run.last_step = found.step + run.limit + 2
        if command is None:
            yield from branches.replay(recorder)
        elif found.id in thread.finished:
            yield from branches.reopen(recorder)
    return continuing


def _warn_of_an_unused_edit(thread: Thread, found: Checkpoint) -> None:
    head = thread.heads[""]
    if head.source == "update" and head.parent_id == found.id and head.id not in thread.outcomes:
        warn(
            "This run starts from the checkpoint before your edit, so the edit is not used. "
            "Pass the config that update_state returned: "
            f"{config_of(thread.id, head.origin, head.id)}"
        )


def _find_as_subgraph(run: Run, wants_to_continue: bool) -> Flow[bool]:
    parent = run.parent
    assert parent and run.saver
    if above := parent.run.recorder:
        assert above.checkpoint
        thread, calling = above.thread, caller_id(above.thread, above.checkpoint)
    else:
        thread = yield from open_thread(run.saver, address_of(run.config)._replace(namespace=""))
        calling = new_id()
    recorder = _recorder(run, thread, (calling, run.call_path))
    found = thread.by_caller.get((calling, run.call_path))
    if found is None and (stopped_at := parent.earlier.children.get(run.call_path)):
        recorder.stand_at(thread.checkpoints[stopped_at])
        # A subgraph that remembers can be paused at a checkpoint that an earlier call made.
        still_there = thread.heads.get(run.namespace) is recorder.checkpoint
        if run.root.forked or not (run.graph.checkpointer is True and still_there):
            yield from branches.reopen(recorder)
        return True
    if found is None and run.graph.checkpointer is True:
        if run.saver._blocking:
            yield Block(thread.fetch, (run.namespace, None))
        if remembered := branches.remembered(run, thread):
            recorder.stand_at(remembered)
            paused = bool(remembered.agenda.tasks()) and remembered.id not in thread.finished
            return wants_to_continue or (paused and parent.run.resuming and not _replays(run.root))
    elif found is not None:
        recorder.stand_at(found)
    return found is not None


def _replays(root: Run) -> bool:
    checkpoint = root.recorder.checkpoint if root.recorder else None
    return root.forked and checkpoint is not None and checkpoint.source == "fork"


def _load(run: Run, recorder: Recorder, checkpoint: Checkpoint, continuing: bool) -> None:
    thread = recorder.thread
    run.step = checkpoint.step
    run.values = live_values(run.program, checkpoint, thread)
    recorder.note_loaded(run.values)
    if not continuing:
        run.agenda = superstep.abandon(checkpoint.agenda)
        return
    _check_nodes(run, checkpoint.agenda)
    run.agenda = live_agenda(checkpoint.agenda, thread)
    run.outcomes = thread.outcomes_of(checkpoint)
    run.input = thaw(checkpoint.input, thread.codec)
    for outcome in run.outcomes.values():
        targets = (*outcome.gotos, *(outcome.routes or ()))
        _check_nodes(run, Agenda(tuple(t if isinstance(t, str) else t.node for t in targets)))


def _check_nodes(run: Run, agenda: Agenda) -> None:
    for _, name in agenda.tasks():
        if name not in run.program.nodes:
            raise ValueError(
                f"The thread is paused at the node {name!r}, which this graph lacks. "
                f"{suggest(name, run.program.blueprint.nodes)} The pause is kept: add the node "
                "again, or choose where to go on with update_state(config, None, as_node=...)."
            )


def _take_input(run: Run, input: Any) -> Flow[None]:
    program, recorder = run.program, run.recorder
    if input is None and not (run.parent and program.is_root):
        raise EmptyInputError(
            "Received no input for __start__: None continues a saved run, and there is none. "
            "Pass a dict, even an empty one, or the config of a thread that has run."
        )
    if program.nodes[START].routers and isinstance(input, dict):
        run.whole_input = dict(input)
    run.input = input = _own_input(run, input)
    # This also refuses an input of the wrong shape before anything is stored.
    writes, _ = interpret(program, START, input, program.keys, None)
    if run.step == -2:
        run.values = superstep.starting_values(program, {key for key, _ in writes})
    run.agenda = run.agenda._replace(nodes=(START,))
    run.step += 1
    if recorder:
        values = recorder.with_new_keys(run.values)
        stored = recorder.freeze_state(START, "the input", input)
        recorder.until_exit = run.durability == "exit"
        yield from recorder.advance(
            recorder.next_checkpoint("input", run.step, values, run.agenda, stored)
        )


def _own_input(run: Run, input: Any) -> Any:
    """Copy the input's containers, so that nodes cannot change the caller's, and name messages."""
    program = run.program
    if isinstance(input, Command):
        writes, _ = interpret(program, START, input, program.keys, None)
        return Command(update=[(key, own(value)) for key, value in writes], goto=input.goto)
    if program.is_root:
        return own(input)
    known = program.schemas.input.stored
    if not isinstance(input, Mapping):
        input = dict(interpret(program, START, input, known, None)[0])
    if not run.parent:
        _warn_of_mistyped_keys(input, program.keys, known)
    return {
        key: _messages(run, key, value) if program.keys[key].holds_messages else own(value)
        for key, value in input.items()
        if key in known
    }


def _warn_of_mistyped_keys(
    given: Collection[str], keys: Container[str], known: Iterable[str]
) -> None:
    """Extra keys in an input are common and harmless, unless one looks like a key left out."""
    for key in given:
        if key in keys:
            continue
        from difflib import get_close_matches

        absent = {name.casefold(): name for name in known if name not in given}
        for match in get_close_matches(str(key).strip().casefold(), absent, n=1, cutoff=0.85):
            warn(
                f"The input has the key {key!r}, which the state lacks, so it is dropped. "
                f"Did you mean {absent[match]!r}?"
            )


def _messages(run: Run, key: str, value: Any) -> Any:
    return interpret(run.program, START, {key: own(value)}, (key,), None)[0][0][1]


def _amend(run: Run, command: Command[Any]) -> Flow[None]:
    """Apply a `Command` input. A checkpoint never changes, so history gets an amended copy."""
    program, recorder = run.program, run.recorder

    def on_unknown_key(key: str) -> None:
        warn(unknown_key_message(program, "Command(update=...)", key))

    writes, gotos = interpret(program, START, command, program.keys, on_unknown_key)
    edit = Edit(START, [(key, own(value)) for key, value in writes])
    if not recorder:
        run.values, run.step = superstep.starting_values(program, {key for key, _ in writes}), 0
        run.last_step = run.limit
    before = run.values
    changed = superstep.apply(run.reducers, before, [edit])
    gotos = recorder.freeze_targets(START, gotos) if recorder else gotos
    run.values = before | changed
    run.agenda = run.agenda._replace(
        nodes=tuple(sorted({*run.agenda.nodes, *(t for t in gotos if type(t) is str)})),
        sends=(*run.agenda.sends, *(t for t in gotos if not isinstance(t, str))),
    )
    if recorder and (old := recorder.checkpoint):
        frozen = recorder.freeze_writes(START, edit.writes)
        values = recorder.values_after(before, changed, [edit], [frozen])
        seed = old.task_seed or old.id
        copy = recorder.next_checkpoint("update", run.step, values, run.agenda, old.input, seed)
        yield from recorder.commit(Commit(copy.id if run.outcomes else None, run.outcomes, copy))
        recorder.stand_at(copy)
