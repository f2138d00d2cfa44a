"""A run that an earlier lgkit saved still follows its record.

The debugger stores a fingerprint of the code of each node and router, and forks where that has
changed. Some of that code is lgkit's own, and a function's docstring is part of it. If these tests
fail, undo the edit to the prebuilt function: it would fork every run that users have saved.
"""

import sys
from pathlib import Path

import pytest

import lgkit
from tests.prebuilt import saved_graphs

SAVED = Path(__file__).with_name("saved-v1")


def replayed(name, graph):
    dbg = lgkit.load(SAVED / f"{name}.lgkit", graph)
    recorded = dbg.branches
    dbg.goto(0)
    dbg.run()
    return dbg, recorded


@pytest.mark.parametrize("build", saved_graphs.GRAPHS)
def test_a_saved_run_of_prebuilt_parts_is_followed_without_a_fork(build):
    dbg, recorded = replayed(build.__name__, build())
    assert dbg.branches == recorded == {"main": dbg.at}
    assert dbg.next == ()


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="only one Python's bytecode is comparable")
def test_the_saved_fingerprints_do_notice_new_code():
    def add(a: int, b: int) -> int:
        """Add two numbers, in the other order."""
        return b + a

    dbg, recorded = replayed("agent", saved_graphs.agent(add))
    assert len(dbg.branches) == len(recorded) + 1
