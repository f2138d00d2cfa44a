"""The decorator `entrypoint`, and the compiled graph that it makes."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_args, get_origin

from lgkit._engine.actions import annotations_of
from lgkit._engine.drivers.requests import Flow
from lgkit._engine.functional.entrypoint import EntrypointProgram, Final
from lgkit._engine.program import Node, NodeSpec
from lgkit.constants import END, START
from lgkit.errors import InvalidUpdateError
from lgkit.func._task import function_name
from lgkit.graph import _validate
from lgkit.graph._compiled import CompiledStateGraph
from lgkit.types import CachePolicy, RetryPolicy, StateUpdate, TimeoutPolicy

if TYPE_CHECKING:
    from datetime import timedelta

_ContextT = TypeVar("_ContextT")


class Entrypoint(CompiledStateGraph):
    """A function that runs as a graph of one node. Its state is the value that it last returned."""

    @property
    def nodes(self) -> Mapping[str, Node]:
        return {name: node for name, node in self._program.nodes.items() if name != START}

    @property
    def output_channels(self) -> str:
        return END

    @property
    def stream_channels(self) -> str:
        return END

    @property
    def stream_channels_list(self) -> list[str]:
        return [END]

    def _edit(
        self,
        config: Mapping[str, Any],
        supersteps: Sequence[Sequence[StateUpdate]],
        *,
        asynchronous: bool,
    ) -> Flow[dict[str, Any]]:
        in_a_subgraph = (config.get("configurable") or {}).get("checkpoint_ns")
        actors = {StateUpdate(*update).as_node for step in supersteps for update in step}
        if not in_a_subgraph and (refused := actors & {START, "__input__"}):
            raise InvalidUpdateError(
                f"An entrypoint cannot be updated as {refused.pop()!r}. To give it a new input, "
                "invoke it. To set its result and its `previous`, leave out as_node."
            )
        return super()._edit(config, supersteps, asynchronous=asynchronous)


class entrypoint(Generic[_ContextT]):
    """Make a function a workflow, with `invoke`, `stream`, `get_state` and a graph's other methods.

    The function, sync or async, takes the input as its first parameter. After that it may have
    parameters named `previous`, `config`, `runtime`, `store` and `writer`, which are filled in.
    `previous` is what it last returned on this thread, or None. Return
    `entrypoint.final(value=..., save=...)` to keep something else for the next run.

    After a question or a failure, the function runs again from its first line, and each `task` that
    had finished gives its stored result. So put side effects, and whatever may vary, in tasks.

    Args:
        checkpointer: A saver, such as `InMemorySaver()`, which `previous`, `interrupt` and resuming
            need. Each call then needs a config such as `{"configurable": {"thread_id": "1"}}`.
            Inside another entrypoint or a graph, None uses the saver of that.
        store: Memory that all threads share, such as `InMemoryStore()`.
        cache: Where results are kept under a `cache_policy`, such as `InMemoryCache()`.
        context_schema: The class of the `context=` that a run is given, as `runtime.context`.
        cache_policy: A `CachePolicy`, to reuse the function's result for an input that it has seen.
            It also applies to each task that has none.
        retry_policy: A `RetryPolicy` or a list of them, to run the function and its tasks again
            when it raises. It also applies to each task that has none.
        timeout: The limit on one attempt: seconds, a `timedelta` or a `TimeoutPolicy`. Passing it
            raises `NodeTimeoutError`. Only an async function can have one.
        **kwargs: The deprecated names `retry` and `config_schema`, for `retry_policy` and
            `context_schema`. Any other keyword is ignored, with a warning.

    Example:
        @entrypoint(checkpointer=InMemorySaver())
        def total(n, previous=None):
            return n + (previous or 0)

        config = {"configurable": {"thread_id": "1"}}
        total.invoke(1, config)  # 1
        total.invoke(2, config)  # 3
    """

    final = Final

    def __init__(
        self,
        checkpointer: Any = None,
        store: Any = None,
        cache: Any = None,
        context_schema: type[_ContextT] | None = None,
        cache_policy: CachePolicy | None = None,
        retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
        timeout: "float | timedelta | TimeoutPolicy | None" = None,
        **kwargs: Any,
    ) -> None:
        if inspect.isroutine(checkpointer):
            raise TypeError(
                f"Write @entrypoint() above {function_name(checkpointer)}, with the parentheses."
            )
        old = _validate.renamed(kwargs, retry="retry_policy", config_schema="context_schema")
        self.checkpointer = checkpointer
        self.store = store
        self.cache = cache
        self.context_schema = context_schema or old.get("context_schema")
        self.cache_policy = cache_policy
        self.retry_policy = retry_policy or old.get("retry_policy")
        self.timeout = TimeoutPolicy.coerce(timeout)

    def __call__(self, func: Callable[..., Any]) -> Entrypoint:
        """Return the workflow.

        Args:
            func: The function that it runs.
        """
        name = function_name(func)
        if inspect.isgeneratorfunction(func) or inspect.isasyncgenfunction(func):
            raise NotImplementedError(
                f"Generators are not supported in the functional API, and {name!r} is one. "
                'Return one result, and pass the rest to a `writer`, for stream_mode="custom".'
            )
        if not inspect.signature(func).parameters:
            raise ValueError(
                f"Entrypoint function must have at least one parameter, and {name!r} has none. "
                "Add one for the input."
            )
        _validate.check_name(name)
        spec = NodeSpec(
            name,
            func,
            retry_policies=_validate.retries(self.retry_policy),
            cache_policy=self.cache_policy,
            timeout=self.timeout,
        )
        _validate.check_timeout(spec)
        takes, returns = annotations_of(func)
        if Final in (returns, get_origin(returns)):
            returns = next(iter(get_args(returns)), None)
        return Entrypoint(
            None,  # type: ignore[arg-type]
            EntrypointProgram(spec, takes or Any, returns or Any, self.context_schema),
            checkpointer=self.checkpointer,
            cache=self.cache,
            store=self.store,
            executor=None,
            interrupt_before_nodes=[],
            interrupt_after_nodes=[],
            debug=False,
            name="LangGraph",
            config={},
        )
