"""What is left of the panel after a reload, and in a saved notebook."""

import nbformat
import pytest

from tests.browser.hands import SETUP, Hands, expect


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
