"""Each run finds the graph's store as it was, and leaves it so."""

import asyncio
import random
from importlib import import_module

import pytest

import lgkit
from lgkit.evaluation._store import StoreOverlay
from lgkit.store.sqlite import SqliteStore
from tests.evaluation.pricing import priced


@pytest.mark.parametrize("is_async", [False, True])
def test_no_run_finds_what_another_wrote(rt, is_async):
    store = import_module(f"{rt.name}.store.memory").InMemoryStore()
    store.put(("users",), "李", {"visits": [1]})

    def price(state, runtime):
        value = runtime.store.get(("users",), "李").value
        value["visits"].append(1)
        runtime.store.put(("users",), "李", value)
        return {"total": len(runtime.store.get(("users",), "李").value["visits"])}

    async def later(state, runtime):
        value = (await runtime.store.aget(("users",), "李")).value
        await runtime.store.aput(("users",), "李", {"visits": [*value["visits"], 1]})
        return {"total": len((await runtime.store.aget(("users",), "李")).value["visits"])}

    graph = priced(rt, later if is_async else price, store=store)
    report = lgkit.evaluate(graph, [{"inputs": {}, "outputs": {"total": 2}}], repeats=3)
    assert report.passed, repr(report)
    for _ in range(2):
        dbg = report.debug(0)
        assert dbg.trace()["name"].tolist() == ["get", "put", "get"]
        dbg.send({})
        dbg.run()
        assert dbg.state["total"] == 3
    assert store.get(("users",), "李").value == {"visits": [1]}


def embed(texts):
    return [[1.0, float(text)] for text in texts]


@pytest.mark.parametrize("kind", ["lgkit", "langgraph", "sqlite"])
def test_an_overlay_answers_as_the_store_itself_would(kind):
    def make():
        index = {"embed": embed, "dims": 2, "fields": ["text"]}
        if kind == "sqlite":
            return SqliteStore(":memory:", index=index)
        return import_module(f"{kind}.store.memory").InMemoryStore(index=index)

    def change(stores, turn):
        place = dice.choice([("a",), ("a", "b"), ("c",)]), dice.choice("xyz")
        deletes = dice.random() < 0.4
        for store in stores:
            value = {"text": str(turn / 10), "odd": turn % 2}
            store.delete(*place) if deletes else store.put(*place, value)

    def seen(store):
        pages = [{"query": "0", "limit": 2, "offset": 1}, {"query": "0", "filter": {"odd": 1}}]
        found = [[(i.key, i.value) for i in store.search(("a",), **page)] for page in pages]
        everything = sorted(item.value["text"] for item in store.search(()))
        listed = store.list_namespaces()
        if kind == "langgraph":  # It goes on listing a namespace that has been emptied.
            listed = [n for n in listed if any(i.namespace == n for i in store.search(n))]
        return found, everything, listed, bool(store.get(("a",), "x"))

    dice, below, oracle = random.Random(0), make(), make()
    for turn in range(12):
        change([below, oracle], turn)
    overlay, before = StoreOverlay(below), seen(below)
    for turn in range(12, 70):
        change([overlay, oracle], turn)
        assert seen(overlay) == seen(oracle)
    assert seen(below) == before


@pytest.mark.parametrize("kind", ["memory", "sqlite"])
def test_a_search_without_a_query_keeps_its_stores_order(kind):
    from lgkit.store.memory import InMemoryStore

    below, oracle = (InMemoryStore() if kind == "memory" else SqliteStore(":memory:") for _ in "12")
    overlay = StoreOverlay(below)
    for stores, keys in (((below, oracle), "abc"), ((overlay, oracle), "dbe")):
        for store in stores:
            for key in keys:
                store.put(("n",), key, {})
    assert [i.key for i in overlay.search(("n",))] == [i.key for i in oracle.search(("n",))]


def test_a_store_that_needs_the_callers_loop_is_refused_and_works_from_a_thread(own):
    from langgraph.store.sqlite.aio import AsyncSqliteStore

    async def cell():
        async with AsyncSqliteStore.from_conn_string(":memory:") as store:
            await store.aput(("n",), "k", {"total": 2})
            graph = priced(
                own, lambda s, runtime: runtime.store.get(("n",), "k").value, store=store
            )
            examples = [{"inputs": {}, "outputs": {"total": 2}}]
            with pytest.raises(TypeError, match="to_thread"):
                lgkit.evaluate(graph, examples)
            return await asyncio.to_thread(lgkit.evaluate, graph, examples)

    assert asyncio.run(cell()).passed
