"""Find `state["n"] = 1` in a function that does not return the new value.

A node gets its own copy of the state, so such an assignment is lost without a word.
"""

import inspect
from collections.abc import Callable, Collection, Iterator
from functools import wraps
from typing import Any

from lgkit._introspect import fields
from lgkit.debugger._changes.diff import same
from lgkit.debugger._changes.paths import ABSENT
from lgkit.types import Command, Send

_PREBUILT = "lgkit.prebuilt"
"""Its functions need no watching. It is named in a string, as the debugger may not import it."""


def watched(function: Any, keys: Collection[str], report: Callable[[str], None]) -> Any:
    """Return `function`, made to report each of `keys` that it assigns in vain."""
    plain = inspect.isfunction(function) or inspect.ismethod(function)
    if not plain or (function.__module__ or "").startswith(_PREBUILT):
        return function

    @wraps(function)
    def call(state: Any, **injected: Any) -> Any:
        return checker(state, keys, report)(function(state, **injected))

    @wraps(function)
    async def acall(state: Any, **injected: Any) -> Any:
        return checker(state, keys, report)(await function(state, **injected))

    return acall if inspect.iscoroutinefunction(function) else call


def checker(
    state: Any, keys: Collection[str], report: Callable[[str], None]
) -> Callable[[Any], Any]:
    """Note the state that a function is about to get. Return what to pass its result through."""
    before = dict(fields(state) or {})

    def check(result: Any) -> Any:
        after = fields(state) or {}
        changed = [k for k in keys if k in after and not same(before.get(k, ABSENT), after[k])]
        if changed:
            passed_on = set(_keys_in(result))
            for key in changed:
                if key not in passed_on:
                    report(key)
        return result

    return check


def updates(result: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the keys and values that a node's result has for its own graph's state."""
    if isinstance(result, Command):
        yield from updates(None if result.graph else result.update)
    elif isinstance(result, dict):
        yield from result.items()
    elif isinstance(result, list | tuple):
        for part in result:
            yield from updates(part)


def _keys_in(result: Any) -> Iterator[Any]:
    """Yield the state keys that a node's or a router's return value passes on."""
    if isinstance(result, Command):
        yield from _keys_in([result.update, result.goto])
    elif isinstance(result, Send):
        yield from _keys_in(result.arg)
    elif isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], str):
        yield result[0]  # An update may be a list of (key, value) pairs.
    elif isinstance(result, list | tuple):
        for part in result:
            yield from _keys_in(part)
    else:
        yield from fields(result) or ()
