"""What changes when code is written cell by cell, and cells are run again."""

import inspect
import sys
from typing import Any

from lgkit._engine.actions import warn
from lgkit._engine.program import Program


def _shell() -> Any:
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return get_ipython() if get_ipython else None


def current_cell() -> object | None:
    """Return an object that stands for this one run of a cell, or None in a script."""
    shell = _shell()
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


def warn_of_old_code(program: Program) -> None:
    if _shell() is None:
        return
    blueprint = program.blueprint
    actions = [(f"Node {name!r}", spec.action) for name, spec in blueprint.nodes.items()]
    actions += [(f"The router after {spec.source!r}", spec.action) for spec in blueprint.routers]
    for role, action in actions:
        now = latest(action)
        if now is action or now in program.redefined or any(now is a for _, a in actions):
            continue
        program.redefined.append(now)
        warn(
            f"{role} still runs the old {action.__name__}(), which was redefined after the graph "
            "was built. Run the cells that add it and compile the graph again."
        )
