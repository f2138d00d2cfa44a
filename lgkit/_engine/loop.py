"""The run loop: perform the due tasks, apply their writes, plan, store, and again."""

import time
from contextvars import copy_context
from operator import attrgetter
from typing import Any

from lgkit._engine import report, settings, superstep
from lgkit._engine.drivers.requests import FLUSH, Call, Closed, Flow, Start, Stop, Wait
from lgkit._engine.history import in_place
from lgkit._engine.history.resume import begin
from lgkit._engine.perform import leaving, perform, prepare
from lgkit._engine.restore import as_listed, due_tasks
from lgkit._engine.run import Run
from lgkit._engine.stream import shown
from lgkit._engine.task import Task, was_cancelled
from lgkit._text import listed
from lgkit.checkpoint._records import NOTHING, Agenda, Outcome, TaskKey
from lgkit.checkpoint._views import config_of
from lgkit.constants import INTERRUPT, START
from lgkit.errors import (
    GraphBubbleUp,
    GraphDrained,
    GraphInterrupt,
    GraphRecursionError,
    ParentCommand,
)

_is_finished, _frozen = attrgetter("finished"), attrgetter("frozen")


def execute(run: Run, input: Any) -> Flow[Any]:
    """Run to the end or to a pause. Return the output, or None if nothing was written to it."""
    if settings.may_be_traced(run.config, is_root=run.parent is None):
        from lgkit._engine import tracing

        return (yield from tracing.traced_run(run, input, _execute(run, input)))
    return (yield from _execute(run, input))


def _execute(run: Run, input: Any) -> Flow[Any]:
    try:
        run.resuming = yield from begin(run, input)
        if run.resuming:
            run.has_output = True
            run.emit_values()
        report.checkpoint(run)
        paused = yield from _supersteps(run)
    except GeneratorExit:
        raise
    except BaseException:
        run.abandoned = True
        if run.recorder:
            yield from run.recorder.settle(NOTHING)
        raise
    if run.recorder:
        yield from run.recorder.settle(NOTHING)
    if paused and run.parent:
        raise GraphInterrupt(run.interrupts)
    if paused and not run.interrupts:
        run.emit("updates", {INTERRUPT: ()})
    if run.reader and run.reader.outbox and run.span:
        yield FLUSH  # The last chunks belong inside the traced chain.
    return shown(run.values, run.output_keys) if run.has_output or run.interrupts else None


def _supersteps(run: Run) -> Flow[bool]:
    """Return whether the run is paused."""
    outbox = run.reader.outbox if run.reader else None
    while True:
        agenda = run.agenda
        if run.step >= run.last_step:
            raise _out_of_steps(run)
        if run.hook and run.parent and agenda.nodes != (START,):
            yield from _offer_to_debugger(run)
        if not agenda.nodes and not agenda.sends:
            return False
        if run.control and run.control.drain_reason is not None:
            raise GraphDrained(run.control.drain_reason)
        if run.parent and run.is_abandoned():
            raise Closed
        if run.before and not run.resuming and _stops_before(run, agenda):
            return True
        tasks = due_tasks(run)
        if run.modes:
            for task in as_listed(tasks):
                report.started(task)
        if outbox:
            yield FLUSH
        if not (yield from _superstep(run, tasks)):
            return True
        if run.after and any(task.name in run.after for task in tasks):
            return True


def _stops_before(run: Run, agenda: Agenda) -> bool:
    return any(name in run.before for _, name in agenda.tasks())


def _out_of_steps(run: Run) -> GraphRecursionError:
    last = listed(run.agenda.ran + run.agenda.ran_sent)
    return GraphRecursionError(
        f"Recursion limit of {run.limit} reached without hitting a stop condition; the last step "
        f"ran {last}. If the graph loops, check the router that should lead to END. If it needs "
        'more steps, pass a config with a higher "recursion_limit".'
    )


def _offer_to_debugger(run: Run) -> Flow[None]:
    if run.hook and (recorder := run.recorder) and (checkpoint := recorder.checkpoint):
        config = config_of(recorder.thread.id, checkpoint.origin, checkpoint.id)
        yield Call(run.hook.child_at_checkpoint, None, (run.graph, config), NOTHING, copy_context())


def _superstep(run: Run, tasks: list[Task]) -> Flow[bool]:
    """Return whether every task finished. If not, the run stays at its checkpoint."""
    alone = len(tasks) == 1
    waiting = tasks if alone else as_listed(tasks)
    unreported: list[Task] = []
    if run.outcomes:
        unreported = [task for task in waiting if task.finished]
        waiting = [task for task in waiting if not task.finished]
    for task in waiting:
        prepare(task)
    needs_thread = (run.reader and run.reader.live) or run.graph.step_timeout
    try:
        if len(waiting) == 1 and not (needs_thread and waiting[0].name != START):
            yield from perform(waiting[0], alone)
            unreported += waiting
        elif waiting:
            try:
                yield from _in_parallel(run, waiting, unreported, alone)
            except Closed:
                if all(map(_is_finished, tasks)):
                    yield from _advance(run, tasks, unreported)
                raise
        if tasks[0].finished and (alone or all(map(_is_finished, tasks))):
            yield from _advance(run, tasks, unreported)
            return True
    except GeneratorExit:
        raise
    except BaseException as error:
        yield from _keep_what_is_done(run, tasks, unreported, error)
        raise
    yield from _keep_what_is_done(run, tasks, unreported, None)
    _raise_or_pause(run, tasks)
    return False


