"""Write an operation once, as a flow for the engine's drivers, and get `invoke` and `ainvoke`."""

from collections.abc import Callable, Mapping
from contextvars import copy_context
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, ensure_config

from lgkit._engine.actions import Action
from lgkit._engine.drivers import aio, threads
from lgkit._engine.drivers.requests import Call, Flow
from lgkit._engine.parts import all_parts

__all__ = ["Flow", "FlowRunnable", "calling", "either", "run", "run_async", "together"]


def either(
    plain: Callable[..., Any] | None, coroutine: Callable[..., Any] | None, *arguments: Any
) -> Call:
    """Call the form that suits the driver or, if that one is missing, the other."""
    return Call(plain, coroutine, arguments, {}, copy_context())


def calling(action: Any, *arguments: Any, **keywords: Any) -> Call:
    """Call a Runnable, a function or an async function."""
    forms = action if isinstance(action, Action) else Action(action)
    return Call(forms.plain, forms.coroutine, arguments, keywords, copy_context())


def run(start: Callable[..., Flow[Any]], *arguments: Any) -> Any:
    return threads.drive(start(*arguments))


async def run_async(start: Callable[..., Flow[Any]], *arguments: Any) -> Any:
    return await aio.drive(start(*arguments))


def together(flows: Mapping[str, Callable[[], Flow[Any]]], limit: int | None) -> Flow[list[Any]]:
    """Run the flows at once. Each has its own `interrupt` answers, kept under its key."""
    forms = {key: (partial(run, start), partial(run_async, start)) for key, start in flows.items()}
    return all_parts(forms, limit)


class FlowRunnable(Runnable[Any, Any]):
    """A Runnable whose work is one flow."""

    def _flow(self, input: Any, config: RunnableConfig) -> Flow[Any]:
        raise NotImplementedError

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return run(partial(self._flow, **kwargs), input, ensure_config(config))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await run_async(partial(self._flow, **kwargs), input, ensure_config(config))
