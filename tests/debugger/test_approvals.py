"""`approve` and `reject`, and the panel's way to decide each call."""

import itertools
from typing import Any, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware

import lgkit
from lgkit.debugger import Debugger
from lgkit.debugger._view import Decision
from lgkit.models import ScriptedChatModel, call
from lgkit.prebuilt import create_react_agent

ASK = {"messages": [("user", "go")]}
ONE = call("refund", amount=80)
TWO = ONE + call("refund", amount=9)


@pytest.fixture
def paid():
    return []


@pytest.fixture(params=["batched", "per_call"])
def clerk(request, paid):
    def refund(amount: int, note: str = "") -> str:
        """Pay money back."""
        paid.append((amount, note) if note else amount)
        return f"paid {amount}"

    def make(calls=ONE, allowed=None):
        mode = {} if request.param == "batched" else {"interrupt_mode": request.param}
        rule = {"allowed_decisions": allowed} if allowed else True
        try:
            guard = HumanInTheLoopMiddleware({"refund": rule}, **mode)
        except TypeError:
            pytest.skip("This LangChain asks only in batches.")
        script = calls if callable(calls) else [calls, "{results}"]
        return create_agent(ScriptedChatModel(script), [refund], middleware=[guard])

    return make


@pytest.fixture
def boss(rt):
    def make(clerk, topics=("a",)):
        def delegate(topic: str) -> str:
            """Ask the clerk."""
            return clerk.invoke(ASK)["messages"][-1].content

        first, *others = (call("delegate", topic=topic) for topic in topics)
        model = ScriptedChatModel([sum(others, first), "{results}"])
        return (create_react_agent if rt.name == "lgkit" else create_agent)(model, [delegate])

    return make


def waiting(graph, input=ASK):
    dbg = Debugger(graph, input)
    assert dbg.run().status == "interrupted"
    return dbg


def reply(dbg):
    assert dbg.run().status == "done"
    return dbg.state["messages"][-1].content


def test_each_decision_at_an_old_question_is_a_branch(clerk, paid):
    dbg = waiting(clerk())
    asked = dbg.at
    dbg.approve()
    assert reply(dbg) == "paid 80"
    dbg.goto(asked)
    dbg.approve(amount=5)
    assert "paid 5" in reply(dbg)
    dbg.fork(asked, name="no")
    dbg.reject("Too much.")
    assert "Too much." in reply(dbg)
    assert (paid, len(dbg.branches)) == ([80, 5], 3)


def test_an_edit_may_give_an_argument_that_the_model_left_out(clerk, paid):
    dbg = waiting(clerk())
    dbg.approve(note="late")
    reply(dbg)
    assert paid == [(80, "late")]


def test_bad_decisions_name_the_good_ones_and_change_nothing(clerk, paid):
    dbg = waiting(clerk(allowed=["approve", "edit"]))
    before = dbg.branches, dbg.interrupts
    with pytest.raises(ValueError, match=r"no argument 'amont'.*'amount', 'note'"):
        dbg.approve(amont=5)
    with pytest.raises(ValueError, match="allows 'approve', 'edit'"):
        dbg.reject()
    with pytest.raises(ValueError, match="allows 'approve', 'edit'"):
        dbg._remote.decide([Decision("yes")])
    with pytest.raises(ValueError, match="one decision for each"):
        dbg._remote.decide([])
    assert ((dbg.branches, dbg.interrupts), paid) == (before, [])


def test_several_calls_are_decided_together_or_each_in_its_own_way(clerk, paid):
    dbg = waiting(clerk(TWO))
    asked, approvals = dbg.at, dbg._view().approvals
    assert [(a.tool, a.args["amount"]) for a in approvals] == [("refund", 80), ("refund", 9)]
    assert {a.question for a in approvals} == {asked.id for asked in dbg.interrupts}
    with pytest.raises(ValueError, match="2 are waiting"):
        dbg.approve(amount=1)
    dbg._remote.decide([Decision("reject", message="No."), Decision("edit", {"amount": 1})])
    reply(dbg)
    assert paid == [1]
    dbg.goto(asked)
    dbg.approve()
    reply(dbg)
    assert sorted(paid) == [1, 9, 80]


def test_the_calls_of_two_sub_agents_are_approved_from_a_file(boss, clerk, paid, tmp_path):
    graph = boss(clerk(), "ab")
    waiting(graph).save(tmp_path / "run.lgkit")
    assert len(lgkit.load(tmp_path / "run.lgkit")._view().approvals) == 2
    dbg = lgkit.load(tmp_path / "run.lgkit", graph)
    dbg.approve()
    reply(dbg)
    assert paid == [80, 80]


