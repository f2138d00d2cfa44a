"""The graphs whose runs lgkit 0.1.0 saved in `saved-v1`, on Python 3.11.

Those files hold fingerprints of the functions here too, so neither may be changed.
"""

from langchain_core.tools import tool

from lgkit.graph import START, MessagesState, StateGraph
from lgkit.models import ScriptedChatModel, call
from lgkit.prebuilt import (
    ToolNode,
    ValidationNode,
    create_forward_message_tool,
    create_handoff_tool,
    create_react_agent,
    create_supervisor,
    create_swarm,
    tools_condition,
)

QUESTION = {"messages": [("user", "二加三等于几")]}


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def adding():
    return ScriptedChatModel([call("add", a=2, b=3), "{result}", {"total": 5}])


def agent(function=add):
    return create_react_agent(adding(), [function], name="math")


def agent_with_hooks():
    return create_react_agent(
        adding(),
        [add, tool("add_and_stop", return_direct=True)(add)],
        prompt="Be brief.",
        pre_model_hook=lambda state: {"llm_input_messages": state["messages"]},
        post_model_hook=lambda state: None,
        response_format={"title": "Sum", "type": "object", "properties": {}},
        version="v1",
    )


def loop_around(node):
    model = adding().bind_tools([add])
    builder = StateGraph(MessagesState).add_node("tools", node)
    builder.add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
    builder.add_edge(START, "model").add_edge("tools", "model")
    return builder.add_conditional_edges("model", tools_condition).compile()


def tool_loop():
    return loop_around(ToolNode([add]))


def validation_loop():
    return loop_around(ValidationNode([add]))


def supervisor():
    boss = ScriptedChatModel([call("transfer_to_math"), call("forward_message", from_agent="math")])
    return create_supervisor([agent()], model=boss, tools=[create_forward_message_tool()]).compile()


def swarm():
    model = ScriptedChatModel([call("transfer_to_math")])
    desk = create_react_agent(model, [create_handoff_tool(agent_name="math")], name="desk")
    return create_swarm([desk, agent()], default_active_agent="desk").compile()


GRAPHS = [agent, agent_with_hooks, tool_loop, validation_loop, supervisor, swarm]
