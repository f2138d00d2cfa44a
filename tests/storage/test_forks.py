"""Savers, stores and caches that a process inherits through `os.fork`."""

import asyncio
import os
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import pytest

import lgkit
from lgkit.cache.memory import InMemoryCache
from lgkit.cache.sqlite import SqliteCache
from lgkit.checkpoint.postgres import PostgresSaver
from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.checkpoint.sqlite.aio import AsyncSqliteSaver
from lgkit.errors import StorageError
from lgkit.models import ScriptedChatModel, _recording, recorded
from lgkit.store.memory import InMemoryStore
from lgkit.store.postgres import PostgresStore
from lgkit.store.sqlite import SqliteStore
from tests.storage.graphs import State, count, counted, counter, line, on
from tests.storage.places import SAVERS

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="This system has no fork"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning"),
]
VISIT = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('PRAGMA user_version')"
KEY = (("node",), "key")


def stored(place, *thread_ids):
    return [counter(place.saver()).get_state(on(each)).values for each in thread_ids]


def error_of(call):
    with pytest.raises(StorageError) as caught:
        call()
    return str(caught.value)


def make_saver(place, given):
    """Return a saver, and what closes both it and its connection."""
    if given == "url":
        return (saver := place.saver()), saver.close
    if place.kind == "redis":
        connection = place.connect(single_connection_client=True)
        saver = SAVERS["redis"](redis_client=connection)
    else:
        saver = SAVERS[place.kind](connection := place.connect())
    return saver, lambda: (saver.close(), connection.close())


@contextmanager
def at_work(work):
    """Have another thread call `work(n)` again and again."""
    stop, failures, done = threading.Event(), [], []

    def repeat():
        try:
            while not stop.is_set():
                done.append(work(len(done)))
        except Exception as error:
            failures.append(error)

    (thread := threading.Thread(target=repeat)).start()
    try:
        yield done
    finally:
        stop.set()
        thread.join()
    assert not failures


@pytest.mark.parametrize("given", ["url", "connection"])
def test_the_child_goes_on_after_the_parent_has_closed(durable, given, fork):
    saver, close = make_saver(durable, given)
    count(saver, 2, "parent")

    def work():
        count(saver, 3, "first")
        if durable.kind == "sqlite":  # A visitor that meets no lock deletes the log as it leaves.
            subprocess.run([sys.executable, "-c", VISIT, durable.url], check=True)
        count(saver, 4, "second")

    finish = fork(work)
    close()
    finish()
    assert stored(durable, "parent", "first", "second") == [counted(2), counted(3), counted(4)]


@pytest.mark.parametrize("given", ["url", "connection"])
def test_the_parent_goes_on_after_the_child_has_closed(durable, given, fork):
    saver, close = make_saver(durable, given)
    count(saver, 2, "before")
    fork(saver.close)()
    fork(lambda: (count(saver, 3, "child"), saver.close()))()
    count(saver, 4, "after")
    assert saver.list_threads() == ["before", "child", "after"]
    close()
    assert stored(durable, "child", "after") == [counted(3), counted(4)]


@pytest.mark.parametrize("given", ["url", "connection"])
def test_forking_while_another_thread_writes(durable, given, fork):
    saver, close = make_saver(durable, given)
    with at_work(lambda n: count(saver, 5, f"parent {n}")) as done:
        for n in range(4):
            assert fork(lambda n=n: count(saver, 10, n))() == counted(10)
    close()
    assert stored(durable, *range(4)) == [counted(10)] * 4
    assert done == [counted(5)] * len(done)
    assert len(durable.saver().list_threads()) == 4 + len(done)


@pytest.mark.parametrize("runtime", ["lgkit", "langgraph"])
@pytest.mark.parametrize("call", ["invoke", "ainvoke"])
def test_a_child_and_a_grandchild_continue_the_parents_thread(sqlite, fork, runtime, call):
    async def on_a_loop(state):
        return {"trail": [state["n"]]}

    node = on_a_loop if runtime == "lgkit" else lambda state: {"trail": [state["n"]]}
    builder = pytest.importorskip(f"{runtime}.graph").StateGraph(State)
    builder.add_node("mark", node).set_entry_point("mark")
    graph = builder.compile(checkpointer=AsyncSqliteSaver(sqlite.url))

    def turn(n):
        result = getattr(graph, call)({"n": n}, on())
        return asyncio.run(result) if call == "ainvoke" else result

    turn(0)
    finish = fork(lambda: (turn(2), fork(lambda: turn(3))(), turn(4)))
    turn(1)
    graph.checkpointer.close()
    finish()
    history = list(builder.compile(checkpointer=sqlite.saver()).get_state_history(on()))
    assert history[0].values["trail"] == [0, 1, 2, 3, 4]
    assert len({each.config["configurable"]["checkpoint_id"] for each in history}) == 15


