"""Parallel work inside one task: the tool calls of a `ToolNode`, or `add_parallel_nodes`.

Each such piece of work is a *part*. A part has its own questions and subgraph calls, so an answer
reaches the part that asked, whichever gets there first. A part that finished before a pause is not
run again.
"""

from collections.abc import Awaitable, Callable, Mapping
from contextvars import copy_context
from functools import partial
from typing import Any

from lgkit._context import running_task
from lgkit._engine.actions import Action, as_action
from lgkit._engine.drivers import threads
from lgkit._engine.drivers.requests import Call, Flow, Start, Stop, Wait
from lgkit._engine.task import Part, current_scope, spares_siblings, was_cancelled
from lgkit._engine.writes import own
from lgkit.checkpoint._records import NOTHING
from lgkit.errors import GraphInterrupt, is_invalid_resume

Forms = tuple[Callable[[], Any] | None, Callable[[], Awaitable[Any]] | None]
"""A part as a plain function and as a coroutine function; either may be missing."""


def all_parts(parts: Mapping[str, Forms], limit: int | None) -> Flow[list[Any]]:
    """Run the parts, at most `limit` at once, and return their results in order.

    A part's error is raised. If parts only asked questions, all of those are raised as one pause.
    """
    scope = current_scope()
    results: dict[str, Any] = {}
    failures: dict[str, BaseException] = {}

    def run_part(name: str, call: Call) -> Flow[bool]:
        try:
            results[name] = yield call
        except GeneratorExit:
            raise
        except BaseException as error:
            failures[name] = error
            return spares_siblings(error)
        return True

    names, flows = [], []
    for key, (plain, coroutine) in parts.items():
        context, name = copy_context(), key
        if scope:
            context.run(running_task.set, part := Part(scope))
            name = f"{part.label}:{key}"
        names.append(name)
        if scope and (kept := scope.task.kept_parts([name])):
            results |= kept
        else:
            flows.append(run_part(name, Call(plain, coroutine, (), NOTHING, context)))
    yield from _run_all(flows, limit)
    raised = [failures[name] for name in names if name in failures]
    if not raised:
        return [results[name] for name in names]
    if scope and all(isinstance(e, GraphInterrupt) or is_invalid_resume(e) for e in raised):
        for name, result in results.items():
            what = f"the result of its part {name.partition(':')[2]!r}"
            scope.task.keep_part(name, what, result)
    for error in sorted(raised, key=was_cancelled):
        if not isinstance(error, GraphInterrupt):
            raise error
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


class ParallelNodes:
    """The node behind `add_parallel_nodes`: it runs its functions as parts, then `merge`."""

    def __init__(self, name: str, functions: Mapping[str, Any], merge: Callable[..., Any]) -> None:
        if not isinstance(functions, Mapping) or not functions:
            raise ValueError(f"add_parallel_nodes({name!r}, ...) needs a dict of named functions.")
        self.__doc__ = "At once: " + ", ".join(functions)
        self._actions = {
            key: Action(as_action(function, f"The part {key!r} of {name!r}"))
            for key, function in functions.items()
        }
        self._merge = Action(as_action(merge, f"The merge of {name!r}"))

    def invoke(self, state: Any, config: Any = None) -> Any:
        return threads.drive(self._run(state, config))

    async def ainvoke(self, state: Any, config: Any = None) -> Any:
        from lgkit._engine.drivers import aio

        return await aio.drive(self._run(state, config))

    def _run(self, state: Any, config: Any) -> Flow[Any]:
        parts = {key: _bound(action, own(state)) for key, action in self._actions.items()}
        results = yield from all_parts(parts, config.get("max_concurrency"))
        return (yield Call(*_bound(self._merge, results), (), NOTHING, copy_context()))


def _bound(action: Action, argument: Any) -> Forms:
    scope = current_scope()
    assert scope
    extras = {name: scope.task.argument(name) for name in action.injected}
    plain, coroutine = action.plain, action.coroutine
    return (
        partial(plain, argument, **extras) if plain else None,
        partial(coroutine, argument, **extras) if coroutine else None,
    )
