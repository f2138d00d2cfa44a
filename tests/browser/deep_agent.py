"""A deep agent that buys drinks. A browser test runs this file as a notebook's first cell.

Two sub-agents work at once. The one on coffee misspells its query unless its prompt warns it, and
the main agent goes on without it. `acted` lists the tool calls that have returned.
"""

from deepagents import create_deep_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.messages import ToolMessage

from lgkit.models import ScriptedChatModel, call

ORDER = {"messages": [("user", "Price tea and coffee, and refund order A1.")]}
acted = []


def note(drink: str) -> str:
    """Open a file on a drink."""
    acted.append(f"note {drink}")
    return f"Opened a file on {drink}"


def search(q: str) -> str:
    """Look up a price."""
    price = {"tea": "Tea costs 4 a cup", "coffee": "Coffee costs 5 a cup"}[q]
    acted.append(f"search {q}")
    return price


def refund(order: str, amount: int) -> str:
    """Pay money back."""
    acted.append(f"refund {order} {amount}")
    return f"Refunded {amount}"


def research(chat):
    drink = chat.question
    query = "cofee" if drink == "coffee" and "spelling" not in chat.system else drink
    return [call("note", drink=drink), call("search", q=query), chat.result]


@wrap_tool_call
def carry_on(request, handler):
    try:
        return handler(request)
    except KeyError:
        return ToolMessage("Nothing found", tool_call_id=request.tool_call["id"])


def buyer():
    researcher = {
        "name": "researcher",
        "description": "Finds the price of a drink.",
        "system_prompt": "You research one drink. Use the search tool.",
        "model": ScriptedChatModel(research, delay=0.01),
        "tools": [note, search],
    }
    tea, coffee = (
        call("task", description=drink, subagent_type="researcher") for drink in ("tea", "coffee")
    )
    script = [tea + coffee, call("refund", order="A1", amount=899), "{results}"]
    return create_deep_agent(
        ScriptedChatModel(script, delay=0.005),
        [refund],
        subagents=[researcher],
        middleware=[carry_on],
        interrupt_on={"refund": True},
    )
