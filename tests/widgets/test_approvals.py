"""The approval form, and the fields that keep a value's type."""

from typing import Literal

import pytest

import lgkit
from lgkit.models import call
from lgkit.types import interrupt
from lgkit.widgets._fields import field, typed
from lgkit.widgets._saved_view import saved_view
from tests.widgets import agents, samples
from tests.widgets.test_controls import Browser


def asking(graph, input=agents.ASK):
    agents.paid.clear()
    dbg = lgkit.debug(graph, input)
    assert dbg.run().status == "interrupted"
    return Browser(dbg)


def decide(browser, *choices):
    form = browser.view["approvals"]
    calls = [
        {"question": call["question"], **choice}
        for call, choice in zip(form["calls"], choices, strict=True)
    ]
    return browser.move("decide", at=form["at"], calls=calls)


def approve(*edits):
    return {"type": "approve", "edits": edits}


def test_the_form_is_made_from_the_call():
    browser = asking(agents.clerk(allowed={"allowed_decisions": ["approve", "reject"]}))
    view = browser.view
    (pending,) = view["approvals"]["calls"]
    assert (pending["tool"], pending["about"], pending["allowed"]) == (
        "refund",
        "",
        ["approve", "reject"],
    )
    assert [tuple(each.values()) for each in pending["fields"]] == [
        ("order", "text", "1042"),
        ("amount", "literal", "899.0"),
        ("notify", "bool", "True"),
    ]
    assert (view["questions"], view["branches"][0]["ahead"]) == ({}, "? refund")
    assert "? refund(order=1042" in saved_view(view, browser.controls.scene.picture, "saved")
    assert "does not allow" in decide(browser, approve((1, "5")))["refusal"]["text"]


def test_an_edit_keeps_its_type():
    browser = asking(agents.clerk())
    refusal = decide(browser, approve((1, "ten")))["refusal"]
    assert refusal["form"] == "decide"
    assert refusal["text"].startswith("amount must be a number, such as 899.0")
    view = decide(browser, approve((0, "007"), (1, "５０"), (2, "False")))
    assert view["trees"][0][view["cursor"]["at"]]["label"] == "refund ?"
    browser.move("run")
    assert agents.paid == [("007", 50.0, False)]


def test_several_calls_are_decided_together():
    both = call("refund", order="A1", amount=1) + call("refund", order="A2", amount=2)
    browser = asking(agents.clerk(both, "Done."))
    assert browser.view["branches"][0]["ahead"] == "? refund ×2"
    reject = {"type": "reject", "message": "Too late 太晚"}
    assert decide(browser, reject, approve((1, "")))["refusal"]["text"].startswith("Call 2, refund")
    decide(browser, reject, approve((2, "false")))
    browser.move("run")
    assert agents.paid == [("A2", 2, False)]
    assert any("Too late 太晚" in m.content for m in browser.debugger.state["messages"])


def test_a_decision_on_calls_that_have_gone_is_refused():
    browser = asking(agents.clerk())
    browser.debugger.back()
    refusal = decide(browser, approve())["refusal"]
    assert "no longer" in refusal["text"]
    assert "form" not in refusal


def test_a_human_interrupt_in_an_lgkit_graph_gets_the_form():
    request = {
        "action_request": {"action": "mail", "args": {"to": "a"}},
        "config": {"allow_accept": True, "allow_edit": True},
    }
    browser = asking(samples.line(ask=lambda state: {"log": interrupt([request])}), {"n": 1})
    decide(browser, approve((0, "b")))
    assert browser.debugger.state["log"][0]["args"]["args"] == {"to": "b"}


@pytest.mark.parametrize(
    ("schema", "offered"),
    [(None, True), (bool, True), (bool | None, True), (int, False), (Literal["a", "b"], False)],
)
def test_yes_and_no_are_offered_only_where_a_bool_fits(schema, offered):
    graph = samples.line(ask=lambda state: {"log": [interrupt("?", response_schema=schema)]})
    assert asking(graph, {"n": 1}).view["questions"][0]["bool"] is offered


@pytest.mark.parametrize(
    ("old", "text", "new"),
    [
        ("a", ' {"x": 1 ', ' {"x": 1 '),
        ("a", "", ""),
        (1, "2.0", 2),
        (1, "2.5", 2.5),
        (1.5, "2", 2.0),
        ([1], "[2]", [2]),
        (None, "words", "words"),
    ],
)
def test_what_a_field_reads(old, text, new):
    assert repr(typed("x", text, old)) == repr(new)


@pytest.mark.parametrize(
    ("old", "text"), [(1, "true"), (1.0, "nan"), (1, "1,000"), ([1], "2"), ({}, "{"), (True, "1")]
)
def test_what_a_field_refuses(old, text):
    with pytest.raises(ValueError, match=r"^x\b"):
        typed("x", text, old)


def test_a_field_hides_no_character_and_edits_no_cut_text():
    assert "\u202e" not in field("x", "pay\u202e01")["text"]
    assert field("x", "a" * 50_000)["kind"] == "fixed"
