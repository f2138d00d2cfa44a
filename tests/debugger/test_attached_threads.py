"""A what-if on a thread that the debugger did not start warns, and can be undone."""

import re

import pytest

from lgkit.debugger import Debugger
from tests.debugger.graphs import THREAD, asks, line, logs

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def application(rt):
    """Return a graph whose thread has had one whole turn: #0, first, ask, last."""
    graph = line(
        rt, rt.InMemorySaver(), first=logs("first"), ask=asks(rt, "ok?"), last=lambda s: {"n": 1}
    )
    graph.invoke({"n": 0}, THREAD)
    graph.invoke(rt.Command(resume="real"), THREAD)
    return graph


def follow_the_advice(warning, graph):
    (call,) = re.findall(r"(?:for config in \[.*\]: )?graph\.update_state\(.*'__copy__'\)", warning)
    exec(call, {"graph": graph})


WHAT_IFS = {
    "edit": lambda dbg: dbg.edit("log", ["what if"], at=1),
    "edit at the head": lambda dbg: dbg.edit("log", ["what if"]),
    "fork that runs": lambda dbg: (dbg.fork(0), dbg.step()),
    "second answer": lambda dbg: (dbg.goto(1), dbg.resume("what if")),
    "sweep": lambda dbg: dbg.sweep({"a": {"n": 5}, "b": {"n": 6}}, at=0),
    "send behind the tip": lambda dbg: (dbg.goto(1), dbg.send({"log": ["what if"]})),
}


@pytest.mark.parametrize("what_if", WHAT_IFS)
def test_the_first_what_if_warns_and_its_advice_puts_the_head_back(rt, what_if):
    graph = application(rt)
    real = graph.get_state(THREAD).values
    dbg = Debugger(graph, config=THREAD)
    due = dbg._view().fork_warning
    with pytest.warns(UserWarning, match=r"lgkit\.load") as caught:
        WHAT_IFS[what_if](dbg)
    assert [(str(each.message), each.filename) for each in caught] == [(due, __file__)]
    assert graph.get_state(THREAD).values != real
    assert dbg._view().fork_warning == ""
    dbg.edit("n", 9, at=0)
    follow_the_advice(due, graph)
    assert (graph.get_state(THREAD).values, graph.get_state(THREAD).next) == (real, ())
    graph.invoke({}, THREAD)
    assert graph.invoke(rt.Command(resume="2"), THREAD)["log"] == ["first", "real", "first", "2"]


def test_a_replay_with_new_code_warns(rt):
    graph = line(rt, saver := rt.InMemorySaver(), a=logs("a"))
    graph.invoke({"n": 0}, THREAD)
    dbg = Debugger(graph, config=THREAD)
    dbg.send({})
    dbg.run()
    dbg.back()
    dbg.use(line(rt, saver, a=lambda s: {"n": 7}))
    with pytest.warns(UserWarning, match="head back at #3"):
        dbg.run()


def test_a_waiting_question_is_asked_again_after_the_head_is_put_back(rt):
    graph = application(rt)
    graph.invoke({}, THREAD)
    dbg = Debugger(graph, config=THREAD)
    with pytest.warns(UserWarning, match="starts over") as caught:
        dbg.edit("n", 9, at=0)
    follow_the_advice(str(caught[0].message), graph)
    assert graph.invoke(rt.Command(resume="2"), THREAD)["log"] == ["first", "real", "first", "2"]


def test_going_on_at_the_head_does_not_warn(rt):
    graph = application(rt)
    dbg = Debugger(graph, {}, THREAD)
    dbg.run()
    dbg.resume("2")
    graph.invoke(None, THREAD)
    dbg.run()
    dbg.fork(0)
    dbg.goto(0)
    assert "head back at #7" in dbg._view().fork_warning


def test_a_warning_that_is_an_error_stores_nothing(rt):
    graph = application(rt)
    before = graph.get_state(THREAD).config
    dbg = Debugger(graph, config=THREAD)
    for _ in range(2):
        with pytest.raises(UserWarning):
            dbg.edit("n", 9)
    assert (graph.get_state(THREAD).config, list(dbg.branches)) == (before, ["main"])


def test_a_copy_and_the_debuggers_own_thread_do_not_warn(rt, tmp_path):
    graph = application(rt)
    Debugger(graph, config=THREAD).save(tmp_path / "run.lgkit")
    own = {"configurable": {"thread_id": "own"}}
    Debugger(graph, {"n": 0}, own).run()
    for dbg in (Debugger.load(tmp_path / "run.lgkit", graph), Debugger(graph, config=own)):
        assert dbg._view().fork_warning == ""
        dbg.edit("n", 9, at=0)


def test_a_click_gets_the_warning_as_a_notice(own):
    dbg = Debugger(application(own), config=THREAD)
    dbg._remote.start(lambda: dbg.edit("n", 9))
    dbg.wait()
    assert "lgkit.load" in dbg._view().notice
