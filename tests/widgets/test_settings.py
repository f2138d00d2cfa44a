"""The Settings tab."""

import json

import pytest
from langgraph.graph import StateGraph as LangGraph

import lgkit
from lgkit.widgets._saved_view import saved_view
from tests.widgets import agents
from tests.widgets.test_controls import Browser


@pytest.fixture(params=[lgkit.StateGraph, LangGraph], ids=["lgkit", "langgraph"])
def browser(request):
    graph = agents.pricing(request.param)
    return Browser(lgkit.debug(graph, {}, agents.CONFIG, context=agents.Plan()))


def vary(browser, *edits):
    return browser.move("vary", at=0, name=" cheap ", edits=edits)


def test_a_fork_runs_with_the_changed_fields(browser):
    view = vary(browser, ("context", "rate", "7"), ("config", "user", "42"))
    changed = {row["name"]: row["text"] for row in view["settings"]["rows"] if row.get("changed")}
    assert (changed, view["cursor"]["branch"]) == ({"rate": "7", "user": "42"}, "cheap")
    browser.move("run")
    assert browser.debugger.state == {"total": 14, "user": "42"}
    assert browser.move("goto", ref="main")["settings"]["rows"][0]["text"] == "10"


def test_compare_leads_with_why(browser):
    browser.move("run")
    vary(browser, ("context", "rate", "7"))
    browser.move("run")
    compared = browser.choose("comparing", on=True)["compare"]
    assert compared["why"]["sentence"] == browser.debugger.why("main", "cheap").sentence
    assert [(row["before"], row["after"]) for row in compared["why"]["rows"]] == [("10", "7")]
    assert [(row["before"], row["after"]) for row in compared["rows"]] == [("20", "14")]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (("context", "rate", "seven"), "rate must be a number"),
        (("context", "rate", " 10"), "Change a field first"),
        (("context", "api_key", "x"), "api_key cannot be edited here"),
        (("config", "db", "{}"), "db cannot be edited here"),
    ],
)
def test_a_bad_edit_makes_no_branch(browser, edit, reason):
    refusal = vary(browser, edit)["refusal"]
    assert refusal["form"] == "vary"
    assert reason in refusal["text"]
    assert list(browser.debugger.branches) == ["main"]


def test_no_secret_reaches_a_page(browser, tmp_path):
    browser.debugger.fork(context={"api_key": f"new-{agents.SECRET}"})
    browser.choose("comparing", on=True)
    view = browser.move("run")
    exported = browser.debugger.to_html(tmp_path / "run.html").read_text(encoding="utf-8")
    assert '"api_key"' in exported
    saved = saved_view(view, browser.controls.scene.picture, "saved")
    assert agents.SECRET not in json.dumps(view) + saved + exported
