"""When the system will start no more threads, a move fails and the debugger stays usable."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from lgkit.debugger import Debugger
from lgkit.widgets._anywidget import _Later
from lgkit.widgets._controls import Controls
from tests.debugger.graphs import PATIENCE, line, logs, maths, side_by_side


@contextmanager
def starting_threads(start):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threading.Thread, "start", start)
        yield


def refuse(thread):
    raise RuntimeError("can't start new thread")


@contextmanager
def fails_for_want_of_a_thread():
    with starting_threads(refuse), pytest.raises(RuntimeError, match="can't start new thread"):
        yield


def test_a_move_that_cannot_start_gives_the_lock_back(own):
    dbg = Debugger(maths(own), {"n": 1})
    with fails_for_want_of_a_thread():
        dbg._remote.start(dbg.step)
    assert dbg.wait(timeout=0) is None
    assert dbg._remote.start(dbg.step)
    assert dbg.wait(PATIENCE).nodes == ("add",)


@pytest.mark.parametrize("thread_is_first", [True, False])
def test_an_interrupt_as_the_thread_starts_leaves_the_lock_to_one_side(own, thread_is_first):
    dbg, threads, start = Debugger(maths(own), {"n": 1}), [], threading.Thread.start

    def run(thread):
        start(thread)
        thread.join(PATIENCE)

    def interrupted(thread):
        (run if thread_is_first else threads.append)(thread)
        raise KeyboardInterrupt

    with starting_threads(interrupted), pytest.raises(KeyboardInterrupt):
        dbg._remote.start(lambda: dbg.fork(name="made"))
    for thread in threads:
        run(thread)
    assert ("made" in dbg.branches) == thread_is_first
    assert dbg._remote.start(dbg.step)
    assert dbg.wait(PATIENCE).nodes == ("add",)


def test_a_click_that_cannot_start_is_refused_and_the_next_is_taken(own):
    dbg = Debugger(maths(own), {"n": 1})
    controls = Controls(dbg, lambda at_once: None)
    with starting_threads(refuse):
        controls.handle({"do": "step", "ticket": "first"})
    shown = controls.describe()
    assert shown["refusal"]["text"] == "RuntimeError: can't start new thread"
    assert shown["ended"] == ["first"]
    controls.handle({"do": "step", "ticket": "second"})
    assert dbg.wait(PATIENCE).nodes == ("add",)


def test_a_step_into_that_cannot_start_can_be_taken_again(own):
    dbg = Debugger(line(own, child=maths(own)), {"n": 1})
    with fails_for_want_of_a_thread():
        dbg.step_into()
    assert (dbg.at, dbg.status) == (0, "paused")
    dbg.step_into()
    assert dbg.next == ("add",)


def test_a_langgraph_step_that_cannot_start_can_be_taken_again(real):
    dbg = Debugger(side_by_side(real, a=logs("a"), b=logs("b")), {"n": 1})
    with fails_for_want_of_a_thread():
        dbg.step()
    assert (dbg.step().status, dbg.state["log"]) == ("done", ["a", "b"])


def test_an_astep_that_cannot_start_is_not_made_later(own):
    dbg = Debugger(maths(own), {"n": 1})

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        with fails_for_want_of_a_thread():
            await dbg.astep()
        await asyncio.to_thread(lambda: None)  # The pool's one thread first does what is queued.

    asyncio.run(main())
    assert dbg.at == 0


def test_a_repaint_that_cannot_be_timed_does_not_block_the_next():
    called = threading.Event()
    later = _Later(called.set)
    with fails_for_want_of_a_thread():
        later.ask(0)
    later.ask(0)
    assert called.wait(PATIENCE)
