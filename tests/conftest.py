"""Every test starts alike: property tests draw the same examples, and no step is left running."""

import pytest
from hypothesis import HealthCheck, settings

from lgkit.debugger._capture.watcher import _abandon_all

settings.register_profile(
    "lgkit",
    derandomize=True,
    database=None,
    deadline=None,
    print_blob=True,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("lgkit")


@pytest.fixture(autouse=True)
def _let_go_of_held_steps():
    """A held step keeps `sys.stdout` and the stores wrapped for as long as its debugger lives."""
    yield
    _abandon_all()
