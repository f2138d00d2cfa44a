"""A fork at a call changes that call's result, and repeats nothing that came before it."""

import asyncio
from importlib import import_module
from itertools import count

import pytest
from langchain_core.tools import tool

from lgkit.debugger import Debugger
from lgkit.models import ScriptedChatModel
from tests.debugger.graphs import asks, chain, line, logs, side_by_side
from tests.debugger.teams import (
    REFUNDER,
    answer,
    finished,
    ids,
    outline,
    refunds,
    team,
)


class Counting:
    """A model that says 0, then 1, and a tool that notes what it is given."""

    def __init__(self):
        numbers, self.acted = count(), []
        self.model = ScriptedChatModel(lambda chat: str(next(numbers)))
        self.act = tool("act", description="Acts.")(lambda x: self.acted.append(x) or f"did {x}")

    def ask(self, prompt="?"):
        return self.model.invoke(prompt).content


@pytest.fixture
def world():
    return Counting()


def forked(dbg, result, number=0, **columns):
    dbg.fork(call=ids(dbg, **columns)[number], result=result)
    assert dbg.run().status == "done", dbg.error
    return dbg.state["log"]


def test_a_failed_search_is_mended_and_no_finished_tool_acts_again(agent, reopen):
    graph, acted = team(agent)
    dbg = reopen(finished(graph), graph)
    before = acted.copy()
    dbg.fork(call=ids(dbg, name="search", status="failed")[0], result="coffee costs 5", name="好")
    dbg = reopen(dbg, graph)
    assert (dbg.branch, dbg.at, dbg.status) == ("好", 1, "paused")
    dbg.run()
    assert "tea costs 4" in answer(dbg) and "coffee costs 5" in answer(dbg)
    assert acted - before == {"delegate coffee": 1}  # It is the tool that the call is inside.
    assert outline(dbg) == [
        *["delegate done"] * 2,
        *["delegate/researcher done"] * 2,
        *["delegate/researcher/model done"] * 4,
        *["delegate/researcher/search done"] * 2,
        *["model done"] * 2,
    ]
    assert len(ids(dbg, reused=True)) == 1
    for researcher in ids(dbg, kind="agent"):
        dbg.browse(call=researcher)
        assert "costs" in answer(dbg.run() and dbg)
        dbg.step_out()
    dbg.goto("main")
    assert "nothing" in answer(dbg)


def test_calls_before_it_in_the_node_keep_their_results_though_their_prompts_vary(
    rt, world, reopen
):
    clock = count()

    def node(state):
        first = world.ask(f"It is {next(clock)}.")
        done = world.act.invoke({"x": first})
        second = world.ask(f"It is {next(clock)}.")
        return {"log": [first, done, second, world.act.invoke({"x": second}), world.ask()]}

    graph = line(rt, node=node)
    dbg = reopen(finished(graph, {"n": 0}), graph)
    assert forked(dbg, "new", 1, kind="model") == ["0", "did 0", "new", "did new", "3"]
    assert (world.acted, len(dbg.trace())) == (["0", "1", "new"], 5)
    assert forked(dbg, "other", 1, kind="tool") == ["0", "did 0", "new", "other", "4"]


def test_a_node_beside_it_and_a_subgraph_before_it_do_not_run_again(rt, world):
    ran = []
    child = line(rt, inner=logs("inner", ran))
    nodes = {"a": logs("a", ran), "b": lambda s: {"log": [*child.invoke(s)["log"], world.ask()]}}
    dbg = finished(side_by_side(rt, **nodes), {"n": 0})
    assert (forked(dbg, "new", kind="model"), sorted(ran)) == (
        ["a", "inner", "new"],
        ["a", "inner"],
    )


def test_a_subgraph_after_it_does_run_again(rt, world):
    child = line(rt, inner=lambda s: {"log": [f"got {s['n']}"]})
    dbg = finished(line(rt, a=lambda s: child.invoke({"n": int(world.ask())})), {"n": 0})
    assert forked(dbg, "7", kind="model") == ["got 7"]


def test_in_an_entrypoint_the_tasks_before_it_are_kept_and_those_after_it_are_not(rt, world):
    func, ran = import_module(f"{rt.name}.func"), []
    plain = func.task(name="plain")(lambda x: ran.append(x) or x)
    think = func.task(name="think")(lambda: world.ask())

    @func.entrypoint()
    def flow(_):
        first, thought = plain("first").result(), think().result()
        return {"log": [first, plain(thought).result()]}

    dbg = finished(flow, 1)
    assert (forked(dbg, "new", kind="model"), ran) == (["first", "new"], ["first", "0", "new"])


def test_in_a_subgraph_that_stores_no_steps(rt, world):
    def talks(state):
        return {"log": [world.ask()]}

    child = chain(rt, a=talks, b=talks, c=talks).compile(checkpointer=False)
    dbg = finished(line(rt, child=child), {"n": 0})
    assert forked(dbg, "new", 1, kind="model") == ["0", "new", "3"]


@pytest.mark.parametrize("way", ["stream", "ainvoke", "astream"])
def test_however_the_model_is_called(rt, world, way):
    async def later(state):
        if way == "ainvoke":
            return {"log": [(await world.model.ainvoke("?")).content]}
        return {"log": ["".join([chunk.content async for chunk in world.model.astream("?")])]}

    def streams(state):
        return {"log": ["".join(chunk.content for chunk in world.model.stream("?"))]}

    dbg = finished(line(rt, a=streams if way == "stream" else later), {"n": 0})
    assert forked(dbg, "new", kind="model") == ["new"]


