"""Drive a real Jupyter server and a real Chromium, as a user would.

`TEST_JUPYTER_PYTHON` names another environment's Python to serve and run the notebooks with.
"""

import ast
import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

PATIENCE = 90
"""Seconds to wait for anything. Nothing waits this long unless it is broken."""

_SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false"},
    "@jupyterlab/docmanager-extension/plugin": {"autosave": False},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
}
_PANEL = "jupyterapp.shell.currentWidget"
_KERNEL = f"{_PANEL}?.sessionContext?.session?.kernel"


class Unavailable(Exception):
    """This machine lacks the browser or the server."""


@contextlib.contextmanager
def chromium():
    try:
        from playwright import sync_api
    except ImportError:
        raise Unavailable("Playwright is not installed") from None
    sync_api.expect.set_options(timeout=PATIENCE * 250)
    with sync_api.sync_playwright() as playwright:
        path = shutil.which("chromium") or playwright.chromium.executable_path
        if not Path(path).exists():
            raise Unavailable("no Chromium: install it, or run `playwright install chromium`")
        with contextlib.closing(playwright.chromium.launch(executable_path=path)) as browser:
            yield browser


class Server:
    """JupyterLab, with Notebook 7 if installed, on loopback and with settings of its own."""

    def __init__(self, home):
        self.home = Path(home)
        self.root = self.home / "notebooks"
        self.python = os.environ.get("TEST_JUPYTER_PYTHON", sys.executable)
        self.token = secrets.token_hex(16)

    def require(self, package):
        probe = f"import importlib.util as u; raise SystemExit(not u.find_spec({package!r}))"
        if subprocess.run([self.python, "-c", probe], check=False).returncode:
            raise Unavailable(f"{package} is not installed")

    def __enter__(self):
        self.require("jupyterlab")
        self.root.mkdir(parents=True, exist_ok=True)
        for plugin, values in _SETTINGS.items():
            file = self.home / "config/lab/user-settings" / f"{plugin}.jupyterlab-settings"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(values))
        environment = {
            **os.environ,
            "PATH": os.pathsep.join([str(Path(self.python).parent), os.environ["PATH"]]),
            "IPYTHONDIR": str(self.home / "ipython"),
            **{
                f"JUPYTER_{d.upper()}_DIR": str(self.home / d)
                for d in ("config", "data", "runtime")
            },
        }
        options = {
            "ServerApp.ip": "127.0.0.1",
            "ServerApp.port": 0,
            "ServerApp.root_dir": self.root,
            "ServerApp.allow_root": True,
            "IdentityProvider.token": self.token,
            "LabApp.expose_app_in_browser": True,
            "JupyterNotebookApp.expose_app_in_browser": True,
            "LabApp.news_url": None,
            "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
            "LabApp.extension_manager": "readonly",
        }
        command = [self.python, "-m", "jupyterlab", "--no-browser"]
        command += [f"--{name}={value}" for name, value in options.items()]
        with (self.home / "server.log").open("w") as log:
            self._process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        try:
            self._await_start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait(PATIENCE)

    def _await_start(self):
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline and self._process.poll() is None:
            for file in (self.home / "runtime").glob("jpserver-*.json"):
                with contextlib.suppress(OSError, ValueError):
                    self.url = f"http://127.0.0.1:{json.loads(file.read_text())['port']}"
                    self.api("status")
                    return
            time.sleep(0.1)
        raise RuntimeError("Jupyter did not start:\n" + (self.home / "server.log").read_text())

    def api(self, path, method="GET"):
        headers = {"Authorization": f"token {self.token}"}
        request = urllib.request.Request(f"{self.url}/api/{path}", None, headers, method=method)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=PATIENCE) as response:
            return json.loads(response.read() or "null")

    def stop_kernels(self):
        for session in self.api("sessions"):
            self.api(f"sessions/{session['id']}", "DELETE")

    def write(self, *cells):
        """Make a notebook of code cells, and return its name."""
        import nbformat

        name = f"test-{secrets.token_hex(4)}.ipynb"
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c in cells])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, self.root / name)
        return name


