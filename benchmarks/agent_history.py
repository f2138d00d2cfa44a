"""Size an agent's history in each library's SQLite saver: `python benchmarks/agent_history.py`.

Each turn is four messages: a question, a tool call, its result and an answer. The three with text
have 500 characters of seeded random words.
"""

import random
import string
import tempfile
from pathlib import Path

from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver as TheirSaver

from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.models import ScriptedChatModel, call

TURNS = 50
dice = random.Random()


def text():
    return "".join(dice.choices(string.ascii_lowercase + " " * 5, k=500))


@tool
def look_up() -> str:
    """Look something up."""
    return text()


def reply(chat):
    return text() if chat.messages[-1].type == "tool" else call("look_up")


def measure(make_agent, saver_class):
    dice.seed(0)
    with tempfile.TemporaryDirectory() as folder:
        with saver_class.from_conn_string(f"{folder}/history.db") as saver:
            agent = make_agent(ScriptedChatModel(reply), [look_up], checkpointer=saver)
            for _ in range(TURNS):
                state = agent.invoke({"messages": [text()]}, {"configurable": {"thread_id": "1"}})
        assert len(state["messages"]) == 4 * TURNS
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
    return f"{size / 1e6:.2f} MB"


def main():
    print("| Agent | LangGraph's `SqliteSaver` | lgkit's |\n|---|---:|---:|")
    for make_agent in create_agent, create_deep_agent:
        theirs, ours = (measure(make_agent, each) for each in (TheirSaver, SqliteSaver))
        print(f"| `{make_agent.__name__}` | {theirs} | {ours} |")


if __name__ == "__main__":
    main()
