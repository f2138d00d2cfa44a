"""The Calls tab in real JupyterLab, with the mouse alone, and in an exported page."""

import re
from pathlib import Path

import pytest

import lgkit
from tests.browser.hands import SETUP, Hands, expect
from tests.browser.test_export import export  # noqa: F401
from tests.widgets import samples

DEEP_AGENT = Path(__file__).with_name("deep_agent.py").read_text(encoding="utf-8")
MANY = """
count = tool("count", description="Count.")(lambda n: f"counted {n}")
graph = line(a=lambda state: {"n": len([count.invoke({"n": n}) for n in range(600)])})
"""


def calls(hands, text=""):
    return hands.sheet.get_by_role("treeitem").filter(has_text=text)


@pytest.fixture(name="exported")
def _exported(export):  # noqa: F811
    return export


@pytest.mark.parametrize("theme", ["Light", "Dark"])
def test_a_failed_sub_agent_is_mended_and_no_tool_acts_twice(
    server, open_notebook, theme, tmp_path
):
    pytest.importorskip("deepagents")
    cell = "import lgkit\ndbg = lgkit.debug(buyer(), ORDER)\ndbg"
    lab = open_notebook(server.write(f"exec({DEEP_AGENT!r})", cell))
    lab.theme(theme)
    lab.run_all()
    hands = Hands(lab.panel())
    hands.press("Run", "Interrupted")
    hands.tab("Calls")
    expect(calls(hands, "failed, and the caller went on")).to_contain_text("coffee")

    calls(hands, re.compile("^agent.*✗ KeyError: 'cofee'")).click()
    hands.sees("Failed")
    expect(hands.sheet.get_by_label("Subgraph")).to_have_text("graph › tools (researcher)")
    expect(calls(hands).last).to_contain_text("✗ KeyError")
    hands.panel.screenshot(path=tmp_path / "entered.png")

    calls(hands, 'search(q="cofee")').click()
    prompt = hands.field("System").input_value() + " Mind your spelling."
    hands.field("System").fill(prompt)
    calls(hands, "Opened a file").click()
    expect(hands.field("Another result")).to_have_value("Opened a file on coffee")
    calls(hands, 'search(q="cofee")').click()
    expect(hands.field("System")).to_have_value(prompt)
    hands.field("How many times").select_option("2")
    hands.button("Ask again").click()
    replies = hands.sheet.locator(".lgk-try").filter(has_text='search(q="coffee")')
    expect(replies).to_have_count(2)
    hands.panel.screenshot(path=tmp_path / "asked.png")
    assert sorted(lab.value("acted")) == ["note coffee", "note tea", "search tea"]

    replies.first.get_by_role("button", name="Fork with this").click()
    expect(hands.field("Branch")).to_have_value("fork-1")
    hands.sees("Paused")
    hands.panel.screenshot(path=tmp_path / "forked.png")
    hands.press("Run", "Interrupted")
    expect(calls(hands, "✗")).to_have_count(0)
    expect(calls(hands, "given")).to_contain_text('search(q="coffee")')
    expect(calls(hands, "Opened a file on coffee")).to_contain_text("kept")
    hands.field("Call of refund").get_by_label("amount").fill("99")
    hands.panel.screenshot(path=tmp_path / "approving.png")
    hands.button("Approve").click()
    hands.sees("Paused")
    hands.press("Run", "Done")
    expect(calls(hands).last).to_contain_text("Coffee costs 5 a cup")
    hands.panel.screenshot(path=tmp_path / "done.png")
    assert sorted(lab.value("acted")) == [
        "note coffee",
        "note tea",
        "refund A1 99",
        "search coffee",
        "search tea",
    ]
    assert lab.own_errors() == []


def scroll_through(hands):
    expect(calls(hands).last).to_have_text(re.compile("counted 599"))
    expect(calls(hands).last).to_be_in_viewport()
    calls(hands).last.hover()
    hands.panel.page.mouse.wheel(0, -24 * 300)
    expect(calls(hands, "counted 290")).to_be_in_viewport()
    hands.tab("Diff")
    hands.tab("Calls")
    expect(calls(hands, "counted 290")).to_be_in_viewport()
    calls(hands, "counted 290").click()
    hands.panel.page.keyboard.press("ArrowDown")
    hands.panel.page.keyboard.press("Enter")
    expect(hands.field("Call")).to_contain_text("n291")
    assert calls(hands).count() <= 100


def test_a_long_trace_scrolls_and_typing_outlasts_a_move(server, open_notebook):
    cell = MANY + "dbg = lgkit.debug(graph, {})\ndbg"
    lab = open_notebook(server.write(f"exec({SETUP!r})", cell))
    lab.run_all()
    hands = Hands(lab.panel())
    hands.tab("Calls")
    hands.press("Run", "Done")
    scroll_through(hands)
    hands.field("Another result").fill("mine")
    hands.press("Back", "Paused at #0")
    expect(hands.field("Another result")).to_have_value("mine")
    hands.button("Undo Another result").click()
    expect(hands.field("Another result")).to_have_value("counted 291")
    assert lab.own_errors() == []


def test_a_long_trace_scrolls_in_the_exported_page(exported):
    exec(MANY, names := dict(vars(samples)))
    dbg = lgkit.debug(names["graph"], {})
    dbg.run()
    hands = exported(dbg)
    hands.tab("Calls")
    scroll_through(hands)


def test_the_exported_page_folds_inspects_and_enters(exported):
    pytest.importorskip("deepagents")
    from tests.browser.deep_agent import ORDER, buyer

    dbg = lgkit.debug(buyer(), ORDER)
    dbg.run()
    hands = exported(dbg)
    hands.tab("Calls")
    calls(hands, "tea · researcher").get_by_role("button", name="Fold task").click()
    expect(calls(hands, "Tea costs")).to_have_count(0)
    calls(hands, re.compile("^agent.*✗")).click()
    hands.sees("Failed")
    calls(hands, 'search(q="cofee")').click()
    expect(hands.field("Call")).to_contain_text("You research one drink")
    expect(hands.sheet.locator("textarea")).to_have_count(0)
    expect(hands.button("Ask again")).to_have_count(0)
    expect(hands.tab("Messages")).to_contain_text("Opened a file on coffee")
    expect(hands.node("model")).to_be_visible()
    hands.press("Out", "Interrupted")


def test_markup_in_a_call_stays_text(exported):
    echo = samples.tool("echo", description="Echo.")(lambda text: text)

    def node(state):
        samples.Model(reply=echo.invoke({"text": samples.MARKUP})).invoke(samples.MARKUP)

    dbg = lgkit.debug(samples.line(node=node), {})
    dbg.run()
    hands = exported(dbg)
    hands.tab("Calls")
    for row in calls(hands, samples.MARKUP).all():
        row.click()
        expect(hands.sheet.locator(".lgk-said")).to_have_text([samples.MARKUP] * 2)
    expect(hands.panel.page.locator("img, #x")).to_have_count(0)
