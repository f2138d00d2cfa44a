"""A router with no schema of its own also sees what its node returned."""

import operator
from typing import Annotated, TypedDict

import pytest

from tests.compat.runtimes import END, START, THREAD

pytestmark = pytest.mark.filterwarnings("ignore:.*which the state lacks")


class Question(TypedDict):
    question: str


class Whole(Question):
    verdict: str
    log: Annotated[list, operator.add]


class Private(Question):
    secret: str


IN = {"question": "?", "log": ["in"]}
RETURNED = {"verdict": "good", "log": ["judge"], "stray": 1}


def judge(state: Question):
    return dict(RETURNED)


def watched(lg, action, router=None, **options):
    seen = []
    builder = lg.builder("a", Whole, a={"action": action, **options})
    builder.add_conditional_edges("a", router or (lambda state: seen.append(state) or END))
    return lg.save(builder, cache=lg.InMemoryCache()), seen


def test_keys_outside_the_nodes_own_schema(lg):
    graph, seen = watched(lg, judge)
    graph.invoke(IN, THREAD)
    graph.update_state(THREAD, {"verdict": "bad"}, as_node="a")
    assert seen == [{**RETURNED, "question": "?"}, {"verdict": "bad", "question": "?"}]


def test_not_those_of_a_command(lg):
    graph, seen = watched(lg, lambda s: lg.Command(update=RETURNED), input_schema=Question)
    graph.invoke(IN, THREAD)
    assert seen == [{"question": "?"}]


def test_an_annotated_router_sees_only_its_schema(lg):
    def route(state: Whole):
        assert state == {"question": "?", "verdict": "good", "log": ["in", "judge"]}
        return END

    assert watched(lg, judge, route)[0].invoke(IN, THREAD)["verdict"] == "good"


def test_the_private_keys_of_a_subgraph(lg):
    graph, seen = watched(lg, lg.graph("i", Private, i=lambda s: {"secret": "茶"}))
    graph.invoke(IN, THREAD)
    assert seen == [{**IN, "secret": "茶"}]


def test_the_whole_input_after_start(lg):
    builder = lg.StateGraph(Whole, input_schema=Question).add_node(judge)
    graph = builder.add_conditional_edges(START, lambda state: state["mode"]).compile()
    assert graph.invoke({"question": "?", "mode": "judge"})["verdict"] == "good"
    assert graph.invoke({"question": "?", "mode": END})["log"] == []


def test_after_a_cache_hit(lg):
    graph, _ = watched(lg, judge, lambda s: END * s["stray"], cache_policy=lg.CachePolicy())
    graph.invoke(IN, THREAD)
    (chunk,) = graph.stream(IN, THREAD)
    assert chunk["__metadata__"] == {"cached": True}


def test_when_routing_again_after_a_failure(kit):
    seen = []

    def route(state):
        seen.append(state["verdict"])
        return [None, END][len(seen) - 1]

    graph, _ = watched(kit, judge, route)
    with pytest.raises(ValueError, match="valid destination"):
        graph.invoke(IN, THREAD)
    graph.invoke(None, THREAD)
    assert seen == ["good", "good"]
