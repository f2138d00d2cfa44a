"""Lesson 4: tools and streaming."""

from typing import Any

from langchain_core.messages import AIMessage

from lgkit.models import ScriptedChatModel, call
from lgkit.prebuilt import create_react_agent
from lgkit.workshop._report import Point
from lgkit.workshop._trial import Points, Trial, exercise, same


def find_order(customer: str) -> str:
    """Return the number of a customer's latest order."""
    return "A17"


def track(order: str) -> str:
    """Return where an order is."""
    return "Oslo"


def tracking_model() -> ScriptedChatModel:
    script = [call(find_order, customer="Mei"), call(track, order="A17"), "It is in {result} now."]
    return ScriptedChatModel(script)


@exercise("4.1", "Do what run_tool does, for each wish in tool_calls, and return them in one list.")
def answer_every_call(node: Any) -> Points:
    calls = [
        {"name": "check_stock", "args": {"product": "camera"}, "id": "first"},
        {"name": "get_price", "args": {"product": "laptop"}, "id": "second"},
    ]
    update = node({"messages": [AIMessage("", tool_calls=calls)]}) or {}
    results = update.get("messages", [])
    look = 'put your node into a graph, and step through "Tell me about the camera."'
    yield same("Two calls give two tool messages", [m.type for m in results], ["tool"] * 2, look)
    yield same("Each holds its tool's result", [m.content for m in results], ["7", "900"], look)
    ids = [getattr(message, "tool_call_id", None) for message in results]
    yield same("Each has the id of its own call", ids, ["first", "second"], look)


@exercise("4.2", "Bind the tools to the model. After the tools, always go back to the model.")
def build_the_loop(build_agent: Any) -> Points:
    builder = build_agent(tracking_model(), [find_order, track])
    run = Trial(builder).start({"messages": "Where is my order?"})
    messages = run.state["messages"]
    look = "draw the builder: is there a way back from the tools?"
    results = [message.content for message in messages if message.type == "tool"]
    yield same("Both tools run, one after the other", results, ["A17", "Oslo"], look)
    yield same("The model has the last word", messages[-1].content, "It is in Oslo now.", look)


@exercise("4.3", "Take the loop from the cell above, and yield where it prints.")
def only_the_answer(answer_tokens: Any) -> Points:
    graph = create_react_agent(tracking_model(), [find_order, track])
    pieces = list(answer_tokens(graph, "Where is my order?") or [])
    look = 'print each token with about["langgraph_node"]'
    text = "".join(map(str, pieces))
    yield same("The pieces make up the answer, and nothing else", text, "It is in Oslo now.", look)
    found = f"It came in {len(pieces)}."
    yield Point(len(pieces) > 1, "It comes in several pieces", found, 'stream_mode="messages"')
