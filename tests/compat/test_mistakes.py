"""A beginner's slips, and habits from LangGraph that lgkit cannot follow, each get their remedy."""

import warnings
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool

from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.graph import MessagesState
from lgkit.prebuilt import InjectedState
from tests.compat.runtimes import THREAD, mark


@pytest.mark.parametrize(
    "slip, kind, remedy",
    [
        (lambda b: b.compile(InMemorySaver), TypeError, r"parentheses: InMemorySaver\("),
        (lambda b: b.add_node(mark("n"), "n"), TypeError, "name goes first"),
        (lambda b: b.add_node("n", {"x": 1}), TypeError, "Node 'n'.*without calling it"),
        (lambda b: b.add_conditional_edges("a", {"x": "a"}), TypeError, "after 'a' is missing"),
        (lambda b: b.add_edge("a", "END").compile(), ValueError, "constant END, without quotes"),
        (lambda b: b.add_edge("start", "a").compile(), ValueError, "constant START"),
        (lambda b: b.invoke({}), AttributeError, r"compile\(\).invoke"),
        (lambda b: b.compile().draw_mermaid(), AttributeError, r"get_graph\(\).draw_mermaid"),
        (lambda b: b.compile().add_node("n"), AttributeError, "on the builder"),
    ],
)
def test_a_slip_in_building_names_its_remedy(kit, slip, kind, remedy):
    with pytest.raises(kind, match=remedy):
        slip(kit.builder("a"))


def test_an_answer_to_a_thread_that_never_ran_is_pointed_out(kit):
    with pytest.warns(UserWarning, match="Nothing is paused on the thread 't'"):
        kit.saved("a").invoke(kit.Command(resume="yes"), THREAD)


def test_a_mistyped_input_key_is_pointed_out_and_an_extra_one_is_not(kit):
    graph = kit.graph("a")
    with pytest.warns(UserWarning, match="'X'.*Did you mean 'x'"):
        graph.invoke({"X": 1})
    with warnings.catch_warnings(action="error"):
        assert graph.invoke({"x": 1, "X": 2, "user": "me"}) == {"log": ["a"], "x": 1}


@pytest.mark.parametrize("base", [InMemorySaver, BaseCheckpointSaver])
@pytest.mark.parametrize("method", ["put", "aput", "put_writes", "aput_writes"])
def test_a_saver_that_writes_as_langgraphs_do_is_refused(base, method):
    with pytest.raises(TypeError, match=f"Mine defines {method}, which lgkit never calls"):
        type("Mine", (base,), {method: lambda *args: None})


def test_a_saver_that_overrides_reading_is_told_that_graphs_go_past_it():
    with pytest.warns(UserWarning, match="Mine overrides get_tuple, which a graph never calls"):
        type("Mine", (InMemorySaver,), {"get_tuple": lambda *args: None})


class Account(MessagesState):
    user: str


def test_injected_state_that_lacks_a_key_names_tool_key_and_remedy(kit):
    @tool
    def greet(state: Annotated[Account, InjectedState]) -> str:
        """Greet the user."""
        return state["user"]

    asking = AIMessage("", tool_calls=[{"name": "greet", "args": {}, "id": "1"}])
    graph = kit.graph("t", Account, t=kit.ToolNode([greet]))
    with pytest.raises(ValueError, match=r"'greet'.*state\.user.*NotRequired"):
        graph.invoke({"messages": [asking]})
