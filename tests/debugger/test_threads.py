"""Clicks, cells, coroutines and kernel interrupts."""

import asyncio
import gc
import itertools
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from inspect import CO_GENERATOR

import pytest

from lgkit.debugger import Debugger
from tests.debugger.graphs import PATIENCE, asks, line, logs, maths, side_by_side, spinner


class Gate:
    """A node that waits until the test lets it go."""

    def __init__(self):
        self.entered, self.opened, self.left = (threading.Event() for _ in range(3))

    def node(self, state):
        self.entered.set()
        # In slices, as a signal that arrives just before a wait is seen only after it.
        assert any(self.opened.wait(0.05) for _ in range(20 * PATIENCE))
        self.left.set()
        return {"n": state["n"] + 1}


def test_a_run_from_a_click_can_be_read_and_paused(rt):
    gate = Gate()
    dbg = Debugger(spinner(rt, gate.node), {"n": 0})
    assert dbg._remote.start(dbg.run)
    assert gate.entered.wait(PATIENCE)
    assert (dbg.status, dbg.state["n"], dbg._view().running) == ("running", 0, ("spin",))
    assert not dbg._remote.start(dbg.step)
    with pytest.raises(TimeoutError):
        dbg.wait(timeout=0)
    dbg.pause()
    gate.opened.set()
    assert dbg.wait().status == "paused"
    assert (dbg.at, dbg.step(2).nodes) == (1, ("spin", "spin"))


def test_wait_raises_what_the_worker_raised(own):
    dbg, errors = Debugger(maths(own), {"n": 0}), []
    dbg._remote.subscribe(lambda event: event.error and errors.append(event.error))
    dbg._remote.start(lambda: dbg.goto(7))
    with pytest.raises(ValueError, match="no checkpoint 7") as caught:
        dbg.wait()
    assert (errors, dbg.wait()) == ([caught.value], None)


def test_moves_from_many_threads_take_turns(rt):
    dbg = Debugger(spinner(rt), {"n": 0})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: dbg.step(), range(12)))
    assert (dbg.branches, dbg.state["n"]) == ({"main": 12}, 12)


def test_a_node_cannot_move_its_own_debugger(rt):
    dbg = Debugger(line(rt, a=lambda s: dbg.step()), {"n": 0})
    dbg.step()
    assert "cannot move the debugger" in str(dbg.error)


def test_a_lone_node_runs_on_the_callers_thread(rt):
    dbg = Debugger(line(rt, a=lambda s: {"n": threading.get_ident()}), {"n": 0})
    dbg.step()
    assert dbg.state["n"] == threading.get_ident()


def test_parallel_prints_are_kept_apart(rt, capsys):
    together = threading.Barrier(2, timeout=PATIENCE)

    def talker(word):
        def node(state):
            for _ in range(2):
                print(word)
                together.wait()

        return node

    usual = sys.stdout
    dbg = Debugger(side_by_side(rt, a=talker("甲"), b=talker("乙")), {"n": 0})
    dbg.step()
    expected = [("a", "甲\n甲\n"), ("b", "乙\n乙\n")]
    assert [(o.node, o.text) for o in dbg._view().output()] == expected
    assert (capsys.readouterr().out.count("甲"), sys.stdout) == (2, usual)
    dbg.fork(0)
    dbg._remote.start(dbg.step)
    dbg.wait()
    assert [(o.node, o.text) for o in dbg._view().output()] == expected
    assert capsys.readouterr().out == ""


def test_async_nodes_run_under_step(rt):
    async def add(state):
        await asyncio.sleep(0)
        print("async")
        return {"n": state["n"] + 1}

    dbg = Debugger(line(rt, one=add, two=add), {"n": 0})
    dbg.step()
    dbg.fork(update={"n": 10})
    dbg.run()
    assert (dbg.state["n"], dbg._view().output()[0].text) == (11, "async\n")


def test_the_async_moves_use_the_callers_loop(rt):
    loops = []

    async def node(state):
        loops.append(asyncio.get_running_loop())

    async def main():
        dbg = Debugger(line(rt, a=node, b=node, ask=asks(rt, "ok?")), {"n": 0})
        assert (await dbg.astep()).nodes == ("a",)
        assert (await dbg.arun()).status == "interrupted"
        await dbg.aresume("yes")
        assert (dbg.state["log"], loops) == (["yes"], [asyncio.get_running_loop()] * 2)

    asyncio.run(main())


