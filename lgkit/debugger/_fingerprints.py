"""A short stamp of a piece of code, which changes when the code does and not when it moves."""

import dis
import sys
from collections.abc import Iterator
from functools import lru_cache, partial
from hashlib import blake2b
from types import CodeType, FunctionType, MethodType
from typing import Any
from weakref import WeakKeyDictionary

from lgkit._introspect import is_a, is_message
from lgkit.debugger._changes.diff import SCALARS

_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_first_seen: WeakKeyDictionary[FunctionType, tuple[CodeType, str]] = WeakKeyDictionary()


def fingerprint(parts: object) -> str:
    return f"{_PYTHON}/{blake2b(ascii(parts).encode(), digest_size=8).hexdigest()}"


def differ(recorded: str | None, current: str) -> bool:
    """Bytecode of another Python cannot be compared, so it is taken to be the same."""
    return recorded is not None and recorded.startswith(f"{_PYTHON}/") and recorded != current


def functions_in(action: Any) -> list[FunctionType]:
    """Return the functions that `action` is made of, and those of its module that they call."""
    found: list[FunctionType] = []
    pending, seen = [action], {}
    while pending:
        item = pending.pop()
        if id(item) not in seen:
            seen[id(item)] = item
            if isinstance(item, FunctionType):
                found.append(item)
            pending += _parts(item)
    return found


def describe(action: Any) -> list[object]:
    given = (action.args, *action.keywords.items()) if isinstance(action, partial) else ()
    return [type(action).__name__, _constant(given), *map(_own, functions_in(action))]


def settings_of(actions: list[Any]) -> dict[str, object]:
    """Return the strings, numbers and models that the user's functions read, and never set."""
    found: dict[str, object] = {}
    counters: set[str] = set()
    for function in (f for action in actions for f in functions_in(action)):
        read, written = _globals_of(function.__code__)
        counters |= written
        for name in read:
            value = function.__globals__.get(name)
            if type(value) in (str, int, float, bool):
                found[name] = value
            elif is_a(value, "langchain_core.runnables.base", "Runnable") and not _is_code(value):
                found[name] = id(value)
    return {name: value for name, value in found.items() if name not in counters}


@lru_cache(1024)
def _globals_of(code: CodeType) -> tuple[tuple[str, ...], frozenset[str]]:
    steps = list(dis.get_instructions(code))
    read = [step.argval for step in steps if step.opname == "LOAD_GLOBAL"]
    written = {step.argval for step in steps if step.opname == "STORE_GLOBAL"}
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            read += _globals_of(inner)[0]
            written |= _globals_of(inner)[1]
    return tuple(read), frozenset(written)


def _parts(item: Any) -> list[Any]:
    if isinstance(item, FunctionType):
        named = (item.__globals__.get(name) for name in _names(item.__code__))
        return [
            *(value for value in _captured(item) if _is_code(value)),
            *(v for v in named if _is_code(v) and _home(v) in (None, item.__module__)),
        ]
    if isinstance(item, MethodType):
        return [item.__func__]
    if isinstance(item, partial):
        return [item.func]
    if is_a(item, "langchain_core.runnables.base", "Runnable") or hasattr(item, "tools_by_name"):
        inner = [getattr(item, name, None) for name in ("func", "afunc", "coroutine", "bound")]
        steps = getattr(item, "steps", None) or ()
        tools = getattr(item, "tools_by_name", None) or {}
        return [part for part in (*inner, *steps, *tools.values()) if part is not None]
    if hasattr(item, "__wrapped__"):
        return [item.__wrapped__]
    return [type(item).__call__] if callable(item) and not isinstance(item, type) else []


def _is_code(value: Any) -> bool:
    return isinstance(value, FunctionType | partial) or is_a(
        value, "langchain_core.tools.base", "BaseTool"
    )


def _home(value: Any) -> str | None:
    return value.__module__ if isinstance(value, FunctionType) else None


def _own(function: FunctionType) -> str:
    """The constants that a function reads count as they were when it was first seen.

    So a prompt edited in the function's cell is new code, and a counter that it keeps is not.
    """
    known = _first_seen.get(function)
    if known is None or known[0] is not function.__code__:
        named = (function.__globals__.get(name) for name in _names(function.__code__))
        defaults = function.__defaults__, *(function.__kwdefaults__ or {}).items()
        constants = (function.__code__, defaults, *_captured(function), *named)
        known = _first_seen[function] = function.__code__, fingerprint(_constant(constants))
    return known[1]


def _constant(value: Any) -> object:
    if type(value) in SCALARS:
        return hex(value) if type(value) is int else value
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_varnames, _constant(value.co_consts)
    if isinstance(value, tuple):
        return [_constant(item) for item in value]
    if isinstance(value, frozenset):
        return sorted(ascii(_constant(item)) for item in value)
    return value.content if is_message(value) else None


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _captured(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:
            continue
