"""How stored data refers to a class: by number within a process, by name outside it."""

import sys
import weakref
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any

from lgkit import _forks
from lgkit.checkpoint._codec import _messages

_OWN_MODULES = _messages.MODULES | {"langchain_core.messages.base", "lgkit.types"}
"""lgkit's own dependencies. No other module is ever imported to find a class."""

Searches = dict[tuple[type, bool], dict[str, list[type]]]
"""The live classes that one call of the codec has looked through."""


class NumberedClasses:
    """Holds on to each class, so that defining another of the same name changes nothing."""

    def __init__(self) -> None:
        self._lock = _forks.lock()
        self._numbers: dict[type, int] = {}
        self._classes: list[type] = []

    def refer(self, cls: type) -> int:
        with self._lock:
            if cls not in self._numbers:
                self._classes.append(cls)
                self._numbers[cls] = len(self._classes) - 1
            return self._numbers[cls]

    def candidates(self, reference: Any, base: type, searches: Searches) -> Iterator[type]:
        # A name comes from a placeholder, which stays one.
        if type(reference) is int:
            yield self._classes[reference]


class NamedClasses:
    """Finds classes among those that are loaded, without importing or calling anything."""

    def __init__(self) -> None:
        self._written: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()

    def refer(self, cls: type) -> str:
        name = class_name(cls)
        if self._written.get(name) is not cls:
            self._written[name] = cls
        return name

    def candidates(self, reference: Any, base: type, searches: Searches) -> Iterator[type]:
        """Yield the classes of that name, likeliest first. `base` narrows the search."""
        if cls := _in_module(reference):
            yield cls
            return
        if cls := self._written.get(reference):
            yield cls
        module, _, name = reference.partition(":")
        if module not in sys.modules:
            return
        # Going through every class takes milliseconds: too long to spend on each placeholder.
        scope = base, base is not object or "<locals>" in name
        if scope not in searches:
            searches[scope] = _live_classes(*scope)
        yield from (
            c for c in reversed(searches[scope].get(name, ())) if class_name(c) == reference
        )


def class_name(cls: type) -> str:
    # A script's classes are in `__mp_main__` when it runs in a spawned worker process.
    module = "__main__" if cls.__module__ == "__mp_main__" else cls.__module__
    return f"{module}:{cls.__qualname__}"


def _in_module(name: str) -> type | None:
    module, _, qualified_name = name.partition(":")
    if module in _OWN_MODULES:
        with suppress(ImportError):
            import_module(module)
    found: Any = sys.modules.get(module)
    for step in qualified_name.split("."):
        # Not `getattr` or `isinstance`: on a lazy module or a proxy they run code.
        if issubclass(type(found), ModuleType):
            found = object.__getattribute__(found, "__dict__").get(step)
        elif issubclass(type(found), type):
            found = type.__getattribute__(found, "__dict__").get(step)
        else:
            return None
    return found if issubclass(type(found), type) else None


def _live_classes(base: type, deep: bool) -> dict[str, list[type]]:
    """Index the subclasses of `base` by qualified name, oldest first."""
    index: dict[str, list[type]] = {}
    qualified_name = vars(type)["__qualname__"].__get__
    level = [base]
    while level:
        found: list[type] = []
        for parent in level:
            found += type.__subclasses__(parent)
        level = list({id(cls): cls for cls in found}.values())
        for cls in level:
            index.setdefault(qualified_name(cls), []).append(cls)
        if not deep:
            break
    return index
