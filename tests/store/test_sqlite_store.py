import asyncio
import inspect
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import aiosqlite
import pytest

from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.errors import StorageError
from lgkit.store.base import PutOp
from lgkit.store.sqlite import AsyncSqliteStore, SqliteStore
from tests.store.test_memory_store import NS, embed, keys

INDEX = {"embed": embed, "dims": 3, "fields": ["text"]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "记忆 #1.db"


@pytest.fixture
def store(path):
    with SqliteStore.from_conn_string(path, index=INDEX) as store:
        yield store


def sql(path, *statements):
    with closing(sqlite3.connect(path)) as connection, connection:
        return [connection.execute(statement).fetchall() for statement in statements][-1]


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


def test_reading_creates_nothing_and_holds_no_lock(store, path):
    assert (store.get(NS, "a"), store.search(NS), store.list_namespaces()) == (None, [], [])
    assert path.read_bytes() == b""
    store.batch([PutOp(NS, key, {}) for key in "abcd"])
    store.search(NS, limit=1)
    assert sql(path, "PRAGMA busy_timeout = 0", "PRAGMA wal_checkpoint(TRUNCATE)") == [(0, 0, 0)]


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
