"""Perform one task: call its node, then its routers, under the node's policies.

This module decides what to call, and what to do when a call fails: try again, call the error
handler, or give up. It keeps nothing itself. All that happens is noted on the `Task`.

`perform` raises nothing, since it may run on another thread beside the task's siblings. The run
looks at all the tasks afterwards, and `raise_failure` picks what to raise.

Not every exception is a failure. A *signal* is one that steers the graph: a question from
`interrupt()`, or a `Command.PARENT` on its way out of a subgraph.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from lgkit._abandoning import leave_if_abandoned
from lgkit._engine import policies
from lgkit._engine.actions import Action, warn
from lgkit._engine.drivers.requests import Call, CancelledItself, Flow, Sleep, hide_engine
from lgkit._engine.observer import Observer
from lgkit._engine.task import DUE, Task, is_fault, spares_siblings, was_cancelled
from lgkit._engine.writes import Targets, routed, unknown_key_message
from lgkit.checkpoint._records import NOTHING
from lgkit.errors import GraphBubbleUp, GraphInterrupt, NodeCancelledError, ParentCommand
from lgkit.types import Command


def perform(task: Task, observer: Observer, alone: bool) -> Flow[bool]:
    """Leave the result or the failure on `task`, and return whether its siblings may go on.

    `alone` tells that it is the only task of its superstep.
    """
    try:
        yield from observer.around_task(task, _attempts(task, observer, alone))
        task.finish()
    except GeneratorExit:
        raise
    except BaseException as error:
        if is_fault(error):
            _point_at_the_node(task, error)
        task.stop(error)
    observer.task_ended(task)
    task.release()
    return task.failure is None or spares_siblings(task.failure)


def _attempts(task: Task, observer: Observer, alone: bool) -> Flow[Any]:
    """Try until the node and its routers succeed, or no policy helps. Return the node's result."""
    node, result = task.node, None
    task.begin()
    while True:
        try:
            try:
                if task.status is DUE:  # If only a router failed, the node does not run again.
                    result = yield from _run_node(task, observer)
                if node.routers and task.follows_edges:
                    task.route((yield from ask_routers(task, observer, task.state_after(alone))))
                    if task.calls:
                        yield from task.calls.end(None)
                return result
            except BaseException as error:
                if task.calls and not isinstance(error, GeneratorExit):
                    yield from task.calls.end(error)
                raise
        except GraphInterrupt as pause:
            task.keep_questions(pause)
            raise
        except Exception as error:
            if not is_fault(error):
                raise
            task.context.copy().run(leave_if_abandoned)
            if (delay := policies.retry_delay(task, error)) is not None:
                yield Sleep(delay)
                task.retry()
                if task.status is DUE:
                    observer.task_retried(task)
            elif node.handler and task.follows_edges:
                task.turn_to_handler(error)
            else:
                raise


def _run_node(task: Task, observer: Observer) -> Flow[Any]:
    """Call the node, or find its result in the cache. Give the result to the task."""
    settings, node = task.settings, task.node
    state = task.input()
    if node.is_start:
        task.accept_input(state)
        return state
    action = node.action
    cache_key = None
    if not task.follows_edges:
        assert node.handler
        action = node.handler
    elif settings.cache is not None and node.spec.cache_policy:
        cache_key = policies.cache_key(task, state)
        if hit := (yield from policies.recall(task, cache_key)):
            observer.node_returned(task, hit.command)
            task.accept_cached(hit.command, hit.passed_on)
            return hit.command
    if settings.hook and task.follows_edges and not task.caller:
        action = _swapped(task, action, router=False)
    try:
        # The thread driver would only call it on the spot, so the trip there and back is saved.
        if action.is_simple and settings.calls_on_the_spot and not task.timeout:
            result = task.context.run(action.plain, state)  # type: ignore[arg-type]
        else:
            result = yield from _call_node(task, action, state)
    except CancelledItself as cancelled:
        raise NodeCancelledError(task.name) from cancelled.__cause__
    except ParentCommand as signal:
        if signal.args[0].graph == Command.PARENT:  # It has yet to leave the graph.
            raise
        result = [Command(update=each.update, goto=each.goto) for each in signal.args]
        observer.handed_over(task, result)
        if len(result) == 1 and (task.caller or settings.program.entrypoint):
            result = result[0]
    if task.calls:
        yield from task.calls.end(None)
    observer.node_returned(task, result)
    if dropped := task.accept(result):
        _tell_of_dropped_keys(task, observer, dropped)
    if cache_key:
        yield from policies.remember(task, cache_key)
    return result


