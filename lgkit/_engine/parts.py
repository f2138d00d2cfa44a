"""What prebuilt nodes need from the engine, chiefly parallel parts inside one task.

Each part has its own questions and subgraph calls, so an answer reaches the part that asked
whichever gets there first, and a part that finished before a pause is not run again.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping
from contextvars import copy_context
from typing import Any, TypeVar

from lgkit._context import running_task
from lgkit._engine import thread_driver
from lgkit._engine.requests import Call, Flow, Start, Stop, Wait
from lgkit._engine.task import Part, Scope
from lgkit.checkpoint._records import NOTHING
from lgkit.checkpoint._values import thaw
from lgkit.errors import GraphBubbleUp, GraphInterrupt

_Result = TypeVar("_Result")
Forms = tuple[Callable[[], Any] | None, Callable[[], Awaitable[Any]] | None]
"""A part as a plain function and as a coroutine function; either may be missing."""


def run_parts(
    parts: Mapping[str, Callable[[], _Result]], max_concurrency: int | None = None
) -> list[_Result]:
    forms = {key: (part, None) for key, part in parts.items()}
    return thread_driver.drive(all_parts(forms, max_concurrency))


async def arun_parts(
    parts: Mapping[str, Callable[[], Awaitable[_Result]]], max_concurrency: int | None = None
) -> list[_Result]:
    from lgkit._engine import async_driver

    forms = {key: (None, part) for key, part in parts.items()}
    return await async_driver.drive(all_parts(forms, max_concurrency))


def all_parts(parts: Mapping[str, Forms], limit: int | None) -> Flow[list[Any]]:
    scope = current_scope()
    recorder = scope.task.run.recorder if scope else None
    results: dict[str, Any] = {}
    failures: dict[str, BaseException] = {}

    def run_part(name: str, call: Call) -> Flow[bool]:
        try:
            results[name] = yield call
        except GeneratorExit:
            raise
        except BaseException as error:
            failures[name] = error
            return isinstance(error, GraphBubbleUp)
        return True

    names, flows = [], []
    for key, (plain, coroutine) in parts.items():
        context, name = copy_context(), key
        if scope:
            context.run(running_task.set, part := Part(scope))
            name = f"{part.label}:{key}"
        names.append(name)
        if scope and recorder and name in scope.task.parts:
            results[name] = thaw(scope.task.parts[name], recorder.thread.codec)
        else:
            flows.append(run_part(name, Call(plain, coroutine, (), NOTHING, context)))
    yield from _run_all(flows, limit)
    raised = [failures[name] for name in names if name in failures]
    for error in sorted(raised, key=lambda error: type(error).__name__ == "CancelledError"):
        if not isinstance(error, GraphInterrupt):
            raise error
    if not raised:
        return [results[name] for name in names]
    if scope and recorder:
        for name, result in results.items():
            what = f"the result of its part {name.partition(':')[2]!r}"
            scope.task.parts[name] = recorder.freeze(scope.task.name, what, result)
    raise GraphInterrupt(tuple(question for pause in raised for question in pause.args[0]))


def _run_all(flows: list[Flow[bool]], limit: int | None) -> Flow[None]:
    if len(flows) <= 1:
        for flow in flows:
            yield from flow
        return
    group = yield Start(flows, limit)
    try:
        while group.running:
            yield Wait(group)
    except GeneratorExit:
        raise
    except BaseException:
        yield Stop(group, patient=False)
        raise


def current_scope() -> Scope | None:
    scope = running_task.get()
    return scope if isinstance(scope, Scope) else None


def wait_for(awaitable: Awaitable[_Result]) -> _Result:
    """Block on an awaitable from sync code, whether or not a loop is running on this thread."""
    from lgkit._engine.async_driver import await_from_thread

    return await_from_thread(Call(None, lambda: awaitable, (), NOTHING, copy_context()))  # type: ignore[no-any-return]


def emit(mode: str, data: Any) -> None:
    if scope := current_scope():
        scope.task.note_progress()
        scope.task.run.emit(mode, data)


def graph_state() -> Any:
    """Return the state as the running node's schema reads it, or None outside a graph."""
    if (scope := current_scope()) is None:
        return None
    run = scope.task.run
    return scope.task.node.schema.read(run.values, run.remaining_steps)


def parent_state() -> tuple[Collection[str], Mapping[str, Any]]:
    """Return the keys and the values of the graph that `Command.PARENT` would reach."""
    scope = current_scope()
    parent = scope.task.run.parent if scope else None
    return (parent.run.program.keys, parent.run.values) if parent else ((), NOTHING)
