"""Lesson 4: tools and streaming."""

from collections.abc import Iterable
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage

from lgkit.graph import MessagesState
from lgkit.models import ScriptedChatModel, call
from lgkit.prebuilt import create_react_agent
from lgkit.workshop._trial import Outcome, Points, Trial, alone, attempt, exercise, same


def find_order(customer: str) -> str:
    """Return the number of a customer's latest order."""
    return "A17"


def track(order: str) -> str:
    """Return where an order is."""
    return "Oslo"


def tracking_model() -> ScriptedChatModel:
    script = [call(find_order, customer="Mei"), call(track, order="A17"), "It is in {result} now."]
    return ScriptedChatModel(script)


def _wishes(*wanted: tuple[str, str, str]) -> AIMessage:
    calls = [{"name": name, "args": {"product": product}, "id": id} for name, product, id in wanted]
    return AIMessage("", tool_calls=calls)


@exercise("4.1", "Do what run_tool does, for each wish in tool_calls, and return them in one list.")
def answer_every_call(node: Any) -> Points:
    trial = Trial(alone(MessagesState, "run_all_tools", node))

    def results_of(*chat: object) -> tuple[Outcome, list[Any]]:
        run = trial.start({"messages": list(chat)})
        return run, run.state["messages"][len(chat) :]

    def by_call(results: list[Any]) -> list[tuple[str, str]]:
        return sorted((getattr(result, "tool_call_id", ""), result.text) for result in results)

    two = _wishes(("check_stock", "camera", "first"), ("get_price", "laptop", "second"))
    run, results = results_of("Camera and laptop?", two)
    yield run.same("Two calls give two tool messages", [m.type for m in results], ["tool"] * 2)
    yield run.same("Each holds its tool's result", sorted(m.text for m in results), ["7", "900"])
    wanted = [("first", "7"), ("second", "900")]
    yield run.same("Each has the id of its own call", by_call(results), wanted)
    earlier = [_wishes(("get_price", "camera", "old")), ToolMessage("450", tool_call_id="old")]
    stock = {"camera": "7", "laptop": "0", "phone": "52"}
    three = _wishes(*(("check_stock", product, product) for product in stock))
    run, results = results_of("Camera?", *earlier, three)
    claim = "Later in a chat, one tool is called three times"
    yield run.same(claim, by_call(results), list(stock.items()))


@exercise("4.2", "Bind the tools to the model. After the tools, always go back to the model.")
def build_the_loop(build_agent: Any) -> Points:
    def chat(model: ScriptedChatModel, *tools: object) -> tuple[Outcome, list[str], str]:
        builder = attempt(build_agent, model, list(tools))
        run = Trial(builder).start({"messages": "Where is my order?"})
        messages = run.state["messages"]
        return run, [m.text for m in messages if m.type == "tool"], messages[-1].text

    run, results, last = chat(tracking_model(), find_order, track)
    yield run.same("Both tools run, one after the other", results, ["A17", "Oslo"])
    yield run.same("The model has the last word", last, "It is in Oslo now.")
    at_once = call(track, order="A17") + call(track, order="B2")
    run, results, _ = chat(ScriptedChatModel([at_once, "Both are in Oslo."]), track)
    yield run.same("Two calls in one reply both run", results, ["Oslo", "Oslo"])
    run, *_ = chat(ScriptedChatModel("Which order?"), track)
    said = [message.text for message in run.state["messages"][1:]]
    yield run.same("A reply with no call ends the run", said, ["Which order?"])


@exercise("4.3", "Take the loop from the cell above, and yield where it prints.")
def only_the_answer(answer_tokens: Any) -> Points:
    look = 'print each token with about["langgraph_node"]'

    def pieces_of(model: ScriptedChatModel, question: str) -> list[object]:
        given = attempt(answer_tokens, create_react_agent(model, [find_order, track]), question)
        pieces = attempt(list, given) if isinstance(given, Iterable) else []
        return [piece for piece in pieces if piece != ""]

    pieces = pieces_of(tracking_model(), "Where is my order?")
    text = "".join(map(str, pieces))
    yield same("The pieces make up the answer, and nothing else", text, "It is in Oslo now.", look)
    echo = ScriptedChatModel("You said: {question}")
    tokens = [token.content for token in echo.stream("Oslo, A17") if token.content]
    claim = "Another answer comes in several pieces, as the model wrote them"
    yield same(claim, pieces_of(echo, "Oslo, A17"), tokens, 'stream_mode="messages"')
