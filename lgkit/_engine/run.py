"""A run: take supersteps until nothing is due, or something pauses the graph. Start at `step`.

`Run` owns the run's position, which is the state and the agenda. Only its own methods move it.
A superstep moves it only once the recorder has taken the new position. So whenever a run fails or
is cancelled, it can go on from its last checkpoint, and no task that had finished is run again.

A stream's *reader* is the code that iterates over `stream()`. If it leaves early, the run ends with
the exception `Closed`.

It knows nothing of how a node is called (`perform`), how a checkpoint is stored (`recorder`), or
who is watching (`observer`). Its methods are flows: they `yield` where they would have to wait.
"""

import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextvars import copy_context
from dataclasses import replace
from typing import Any, Protocol

from lgkit._engine import configs, resume
from lgkit._engine.callers import find_caller, listeners_above
from lgkit._engine.drivers.requests import FLUSH, Call, Closed, Flow, Start, Stop, Wait
from lgkit._engine.history.record import NULL_RECORDER, AnyRecorder
from lgkit._engine.listener import Listener
from lgkit._engine.observer import INTEGRATION, Observer, combined
from lgkit._engine.perform import perform, raise_failure
from lgkit._engine.position import NOWHERE, Position
from lgkit._engine.program import Executable
from lgkit._engine.settings import Options, Settings
from lgkit._engine.superstep import Changes, apply, plan, reducers_of
from lgkit._engine.task import Task, all_finished, due_tasks, in_starting_order
from lgkit._engine.writes import shown
from lgkit._text import listed
from lgkit.checkpoint._records import NOTHING
from lgkit.constants import START
from lgkit.errors import GraphDrained, GraphInterrupt, GraphRecursionError
from lgkit.types import Interrupt


class OpenLedger(Protocol):
    """The results of the tasks that a superstep's nodes have called: see `functional/ledger.py`."""

    def close(self) -> Iterable[Any]: ...


