import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.embeddings import DeterministicFakeEmbedding
from langgraph.store import base as oracle
from langgraph.store.memory import InMemoryStore as OracleStore

from lgkit.store.base import BaseStore, GetOp, InvalidNamespaceError, Item, PutOp, get_text_at_path
from lgkit.store.memory import InMemoryStore

NS = ("用户", "1")


def embed(texts):
    return [[text.count("茶"), text.count("a"), -text.count("b")] for text in texts]


def keys(items):
    return [item.key for item in items]


labels = st.sampled_from(["a", "ab", "用户"])
namespaces = st.lists(labels, min_size=1, max_size=3).map(tuple)
prefixes = st.lists(labels, max_size=2).map(tuple)
patterns = st.none() | st.lists(labels | st.just("*"), max_size=3).map(tuple)
numbers = st.integers(0, 3)
nested = st.none() | numbers | st.lists(numbers, max_size=2) | st.dictionaries(labels, numbers)
values = st.fixed_dictionaries({"n": numbers | numbers.map(str)}, optional={"x": nested})
comparisons = st.dictionaries(
    st.sampled_from(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]), numbers
)
filters = st.fixed_dictionaries({}, optional={"n": numbers | comparisons, "x": nested})
pages = st.fixed_dictionaries({}, optional={"limit": numbers, "offset": numbers})


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    st.lists(st.tuples(namespaces, labels, values), min_size=4, max_size=15),
    prefixes,
    filters,
    pages,
    st.fixed_dictionaries(
        {"prefix": patterns, "suffix": patterns, "max_depth": st.none() | numbers}
    ),
)
def test_agrees_with_langgraph(puts, prefix, filter, page, listing):
    def observe(store):
        for put in puts:
            store.put(*put)
        listed = store.list_namespaces(**listing, **page)
        store.delete(*puts[0][:2])
        found = store.search(prefix, filter=filter, **page)
        found += [store.get(namespace, key) for namespace, key, _ in puts]
        return listed, [item and (item.namespace, item.key, item.value) for item in found]

    assert observe(InMemoryStore()) == observe(OracleStore())


@pytest.mark.parametrize("fields", [None, ["text"], ["text", "tags[*]"]])
@pytest.mark.parametrize("model", [embed, DeterministicFakeEmbedding(size=3)])
def test_semantic_search_agrees_with_langgraph(model, fields):
    def observe(store):
        store.put(NS, "tea", {"text": "茶茶a", "tags": ["b", "aa茶"], "n": 1})
        store.put(NS, "plain", {"text": "茶", "n": 1}, index=False)
        store.put(NS, "other", {"text": "abb", "note": "茶b", "n": 2}, index=["note"])
        store.put(NS, "opposite", {"text": "bbba", "n": 1})
        options = [{}, {"limit": 2}, {"offset": 1, "limit": 1}, {"filter": {"n": 1}}]
        found = [item for o in options for item in store.search(NS, query="茶aaa", **o)]
        return [(item.key, item.score and round(item.score, 9)) for item in found]

    index = {"dims": 3, "embed": model, "fields": fields}
    assert observe(InMemoryStore(index=index)) == observe(OracleStore(index=index))


@pytest.mark.parametrize(
    "path",
    [
        *("$", "a", "n", "t", "z", "b", "b.c", "b.d", "b.d[0]", "b.d[-1]", "b.d[9]", "l[*].t"),
        *("l[*]", "b.*", "*", "{a,b.c}", "b.{c,d}", "l[*].{t,u}", "l.*.t", "no", "l.t"),
    ],
)
def test_paths_agree_with_langgraph(path):
    value = {"a": "茶", "n": 1, "b": {"c": "y", "d": [1, "z"]}, "t": True, "z": None}
    value["l"] = [{"t": "p"}, {"t": "q"}, {"u": None}]
    assert get_text_at_path(value, path) == oracle.get_text_at_path(value, path)


def test_signatures_agree_with_langgraph():
    def shape(function):
        return [(p.name, p.kind) for p in inspect.signature(function).parameters.values()]

    for name, theirs in inspect.getmembers(oracle.BaseStore, inspect.isfunction):
        if not name.startswith("_"):
            assert shape(getattr(BaseStore, name)) == shape(theirs)


