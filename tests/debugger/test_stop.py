"""`stop` frees the debugger from whatever it is running, and nothing that comes late counts."""

import asyncio
import signal
import sys
import threading
import weakref
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

from lgkit.debugger import Debugger
from tests.debugger.graphs import PATIENCE, START, chain, line, logs, maths, side_by_side

MID_STEP = "Stopped in the middle of a step, which step() will take again."


class Hang:
    """Code that hangs the first time that it is called, and then gives a wrong result."""

    def __init__(self):
        self.entered, self.released, self.left = (threading.Event() for _ in range(3))
        self.before = set(threading.enumerate())

    def hangs(self):
        if self.entered.is_set():
            return False
        self.entered.set()
        try:
            assert self.released.wait(PATIENCE)
        finally:
            self.left.set()
        return True

    def node(self, state):
        if self.hangs():
            print("late")
            return {"n": -1}
        return {"n": state["n"] + 1}

    def stop(self, dbg):
        assert self.entered.wait(PATIENCE)
        dbg.stop()

    def finish(self):
        """Let the code return, and wait until the threads of the abandoned step have ended."""
        self.released.set()
        assert self.left.wait(PATIENCE)
        while threads := [each for each in self.new_threads() if each.is_alive()]:
            threads[0].join(PATIENCE)
            assert not threads[0].is_alive()

    def new_threads(self):
        # The background loop and its pool serve the whole process.
        shared = ("lgkit-loop", "asyncio")
        return [
            t for t in set(threading.enumerate()) - self.before if not t.name.startswith(shared)
        ]


def on_a_thread(move):
    result = Future()
    threading.Thread(target=lambda: result.set_result(move()), daemon=True).start()
    return result


def laid_out(rt, layout, node):
    if layout == "parallel":
        return side_by_side(rt, slow=node, quick=logs("quick"))
    graph = line(rt, slow=node)
    return graph if layout == "alone" else line(rt, inner=graph)


def test_with_nothing_running_it_does_nothing(rt):
    dbg = Debugger(line(rt, child=maths(rt)), {"n": 1})
    dbg.stop()
    assert dbg.run().status == "done"
    dbg.stop()
    assert (dbg.state["n"], dbg._view().notice) == (-4, "")


def test_a_subgraph_that_is_only_held_stays_held(rt):
    ran = []
    child = maths(rt)
    dbg = Debugger(line(rt, outer=lambda s: ran.append("outer") or child.invoke(s)), {"n": 1})
    dbg.step_into()
    dbg.stop()
    dbg.step_out()
    assert (dbg.state["n"], ran) == (-4, ["outer"])


@pytest.mark.parametrize("mover", ["thread", "panel"])
@pytest.mark.parametrize("layout", ["alone", "parallel", "subgraph"])
def test_the_step_is_taken_again_while_the_old_node_still_hangs(rt, layout, mover):
    hang = Hang()
    dbg = Debugger(laid_out(rt, layout, hang.node), {"n": 0})
    result = on_a_thread(dbg.run) if mover == "thread" else dbg._remote.start(dbg.run)
    hang.stop(dbg)
    assert (dbg.status, dbg.at, dbg._view().notice) == ("paused", 0, MID_STEP)
    stopped = dbg.wait(PATIENCE)
    assert (dbg.step().status, hang.left.is_set()) == ("done", False)
    hang.finish()
    stopped = stopped or result.result(PATIENCE)
    assert (stopped.status, stopped.nodes) == ("paused", ())
    assert MID_STEP in repr(stopped)
    assert (dbg.step().status, dbg.state["n"], dbg.branches) == ("done", 1, {"main": 1})
    assert [each.text for each in dbg._view().output()] == []


@pytest.mark.parametrize("layout", ["alone", "parallel", "subgraph"])
def test_a_result_that_comes_before_the_next_step_is_dropped_too(rt, layout):
    hang = Hang()
    dbg = Debugger(laid_out(rt, layout, hang.node), {"n": 0})
    on_a_thread(dbg.step)
    hang.stop(dbg)
    hang.finish()
    assert (dbg.at, dbg.status) == (0, "paused")
    assert (dbg.step().status, dbg.state["n"], dbg.branches) == ("done", 1, {"main": 1})


