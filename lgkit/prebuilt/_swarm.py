"""Agents that pass the conversation among themselves, with nobody in charge."""

from collections.abc import Sequence
from typing import Any

from lgkit._text import suggest
from lgkit.graph import START, MessagesState, StateGraph
from lgkit.prebuilt._arguments import context_schema_from
from lgkit.prebuilt._handoff import check_destinations, destinations_in, named_agents
from lgkit.prebuilt._state import values_of
from lgkit.prebuilt.tool_node import ToolNode


class SwarmState(MessagesState):
    active_agent: str | None
    """Who was last handed the conversation, and so gets the user's next message."""


def add_active_agent_router(
    builder: StateGraph, *, route_to: list[str], default_active_agent: str
) -> StateGraph:
    """Start each run of `builder` at the agent that the state's `active_agent` names."""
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
    """Return a builder of named agents that reach each other through `create_handoff_tool`.

    Compile it with a checkpointer, and the next turn goes to the agent that spoke last.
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
