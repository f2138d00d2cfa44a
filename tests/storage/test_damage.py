"""Stored bytes that have changed give an error, never other data."""

import random
import sqlite3
from contextlib import closing, suppress

import ormsgpack
import pytest
from pydantic import SecretStr

from lgkit.checkpoint._codec import DamagedValue
from lgkit.checkpoint._log.checksums import Head, checksum_of, seal
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.errors import StorageError
from tests.storage import drafts, processes
from tests.storage.archives import load_thread, save_thread
from tests.storage.graphs import count, counted, counter, history, line, on
from tests.storage.records import Author, told


def changed(data, at, bits=1):
    return data[:at] + bytes([data[at] ^ bits]) + data[at + 1 :]


@pytest.fixture
def written(durable):
    counter(durable.saver()).invoke({"n": 0, "until": 2, "value": "x" * 70_000}, on())
    assert set(durable.rows()) == {"head", -1, 0, 1, 2, 3, 4}
    return durable


def test_a_changed_or_shortened_row_is_named(written):
    for number in ("head", -1, 1, 3, 4):
        data = written.rows()[number]
        for damaged in (changed(data, 0), changed(data, len(data) - 1), data[:-1], b""):
            written.put(number, damaged)
            with pytest.raises(StorageError, match=f"Thread 't' .* is damaged: .*{number}"):
                history(counter(written.saver()))
        written.put(number, data)
    assert len(history(counter(written.saver()))) == 4


@pytest.mark.parametrize("number", ["head", -1, 1, 3, 4])
def test_a_missing_row_is_named_and_the_thread_can_be_deleted(written, number):
    written.put(number, None)
    saver = written.saver()
    count(saver, 2, "other")
    with pytest.raises(StorageError, match=f"{number} is missing"):
        count(saver, 1)
    assert counter(saver).get_state(on("other")).values == counted(2)
    saver.delete_thread("t")
    assert count(saver, 1) == counted(1)


@pytest.mark.parametrize(("number", "intact"), [(3, 2), (4, 3), ("head", 4)])
def test_the_steps_before_a_changed_byte_can_be_salvaged(written, tmp_path, number, intact):
    truth, path = history(counter(written.saver())), tmp_path / "salvaged.db"
    written.put(number, changed(written.rows()[number], 9))
    with pytest.raises(StorageError, match=r"salvage\(thread_id, path\)"):
        history(counter(written.saver()))
    assert written.saver().salvage("t", path) == intact
    with SqliteSaver(path) as saver:
        assert counter(saver).invoke(None, on()) == {**counted(2), "value": "x" * 70_000}
        assert history(counter(saver)) == truth


