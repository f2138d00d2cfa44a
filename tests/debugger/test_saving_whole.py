"""What a debugger shows before `save`, it shows after `load`, with the graph or without.

`test_given.py` has the config and the context.
"""

import pytest

import lgkit
from lgkit.models import ScriptedChatModel
from tests.debugger.graphs import asks, line, maths


@pytest.fixture(params=["with its graph", "alone", "saved twice"])
def again(request, tmp_path):
    def saved_and_loaded(dbg, graph):
        dbg.save(path := tmp_path / "运行.lgkit")
        if request.param == "saved twice":
            lgkit.load(path).save(path)
        return lgkit.load(path, None if request.param == "alone" else graph)

    saved_and_loaded.runs = request.param != "alone"
    return saved_and_loaded


@pytest.mark.parametrize("asked_before", [False, True])
def test_the_question_of_a_plain_fork(rt, again, asked_before):
    dbg = lgkit.debug(graph := line(rt, ask=asks(rt, "ok?")), {"n": 0})
    if asked_before:
        dbg.run()
        dbg.resume("first")
    dbg.fork(0, name="试")
    dbg.step()
    loaded = again(dbg, graph)
    assert (loaded.branch, [each.value for each in loaded.interrupts]) == ("试", ["ok?"])
    if again.runs:
        loaded.resume("second")
        assert loaded.state["log"] == ["second"]


@pytest.mark.parametrize(("current", "end"), [("十", -20), ("百", -200)])
def test_the_branches_inside_a_subgraph_and_which_is_current(rt, again, current, end):
    graph = line(rt, inner=maths(rt))
    dbg = lgkit.debug(graph, {"n": 1})
    dbg.step_into()
    dbg.step()
    dbg.fork(1, {"n": 10}, name="十")
    dbg.fork(1, {"n": 100}, name="百")
    dbg.goto(current)
    loaded = again(dbg, graph)
    if not again.runs:
        loaded.step_into()
    assert loaded.branches == dbg.branches
    if again.runs:
        assert (loaded.branch, loaded.state) == (current, dbg.state)
        loaded.step_out()
        assert loaded.state["n"] == end


def test_the_calls_inside_a_subgraph(rt, again):
    model = ScriptedChatModel("你好")
    inner = line(rt, chat=lambda s: {"log": [model.invoke("hi").content]})
    dbg = lgkit.debug(graph := line(rt, inner=inner), {"n": 0})
    dbg.run()
    loaded = again(dbg, graph)
    assert [reply.content for reply in loaded.calls().output] == ["你好"]
    loaded.browse()
    loaded.goto("main")
    assert [reply.content for reply in loaded.calls().output] == ["你好"]


@pytest.mark.parametrize("nested", [False, True])
def test_the_error_of_a_failed_step_in_the_status(rt, again, nested):
    graph = line(rt, share=lambda s: 1 / 0)
    graph = line(rt, inner=graph) if nested else graph
    dbg = lgkit.debug(graph, {"n": 0})
    dbg.run()
    assert "ZeroDivisionError: division by zero" in repr(dbg)
    assert repr(again(dbg, graph)) == repr(dbg)
