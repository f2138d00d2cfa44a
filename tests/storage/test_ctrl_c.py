"""A run is stopped at each point where Python could deliver Ctrl-C, and must carry on from it."""

import asyncio
import itertools
import operator
import sys
import threading
from contextlib import suppress
from typing import Annotated, TypedDict

import pytest

from lgkit.graph import END, START, StateGraph

STRIDES = {"memory": 1, "sqlite": 3, "postgres": 11, "redis": 11, "mysql": 37}
"""A driver written in Python has thousands of points, so only some are tried."""


class State(TypedDict):
    log: Annotated[list, operator.add]


def chain(inner, saver=None):
    builder = StateGraph(State).add_sequence([("a", lambda s: {"log": ["a"]}), ("b", inner)])
    builder.add_edge(START, "a").add_conditional_edges("b", lambda state: END)
    return builder.compile(saver)


def flat(saver):
    return chain(lambda state: {"log": ["b"]}, saver), ["a", "b"]


def nested(saver):
    child, _ = flat(None)
    return chain(lambda state: child.invoke({"log": []}), saver), ["a", "a", "b"]


def stopped_at(point, call):
    """Return the KeyboardInterrupt, or None if the call has fewer points than that."""
    points = itertools.count()

    def press(frame, event, argument):
        if event in ("call", "c_return") and next(points) == point:
            raise KeyboardInterrupt

    try:
        sys.setprofile(press)
        call()
    except KeyboardInterrupt as pressed:
        return pressed
    finally:
        sys.setprofile(None)
    return KeyboardInterrupt() if next(points) > point else None  # A finaliser swallowed it.


@pytest.mark.parametrize("build", [flat, nested])
def test_a_run_stopped_anywhere_is_finished_by_the_next_call(place, build, monkeypatch):
    monkeypatch.setattr(sys, "unraisablehook", lambda swallowed: None)
    graph, log = build(place.saver())
    graph.invoke({"log": []}, {"configurable": {"thread_id": "imports are done"}})
    for point in itertools.count(0, STRIDES[place.kind]):
        config = {"configurable": {"thread_id": str(point)}}
        # Kept, as a notebook keeps its last traceback, and with it every frame.
        pressed = stopped_at(point, lambda: graph.invoke({"log": []}, config))  # noqa: B023
        if pressed is None:
            break
        began = graph.get_state(config).created_at is not None
        graph.invoke(None if began else {"log": []}, config)
        assert graph.get_state(config).values == {"log": log}, point
        assert len(list(graph.get_state_history(config))) == 4, point
    assert point > 100


def test_a_task_cancelled_during_a_commit_is_only_cancelled(durable, monkeypatch):
    saver = durable.saver()
    graph, log = nested(saver)
    commit = saver._commit

    async def cancel_in(number, config):
        commits, loop, told = itertools.count(), asyncio.get_running_loop(), threading.Event()

        def cancelling(*arguments):
            if next(commits) == number:
                loop.call_soon_threadsafe(lambda: (task.cancel(), told.set()))
                told.wait(30)
            commit(*arguments)

        monkeypatch.setattr(saver, "_commit", cancelling)
        task = asyncio.create_task(graph.ainvoke({"log": []}, config))
        with suppress(asyncio.CancelledError):
            await task
        return task.cancelled()

    for number in (0, 1, 2, 7):
        config = {"configurable": {"thread_id": str(number)}}
        assert asyncio.run(cancel_in(number, config))
        assert graph.invoke(None, config) == {"log": log}
