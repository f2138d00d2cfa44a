"""Ready-made nodes and graphs: tools, an agent, and teams of agents.

- `ToolNode` runs the tools that a model asks for, and `tools_condition` routes to it.
- `create_react_agent` builds the whole loop of a model and its tools.
- `create_supervisor` and `create_swarm` join several agents into a team.

Unlike `lgkit.graph`, this package loads LangChain when it is imported.
"""

from lgkit.prebuilt._handoff import create_forward_message_tool, create_handoff_tool
from lgkit.prebuilt._supervisor import create_supervisor
from lgkit.prebuilt._swarm import SwarmState, add_active_agent_router, create_swarm
from lgkit.prebuilt.chat_agent_executor import create_react_agent
from lgkit.prebuilt.tool_node import (
    InjectedState,
    InjectedStore,
    ToolNode,
    ToolRuntime,
    tools_condition,
)
from lgkit.prebuilt.tool_validator import ValidationNode

__all__ = [
    "InjectedState",
    "InjectedStore",
    "SwarmState",
    "ToolNode",
    "ToolRuntime",
    "ValidationNode",
    "add_active_agent_router",
    "create_forward_message_tool",
    "create_handoff_tool",
    "create_react_agent",
    "create_supervisor",
    "create_swarm",
    "tools_condition",
]
