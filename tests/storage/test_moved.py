"""A SQLite file that is moved, replaced or deleted while it is open loses no write in silence."""

import sqlite3
import sys
from contextlib import closing

import pytest

import lgkit
from lgkit.cache.sqlite import SqliteCache
from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.errors import StorageError
from lgkit.store.sqlite import SqliteStore
from tests.storage.graphs import count, counted, counter, on

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows moves no open file")
MOVED = "moved, replaced or deleted"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "folder").mkdir()
    return tmp_path / "folder" / "运行.db"


@pytest.fixture(params=["path", "connection"])
def saver(request, path):
    with (
        closing(sqlite3.connect(path)) as connection,
        SqliteSaver(path if request.param == "path" else connection) as saver,
    ):
        count(saver, 2, "first")
        yield saver


@pytest.fixture(scope="module")
def dbg():
    debugger = lgkit.debug(counter(None), {"n": 0, "until": 5})
    debugger.run()
    return debugger


def stored(path):
    with SqliteSaver(path) as saver:
        graph = counter(saver)
        return {thread: graph.get_state(on(thread)).values for thread in saver.list_threads()}


def test_a_renamed_file_takes_no_write_until_it_is_put_back(saver, path):
    renamed = path.rename(path.with_name("other.db"))
    with pytest.raises(StorageError, match=MOVED):
        count(saver, 1, "refused")
    renamed.rename(path)
    count(saver, 3, "second")
    assert stored(path) == {"first": counted(2), "second": counted(3)}


def test_a_deleted_file_takes_no_write_and_can_be_copied(saver, path):
    path.unlink()
    with pytest.raises(StorageError, match=MOVED):
        count(saver, 1, "refused")
    lgkit.load(saver, thread_id="first").save(path.with_name("rescued.db"))
    assert stored(path.with_name("rescued.db")) == {"first": counted(2)}


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux says where an open file is")
def test_a_renamed_folder_goes_on_and_keeps_every_write(saver, path):
    folder = path.parent.rename(path.parent.with_name("renamed"))
    count(saver, 3, "second")
    saver.close()
    assert stored(folder / path.name) == {"first": counted(2), "second": counted(3)}


def test_a_store_and_a_cache_refuse_a_deleted_file(tmp_path):
    cache = SqliteCache(path=tmp_path / "cache.db")
    with SqliteStore(tmp_path / "store.db") as store:
        writes = {"cache.db": cache.clear, "store.db": lambda: store.put(("a",), "b", {})}
        for name, write in writes.items():
            write()
            (tmp_path / name).unlink()
            with pytest.raises(StorageError, match=MOVED):
                write()


def test_a_saver_does_not_serve_a_run_that_was_saved_over(dbg, path):
    dbg.save(path)
    with SqliteSaver(path) as saver:
        assert len(saver.list_threads()) == 1
        dbg.save(path)
        for use in (saver.list_threads, saver.setup):
            with pytest.raises(StorageError, match=MOVED):
                use()


def test_a_run_is_not_saved_beside_the_log_of_a_deleted_database(dbg, saver, path):
    path.unlink()
    with pytest.raises(StorageError, match="-wal' holds the newest steps"):
        dbg.save(path)
    assert not path.exists()
    path.with_name(f"{path.name}-wal").unlink()
    dbg.save(path)
    assert lgkit.load(path).state == counted(5)
