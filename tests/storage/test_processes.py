"""Processes that die, and processes that meet."""

import os

import pytest

from lgkit.checkpoint.memory import InMemorySaver
from tests.storage import drafts, processes
from tests.storage.graphs import counted, counter, on

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")


def test_fifty_kills_lose_no_finished_superstep(durable):
    begun = processes.run(processes.kill_runs, durable.kind, durable.url, 50)
    graph = counter(durable.saver())
    assert len(begun) == 50
    for thread, last_begun in enumerate(begun):
        stored = graph.get_state(on(thread))
        assert stored.values["n"] in (last_begun, last_begun + 1)
        assert stored.next == ("step",)
        until = stored.values["n"] + 2
        graph.update_state(on(thread), {"until": until})
        assert graph.invoke(None, on(thread)) == counted(until)


def test_kills_leave_spliced_values_whole(durable):
    begun = processes.run(processes.kill_runs, durable.kind, durable.url, 12, True)
    saver, unsaved = durable.saver(), drafts.drafts(None)
    graph, spliced = drafts.drafts(saver), set()
    for thread, last_begun in enumerate(begun):
        stored = graph.get_state(on(thread)).values
        assert stored["n"] in (last_begun, last_begun + 1)
        spliced |= drafts.spliced_keys(saver, str(thread))
        assert stored == unsaved.invoke(drafts.first(stored["n"]), on()) | {"until": 10**6}
        until = stored["n"] + 2
        graph.update_state(on(thread), {"until": until})
        graph.invoke(None, on(thread))
        read = drafts.drafts(durable.saver()).get_state(on(thread)).values
        assert read == unsaved.invoke(drafts.first(until), on())
    assert spliced >= drafts.LONG - {"pages"}


def test_eight_processes_open_one_new_database_at_once(durable, tmp_path):
    urls = [durable.url]
    if durable.kind == "sqlite":
        urls += [str(tmp_path / f"{round}.db") for round in range(5)]
    processes.run(processes.open_at_once, durable.kind, urls)
    for url in urls:
        graph = counter(durable.saver(url))
        assert [graph.get_state(on(index)).values for index in range(8)] == [counted(10)] * 8


def test_two_processes_on_one_thread_lose_no_acknowledged_update(durable):
    said = processes.run(processes.race, durable.kind, durable.url)
    acknowledged = [mark for marks in said for mark in marks if mark != "conflict"]
    trail = counter(durable.saver()).get_state(on()).values["trail"]
    assert len(acknowledged) == 50
    assert sorted(trail) == sorted(acknowledged)


def test_two_processes_splice_the_same_values_and_lose_nothing(durable):
    drafts.write(durable.saver())
    said = processes.run(processes.race_on_long_values, durable.kind, durable.url)
    saver, memory = durable.saver(), InMemorySaver()
    stored = processes.marking(saver).get_state(on("drafts")).values
    marks = list(stored["files"])[1 + drafts.STEPS :]
    assert len(marks) == 30
    assert sorted(marks) == sorted(said[0] + said[1])
    assert drafts.spliced_keys(saver, "drafts") >= drafts.LONG - {"pages"}
    drafts.write(memory)
    for mark in marks:
        expected = processes.marking(memory).invoke({"n": mark}, on("drafts"))
    assert stored == expected
