"""The panel asks before it changes the head of a thread that the debugger did not start."""

import warnings

import pytest

import lgkit
from lgkit.types import Command
from tests.widgets import samples
from tests.widgets.test_controls import Browser


@pytest.fixture(autouse=True)
def no_warning_spills():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    assert [str(each.message) for each in caught] == []


@pytest.fixture
def browser():
    graph, _, config = arguments = samples.in_production(samples.maths())
    browser = Browser(lgkit.debug(*arguments))
    browser.head = lambda: graph.get_state(config).values["n"]
    browser.move("goto", ref=1)
    return browser


def test_an_edit_waits_for_consent_which_is_asked_once(browser):
    asked = browser.fork("10", "ten")["consent"]
    assert (asked["label"], "'customer-7'" in asked["text"]) == ("Fork anyway", True)
    assert (browser.head(), browser.debugger.branches) == (-4, {"main": 3})
    assert "consent" not in browser.move("consent")
    assert (browser.head(), browser.debugger.branch) == (10, "ten")
    assert "consent" not in browser.fork("11")
    assert browser.head() == 11


def test_consent_to_a_plain_fork_covers_running_it(browser):
    assert "consent" in browser.fork("2")
    browser.move("consent")
    assert browser.move("run")["status"]["headline"] == "Done at #5"


def test_cancel_changes_nothing_and_it_asks_again(browser):
    browser.fork("10")
    assert "consent" not in browser.choose("cancel")
    assert "nothing was done" in browser.move("consent")["refusal"]["text"]
    assert "consent" in browser.fork("10")
    assert (browser.head(), browser.debugger.branches) == (-4, {"main": 3})


def test_the_question_lapses_when_a_cell_moves_the_cursor(browser):
    browser.fork("10")
    browser.debugger.back()
    assert "consent" not in browser.look()
    assert "nothing was done" in browser.move("consent")["refusal"]["text"]
    assert browser.head() == -4


def test_a_bad_value_is_refused_under_its_field_after_consent(browser):
    browser.fork("ten")
    assert (browser.move("consent")["refusal"]["form"], browser.head()) == ("fork", -4)


@pytest.mark.parametrize(("move", "n"), [("step", 4), ("run", -4)])
def test_running_a_fork_that_a_cell_made_waits_for_consent(browser, move, n):
    assert "consent" not in browser.move(move)  # A replay stores nothing.
    browser.debugger.fork(1)
    assert browser.move(move)["consent"]["move"] == move
    assert browser.debugger.at == 1
    browser.move("consent")
    assert (browser.head(), browser.debugger.at > 3) == (n, True)


@pytest.mark.parametrize("answered_before", [False, True])
def test_only_an_answer_that_forks_waits_for_consent(answered_before):
    graph, _, config = arguments = samples.in_production(samples.asking())
    if answered_before:
        graph.invoke(Command(resume="old"), config)
    browser = Browser(lgkit.debug(*arguments))
    question = browser.move("start")["questions"][0]
    view = browser.move("answer", at=0, id=question["id"], value=False)
    assert ("consent" in view) == answered_before
    if answered_before:
        assert graph.get_state(config).values["log"] == ["old"]
        browser.move("consent")
    assert graph.get_state(config).values["log"] == [False]


def test_the_debuggers_own_thread_is_forked_without_a_question():
    browser = Browser(lgkit.debug(samples.maths(), {"n": 1}))
    assert "consent" not in browser.fork("10")
    assert browser.debugger.state["n"] == 10
