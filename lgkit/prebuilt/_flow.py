"""Write a prebuilt node's work once, and get both `invoke` and `ainvoke` from it.

The work is a *flow*: a generator that yields each call that it wants made, and is sent the result.
A *driver* of the engine makes the calls. One driver blocks and the other awaits, so the flow itself
need not know which kind of caller it has.
"""

from collections.abc import Callable, Mapping
from contextvars import copy_context
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, ensure_config

from lgkit._engine.actions import Action
from lgkit._engine.drivers import aio, threads
from lgkit._engine.drivers.requests import Call, Flow
from lgkit._engine.parallel import all_parts

__all__ = ["Flow", "FlowRunnable", "calling", "either", "run", "run_async", "together"]


def either(
    plain: Callable[..., Any] | None, coroutine: Callable[..., Any] | None, *arguments: Any
) -> Call:
    """Ask for a call that has a sync and an async form. If one is None, the other is used."""
    return Call(plain, coroutine, arguments, {}, copy_context())


def calling(action: Any, *arguments: Any, **keywords: Any) -> Call:
    """Ask for a call of a Runnable, a function or an async function."""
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
        """Run the node once, and return its update to the state.

        Args:
            input: The state. A `ToolNode` also takes a list of messages or a list of tool calls.
            config: A LangChain config, for callbacks, tags and `max_concurrency`.
            **kwargs: Part of LangChain's `Runnable` interface. lgkit's own nodes take none.
        """
        return run(partial(self._flow, **kwargs), input, ensure_config(config))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        """The async form of `invoke`, with the same arguments."""
        return await run_async(partial(self._flow, **kwargs), input, ensure_config(config))
