"""Record what a step asks of a store, and answer in its place if the debugger has a script.

LangChain reports no call of a store, and a stand-in would not be the user's object. So while any
step runs, the methods of both libraries' store classes are wrapped. Code outside a step goes
straight through. A user's own class is left alone, and is seen by the methods that it inherits.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import wraps
from typing import Any, Protocol
from uuid import UUID, uuid4

from lgkit.debugger._capture.nesting import Run
from lgkit.debugger._capture.output import SharedPatch
from lgkit.debugger._capture.record import Answer
from lgkit.debugger._capture.threads import current_run_id, current_step
from lgkit.debugger._changes.diff import copied

_LIBRARIES = ("lgkit", "langgraph")
_METHODS = ("get", "put", "search", "delete", "batch")
_ARGUMENTS = ("namespace", "key", "value", "query", "filter", "limit", "offset")
_Request = tuple[str, dict[str, Any]] | None
"""A method's name and its arguments, or None for an operation that is not recorded."""


class Step(Protocol):
    """What is asked of the step that a call is part of."""

    def enter(self, run_id: UUID, name: str, input: Any, told: dict[str, Any]) -> Run: ...
    def before_store(self, run: Run, arguments: Any) -> Answer | None: ...
    def leave(
        self, run_id: UUID, result: Any = None, error: BaseException | None = None
    ) -> None: ...


_is_within = ContextVar("lgkit_within_a_store", default=False)
"""One method of a store calls another, and only the first is recorded."""
_originals: dict[tuple[type, str], Any] = {}


def _request(name: str, given: dict[str, Any]) -> _Request:
    given = {"namespace": given.get("namespace_prefix"), **given}
    arguments = {key: given[key] for key in _ARGUMENTS if given.get(key) is not None}
    if "key" in arguments:
        arguments["key"] = str(arguments["key"])
    return "delete" if name == "put" and "value" not in arguments else name, arguments


def _operation(op: Any) -> _Request:
    name = type(op).__name__.removesuffix("Op").lower()
    return _request(name, op._asdict()) if name in _METHODS else None


def _plain(result: Any) -> Any:
    """Return an item's value, or for the items that a search found, their places too."""
    if not isinstance(result, list):
        return getattr(result, "value", None)
    names = ("namespace", "key", "value", "score")
    return [{n: part for n in names if (part := getattr(i, n, None)) is not None} for i in result]


def _items(answer: Answer, arguments: dict[str, Any], library: str) -> Any:
    """Return a recorded result as a store of that library gives it, or raise it."""
    if isinstance(result := answer.result, BaseException):
        raise result
    base, now = sys.modules[f"{library}.store.base"], datetime.now(UTC)
    times = {"created_at": now, "updated_at": now}
    if isinstance(result, list):
        return [base.SearchItem(**copied(item), **times) for item in result]
    place = {name: arguments.get(name) for name in ("namespace", "key")}
    return None if result is None else base.Item(**place, value=copied(result), **times)


@contextmanager
def _recorded(step: Step, requests: list[_Request], library: str) -> Iterator[dict[int, Any]]:
    """Give each request a span. Yield the results that are known, and the caller adds the rest."""
    told = {"parent_run_id": current_run_id()}
    runs = {place: uuid4() for place, request in enumerate(requests) if request}
    results: dict[int, Any] = {}
    token = _is_within.set(True)
    try:
        for place, run_id in runs.items():
            name, arguments = requests[place] or ("", {})
            if answer := step.before_store(step.enter(run_id, name, None, told), copied(arguments)):
                results[place] = _items(answer, arguments, library)
        yield results
    except BaseException as error:
        for run_id in runs.values():
            step.leave(run_id, error=error)
        raise
    finally:
        _is_within.reset(token)
    for place, run_id in runs.items():
        step.leave(run_id, _plain(results[place]))


def _wrapped(method: Callable[..., Any], name: str) -> Callable[..., Any]:
    library = method.__module__.partition(".")[0]

    def read(args: Any, kwargs: Any) -> tuple[Any, Any, list[_Request]]:
        try:
            bound = inspect.signature(method).bind(*args, **kwargs)
        except TypeError:  # The method will say so itself.
            return args, kwargs, [None]
        if name != "batch":
            return args, kwargs, [_request(name, bound.arguments)]
        store, ops = bound.args[0], list(bound.args[1])
        return (store, ops), {}, list(map(_operation, ops))

    def rest(args: Any, results: dict[int, Any]) -> Any:
        """Return the arguments for the requests that have no result yet."""
        if name != "batch" or not results:
            return args
        return args[0], [op for place, op in enumerate(args[1]) if place not in results]

    def completed(results: dict[int, Any], count: int, made: Any) -> Any:
        open = [place for place in range(count) if place not in results]
        results.update(zip(open, made if name == "batch" else [made], strict=False))
        return [results[place] for place in range(count)] if name == "batch" else results[0]

    @wraps(method)
    def plain(*args: Any, **kwargs: Any) -> Any:
        if _is_within.get() or (step := current_step()) is None:
            return method(*args, **kwargs)
        args, kwargs, requests = read(args, kwargs)
        with _recorded(step, requests, library) as results:
            is_known = len(results) == len(requests)
            made = () if is_known else method(*rest(args, results), **kwargs)
            return completed(results, len(requests), made)

    @wraps(method)
    async def awaited(*args: Any, **kwargs: Any) -> Any:
        if _is_within.get() or (step := current_step()) is None:
            return await method(*args, **kwargs)
        args, kwargs, requests = read(args, kwargs)
        with _recorded(step, requests, library) as results:
            is_known = len(results) == len(requests)
            made = () if is_known else await method(*rest(args, results), **kwargs)
            return completed(results, len(requests), made)

    return awaited if inspect.iscoroutinefunction(method) else plain


def _wrap() -> None:
    modules = (sys.modules.get(f"{library}.store.base") for library in _LIBRARIES)
    kinds = [kind for module in modules if (kind := getattr(module, "BaseStore", None))]
    for kind in kinds:
        if kind.__module__.partition(".")[0] not in _LIBRARIES:
            continue
        kinds += kind.__subclasses__()
        for name in _METHODS:
            for each in (name, f"a{name}"):
                method = vars(kind).get(each)
                is_abstract = getattr(method, "__isabstractmethod__", False)
                if method and not is_abstract and (kind, each) not in _originals:
                    _originals[kind, each] = method
                    setattr(kind, each, _wrapped(method, name))


def _unwrap() -> None:
    while _originals:
        (kind, name), method = _originals.popitem()
        setattr(kind, name, method)


recorded_stores = SharedPatch(_wrap, _unwrap)
