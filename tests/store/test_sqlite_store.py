import asyncio
import inspect
import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import aiosqlite
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.errors import StorageError
from lgkit.store.base import GetOp, PutOp, SearchOp
from lgkit.store.memory import InMemoryStore
from lgkit.store.sqlite import AsyncSqliteStore, SqliteStore, _table
from tests.store import test_memory_store as shared
from tests.store.test_memory_store import NS, embed, keys

INDEX = {"embed": embed, "dims": 3, "fields": ["text"]}
MINUTE = 60_000_000


@pytest.fixture
def path(tmp_path):
    return tmp_path / "记忆 #1.db"


@pytest.fixture
def store(path):
    with SqliteStore.from_conn_string(path, index=INDEX) as store:
        yield store


@pytest.fixture
def clock(monkeypatch):
    now = [0]
    monkeypatch.setattr(_table, "_now", lambda: now[0])
    return now


def sql(path, *statements):
    with closing(sqlite3.connect(path)) as connection, connection:
        return [connection.execute(statement).fetchall() for statement in statements][-1]


@settings(max_examples=60)
@given(
    st.lists(st.tuples(shared.namespaces, shared.labels, shared.values | st.none()), max_size=12),
    shared.prefixes,
    shared.filters,
    shared.patterns,
)
def test_agrees_with_the_store_in_memory(puts, prefix, filter, suffix):
    def answers(store):
        store.batch([PutOp(*put) for put in puts])
        found = store.search(prefix, filter=filter, limit=99)
        items = {(item.namespace, item.key): item.value for item in found}
        gets = [getattr(store.get(ns, key), "value", None) for ns, key, _ in puts]
        return items, gets, store.list_namespaces(prefix=prefix, suffix=suffix)

    with SqliteStore(":memory:") as store:
        assert answers(store) == answers(InMemoryStore())


def test_signatures_and_awaiting_agree_with_langgraph():
    from langgraph.store import sqlite as oracle

    def shape(function):
        parameters = inspect.signature(function).parameters.values()
        return inspect.iscoroutinefunction(function), [(p.name, p.kind) for p in parameters]

    names = "__init__ from_conn_string setup sweep_ttl start_ttl_sweeper stop_ttl_sweeper"
    for ours in (SqliteStore, AsyncSqliteStore):
        theirs = getattr(oracle, ours.__name__)
        for name in names.split():
            assert shape(getattr(ours, name)) == shape(getattr(theirs, name)), name


def test_items_outlive_the_store_with_their_types_and_vectors(store, path):
    value = {"text": "茶茶", "price": Decimal("1.50"), "tags": {"a"}, 1: (date(2024, 1, 1),)}
    store.put(NS, "tea", value)
    store.put(NS, "other", {"text": "aa"})
    store.put(NS, "unranked", {"text": "茶"}, index=False)
    item = store.get(NS, "tea")
    store.close()
    with SqliteStore(path, index=INDEX) as again:
        assert again.get(NS, "tea") == item
        assert item.value == value
        ranked = [(found.key, found.score) for found in again.search(NS, query="茶")]
    assert ranked == [("tea", 1.0), ("other", 0.0), ("unranked", None)]


def test_the_last_put_comes_first_and_keeps_its_creation_time(store, clock):
    for clock[0], key in enumerate("bacb"):
        store.put(NS, key, {"text": "a" if clock[0] else "茶"})
    assert keys(store.search(NS)) == ["b", "c", "a"]
    assert keys(store.search(NS, limit=1, offset=1)) == ["c"]
    item = store.get(NS, "b")
    assert (item.created_at.microsecond, item.updated_at.microsecond) == (0, 3)
    assert {found.score for found in store.search(NS, query="茶")} == {0.0}


@pytest.mark.parametrize("label", ["%", "_", "A", "a'; --", "a\0", "\ud800", "ab"])
def test_names_are_only_text(store, label):
    store.put(("a",), "k", {"n": 0})
    store.put((label,), label, {"n": 1})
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


def test_reading_creates_nothing_and_holds_no_lock(store, path):
    assert (store.get(NS, "a"), store.search(NS), store.list_namespaces()) == (None, [], [])
    assert path.read_bytes() == b""
    store.batch([PutOp(NS, key, {}) for key in "abcd"])
    store.search(NS, limit=1)
    assert sql(path, "PRAGMA busy_timeout = 0", "PRAGMA wal_checkpoint(TRUNCATE)") == [(0, 0, 0)]


def test_expiry_counts_from_the_last_use(path, clock):
    with SqliteStore(path, ttl={"default_ttl": 2}) as store:
        for key in ("read", "found", "peeked", "idle"):
            store.put(NS, key, {"key": key})
        store.put(NS, "kept", {}, ttl=None)
        clock[0] = MINUTE
        store.get(NS, "read")
        store.search(NS, filter={"key": "found"})
        store.get(NS, "peeked", refresh_ttl=False)
        clock[0] = 2 * MINUTE
        assert len(store.search(NS, refresh_ttl=False)) == 5
        with SqliteStore(path, ttl={"omit_expired": True, "refresh_on_read": False}) as strict:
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


