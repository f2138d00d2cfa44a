import asyncio
import sqlite3
from contextlib import closing
from functools import partial

import pytest
from langgraph.cache.memory import InMemoryCache as OracleCache

from lgkit.cache.memory import InMemoryCache
from lgkit.cache.sqlite import SqliteCache
from tests.compat.runtimes import Api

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
