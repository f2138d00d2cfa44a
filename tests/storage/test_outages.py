"""Servers that go away, disks that fill up, and commits that are cut short."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.errors import StorageError
from tests.storage import processes
from tests.storage.graphs import count, counted, counter, history, on
from tests.storage.relay import Relay
from tests.storage.servers import unavailable


def once(step, action):
    pending = [action]
    return lambda n: n == step and pending and pending.pop()()


def usable(*prefix):
    if not shutil.which(prefix[0]) or subprocess.run([*prefix, "true"]).returncode:
        unavailable(f"{prefix[0]} does not work here")
    return prefix


def test_a_run_resumes_once_the_server_is_back(remote):
    graph = counter(remote.saver(), once(3, remote.server.stop))
    with pytest.raises(StorageError, match=r"127\.0\.0\.1.*server is running") as raised:
        graph.invoke({"n": 0, "until": 6}, on())
    assert "s3cret" not in str(raised.value)
    with pytest.raises(StorageError, match="refused"):
        graph.get_state(on())
    remote.server.start()
    assert graph.get_state(on()).values["trail"] == [0, 1, 2]
    assert graph.invoke(None, on()) == counted(6)


@pytest.mark.parametrize("stays_down", [False, True])
def test_a_commit_whose_answer_is_lost_counts_once(remote, stays_down):
    with Relay(remote.server.port) as relay:
        url = remote.url.replace(f":{remote.server.port}", f":{relay.port}")
        if remote.kind == "postgres":
            url += "&sslmode=disable"
        ran = []
        lose = once(3, lambda: relay.lose_next_commit_answer(stays_down))
        graph = counter(remote.saver(url), lambda n: (ran.append(n), lose(n)))
        if stays_down:
            with pytest.raises(StorageError, match="server is running"):
                graph.invoke({"n": 0, "until": 6}, on())
            relay.down = False
        result = graph.invoke(None if stays_down else {"n": 0, "until": 6}, on())
        assert (result, ran, relay.answers_lost) == (counted(6), list(range(6)), 1)
        assert history(graph) == history(counter(remote.saver()))
        assert len(history(graph)) == 8


@pytest.mark.parametrize(
    "method",
    [
        "_log.sql.SqlDatabase._transact",
        "_log.chapter.Chapter.define",
        "_log.chapter.Chapter.add",
        "_thread.Thread.add",
    ],
)
def test_ctrl_c_anywhere_in_a_commit_leaves_the_saver_usable(sqlite, monkeypatch, method):
    def interrupted(*args):
        monkeypatch.undo()
        raise KeyboardInterrupt

    press = once(3, lambda: monkeypatch.setattr(f"lgkit.checkpoint.{method}", interrupted))
    graph = counter(sqlite.saver(), press)
    with pytest.raises(KeyboardInterrupt):
        graph.invoke({"n": 0, "until": 6}, on())
    assert graph.invoke(None, on()) == counted(6)
    assert history(graph) == history(counter(sqlite.saver()))


def test_a_second_ctrl_c_during_the_rollback_stores_no_half(sqlite):
    class Cursor(sqlite3.Cursor):
        def execute(self, statement, *parameters):
            if presses and statement.startswith(presses[0]):
                del presses[0]
                raise KeyboardInterrupt
            return super().execute(statement, *parameters)

    class Connection(sqlite3.Connection):
        def cursor(self):
            return super().cursor(Cursor)

    presses = []
    with closing(sqlite.connect(factory=Connection)) as connection:
        press = once(3, lambda: presses.extend(["INSERT INTO lgkit_log", "ROLLBACK"]))
        graph = counter(SqliteSaver(connection), press)
        with pytest.raises(KeyboardInterrupt):
            graph.invoke({"n": 0, "until": 6}, on())
        assert (presses, graph.invoke(None, on())) == ([], counted(6))
    assert len(history(counter(sqlite.saver()))) == 8


def test_a_lock_that_is_never_released_is_named(sqlite, monkeypatch):
    monkeypatch.setattr("lgkit.checkpoint._log.sqlite._SECONDS_FOR_A_LOCK", 0)
    saver = sqlite.saver()
    count(saver, 2)
    with closing(sqlite.connect()) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StorageError, match="Commit or close that connection"):
            count(saver, 2, "other")
        assert counter(saver).get_state(on()).values == counted(2)
    assert count(saver, 2, "other") == counted(2)


def test_a_read_only_folder(tmp_path):
    # Root ignores permissions, unless it gives up that power.
    prefix = usable("setpriv", "--bounding-set=-dac_override") if os.geteuid() == 0 else ()
    with SqliteSaver(tmp_path / "old.db") as saver:
        count(saver, 3)
    tmp_path.chmod(0o555)
    try:
        seen = processes.run(processes.use_read_only, str(tmp_path), prefix=prefix)
    finally:
        tmp_path.chmod(0o755)
    assert "folder is read-only" in seen["new"]
    assert "folder is read-only" in seen["old"]
    assert "Permission denied" in seen["save"]
    assert seen["read"] == seen["loaded"] == counted(3)
    assert os.listdir(tmp_path) == ["old.db"]


def test_a_full_disk(tmp_path):
    prefix = usable("unshare", "--mount", *["--map-root-user"] * (os.geteuid() != 0))
    seen = processes.run(processes.fill_disk, str(tmp_path), prefix=prefix)
    for failure in ("start", "run", "save"):
        assert "disk is full" in seen[failure]
    assert (seen["read when full"], seen["stopped at"]) == (counted(3), 5)
    assert (seen["saved"], seen["resumed"]) == ("earlier", counted(20))
    assert seen["files"] == ["a.db", "saved.lgkit"]


def test_redis_out_of_memory(redis):
    with redis.connect() as admin:
        graph = counter(redis.saver(), once(3, lambda: admin.config_set("maxmemory", 1)))
        try:
            with pytest.raises(StorageError, match="Redis is full"):
                graph.invoke({"n": 0, "until": 6}, on())
            assert graph.get_state(on()).values["n"] == 3
        finally:
            admin.config_set("maxmemory", 0)
    assert graph.invoke(None, on()) == counted(6)
