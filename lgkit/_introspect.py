"""Every question that lgkit asks of a user's object.

In order: which notebook is this, what kind of value is this, what fields has a record, what does
an action hold, and has one of its functions been defined again?

This module imports nothing of lgkit, and no library that the user has not imported. It changes no
object, and calls no action.

Words:
    A *record* is a value with named fields: a dataclass, a named tuple or a Pydantic model.
    An *action* is what a user gives as a node or a router: a function, a `partial`, a method, a
    callable object, a LangChain Runnable, a `ToolNode` or a compiled graph.
    A *part* is an object that another holds directly, and a *link* says how it is held.
    A *wrapper* is whatever holds a function in order to call it, as `retry(f)` holds `f`.
"""

import dataclasses
import inspect
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, Literal, NamedTuple, TypeAlias

# The notebook


def ipython_shell() -> Any:
    """Return the running IPython shell, or None in a script."""
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return get_ipython() if get_ipython else None


def kernel_shell() -> Any:
    """Return IPython's shell if this is a notebook's kernel, and None in a terminal or script."""
    shell = ipython_shell()
    return shell if hasattr(shell, "kernel") else None


def current_cell() -> object | None:
    """Return an object that stands for this one run of a cell, or None in a script."""
    shell = ipython_shell()
    return shell.displayhook.exec_result if shell else None


# Kinds of value


def is_a(value: Any, module: str, name: str) -> bool:
    """Like `isinstance`, for a class whose module may never have been imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_message(value: Any) -> bool:
    """Tell whether `value` is a LangChain message."""
    return is_a(value, "langchain_core.messages.base", "BaseMessage")


def is_model(declared: Any) -> bool:
    """Tell whether `declared` is a Pydantic model class."""
    return (
        isinstance(declared, type)
        and hasattr(declared, "__pydantic_validator__")
        and hasattr(declared, "model_fields")
    )


# Records


def fields(value: Any) -> Mapping[Any, Any] | None:
    """Return the named parts of a mapping or record, or None for any other value."""
    kind = type(value)
    if isinstance(value, Mapping):
        return value
    if is_a(value, "pydantic.main", "BaseModel"):
        return {**vars(value), **value.model_extra} if value.model_extra else vars(value)
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return dict(zip(kind._fields, value, strict=False))
    if dataclasses.is_dataclass(kind):
        return {f.name: getattr(value, f.name, None) for f in dataclasses.fields(kind)}
    return None


def shown_fields(value: Any) -> Iterable[tuple[str, Any]] | None:
    """Return the fields that a record's `repr` would show, or None if `value` is no record."""
    kind = type(value)
    if is_a(value, "pydantic.main", "BaseModel"):
        return ((name, item) for name, item in value.__repr_args__() if name)
    if isinstance(value, SimpleNamespace):
        return vars(value).items()
    if dataclasses.is_dataclass(kind):
        if not kind.__dataclass_params__.repr:  # type: ignore[attr-defined]
            return None
        return ((f.name, getattr(value, f.name)) for f in dataclasses.fields(kind) if f.repr)
    named = None if isinstance(value, Mapping) else fields(value)
    return None if named is None else named.items()


def none() -> None:
    """Make the default None. `defaults` gives this one function, so callers can test for it."""


def defaults(kind: Any, given: dict[str, Any] | None = None) -> dict[str, Callable[[], Any]]:
    """Return a function that makes the default, for each field of a record class that has one.

    Pydantic can work a default out from the other fields. Such a field is left out unless
    those are `given`.
    """
    found: dict[str, Callable[[], Any]] = {}
    if is_model(kind):
        for name, info in kind.model_fields.items():
            if info.is_required() or (given is None and info.default_factory_takes_validated_data):
                continue
            make = partial(info.get_default, call_default_factory=True, validated_data=given or {})
            found[name] = none if info.default is None else make
    elif dataclasses.is_dataclass(kind):
        for field in dataclasses.fields(kind):
            if field.default_factory is not dataclasses.MISSING:
                found[field.name] = field.default_factory
            elif field.default is not dataclasses.MISSING:
                make = partial(getattr, field, "default")
                found[field.name] = none if field.default is None else make
    return found


# What an action holds

