"""Run one task: its node, then its routers, under the node's policies."""

import time
from collections.abc import Mapping
from contextvars import copy_context
from functools import partial
from typing import Any

from lgkit._context import langchain_config_variable, running_task
from lgkit._engine import policies, superstep
from lgkit._engine.actions import Action, warn
from lgkit._engine.drivers.requests import Call, CancelledItself, Flow, Sleep, hide_engine
from lgkit._engine.lazy_config import LazyConfig
from lgkit._engine.program import Router
from lgkit._engine.task import Task, is_fault
from lgkit._engine.writes import Targets, interpret, routed, unknown_key_message
from lgkit.checkpoint._records import NOTHING, Question
from lgkit.constants import START
from lgkit.errors import (
    GraphBubbleUp,
    GraphInterrupt,
    NodeCancelledError,
    NodeError,
    ParentCommand,
)
from lgkit.types import Command

_LEAVING = "__leaving__"
"""The `graph` of a command that has left its subgraph, and now applies to the calling node."""


def leaving(commands: list[Command[Any]]) -> ParentCommand:
    from dataclasses import replace

    return ParentCommand(*(replace(command, graph=_LEAVING) for command in commands))


def prepare(task: Task) -> None:
    """Give the task a context of its own. Called on the run's thread, whose context it copies."""
    task.context = context = copy_context()
    context.run(running_task.set, task)


def perform(task: Task, alone: bool) -> Flow[bool]:
    """Leave the result or the failure on `task`, and return whether its siblings may go on."""
    run = task.run
    hook = run.hook if task.name != START else None
    try:
        if hook:
            task.context.run(hook.task_started, task.info)
        if run.span or run.taps_models or (task.timeout and policies.needs_tap(task)):
            from lgkit._engine import tracing

            yield from tracing.traced_task(task, _work(task, alone))
        else:
            yield from _work(task, alone)
    except GeneratorExit:
        raise
    except BaseException as error:
        task.failure = error
        if is_fault(error):
            _point_at_the_node(task, error)
    finally:
        task.ended = True
    if hook:
        # A cancelled node may still be running on its thread, inside its context.
        interrupted = task.failure is not None and not isinstance(task.failure, Exception)
        context = task.context.copy() if interrupted else task.context
        context.run(hook.task_ended, task.info, task.failure)
    task.release()
    return task.failure is None or isinstance(task.failure, GraphBubbleUp)


def _work(task: Task, alone: bool) -> Flow[Any]:
    """Return what the node returned."""
    node, result = task.node, None
    if variable := langchain_config_variable():
        task.context.run(variable.set, task.full_config if task.has_config else LazyConfig.of(task))
    task.first_attempt_time = time.time()
    while True:
        try:
            if not task.returned:
                result = yield from _node_result(task)
                if task.tap and task.name != START:
                    task.tap.note_result(result)
                accept(task, result)
                if node.spec.cache_policy and not task.cached and task.follows_edges:
                    yield from policies.remember(task)
            if node.routers and task.follows_edges:
                task.routes = yield from ask_routers(task, _seen_by_routers(task, alone))
            task.finished = True
            return result
        except GraphInterrupt as pause:
            _keep_questions(task, pause)
            raise
        except Exception as error:
            if not is_fault(error):
                raise
            if (delay := policies.retry_delay(task, error)) is not None:
                yield Sleep(delay)
                task.attempt += 1
            elif node.handler and task.follows_edges:
                task.handled_error, task.follows_edges = error, False
                task.returned, task.changed, task.attempt = False, None, 1
            else:
                raise
            if not task.returned:
                task.asked, task.called, task.pushed = 0, 0, ()


def _node_result(task: Task) -> Flow[Any]:
    run, node = task.run, task.node
    if task.name == START:
        return run.input
    state = task.send.arg if task.send else node.schema.read(run.values, run)
    action = node.action
    if task.handled_error is not None:
        assert node.handler
        action = node.handler
    elif node.spec.cache_policy and (hit := (yield from policies.recall(task, state))):
        task.cached = True
        return hit
    elif run.hook:
        action = _current(task, action, router=False)
    try:
        # The thread driver would only call it on the spot, so the trip there and back is saved.
        if action.is_simple and not (run.asynchronous or task.timeout or run.graph.executor):
            return task.context.run(action.plain, state)  # type: ignore[arg-type]
        call = _call(task, action, state)
        if task.timeout:
            call = policies.timed(task, call, task.timeout)
        if (executor := run.graph.executor) and action is not node.handler:
            from lgkit._engine import remote

            if not remote.stays_here(action):
                return (yield from remote.call(executor, task, action, call))
        return (yield call)
    except CancelledItself as cancelled:
        raise NodeCancelledError(task.name) from cancelled.__cause__
    except ParentCommand as signal:
        if signal.args[0].graph != _LEAVING:
            raise
        commands: list[Command[Any]] = [Command(update=c.update, goto=c.goto) for c in signal.args]
        if task.tap:  # As in LangGraph, what a handoff carries is no news to the `messages` stream.
            task.tap.note_input(commands)
        return commands


