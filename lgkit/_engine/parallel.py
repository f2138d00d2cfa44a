"""The node behind `add_parallel_nodes`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from lgkit._engine.actions import Action, as_action
from lgkit._engine.drivers import threads
from lgkit._engine.drivers.requests import Call, Flow
from lgkit._engine.parts import Forms, all_parts, current_scope
from lgkit._engine.perform import injected
from lgkit._engine.stream import own
from lgkit.checkpoint._records import NOTHING


class ParallelNodes:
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
        from contextvars import copy_context

        parts = {key: _bound(action, own(state)) for key, action in self._actions.items()}
        results = yield from all_parts(parts, config.get("max_concurrency"))
        return (yield Call(*_bound(self._merge, results), (), NOTHING, copy_context()))


def _bound(action: Action, argument: Any) -> Forms:
    scope = current_scope()
    assert scope
    extras = {name: injected(scope.task, name) for name in action.injected}
    plain, coroutine = action.plain, action.coroutine
    return (
        partial(plain, argument, **extras) if plain else None,
        partial(coroutine, argument, **extras) if coroutine else None,
    )
