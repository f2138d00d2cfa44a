"""Mistakes that beginners make, and that LangGraph lets pass or does not explain."""

import pytest
from langchain_core.messages import AIMessage

from lgkit.checkpoint.memory import InMemorySaver
from lgkit.errors import InvalidUpdateError
from lgkit.graph import START, MessagesState, StateGraph
from tests.engine.graphs import THREAD, State, line


def test_a_router_sees_an_undeclared_key_of_its_own_node():
    builder = StateGraph(State).add_node("a", lambda s: {"next": "b"}).add_edge(START, "a")
    builder.add_node("b", lambda s: {"log": list(s)})
    builder.add_conditional_edges("a", lambda s: s["next"])
    with pytest.warns(UserWarning, match="'a' returned the key 'next'"):
        assert builder.compile().invoke({}) == {"log": ["log"]}


def test_a_node_annotated_with_the_builders_class_gets_the_state():
    def node(state: StateGraph):
        return {"n": state["n"] + 1}

    assert line(node).invoke({"n": 1}, THREAD)["n"] == 2


def test_a_child_with_its_own_saver_runs_under_a_parent_with_none():
    child = line(lambda s: {"n": 1}, checkpointer=InMemorySaver())
    assert line(child, checkpointer=None).invoke({})["n"] == 1


def test_end_in_quotes_is_pointed_to_the_constant():
    builder = StateGraph(State).add_node("a", lambda s: None).add_edge(START, "a")
    with pytest.raises(ValueError, match="constant END"):
        builder.add_edge("a", "END").compile()


def test_a_bare_message_is_shown_how_to_be_returned():
    graph = line(lambda s: AIMessage("hi"), schema=MessagesState)
    with pytest.raises(InvalidUpdateError, match=r"AIMessage.*'a'.*\{'messages': \[message\]\}"):
        graph.invoke({}, THREAD)
