"""`apply`, `plan` and `Run.step`, fed by hand. These show what each takes and gives."""

import operator
from typing import NamedTuple

import pytest

from lgkit._engine.drivers.threads import drive
from lgkit._engine.run import Run
from lgkit._engine.settings import Options
from lgkit._engine.superstep import apply, plan
from lgkit._engine.writes import Dispatch
from lgkit.checkpoint._records import Agenda
from lgkit.errors import InvalidUpdateError
from lgkit.graph import START, StateGraph
from lgkit.types import Overwrite, interrupt
from tests.engine.graphs import THREAD, State, line, past, side_by_side

REDUCERS = {"log": operator.add, "n": None}


class Done(NamedTuple):
    """All that `apply` and `plan` read of a finished task."""

    name: str
    writes: list = ()
    routes: tuple = ()
    gotos: tuple = ()
    was_sent: bool = False
    follows_edges: bool = True


def test_apply_returns_the_written_keys_and_changes_nothing():
    values = {"log": ["old"], "n": 1}
    results = [Done("a", [("log", ["a"])]), Done("b", [("log", ["b"])])]
    assert apply(REDUCERS, values, results) == {"log": ["old", "a", "b"]}
    assert values == {"log": ["old"], "n": 1}


def test_a_key_with_no_reducer_takes_one_write():
    assert apply(REDUCERS, {"n": 1}, [Done("a", [("n", 2)])]) == {"n": 2}
    with pytest.raises(InvalidUpdateError, match=r"'n'.*'a'.*'b'"):
        apply(REDUCERS, {"n": 1}, [Done("a", [("n", 2)]), Done("b", [("n", 3)])])


def test_an_overwrite_wins_over_the_writes_before_and_after_it():
    writes = [["a"], Overwrite(["b"]), ["c"]]
    results = [Done(name, [("log", write)]) for name, write in zip("abc", writes, strict=True)]
    assert apply(REDUCERS, {"log": ["old"]}, results) == {"log": ["b"]}


def program(*edges, deferred=""):
    builder = StateGraph(State)
    for name in "abcd":
        builder.add_node(name, lambda state: None, defer=name in deferred)
    for source, target in [(START, "a"), *edges]:
        builder.add_edge(source, target)
    return builder.compile()._program


def test_plan_follows_edges_routes_and_gotos():
    send = Dispatch("d", {"n": 1}, None)
    done = Done("a", routes=("b", send), gotos=("c",))
    after = plan(program(("a", "d")), Agenda(nodes=("a",)), [done])
    assert (after.nodes, after.sends, after.ran) == (("b", "c", "d"), (send,), ("a",))


def test_a_join_waits_for_all_its_sources():
    joined = program(("a", "b"), (["a", "b"], "c"))
    first = plan(joined, Agenda(nodes=("a",)), [Done("a")])
    second = plan(joined, first, [Done("b")])
    third = plan(joined, second, [Done("c")])
    assert (first.nodes, first.joins) == (("b",), ((("a", "b"), "c", ("a",)),))
    assert (second.nodes, third.nodes, third.joins) == (("c",), (), ())


def test_a_deferred_node_waits_until_nothing_else_is_due():
    waiting = program(("a", "b"), ("a", "d"), deferred="d")
    first = plan(waiting, Agenda(nodes=("a",)), [Done("a")])
    assert (first.nodes, first.deferred) == (("b",), ("d",))
    assert plan(waiting, first, [Done("b")]).nodes == ("d",)


def started(graph, input):
    """Return a run that stands before its first node."""
    run = Run(graph, THREAD, Options())
    drive(run.start(input))
    if run.at.agenda.nodes == (START,):
        drive(run.step())  # START is the task that writes the input.
    return run


def logs(word):
    return lambda state: {"log": [word]}


def test_a_step_stores_one_checkpoint_and_takes_a_new_position():
    graph = line(logs("a"), logs("b"))
    run = started(graph, {"log": []})
    before = run.at
    assert drive(run.step()) is True
    assert (run.at.step, run.at.values, run.at.agenda.nodes) == (1, {"log": ["a"]}, ("b",))
    assert (before.step, before.values, before.agenda.nodes) == (0, {"log": []}, ("a",))
    assert past(graph, "log") == [[], ["a"]]


def test_the_tasks_of_a_step_see_the_same_state():
    def count(state):
        return {"log": [len(state["log"])]}

    run = started(side_by_side(count, count), {"log": ["old"]})
    drive(run.step())
    assert run.at.values == {"log": ["old", 1, 1]}


def test_a_step_that_fails_stays_where_it_was_and_keeps_the_finished_work():
    calls = []

    def a(state):
        calls.append("a")
        return {"log": ["a"]}

    def b(state):
        calls.append("b")
        return {"log": [1 // (calls.count("b") - 1)]}

    graph = side_by_side(a, b)
    run = started(graph, {"log": []})
    before = run.at
    with pytest.raises(ZeroDivisionError):
        drive(run.step())
    assert run.at is before
    again = started(graph, None)
    assert drive(again.step()) is True
    assert (again.at.values, sorted(calls)) == ({"log": ["a", 1]}, ["a", "b", "b"])


def test_a_step_that_asks_returns_false():
    run = started(line(lambda state: interrupt("Go on?")), {"log": []})
    assert drive(run.step()) is False
    assert ([asked.value for asked in run.interrupts], run.at.step) == (["Go on?"], 0)


def test_a_step_that_cannot_be_stored_does_not_move_the_run(monkeypatch):
    graph = line(logs("a"))
    run = started(graph, {"log": []})

    def refuse(*commit):
        raise OSError("The disk is full.")

    monkeypatch.setattr(graph.checkpointer, "_commit", refuse)
    with pytest.raises(OSError, match="disk is full"):
        drive(run.step())
    assert (run.at.step, run.at.values) == (0, {"log": []})
