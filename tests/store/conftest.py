import pytest

from lgkit.store import _table
from tests.storage.conftest import postgres, postgres_server, sqlite  # noqa: F401


@pytest.fixture(params=["sqlite", "postgres"])
def place(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def clock(monkeypatch):
    """The store's time in microseconds, which a test sets through `clock[0]`."""
    now = [0]
    monkeypatch.setattr(_table, "_now", lambda: now[0])
    return now
