"""A run that lgkit's first release saved opens whole, and its record is followed."""

import sys
from pathlib import Path

import pytest

import lgkit
from tests.debugger import saved_run

SAVED = Path(__file__).with_name("saved-v1.lgkit")
BRANCHES = {"main": 4, "十": 7}


def test_it_opens_with_its_names_prints_calls_and_subgraph():
    dbg = lgkit.load(SAVED)
    assert (dbg.branches, dbg.at, dbg.branch) == (BRANCHES, 2, "main")
    assert [output.text for output in dbg._view(1).output()] == ["价格 2\n"]
    assert [reply.content for reply in dbg.calls().output] == ["A", "B", "A", "B"]
    dbg.browse()
    assert (dbg.state["n"], dbg.run().nodes, dbg.state["n"]) == (6, ("add",), 7)


def test_with_its_graph_every_branch_is_replayed_and_its_question_can_be_answered():
    dbg = lgkit.load(SAVED, saved_run.build())
    saved_run.ran.clear()
    for branch, status in (("main", "done"), ("十", "interrupted")):
        dbg.goto(branch)
        dbg.goto(0)
        assert (dbg.run().status, dbg.branch, dbg.at) == (status, branch, BRANCHES[branch])
    assert (dbg.branches, saved_run.ran) == (BRANCHES, [])
    dbg.resume("no")
    assert (dbg.state, saved_run.ran) == ({"n": 11, "log": ["A", "B", "no"]}, ["approve"])


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="only one Python's bytecode is comparable")
def test_its_fingerprints_do_notice_new_code():
    dbg = lgkit.load(SAVED, saved_run.build(price=lambda state: {"n": 0}))
    dbg.goto(0)
    dbg.step()
    assert (dbg.branch, dbg.state["n"]) == ("fork-1", 0)
