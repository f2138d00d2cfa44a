"""LangGraph's graphs and agents do on lgkit's savers what they do on LangGraph's own."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.tools import tool

from tests.compat.runtimes import THREAD, before, collect, failing, history, mark, questions
from tests.storage.conftest import *  # noqa: F403
from tests.together.savers import LANGGRAPH as lg
from tests.together.savers import Plan, story, without_ids

pytest.importorskip("langgraph")

START = {"log": [], "x": 0}
APPROVE = {"decisions": [{"type": "approve"}]}


@pytest.fixture
def agrees(place):
    """Run a program on both kinds of saver. Each `saver()` of lgkit's is as in a new process."""

    def run(program):
        theirs = lg.InMemorySaver()
        expected = program(lambda: theirs)
        assert program(place.saver) == expected
        return expected

    return run


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_questions_in_sends_and_subgraphs(agrees, durability):
    def program(saver):
        child = lg.graph("p>q", q=lg.asking("哪天?", "几点?"))
        builder = lg.builder("a", child=child, each=lambda n: {"log": [n]})
        sends = [lg.Send("each", 2), lg.Send("each", 1), "child"]
        builder.add_conditional_edges("a", lambda state: sends)
        seen = []
        for value in START, lg.Command(resume="周五"), lg.Command(resume="九点"):
            graph = builder.compile(saver())
            result = graph.invoke(value, THREAD, durability=durability)
            seen.append((result["log"], questions(result)))
        return seen, story(builder.compile(saver()))

    seen, _ = agrees(program)
    assert [asked for _, asked in seen] == [["哪天?"], ["几点?"], []]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_an_async_run_pauses_and_goes_on(agrees, durability):
    async def run(saver):
        builder = lg.builder("a>b>c", b=lg.graph("p>q"))
        graph = builder.compile(saver(), interrupt_before=["c"])
        await graph.ainvoke(START, THREAD, durability=durability)
        graph = builder.compile(saver())
        await graph.aupdate_state(THREAD, {"log": ["edit"]})
        result = await graph.ainvoke(None, THREAD, durability=durability)
        steps = [s.metadata["step"] for s in await collect(graph.aget_state_history(THREAD))]
        return result, steps, story(graph)

    result, *_ = agrees(lambda saver: asyncio.run(run(saver)))
    assert result["log"][-2:] == ["edit", "c"]


def test_a_finished_sibling_of_a_failure_does_not_run_again(agrees):
    def program(saver):
        ran = []
        builder = lg.builder(
            "a b", a=lambda s: ran.append("a") or {"x": 1}, b=failing(OSError("x"))
        )
        with pytest.raises(OSError):
            builder.compile(saver()).invoke(START, {**THREAD, "max_concurrency": 1})
        graph = builder.compile(saver())
        return story(graph), graph.invoke(None, THREAD), ran

    assert agrees(program)[1:] == ({"log": ["ok"], "x": 1}, ["a"])


def test_edits_forks_and_replays(agrees):
    def program(saver):
        builder = lg.builder("a>b>c")
        builder.compile(saver()).invoke(START, THREAD)
        graph = builder.compile(saver())
        old = before(graph, "b").config
        results = [graph.invoke(None, graph.update_state(old, {"x": x})) for x in (1, 2)]
        results.append(graph.invoke(None, old))
        results.append(graph.invoke(None, graph.update_state(old, None, as_node="__copy__")))
        graph.update_state(THREAD, {"log": lg.Overwrite(["new"])}, as_node="a")
        return [*results, graph.invoke(None, THREAD)], story(builder.compile(saver()))

    assert [result["x"] for result in agrees(program)[0]] == [1, 2, 0, 0, 0]


def test_history_is_narrowed_by_filter_before_and_limit(agrees):
    def program(saver):
        builder = lg.builder("a>b")
        for user in "ann", "李":
            builder.compile(saver()).invoke(START, {**THREAD, "metadata": {"user": user}})
        graph = builder.compile(saver())
        middle = history(graph)[5].config
        choices = [
            {"limit": 2},
            {"limit": 0},
            {"before": middle},
            {"filter": {"source": "input"}},
            {"filter": {"user": "ann"}, "before": middle, "limit": 3},
            {"filter": {"user": "nobody"}},
        ]
        return [[s.metadata for s in graph.get_state_history(THREAD, **c)] for c in choices]

    assert [len(found) for found in agrees(program)] == [2, 0, 5, 2, 3, 0]


def test_a_remembering_subgraph_and_a_join_carry_over_to_the_next_turn(agrees):
    def program(saver):
        builder = lg.builder("a b>c", a=lg.builder("p").compile(True), d=mark("d"))
        builder.add_edge(["a", "c"], "d")
        turns = [builder.compile(saver()).invoke(START, THREAD, durability="sync") for _ in "12"]
        return turns, story(builder.compile(saver()))

    assert agrees(program)[0][1]["log"].count("p") > 2


