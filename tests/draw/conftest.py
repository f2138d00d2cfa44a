from tests.browser.conftest import browser, open_notebook, server

__all__ = ["browser", "open_notebook", "server"]
