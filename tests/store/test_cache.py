import asyncio
import shutil
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
from langgraph.cache.memory import InMemoryCache as OracleCache

from lgkit.cache.memory import InMemoryCache
from lgkit.cache.sqlite import SqliteCache
from lgkit.errors import StorageError
from tests.compat.runtimes import Api
from tests.store import cached_run

A, B = (("a",), "k"), (("a", "b"), "k")


@pytest.mark.parametrize(
    "kind", [InMemoryCache, partial(SqliteCache, path=":memory:"), OracleCache]
)
def test_behaves_as_in_langgraph(kind):
    cache, value = kind(), {"log": ["茶"]}
    cache.set({A: (value, None), B: (None, 600)})
    value["log"].append("edited after set")
    cache.get([A])[A]["log"].append("edited after get")
    cache.clear([])
    assert cache.get([A, B, (("c",), "k")]) == {A: {"log": ["茶"]}, B: None}
    cache.clear([("a",)])
    assert asyncio.run(cache.aget([A, B])) == {B: None}
    asyncio.run(cache.aset({A: (1, 0)}))
    assert cache.get([A]) == {}
    asyncio.run(cache.aclear())
    assert cache.get([B]) == {}


def test_entries_expire_and_are_freed(monkeypatch):
    cache = InMemoryCache()
    for second in range(100):
        monkeypatch.setattr("lgkit.cache.memory.time", lambda now=second: now)
        cache.set({(("n",), str(second)): (second, 3)})
    assert list(cache.get([(("n",), str(n)) for n in range(100)]).values()) == [97, 98, 99]
    assert len(cache._entries) < 10


@pytest.mark.parametrize("package", ["langgraph", "lgkit"])
def test_a_sqlite_cache_outlasts_its_graph(package, tmp_path):
    lg, calls = Api(package), []

    def plan(state):
        calls.append(state["x"])
        return lg.Command(update={"log": lg.Overwrite(["茶"])}, goto=[lg.Send("b", {})])

    def run(x):
        builder = lg.builder("a", a={"action": plan, "cache_policy": lg.CachePolicy()}, b={})
        graph = builder.compile(
            cache=lg.module("cache.sqlite").SqliteCache(path=str(tmp_path / "cache.db"))
        )
        assert graph.invoke({"x": x, "log": ["old"]})["log"] == ["茶", "b"]
        return graph

    run(1), run(1)
    run(2).clear_cache()
    run(1)
    assert calls == [1, 2, 1]


def test_a_sqlite_cache_drops_expired_entries_and_misses_damaged_ones(tmp_path):
    cache = SqliteCache(path=tmp_path / "cache.db")
    cache.set({A: (1, 0)})
    cache.set({B: (2, None)})
    with closing(sqlite3.connect(tmp_path / "cache.db")) as other, other:
        assert other.execute("UPDATE lgkit_cache_1 SET value = x'c1'").rowcount == 1
    assert cache.get([A, B]) == {}


def test_a_sqlite_cache_names_what_it_cannot_store():
    with pytest.raises(TypeError, match="InMemoryCache takes any value"):
        SqliteCache(path=":memory:").set({A: (object(), None)})


def test_a_cache_of_the_first_release_answers_and_takes_more(tmp_path):
    path = shutil.copy(Path(__file__).with_name("cache-v1.sqlite"), tmp_path)
    cache, calls = SqliteCache(path=path), []
    assert cache.get([cached_run.KEY, cached_run.EXPIRED]) == {cached_run.KEY: cached_run.VALUE}
    for name in ("李", "王", "王"):
        assert cached_run.graph(cache, calls).invoke({"name": name})["greeting"] == f"你好 {name}"
    assert calls == ["王"]


def test_a_sqlite_cache_explains_errors_as_a_saver_does(tmp_path, monkeypatch):
    path = tmp_path / "cache.db"
    with pytest.raises(StorageError, match="does not exist"):
        SqliteCache(path=tmp_path / "missing" / "cache.db")
    path.write_text("notes")
    with pytest.raises(StorageError, match="another kind"):
        SqliteCache(path=path)
    path.unlink()
    (cache := SqliteCache(path=path)).set({A: (1, None)})
    monkeypatch.setattr("lgkit.checkpoint._log.sqlite._SECONDS_FOR_A_LOCK", 0)
    with closing(sqlite3.connect(path)) as other, pytest.raises(StorageError, match="Commit or"):
        other.execute("BEGIN IMMEDIATE")
        cache.clear()
    path.write_bytes(path.read_bytes()[:4096])
    with pytest.raises(StorageError, match=r"damaged.*delete it"):
        SqliteCache(path=path)


def test_a_sqlite_cache_shares_a_file_with_langgraphs_saver_and_needs_no_wal(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as theirs:
        theirs.executescript("CREATE TABLE checkpoints (n); CREATE TABLE writes (n)")
        (cache := SqliteCache(path=tmp_path / "a.db")).set({A: (1, None)})
        assert cache.get([A]) == {A: 1}
    assert [path.name for path in tmp_path.iterdir()] == ["a.db"]
