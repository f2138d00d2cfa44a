"""Act when the program imports a module, whether it has done so already or does so later.

lgkit never imports LangGraph or LangChain for a program that does not use them. Yet some of its
classes must be related to theirs, and a notebook may import the libraries in any order.
"""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_waiting: dict[str, list[Callable[[ModuleType], None]]] = {}


def when_imported(name: str, action: Callable[[ModuleType], None]) -> None:
    """Call `action` with the module: now, or as soon as its code has run."""
    if module := sys.modules.get(name):
        action(module)
        return
    _waiting.setdefault(name, []).append(action)
    if _Watcher not in sys.meta_path:
        sys.meta_path.insert(0, _Watcher)


class _Watcher:
    """Leaves the finding and loading of a module to the others in `sys.meta_path`."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        others = (each for each in sys.meta_path if each is not _Watcher)
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec and spec.loader:
            _announce_after_loading(spec.loader)
        return spec


def _announce_after_loading(loader: Any) -> None:
    run = loader.exec_module

    def exec_module(module: ModuleType) -> None:
        run(module)
        for action in _waiting.pop(module.__name__, ()):
            action(module)

    loader.exec_module = exec_module
