"""Tools that act on the world: policies for them, and breakpoints before them."""

from importlib import import_module
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolCallId, tool

from lgkit.config import get_config
from lgkit.debugger import Debugger
from lgkit.models import ScriptedChatModel, call
from lgkit.types import Command, interrupt
from tests.debugger.graphs import THREAD, asks, line, side_by_side
from tests.debugger.teams import (
    ASK,
    REFUNDER,
    answer,
    finished,
    ids,
    refunds,
    team,
)


def nested(agent, refund):
    clerk = agent(REFUNDER, [refund])

    def delegate() -> str:
        """Ask the clerk."""
        return answer(clerk.invoke(ASK))

    return agent([call("delegate"), "{result}"], [delegate])


def again(dbg):
    dbg.fork(0)
    return dbg.run()


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("name", ["refund", "*"])
def test_ten_what_ifs_pay_once(agent, reopen, is_async, name):
    (refund, paid), tools = refunds(is_async), {name: "once"}
    graph = agent(REFUNDER, [refund])
    dbg = reopen(finished(graph, tools=tools), graph, tools=tools)
    table = dbg.sweep({str(n): None for n in range(10)}, at=0)
    assert ({answer(dict(row)) for _, row in table.iterrows()}, paid) == ({"Done: paid 80."}, [80])
    dbg.goto("9")
    asked, answered = dbg.state["messages"][1:3]
    assert (answered.tool_call_id, len(ids(dbg, reused=True))) == (asked.tool_calls[0]["id"], 1)


def test_a_policy_given_to_load_counts_the_calls_in_the_file(agent, tmp_path):
    refund, paid = refunds()
    graph = nested(agent, refund)
    finished(graph).save(tmp_path / "run.lgkit")
    dbg = Debugger.load(tmp_path / "run.lgkit", graph, tools={"refund": "once"})
    assert "delegate" in repr(again(dbg)) and (answer(dbg), paid) == ("Done: paid 80.", [80])


def test_without_a_policy_the_move_and_the_sweep_say_that_it_ran_again(agent, capsys):
    refund, paid = refunds()
    dbg = Debugger(agent(REFUNDER, [refund]), ASK)
    assert "again" not in repr(dbg.run())
    assert "Ran again as on another branch: refund." in repr(again(dbg))
    dbg.sweep({"a": None, "b": None}, at=0)
    assert ("refund (2 times)" in capsys.readouterr().out, len(paid)) == (True, 4)


def test_the_second_equal_call_gets_the_second_result_and_a_third_is_made(rt):
    throws = iter(range(9))
    dice = tool("dice", description="Throws.")(lambda: next(throws))
    graph = line(rt, a=lambda s: {"log": [dice.invoke({}) for _ in range(s["n"])]})
    dbg = finished(graph, {"n": 2}, tools={"dice": "once"})
    dbg.fork(0, {"n": 3})
    dbg.run()
    assert dbg.state["log"] == [0, 1, 2]


def test_a_command_and_an_artifact_are_given_again_whole(agent, reopen):
    acted = []

    @tool(response_format="content_and_artifact")
    def draw():
        """Draws."""
        return acted.append("draw") or "drawn", {"points": {(1, 2)}}

    @tool
    def note(id: Annotated[str, InjectedToolCallId]):
        """Notes."""
        acted.append("note")
        return Command(update={"messages": [ToolMessage("noted", tool_call_id=id)]})

    graph = agent([call("draw"), call("note"), "{result}"], [draw, note])
    dbg = reopen(finished(graph, tools={"*": "once"}), graph, tools={"*": "once"})
    assert (again(dbg).status, answer(dbg), acted) == ("done", "noted", ["draw", "note"])
    assert dbg.state["messages"][2].artifact == {"points": {(1, 2)}}


def test_a_result_that_the_file_could_not_keep_is_not_faked(rt, tmp_path):
    class Handle:
        pass

    open_it = tool("open_it", description="Opens.")(lambda: Handle())
    graph = line(rt, a=lambda s: {"log": [type(open_it.invoke({})).__name__]})
    finished(graph, {"n": 0}).save(tmp_path / "run.lgkit")
    dbg = Debugger.load(tmp_path / "run.lgkit", graph, tools={"open_it": "once"})
    assert again(dbg).status == "failed" and "could not keep" in str(dbg.error)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("awaits", [False, True])
def test_a_function_stands_in_for_a_plain_or_an_async_tool(agent, is_async, awaits):
    async def later(amount):
        return f"pretended {amount}"

    refund, paid = refunds(is_async)
    stub = later if awaits else lambda amount: f"pretended {amount}"
    dbg = finished(agent(REFUNDER, [refund]), tools={"refund": stub})
    assert (answer(dbg), paid) == ("Done: pretended 80.", [])
    assert ids(dbg, reused=True) == ids(dbg, name="refund")


