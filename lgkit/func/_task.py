"""The decorator `task`."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial, update_wrapper
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from lgkit._engine.actions import name_of
from lgkit._engine.functional import calls
from lgkit._engine.functional.calls import TaskFuture
from lgkit._engine.functional.function import Function
from lgkit._engine.policies import cache_namespace
from lgkit._engine.program import NodeSpec
from lgkit.graph import _validate
from lgkit.types import CachePolicy, RetryPolicy, TimeoutPolicy

if TYPE_CHECKING:
    from datetime import timedelta

_P = ParamSpec("_P")
_Result = TypeVar("_Result")


class TaskFunction(Generic[_P, _Result]):
    """A function with the decorator `task`. Calling it starts it, and returns a future.

    Attributes:
        func: The function itself, which can be called anywhere, as in a test.
        retry_policy: Its retry policies, as a tuple.
        cache_policy: Its `CachePolicy`, or None.
        timeout: Its `TimeoutPolicy`, or None.
    """

    def __init__(self, spec: NodeSpec) -> None:
        update_wrapper(self, spec.action, updated=())
        self.__name__ = spec.name
        self.func = spec.action
        self.retry_policy = spec.retry_policies
        self.cache_policy = spec.cache_policy
        self.timeout = spec.timeout
        self._function = Function(spec)
        if spec.timeout and not self._function.is_async:
            raise ValueError(
                f"Timeouts are only supported for async tasks, and {spec.name!r} is sync: a thread "
                "cannot be stopped safely. Define it with `async def`, or remove its timeout."
            )

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> TaskFuture[_Result]:
        return calls.call(self._function, (args, kwargs))  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"<task {self.__name__!r}>"

    def clear_cache(self, cache: Any) -> None:
        """Forget this task's cached results.

        Args:
            cache: The cache that the entrypoint or the graph was given.
        """
        cache.clear([cache_namespace(self.__name__, self.func)])

    async def aclear_cache(self, cache: Any) -> None:
        """The async form of `clear_cache`, with the same `cache`."""
        await cache.aclear([cache_namespace(self.__name__, self.func)])


@overload
def task(__func_or_none__: Callable[_P, Awaitable[_Result]]) -> TaskFunction[_P, _Result]: ...
@overload
def task(__func_or_none__: Callable[_P, _Result]) -> TaskFunction[_P, _Result]: ...
@overload
def task(
    __func_or_none__: Callable[..., Any] | None = None,
    *,
    name: str | None = None,
    retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
    cache_policy: CachePolicy | None = None,
    timeout: "float | timedelta | TimeoutPolicy | None" = None,
    **kwargs: Any,
) -> Any: ...
def task(
    __func_or_none__: Callable[..., Any] | None = None,
    *,
    name: str | None = None,
    retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
    cache_policy: CachePolicy | None = None,
    timeout: "float | timedelta | TimeoutPolicy | None" = None,
    **kwargs: Any,
) -> Any:
    """Make a function a task: work that runs in parallel, and is not repeated on resuming.

    Call it from an entrypoint, a graph's node or another task. The call returns a future at once:
    use its `.result()`, or `await` it. With a checkpointer, the result must be one that it can
    store. Parameters named `config`, `runtime`, `store`, `writer` and `previous` are filled in,
    unless the call gives them.

    Args:
        __func_or_none__: The function, sync or async. Without it, a decorator is returned.
        name: Its name in streams and traces. By default, the function's.
        retry_policy: A `RetryPolicy`, to run it again when it raises. Of a list of them, the first
            that covers the error applies. By default, the entrypoint's.
        cache_policy: A `CachePolicy`, to reuse its result for arguments that it has seen. Its
            `key_func` takes the same arguments as the task. It has an effect only if the entrypoint
            or graph has a cache. By default, the entrypoint's.
        timeout: The limit on one attempt: seconds, a `timedelta` or a `TimeoutPolicy`. Passing it
            raises `NodeTimeoutError`. Only an async task can have one.
        **kwargs: The deprecated name `retry`, for `retry_policy`. Any other keyword is ignored,
            with a warning.

    Example:
        @task
        def double(n):
            return 2 * n

        @entrypoint()
        def double_all(numbers):
            futures = [double(n) for n in numbers]
            return [future.result() for future in futures]
    """
    old = _validate.renamed(kwargs, retry="retry_policy")
    retries = _validate.retries(retry_policy or old.get("retry_policy"))
    limit = TimeoutPolicy.coerce(timeout)

    def decorate(function: Any) -> TaskFunction[Any, Any]:
        if not callable(function):
            raise TypeError(
                f"A task must be a function, not {type(function).__name__}. Give a name by "
                "keyword, as in @task(name=...), and call a Runnable from inside a function."
            )
        return TaskFunction(
            NodeSpec(
                name or function_name(function),
                function,
                retry_policies=retries,
                cache_policy=cache_policy,
                timeout=limit,
            )
        )

    return decorate if __func_or_none__ is None else decorate(__func_or_none__)


def function_name(function: Any) -> str:
    while isinstance(function, partial) and not hasattr(function, "__name__"):
        function = function.func
    return name_of(function)