@pytest.mark.skipif(sys.platform == "win32", reason="needs pthread_kill")
@pytest.mark.parametrize("layout", ["alone", "parallel", "subgraph"])
@pytest.mark.parametrize("on_sigint", [signal.default_int_handler, signal.SIG_IGN])
def test_a_cell_returns_with_the_steps_that_it_took(rt, layout, on_sigint):
    hang = Hang()
    slow = hang.node if layout == "alone" else laid_out(rt, layout, hang.node)
    dbg = Debugger(line(rt, first=logs("first"), slow=slow), {"n": 0})
    previous = signal.signal(signal.SIGINT, on_sigint)
    try:
        on_a_thread(lambda: hang.stop(dbg))
        move = dbg.run()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (move.nodes, move.status, hang.released.is_set()) == (("first",), "paused", False)
    assert signal.getsignal(signal.SIGURG) is signal.SIG_DFL
    assert (dbg.run().status, dbg.state["n"]) == ("done", 1)
    hang.finish()


@pytest.mark.skipif(sys.platform == "win32", reason="needs pthread_kill")
def test_a_node_that_swallows_the_interrupt_changes_nothing(rt):
    hang = Hang()

    def stubborn(state):
        try:
            return hang.node(state)
        except BaseException:
            return {"n": -1}

    dbg = Debugger(line(rt, stubborn=stubborn), {"n": 0})
    on_a_thread(lambda: hang.stop(dbg))
    assert (dbg.step().status, dbg.at) == ("paused", 0)
    assert (dbg.step().status, dbg.state["n"]) == ("done", 1)


def test_a_node_can_stop_its_own_step(rt):
    def node(state):
        dbg.stop()
        return {"n": -1}

    dbg = Debugger(line(rt, node=node), {"n": 0})
    assert (dbg.run().status, dbg.at) == ("paused", 0)
    assert (on_a_thread(dbg.run).result(PATIENCE).status, dbg.at) == ("paused", 0)


def test_a_late_mover_does_not_go_on_to_its_next_move(rt):
    hang = Hang()
    dbg = Debugger(line(rt, slow=hang.node), {"n": 0})
    dbg._remote.start(lambda: [dbg.step(), dbg.fork(name="late")])
    hang.stop(dbg)
    hang.finish()
    assert (dbg.wait().status, dbg.branches) == ("paused", {"main": 0})


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_arun_returns_and_its_async_node_is_cancelled(rt, kind):
    hang = Hang()

    async def main():
        cancelled = asyncio.Event()

        async def waits(state):
            if not hang.entered.is_set():
                hang.entered.set()
                try:
                    await asyncio.Event().wait()
                except asyncio.CancelledError:
                    cancelled.set()
                    raise
            return {"n": 1}

        dbg = Debugger(line(rt, slow=waits if kind == "async" else hang.node), {"n": 0})
        task = asyncio.create_task(dbg.arun())
        assert await asyncio.to_thread(hang.entered.wait, PATIENCE)
        dbg.stop()
        assert dbg.status == "paused"
        assert MID_STEP in repr(await task)
        if kind == "async":
            await asyncio.wait_for(cancelled.wait(), PATIENCE)
        assert ((await dbg.astep()).status, dbg.state["n"]) == ("done", 1)
        hang.released.set()

    asyncio.run(main())


def test_a_sweep_returns_the_branches_that_it_had_begun(rt):
    hang = Hang()
    dbg = Debugger(line(rt, slow=lambda s: hang.node(s) if s["n"] == 2 else {}), {"n": 0})
    table = on_a_thread(lambda: dbg.sweep({name: {"n": n} for n, name in enumerate("abc", 1)}))
    hang.stop(dbg)
    assert (dbg.branch, list(dbg.branches)) == ("main", ["main", "a", "b"])
    dbg.goto("b")
    assert (dbg.step().status, dbg.state["n"]) == ("done", 3)
    hang.finish()
    assert table.result(PATIENCE)["status"].to_dict() == {"a": "done", "b": "paused"}
    assert list(dbg.branches) == ["main", "a", "b"]