class Run:
    """One call of a graph.

    Attributes:
        settings: All that is fixed for the whole call.
        parent: The task that called this graph as a subgraph, or None for a root graph.
        at: Where the run stands, between two supersteps.
        recorder: Stores each superstep. Without a saver it stores nothing.
        reducers: The reducer of each key, or None. `add_messages` is a `MessageAppender` here.
        listeners: The streams that this run reports to: its own, and those of the graphs above.
        observer: Is told of all that happens, and changes none of it.
        interrupts: The questions at which the run has paused.
        loop: The event loop that drives it, if one does.
        ledger: Stores the results of called tasks. The first call in a superstep makes it.
    """

    loop: Any = None
    ledger: OpenLedger | None = None

    def __init__(
        self,
        graph: Executable,
        config: Mapping[str, Any] | None,
        options: Options,
        listener: Listener | None = None,
    ) -> None:
        scope, config = find_caller(graph, config)
        self.parent = scope.task if scope else None
        tracer, idle_callbacks = _tracer(graph, config, options, is_root=scope is None)
        caller = scope.call_subgraph(graph) if scope else None
        self.settings = Settings.of(graph, config, options, caller, idle_callbacks)
        self.at: Position = NOWHERE
        self.recorder: AnyRecorder = NULL_RECORDER
        self.listeners = listeners_above(scope)
        self.listeners += [listener] if listener else []
        self.observer = observer_of(self.settings, self.listeners, tracer, self.settings.hook)
        if options.asynchronous:
            self.loop = sys.modules["asyncio"].get_running_loop()
        self.interrupts: tuple[Interrupt, ...] = ()
        self.reducers = reducers_of(self.settings.program)
        self._reader = listener if listener and listener.is_read else None
        # A lone node gets a thread of its own if the caller's is needed meanwhile: to pass on what
        # the node streams while it runs, such as a model's tokens, or to enforce `step_timeout`.
        # An entrypoint streams the results of its tasks while it runs.
        live = self._reader and (self._reader.live or graph._program.entrypoint)
        self._needs_thread = bool(live or graph.step_timeout)
        self._has_output = False
        # As in LangGraph, the output is the state as it was last streamed. That is not the last
        # state if a superstep has emptied a channel since, and has written no output.
        self._streamed: Position | None = None
        self._abandoned = False

    def run(self, input: Any) -> Flow[Any]:
        """Run to the end or to a pause. Return the output, or None if nothing was written to it."""
        return self.observer.around_run(input, self._run(input))

    def _run(self, input: Any) -> Flow[Any]:
        paused = True
        try:
            yield from self.start(input)
            while True:
                if self.parent and self.settings.hook:
                    yield from self._let_the_debugger_hold()
                if self._is_done():
                    paused = False
                    break
                if self.settings.interrupt_before and self._stops_before():
                    break
                if not (yield from self.step()):
                    break
        except GeneratorExit:
            raise
        except BaseException:
            self._abandoned = True
            yield from self.recorder.close()
            raise
        yield from self.recorder.close()
        if paused and self.parent:
            raise GraphInterrupt(self.interrupts)  # The calling task pauses with it.
        if paused:
            self.observer.run_paused(self.interrupts)
        yield from self._flush()
        has_output = self._has_output or self.interrupts
        at = self._streamed if self._streamed and not self.interrupts else self.at
        return shown(at.values, self.settings.output_keys) if has_output else None

    def start(self, input: Any) -> Flow[None]:
        """Open the thread, and take the position that `input` leads to."""
        if self.parent:
            self.parent.add_child(self)
        self.recorder = yield from resume.open_recorder(self.settings, self.parent)
        self.at = yield from resume.starting_position(self, input)
        self._has_output = self.at.resuming
        self.observer.run_started(self)

    def step(self) -> Flow[bool]:
        """Take one superstep. Return False if the run must pause, within this step or after it.

        Every due node sees the same state. Their writes are applied together once all have
        finished, and the result is the next checkpoint.
        """
        at = self.at
        tasks = due_tasks(self)
        self.observer.step_started(tasks)
        if self._reader:
            yield from self._flush()
        try:
            yield from self._perform_all(tasks)
            if finished := all_finished(tasks):
                # `applied` is set only if a lone task called `apply` early, for its routers to see.
                changed = tasks[0].applied or apply(self.reducers, at.values, tasks)
                agenda = plan(self.settings.program, at.agenda, tasks)
                yield from self.recorder.commit_step(at, tasks, changed, agenda)
                self.at = at.after(changed, agenda)
        except GeneratorExit:
            raise
        except BaseException as error:
            yield from self._keep_unfinished(tasks, error)
            raise
        if not finished:
            yield from self._keep_unfinished(tasks, None)
            raise_failure(tasks)  # It returns if the tasks only asked questions.
            self._pause(tasks)
            return False
        if type(changed) is Changes and self._has_output:
            self._streamed = None if self.settings.is_output(changed) else self._streamed or at
        elif not self._has_output:
            self._has_output = self.settings.is_output(changed)
        self.observer.step_ended(tasks, changed)
        if self._abandoned:
            raise Closed
        after = self.settings.interrupt_after
        return not after or after.isdisjoint(task.name for task in tasks)

    # Between supersteps

    def _is_done(self) -> bool:
        """Tell whether nothing is due. Raise if something is, and the run may not go on."""
        at, control = self.at, self.settings.control
        if at.step >= at.last_step:
            last = listed(at.agenda.ran + at.agenda.ran_sent)
            raise GraphRecursionError(
                f"Recursion limit of {self.settings.recursion_limit} reached without hitting a "
                f"stop condition; the last step ran {last}. If the graph loops, check the router "
                "that should lead to END. If it needs more steps, pass a config with a higher "
                '"recursion_limit".'
            )
        if not at.agenda.nodes and not at.agenda.sends:
            return True
        if control and control.drain_reason is not None and self._may_drain():
            raise GraphDrained(control.drain_reason)
        if self.parent and self.is_abandoned():
            raise Closed
        return False

    def _may_drain(self) -> bool:
        """A breakpoint comes before a drain, or else the run that resumes would go past it.

        A subgraph that does not store each step runs to its end, and leaves draining to its parent.
        """
        settings = self.settings
        stores_each_step = settings.resumable and settings.durability != "exit"
        return not self._stops_before() and (stores_each_step or not self.parent)

    def _stops_before(self) -> bool:
        """Tell whether a breakpoint is due. A run that resumes from one goes past it."""
        before, due = self.settings.interrupt_before, self.at.agenda.tasks()
        return not self.at.resuming and any(name in before for _, name in due)

    def _let_the_debugger_hold(self) -> Flow[None]:
        """In a subgraph, wait until the debugger lets it take the next superstep.

        The step that writes the input is not worth a stop, nor is one past the recursion limit.
        """
        hook, at, config = self.settings.hook, self.at, self.recorder.config()
        if hook and config and at.agenda.nodes != (START,) and at.step < at.last_step:
            arguments = (self.settings.graph, config)
            yield Call(hook.child_at_checkpoint, None, arguments, NOTHING, copy_context())

    def _flush(self) -> Iterable[Any]:
        """Let the stream's reader take what is waiting. The run goes on when it asks for more."""
        return (FLUSH,) if self._reader and self._reader.outbox else ()

    # Within a superstep

    def _perform_all(self, tasks: list[Task]) -> Iterable[Any]:
        """Return the flow that performs those of the tasks that no earlier call finished."""
        alone = len(tasks) == 1
        due = tasks if alone else in_starting_order(tasks)
        if self.at.outcomes:
            due = [task for task in due if not task.finished]
        if len(due) == 1 and (not self._needs_thread or due[0].name == START):
            task = due[0]
            task.prepare()
            return perform(task, self.observer, alone)
        return self._perform_at_once(due, alone) if due else ()

    def _perform_at_once(self, tasks: list[Task], alone: bool) -> Flow[None]:
        limit = self.settings.graph.step_timeout
        deadline = None if limit is None else time.monotonic() + limit
        for task in tasks:
            task.prepare()
        flows = [perform(task, self.observer, alone) for task in tasks]
        self.observer.step_waits()
        group = yield Start(flows, self.settings.config.get("max_concurrency"))
        if self._reader:
            self._reader.on_chunk(group.wake)
        try:
            while group.running:
                self.observer.step_waits()
                yield from self._flush()
                left = None if deadline is None else deadline - time.monotonic()
                if left is not None and left <= 0:
                    slow = listed(task.name for task in tasks if not task.ended)
                    raise TimeoutError(f"{slow} ran past the graph's step_timeout of {limit} s.")
                yield Wait(group, left)
        except GeneratorExit:
            raise
        except BaseException as error:
            self._abandoned = True
            # When a reader leaves, running nodes are waited for. If that finishes every task, the
            # step is stored as usual, and `step` raises `Closed` afterwards.
            reader_left = isinstance(error, Closed)
            yield Stop(group, patient=reader_left)
            if not (reader_left and all_finished(tasks)):
                raise
        finally:
            if self._reader:
                self._reader.on_chunk(None)

    def _keep_unfinished(self, tasks: list[Task], error: BaseException | None) -> Flow[None]:
        """Store what the tasks got done, so that a later call runs only the rest."""
        if self.ledger:
            yield from self.ledger.close()
        yield from self.recorder.commit_unfinished(tasks, error)
        self.observer.step_stopped()

    def _pause(self, tasks: list[Task]) -> None:
        """Take the questions. The output also shows the writes of the tasks that asked none.

        That last position is only for the output. No checkpoint holds it, and no step follows it.
        """
        self.interrupts = tuple(q for task in in_starting_order(tasks) for q in task.interrupts)
        self.recorder.warn_of_lost_edits(self.at, tasks)
        finished = [task for task in tasks if task.finished and task.writes]
        if finished and not self.parent:
            changed = apply(self.reducers, self.at.values, finished)
            if self.settings.is_output(changed):
                self.at = replace(self.at, values=self.at.values | changed)
                self._has_output = True
                self.observer.output_changed(self.at)

    # For its tasks

    def emit(self, mode: str, chunk: Any) -> None:
        """Send a chunk from inside a node to the streams that asked for `mode`."""
        self.observer.emit(mode, chunk)

    def is_abandoned(self) -> bool:
        """Tell whether this run, or one above it, has ended while some of its nodes still run."""
        return self._abandoned or (self.parent is not None and self.parent.run.is_abandoned())


