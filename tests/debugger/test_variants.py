"""A branch's own context and config."""

from dataclasses import dataclass, field
from importlib import import_module
from types import SimpleNamespace
from typing import NamedTuple

import pytest
from pydantic import BaseModel, ConfigDict

from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.debugger import Debugger
from lgkit.models import ScriptedChatModel
from tests.debugger.conftest import runtime
from tests.debugger.graphs import END, START, THREAD, Sum, chain, line, logs

SECRET = "hunter2-hunter2"
RATE = {"rate": 1, "city": "Oslo"}


@dataclass(frozen=True)
class Shop:
    rate: int = 1
    city: str = "Oslo"


class Account(BaseModel):
    model_config = ConfigDict(frozen=True)
    rate: int = 1
    city: str = "Oslo"
    api_key: str = SECRET


class Pair(NamedTuple):
    rate: int
    city: str


def read(rt, name="rate"):
    context = import_module(f"{rt.name}.runtime").get_runtime().context
    return context[name] if isinstance(context, dict) else getattr(context, name)


def rate(rt, name="rate"):
    return lambda state: {"log": [read(rt, name)]}


def rates(rt, saver=None):
    return line(rt, saver, a=rate(rt), b=rate(rt), c=rate(rt))


def ended(dbg):
    assert dbg.run().status == "done", dbg.error
    return dbg.state["log"]


def shown(dbg):
    return {(each.section, each.name): each.value for each in dbg._view().settings()}


@pytest.mark.parametrize(
    "context", [dict(RATE), Shop(), Account(), Pair(**RATE), SimpleNamespace(**RATE)], ids=type
)
def test_descendants_keep_a_context_and_other_branches_do_not_get_it(rt, context):
    dbg = Debugger(rates(rt), {"n": 0}, context=context)
    dbg.step()
    dbg.fork(context={"rate": 2}, name="two")
    assert dbg._view().entry.edited == ("context.rate",)
    dbg.step()
    dbg.fork(update={"n": 1}, context={"city": "Rome"})
    assert ended(dbg) == [1, 2, 2]
    dbg.send({"n": 0})
    assert ended(dbg)[3:] == [2, 2, 2]
    assert shown(dbg)["context", "city"] == "Rome"
    dbg.goto("main")
    assert ended(dbg) == [1, 1, 1]
    dbg.goto("two")
    assert (ended(dbg), shown(dbg)["context", "city"]) == ([1, 2, 2], "Oslo")


@pytest.mark.parametrize("helpers", ["lgkit", "langgraph"])
@pytest.mark.parametrize("at", [0, 1])
def test_routers_are_asked_with_the_new_values(rt, at, helpers):
    builder = chain(rt, first=logs("first")) if at else rt.StateGraph(Sum)
    for name in ("1dry", "2dry", "1kind"):
        builder.add_node(name, logs(name)).add_edge(name, END)

    def route(state, config):
        return f"{read(runtime(helpers))}{config['configurable']['tone']}"

    builder.add_conditional_edges("first" if at else START, route, ["1dry", "2dry", "1kind"])
    dbg = Debugger(builder.compile(), {"n": 0}, {"configurable": {"tone": "dry"}}, context=RATE)
    dbg.run()
    dbg.fork(at, context={"rate": 2})
    assert dbg.next == ("2dry",)
    dbg.fork(at, config={"configurable": {"tone": "kind"}})
    assert ended(dbg)[at:] == ["1kind"]
    table = dbg.sweep({"x": {"tone": "kind"}, "y": {}}, at, vary="config")
    assert [log[-1] for log in table["log"]] == ["1kind", "1dry"]


def test_a_fork_keeps_what_is_due(rt):
    builder = chain(rt, a=lambda state: rt.Command(goto=[rt.Send("b", 10), rt.Send("b", 20)]))
    builder.add_node("b", lambda n: {"log": [n * read(rt)]})
    dbg = Debugger(builder.compile(), {"n": 0}, context=RATE)
    dbg.run()
    assert list(dbg.sweep({"x": {"rate": 2}}, 1, vary="context")["log"]) == [[20, 40]]
    assert list(dbg.sweep(updates={"y": {"n": 5}}, at=1)["n"]) == [5]


def test_a_state_that_is_one_value_is_kept(rt):
    dbg = Debugger(chain(rt, int, a=lambda n: n * read(rt)).compile(), 3, context=RATE)
    dbg.fork(0, context={"rate": 2})
    dbg.run()
    assert dbg.state == 6


def test_an_entrypoint_runs_with_the_new_context(rt, tmp_path):
    @import_module(f"{rt.name}.func").entrypoint()
    def times(n):
        return n * read(rt)

    dbg = Debugger(times, 3, context=RATE)
    dbg.run()
    dbg.fork(0, context={"rate": 2})
    dbg.save(tmp_path / "run.lgkit")
    for each in (dbg, Debugger.load(tmp_path / "run.lgkit", times)):
        assert (each.at, each.run().status, each.state) == (2, "done", 6)


def test_questions_and_async_nodes(rt):
    async def ask(state):
        return {"log": [rt.interrupt(read(rt)) * read(rt)]}

    dbg = Debugger(line(rt, ask=ask, b=rate(rt)), {"n": 0}, context=RATE)
    dbg.run()
    dbg.fork(context={"rate": 2})
    dbg.run()
    asked = dbg.at
    assert dbg.interrupts[0].value == 2
    dbg.resume(10)
    assert ended(dbg) == [20, 2]
    dbg.goto(asked)
    dbg.resume(100)
    assert ended(dbg) == [200, 2]


