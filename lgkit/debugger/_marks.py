"""Tell whether a node still has the prompts and models with which it made a recorded step.

The fixed recipe for fingerprints leaves those out, so they have a record of their own. A *mark* is
a short hash of one thing that a node can reach, through any tool, middleware or subgraph:

- a chat model, with its name, server and sampling settings, or its script;
- what a model is bound to, and the names and descriptions of an agent's tools;
- a system message, or text in a variable or field whose name says that it is a prompt;
- a constant or function of one of the user's modules, as in `prompts.SYSTEM`.

Marks are of values, so an equal model that is made again has the same one, in any process. A run
must not change them. So what the code itself assigns to has none, and a module's constants count
as they were when first seen since it was loaded. Marks are stored, so the recipe may gain new marks
but must not change those that it makes.
"""

import dis
import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from lgkit._introspect import (
    CONTAINERS,
    actions_in,
    codes_in,
    fields,
    function_behind,
    is_a,
    is_chat_model,
    is_code,
    is_graph,
    is_message,
    is_tool,
    is_users,
    items_of,
    module_attributes,
    own_attributes,
    parts_of,
)
from lgkit._redefinitions import MOST_HELD, is_only_described, lists_code
from lgkit.debugger._changes.diff import SCALARS
from lgkit.debugger._fingerprints import own_fingerprint

_PROMPT_NAME = re.compile("prompt|system_message|instruction|template", re.IGNORECASE)
_DEEPEST = 12
_as_loaded: WeakKeyDictionary[ModuleType, tuple[object, dict[str, object]]] = WeakKeyDictionary()


def marks_of(actions: list[Any]) -> list[str]:
    """Return the marks of all that these actions can reach."""
    found: list[object] = [_model(each) for each in actions if is_chat_model(each)]
    for holder in reachable(actions):
        found += () if is_chat_model(holder) else _facts(holder)
    return sorted(blake2b(ascii(fact).encode(), digest_size=3).hexdigest() for fact in found)


def models_in(graph: Any) -> list[Any]:
    """Return the chat models that a graph can reach."""
    return list(filter(is_chat_model, reachable([graph])))


def model_mark(model: Any) -> str:
    """Return a hash by which to know a chat model again in another process."""
    return blake2b(ascii(_model(model)).encode(), digest_size=6).hexdigest()


def reachable(actions: list[Any]) -> Iterator[Any]:
    """Yield the actions, and each function, tool, model and subgraph that they lead to."""
    waiting = list(actions)
    seen: dict[int, Any] = {}  # It keeps each object alive, so that no other can take its id.
    while waiting and len(seen) < MOST_HELD:
        holder = waiting.pop()
        if is_chat_model(holder):
            yield holder
        elif id(holder) not in seen:
            seen[id(holder)] = holder
            yield holder
            waiting += _parts(holder)


def _parts(holder: Any) -> Iterator[Any]:
    """Yield what may lead from `holder` to a prompt or a model."""
    if is_graph(holder):
        yield from actions_in(holder)
        return
    is_named = isinstance(holder, FunctionType) or not (
        type(holder) in CONTAINERS or _is_bound(holder)
    )
    parts = _variables(holder).values() if is_named else (part for _, part in parts_of(holder))
    # An object that is not code is opened only if code holds it, since a client leads to thousands.
    opens = isinstance(holder, FunctionType) or _is_bound(holder)
    for part in parts:
        if isinstance(part, type | ModuleType) or is_only_described(holder, part):
            continue
        if type(part) in CONTAINERS:
            if lists_code(part) or _lists_templates(part):
                yield part
        elif is_code(part) or _is_template(part) or (opens and type(part).__module__ != "builtins"):
            yield part
    if isinstance(holder, FunctionType):
        yield from (
            value for _, _, value in module_attributes(holder) if _is_instance_of_code(value)
        )
    elif callable(holder) and isinstance(call := type(holder).__call__, FunctionType):
        yield call


def _is_instance_of_code(value: Any) -> bool:
    return is_code(value) and not isinstance(value, type)


def _is_bound(value: Any) -> bool:
    return inspect.ismethod(value) or is_a(value, "functools", "partial")


def _is_template(value: Any) -> bool:
    return is_a(value, "langchain_core.prompts.message", "BaseMessagePromptTemplate")


def _lists_templates(container: Any) -> bool:
    return isinstance(container, list) and any(map(_is_template, container[:10]))


