"""How stored data refers to a class: by number within a process, by name outside it."""

import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any

from lgkit.checkpoint._codec import _messages

_OWN_MODULES = _messages.MODULES | {"langchain_core.messages.base", "lgkit.types"}
"""lgkit's own dependencies. No other module is ever imported to find a class."""


class NumberedClasses:
    """Holds on to each class, so that defining another of the same name changes nothing."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._numbers: dict[type, int] = {}
        self._classes: list[type] = []

    def refer(self, cls: type) -> int:
        with self._lock:
            if cls not in self._numbers:
                self._numbers[cls] = len(self._classes)
                self._classes.append(cls)
            return self._numbers[cls]

    def candidates(self, reference: Any, loaded: dict[str, list[type]]) -> Iterator[type]:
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

    def candidates(self, reference: Any, loaded: dict[str, list[type]]) -> Iterator[type]:
        """Yield the classes of that name, likeliest first. `loaded` keeps the costly search."""
        if cls := _in_module(reference):
            yield cls
            return
        if cls := self._written.get(reference):
            yield cls
        if not loaded:
            loaded.update(_all_classes())
        yield from reversed(loaded.get(reference, ()))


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


def _all_classes() -> dict[str, list[type]]:
    """Index every live class by name, oldest first, for those that no module lists."""
    index: dict[str, list[type]] = {}
    seen = set()
    classes: list[type] = [object]
    read = type.__getattribute__
    for base in classes:
        for cls in type.__subclasses__(base):
            if id(cls) not in seen:
                seen.add(id(cls))
                classes.append(cls)
                module = read(cls, "__dict__").get("__module__")
                if type(module) is str:
                    index.setdefault(f"{module}:{read(cls, '__qualname__')}", []).append(cls)
    return index
