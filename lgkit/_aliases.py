"""Editors offer to import a name from any module that uses it, and tutorials keep that path."""

from collections.abc import Callable, Collection, Mapping
from importlib import import_module
from typing import Any


def aliases(module: str, homes: Mapping[str, Collection[str]]) -> Callable[[str], Any]:
    """Return a `__getattr__` for `module` that loads each name from its home, on first use."""

    def find(name: str) -> Any:
        for home, names in homes.items():
            if name in names:
                return getattr(import_module(home), name)
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return find
