"""A run of a LangGraph graph that lgkit's first release saved opens whole, and runs on."""

import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("langgraph")

import lgkit
from tests.debugger import saved_langgraph_run as saved

SAVED = Path(__file__).with_name("saved-langgraph-v1.lgkit")
BRANCHES = {"main": 4, "十": 7}


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("graph", [None, saved.build()], ids=["alone", "with its graph"])
def test_it_opens_with_its_names_prints_calls_and_subgraph(graph, saved_again, tmp_path):
    dbg = lgkit.load(SAVED, graph)
    if saved_again:
        dbg.save(tmp_path / "again.lgkit")
        dbg = lgkit.load(tmp_path / "again.lgkit", saved.build())
    assert (dbg.branches, dbg.at, dbg.branch) == (BRANCHES, 2, "main")
    assert list(dbg.history()["nodes"])[2:6] == [("child",), ("写", "写"), ("approve", "audit"), ()]
    assert [output.text for output in dbg._view(1).output()] == ["价格 2\n"]
    assert [reply.content for reply in dbg.calls().output] == ["A", "B", "A", "B"]
    dbg.goto("十")
    assert [question.value for question in dbg.interrupts] == ["Pay 22?"]
    dbg.goto(2)
    dbg.browse()
    assert (dbg.state["n"], dbg.run().nodes, dbg.state["n"]) == (6, ("add", "double"), 14)


def test_every_branch_is_replayed_and_its_question_can_be_answered():
    dbg = lgkit.load(SAVED, saved.build())
    saved.ran.clear()
    for branch, status in (("main", "done"), ("十", "interrupted")):
        dbg.goto(branch)
        dbg.goto(0)
        assert (dbg.run().status, dbg.branch, dbg.at) == (status, branch, BRANCHES[branch])
    assert (dbg.branches, saved.ran) == (BRANCHES, [])
    dbg.resume("no")
    assert (dbg.state, saved.ran) == ({"n": 22, "log": ["A", "B", "no", "audited"]}, ["approve"])


def test_a_fork_runs_the_sends_that_were_due():
    dbg = lgkit.load(SAVED, saved.build())
    dbg.fork(2)
    dbg.step()
    assert dbg.state == {"n": 14, "log": ["A", "B"]}


def test_saved_again_it_shows_the_same_states_without_its_graph(tmp_path):
    lgkit.load(SAVED, saved.build()).save(tmp_path / "again.lgkit")
    old, new = lgkit.load(SAVED), lgkit.load(tmp_path / "again.lgkit")
    for number in old.history().index:
        assert new._view(number).values() == old._view(number).values()


def test_browsing_it_needs_no_langgraph():
    code = "import sys; sys.modules['langgraph'] = None; import lgkit\n"
    code += "print(lgkit.load(sys.argv[1]).state)"
    seen = subprocess.check_output([sys.executable, "-c", code, SAVED], text=True)
    assert seen.strip() == "{'n': 14, 'log': []}"
