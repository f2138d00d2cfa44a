"""What lgkit has and LangGraph lacks."""

import asyncio
import threading

import pytest

from tests.compat.runtimes import PATIENCE, START, THREAD, failing, mark, questions

IN = {"x": 0}


def test_a_limit_given_at_compile_time(kit):
    builder = kit.builder("again>again", again=lambda s: {"x": s["x"] + 1})
    graph = kit.save(builder, recursion_limit=10)
    for config, reached in [(THREAD, 10), ({**THREAD, "recursion_limit": 3}, 3)]:
        with pytest.raises(kit.GraphRecursionError, match="again"):
            graph.invoke(IN, config)
        assert graph.get_state(THREAD).values["x"] == reached


@pytest.mark.parametrize("value, ran", [("buy", "sales"), ("billing", "human"), (None, "human")])
def test_a_default_route(kit, value, ran):
    builder = kit.builder("", sales={}, human={})
    builder.add_conditional_edges(START, lambda s: value, {"buy": "sales"}, default="human")
    graph = builder.compile()
    assert graph.invoke(IN)["log"] == [ran]
    assert (START, "human") in {(e.source, e.target) for e in graph.get_graph().edges}


def test_a_default_route_must_exist(kit):
    with pytest.raises(ValueError, match="nobody"):
        kit.builder("a").add_conditional_edges("a", len, ["a"], default="nobody").compile()


def test_a_description_is_in_the_picture(kit):
    def documented(state):
        """From the docstring."""

    picture = kit.graph("a>b", a={"description": "Given outright"}, b=documented).get_graph()
    assert "Given outright" in picture.draw_dot()
    assert "From the docstring" in picture.draw_dot()


def review(kit, **functions):
    def merge(results):
        return {"log": [entry for result in results for entry in result["log"]]}

    builder = kit.builder("", after={}).add_parallel_nodes("review", functions, merge)
    return kit.save(builder.add_edge(START, "review").add_edge("review", "after"))


def test_parallel_nodes_run_at_once_and_merge_in_declared_order(kit):
    together = threading.Barrier(2)

    def reviewer(name):
        return lambda state: {"log": [name], "waited": together.wait(PATIENCE)}

    async def tech(state, config):
        return {"log": [config["configurable"]["thread_id"]]}

    graph = review(kit, risk=reviewer("risk"), copy=reviewer("copy"), tech=tech)
    assert graph.invoke(IN, THREAD)["log"] == ["risk", "copy", "t", "after"]
    assert asyncio.run(graph.ainvoke(IN, THREAD))["log"] == ["risk", "copy", "t", "after"] * 2


def test_parallel_nodes_each_get_their_own_answer(kit):
    graph = review(kit, risk=kit.asking("risk"), copy=kit.asking("copy"))
    answers = {p.id: p.value.upper() for p in graph.invoke(IN, THREAD)["__interrupt__"]}
    assert graph.invoke(kit.Command(resume=answers), THREAD)["log"] == ["RISK", "COPY", "after"]


def test_a_failure_among_parallel_nodes_can_be_continued(kit):
    graph = review(kit, risk=mark("risk"), copy=failing(KeyError("boom")))
    with pytest.raises(KeyError, match="boom"):
        graph.invoke(IN, THREAD)
    assert graph.invoke(None, THREAD)["log"] == ["risk", "ok", "after"]


@pytest.mark.parametrize("answer", [True, False])
def test_resuming_without_a_checkpointer(kit, answer):
    graph = kit.graph("prepare>approve>finish", approve=kit.asking("pay?"))
    state = graph.invoke(IN)
    assert questions(state) == ["pay?"]
    del state["__interrupt__"]
    result = graph.invoke(kit.Command(goto="approve", update=state, resume=answer))
    assert result == {"log": ["prepare", answer, "finish"], "x": 0}


def test_removing_a_node_takes_its_edges_and_spares_compiled_graphs(kit):
    builder = kit.builder("a>b>c")
    earlier = builder.compile()
    builder.remove_node("b")
    assert builder.add_edge("a", "c").compile().invoke(IN)["log"] == ["a", "c"]
    assert earlier.invoke(IN)["log"] == ["a", "b", "c"]
    with pytest.raises(ValueError, match="nobody"):
        builder.remove_node("nobody")


def test_removing_an_edge(kit):
    builder = kit.builder("a>b a>c")
    builder.remove_edge("a", "b")
    assert builder.compile().invoke(IN)["log"] == ["a", "c"]
    with pytest.raises(ValueError, match="b"):
        builder.remove_edge("a", "b")


def test_check_names_an_unreachable_node(kit):
    assert "island" in str(kit.graph("a", island={}).check())
    assert "island" not in str(kit.graph("a>island").check())
