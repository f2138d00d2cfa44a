"""Tools with which one agent passes the conversation to another. That is called a *handoff*.

Each agent of a team is a subgraph of the team's graph. A handoff tool returns a `Command` for that
parent graph, which ends the agent's turn and names the node to run next.

The debugger stores fingerprints of the tools' functions and of the helpers that they call from this
module. Editing those, even their docstrings, makes saved runs fork.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool, tool

from lgkit._text import suggest
from lgkit.models._chat import HANDED_BACK, HANDOFF_DESTINATION
from lgkit.prebuilt._injection import ToolRuntime
from lgkit.prebuilt._state import changes, last_ai_message, messages_of, parent_state, values_of
from lgkit.types import Command


def as_tool_name(agent_name: str) -> str:
    return "_".join(agent_name.lower().split())


def destination_of(candidate: BaseTool | None) -> str | None:
    """Name the agent that a tool hands off to, if it does."""
    return (candidate.metadata or {}).get(HANDOFF_DESTINATION) if candidate else None


def destinations_in(tools: Iterable[BaseTool]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(destination_of, tools))))


def named_agents(agents: Sequence[Any]) -> dict[str, Any]:
    by_name: dict[str, Any] = {}
    for position, agent in enumerate(agents, start=1):
        name = getattr(agent, "name", None)
        if not name or name == "LangGraph" or not hasattr(agent, "invoke"):
            raise ValueError(
                f"Agent {position} is not a compiled graph with a name. Make it with "
                "create_react_agent(..., name='...') or builder.compile(name='...')."
            )
        if by_name.setdefault(name, agent) is not agent or len(by_name) < position:
            raise ValueError(f"Two agents are named {name!r}. Give each a name of its own.")
    if not by_name:
        raise ValueError("The list of agents is empty. Give at least one.")
    return by_name


def check_destinations(source: str, destinations: Iterable[str], agents: Mapping[str, Any]) -> None:
    for name in destinations:
        if name not in agents:
            raise ValueError(
                f"{source!r} has a tool that hands off to {name!r}, which is no agent. "
                + suggest(name, agents)
            )


def create_handoff_tool(
    *,
    agent_name: str,
    name: str | None = None,
    description: str | None = None,
    add_handoff_messages: bool = True,
) -> BaseTool:
    """Return a tool with which a model hands the conversation to another agent of its team.

    The tool ends the calling agent's turn. It carries over the messages and the state keys that
    this agent changed, and sets `active_agent` if the team's state has that key.

    Args:
        agent_name: The name of the agent that takes over.
        name: The tool's name. By default "transfer_to_" and `agent_name`, in lower case and with
            "_" for spaces. OpenAI allows only ASCII here, so give one for an agent named in
            Chinese.
        description: Tells the model when to use the tool. By default, to ask that agent for help.
        add_handoff_messages: If False, the call of this tool and its answer are left out of the
            team's history, unless the model called an ordinary tool in the same reply.
    """
    tool_name = name or f"transfer_to_{as_tool_name(agent_name)}"

    @tool(tool_name, description=description or f"Ask agent '{agent_name}' for help")
    def hand_off(runtime: ToolRuntime) -> Command[str]:
        messages = list(messages_of(runtime.state))
        asking = last_ai_message(messages)
        calls = asking.tool_calls if asking else []
        handoff_tools = {each.name for each in runtime.tools if destination_of(each)}
        handoffs = [call["id"] for call in calls if call["name"] in handoff_tools]
        # When a model asks for several handoffs at once, only the first one writes the state to
        # the parent. Two writes to a key that has no reducer would be an error.
        is_first = runtime.tool_call_id not in handoffs[1:]
        update = (
            _for_parent({**values_of(runtime.state), "active_agent": agent_name})
            if is_first
            else {}
        )
        if add_handoff_messages or len(handoffs) < len(calls):
            done = ToolMessage(
                f"Successfully transferred to {agent_name}",
                name=tool_name,
                tool_call_id=runtime.tool_call_id,
                response_metadata={HANDOFF_DESTINATION: agent_name},
            )
            update["messages"] = [*messages, done] if is_first else [done]
        elif is_first:
            update["messages"] = [message for message in messages if message is not asking]
        return Command(graph=Command.PARENT, goto=agent_name, update=update)

    hand_off.metadata = {HANDOFF_DESTINATION: agent_name}
    return hand_off


def _for_parent(values: Mapping[str, Any]) -> dict[str, Any]:
    keys, current = parent_state()
    return changes(current, {k: v for k, v in values.items() if k in keys and k != "messages"})


def create_forward_message_tool(supervisor_name: str = "supervisor") -> BaseTool:
    """Return a tool with which a supervisor ends its turn on a worker's answer, word for word.

    Pass it in the `tools` of `create_supervisor`. The model calls it as `forward_message`, with the
    worker's name in `from_agent`.

    Args:
        supervisor_name: The name to put on the forwarded message.
    """

    @tool(
        description="Send the latest message of the named agent to the user, unchanged. Use it "
        "when that message already answers the user, rather than saying it again."
    )
    def forward_message(from_agent: str, runtime: ToolRuntime) -> Any:
        latest = {
            message.name.casefold(): message
            for message in messages_of(runtime.state)
            if isinstance(message, AIMessage) and message.name
            if not message.response_metadata.get(HANDED_BACK)
        }
        if (found := latest.get(from_agent.casefold())) is None:
            return f"There is no message from {from_agent!r}. {suggest(from_agent, latest)}"
        forwarded = AIMessage(found.content, name=supervisor_name)
        update = {**_for_parent(values_of(runtime.state)), "messages": [forwarded]}
        return Command(graph=Command.PARENT, update=update)

    return forward_message
