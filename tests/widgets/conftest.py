import pytest

from lgkit.debugger._capture.watcher import _abandon_all
from tests.debugger.conftest import real, rt  # noqa: F401


@pytest.fixture(autouse=True)
def let_go_of_held_steps():
    """A panel keeps its debugger alive, and a step that is held keeps `sys.stdout` wrapped."""
    yield
    _abandon_all()
