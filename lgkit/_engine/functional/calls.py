"""Start called tasks, settle their futures, and see that none outlives its caller. Start at `call`.

A called task's error or question goes into its future, and reaches the run when the caller lets it
through. So, as in LangGraph, of several tasks that ask at once only one shows at a time.

When a caller returns or asks, it waits for all its tasks. When it fails, plain functions that have
started run to their end, and the rest are cancelled, as a node's siblings are. When it is cancelled
or timed out, it waits for no thread.
"""

import sys
import threading
from collections.abc import Generator
from concurrent import futures
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from lgkit import _forks
from lgkit._context import config_in_langgraph, langchain_config_variable, running_task
from lgkit._engine import configs
from lgkit._engine.actions import warn
from lgkit._engine.drivers.jobs import Cancel, Starter
from lgkit._engine.drivers.requests import Call, Closed, Flow
from lgkit._engine.functional.called import CalledTask, owner_of
from lgkit._engine.functional.function import Arguments, Function
from lgkit._engine.functional.ledger import Ledger, Series, fingerprint
from lgkit._engine.observer import Observer
from lgkit._engine.perform import perform
from lgkit._engine.run import Run, observer_of
from lgkit._engine.task import RETURNED, Scope, Task, is_fault, was_cancelled
from lgkit.checkpoint._records import NOTHING, Outcome
from lgkit.checkpoint._views import task_id
from lgkit.errors import GraphInterrupt, NodeTimeoutError, ParentCommand
from lgkit.types import Interrupt

_Result = TypeVar("_Result")
_opening = _forks.lock()


class TaskFuture(futures.Future[_Result]):
    """The future that a task gives to plain code. A coroutine gets one of asyncio's."""

    _seen = False

    def result(self, timeout: float | None = None) -> _Result:
        self.exception(timeout)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        error = super().exception(timeout)
        self._seen = True
        return error

    def __await__(self) -> Generator[Any, None, _Result]:
        import asyncio

        return asyncio.wrap_future(self).__await__()


def call(function: Function, arguments: Arguments) -> Any:
    """Start `function` as a task of the code that is running, and return its future."""
    scope, run = _find_caller(function.name)
    caller = scope.task
    if run.is_abandoned():
        raise Closed
    loop = _loop_of_coroutine(caller)
    with _opening:
        if not isinstance(run.ledger, Ledger) or run.ledger.at is not caller.at:
            run.ledger = Ledger(caller)
        if not isinstance(caller.calls, Calls):
            caller.calls = Calls(caller, run, run.ledger, run.loop or loop)
        calls = caller.calls
    future = calls.start(scope, function, arguments)
    return _on_loop(future, loop) if loop else future


def _find_caller(name: str) -> tuple[Scope, Run]:
    scope = running_task.get()
    if config_in_langgraph():
        raise RuntimeError(
            f"The task {name!r} is lgkit's, and was called inside a graph of LangGraph, which "
            "cannot store its result. Decorate it with `from langgraph.func import task`, or "
            "build that graph with lgkit."
        )
    if scope is None:
        raise RuntimeError(
            f"The task {name!r} was called outside of a running entrypoint or graph. Call it from "
            "an entrypoint, a node or another task. In a thread that one of those starts, run it "
            f"with contextvars.copy_context().run. To test it alone, call {name}.func(...)."
        )
    if not isinstance(scope, Scope):
        raise RuntimeError(
            f"The task {name!r} was called in a node that runs in another process, which cannot "
            f"store its result. Compile without an executor, or call {name}.func(...)."
        )
    if not isinstance(run := scope.task.run, Run):
        raise RuntimeError(
            f"The task {name!r} was called by a router during update_state, which runs no tasks. "
            f"Call it from the node {scope.task.name!r}, and let the router read the result."
        )
    if scope.task.ended:
        raise RuntimeError(
            f"The task {name!r} was called after {scope.task.name!r} had ended, so its result "
            "would be lost. Wait there for the thread or coroutine that calls it."
        )
    return scope, run


def _config_around() -> Any:
    variable = langchain_config_variable()
    return (variable and variable.get()) or {}


