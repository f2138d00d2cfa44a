"""The questions that lgkit asks of a user's object.

In order: which notebook is this, what kind of value is this, what fields has a record, and what
does an action hold?

This module imports nothing of lgkit, and no library that the user has not imported. It changes no
object, and calls no action.

Words:
    A *record* is a value with named fields: a dataclass, a named tuple or a Pydantic model.
    An *action* is what a user gives as a node or a router: a function, a `partial`, a method, a
    callable object, a LangChain Runnable, a `ToolNode` or a compiled graph.
    A *part* is an object that another holds directly, and a *link* says how it is held.
"""

import dataclasses
import inspect
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, Literal, TypeAlias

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
    execution = shell.displayhook.exec_result if shell else None
    # Not the execution itself: it holds the cell's result, which a builder would then keep alive.
    return execution and execution.info


# Kinds of value


def is_a(value: Any, module: str, name: str) -> bool:
    """Like `isinstance`, for a class whose module may never have been imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_message(value: Any) -> bool:
    """Tell whether `value` is a LangChain message."""
    return is_a(value, "langchain_core.messages.base", "BaseMessage")


def is_message_text(cls: type) -> bool:
    """Tell whether `cls` is the subclass of `str` that a message's `.text` has. It adds no data."""
    return cls.__name__ == "TextAccessor" and cls.__module__.startswith("langchain_core.")


def is_chat_model(value: Any) -> bool:
    return is_a(value, "langchain_core.language_models.chat_models", "BaseChatModel")


def is_tool(value: Any) -> bool:
    return is_a(value, "langchain_core.tools.base", "BaseTool")


def is_users(code: FunctionType | ModuleType) -> bool:
    """Tell whether a function or module is the user's, and not Python's, lgkit's or installed."""
    scope = code.__globals__ if isinstance(code, FunctionType) else vars(code)
    package = str(scope.get("__name__")).partition(".")[0]
    if package == "__main__":
        return True
    folders = str(scope.get("__file__")).split(os.sep)
    is_installed = "site-packages" in folders or "dist-packages" in folders
    return not (is_installed or package == "lgkit" or package in sys.stdlib_module_names)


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
CONTAINERS = (list, tuple, dict)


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
    elif type(holder) in CONTAINERS:
        yield from (("item", item) for item in items_of(holder))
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
    tools = _attribute(holder, "tools_by_name") if is_code(holder) else None
    if isinstance(tools, Mapping) or has_invoke(holder):
        for link in _RUNNABLE_LINKS:
            if (part := _attribute(holder, link)) is not None:
                yield link, part
        if isinstance(steps := _attribute(holder, "steps"), Collection):
            yield from (("steps", step) for step in steps)
        if isinstance(tools, Mapping):
            yield from (("tool", tool) for tool in tools.values())
    if is_a(holder, "langgraph.graph.state", "CompiledStateGraph"):
        yield from (("node", action) for action in actions_in(holder))
    if callable(holder) and (wrapped := _attribute(holder, "__wrapped__")) is not None:
        yield "wrapped", wrapped
    if isinstance(holder, type | ModuleType):
        return
    if callable(holder):
        yield from _attributes_named_in(type(holder).__call__, holder)
        yield from _reached_from(type(holder).__call__, holder)
        yield "call", type(holder).__call__
    yield from (("field", value) for value in own_attributes(holder).values())


def has_invoke(value: Any) -> bool:
    """Tell whether `value` is run by `invoke`, as Runnables, tools and graphs are."""
    return hasattr(type(value), "invoke")


def is_code(value: Any) -> bool:
    return callable(value) or has_invoke(value) or is_a(value, "lgkit._engine.actions", "Action")


def captured(function: FunctionType) -> Iterator[Any]:
    """Yield the values of a function's closure, less any variable that is not yet assigned."""
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            yield cell.cell_contents


def module_attributes(function: FunctionType) -> Iterator[tuple[ModuleType, str, Any]]:
    """Yield the module, name and value for each `module.name` of the user's in a function."""
    if not is_users(function):
        return
    names = dict.fromkeys(names_in(function.__code__))
    waiting = [*captured(function), *map(function.__globals__.get, names)]
    seen: list[ModuleType] = []
    for module in waiting:
        if isinstance(module, ModuleType) and module not in seen and is_users(module):
            seen.append(module)
            for name in filter(vars(module).__contains__, names):
                if isinstance(value := vars(module)[name], ModuleType):
                    waiting.append(value)
                else:
                    yield module, name, value


def names_in(code: CodeType) -> Iterator[str]:
    """Yield the names of globals and attributes in `code`, and in the functions that it defines."""
    return (name for each in codes_in(code) for name in each.co_names)


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def _attributes_named_in(method: Any, owner: Any) -> Iterator[Part]:
    names = set(names_in(method.__code__)) if hasattr(method, "__code__") else ()
    return (("attribute", value) for name, value in own_attributes(owner).items() if name in names)


def _reached_from(method: Any, owner: Any) -> Iterator[Part]:
    kind = owner if isinstance(owner, type) else type(owner)
    attributes = own_attributes(owner)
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
            elif (function := function_behind(member)) is not None:
                waiting += function, inspect.unwrap(function)
                yield "reached", function


def function_behind(member: Any) -> FunctionType | None:
    """Return the function of a method, a static method, a class method or a property."""
    if isinstance(member, staticmethod | classmethod):
        member = member.__func__
    elif isinstance(member, property):
        member = member.fget
    return member if isinstance(member, FunctionType) else None


def own_attributes(holder: Any) -> dict[str, Any]:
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


def items_of(container: Any) -> Any:
    return container.values() if isinstance(container, dict) else container


def graphs_in(action: Any) -> Iterator[Any]:
    """Yield the compiled graphs that an action is, wraps, or refers to in its own code.

    The helpers that it calls are not searched.
    """
    return filter(is_graph, walk(action, _leads_to_graph))


def is_graph(value: Any) -> bool:
    """Tell whether `value` is a compiled graph, of lgkit or of LangGraph."""
    return hasattr(type(value), "get_subgraphs")


def actions_in(graph: Any) -> Iterator[Any]:
    """Yield the nodes' actions and the routers of a compiled graph of either runtime."""
    if blueprint := getattr(graph, "_blueprint", None):
        yield from (each.action for each in (*blueprint.nodes.values(), *blueprint.routers))
    elif builder := getattr(graph, "builder", None):
        yield from (spec.runnable for spec in builder.nodes.values())
        yield from (each.path for routers in builder.branches.values() for each in routers.values())
    else:
        yield from (node.bound for node in getattr(graph, "nodes", {}).values())


def _leads_to_graph(holder: Any, link: Link, part: Any) -> bool:
    if isinstance(holder, FunctionType):
        # Only the innermost function counts: the variables of a decorator are not the node's.
        return link == "wrapped" if hasattr(holder, "__wrapped__") else is_graph(part)
    if has_invoke(holder):
        return link in ("subgraph", "func", "afunc", "bound", "steps")
    if link in ("argument", "owner", "attribute"):
        return is_graph(part)
    return link == "function" or (link == "call" and isinstance(part, FunctionType))
