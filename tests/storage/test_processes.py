"""Processes that die, and processes that meet."""

import os

import pytest

from tests.storage import processes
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