def _tracer(
    graph: Executable, config: Mapping[str, Any], options: Options, *, is_root: bool
) -> tuple[Observer | None, Any]:
    """Return the observer for LangChain's callbacks, and `Settings.idle_callbacks`.

    Either may be None. LangChain is not loaded for a run that nothing could be tracing.
    """
    if not configs.may_be_traced(config, is_root=is_root):
        return None, None
    from lgkit._engine.callbacks import tracer_for

    metadata = {**INTEGRATION, **(config.get("metadata") or {})}
    if (thread_id := config["configurable"].get("thread_id")) is not None:
        metadata.setdefault("thread_id", thread_id)
    return tracer_for(graph.name, {**config, "metadata": metadata}, options.asynchronous)


def observer_of(
    settings: Settings, listeners: Sequence[Listener], tracer: Observer | None, hook: object = None
) -> Observer:
    """Return one observer for all who watch a run. The first wraps the work of the others."""
    observers: list[Observer] = [hook] if isinstance(hook, Observer) else []
    if tracer:
        observers.append(tracer)
    if any(listener.hears_calls for listener in listeners):
        from lgkit._engine.tokens import TokenObserver

        observers.append(TokenObserver())
    if listeners:
        from lgkit._engine.stream import StreamObserver

        observers.append(StreamObserver(settings, listeners))
    return combined(observers)
