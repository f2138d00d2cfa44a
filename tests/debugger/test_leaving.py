"""A dropped debugger leaves no thread behind, and a held run does not keep Python from exiting."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.debugger.graphs import PATIENCE

PROGRAM = """
import asyncio, gc, sys, threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import lgkit
from tests.debugger.conftest import runtime
from tests.debugger.graphs import PATIENCE, line, logs, maths, side_by_side

rt, ran = runtime(sys.argv[1]), []
child = maths(rt, ran)

def on_a_pool(state):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(copy_context().run, child.invoke, state).result()

async def awaiting(state):
    return await child.ainvoke(state)

GRAPHS = {
    "alone": line(rt, child=child),
    "parallel": side_by_side(rt, child=child, quick=logs("quick")),
    "on a pool": line(rt, child=on_a_pool),
    "async": side_by_side(rt, child=awaiting, quick=logs("quick")),
}

def held():
    '''Return a debugger between two steps of each kind of subgraph, and one of a root graph.'''
    debuggers = [lgkit.debug(graph, {"n": 1}) for graph in GRAPHS.values()]
    for dbg in debuggers:
        dbg.step_into("child")
    debuggers.append(lgkit.debug(child, {"n": 1}))
    for dbg in debuggers:
        assert dbg.step().nodes == ("add",)
    return debuggers
"""


def output_of(rt, source):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM + source, rt.name],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=4 * PATIENCE,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def test_a_held_run_lets_python_exit_and_runs_no_further(rt):
    source = """
import atexit
atexit.register(lambda: print(set(ran)))
kept = held()
"""
    assert output_of(rt, source) == "{'add'}"


def test_a_dropped_debugger_leaves_no_thread(rt):
    source = """
held()
gc.collect()
# One background loop serves the whole process, and its pool with it.
left = [t for t in threading.enumerate()[1:] if not t.name.startswith(("lgkit-loop", "asyncio"))]
for thread in left:
    thread.join(PATIENCE)
print([thread.name for thread in left if thread.is_alive()], set(ran))
"""
    assert output_of(rt, source) == "[] {'add'}"


@pytest.mark.parametrize("end", ["stopped", "left running"])
def test_a_lone_node_that_hangs_after_a_click_lets_python_exit(rt, end):
    source = f"""
entered = threading.Event()
dbg = lgkit.debug(line(rt, hang=lambda s: entered.set() or threading.Event().wait()), {{"n": 1}})
dbg._remote.start(dbg.step)
assert entered.wait(PATIENCE)
{"dbg.stop()" if end == "stopped" else ""}
print(dbg.status)
"""
    assert output_of(rt, source) == ("paused" if end == "stopped" else "running")


def test_a_thread_that_outlives_the_main_one_can_go_on_stepping(own):
    source = """
dbg = lgkit.debug(GRAPHS["alone"], {"n": 1})
dbg.step_into()
dbg.step()

def go_on():
    threading.main_thread().join()
    print(dbg.step().nodes, dbg.step_out().status, ran)

if sys.version_info < (3, 12):  # Later versions start no threads by then.
    threading.Thread(target=go_on).start()
else:
    print(dbg.step().nodes, dbg.step_out().status, ran)
"""
    assert output_of(own, source) == "('double',) done ['add', 'double', 'negate']"