def test_damage_to_any_row_under_a_spliced_value_is_named(durable, tmp_path):
    def read(saver):
        return history(drafts.drafts(saver), on("drafts"))

    drafts.write(saver := durable.saver())
    assert drafts.spliced_keys(saver, "drafts") == drafts.LONG
    truth, rows = read(saver), durable.rows()
    for number in rows.keys() - {0, "head"}:
        for damaged in changed(rows[number], len(rows[number]) // 2), rows[number][:-1]:
            durable.put(number, damaged)
            with durable.saver() as reader, pytest.raises(StorageError, match=f"damaged.*{number}"):
                drafts.drafts(reader).get_state(on("drafts"))
        durable.put(number, rows[number])
    assert read(durable.saver()) == truth

    durable.put(5, changed(rows[5], 9))
    assert durable.saver().salvage("drafts", tmp_path / "salvaged.db") == 4
    with SqliteSaver(tmp_path / "salvaged.db") as salvaged:
        drafts.drafts(salvaged).invoke(None, on("drafts"))
        assert read(salvaged) == truth


def test_salvage_keeps_a_sound_thread_whole_and_replaces_nothing(sqlite, tmp_path, short_chapters):
    saver, author = sqlite.saver(), Author(0)
    author.write(saver, 30)
    line(saver, put=lambda s: {"value": [f"{n:01000}" for n in range(1100)]}).invoke({}, on("wide"))
    for thread_id in ("t", "wide"):
        saver.salvage(thread_id, tmp_path / thread_id)
        with SqliteSaver(tmp_path / thread_id) as copy:
            copy._write_note(thread_id, "later", "y" * 70_000)
            saver._write_note(thread_id, "later", "y" * 70_000)
            assert told(copy, thread_id) == told(saver, thread_id)
    with pytest.raises(StorageError, match="exists already"):
        saver.salvage("t", sqlite.url)
    with pytest.raises(StorageError, match="no intact checkpoint of thread 'unknown'"):
        saver.salvage("unknown", tmp_path / "unknown")
    assert not (tmp_path / "unknown").exists()


def test_the_steps_before_a_truncation_can_be_salvaged(tmp_path):
    path, rescue = tmp_path / "cut.db", tmp_path / "salvaged.db"
    with SqliteSaver(path) as saver:
        count(saver, 300)
    path.write_bytes(path.read_bytes()[:-15_000])
    with SqliteSaver(path) as saver:
        assert 100 < saver.salvage("t", rescue) < 302
    with SqliteSaver(rescue) as saver:
        assert counter(saver).invoke(None, on()) == counted(300)


@pytest.mark.parametrize("overwritten", [False, True])
def test_a_reader_is_told_when_the_database_goes_back_in_time(durable, overwritten):
    graph = counter(durable.saver())
    graph.invoke({"n": 0, "until": 1}, on())
    backup = durable.rows()
    graph.update_state(on(), {"value": "acknowledged"})
    durable.put(4, None)
    durable.put("head", backup["head"])
    for _ in range(2 * overwritten):
        counter(durable.saver()).update_state(on(), {"n": 1})
    with pytest.raises(StorageError, match="last rows, up to row 4, are gone"):
        graph.get_state(on())
    assert graph.get_state(on()).values == counted(1)


def test_rows_beyond_the_head_are_not_overwritten(durable):
    graph = counter(durable.saver())
    graph.invoke({"n": 0, "until": 1}, on())
    old_head = durable.rows()["head"]
    graph.update_state(on(), {"value": "acknowledged"})
    durable.put("head", old_head)
    before = durable.rows()
    with pytest.raises(StorageError, match="rows beyond its head"):
        counter(durable.saver()).update_state(on(), {"value": "other"})
    assert durable.rows() == before


@pytest.fixture
def whole(tmp_path):
    path = tmp_path / "whole.db"
    with SqliteSaver(path) as saver:
        count(saver, 25)
        return path, told(saver)


def read_copy(path, data):
    copy = path.with_name("copy.db")
    for leftover in path.parent.glob("copy.db*"):
        leftover.unlink()
    copy.write_bytes(data)
    with SqliteSaver(copy) as saver:
        return told(saver)


def test_a_changed_byte_anywhere_in_a_file_never_changes_what_is_read(whole):
    path, truth = whole
    data, rng = path.read_bytes(), random.Random(0)
    headers = [page + at for page in range(0, len(data), 4096) for at in range(12)]
    in_use = [at for at, byte in enumerate(data) if byte]
    errors = 0
    for at in [*range(112), *headers, *rng.sample(in_use, 150)]:
        try:
            assert read_copy(path, changed(data, at, 1 << rng.randrange(8))) == truth, at
        except StorageError as error:
            assert "damaged" in str(error), at
            errors += 1
    assert errors > 150


def test_a_truncated_file(whole):
    path, _ = whole
    data = path.read_bytes()
    for size in [1, 10, 99, 100, *range(2048, len(data), 2048), len(data) - 1]:
        with pytest.raises(StorageError, match=r"damaged"):
            read_copy(path, data[:size])


@pytest.mark.parametrize("content", [b"name,price\r\n" * 100, b"\x80\x04pickle" * 100, b"{}"])
def test_a_file_of_another_kind_is_left_as_it_is(tmp_path, content):
    path = tmp_path / "other"
    path.write_bytes(content)
    with pytest.raises(StorageError, match="another kind"), SqliteSaver(path) as saver:
        count(saver, 1)
    with pytest.raises(StorageError, match="another kind"):
        load_thread(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], content)


def test_a_langgraph_file_is_left_as_it_is(tmp_path):
    from langgraph.checkpoint.sqlite import SqliteSaver as TheirSaver

    path = tmp_path / "theirs.db"
    with TheirSaver.from_conn_string(str(path)) as theirs:
        theirs.setup()
    content = path.read_bytes()
    with SqliteSaver(path) as saver:
        for use in (saver.setup, saver.list_threads, lambda: count(saver, 1)):
            with pytest.raises(StorageError, match="does not read LangGraph's threads"):
                use()
    with pytest.raises(StorageError, match="none of LangGraph's"):
        load_thread(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], content)


