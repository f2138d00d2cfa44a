"""Follow calls: into the user's helpers, and to `Command`, `Send` and `interrupt`.

A *site* stands for one instruction within one chain of calls. Each site builds one object however
often it is read, which is why reading a loop comes to an end.

The work is bounded. A call into a library, a recursive call and a call beyond the limits below all
give UNKNOWN.
"""

import inspect
import random
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Hashable
from functools import cache, partial
from types import CodeType, FunctionType, MethodType
from typing import Any, cast

from lgkit._analysis.bytecode.frame import IS_KNOWN_PYTHON, Frame
from lgkit._analysis.bytecode.values import (
    COLLECTIONS,
    NOTHING,
    UNKNOWN,
    Built,
    Closure,
    Known,
    Method,
    Value,
    contents,
    items,
    known,
    union,
)
from lgkit.types import Command, Send, interrupt

_MOST_BYTECODE = 30_000
_DEEPEST_CALL = 5


@cache
def _library_folders() -> tuple[str, ...]:
    return tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class CodeReader:
    """Reads one action and the user's helpers that it calls.

    Attributes:
        commands: Each `Command` that the code makes, whether or not it is returned.
        interrupts: Whether the code calls `interrupt`.
    """

    def __init__(self) -> None:
        self.commands: list[Built] = []
        self.interrupts = False
        self._bytes_left = _MOST_BYTECODE
        self._running: list[CodeType] = []
        self._built: dict[Hashable, Built] = {}

    def build(self, site: Hashable, kind: type, parts: dict[Any, Value]) -> Value:
        """Return the one object of this kind that `site` makes, with `parts` added to it."""
        if (site, kind) not in self._built:
            self._built[site, kind] = Built(kind)
            if kind is Command:
                self.commands.append(self._built[site, kind])
        built = self._built[site, kind]
        for key, value in parts.items():
            built.parts[key] = built.parts.get(key, NOTHING) | value
        return frozenset({built})

    def call(
        self, callee: Any, args: list[Value], named: dict[str, Value], site: Hashable
    ) -> Value:
        """Return what calling `callee`, which is one member of a value, may give."""
        if isinstance(callee, Method):
            return _call_method(callee, args)
        if isinstance(callee, Closure):
            captured = {name: callee.variables[name] for name in callee.code.co_freevars}
            return self._run(callee.code, callee.module, captured, args, named, site)
        if not isinstance(callee, Known):
            return UNKNOWN
        thing = callee.thing
        theirs = getattr(sys.modules.get("langgraph.types"), "interrupt", interrupt)
        self.interrupts |= thing is interrupt or thing is theirs
        if thing is Command:
            return self.build(site, Command, named)
        if thing is Send:
            return self.build(site, Send, {"node": args[0] if args else named.get("node", UNKNOWN)})
        if thing is dict and not args:
            return self.build(site, dict, named)
        if thing is cast and args:
            return args[-1]
        if thing is random.choice and args:
            return items(args[0])
        if any(thing is maker for maker in (*COLLECTIONS, sorted)):
            return self.build(site, list, dict(enumerate(map(items, args))))
        return self._call_object(thing, args, named, site)

    def _call_object(
        self, thing: Any, args: list[Value], named: dict[str, Value], site: Hashable
    ) -> Value:
        if isinstance(thing, partial):
            named = {key: known(value) for key, value in thing.keywords.items()} | named
            return self.call(Known(thing.func), [*map(known, thing.args), *args], named, site)
        if isinstance(thing, MethodType):
            return self.call(Known(thing.__func__), [known(thing.__self__), *args], named, site)
        if not isinstance(thing, FunctionType):
            if isinstance(
                inner := inspect.getattr_static(thing, "__wrapped__", None), FunctionType
            ):
                return self.call(Known(inner), args, named, site)
            method = inspect.getattr_static(type(thing), "__call__", None)
            if not isinstance(method, FunctionType):
                return UNKNOWN
            return self.call(Known(method), [known(thing), *args], named, site)
        code = thing.__code__
        if self._running and code.co_filename.startswith(_library_folders()):
            return UNKNOWN
        results = NOTHING
        if (wrapped := getattr(thing, "__wrapped__", None)) is not None and wrapped is not thing:
            results = self.call(Known(wrapped), args, named, site)
            if code.co_filename.startswith(_library_folders()):
                return results
        given = _given_variables(thing)
        return results | self._run(code, thing.__globals__, given, args, named, site)

    def _run(
        self,
        code: CodeType,
        module: dict[str, Any],
        given: dict[str, Value],
        args: list[Value],
        named: dict[str, Value],
        site: Hashable,
    ) -> Value:
        if code in self._running or len(self._running) >= _DEEPEST_CALL or self._bytes_left <= 0:
            return UNKNOWN
        if not IS_KNOWN_PYTHON:
            return self._by_its_names(code, site)
        self._bytes_left -= len(code.co_code)
        flags = (inspect.CO_VARARGS, inspect.CO_VARKEYWORDS)
        count = (
            code.co_argcount + code.co_kwonlyargcount + sum(bool(code.co_flags & f) for f in flags)
        )
        variables = dict.fromkeys(code.co_varnames[:count], UNKNOWN) | given
        variables |= dict(zip(code.co_varnames[: code.co_argcount], args, strict=False)) | named
        self._running.append(code)
        result = Frame(
            self.call, self.build, code, module, defaultdict(frozenset, variables), site
        ).result()
        self._running.pop()
        return UNKNOWN if code.co_flags & inspect.CO_GENERATOR else result

    def _by_its_names(self, code: CodeType, site: Hashable) -> Value:
        """Allow for all that code which cannot be read may do."""
        self.interrupts = True
        names = (*code.co_names, *code.co_freevars)
        return UNKNOWN | (
            self.build(site, Command, {"goto": UNKNOWN}) if "Command" in names else NOTHING
        )


def _given_variables(function: FunctionType) -> dict[str, Value]:
    code = function.__code__
    positional = reversed(code.co_varnames[: code.co_argcount])
    defaults = dict(zip(positional, reversed(function.__defaults__ or ()), strict=False))
    given = {key: known(v) for key, v in (defaults | (function.__kwdefaults__ or {})).items()}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            given[name] = known(cell.cell_contents)
        except ValueError:
            given[name] = UNKNOWN
    return given


def _call_method(method: Method, args: list[Value]) -> Value:
    if method.name == "get" and args:
        return contents(method.owner, args[0]) | union(args[1:])
    if isinstance(method.owner, Built) and args:
        if method.name in ("append", "add", "insert", "setdefault"):
            method.owner.added |= args[-1]
        elif method.name in ("extend", "update"):
            method.owner.added |= items(args[0])
    return UNKNOWN
