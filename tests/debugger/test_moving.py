from typing import Annotated, TypedDict

import pytest

from lgkit.debugger import Debugger
from tests.debugger.graphs import END, THREAD, Sum, chain, line, logs, maths, rows, spinner


def test_step_runs_one_superstep(rt):
    ran = []
    dbg = Debugger(maths(rt, ran), {"n": 1})
    assert (dbg.at, dbg.next, dbg.status, ran) == (0, ("add",), "paused", [])
    assert dbg.step().nodes == ("add",)
    assert (dbg.at, dbg.next, dbg.state) == (1, ("double",), {"n": 2, "log": ["add"]})
    assert dbg.step(5).nodes == ("double", "negate")
    assert (dbg.at, dbg.status, dbg.state["n"]) == (3, "done", -4)
    move = dbg.step()
    assert (move.nodes, len(move.diff), dbg.at) == ((), 0, 3)
    assert "Nothing is left to run" in repr(move)


def test_a_move_shows_one_line_and_the_diff(rt):
    move = Debugger(line(rt, 加一=lambda s: {"log": ["<b>$1"]}), {"n": 1}).step()
    assert repr(move).splitlines() == [
        "Done at #1 on main · ran: 加一",
        "path    change  before  after    node",
        'log[0]  added           "<b>$1"  加一',
    ]
    assert "&lt;b&gt;$1" in move._repr_html_()
    assert "<b>" not in move._repr_html_()


def test_rewinding_and_stepping_forward_calls_nothing(rt):
    ran = []
    dbg = Debugger(maths(rt, ran), {"n": 1})
    dbg.run()
    dbg.back(2)
    assert (dbg.at, dbg.state["n"], dbg.status) == (1, 2, "paused")
    dbg.back(9)
    assert dbg.run().nodes == ("add", "double", "negate")
    assert (dbg.at, dbg.branches, ran) == (3, {"main": 3}, ["add", "double", "negate"])


def test_the_state_and_tables_shown_are_copies(rt):
    dbg = Debugger(line(rt, a=lambda s: {"profile": {"tags": [1]}}, b=logs("b")), {"n": 1})
    dbg.step()
    dbg.state["log"].append("scribble")
    dbg.diff().loc[0, "after"]["tags"].append(2)
    assert dbg.diff().loc[0, "after"] == {"tags": [1]}
    dbg.run()
    assert dbg.state == {"n": 1, "log": ["b"], "profile": {"tags": [1]}}


def test_a_builder_and_a_context_are_taken_and_the_graph_is_left_alone(rt):
    def node(state, runtime, config):
        return {"log": [runtime.context["user"], config["configurable"]["tone"]]}

    config = {"configurable": {"tone": "dry"}}
    dbg = Debugger(chain(rt, a=node), {"n": 0}, config, context={"user": "Li"})
    dbg.run()
    assert dbg.state["log"] == ["Li", "dry"]
    graph = maths(rt)
    Debugger(graph, {"n": 0}).run()
    assert graph.checkpointer is None


@pytest.mark.recent
def test_the_cursor_is_a_config_for_the_graph(rt):
    graph = maths(rt, saver=rt.InMemorySaver())
    dbg = Debugger(graph, {"n": 1})
    dbg.run()
    dbg.goto(1)
    assert graph.get_state(dbg.config).values == dbg.state
    dbg.goto(graph.update_state(dbg.config, {"n": 50}))
    dbg.run()
    assert (dbg.state["n"], dbg.branches) == (-100, {"main": 3, "fork-1": 6})
    assert Debugger(graph, {"n": 1}).branches == {"main": 0}


def test_run_until(rt):
    dbg = Debugger(maths(rt), {"n": 1})
    dbg.run(until="negate")
    assert dbg.next == ("negate",)
    dbg.goto(0)
    dbg.run(until=lambda s: s["n"] == 2)
    assert dbg.at == 1


def test_breakpoints(rt):
    dbg = Debugger(maths(rt), {"n": 1})
    dbg.break_on("double")
    dbg.break_on(when=lambda s: s["n"] > 3)
    stops = [(dbg.run().status, dbg.at) for _ in range(3)]
    assert stops == [("paused", 1), ("paused", 2), ("done", 3)]
    assert [str(point) for point in dbg.breakpoints] == [
        "before double",
        "when the condition is true",
    ]
    dbg.clear_breakpoints()
    dbg.goto(0)
    assert (dbg.run().status, dbg.breakpoints) == ("done", [])