def test_cancelling_an_async_move_cancels_the_node(rt):
    async def main():
        entered, cancelled = asyncio.Event(), asyncio.Event()

        async def node(state):
            if not entered.is_set():
                entered.set()
                try:
                    await asyncio.Event().wait()
                finally:
                    cancelled.set()

        dbg = Debugger(line(rt, a=node), {"n": 0})
        task = asyncio.create_task(dbg.arun())
        await asyncio.wait_for(entered.wait(), PATIENCE)
        with pytest.raises(RuntimeError, match="Await it first"):
            dbg.step()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await asyncio.wait_for(cancelled.wait(), PATIENCE)
        assert (dbg.status, (await dbg.astep()).status) == ("paused", "done")

    asyncio.run(main())


@pytest.mark.skipif(sys.platform == "win32", reason="needs pthread_kill")
@pytest.mark.parametrize("layout", ["alone", "parallel", "subgraph", "inside"])
def test_a_kernel_interrupt_does_not_wait_for_the_node(rt, layout):
    gate = Gate()
    graph = line(rt, slow=gate.node)
    if layout == "parallel":
        graph = side_by_side(rt, slow=gate.node, quick=logs("quick"))
    elif layout != "alone":
        graph = line(rt, inner=graph)
    dbg = Debugger(graph, {"n": 0})
    if layout == "inside" and rt.name == "lgkit":
        dbg.step_into()

    def interrupt():
        gate.entered.wait(PATIENCE)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        threading.Thread(target=interrupt).start()
        dbg.run()
    assert (gate.left.is_set(), dbg.status, dbg.at) == (False, "paused", 0)
    gate.opened.set()
    dbg.run()
    dbg.step_out()
    assert (dbg.status, dbg.error, dbg.state["n"], dbg.branches) == ("done", None, 1, {"main": 1})


@pytest.mark.skipif(sys.platform == "win32", reason="needs pthread_kill")
def test_an_interrupted_step_keeps_what_had_finished_and_nothing_later(rt):
    gate, ran, threads = Gate(), [], []
    quick_is_done = threading.Event()

    def slow(state):
        threads.append(threading.current_thread())
        ran.append("slow")
        if len(threads) == 1:
            assert quick_is_done.wait(PATIENCE)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            gate.node(state)
        return {"n": len(threads)}

    def notice(event):
        if event.kind == "task" and "quick" in ran and "quick" not in dbg._view().running:
            quick_is_done.set()

    dbg = Debugger(side_by_side(rt, slow=slow, quick=logs("quick", ran)), {"n": 0})
    dbg._remote.subscribe(notice)
    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        dbg.step()
    due = dbg.next
    gate.opened.set()
    for thread in set(threading.enumerate()) - before:
        thread.join(PATIENCE)
    ran.clear()
    dbg.step()
    assert (dbg.state["n"], dbg.state["log"]) == (2, ["quick"])
    # LangGraph stores a result a moment after it reports it, so the interrupt may come between.
    assert rt.name == "langgraph" or (due, ran) == (("slow",), ["slow"])


def test_an_interrupt_at_any_point_of_the_bookkeeping_leaves_the_debugger_usable(own):
    graph, usual = maths(own), sys.stdout

    def run_and_interrupt(dbg, at):
        """Return how many calls the debugger's own code made."""
        calls = itertools.count()

        def profile(frame, event, _):
            ours = frame.f_globals.get("__name__", "").startswith("lgkit.debugger")
            # An interrupt would only be reported in a generator that is collected.
            plain = not frame.f_code.co_flags & CO_GENERATOR
            if event == "call" and ours and plain and next(calls) == at:
                signal.raise_signal(signal.SIGINT)

        gc.disable()  # The end of an earlier test's debugger would count among the calls.
        sys.setprofile(profile)
        try:
            dbg.step(2)
        finally:
            sys.setprofile(None)
            gc.enable()
        return next(calls)

    run_and_interrupt(Debugger(graph, {"n": 1}), None)
    total = run_and_interrupt(Debugger(graph, {"n": 1}), None)
    for at in range(0, total, 3):
        dbg = Debugger(graph, {"n": 1})
        with pytest.raises(KeyboardInterrupt):
            run_and_interrupt(dbg, at)
        assert (dbg.status, sys.stdout) == ("paused", usual), at
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        assert dbg._remote.start(dbg.run)
        dbg.wait(PATIENCE)
        assert (dbg.state["log"], dbg.branches) == (["add", "double", "negate"], {"main": 3})
