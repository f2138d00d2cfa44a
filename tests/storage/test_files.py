"""What writing a page, a picture or a saved run may replace, and what a wrong file is called."""

import errno
import os
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import PureWindowsPath

import pytest

import lgkit
from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.errors import StorageError
from tests.storage.graphs import State, count, counted, counter, on

resource = pytest.importorskip("resource", reason="These tests need a POSIX system")


@pytest.fixture(scope="module")
def dbg():
    debugger = lgkit.debug(counter(None), {"n": 0, "until": 2})
    debugger.run()
    return debugger


@pytest.fixture(params=["page", "picture", "run"])
def write(request, dbg, monkeypatch):
    # Graphviz has temporary files of its own, which would meet the full disk first.
    monkeypatch.setattr("lgkit.draw._diagram.render", lambda *given: b"\x89PNG" * 999)

    def draw(path):
        counter(None).get_graph().draw_png(path)

    return {"page": dbg.to_html, "picture": draw, "run": dbg.save}[request.param]


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@contextmanager
def no_room():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (600, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_write_that_fails_leaves_the_earlier_file_and_no_other(write, tmp_path):
    write(tmp_path / "旧")
    before = files(tmp_path)
    for name in ("旧", "新"):
        with pytest.raises((OSError, StorageError), match=f"{tmp_path}/{name}"), no_room():
            write(tmp_path / name)
    assert files(tmp_path) == before


def test_a_link_and_the_permissions_stay(write, tmp_path):
    link, file, plain = tmp_path / "link", tmp_path / "file", tmp_path / "plain"
    link.symlink_to("file")
    write(link)
    plain.touch()
    assert file.stat().st_mode == plain.stat().st_mode
    file.write_bytes(b"")
    file.chmod(0o640)
    owner = (12, 34) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(file, *owner)
    write(link)
    status = file.stat()
    assert link.is_symlink() and status.st_size
    assert (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid) == (0o640, *owner)


def test_a_write_protected_file_stays(write, tmp_path, monkeypatch):
    (tmp_path / "kept").touch(0o444)
    if os.geteuid() == 0:  # Root may write to any file.
        monkeypatch.setattr(os, "access", lambda path, mode: os.stat(path).st_mode & 0o200)
    with pytest.raises((PermissionError, StorageError), match=os.strerror(errno.EACCES)):
        write(tmp_path / "kept")
    assert files(tmp_path) == {"kept": b""}


def test_nothing_replaces_a_savers_database_or_drops_its_locks(write, tmp_path):
    path = tmp_path / "runs.db"
    (tmp_path / "link.html").symlink_to(path)
    with SqliteSaver(path) as saver:
        count(saver, 1)
        for name in ("runs.db", "link.html", "runs.db-wal", "runs.db-shm"):
            with pytest.raises(StorageError, match="database"):
                write(tmp_path / name)
        # Another process removes the log when it closes, unless it meets this one's lock.
        read = f"import sqlite3; sqlite3.connect({str(path)!r}).execute('PRAGMA schema_version')"
        subprocess.run([sys.executable, "-c", read], check=True)
        assert (tmp_path / "runs.db-wal").exists()
    with pytest.raises(StorageError, match="database"):
        write(path)
    with SqliteSaver(path) as saver:
        assert counter(saver).get_state(on()).values == counted(1)


@pytest.mark.parametrize("size", [None, 5000, 50])
def test_a_page_never_replaces_a_saved_run_even_if_truncated(dbg, tmp_path, size):
    dbg.save(path := tmp_path / "run.db")
    path.write_bytes(content := path.read_bytes()[:size])
    with pytest.raises(StorageError, match="is a saved run"):
        dbg.to_html(path)
    assert files(tmp_path) == {"run.db": content}


@pytest.mark.parametrize("content", [b"x", b"<html>" * 512, bytes(4096), b"SQLite format 3\0cut"])
def test_a_run_replaces_no_other_file(dbg, tmp_path, content):
    (tmp_path / "index.html").write_bytes(content)
    with pytest.raises(StorageError, match="Choose a new name"):
        dbg.save(tmp_path / "index.html")
    assert files(tmp_path) == {"index.html": content}


def test_a_pipe_is_never_replaced(dbg, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(StorageError, match="Name a file"):
        dbg.save(pipe)
    with ThreadPoolExecutor(1) as reader:
        heard = reader.submit(pipe.read_bytes)
        dbg.to_html(pipe)
    assert pipe.is_fifo() and heard.result().lower().startswith(b"<!doctype html")


@pytest.mark.parametrize("padding", [0, 1])
def test_a_page_or_other_text_is_not_called_damaged(dbg, tmp_path, padding):
    page = dbg.to_html(tmp_path / "run.html").read_bytes()
    for content, kind in [(page, "an HTML page"), ('{"茶": 1}'.encode(), "another kind")]:
        (tmp_path / "given").write_bytes(content.ljust(len(page) // 512 * 512 + 512 + padding))
        with pytest.raises(StorageError, match=kind) as caught:
            lgkit.load(tmp_path / "given")
        assert "damaged" not in str(caught.value).replace(str(tmp_path), "")


@pytest.mark.parametrize("block", [os.mkfifo, lambda path: os.symlink("nowhere", path)])
def test_a_folder_where_wal_cannot_work_is_not_called_full(tmp_path, block):
    block(tmp_path / "runs.db-shm")
    with SqliteSaver(tmp_path / "runs.db") as saver, pytest.raises(StorageError) as caught:
        count(saver, 1)
    assert "on a local disk" in str(caught.value) and "disk is full" not in str(caught.value)


def test_a_name_that_is_too_long_is_not_called_a_full_disk(tmp_path):
    with pytest.raises(StorageError, match=os.strerror(errno.ENAMETOOLONG)):
        count(SqliteSaver(tmp_path / ("n" * 252)), 1)


@pytest.mark.parametrize("writer", ["lgkit", "LangGraph"])
def test_a_file_on_a_windows_network_path_opens(dbg, tmp_path, monkeypatch, writer):
    path = tmp_path / "运行 #1.db"
    if writer == "lgkit":
        dbg.save(path)
    else:
        from langgraph.checkpoint.sqlite import SqliteSaver as TheirSaver
        from langgraph.graph import StateGraph

        builder = StateGraph(State).add_node("a", lambda state: counted(2)).set_entry_point("a")
        with closing(sqlite3.connect(path, check_same_thread=False)) as connection:
            builder.compile(checkpointer=TheirSaver(connection)).invoke({"n": 0}, on())

    # To Windows, //tmp/a is the share "a" on the server "tmp". Here it is the same as /tmp/a.
    as_uri = PureWindowsPath.as_uri
    monkeypatch.setattr(type(path), "as_uri", lambda file: as_uri(PureWindowsPath(f"/{file}")))
    assert not path.as_uri().startswith("file:///")
    assert lgkit.load(path).state == counted(2)
