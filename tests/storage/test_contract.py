"""What a graph can rely on, whichever of the five savers it has."""

import asyncio
import math
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal

import pandas as pd
import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage

from lgkit.checkpoint.memory import InMemorySaver
from lgkit.errors import ThreadConflictError
from lgkit.graph import START, MessagesState, StateGraph
from lgkit.types import Command, Send, interrupt
from tests.storage.graphs import State, approval, count, counted, counter, history, line, on
from tests.storage.processes import append_racing


@dataclass
class Ticket:
    title: str
    price: Decimal


def test_a_pause_is_answered_after_a_restart(place):
    (asked,) = approval(place.saver()).invoke({}, on())["__interrupt__"]
    graph = approval(place.saver())
    assert graph.get_state(on()).interrupts == (asked,)
    assert asked.value == {"问题": "批准吗？"}
    assert graph.invoke(Command(resume="批准"), on()) == {"trail": ["草稿", "批准"]}


def test_history_with_a_fork_is_that_of_memory(place):
    def play(new_saver):
        count(new_saver(), 4)
        graph = counter(new_saver())
        old = next(s for s in graph.get_state_history(on()) if s.values.get("n") == 2)
        edited = graph.update_state(old.config, {"trail": ["edit"]})
        assert counter(new_saver()).invoke(None, edited)["trail"] == [0, 1, "edit", 2, 3]
        return history(counter(new_saver()))

    memory = InMemorySaver()
    assert play(place.saver) == play(lambda: memory)


def test_a_finished_sibling_survives_a_failure_and_a_restart(place):
    ran = []

    def build(fails):
        def work(task):
            ran.append(task["i"])
            if fails and task["i"] == 2:
                raise ValueError("坏了")
            return {"trail": [task["i"]]}

        builder = StateGraph(State).add_node("work", work)
        builder.add_conditional_edges(START, lambda _: [Send("work", {"i": i}) for i in range(3)])
        return builder.compile(checkpointer=place.saver())

    with pytest.raises(ValueError, match="坏了"):
        build(fails=True).invoke({}, {**on(), "max_concurrency": 1})
    assert "坏了" in str(build(fails=False).get_state(on()).tasks[2].error)
    assert build(fails=False).invoke(None, on()) == {"trail": [0, 1, 2]}
    assert ran == [0, 1, 2, 2]


def test_parallel_subgraphs_pause_and_go_on_after_a_restart(place):
    ran = []

    def build():
        child = line(None, quote=ran.append, ask=lambda s: {"value": interrupt(s["n"])})
        builder = StateGraph(State)
        builder.add_node("call", lambda task: {"trail": [child.invoke(task)["value"]]})
        builder.add_conditional_edges(START, lambda _: [Send("call", {"n": n}) for n in range(4)])
        return builder.compile(checkpointer=place.saver())

    answers = {i.id: i.value * 10 for i in build().invoke({}, on())["__interrupt__"]}
    assert build().invoke(Command(resume=answers), on()) == {"trail": [0, 10, 20, 30]}
    assert len(ran) == 4


def test_messages_are_added_replaced_and_removed(place):
    def say(*messages):
        graph = line(place.saver(), MessagesState, listen=lambda state: None)
        return graph.invoke({"messages": list(messages)}, on())["messages"]

    say(*(HumanMessage(f"问 {i}", id=str(i)) for i in range(5)))
    say(AIMessage("改", id="1"), RemoveMessage(id="4"))
    assert [m.content for m in say(AIMessage("答"))] == ["问 0", "改", "问 2", "问 3", "答"]


def test_values_come_back_equal_and_of_the_same_type(place):
    frame = pd.DataFrame({"价": [1.5, None], "n": [1, 2]}, index=pd.Index(["a", "b"], name="k"))
    plain = [10**5000, -(2**64), "a\0\ud800", "\udc00" * 70_000, {(1, 2): None}, deque("ab", 2)]
    values = [*plain, Ticket("退款", Decimal("1.10")), math.nan, frame]
    for number, value in enumerate(values):
        line(place.saver(), put=lambda s, value=value: {"value": value}).invoke({}, on(number))
    reader = counter(place.saver())
    *read, nan, table = (reader.get_state(on(n)).values["value"] for n in range(len(values)))
    assert [(type(v), v) for v in read] == [(type(v), v) for v in values[:-2]]
    assert math.isnan(nan)
    pd.testing.assert_frame_equal(table, frame)


def test_each_superstep_is_stored_before_the_next_begins(place):
    reader, seen = counter(place.saver()), []
    graph = counter(place.saver(), lambda n: seen.append(reader.get_state(on()).values["n"]))
    graph.invoke({"n": 0, "until": 4}, on())
    assert seen == [0, 1, 2, 3]


def test_threads_are_listed_and_deleted(place):
    saver = place.saver()
    assert saver.list_threads() == []
    for thread_id in ("乙", "甲", 7):
        count(saver, 2, thread_id)
    counter(saver).get_state(on("only read"))
    assert place.saver().list_threads() == ["乙", "甲", "7"]
    place.saver().delete_thread(7)
    place.saver().delete_thread("unknown")
    assert saver.list_threads() == ["乙", "甲"]
    assert counter(saver).get_state(on(7)).values == {}
    assert count(saver, 1, 7) == counted(1)
    assert len(list(saver.list(None))) == 4 + 4 + 3


def test_an_overtaken_run_fails_and_hides_nothing(place):
    rival = counter(place.saver())
    graph = counter(place.saver(), lambda n: n == 2 and rival.update_state(on(), {"value": "edit"}))
    with pytest.raises(ThreadConflictError, match="'t'"):
        graph.invoke({"n": 0, "until": 5}, on())
    assert rival.invoke(None, on()) == {**counted(5), "value": "edit"}


def test_two_writers_in_one_process_lose_no_acknowledged_update(place):
    saver, said = place.saver(), []
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda writer: append_racing(saver, writer, said.append), range(2)))
    trail = counter(place.saver()).get_state(on()).values["trail"]
    assert sorted(trail) == sorted(mark for mark in said if mark != "conflict")


def test_async_graphs_never_wait_for_the_database_on_the_loop(place, short_chapters):
    callers = set()

    def watched():
        saver = place.saver()
        for name in ("head", "read", "append", "heads", "delete") * (place.kind != "memory"):

            def call(*args, method=getattr(saver._backend, name)):  # noqa: B008
                callers.add(threading.current_thread())
                return method(*args)

            setattr(saver._backend, name, call)
        return saver

    async def main():
        start = {"n": 0, "until": 12, "value": "old" * 30_000}
        results = await asyncio.gather(*(counter(watched()).ainvoke(start, on(i)) for i in "ab"))
        assert [result["trail"] for result in results] == [list(range(12))] * 2
        await counter(watched()).aupdate_state(on("a"), {"value": "new" * 30_000})
        assert (await counter(watched()).aget_state(on("a"))).values["value"] == "new" * 30_000
        old = [s async for s in counter(watched()).aget_state_history(on("a"))][-3]
        assert (await counter(watched()).aget_state(old.config)).values == old.values
        assert await counter(watched()).ainvoke(None, old.config) == results[0]
        await counter(watched()).aupdate_state(old.config, {"n": 5})
        assert (await watched().aget(old.config))["channel_values"] == old.values
        await watched().adelete_thread("a")
        assert await watched().alist_threads() == ["b"]

    asyncio.run(main())
    assert threading.current_thread() not in callers
    assert bool(callers) == (place.kind != "memory")
