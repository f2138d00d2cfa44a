"""What each saver accepts, and what it says about the rest."""

import asyncio
import importlib
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from lgkit.checkpoint.mysql import MySQLSaver
from lgkit.checkpoint.mysql.aio import AIOMySQLSaver
from lgkit.checkpoint.postgres import PostgresSaver
from lgkit.checkpoint.postgres.aio import AsyncPostgresSaver
from lgkit.checkpoint.redis import RedisSaver
from lgkit.checkpoint.redis.aio import AsyncRedisSaver
from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.checkpoint.sqlite.aio import AsyncSqliteSaver
from lgkit.errors import StorageError
from tests.storage.graphs import count, counted, counter, on
from tests.storage.places import SAVERS

START = {"n": 0, "until": 3}


def works(saver, place):
    """The saver's writes are committed at once, and it sees those of others."""
    assert counter(saver).get_state(on("theirs")).values == {}
    assert count(saver, 3) == asyncio.run(counter(saver).ainvoke(START, on("async"))) == counted(3)
    other = place.saver()
    assert other.list_threads() == ["t", "async"]
    assert count(other, 2, "theirs") == counter(saver).get_state(on("theirs")).values


@pytest.mark.parametrize(
    ("kind", "module", "name"),
    [
        ("sqlite", "sqlite.aio", "AsyncSqliteSaver"),
        ("postgres", "postgres.aio", "AsyncPostgresSaver"),
        ("mysql", "mysql.aio", "AIOMySQLSaver"),
        ("mysql", "mysql.asyncmy", "AsyncMySaver"),
        ("redis", "redis.aio", "AsyncRedisSaver"),
    ],
)
def test_langgraphs_async_names(request, kind, module, name):
    saver_class = getattr(importlib.import_module(f"lgkit.checkpoint.{module}"), name)
    url = request.getfixturevalue(kind).url

    async def main():
        async with saver_class.from_conn_string(url) as saver:
            await (saver.asetup() if kind == "redis" else saver.setup())
            return await counter(saver).ainvoke(START, on()), counter(saver).get_state(on()).values

    assert asyncio.run(main()) == (counted(3), counted(3))


def test_a_saver_used_after_its_with_block_says_so(durable):
    with durable.saver() as saver:
        saver.setup()
        saver.setup()
        count(saver, 1)
    with pytest.raises(StorageError, match="is closed"):
        count(saver, 1)


def test_one_saver_serves_many_threads(durable):
    saver = durable.saver()
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda i: count(saver, 5, i), range(16))) == [counted(5)] * 16


@pytest.mark.parametrize("kind", ["postgres", "mysql", "redis"])
def test_a_missing_driver_gives_the_install_command(monkeypatch, kind):
    for driver in ("psycopg", "pymysql", "redis"):
        monkeypatch.setitem(sys.modules, driver, None)
    with pytest.raises(ImportError, match=rf'pip install "\.\[{kind}\]"'):
        SAVERS[kind].from_conn_string(f"{kind}://127.0.0.1:9/none")


@pytest.mark.parametrize("kind", SAVERS)
def test_something_that_is_no_connection(kind):
    with pytest.raises(TypeError, match=r"takes .* not .*int"):
        SAVERS[kind](5)


@pytest.mark.parametrize(
    ("kind", "url"),
    [
        ("postgres", "mysql://me:s3cret@127.0.0.1:9/a"),
        ("postgres", "postgresql://me:s3cret%zz@127.0.0.1:9/a"),
        ("mysql", "postgresql://me:s3cret@127.0.0.1:9/a"),
        ("mysql", "mysql://me:s3cret/x@127.0.0.1:9/a"),
        ("mysql", "mysql://me:s3cret@127.0.0.1:9"),
        ("mysql", "mysql://me:s3cret@127.0.0.1:9/a?sslca=x"),
        ("redis", "me:s3cret@127.0.0.1:9"),
    ],
)
def test_a_wrong_url_is_refused_without_its_password(kind, url):
    with pytest.raises(ValueError, match="URL") as raised:
        SAVERS[kind].from_conn_string(url)
    assert "s3cret" not in str(raised.value)


def test_a_url_with_stray_spaces(remote):
    assert count(remote.saver(f" {remote.url}\r\n"), 1) == counted(1)