def test_a_function_gets_an_injected_argument_only_if_it_asks_for_it(agent):
    @tool
    def refund(amount: int, id: Annotated[str, InjectedToolCallId]):
        """Pays."""

    graph = agent(REFUNDER, [refund])
    for stub, said in [(lambda amount: amount, "80"), (lambda amount, id: bool(id), "true")]:
        assert answer(finished(graph, tools={"refund": stub})) == f"Done: {said}."


def test_once_for_all_tools_still_lets_a_fork_inside_a_tools_agent_count(agent):
    graph, acted = team(agent)
    dbg = finished(graph, tools={"*": "once"})
    dbg.fork(call=ids(dbg, name="search", status="failed")[0], result="coffee costs 5")
    dbg.run()
    assert ("coffee costs 5" in answer(dbg), acted["search tea"]) == (True, 1)


def test_names_and_policies_are_checked_before_anything_runs(agent):
    refund, _ = refunds()
    for graph in (agent(REFUNDER, [refund]), nested(agent, refund)):
        with pytest.raises(ValueError, match=r"no tool 'refnud'\. Did you mean 'refund'"):
            Debugger(graph, ASK, tools={"refnud": "once"})
        with pytest.raises(ValueError, match="Did you mean 'refund'"):
            Debugger(graph, ASK).break_on(tool="Refund")
        with pytest.raises(ValueError, match=r"Call break_on\(tool='refund'\)"):
            Debugger(graph, ASK).break_on("refund")
    with pytest.raises(ValueError, match="no tool 'email'"):
        Debugger(agent(REFUNDER, [refund]), ASK, tools={"email": "once"})
    with pytest.warns(match="may make one as it runs"):
        Debugger(graph, ASK, tools={"email": "once"})
    with pytest.raises(ValueError, match='"once" or a function'):
        Debugger(graph, ASK, tools={"refund": "never"})


@pytest.mark.parametrize("is_async", [False, True])
def test_a_run_waits_before_the_tool_and_goes_on_from_there(agent, is_async):
    refund, paid = refunds(is_async)
    dbg = Debugger(agent(REFUNDER, [refund]) if is_async else nested(agent, refund), ASK)
    dbg.break_on(tool="refund")
    assert "Breakpoint before the tool refund(amount=80)" in repr(dbg.run())
    assert (dbg.status, paid) == ("paused", [])
    assert (dbg.run().status, paid, len(ids(dbg, name="refund"))) == ("done", [80], 1)
    dbg.goto(0)
    assert ("before the tool" in repr(dbg.run()), dbg.at) == (True, 1)


def test_each_of_two_parallel_calls_stops_the_run(agent):
    graph, acted = team(agent)
    dbg = Debugger(graph, ASK)
    dbg.break_on(tool="search")
    assert [dbg.run().status for _ in range(3)] == ["paused", "paused", "done"]
    assert set(acted.values()) == {1}


def test_a_fork_made_while_it_waits_never_calls_the_tool(agent):
    refund, paid = refunds()
    dbg = Debugger(agent(REFUNDER, [refund]), ASK)
    dbg.break_on(tool="refund")
    dbg.run()
    dbg.edit("messages[0].content", "refund 9", at=0)
    assert "amount=9" in repr(dbg.run())
    assert (dbg.run().status, paid) == ("done", [9])
    dbg.goto("main")
    assert (dbg.step(2).status, paid) == ("done", [9, 80])


def test_the_agent_that_waits_before_a_tool_can_be_entered(agent):
    refund, paid = refunds()
    dbg = Debugger(nested(agent, refund), ASK)
    dbg.break_on(tool="refund")
    dbg.run()
    dbg.browse(call=ids(dbg, kind="agent")[0])
    assert (dbg.next, paid) == (("tools",), [])
    dbg.step_out()
    assert (dbg.run().status, paid) == ("done", [80])


def test_once_compares_the_values_that_the_tool_gets(rt):
    refund, paid = refunds()
    pay, amounts = tool(refund), [5, "5", 5.0, 6]
    graph = line(rt, a=lambda s: {"log": [pay.invoke({"amount": amounts[s["n"]]})]})
    dbg = finished(graph, {"n": 0}, tools={"refund": "once"})
    dbg.sweep({str(n): {"n": n} for n in (1, 2, 3)}, at=0)
    assert paid == [5, 6]


