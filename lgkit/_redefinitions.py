"""Tell whether a function that an action may run has been defined again, as happens in a notebook.

The engine's warning and the debugger's reloading both ask here. `_introspect` defines *action*,
*part* and *link*. A *wrapper* is whatever holds a function in order to call it, as `retry(f)` holds
`f`.
"""

import ast
import inspect
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from textwrap import dedent
from tokenize import TokenError
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from lgkit._introspect import (
    CONTAINERS,
    Link,
    captured,
    codes_in,
    function_behind,
    has_invoke,
    is_code,
    is_graph,
    is_tool,
    items_of,
    walk,
)

_MOST_ITEMS = 200
"""A longer list or dict is taken to be data, and is not searched for functions."""
MOST_HELD = 5_000
"""Ends the search of a proxy that makes up a new object for each attribute."""


class Redefinition(NamedTuple):
    """A function that an action may run, and the newer definition that has taken its name.

    Attributes:
        old: The function.
        new: The newer function. For a nested one, the class or function that it is now part of.
        named: What the top-level name stands for now: `new` itself, or `new` in its decorators.
        changed: Whether the code or the defaults differ, or the decorators do.
        lost_decorator: Whether `old` is still inside a decorator that the new definition lacks.
    """

    old: Any
    new: Any
    named: Any
    changed: bool
    lost_decorator: bool = False

    @property
    def name(self) -> str:
        return str(self.old.__code__.co_qualname).replace(".<locals>", "")

    @property
    def is_nested(self) -> bool:
        """Whether `old` is a method, or was made by another function."""
        return "." in self.name


def redefinitions(
    action: Any, others: Iterable[Any] = (), *, in_graphs: bool = True
) -> list[Redefinition]:
    """Return the functions that `action` may run, however wrapped, that have been defined again.

    Args:
        action: A node's action or a router.
        others: The other actions of its graph. If the graph holds the newer function too, one name
            was used for two functions on purpose, and that is no redefinition.
        in_graphs: Whether to search the LangGraph graphs that the action runs.
    """
    reach = within_reach(action, in_graphs=in_graphs)
    functions = (item for item in reach if isinstance(item, FunctionType))
    found = [each for function in functions if (each := _redefinition(function, action))]
    if not found:
        return found
    in_use = {id(item) for each in (action, *others) for item in held_by(each)}
    return [each for each in found if id(each.new) not in in_use]


def _redefinition(old: FunctionType, action: Any) -> Redefinition | None:
    # The code's own name, because `functools.wraps` gives a wrapper the name of what it wraps.
    name, is_nested, _ = old.__code__.co_qualname.partition(".")
    named = old.__globals__.get(name, old)
    hook = _function_of_middleware(named)
    named = named if hook is None else hook
    # By custom, `_` names any number of unrelated functions.
    if named is old or name == "_" or not is_code(named):
        return None
    if is_nested:
        return _nested_redefinition(old, named) if is_from_cell(old) else None
    inside = [item for item in held_by(named) if isinstance(item, FunctionType)]
    new = next((item for item in reversed(inside) if item.__code__.co_name == name), None)
    if new is None or old in inside:
        return None
    if not holds(action, old):
        changed = _behaviour(new) != _behaviour(old)
        # The new function may call the old one on purpose, under another name.
        return None if reaches(named, old) else Redefinition(old, new, named, changed)
    had, has = wrapper_kinds(action, old), wrapper_kinds(named, new)
    # The arguments of a middleware's decorator, such as `can_jump_to`, are built into the graph.
    whole = hook is not None
    lost = bool(had - has and _decorators(old, whole=whole) - _decorators(new, whole=whole))
    changed = bool(has - had) or lost or _behaviour(new) != _behaviour(old)
    return Redefinition(old, new, named, changed, lost)


def _function_of_middleware(value: Any) -> Any:
    """Return what a decorator such as LangChain's `before_model` made `value` from, or None."""
    if type(value).__module__ != "langchain.agents.middleware.types":
        return None
    hooks = (each for each in vars(type(value)).values() if isinstance(each, FunctionType))
    return next((held for hook in hooks for held in captured(hook) if callable(held)), None)


def _decorators(function: FunctionType, *, whole: bool) -> Counter[str]:
    """Count the decorators above a function's `def`. Only its source shows them.

    They are told apart by name, or if `whole` by their arguments too.
    """
    try:
        definition: Any = ast.parse(dedent(inspect.getsource(function.__code__))).body[0]
    except (OSError, SyntaxError, TokenError):
        return Counter()
    written = getattr(definition, "decorator_list", ())
    return Counter(ast.unparse(each if whole else getattr(each, "func", each)) for each in written)


