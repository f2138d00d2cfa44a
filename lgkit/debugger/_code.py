"""Which code a node runs now: the graph's own, a redefinition, or a replacement."""

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeAlias

from lgkit.debugger._shape import Shape
from lgkit.debugger._stamps import describe, stamp

Place: TypeAlias = tuple[str, ...]
"""A node's name, after those of the nodes that call its graph."""


class Code:
    def __init__(self, *, reload: bool, announce: Callable[[str], None]) -> None:
        self.reloads = reload
        self._announce = announce
        self.replacements: dict[Place, Any] = {}
        self._in_use: dict[tuple[Place, str], Any] = {}

    def resolve(self, shape: Shape | None, place: Place, action: Any, *, router: bool) -> Any:
        given = action if router else self.replacements.get(place, action)
        latest = _redefinition(given) if self.reloads else given
        # One name may have been defined twice on purpose, for two nodes.
        if latest is given or (shape is not None and _is_part_of(shape, latest)):
            return given
        earlier = self._in_use.get((place, given.__name__), given)
        self._in_use[place, given.__name__] = latest
        if earlier is not latest and describe(earlier) != describe(latest):
            role = "The router of" if router else "Node"
            self._announce(f"{role} {place[-1]!r} now runs the new {latest.__name__}().")
        return latest

    def stamp(self, shape: Shape, place: Place) -> str:
        return stamp(self._describe(shape, place, ()))

    def _describe(self, shape: Shape, place: Place, within: tuple[Any, ...]) -> object:
        wiring = shape.wiring.get(place[-1])
        if wiring is None or any(shape.graph is graph for graph in within):
            return None
        action = self.resolve(shape, place, wiring.action, router=False)
        routers = [self.resolve(shape, place, router, router=True) for router in wiring.routers]
        parts: list[object] = [*map(describe, (action, *routers)), wiring.targets]
        if child := shape.subgraphs.get(place[-1]):
            inside = (*within, shape.graph)
            parts += [self._describe(child, (*place, node), inside) for node in child.wiring]
        # A subgraph that is only known once it is called may have had a node replaced, too.
        inner = [p for p in self.replacements if len(p) > len(place) and p[: len(place)] == place]
        return parts + [describe(self.replacements[p]) for p in inner]


def _redefinition(action: Any) -> Any:
    """Return what a top-level function's name stands for now."""
    if not isinstance(action, FunctionType):
        return action
    plain = inspect.unwrap(action)
    if not isinstance(plain, FunctionType) or plain.__qualname__ != plain.__name__:
        return action
    latest = plain.__globals__.get(plain.__name__)
    if not isinstance(latest, FunctionType) or latest.__name__ != plain.__name__:
        return action
    # Given as `retry(f)`, the bare `f` would lose its wrapper.
    wrapper_lost = plain is not action and not hasattr(latest, "__wrapped__")
    return action if wrapper_lost or inspect.unwrap(latest) is plain else latest


def _is_part_of(shape: Shape, function: Any) -> bool:
    return any(function is part for w in shape.wiring.values() for part in (w.action, *w.routers))
