"""A run that is fixed, answered again or continued elsewhere ends as a plain run would."""

import operator
import warnings
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from pydantic import BaseModel

from lgkit.debugger import Debugger
from lgkit.models import ScriptedChatModel, call
from lgkit.prebuilt import create_react_agent

THREAD = {"configurable": {"thread_id": "t"}}


class State(TypedDict):
    log: Annotated[list, operator.add]


def logs(text):
    return lambda _: {"log": [text]}


def fails(_):
    raise ValueError("not yet")


def side_by_side(rt, **nodes):
    builder = rt.StateGraph(State)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge("__start__", name)
    return builder


def test_a_router_that_raised_is_asked_again(rt):
    def routed(router):
        builder = side_by_side(rt, a=logs("a")).add_node("b", logs("b"))
        return builder.add_conditional_edges("a", router)

    dbg = Debugger(routed(fails), {"log": []})
    assert [dbg.run().status, dbg.run().status] == ["failed", "failed"]
    dbg.use(routed(lambda _: "b"))
    dbg.run()
    assert dbg.state["log"] == ["a", "b"]


def test_a_result_kept_from_old_code_is_mentioned(rt):
    dbg = Debugger(side_by_side(rt, a=logs("old"), b=fails), {"log": []})
    dbg.run()
    dbg.use(side_by_side(rt, a=logs("new"), b=logs("b")))
    assert "'a' had finished, and keeps the result of its old code" in repr(dbg.step())
    dbg.goto(0)
    dbg.step()
    assert dbg.state["log"] == ["new", "b"]


def test_an_answer_given_outside_is_kept_beside_the_debuggers(rt):
    builder = side_by_side(rt, ask=lambda _: {"log": [rt.interrupt("?")]})
    graph = builder.compile(checkpointer=rt.InMemorySaver())
    dbg = Debugger(graph, {"log": []}, THREAD)
    dbg.run()
    graph.invoke(rt.Command(resume="outside"), THREAD)
    assert "went on outside the debugger" in repr(dbg.resume("inside"))
    for each in (dbg, Debugger(graph, None, THREAD)):
        assert each.branches == {"main": 1, "fork-1": 2}
        assert list(each.compare("main", "fork-1").iloc[0]) == ["log[0]", "outside", "inside"]


def test_steps_taken_outside_are_not_run_again(rt):
    ran = []
    graph = side_by_side(rt, a=lambda _: ran.append("a")).compile(checkpointer=rt.InMemorySaver())
    dbg = Debugger(graph, {"log": []}, THREAD)
    graph.invoke(None, THREAD)
    assert (dbg.run().status, dbg.branches, ran) == ("done", {"main": 1}, ["a"])


def test_only_the_open_question_is_due_after_an_old_one_is_answered_again(rt):
    def ask(_):
        return {"log": [rt.interrupt("?")]}

    dbg = Debugger(side_by_side(rt, a=ask, b=ask, c=logs("c")), {"log": []})
    dbg.run()
    dbg.resume({question.id: "old" for question in dbg.interrupts})
    dbg.back()
    dbg.resume({dbg.interrupts[0].id: "new"})
    assert dbg.next == ("b",)


class Model(BaseModel):
    items: int = 0


@dataclass
class Record:
    items: int = 0


@pytest.mark.parametrize("schema", [Model, Record])
@pytest.mark.parametrize("predicate", [lambda s: s.items == 2, lambda s: s["items"] == 2])
def test_a_predicate_reads_the_state_as_a_node_does(rt, schema, predicate):
    builder = rt.StateGraph(schema).add_node("count", lambda s: {"items": s.items + 1})
    dbg = Debugger(builder.add_edge("__start__", "count").add_edge("count", "count"), {})
    dbg.run(until=predicate)
    assert dbg.state == {"items": 2}


@pytest.mark.parametrize("decorator", ["", "@tool"])
def test_a_tool_that_is_defined_again_is_swapped(decorator, capsys):
    cell = "from langchain_core.tools import tool\n{}\ndef stock():\n 'Count.'\n return {}"
    notebook = {"__name__": "notebook"}
    exec(cell.format(decorator, "1 / 0"), notebook)
    model = ScriptedChatModel({...: [call("stock"), "We have {result}."]})
    agent, question = create_react_agent(model, [notebook["stock"]]), {"messages": ["Any?"]}
    dbg = Debugger(agent, question)
    assert dbg.run().status == "failed"
    for count in (7, 8):
        exec(cell.format(decorator, count), notebook)
        dbg.goto(0)
        dbg.run()
        assert dbg.state["messages"][-1].content == f"We have {count}."
        assert capsys.readouterr().out == "Node 'tools' now runs the new stock().\n"
    with pytest.raises(ZeroDivisionError), warnings.catch_warnings():
        # The warning comes only if a notebook's shell has been started in this process.
        warnings.filterwarnings("ignore", "Node 'tools' still runs the old stock")
        agent.invoke(question)


def test_a_reused_reply_does_not_differ_from_the_first():
    agent = create_react_agent(ScriptedChatModel("Hello."), [])
    dbg = Debugger(agent, {"messages": ["Hi"]}, reuse_calls=True)
    dbg.run()
    dbg.fork(0, name="again")
    dbg.run()
    assert list(dbg.calls()["reused"]) == [False, True]
    assert dbg.compare("main", "again").empty


def test_a_router_that_raised_in_a_subgraph_is_asked_again(rt):
    routes = []
    child = side_by_side(rt, a=logs("a")).add_node("b", logs("b"))
    child.add_conditional_edges("a", lambda _: routes[0])
    dbg = Debugger(side_by_side(rt, child=child.compile()), {"log": []})
    assert dbg.run().status == "failed"
    routes.append("b")
    dbg.run()
    assert dbg.state["log"] == ["a", "b"]


@pytest.mark.parametrize("before", [[], ["Hi"]])
@pytest.mark.parametrize("typed", ["Hello", ["Hello"], ("user", "Hello")])
def test_an_edited_chat_is_a_list_of_messages(rt, before, typed):
    builder = rt.StateGraph(rt.MessagesState).add_node("a", lambda _: None)
    dbg = Debugger(builder.add_edge("__start__", "a"), {"messages": before})
    dbg.edit("messages", typed)
    assert [(each.type, each.content) for each in dbg.state["messages"]] == [("human", "Hello")]