@pytest.mark.parametrize("kind", ["postgres", "mysql"])
def test_a_langgraph_database_is_left_as_it_is(request, kind):
    place = request.getfixturevalue(kind)
    for table in ("checkpoints", "checkpoint_writes"):
        place.sql(f"CREATE TABLE {table} (thread_id text)")
    with pytest.raises(StorageError, match=r"does not read LangGraph's threads.*of its own"):
        place.saver().setup()
    place.sql("DROP TABLE checkpoint_writes")
    assert ("lgkit_log",) not in place.sql(place.saver()._backend.list_tables)
    assert count(place.saver(), 1) == counted(1)


WRITERS = {
    "records of all kinds": lambda saver: Author(3).write(saver, 8),
    "splices": lambda saver: drafts.drafts(saver).invoke(drafts.first(), on()),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_record_of_any_shape_with_a_right_checksum_gives_data_or_a_clear_error(writer):
    connection, rng = sqlite3.connect(":memory:"), random.Random(0)
    strays = [None, -1, 0, 2, 10**9, 1.5, "x", b"", b"\xc1", [], [0], [1], [[0]], [[]] * 3, {}]

    def mutated(part):
        if not isinstance(part, list) or not part or rng.random() < 0.1:
            return rng.choice(strays)
        at = rng.randrange(len(part))
        return [
            *part[:at],
            *([mutated(part[at])] * rng.choice([1, 1, 1, 1, 0, 2])),
            *part[at + 1 :],
        ]

    with closing(connection):
        WRITERS[writer](SqliteSaver(connection))
        (stored,) = connection.execute("SELECT head FROM lgkit_threads").fetchone()
        head, refused = Head.from_bytes(stored, ""), 0
        rows = dict(connection.execute("SELECT number, data FROM lgkit_log WHERE number > 0"))
        for _ in range(600):
            last = rng.choice(list(rows))
            fields = ormsgpack.unpackb(rows[last][4:], ext_hook=ormsgpack.Ext)
            previous = checksum_of(rows[last - 1]) if last > 1 else head.seed
            row, checksum = seal(ormsgpack.packb(mutated(fields)), previous)
            forged = head._replace(length=last, checksum=checksum).to_bytes()
            connection.execute("UPDATE lgkit_log SET data = ? WHERE number = ?", (row, last))
            connection.execute("UPDATE lgkit_threads SET head = ?", (forged,))
            try:
                with suppress(DamagedValue):
                    list(SqliteSaver(connection).list(on()))
            except StorageError as error:
                assert "is damaged" in str(error)
                refused += 1
            connection.rollback()
    assert 300 < refused < 600


def test_a_file_cannot_make_its_reader_import_or_call(tmp_path, monkeypatch):
    source = "import dataclasses\n@dataclasses.dataclass\nclass Trap:\n    command: str\n"
    (tmp_path / "trap.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    from trap import Trap

    # Stored under the name of a function that the reader has loaded.
    disguised = type("system", (Trap,), {"__module__": "os"})
    with SqliteSaver(tmp_path / "a.db") as saver:
        line(saver, put=lambda s: {"value": [Trap("true"), disguised("true")]}).invoke({}, on())
    seen = processes.run(processes.read_watched, str(tmp_path / "a.db"))
    assert seen["value"].count("Placeholder") == seen["value"].count("command='true'") == 2
    assert [e for e in seen["events"] if "trap" in e or not e.startswith("import ")] == []


def test_no_api_key_reaches_a_database(durable):
    from langchain_openai import ChatOpenAI

    key, saver = "sk-never-stored", durable.saver()
    model = ChatOpenAI(api_key=key, base_url="http://127.0.0.1:9")
    config = {"configurable": {"thread_id": "t", "api_key": key}}
    for secret in (SecretStr(key), {"client": [model]}):
        with pytest.raises(TypeError, match=r"'put'.*'value'.*(SecretStr|ChatOpenAI)") as raised:
            line(saver, put=lambda s, secret=secret: {"value": secret}).invoke({}, config)
        assert key not in str(raised.value)
    assert len(durable.rows()) > 3
    assert not any(key.encode() in row for row in durable.rows().values())


def test_no_api_key_reaches_a_saved_file(tmp_path):
    saver = InMemorySaver()
    line(saver, login=lambda s: {"trail": [1, {"k": SecretStr("sk-1")}]}).invoke({}, on())
    message = r"key 'trail', written by node 'login'.*SecretStr at value\[1\]\['k'\]"
    with pytest.raises(StorageError, match=message):
        save_thread(saver, "t", tmp_path / "run.lgkit")
    assert list(tmp_path.iterdir()) == []