def test_locks_that_another_thread_holds_are_free_in_the_child(place, fork):
    async def node(state):
        return {"n": 1}

    saver, store, cache = place.saver(), InMemoryStore(), InMemoryCache()
    graph = line(saver, node=node)
    graph.invoke({}, on())
    thread, held, forked = saver._open("t"), threading.Event(), threading.Event()
    holders = [store, cache, saver, getattr(saver, "_cache", None), thread]
    locks = [each._lock for each in holders if hasattr(each, "_lock")]
    locks.append(sys.modules["lgkit._engine.drivers.aio"]._background_lock)

    def hold():
        with ExitStack() as stack:
            for lock in locks:
                stack.enter_context(lock)
            held.set()
            forked.wait()

    def work():
        store.put(("a",), "b", {})
        cache.set({KEY: (1, None)})
        return graph.invoke({}, on())["n"], store.get(("a",), "b").value, cache.get([KEY])

    threading.Thread(target=hold).start()
    held.wait()
    finish = fork(work)
    forked.set()
    assert finish() == (1, {}, {KEY: 1})


@pytest.mark.parametrize("how", ["conn", "another connection", "aiosqlite"])
def test_a_sqlite_file_that_the_user_has_open_too(sqlite, fork, how):
    if how == "aiosqlite":
        theirs = asyncio.run(pytest.importorskip("aiosqlite").connect(sqlite.url).__aenter__())
        saver = AsyncSqliteSaver(theirs)
        ask = lambda query: asyncio.run(theirs.execute_fetchall(query))  # noqa: E731
        close = lambda: asyncio.run(theirs.close())  # noqa: E731
    else:
        saver = sqlite.saver()
        theirs = saver.conn if how == "conn" else sqlite.connect()
        ask, close = lambda query: theirs.execute(query).fetchall(), theirs.close
    count(saver, 1, "parent")
    ask("SELECT * FROM lgkit_threads")
    finish = fork(lambda: fork(lambda: count(saver, 3, "grandchild"))())
    assert len(ask("SELECT * FROM lgkit_threads")) == 1
    saver.close(), close()
    finish()
    assert stored(sqlite, "parent", "grandchild") == [counted(1), counted(3)]


def test_an_idle_child_keeps_no_step_out_of_the_closed_file(sqlite, fork, tmp_path):
    count(saver := sqlite.saver(), 1)
    fork(lambda: None)
    count(saver, 1, "other")
    saver.close()
    assert os.listdir(tmp_path) == [Path(sqlite.url).name]


DAEMON = """
import os, sqlite3, sys
from tests.storage.graphs import count
from lgkit.checkpoint.sqlite import SqliteSaver

path, given = sys.argv[1:]
saver = SqliteSaver(path if given == "url" else sqlite3.connect(path))
count(saver, 1, "parent")
gone, alive = os.pipe()
if os.fork() == 0:
    os.close(alive)
    os.read(gone, 1)
    count(saver, 3, "child")
"""


@pytest.mark.parametrize("given", ["url", "connection"])
def test_both_processes_exit_without_closing(sqlite, given):
    command = [sys.executable, "-c", DAEMON, sqlite.url, given]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, timeout=60)
    assert (done.stderr, stored(sqlite, "parent", "child")) == (b"", [counted(1), counted(3)])


def test_a_database_in_memory_is_the_childs_own_copy(fork):
    count(saver := SqliteSaver(":memory:"), 1, "parent")
    assert fork(lambda: count(saver, 1, "child") and saver.list_threads())() == ["parent", "child"]
    assert saver.list_threads() == ["parent"]


def test_what_cannot_be_made_safe_is_refused_in_the_child_alone(tmp_path, fork):
    moved = SqliteSaver(tmp_path / "old.db")
    with closing(sqlite3.connect(tmp_path / "a.db")) as mine, closing(sqlite3.connect("")) as temp:
        savers = {"transaction": SqliteSaver(mine), "no name": SqliteSaver(temp), "moved": moved}
        for saver in savers.values():
            count(saver, 1)
        (tmp_path / "old.db").rename(tmp_path / "new.db")
        mine.execute("BEGIN IMMEDIATE")
        for cause, saver in savers.items():
            assert cause in fork(lambda s=saver: error_of(lambda: count(s, 1, "child")))()
        assert not (tmp_path / "old.db").exists()
        (tmp_path / "new.db").rename(tmp_path / "old.db")
        for saver in savers.values():
            assert count(saver, 2, "parent") == counted(2)
    moved.close()


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux names a deleted file")
def test_a_connection_that_lgkit_first_meets_in_the_child(sqlite, fork):
    with closing(sqlite.connect()) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE mine (n)")
        fork(lambda: count(SqliteSaver(connection), 2, "in time"))()
        too_late = fork(lambda: error_of(lambda: count(SqliteSaver(connection), 2, "too late")))
    assert "before os.fork()" in too_late()
    assert sqlite.saver().list_threads() == ["in time"]


