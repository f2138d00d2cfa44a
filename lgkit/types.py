"""The values that nodes return and that a graph's methods give back."""

import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, NamedTuple, TypedDict, TypeVar

from lgkit._aliases import aliases as _aliases
from lgkit._context import require_task as _require_task
from lgkit._policies import CachePolicy, RetryPolicy, TimeoutPolicy, TracePolicy, default_retry_on

if TYPE_CHECKING:
    from datetime import timedelta

__all__ = [
    "All",
    "CachePolicy",
    "Checkpointer",
    "Command",
    "Durability",
    "GraphOutput",
    "Interrupt",
    "Overwrite",
    "PregelTask",
    "RetryPolicy",
    "Send",
    "StateSnapshot",
    "StateUpdate",
    "StreamMode",
    "StreamPart",
    "StreamWriter",
    "TimeoutPolicy",
    "TracePolicy",
    "default_retry_on",
    "interrupt",
    "omit_payload",
]

All = Literal["*"]
Checkpointer = Any
"""None, a bool or a saver."""
Durability = Literal["sync", "async", "exit"]
StreamMode = Literal[
    "values", "updates", "checkpoints", "tasks", "debug", "messages", "custom", "tools"
]
StreamWriter = Callable[[Any], None]

_Target = TypeVar("_Target", bound=Hashable)
_Value = TypeVar("_Value")


class StreamPart(TypedDict, total=False):
    """An item of `stream(version="v2")`. Only `values` parts have `interrupts`."""

    type: StreamMode
    ns: tuple[str, ...]
    data: Any
    interrupts: "tuple[Interrupt, ...]"


# LangGraph's names for the parts of each mode, which annotations use.
ValuesStreamPart = UpdatesStreamPart = MessagesStreamPart = CustomStreamPart = StreamPart
CheckpointStreamPart = TasksStreamPart = DebugStreamPart = ToolsStreamPart = StreamPart


@dataclass(init=False, unsafe_hash=True)
class Send:
    """Run `node` in the next superstep, with `arg` in place of the state."""

    node: str
    arg: Any
    timeout: TimeoutPolicy | None = field(default=None, repr=False)

    def __init__(
        self, node: str, arg: Any, *, timeout: "float | timedelta | TimeoutPolicy | None" = None
    ) -> None:
        self.node = node
        self.arg = arg
        self.timeout = None if timeout is None else TimeoutPolicy.coerce(timeout)


class _ToolOutput:
    """Holds the place of LangChain's `ToolOutputMixin` until LangChain is loaded."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Command(Generic[_Target], _ToolOutput):
    """Update the state and choose what runs next; or, as an input, answer an `interrupt`."""

    graph: str | None = None
    update: Any = None
    resume: Any = None
    goto: "Send | Sequence[Send | _Target] | _Target" = ()

    PARENT: ClassVar[Literal["__parent__"]] = "__parent__"

    def __post_init__(self) -> None:
        # A LangChain tool turns its result into text unless it inherits from this marker, and
        # importing the marker up front would load all of LangChain.
        if _ToolOutput in Command.__bases__:
            module = sys.modules.get("langchain_core.messages.tool")
            if marker := getattr(module, "ToolOutputMixin", None):
                Command.__bases__ = (Generic, marker)

    def __repr__(self) -> str:
        given = (
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if value is not None and not (isinstance(value, tuple) and not value)
        )
        return f"Command({', '.join(given)})"


@dataclass(slots=True)
class Overwrite:
    """Write `value` to a key as it is, without the key's reducer."""

    value: Any
    type: Literal["__overwrite__"] = "__overwrite__"


@dataclass(slots=True)
class Interrupt:
    """A question that a paused run is waiting on."""

    value: Any
    id: str = "placeholder-id"
    response_schema: dict[str, Any] | None = field(default=None, kw_only=True)

    @property
    def interrupt_id(self) -> str:
        """The name that `id` had before LangGraph 0.6."""
        return self.id


class StateUpdate(NamedTuple):
    """One edit for `bulk_update_state`."""

    values: Any
    as_node: str | None = None
    task_id: str | None = None


class PregelTask(NamedTuple):
    """A node that is due at a checkpoint, with what became of it."""

    id: str
    name: str
    path: tuple[Any, ...]
    error: Any = None
    interrupts: tuple[Interrupt, ...] = ()
    state: Any = None
    result: Any = None


class StateSnapshot(NamedTuple):
    """The state at a checkpoint, and what is due to run from there."""

    values: Any
    next: tuple[str, ...]
    config: dict[str, Any]
    metadata: dict[str, Any] | None
    created_at: str | None
    parent_config: dict[str, Any] | None
    tasks: tuple[PregelTask, ...]
    interrupts: tuple[Interrupt, ...]

    def _repr_html_(self) -> str:
        from lgkit._text import snapshot_html

        return snapshot_html(self)


@dataclass(frozen=True)
class GraphOutput(Generic[_Value]):
    """The result of `invoke(version="v2")`."""

    value: _Value
    interrupts: tuple[Interrupt, ...] = ()

    def __getitem__(self, key: str) -> Any:
        if key == "__interrupt__":
            return self.interrupts
        if isinstance(self.value, dict):
            return self.value[key]
        if not hasattr(self.value, key):
            raise KeyError(key)
        return getattr(self.value, key)

    def __contains__(self, key: str) -> bool:
        if key == "__interrupt__":
            return bool(self.interrupts)
        return key in self.value if isinstance(self.value, dict) else hasattr(self.value, key)


def interrupt(value: Any, *, response_schema: Any = None) -> Any:
    """Pause the run with a question, and return the answer given by `Command(resume=...)`.

    On resuming, the node runs again from its top. `response_schema` is a JSON schema to show, or a
    Pydantic model, TypedDict or dataclass that the answer is validated against.
    """
    return _require_task("interrupt").ask(value, response_schema)


def omit_payload(_value: Any) -> dict[str, Any]:
    """For a `TracePolicy`: show callback handlers nothing of a node's input or output."""
    return {}


__getattr__ = _aliases(__name__, {"langchain_core.runnables": ["RunnableConfig"]})
