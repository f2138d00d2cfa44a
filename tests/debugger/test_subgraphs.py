import pytest

from lgkit.debugger import Debugger
from tests.debugger.graphs import asks, cell, chain, line, logs, maths, rows, side_by_side


def test_step_into_a_called_subgraph(rt):
    ran = []
    inner = maths(rt, ran)
    dbg = Debugger(line(rt, outer=lambda s: ran.append("outer") or inner.invoke(s)), {"n": 1})
    assert dbg._view().can_step_into
    dbg.step_into()
    assert (dbg.at, dbg.next, dbg._view().breadcrumb) == (0, ("add",), ("outer",))
    assert "double" in dbg._view().diagram().nodes
    assert rows(dbg.step().diff, "path", "node") == [("log[0]", "add"), ("n", "add")]
    assert (dbg.state["n"], dbg.status, ran) == (2, "paused", ["outer", "add"])
    dbg.back()
    assert dbg.step_out().nodes == ("outer",)
    assert (dbg.status, dbg.state["n"], ran) == ("done", -4, ["outer", "add", "double", "negate"])


def test_a_run_inside_ends_with_the_child_and_heeds_its_breakpoints(rt):
    dbg = Debugger(line(rt, inner=maths(rt), last=logs("last")), {"n": 1})
    dbg.step_into()
    dbg.break_on("negate")
    assert [(dbg.run().status, dbg.at) for _ in range(2)] == [("paused", 2), ("done", 3)]
    assert "step_out()" in repr(dbg.step())
    dbg.step_out()
    assert (dbg.at, dbg.next, dbg.breakpoints) == (1, ("last",), [])


def test_nested_subgraphs(rt):
    middle = line(rt, before=logs("before"), deep=maths(rt), after=lambda s: {"n": s["n"] * 10})
    dbg = Debugger(line(rt, middle=middle), {"n": 1})
    dbg.step_into()
    dbg.step()
    dbg.step_into()
    dbg.step()
    assert (dbg._view().breadcrumb, dbg.state["n"]) == (("middle", "deep"), 2)
    dbg.step_out()
    assert (dbg._view().breadcrumb, dbg.at, dbg.next) == (("middle",), 2, ("after",))
    dbg.step_out()
    assert (dbg.status, dbg.state["n"]) == ("done", -40)


def test_one_of_two_parallel_subgraphs_is_held(rt):
    ran = []

    def calling(name):
        inner = line(rt, one=logs(f"{name}1", ran), two=logs(f"{name}2", ran))
        return lambda s: {"log": inner.invoke({})["log"]}

    dbg = Debugger(side_by_side(rt, a=calling("a"), b=calling("b")), {"n": 1})
    dbg.step_into("b")
    dbg.step()
    assert (dbg.state["log"], "b2" in ran) == (["b1"], False)
    dbg.step_out()
    assert (dbg.state["log"], len(ran)) == (["a1", "a2", "b1", "b2"], 4)


def test_an_async_subgraph(rt):
    async def add(state):
        return {"n": state["n"] + 1}

    inner = line(rt, one=add, two=add)

    async def outer(state):
        return await inner.ainvoke(state)

    dbg = Debugger(line(rt, outer=outer), {"n": 0})
    dbg.step_into()
    dbg.step()
    assert (dbg.state["n"], dbg.next) == (1, ("two",))
    dbg.step_out()
    assert (dbg.state["n"], dbg.status) == (2, "done")


def test_fix_a_node_inside_and_carry_on(rt):
    ran, code = [], cell("def bad(s):\n print('trying')\n return 1 / 0")
    inner = line(rt, first=logs("first", ran), bad=code["bad"], last=logs("last"))
    dbg = Debugger(line(rt, inner=inner), {"n": 0})
    dbg.step_into()
    dbg.run()
    assert (dbg.status, type(dbg.error), dbg.next) == ("failed", ZeroDivisionError, ("bad",))
    (shown,) = dbg._view().output()
    assert (shown.node, shown.text, "ZeroDivision" in shown.traceback) == ("bad", "trying\n", True)
    cell("def bad(s): return {'n': 7}", code)
    dbg.step()
    assert (dbg.at, dbg.next) == (2, ("last",))
    dbg.step_out()
    assert (dbg.state, ran) == ({"n": 7, "log": ["first", "last"]}, ["first"])


