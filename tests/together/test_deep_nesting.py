"""Graphs of both runtimes, several levels deep. With `lg`, pure LangGraph proves each result."""

import asyncio
import warnings

import pytest

from tests.compat.runtimes import END, THREAD, before, mark, questions
from tests.together.agents import names_in
from tests.together.savers import LANGGRAPH, LGKIT

IN = {"log": [], "x": 0}


def around(runtime, inner, name="s", **options):
    return runtime.builder(name, **{name: inner}).compile(**options)


def root(runtime, inner, **options):
    return around(runtime, inner, "top", checkpointer=runtime.InMemorySaver(), **options)


def working(runtime, ran, **options):
    """Return a graph that does some work, and then asks a question."""

    def work(state):
        ran.append("work")
        return {"log": ["worked"]}

    return runtime.builder("work>ask", work=work, ask=runtime.asking("go?")).compile(**options)


def innermost(graph):
    state = graph.get_state(THREAD, subgraphs=True)
    while state.tasks and state.tasks[0].state:
        state = state.tasks[0].state
    return state


# Below a graph with checkpointer=True


def test_a_subgraph_below_one_that_remembers_knows_every_graph_above(lg, call):
    ran = []
    remembering = around(LANGGRAPH, working(lg, ran), "c", checkpointer=True)
    graph = root(LANGGRAPH, around(LANGGRAPH, remembering, "b"))
    call(graph, IN, THREAD)
    parents = innermost(graph).metadata["parents"]
    assert [names_in(each.split("|")) for each in parents] == [("",), ("top",), ("top", "b")]
    assert call(graph, lg.Command(resume="yes"), THREAD)["log"] == ["worked", "yes"]
    assert ran == ["work"]


def test_a_paused_graph_of_langgraphs_is_shown_below_one_that_remembers(lg):
    remembering = around(lg, working(LANGGRAPH, []), "c", checkpointer=True)
    graph = root(LANGGRAPH, around(lg, remembering, "b"))
    graph.invoke(IN, THREAD)
    assert innermost(graph).next == ("ask",)


@pytest.mark.parametrize("leaf_is_theirs", [False, True])
def test_a_graph_that_remembers_keeps_its_paused_subgraph_after_an_edit(lg, call, leaf_is_theirs):
    ran = []
    leaf = working(LANGGRAPH if leaf_is_theirs else lg, ran)
    graph = root(lg, around(LANGGRAPH, leaf, checkpointer=True))
    call(graph, IN, THREAD)
    call.method(graph, "update_state", THREAD, {"x": 1})
    assert call(graph, lg.Command(resume="yes"), THREAD)["log"] == ["worked", "yes"]
    assert ran == ["work"]


def test_a_subgraph_that_remembers_and_has_not_run_has_its_lasting_namespace(lg):
    graph = root(LANGGRAPH, working(lg, [], checkpointer=True), interrupt_before=["top"])
    graph.invoke(IN, THREAD)
    assert innermost(graph).config["configurable"]["checkpoint_ns"] == "top"


# Below a graph with checkpointer=False


def test_a_subgraph_below_one_without_history_does_not_add_to_its_last_call(lg, call):
    graph = root(LANGGRAPH, around(lg, working(LANGGRAPH, []), checkpointer=False))
    call(graph, IN, THREAD)
    assert call(graph, lg.Command(resume="yes"), THREAD)["log"] == ["worked", "yes"]


def test_an_answer_reaches_langgraphs_graph_in_a_task_below_one_without_history(lg):
    leaf = working(LANGGRAPH, [])
    step = lg.task(name="step")(lambda state: leaf.invoke(state))
    graph = root(lg, around(lg, lambda state: step(state).result(), checkpointer=False))
    graph.invoke(IN, THREAD)
    assert graph.invoke(lg.Command(resume="yes"), THREAD)["log"] == ["worked", "yes"]


def test_a_called_task_below_a_graph_without_history_gets_its_answer(lg):
    ask = lg.task(name="ask")(lambda: lg.interrupt("go?"))
    inner = lg.graph("n", n=lambda state: {"log": [ask().result()]})
    graph = root(lg, around(lg, inner, checkpointer=False))
    graph.invoke(IN, THREAD)
    assert graph.invoke(lg.Command(resume="yes"), THREAD)["log"] == ["yes"]


@pytest.mark.parametrize("in_a_task", [True, False], ids=["in a task", "after a task"])
def test_an_answer_reaches_langgraphs_graph_without_history_among_tasks(lg, in_a_task):
    inner = working(LANGGRAPH, [], checkpointer=False)
    step = lg.task(name="step")(lambda state: inner.invoke(state) if in_a_task else state)

    @lg.entrypoint(checkpointer=lg.InMemorySaver())
    def flow(state):
        result = step(state).result()
        return result if in_a_task else inner.invoke(result)

    assert questions(flow.invoke(IN, THREAD)) == ["go?"]
    assert flow.invoke(lg.Command(resume="yes"), THREAD)["log"] == ["worked", "yes"]


def test_a_plain_answer_goes_to_the_task_whose_subgraph_showed_its_question():
    def asking(name, delay):
        inner = LANGGRAPH.builder("ask", ask=LANGGRAPH.asking(name)).compile(checkpointer=False)

        @LGKIT.task(name=name)
        async def step():
            await asyncio.sleep(delay)
            heard[name] = (await inner.ainvoke(IN))["log"]

        return step

    heard, slow, quick = {}, asking("slow", 0.05), asking("quick", 0)

    @LGKIT.entrypoint(checkpointer=LGKIT.InMemorySaver())
    async def flow(state):
        return [await future for future in (slow(), quick())]

    assert questions(asyncio.run(flow.ainvoke(IN, THREAD))) == ["slow"]
    assert questions(asyncio.run(flow.ainvoke(LGKIT.Command(resume="one"), THREAD))) == ["quick"]
    asyncio.run(flow.ainvoke(LGKIT.Command(resume="two"), THREAD))
    assert heard == {"slow": ["one"], "quick": ["two"]}