@pytest.mark.parametrize("through_aiosqlite", [False, True])
def test_async(path, through_aiosqlite):
    async def main():
        async with aiosqlite.connect(path) as connection:
            source = connection if through_aiosqlite else path
            async with AsyncSqliteStore(source, index=INDEX) as store:
                await store.setup()
                sweeping = await store.start_ttl_sweeper()
                await asyncio.gather(*(store.aput(NS, t, {"text": t}) for t in ("a", "茶")))
                await store.aput(NS, "gone", {}, ttl=0)
                assert await store.sweep_ttl() == 1
                assert await store.stop_ttl_sweeper()
                await sweeping
                return keys(await store.asearch(NS, query="茶"))

    assert asyncio.run(main()) == ["茶", "a"]


@pytest.mark.parametrize("sharing", ["path", "connection", "connection of one thread"])
def test_a_saver_and_a_store_share_a_database(path, sharing):
    with closing(sqlite3.connect(path, check_same_thread="thread" in sharing)) as connection:
        source = path if sharing == "path" else connection
        with SqliteSaver(source) as saver, SqliteStore(source) as store:

            def work(number):
                store.put(NS, str(number), {"n": number})
                saver._write_note(str(number), "n", number)

            with ThreadPoolExecutor(4) as pool:
                list(pool.map(work, range(60)))
            assert len(store.search(NS, limit=99)) == len(saver.list_threads()) == 60
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_processes_start_on_one_new_file_at_once(path):
    code = (
        "import sys; from lgkit.store.sqlite import SqliteStore; print(flush=True); input()\n"
        "with SqliteStore(sys.argv[1]) as store:\n"
        "    for n in range(10): store.put((sys.argv[2],), n, {'n': n})"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", code, path, c], **pipes) for c in "abcd"]
    for writer in writers:
        writer.stdout.readline()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda writer: writer.communicate(b"\n"), writers))
    with SqliteStore(path) as store:
        assert len(store.search((), limit=99)) == 40


@pytest.mark.parametrize("tables", [("store", "store_migrations"), ("checkpoints", "writes")])
def test_langgraphs_database_is_left_untouched(path, tables):
    sql(path, *(f"CREATE TABLE {table} (a)" for table in tables))
    before = path.read_bytes()
    with SqliteStore(path) as store:
        for use in (store.setup, lambda: store.get(NS, "a"), lambda: store.put(NS, "a", {})):
            with pytest.raises(StorageError, match=r"LangGraph's .* left it untouched"):
                use()
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "change",
    [
        "value = CAST(replace(value, 'aaa', 'aba') AS BLOB)",
        "value = 1",
        "vectors = x'90'",
        "updated_at = updated_at + 1",
    ],
)
def test_a_changed_row_is_an_error_and_can_be_put_again(store, path, change):
    store.put(NS, "bad", {"text": "aaa"})
    sql(path, f"UPDATE lgkit_store SET {change}")
    store.put(NS, "good", {})
    with pytest.raises(StorageError, match=r"damaged: the item 'bad' under \('用户', '1'\)"):
        store.get(NS, "bad")
    assert store.get(NS, "good").value == {}
    store.put(NS, "bad", {})
    assert keys(store.search(NS)) == ["bad", "good"]


def test_mistakes_are_named(store, path, tmp_path):
    with pytest.raises(TypeError, match="SqliteStore takes a sqlite3 connection"):
        SqliteStore(5)
    with pytest.raises(ValueError, match="Leave out `deserializer`"):
        SqliteStore(path, deserializer=dict)
    with pytest.warns(UserWarning, match="default_ttl"):
        SqliteStore(":memory:", ttl={"default_tll": 1}).close()
    with pytest.raises(StorageError, match="does not exist"):
        SqliteStore(tmp_path / "missing" / "a.db")
    (tmp_path / "notes.txt").write_text("not a database" * 20)
    with SqliteStore(tmp_path / "notes.txt") as other, pytest.raises(StorageError, match="kind"):
        other.get(NS, "a")
    store.close()
    with pytest.raises(StorageError, match=r"The store in .* is closed"):
        store.get(NS, "a")


def test_version_1_is_read_and_a_newer_one_is_refused(path):
    shutil.copy(Path(__file__).with_name("store-v1.sqlite"), path)
    with SqliteStore(path, index=INDEX) as store:
        tea, note = store.search(NS, query="茶", refresh_ttl=False)
        assert (tea.value, tea.score) == ({"text": "茶", "price": Decimal("1.50")}, 1.0)
        assert (note.key, note.created_at) == ("note", datetime(2025, 1, 1, tzinfo=UTC))
        assert store.sweep_ttl() == 1
    sql(path, "UPDATE lgkit_store_format SET version = 2")
    with SqliteStore(path) as store:
        for use in (lambda: store.get(NS, "tea"), lambda: store.put(NS, "a", {})):
            with pytest.raises(StorageError, match=r"format version 2.*Upgrade lgkit"):
                use()
