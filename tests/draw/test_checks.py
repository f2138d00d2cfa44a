import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.tools import tool

from lgkit.errors import GraphRecursionError, InvalidUpdateError
from lgkit.graph import END, START, MessagesState, StateGraph
from lgkit.prebuilt import (
    ToolNode,
    create_handoff_tool,
    create_react_agent,
    create_swarm,
    tools_condition,
)
from lgkit.types import Command, Send, interrupt


class State(TypedDict):
    n: int
    log: Annotated[list, operator.add]


def log(state):
    return {"log": [1]}


def count(state):
    return {"n": 1}


def graph(edges, routers=None, **actions):
    """`edges` reads "^a ab b$": ^ is START, $ is END, and "abc" joins a and b into c."""
    builder, terminals = StateGraph(State), {"^": START, "$": END}
    for name in sorted({*edges, *actions} - {" ", *terminals}):
        builder.add_node(name, actions.get(name, log))
    for *sources, target in ([terminals.get(c, c) for c in word] for word in edges.split()):
        builder.add_edge(sources if len(sources) > 1 else sources[0], target)
    for source, router in (routers or {}).items():
        builder.add_conditional_edges(source, *router if isinstance(router, tuple) else [router])
    return builder


def found(builder):
    return [(problem.kind, problem.node) for problem in builder.check()]


@tool
def escalate():
    """Hand over."""
    return Command(goto="c")


def sends(state):
    return [Send("b", n) for n in range(state["n"])]


def narrow(state: TypedDict("Narrow", {"log": list})):
    return state


SOUND = {
    "returns the little that it sees": graph("^a ^b", a=count, b=narrow),
    "returns what it was sent": graph("^a", {"a": sends}, b=lambda s: s),
    "line with no finish": graph("^a ab", a=count, b=count),
    "agent": graph("^a", {"a": tools_condition}, tools=log).add_edge("tools", "a"),
    "loop with an exit": graph("^a ba", {"a": lambda s: "b" if s["n"] else END}),
    "unreadable router": graph("^a ba ca", {"a": lambda s: s["next"]}, b=count, c=count),
    "either branch": graph("^a bd cd", {"a": lambda s: "b" if s["n"] else "c"}, b=count, c=count),
    "parallel with a reducer": graph("^a ^b abc", a=count, c=count),
    "branches of unequal length": graph("^a ^b bc", a=count, c=count),
    "writes only sometimes": graph("^a ^b", a=count, b=lambda s: {"n": 1} if s["n"] else {}),
    "map and reduce": graph("^a bc", {"a": (sends, ["b"])}, c=count),
    "sends until none are left": graph("^a ba", {"a": (sends, ["b"])}),
    "undeclared goto": graph("^a ba", a=lambda s: Command(goto="b" if s["n"] else END)),
    "goto only sometimes": graph("^a ba", a=lambda s: Command(goto="b") if s["n"] else {}),
    "goto from a tool": graph("^a", a=ToolNode([escalate]), c=log),
    "goto out of sight": graph("^a", a=lambda s: escalate.invoke({}), c=log),
    "goto from a merge": graph("", c=log)
    .add_parallel_nodes("p", {"x": log}, lambda results: Command(goto="c"))
    .add_edge(START, "p"),
    "chat": graph("^a ab ba", b=lambda s: {"log": [interrupt("?")]}),
    "edge to END beside a router": graph("^a a$ ba", {"a": lambda s: "b" if s["n"] else END}),
    "deferred": graph("^a", a=count).add_node("z", count, defer=True).add_edge(START, "z"),
}


@pytest.mark.parametrize("name", SOUND)
def test_no_false_alarm(name):
    assert found(SOUND[name]) == found(SOUND[name].compile()) == []


def test_a_breakpoint_is_a_way_out():
    assert found(graph("^a ab ba").compile(interrupt_before=["b"])) == []


def test_unreachable():
    assert found(graph("^a bc ca")) == [("unreachable", "b"), ("unreachable", "c")]


def test_missing_node():
    (problem,) = graph("^a", {"a": lambda s: "Review" if s else "review"}, review=log).check()
    assert problem[:2] == ("missing-node", "Review")
    assert "Did you mean 'review'?" in problem.message


@pytest.mark.parametrize(
    "builder",
    [
        graph("^a aa"),
        graph("^z za ab ba"),
        graph("^a ab ba b$"),
        graph("^a ab ba", {"b": lambda s: END}),
        graph("^a ab ac bca"),
        graph("^a ba ca", {"a": lambda s: "b" if s["n"] else "c"}),
        graph("^a ba", a=lambda s: Command(goto="b")),
    ],
)
def test_endless_loop(builder):
    assert found(builder) == [("endless-loop", "a")]
    with pytest.raises(GraphRecursionError):
        builder.compile().invoke({"n": 1}, {"recursion_limit": 20})


def test_double_edge():
    assert found(graph("^a ab", {"a": lambda s: "b" if s["n"] else END})) == [("double-edge", "b")]


@pytest.mark.parametrize(
    "builder",
    [
        graph("^b ^c", b=count, c=count),
        graph("^x ^y xb yc", b=count, c=lambda s: Command(update={"n": 2, "log": []})),
        graph("^b ^c", b=lambda s: s, c=count),
        graph("^b ^c", b=lambda s: {**s, "log": []}, c=count),
        graph("^a", {"a": lambda s: ["b", "c"]}, b=count, c=count),
        graph("^a", {"a": (lambda s: ["x", "y"], {"x": "b", "y": "c"})}, b=count, c=count),
        graph("^a ab", {"a": lambda s: "c" if s["n"] else END}, b=count, c=count),
        graph("^a", {"a": sends}, b=count),
    ],
)
def test_parallel_write(builder):
    assert found(builder) == [("parallel-write", "b")]
    assert "'n'" in builder.check()[0].message
    with pytest.raises(InvalidUpdateError):
        builder.compile().invoke({"n": 2})


def test_a_subgraph_is_checked_once_under_its_own_breakpoints():
    child = graph("^x xy yx").compile()
    (problem,) = graph("^a ab", a=child, b=lambda s: child.invoke(s)).check()
    assert problem[:2] == ("endless-loop", "a")
    assert problem.message.startswith("In the subgraph of 'a': The loop through 'x', 'y'")
    assert found(graph("^a", a=graph("^x xy yx").compile(interrupt_before=["y"]))) == []


def test_a_graph_that_calls_itself_is_checked_once():
    def again(state):
        return compiled.invoke({"n": 0}) if state["n"] else {"n": 0}

    builder = graph("^a ab", {"a": lambda s: "b" if s["n"] else END}, b=again)
    compiled = builder.compile()
    assert found(builder) == found(compiled) == [("double-edge", "b")]


def test_display():
    assert repr(graph("^a").check()) == "No problems found."
    problems = graph("^a").add_node("<i>", log).check()
    assert repr(problems).startswith("unreachable: No path leads from START to '<i>'")
    assert "&lt;i&gt;" in problems._repr_html_()


def test_prebuilt_graphs_are_sound():
    model = GenericFakeChatModel(messages=iter([]))

    def agent(name, *tools):
        return create_react_agent(lambda state, runtime: model, tools, name=name)

    first = agent("first", create_handoff_tool(agent_name="second"))
    second = agent("second", create_handoff_tool(agent_name="first"))
    by_hand = StateGraph(MessagesState).add_node(first).add_node(second).set_entry_point("first")
    for built in (first, by_hand, create_swarm([first, second], default_active_agent="first")):
        assert built.check() == []
        assert not any(node.missing for node in built.get_graph(xray=True).nodes.values())