Link: TypeAlias = Literal[
    "default",  # The default of a function's parameter.
    "closure",  # A variable that a function captured.
    "global",  # A global whose name occurs in a function's code.
    "wrapped",  # The `__wrapped__` that `functools.wraps` leaves.
    "argument",  # An argument that a `partial` has fixed.
    "function",  # The function of a `partial` or of a method.
    "owner",  # The object of a method.
    "call",  # The `__call__` of an object's class.
    "attribute",  # An attribute whose name occurs in the method, or in `__call__`.
    "reached",  # A method or an attribute that those use, directly or through other methods.
    "field",  # Any attribute of an object.
    "item",  # An item of a list or a tuple, or a value of a dict.
    "tool",  # A tool of a `ToolNode`.
    "node",  # A node or a router of a real LangGraph graph.
    # The rest are the attributes of these names, by which one Runnable or tool runs other code.
    "subgraph",
    "func",
    "afunc",
    "coroutine",
    "bound",
    "steps",
]
Part: TypeAlias = tuple[Link, Any]

_RUNNABLE_LINKS: tuple[Link, ...] = ("subgraph", "func", "afunc", "coroutine", "bound")
_CONTAINERS = (list, tuple, dict)


def walk(
    action: Any, follow: Callable[[Any, Link, Any], bool], *, backwards: bool = False
) -> Iterator[Any]:
    """Yield `action` and what it holds, depth first, and each object once.

    Args:
        action: Where to start.
        follow: Given a holder, a link and a part, tells whether to visit that part.
        backwards: Visit each holder's last part first.
    """
    waiting = [action]
    seen: dict[int, Any] = {}  # It keeps each object alive, so that no other can take its id.
    while waiting:
        holder = waiting.pop()
        if id(holder) not in seen:
            seen[id(holder)] = holder
            yield holder
            parts = [part for link, part in parts_of(holder) if follow(holder, link, part)]
            waiting += parts if backwards else reversed(parts)


def parts_of(holder: Any) -> Iterator[Part]:
    """Yield all that `holder` holds directly. Stored fingerprints depend on this order."""
    if isinstance(holder, FunctionType):
        yield from _parts_of_function(holder)
    elif isinstance(holder, partial):
        yield from (("argument", value) for value in (*holder.args, *holder.keywords.values()))
        yield "function", holder.func
    elif isinstance(holder, MethodType):
        yield "owner", holder.__self__
        yield from _attributes_named_in(holder.__func__, holder.__self__)
        yield from _reached_from(holder.__func__, holder.__self__)
        yield "function", holder.__func__
    elif type(holder) in _CONTAINERS:
        yield from (("item", item) for item in _items(holder))
    else:
        yield from _parts_of_object(holder)


def _parts_of_function(function: FunctionType) -> Iterator[Part]:
    for value in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
        yield "default", value
    for value in captured(function):
        yield "closure", value
    for name in names_in(function.__code__):
        if name in function.__globals__:
            yield "global", function.__globals__[name]
    if hasattr(function, "__wrapped__"):
        yield "wrapped", function.__wrapped__


def _parts_of_object(holder: Any) -> Iterator[Part]:
    # Plain data is asked for nothing, as its `__getattr__` might do work.
    tools = _attribute(holder, "tools_by_name") if _is_code(holder) else None
    if isinstance(tools, Mapping) or has_invoke(holder):
        for link in _RUNNABLE_LINKS:
            if (part := _attribute(holder, link)) is not None:
                yield link, part
        if isinstance(steps := _attribute(holder, "steps"), Collection):
            yield from (("steps", step) for step in steps)
        if isinstance(tools, Mapping):
            yield from (("tool", tool) for tool in tools.values())
    if is_a(holder, "langgraph.graph.state", "CompiledStateGraph"):
        yield from (("node", spec.runnable) for spec in holder.builder.nodes.values())
        for routers in holder.builder.branches.values():
            yield from (("node", router.path) for router in routers.values())
    if callable(holder) and (wrapped := _attribute(holder, "__wrapped__")) is not None:
        yield "wrapped", wrapped
    if isinstance(holder, type | ModuleType):
        return
    if callable(holder):
        yield from _attributes_named_in(type(holder).__call__, holder)
        yield from _reached_from(type(holder).__call__, holder)
        yield "call", type(holder).__call__
    yield from (("field", value) for value in _own_attributes(holder).values())


def has_invoke(value: Any) -> bool:
    """Tell whether `value` is run by `invoke`, as Runnables, tools and graphs are."""
    return hasattr(type(value), "invoke")


