"""What the stores in SQLite and in PostgreSQL have in common."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import pydantic
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lgkit.errors import StorageError
from lgkit.store.base import GetOp, PutOp, SearchOp
from lgkit.store.memory import InMemoryStore
from lgkit.store.postgres import PostgresStore
from lgkit.store.sqlite import SqliteStore
from tests.store import test_memory_store as shared
from tests.store.test_memory_store import NS, embed, keys

STORES = {"sqlite": SqliteStore, "postgres": PostgresStore}
INDEX = {"embed": embed, "dims": 3, "fields": ["text"]}
MINUTE = 60_000_000


def opened(place, **options):
    return STORES[place.kind].from_conn_string(place.url, **options)


@pytest.fixture
def store(place):
    with opened(place, index=INDEX) as store:
        yield store


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.tuples(shared.namespaces, shared.labels, shared.values | st.none()), max_size=12),
    shared.prefixes,
    shared.filters,
    shared.patterns,
)
def test_agrees_with_the_store_in_memory(store, puts, prefix, filter, suffix):
    def answers(store):
        store.batch([PutOp(*put) for put in puts])
        found = store.search(prefix, filter=filter, limit=99)
        items = {(item.namespace, item.key): item.value for item in found}
        gets = [getattr(store.get(ns, key), "value", None) for ns, key, _ in puts]
        return items, gets, store.list_namespaces(prefix=prefix, suffix=suffix)

    store.batch([PutOp(item.namespace, item.key, None) for item in store.search((), limit=99)])
    assert answers(store) == answers(InMemoryStore())


def test_items_outlive_the_store_with_their_types_and_vectors(store, place):
    value = {"text": "茶茶", "price": Decimal("1.50"), "tags": {"a"}, 1: (date(2024, 1, 1),)}
    store.put(NS, "tea", value)
    store.put(NS, "other", {"text": "aa"})
    store.put(NS, "unranked", {"text": "茶"}, index=False)
    item = store.get(NS, "tea")
    store.close()
    with opened(place, index=INDEX) as again:
        assert again.get(NS, "tea") == item
        assert item.value == value
        ranked = [(found.key, found.score) for found in again.search(NS, query="茶")]
    unranked = [("unranked", None)] if place.kind == "sqlite" else []
    assert ranked == [("tea", 1.0), ("other", 0.0), *unranked]


def test_the_last_put_comes_first_and_keeps_its_creation_time(store, clock):
    for clock[0], key in enumerate("bacb"):
        store.put(NS, key, {"text": "a" if clock[0] else "茶"})
    assert keys(store.search(NS)) == ["b", "c", "a"]
    assert keys(store.search(NS, limit=1, offset=1)) == ["c"]
    item = store.get(NS, "b")
    assert (item.created_at.microsecond, item.updated_at.microsecond) == (0, 3)
    assert {found.score for found in store.search(NS, query="茶")} == {0.0}


@pytest.mark.parametrize(
    "label", ["%", "%s", "?", "_", "A", "a'; --", 'a"\\', "a\0", "\ud800", "ab", "用户"]
)
def test_names_are_only_text(store, label):
    store.put(("a",), "k", {"n": 0})
    store.put((label,), label, {label: label})
    assert [item.value for item in store.search((), filter={label: label})] == [{label: label}]
    assert keys(store.search((label,))) == [label]
    assert keys(store.search(("a",))) == ["k"]
    assert store.list_namespaces() == sorted([("a",), (label,)])


def test_a_batch_reads_first_and_fails_as_a_whole(store):
    assert store.batch([PutOp(NS, "a", {"n": 1}), GetOp(NS, "a")]) == [None, None]
    with pytest.raises(ValueError, match="Unsupported operator"):
        store.batch([PutOp(NS, "b", {}), SearchOp(NS, {"n": {"$near": 1}})])
    with pytest.raises(ValueError, match="Unknown operation type: str"):
        store.batch([PutOp(NS, "b", {}), "get"])
    with pytest.raises(TypeError, match=r"(?s)SecretStr at value\['token'\].*item 'c'"):
        store.batch([PutOp(NS, "b", {}), PutOp(NS, "c", {"token": pydantic.SecretStr("k")}, False)])
    assert keys(store.search(())) == ["a"]
    assert store.batch([]) == []


def test_expiry_counts_from_the_last_use(place, clock):
    with opened(place, ttl={"default_ttl": 2}) as store:
        for key in ("read", "found", "peeked", "idle"):
            store.put(NS, key, {"key": key})
        store.put(NS, "kept", {}, ttl=None)
        clock[0] = MINUTE
        store.get(NS, "read")
        store.search(NS, filter={"key": "found"})
        store.get(NS, "peeked", refresh_ttl=False)
        clock[0] = 2 * MINUTE
        assert len(store.search(NS, refresh_ttl=False)) == 5
        with opened(place, ttl={"omit_expired": True, "refresh_on_read": False}) as strict:
            assert keys(strict.search(NS)) == ["kept", "found", "read"]
            assert strict.get(NS, "idle") is None
        assert store.sweep_ttl() == 2
        clock[0] = 3 * MINUTE
        assert store.sweep_ttl() == 2
        assert keys(store.search(NS)) == ["kept"]


def test_the_sweeper_runs_until_it_is_stopped(store, monkeypatch):
    store.put(NS, "a", {}, ttl=0)
    swept, sweep = threading.Event(), store._table.sweep
    monkeypatch.setattr(store._table, "sweep", lambda: (sweep(), swept.set()))
    future = store.start_ttl_sweeper(0.0001)
    assert store.start_ttl_sweeper() is future
    assert swept.wait(60)
    assert store.stop_ttl_sweeper()
    assert future.done()
    assert store.get(NS, "a") is None


def test_processes_start_on_one_new_database_at_once(place):
    code = (
        f"import sys; from lgkit.store.{place.kind} import {STORES[place.kind].__name__} as Store\n"
        "print(flush=True); input()\n"
        "with Store(sys.argv[1]) as store:\n"
        "    for n in range(10): store.put((sys.argv[2],), n, {'n': n})"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [
        subprocess.Popen([sys.executable, "-c", code, place.url, c], **pipes) for c in "abcd"
    ]
    for writer in writers:
        writer.stdout.readline()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda writer: writer.communicate(b"\n"), writers))
    with opened(place) as store:
        assert len(store.search((), limit=99)) == 40


def test_many_may_call_setup_at_once(place):
    together = threading.Barrier(6)

    def start(n):
        with opened(place) as store:
            together.wait()
            store.setup()
            store.put(NS, n, {})

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(start, range(6)))
    assert place.sql("SELECT count(*) FROM lgkit_store") == [(6,)]
    assert place.sql("SELECT version FROM lgkit_store_format") == [(1,)]


def test_pages_follow_each_other_with_and_without_a_filter(store):
    store.batch([PutOp(NS, str(n), {"odd": n % 2}) for n in range(450)])
    for filter, wanted in [(None, range(449, -1, -1)), ({"odd": 1}, range(449, 0, -2))]:
        pages = [store.search(NS, filter=filter, limit=200, offset=n) for n in (0, 200, 400)]
        assert [int(item.key) for page in pages for item in page] == list(wanted)
    first, second, _ = store.batch([*[SearchOp(NS, {"odd": 0}, 1)] * 2, PutOp(NS, "448", None)])
    assert keys(first) == keys(second) == ["448"]


def test_a_dot_that_gets_past_the_check_does_not_split_a_label(store):
    store.batch([PutOp(("a.b",), "k", {"n": 1}), PutOp(("a", "b"), "k", {"n": 2})])
    assert store.list_namespaces() == [("a", "b"), ("a.b",)]
    assert [item.value for item in store.search(("a",))] == [{"n": 2}]


def test_writers_of_the_same_items_take_turns(place):
    names = [str(n) for n in range(5)]

    def swap(writer):
        seen = []
        with opened(place) as store:
            for turn in range(15):
                order = names[:: (-1) ** writer]
                puts = [PutOp(NS, name, {"by": (writer, turn)}, ttl=60) for name in order]
                found = store.batch([*(GetOp(NS, name) for name in order), *puts])[: len(names)]
                (earlier,) = {item and item.value["by"] for item in found}
                seen.append(earlier)
                store.search(NS)
                store.sweep_ttl()
        return seen

    with ThreadPoolExecutor(4) as pool:
        seen = [earlier for each in pool.map(swap, range(4)) for earlier in each]
    # Each batch saw exactly one earlier batch, and no two saw the same one.
    assert len(set(seen)) == 60


def test_a_changed_value_is_an_error_and_can_be_put_again(store, place):
    store.put(NS, "bad", {"text": "aaa"})
    ((value,),) = place.sql("SELECT value FROM lgkit_store")
    place.sql("UPDATE lgkit_store SET value = ?", value.replace(b"aaa", b"aba"))
    for read in (lambda: store.get(NS, "bad"), lambda: store.search(NS, query="a")):
        with pytest.raises(StorageError, match="damaged: the item 'bad'"):
            read()
    store.put(NS, "bad", {})
    assert store.get(NS, "bad").value == {}


def test_a_closed_store_says_so(store):
    store.close()
    for use in (store.setup, store.sweep_ttl, store.list_namespaces):
        with pytest.raises(StorageError, match=r"The store in .* is closed"):
            use()
