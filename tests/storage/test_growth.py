"""Bytes stored, bytes read and memory held are in line with the job."""

import gc
import os
import random
import tracemalloc
from functools import partial

import pytest
from langchain_core.messages import AIMessage

import lgkit
from benchmarks import growth
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.graph import MessagesState
from lgkit.models import ScriptedChatModel, call
from lgkit.types import Command, interrupt
from tests.storage.archives import save_thread
from tests.storage.graphs import counter, history, line, loop, on


class Chat(MessagesState):
    n: int
    until: int


def chat(saver, messages):
    rng = random.Random(0)

    def speak(state):
        return {"messages": [AIMessage(rng.randbytes(250).hex())]}

    loop(saver, speak, Chat).invoke({"n": 0, "until": messages}, on())


def idle(saver, steps, **state):
    return loop(saver, lambda state: None).invoke({"n": 0, "until": steps, **state}, on())


def bytes_read(saver):
    """Return a list that grows with the size of each row that the saver reads."""
    sizes, read = [], saver._backend.read

    def counting(*args):
        rows = read(*args)
        sizes.extend(len(data) for _, data in rows)
        return rows

    saver._backend.read = counting
    return sizes


def held_after(call):
    tracemalloc.start()
    try:
        call()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_the_size_of_a_chat_in_sqlite(tmp_path):
    sizes = {}
    for messages in (500, 5000):
        with SqliteSaver(tmp_path / f"{messages}.db") as saver:
            chat(saver, messages)
        sizes[messages] = sum(path.stat().st_size for path in tmp_path.glob(f"{messages}.*"))
    assert 250_000 < sizes[500] < 500_000
    assert sizes[5000] < 10.5 * sizes[500]


def test_a_chat_grows_in_line_with_its_messages(durable):
    sizes = []
    for messages in (30, 300):
        durable.saver().delete_thread("t")
        chat(durable.saver(), messages)
        sizes.append(durable.size())
    assert 500 * 300 < sizes[1] < min(800 * 300, 10.5 * sizes[0])


def test_turns_from_separate_processes_store_each_message_once(durable):
    for turn in range(10):
        graph = line(durable.saver(), MessagesState, reply=lambda s: {"messages": [("ai", "好")]})
        graph.invoke({"messages": [("user", f"question {turn} " * 100)]}, on())
    stored = b"".join(durable.rows().values())
    assert [stored.count(f"question {turn} ".encode() * 100) for turn in range(10)] == [1] * 10


@pytest.mark.parametrize(
    "make", [bytes.hex, lambda data: [{"scan": data * 2}]], ids=["text", "list"]
)
def test_an_8_mb_value_is_stored_once(durable, short_chapters, make):
    data = random.Random(0).randbytes(4_000_000)
    idle(durable.saver(), 20, value=make(data))
    line(durable.saver(), rewrite=lambda state: {"value": make(data)}).invoke({}, on())
    assert 8_000_000 < durable.size() < 8_020_000
    assert counter(durable.saver()).get_state(on()).values["value"] == make(data)


GROWING = ["dict", "nested", "text", "set", "window"]


@pytest.mark.parametrize("name", GROWING)
def test_a_value_of_any_kind_costs_what_changed(name):
    from langgraph.graph import StateGraph as Theirs

    case = growth.CASES[name]._replace(steps=200)
    held, saved = growth.held_and_saved(case)
    assert max(growth.in_sqlite(case)[0], saved, growth.in_sqlite(case, Theirs)[0]) < 0.5
    assert held < 1.5  # Stored whole, each would take from 3.6 to 10 MB.


def test_a_subgraph_shares_its_callers_long_values(sqlite):
    text = random.Random(0).randbytes(25_000).hex()
    child = line(None, add=lambda state: {"value": {**state["value"], state["n"]: "x"}})
    graph = loop(sqlite.saver(), lambda state: {"value": child.invoke(state)["value"]})
    assert len(graph.invoke({"n": 0, "until": 20, "value": {-1: text}}, on())["value"]) == 21
    assert sqlite.size() < 80_000