def captured(function: FunctionType) -> Iterator[Any]:
    """Yield the values of a function's closure, less any variable that is not yet assigned."""
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            yield cell.cell_contents


def names_in(code: CodeType) -> Iterator[str]:
    """Yield the names of globals and attributes in `code`, and in the functions that it defines."""
    return (name for each in _codes_in(code) for name in each.co_names)


def _attributes_named_in(method: Any, owner: Any) -> Iterator[Part]:
    names = set(names_in(method.__code__)) if hasattr(method, "__code__") else ()
    return (("attribute", value) for name, value in _own_attributes(owner).items() if name in names)


def _reached_from(method: Any, owner: Any) -> Iterator[Part]:
    kind = owner if isinstance(owner, type) else type(owner)
    attributes = _own_attributes(owner)
    waiting, seen = [method], set()
    while waiting:
        code = getattr(waiting.pop(), "__code__", None)
        for name in names_in(code) if isinstance(code, CodeType) else ():
            if name in seen:
                continue
            seen.add(name)
            member = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)
            if name in attributes:
                yield "reached", attributes[name]
            elif (function := _function_behind(member)) is not None:
                waiting += function, inspect.unwrap(function)
                yield "reached", function


def _function_behind(member: Any) -> FunctionType | None:
    """Return the function of a method, a static method, a class method or a property."""
    if isinstance(member, staticmethod | classmethod):
        member = member.__func__
    elif isinstance(member, property):
        member = member.fget
    return member if isinstance(member, FunctionType) else None


def _own_attributes(holder: Any) -> dict[str, Any]:
    slots = getattr(type(holder), "__slots__", ())
    in_slots = {name: _attribute(holder, name) for name in slots if not name.startswith("__")}
    in_dict = _attribute(holder, "__dict__")
    return {**in_slots, **in_dict} if isinstance(in_dict, Mapping) else in_slots


def _attribute(holder: Any, name: str) -> Any:
    """Return an attribute or None, whatever the object's `__getattr__` raises."""
    try:
        return getattr(holder, name, None)
    except Exception:
        return None


def _items(container: Any) -> Any:
    return container.values() if isinstance(container, dict) else container


def graphs_in(action: Any) -> Iterator[Any]:
    """Yield the compiled graphs that an action is, wraps, or refers to in its own code.

    The helpers that it calls are not searched.
    """
    return filter(is_graph, walk(action, _leads_to_graph))


def is_graph(value: Any) -> bool:
    """Tell whether `value` is a compiled graph, of lgkit or of LangGraph."""
    return hasattr(type(value), "get_subgraphs")


def _leads_to_graph(holder: Any, link: Link, part: Any) -> bool:
    if isinstance(holder, FunctionType):
        # Only the innermost function counts: the variables of a decorator are not the node's.
        return link == "wrapped" if hasattr(holder, "__wrapped__") else is_graph(part)
    if has_invoke(holder):
        return link in ("subgraph", "func", "afunc", "bound", "steps")
    if link in ("argument", "owner", "attribute"):
        return is_graph(part)
    return link == "function" or (link == "call" and isinstance(part, FunctionType))


# Functions that have been defined again

_MOST_ITEMS = 200
"""A longer list or dict is taken to be data, and is not searched for functions."""
_MOST_HELD = 5_000
"""Ends the search of a proxy that makes up a new object for each attribute."""


class Redefinition(NamedTuple):
    """A function that an action may run, and the newer definition that has taken its name.

    Attributes:
        old: The function.
        new: The newer function. For a nested one, the class or function that it is now part of.
        named: What the top-level name stands for now: `new` itself, or `new` in its decorators.
        changed: Whether the code or the defaults differ, or there is a new decorator.
    """

    old: Any
    new: Any
    named: Any
    changed: bool

    @property
    def name(self) -> str:
        return str(self.old.__code__.co_qualname).replace(".<locals>", "")

    @property
    def is_nested(self) -> bool:
        """Whether `old` is a method, or was made by another function."""
        return "." in self.name