def test_a_condition_stops_when_it_becomes_true_and_not_while_it_stays_so(rt):
    dbg = Debugger(spinner(rt), {"n": 0})
    dbg.break_on(when=lambda s: s["n"] % 6 >= 2)
    dbg.break_on(when=lambda s: s["profile"]["city"] == "not written yet")
    assert [dbg.run() and dbg.at for _ in range(2)] == [2, 8]


def test_a_broken_condition_raises_and_keeps_the_step(rt):
    dbg = Debugger(maths(rt), {"n": 1})
    with pytest.raises(KeyError, match="typo"):
        dbg.run(until=lambda s: s["typo"])
    assert (dbg.at, dbg.status) == (1, "paused")


def test_a_breakpoint_on_a_path(rt):
    graph = line(
        rt,
        a=lambda s: {"profile": {"age": 1}},
        b=lambda s: {"profile": {"age": 1, "city": "Oslo"}},
        c=logs("c"),
    )
    dbg = Debugger(graph, {"n": 0})
    dbg.break_on(changed="profile.city")
    assert "after a step changed profile.city" in repr(dbg.run())
    assert dbg.at == 2


def test_the_graphs_own_breakpoints_stop_a_run(rt):
    graph = chain(rt, a=logs("a"), b=logs("b")).compile(interrupt_before=["b"])
    dbg = Debugger(graph, {"n": 0})
    assert [(dbg.run().status, dbg.at) for _ in range(2)] == [("paused", 1), ("done", 2)]


def test_an_endless_loop_pauses_and_is_named(rt):
    dbg = Debugger(spinner(rt), {"n": 0}, {"recursion_limit": 1000})
    assert "spin → spin" in repr(dbg.run())
    assert (dbg.status, dbg.state["n"]) == ("paused", 100)
    assert ("loop", 100, "spin") in rows(dbg.findings(), "kind", "checkpoint", "node")


def test_a_run_pauses_where_invoke_would_hit_the_recursion_limit(rt):
    dbg = Debugger(spinner(rt), {"n": 0}, {"recursion_limit": 5})
    assert "recursion_limit of 5" in repr(dbg.run())
    assert (dbg.status, dbg.state["n"]) == ("paused", 5)
    assert (dbg.step().status, dbg.state["n"]) == ("paused", 6)


def test_remaining_steps_count_down_as_under_invoke(rt):
    state = TypedDict("state", {**Sum.__annotations__, "left": rt.RemainingSteps})
    builder = chain(rt, state, spin=lambda s: {"log": [s["left"]]})
    graph = builder.add_conditional_edges("spin", lambda s: END if s["left"] <= 2 else "spin")
    dbg = Debugger(graph, {"n": 0}, {"recursion_limit": 7})
    dbg.run()
    assert dbg.state["log"] == graph.compile().invoke({"n": 0}, {"recursion_limit": 7})["log"]


def test_send_starts_the_next_turn(rt):
    dbg = Debugger(maths(rt), {"n": 1})
    dbg.run()
    dbg.send({"n": 5})
    assert (dbg.at, dbg.next, rows(dbg.diff(), "path", "node")) == (4, ("add",), [("n", "input")])
    dbg.run()
    dbg.goto(3)
    dbg.send({"n": 7})
    dbg.run()
    assert (dbg.branches, dbg.state["n"]) == ({"main": 7, "fork-1": 11}, -16)
    dbg.goto("main")
    dbg.goto(0)
    dbg.run()
    assert dbg.at == 7


def test_an_input_for_a_stored_thread_is_its_next_turn(rt):
    graph = maths(rt, saver=rt.InMemorySaver())
    graph.invoke({"n": 1}, THREAD)
    dbg = Debugger(graph, {"n": 9}, THREAD)
    assert (dbg.at, dbg.next, len(dbg.state["log"])) == (4, ("add",), 3)


def test_a_state_that_is_a_single_value(rt):
    dbg = Debugger(chain(rt, Annotated[list, list.__add__], a=lambda s: ["a"]), ["in"])
    assert rows(dbg.step().diff, "path", "after", "node") == [("[1]", "a", "a")]
    dbg.edit("[0]", "changed")
    assert dbg.state == ["changed", "a"]
    dbg = Debugger(chain(rt, dict, a=lambda s: {"x": s["x"] + 1}), {"x": 1})
    dbg.edit("x", 5)
    dbg.run()
    assert dbg.state == {"x": 6}
