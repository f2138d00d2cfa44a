"""`ToolNode`, which runs the tools that a model asked for, and the router that leads to it.

A model asks by putting *tool calls* in its message, each with a tool's name, arguments and an id.
Providers refuse a conversation in which a call has no answer, so the node answers each with a
`ToolMessage` of that id, or else raises.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langchain_core.tools import tool as as_tool
from pydantic import ValidationError

from lgkit._context import current_task
from lgkit._text import suggest
from lgkit.errors import GraphBubbleUp, ParentCommand, is_invalid_resume
from lgkit.prebuilt import _tool_results
from lgkit.prebuilt._flow import Flow, FlowRunnable, either, run, run_async, together
from lgkit.prebuilt._injection import InjectedState, InjectedStore, Injections, ToolRuntime
from lgkit.prebuilt._state import graph_state, last_ai_message, messages_of, values_of
from lgkit.prebuilt._tool_errors import (
    INVALID_TOOL_NAME_ERROR_TEMPLATE,
    TOOL_CALL_ERROR_TEMPLATE,
    TOOL_INVOCATION_ERROR_TEMPLATE,
    ErrorHandling,
    ToolInvocationError,
    error_policy,
    report_bad_arguments,
)
from lgkit.prebuilt._tool_results import Result, Shape, msg_content_output
from lgkit.runtime import Runtime
from lgkit.types import Command

__all__ = [
    "INVALID_TOOL_NAME_ERROR_TEMPLATE",
    "TOOL_CALL_ERROR_TEMPLATE",
    "TOOL_INVOCATION_ERROR_TEMPLATE",
    "AsyncToolCallWrapper",
    "InjectedState",
    "InjectedStore",
    "ToolCallRequest",
    "ToolCallWrapper",
    "ToolInvocationError",
    "ToolNode",
    "ToolRuntime",
    "msg_content_output",
    "tools_condition",
]


@dataclass
class ToolCallRequest:
    """One tool call, as the `wrap_tool_call` of a `ToolNode` sees it.

    Attributes:
        tool_call: What the model asked for: a dict with "name", "args" and "id".
        tool: The tool of that name, or None if the node has none.
        state: The state that is injected into the tool.
        runtime: The `ToolRuntime` for this call.
    """

    tool_call: ToolCall
    tool: BaseTool | None
    state: Any
    runtime: ToolRuntime[Any, Any]

    def override(self, **overrides: Any) -> Self:
        """Return a copy with some fields replaced, to pass to `execute`.

        Args:
            **overrides: A new `tool_call`, `tool`, `state` or `runtime`. A new `state` also becomes
                that of the runtime.
        """
        if "state" in overrides and self.runtime is not None:
            overrides.setdefault("runtime", replace(self.runtime, state=overrides["state"]))
        return replace(self, **overrides)


ToolCallWrapper = Callable[[ToolCallRequest, Callable[[ToolCallRequest], Result]], Result]
AsyncToolCallWrapper = Callable[
    [ToolCallRequest, Callable[[ToolCallRequest], Awaitable[Result]]], Awaitable[Result]
]


class ToolNode(FlowRunnable):
    """A node that runs the tool calls of the latest AI message, all at once.

    It returns a `ToolMessage` for each call, in the order of the calls, or the `Command` that a
    tool returned. Its input is a state with messages, a list of messages or a list of tool calls. A
    call of an unknown tool is always answered with an error message for the model.

    Args:
        tools: LangChain tools, or plain functions with a docstring. They are kept by name in
            `tools_by_name`.
        name: The node's name under `add_node(tool_node)`. `tools_condition` routes to "tools".
        tags: Tags for each tool's run, which callback handlers see.
        handle_tool_errors: Which errors are sent to the model as a `ToolMessage`; the others are
            raised. By default, only arguments that do not fit the tool. True means all errors, and
            False none. Text means all, with that text as the message. An exception class, or a
            tuple of them, means those. A function from the error to the message handles the errors
            that its parameter is annotated with, or all.
        messages_key: The state key that holds the messages.
        wrap_tool_call: A function `(request, execute)` that runs around each call. It returns
            `execute(request)`, perhaps with a changed `ToolCallRequest`, or an answer of its own.
        awrap_tool_call: The async form of `wrap_tool_call`. If only one of the two is given, it
            serves both `invoke` and `ainvoke`.

    Example:
        builder.add_node(ToolNode([search, calculate]))
        builder.add_conditional_edges("model", tools_condition)
        builder.add_edge("tools", "model")
    """

    def __init__(
        self,
        tools: Sequence[BaseTool | Callable[..., Any]],
        *,
        name: str = "tools",
        tags: list[str] | None = None,
        handle_tool_errors: ErrorHandling = report_bad_arguments,
        messages_key: str = "messages",
        wrap_tool_call: ToolCallWrapper | None = None,
        awrap_tool_call: AsyncToolCallWrapper | None = None,
    ) -> None:
        if isinstance(tools, BaseTool) or callable(tools):
            raise TypeError("ToolNode takes a list of tools, even of one: ToolNode([my_tool]).")
        self.name, self.tags = name, tags
        self.tools_by_name: dict[str, BaseTool] = {}
        self._injections: dict[int, tuple[BaseTool, Injections]] = {}
        self._handled, self._word_error = error_policy(handle_tool_errors)
        self._messages_key = messages_key
        self._wrap, self._awrap = wrap_tool_call, awrap_tool_call
        self._add(tools)

    def __repr__(self) -> str:
        return f"ToolNode([{', '.join(self.tools_by_name)}])"

    def _add(self, tools: Sequence[BaseTool | Callable[..., Any]]) -> None:
        made = [tool if isinstance(tool, BaseTool) else as_tool(tool) for tool in tools]
        self.tools_by_name = self.tools_by_name | {tool.name: tool for tool in made}
        self._injections = self._injections | {id(t): (t, Injections(t)) for t in made}

    def _flow(self, input: Any, config: RunnableConfig) -> Flow[Any]:
        calls, state = self._read(input)
        shape = Shape(self._messages_key, is_list=isinstance(state, list))
        if self.tags:
            config = {**config, "tags": [*config.get("tags", ()), *self.tags]}
        flows: dict[str, Callable[[], Flow[list[Result]]]] = {}
        for position, call in enumerate(calls):
            # The position keeps keys apart: some model servers give all calls one id, or none.
            flows[f"{position}-{call['id']}"] = partial(self._answer, call, state, config, shape)
        answers = yield from together(flows, config.get("max_concurrency"))
        return _tool_results.combine([result for answer in answers for result in answer], shape)

    def _read(self, input: Any) -> tuple[Sequence[ToolCall], Any]:
        """Return the calls to make and the state to inject."""
        if isinstance(input, dict) and input.get("__type") == "tool_call_with_context":
            return [input["tool_call"]], input["state"]
        messages = _require_messages(input, self._messages_key, f"ToolNode {self.name!r}")
        if isinstance(messages[-1], dict) and messages[-1].get("type") == "tool_call":
            return messages, graph_state()
        if (asking := last_ai_message(messages)) is None:
            raise ValueError(
                f"No AIMessage found in the input of ToolNode {self.name!r}. Route to it after the "
                "model has asked for a tool, as tools_condition does."
            )
        return asking.tool_calls, input

    def _answer(
        self, call: ToolCall, state: Any, config: RunnableConfig, shape: Shape
    ) -> Flow[list[Result]]:
        task = current_task()
        outer = task.runtime if task else Runtime()
        runtime = ToolRuntime[Any, Any](
            state=state,
            context=outer.context,
            config=config,
            stream_writer=outer.stream_writer,
            tool_call_id=call["id"],
            store=outer.store,
            tools=list(self.tools_by_name.values()),
            execution_info=outer.execution_info,
            server_info=outer.server_info,
        )
        request = ToolCallRequest(call, self.tools_by_name.get(call["name"]), state, runtime)
        if self._wrap or self._awrap:
            output = yield from self._handling_errors(call, self._wrapped(request, shape))
        else:
            output = yield from self._execute(request, shape)
        return output if isinstance(output, list) else [output]

    def _wrapped(self, request: ToolCallRequest, shape: Shape) -> Flow[Any]:
        """Run the sync or the async wrapper, whichever suits the caller.

        If only the other one was given, that runs, since a wrapper may be what guards the tool.
        """
        execute = partial(self._execute, shape=shape)
        wrap, awrap = self._wrap, self._awrap
        output = yield either(
            (lambda: wrap(request, partial(run, execute))) if wrap else None,
            (lambda: awrap(request, partial(run_async, execute))) if awrap else None,
        )
        if output is None:
            raise TypeError(
                f"The wrapper of ToolNode {self.name!r} returned None for the tool "
                f"{request.tool_call['name']!r}. Return execute(request), or a ToolMessage."
            )
        return output

    def _execute(self, request: ToolCallRequest, shape: Shape) -> Flow[Any]:
        call, tool = request.tool_call, request.tool
        if tool is None:
            text = INVALID_TOOL_NAME_ERROR_TEMPLATE.format(
                requested_tool=call["name"], available_tools=", ".join(self.tools_by_name)
            )
            return _error_message(call, text)
        _, injections = self._injections.get(id(tool)) or (tool, Injections(tool))
        runtime = replace(request.runtime, state=request.state)
        arguments = injections.arguments(call["args"], runtime, self._messages_key)
        running = _run_tool(tool, call, arguments, injections, runtime.config, shape)
        return (yield from self._handling_errors(call, running))

    def _handling_errors(self, call: ToolCall, flow: Flow[Any]) -> Flow[Any]:
        try:
            return (yield from flow)
        except GraphBubbleUp:
            raise
        except self._handled as error:
            if is_invalid_resume(error):
                raise
            return _error_message(call, self._word_error(error))


def _run_tool(
    tool: BaseTool,
    call: ToolCall,
    arguments: dict[str, Any],
    injections: Injections,
    config: RunnableConfig,
    shape: Shape,
) -> Flow[Any]:
    only_async = getattr(tool, "coroutine", None) and not getattr(tool, "func", None)
    given = {**call, "args": arguments, "type": "tool_call"}
    try:
        output = yield either(None if only_async else tool.invoke, tool.ainvoke, given, config)
    except ParentCommand as signal:
        # A graph that the tool called is addressing the graph that this node is in.
        return [c if c.graph == Command.PARENT else replace(c, graph=None) for c in signal.args]
    except ValidationError as error:
        faults = [e for e in error.errors() if not (e["loc"] and e["loc"][0] in injections)]
        if is_invalid_resume(error):
            raise
        if not faults:
            raise injections.misfit(error) from error
        raise ToolInvocationError(call["name"], error, call["args"], faults) from error
    if isinstance(output, ToolMessage):
        output.content = msg_content_output(output.content)
    _tool_results.check(output, call, shape)
    return output


def _error_message(call: ToolCall, text: str) -> ToolMessage:
    return ToolMessage(text, name=call["name"], tool_call_id=call["id"], status="error")


def _require_messages(state: Any, messages_key: str, reader: str) -> Sequence[Any]:
    if messages := messages_of(state, messages_key):
        return messages
    keys = values_of(state, messages_key)
    remedy = (
        "Give the graph a message first."
        if messages_key in keys or not keys
        else f"Pass the right messages_key. {suggest(messages_key, keys)}"
    )
    raise ValueError(f"No messages found under {messages_key!r} in the input of {reader}. {remedy}")


def tools_condition(state: Any, messages_key: str = "messages") -> Literal["tools", "__end__"]:
    """Route to the node "tools" if the last message calls a tool, and otherwise to END."""
    last = _require_messages(state, messages_key, "tools_condition")[-1]
    return "tools" if getattr(last, "tool_calls", None) else "__end__"


# The debugger stores a fingerprint of each router's code, and a docstring in the `def` is part of
# that code. Editing it would make every saved run fork here, so the rest is added afterwards.
tools_condition.__doc__ = f"""{tools_condition.__doc__}

    Use it as the router after the node that calls the model.

    Args:
        state: The graph's state, or a list of messages.
        messages_key: The state key that holds the messages.

    Raises:
        ValueError: There are no messages.

    Example:
        builder.add_conditional_edges("model", tools_condition)
        # If the ToolNode has another name:
        builder.add_conditional_edges("model", tools_condition, {{"tools": "act", END: END}})
    """