@pytest.mark.parametrize("inside", [False, True])
def test_a_sub_agents_call_is_edited(boss, clerk, paid, inside):
    dbg = waiting(boss(clerk()))
    if inside:
        dbg.step_into()
    dbg.approve(note="ok")
    if inside:
        dbg.step_out()
    reply(dbg)
    assert paid == [(80, "ok")]


def test_a_decision_never_goes_to_a_call_that_was_not_shown(boss, clerk, paid):
    amounts = itertools.count(1)
    dbg = waiting(
        boss(clerk(lambda chat: "Done." if chat.results else call("refund", amount=next(amounts))))
    )
    asked = dbg.at
    dbg.reject()
    dbg.fork(asked)
    assert "decision was not used" in repr(dbg.approve())
    assert (paid, dbg._view().approvals[0].args) == ([], {"amount": 2})


class Review(TypedDict, total=False):
    got: Any
    other: Any


def request(**flags):
    config = dict.fromkeys(["allow_accept", "allow_edit", "allow_ignore", "allow_respond"], True)
    action = {"action": "mail", "args": {"to": "a", "text": "hi"}}
    return {"action_request": action, "config": config | flags, "description": None}


def asking(rt, question, other=None):
    builder = rt.StateGraph(Review).add_node("ask", lambda state: {"got": rt.interrupt(question)})
    if other:
        builder.add_node("more", lambda state: {"other": rt.interrupt(other)})
        builder.add_edge("__start__", "more")
    return waiting(builder.add_edge("__start__", "ask").compile(), {"got": None})


@pytest.mark.parametrize("shaped", [lambda one: one, lambda one: [one]])
def test_a_human_interrupt_gets_a_human_response(rt, shaped):
    dbg, sent = asking(rt, shaped(request())), request()["action_request"]
    for decide, kind, args in [
        (dbg.approve, "accept", sent),
        (lambda: dbg.approve(to="b"), "edit", sent | {"args": {"to": "b", "text": "hi"}}),
        (dbg.reject, "ignore", None),
        (lambda: dbg.reject("Rude."), "response", "Rude."),
    ]:
        dbg.goto(0)
        decide()
        assert dbg.state["got"] == shaped({"type": kind, "args": args})


def test_a_reason_is_neither_dropped_nor_made_up(rt):
    with pytest.raises(ValueError, match="takes no reason"):
        asking(rt, request(allow_respond=False)).reject("Rude.")
    with pytest.raises(ValueError, match="Give a reason"):
        asking(rt, request(allow_ignore=False)).reject()


def test_other_questions_stay_pending(rt):
    dbg = asking(rt, request(), other="Why?")
    dbg.approve()
    assert [each.value for each in dbg.interrupts] == ["Why?"]
    with pytest.raises(RuntimeError, match=r"not about a tool call.*resume"):
        dbg.approve()
    dbg.resume("Because.")
    with pytest.raises(RuntimeError, match="No tool call waits"):
        dbg.reject()


@pytest.mark.parametrize("amount", ["lots", "5", 1.5, True, None, [5]])
def test_an_edit_of_the_wrong_type_changes_nothing(clerk, paid, amount):
    dbg = waiting(clerk())
    with pytest.raises(ValueError, match="'amount' of 'refund' takes integer"):
        dbg.approve(amount=amount)
    assert dbg.status == "interrupted"
    dbg.approve(amount=5.0, note="late")
    assert (dbg.run().status, paid) == ("done", [(5, "late")])


@pytest.mark.parametrize(
    ("decisions", "said"),
    [
        ([{"type": "aprove"}], "allows 'approve', 'edit'"),
        ([{"type": "approve"}] * 2, "one decision for each"),
        (["approve"], r"Call approve\(\)"),
        ({"type": "approve"}, r"Call approve\(\)"),
    ],
)
@pytest.mark.parametrize("clerk", ["batched"], indirect=True)
def test_a_slip_in_raw_decisions_changes_nothing(clerk, paid, decisions, said):
    dbg = waiting(clerk())
    with pytest.raises((TypeError, ValueError), match=said):
        dbg.resume({"decisions": decisions})
    assert (dbg.status, len(dbg.branches)) == ("interrupted", 1)
    dbg.resume({"decisions": [{"type": "approve"}]})
    assert (reply(dbg), paid) == ("paid 80", [80])


def test_an_approval_names_the_sub_agent_that_asks(clerk, boss):
    assert [each.agent for each in waiting(clerk())._remote.view().approvals] == [None]
    dbg = waiting(boss(clerk()))
    (name,) = dbg.trace().query("kind == 'agent'")["name"]
    assert [each.agent for each in dbg._remote.view().approvals] == [name]
