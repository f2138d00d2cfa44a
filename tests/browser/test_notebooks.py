"""The course, as `lgkit workshop` hands it out, in real JupyterLab."""

import re

import pytest

from lgkit.workshop._notebooks import bundled, copy_missing
from tests.browser.hands import Hands, expect


@pytest.fixture
def run_lesson(server, open_notebook):
    copy_missing(server.root, solutions=False)

    def run_lesson(name):
        notebook = open_notebook(name)
        notebook.run_all()
        return notebook

    return run_lesson


@pytest.mark.parametrize("name", [path.name for path in bundled()])
def test_a_notebook_runs_top_to_bottom_and_shows_its_panel(run_lesson, name):
    notebook = run_lesson(name)
    expect(notebook.page.locator(".lgk-status", has_text=" at #").first).to_be_visible()
    expect(notebook.page.get_by_text("Error displaying widget")).to_have_count(0)
    assert notebook.own_errors() == []


def test_the_tours_instructions_can_be_followed_with_the_mouse(run_lesson):
    hands = Hands(run_lesson("00-tour.ipynb").panel())
    for number in (1, 2, 3):
        hands.press("Step", f"at #{number}")
    hands.checkpoint(1).click()
    hands.sees("Paused at #1")
    hands.field("Value to edit").select_option(label="product")
    hands.field("New value").fill('"laptop"')
    hands.press("Fork", "at #4")
    hands.press("Run", "Done at #6")
    expect(hands.tab("Compare")).to_contain_text("we have 52")
    expect(hands.sheet).to_contain_text("the laptop is sold out")


def test_lesson_six_can_be_answered_both_ways_with_the_mouse(run_lesson):
    hands = Hands(run_lesson("06-person-in-the-loop.ipynb").panel())
    hands.press("Run", "Interrupted at #0")
    hands.press("Yes", "next: place")
    hands.press("Run", "Done at #2")
    hands.press("Start", "at #0")
    hands.press("No", "next: cancel")


def test_lesson_ones_diff_tab_shows_what_the_text_says(run_lesson):
    notebook = run_lesson("01-state-nodes-edges.ipynb")
    hands = Hands(notebook.panel())
    hands.press("Step", "at #1")
    hands.press("Step", "Done at #2")
    hands.press("Back", "at #1")
    expect(hands.tab("Diff")).to_contain_text(re.compile('topic.*"chat"classify'))


def test_lesson_thirteens_refund_can_be_approved_with_the_mouse(run_lesson):
    hands = Hands(run_lesson("13-inside-a-real-agent.ipynb").panel())
    hands.press("Run", "Interrupted")
    expect(hands.field("Call of refund").get_by_label("amount")).to_have_value("120")
    hands.press("Approve", "Paused")
    hands.press("Run", "Done")
    expect(hands.tab("Calls")).to_contain_text("KeyError: '#A17'")


def test_lesson_fourteens_flaky_cell_opens_a_failing_run(run_lesson):
    notebook = run_lesson("14-is-it-still-right.ipynb")
    notebook.panel().get_by_role("button").filter(has_text="7/10 flaky").click()
    expect(notebook.page.locator(".lgk-status", has_text="Done at #2")).to_have_count(2)
    expect(Hands(notebook.panel(1)).tab("State")).to_contain_text("paid1")