def test_inside_a_subgraph_its_finished_steps_are_kept(rt):
    hang, ran = Hang(), []
    child = line(rt, first=logs("first", ran), slow=hang.node)
    dbg = Debugger(line(rt, child=child), {"n": 0})
    dbg.step_into()
    on_a_thread(dbg.run)
    hang.stop(dbg)
    assert (dbg.at, dbg.next, dbg._view().breadcrumb) == (1, ("slow",), ("child",))
    dbg.step()
    dbg.step_out()
    hang.finish()
    assert (dbg.status, dbg.state["n"], ran) == ("done", 1, ["first"])


def routed(rt, hang, saver=None):
    def router(state):
        if state["n"] == 7:
            hang.hangs()
        return "a"

    builder = rt.StateGraph(chain(rt).state_schema).add_node("a", logs("a"))
    return builder.add_conditional_edges(START, router, ["a"]).compile(checkpointer=saver)


@pytest.mark.parametrize("move", ["edit", "send"])
def test_a_router_that_an_edit_or_an_input_asks_is_stopped(rt, move):
    hang = Hang()
    dbg = Debugger(routed(rt, hang), {"n": 0})
    result = on_a_thread(lambda: dbg.edit("n", 7) if move == "edit" else dbg.send({"n": 7}))
    assert hang.entered.wait(PATIENCE)
    assert dbg.status == "running"
    dbg.stop()
    dbg._session.backend.release()  # A run that is held keeps LangGraph's idle threads.
    hang.finish()
    assert "Stopped before the move was complete." in repr(result.result(PATIENCE))
    assert (dbg.step().status, dbg.state["n"], dbg.branches) == ("done", 0, {"main": 1})


def test_a_condition_that_hangs_is_stopped(rt):
    hang = Hang()
    dbg = Debugger(maths(rt), {"n": 1})
    dbg._remote.start(lambda: dbg.run(until=lambda state: hang.hangs()))
    hang.stop(dbg)
    assert dbg.wait(PATIENCE).nodes == ("add",)
    assert dbg.step().nodes == ("double",)
    dbg._session.backend.release()  # A run that is held keeps LangGraph's idle threads.
    hang.finish()
    assert (dbg.at, dbg._view().notice) == (2, "")


def test_the_stream_that_a_late_node_may_be_printing_to_outlives_the_step(rt):
    seen = []
    Debugger(line(rt, a=lambda s: seen.append(weakref.ref(sys.stdout))), {"n": 0}).step()
    assert seen[0]().stream is sys.stdout


def test_a_stop_at_any_point_of_a_move_leaves_the_debugger_usable(own):
    graph = maths(own)

    def step_and_stop(dbg, at):
        """Return how many calls the debugger's own code made."""
        calls = 0

        def profile(frame, event, _):
            nonlocal calls
            if event == "call" and frame.f_globals["__name__"].startswith("lgkit.debugger"):
                calls += 1
                if calls == at:
                    dbg.stop()

        sys.setprofile(profile)
        try:
            dbg.step(2)
        finally:
            sys.setprofile(None)
        return calls

    def sweep():
        step_and_stop(Debugger(graph, {"n": 1}), None)
        for at in range(0, step_and_stop(Debugger(graph, {"n": 1}), None), 3):
            dbg = Debugger(graph, {"n": 1})
            step_and_stop(dbg, at)
            assert dbg._remote.start(dbg.run), at
            dbg.wait(PATIENCE)
            assert (dbg.state["log"], dbg.branches) == (["add", "double", "negate"], {"main": 3})

    # Not on the main thread, where the signal would be raised in the profiler.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(sweep).result()