def redefinitions(action: Any, others: Iterable[Any] = ()) -> list[Redefinition]:
    """Return the functions that `action` may run, however wrapped, that have been defined again.

    Args:
        action: A node's action or a router.
        others: The other actions of its graph. If the graph holds the newer function too, one name
            was used for two functions on purpose, and that is no redefinition.
    """
    functions = (item for item in within_reach(action) if isinstance(item, FunctionType))
    found = [each for function in functions if (each := _redefinition(function, action))]
    if not found:
        return found
    in_use = {id(item) for each in (action, *others) for item in held_by(each)}
    return [each for each in found if id(each.new) not in in_use]


def _redefinition(old: FunctionType, action: Any) -> Redefinition | None:
    # The code's own name, because `functools.wraps` gives a wrapper the name of what it wraps.
    name, is_nested, _ = old.__code__.co_qualname.partition(".")
    named = old.__globals__.get(name, old)
    # By custom, `_` names any number of unrelated functions.
    if named is old or name == "_" or not _is_code(named):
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
    decorated = not wrapper_kinds(named, new) <= wrapper_kinds(action, old)
    return Redefinition(old, new, named, decorated or _behaviour(new) != _behaviour(old))


def _nested_redefinition(old: FunctionType, named: Any) -> Redefinition | None:
    """Compare a method or an inner function with its namesake in the class or function `named`."""
    members = map(_function_behind, vars(named).values()) if isinstance(named, type) else [named]
    namesakes = [
        code
        for member in members
        for item in held_by(member)
        if isinstance(item, FunctionType)
        for code in _codes_in(item.__code__)
        if code.co_qualname == old.__code__.co_qualname
    ]
    if not namesakes or _instructions(old.__code__) in map(_instructions, namesakes):
        return None
    return Redefinition(old, named, named, changed=True)


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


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


def within_reach(action: Any) -> Iterator[Any]:
    """Yield all that `held_by` does, and what the user's own functions get at by global names."""
    return islice(walk(action, _may_run), _MOST_HELD)


def reaches(action: Any, function: FunctionType) -> bool:
    """Tell whether `function` is within the reach of `action`."""
    return any(item is function for item in within_reach(action))


def _may_run(holder: Any, link: Link, part: Any) -> bool:
    if link == "global":
        # A global object is opened as far as a captured one is.
        return is_from_cell(holder) and _keeps_code(holder, "closure", part)
    if link == "call":
        return isinstance(part, FunctionType) and is_from_cell(part)
    return link == "node" or _keeps_code(holder, link, part)


def held_by(action: Any) -> Iterator[Any]:
    """Yield an action, the functions that it keeps a reference to, and all that lies between.

    A function that is called by its global name is not among them. Python looks that name up at
    each call, so the newest definition runs anyway.
    """
    return islice(walk(action, _keeps_code), _MOST_HELD)


def holds(holder: Any, function: FunctionType) -> bool:
    """Tell whether `holder` is `function`, or keeps a reference to it."""
    return any(item is function for item in held_by(holder))


def wrapper_kinds(action: Any, function: FunctionType) -> Counter[str]:
    """Count the wrappers around `function` in `action`, by the name of their code or class."""
    return Counter(
        item.__code__.co_qualname if isinstance(item, FunctionType) else type(item).__qualname__
        for item in held_by(action)
        if item is not function and _is_code(item) and holds(item, function)
    )


def _keeps_code(holder: Any, link: Link, part: Any) -> bool:
    # The nodes of a subgraph are looked up when they run.
    if link in ("global", "call") or isinstance(part, type | ModuleType) or is_graph(holder):
        return False
    # The methods of lgkit's own agent read the names of its tools, and do not run them.
    if isinstance(holder, MethodType) and str(holder.__module__).startswith("lgkit.prebuilt."):
        return False
    # Of a plain method's object, only what the method uses counts, which has links of its own.
    if link == "owner":
        return has_invoke(part)
    if type(part) in _CONTAINERS:
        return len(part) <= _MOST_ITEMS and any(map(_is_or_lists_code, _items(part)))
    # Other objects are opened one level deep, since a client or a logger leads to thousands.
    is_near = link in ("closure", "default", "argument")
    return _is_code(part) or (is_near and type(part).__module__ != "builtins")


def _is_or_lists_code(item: Any) -> bool:
    return any(map(_is_code, item[:_MOST_ITEMS])) if type(item) is tuple else _is_code(item)


def _is_code(value: Any) -> bool:
    return callable(value) or has_invoke(value) or is_a(value, "lgkit._engine.actions", "Action")
