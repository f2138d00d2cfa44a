"""LangGraph's graphs and agents, and a way to tell whether two savers hold the same history."""

import operator
from typing import Annotated, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from tests.compat.differential.observe import plain
from tests.compat.runtimes import THREAD, Api

LANGGRAPH, LGKIT = Api("langgraph"), Api("lgkit")


class Box(TypedDict):
    value: object


class Items(TypedDict):
    items: Annotated[list, operator.add]


class Plan(BaseChatModel):
    """Makes the listed (tool, args) calls, one a turn, and then repeats the last message."""

    calls: list = []  # noqa: RUF012
    _llm_type = property(lambda self: "plan")

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **_):
        done = sum(message.type == "tool" for message in messages)
        reply = AIMessage(f"said: {messages[-1].text}")
        if done < len(self.calls):
            name, args = self.calls[done]
            reply = AIMessage("", tool_calls=[{"name": name, "args": args, "id": f"call{done}"}])
        return ChatResult(generations=[ChatGeneration(message=reply)])


def thread(thread_id):
    return {"configurable": {"thread_id": thread_id}}


def without_ids(value):
    """Return plain data in which a message is its type and text."""
    if hasattr(value, "content"):
        return f"{value.type}: {value.text}"
    if isinstance(value, dict):
        return {key: without_ids(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_ids(item) for item in value]
    return value


def story(graph, config=THREAD):
    """Return what history shows, oldest first, in a form that two runs can be compared by."""
    snapshots = list(graph.get_state_history(config))[::-1]
    positions = {s.config["configurable"]["checkpoint_id"]: n for n, s in enumerate(snapshots)}
    return [
        {
            "values": without_ids(s.values),
            "next": s.next,
            "metadata": {key: s.metadata.get(key) for key in ("source", "step")},
            "parent": s.parent_config
            and positions[s.parent_config["configurable"]["checkpoint_id"]],
            "tasks": [(t.name, t.error, without_ids(t.result), len(t.interrupts)) for t in s.tasks],
            "children": [story(graph, t.state) for t in s.tasks if t.state],
            "questions": plain([pause.value for pause in s.interrupts]),
        }
        for s in snapshots
    ]
