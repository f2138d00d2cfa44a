import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import TypedDict

import psycopg
import pytest
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from lgkit.checkpoint.postgres import PostgresSaver
from lgkit.checkpoint.postgres.aio import AsyncPostgresSaver
from lgkit.errors import StorageError
from lgkit.graph import StateGraph
from lgkit.store.base import GetOp, PutOp
from lgkit.store.postgres import AsyncPostgresStore, PostgresStore
from tests.storage.relay import Relay
from tests.store.test_memory_store import NS, embed, keys
from tests.store.test_sql_stores import INDEX, opened

POOLS = pytest.mark.parametrize("pool", [None, {"min_size": 2, "max_size": 3}], ids=["one", "pool"])
LIST_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1"


class State(TypedDict):
    text: str


def remembering(saver, store):
    def remember(state, store):
        store.put(NS, state["text"], {"text": state["text"]})
        return {"text": store.search(NS, filter={"text": state["text"]})[0].key * 2}

    builder = StateGraph(State).add_node(remember).set_entry_point("remember")
    return builder.compile(checkpointer=saver, store=store)


def on(thread):
    return {"configurable": {"thread_id": thread}}


@pytest.mark.parametrize("kind", ["connection", "connection without autocommit", "pool"])
def test_a_saver_and_a_store_share_what_they_are_given(postgres, kind):
    options = {"autocommit": kind == "connection", "row_factory": dict_row, "prepare_threshold": 0}
    is_pool = kind == "pool"
    with (
        ConnectionPool(postgres.url, min_size=2, kwargs=options, open=True)
        if is_pool
        else postgres.connect(**options) as source
    ):
        with PostgresSaver(source) as saver, PostgresStore(source) as store:
            graph = remembering(saver, store)
            with ThreadPoolExecutor(4) as pool:
                done = pool.map(lambda n: graph.invoke({"text": f"茶{n}"}, on(n)), range(20))
            assert [result["text"] for result in done] == [f"茶{n}" * 2 for n in range(20)]
            assert store.conn is source
        assert not source.closed
        assert postgres.sql("SELECT count(*) FROM lgkit_store") == [(20,)]
        assert len(postgres.saver().list_threads()) == 20


@pytest.mark.parametrize("kind", ["url", "pool_config", "connection", "pool"])
def test_async(postgres, kind):
    async def use(store, source):
        async with store, AsyncPostgresSaver(source) as saver:
            await asyncio.gather(store.setup(), saver.setup())
            sweeping = await store.start_ttl_sweeper()
            graph = remembering(saver, store)
            await asyncio.gather(*(graph.ainvoke({"text": t}, on(t)) for t in ("a", "茶")))
            await store.aput(NS, "gone", {}, ttl=0)
            assert await store.sweep_ttl() == 1
            assert await store.stop_ttl_sweeper()
            await sweeping
            return keys(await store.asearch(NS, query="茶"))

    async def main():
        url = postgres.url
        if kind in ("url", "pool_config"):
            options = {"pipeline": True} if kind == "url" else {"pool_config": {"max_size": 2}}
            return await use(AsyncPostgresStore.from_conn_string(url, index=INDEX, **options), url)
        async with (
            AsyncConnectionPool(url, min_size=1, open=False)
            if kind == "pool"
            else await psycopg.AsyncConnection.connect(url, autocommit=True) as source
        ):
            return await use(AsyncPostgresStore(source, index=INDEX), source)

    assert asyncio.run(main()) == ["茶", "a"]


@POOLS
def test_what_the_store_opened_can_be_shared_and_is_closed_with_it(postgres, pool):
    with opened(postgres, pool_config=pool) as store:
        source = store.conn
        assert isinstance(source, ConnectionPool if pool else psycopg.Connection)
        if not pool:
            source.execute("SELECT 1")
        graph = remembering(PostgresSaver(source), store)
        assert graph.invoke({"text": "a"}, on("t")) == {"text": "aa"}
    assert source.closed


@pytest.mark.parametrize(
    ("distance", "scores"),
    [(None, [0.9487, 0.6325]), ("l2", [-1.0, -1.7321]), ("inner_product", [3.0, 2.0])],
)
def test_scores_are_those_of_pgvector(postgres, distance, scores):
    with opened(postgres, index=INDEX) as store:
        store.put(NS, "near", {"text": "茶茶a"})
        store.put(NS, "far", {"text": "aab"})
    index = {**INDEX, "ann_index_config": {"kind": "hnsw"}}
    with opened(postgres, index=index | ({"distance_type": distance} if distance else {})) as store:
        found = store.search(NS, query="茶a")
    assert [(i.key, round(i.score, 4)) for i in found] == [("near", scores[0]), ("far", scores[1])]


def test_a_vector_of_zeros_has_a_cosine_of_zero(postgres):
    with opened(postgres, index={"embed": embed, "fields": ["text"]}) as store:
        store.put(NS, "k", {"text": "?"})
        assert store.search(NS, query="a")[0].score == 0


def test_reading_creates_nothing(postgres):
    with opened(postgres) as store:
        assert (store.get(NS, "a"), store.search(NS), store.list_namespaces()) == (None, [], [])
        assert postgres.sql(LIST_TABLES) == []
        with opened(postgres) as other:
            other.put(NS, "a", {})
        assert keys(store.search(NS)) == ["a"]


