import pytest
from pydantic import BaseModel

from lgkit.debugger import Debugger
from tests.debugger.graphs import asks, line, logs, side_by_side


def test_a_question_can_be_answered_both_ways(rt):
    dbg = Debugger(line(rt, ask=asks(rt, "ok?")), {"n": 0})
    dbg.run()
    assert (dbg.status, [i.value for i in dbg.interrupts]) == ("interrupted", ["ok?"])
    assert "resume(value)" in repr(dbg.step())
    dbg.resume("yes")
    dbg.back()
    assert [i.value for i in dbg.interrupts] == ["ok?"]
    dbg.resume("no")
    assert (dbg.state["log"], len(dbg.branches)) == (["no"], 2)
    dbg.back()
    dbg.resume("maybe")
    assert dbg.state["log"] == ["maybe"]
    dbg.goto("main")
    assert dbg.state["log"] == ["yes"]


@pytest.mark.parametrize("answer", [None, False, {}, {"a": 1}])
def test_any_value_is_an_answer(rt, answer):
    dbg = Debugger(line(rt, ask=asks(rt, "ok?")), {"n": 0})
    dbg.run()
    dbg.resume(answer)
    assert dbg.state["log"] == [answer]


def test_a_branch_keeps_its_half_answered_step_while_others_are_made(rt):
    ran = []
    dbg = Debugger(side_by_side(rt, ask=asks(rt, "1?", "2?"), work=logs("work", ran)), {"n": 0})
    dbg.run()
    dbg.resume("a")
    dbg.fork(name="other")
    dbg.run()
    dbg.goto("main")
    assert ([i.value for i in dbg.interrupts], dbg.next) == (["2?"], ("ask",))
    dbg.resume("b")
    assert (dbg.state["log"], ran) == (["a", "b", "work"], ["work", "work"])


def test_several_questions_are_answered_by_id_also_behind_the_tip(rt):
    dbg = Debugger(side_by_side(rt, a=asks(rt, "a?"), b=asks(rt, "b?")), {"n": 0})
    dbg.run()
    with pytest.raises(ValueError, match=r"2 questions are pending.*a\?"):
        dbg.resume("which")
    with pytest.raises(ValueError, match="No pending question"):
        dbg.resume({"0" * 32: "x"})
    dbg.resume({dbg.interrupts[1].id: "B"})
    dbg.resume("A")
    assert dbg.state["log"] == ["A", "B"]
    dbg.back()
    dbg.resume({i.id: i.value for i in dbg.interrupts})
    assert dbg.state["log"] == ["a?", "b?"]


def test_a_fork_at_a_question_can_be_answered_at_once(rt):
    dbg = Debugger(line(rt, ask=lambda s: {"log": [s["n"], rt.interrupt("ok?")]}), {"n": 0})
    dbg.run()
    dbg.fork(update={"n": 5})
    dbg.resume("yes")
    assert dbg.state["log"] == [5, "yes"]


def test_an_answer_outlives_a_failure_after_it(rt):
    faults = [OSError("down")]

    def ask(state):
        answer = rt.interrupt("ok?")
        if faults:
            raise faults.pop()
        return {"log": [answer]}

    dbg = Debugger(line(rt, ask=ask), {"n": 0})
    dbg.run()
    assert dbg.resume("yes").status == "failed"
    dbg.step()
    assert dbg.state["log"] == ["yes"]


class Verdict(BaseModel):
    ok: bool


@pytest.mark.recent
def test_an_answer_of_the_wrong_shape_leaves_the_question_open(rt):
    graph = line(rt, ask=lambda s: {"log": [rt.interrupt("?", response_schema=Verdict).ok]})
    dbg = Debugger(graph, {"n": 0})
    dbg.run()
    with pytest.raises(ValueError, match="Verdict"):
        dbg.resume("nonsense")
    assert dbg.status == "interrupted"
    dbg.resume({"ok": True})
    assert dbg.state["log"] == [True]


def test_a_new_answer_does_not_repeat_the_work_before_the_question(own):
    ran = []
    inner = line(own, think=logs("think", ran), ask=asks(own, "ok?"))
    dbg = Debugger(side_by_side(own, inner=inner, work=logs("work", ran)), {"n": 0})
    dbg.run()
    dbg.resume("yes")
    dbg.back()
    dbg.resume("no")
    assert (dbg.state["log"], sorted(ran)) == (["think", "no", "work"], ["think", "work"])
    dbg.browse()
    assert list(dbg.history()["nodes"]) == [(), ("think",), ("ask",)]
