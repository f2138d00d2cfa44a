"""After any moves, a debugger that is saved and loaded shows the same, and runs on alike."""

import os
import random

import pytest
from langchain_core.tools import tool

from lgkit.debugger import Debugger
from tests.debugger.conftest import runtime
from tests.debugger.graphs import END, Sum, chain, line

SEEDS = int(os.environ.get("SEEDS", "3"))
NESTS = [
    ("langgraph", "lgkit", "langgraph"),
    ("lgkit",) * 3,
    ("langgraph",) * 3,
    ("lgkit", "langgraph", "lgkit"),
]


@tool
def weigh(n: int) -> int:
    """Weigh a number."""
    return n * 2


def build(runtimes, broken):
    """Return two laps over a subgraph that asks, fails and calls one that remembers."""
    outer, middle, deep = map(runtime, runtimes)

    def flaky(state):
        print("trying", state["n"])
        if broken:
            raise OSError("down")
        return {"log": [f"flaky{weigh.invoke({'n': state['n']})}"]}

    def ask(state):
        return {"log": [f"answer{6 // middle.interrupt(state['n'])}"]}

    memory = line(deep, True, note=lambda s: {"log": [s["n"]]}, say=lambda s: print(s["log"]))
    inner = line(
        middle,
        flaky=flaky,
        recall=lambda s: {"log": [memory.invoke({"n": s["n"]})["log"]]},
        ask=ask,
        count=lambda s: {"n": s["n"] + 1},
    )
    builder = chain(outer, Sum, fan=lambda s: None)
    builder.add_node("call", lambda s: inner.invoke({"n": s["n"]}))
    builder.add_node("aside", lambda s: {"profile": {"seen": s["n"]}})
    builder.add_node("check", lambda s: {"log": [outer.interrupt("go on?")]})
    builder.add_edge("fan", "call").add_edge("fan", "aside").add_edge(["call", "aside"], "check")
    builder.add_conditional_edges("check", lambda s: "fan" if s["n"] < 2 else END, ["fan", END])
    return builder.compile()


def any_move(rng, dbg):
    """Return the name and the arguments of a move that is possible at the cursor."""
    view = dbg._view()
    moves = [("step",), ("step", 2), ("run",), ("run",), ("back", rng.randint(1, 2)), ("fork",)]
    moves += [("goto", rng.randrange(len(view.entries))), ("goto", rng.choice([*view.branches]))]
    moves += [("edit", "n", rng.randint(0, 1)), ("name", rng.choice(["x", "main"])), ("break",)]
    moves += [("resume", rng.choice([0, 1, 2, 3]))] * 8 * (view.status == "interrupted")
    moves += [("step_into",)] * 8 * view.can_step_into
    moves += [("browse",)] * 8 * bool(view.recorded_children)
    moves += [("step_out",)] * 2 * bool(view.breadcrumb)
    return rng.choice(moves)


def make(dbg, name, *arguments):
    if name == "name":
        return dbg.fork(name=arguments[0])
    return getattr(dbg, name)(*arguments)


def shown(dbg, *, whole=True):
    """Return what a user can see. A held step runs on without the output of its first part."""
    view = dbg._view()
    seen = {
        "line": repr(dbg),
        "state": dbg.state,
        "branches": [(name, at, view.tip_status(name)) for name, at in dbg.branches.items()],
        "questions": [each.value for each in dbg.interrupts],
        "history": dbg.history().drop(columns="seconds").to_numpy().tolist(),
        "blame": dbg.blame().to_numpy().tolist(),
        "children": (view.can_step_into, view.recorded_children),
    }
    if whole:
        seen["seconds"] = list(dbg.history()["seconds"])
        seen["calls"] = dbg.calls().to_numpy().tolist()
        seen["findings"] = dbg.findings().to_numpy().tolist()
        seen["output"] = view.output()
    return seen


def run_to_the_end(dbg):
    for _ in range(60):
        if dbg.status == "interrupted":
            dbg.resume(1)
        elif dbg.status == "failed" and "Zero" in repr(dbg):
            dbg.fork()
        elif dbg._view().breadcrumb:
            dbg.step_out()
        elif dbg.run().status == "done":
            return dbg.state
    raise AssertionError(f"No end was reached: {dbg!r}")


@pytest.mark.parametrize("runtimes", NESTS, ids="-".join)
@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_moves_are_saved_whole(runtimes, seed, tmp_path):
    rng, broken, path = random.Random(seed), [], tmp_path / "run.lgkit"
    graph = build(runtimes, broken)
    dbg, twin = Debugger(graph, {"n": 0}), None
    for _ in range(rng.randint(10, 40)):
        move = any_move(rng, dbg)
        print("MOVE", move, "at", repr(dbg))
        if move == ("break",):
            broken[:] = [] if broken or rng.random() < 0.3 else [True]
            continue
        make(dbg, *move)
        if twin is not None:
            make(twin, *move)
            assert shown(twin, whole=False) == shown(dbg, whole=False)
        if rng.random() < 0.3:
            dbg.save(path)
            twin = Debugger.load(path, graph)
            assert shown(twin) == shown(dbg)
    broken.clear()
    dbg.save(path)
    assert run_to_the_end(Debugger.load(path, graph)) == run_to_the_end(dbg)
