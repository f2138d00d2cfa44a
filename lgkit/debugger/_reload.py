"""Which code a node runs now: the graph's own, a redefinition, or a replacement."""

import copy
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeAlias

from lgkit._introspect import is_a
from lgkit.debugger._fingerprints import describe, fingerprint, settings_of
from lgkit.debugger._shape import Shape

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
        if self.reloads and is_a(given, "lgkit.prebuilt.tool_node", "ToolNode"):
            return self._with_new_tools(place, given)
        latest = _redefinition(given) if self.reloads else given
        # One name may have been defined twice on purpose, for two nodes.
        if latest is given or (shape is not None and _is_part_of(shape, latest)):
            return given
        self._swap("The router of" if router else "Node", place, given.__name__, given, latest)
        return latest

    def _swap(self, role: str, place: Place, name: str, given: Any, latest: Any) -> None:
        earlier = self._in_use.get((place, name), given)
        self._in_use[place, name] = latest
        if earlier is not latest and describe(earlier) != describe(latest):
            self._announce(f"{role} {place[-1]!r} now runs the new {name}().")

    def _with_new_tools(self, place: Place, node: Any) -> Any:
        tools = node.tools_by_name
        in_use = [_function_of(tool) for tool in tools.values()]
        renewed = []
        for name, tool in tools.items():
            latest = _redefined_tool(tool)
            if latest is not tool and _function_of(latest) not in in_use:
                self._swap("Node", place, name, tool, latest)
                renewed.append(latest)
        if renewed:
            node = copy.copy(node)
            node._add(renewed)
        return node

    def fingerprint(self, shape: Shape, place: Place) -> str:
        return fingerprint(self._describe(shape, place, ()))

    stamp = fingerprint

    def settings(self, shape: Shape, place: Place) -> dict[str, object]:
        wiring = shape.wiring.get(place[-1])
        if wiring is None:
            return {}
        routers = [self.resolve(shape, place, router, router=True) for router in wiring.routers]
        return settings_of([self.resolve(shape, place, wiring.action, router=False), *routers])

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


def _function_of(tool: Any) -> Any:
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None)


def _redefined_tool(tool: Any) -> Any:
    """A tool is a top-level function under `@tool`, or was made from a plain one."""
    function = _function_of(tool)
    if not isinstance(function, FunctionType) or function.__qualname__ != function.__name__:
        return tool
    named: Any = getattr(inspect.unwrap(function), "__globals__", {}).get(function.__name__)
    if is_a(named, "langchain_core.tools.base", "BaseTool"):
        return named if named.name == tool.name else tool
    latest = _redefinition(function)
    if latest is function:
        return tool
    waits = inspect.iscoroutinefunction(latest)
    parts = {"func": None, "coroutine": latest} if waits else {"func": latest, "coroutine": None}
    return tool.model_copy(update=parts)


def _is_part_of(shape: Shape, function: Any) -> bool:
    return any(function is part for w in shape.wiring.values() for part in (w.action, *w.routers))
