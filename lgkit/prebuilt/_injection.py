"""The arguments that a tool gets from the graph, and never from the model.

Such an argument is *injected*. Its annotation marks it: `InjectedState`, `InjectedStore` or
`ToolRuntime`. The model is not told of it, and any value that the model gives for it is dropped.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from inspect import Parameter, signature
from typing import Annotated, Any, Generic, get_args, get_origin, get_type_hints

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg
from langchain_core.tools.base import _DirectlyInjectedToolArg, get_all_basemodel_annotations
from pydantic import ValidationError
from pydantic_core import core_schema
from typing_extensions import TypeVar

from lgkit._engine.task import current_scope
from lgkit._langgraph import pair_with_twins
from lgkit._text import suggest
from lgkit.prebuilt._state import values_of
from lgkit.runtime import ExecutionInfo

_ContextT = TypeVar("_ContextT", default=None)
_StateT = TypeVar("_StateT", default=dict[str, Any])


class InjectedState(InjectedToolArg):
    """Marks a tool's parameter as one that gets the graph's state. The model does not see it.

    Args:
        field: The one state key to pass. By default, the whole state.

    Example:
        def count(state: Annotated[dict, InjectedState]) -> int: ...
        def greet(user: Annotated[str, InjectedState("user")]) -> str: ...
    """

    def __init__(self, field: str | None = None) -> None:
        self.field = field


class InjectedStore(InjectedToolArg):
    """Marks a tool's parameter as one that gets the graph's store. The model does not see it.

    The graph must be compiled with `store=...`.

    Example:
        def remember(fact: str, store: Annotated[BaseStore, InjectedStore]) -> str: ...
    """


@dataclass
class ToolRuntime(_DirectlyInjectedToolArg, Generic[_ContextT, _StateT]):
    """What a tool is given in a parameter annotated with this class. The model does not see it.

    Attributes:
        state: The graph's state.
        context: What the caller passed as `invoke(..., context=...)`, or None.
        config: The run's config. Its `thread_id` is under "configurable".
        stream_writer: A function that sends a value to `stream_mode="custom"`.
        tool_call_id: The id of this call, which a `ToolMessage` that answers it needs.
        store: The store that the graph was compiled with, or None.
        tools: All the tools of the `ToolNode`.
        execution_info: The ids of the thread, checkpoint and task, and the attempt's number.
        server_info: Always None. It belongs to LangGraph's server.

    Example:
        def list_orders(limit: int, runtime: ToolRuntime) -> list:
            return runtime.state["orders"][:limit]
    """

    state: _StateT
    context: _ContextT
    config: RunnableConfig
    stream_writer: Callable[[Any], None]
    tool_call_id: str | None
    store: Any
    tools: list[BaseTool] = field(default_factory=list)
    execution_info: ExecutionInfo | None = None
    server_info: Any = None

    def emit_output_delta(self, delta: Any) -> None:
        """Send a piece of the tool's output to `stream_mode="tools"`, while the tool still runs.

        Args:
            delta: Any value. It arrives in a "tool-output-delta" event, with this call's id.
        """
        event = {"event": "tool-output-delta", "tool_call_id": self.tool_call_id, "delta": delta}
        if scope := current_scope():
            scope.task.write_to_stream("tools", event)
        elif in_langgraph := getattr(super(), "emit_output_delta", None):
            in_langgraph(delta)

    def __class_getitem__(cls, parameters: Any) -> type:
        """The types are for checkers. Given an alias, Pydantic would skip the method below."""
        return cls

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        # LangChain validates and dumps a tool's arguments; this one must arrive as it is.
        leave = core_schema.plain_serializer_function_ser_schema(lambda _: None)
        return core_schema.any_schema(serialization=leave)


pair_with_twins("markers", InjectedState, InjectedStore, ToolRuntime)


class Injections:
    """One tool's injected parameters."""

    def __init__(self, tool: BaseTool) -> None:
        self._tool_name = tool.name
        function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
        hints: dict[str, Any] = {}
        if not isinstance(tool.args_schema, dict):
            hints.update(get_all_basemodel_annotations(tool.get_input_schema()))
        with suppress(NameError, TypeError):  # Then the schema's annotations have to do.
            hints.update(get_type_hints(function, include_extras=True))
        hints.pop("return", None)
        parameters = signature(function).parameters
        self._optional = {
            name for name, p in parameters.items() if p.default is not Parameter.empty
        }
        self._markers = {name: found for name, hint in hints.items() if (found := _marker(hint))}
        if "runtime" in parameters and hints.get("runtime", Any) is Any:
            self._markers["runtime"] = ToolRuntime

    def __contains__(self, name: object) -> bool:
        return name in self._markers

    def arguments(
        self, from_model: dict[str, Any], runtime: ToolRuntime[Any, Any], messages_key: str
    ) -> dict[str, Any]:
        """Return the model's arguments, less any that it may not set, plus the injected ones."""
        arguments = {name: value for name, value in from_model.items() if name not in self}
        for name, marker in self._markers.items():
            if _is(marker, "ToolRuntime"):
                arguments[name] = runtime if marker is ToolRuntime else marker(**vars(runtime))
            elif _is(marker, "InjectedStore"):
                arguments[name] = self._store(name, runtime)
            elif _is(marker, "InjectedState"):
                arguments |= self._state(
                    name, getattr(marker, "field", None), runtime.state, messages_key
                )
        return arguments

    def misfit(self, error: ValidationError) -> ValueError:
        """Return the error for an injected value that does not fit its annotation.

        It is for the programmer, since the model can do nothing about it.
        """
        faults = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        return ValueError(
            f"What the graph gives the tool {self._tool_name!r} does not fit its annotation "
            f"({faults}). Correct the value or the annotation; a key that may be unset needs "
            "NotRequired in the state's class."
        )

    def _store(self, name: str, runtime: ToolRuntime[Any, Any]) -> Any:
        if runtime.store is None:
            raise ValueError(
                f"Tool {self._tool_name!r} needs a store for its parameter {name!r}. Run it in a "
                "graph compiled with store=InMemoryStore(), or another store."
            )
        return runtime.store

    def _state(self, name: str, key: str | None, state: Any, messages_key: str) -> dict[str, Any]:
        values = values_of(state, messages_key)
        if key is None:
            return {name: values if isinstance(state, list) else state}
        if key in values:
            return {name: values[key]}
        if name in self._optional:
            return {}
        raise KeyError(
            f"Tool {self._tool_name!r} needs the state key {key!r}, which has no value. Write that "
            f"key first, or give the parameter {name!r} a default. {suggest(key, values)}"
        )


def _marker(hint: Any) -> Any:
    """Return what marks `hint` as injected, looking inside `Annotated` and `Optional`."""
    origin = get_origin(hint) or hint
    if origin is Annotated:
        inner, *extras = get_args(hint)
        return next((e for e in extras if _is(e, "InjectedToolArg")), None) or _marker(inner)
    if _is(origin, "ToolRuntime"):
        return origin
    if type(None) in get_args(hint):
        return next(filter(None, map(_marker, get_args(hint))), None)
    return None


def _is(marker: Any, class_name: str) -> bool:
    # Classes are compared by name, because a program may import these markers from
    # `langchain.tools`, which gives it LangGraph's classes and not lgkit's.
    kind = marker if isinstance(marker, type) else type(marker)
    return any(base.__name__ == class_name for base in kind.__mro__)
