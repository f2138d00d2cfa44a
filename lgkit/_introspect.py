"""What changes when code is written cell by cell, and cells are run again."""

import dataclasses
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, SimpleNamespace
from typing import Any


def ipython_shell() -> Any:
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return get_ipython() if get_ipython else None


def current_cell() -> object | None:
    """Return an object that stands for this one run of a cell, or None in a script."""
    shell = ipython_shell()
    return shell.displayhook.exec_result if shell else None


def latest(action: Any) -> Any:
    """Return the function that now has a top-level function's name, if its code differs."""
    original = inspect.unwrap(action) if inspect.isfunction(action) else None
    if not inspect.isfunction(original) or not original.__qualname__.isidentifier():
        return action
    now = original.__globals__.get(original.__name__)
    if not inspect.isfunction(now) or (inner := inspect.unwrap(now)) is original:
        return action
    same_name = getattr(inner, "__qualname__", None) == original.__qualname__
    return now if same_name and _essence(inner) != _essence(original) else action


def _essence(function: Any) -> Any:
    def of(code: Any) -> Any:
        consts = [of(c) if inspect.iscode(c) else (type(c), c) for c in code.co_consts]
        return code.co_code, consts, code.co_names, code.co_varnames, code.co_flags

    return of(function.__code__), repr((function.__defaults__, function.__kwdefaults__))


def kernel_shell() -> Any:
    """Return IPython's shell if this is a notebook's kernel, and None in a terminal or script."""
    shell = ipython_shell()
    return shell if hasattr(shell, "kernel") else None


def is_a(value: Any, module: str, name: str) -> bool:
    """Like `isinstance`, for a class whose module may never have been imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_message(value: Any) -> bool:
    return is_a(value, "langchain_core.messages.base", "BaseMessage")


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


def is_model(declared: Any) -> bool:
    return (
        isinstance(declared, type)
        and hasattr(declared, "__pydantic_validator__")
        and (hasattr(declared, "model_fields"))
    )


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
    """Stands in `defaults` for every field whose default is None."""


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


def referred_to(action: Any) -> list[Any]:
    if isinstance(action, partial):
        return [*action.args, *action.keywords.values(), *referred_to(action.func)]
    if inspect.ismethod(action):
        owner = action.__self__
        names = _names_in(getattr(action.__func__, "__code__", None))
        held = [value for name, value in getattr(owner, "__dict__", {}).items() if name in names]
        return [owner, *held, *referred_to(action.__func__)]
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
        return [found for part in parts for found in (part, *referred_to(part))]
    if callable(action) and inspect.ismethod(action.__call__):
        return referred_to(action.__call__)
    return []


def _names_in(code: CodeType | None) -> list[str]:
    if code is None:
        return []
    inner = (_names_in(const) for const in code.co_consts if isinstance(const, CodeType))
    return [*code.co_names, *(name for names in inner for name in names)]
