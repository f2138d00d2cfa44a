"""Answer, fork and stop inside subgraphs: those that wait, and those that have already run."""

import asyncio
from dataclasses import dataclass
from importlib import import_module
from itertools import product
from threading import Event
from typing import TypedDict

import pytest
from langchain_core.runnables import RunnableLambda

from lgkit.debugger import Debugger
from lgkit.models import ScriptedChatModel
from tests.debugger.conftest import runtime
from tests.debugger.graphs import (
    END,
    PATIENCE,
    THREAD,
    asks,
    cell,
    chain,
    line,
    logs,
    maths,
    rows,
    side_by_side,
)

NESTS = list(product(["lgkit", "langgraph"], repeat=2))


@pytest.fixture(params=NESTS, ids="-".join)
def nest(request):
    """The runtime of the outermost graph, and that of the graph that it calls."""
    return tuple(map(runtime, request.param))


@pytest.fixture(params=["at once", "after load"])
def again(request, tmp_path):
    """Return the debugger as it is, or as it is after being saved and loaded."""

    def saved_and_loaded(dbg, graph):
        dbg.save(tmp_path / "run.lgkit")
        return Debugger.load(tmp_path / "run.lgkit", graph)

    return saved_and_loaded if request.param == "after load" else lambda dbg, graph: dbg


def calling(inner, key="log"):
    return lambda state: {key: inner.invoke({"n": state["n"]})[key]}


def questions(dbg):
    return [each.value for each in dbg.interrupts]


def ran_through(graph, input=None):
    dbg = Debugger(graph, input or {"n": 1})
    dbg.run()
    return dbg


# A subgraph that waits


def test_the_first_answer_counts_and_entering_runs_nothing(nest, again):
    (out, inn), ran = nest, []
    inner = line(inn, first=logs("first", ran), ask=asks(inn, "ok?"), last=logs("last"))
    graph = line(out, call=lambda s: ran.append("call") or inner.invoke(s))
    dbg = again(ran_through(graph), graph)
    dbg.step_into()
    assert (dbg.status, questions(dbg), ran) == ("interrupted", ["ok?"], ["call", "first"])
    dbg.resume(True)
    assert (dbg.state["log"], dbg.next) == (["first", True], ("last",))
    dbg.step_out()
    assert (dbg.status, dbg.state["log"]) == ("done", ["first", True, "last"])


def test_several_questions_two_levels_deep(nest, again):
    out, inn = nest
    deep = line(out, ask=asks(out, "one?", "two?"))
    graph = line(out, middle=line(inn, deep=deep, last=logs("last")))
    dbg = again(ran_through(graph), graph)
    dbg.step_into()
    dbg.step_into()
    dbg.resume(1)
    dbg = again(dbg, graph)
    assert (dbg._view().breadcrumb, questions(dbg)) == (("middle", "deep"), ["two?"])
    dbg.resume(2)
    dbg.step_out()
    assert (dbg._view().breadcrumb, dbg.next) == (("middle",), ("last",))
    dbg.step_out()
    assert dbg.state["log"] == [1, 2, "last"]


def test_one_of_two_waiting_subgraphs_is_answered(nest, again):
    out, inn = nest
    graph = side_by_side(out, **{n: calling(line(inn, ask=asks(inn, n))) for n in "ab"})
    dbg = again(ran_through(graph), graph)
    dbg.step_into("b")
    assert questions(dbg) == ["b"]
    dbg.resume("B")
    dbg.step_out()
    assert questions(dbg) == ["a"]
    dbg.step_into()
    dbg.resume("A")
    dbg.step_out()
    assert (dbg.status, dbg.state["log"]) == ("done", ["A", "B"])


def test_parallel_askers_inside(nest):
    out, inn = nest
    dbg = ran_through(line(out, inner=side_by_side(inn, a=asks(inn, "a"), b=asks(inn, "b"))))
    dbg.step_into()
    dbg.resume({dbg.interrupts[1].id: "B"})
    assert questions(dbg) == ["a"]
    dbg.resume("A")
    dbg.step_out()
    assert dbg.state["log"] == ["A", "B"]


