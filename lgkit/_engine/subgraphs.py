"""Find the graph behind a node, before it has run."""

import inspect
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import Any

from lgkit._engine.program import Executable, Program


def subgraph_of(action: Any) -> Executable | None:
    """Return the compiled graph that `action` is, wraps or refers to."""
    if isinstance(action, Executable):
        return action
    for candidate in _referred_to(action):
        if isinstance(candidate, Executable):
            return candidate
    return None


def child_of(program: Program, node: str) -> Executable | None:
    if node in program.called:
        return program.called[node]
    return subgraph_of(program.nodes[node].spec.action) if node in program.nodes else None


def _referred_to(action: Any) -> list[Any]:
    if isinstance(action, partial):
        return [*action.args, *action.keywords.values(), *_referred_to(action.func)]
    if inspect.ismethod(action):
        owner = action.__self__
        names = _names_in(getattr(action.__func__, "__code__", None))
        held = [value for name, value in getattr(owner, "__dict__", {}).items() if name in names]
        return [owner, *held, *_referred_to(action.__func__)]
    if inspect.isfunction(action):
        action = inspect.unwrap(action)
        found = [*(action.__defaults__ or ()), *(action.__kwdefaults__ or {}).values()]
        for cell in action.__closure__ or ():
            with suppress(ValueError):
                found.append(cell.cell_contents)
        return [*found, *map(action.__globals__.get, _names_in(action.__code__))]
    if hasattr(type(action), "invoke"):
        wrapped = [getattr(action, name, None) for name in ("subgraph", "bound", "func", "afunc")]
        parts = [*filter(None, wrapped), *getattr(action, "steps", ())]
        return [subgraph_of(part) for part in parts]
    if callable(action) and inspect.ismethod(action.__call__):
        return _referred_to(action.__call__)
    return []


def _names_in(code: CodeType | None) -> list[str]:
    if code is None:
        return []
    inner = (_names_in(const) for const in code.co_consts if isinstance(const, CodeType))
    return [*code.co_names, *(name for names in inner for name in names)]
