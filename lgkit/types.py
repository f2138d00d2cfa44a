"""The values that pass between a program and a running graph.

- Nodes use `Command`, `Send`, `Overwrite` and `interrupt` to steer a run.
- A graph's methods return `StateSnapshot`, `PregelTask`, `Interrupt`, `GraphOutput` and
  `StreamPart`.
- `add_node` takes `RetryPolicy`, `CachePolicy`, `TimeoutPolicy` and `TracePolicy`.

A *superstep* is one round of a run, in which all the nodes that are due run on the same state. A
*checkpoint* is the stored state between two supersteps, and a *thread* is the series of checkpoints
that share a `thread_id`. Stored threads refer to the classes here by module and name, so they
cannot be moved or renamed.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, NamedTuple, TypedDict, TypeVar

from lgkit._aliases import aliases as _aliases
from lgkit._context import require_task as _require_task
from lgkit._imports import when_imported as _when_imported
from lgkit._langgraph import Twinned as _Twinned
from lgkit._langgraph import accepts_twin as _accepts_twin
from lgkit._langgraph import pair_with_twins as _pair_with_twins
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
"""Stands for every node, in `interrupt_before` and `interrupt_after`."""
Checkpointer = Any
"""What `compile` takes as its `checkpointer`: None, a bool or a saver."""
Durability = Literal["sync", "async", "exit"]
StreamMode = Literal[
    "values", "updates", "checkpoints", "tasks", "debug", "messages", "custom", "tools"
]
StreamWriter = Callable[[Any], None]

_Target = TypeVar("_Target", bound=Hashable)
_Value = TypeVar("_Value")


class StreamPart(TypedDict, total=False):
    """An item of `stream(version="v2")`. It is a plain dict.

    Attributes:
        type: The stream mode that it belongs to, such as "updates".
        ns: The subgraph that it comes from, as one "node:task_id" for each level. It is empty for
            the outermost graph.
        data: The chunk itself, whose form depends on the mode.
        interrupts: The questions that the run paused on. Only "values" parts have this key.
    """

    type: StreamMode
    ns: tuple[str, ...]
    data: Any
    interrupts: "tuple[Interrupt, ...]"


# LangGraph has a type for each stream mode. These names let annotations that use them work.
ValuesStreamPart = UpdatesStreamPart = MessagesStreamPart = CustomStreamPart = StreamPart
CheckpointStreamPart = TasksStreamPart = DebugStreamPart = ToolsStreamPart = StreamPart


@dataclass(init=False, unsafe_hash=True)
class Send(_Twinned):
    """Run a node in the next superstep, on an input of its own.

    Return a list of them from a router, or in `Command(goto=...)`, to run one node many times in
    parallel. The keys that those runs write need a reducer.

    Args:
        node: The node's name.
        arg: What the node is given in place of the state.
        timeout: Replaces the node's timeout for this run of it: seconds, a `timedelta` or a
            `TimeoutPolicy`. The node must be async.

    Example:
        def fan_out(state):
            return [Send("summarize", {"page": page}) for page in state["pages"]]
    """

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
class Command(_Twinned, Generic[_Target], _ToolOutput):
    """Update the state and choose what runs next; or, as an input, answer an `interrupt`.

    A node or a tool returns one, or a caller passes one to `invoke` or `stream`.

    Args:
        graph: The graph that `update` and `goto` apply to: None for the node's own, or
            `Command.PARENT` for the one that called it as a subgraph, which ends the subgraph.
        update: The update to the state, as a node would return it.
        resume: In an input, the answer that `interrupt` returns. When several questions are
            waiting, a dict from each one's `Interrupt.id` to its answer.
        goto: What runs next: a node's name, a `Send`, or a list of these. The node's own edges are
            followed as well.

    Example:
        def review(state):
            return Command(update={"checked": True}, goto="publish")

        graph.invoke(Command(resume="yes"), config)
    """

    graph: str | None = None
    update: Any = None
    resume: Any = None
    goto: "Send | Sequence[Send | _Target] | _Target" = ()

    PARENT: ClassVar[Literal["__parent__"]] = "__parent__"

    def __repr__(self) -> str:
        given = (
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if value is not None and not (isinstance(value, tuple) and not value)
        )
        return f"Command({', '.join(given)})"


@dataclass(slots=True)
class Overwrite(_Twinned):
    """Replace a key's value, without passing it through the key's reducer.

    Args:
        value: The key's new value.
        type: A fixed tag, by which an `Overwrite` is recognized after it was turned into JSON.

    Example:
        def forget(state):
            return {"messages": Overwrite([])}
    """

    value: Any
    type: Literal["__overwrite__"] = "__overwrite__"


@dataclass(slots=True)
class Interrupt(_Twinned):
    """A question that a paused run is waiting on.

    They are listed in a result's `"__interrupt__"` key and in a snapshot's `interrupts`.

    Attributes:
        value: What the node passed to `interrupt`.
        id: Identifies the question in `Command(resume={id: answer})`.
        response_schema: The JSON schema of the expected answer, if `interrupt` was given one.
    """

    value: Any
    id: str = "placeholder-id"
    response_schema: dict[str, Any] | None = field(default=None, kw_only=True)

    @property
    def interrupt_id(self) -> str:
        """The name that `id` had before LangGraph 0.6."""
        return self.id


class StateUpdate(NamedTuple):
    """One edit for `bulk_update_state`.

    Args:
        values: The update, as a node would return it. It passes through the reducers.
        as_node: The node that the update counts as coming from, whose edges decide what runs next.
            By default the node that ran last, if that is clear.
        task_id: The `id` of the task in a snapshot's `tasks` that this edit stands in for. It tells
            apart several runs of one node.
    """

    values: Any
    as_node: str | None = None
    task_id: str | None = None


@_accepts_twin
class PregelTask(NamedTuple):
    """One run of a node that is due at a checkpoint, with what became of it.

    Attributes:
        id: The task's id.
        name: The node's name.
        path: How it came to be due: `("__pregel_pull", name)` by its name, or
            `("__pregel_push", position, False)` by a `Send`.
        error: The `repr` of the exception that it raised, or None.
        interrupts: The questions that it asked with `interrupt`.
        state: For a node that calls a subgraph, the config to pass to `get_state` for that
            subgraph, or its snapshot under `get_state(..., subgraphs=True)`. Otherwise None.
        result: The update that it wrote, or None if it has not returned.
    """

    id: str
    name: str
    path: tuple[Any, ...]
    error: Any = None
    interrupts: tuple[Interrupt, ...] = ()
    state: Any = None
    result: Any = None


@_accepts_twin
class StateSnapshot(NamedTuple):
    """The state at a checkpoint, and what is due to run from there.

    `get_state` and `get_state_history` return these.

    Attributes:
        values: The state, as a dict of its keys.
        next: The names of the nodes that run next. It is empty if the run has ended.
        config: Names this checkpoint. Pass it to `invoke(None, config)` to replay from here, or to
            `update_state` to fork.
        metadata: Has "step", the superstep's number; "source", which is "input", "loop", "update"
            or "fork"; "parents", the enclosing graphs' checkpoints; and the run's own metadata.
        created_at: When the checkpoint was made, as ISO 8601 text in UTC.
        parent_config: Names the checkpoint before this one. It is None for the first.
        tasks: A `PregelTask` for each due run of a node, with its result, error or questions.
        interrupts: The questions that those tasks paused on.
    """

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
class GraphOutput(_Twinned, Generic[_Value]):
    """The result of `invoke(version="v2")`. `output["key"]` reads a key of its `value`.

    Attributes:
        value: The state at the end or at the pause. If the output schema is a dataclass or a
            Pydantic model, it is an instance of that.
        interrupts: The questions that the run paused on, if any.
    """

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

    Call it in a node, a router or a tool, in a graph compiled with a checkpointer. On resuming, the
    node runs again from its top and this call returns the answer, so code before it runs twice.
    Several calls in one node get their answers by their order. It pauses by raising
    `GraphInterrupt`, which an `except Exception` around it must raise again.

    Args:
        value: The question. The caller finds it in `result["__interrupt__"][0].value`.
        response_schema: The form of the answer. A dict is a JSON schema, and is only shown to the
            caller. With a Pydantic model, a TypedDict or a dataclass, the answer is validated and
            converted; a bad one raises `ValidationError` and leaves the question open.

    Example:
        def approve(state):
            return {"approved": interrupt("Pay the bill?") in (True, "yes")}

        graph.invoke({}, config)  # Pauses.
        graph.invoke(Command(resume=True), config)  # {"approved": True}
    """
    return _require_task("interrupt").ask(value, response_schema)


def omit_payload(_value: Any) -> dict[str, Any]:
    """Return an empty dict, so that a `TracePolicy` hides a node's input or output.

    Args:
        _value: The input or output, which is ignored.

    Example:
        builder.add_node(log_in, trace_policy=TracePolicy(process_inputs=omit_payload))
    """
    return {}


def _mark_as_tool_output(module: Any) -> None:
    """A LangChain tool turns its result into text unless it inherits from this marker."""
    Command.__bases__ = (_Twinned, Generic, module.ToolOutputMixin)


_when_imported("langchain_core.messages.tool", _mark_as_tool_output)
_pair_with_twins("values", Command, Send, Overwrite, Interrupt, GraphOutput)
_pair_with_twins("values", StateSnapshot, PregelTask, RetryPolicy, TimeoutPolicy)
__getattr__ = _aliases(__name__, {"langchain_core.runnables": ["RunnableConfig"]})
