"""One way to call whatever a user gives as a node or a router.

That may be a function, a coroutine function, a callable object, a Runnable or a compiled graph. An
`Action` looks at it once, when the graph is compiled, so that a superstep does not have to.
"""

import inspect
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, get_type_hints

from lgkit._introspect import is_graph

_INJECTED = {
    "config": "RunnableConfig",
    "store": "Store",
    "writer": "Writer|Callable",
    "runtime": "",
    "error": "",
}
"""Parameter names, and a word that an annotation on each must contain."""


class Action:
    """How to call a node or a router.

    Attributes:
        source: What the user gave.
        name: What to call it in messages.
        plain: Its form as a plain function, if it has one.
        coroutine: Its form as a coroutine function, if it has one.
        injected: The parameters after the state that the engine fills in, such as `config`.
        is_simple: Whether it is a plain function of the state alone.
    """

    __slots__ = ("coroutine", "injected", "is_simple", "name", "plain", "source")

    def __init__(self, source: Any, *, takes_error: bool = False, is_node: bool = False) -> None:
        self.source = source
        self.name = name_of(source)
        self.plain: Callable[..., Any] | None
        self.coroutine: Callable[..., Any] | None
        self.injected: tuple[str, ...]
        if is_runnable(source):
            only_async = hasattr(source, "afunc") and not hasattr(source, "func")
            self.plain = None if only_async else source.invoke
            streams = is_node and hasattr(source, "astream") and not is_graph(source)
            self.coroutine = partial(_await_node, source) if streams else source.ainvoke
            self.injected = ("config",)
        else:
            self.plain, self.coroutine = (None, source) if _is_async(source) else (source, None)
            self.injected = _injected(source, takes_error)
        self.is_simple = self.plain is not None and not self.injected


def _await_node(runnable: Any, state: Any, config: Any) -> Any:
    """Return the coroutine for a Runnable as a node. It streams if someone reads the pieces."""
    if getattr(config.get("callbacks"), "handlers", None):
        from lgkit._engine.pieces import joined_pieces, wants_pieces

        if wants_pieces(runnable, config["callbacks"].handlers):
            return joined_pieces(runnable, state, config)
    return runnable.ainvoke(state, config=config)


def as_action(given: Any, role: str) -> Any:
    """Check what was given as `role`, and turn the other Runnable-likes into Runnables."""
    is_generator = inspect.isgeneratorfunction(given) or inspect.isasyncgenfunction(given)
    is_map = isinstance(given, dict) and all(
        callable(part) or is_runnable(part) or isinstance(part, dict) for part in given.values()
    )
    if is_map or is_generator:
        from langchain_core.runnables import RunnableLambda, RunnableParallel

        return RunnableLambda(given) if is_generator else RunnableParallel(given)
    if is_runnable(given) or callable(given):
        return given
    remedy = "Pass the function itself, without calling it."
    if hasattr(given, "compile"):
        remedy = "Call .compile() on a subgraph before adding it."
    raise TypeError(
        f"{role} must be a function, a Runnable or a compiled graph, "
        f"not {type(given).__name__}. {remedy}"
    )


def is_runnable(source: Any) -> bool:
    kind = type(source)
    if not (hasattr(kind, "invoke") and hasattr(kind, "ainvoke")):
        return False
    # A user's own class may have these methods beside the `__call__` that makes it a node.
    return hasattr(kind, "with_config") or not callable(source)


def name_of(source: Any) -> str:
    if is_runnable(source) and hasattr(source, "get_name"):
        return str(source.get_name())
    return getattr(source, "__name__", None) or type(source).__name__


def _is_async(source: Any) -> bool:
    while isinstance(source, partial):
        source = source.func
    return inspect.iscoroutinefunction(source) or inspect.iscoroutinefunction(type(source).__call__)


def _parameters(source: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(source).parameters.values())
    except (TypeError, ValueError):
        return []


def _injected(source: Any, takes_error: bool) -> tuple[str, ...]:
    names = []
    for parameter in _parameters(source)[1:]:
        name, annotation = parameter.name, parameter.annotation
        if name not in _INJECTED or (name == "error" and not takes_error):
            continue
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            continue
        words = _INJECTED[name].split("|")
        if annotation is parameter.empty or any(word in str(annotation) for word in words):
            if name != "store" or parameter.default in (parameter.empty, None):
                names.append(name)
        elif name == "config":
            warn(
                f"The 'config' parameter of {name_of(source)} is annotated as {annotation}, so it "
                "is not filled in. Annotate it as RunnableConfig, or not at all."
            )
    return tuple(names)


def annotations_of(source: Any) -> tuple[Any, Any]:
    """Return the annotations of the first parameter and of the result, where they resolve."""
    if is_runnable(source):
        source = getattr(source, "func", None) or getattr(source, "afunc", None)
    elif not inspect.isroutine(source) and not isinstance(source, partial):
        source = source.__call__
    if not inspect.isroutine(source) or not getattr(source, "__annotations__", None):
        return None, None
    first = next(iter(_parameters(source)), None)
    return _hint(source, first.name) if first else None, _hint(source, "return")


def _hint(function: Any, name: str) -> Any:
    def alone() -> None:
        """Carries one annotation, so that another which does not resolve cannot spoil it."""

    alone.__annotations__ = {name: function.__annotations__.get(name, Any)}
    with suppress(NameError, TypeError, AttributeError, SyntaxError):
        hint = get_type_hints(alone, getattr(inspect.unwrap(function), "__globals__", {}))[name]
        return None if hint is Any else hint
    return None


def warn(message: str) -> None:
    """Warn at the nearest line of the user's own code."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "lgkit":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
