"""Saved trees, and threads that were there before the debugger."""

import pytest

from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.debugger import Debugger
from tests.debugger.graphs import START, THREAD, Sum, asks, line, logs, maths, rows, side_by_side


def outline(dbg):
    return dbg.history().drop(columns=["seconds"]).to_dict("index")


def test_save_and_load_a_tree(rt, tmp_path):
    path = tmp_path / "运行.lgkit"
    dbg = Debugger(maths(rt), {"n": 1})
    dbg.run()
    dbg.fork(1, {"n": 10}, name="ten")
    dbg.fork(2, name="empty")
    dbg.fork(0, name="ten")
    dbg.goto(4)
    dbg.save(path)
    saved = path.read_bytes()
    browsed = Debugger.load(path)
    assert list(browsed.branches.items()) == [("main", 3), ("ten~1", 4), ("empty", 2), ("ten", 0)]
    assert (browsed.at, browsed.branch, browsed.state) == (4, "ten~1", dbg.state)
    assert outline(browsed) == outline(dbg)
    assert list(browsed._view().diagram().nodes) == list(dbg._view().diagram().nodes)
    with pytest.raises(RuntimeError, match="without its graph"):
        browsed.step()
    browsed.goto("main")
    browsed.goto(0)
    assert browsed.run().status == "done"
    ran = []
    again = Debugger.load(path, maths(rt, ran))
    again.run()
    assert (again.state["n"], ran) == (-20, ["double", "negate"])
    again.goto(0)
    again.run()
    assert (len(ran), path.read_bytes()) == (2, saved)
    again.save(path)
    assert Debugger.load(path).branches["ten~1"] == 6


def test_a_file_keeps_unfinished_steps_prints_and_sends(rt, tmp_path):
    def build(ran):
        builder = rt.StateGraph(Sum).add_node("ask", asks(rt, "1?", "2?"))
        builder.add_node("work", lambda arg: ran.append(arg) or print(arg) or {"log": [arg]})
        builder.add_conditional_edges(START, lambda s: ["ask", *(rt.Send("work", x) for x in "xy")])
        return builder

    dbg = Debugger(build([]), {"n": 1})
    dbg.run()
    dbg.resume("a")
    dbg.save(tmp_path / "f")
    browsed = Debugger.load(tmp_path / "f")
    assert (browsed.status, [i.value for i in browsed.interrupts]) == ("interrupted", ["2?"])
    assert sorted(o.text for o in browsed._view().output()) == ["x\n", "y\n"]
    ran = []
    again = Debugger.load(tmp_path / "f", build(ran))
    again.resume("b")
    assert (again.state["log"], ran) == (["a", "b", "x", "y"], [])
    again.save(tmp_path / "f")
    assert rows(Debugger.load(tmp_path / "f").diff(), "after", "node") == [
        ("a", "ask"),
        ("b", "ask"),
        ("x", "work"),
        ("y", "work"),
    ]


def test_a_file_keeps_a_failure_and_recorded_subgraphs(rt, tmp_path):
    dbg = Debugger(line(rt, inner=maths(rt), bad=lambda s: 1 / 0), {"n": 1})
    dbg.run()
    dbg.save(tmp_path / "f")
    browsed = Debugger.load(tmp_path / "f")
    assert (browsed.status, browsed.error) == ("failed", None)
    assert "1 / 0" in browsed._view().output()[0].traceback
    browsed.browse()
    browsed.step(2)
    assert (browsed.state["n"], "negate" in browsed._view().diagram().nodes) == (4, True)


def test_a_file_is_not_continued_by_the_other_runtime(own, real, tmp_path):
    for maker, other in ((own, real), (real, own)):
        Debugger(maths(maker), {"n": 1}).save(tmp_path / maker.name)
        with pytest.raises(TypeError, match="This history was made by"):
            Debugger.load(tmp_path / maker.name, maths(other))


def test_a_stored_thread_opens_after_a_restart_with_its_names(own, tmp_path):
    path = str(tmp_path / "threads.db")
    with SqliteSaver.from_conn_string(path) as saver:
        dbg = Debugger(maths(own, saver=saver), {"n": 1}, THREAD)
        dbg.run()
        dbg.fork(2, name="空")
        dbg.fork(1, {"n": 10}, name="ten")
        dbg.step()
        before = dbg.history().to_dict("index")
        maths(own, saver=saver).invoke({"n": 0}, {"configurable": {"thread_id": "other"}})
    with SqliteSaver.from_conn_string(path) as saver:
        dbg = Debugger(maths(own, saver=saver), None, THREAD)
        assert (dbg.branches, dbg.branch) == ({"main": 3, "空": 2, "ten": 5}, "ten")
        assert dbg.history().to_dict("index") == before
        dbg.run()
        assert dbg.state["n"] == -20
    with pytest.raises(ValueError, match="other"):
        Debugger.load(path)
    assert Debugger.load(path, thread_id="other").state["n"] == -2


def test_a_debugged_thread_opens_again_as_it_was(rt):
    graph = side_by_side(rt, rt.InMemorySaver(), a=logs("a"), ask=asks(rt, "ok?"))
    dbg = Debugger(graph, {"n": 1}, THREAD)
    dbg.run()
    dbg.resume("yes")
    dbg.back()
    dbg.resume("no")
    for _ in range(2):
        dbg.fork(1, {"n": 5}, name="five")
    dbg.fork(0, name="asking")
    dbg.step()
    again = Debugger(graph, None, THREAD)
    assert (again.branches, outline(again)) == (dbg.branches, outline(dbg))
    assert (again.branch, again.status, again.next) == ("asking", "interrupted", ("ask",))
    again.resume("at last")
    assert again.state["log"] == ["a", "at last"]


def test_a_thread_made_without_the_debugger_opens_with_its_branches(rt):
    graph = maths(rt, saver=rt.InMemorySaver())
    graph.invoke({"n": 1}, THREAD)
    _, second, first, *_ = [snapshot.config for snapshot in graph.get_state_history(THREAD)]
    graph.invoke(None, second)
    graph.invoke(None, graph.update_state(first, None, as_node="__copy__"))
    graph.invoke(None, graph.update_state(first, {"n": 10}))
    graph.invoke({"n": 0}, THREAD, interrupt_before=["double"])
    dbg = Debugger(graph, None, THREAD)
    assert dbg.branches == {"main": 3, "fork-1": 4, "fork-2": 6, "fork-3": 11}
    assert list(dbg.history()["parent"]) == [None, 0, 1, 2, 2, 1, 5, 1, 7, 8, 9, 10]
    assert (dbg.at, dbg.next) == (11, ("double",))
    assert list(dbg.blame("n")["node"])[:3] == ["input", "add", "edit"]
    assert Debugger(graph, None, second).at == 2
    dbg.run()
    assert graph.get_state(THREAD).values == dbg.state


def test_a_thread_that_failed_without_the_debugger_can_be_fixed(rt):
    saver, ran = rt.InMemorySaver(), []
    with pytest.raises(ZeroDivisionError):
        line(rt, saver, a=logs("a", ran), b=lambda s: 1 / 0).invoke({"n": 0}, THREAD)
    dbg = Debugger(line(rt, saver, a=logs("a", ran), b=logs("b")), None, THREAD)
    assert (dbg.status, dbg.next) == ("failed", ("b",))
    dbg.run()
    assert (dbg.state["log"], ran) == (["a", "b"], ["a"])
