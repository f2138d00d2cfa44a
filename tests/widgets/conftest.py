from tests.debugger.conftest import rt  # noqa: F401
