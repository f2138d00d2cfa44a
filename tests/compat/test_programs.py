"""Whole programs of the kinds that tutorials teach, on both runtimes."""

import asyncio
import operator
import sqlite3
from contextlib import closing
from typing import Annotated, Literal, TypedDict

import pytest
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage

from tests.compat.runtimes import END, START, THREAD, before, collect, questions


def model(*replies):
    return GenericFakeChatModel(messages=iter(replies))


def route_of(graph, value, config=None):
    return [node for chunk in graph.stream(value, config) for node in chunk]


class Stock(TypedDict):
    question: str
    product: str
    found: str
    answer: str


def stock_agent(lg, llm):
    def agent(state):
        reply = llm.invoke(f"{state['question']} {state.get('found', '')}").content
        if reply.startswith("LOOKUP "):
            return {"product": reply.removeprefix("LOOKUP ")}
        return {"product": "", "answer": reply}

    def after_agent(state) -> Literal["tools", "__end__"]:
        return "tools" if state["product"] else END

    builder = lg.StateGraph(Stock).add_node(agent).set_entry_point("agent")
    builder.add_node("tools", lambda s: {"found": f"{s['product']}: 52"})
    return builder.add_conditional_edges("agent", after_agent).add_edge("tools", "agent").compile()


def test_a_hand_made_tool_loop(lg):
    graph = stock_agent(lg, model("LOOKUP 手机", "还有 52 台", "we have plenty"))
    assert route_of(graph, {"question": "手机有货吗？"}) == ["agent", "tools", "agent"]
    parts = asyncio.run(collect(graph.astream({"question": "?"}, stream_mode="messages")))
    assert [message.content for message, _ in parts] == ["we", " ", "have", " ", "plenty"]
    assert "tools" in graph.get_graph().draw_mermaid()


def test_a_person_corrects_a_tool_call_before_it_runs(lg):
    def multiply(a: int, b: int) -> int:
        """Multiply two numbers."""
        return a * b

    def call(b):
        arguments = {"name": "multiply", "args": {"a": 2, "b": b}, "id": "c"}
        return AIMessage("", tool_calls=[arguments], id="request")

    llm = model(call(3), "done")
    builder = lg.StateGraph(lg.MessagesState).add_edge(START, "assistant")
    builder.add_node("assistant", lambda s: {"messages": llm.invoke(s["messages"])})
    builder.add_node(lg.ToolNode([multiply])).add_edge("tools", "assistant")
    builder.add_conditional_edges("assistant", lg.tools_condition)
    graph = lg.save(builder, interrupt_before=["tools"])
    graph.invoke({"messages": "2 times 30?"}, THREAD)
    graph.update_state(THREAD, {"messages": call(30)})
    said = [m.content for m in graph.invoke(None, THREAD)["messages"]]
    assert said == ["2 times 30?", "", "60", "done"]


def test_a_chat_that_summarises_and_keeps_threads_apart(lg):
    class Chat(lg.MessagesState):
        summary: str

    def reply(state: Chat):
        return {"messages": [("ai", str(len(state["messages"])))]}

    def summarise(state: Chat):
        old = state["messages"][:-2]
        summary = " ".join(m.content for m in old)
        return {"summary": summary, "messages": [RemoveMessage(id=m.id) for m in old]}

    builder = lg.StateGraph(Chat).add_node(reply).add_node(summarise).add_edge(START, "reply")
    builder.add_conditional_edges("reply", lambda s: "summarise" if len(s["messages"]) > 4 else END)
    graph = lg.save(builder)
    for text in ("一", "二", "三"):
        result = graph.invoke({"messages": text}, THREAD)
    assert (result["summary"], [m.content for m in result["messages"]]) == (
        "一 1 二 3",
        ["三", "5"],
    )
    assert [len(s.values["messages"]) for s in graph.get_state_history(THREAD, limit=3)] == [
        2,
        6,
        5,
    ]
    other = graph.invoke({"messages": "hi"}, {"configurable": {"thread_id": "other"}})
    assert other["messages"][-1].content == "1"


def test_memory_across_threads(lg):
    def remember(state, config, store):
        shelf = ("memories", config["configurable"]["user"])
        known = [item.value["fact"] for item in store.search(shelf)]
        store.put(shelf, str(len(known)), {"fact": state["x"]})
        return {"log": known}

    store = lg.InMemoryStore()
    graph = lg.save(lg.builder("a", a=remember), store=store)
    visits = [("li", "tea"), ("bo", "jazz"), ("li", "chess")]
    seen = [
        graph.invoke({"x": fact}, {"configurable": {"thread_id": fact, "user": user}})["log"]
        for user, fact in visits
    ]
    assert seen == [[], [], ["tea"]]
    assert (len(store.search(("memories",))), store.get(("memories",), "0")) == (3, None)
    item = store.get(("memories", "li"), "1").dict()
    assert (item["namespace"], item["value"]) == (["memories", "li"], {"fact": "chess"})
    with pytest.raises(lg.InvalidNamespaceError):
        store.put(("a.b",), "k", {})


