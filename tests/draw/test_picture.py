from functools import partial
from typing import Literal, TypedDict

import langgraph.graph
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.runnables import RunnableLambda

from lgkit.graph import END, START, StateGraph
from lgkit.types import Command


class State(TypedDict):
    n: int


def idle(state):
    return {}


def arrows(graph, **options):
    return set(graph.get_graph(**options).draw_ascii().replace("__", "").splitlines())


@st.composite
def plans(draw, depth=2):
    """Nodes that are all reachable and can all finish: (name, inner plan, targets, is routed)."""
    names = ["a", "b", "查 询", "d"][: draw(st.integers(1, 4))]
    plan = [(START, None, ["a"], draw(st.booleans()))]
    for name, following in zip(names, [*names[1:], END], strict=True):
        inner = draw(st.none() | plans(depth - 1)) if depth else None
        extra = draw(st.lists(st.sampled_from([*names, END]), max_size=2))
        routed = bool(extra) or draw(st.booleans())
        plan.append((name, inner, list(dict.fromkeys([following, *extra])), routed))
    return plan


def build(builder_class, plan):
    builder = builder_class(State)
    for name, inner, targets, routed in plan:
        if name != START:
            builder.add_node(name, build(builder_class, inner) if inner else idle)
        if routed:
            builder.add_conditional_edges(name, lambda state: state["n"], dict(enumerate(targets)))
        else:
            builder.add_edge(name, targets[0])
    return builder.compile(interrupt_before=["a"])


@settings(max_examples=40)
@given(plans(), st.sampled_from([False, 1, True]))
def test_agrees_with_langgraph(plan, xray):
    def observe(builder_class):
        drawn = build(builder_class, plan).get_graph(xray=xray)
        return {(n.id, n.name, str(n.metadata)) for n in drawn.nodes.values()}, set(drawn.edges)

    assert observe(StateGraph) == observe(langgraph.graph.StateGraph)


def test_half_built():
    builder = StateGraph(State)
    assert list(builder.get_graph().nodes) == [START]
    builder.add_node("alone", idle).add_edge(START, "later")
    builder.add_conditional_edges("later", lambda state: "typo" if state else END)
    nodes = builder.get_graph().nodes
    assert [name for name in nodes if nodes[name].missing] == ["later", "typo"]
    assert arrows(builder) == {"alone", "start ----> later", "later ....> typo", "later ....> end"}
    assert "not added" in builder._repr_mimebundle_()["image/svg+xml"]


def test_a_router_that_cannot_be_read_may_go_anywhere():
    builder = StateGraph(State).add_sequence([("a", idle), ("b", idle)]).set_entry_point("a")
    builder.add_conditional_edges("b", lambda state: state["next"])
    assert arrows(builder) >= {"b ....> a", "b ....> b", "b ....> end"}


def test_labels_defaults_joins_and_dead_ends():
    builder = StateGraph(State).add_node("a", idle).add_node("b", idle).add_node("c", idle)
    builder.add_conditional_edges(START, lambda state: state["n"], {1: "a", 2: "a"}, default="b")
    builder.add_edge(["a", "b"], "c")
    assert arrows(builder.compile()) == {
        *("start ..[1 / 2]..> a", "start ..[default]..> b"),
        *("a ----> c", "b ----> c", "c ----> end"),
    }


def test_command_targets():
    def annotated(state) -> Command[Literal["labelled"]]:
        return Command(goto=state["next"])

    builder = StateGraph(State).add_node(annotated).set_entry_point("annotated")
    builder.add_node("labelled", idle, destinations={"undeclared": "on"})
    builder.add_node(
        "undeclared",
        lambda state: Command(goto=END),
        error_handler=lambda state, error: Command(goto="annotated"),
    )
    assert arrows(builder.compile()) == {
        *("start ----> annotated", "annotated ....> labelled", "labelled ..[on]..> undeclared"),
        *("undeclared ....> end", "undeclared ..[on error]..> annotated"),
    }


def test_a_subgraph_that_hands_over_to_its_parent():
    child = StateGraph(State).add_node("i", lambda state: Command(goto="b", graph=Command.PARENT))
    builder = StateGraph(State).add_node("a", child.set_entry_point("i").compile())
    graph = builder.add_node("b", idle).set_entry_point("a").compile()
    assert "a ....> b" in arrows(graph)
    assert "a:i ....> b" in arrows(graph, xray=True)


def test_xray_opens_a_graph_that_is_called_but_not_the_graph_itself():
    child = StateGraph(State).add_node("i", idle).set_entry_point("i").compile()
    builder = StateGraph(State).add_node("call", lambda state: child.invoke(state))
    builder.add_node("again", lambda state: graph.invoke(state)).add_edge("call", "again")
    graph = builder.set_entry_point("call").compile()
    assert set(graph.get_graph(xray=True).nodes) == {START, "call:i", "again", END}


def documented(state, extra=None):
    """查询库存。

    More.
    """


@pytest.mark.parametrize(
    ("action", "description", "shown"),
    [
        (documented, None, "查询库存。"),
        (partial(documented, extra=1), None, "查询库存。"),
        (RunnableLambda(documented), None, "查询库存。"),
        (documented, "Given", "Given"),
        (documented, "", None),
        (RunnableLambda(idle) | idle, None, None),
    ],
)
def test_description(action, description, shown):
    builder = StateGraph(State).add_node("a", action, description=description)
    assert builder.get_graph().nodes["a"].description == shown


def test_show(capsys):
    builder = StateGraph(State).add_node("a", idle).set_entry_point("a")
    for graph in (builder, builder.compile()):
        graph.show("mermaid")
        assert "__start__ --> a;" in capsys.readouterr().out


def test_parallel_parts_are_named():
    builder = StateGraph(State).add_parallel_nodes("both", {"risk": idle, "copy": idle}, documented)
    assert builder.get_graph().nodes["both"].description == "At once: risk, copy"