def _variables(holder: Any) -> dict[str, Any]:
    """Return by name what a function or an object holds, less what its own code assigns to."""
    if not isinstance(holder, FunctionType):
        kind: type = type(holder)
        found, assigned = own_attributes(holder), _assigned_by_methods(kind)
    else:
        code = holder.__code__
        found, assigned = dict(holder.__kwdefaults__ or {}), _assigned_in(code)
        parameters = code.co_varnames[: code.co_argcount]
        found.update(zip(reversed(parameters), reversed(holder.__defaults__ or ()), strict=False))
        for name, cell in zip(code.co_freevars, holder.__closure__ or (), strict=True):
            with suppress(ValueError):
                found[name] = cell.cell_contents
        if is_users(holder):
            # Any cell may set a global string, so that is a setting and has no mark.
            named = ((name, holder.__globals__.get(name)) for name in _globals_in(code))
            found.update((name, value) for name, value in named if type(value) not in SCALARS)
    return {name: value for name, value in found.items() if name not in assigned}


def _facts(holder: Any) -> Iterator[object]:
    """Yield the plain data for each mark that `holder` has directly."""
    if is_graph(holder):
        return
    if type(holder) in CONTAINERS or _is_bound(holder):
        held = [part for _, part in parts_of(holder)]
        yield from (_model(part) for part in held if is_chat_model(part))
        yield from (part.content for part in held if _is_system_message(part))
        variables = getattr(holder, "keywords", {})
    else:
        variables = _variables(holder)
    prompts = [
        (name, _plain(value))
        for name, value in sorted(variables.items(), key=lambda item: str(item[0]))
        if _is_system_message(value)
        or (isinstance(value, str | None) and _PROMPT_NAME.search(str(name)))
    ]
    if prompts:
        yield prompts
    for name, value in variables.items():
        if is_chat_model(value):
            # With the prompts, which tell one agent's model from the same model in another.
            yield name, prompts, _model(value)
        elif isinstance(value, list) and is_only_described(holder, value):
            yield [(tool.name, tool.description) for tool in value if is_tool(tool)]
    if is_a(holder, "langchain_core.runnables.base", "RunnableBindingBase"):
        yield _plain(holder.kwargs)
    if isinstance(holder, FunctionType):
        for module, name, value in module_attributes(holder):
            yield _model(value) if is_chat_model(value) else _as_first_seen(module, name, value)


def _is_system_message(value: Any) -> bool:
    return is_message(value) and value.type == "system"


def _model(model: Any) -> object:
    from lgkit.models._identity import identity, settings

    return identity(model), _plain(settings(model))


def _as_first_seen(module: ModuleType, name: str, value: Any) -> object:
    # Reloading a module gives it a new spec.
    known = _as_loaded.get(module)
    if known is None or known[0] is not module.__spec__:
        known = _as_loaded[module] = module.__spec__, {}
    if name not in known[1]:
        known[1][name] = name, _plain(value) if _is_constant(value) else None
    return known[1][name]


def _is_constant(value: Any) -> bool:
    """Tell a constant from what a program may fill as it runs. Lists and dicts of text count."""
    if type(value) in (list, dict):
        return all(isinstance(item, str) for item in items_of(value))
    return type(value) in (*SCALARS, tuple, FunctionType) or is_message(value)


def _plain(value: Any, depth: int = 0) -> object:
    """Return a value as data that reads the same in every process, with None for what cannot."""
    if type(value) in SCALARS:
        return hex(value) if type(value) is int else value
    if isinstance(value, FunctionType):
        return own_fingerprint(value) if is_users(value) else None
    if isinstance(value, re.Pattern):
        return value.pattern
    if is_message(value):
        return value.content
    if depth > _DEEPEST or is_code(value):
        return None
    if (named := fields(value)) is not None:
        return [(_plain(key, depth + 1), _plain(item, depth + 1)) for key, item in named.items()]
    return [_plain(item, depth + 1) for item in value] if type(value) in CONTAINERS else None


@lru_cache(4096)
def _globals_in(code: CodeType) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_arguments_of(code, ("LOAD_GLOBAL",))))


@lru_cache(4096)
def _assigned_in(code: CodeType) -> frozenset[str]:
    return frozenset(_arguments_of(code, ("STORE_GLOBAL", "STORE_DEREF")))


@lru_cache(1024)
def _assigned_by_methods(kind: type) -> frozenset[str]:
    """Return the attributes that the user's methods of a class set, once an object is made."""
    return frozenset(
        attribute
        for base in kind.__mro__
        for name, member in vars(base).items()
        if name not in ("__init__", "__post_init__")
        and (method := function_behind(member))
        and is_users(method)
        for attribute in _arguments_of(method.__code__, ("STORE_ATTR",))
    )


def _arguments_of(code: CodeType, operations: tuple[str, ...]) -> Iterator[str]:
    steps = (step for each in codes_in(code) for step in dis.get_instructions(each))
    return (step.argval for step in steps if step.opname in operations)
