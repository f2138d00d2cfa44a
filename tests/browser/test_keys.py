"""Which keys are the panel's, and which the notebook's."""

import pytest

from tests.browser.hands import SETUP, Hands, expect


@pytest.mark.parametrize("app", ["lab", "notebook"])
def test_keys_in_the_panel_leave_the_cells_alone(server, open_notebook, app):
    cells = f"exec({SETUP!r})", 'dbg = lgkit.debug(maths(), {"note": "a", "n": 1})\ndbg', "pass"
    notebook = open_notebook(server.write(*cells), app=app)
    notebook.run_all()
    hands, page = Hands(notebook.panel()), notebook.page
    hands.press("Step", "Paused at #1")
    for key in ("d", "d", "x", "b", "b", "ArrowUp", "ArrowRight"):
        page.keyboard.press(key)
    hands.sees("Paused at #2")
    expect(page.locator(".jp-Cell")).to_have_count(3)

    hands.field("Value to edit").select_option(label="note")
    expect(hands.field("New value")).to_have_value("a")
    hands.field("New value").click()
    for key in ("Shift+Enter", "b"):
        page.keyboard.press(key)
    expect(hands.field("New value")).to_have_value("a\nb")
    page.keyboard.press("ControlOrMeta+z")
    expect(hands.field("New value")).not_to_have_value("a\nb")

    with page.expect_request(lambda sent: sent.method == "PUT" and "/contents/" in sent.url):
        page.keyboard.press("ControlOrMeta+s")
    hands.press("Back", "Paused at #1")
    page.keyboard.press("Shift+Enter")
    expect(hands.status).to_contain_text("Paused at #0")
