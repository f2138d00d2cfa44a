"""The fork form and a chat's turns, on both runtimes."""

from typing import Annotated, Literal, NotRequired, TypedDict

import pytest
from langchain_core.messages import RemoveMessage

import lgkit
from tests.widgets.test_controls import Browser


class Order(TypedDict, total=False):
    note: str
    approved: bool
    code: NotRequired[str | None]
    tier: Literal["1", "2"]
    total: Annotated[int | None, lambda old, new: new]
    extra: object


def one_node(rt, schema, node):
    return rt.StateGraph(schema).add_node("work", node).add_edge("__start__", "work").compile()


def choose(browser, label):
    places = {text: place for place, text in browser.view["editor"]["choices"]}
    return browser.choose("edit", place=places[label])["editor"]


@pytest.mark.parametrize(
    ("given", "label", "text", "value"),
    [
        ({"note": "a"}, "note", "{name}, your order shipped", "{name}, your order shipped"),
        ({"note": "a"}, "note", "true", "true"),
        ({"code": None}, "code", "true", "true"),
        ({"approved": "否"}, "approved", "False", False),
        ({"note": "a"}, "approved (no value)", "否", False),
        ({"note": "a"}, "code (no value)", "007", "007"),
        ({"note": "a"}, "tier (no value)", "2", "2"),
        ({"note": "a"}, "total (no value)", "5", 5),
        ({"note": "a"}, "extra (no value)", "[1]", [1]),
    ],
)
def test_a_key_is_set_as_the_type_that_it_is_declared_with(rt, given, label, text, value):
    browser = Browser(lgkit.debug(one_node(rt, Order, lambda s: {}), given))
    choose(browser, label)
    assert "refusal" not in browser.fork(text)
    assert repr(browser.debugger.state[label.split()[0]]) == repr(value)


def chat(rt, *, forgets=False):
    def reply(state):
        old = state["messages"][:2] if forgets and len(state["messages"]) > 2 else []
        said = ("ai", f"re: {state['messages'][-1].content}")
        return {"messages": [*(RemoveMessage(id=each.id) for each in old), said]}

    dbg = lgkit.debug(one_node(rt, rt.MessagesState, reply), {"messages": ["Where is\nmy order?"]})
    dbg.run()
    dbg.send({"messages": ["可以退款吗？"]})
    dbg.run()
    return Browser(dbg)


@pytest.mark.parametrize("forgets", [False, True])
def test_a_reworded_question_is_forked_where_it_was_added(rt, forgets):
    browser = chat(rt, forgets=forgets)
    offer = browser.fork("Can I swap it?")["offer"]
    assert (offer["at"], browser.debugger.branches) == (2, {"main": 3})
    assert "offer" not in browser.move("fork", **offer, text="Swap?", name="", settled=True)
    browser.move("run")
    assert [m.content for m in browser.debugger.state["messages"][-2:]] == ["Swap?", "re: Swap?"]


def test_the_offer_can_be_cancelled_or_declined(rt):
    browser = chat(rt)
    browser.fork("Swap?")
    assert "offer" not in browser.choose("cancel")
    place = browser.view["editor"]["place"]
    browser.move("fork", at=3, place=place, text="Swap?", name="", settled=True)
    contents = [m.content for m in browser.debugger.state["messages"][-2:]]
    assert contents == ["Swap?", "re: 可以退款吗？"]


def test_messages_lead_to_their_checkpoints_and_turns_have_their_first_words(rt):
    browser = chat(rt)
    labels = [row["label"] for row in browser.view["trees"][0].values()]
    assert labels == ["“Where is my order?”", "work · done", "“可以退款吗？”", "work · done"]
    for at, row in list(browser.view["messages"]["rows"].items()):
        browser.move("goto", ref="main")
        assert browser.move("origin", place=row["place"])["cursor"]["at"] == at


@pytest.mark.parametrize("words", ["Please do use this key of mine", "请用我的这把密钥：" * 3])
def test_a_turns_first_words_do_not_end_in_half_a_secret(real, words):
    graph = one_node(real, real.MessagesState, lambda state: {})
    browser = Browser(lgkit.debug(graph, {"messages": [f"{words} sk-{'abcdefgh' * 6}"]}))
    assert browser.view["trees"][0][0]["label"] == f"“{words}…”"
