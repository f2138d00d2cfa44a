"""Saving one thread to a file, and loading it."""

import os
import threading
from dataclasses import dataclass

import pytest

from lgkit.checkpoint._archive import open_file
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.errors import StorageError
from lgkit.types import Command
from tests.storage.archives import load_thread, save_thread
from tests.storage.graphs import approval, count, counted, counter, history, line, on


@dataclass
class Order:
    total: int


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_saved_pause_goes_on_in_memory_or_in_the_file(place, tmp_path):
    folder = tmp_path / "saved"
    folder.mkdir()
    saver, path = place.saver(), folder / "运行 #1?.lgkit"
    approval(saver).invoke({"value": Order(3)}, on())
    saver._write_note("t", "branches", {"主": 1})
    save_thread(saver, "t", path)
    before = files(folder)
    loaded, thread_id = load_thread(path)
    assert list(approval(loaded).get_state_history(on(thread_id))) == list(
        approval(saver).get_state_history(on())
    )
    assert loaded._read_notes("t") == {"branches": {"主": 1}}
    result = {"trail": ["草稿", "好"], "value": Order(3)}
    assert approval(loaded).invoke(Command(resume="好"), on()) == result
    assert files(folder) == before and list(before) == [path.name]
    with SqliteSaver(path) as in_file:
        assert approval(in_file).invoke(Command(resume="好"), on()) == result


def test_a_loaded_thread_takes_values_that_only_memory_holds(sqlite):
    count(sqlite.saver(), 1)
    loaded, lock = load_thread(sqlite.url)[0], threading.Lock()
    graph = line(loaded, hold=lambda state: {"value": lock})
    with pytest.warns(UserWarning, match="cannot be copied"):
        graph.invoke({}, on())
    assert graph.get_state(on()).values == {**counted(1), "value": lock}


def test_loading_a_database_changes_nothing_whether_in_use_or_closed(sqlite, tmp_path):
    saver = sqlite.saver()
    count(saver, 3)
    truth = history(counter(saver))
    for _ in ("in use", "closed"):
        names, size = sorted(os.listdir(tmp_path)), os.stat(sqlite.url).st_mtime_ns
        assert history(counter(load_thread(sqlite.url)[0])) == truth
        assert (sorted(os.listdir(tmp_path)), os.stat(sqlite.url).st_mtime_ns) == (names, size)
        saver.close()
    with open_file(sqlite.url) as file, pytest.raises(StorageError, match="read-only"):
        file.delete_thread("t")


def test_an_unclear_choice_lists_the_threads(sqlite, tmp_path):
    for thread_id in ("alpha", "乙"):
        count(sqlite.saver(), 1, thread_id)
    with pytest.raises(ValueError, match="holds 2 threads: 'alpha', '乙'"):
        load_thread(sqlite.url)
    with pytest.raises(ValueError, match="Did you mean 'alpha'"):
        load_thread(sqlite.url, "alpah")
    assert load_thread(sqlite.url, "乙")[0].list_threads() == ["乙"]
    with pytest.raises(FileNotFoundError, match="nothing"):
        load_thread(tmp_path / "nothing")
    (tmp_path / "empty").touch()
    with pytest.raises(StorageError, match="holds no lgkit thread"):
        load_thread(tmp_path / "empty")
    with pytest.raises(StorageError, match="is a folder"):
        load_thread(tmp_path)


def test_a_failed_save_keeps_the_earlier_file(tmp_path):
    saver, path = InMemorySaver(), tmp_path / "run.lgkit"
    count(saver, 2)
    save_thread(saver, "t", path)
    before = files(tmp_path)
    line(saver, hook=lambda state: {"value": print}).invoke({}, on())
    with pytest.raises(StorageError, match=r"key 'value', written by node 'hook'.*function"):
        save_thread(saver, "t", path)
    with pytest.raises(ValueError, match="no checkpoint"):
        save_thread(saver, "unknown", path)
    with pytest.raises(StorageError, match="No such file"):
        save_thread(saver, "t", tmp_path / "missing" / "run.lgkit")
    assert files(tmp_path) == before


def test_saving_never_replaces_a_database(sqlite):
    saver, memory = sqlite.saver(), InMemorySaver()
    count(memory, 1)
    for thread_id in "ab":
        count(saver, 1, thread_id)
    with pytest.raises(StorageError, match="in use"):
        save_thread(saver, "a", sqlite.url)
    saver.close()
    with pytest.raises(StorageError, match="2 threads"):
        save_thread(memory, "t", sqlite.url)
    sqlite.sql("CREATE TABLE orders (n)")
    with pytest.raises(StorageError, match="other tables"):
        save_thread(memory, "t", sqlite.url)
    assert sqlite.saver().list_threads() == ["a", "b"]
