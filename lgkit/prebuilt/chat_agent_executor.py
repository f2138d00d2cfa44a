"""`create_react_agent`, which builds the loop of a model and its tools, and that agent's states.

This module lays out the graph. The nodes that talk to the model are in `_agent_nodes`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, make_dataclass
from itertools import takewhile
from types import new_class
from typing import Annotated, Any, Literal, NotRequired

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.tools import BaseTool
from pydantic import BaseModel, create_model
from typing_extensions import TypedDict, is_typeddict

from lgkit._engine.schema import Schema
from lgkit._text import listed, suggest
from lgkit.graph import END, START, StateGraph, add_messages
from lgkit.graph.state import CompiledStateGraph
from lgkit.managed import RemainingSteps
from lgkit.prebuilt._agent_nodes import ModelNode, StructuredResponseNode, with_tools
from lgkit.prebuilt._arguments import context_schema_from, split_tools
from lgkit.prebuilt._handoff import destination_of
from lgkit.prebuilt._state import last_ai_message, messages_of
from lgkit.prebuilt.tool_node import ToolNode
from lgkit.types import Checkpointer, Send

__all__ = [
    "AgentState",
    "AgentStatePydantic",
    "AgentStateWithStructuredResponse",
    "AgentStateWithStructuredResponsePydantic",
    "create_react_agent",
]


class AgentState(TypedDict):
    """The default state of `create_react_agent`. Subclass it to add keys.

    Attributes:
        messages: The conversation. New messages are appended, as in `MessagesState`.
        remaining_steps: The supersteps left before the recursion limit. The runtime fills it in.
    """

    messages: Annotated[Sequence[BaseMessage], add_messages]
    remaining_steps: NotRequired[RemainingSteps]


class AgentStatePydantic(BaseModel):
    """`AgentState` as a Pydantic model.

    Attributes:
        messages: The conversation. New messages are appended, as in `MessagesState`.
        remaining_steps: The supersteps left before the recursion limit. The runtime fills it in.
    """

    messages: Annotated[Sequence[BaseMessage], add_messages]
    remaining_steps: RemainingSteps = 25


class AgentStateWithStructuredResponse(AgentState):
    """The default state of an agent that has a `response_format`.

    Attributes:
        messages: The conversation, as in `AgentState`.
        remaining_steps: The supersteps left, as in `AgentState`.
        structured_response: The agent's answer, in the form that `response_format` gives.
    """

    structured_response: dict[str, Any] | BaseModel


class AgentStateWithStructuredResponsePydantic(AgentStatePydantic):
    """`AgentStateWithStructuredResponse` as a Pydantic model.

    Attributes:
        messages: The conversation, as in `AgentState`.
        remaining_steps: The supersteps left, as in `AgentState`.
        structured_response: The agent's answer in its `response_format`, or None until then.
    """

    structured_response: dict[str, Any] | BaseModel | None = None


def create_react_agent(
    model: Any,
    tools: Sequence[BaseTool | Callable[..., Any] | dict[str, Any]] | ToolNode,
    *,
    prompt: Any = None,
    response_format: Any = None,
    pre_model_hook: Any = None,
    post_model_hook: Any = None,
    state_schema: type | None = None,
    context_schema: type | None = None,
    checkpointer: Checkpointer = None,
    store: Any = None,
    interrupt_before: list[str] | None = None,
    interrupt_after: list[str] | None = None,
    debug: bool = False,
    version: Literal["v1", "v2"] = "v2",
    name: str | None = None,
    **deprecated_kwargs: Any,
) -> CompiledStateGraph:
    """Return a compiled graph in which a model calls tools until it has an answer.

    The nodes "agent" and "tools" take turns until the model's reply has no tool calls, or a tool
    with `return_direct=True` has run. Near the recursion limit, the agent says that it needs more
    steps and calls no more tools.

    Args:
        model: A chat model; a name such as "openai:gpt-4o", which needs the `langchain` package; or
            a function of `(state, runtime)` that returns a model with its tools already bound.
        tools: LangChain tools or plain functions, or a `ToolNode`. A dict describes a tool that the
            model's provider runs itself. The list may be empty.
        prompt: Text or a `SystemMessage` to put before the conversation; or a prompt template or a
            function, which takes the state and returns all that the model is sent.
        response_format: A schema, such as a Pydantic model, or a pair `(prompt, schema)`. One more
            call of the model at the end then fills the state's `structured_response`.
        pre_model_hook: A node that runs before each turn of the model. It may return the key
            `llm_input_messages`, to send the model those and leave the history as it is.
        post_model_hook: A node that runs after each turn of the model. A tool call that it answers
            with a `ToolMessage` is not run.
        state_schema: The state's class, usually a subclass of `AgentState`. It needs the keys
            `messages` and `remaining_steps`, and `structured_response` with a `response_format`.
        context_schema: The class of the `context=` that a run is given.
        checkpointer: A saver, such as `InMemorySaver()`, to keep each thread's conversation.
        store: Memory that all threads share, which tools reach through `ToolRuntime`.
        interrupt_before: The nodes to pause before, such as `["tools"]`.
        interrupt_after: The nodes to pause after.
        debug: If True, runs print each node's update and the state after each superstep.
        version: With "v2", each tool call is a task of its own, with its own chunk in the "updates"
            stream. With "v1", one task runs all the calls of a reply.
        name: The graph's name, which is also put on the model's messages. An agent in a
            supervisor's team or in a swarm needs one.
        **deprecated_kwargs: `config_schema`, the old name of `context_schema`. Any other keyword
            raises `TypeError`.

    Example:
        agent = create_react_agent(model, [get_weather], prompt="Answer briefly.")
        agent.invoke({"messages": "Is it raining in Paris?"})["messages"][-1].content
    """
    context_schema = context_schema_from("create_react_agent", context_schema, deprecated_kwargs)
    if version not in ("v1", "v2"):
        raise ValueError(f"An agent has no version {version!r}. {suggest(version, ['v1', 'v2'])}")
    schema = _checked_schema(state_schema, structured=response_format is not None)
    tool_node, offered = split_tools(tools)
    model = with_tools(model, offered)

    builder = StateGraph(schema, context_schema=context_schema)
    builder.add_node(
        "agent",
        ModelNode(model, prompt, schema, name),
        input_schema=_with_model_input(schema) if pre_model_hook else schema,
    )
    first, decider, finish = "agent", "agent", END
    if tool_node.tools_by_name:
        builder.add_node("tools", tool_node)
    if pre_model_hook is not None:
        builder.add_node(first := "pre_model_hook", pre_model_hook)
        builder.add_edge(first, "agent")
    if post_model_hook is not None:
        builder.add_node(decider := "post_model_hook", post_model_hook)
        builder.add_edge("agent", decider)
    if response_format is not None:
        finish = "generate_structured_response"
        builder.add_node(finish, StructuredResponseNode(model, response_format))
        builder.add_edge(finish, END)
    builder.add_edge(START, first)
    if tool_node.tools_by_name:
        _Loop(tool_node, first, decider, finish, one_task_each=version == "v2").connect(builder)
    else:
        builder.add_edge(decider, finish)
    return builder.compile(
        checkpointer=checkpointer,
        store=store,
        interrupt_before=interrupt_before,
        interrupt_after=interrupt_after,
        debug=debug,
        name=name,
    )


@dataclass(frozen=True)
class _Loop:
    """The edges to and from the node "tools".

    `first` is the node that begins a turn of the model, and `decider` the one that ends it: each is
    "agent" or a hook. `finish` is where to go when no tool is called. The debugger stores
    fingerprints of the two routers, so editing them, even their docstrings, forks saved runs.
    """

    tool_node: ToolNode
    first: str
    decider: str
    finish: str
    one_task_each: bool

    def connect(self, builder: StateGraph) -> None:
        targets = ["tools", self.finish] + ([] if self.decider == "agent" else [self.first])
        builder.add_conditional_edges(self.decider, self.should_continue, targets)
        if any(tool.return_direct for tool in self.tool_node.tools_by_name.values()):
            builder.add_conditional_edges("tools", self.route_tool_responses, [self.first, END])
        else:
            builder.add_edge("tools", self.first)

    def should_continue(self, state: Any) -> Any:
        messages = messages_of(state)
        asking = last_ai_message(messages)
        answered = {m.tool_call_id for m in _trailing_results(messages)}
        calls = [c for c in asking.tool_calls if c["id"] not in answered] if asking else []
        if not calls:
            return self.first if answered and self.decider != "agent" else self.finish
        if not self.one_task_each and not answered:
            return "tools"
        # A handoff ends this graph at once, and the results of other tasks would be lost. So when
        # one of the calls is a handoff, all of them run in one task.
        hands_off = any(destination_of(self._tool(call)) for call in calls)
        batches = [calls] if hands_off or not self.one_task_each else [[call] for call in calls]
        return [Send("tools", batch) for batch in batches]

    def route_tool_responses(self, state: Any) -> str:
        asking = last_ai_message(messages_of(state))
        tools = [self._tool(call) for call in asking.tool_calls] if asking else []
        return END if any(tool and tool.return_direct for tool in tools) else self.first

    def _tool(self, call: Any) -> BaseTool | None:
        return self.tool_node.tools_by_name.get(call["name"])


def _trailing_results(messages: Sequence[Any]) -> list[ToolMessage]:
    since = takewhile(lambda message: not isinstance(message, AIMessage), reversed(messages))
    return [message for message in since if isinstance(message, ToolMessage)]


def _checked_schema(schema: type | None, *, structured: bool) -> type:
    default = AgentStateWithStructuredResponse if structured else AgentState
    if schema is None:
        return default
    if missing := Schema(default).keys.keys() - Schema(schema).keys.keys():
        raise ValueError(
            f"The agent's state_schema {schema.__name__} lacks {listed(sorted(missing))}. Use a "
            f"subclass of {default.__name__}, from lgkit.prebuilt.chat_agent_executor."
        )
    return schema


def _with_model_input(schema: type) -> type:
    """Extend `schema` with the key that only the model reads."""
    key = "llm_input_messages"
    if is_typeddict(schema):
        namespace = {"__annotations__": {key: list[Any]}, "__module__": __name__}
        return new_class("ModelInput", (schema,), exec_body=lambda body: body.update(namespace))
    if issubclass(schema, BaseModel):
        return create_model("ModelInput", __base__=schema, llm_input_messages=(Any, None))
    frozen = schema.__dataclass_params__.frozen  # type: ignore[attr-defined]
    return make_dataclass(
        "ModelInput", [(key, Any, field(default=None))], bases=(schema,), frozen=frozen
    )