def test_a_research_team_maps_interviews_and_reduces_them(lg):
    class Interview(TypedDict):
        analyst: str
        turns: Annotated[list, operator.add]
        sections: list

    class Research(TypedDict):
        analysts: list
        feedback: str
        sections: Annotated[list, operator.add]
        report: str

    interview = lg.builder(
        "ask",
        Interview,
        ask=lambda s: {"turns": [len(s["turns"])]},
        write=lambda s: {"sections": [f"{s['analyst']}{s['turns']}"]},
    ).add_conditional_edges("ask", lambda s: "ask" if len(s["turns"]) < 2 else "write")

    def launch(state):
        if state.get("feedback"):
            return "plan"
        return [lg.Send("interview", {"analyst": name}) for name in state["analysts"]]

    builder = lg.builder(
        "plan>review",
        Research,
        plan=lambda s: {"analysts": ["tech", *s.get("feedback", "").split()]},
        review=lambda s: None,
        interview=interview.compile(),
        report=lambda s: {"report": " ".join(s["sections"])},
    )
    builder.add_conditional_edges("review", launch, ["plan", "interview"])
    graph = lg.save(builder.add_edge("interview", "report"), interrupt_before=["review"])
    graph.invoke({"analysts": []}, THREAD)
    for feedback in ("law", None):
        graph.update_state(THREAD, {"feedback": feedback}, as_node="review")
        result = graph.invoke(None, THREAD)
    assert result["report"] == "tech[0, 1] law[0, 1]"


def test_a_parallel_review(lg):
    class Review(TypedDict):
        notes: Annotated[dict, operator.or_]
        summary: str

    reviewers = {n: lambda s, n=n: {"notes": {n: "ok"}} for n in ("risk", "copy", "tech")}
    builder = lg.builder("risk copy tech", Review, **reviewers)
    builder.add_node("sum", lambda s: {"summary": " ".join(s["notes"])}).add_edge(
        [*reviewers], "sum"
    )
    assert builder.compile().invoke({"notes": {}})["summary"] == "copy risk tech"


@pytest.mark.parametrize("answer, outcome", [(True, "pay"), (False, "stop")])
def test_approval_and_a_what_if(lg, answer, outcome):
    def approve(state):
        return lg.Command(goto="pay" if lg.interrupt(f"Pay {state['x']}?") else "stop")

    graph = lg.saved("fee>ask", fee=lambda s: {"x": s["x"] + 1}, ask=approve, pay={}, stop={})
    assert questions(graph.invoke({"x": 298}, THREAD)) == ["Pay 299?"]
    assert graph.invoke(lg.Command(resume=answer), THREAD)["log"] == [outcome]
    fork = graph.update_state(before(graph, "fee").config, {"x": 40})
    assert questions(graph.invoke(None, fork)) == ["Pay 41?"]


def help_desk(lg, llm, connection):
    class Ticket(lg.MessagesState):
        intent: str
        amount: int
        retries: int
        answer: str

    def classify(state):
        intent, amount = llm.invoke(state["messages"]).content.split()
        return {"intent": intent, "amount": int(amount), "retries": 0}

    def refund(state):
        if state["amount"] > 500 and not lg.interrupt({"amount": state["amount"]})["approved"]:
            return {"answer": "The refund was declined."}
        return reply(state)

    def reply(state):
        return {"answer": llm.invoke(state["messages"]).content}

    def judge(state):
        if len(state["answer"]) >= 15:
            return END
        return "human" if state["retries"] >= 3 else "rewrite"

    builder = lg.builder("classify", Ticket, classify=classify, refund=refund, delivery=reply)
    builder.add_node("rewrite", lambda s: {**reply(s), "retries": s["retries"] + 1})
    builder.add_node("human", lambda s: {"answer": "A colleague will call you."})
    builder.add_conditional_edges("classify", lambda s: s["intent"], ["refund", "delivery"])
    for node in ("refund", "delivery", "rewrite"):
        builder.add_conditional_edges(node, judge, [END, "rewrite", "human"])
    return builder.compile(checkpointer=lg.module("checkpoint.sqlite").SqliteSaver(connection))


def connect(folder):
    return closing(sqlite3.connect(folder / "工单.db", check_same_thread=False))


def test_a_large_refund_waits_across_a_restart(lg, tmp_path):
    with connect(tmp_path) as connection:
        desk = help_desk(lg, model("refund 899"), connection)
        assert questions(desk.invoke({"messages": [HumanMessage("退款")]}, THREAD)) == [
            {"amount": 899}
        ]
    with connect(tmp_path) as connection:
        desk = help_desk(lg, model("899 is on its way back."), connection)
        done = desk.invoke(lg.Command(resume={"approved": True}), THREAD)
    assert (done["answer"], done["messages"][0].content) == ("899 is on its way back.", "退款")


def test_three_poor_rewrites_go_to_a_person(lg, tmp_path):
    with connect(tmp_path) as connection:
        desk = help_desk(lg, model("delivery 0", "no", "no", "no", "no"), connection)
        route = route_of(desk, {"messages": "Where is it?"}, THREAD)
    assert route == ["classify", "delivery", "rewrite", "rewrite", "rewrite", "human"]