@pytest.mark.parametrize("given", ["connection", "pool"])
def test_the_child_keeps_to_the_parents_schema(postgres, fork, given):
    import psycopg
    from psycopg_pool import ConnectionPool

    url, _, schema = postgres.url.partition("?options=-csearch_path%3D")
    options = {"kwargs": {"autocommit": True}, "min_size": 1, "open": True}

    def configure(connection):
        connection.execute(f"SET search_path = {schema}")

    if given == "pool":
        source = ConnectionPool(url, configure=configure, **options)
        source.wait()
    else:
        configure(source := psycopg.connect(url, autocommit=True))
    with source:
        saver = PostgresSaver(source)
        with at_work(lambda n: count(PostgresSaver(source), 2, "parent")):
            fork(lambda: (count(saver, 9, "child"), saver.close()))()
    assert stored(postgres, "child") == [counted(9)]


@pytest.mark.parametrize("given", ["connection", "function"])
def test_the_child_keeps_to_the_database_that_the_parent_selected(mysql, fork, given):
    with closing(mysql.server.connect()) as connection:
        connection.select_db(mysql.url.rpartition("/")[2])
        saver = SAVERS["mysql"](connection if given == "connection" else lambda: connection)
        count(saver, 1, "parent")
        fork(lambda: (count(saver, 2, "child"), saver.close()))()
        connection.ping()
    assert stored(mysql, "child") == [counted(2)]


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "pool"])
def test_a_store_and_its_sweeper(request, fork, kind):
    url = request.getfixturevalue("sqlite" if kind == "sqlite" else "postgres").url
    options = {"pool_config": {"max_size": 2}} if kind == "pool" else {}
    stores = SqliteStore if kind == "sqlite" else PostgresStore

    def work():
        store.put(("a",), "child", {})
        return store.start_ttl_sweeper() is not sweeper

    with stores.from_conn_string(url, **options) as store:
        sweeper = store.start_ttl_sweeper()
        store.put(("a",), "before", {})
        finish = fork(work)
        fork(store.close)()
        store.put(("a",), "after", {})
    assert finish()
    with stores.from_conn_string(url) as store:
        assert [item.key for item in store.search(("a",))] == ["child", "after", "before"]


def test_a_cache_in_the_savers_file(sqlite, fork):
    count(saver := sqlite.saver(), 1)
    caches = [SqliteCache(path=sqlite.url)]
    with at_work(lambda n: caches[0].set({KEY: ("parent", None)})):
        finish = fork(lambda: caches[0].set({KEY: ("child", None)}))
    saver.close(), caches.clear()
    finish()
    assert SqliteCache(path=sqlite.url).get([KEY]) == {KEY: "child"}


def test_processes_that_record_at_once_lose_no_reply(tmp_path, fork):
    def record(name):
        model = recorded(tmp_path / "r.json", ScriptedChatModel("{question}!"))
        return [model.invoke(f"{name}{n}").content for n in range(25)]

    with ThreadPoolExecutor(1) as pool:
        pool.submit(_recording._lock.acquire).result()
        children = [fork(partial(record, name)) for name in "ab"]
        pool.submit(_recording._lock.release)
    with ThreadPoolExecutor() as pool:
        running = [pool.submit(child) for child in children]
        replies = record("c") + [reply for each in running for reply in each.result()]
    replay = recorded(tmp_path / "r.json")
    assert [replay.invoke(reply[:-1]).content for reply in replies] == replies


def test_a_child_of_an_async_node_runs_async_nodes(fork):
    async def inner(state):
        return {"n": 1}

    def on_a_new_thread():
        return ThreadPoolExecutor(1).submit(line(None, inner=inner).invoke, {}).result()

    async def outer(state):
        return fork(on_a_new_thread)()

    assert line(None, outer=outer).invoke({})["n"] == 1


def test_a_debugger_in_both_processes_keeps_their_messages_apart(sqlite, fork):
    model = ScriptedChatModel(["ok"] * 3)
    graph = line(sqlite.saver(), ask=lambda state: model.invoke(state["value"]) and None)
    dbg = lgkit.debug(graph, {"value": "before"}, on())
    dbg.run()

    def ask(text):
        dbg.fork(0, {"value": text}, name=text)
        dbg.run()

    finish = fork(lambda: ask("child"))
    ask("parent")
    finish()
    asked = lgkit.load(sqlite.url).calls()["input"]
    assert [prompt[-1].content for prompt in asked] == ["before", "parent", "child"]
