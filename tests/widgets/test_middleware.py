"""Idle steps of middleware, and the names and captions of an agent's steps."""

import pytest
from langchain.agents.middleware import after_model, before_model

import lgkit
from lgkit.widgets._middleware import short_name
from tests.widgets import agents
from tests.widgets.test_controls import Browser


def captions(view):
    return ["·" if row.get("idle") else row["label"] for row in view["trees"][0].values()]


@pytest.mark.parametrize(
    ("node", "short"),
    [
        ("HumanInTheLoopMiddleware.after_model", "HumanInTheLoop"),
        ("PIIMiddleware[email].before_model", "PII[email]"),
        ("_NotifierMiddleware.after_agent", "Notifier"),
        ("Middleware.before_agent", "Middleware"),
        ("myMiddleware.run", "myMiddleware.run"),
    ],
)
def test_short_names(node, short):
    assert short_name(node) == short


def test_step_and_back_pass_over_idle_steps_and_stop_at_a_question():
    dbg = lgkit.debug(agents.clerk(), agents.ASK)
    browser = Browser(dbg)
    assert browser.view["status"]["details"] == ["next: QuietBookkeeping"]
    assert browser.view["status"]["full"] == "QuietBookkeepingMiddleware.before_model"
    assert [browser.move("step")["cursor"]["at"] for _ in range(3)] == [2, 5, 7]
    steps = ["·", "model", "·", "·", "lookup ×2", "·", "model"]
    assert captions(browser.view) == ["“Refund A1”", *steps]
    assert browser.move("step")["status"]["kind"] == "interrupted"
    assert [browser.move("back")["cursor"]["at"] for _ in range(3)] == [5, 2, 0]
    assert dbg.step().nodes == ("QuietBookkeepingMiddleware.before_model",)


def test_a_question_that_follows_an_idle_step_is_not_passed():
    quiet = after_model(lambda state, runtime: None, name="quiet")
    dbg = lgkit.debug(agents.clerk(middleware=[quiet]), agents.ASK)
    dbg.run()
    asked_at = dbg.at
    dbg.resume({"decisions": [{"type": "approve"}]})
    browser = Browser(dbg)
    assert browser.view["trees"][0][asked_at]["idle"]
    assert browser.move("back")["cursor"]["at"] == asked_at
    browser.move("back")
    assert browser.move("step")["cursor"]["at"] == asked_at


def test_a_breakpoint_holds_a_step_on_its_way():
    dbg = lgkit.debug(agents.clerk(), agents.ASK)
    dbg._remote.toggle_breakpoint("model")
    assert Browser(dbg).move("step")["cursor"]["at"] == 1


@pytest.mark.parametrize(
    ("hook", "idle"),
    [
        (lambda state, runtime: None, True),
        (lambda state, runtime: {"messages": state["messages"]}, True),
        (lambda state, runtime: {"messages": [("user", "Be brief.")]}, False),
        (lambda state, runtime: print("checked"), False),
    ],
)
def test_middleware_that_did_something_keeps_its_caption(hook, idle):
    middleware = before_model(hook, name="check")
    dbg = lgkit.debug(agents.clerk("Hi.", middleware=[middleware]), agents.ASK)
    dbg.run()
    assert captions(Browser(dbg).view) == [
        "“Refund A1”",
        "·",
        "·" if idle else "check",
        "model",
        "·",
        "done",
    ]


def test_middleware_that_only_redirects_keeps_its_caption():
    jump = before_model(lambda state, runtime: {"jump_to": "end"}, can_jump_to=["end"], name="cut")
    dbg = lgkit.debug(agents.clerk(middleware=[jump]), agents.ASK)
    dbg.run()
    assert captions(Browser(dbg).view) == ["“Refund A1”", "·", "cut · done"]


def test_the_picture_has_short_names_and_whole_tooltips():
    svg = Browser(lgkit.debug(agents.clerk(), agents.ASK)).view["picture"]["svg"]
    assert ">HumanInTheLoop</text>" in svg
    assert "<title>HumanInTheLoopMiddleware.after_model" in svg
