"""Under `astream_events`, a Runnable that is a node reports each piece that it yields."""

import asyncio

import pytest
from langchain_core.runnables import RunnableGenerator, RunnableLambda, RunnableParallel

from tests.compat.runtimes import collect


async def spell(state):
    for piece in "abc":
        yield piece


async def shout(pieces):
    async for piece in pieces:
        yield piece.upper()


def logged(value):
    return {"log": [value]}


def watch(graph, name):
    """Return the pieces that `name` streamed, and the run's log."""
    events = asyncio.run(collect(graph.astream_events({"x": 0}, version="v2")))
    streamed = [e for e in events if (e["event"], e["name"]) == ("on_chain_stream", name)]
    return [e["data"]["chunk"] for e in streamed], events[-1]["data"]["output"]["log"]


@pytest.mark.parametrize("nested", [False, True])
def test_the_pieces_of_a_chain_are_reported_and_joined(lg, nested):
    graph = lg.graph("a", a=RunnableLambda(spell) | RunnableGenerator(shout) | logged)
    graph = lg.graph("s", s=graph) if nested else graph
    assert watch(graph, "spell") == (["a", "b", "c"], ["ABC"])
    assert watch(graph, "shout") == (["A", "B", "C"], ["ABC"])


def test_of_updates_that_a_generator_yields_the_last_counts(lg):
    async def count(state):
        for number in (1, 2):
            yield logged(number)

    assert watch(lg.graph("a", a=count), "count")[1] == [2]
    graph = lg.graph("a", a=RunnableLambda(count))
    assert watch(graph, "count") == ([logged(1), logged(2)], [2])
    assert asyncio.run(graph.ainvoke({}))["log"] == [2]


def test_the_parts_of_a_map_all_count(lg):
    node = RunnableParallel(x=lambda state: 1, log=RunnableLambda(spell) | (lambda text: [text]))
    assert watch(lg.graph("a", a=node), "spell") == (["a", "b", "c"], ["abc"])


def test_a_graph_in_a_chain_gives_its_result(lg):
    inner = lg.graph("i>j")
    for node in (inner | (lambda state: {"log": state["log"]}), RunnableLambda(lambda s: inner)):
        assert watch(lg.graph("a", a=node), "a")[1] == ["i", "j"]


def test_a_plain_generator_still_runs_and_a_retry_still_retries(kit):
    def plain(state):
        yield "a"
        yield "b"

    errors = [OSError()]

    def flaky(state):
        if errors:
            raise errors.pop()
        return logged("again")

    retried = RunnableLambda(flaky).with_retry(wait_exponential_jitter=False)
    graph = kit.graph("a>b", a=RunnableLambda(plain) | logged, b=retried)
    assert watch(graph, "plain")[1] == ["ab", "again"]