def test_langgraphs_store_is_refused_and_left_untouched(postgres):
    postgres.sql("CREATE TABLE store (a int)")
    postgres.sql("CREATE TABLE store_migrations (v int)")
    with opened(postgres) as store:
        for use in (store.setup, lambda: store.get(NS, "a"), lambda: store.put(NS, "a", {})):
            with pytest.raises(StorageError, match=r"LangGraph's store .* untouched.*search_path"):
                use()
    assert postgres.sql(LIST_TABLES) == [("store",), ("store_migrations",)]


def test_other_tables_may_share_the_database(postgres):
    for table in ("checkpoints", "checkpoint_writes", "store"):
        postgres.sql(f"CREATE TABLE {table} (a int)")
    with opened(postgres) as store:
        store.put(NS, "a", {})
        assert keys(store.search(NS)) == ["a"]


@POOLS
def test_a_restart_of_the_server_goes_unnoticed(postgres, pool):
    with opened(postgres, pool_config=pool) as store:
        store.put(NS, "a", {"n": 1})
        for use in (
            lambda: store.put(NS, "b", {"n": 1}),
            lambda: store.search(NS, filter={"n": 1}),
        ):
            postgres.server.stop()
            postgres.server.start()
            found = use()
        assert keys(found) == ["b", "a"]


@pytest.mark.parametrize("pool", [None, {"timeout": 0.2}], ids=["one", "pool"])
def test_a_server_that_is_down_is_named(postgres, pool):
    postgres.server.stop()
    with opened(postgres, pool_config=pool) as store:
        for use in (lambda: store.get(NS, "a"), lambda: store.put(NS, "a", {})):
            with pytest.raises(
                StorageError, match=r"127\.0\.0\.1.*password are right\.$"
            ) as raised:
                use()
            assert "s3cret" not in str(raised.value) + repr(store)


def test_a_batch_whose_commit_goes_unanswered_does_not_see_its_own_writes(postgres):
    with Relay(postgres.server.port) as relay:
        url = postgres.url.replace(f":{postgres.server.port}", f":{relay.port}")
        with PostgresStore(f"{url}&sslmode=disable") as store:
            store.put(NS, "a", {"n": 1})
            relay.lose_next_commit_answer(then_down=False)
            before, _ = store.batch([GetOp(NS, "a"), PutOp(NS, "a", {"n": 2})])
            (after,) = store.search(NS)
    assert (before.value, after.value, relay.answers_lost) == ({"n": 1}, {"n": 2}, 1)
    assert after.created_at == before.created_at


def test_reading_and_sweeping_do_not_wait_for_a_writer(postgres):
    with PostgresStore(f"{postgres.url}%20-clock_timeout%3D1000") as store:
        store.put(NS, "held", {}, ttl=0)
        with postgres.connect(autocommit=False) as writer:
            writer.execute("UPDATE lgkit_store SET expires_at = NULL")
            assert store.get(NS, "held").value == {}
            assert store.sweep_ttl() == 0
        assert keys(store.search(NS, refresh_ttl=False)) == ["held"]


def test_mistakes_are_named(postgres):
    async def configure(connection): ...

    with pytest.raises(ValueError, match="not a PostgreSQL URL"):
        PostgresStore.from_conn_string("memory.db", pool_config={})
    with pytest.raises(ValueError, match="Leave out `pipe`"):
        PostgresStore(postgres.url, pipe=object())
    with pytest.raises(ValueError, match="Did you mean 'cosine'"):
        opened(postgres, index={**INDEX, "distance_type": "cosin"})
    with pytest.raises(TypeError, match=r"pool_config\['configure'\] is async"):
        opened(postgres, pool_config={"configure": configure})
    with postgres.connect(autocommit=False) as connection, PostgresStore(connection) as store:
        long_key = random.Random(0).randbytes(3000).hex()
        with pytest.raises(StorageError, match="Shorten them"):
            store.batch([PutOp(NS, "a", {}), PutOp(NS, long_key, {})])
        assert store.search(NS) == []
        connection.execute("SELECT 1")
        with pytest.raises(StorageError, match="in a transaction of yours"):
            store.put(NS, "a", {})


def test_version_1_is_read_and_a_newer_one_is_refused(postgres):
    with postgres.connect() as connection:
        connection.execute(Path(__file__).with_name("store-v1.postgres.sql").read_text())
    with opened(postgres, index={**INDEX, "distance_type": "inner_product"}) as store:
        (tea,) = store.search(NS, query="茶")
        assert (tea.value, tea.score) == ({"text": "茶茶", "price": Decimal("1.50")}, 2.0)
        note = store.get(NS, "note", refresh_ttl=False)
        assert note.created_at == datetime(2025, 1, 1, tzinfo=UTC)
        assert store.sweep_ttl() == 1
        store.put(NS, "new", {})
        assert keys(store.search(NS)) == ["new", "tea"]
    postgres.sql("UPDATE lgkit_store_format SET version = 2")
    with opened(postgres) as store:
        for use in (lambda: store.get(NS, "tea"), lambda: store.put(NS, "a", {})):
            with pytest.raises(StorageError, match=r"format version 2.*Upgrade lgkit"):
                use()


def test_what_is_no_connection_is_refused_without_a_word_of_savers():
    with pytest.raises(
        TypeError, match=r"^For PostgreSQL, lgkit takes a URL, .* not builtins\.int"
    ):
        PostgresStore(3)
