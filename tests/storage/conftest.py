import pytest

from tests.storage import servers
from tests.storage.forked import fork  # noqa: F401
from tests.storage.places import Place

SERVERS = ["postgres", "mysql", "redis"]


@pytest.fixture(scope="package")
def postgres_server():
    with servers.Postgres() as server:
        yield server


@pytest.fixture(scope="package")
def mysql_server():
    with servers.MariaDB() as server:
        yield server


@pytest.fixture(scope="package")
def redis_server():
    with servers.Redis() as server:
        yield server


def _place(kind, request):
    if kind in SERVERS:
        server = request.getfixturevalue(f"{kind}_server")
        server.start()
        place = Place(kind, server.new_url(), server)
    else:
        place = Place(kind, str(request.getfixturevalue("tmp_path") / "工单 #1?.db"))
    request.addfinalizer(place.close)
    return place


@pytest.fixture(params=["memory", "sqlite", *SERVERS])
def place(request):
    return _place(request.param, request)


@pytest.fixture(params=["sqlite", *SERVERS])
def durable(request):
    return _place(request.param, request)


@pytest.fixture(params=SERVERS)
def remote(request):
    return _place(request.param, request)


@pytest.fixture
def sqlite(request):
    return _place("sqlite", request)


@pytest.fixture
def postgres(request):
    return _place("postgres", request)


@pytest.fixture
def mysql(request):
    return _place("mysql", request)


@pytest.fixture
def redis(request):
    return _place("redis", request)


@pytest.fixture
def short_chapters(monkeypatch):
    """Let a few dozen steps do what takes thousands otherwise."""
    monkeypatch.setattr("lgkit.checkpoint._log.thread._SHORTEST_CHAPTER", 500)
    monkeypatch.setattr("lgkit.checkpoint._log.thread._CHAPTER_OVER_OPENING", 1)