def _loop_of_coroutine(caller: Task) -> Any:
    """Return the event loop of the calling code, if that is a coroutine.

    A running loop does not tell: in a notebook, `invoke` calls plain functions right inside one.
    """
    node = caller.node
    action = node.action if caller.follows_edges else node.handler
    asyncio = sys.modules.get("asyncio")
    if asyncio and (caller.settings.asynchronous or (action and action.plain is None)):
        return asyncio._get_running_loop()
    return None


def _on_loop(future: TaskFuture[Any], loop: Any) -> Any:
    import asyncio

    def overlook_a_signal(done: asyncio.Future[Any]) -> None:
        """asyncio logs an exception that nobody read. A second question is no such slip."""
        if not done.cancelled() and (error := future.exception()) and not is_fault(error):
            done.exception()

    awaitable = asyncio.wrap_future(future, loop=loop)
    awaitable.add_done_callback(overlook_a_signal)
    return awaitable


class _Job:
    """A called task that is under way. `ended` is done just after `future`, and never raises."""

    def __init__(self, task: CalledTask, record: Outcome, *, cancellable: bool) -> None:
        self.task, self.record, self.cancellable = task, record, cancellable
        self.future: TaskFuture[Any] = TaskFuture()
        self.ended: futures.Future[None] = futures.Future()
        self.ended.set_running_or_notify_cancel()
        self.cancel: Cancel = lambda: None
        self.queued = self.claimed = False

    def claim(self) -> bool:
        """Tell whether the future can still take a result. It cannot be cancelled afterwards."""
        if self.claimed:
            return not self.future.cancelled()
        self.claimed = True
        return self.future.set_running_or_notify_cancel()

    def settle(self) -> None:
        task, future = self.task, self.future
        try:
            if not task.ended or (task.failure and was_cancelled(task.failure)):
                future.cancel()
            if not self.claim():
                return
            if task.finished:
                future.set_result(task.result)
            else:
                future.set_exception(task.failure or futures.CancelledError())
        finally:
            self.ended.set_result(None)


