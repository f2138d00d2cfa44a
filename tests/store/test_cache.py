import asyncio

import pytest
from langgraph.cache.memory import InMemoryCache as OracleCache

from lgkit.cache.memory import InMemoryCache

A, B = (("a",), "k"), (("a", "b"), "k")


@pytest.mark.parametrize("kind", [InMemoryCache, OracleCache])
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