def test_the_call_that_waits_is_entered_and_not_an_earlier_one(nest):
    out, inn = nest
    inner = line(inn, ask=lambda s: {"log": [s["n"] and inn.interrupt("ok?")]})
    dbg = ran_through(
        line(out, a=lambda s: {"log": [inner.invoke({"n": n})["log"] for n in (0, 1)]})
    )
    dbg.step_into()
    dbg.resume("yes")
    dbg.step_out()
    assert dbg.state["log"] == [[0], ["yes"]]


def test_a_question_after_a_failure_and_a_failure_after_an_answer(nest, again):
    (out, inn), down = nest, [True]
    inner = line(inn, ask=lambda s: {"n": 1 // (not down) * 6 // inn.interrupt("by?")})
    graph = line(out, inner=inner)
    dbg = ran_through(graph)
    dbg.step_into()
    assert (dbg.status, type(dbg.error)) == ("failed", ZeroDivisionError)
    dbg = again(dbg, graph)
    down.clear()
    assert dbg.step().status == "interrupted"
    assert dbg.resume(0).status == "failed"
    dbg = again(dbg, graph)
    dbg.resume(2)
    dbg.step_out()
    assert (dbg.status, dbg.state["n"]) == ("done", 3)


@pytest.mark.parametrize("where", ["inside", "outside"])
def test_a_question_that_was_left_for_another_branch_is_answered(nest, again, where):
    out, inn = nest
    graph = line(out, inner=line(inn, ask=lambda s: {"log": [(s["n"], inn.interrupt(s["n"]))[0]]}))
    dbg = ran_through(graph)
    dbg.step_into()
    dbg.edit("n", 7)
    dbg.step()
    dbg.goto("main")
    dbg = again(dbg, graph)
    if where == "outside":
        dbg.step_out()
    assert questions(dbg) == [1]
    dbg.resume(True)
    dbg.step_out()
    assert (dbg.status, dbg.state["log"]) == ("done", [1])


@pytest.mark.parametrize("then", ["use", "reopen"])
@pytest.mark.parametrize("last", [False, True])
def test_a_question_that_was_answered_inside_is_not_shown_outside(nest, then, last):
    out, inn = nest
    rest = {} if last else {"z": logs("z")}
    graph = line(out, out.InMemorySaver(), inner=line(inn, ask=asks(inn, "ok?"), **rest))
    dbg = Debugger(graph, {"n": 1}, THREAD)
    dbg.run()
    dbg.step_into()
    dbg.resume("yes")
    dbg.use(graph)
    dbg = dbg if then == "use" else Debugger(graph, config=THREAD)
    assert (dbg.status, questions(dbg)) == ("paused", [])
    dbg.run()
    assert dbg.state["log"] == ["yes", *rest]


# A subgraph that has run


def test_an_edit_is_carried_up_on_a_new_branch(nest, again):
    (out, inn), ran = nest, []
    graph = line(out, inner=maths(inn, ran), last=lambda s: {"n": s["n"] + 1})
    dbg = again(ran_through(graph), graph)
    dbg.goto(1)
    dbg.browse()
    assert "'fork-1', a new branch of the outermost" in repr(dbg.edit("n", 50, at=1, name="fifty"))
    dbg = again(dbg, graph)
    dbg.step()
    assert rows(dbg.compare("main", "fifty"), "path", "fifty")[-1] == ("n", 100)
    dbg.step_out()
    assert (dbg.branch, dbg.state["n"], dbg.next) == ("fork-1", -100, ("last",))
    assert ran == ["add", "double", "negate", "double", "negate"]
    dbg = again(dbg, graph)
    for root, branches, end in ("fork-1", ["main", "fifty"], -100), (1, ["main"], -4):
        dbg.goto(root)
        dbg.browse()
        dbg.run()
        assert (list(dbg.branches), dbg.branch, dbg.state["n"]) == (branches, branches[-1], end)
        dbg.step_out()


def test_a_plain_fork_runs_the_rest_again(nest, again):
    (out, inn), ran = nest, []
    graph = line(out, inner=maths(inn, ran))
    dbg = ran_through(graph)
    dbg.back()
    dbg.step_into()
    dbg.step(2)
    dbg.fork()
    dbg = again(dbg, graph)
    dbg.step_out()
    assert (dbg.branches, dbg.state["n"], ran[3:]) == ({"main": 1, "fork-1": 2}, -4, ["negate"])


def test_an_edit_that_fails_leaves_nothing_behind(nest, again):
    out, inn = nest
    graph = line(out, inner=maths(inn))
    dbg = ran_through(graph)
    dbg.browse()
    with pytest.raises(TypeError):
        dbg.fork(1, {"log": 5})
    dbg = again(dbg, graph)
    assert dbg.branches == {"main": 3}
    dbg.step_out()
    assert dbg.branches == {"main": 1}


def test_another_answer(nest, again):
    (out, inn), ran = nest, []
    graph = line(out, inner=line(inn, a=logs("a", ran), ask=asks(inn, "ok?"), z=logs("z")))
    dbg = ran_through(graph)
    dbg.resume("yes")
    dbg = again(dbg, graph)
    dbg.browse()
    dbg.step()
    dbg.resume("no")
    dbg.step_out()
    assert (dbg.state["log"], ran) == (["a", "no", "z"], ["a"])
    dbg.goto("main")
    assert dbg.state["log"] == ["a", "yes", "z"]


def test_a_replaced_node_runs_and_those_before_it_do_not(nest, again):
    (out, inn), ran = nest, []
    graph = line(out, inner=maths(inn, ran))
    dbg = again(ran_through(graph), graph)
    dbg.browse()
    dbg.replace("double", lambda s: {"n": s["n"] * 3})
    dbg.step(2)
    dbg.step_out()
    assert (dbg.state["n"], ran[3:], dbg.branch) == (-6, ["negate"], "fork-1")


def test_a_node_that_was_redefined_before_looking_in(nest):
    (out, inn), ran, code = nest, [], cell("def mend(s): return {'n': 1}")
    dbg = ran_through(line(out, inner=line(inn, a=logs("a", ran), mend=code["mend"])))
    cell("def mend(s): return {'n': 2}", code)
    dbg.browse()
    dbg.run()
    dbg.step_out()
    assert (dbg.state["n"], ran) == (2, ["a"])


@pytest.mark.recent
def test_two_levels_deep_beside_siblings(nest, again):
    (out, inn), ran = nest, []
    aside = calling(line(inn, aside=logs("aside", ran)))
    middle = side_by_side(inn, deep=calling(maths(out), "n"), near=logs("near", ran))
    graph = side_by_side(out, aside=aside, far=logs("far", ran), middle=middle)
    dbg = again(ran_through(graph), graph)
    dbg.browse("middle")
    dbg.step()
    dbg.browse()
    dbg.edit("n", 50, at=2)
    dbg = again(dbg, graph)
    dbg.step_out()
    assert (dbg.state["n"], dbg.branches) == (-50, {"main": 1, "fork-1": 2})
    dbg.step_out()
    assert (dbg.state, len(ran)) == ({"n": -50, "log": ["aside", "far", "near"]}, 3)
    dbg.browse("aside")
    assert dbg.run().nodes == ("aside",)


@pytest.mark.parametrize("call", [0, 1, 2])
def test_one_of_a_nodes_calls(nest, again, call):
    (out, inn), ran = nest, []
    inner = line(inn, add=lambda s: ran.append(s["n"]) or {"n": s["n"] + 1})
    graph = line(out, thrice=lambda s: inner.invoke(inner.invoke(inner.invoke(s))))
    dbg = again(ran_through(graph), graph)
    dbg.browse(f"thrice[{call}]")
    dbg.edit("n", 50)
    dbg.step_out()
    assert (dbg.state["n"], ran[3:]) == (53 - call, [50, 51, 52][: 3 - call])


def test_one_of_the_tasks_that_were_sent(nest):
    (out, inn), ran = nest, []
    inner = line(inn, say=lambda s: ran.append(s["n"]) or {"log": [s["n"]]})
    builder = chain(out, fan=lambda s: None).add_node("work", calling(inner))
    builder.add_conditional_edges("fan", lambda s: [out.Send("work", {"n": n}) for n in range(3)])
    dbg = ran_through(builder)
    dbg.browse("work[1]")
    dbg.edit("n", 50)
    dbg.step_out()
    assert (dbg.state["log"], ran[3:]) == ([0, 50, 2], [50])


def laps(rt, inner, saver=None):
    """Call `inner` three times, and log what it has in its own log each time."""

    def lap(state):
        return {"n": state["n"] + 1, "log": [inner.invoke({"n": state["n"]})["log"]]}

    builder = chain(rt, lap=lap).add_conditional_edges(
        "lap", lambda s: "lap" if s["n"] < 3 else END
    )
    return builder.compile(checkpointer=saver)


@pytest.mark.parametrize(
    ("remembers", "expected"), [(None, [[0], [50], [2]]), (True, [[0], [0, 50], [0, 50, 2]])]
)
def test_the_second_lap_of_a_loop(nest, again, remembers, expected):
    out, inn = nest
    graph = laps(out, line(inn, remembers, say=lambda s: {"log": [s["n"]]}))
    dbg = again(ran_through(graph, {"n": 0}), graph)
    dbg.goto(2)
    dbg.browse()
    dbg.edit("n", 50)
    dbg.step_out()
    dbg.run()
    assert dbg.state["log"] == expected
    dbg.fork(2)
    dbg.run()
    assert dbg.state["log"][2] == ([0, 1, 2] if remembers else [2])


@pytest.mark.parametrize("lap", [0, 1, 2])
def test_a_graph_further_down_remembers_only_what_came_before_the_fork(nest, lap):
    out, inn = nest
    middle = laps(inn, line(out, True, say=lambda s: {"log": [s["n"]]}))
    dbg = ran_through(line(out, middle=middle), {"n": 0})
    dbg.browse()
    dbg.fork(lap)
    dbg.step_out()
    assert (dbg.branch, dbg.state["log"]) == ("fork-1", [[0], [0, 1], [0, 1, 2]])


def test_the_callers_earlier_answer_is_kept_and_its_later_one_is_not(nest):
    out, inn = nest
    inner = maths(inn)

    def careful(state):
        start = out.interrupt("from?")
        n = inner.invoke({"n": start})["n"]
        return {"log": [start, n, out.interrupt(f"is {n} right?")]}

    dbg = ran_through(line(out, careful=careful))
    dbg.resume(1)
    dbg.resume("yes")
    dbg.browse()
    dbg.edit("n", 50, at=2)
    dbg.step_out()
    if out.name == "langgraph":  # Its record does not say which answers came before the call.
        assert questions(dbg) == ["from?"]
        dbg.resume(1)
    assert questions(dbg) == ["is -50 right?"]
    dbg.resume("no")
    assert dbg.state["log"] == [1, -50, "no"]


def test_with_a_context_and_async_nodes(nest):
    out, inn = nest

    @dataclass
    class Rates:
        times: int

    class Count(TypedDict):
        n: int

    async def scale(state):
        context = import_module(f"{inn.name}.runtime").get_runtime().context
        return {"n": state["n"] * context.times}

    inner = chain(inn, Count, a=scale, b=scale).compile()

    async def outer(state):
        return await inner.ainvoke(state)

    async def main():
        dbg = Debugger(chain(out, Count, outer=outer), {"n": 1}, context=Rates(3))
        await dbg.arun()
        dbg.browse()
        dbg.edit("n", 50, at=1)
        await dbg.arun()
        dbg.step_out()
        return dbg.state

    assert asyncio.run(main()) == {"n": 150}


def test_a_reopened_thread_goes_on_from_the_fork_inside(nest):
    out, inn = nest
    graph = line(out, out.InMemorySaver(), inner=maths(inn))
    dbg = Debugger(graph, {"n": 1}, THREAD)
    dbg.run()
    dbg.browse()
    dbg.edit("n", 50, at=1, name="fifty")
    dbg = Debugger(graph, config=THREAD)
    assert (dbg.branch, dbg.status) == ("fork-1", "paused")
    dbg.step_into()
    assert (dbg.branch, dbg.branches) == ("fifty", {"main": 3, "fifty": 4})
    dbg.step_out()
    assert dbg.state["n"] == graph.get_state(THREAD).values["n"] == -100


def test_without_its_graph_a_file_opens_outside_and_can_be_entered(nest, tmp_path):
    out, inn = nest
    dbg = Debugger(line(out, inner=maths(inn)), {"n": 1})
    dbg.step_into()
    dbg.edit("n", 50, name="fifty")
    dbg.save(tmp_path / "run.lgkit")
    dbg = Debugger.load(tmp_path / "run.lgkit")
    dbg.step_into()
    assert (dbg.branch, dbg.state["n"]) == ("fifty", 50)
    assert (dbg.step_out().status, dbg.next) == ("paused", ("inner",))


def test_a_graph_that_the_node_builds(nest, tmp_path):
    out, inn = nest
    graph = line(out, build=lambda s: maths(inn).invoke(s))
    dbg = ran_through(graph)
    dbg.browse()
    dbg.fork(1)
    dbg.step_out()
    assert (dbg.branch, dbg.state["n"]) == ("fork-1", -4)
    dbg.save(tmp_path / "run.lgkit")
    dbg = Debugger.load(tmp_path / "run.lgkit", line(out, build=lambda s: maths(inn).invoke(s)))
    dbg.browse()
    with pytest.raises(RuntimeError, match="only known once that node runs"):
        dbg.fork(1)


def test_calls_and_prints_inside_outlive_a_fork(nest, again):
    out, inn = nest
    model = ScriptedChatModel("Hello.")
    inner = line(inn, chat=lambda s: print(model.invoke("hi").content), z=lambda s: print(s["n"]))
    graph = line(out, inner=inner)
    dbg = again(ran_through(graph), graph)
    dbg.browse()
    dbg.edit("n", 50, at=1)
    dbg.step_out()
    dbg = again(dbg, graph)
    assert rows(dbg.calls(), "checkpoint", "node") == [(1, "inner")]
    dbg.browse()
    assert rows(dbg.calls(), "checkpoint", "node") == [(1, "chat")]
    printed = [[each.text for each in dbg._view(at).output()] for at in range(5)]
    assert printed == [[], ["Hello.\n"], ["1\n"], [], ["50\n"]]


# Stopping on the way out


@pytest.mark.parametrize("replayed", [False, True])
def test_a_breakpoint_holds_during_step_out(nest, replayed):
    out, inn = nest
    dbg = Debugger(line(out, inner=maths(inn)), {"n": 1})
    if replayed:
        dbg.run()
        dbg.back()
    dbg.step_into()
    dbg.break_on("negate")
    assert "Breakpoint before negate" in repr(dbg.step_out())
    assert (dbg._view().breadcrumb, dbg.next) == (("inner",), ("negate",))
    dbg.step_out()
    assert (dbg._view().breadcrumb, dbg.status, dbg.state["n"]) == ((), "done", -4)


def test_pause_holds_during_step_out(nest):
    out, inn = nest
    inner = line(inn, a=lambda s: dbg.pause(), b=logs("b"))
    dbg = Debugger(line(out, inner=inner), {"n": 1})
    dbg.step_into()
    dbg.step_out()
    assert (dbg._view().breadcrumb, dbg.status, dbg.next) == (("inner",), "paused", ("b",))
    dbg.step_out()
    assert dbg.state["log"] == ["b"]


def test_a_subgraphs_own_breakpoint_holds_during_step_out(nest):
    out, inn = nest
    inner = chain(inn, a=logs("a"), b=logs("b")).compile(interrupt_before=["b"])
    dbg = Debugger(line(out, inner=inner), {"n": 1})
    dbg.step_into()
    assert "breakpoint" in repr(dbg.step_out())
    dbg.step()
    assert (dbg.status, dbg.state["log"]) == ("done", ["a", "b"])


def test_steps_go_on_in_a_saved_graph_that_the_node_builds(nest, tmp_path):
    out, inn = nest
    graph = line(out, build=lambda s: maths(inn).invoke(s))
    dbg = Debugger(graph, {"n": 1})
    dbg.step_into()
    dbg.step()
    dbg.save(tmp_path / "run.lgkit")
    dbg = Debugger.load(tmp_path / "run.lgkit", graph)
    assert (dbg.step().status, dbg.state["n"]) == ("paused", 4)
    dbg.edit("n", 5)
    assert (dbg.step_out().status, dbg.state["n"]) == ("done", -5)


def test_an_error_is_gone_once_the_node_gets_as_far_as_a_question(nest, again):
    (out, inn), divisors = nest, iter([0, 1, 1])
    graph = line(out, inner=line(inn, ask=lambda s: 1 / next(divisors) and asks(inn, "ok?")(s)))
    dbg = ran_through(graph)
    dbg.step()
    dbg = again(dbg, graph)
    assert (dbg.status, questions(dbg)) == ("interrupted", ["ok?"])
    assert dbg.step_into().status == "interrupted"


def test_a_question_is_gone_once_its_subgraph_pauses_at_a_breakpoint(nest, again):
    out, inn = nest
    inner = chain(inn, ask=asks(inn, "ok?"), last=logs("last")).compile(interrupt_before=["last"])
    graph = line(out, inner=inner)
    dbg = ran_through(graph)
    dbg.resume("yes")
    dbg = again(dbg, graph)
    assert (dbg.status, questions(dbg)) == ("paused", [])
    assert (dbg.step().status, dbg.state["log"]) == ("done", ["yes", "last"])


@pytest.mark.parametrize("hidden", [False, True], ids=["as a node", "built by a node"])
def test_a_subgraph_that_only_ainvoke_can_run(nest, hidden):
    out, inn = nest

    async def fetch(state):
        return {"log": ["fetched"]}

    def inner():
        return line(inn, ask=asks(inn, "ok?"), fetch=fetch)

    def build(state):
        return inner().invoke(state)

    async def build_async(state):
        return await inner().ainvoke(state)

    dbg = ran_through(line(out, inner=RunnableLambda(build, build_async) if hidden else inner()))
    assert (dbg.resume("yes").status, dbg.state["log"]) == ("done", ["yes", "fetched"])


def test_sent_calls_are_numbered_as_sent_whichever_starts_first(nest):
    (out, inn), second_is_done = nest, Event()
    inner = line(inn, say=logs("said"))

    def work(state):
        assert state["n"] or second_is_done.wait(PATIENCE)
        inner.invoke(state)
        second_is_done.set()

    builder = chain(out, fan=lambda s: None).add_node(work)
    builder.add_conditional_edges("fan", lambda s: [out.Send("work", {"n": n}) for n in range(2)])
    dbg = ran_through(builder)
    dbg.browse("work[1]")
    assert dbg.state["n"] == 1


def test_each_of_the_graphs_that_one_node_calls_is_forked_with_its_own_code(nest, again):
    out, inn = nest

    def helper(name):
        return chain(inn, say=lambda s: {"log": [f"{name} {s['n']}"]}).compile(name=name)

    helpers = {name: helper(name) for name in ("甲", "乙")}
    graph = line(out, ask=lambda s: {"log": [h.invoke(s)["log"][0] for h in helpers.values()]})
    dbg = again(ran_through(graph), graph)
    dbg.browse("ask[0]")
    dbg.edit("n", 5)
    assert dbg._session.level.shape.graph.name == "甲"
    dbg.step_out()
    assert dbg.state["log"] == ["甲 5", "乙 1"]


def test_a_second_question_is_gone_once_its_subgraph_has_ended(nest, again):
    out, inn = nest
    graph = line(out, inner=line(inn, ask=asks(inn, "one?", "two?")), last=asks(out, "three?"))
    dbg = ran_through(graph)
    dbg.step_into()
    dbg.resume(1)
    dbg.resume(2)
    dbg = again(dbg, graph)
    assert dbg.step_out().status == "paused"
    assert (dbg.run().status, questions(dbg)) == ("interrupted", ["three?"])


def test_an_async_subgraph_without_history_makes_no_sibling_run_twice(nest):
    (out, inn), ran = nest, []

    async def fetch(state):
        return {"log": ["fetched"]}

    inner = chain(inn, fetch=fetch).compile(checkpointer=False)
    dbg = ran_through(
        side_by_side(out, inner=inner, ask=lambda s: ran.append(1) or out.interrupt(1))
    )
    assert (dbg.status, ran) == ("interrupted", [1])


def test_a_subgraph_that_remembers_and_handed_over_takes_the_next_turns_input(nest):
    (out, inn), ran = nest, []
    leave = inn.Command(graph=inn.Command.PARENT, update={"n": 1})
    inner = chain(inn, first=logs("first", ran), leave=lambda s: leave).compile(checkpointer=True)
    dbg = ran_through(line(out, before=logs("before"), inner=inner))
    dbg.send({"n": 2})
    assert (dbg.run().status, ran) == ("done", ["first", "first"])