@pytest.mark.parametrize("is_async", [False, True])
def test_an_exception_is_raised_in_the_calls_place(agent, is_async):
    refund, paid = refunds(is_async)
    dbg = finished(agent(REFUNDER, [refund]))
    dbg.fork(call=ids(dbg, kind="tool")[0], result=TimeoutError("bank"))
    move = asyncio.run(dbg.arun()) if is_async else dbg.run()
    assert (move.status, repr(dbg.error), paid) == ("failed", "TimeoutError('bank')", [80])


def test_in_a_step_that_has_failed_or_waits_the_old_branch_stays_as_it_was(rt, world):
    def node(state):
        return {"log": [1 / int(world.ask())]}

    dbg = Debugger(line(rt, child=line(rt, node=node, ask=asks(rt, "ok?"))), {"n": 0})
    dbg.run()
    dbg.fork(call=ids(dbg, kind="model")[0], result="2", name="two")
    assert dbg.run().status == "interrupted"
    dbg.fork(call=ids(dbg, kind="model")[0], result="4", name="four")
    dbg.run()
    for name, value in [("four", 0.25), ("two", 0.5)]:
        dbg.goto(name)
        dbg.resume("yes")
        assert dbg.state["log"] == [value, "yes"]
    assert dbg.goto("main").status == "failed"


def test_a_result_that_is_not_used_is_owned_up_to(rt, world):
    turns = iter([True, False])
    dbg = finished(line(rt, a=lambda s: {"log": [next(turns) and world.ask()]}), {"n": 0})
    dbg.fork(call=ids(dbg, kind="model")[0], result="new")
    assert "was not used" in repr(dbg.run())
    assert dbg.trace().empty


def test_bad_arguments_change_nothing(rt, world):
    dbg = finished(line(rt, child=line(rt, a=lambda s: {"log": [world.ask()]})), {"n": 0})
    child, model = dbg.trace().index
    for arguments, error, message in [
        ({"call": child, "result": "x"}, ValueError, "browse"),
        ({"call": model, "result": 5}, TypeError, "text or an AIMessage"),
        ({"call": model}, TypeError, "result=value"),
        ({"result": "x"}, TypeError, "call=id"),
        ({"call": model, "result": "x", "update": {"n": 1}}, TypeError, "only a name"),
        ({"call": "nope", "result": "x"}, ValueError, model),
    ]:
        with pytest.raises(error, match=message):
            dbg.fork(**arguments)
    assert (repr(dbg), dbg.branches) == ("<Debugger: Done at #1 on main>", {"main": 1})


def test_a_subgraph_that_a_task_calls_can_be_entered_after_the_fork(rt, own, world):
    func = import_module(f"{rt.name}.func")
    child = line(own, first=logs("first"), ask=lambda s: {"log": [world.ask()]})
    delegate = func.task(name="delegate")(lambda: child.invoke({"n": 0}))
    dbg = finished(func.entrypoint()(lambda _: delegate().result()), 1)
    dbg.fork(call=ids(dbg, kind="model")[0], result="new")
    dbg.step_into()
    assert dbg.next == ("ask",)
    assert (dbg.step_out().status, dbg.state["log"]) == ("done", ["first", "new"])


def test_in_the_step_with_which_a_subgraph_hands_over(rt, world):
    def leave(state):
        return rt.Command(graph=rt.Command.PARENT, update={"log": [world.ask()]})

    dbg = finished(line(rt, child=line(rt, first=lambda s: None, leave=leave)), {"n": 0})
    assert forked(dbg, "new", kind="model") == ["new"]


def test_two_calls_are_given_results_before_the_step_is_taken(rt, world):
    nodes = {x: lambda s, x=x: {"log": [world.act.invoke({"x": x})]} for x in "ab"}
    dbg = finished(side_by_side(rt, **nodes), {"n": 0})
    for node in "ab":
        dbg.fork(call=ids(dbg, node=node)[0], result=node.upper())
    dbg.run()
    assert (dbg.state["log"], len(world.acted)) == (["A", "B"], 2)


@pytest.mark.parametrize("has_run", [False, True])
def test_again_at_a_call_inside_an_agent_from_the_branch_that_replaced_it(agent, has_run):
    graph, acted = team(agent)
    dbg = finished(graph)
    search, before = ids(dbg, name="search", status="failed")[0], acted.copy()
    dbg.fork(call=search, result="coffee costs 5", name="mended")
    if has_run:
        dbg.run()
    dbg.fork(call=search, result="coffee costs 6", name="mended")
    dbg.run()
    assert "tea costs 4" in answer(dbg) and "coffee costs 6" in answer(dbg)
    assert acted - before == {"delegate coffee": 1 + has_run}
    dbg.goto("mended~1")
    dbg.run()
    assert "coffee costs 5" in answer(dbg)


@pytest.mark.parametrize("depth", [1, 2])
def test_at_a_later_call_of_another_branch_which_keeps_that_branchs_past(rt, world, depth):
    def talks(state):
        return {"log": [world.ask()]}

    graph = line(rt, a=talks, b=talks, c=talks)
    for _ in range(depth):
        graph = line(rt, child=graph)
    dbg = finished(graph, {"n": 0})
    second = ids(dbg, kind="model")[1]
    assert forked(dbg, "new", kind="model") == ["new", "3", "4"]
    dbg.fork(call=second, result="other")
    dbg.run()
    assert dbg.state["log"] == ["0", "other", "5"]
