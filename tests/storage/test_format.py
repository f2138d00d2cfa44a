"""Files of every format version stay readable, and a newer version is refused by name."""

import sqlite3
import struct
from contextlib import closing, suppress
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated
from zlib import crc32

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from lgkit.checkpoint._archive import open_file
from lgkit.checkpoint._values import thaw
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.errors import StorageError
from lgkit.graph import START, StateGraph, add_messages
from lgkit.types import Command, Send, interrupt
from tests.storage import drafts
from tests.storage.archives import load_thread, save_thread
from tests.storage.graphs import State, count, counted, counter, history, line, on

VERSION_1 = Path(__file__).with_name("version-1.lgkit")
SAVED_RUNS = sorted(VERSION_1.parents[1].glob("debugger/saved-*v1.lgkit"))
VALUE = {
    "when": datetime(2026, 1, 2, tzinfo=UTC),
    (1, 2): {Decimal("1.10")},
    "scan": b"\0" * 70_000,
}


class Case(State):
    messages: Annotated[list, add_messages]


def refunds(saver):
    child = line(None, ask=lambda state: {"value": interrupt({"退款": state["n"]})})

    def greet(state):
        return {"messages": [AIMessage("您好", id="2")], "value": VALUE, "n": 10**30}

    def refund(task):
        return {"trail": [child.invoke(task)["value"] if task["n"] else "\ud800"]}

    builder = StateGraph(Case).add_node("问候", greet).add_node("refund", refund)
    builder.add_edge(START, "问候")
    builder.add_conditional_edges("问候", lambda _: [Send("refund", {"n": n}) for n in (0, 99)])
    return builder.compile(checkpointer=saver)


def fill(saver):
    """What the fixture holds. It was written once, with short chapters, and must never change."""
    refunds(saver).invoke({"messages": [HumanMessage("你好", id="1")]}, on("工单"))
    saver._write_note("工单", "branches", {"main": 2})
    count(saver, 8, "loop")
    edited = counter(saver).update_state(list(saver.list(on("loop")))[3].config, {"until": 6})
    with suppress(ZeroDivisionError):
        counter(saver, lambda n: 1 / 0).invoke(None, edited)


def holding(durable, fixture):
    """Put a file's bytes in the database. Every database stores the same ones."""
    database = durable.saver()._backend
    with closing(sqlite3.connect(f"{fixture.as_uri()}?immutable=1", uri=True)) as file:
        for key, head in file.execute("SELECT thread, head FROM lgkit_threads").fetchall():
            rows = file.execute("SELECT number, data FROM lgkit_log WHERE thread = ?", (key,))
            assert database.append(key, None, head, sorted(rows))
    return durable.saver()


def version_of(durable):
    return int.from_bytes(durable.rows()["head"][4:6])


def test_version_1_is_read_and_continued(durable):
    memory = InMemorySaver()
    fill(memory)
    with holding(durable, VERSION_1) as saver:
        assert saver.list_threads() == ["工单", "loop"]
        assert saver._read_notes("工单") == {"branches": {"main": 2}}
        assert history(counter(saver), on("loop")) == history(counter(memory), on("loop"))
        assert "ZeroDivisionError" in str(counter(saver).get_state(on("loop")).tasks[0].error)
        assert counter(saver).invoke(None, on("loop")) == counted(6)
        graph = refunds(saver)
        assert [i.value for i in graph.get_state(on("工单")).interrupts] == [{"退款": 99}]
        assert graph.invoke(Command(resume="同意"), on("工单")) == {
            "messages": [HumanMessage("你好", id="1"), AIMessage("您好", id="2")],
            "n": 10**30,
            "trail": ["\ud800", "同意"],
            "value": VALUE,
        }


@pytest.mark.parametrize(("name", "version"), [("drafts-v1.lgkit", 1), ("version-2.lgkit", 2)])
def test_long_values_of_each_version_are_read_and_continued(durable, tmp_path, name, version):
    fixture, thread, memory = VERSION_1.with_name(name), on("drafts"), InMemorySaver()
    drafts.write(memory)
    expected, graph = drafts.drafts(memory), drafts.drafts(holding(durable, fixture))
    loaded = drafts.drafts(load_thread(fixture)[0])
    assert history(graph, thread) == history(loaded, thread) == history(expected, thread)
    assert version_of(durable) == version

    size = durable.size()
    for each in graph, loaded, expected:
        each.invoke({"until": 9}, thread)
    assert version_of(durable) == 2
    assert durable.size() - size < 12_000
    save_thread(loaded.checkpointer, "drafts", tmp_path / "again.lgkit")
    for saver in durable.saver(), load_thread(tmp_path / "again.lgkit")[0]:
        assert history(drafts.drafts(saver), thread) == history(expected, thread)


@pytest.mark.parametrize("fixture", SAVED_RUNS, ids=lambda path: path.stem)
def test_each_saved_run_of_version_1_is_whole_in_any_database(durable, fixture):
    saver = holding(durable, fixture)
    with open_file(fixture) as file:
        (thread_id,) = file.list_threads()
        saver._write_note(thread_id, "later", "y" * 2000)
        reread, original = (each._open(thread_id) for each in (durable.saver(), file))
        assert version_of(durable) == 2
        assert reread.notes.keys() == {*original.notes, "later"}
        assert states(reread) == states(original) != []


def states(thread):
    return [
        (each.id, {key: repr(thaw(value, thread.codec)) for key, value in each.values.items()})
        for each in thread.newest_first(None)
    ]


def test_a_newer_version_is_refused_by_name_and_left_alone(durable):
    count(durable.saver(), 1)
    body = b"laid out in some other way"
    durable.put("head", struct.pack(">IH", crc32(body, 3), 3) + body)
    before, saver = durable.rows(), durable.saver()
    for use in (saver.list_threads, lambda: count(saver, 1)):
        with pytest.raises(StorageError, match=r"format version 3.*up to version 2.*Upgrade"):
            use()
    assert durable.rows() == before
