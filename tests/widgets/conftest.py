from tests.debugger.conftest import real, rt  # noqa: F401