class Calls:
    """The tasks that one attempt of a node, a router or a called task has started."""

    def __init__(self, caller: Task, run: Run, ledger: Ledger, loop: Any) -> None:
        self._caller, self._run, self._ledger = caller, run, ledger
        self._starter = Starter(loop, caller.settings.config.get("max_concurrency"))
        self._lock = threading.RLock()
        self._series: dict[str, Series] = {}
        self._running: dict[_Job, None] = {}
        self._stopped: list[_Job] = []
        # Once it has given up, no task may start. Once it is over, no result may be stored.
        self._given_up = self._over = False
        place = caller.place if isinstance(caller, CalledTask) else repr(caller.key)
        role = "node" if caller.follows_edges else "handler"
        self._prefix = f"{place}|{'router' if caller.status is RETURNED else role}"
        ledger.admit(owner_of(caller))
        if caller.attempt > 1:  # As in LangGraph, a retry runs the tasks again too.
            ledger.forget(owner_of(caller), self._prefix)

    def start(self, scope: Scope, function: Function, arguments: Arguments) -> TaskFuture[Any]:
        """Start one more task, unless its result is stored, and return its future."""
        caller, ledger, name = self._caller, self._ledger, function.name
        caller.note_progress()
        given = fingerprint(arguments) if ledger.keeps else ""
        with self._lock:
            if self._given_up:
                raise Closed
            if scope.label not in self._series:
                self._series[scope.label] = ledger.series(self._prefix + scope.label)
            place, record = self._series[scope.label].take(name, given)
            if record and record.writes:
                kept: TaskFuture[Any] = TaskFuture()
                kept.set_result(self._run.recorder.state.thaw(record.writes[0][1]))
                return kept
            if record is None:
                own_id = task_id(caller.id, f"{place}|{name}|{caller.attempt}")
                record = Outcome(parts={"name": name, "arguments": given, "id": own_id})
                ledger.put(owner_of(caller), place, record)
            task = CalledTask(caller, function, arguments, place, str(record.parts["id"]))
            return self._launch(task, record, is_async=function.is_async)

    def _launch(self, task: CalledTask, record: Outcome, *, is_async: bool) -> TaskFuture[Any]:
        starter, observer = self._starter, self._observer_of(task)
        job = _Job(task, record, cancellable=is_async and starter.loop is not None)
        job.queued = len(self._running) >= (starter.limit_for(is_async=is_async) or sys.maxsize)
        task.prepare()
        observer.step_started([task])
        self._running[job] = None
        flow, ended = self._perform(job, observer), partial(self._retire, job)
        try:
            job.cancel = starter.start(flow, ended, is_async=is_async)
        except BaseException:
            self._running.pop(job, None)
            raise
        if job.cancellable:
            job.future.add_done_callback(lambda future: future.cancelled() and job.cancel())
        return job.future

    def _observer_of(self, task: CalledTask) -> Observer:
        """Return an observer for this task alone. To the debugger, it is part of its caller."""
        around, tracer = _config_around(), None
        if configs.may_be_traced(around, is_root=False):
            from lgkit._engine.functional.tracing import tracer_of

            tracer = tracer_of(task, around)
        return observer_of(task.settings, self._run.listeners, tracer)

    def _perform(self, job: _Job, observer: Observer) -> Flow[None]:
        task = job.task
        if not (job.cancellable or job.claim()):
            return
        yield from perform(task, observer, alone=False)
        if self._over:
            return
        try:
            if task.finished:
                record = job.record._replace(writes=task.frozen, routes=())
                self._ledger.put(task.owner, task.place, record)
                yield from self._ledger.save()
        except Exception as error:
            task.stop(error)
        finally:
            self._caller.note_progress()
            observer.step_stopped()

    def _retire(self, job: _Job) -> None:
        if job.task.failure is not None:
            self._stopped.append(job)
        try:
            job.settle()
        finally:
            self._running.pop(job, None)

    def end(self, error: BaseException | None) -> Flow[None]:
        """Wait for the tasks. `error` is what ended the caller, if it did not return.

        If it returned, raise what must not be lost: a question that it did not wait for.
        """
        try:
            if isinstance(error, NodeTimeoutError) and error.node == self._caller.name:
                yield from self._give_up()
            elif error is None or isinstance(error, Exception | Closed):
                yield from self._wait(failed=error is not None and is_fault(error))
            else:
                yield from self._give_up()
        finally:
            self._caller.calls = None
            self._starter.close()
        if error is None:
            self._raise_what_was_overlooked()

    def _wait(self, *, failed: bool) -> Flow[None]:
        for job in [*self._running] if failed else ():
            if job.cancellable or (job.queued and not job.claimed):
                job.future.cancel()
        try:
            while waiting := [job.ended for job in [*self._running] if not job.ended.done()]:
                yield _all_of(waiting)
        except GeneratorExit:
            raise
        except BaseException:
            yield from self._give_up()
            raise

    def _give_up(self) -> Flow[None]:
        with self._lock:
            self._given_up = True
        jobs = [*self._running]
        for job in jobs:
            job.cancel()
        try:
            if jobs and self._run.loop:
                yield _all_of([job.ended for job in jobs])  # They only have to unwind.
        finally:
            self._over = True
        yield from self._ledger.save()  # It also waits for a commit that another thread began.

    def _raise_what_was_overlooked(self) -> None:
        if self._ledger.failure:
            raise self._ledger.failure
        questions: list[Interrupt] = []
        for job in sorted(self._stopped, key=lambda job: (len(job.task.place), job.task.place)):
            task, error = job.task, job.task.failure
            if not isinstance(error, Exception) or isinstance(error, ParentCommand):
                continue
            if isinstance(error, GraphInterrupt):
                questions += task.interrupts
            elif not is_fault(error):
                raise error
            elif not job.future._seen:  # A future of asyncio has seen it, and tells by itself.
                warn(
                    f"The task {task.name!r} failed with {error!r}, and {self._caller.name!r} "
                    "never read its future. Call .result() on it, or await it."
                )
        if questions:
            raise GraphInterrupt(tuple(questions))


def _all_of(waiting: list[futures.Future[None]]) -> Call:
    async def await_() -> None:
        import asyncio

        await asyncio.wait([asyncio.wrap_future(each) for each in waiting])

    return Call(partial(futures.wait, waiting), await_, (), NOTHING, copy_context())
