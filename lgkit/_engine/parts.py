"""What prebuilt nodes need from the engine, chiefly parallel parts inside one task.

Each part has its own questions and subgraph calls, so an answer reaches the part that asked
whichever gets there first, and a part that finished before a pause is not run again.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping
from contextvars import copy_context
from typing import Any

from lgkit._context import running_task
from lgkit._engine.drivers.requests import Call, Flow, Start, Stop, Wait
from lgkit._engine.task import Part, Scope, was_cancelled
from lgkit.checkpoint._records import NOTHING
from lgkit.checkpoint._values import thaw
from lgkit.errors import GraphBubbleUp, GraphInterrupt

Forms = tuple[Callable[[], Any] | None, Callable[[], Awaitable[Any]] | None]
"""A part as a plain function and as a coroutine function; either may be missing."""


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
    for error in sorted(raised, key=was_cancelled):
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


def emit(mode: str, data: Any) -> None:
    if scope := current_scope():
        scope.task.note_progress()
        scope.task.run.emit(mode, data)


def parent_state() -> tuple[Collection[str], Mapping[str, Any]]:
    """Return the keys and the values of the graph that `Command.PARENT` would reach."""
    scope = current_scope()
    parent = scope.task.run.parent if scope else None
    return (parent.run.program.keys, parent.run.values) if parent else ((), NOTHING)
