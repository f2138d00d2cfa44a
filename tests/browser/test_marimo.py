"""The panel and the pictures in a real marimo editor."""

import os
import socket
import subprocess
import time

import pytest

from tests.browser.conftest import needed
from tests.browser.hands import SETUP, Hands, expect
from tests.browser.jupyter import PATIENCE, Server

NOTEBOOK = """import marimo
app = marimo.App()

@app.cell
def _():
    import lgkit, samples
    dbg = lgkit.debug(samples.maths(), {"n": 1})

@app.cell
def _():
    dbg  # Shown here.

@app.cell
def _():
    samples.asking().show()
    samples.asking().show("mermaid")
"""


@pytest.fixture
def editor(browser, tmp_path):
    environment = Server(tmp_path)
    with needed():
        environment.require("marimo")
    (tmp_path / "samples.py").write_text(SETUP, encoding="utf-8")
    (tmp_path / "notebook.py").write_text(NOTEBOOK)
    (tmp_path / ".marimo.toml").write_text("[runtime]\nauto_instantiate = true\n")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    command = [environment.python, "-m", "marimo", "edit", "notebook.py", "--headless"]
    command += ["--no-token", "--skip-update-check", "--host=127.0.0.1", f"--port={address[1]}"]
    variables = os.environ | {"HOME": str(tmp_path)}
    with subprocess.Popen(command, cwd=tmp_path, env=variables) as process:
        try:
            await_start(process, address)
            with browser.new_page(viewport={"width": 1280, "height": 2000}) as page:
                page.set_default_timeout(PATIENCE * 1000)
                page.route(lambda url: url.startswith("https:"), lambda route: route.abort())
                page.goto(f"http://127.0.0.1:{address[1]}")
                yield page
        finally:
            process.terminate()


def await_start(process, address):
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline and process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(address) == 0:
                return
        time.sleep(0.1)
    pytest.fail("marimo did not start")


def test_the_panel_is_live_and_outlasts_a_second_run_of_its_cell(editor):
    hands = Hands(editor.locator(".lgk"))
    hands.panel.wait_for()
    hands.press("Step", "Paused at #1")
    expect(editor.get_by_alt_text("ask → finish")).to_be_visible()
    expect(editor.locator("marimo-mermaid .node").filter(has_text="finish")).to_be_visible()
    hands.panel.evaluate("panel => panel.dataset.old = ''")
    editor.get_by_text("# Shown here.").click()
    editor.keyboard.press("Control+Enter")
    expect(editor.locator(".lgk:not([data-old])")).to_be_visible()
    hands.press("Run", "Done at #3")
    expect(hands.row("n").nth(3)).to_have_text("-4")