def test_once_holds_when_the_task_fails_after_the_call_and_runs_again(rt, reopen):
    (refund, paid), divisors, tools = refunds(), iter([0, 0, 1]), {"refund": "once"}
    pay = tool(refund)

    def node(state):
        return {"log": [pay.invoke({"amount": 5}), pay.invoke({"amount": 5}), 1 / next(divisors)]}

    graph = line(rt, node=node)
    dbg = Debugger(graph, {"n": 0}, tools=tools)
    for status in ("failed", "failed", "done"):
        dbg = reopen(dbg, graph, tools=tools)
        assert (dbg.run().status, paid) == (status, [5, 5])


def test_once_for_all_tools_lets_a_tools_agent_see_the_branchs_context(agent):
    def who(config: RunnableConfig) -> str:
        """Names the user."""
        return config["configurable"]["user"]

    inner = agent(lambda chat: get_config()["configurable"]["user"], [who])

    def delegate() -> str:
        """Asks."""
        return answer(inner.invoke(ASK))

    graph = agent([call("delegate"), "{result}"], [delegate])
    dbg = finished(graph, config={"configurable": {"user": "安"}}, tools={"*": "once"})
    dbg.fork(0, config={"user": "白"})
    assert "again" not in repr(dbg.run()) and answer(dbg) == "白"


def test_another_answer_does_not_repeat_a_call_that_finished_beside_the_question(rt, reopen):
    refund, paid = refunds()
    pay = tool(refund)
    graph = side_by_side(rt, a=lambda s: {"log": [pay.invoke({"amount": 5})]}, b=asks(rt, "ok?"))
    dbg = Debugger(graph, {"n": 0})
    dbg.run()
    dbg.resume("yes")
    dbg = reopen(dbg, graph)
    dbg.goto(0)
    dbg.resume("no")
    assert (dbg.state["log"], paid, len(dbg.trace())) == (["paid 5", "no"], [5], 1)


def test_a_second_fork_does_not_drop_the_result_that_the_first_was_given(agent):
    refund, paid = refunds()
    dbg = finished(agent(REFUNDER, [refund]))
    dbg.fork(call=ids(dbg, kind="tool")[0], result="declined")
    with pytest.raises(ValueError, match="would call it"):
        dbg.sweep({"again": None})
    assert (dbg.run().status, answer(dbg), paid) == ("done", "Done: declined.", [80])


@pytest.mark.parametrize(
    "notice", [{}, pytest.param({"edit_notice": None}, marks=pytest.mark.recent)]
)
def test_once_knows_the_arguments_that_a_reviewer_gave_in_an_applications_thread(real, notice):
    refund, paid = refunds()
    guard = HumanInTheLoopMiddleware({"refund": True}, **notice)
    saver, model = real.InMemorySaver(), ScriptedChatModel(REFUNDER)
    app = create_agent(model, [refund], middleware=[guard], checkpointer=saver)
    app.invoke(ASK, THREAD)
    edit = {"type": "edit", "edited_action": {"name": "refund", "args": {"amount": 5}}}
    app.invoke(Command(resume={"decisions": [edit]}), THREAD)
    dbg = Debugger.load(saver, app, tools={"refund": "once"})
    for amount in (5, 80):
        dbg.goto(1)
        with pytest.raises(TypeError, match="approve"):
            dbg.resume(True)
        dbg.approve(amount=amount)
        dbg.run()
    assert paid == [5, 80]


def test_a_key_that_an_error_quotes_is_neither_shown_nor_saved(rt, tmp_path):
    key = "correct horse battery"

    @tool
    def fetch():
        """Fails."""
        raise PermissionError(f"{key} and {'ghp_' + 'a' * 20} were refused")

    dbg = Debugger(line(rt, a=lambda s: fetch.invoke({})), {"n": 0}, context={"api_key": key})
    shown = repr([dbg.run(), dbg.trace()["output"].iloc[0], dbg._view().output()])
    dbg.save(tmp_path / "run.lgkit")
    assert "were refused" in shown
    for text in (shown, (tmp_path / "run.lgkit").read_bytes().decode("latin-1")):
        assert key not in text and "ghp_aaa" not in text


def test_a_models_key_that_its_server_quotes_is_hidden(rt):
    class Refused(GenericFakeChatModel):
        api_key: str

        def _generate(self, *_, **__):
            raise PermissionError(f"401: {self.api_key} is wrong")

    model = Refused(messages=iter([]), api_key="open sesame")
    dbg = Debugger(line(rt, a=lambda s: model.invoke("?")), {"n": 0})
    shown = repr([dbg.run(), dbg.trace()["output"].iloc[0], dbg._view().output()])
    assert "401: *** is wrong" in shown and "sesame" not in shown


def test_a_call_that_raised_runs_again_under_once_and_the_move_says_so(rt):
    broken = tool("broken", description="Fails.")(lambda: 1 / 0)
    dbg = Debugger(line(rt, a=lambda s: broken.invoke({})), {"n": 0}, tools={"broken": "once"})
    assert "again" not in repr(dbg.run())
    assert "Ran again as on another branch: broken" in repr(again(dbg))


