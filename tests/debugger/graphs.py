"""Small graphs, built on whichever runtime a test is given."""

import linecache
import operator
from typing import Annotated, TypedDict
from uuid import uuid4

START, END = "__start__", "__end__"
THREAD = {"configurable": {"thread_id": "t"}}
PATIENCE = 30
"""Seconds to wait for an event that should come at once."""


class Sum(TypedDict):
    n: int
    log: Annotated[list, operator.add]
    profile: dict


def chain(rt, schema=Sum, /, **nodes):
    builder, previous = rt.StateGraph(schema), START
    for name, action in nodes.items():
        builder.add_node(name, action).add_edge(previous, name)
        previous = name
    return builder


def line(rt, saver=None, /, **nodes):
    return chain(rt, **nodes).compile(checkpointer=saver)


def side_by_side(rt, saver=None, /, **nodes):
    builder = rt.StateGraph(Sum)
    for name, action in nodes.items():
        builder.add_node(name, action).add_edge(START, name)
    return builder.compile(checkpointer=saver)


def logs(name, ran=None):
    def node(state):
        if ran is not None:
            ran.append(name)
        return {"log": [name]}

    return node


def maths(rt, ran=None, saver=None):
    ran = [] if ran is None else ran

    def node(name, change):
        return lambda s: ran.append(name) or {"n": change(s["n"]), "log": [name]}

    return line(
        rt,
        saver,
        add=node("add", lambda n: n + 1),
        double=node("double", lambda n: n * 2),
        negate=node("negate", lambda n: -n),
    )


def spinner(rt, action=lambda s: {"n": s["n"] + 1}):
    return chain(rt, spin=action).add_edge("spin", "spin").compile()


def asks(rt, *questions):
    return lambda state: {"log": [rt.interrupt(question) for question in questions]}


def rows(frame, *columns):
    return sorted(frame[list(columns)].itertuples(index=False, name=None), key=str)


def cell(source, namespace=None):
    """Run source as a notebook does, in a namespace that outlives it, with its lines kept."""
    namespace = {"__name__": "__main__", "ran": []} if namespace is None else namespace
    name = f"<cell {uuid4().hex}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), namespace)
    return namespace
