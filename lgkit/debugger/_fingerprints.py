"""Tell whether a node's code is still the code that made a recorded step.

A *fingerprint* is a short hash of an action's functions, and of the functions of their module that
they call. It changes when the code does, and not when the code moves to another cell or line. A
*setting* is a global that those functions read, such as a prompt or a model.

Fingerprints are stored with a thread, and the debugger forks where one differs. So the recipe must
never change: not which functions count, nor their order, nor how each is written out. What
the recipe leaves out is in the node's *marks*, which `_marks` makes. They are stored after the
fingerprint, with spaces between, and are not compared if the record has none.
"""

import dis
import sys
from collections import Counter
from functools import lru_cache, partial
from hashlib import blake2b
from types import CodeType, FunctionType, MethodType
from typing import Any
from weakref import WeakKeyDictionary

from lgkit._introspect import (
    Link,
    captured,
    is_a,
    is_message,
    is_tool,
    module_attributes,
    names_in,
    walk,
)
from lgkit.debugger._changes.diff import SCALARS

_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_first_seen: WeakKeyDictionary[FunctionType, tuple[CodeType, str]] = WeakKeyDictionary()


def fingerprint(parts: object) -> str:
    """Hash plain data, such as `describe` returns. The result names the version of Python."""
    return f"{_PYTHON}/{blake2b(ascii(parts).encode(), digest_size=8).hexdigest()}"


def differ(recorded: str | None, current: str) -> bool:
    """Tell whether code has changed since a fingerprint was recorded, or a mark is gone.

    A new mark is no change, since a node may make its model when it first runs.
    The bytecode of another version of Python cannot be compared, so it is taken to be the same.
    """
    if recorded is None or not recorded.startswith(f"{_PYTHON}/"):
        return False
    return not Counter(recorded.split()) <= Counter(current.split())


def describe(action: Any) -> list[object]:
    """Return the plain data that stands for an action in a fingerprint."""
    given = (action.args, *action.keywords.items()) if isinstance(action, partial) else ()
    return [type(action).__name__, _constant(given), *map(own_fingerprint, functions_in(action))]


def functions_in(action: Any) -> list[FunctionType]:
    """Return the functions that `action` is made of, and those of its module that they call."""
    found = walk(action, _counts, backwards=True)
    return [item for item in found if isinstance(item, FunctionType)]


def _counts(holder: Any, link: Link, part: Any) -> bool:
    """Tell whether a part belongs in its holder's fingerprint."""
    if isinstance(holder, FunctionType):
        if link == "global" and isinstance(part, FunctionType):
            return part.__module__ in (None, holder.__module__)
        return link in ("closure", "global") and _is_code(part)
    if isinstance(holder, MethodType | partial):
        return link == "function"
    if _is_runnable(holder) or hasattr(holder, "tools_by_name"):
        return link in ("func", "afunc", "coroutine", "bound", "steps", "tool")
    return link == ("wrapped" if hasattr(holder, "__wrapped__") else "call")


def _is_code(value: Any) -> bool:
    return isinstance(value, FunctionType | partial) or is_tool(value)


def _is_runnable(value: Any) -> bool:
    return is_a(value, "langchain_core.runnables.base", "Runnable")


def own_fingerprint(function: FunctionType) -> str:
    """Hash one function's code and the constants that it reads, without the functions it calls.

    The constants count as they were when the function was first seen. So a prompt that is edited in
    the function's own cell is new code, and a counter that the function raises is not.
    """
    known = _first_seen.get(function)
    if known is None or known[0] is not function.__code__:
        named = (function.__globals__.get(name) for name in names_in(function.__code__))
        defaults = function.__defaults__, *(function.__kwdefaults__ or {}).items()
        constants = (function.__code__, defaults, *captured(function), *named)
        known = _first_seen[function] = function.__code__, fingerprint(_constant(constants))
    return known[1]


def inherit_fingerprint(copy: FunctionType, original: FunctionType) -> None:
    """Give a function's copy the same fingerprint, though a counter has moved on meanwhile."""
    _first_seen[copy] = original.__code__, own_fingerprint(original)


def _constant(value: Any) -> object:
    """Return an immutable value as data that reads the same in every process, and else None."""
    if type(value) in SCALARS:
        # Python refuses to write a very long integer in decimal.
        return hex(value) if type(value) is int else value
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_varnames, _constant(value.co_consts)
    if isinstance(value, tuple):
        return [_constant(item) for item in value]
    if isinstance(value, frozenset):
        return sorted(ascii(_constant(item)) for item in value)
    return value.content if is_message(value) else None


def settings_of(actions: list[Any]) -> dict[str, object]:
    """Return the global strings, numbers and models that the actions read, and never set.

    A model, or any other Runnable, is given by its `id`.
    """
    found: dict[str, object] = {}
    counters: set[str] = set()
    for function in (f for action in actions for f in functions_in(action)):
        read, written = _globals_of(function.__code__)
        counters |= written
        values = {name: function.__globals__.get(name) for name in read}
        for module, name, value in module_attributes(function):
            if name not in written:
                values[f"{module.__name__}.{name}"] = value
        for name, value in values.items():
            if type(value) in (str, int, float, bool):
                found[name] = value
            elif _is_runnable(value) and not _is_code(value):
                found[name] = id(value)
    return {name: value for name, value in found.items() if name not in counters}


@lru_cache(1024)
def _globals_of(code: CodeType) -> tuple[tuple[str, ...], frozenset[str]]:
    """Return the names of the globals that `code` reads, and the names that it assigns to."""
    steps = list(dis.get_instructions(code))
    read = [step.argval for step in steps if step.opname == "LOAD_GLOBAL"]
    written = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_ATTR")}
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            read += _globals_of(inner)[0]
            written |= _globals_of(inner)[1]
    return tuple(read), frozenset(written)