# Edits, and the configs of subgraphs


def test_an_answer_goes_on_from_an_older_edit_inside_a_subgraph(lg, call):
    graph = root(LANGGRAPH, working(lg, []))
    call(graph, IN, THREAD)
    paused = innermost(graph).config
    first = graph.update_state(paused, {"log": ["first"]})
    graph.update_state(paused, {"log": ["second"]})
    assert call(graph, lg.Command(resume="yes"), first)["log"] == ["worked", "first", "yes"]


def test_a_replay_from_inside_a_subgraph_that_remembers_starts_there(lg, call):
    ran = []
    graph = root(LANGGRAPH, working(lg, ran, checkpointer=True))
    call(graph, IN, THREAD)
    paused = innermost(graph).config
    call(graph, lg.Command(resume="yes"), THREAD)
    assert questions(call(graph, None, paused)) == ["go?"]
    assert call(graph, lg.Command(resume="no"), THREAD)["log"] == ["worked", "no"]
    assert ran == ["work"]


def test_a_replay_from_a_subgraph_that_remembers_runs_it_below_langgraphs_graph(lg):
    ran = []
    builder = LANGGRAPH.builder("work", work=lambda state: ran.append("work"))
    graph = root(lg, around(LANGGRAPH, builder.compile(checkpointer=True)))
    graph.invoke(IN, THREAD)
    inside = {"configurable": {"thread_id": "t", "checkpoint_ns": "top|s"}}
    graph.invoke(None, before(graph, "work", config=inside).config)
    assert ran == ["work", "work"]


def test_two_levels_of_langgraphs_graphs_are_shown_below_the_other_runtime(lg):
    leaf = around(LANGGRAPH, working(LANGGRAPH, []), "c")
    graph = around(LANGGRAPH, around(lg, leaf), "top", checkpointer=lg.InMemorySaver())
    graph.invoke(IN, THREAD)
    assert innermost(graph).next == ("ask",)


def test_the_next_call_is_shown_after_a_replay_from_the_innermost_graph(lg):
    graph = root(LANGGRAPH, around(lg, working(LANGGRAPH, []), checkpointer=True))
    graph.invoke(IN, THREAD)
    graph.invoke(None, innermost(graph).config)
    assert innermost(graph).next == ("ask",)


@pytest.mark.parametrize(
    ("runtime", "checkpointer"),
    [(LGKIT, None), (LGKIT, True), (LANGGRAPH, True)],
    ids=["lgkit", "lgkit, remembers", "langgraph, remembers"],
)
def test_an_answer_from_inside_a_subgraph_keeps_an_edit_of_its_parent(runtime, checkpointer):
    ran = []
    inner = working(runtime, ran, checkpointer=checkpointer)
    graph = root(LGKIT, lambda state: {"log": inner.invoke({"log": []})["log"]})
    graph.invoke(IN, THREAD)
    with warnings.catch_warnings(action="ignore"):  # A called subgraph keeps its input.
        graph.update_state(THREAD, {"x": 1})
    result = graph.invoke(LGKIT.Command(resume="yes"), innermost(graph).config)
    assert (result, ran) == ({"log": ["worked", "yes"], "x": 1}, ["work"])


def test_a_run_from_inside_a_subgraph_warns_of_an_edit_that_it_leaves_behind():
    graph = root(LGKIT, working(LANGGRAPH, []))
    graph.invoke(IN, THREAD)
    paused = innermost(graph).config
    graph.update_state(THREAD, {"x": 1})
    with pytest.warns(UserWarning, match="the edit is not used"):
        assert graph.invoke(LGKIT.Command(resume="yes"), paused)["x"] == 0


def test_an_async_edit_of_langgraphs_subgraph_runs_its_async_router(lg):
    async def route(state):
        return "b" if state["x"] else END

    builder = LANGGRAPH.builder("a", a=LANGGRAPH.asking("go?"), b=mark("b"))
    graph = root(lg, builder.add_conditional_edges("a", route).compile())
    asyncio.run(graph.ainvoke(IN, THREAD))
    asyncio.run(graph.aupdate_state(innermost(graph).config, {"x": 1}, "a"))
    assert innermost(graph).next == ("b",)


def test_an_edit_is_not_undone_by_langgraphs_graph_two_levels_down(lg):
    graph = root(lg, around(lg, working(LANGGRAPH, [])))
    graph.invoke(IN, THREAD)
    graph.update_state(THREAD, {"x": 1})
    assert questions(graph.invoke(None, THREAD)) == ["go?"]
    assert graph.invoke(lg.Command(resume="yes"), THREAD)["x"] == 1


# Streams


def test_a_subgraphs_task_events_do_not_show_the_replayed_checkpoint(lg):
    graph = root(LANGGRAPH, lg.graph("a"))
    graph.invoke(IN, THREAD)
    chunks = graph.stream(None, before(graph, "top").config, stream_mode="tasks", subgraphs=True)
    (start,) = [data for path, data in chunks if path and "input" in data]
    assert "checkpoint_id" not in start.get("metadata", ())


def test_the_path_of_a_task_holds_the_whole_path_of_the_task_that_called_it(lg):
    inner = lg.task(name="inner")(lambda: lg.get_config()["metadata"]["langgraph_path"])
    outer = lg.task(name="outer")(lambda: inner().result())
    path = lg.entrypoint()(lambda value: outer().result()).invoke(1)
    assert path[1][::3] == ("__pregel_push", True)