@pytest.mark.parametrize("options", [{}, {"check_same_thread": False, "isolation_level": None}])
def test_a_sqlite_connection(sqlite, options):
    with closing(sqlite3.connect(sqlite.url, **options)) as connection:
        connection.row_factory = lambda cursor, row: dict(enumerate(row))
        connection.text_factory = bytes
        with SqliteSaver(connection) as saver:
            works(saver, sqlite)
        assert connection.execute("PRAGMA synchronous").fetchone() == {0: 2}
    with pytest.raises(StorageError, match="closed database"):
        SqliteSaver(connection)


def test_a_sqlite_connection_that_is_always_in_a_transaction(sqlite):
    if sys.version_info >= (3, 12):
        connection = sqlite.connect(autocommit=False)
    else:
        connection = sqlite.connect(
            factory=type("Later", (sqlite3.Connection,), {"autocommit": False})
        )
    with closing(connection), pytest.raises(ValueError, match="Leave that option out"):
        SqliteSaver(connection)


def test_two_savers_share_a_connection(durable):
    options = {"check_same_thread": False} if durable.kind == "sqlite" else {}
    with closing(durable.connect(**options)) as connection, ThreadPoolExecutor(4) as pool:
        runs = pool.map(lambda i: count(SAVERS[durable.kind](connection), 20, i), range(4))
        assert list(runs) == [counted(20)] * 4


def test_a_node_may_write_to_the_savers_sqlite_connection(sqlite):
    with closing(sqlite3.connect(sqlite.url)) as connection:
        connection.execute("CREATE TABLE orders (n)")
        insert = "INSERT INTO orders VALUES (?)"
        counter(SqliteSaver(connection), lambda n: connection.execute(insert, [n])).invoke(
            START, on()
        )
        connection.rollback()
    assert sqlite.sql("SELECT n FROM orders") == [(0,), (1,), (2,)]
    assert counter(sqlite.saver()).get_state(on()).values == counted(3)


def test_sqlite_in_memory():
    with SqliteSaver.from_conn_string(":memory:") as saver:
        assert asyncio.run(counter(saver).ainvoke(START, on())) == counted(3)
    with closing(sqlite3.connect(":memory:")) as connection:
        graph = counter(SqliteSaver(connection))
        assert graph.invoke(START, on()) == counted(3)
        with pytest.raises(StorageError, match="check_same_thread=False"):
            asyncio.run(graph.ainvoke(START, on()))


def test_a_sqlite_path_that_cannot_be_opened(tmp_path):
    with pytest.raises(StorageError, match=r"folder .*missing' does not exist"):
        SqliteSaver(tmp_path / "missing" / "a.db")
    with pytest.raises(StorageError, match="it is a folder"):
        SqliteSaver(tmp_path)
    with pytest.raises(ValueError, match="not a URL"):
        SqliteSaver("sqlite:///a.db")


@pytest.mark.parametrize("awaited", [True, False])
def test_an_aiosqlite_connection(sqlite, awaited):
    import aiosqlite

    async def main():
        connection = aiosqlite.connect(sqlite.url)
        if awaited:
            await connection
        try:
            async with AsyncSqliteSaver(connection) as saver:
                return await counter(saver).ainvoke(START, on())
        finally:
            await connection.close()

    assert asyncio.run(main()) == counter(sqlite.saver()).get_state(on()).values == counted(3)


@pytest.mark.parametrize("autocommit", [True, False])
@pytest.mark.parametrize("kind", ["postgres", "mysql"])
def test_a_server_connection_that_gives_dicts(request, kind, autocommit):
    place = request.getfixturevalue(kind)
    from psycopg.rows import dict_row
    from pymysql.cursors import DictCursor

    dicts = {"row_factory": dict_row} if kind == "postgres" else {"cursorclass": DictCursor}
    with closing(place.connect(autocommit=autocommit, **dicts)) as connection:
        with SAVERS[kind](connection) as saver:
            works(saver, place)
        cursor = connection.cursor()
        cursor.execute("SELECT 1 AS one")
        assert cursor.fetchone() == {"one": 1}


