"""An agent in the panel, in real JupyterLab: its timeline, approvals, chat and settings."""

import contextlib
from itertools import pairwise
from pathlib import Path

import pytest

import lgkit
from tests.browser.hands import Hands, expect
from tests.browser.jupyter import Notebook
from tests.widgets import agents
from tests.widgets.samples import MARKUP

SETUP = f"{Path(agents.__file__).read_text(encoding='utf-8')}\nimport lgkit"


@pytest.fixture(scope="module")
def lab(browser, server):
    with contextlib.closing(Notebook(browser, server, server.write(f"exec({SETUP!r})"))) as lab:
        lab.run_all()
        yield lab


@pytest.fixture
def debug(lab):
    def debug(arguments):
        lab.run(f"paid.clear()\ndbg = lgkit.debug({arguments})\ndbg")
        hands = Hands(lab.panel())
        hands.sees("Paused at #0")
        return hands

    yield debug
    lab.clear()
    assert lab.own_errors() == []


def test_idle_steps_are_dots_and_an_approval_is_a_form(lab, debug):
    hands = debug("clerk(), ASK")
    expect(hands.node("HumanInTheLoopMiddleware.after_model")).to_contain_text("after model")
    hands.press("Step", "Paused at #2")
    hands.press("Run", "waiting for approval: refund")
    captions = hands.panel.locator(".lgk-caption")
    expect(captions).to_have_text(["“Refund A1”", "model", "lookup ×2", "model", "? refund"])
    expect(hands.panel.locator(".lgk-idle")).to_have_count(4)
    boxes = [caption.bounding_box() for caption in captions.all()]
    assert all(a["x"] + a["width"] < b["x"] for a, b in pairwise(boxes))
    expect(hands.button("Yes")).to_have_count(0)

    hands.field("amount").fill("ten")
    hands.field("Reason").fill(MARKUP)
    hands.button("Approve").click()
    expect(hands.panel.get_by_role("alert")).to_contain_text("amount must be a number")
    hands.press("Back", "Paused at #5")
    hands.press("Step", "Interrupted at #7")
    expect(hands.field("amount")).to_have_value("ten")
    expect(hands.field("Reason")).to_have_value(MARKUP)
    hands.field("amount").fill("50")
    hands.field("notify").select_option("False")
    hands.press("Approve", "Paused at #8")
    hands.press("Run", "Done")
    assert lab.value("paid") == [("1042", 50.0, False)]


def test_several_calls_are_marked_and_sent_together(lab, debug):
    both = 'call("refund", order="A1", amount=1) + call("refund", order="A2", amount=2)'
    hands = debug(f'clerk({both}, "Done."), ASK')
    hands.press("Run", "refund ×2")
    hands.field("Reason").first.fill("Paid already")
    hands.button("Reject").first.click()
    expect(hands.button("Send decisions")).to_be_disabled()
    expect(hands.button("Approve all")).to_be_disabled()
    hands.button("Approve").last.click()
    hands.press("Send decisions", "Paused")
    hands.press("Run", "Done")
    assert lab.value("paid") == [("A2", 2.0, True)]
    expect(hands.tab("Messages")).to_contain_text("Paid already")


def test_the_next_turn_waits_for_an_input_method(lab, debug):
    hands = debug("echo(), ASK")
    field = hands.field("Next message")
    expect(field).to_be_hidden()
    hands.press("Run", "Done at #3")
    field.fill("请退款")
    field.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    hands.press("Back", "Paused at #2")
    hands.press("Step", "Done at #3")
    expect(field).to_have_value("请退款")
    field.press("Enter")
    hands.sees("Paused at #4")
    hands.press("Run", "Done at #7")
    expect(field).to_have_value("")
    expect(hands.tab("Messages")).to_contain_text("You said 请退款")


def test_settings_fork_with_what_was_typed_at_any_checkpoint(lab, debug):
    hands = debug("pricing(), {}, CONFIG, context=Plan()")
    hands.press("Run", "Done at #1")
    expect(hands.tab("Settings")).to_contain_text("api_key***")
    hands.field("rate").fill("seven")
    hands.field("user").fill(MARKUP)
    hands.press("Start", "Paused at #0")
    hands.button("Fork with these").click()
    expect(hands.panel.get_by_role("alert")).to_contain_text("rate must be a number")
    hands.field("rate").fill("7")
    hands.press("Fork with these", "Paused at #2")
    expect(hands.sheet.get_by_text("forked")).to_have_count(2)
    hands.press("Run", "Done at #3")
    assert lab.value("dbg.state") == {"total": 14, "user": MARKUP}
    hands.field("Branch").select_option("main")
    expect(hands.field("rate")).to_have_value("10")
    assert agents.SECRET not in hands.panel.inner_html()


def test_the_exported_page_passes_over_idle_steps(browser, tmp_path):
    dbg = lgkit.debug(agents.clerk(), agents.ASK)
    dbg.run()
    with contextlib.closing(browser.new_page()) as page:
        page.goto(dbg.to_html(tmp_path / "run.html").as_uri())
        hands = Hands(page.locator(".lgk"))
        expect(hands.panel.get_by_label("Call of refund")).to_contain_text("899.0")
        expect(hands.button("Approve")).to_have_count(0)
        hands.press("Back", "Paused at #5")
        hands.press("Back", "Paused at #2")
        hands.press("Step", "Paused at #5")
