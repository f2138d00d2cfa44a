"""The one way to watch a run. An observer is told what happens, and changes none of it.

There are four: `stream.StreamObserver` for `stream()`, `tokens.TokenObserver` for what models and
tools say inside a node, `callbacks.Tracer` for LangChain's callback handlers, and the debugger's.
A run talks to a single `Observer`, and does not know who is behind it.

The events of a superstep come in this order:

    step_started
    for each task, on that task's thread:
        around_task, and within it node_returned and around_router
        task_ended
    step_waits, again and again while tasks run on other threads
    step_ended if every task finished, else step_stopped; either way, after the step is stored

A task that a node calls through the functional API has an observer to itself, which hears it as a
superstep of one task that ends with `step_stopped`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from lgkit._engine.actions import Action
from lgkit._engine.drivers.requests import Call, Flow
from lgkit._engine.position import Position
from lgkit._engine.task import RunView, Task
from lgkit.types import Command, Interrupt

INTEGRATION = {"ls_integration": "langgraph"}
"""Metadata for callbacks and streamed messages, by which tracing tools know a graph's runs."""


class Observer:
    """Ignores everything. A subclass overrides what it needs."""

    wraps_routers = False
    """Whether routers must be called through `around_router`, which is slower than directly."""

    def around_run(self, input: Any, work: Flow[Any]) -> Flow[Any]:
        """Return a flow that does `work`, which is the whole run, and gives its result."""
        return work

    def run_started(self, run: RunView) -> None:
        """The run stands at its first checkpoint."""

    def step_started(self, tasks: list[Task]) -> None:
        """These tasks are due. Some may have been finished by an earlier call."""

    def around_task(self, task: Task, work: Flow[Any]) -> Flow[Any]:
        """Return a flow that does `work`, the node and its routers, and gives the node's result."""
        return work

    def handed_over(self, task: Task, commands: list[Command[Any]]) -> None:
        """A subgraph has left by `Command.PARENT`. Its commands will be the node's result."""

    def node_returned(self, task: Task, result: Any) -> None:
        """The node has a result, which is not yet frozen."""

    def around_router(self, task: Task, router: Action, call: Call) -> Flow[Any]:
        """Make the `call` of a router, and give its result."""
        return (yield call)

    def noticed(self, kind: str, task: Task, message: str) -> bool:
        """Take word of a likely slip in a node. Return True if no warning is then needed."""
        return False

    def emit(self, mode: str, chunk: Any) -> None:
        """Code inside a node has a chunk for the stream mode `mode`."""

    def task_retried(self, task: Task) -> None:
        """The node has failed, and its retry policy is about to call it again."""

    def task_ended(self, task: Task) -> None:
        """The task has finished, failed or asked a question. Nothing is stored yet."""

    def step_waits(self) -> None:
        """Some tasks are still running, so the step will not be stored for a while."""

    def step_ended(self, tasks: list[Task], changed: Mapping[str, Any]) -> None:
        """The step is stored, and the run stands at the new checkpoint."""

    def step_stopped(self) -> None:
        """The step did not end. What its tasks got done is stored."""

    def output_changed(self, at: Position) -> None:
        """A run that pauses within a step will also return the writes of its finished tasks."""

    def run_paused(self, questions: Sequence[Interrupt]) -> None:
        """A root graph has paused: at `questions`, or at a breakpoint if there are none."""


class _Several(Observer):
    """Passes each event on to all. The first observer wraps all the others."""

    def __init__(self, observers: Sequence[Observer]) -> None:
        self._observers = observers
        self._around_routers = next((each for each in observers if each.wraps_routers), _NOBODY)
        self.wraps_routers = self._around_routers.wraps_routers

    def around_run(self, input: Any, work: Flow[Any]) -> Flow[Any]:
        for observer in reversed(self._observers):
            work = observer.around_run(input, work)
        return work

    def run_started(self, run: RunView) -> None:
        for observer in self._observers:
            observer.run_started(run)

    def step_started(self, tasks: list[Task]) -> None:
        for observer in self._observers:
            observer.step_started(tasks)

    def around_task(self, task: Task, work: Flow[Any]) -> Flow[Any]:
        for observer in reversed(self._observers):
            work = observer.around_task(task, work)
        return work

    def handed_over(self, task: Task, commands: list[Command[Any]]) -> None:
        for observer in self._observers:
            observer.handed_over(task, commands)

    def node_returned(self, task: Task, result: Any) -> None:
        for observer in self._observers:
            observer.node_returned(task, result)

    def around_router(self, task: Task, router: Action, call: Call) -> Flow[Any]:
        return self._around_routers.around_router(task, router, call)

    def noticed(self, kind: str, task: Task, message: str) -> bool:
        return any(observer.noticed(kind, task, message) for observer in self._observers)

    def emit(self, mode: str, chunk: Any) -> None:
        for observer in self._observers:
            observer.emit(mode, chunk)

    def task_retried(self, task: Task) -> None:
        for observer in self._observers:
            observer.task_retried(task)

    def task_ended(self, task: Task) -> None:
        for observer in self._observers:
            observer.task_ended(task)

    def step_waits(self) -> None:
        for observer in self._observers:
            observer.step_waits()

    def step_ended(self, tasks: list[Task], changed: Mapping[str, Any]) -> None:
        for observer in self._observers:
            observer.step_ended(tasks, changed)

    def step_stopped(self) -> None:
        for observer in self._observers:
            observer.step_stopped()

    def output_changed(self, at: Position) -> None:
        for observer in self._observers:
            observer.output_changed(at)

    def run_paused(self, questions: Sequence[Interrupt]) -> None:
        for observer in self._observers:
            observer.run_paused(questions)


_NOBODY = Observer()


def combined(observers: Sequence[Observer]) -> Observer:
    """Return one observer that stands for all of `observers`."""
    if len(observers) > 1:
        return _Several(observers)
    return observers[0] if observers else _NOBODY
