"""`create_supervisor`: a team in which one agent delegates to the others, called workers.

The supervisor is an ordinary agent whose tools include a handoff to each worker. Every worker has
an edge back to it.
"""

import re
import uuid
from collections.abc import Sequence
from copy import copy
from typing import Any, Literal

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda

from lgkit._engine.schema import Schema
from lgkit._text import listed, suggest
from lgkit.graph import END, START, MessagesState, StateGraph
from lgkit.models._chat import HANDED_BACK
from lgkit.prebuilt._agent_nodes import with_tools
from lgkit.prebuilt._arguments import context_schema_from, split_tools
from lgkit.prebuilt._flow import Flow, FlowRunnable, calling
from lgkit.prebuilt._handoff import (
    as_tool_name,
    check_destinations,
    create_handoff_tool,
    destinations_in,
    named_agents,
)
from lgkit.prebuilt._state import changes, last_ai_message, messages_of, values_of
from lgkit.prebuilt.chat_agent_executor import create_react_agent
from lgkit.prebuilt.tool_node import ToolNode

_OUTPUT_MODES = ("last_message", "full_history")


class _StructuredTeamState(MessagesState):
    structured_response: Any


def create_supervisor(
    agents: Sequence[Any],
    *,
    model: Any,
    tools: Sequence[Any] | ToolNode | None = None,
    prompt: Any = None,
    response_format: Any = None,
    pre_model_hook: Any = None,
    post_model_hook: Any = None,
    parallel_tool_calls: bool = False,
    state_schema: type | None = None,
    context_schema: type | None = None,
    output_mode: Literal["full_history", "last_message"] = "last_message",
    add_handoff_messages: bool = True,
    handoff_tool_prefix: str | None = None,
    add_handoff_back_messages: bool | None = None,
    supervisor_name: str = "supervisor",
    include_agent_name: Literal["inline"] | None = None,
    **deprecated_kwargs: Any,
) -> StateGraph:
    """Return a builder for a team in which a supervisor hands work to agents, who report back.

    The run ends when the supervisor replies without calling a tool. Call `compile()` on the result.
    For LangGraph, this function is in the package `langgraph_supervisor`.

    Args:
        agents: The workers: compiled graphs, each with a `name` of its own.
        model: The supervisor's chat model, or a name such as "openai:gpt-4o".
        tools: More tools for the supervisor, or a `ToolNode`. It also gets a handoff tool for each
            worker, unless these include handoff tools, which must then reach every worker.
        prompt: The supervisor's prompt, in any form that `create_react_agent` takes.
        response_format: A schema, or `(prompt, schema)`, for a final answer in the state's
            `structured_response`.
        pre_model_hook: A node that runs before each turn of the supervisor's model.
        post_model_hook: A node that runs after each turn of the supervisor's model.
        parallel_tool_calls: If True, the model may hand off to several workers at once. It is
            passed to the model's `bind_tools`, if that has such a parameter.
        state_schema: The class of the team's state, usually a subclass of `AgentState`. By default
            the state holds the messages, and any `structured_response`.
        context_schema: The class of the `context=` that a run is given.
        output_mode: What a worker adds to the team's messages: its "last_message", or its
            "full_history" with its tool calls.
        add_handoff_messages: If False, the supervisor's handoffs are left out of the history.
        handoff_tool_prefix: What comes before a worker's name in the name of its handoff tool. By
            default, "transfer_to_".
        add_handoff_back_messages: Whether a pair of messages marks each worker's return. By
            default, the same as `add_handoff_messages`.
        supervisor_name: The name of the supervisor's node, and the name on its messages.
        include_agent_name: "inline" writes each speaker's name into the text that the supervisor's
            model is sent, for providers that ignore a message's `name`.
        **deprecated_kwargs: `config_schema`, the old name of `context_schema`. Any other keyword
            raises `TypeError`.

    Example:
        math = create_react_agent(model, [add, multiply], name="math")
        team = create_supervisor([math], model=model).compile()
    """
    context_schema = context_schema_from("create_supervisor", context_schema, deprecated_kwargs)
    workers = named_agents(agents)
    if not isinstance(model, Runnable | str):
        raise TypeError(f"A supervisor's model cannot be {model!r}. Give a chat model or its name.")
    if output_mode not in _OUTPUT_MODES:
        raise ValueError(
            f"There is no output_mode {output_mode!r}. {suggest(output_mode, _OUTPUT_MODES)}"
        )
    if include_agent_name not in (None, "inline"):
        raise ValueError(f"include_agent_name is 'inline' or None, not {include_agent_name!r}.")
    if supervisor_name in workers:
        raise ValueError(f"An agent is named {supervisor_name!r}. Pass another supervisor_name.")

    tool_node, offered = split_tools(tools or [])
    if own := destinations_in(tool_node.tools_by_name.values()):
        check_destinations(supervisor_name, own, workers)
        if missing := [name for name in workers if name not in own]:
            raise ValueError(
                f"The supervisor's own handoff tools do not reach {listed(missing)}. Give one for "
                "every agent, or none."
            )
    else:
        handoffs = _handoff_tools(workers, handoff_tool_prefix, add_handoff_messages)
        tool_node, offered = copy(tool_node), [*offered, *handoffs]
        tool_node._add(handoffs)
    bound = with_tools(model, offered, parallel_tool_calls=parallel_tool_calls)
    if include_agent_name:
        bound = RunnableLambda(_names_inline) | bound | _without_inline_name
    supervisor = create_react_agent(
        lambda state, runtime: bound,  # A model that a function returns is not bound again.
        tool_node,
        prompt=prompt,
        response_format=response_format,
        pre_model_hook=pre_model_hook,
        post_model_hook=post_model_hook,
        state_schema=state_schema,
        context_schema=context_schema,
        name=supervisor_name,
    )

    schema = state_schema or (MessagesState if response_format is None else _StructuredTeamState)
    keys = [key for key in Schema(schema).stored if key != "messages"]
    builder = StateGraph(schema, context_schema=context_schema)
    builder.add_node(supervisor_name, _Member(supervisor, keys), destinations=(*workers, END))
    builder.add_edge(START, supervisor_name)
    hands_back = (
        add_handoff_messages if add_handoff_back_messages is None else add_handoff_back_messages
    )
    for name, agent in workers.items():
        worker = _Member(
            agent, keys, output_mode == "last_message", supervisor_name if hands_back else None
        )
        builder.add_node(name, worker)
        builder.add_edge(name, supervisor_name)
    return builder