class Notebook:
    """A notebook under `server.root`, open in a page. `app` is "lab" or "notebook"."""

    def __init__(self, browser, server, name, *, app="lab", width=1280, height=1000, scale=1):
        self.server, self.name, self.path = server, name, server.root / name
        self.page = browser.new_page(
            viewport={"width": width, "height": height}, device_scale_factor=scale
        )
        self.page.set_default_timeout(PATIENCE * 1000)
        self.errors = []
        """Uncaught exceptions in the page."""
        self.received = []
        """The size in bytes of each message from the kernel."""
        self.page.on("pageerror", lambda error: self.errors.append(error.stack or error.message))
        self.page.on("websocket", self._measure)
        route = f"lab/workspaces/{secrets.token_hex(4)}/tree" if app == "lab" else "notebooks"
        self.page.goto(f"{server.url}/{route}/{name}?token={server.token}")
        self.wait_idle()
        if app == "lab":
            self.page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")

    def _measure(self, socket):
        if "/kernels/" in socket.url:
            socket.on("framereceived", lambda frame: self.received.append(len(frame)))

    def close(self):
        self.page.context.close()
        self.server.stop_kernels()

    def wait_idle(self):
        self.page.wait_for_function(f"window.jupyterapp && {_KERNEL}?.status == 'idle'")

    def command(self, name, **arguments):
        script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }"
        self.page.evaluate(script, [name, arguments])

    def run_all(self):
        """Run every cell, and fail if one raised."""
        self.command("notebook:run-all-cells")
        self._check_cells()

    def run(self, source, *, wait=True):
        """Add a cell at the end and run it."""
        self.page.evaluate(
            f"""source => {{
                const notebook = {_PANEL}.content, count = notebook.widgets.length;
                notebook.model.sharedModel.insertCell(
                    count, {{cell_type: "code", source, metadata: {{trusted: true}}}});
            }}""",
            source,
        )
        self.run_cell(-1, wait=wait)

    def run_cell(self, index, *, wait=True):
        self.page.evaluate(
            f"""async ([index, wait]) => {{
                const notebook = {_PANEL}.content;
                notebook.activeCellIndex = index < 0 ? notebook.widgets.length + index : index;
                notebook.deselectAll();
                const done = jupyterapp.commands.execute("notebook:run-cell");
                if (wait) await done;
            }}""",
            [index, wait],
        )
        if wait:
            self._check_cells()

    def clear(self):
        """Delete every cell but the first."""
        self.page.evaluate(
            f"""() => {{
                const cells = {_PANEL}.content.model.sharedModel;
                cells.deleteCellRange(1, cells.cells.length);
            }}"""
        )

    def own_errors(self):
        """The uncaught exceptions that came from a widget's script, and not from Jupyter's."""
        return [error for error in self.errors if "blob:" in error]

    def _check_cells(self):
        cells = self.page.evaluate(f"{_PANEL}.content.model.toJSON().cells")
        for output in (output for cell in cells for output in cell.get("outputs", ())):
            assert output["output_type"] != "error", "\n".join(output["traceback"])

    def value(self, expression):
        """Evaluate `expression` in the kernel. Its `repr` must be a Python literal."""
        reply = self.page.evaluate(
            f"""async expression => (await {_KERNEL}.requestExecute({{
                code: "", silent: true, user_expressions: {{it: expression}}
            }}).done).content.user_expressions.it""",
            f"repr(({expression}))",
        )
        assert reply["status"] == "ok", f"{reply['ename']}: {reply['evalue']}"
        return ast.literal_eval(ast.literal_eval(reply["data"]["text/plain"]))

    def panel(self, index=0):
        """The live debugger panel at `index` on the page."""
        panel = self.page.locator(".lgk").nth(index)
        panel.wait_for()
        return panel

    def theme(self, name):
        """Switch to the "Light" or the "Dark" theme."""
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        self.page.wait_for_function(f"document.body.dataset.jpThemeName == 'JupyterLab {name}'")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def save(self):
        self.page.evaluate(f"{_PANEL}.context.save()")
