"""Copy the runnables in which LangGraph holds a node's code, with other code inside."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from langgraph._internal._runnable import RunnableCallable, coerce_to_runnable


def function_in(runnable: Any) -> Any:
    """Return the function from which `add_node` made a runnable, or None if it is not of those."""
    if type(runnable) is not RunnableCallable or runnable.kwargs:
        return None
    func, afunc = runnable.func, runnable.afunc
    if func is None:
        return afunc
    # The async form of a plain function sends it to a thread.
    return func if isinstance(afunc, partial) and afunc.args[-1:] == (func,) else None


def with_function(runnable: Any, function: Any) -> Any:
    """Return what `add_node` would have made, had it been given this function."""
    return coerce_to_runnable(function, name=runnable.name, trace=runnable.trace)


def with_forms(runnable: Any, renew: Callable[[Any], Any]) -> Any:
    """Copy a `RunnableCallable` with its plain and its async form passed through `renew`."""
    return RunnableCallable(
        renew(runnable.func),
        renew(runnable.afunc),
        name=runnable.name,
        tags=runnable.tags,
        trace=runnable.trace,
        recurse=runnable.recurse,
        explode_args=runnable.explode_args,
        **runnable.kwargs,
    )


def with_tools(node: Any, renew: Callable[[Any], Any]) -> Any:
    """Copy a `ToolNode` with its tools, and the functions around them, passed through `renew`."""
    from langgraph.prebuilt import ToolNode

    twin = copy.copy(node)
    # A node that is made anew works out what to inject into each tool.
    fresh = vars(ToolNode([renew(tool) for tool in node.tools_by_name.values()]))
    for name, value in vars(node).items():
        if getattr(value, "__self__", None) is node:
            vars(twin)[name] = getattr(twin, value.__name__)
        elif isinstance(fresh.get(name), dict) and value.keys() == node.tools_by_name.keys():
            vars(twin)[name] = fresh[name]
        else:
            vars(twin)[name] = renew(value)
    return twin