def _tell_of_dropped_keys(task: Task, observer: Observer, keys: Sequence[str]) -> None:
    for key in keys:
        message = unknown_key_message(task.settings.program.keys, f"Node {task.name!r}", key)
        if not observer.noticed("undeclared-key", task, message):
            warn(message)


def _call_node(task: Task, action: Action, state: Any) -> Flow[Any]:
    call = _call(task, action, state)
    if (task.timeout or task.caller) and _must_show_progress(task):
        from lgkit._engine.tokens import attach_handler

        attach_handler(task)  # A model's token is a sign of life.
    if task.timeout:
        call = policies.timed(task, call, task.timeout)
    if (pool := task.settings.graph.executor) and not (task.caller or action is task.node.handler):
        from lgkit._engine import executor

        if not executor.stays_here(action):
            return (yield from executor.call(pool, task, action, call))
    return (yield call)


def _must_show_progress(task: Task) -> bool:
    """Tell whether it has an `idle_timeout`, or was called by a task that has."""
    if task.timeout and task.timeout.idle_timeout is not None:
        return True
    return task.caller is not None and _must_show_progress(task.caller)


def _call(task: Task, action: Action, state: Any) -> Call:
    arguments: Mapping[str, Any] = NOTHING
    if action.injected:
        arguments = {name: task.argument(name) for name in action.injected}
    return Call(action.plain, action.coroutine, (state,), arguments, task.context)


def _swapped(task: Task, action: Action, *, router: bool) -> Action:
    """Return what the debugger wants called in place of `action`."""
    assert task.settings.hook
    source = task.settings.hook.resolve(task.info, action.source, router=router)
    return action if source is action.source else type(action)(source)


def ask_routers(task: Task, observer: Observer, values: Mapping[str, Any]) -> Flow[Targets]:
    """Return the targets that the node's routers choose when the state is `values`."""
    settings = task.settings
    routes: Targets = ()
    for router in task.node.routers:
        action = _swapped(task, router.action, router=True) if settings.hook else router.action
        state = router.schema.read(values, task)
        if task.passed_on and router.sees_result and router.schema.is_dict:
            state = {**task.passed_on, **state}
        if observer.wraps_routers:
            call = _call(task, action, state)
            chosen = yield from observer.around_router(task, router.action, call)
        elif action.is_simple and not settings.asynchronous:
            chosen = task.context.run(action.plain, state)  # type: ignore[arg-type]
        else:
            chosen = yield _call(task, action, state)
        routes += routed(settings.program, task.name, router, chosen)
    return routes


def _point_at_the_node(task: Task, error: BaseException) -> None:
    note = f"During task with name {task.name!r} and id {task.id!r}"
    if note not in getattr(error, "__notes__", ()):
        error.add_note(note)
    hide_engine(error)


def raise_failure(tasks: Sequence[Task]) -> None:
    """Raise the weightiest reason why a superstep did not end. Return if there are only questions.

    An error comes first, then the commands for the parent graph, then any other signal.
    """
    failures = [task.failure for task in tasks if task.failure is not None]
    errors = [failure for failure in failures if not isinstance(failure, GraphBubbleUp)]
    # Siblings that were cancelled because of an error must not hide it.
    for error in sorted(errors, key=was_cancelled):
        raise error
    if commands := [c for f in failures if isinstance(f, ParentCommand) for c in f.args]:
        parent = tasks[0].run.parent
        raise ParentCommand(*(parent.addressed(commands) if parent else commands))
    for signal in failures:
        if not isinstance(signal, GraphInterrupt):
            raise signal
