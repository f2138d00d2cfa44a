"""What is left of the panel after a reload, in a saved notebook, and in an exported page."""

import nbformat
import pytest

import lgkit
from tests.browser.hands import SETUP, Hands, expect
from tests.widgets import samples


@pytest.mark.parametrize("app", ["lab", "notebook"])
def test_a_reloaded_page_is_live_and_a_saved_notebook_shows_its_last_view(
    server, open_notebook, app
):
    name = server.write(f"exec({SETUP!r})", 'dbg = lgkit.debug(maths(), {"n": 1})\ndbg')
    notebook = open_notebook(name, app=app)
    notebook.run_all()
    saved = notebook.page.locator(".lgk-still")
    for at in (1, 2):
        Hands(notebook.panel()).press("Step", f"Paused at #{at}")
    expect(saved).to_contain_text("Paused at #2")
    expect(saved).to_be_hidden()
    notebook.save()
    notebook.page.reload()
    Hands(notebook.panel()).sees("Paused at #2")
    Hands(notebook.panel()).press("Step", "Done at #3")
    assert notebook.value("dbg.state['n']") == -4
    notebook.close()

    # A copy that differs is untrusted, like any download.
    copy = nbformat.read(notebook.path, as_version=4)
    copy.cells[1].source += " "
    nbformat.write(copy, server.root / f"downloaded-{name}")
    for each in (name, f"downloaded-{name}"):
        page = open_notebook(each, app=app).page
        expect(page.get_by_text("Paused at #2")).to_be_visible()
        expect(page.get_by_role("cell", name="log[1]")).to_be_visible()
        expect(page.get_by_alt_text("The graph")).to_be_visible()
        expect(page.get_by_text("Error displaying widget")).to_be_hidden()


@pytest.fixture
def export(browser, tmp_path):
    context = browser.new_context(offline=True)
    page, trouble = context.new_page(), []
    page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))

    def export(debugger):
        page.goto(debugger.to_html(tmp_path / "运行.html").as_uri())
        return Hands(page.locator(".lgk"))

    yield export
    context.close()
    assert trouble == []


def test_the_exported_page_is_scrubbed_with_the_network_off(export):
    dbg = lgkit.debug(samples.support(), samples.TICKET)
    dbg.run()
    dbg.fork(1, {"amount": 99}, name="small")
    dbg.run()
    hands = export(dbg)
    hands.sees("Done at #4")
    hands.panel.page.keyboard.press("ArrowLeft")
    hands.sees("Paused at #3")
    expect(hands.row("order.status").nth(3)).to_have_text('"refunded"')
    expect(hands.node("refund").locator("text")).to_have_text("✓ refund ×1")
    expect(hands.tab("Messages").locator(".lgk-bubble").last).to_have_text("Refunded.")
    expect(hands.tab("Output")).to_contain_text("Paid 99 back")
    expect(hands.tab("Calls")).to_contain_text("pay_back")
    expect(hands.tab("Findings")).to_contain_text("aproved")
    hands.tab("Compare")
    expect(hands.row("amount")).to_have_text(["amount", "480", "99"] * 2)  # Why, and the ends.
    hands.tab("State").get_by_role("button", name="order").click()
    expect(hands.sheet.locator(".lgk-inside")).to_contain_text("refunded")
    hands.field("Checkpoint").fill("0")
    hands.sees("Paused at #0")
    expect(hands.sheet.locator(".lgk-inside")).to_contain_text("open")
    hands.field("Branch").select_option("main")
    hands.sees("Interrupted at #1")
    expect(hands.field("Question")).to_contain_text("Refund this order?")
    expect(hands.button("Fork")).to_have_count(0)


def test_markup_stays_text_in_the_exported_page(export):
    dbg = lgkit.debug(samples.marked_up(), {})
    dbg.run()
    hands = export(dbg)
    for tab in ("Diff", "State", "Messages", "Output"):
        expect(hands.tab(tab)).to_contain_text(samples.MARKUP)
        expect(hands.panel.page.locator("img, #x")).to_have_count(0)
