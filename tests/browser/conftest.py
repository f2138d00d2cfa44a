import contextlib
import os

import pytest

from tests.browser.jupyter import Notebook, Server, Unavailable, chromium


@contextlib.contextmanager
def needed():
    try:
        yield
    except Unavailable as reason:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(reason))


# Playwright keeps an event loop running in this thread, so it must not outlive a module.
@pytest.fixture(scope="module")
def browser():
    with needed(), chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with needed(), Server(tmp_path_factory.mktemp("jupyter")) as server:
        yield server


@pytest.fixture
def open_notebook(browser, server):
    """Open a notebook that is under `server.root`; see `Notebook` for the options."""
    with contextlib.ExitStack() as opened:

        def open_notebook(name, **options):
            if options.get("app") == "notebook":
                with needed():
                    server.require("notebook")
            notebook = Notebook(browser, server, name, **options)
            return opened.enter_context(contextlib.closing(notebook))

        yield open_notebook