def _nested_redefinition(old: FunctionType, named: Any) -> Redefinition | None:
    """Compare a method or an inner function with its namesake in the class or function `named`."""
    members = map(function_behind, vars(named).values()) if isinstance(named, type) else [named]
    namesakes = [
        code
        for member in members
        for item in held_by(member)
        if isinstance(item, FunctionType)
        for code in codes_in(item.__code__)
        if code.co_qualname == old.__code__.co_qualname
    ]
    if not namesakes or _instructions(old.__code__) in map(_instructions, namesakes):
        return None
    return Redefinition(old, named, named, changed=True)


def _behaviour(function: FunctionType) -> object:
    return _instructions(function.__code__), repr((function.__defaults__, function.__kwdefaults__))


def _instructions(code: CodeType) -> object:
    """Return what decides how code behaves, which leaves out its file and line numbers."""
    consts = [_instructions(c) if inspect.iscode(c) else (type(c), c) for c in code.co_consts]
    return code.co_code, consts, code.co_names, code.co_varnames, code.co_flags


def is_from_cell(function: FunctionType) -> bool:
    """Tell whether a function was defined in a notebook or a script, and not in an import."""
    scope = function.__globals__
    return scope.get("__name__") == "__main__" or "__file__" not in scope


def within_reach(action: Any, *, in_graphs: bool = True) -> Iterator[Any]:
    """Yield all that `held_by` does, and what the user's own functions get at by global names."""
    return islice(walk(action, partial(_may_run, in_graphs)), MOST_HELD)


def reaches(action: Any, function: FunctionType, *, in_graphs: bool = True) -> bool:
    """Tell whether `function` is within the reach of `action`."""
    return any(item is function for item in within_reach(action, in_graphs=in_graphs))


def _may_run(in_graphs: bool, holder: Any, link: Link, part: Any) -> bool:
    if link == "global":
        # A global object is opened as far as a captured one is.
        return is_from_cell(holder) and _keeps_code(holder, "closure", part)
    if link == "call":
        return isinstance(part, FunctionType) and is_from_cell(part)
    return in_graphs if link == "node" else _keeps_code(holder, link, part)


def held_by(action: Any) -> Iterator[Any]:
    """Yield an action, the functions that it keeps a reference to, and all that lies between.

    A function that is called by its global name is not among them. Python looks that name up at
    each call, so the newest definition runs anyway.
    """
    return islice(walk(action, _keeps_code), MOST_HELD)


def holds(holder: Any, function: FunctionType) -> bool:
    """Tell whether `holder` is `function`, or keeps a reference to it."""
    return any(item is function for item in held_by(holder))


def wrapper_kinds(action: Any, function: FunctionType) -> Counter[str]:
    """Count the wrappers around `function` in `action`, by the name of their code or class."""
    return Counter(
        item.__code__.co_qualname if isinstance(item, FunctionType) else type(item).__qualname__
        for item in held_by(action)
        if item is not function and is_code(item) and holds(item, function)
    )


def _keeps_code(holder: Any, link: Link, part: Any) -> bool:
    # The nodes of a subgraph are looked up when they run.
    if link in ("global", "call") or isinstance(part, type | ModuleType) or is_graph(holder):
        return False
    if is_only_described(holder, part):
        return False
    # Of a plain method's object, only what the method uses counts, which has links of its own.
    if link == "owner":
        return has_invoke(part)
    if type(part) in CONTAINERS:
        return lists_code(part)
    # Other objects are opened one level deep, since a client or a logger leads to thousands.
    is_near = link in ("closure", "default", "argument")
    return is_code(part) or (is_near and type(part).__module__ != "builtins")


def is_only_described(holder: Any, part: Any) -> bool:
    """Tell whether an agent's model node or router holds tools, which it names and does not run."""
    if isinstance(holder, MethodType):
        return str(holder.__module__).startswith("lgkit.prebuilt.")
    if isinstance(holder, FunctionType) and holder.__module__ == "langchain.agents.factory":
        if isinstance(part, list):
            return any(map(is_tool, part))
        # The model's node only asks whether there is middleware around the tools.
        cells = zip(holder.__code__.co_freevars, captured(holder), strict=False)
        if any(value is part and name.endswith("wrap_tool_call_wrapper") for name, value in cells):
            return True
        return has_invoke(part) and hasattr(type(part), "tools_by_name")
    return False


def lists_code(container: Any) -> bool:
    return len(container) <= _MOST_ITEMS and any(map(_is_or_lists_code, items_of(container)))


def _is_or_lists_code(item: Any) -> bool:
    return any(map(is_code, item[:_MOST_ITEMS])) if type(item) is tuple else is_code(item)