def test_an_entrypoint_keeps_its_finished_tasks_and_previous_value(agrees):
    func = lg.module("func")

    def program(saver):
        ran = []

        @func.task
        def double(n):
            ran.append(n)
            return 2 * n

        def job(numbers, *, previous=None):
            return [previous, [f.result() for f in map(double, numbers)], lg.interrupt("ok?")]

        inputs = [1, 2], lg.Command(resume="a"), [3], lg.Command(resume="b")
        results = [func.entrypoint(saver())(job).invoke(value, THREAD) for value in inputs]
        return results[-1], sorted(ran)

    assert agrees(program) == ([[None, [2, 4], "a"], [6], "b"], [1, 2, 3])


def channel(module, name):
    return getattr(pytest.importorskip(f"langgraph.channels.{module}"), name)


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_delta_channel_is_rebuilt_on_every_branch(agrees, short_chapters, durability):
    def extend(items, batches):
        return [*items, *(item for batch in batches for item in batch)]

    class Deltas(TypedDict):
        log: Annotated[list, channel("delta", "DeltaChannel")(extend, snapshot_frequency=5)]
        total: Annotated[int, operator.add]

    def program(saver):
        builder = lg.builder("z>m a>m", Deltas)
        for turn in range(4):
            builder.compile(saver()).invoke({"log": [turn]}, THREAD, durability=durability)
        graph = builder.compile(saver())
        fork = graph.update_state(history(graph)[2].config, {"log": ["edit"]}, as_node="a")
        return graph.invoke(None, fork, durability=durability), story(builder.compile(saver()))

    assert agrees(program)[0]["log"][-2:] == ["edit", "m"]


def test_a_transcript_channel_is_edited_and_forked(agrees):
    class Chat(TypedDict):
        messages: Annotated[list, channel("transcript", "TranscriptChannel")(list)]

    def program(saver):
        builder = lg.builder("a", Chat, a=lambda s: {"messages": [AIMessage("hi")]})
        for turn in "123":
            builder.compile(saver()).invoke({"messages": [HumanMessage(turn, id=turn)]}, THREAD)
        graph = builder.compile(saver())
        graph.update_state(THREAD, {"messages": [HumanMessage("二", id="2"), RemoveMessage("3")]})
        edited = graph.get_state(THREAD).values
        graph.invoke({"messages": [HumanMessage("other")]}, history(graph)[2].config)
        return without_ids(edited), story(builder.compile(saver()))

    texts = agrees(program)[0]["messages"]
    assert texts == ["human: 1", "ai: hi", "human: 二", "ai: hi", "ai: hi"]


@pytest.mark.parametrize("asynchronous", [False, True])
def test_an_agent_waits_for_approval_and_remembers(agrees, asynchronous):
    agents = pytest.importorskip("langchain.agents")
    middleware = pytest.importorskip("langchain.agents.middleware")

    @tool
    def pay(amount: int) -> str:
        """Pay the bill."""
        return f"paid {amount}"

    def program(saver):
        results = []
        for value in {"messages": ["pay"]}, lg.Command(resume=APPROVE), {"messages": ["thanks"]}:
            agent = agents.create_agent(
                Plan(calls=[("pay", {"amount": 5})]),
                [pay],
                middleware=[middleware.HumanInTheLoopMiddleware({"pay": True})],
                checkpointer=saver(),
            )
            run = agent.ainvoke if asynchronous else agent.invoke
            result = asyncio.run(run(value, THREAD)) if asynchronous else run(value, THREAD)
            results.append((result["messages"][-1].text, len(questions(result))))
        return results, story(agent)

    assert agrees(program)[0] == [("", 1), ("said: paid 5", 0), ("said: thanks", 0)]


def test_a_deep_agent_keeps_its_files_and_its_subagents_approval(agrees):
    deepagents = pytest.importorskip("deepagents")
    write = ("write_file", {"file_path": "/笔记.txt", "content": "tea"})
    clerk = {"name": "clerk", "description": "Writes.", "system_prompt": "Write."}

    def program(saver):
        for value in {"messages": ["note it"]}, lg.Command(resume=APPROVE), {"messages": ["more"]}:
            agent = deepagents.create_deep_agent(
                Plan(calls=[("task", {"description": "write", "subagent_type": "clerk"})]),
                subagents=[{**clerk, "model": Plan(calls=[write])}],
                interrupt_on={"write_file": True},
                checkpointer=saver(),
            )
            result = agent.invoke(value, THREAD)
        steps = [(without_ids(s.values["messages"]), s.next) for s in history(agent)]
        return list(result["files"]), steps

    files, steps = agrees(program)
    assert (files, steps[-1][0][-1]) == (["/笔记.txt"], "ai: said: more")
