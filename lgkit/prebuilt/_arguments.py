"""Read the arguments that the agent, the supervisor and the swarm have in common."""

import warnings
from collections.abc import Sequence
from typing import Any

from lgkit._text import listed
from lgkit.prebuilt.tool_node import ToolNode

_RENAMED = {"state_modifier": "prompt", "messages_modifier": "prompt", "system_prompt": "prompt"}


def context_schema_from(caller: str, schema: type | None, others: dict[str, Any]) -> type | None:
    """Return the context schema, given by either of its names, and refuse any other keyword."""
    if unknown := sorted(others.keys() - {"config_schema"}):
        hints = "".join(
            f" Pass {name} as {_RENAMED[name]}=." for name in unknown if name in _RENAMED
        )
        raise TypeError(f"{caller}() got unexpected keyword arguments: {listed(unknown)}.{hints}")
    if others:
        message = f"config_schema is deprecated. Pass context_schema to {caller}()."
        warnings.warn(message, DeprecationWarning, stacklevel=3)
    return schema or others.get("config_schema")


def split_tools(tools: Sequence[Any] | ToolNode) -> tuple[ToolNode, list[Any]]:
    """Return the node that runs the tools, and all that the model is offered.

    A dict describes a tool that the model's provider runs itself.
    """
    if isinstance(tools, ToolNode):
        return tools, list(tools.tools_by_name.values())
    if callable(tools) or hasattr(tools, "invoke"):
        raise TypeError("An agent takes a list of tools, even of one: tools=[my_tool].")
    tools = list(tools)
    node = ToolNode([tool for tool in tools if not isinstance(tool, dict)])
    return node, [*node.tools_by_name.values(), *(tool for tool in tools if isinstance(tool, dict))]
