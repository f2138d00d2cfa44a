from contextlib import nullcontext

import pytest

from lgkit.debugger import Debugger
from tests.debugger.graphs import THREAD, maths

MISTAKES = [
    (lambda d: d.goto(9), "#0 to #1, and the branches are 'main'"),
    (lambda d: d.goto(-1), "#0 to #1"),
    (lambda d: d.goto("mian"), "Did you mean 'main'"),
    (lambda d: d.goto({"configurable": {"checkpoint_id": "x"}}), "#0 to #1"),
    (lambda d: d.goto(1.5), "not a ref"),
    (lambda d: d.diff("other"), "choices are 'main'"),
    (lambda d: d.compare("main", 5), "#0 to #1"),
    (lambda d: d.step(-1), "n is a whole number"),
    (lambda d: d.run(max_steps=0), "max_steps is a whole number"),
    (lambda d: d.run(until="duoble"), "Did you mean 'double'"),
    (lambda d: d.break_on("duoble"), "'add', 'double', 'negate'"),
    (lambda d: d.break_on(), "needs a node"),
    (lambda d: d.break_on(when="n > 3"), "function of the state"),
    (lambda d: d.break_on(changed="profil.city"), "Did you mean 'profile'"),
    (lambda d: d.blame("lgo"), "Did you mean 'log'"),
    (lambda d: d.blame("profile.ctiy"), "Did you mean 'city'"),
    (lambda d: d.blame("log[5]"), "log has 1 items"),
    (lambda d: d.blame("log[x"), "not a path"),
    (lambda d: d.edit("n.x", 1), "n is 2"),
    (lambda d: d.edit("m", 1), "choices are 'n', 'log', 'profile'"),
    (lambda d: d.fork({"n": 1}), r"fork\(update=...\)"),
    (lambda d: d.fork(update=5), "dict of state keys"),
    (lambda d: d.fork(name=" "), "name is some text"),
    (lambda d: d.fork(update={"n": 1}, as_node="ad"), "Did you mean 'add'"),
    (lambda d: d.resume("yes"), "no question to answer"),
    (lambda d: d.send(None), "An input is"),
    (lambda d: d.sweep([{"n": 1}]), "A sweep takes"),
    (lambda d: d.browse(), "No subgraph was recorded"),
    (lambda d: d.post_mortem(), "Nothing has failed"),
    (lambda d: d.use("graph"), "Cannot debug"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES)
def test_a_mistake_is_explained_and_changes_nothing(rt, mistake, message):
    dbg = Debugger(maths(rt), {"n": 1, "profile": {"city": "Oslo"}})
    dbg.step()
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        mistake(dbg)
    assert (dbg.at, dbg.branches, dbg.breakpoints, dbg.step().nodes) == (
        1,
        {"main": 1},
        [],
        ("double",),
    )


def test_nothing_to_debug(rt):
    with pytest.raises(ValueError, match="Give an input"):
        Debugger(maths(rt))
    with pytest.raises(ValueError, match="no thread 't'"):
        Debugger(maths(rt), None, THREAD)


def test_an_input_key_that_the_state_lacks_is_a_finding(rt):
    with pytest.warns(match="'profil'") if rt.name == "lgkit" else nullcontext():
        dbg = Debugger(maths(rt), {"n": 1, "profil": {}})
    (finding,) = dbg.findings().itertuples()
    assert (finding.kind, finding.node) == ("undeclared-key", "input")
    assert "Did you mean 'profile'" in finding.message