def test_once_runs_again_for_another_value_of_a_field_that_the_tool_reads(agent, reopen):
    paid = []

    def refund(amount: int, config: RunnableConfig) -> str:
        """Pays the user."""
        paid.append(config["configurable"]["user_id"])
        return f"paid {paid[-1]}"

    graph, tools = agent(REFUNDER, [refund]), {"refund": "once"}
    config = {"configurable": {"user_id": "安", "tone": "dry"}}
    dbg = reopen(finished(graph, config=config, tools=tools), graph, tools=tools)
    dbg.fork(0, config={"user_id": "白"})
    assert "since it reads config.user_id" in repr(dbg.run()) and answer(dbg) == "Done: paid 白."
    dbg.fork(0, config={"user_id": "白"})
    assert "branch" not in repr(dbg.run()) and len(paid) == 2
    dbg.fork(0, config={"tone": "warm"})
    assert "answered from a branch with another config.tone" in repr(dbg.run())
    assert (answer(dbg), paid) == ("Done: paid 安.", ["安", "白"])


def test_once_knows_the_context_that_a_file_was_run_with(rt, tmp_path):
    get_runtime, paid = import_module(f"{rt.name}.runtime").get_runtime, []
    pay = tool("pay", description="Pays.")(lambda: paid.append(get_runtime().context["user"]))
    graph, path = line(rt, a=lambda s: {"log": [pay.invoke({})]}), tmp_path / "run.lgkit"
    finished(graph, {"n": 0}, context={"user": "a"}).save(path)
    for user in "ab":
        again(Debugger.load(path, graph, context={"user": user}, tools={"pay": "once"}))
    assert paid == ["a", "b"]


def test_a_new_context_at_a_question_keeps_the_tools_that_had_finished(rt, reopen):
    refund, paid = refunds()
    pay = tool(refund)

    def ask(state, config: RunnableConfig):
        return {"log": [rt.interrupt("ok?"), config["configurable"]["tone"]]}

    graph = side_by_side(rt, a=lambda s: {"log": [pay.invoke({"amount": 5})]}, b=ask)
    dbg = Debugger(graph, {"n": 0}, {"configurable": {"tone": "dry"}})
    dbg.run()
    dbg.fork(config={"tone": "cold"})
    dbg.fork(config={"tone": "warm"})
    dbg = reopen(dbg, graph)
    dbg.resume("yes")
    assert (dbg.state["log"], paid) == (["paid 5", "yes", "warm"], [5])


def test_a_new_context_at_an_approval_does_not_repeat_the_call_beside_it(agent):
    refund, paid = refunds()

    def close(config: RunnableConfig) -> str:
        """Asks first."""
        return f"{interrupt('Close?')} {config['configurable']['user']}"

    graph = agent([call("refund", amount=5) + call("close"), "{results}"], [refund, close])
    dbg = Debugger(graph, ASK, {"configurable": {"user": "安"}})
    dbg.run()
    for user in "白丙":
        dbg.fork(config={"user": user})
        assert dbg.run().status == "interrupted"
    dbg.resume("yes")
    dbg.run()
    assert ("yes 丙" in answer(dbg), "paid 5" in answer(dbg), paid) == (True, True, [5])


@pytest.mark.recent
@pytest.mark.parametrize("policy", ["once", lambda **given: "pretended"])
def test_a_policy_for_all_leaves_a_deep_agents_own_working_alone(policy, tmp_path):
    from deepagents import create_deep_agent
    from deepagents.backends import CompositeBackend, FilesystemBackend, StateBackend

    refund, paid = refunds()
    clerk = {"name": "clerk", "description": "Pays.", "system_prompt": "Pay.", "tools": [refund]}
    script = [
        call("write_file", file_path="/plan", content="x"),
        call("write_file", file_path="/disk/plan", content="x"),
        call("task", description="refund 80", subagent_type="clerk"),
        "{result}",
    ]
    disk = FilesystemBackend(root_dir=tmp_path, virtual_mode=True)
    graph = create_deep_agent(
        ScriptedChatModel(script),
        subagents=[clerk | {"model": ScriptedChatModel(REFUNDER)}],
        backend=CompositeBackend(StateBackend(), {"/disk/": disk}),
    )
    dbg = finished(graph, tools={"*": policy})
    again(dbg)
    assert ([*dbg.state["files"]], len(ids(dbg, kind="agent"))) == (["/plan"], 1)
    acted = (answer(dbg), paid, (tmp_path / "plan").exists())
    assert acted == (
        ("Done: pretended.", [], False) if callable(policy) else ("Done: paid 80.", [80], True)
    )