@pytest.mark.parametrize("inner", ["lgkit", "langgraph"])
@pytest.mark.parametrize("way", ["outside", "live", "recorded", "saved"])
def test_subgraphs(rt, inner, way, tmp_path):
    graph = line(rt, child=rates(runtime(inner)), after=rate(rt))
    dbg = Debugger(graph, {"n": 0}, context=RATE)
    if way == "outside":
        dbg.fork(context={"rate": 2})
        assert ended(dbg) == [2] * 4
        dbg.back()
        dbg.browse()
        dbg.fork(1, {"n": 1})
        dbg.step_out()
        assert ended(dbg) == [2] * 4
        return
    if way == "live":
        dbg.step_into()
    else:
        dbg.step()
        dbg.browse()
    dbg.step()
    dbg.fork(context={"rate": 2}, name="two")
    if way == "saved":
        dbg.save(tmp_path / "run.lgkit")
        dbg = Debugger.load(tmp_path / "run.lgkit", graph)
    dbg.step()
    assert shown(dbg)["context", "rate"] == 2
    dbg.fork(1)
    assert (shown(dbg)["context", "rate"], ended(dbg)) == (1, [1, 1, 1])
    dbg.goto("two")
    dbg.step_out()
    assert ended(dbg) == [1, 2, 2, 2]


def test_a_reopened_thread_has_each_branchs_values_and_no_secret(rt, tmp_path):
    path = tmp_path / "app.db"
    config = {"configurable": {"thread_id": "t", "api_key": "none"}}
    with SqliteSaver(path) as saver:
        dbg = Debugger(rates(rt, saver), {"n": 0}, config, context=RATE)
        dbg.fork(0, config={"api_key": SECRET}, context={"city": f"x{SECRET}"}, name="key")
        dbg.step()
        dbg.fork(0, context={"rate": 2}, name="two")
    assert SECRET.encode() not in path.read_bytes()
    with SqliteSaver(path) as saver:
        dbg = Debugger(rates(rt, saver), config=config, context=RATE)
        assert (dbg.branch, ended(dbg)) == ("two", [2, 2, 2])


def test_a_thread_in_the_runtimes_own_saver_is_reopened(rt):
    graph = rates(rt, rt.InMemorySaver())
    Debugger(graph, {"n": 0}, THREAD, context=RATE).fork(0, context={"rate": 2})
    assert ended(Debugger(graph, config=THREAD, context=RATE)) == [2, 2, 2]


@pytest.mark.parametrize("value", [SECRET, ScriptedChatModel("Hi.")], ids=type)
def test_a_branch_that_lacks_a_value_does_not_run_with_another(rt, tmp_path, value):
    path, name = tmp_path / "run.lgkit", "token" if value is SECRET else "model"
    dbg = Debugger(rates(rt), {"n": 0}, context={**RATE, name: None})
    said = dbg.fork(0, context={name: value, "rate": 2})
    dbg.step()
    dbg.save(path)
    assert SECRET not in f"{path.read_bytes()}{said!r}{dbg._view().settings()}"
    assert [each.editable for each in dbg._view().settings()] == [True, True, False]
    dbg = Debugger.load(path, rates(rt))
    for move in (dbg.step, lambda: dbg.send({"n": 1}), lambda: dbg.edit("n", 1)):
        with pytest.raises(RuntimeError, match=f"context.{name}"):
            move()
    dbg.fork(context={name: value})
    assert ended(dbg) == [2, 2, 2]


def test_bad_fields_name_the_good_ones_and_change_nothing(rt):
    dbg = Debugger(rates(rt), {"n": 0}, {"configurable": {"tone": "dry"}}, context=Account())
    with pytest.raises(ValueError, match=r"'rat'.*'rate', 'city'"):
        dbg.sweep({"good": {"rate": 2}, "bad": {"rat": 2}}, vary="context")
    with pytest.raises(ValueError, match=r"'thread_id'.*'tone'"):
        dbg.fork(config={"thread_id": "x"})
    with pytest.raises(ValueError, match="rate: Input should be a valid integer") as refusal:
        dbg.fork(context={"rate": SECRET})
    assert SECRET not in str(refusal.value) and refusal.value.__context__ is None
    with pytest.raises(TypeError, match="dict of the fields"):
        dbg.fork(context=5)
    with pytest.raises(ValueError, match="'state', 'context', 'config'"):
        dbg.sweep({"x": {}}, vary="prompt")
    assert dbg.branches == {"main": 0}
    dbg.fork(context={"rate": "3"})
    assert ended(dbg) == [3, 3, 3]


def test_a_schema_gives_its_fields_and_works_out_its_own(rt):
    @dataclass
    class Rates:
        rate: int = 1
        twice: int = field(init=False)

        def __post_init__(self):
            self.twice = 2 * self.rate

    builder = rt.StateGraph(Sum, context_schema=Rates).add_node("a", rate(rt, "twice"))
    for context in (None, {}, Rates()):
        dbg = Debugger(builder.add_edge(START, "a").compile(), {"n": 0}, context=context)
        dbg.fork(context={"rate": 4})
        assert ended(dbg) == [8]
