import operator
from importlib import import_module
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage
from pydantic import BaseModel

import lgkit
from lgkit.debugger import Debugger
from tests.debugger.graphs import END, START, Sum, cell, chain, line, logs, maths, rows


def test_fork_and_compare(rt):
    ran = []
    dbg = Debugger(maths(rt, ran), {"n": 1})
    dbg.run()
    assert rows(dbg.fork(1, {"n": 10}, name="ten").diff, "path", "node") == [("n", "edit")]
    assert (dbg.at, dbg.branch, dbg.next) == (4, "ten", ("double",))
    dbg.run()
    assert (dbg.branches, ran.count("add")) == ({"main": 3, "ten": 6}, 1)
    table = dbg.compare("main", "ten")
    assert rows(table, "path", "main", "ten") == [("n", -4, -20)]
    assert table.attrs["diverged_at"] == 1
    history = dbg.history()
    assert history.loc[4, ["parent", "branch", "changed"]].tolist() == [1, "ten", ("n",)]
    assert history.loc[0, "parent"] is None
    assert list(dbg.blame("n")["node"]) == ["input", "add", "edit", "double", "negate"]


def test_fork_without_an_edit_runs_again(rt):
    ran = []
    dbg = Debugger(maths(rt, ran), {"n": 1})
    dbg.run()
    dbg.fork(2, name="again")
    assert (dbg.at, len(dbg.history())) == (2, 4)
    dbg.run()
    assert (dbg.branches, ran.count("negate")) == ({"main": 3, "again": 4}, 2)


def test_a_name_in_use_moves(rt):
    dbg = Debugger(maths(rt), {"n": 1})
    for n in (1, 2, 3):
        dbg.fork(0, {"n": n}, name=" 试 ")
    assert dbg.branches == {"main": 0, "试~1": 1, "试~2": 2, "试": 3}
    assert list(dbg.history()["branch"]) == ["main", "试~1", "试~2", "试"]


def test_an_update_goes_through_the_reducers_unless_it_overwrites(rt):
    dbg = Debugger(maths(rt), {"n": 1, "log": ["in"]})
    dbg.fork(update={"log": ["more"]})
    assert dbg.state["log"] == ["in", "more"]
    for overwrite in (rt.Overwrite, lgkit.Overwrite):
        dbg.fork(update={"log": overwrite(["only"]), "n": overwrite(3)})
        assert (dbg.state, dbg.next) == ({"n": 3, "log": ["only"]}, ("add",))


def test_as_node_skips_a_node(rt):
    dbg = Debugger(maths(rt), {"n": 1})
    dbg.fork(update={"n": 4}, as_node="double")
    dbg.fork(update={"n": 5})
    dbg.run()
    assert dbg.state == {"n": -5, "log": ["negate"]}


def test_fork_after_a_parallel_step(rt):
    builder = rt.StateGraph(Sum)
    for name in ("left", "right"):
        builder.add_node(name, logs(name)).add_edge(START, name)
    builder.add_node("join", lambda s: {"log": [s["n"]]}).add_edge(["left", "right"], "join")
    dbg = Debugger(builder, {"n": 1})
    assert dbg.step().nodes == ("left", "right")
    assert rows(dbg.diff(), "path", "node") == [("log[0]", "left"), ("log[1]", "right")]
    dbg.fork(update={"n": 7})
    dbg.run()
    assert dbg.state["log"] == ["left", "right", 7]


def test_every_router_is_asked_again_and_every_goto_is_kept(rt):
    builder = rt.StateGraph(Sum)
    for name in ("a", "b", "a1", "a2", "b1", "b2", "target"):
        builder.add_node(name, logs(name))
    builder.add_node("work", lambda arg: {"log": [arg]})
    builder.add_node("jump", lambda s: rt.Command(goto=["target", rt.Send("work", "sent")]))
    for name in ("a", "b", "jump"):
        builder.add_edge(START, name)
    builder.add_conditional_edges("a", lambda s: f"a{s['n']}")
    builder.add_conditional_edges("b", lambda s: [f"b{s['n']}", rt.Send("work", s["n"])])
    dbg = Debugger(builder, {"n": 1})
    dbg.step()
    dbg.fork(update={"n": 2})
    dbg.fork(update={"log": ["twice"]})
    dbg.run()
    assert dbg.state["log"][:6] == ["a", "b", "twice", "a2", "b2", "target"]
    assert sorted(dbg.state["log"][6:], key=str) == [2, "sent"]
    assert len(dbg.history()) == 5


def test_fork_at_the_input_and_after_sends(rt):
    builder = rt.StateGraph(Sum).add_node("work", lambda arg: {"log": [arg]})
    builder.add_node("total", lambda s: {"n": s["n"] + sum(s["log"])}).add_edge("work", "total")
    builder.add_conditional_edges(START, lambda s: [rt.Send("work", i) for i in range(s["n"])])
    dbg = Debugger(builder, {"n": 2})
    dbg.fork(update={"n": 4})
    assert dbg.step().nodes == ("work",) * 4
    dbg.fork(update={"n": 100})
    dbg.run()
    assert dbg.state["n"] == 106


