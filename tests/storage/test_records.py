"""Whatever the engine may commit comes back the same, from every saver and from a saved file."""

import pytest

from lgkit.checkpoint._records import Commit
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.errors import ThreadConflictError
from tests.storage.archives import load_thread, save_thread
from tests.storage.records import NAMES, Author, told


def expected(seed, count):
    saver = InMemorySaver()
    Author(seed).write(saver, count)
    return told(saver)


@pytest.mark.parametrize("seed", range(2))
def test_every_field_comes_back(place, seed):
    writer = place.saver()
    Author(seed).write(writer, 60)
    assert told(writer) == told(place.saver()) == expected(seed, 60)


@pytest.mark.parametrize("seed", range(3))
def test_writers_take_turns_across_chapters(durable, short_chapters, seed):
    author, savers = Author(seed), [durable.saver(), durable.saver()]
    for turn in range(16):
        author.write(durable.saver() if turn % 5 == 4 else savers[turn % 2], 5)
    versions = {saver._open("t").version for saver in [*savers, durable.saver()]}
    assert len(versions) == 1
    for saver in [*savers, durable.saver()]:
        assert told(saver) == expected(seed, 80)


def test_writers_that_name_no_version_interleave(place):
    savers = [place.saver(), place.saver()]
    threads = [saver._open("t") for saver in savers]
    author = Author(0)
    for turn in range(10):
        saver, thread = savers[turn % 2], threads[turn % 2]
        saver._commit(thread, Commit(checkpoint=author.checkpoint(thread, None, "input")), None)
        saver._write_note("t", f"note {turn}", turn)
    reader = place.saver()
    assert list(reader._open("t").checkpoints) == [id for _, id in author.ids]
    assert reader._read_notes("t") == {f"note {turn}": turn for turn in range(10)}


def test_a_note_by_another_writer_is_no_conflict(place):
    saver, author = place.saver(), Author(0)
    thread = saver._open("t")
    place.saver()._write_note("t", "branches", ["main"])
    saver._commit(thread, Commit(checkpoint=author.checkpoint(thread, None, "input")), 0)
    assert (thread.version, saver._read_note("t", "branches")) == (1, ["main"])


def test_a_stale_version_is_a_conflict_and_stores_nothing(place):
    slow, author = place.saver(), Author(0)
    thread = slow._open("t")
    author.write(place.saver(), 5)
    before = told(place.saver())
    with pytest.raises(ThreadConflictError, match="another writer"):
        slow._commit(thread, Commit(checkpoint=author.checkpoint(thread, None, "input")), 0)
    assert told(slow) == told(place.saver()) == before


@pytest.mark.parametrize("rewritten", [0, 3, 5, 9])
def test_a_thread_deleted_and_made_anew_by_another_writer(place, rewritten):
    reader, other, author = place.saver(), place.saver(), Author(0)
    author.write(reader, 5)
    thread = reader._open("t")
    other.delete_thread("t")
    Author(1).write(other, rewritten)
    with pytest.raises(ThreadConflictError, match="deleted"):
        reader._commit(thread, Commit(checkpoint=author.checkpoint(thread, None, "input")), None)
    assert told(reader) == expected(1, rewritten)


def test_thread_ids_that_a_collation_would_merge_stay_apart(place):
    thread_ids = [*NAMES, "*", "long" * 5000]
    saver = place.saver()
    for number, thread_id in enumerate(thread_ids):
        saver._write_note(thread_id, "number", number)
    saver.delete_thread("a")
    reader = place.saver()
    assert reader.list_threads() == thread_ids[1:]
    numbers = [reader._read_note(thread_id, "number") for thread_id in thread_ids]
    assert numbers == [None, *range(1, len(thread_ids))]


def test_a_record_larger_than_a_server_takes_at_once(place):
    saver, author = place.saver(), Author(0)
    thread = saver._open("t")
    texts = [f"{number:05000}" for number in range(1200)]
    checkpoint = author.checkpoint(thread, None, "input")
    checkpoint.values["texts"] = thread.freezer.freeze(texts)
    saver._commit(thread, Commit(checkpoint=checkpoint), None)
    stored = place.saver().get({"configurable": {"thread_id": "t"}})
    assert stored["channel_values"]["texts"] == texts


@pytest.mark.parametrize("seed", range(2))
def test_a_saved_file_tells_the_same_history(place, tmp_path, short_chapters, seed):
    Author(seed).write(place.saver(), 60)
    save_thread(place.saver(), "t", tmp_path / "run.lgkit")
    loaded, thread_id = load_thread(tmp_path / "run.lgkit")
    assert isinstance(loaded, InMemorySaver) and thread_id == "t"
    assert told(loaded) == expected(seed, 60)
    save_thread(loaded, "t", tmp_path / "run.lgkit")
    assert told(load_thread(tmp_path / "run.lgkit")[0]) == expected(seed, 60)