def _handoff_tools(workers: dict[str, Any], prefix: str | None, add_messages: bool) -> list[Any]:
    prefix = "transfer_to_" if prefix is None else prefix
    names = {prefix + as_tool_name(worker): worker for worker in workers}
    if clashing := [worker for worker in workers if worker not in names.values()]:
        raise ValueError(
            f"The agent {clashing[0]!r} would share its handoff tool with another, as their names "
            "differ only in case or spacing. Rename one."
        )
    return [
        create_handoff_tool(agent_name=worker, name=name, add_handoff_messages=add_messages)
        for name, worker in names.items()
    ]


class _Member(FlowRunnable):
    """An agent as a node of the team. It writes its messages, and only the keys that it changed."""

    def __init__(
        self,
        agent: Any,
        keys: Sequence[str],
        concludes: bool = False,
        reports_to: str | None = None,
    ) -> None:
        self.name, self.subgraph, self._keys = agent.name, agent, keys
        self._concludes, self._reports_to = concludes, reports_to

    def _flow(self, input: Any, config: RunnableConfig) -> Flow[Any]:
        given = values_of(input)
        output = values_of((yield calling(self.subgraph, dict(given), config)))
        messages = list(messages_of(output))
        if self._concludes:
            messages = _conclusion(messages)
        if self._reports_to:
            messages += _handing_back(self.subgraph.name, self._reports_to)
        shared = {key: value for key, value in output.items() if key in self._keys}
        return {"messages": messages, **changes(given, shared)}


def _conclusion(messages: list[Any]) -> list[Any]:
    """Return the last message; if that is a tool's, also the request and its other results."""
    if messages and isinstance(messages[-1], ToolMessage):
        asking = last_ai_message(messages)
        return messages[next((i for i, m in enumerate(messages) if m is asking), -1) :]
    return messages[-1:]


def _handing_back(worker: str, supervisor: str) -> list[BaseMessage]:
    name, call_id = f"transfer_back_to_{as_tool_name(supervisor)}", str(uuid.uuid4())
    return [
        AIMessage(
            f"Transferring back to {supervisor}",
            name=worker,
            tool_calls=[{"name": name, "args": {}, "id": call_id}],
            response_metadata={HANDED_BACK: True},
        ),
        ToolMessage(
            f"Successfully transferred back to {supervisor}",
            name=name,
            tool_call_id=call_id,
            response_metadata={HANDED_BACK: True},
        ),
    ]


def _names_inline(request: Any) -> list[BaseMessage]:
    """Write each speaker's name into the text, for providers that ignore a message's name."""

    def signed(message: BaseMessage) -> BaseMessage:
        if not (isinstance(message, AIMessage) and message.name):
            return message
        text = f"<name>{message.name}</name><content>{message.text}</content>"
        return _with_text(message, text)

    given = request.to_messages() if isinstance(request, PromptValue) else request
    return [signed(m) for m in convert_to_messages([given] if isinstance(given, str) else given)]


def _without_inline_name(reply: BaseMessage) -> BaseMessage:
    signed = re.fullmatch(r"\s*<name>[^<]*</name>\s*<content>(.*)</content>\s*", reply.text, re.S)
    return _with_text(reply, signed[1]) if signed else reply


def _with_text(message: BaseMessage, text: str) -> BaseMessage:
    if isinstance(message.content, str):
        return message.model_copy(update={"content": text})
    others = [b for b in message.content if isinstance(b, dict) and b.get("type") != "text"]
    return message.model_copy(update={"content": [*others, {"type": "text", "text": text}]})