@pytest.mark.recent
def test_fork_after_an_error_handler_keeps_its_route(rt):
    builder = rt.StateGraph(Sum).add_node("rescue", logs("rescue")).add_node("usual", logs("usual"))
    builder.add_node("a", lambda s: 1 / 0, error_handler=lambda s: rt.Command(goto="rescue"))
    dbg = Debugger(builder.add_edge(START, "a").add_edge("a", "usual"), {"n": 0})
    dbg.step()
    dbg.fork(update={"n": 1})
    assert dbg.next == ("rescue",)


def test_edit_sets_a_nested_value_or_a_message(rt):
    dbg = Debugger(maths(rt), {"n": 1, "log": ["a", "b"], "profile": {"a.b": {"c": (1, 2)}}})
    dbg.edit("log[-1]", "z")
    dbg.edit("profile['a.b'].c[0]", 9)
    assert dbg.state == {
        "n": 1,
        "log": ["a", "z"],
        "profile": {"a.b": {"c": dbg.state["profile"]["a.b"]["c"]}},
    }
    assert list(dbg.state["profile"]["a.b"]["c"]) == [9, 2]
    chat = chain(rt, rt.MessagesState, bot=lambda s: {"messages": [AIMessage("hi")]})
    dbg = Debugger(chat, {"messages": ["hello"]})
    dbg.run()
    assert rows(dbg.edit("messages[0].content", "你好").diff, "path", "after") == [
        ("messages[0].content", "你好")
    ]
    dbg.edit("messages", [{"role": "user", "content": "anew"}])
    assert [(m.type, m.content) for m in dbg.state["messages"]] == [("human", "anew")]


class Order(BaseModel):
    amount: int = 0
    log: Annotated[list, operator.add] = []


def test_a_fork_that_cannot_work_leaves_no_branch(rt):
    builder = chain(rt, Order, a=lambda s: {"amount": 1})
    dbg = Debugger(
        builder.add_conditional_edges("a", lambda s: 1 // s.amount and END), {"amount": 5}
    )
    dbg.step()
    with pytest.raises(ValueError, match="amount"):
        dbg.fork(update={"amount": "many"})
    with pytest.raises(ValueError, match="Did you mean 'amount'"):
        dbg.fork(update={"amuont": 1})
    with pytest.raises(ZeroDivisionError):
        dbg.fork(update={"amount": 0})
    assert (dbg.branches, dbg.at) == ({"main": 1}, 1)


def test_sweep(rt):
    dbg = Debugger(maths(rt), {"n": 1})
    dbg.step()
    dbg.break_on("negate")
    progress = []
    dbg._remote.subscribe(lambda e: e.kind == "progress" and progress.append((e.done, e.total)))
    table = dbg.sweep({"low": {"n": 3}, "high": {"n": 50}, "bad": {"n": None}})
    assert table["n"].to_dict() == {"low": -6, "high": -100, "bad": None}
    assert list(table["status"]) == ["done", "done", "failed"]
    assert table.loc["low", "route"] == "double → negate"
    assert (dbg.at, dbg.branch, progress) == (1, "main", [(0, 3), (1, 3), (2, 3), (3, 3)])
    dbg.run()
    assert dbg.state["n"] == 4


def test_a_sweep_is_checked_before_any_of_it_runs(rt):
    dbg = Debugger(line(rt, a=logs("a")), {"n": 1})
    with pytest.raises(ValueError, match="no key 'm'"):
        dbg.sweep({"good": {"n": 3}, "bad": {"m": 1}})
    assert dbg.branches == {"main": 0}


@pytest.mark.parametrize("path_map", [None, ["b", "c"]])
def test_a_goto_beside_a_router_is_kept_or_owned_up_to(rt, path_map):
    code = cell(f"from {rt.name}.types import Command\ndef a(s): return Command(goto='b')")
    builder = chain(rt, a=code["a"]).add_node("b", logs("b"))
    builder.add_node("c", logs("c")).add_conditional_edges("a", lambda s: "c", path_map)
    dbg = Debugger(builder, {"n": 0})
    dbg.step()
    if rt.name == "langgraph" and path_map:
        with pytest.warns(match="whether 'a' went to 'b' by its router or by Command"):
            dbg.fork(update={"n": 5})
    else:
        dbg.fork(update={"n": 5})
        assert dbg.next == ("b", "c")


@pytest.mark.recent
def test_an_edit_takes_nothing_from_the_next_step_into_a_delta_channel(rt):
    channel = import_module(f"{rt.name}.channels").DeltaChannel(lambda old, new: sum(new, old))

    class State(TypedDict):
        n: int
        log: Annotated[list, channel]

    nodes = {name: lambda s, name=name: {"log": [f"{name}{s['n']}"]} for name in "ab"}
    dbg = Debugger(chain(rt, State, **nodes), {"n": 1})
    dbg.run()
    dbg.edit("n", 2, at=1)
    assert (dbg.run().status, dbg.state["log"]) == ("done", ["a1", "b2"])


def test_an_update_before_an_entrypoint_has_run_is_its_input(rt):
    dbg = Debugger(import_module(f"{rt.name}.func").entrypoint()(lambda x: x["n"] * 2), {"n": 1})
    dbg.run()
    assert list(dbg.sweep({"two": {"n": 2}}, at=0)["state"]) == [4]
    assert dbg.branch == "main"
    dbg.fork(0, {"n": 3}, name="three")
    assert (dbg.run().status, dbg.branch, dbg.state) == ("done", "three", 6)
    with pytest.raises(ValueError, match=r"fork\(0, input\)"):
        dbg.edit("n", 4, at=0)
