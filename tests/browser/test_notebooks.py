"""The course, as `lgkit workshop` hands it out, in real JupyterLab."""

import pytest
from playwright.sync_api import expect

from lgkit.workshop._notebooks import bundled, copy_missing


@pytest.mark.parametrize("path", bundled(), ids=lambda path: path.stem)
def test_a_notebook_runs_top_to_bottom_and_shows_its_panels(server, open_notebook, path):
    copy_missing(server.root, solutions=False)
    notebook = open_notebook(path.name)
    notebook.run_all()
    expect(notebook.panel().get_by_role("button", name="Step")).to_be_visible()
    expect(notebook.page.get_by_text("Error displaying widget")).to_have_count(0)
    assert notebook.errors == []
