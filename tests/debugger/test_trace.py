"""The trace has each call of the cursor's branch once, under the call that contains it."""

from importlib import import_module

import pandas as pd
import pytest
from langchain_core.tools import ToolException, tool

from lgkit.debugger import Debugger
from lgkit.models import ScriptedChatModel, call
from tests.debugger.graphs import asks, chain, line, logs
from tests.debugger.teams import (
    finished,
    ids,
    outline,
    team,
)

MODEL = ScriptedChatModel(lambda chat: "ok")


def talks(state):
    return {"log": [MODEL.invoke("?").content]}


def test_calls_are_nested_and_a_swallowed_failure_is_found(agent, reopen):
    graph, _ = team(agent)
    live = finished(graph)
    dbg = reopen(live, graph)
    assert outline(dbg) == [
        *["delegate done"] * 2,
        "delegate/researcher done",
        "delegate/researcher failed",
        *["delegate/researcher/model done"] * 3,
        "delegate/researcher/search done",
        "delegate/researcher/search failed",
        *["model done"] * 2,
    ]
    trace = dbg.trace()
    assert list(trace.index) == list(live.trace().index)
    assert all(list(trace.index).index(row.parent) < n for n, row in _children(trace))
    assert trace["input_tokens"].notna().eq(trace["kind"] == "model").all()
    (finding,) = dbg.findings().itertuples()
    (failed,) = ids(dbg, kind="agent", status="failed")
    assert (finding.kind, finding.checkpoint, finding.node) == ("caught-error", 2, "tools")
    assert "'researcher' failed" in finding.message and failed in finding.message


def _children(trace):
    return [(n, row) for n, row in enumerate(trace.itertuples()) if row.parent]


def test_the_trace_ends_at_the_cursor_and_is_the_subgraphs_inside_it(agent):
    dbg = finished(team(agent)[0])
    (tea,) = ids(dbg, kind="agent", status="done")
    dbg.goto(1)
    assert outline(dbg) == ["model done"]
    dbg.browse(call=tea)
    dbg.run()
    assert outline(dbg) == ["model done", "model done", "search done"]
    assert list(dbg.trace()["checkpoint"]) == [1, 2, 3]


def test_a_failure_that_stops_the_step_is_not_called_caught(rt):
    broken = tool("broken", description="Fails.")(lambda: 1 / 0)
    dbg = Debugger(line(rt, a=line(rt, b=lambda s: broken.invoke({}))), {"n": 0})
    dbg.run()
    assert outline(dbg) == ["a failed", "a/broken failed"]
    assert dbg.trace()["checkpoint"].isna().all() and dbg.findings().empty


def test_an_error_that_a_tool_reports_and_a_tool_that_does_not_exist(agent):
    @tool
    def search() -> str:
        """Look."""
        raise ToolException("offline")

    search.handle_tool_error = True
    script = [call("search"), {"role": "ai", "content": "", "tool_calls": [MADE_UP]}, "Sorry."]
    model = iter(map(_reply, script))
    dbg = finished(agent(lambda chat: next(model), [search]))
    assert outline(dbg) == [*["model done"] * 3, "search failed", "serch failed"]
    assert list(dbg.findings()["kind"]) == ["caught-error"] * 2


MADE_UP = {"name": "serch", "args": {}, "id": "c9"}


def _reply(step):
    from langchain_core.messages import AIMessage

    return AIMessage("", tool_calls=step["tool_calls"]) if isinstance(step, dict) else step


def test_a_question_does_not_split_a_call_in_two_and_each_answer_has_its_own(rt, reopen):
    child = line(rt, before=talks, ask=asks(rt, "ok?"), after=talks)
    delegate = tool("delegate", description="Asks.")(lambda: child.invoke({"n": 0})["log"][1])
    graph = line(rt, a=lambda s: {"log": [delegate.invoke({})]})
    dbg = Debugger(graph, {"n": 0})
    dbg.run()
    assert outline(dbg) == [
        "delegate interrupted",
        "delegate/delegate interrupted",
        "delegate/delegate/model done",
    ]
    for reply in ("yes", "no"):
        dbg = reopen(dbg, graph)
        dbg.goto(0)
        dbg.resume(reply)
        assert outline(dbg) == [
            "delegate done",
            "delegate/delegate done",
            *["delegate/delegate/model done"] * 2,
        ]
        assert dbg.trace()["output"].iloc[0] == reply


def test_a_fork_inside_a_subgraph_keeps_what_came_before_and_not_what_came_after(rt, reopen):
    graph = line(rt, child=line(rt, a=talks, b=talks, c=talks))
    dbg = finished(graph, {"n": 0})
    first = ids(dbg, kind="model")
    dbg = reopen(dbg, graph)
    dbg.browse()
    dbg.fork(1)
    dbg.step_out()
    second = ids(reopen(dbg, graph), kind="model")
    assert [id in first for id in second] == [True, False, False]
    assert len(dbg.calls()) == 5


def test_a_branch_of_a_running_subgraph_that_was_left_is_not_in_the_trace(rt):
    dbg = Debugger(line(rt, child=line(rt, a=talks, b=talks, c=logs("c"))), {"n": 0})
    dbg.step_into()
    dbg.step(2)
    dbg.fork(1)
    dbg.step_out()
    assert outline(dbg) == ["child done", "child/model done", "child/model done"]
    assert len(dbg.calls()) == 3


def test_called_tasks_are_rows(rt):
    func = import_module(f"{rt.name}.func")
    think = func.task(name="想")(lambda n: MODEL.invoke("?").content * n)
    dbg = finished(func.entrypoint()(lambda n: think(n).result()), 2)
    assert outline(dbg) == ["想 done", "想/model done"]
    assert list(dbg.trace()[["kind", "output"]].iloc[0]) == ["task", "okok"]


def test_a_file_keeps_a_tools_whole_result(rt, reopen):
    frame = pd.DataFrame({"价": range(500)})
    load = tool("load", description="Loads.")(lambda: frame)
    graph = line(rt, a=lambda s: {"n": len(load.invoke({}))})
    assert reopen(finished(graph, {"n": 0}), graph).trace()["output"].iloc[0].equals(frame)


def test_an_agent_two_levels_down_is_entered_and_so_is_one_that_waits(rt):
    inner = line(rt, a=logs("a"), ask=asks(rt, "ok?"))
    dbg = Debugger(line(rt, outer=line(rt, first=logs("first"), inner=inner)), {"n": 0})
    dbg.run()
    dbg.browse(call=ids(dbg, name="inner")[0])
    assert dbg.status == "interrupted"
    dbg.resume("yes")
    while dbg._view().breadcrumb:
        dbg.step_out()
    assert (dbg.status, dbg.state["log"][-1]) == ("done", "yes")


def test_a_wrong_id_names_the_right_ones_and_changes_nothing(rt):
    forgetful = chain(rt, a=talks).compile(checkpointer=False)
    dbg = finished(line(rt, child=forgetful), {"n": 0})
    child, model = dbg.trace().index
    for id, message in [("nope", child), (model, "not an agent"), (child, "checkpointer=False")]:
        with pytest.raises(ValueError, match=message):
            dbg.browse(call=id)
    assert repr(dbg) == "<Debugger: Done at #1 on main>"


def test_a_run_with_no_call_has_an_empty_trace(rt):
    trace = finished(line(rt, a=logs("a")), {"n": 0}).trace()
    assert trace.empty and {"parent", "cost", "reused"} < set(trace.columns)
