import os
import subprocess
import sys
import traceback
from importlib.metadata import version
from typing import Annotated, TypedDict

import pytest
from pydantic import BaseModel

from lgkit.debugger import Debugger
from tests.debugger.graphs import (
    END,
    START,
    Sum,
    cell,
    chain,
    line,
    logs,
    maths,
    rows,
    side_by_side,
)


def divide(state):
    return {"n": 1 // state["n"]}


def test_fix_a_failed_node_and_carry_on(rt):
    ran = []
    dbg = Debugger(line(rt, first=logs("first", ran), divide=divide), {"n": 0})
    assert "ZeroDivisionError" in repr(dbg.run())
    assert (dbg.status, type(dbg.error), dbg.next) == ("failed", ZeroDivisionError, ("divide",))
    assert [frame.name for frame in traceback.extract_tb(dbg.error.__traceback__)] == ["divide"]
    (shown,) = dbg._view().output()
    assert (shown.node, shown.pending, shown.traceback.count("File ")) == ("divide", True, 1)
    dbg.use(line(rt, first=logs("first", ran), divide=lambda s: {"n": 5}))
    dbg.run()
    assert (dbg.status, dbg.error, dbg.state["n"], ran) == ("done", None, 5, ["first"])
    assert (dbg._view().output(), dbg.branches) == ([], {"main": 2})


@pytest.mark.filterwarnings("error")
def test_only_the_failed_task_runs_again_even_after_a_fork(rt):
    ran = []
    dbg = Debugger(side_by_side(rt, a=logs("a", ran), b=divide), {"n": 0})
    dbg.step()
    assert dbg.next == ("b",)
    dbg.fork(update={"n": 1})
    dbg.goto("main")
    assert dbg.step().status == "failed"
    dbg.use(side_by_side(rt, a=logs("a", ran), b=logs("b")))
    assert dbg.step().nodes == ("a", "b")
    assert (dbg.state["log"], ran) == (["a", "b"], ["a"])


def test_a_failure_of_no_single_task_is_shown_and_can_be_fixed(rt):
    dbg = Debugger(side_by_side(rt, a=lambda s: {"n": 1}, b=lambda s: {"n": 2}), {"n": 0})
    assert (dbg.step().status, dbg.next) == ("failed", ("a", "b"))
    assert "InvalidUpdateError" in dbg._view().output()[0].traceback
    dbg.use(side_by_side(rt, a=lambda s: {"n": 1}, b=logs("b")))
    dbg.step()
    assert dbg.state == {"n": 1, "log": ["b"]}


def test_a_rebuilt_graph_runs_from_the_first_changed_node(rt):
    ran = []
    dbg = Debugger(line(rt, a=logs("a", ran), b=logs("b", ran), c=logs("c", ran)), {"n": 0})
    dbg.run()
    dbg.use(line(rt, a=logs("a", ran), b=logs("B", ran), c=logs("c", ran)))
    dbg.goto(0)
    assert "replayed: a · ran: b, c · Forked 'fork-1' at #1, for the new code in 'b'" in repr(
        dbg.run()
    )
    assert (ran[3:], dbg.branches) == (["B", "c"], {"main": 3, "fork-1": 5})


def test_new_edges_are_new_code(rt):
    dbg = Debugger(line(rt, a=logs("a")), {"n": 0})
    dbg.run()
    for nodes in (["a", "z"], ["first", "a"]):
        dbg.use(line(rt, **{name: logs(name) for name in nodes}))
        dbg.goto(0)
        dbg.run()
        assert dbg.state["log"] == nodes


def test_a_due_node_that_the_graph_lacks_is_an_error(rt):
    dbg = Debugger(maths(rt), {"n": 0})
    dbg.step()
    dbg.use(line(rt, add=logs("add")))
    with pytest.raises(ValueError, match="'double' is due at #1"):
        dbg.step()


@pytest.mark.filterwarnings("ignore:.*still runs the old")
def test_a_redefined_function_is_picked_up_and_announced(rt, capsys):
    code = cell("def load(s): ran.append('load')\ndef score(s): return {'n': 1}")
    graph = line(rt, load=code["load"], score=code["score"])
    dbg, fixed = Debugger(graph, {"n": 0}), Debugger(graph, {"n": 0}, reload=False)
    dbg.run()
    cell("\n\ndef load(s): ran.append('load')\ndef score(s): return {'n': 2}", code)
    dbg.goto(0)
    dbg.run()
    assert (dbg.state["n"], code["ran"], len(dbg.branches)) == (2, ["load"], 2)
    assert capsys.readouterr().out == "Node 'score' now runs the new score().\n"
    fixed.run()
    assert (fixed.state["n"], graph.invoke({"n": 0})["n"]) == (1, 1)


@pytest.mark.parametrize(
    "change",
    ["def helper(): return 5", "BASE = 4\ndef node(s): return {'n': BASE + helper()}"],
)
def test_a_new_helper_or_a_constant_in_the_nodes_cell_is_new_code(rt, change):
    code = cell("BASE = 0\ndef helper(): return 1\ndef node(s): return {'n': BASE + helper()}")
    dbg = Debugger(line(rt, node=code["node"]), {"n": 0})
    dbg.run()
    cell(change, code)
    dbg.goto(0)
    dbg.run()
    assert dbg.state["n"] == 5


def test_a_counter_is_not_new_code(rt):
    code = cell("count = 0\ndef node(s):\n global count\n count += 1")
    dbg = Debugger(line(rt, node=code["node"]), {"n": 0})
    dbg.run()
    dbg.goto(0)
    dbg.run()
    assert (code["count"], dbg.branches) == (1, {"main": 1})


def test_one_name_defined_twice_for_two_nodes_is_not_a_swap(rt):
    code = cell("def node(s): return {'log': [1]}")
    first = code["node"]
    dbg = Debugger(line(rt, a=first, b=cell("def node(s): return {'log': [2]}", code)["node"]), {})
    dbg.run()
    assert dbg.state["log"] == [1, 2]


def test_a_redefined_router_is_asked_in_steps_and_forks(rt):
    code = cell("def route(s): return 1 / 0")
    builder = chain(rt, a=logs("a")).add_node("b", logs("b"))
    dbg = Debugger(builder.add_conditional_edges("a", code["route"], ["b", END]), {"n": 0})
    assert dbg.step().status == "failed"
    cell("def route(s): return 'b' if s['n'] else '__end__'", code)
    assert dbg.step().status == "done"
    dbg.fork(update={"n": 1})
    assert dbg.next == ("b",)


def test_replace_swaps_a_closure_in_the_debugger_alone(rt):
    graph = maths(rt)
    dbg = Debugger(graph, {"n": 1})
    dbg.run()
    dbg.replace("double", lambda state, config: {"n": state["n"] * 10})
    dbg.goto(0)
    dbg.run()
    assert (dbg.state["n"], graph.invoke({"n": 1})["n"]) == (-20, -4)


def test_a_graph_of_the_other_runtime_cannot_carry_on(real, own):
    dbg = Debugger(maths(real), {"n": 1})
    with pytest.raises(TypeError, match="made by LangGraph"):
        dbg.use(maths(own))


NOTEBOOK = """
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
shell.run_cell('''
from lgkit import StateGraph
from lgkit.debugger import Debugger
def divide(state): return 1 // state["n"]
dbg = Debugger(StateGraph(dict).add_node(divide).set_entry_point("divide"), {"n": 0})
dbg.step()
print(dbg._view().output()[0].traceback)
dbg.post_mortem()
''', store_history=True)
"""


def test_in_ipython_the_traceback_names_the_cell_and_post_mortem_opens_there(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", NOTEBOOK],
        input="p ('seen', state['n'])\nq\n",
        env={**os.environ, "IPYTHONDIR": str(tmp_path)},
        capture_output=True,
        text=True,
        check=True,
    )
    cell = '>"' if version("ipython").startswith("7.") else "  Cell In[1]"  # That has no names.
    assert f"{cell}, line 3, in divide\n    def divide(state)" in done.stdout
    assert "('seen', 0)" in done.stdout


def test_the_node_behind_a_slip_is_named(rt):
    graph = line(rt, typo=lambda s: {"lgo": ["x"]}, sly=lambda s: s["profile"].update(city="Oslo"))
    dbg = Debugger(graph, {"n": 0, "profile": {}})
    dbg.run()
    assert rows(dbg.findings(), "kind", "node") == [("mutation", "sly"), ("undeclared-key", "typo")]
    assert rows(dbg.diff(), "path", "node") == [("profile.city", "sly")]
    dbg.goto(1)
    assert dbg.state["profile"] == {}


def test_a_whole_list_returned_to_an_appending_reducer_is_found(rt):
    graph = line(rt, a=logs("a"), again=logs("a"), whole=lambda s: {"log": [*s["log"], "x"]})
    dbg = Debugger(graph, {"n": 0})
    dbg.run()
    assert rows(dbg.findings(), "kind", "checkpoint", "node") == [("repeated-items", 3, "whole")]


def test_a_reducer_that_skips_what_it_has_is_not_said_to_repeat_it(rt):
    def merge(old, new):
        return old + [item for item in new if item not in old]

    class Log(TypedDict):
        log: Annotated[list, merge]

    dbg = Debugger(chain(rt, Log, trim=lambda s: {"log": ["a", "c"]}), {"log": ["a", "b", "c"]})
    dbg.run()
    assert dbg.state == {"log": ["a", "b", "c"]}
    assert dbg.findings().empty


def test_the_graphs_own_checks_are_findings(rt):
    builder = rt.StateGraph(Sum).add_node("a", logs("a")).add_node("island", logs("island"))
    dbg = Debugger(builder.add_edge(START, "a"), {"n": 0})
    assert rows(dbg.findings(), "kind", "checkpoint", "node") == [("unreachable", None, "island")]


class Count(BaseModel):
    n: int = 0


def test_a_value_that_the_next_node_cannot_read_is_kept_and_can_be_edited(rt):
    dbg = Debugger(chain(rt, Count, a=lambda s: {"n": "x"}, b=lambda s: None), {"n": 1})
    dbg.run()
    assert (dbg.at, dbg.status, dbg.next, dbg.state) == (1, "failed", ("b",), {"n": "x"})
    dbg.fork(update={"n": 2})
    assert dbg.run().status == "done"
