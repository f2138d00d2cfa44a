"""A chat's next turn, typed into the panel."""

import operator
from typing import Annotated, TypedDict

import pytest

import lgkit
from tests.widgets import agents, samples
from tests.widgets.test_controls import Browser


def finished(graph, input):
    dbg = lgkit.debug(graph, input)
    dbg.run()
    return Browser(dbg)


def say(browser, text):
    return browser.move("send", at=browser.view["cursor"]["at"], text=text)


@pytest.mark.parametrize("text", ["12", '{"a": 1', "请退款\n谢谢", samples.MARKUP])
def test_what_is_typed_is_sent_as_text(text):
    browser = finished(agents.echo(), agents.ASK)
    assert "send" not in say(browser, f" {text} ")["can"]
    messages = browser.debugger.state["messages"]
    assert [message.type for message in messages] == ["human", "ai", "human"]
    assert messages[-1].content == text
    assert "send" in browser.move("run")["can"]


def test_a_deep_agent_keeps_its_history():
    deepagents = pytest.importorskip("deepagents")
    browser = finished(deepagents.create_deep_agent(agents.ScriptedChatModel("Hi")), agents.ASK)
    say(browser, "More")
    assert [m.content for m in browser.debugger.state["messages"]] == ["Refund A1", "Hi", "More"]


@pytest.mark.parametrize("annotation", [list, Annotated[list, operator.add]])
def test_the_message_has_the_form_of_the_others(annotation):
    first = {"role": "user", "content": "Hi"}
    graph = samples.line(TypedDict("Chat", {"chat": annotation}), listen=lambda state: {})
    browser = finished(graph, {"chat": [first]})
    say(browser, "More")
    assert browser.debugger.state["chat"] == [first, {"role": "user", "content": "More"}]


def test_an_empty_or_late_message_is_refused():
    browser = finished(agents.echo(), agents.ASK)
    count = len(browser.view["trees"][0])
    refusal = say(browser, " \n")["refusal"]
    assert (refusal["form"], refusal["text"]) == ("send", "Type a message.")
    assert "nothing was sent" in browser.move("send", at=0, text="Hi")["refusal"]["text"]
    assert len(browser.view["trees"][0]) == count


def test_a_state_without_a_chat_takes_no_turn():
    assert "send" not in finished(samples.maths(), {"n": 1}).view["can"]