def _in_parallel(run: Run, tasks: list[Task], unreported: list[Task], alone: bool) -> Flow[None]:
    listener, limit = run.reader, run.graph.step_timeout
    deadline = None if limit is None else time.monotonic() + limit
    _report(unreported)
    group = yield Start([perform(task, alone) for task in tasks], run.config.get("max_concurrency"))
    if listener:
        listener.wake = group.wake
    try:
        while group.running:
            if run.modes:
                # A reader may answer a question at once, so those wait until the pause is stored.
                _report([task for task in unreported if task.finished])
                unreported[:] = [task for task in unreported if not task.finished]
            if listener and listener.outbox:
                yield FLUSH
            left = None if deadline is None else deadline - time.monotonic()
            if left is not None and left <= 0:
                slow = listed(task.name for task in tasks if not task.ended)
                raise TimeoutError(f"{slow} ran past the graph's step_timeout of {limit} s.")
            unreported += [tasks[position] for position in (yield Wait(group, left))]
    except GeneratorExit:
        raise
    except BaseException as error:
        run.abandoned = True
        yield Stop(group, patient=isinstance(error, Closed))
        raise
    finally:
        if listener:
            listener.wake = None


def _report(tasks: list[Task]) -> None:
    """Report the tasks, and empty the list."""
    for task in tasks:
        if task.run.modes:
            report.ended(task)
    tasks.clear()


def _advance(run: Run, tasks: list[Task], unreported: list[Task]) -> Flow[None]:
    changed = tasks[0].changed
    if changed is None:
        changed = superstep.apply(run.reducers, run.values, tasks)
    values = run.values | changed
    agenda = superstep.plan(run.program, run.agenda, tasks, run.agenda.nodes)
    if recorder := run.recorder:
        stored = recorder.values_after(run.values, changed, tasks, [*map(_frozen, tasks)])
        if run.hook or in_place.may_stop(run, tasks, agenda):
            stored = in_place.with_edits(run, tasks, values, stored)
        checkpoint = recorder.next_checkpoint("loop", run.step + 1, stored, agenda)
        yield from recorder.advance(checkpoint, _outcomes(tasks))
    run.values, run.agenda, run.outcomes, run.answers = values, agenda, NOTHING, None
    run.step, run.resuming = run.step + 1, False
    run.has_output = run.has_output or _writes_output(run, changed)
    if run.modes:
        _report(unreported)
        if _writes_output(run, changed):
            run.emit_values()
        report.checkpoint(run)


def _writes_output(run: Run, changed: dict[str, Any]) -> bool:
    keys = run.output_keys
    return keys in changed if isinstance(keys, str) else not changed.keys().isdisjoint(keys)


def _outcomes(tasks: list[Task]) -> dict[TaskKey, Outcome]:
    outcomes = {}
    for task in tasks:
        if task.ended:
            outcomes[task.key] = task.outcome()
    return outcomes


def _keep_what_is_done(
    run: Run, tasks: list[Task], unreported: list[Task], error: BaseException | None
) -> Flow[None]:
    recorder = run.recorder
    if recorder and not recorder.failed and recorder.checkpoint is tasks[0].start:
        outcomes = _outcomes(tasks)
        if isinstance(error, Exception) and all(map(_is_finished, tasks)):
            # The writes cannot be applied together, so replaying them could only fail again.
            outcomes = {
                key: done._replace(writes=None, routes=None, gotos=())
                for key, done in outcomes.items()
            }
        yield from recorder.settle(outcomes)
    unreported.sort(key=lambda task: not task.finished)
    _report(unreported)


def _raise_or_pause(run: Run, tasks: list[Task]) -> None:
    failures = [task.failure for task in tasks if task.failure is not None]
    errors = [failure for failure in failures if not isinstance(failure, GraphBubbleUp)]
    # Siblings that were cancelled because of an error must not hide it.
    for error in sorted(errors, key=was_cancelled):
        raise error
    if commands := [c for f in failures if isinstance(f, ParentCommand) for c in f.args]:
        raise leaving(commands) if run.parent else ParentCommand(*commands)
    for signal in failures:
        if not isinstance(signal, GraphInterrupt):
            raise signal
    run.interrupts = tuple(question for task in as_listed(tasks) for question in task.interrupts)
    in_place.warn_of_lost_edits(run, tasks)
    finished = [task for task in tasks if task.finished and task.writes]
    if finished and not run.parent:
        changed = superstep.apply(run.reducers, run.values, finished)
        run.values |= changed
        if _writes_output(run, changed):
            run.has_output = True
            run.emit_values()