def _call(task: Task, action: Action, state: Any) -> Call:
    arguments: Mapping[str, Any] = NOTHING
    if action.injected:
        arguments = {name: injected(task, name) for name in action.injected}
    return Call(action.plain, action.coroutine, (state,), arguments, task.context)


def injected(task: Task, name: str) -> Any:
    match name:
        case "config":
            config = task.config
            if config["callbacks"] and config["callbacks"] is task.run.idle_callbacks:
                config["callbacks"] = config["callbacks"].copy()  # The node may add a handler.
            return config
        case "store":
            return task.run.store
        case "writer":
            return task.write_custom
        case "error" if task.handled_error:
            return NodeError(task.name, task.handled_error)
    return task.runtime


def _current(task: Task, action: Action, *, router: bool) -> Action:
    assert task.run.hook
    source = task.run.hook.resolve(task.info, action.source, router=router)
    return action if source is action.source else Action(source)


def accept(task: Task, result: Any) -> None:
    """Take a node's result as the task's writes, and store them before anything can edit them."""
    run, name = task.run, task.name
    program = run.program
    if name == START:
        known: Any = program.schemas.input.stored if type(result) is not Command else program.keys
        writes, gotos = interpret(program, name, result, known, None)
        task.passed_on = run.whole_input
    else:
        # A subgraph returns all of its keys, and its private ones are no slip.
        on_unknown = None if task.node.is_subgraph else partial(_report_unknown_key, task, result)
        writes, gotos = interpret(program, name, result, program.keys, on_unknown)
        if task.node.passes_on and isinstance(result, dict):
            task.passed_on = result
        if task.pushed:
            pushed: Command[Any] = Command(update=task.pushed)
            writes[:0] = interpret(program, name, pushed, program.keys, on_unknown)[0]
    if recorder := run.recorder:
        task.frozen = recorder.freeze_writes(name, writes)
        gotos = gotos and recorder.freeze_targets(name, gotos)
    task.writes, task.gotos, task.returned = writes, gotos, True


def _report_unknown_key(task: Task, result: Any, key: str) -> None:
    if isinstance(result, dict) and task.node.routers:
        task.passed_on = result
    program = task.run.program
    computed = getattr(task.node.schema.declared, "model_computed_fields", ())
    if key in computed or any(key in child.program.keys for child in task.children.values()):
        return
    message = unknown_key_message(program, f"Node {task.name!r}", key)
    if task.run.hook:
        task.run.hook.noticed("undeclared-key", [task.info], key, message)
    else:
        warn(message)


def _seen_by_routers(task: Task, alone: bool) -> dict[str, Any]:
    """Return the state with the task's own writes, and none of its siblings'."""
    run = task.run
    if not alone:
        return superstep.preview(run.program, run.values, [task])
    if task.changed is None:
        task.changed = superstep.apply(run.reducers, run.values, [task])
    return run.values | task.changed


def ask_routers(task: Task, values: Mapping[str, Any]) -> Flow[Targets]:
    run = task.run
    routes: Targets = ()
    for router in task.node.routers:
        action = _current(task, router.action, router=True) if run.hook else router.action
        state = router.schema.read(values, run)
        if task.passed_on and router.sees_result and router.schema.is_dict:
            state = {**task.passed_on, **state}
        if task.span:
            chosen = yield from _traced_route(task, router, _call(task, action, state))
        elif action.is_simple and not run.asynchronous:
            chosen = task.context.run(action.plain, state)  # type: ignore[arg-type]
        else:
            chosen = yield _call(task, action, state)
        routes += routed(run.program, task.name, router, chosen)
    return run.recorder.freeze_targets(task.name, routes) if run.recorder else routes


def _traced_route(task: Task, router: Router, call: Call) -> Flow[Any]:
    from lgkit._engine import tracing

    return (yield from tracing.traced_router(task, router.action, call))


def _keep_questions(task: Task, pause: GraphInterrupt) -> None:
    # Answers are matched by position, so after a router's question the node runs again too.
    task.returned, task.writes, task.gotos = False, [], ()
    if recorder := task.run.recorder:
        freeze = partial(recorder.freeze, task.name, "the question of interrupt()")
        task.questions = tuple(
            Question(each.id, freeze(each.value), freeze(each.response_schema))
            for each in pause.args[0]
        )


def _point_at_the_node(task: Task, error: BaseException) -> None:
    note = f"During task with name {task.name!r} and id {task.id!r}"
    if note not in getattr(error, "__notes__", ()):
        error.add_note(note)
    hide_engine(error)
