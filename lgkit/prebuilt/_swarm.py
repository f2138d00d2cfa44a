"""`create_swarm`: agents that pass the conversation among themselves, with nobody in charge.

Each handoff writes the receiver's name to the state's `active_agent`, and each run starts there.
"""

from collections.abc import Sequence
from typing import Any

from lgkit._text import suggest
from lgkit.graph import START, MessagesState, StateGraph
from lgkit.prebuilt._arguments import context_schema_from
from lgkit.prebuilt._handoff import check_destinations, destinations_in, named_agents
from lgkit.prebuilt._state import values_of
from lgkit.prebuilt.tool_node import ToolNode


class SwarmState(MessagesState):
    """The default state of `create_swarm`. Subclass it to add keys.

    Attributes:
        messages: The conversation, as in `MessagesState`.
        active_agent: The agent that was last handed the conversation, and so gets the user's next
            message. It is unset until the first handoff.
    """

    active_agent: str | None


def add_active_agent_router(
    builder: StateGraph, *, route_to: list[str], default_active_agent: str
) -> StateGraph:
    """Make each run start at the agent that the state's `active_agent` names.

    `create_swarm` does this itself. Call it when you lay out a swarm's graph by hand.

    Args:
        builder: The swarm's builder, which is changed and returned. Its state needs the key
            `active_agent`.
        route_to: The names of the agents' nodes.
        default_active_agent: The one of them to start at while `active_agent` is unset.
    """
    if "active_agent" not in builder._blueprint.keys:
        raise ValueError("A swarm's state needs the key 'active_agent'. Subclass SwarmState.")
    if default_active_agent not in route_to:
        raise ValueError(
            f"The default_active_agent {default_active_agent!r} is not one of the agents. "
            + suggest(default_active_agent, route_to)
        )

    def route_to_active_agent(state: Any) -> str:
        return values_of(state).get("active_agent") or default_active_agent

    builder.add_conditional_edges(START, route_to_active_agent, route_to)
    return builder


def create_swarm(
    agents: Sequence[Any],
    *,
    default_active_agent: str,
    state_schema: type = SwarmState,
    context_schema: type | None = None,
    **deprecated_kwargs: Any,
) -> StateGraph:
    """Return a builder for a team of agents that hand the conversation to each other.

    Compile it with a checkpointer, and the user's next message goes to the agent that spoke last.
    For LangGraph, this function is in the package `langgraph_swarm`.

    Args:
        agents: Compiled graphs, each with a `name` of its own and with tools from
            `create_handoff_tool` for the agents that it may hand over to.
        default_active_agent: The name of the agent that gets a thread's first message.
        state_schema: The class of the team's state: `SwarmState`, or another with its keys.
        context_schema: The class of the `context=` that a run is given.
        **deprecated_kwargs: `config_schema`, the old name of `context_schema`. Any other keyword
            raises `TypeError`.

    Example:
        to_refunds = create_handoff_tool(agent_name="refunds")
        sales = create_react_agent(model, [to_refunds], name="sales")
        refunds = create_react_agent(model, [refund], name="refunds")
        swarm = create_swarm([sales, refunds], default_active_agent="sales").compile(saver)
    """
    context_schema = context_schema_from("create_swarm", context_schema, deprecated_kwargs)
    members = named_agents(agents)
    builder = StateGraph(state_schema, context_schema=context_schema)
    add_active_agent_router(
        builder, route_to=list(members), default_active_agent=default_active_agent
    )
    for name, agent in members.items():
        destinations = destinations_in(_tools_of(agent))
        check_destinations(name, destinations, members)
        builder.add_node(name, agent, destinations=tuple(destinations))
    return builder


def _tools_of(agent: Any) -> list[Any]:
    specs = agent.builder.nodes.values() if hasattr(agent, "builder") else ()
    nodes = [spec.action for spec in specs if isinstance(spec.action, ToolNode)]
    return [tool for node in nodes for tool in node.tools_by_name.values()]
