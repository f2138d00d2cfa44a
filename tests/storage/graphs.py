"""The small graphs that the storage tests run."""

import operator
from typing import Annotated, Any, TypedDict

from lgkit.graph import END, START, StateGraph
from lgkit.types import interrupt


class State(TypedDict, total=False):
    n: int
    until: int
    trail: Annotated[list, operator.add]
    value: Any


def on(thread_id="t"):
    return {"configurable": {"thread_id": thread_id}, "recursion_limit": 10**7}


def line(saver, schema=State, **nodes):
    builder, previous = StateGraph(schema), START
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(previous, name)
        previous = name
    return builder.compile(checkpointer=saver)


def loop(saver, node, schema=State):
    """Repeat `node`, counting in `n`, until that reaches `until`."""
    builder = StateGraph(schema)
    builder.add_node("step", lambda state: {"n": state["n"] + 1, **(node(state) or {})})
    builder.add_edge(START, "step")
    builder.add_conditional_edges("step", lambda s: "step" if s["n"] < s["until"] else END)
    return builder.compile(checkpointer=saver)


def counter(saver, before_step=lambda n: None):
    def step(state):
        before_step(state["n"])
        return {"trail": [state["n"]]}

    return loop(saver, step)


def count(saver, until, thread_id="t"):
    return counter(saver).invoke({"n": 0, "until": until}, on(thread_id))


def counted(until):
    return {"n": until, "until": until, "trail": list(range(until))}


def approval(saver):
    return line(
        saver,
        起草=lambda state: {"trail": ["草稿"]},
        审批=lambda state: {"trail": [interrupt({"问题": "批准吗？"})]},
    )


def history(graph, config=None):
    """Return what does not depend on ids or clocks."""
    return [
        (s.values, s.next, s.metadata["source"], s.metadata["step"], [t.result for t in s.tasks])
        for s in graph.get_state_history(config or on())
    ]