@pytest.mark.parametrize("kind", ["postgres", "mysql"])
def test_a_transaction_of_the_users_is_neither_joined_nor_ended(request, kind):
    place = request.getfixturevalue(kind)
    place.sql("CREATE TABLE orders (n integer)")
    with closing(place.connect(autocommit=False)) as connection:
        connection.cursor().execute("INSERT INTO orders VALUES (1)")
        with pytest.raises(StorageError, match="transaction of yours"):
            count(SAVERS[kind](connection), 1)
        assert place.sql("SELECT n FROM orders") == []
        connection.commit()
        assert count(SAVERS[kind](connection), 1) == counted(1)
    assert place.sql("SELECT n FROM orders") == [(1,)]


def test_the_users_connection_pool_or_client_outlives_a_restart(remote):
    from psycopg_pool import ConnectionPool

    sources = [remote.connect()]
    if remote.kind == "postgres":
        sources.append(ConnectionPool(remote.url, min_size=3, open=True))
        sources[1].wait()
    savers = [SAVERS[remote.kind](source) for source in sources]
    for saver in savers:
        count(saver, 2, "before")
    remote.server.stop()
    remote.server.start()
    for number, (saver, source) in enumerate(zip(savers, sources, strict=True)):
        with closing(source), saver:
            assert count(saver, 2, number) == counted(2)


def test_a_postgres_pool(postgres):
    from psycopg_pool import ConnectionPool

    with ConnectionPool(postgres.url, min_size=2) as pool:
        saver = PostgresSaver(pool)
        works(saver, postgres)
    with pytest.raises(StorageError, match="Keep it open"):
        count(saver, 1)


def test_an_async_postgres_connection_or_pool(postgres):
    from psycopg import AsyncConnection
    from psycopg.rows import dict_row
    from psycopg_pool import AsyncConnectionPool

    async def main():
        options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
        connection = await AsyncConnection.connect(postgres.url, **options)
        pool = AsyncConnectionPool(postgres.url, kwargs=options, open=False)
        for thread, source in enumerate([connection, pool]):
            async with source, AsyncPostgresSaver(source) as saver:
                await saver.setup()
                assert await counter(saver).ainvoke(START, on(thread)) == counted(3)
        with pytest.raises(TypeError, match="ConnectionPool or the URL"):
            AsyncPostgresSaver(AsyncConnectionPool(postgres.url, configure=main, open=False))

    asyncio.run(main())
    assert postgres.saver().list_threads() == ["0", "1"]


def test_mysql_with_a_function_that_connects_in_latin1(mysql):
    from lgkit.checkpoint.mysql.pymysql import PyMySQLSaver

    options = {"charset": "latin1", "sql_mode": "ANSI,NO_BACKSLASH_ESCAPES"}
    with PyMySQLSaver(lambda: mysql.connect(**options)) as saver:
        works(saver, mysql)
    with pytest.raises(TypeError, match="PyMySQL connection"):
        AIOMySQLSaver(object)._open("t")


def test_a_mysql_password_with_special_characters(mysql):
    mysql.sql("CREATE USER IF NOT EXISTS odd@localhost IDENTIFIED BY '密 @/'")
    mysql.sql("GRANT ALL ON *.* TO odd@localhost")
    with MySQLSaver(mysql.url.replace("root", "odd:%E5%AF%86%20%40%2F")) as saver:
        assert count(saver, 1) == counted(1)
    with pytest.raises(StorageError, match="Access denied"):
        mysql.saver(mysql.url.replace("root", "odd:wrong")).setup()


def test_a_redis_client_that_decodes_responses(redis):
    with redis.connect(decode_responses=True) as client:
        works(RedisSaver(redis_client=client), redis)


def test_an_async_redis_client_gets_the_remedy(redis):
    from redis.asyncio import Redis

    with pytest.raises(TypeError, match="takes a URL"):
        AsyncRedisSaver(redis_client=Redis.from_url(redis.url))


@pytest.mark.parametrize("refresh", [True, False])
def test_a_redis_thread_expires_as_a_whole(redis, refresh):
    ttl = {"default_ttl": 60, "refresh_on_read": refresh}
    with RedisSaver.from_conn_string(redis.url, ttl=ttl) as saver, redis.connect() as client:
        count(saver, 2)
        (name,) = client.keys()
        assert 3000 < client.ttl(name) <= 3600
        client.expire(name, 1000)
        counter(saver).get_state(on())
        assert (client.ttl(name) > 1000) == refresh
        client.expire(name, 0)
        assert count(saver, 1) == counted(1)
    with pytest.raises(ValueError, match="Did you mean 'default_ttl'"):
        RedisSaver(redis.url, ttl={"default_tll": 1})
