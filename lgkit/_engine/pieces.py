"""Run a Runnable node by `astream`, so that `astream_events` reports each piece that it yields."""

import inspect
from collections.abc import Iterable
from typing import Any

from lgkit._introspect import CONTAINERS, graphs_in, has_invoke, is_a, is_graph, walk


def wants_pieces(runnable: Any, handlers: Iterable[Any]) -> bool:
    """Tell whether a handler reads pieces, and streaming gives the result that `ainvoke` would."""
    # lgkit's own handler has the method only so that models stream their tokens.
    readers = (each for each in handlers if not type(each).__module__.startswith("lgkit."))
    if not any(hasattr(handler, "tap_output_aiter") for handler in readers):
        return False
    parts = walk(runnable, lambda _, __, part: has_invoke(part) or type(part) in CONTAINERS)
    return not any(map(_cannot_stream, parts))


def _cannot_stream(part: Any) -> bool:
    """A graph streams updates, not its result. LangChain streams no retry or plain generator."""
    if is_a(part, "langchain_core.runnables.retry", "RunnableRetry"):
        return True
    function = getattr(part, "afunc", None) or getattr(part, "func", None)
    if function is None or inspect.isasyncgenfunction(function):
        return is_graph(part)
    # A function may return a graph, which is then streamed in its place.
    return inspect.isgeneratorfunction(function) or any(graphs_in(function))


async def joined_pieces(runnable: Any, state: Any, config: Any) -> Any:
    """Add the pieces up, as LangChain does. Of pieces that cannot be added, the last counts."""
    whole = None
    async for piece in runnable.astream(state, config=config):
        try:
            whole = piece if whole is None else whole + piece
        except TypeError:
            whole = piece
    return whole