@pytest.mark.parametrize("debugged", [False, True])
def test_a_deep_agents_files_are_stored_once(sqlite, debugged):
    deepagents = pytest.importorskip("deepagents")
    from deepagents.backends.utils import create_file_data

    def edits(first):
        edit = partial(call, "edit_file", old_string="MARK", new_string="改")
        calls = [edit(file_path=f"/{n}") for n in range(first, first + 13)]
        model = ScriptedChatModel([sum(calls[1:], calls[0]), call("ls", path="/none"), "Done."])
        return deepagents.create_deep_agent(model, checkpointer=sqlite.saver())

    rng = random.Random(0)
    files = {f"/{n}": create_file_data(f"MARK {rng.randbytes(1000).hex()}") for n in range(500)}
    for turn in range(3):
        input = {"messages": ["Edit."], "files": files}
        if debugged:
            dbg = lgkit.debug(edits(13 * turn), input, on())
            dbg.run()
            files = dbg.state["files"]
        else:
            files = edits(13 * turn).invoke(input, on())["files"]
    assert sum("改" in str(file["content"]) for file in files.values()) == 39
    assert edits(0).get_state(on()).values["files"] == files
    assert 1_000_000 < sqlite.size() < 1_600_000


def test_a_saved_file_shares_what_memory_shared(tmp_path):
    saver = InMemorySaver()
    chat(saver, 500)
    save_thread(saver, "t", tmp_path / "chat.lgkit")
    assert os.path.getsize(tmp_path / "chat.lgkit") < 500_000


def test_old_large_values_are_neither_held_nor_read(sqlite):
    graph = loop(sqlite.saver(), lambda state: {"value": bytes([state["n"]]) * 2_000_000})
    assert held_after(lambda: graph.invoke({"n": 0, "until": 30}, on())) < 20_000_000
    reader = sqlite.saver()
    sizes = bytes_read(reader)
    assert counter(reader).get_state(on()).values["value"] == bytes([29]) * 2_000_000
    assert sum(sizes) < 2_020_000
    assert [
        s.values["value"][0] for s in counter(reader).get_state_history(on(), limit=30)
    ] == list(range(29, -1, -1))


def test_a_long_run_holds_and_reads_only_its_last_chapters(sqlite, monkeypatch):
    monkeypatch.setattr("lgkit.checkpoint._log.thread._SHORTEST_CHAPTER", 10_000)
    saver, reader = sqlite.saver(), sqlite.saver()
    idle(saver, 1)
    assert held_after(lambda: idle(saver, 1000)) < 400_000
    sizes, graph = bytes_read(reader), counter(reader)
    assert graph.get_state(on()).values["n"] == 1000
    assert graph.invoke({"until": 1002}, on())["trail"] == [1000, 1001]
    assert sum(sizes) < 12_000
    assert [step for *_, step, _ in history(graph)] == list(range(1007, -2, -1))


def test_a_subgraph_in_a_long_run_does_not_bring_back_the_past(sqlite, monkeypatch):
    monkeypatch.setattr("lgkit.checkpoint._log.thread._SHORTEST_CHAPTER", 10_000)
    child = line(None, ask=lambda state: {"value": interrupt("?") if state["n"] == 199 else None})

    def build(saver):
        return loop(saver, lambda state: {"value": child.invoke(state)["value"]})

    build(sqlite.saver()).invoke({"n": 0, "until": 200}, on())
    reader = sqlite.saver()
    sizes = bytes_read(reader)
    assert build(reader).invoke(Command(resume="yes"), on())["value"] == "yes"
    assert sum(sizes) < 12_000 < sqlite.size() / 5


def test_only_new_rows_are_read(durable):
    reader = durable.saver()
    chat(reader, 10)
    sizes = bytes_read(reader)
    reader._open("t")
    assert sizes == []
    durable.saver()._write_note("t", "name", "value")
    assert reader._read_note("t", "name") == "value"
    assert len(sizes) <= 2


def test_the_cache_of_threads_is_bounded(sqlite, monkeypatch):
    saver = sqlite.saver()
    for thread in range(200):
        saver._write_note(thread, "text", "x" * 10_000)
    assert len(saver._cache._threads) == 128
    monkeypatch.setattr("lgkit.checkpoint._log.cache._MOST_BYTES", 100_000)
    assert saver._read_note(0, "text") == "x" * 10_000
    assert 5 < len(saver._cache._threads) <= 10