def test_step_into_a_subgraph_that_has_failed_lands_on_the_failing_node(rt):
    dbg = Debugger(line(rt, inner=line(rt, a=logs("a"), bad=lambda s: 1 / 0)), {"n": 0})
    dbg.run()
    dbg.step_into()
    assert (dbg.at, dbg.next) == (1, ("bad",))
    dbg.replace("bad", logs("fixed"))
    dbg.step_out()
    assert dbg.state["log"] == ["a", "fixed"]


@pytest.mark.parametrize("caller", ["passes it on", "raises another", "goes on"])
def test_a_failed_subgraph_that_is_entered_by_its_call_has_its_own_error(rt, caller):
    inner = line(rt, bad=lambda s: print("looking") or {}["coffee"])

    def outer(state):
        try:
            return inner.invoke(state)
        except KeyError as error:
            if caller == "goes on":
                return {}
            if caller == "passes it on":
                raise
            raise RuntimeError("No drink") from error

    dbg = Debugger(line(rt, outer=outer), {"n": 0})
    dbg.run()
    assert "KeyError: 'coffee'" in repr(dbg.browse(call=dbg.trace().index[0]))
    assert dbg.status == "failed"
    assert repr(dbg.error) == ("None" if caller == "goes on" else "KeyError('coffee')")
    assert [output.text for output in dbg._view().output()] == ["looking\n"]


def test_a_question_inside(rt):
    dbg = Debugger(line(rt, inner=line(rt, ask=asks(rt, "ok?"), last=logs("last"))), {"n": 0})
    dbg.step_into()
    assert (dbg.step().status, dbg.interrupts[0].value) == ("interrupted", "ok?")
    dbg.resume("yes")
    assert (dbg.state["log"], dbg.next) == (["yes"], ("last",))
    dbg.back()
    dbg.resume("no")
    dbg.step_out()
    assert dbg.state["log"] == ["no", "last"]


def test_fork_inside(rt):
    dbg = Debugger(line(rt, inner=maths(rt)), {"n": 1})
    dbg.step_into()
    dbg.run()
    dbg.fork(1, {"n": 10}, name="ten")
    dbg.run()
    assert rows(dbg.compare("main", "ten"), "main", "ten") == [(-4, -20)]
    dbg.goto("main")
    dbg.step_out()
    assert (dbg.state["n"], dbg.status) == (-4, "done")


def test_a_child_that_leaves_for_its_parent_ends_the_visit(rt):
    inner = line(rt, leave=lambda s: rt.Command(graph=rt.Command.PARENT, goto="other"))
    dbg = Debugger(chain(rt, inner=inner).add_node("other", logs("other")), {"n": 0})
    dbg.step_into()
    dbg.run()
    assert (dbg._view().breadcrumb, dbg.at, dbg.next) == ((), 1, ("other",))


def test_behind_the_tip_step_into_shows_the_record(rt):
    ran = []
    dbg = Debugger(line(rt, inner=maths(rt, ran)), {"n": 1})
    dbg.run()
    dbg.back()
    dbg.step_into()
    dbg.step()
    assert dbg.state["n"] == 2
    dbg.step_out()
    assert (dbg.at, len(ran)) == (1, 3)


def test_without_a_subgraph_step_into_is_a_step(rt):
    dbg = Debugger(maths(rt), {"n": 1})
    assert "plain step" in repr(dbg.step_into())
    assert dbg.at == 1


def test_a_subgraph_that_remembers_follows_the_branch(rt):
    inner = chain(rt, count=lambda s: {"log": ["call"], "n": len(s["log"])})
    inner = inner.compile(checkpointer=True)
    call = lambda s: {"n": inner.invoke({})["n"]}  # noqa: E731
    dbg = Debugger(line(rt, a=call), {"n": 0})
    dbg.run()
    dbg.send({})
    dbg.run()
    dbg.fork(2)
    dbg.step_into()
    dbg.step_out()
    assert dbg.state["n"] == 1


def test_recorded_steps_can_be_browsed_on_both_runtimes(rt):
    deep = line(rt, speak=lambda s: print("deep") or {"n": 5})
    inner = line(rt, first=logs("first"), deep=lambda s: {"n": deep.invoke(s)["n"]})
    dbg = Debugger(line(rt, inner=inner), {"n": 1})
    dbg.run()
    dbg.browse()
    assert list(dbg.history()["nodes"]) == [(), ("first",), ("deep",)]
    dbg.run()
    dbg.browse("deep")
    assert rows(dbg.step().diff, "path", "after", "node") == [("n", 5, "speak")]
    assert [(o.node, o.text) for o in dbg._view().output()] == [("speak", "deep\n")]
    dbg.step_out()
    dbg.step_out()
    assert (dbg._view().breadcrumb, dbg.at) == ((), 1)
