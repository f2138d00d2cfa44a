"""The trace of a thread that ran without the debugger."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver

import lgkit
from lgkit.models import ScriptedChatModel, call
from lgkit.prebuilt import create_react_agent

ASK = {"messages": [("user", "Go")]}
THREAD = {"configurable": {"thread_id": "1"}}


def agent(rt, script, tools=(), **options):
    make = create_react_agent if rt.name == "lgkit" else create_agent
    return make(ScriptedChatModel(script), list(tools), **options)


def team(rt, saver=None, *, catches=True):
    def search(query: str) -> str:
        """Look something up."""
        return {"tea": "tea costs 4"}[query]

    script = {"{topic}": [call("search", query="{topic}"), "{result}"]}
    researcher = agent(rt, script, [search], name="researcher")

    def delegate(topic: str) -> str:
        """Ask a researcher."""
        with suppress(KeyError if catches else ()):
            return researcher.invoke({"messages": [("user", topic)]})["messages"][-1].content
        return "nothing"

    both = call("delegate", topic="tea") + call("delegate", topic="coffee")
    return agent(rt, [both, "{results}"], [delegate], checkpointer=saver)


def ran(graph, input=ASK):
    with suppress(KeyError):
        graph.invoke(input, THREAD)
    return graph.checkpointer


def outline(dbg):
    """Return each row as the way down to it, since parallel calls have no fixed order."""
    trace = dbg.trace()

    def way(id):
        row = trace.loc[id]
        given = row["input"] if row["kind"] == "tool" else ""
        own = (
            f"{row['checkpoint']} {row['node']} {row['kind']} {row['name']} {given} {row['status']}"
        )
        return f"{way(row['parent'])} > {own}" if row["parent"] else own

    return sorted(map(way, trace.index))


def test_it_is_what_the_debugger_would_have_recorded(rt):
    live = lgkit.debug(team(rt), ASK)
    live.run()
    loaded = lgkit.load(ran(team(rt, rt.InMemorySaver())))
    assert outline(loaded) == outline(live)
    trace = loaded.trace()
    assert trace["output_tokens"].sum() == live.trace()["output_tokens"].sum()
    assert trace[["start", "seconds"]].isna().all(axis=None)
    assert loaded.calls().empty and not loaded.history()["tokens"].any()


def test_ids_last_and_each_agent_can_be_entered(real, tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db", check_same_thread=False)) as connection:
        ran(team(real, SqliteSaver(connection)))
    first, second = lgkit.load(tmp_path / "app.db"), lgkit.load(tmp_path / "app.db")
    first.save(tmp_path / "copy.lgkit")
    trace = first.trace()
    assert outline(first) == outline(lgkit.load(ran(team(real, real.InMemorySaver()))))
    assert list(trace.index) == list(lgkit.load(tmp_path / "copy.lgkit").trace().index)
    ends = {}
    for id in trace.index[trace["kind"] == "agent"]:
        second.browse(call=id)
        second.goto(second.branch)
        ends[second.state["messages"][0].content] = second.status
        assert list(second.trace().index) == list(trace.index[trace["parent"] == id])
        second.step_out()
    assert ends == {"tea": "done", "coffee": "failed"}


def test_a_step_that_failed_shows_what_failed_in_it(rt):
    trace = lgkit.load(ran(team(rt, rt.InMemorySaver(), catches=False))).trace()
    failed = trace[trace["status"] == "failed"]
    assert set(failed["name"]) == {"delegate", "researcher", "search"}
    assert failed["checkpoint"].isna().all()
    assert all("coffee" in output for output in failed["output"])


def test_a_subgraph_that_returns_its_messages_has_each_call_once(rt):
    graph = rt.StateGraph(rt.MessagesState).add_node("inner", agent(rt, "Hello"))
    graph.add_node("canned", lambda state: {"messages": [AIMessage("Bye")]})
    graph.add_edge("__start__", "inner").add_edge("inner", "canned")
    dbg = lgkit.load(ran(graph.compile(checkpointer=rt.InMemorySaver())))
    assert outline(dbg) == [
        "1 inner agent inner  done",
        "1 inner agent inner  done > 1 inner model scripted  done",
    ]


def test_a_question_in_a_tool_goes_on_as_the_same_call(rt):
    def pay() -> str:
        """Pay."""
        return rt.interrupt("Sure?")

    graph = agent(rt, [call("pay"), "{result}"], [pay], checkpointer=rt.InMemorySaver())
    dbg = lgkit.load(ran(graph), graph)
    waiting = dbg.trace()
    assert list(waiting["status"]) == ["done", "interrupted"]
    dbg.resume("yes")
    assert list(dbg.trace().index) == list(waiting.index)
    assert list(dbg.calls()["output"]) == ["yes"]


@pytest.mark.recent
def test_a_rejected_call_is_no_call_of_the_tool(real):
    def pay() -> str:
        """Pay."""

    guard, saver = HumanInTheLoopMiddleware({"pay": True}), real.InMemorySaver()
    graph = agent(real, [call("pay"), "No."], [pay], middleware=[guard], checkpointer=saver)
    ran(graph)
    ran(graph, real.Command(resume={"decisions": [{"type": "reject"}]}))
    assert list(lgkit.load(saver).trace()["kind"]) == ["model", "model"]


def test_a_tool_marked_once_does_not_repeat_what_the_application_did(rt):
    paid = []

    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    graph = agent(rt, [call("pay", amount=5), "{result}"], [pay], checkpointer=rt.InMemorySaver())
    dbg = lgkit.load(ran(graph), graph, tools={"pay": "once"})
    dbg.fork(0)
    dbg.run()
    assert (dbg.state["messages"][-1].content, paid) == ("paid", [5])


def test_retry_does_not_hide_that_the_system_prompt_is_unknown(rt):
    graph = agent(rt, lambda chat: chat.system, checkpointer=rt.InMemorySaver())
    dbg = lgkit.load(ran(graph), graph)
    request = dbg.call(dbg.trace().index[0])
    assert request.missing == ("system", "tools") and "not kept" in repr(request)
    with pytest.raises(ValueError, match=r"no system prompt.*Pass system= and tools="):
        request.retry()
    assert request.retry(system="Be kind.", tools=[])["output"][0].content == "Be kind."


@pytest.mark.parametrize("name", ["saved-v1", "saved-langgraph-v1", "saved-replies-v1"])
def test_a_file_of_the_first_release_keeps_its_calls(name):
    dbg = lgkit.load(Path(__file__).with_name(f"{name}.lgkit"))
    before = dbg.calls()
    for branch in dbg.branches:
        dbg.goto(branch)
        trace = dbg.trace()
        assert trace.index.is_unique
        for id in trace.index[trace["kind"] == "agent"]:
            dbg.browse(call=id)
            dbg.step_out()
    assert dbg.calls().equals(before)


@pytest.mark.parametrize("has_graph", [False, True])
def test_the_flat_calls_of_the_first_release_are_nested(rt, has_graph):
    """The files hold a run of `team`."""
    live = lgkit.debug(team(rt), ASK)
    live.run()
    path = Path(__file__).with_name(f"saved-team-{rt.name}-v1.lgkit")
    dbg = lgkit.load(path, team(rt) if has_graph else None)
    assert outline(dbg) == outline(live)
    trace = dbg.trace()
    assert list(trace.index) == list(lgkit.load(path).trace().index)
    for id in trace.index[trace["kind"] == "agent"]:
        dbg.browse(call=id)
        dbg.goto(dbg.branch)
        inside = trace[trace["parent"] == id]
        if rt.name == "langgraph" and not has_graph:  # Only the graph can read its failed step.
            inside = inside[inside["status"] == "done"]
        assert list(dbg.trace().index) == list(inside.index)
        dbg.step_out()
    with pytest.raises(ValueError, match="Pass tools=,"):
        dbg.call(trace.index[0]).retry()