def test_async_forms_with_an_async_model():
    async def model(texts):
        return np.array(embed(texts), dtype="float32")

    async def use():
        await store.aput(NS, "b", {"text": "b"})
        await store.aput(NS, 7, {"text": "茶"})
        found = await store.asearch(NS, query="茶")
        assert [(item.key, item.score) for item in found] == [("7", 1.0), ("b", 0.0)]
        await store.adelete(NS, "b")
        assert await store.aget(NS, "b") is None
        assert await store.alist_namespaces(max_depth=1) == [("用户",)]

    store = InMemoryStore(index={"dims": 3, "embed": model, "fields": ["text"]})
    asyncio.run(use())
    with pytest.raises(ValueError, match="aput"):
        store.put(NS, "c", {"text": "c"})


def test_replacing_keeps_the_creation_time_and_drops_old_vectors():
    store = InMemoryStore(index={"embed": embed})
    store.put(NS, "k", {"text": "茶"})
    first = store.get(NS, "k")
    store.put(NS, "k", {"text": "b"}, index=False)
    (found,) = store.search(NS, query="茶")
    assert (found.created_at, found.score) == (first.created_at, None)
    assert Item(**first.dict()) == first
    assert list(found.dict()) == ["namespace", "key", "value", "created_at", "updated_at", "score"]


def test_only_namespaces_with_items_are_listed():
    store = InMemoryStore()
    store.put(NS, "k", {})
    store.delete(NS, "k")
    store.get(("other",), "k")
    assert store.list_namespaces() == []


def test_orderings_skip_what_cannot_be_compared():
    store = InMemoryStore()
    for key, value in {"old": {"at": "2020-01-01"}, "new": {"at": "2024-05-01"}, "no": {}}.items():
        store.put(NS, key, value)
    assert keys(store.search(NS, filter={"at": {"$gt": "2023-01-01"}})) == ["new"]
    assert store.search(NS, filter={"at": {"$gt": 1}}) == []


def test_batch_reads_before_it_writes_and_a_failure_writes_nothing():
    store = InMemoryStore()
    assert store.batch(iter([PutOp(NS, "k", {"n": 1}), GetOp(NS, "k")])) == [None, None]
    with pytest.raises(ValueError, match="Unknown operation"):
        store.batch([PutOp(NS, "k", {"n": 2}), "get"])
    assert store.get(NS, "k").value == {"n": 1}


@pytest.mark.parametrize("namespace", [(), ("",), ("a.b",), (1,), ("langgraph", "x")])
def test_invalid_namespace(namespace):
    with pytest.raises(InvalidNamespaceError):
        InMemoryStore().put(namespace, "k", {})


def test_mistakes_are_named():
    store = InMemoryStore()
    with pytest.raises(ValueError, match="must be a dict, not str"):
        store.put(NS, "k", "text")
    with pytest.raises(NotImplementedError, match="TTL"):
        store.put(NS, "k", {}, ttl=1)
    with pytest.raises(ValueError, match=r"Did you mean '\$gte'"):
        store.search(NS, filter={"n": {"$gtee": 1}})
    with pytest.raises(ValueError, match="negative"):
        store.search(NS, limit=-1)
    with pytest.warns(UserWarning, match="with the comma"):
        store.put("memories", "k", {})
    with pytest.warns(UserWarning, match="Did you mean 'fields'"):
        InMemoryStore(index={"embed": embed, "field": ["text"]})
    with pytest.warns(UserWarning, match="length 3"):
        InMemoryStore(index={"embed": embed, "dims": 8}).put(NS, "k", {})
    with pytest.raises(ValueError, match="2 vectors for 1 texts"):
        InMemoryStore(index={"embed": lambda texts: [1.0, 2.0]}).put(NS, "k", {})


def test_parallel_nodes_can_share_a_store():
    def work(number):
        store.put(("n", str(number)), "k", {"n": number})
        return store.search(("n",), filter={"n": number})[0].value["n"]

    store = InMemoryStore()
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(300))) == list(range(300))
