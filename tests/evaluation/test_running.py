"""What `evaluate` runs, and how the runs are kept apart."""

import _thread
import asyncio
import itertools
import threading
from dataclasses import dataclass
from importlib import import_module
from typing import TypedDict

import numpy as np
import pandas as pd
import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.globals import set_llm_cache

import lgkit
from lgkit.models import ScriptedChatModel, call
from lgkit.widgets._grid import saved_grid
from tests.debugger.graphs import PATIENCE, asks, cell, chain, line, side_by_side, spinner
from tests.debugger.teams import ASK, REFUNDER, answer, refunds
from tests.evaluation.pricing import Price, cases, double, priced


def test_it_finds_the_regression_and_opens_it(rt):
    ran = []
    old = priced(rt, lambda s: ran.append(1) or {"total": s["n"] * 2})
    new = priced(rt, lambda s: ran.append(1) or {"total": 8 // s["n"]})
    examples = pd.DataFrame({"n": [2, 3, 0], "total": [4, 6, 0]})
    report = lgkit.evaluate({"old": old, "new": new}, examples, outputs=["total"], repeats=2)
    assert " ".join(report.runs) == (
        "graph example repeat status route matches tokens cost seconds error"
    )
    assert len(report.runs) == len(ran) == 12
    assert report.summary()["matches"].to_dict() == pytest.approx({"old": 1, "new": 1 / 3})
    assert report.regressions("old", "new").values.tolist() == [
        [1, "matches", 1, 0],
        [2, "matches", 1, 0],
    ]
    assert report.regressions("new", "old").empty
    assert report.runs.iloc[-1][["status", "route"]].tolist() == ["failed", "price"]
    assert report.runs.error.iloc[-1].startswith("ZeroDivisionError")
    assert report.debug(1, graph="new").state["total"] == 2
    assert (report.debug(2, graph="new", repeat=1).status, len(ran)) == ("failed", 12)
    assert isinstance(report.debug(2, graph="new").error, ZeroDivisionError)
    assert "1 on new: 0/2 passed. Repeat 0: matches: total is 2, expected 6" in repr(report)
    assert not report.passed and not report


def test_it_shows_flakiness_and_spares_real_tools(agent):
    (refund, paid), turns = refunds(), itertools.count()

    def moody(chat):
        return "Done." if chat.results else call("refund", amount=80) if next(turns) % 4 else "No."

    def refunded(trace):
        return {"key": "refunded", "score": "refund" in set(trace["name"])}

    graph, stubs = agent(moody, [refund]), {"refund": lambda amount: "ok"}
    report = lgkit.evaluate(graph, [{"inputs": ASK}], checks=[refunded], repeats=8, tools=stubs)
    assert (report.runs["refunded"].mean(), paid) == (0.75, [])
    assert repr(report).startswith("6 of 8 runs passed · 1 example · 1 flaky")
    for row in report.runs.itertuples():
        dbg = report.debug(0, repeat=row.repeat)
        assert answer(dbg) == ("Done." if row.refunded else "No.")
        assert dbg.calls()["tokens"].sum() == row.tokens > 0
    assert report.summary().tokens.item() == report.runs.tokens.sum()
    assert report.summary().cost.isna().all()
    dbg = report.debug(0, repeat=report.runs.refunded.idxmax())
    dbg.fork(1)
    assert (dbg.run().nodes[0], paid) == ("tools", [])


def test_a_tool_marked_once_acts_once_for_each_example(agent):
    refund, paid = refunds()
    graphs = {"a": agent(REFUNDER, [refund]), "b": agent(REFUNDER, [refund]), "bare": agent("Hi.")}
    examples = [{"inputs": {"messages": [("user", f"refund {n}")]}} for n in (1, 2)]
    report = lgkit.evaluate(graphs, examples, repeats=3, tools={"refund": "once"})
    dbg = report.debug(1, "b", 2)
    assert answer(dbg) == "Done: paid 2."
    dbg.fork(1)
    dbg.run()
    assert (sorted(paid), report.passed) == ([1, 2], True)
    assert list(report.debug(0, "bare").branches) == ["main"]


def test_a_run_of_a_report_knows_the_calls_that_other_runs_made(agent, tmp_path):
    (refund, paid), once, amounts = refunds(), {"refund": "once"}, iter([1, 2, 2, 2, 2])
    graph = agent(
        lambda chat: "Done." if chat.results else call("refund", amount=next(amounts)),
        [refund],
    )
    report = lgkit.evaluate(graph, [{"inputs": ASK}], repeats=3, tools=once)
    report.save(tmp_path / "runs.lgkit")
    answered = lgkit.load(tmp_path / "runs.lgkit", graph, thread_id="graph/0/2", tools=once)
    for dbg in report.debug(0, repeat=0), answered:
        dbg.fork(0)
        dbg.run()
        assert (dbg.state["messages"][2].content, paid) == ("paid 2", [1, 2])
    with pytest.raises(ValueError, match=r"lgkit\.load\(.*thread_id="):
        lgkit.verify(tmp_path / "runs.lgkit", graph)


def test_it_warns_of_outputs_that_no_check_reads(own):
    with pytest.warns(UserWarning, match="no check takes reference_outputs"):
        lgkit.evaluate(priced(own), cases(1), checks=[lambda outputs: True])


def test_langchains_cache_is_warned_of_and_its_replies_cost_nothing(own):
    model = ScriptedChatModel("Hi.")
    graph = line(own, ask=lambda s: {"log": [model.invoke("x").content]})
    set_llm_cache(InMemoryCache())
    try:
        with pytest.warns(UserWarning, match="hide what is flaky"):
            report = lgkit.evaluate(graph, [{"inputs": {"n": 0}}], repeats=2, max_concurrency=1)
    finally:
        set_llm_cache(None)
    assert [tokens > 0 for tokens in report.runs["tokens"]] == [True, False]


def test_a_run_that_cannot_be_stored_is_named_and_the_others_are_saved(own, tmp_path):
    graph = line(own, a=lambda s: {"log": [object() if s["n"] else 0]})
    report = lgkit.evaluate(graph, [{"inputs": {"n": n}} for n in (0, 1)])
    with pytest.warns(UserWarning, match="log.*graph/1/0"):
        report.save(tmp_path / "runs.lgkit")
    assert lgkit.load(tmp_path / "runs.lgkit").state["log"] == [0]


def test_builders_entrypoints_and_subgraphs(rt):
    func = import_module(f"{rt.name}.func")
    twice = func.task(lambda n: n * 2)

    @func.entrypoint()
    def flow(given):
        return {"total": twice(given["n"]).result()}

    @func.entrypoint()
    def bare(n):
        return n * 2

    graphs = {"builder": chain(rt, Price, price=double), "flow": flow, "in": priced(rt, priced(rt))}
    assert lgkit.evaluate(graphs, cases(1, 2)).runs.matches.tolist() == [True] * 6
    report = lgkit.evaluate(bare, [{"inputs": 0, "outputs": 0}, {"inputs": 2, "outputs": 5}])
    assert report.runs.matches.tolist() == [True, False]


def test_a_deep_agent_with_an_approval():
    deepagents, (refund, paid) = pytest.importorskip("deepagents"), refunds()
    graph = deepagents.create_deep_agent(
        ScriptedChatModel(REFUNDER), [refund], interrupt_on={"refund": True}
    )
    examples = [{"inputs": ASK, "answers": given} for given in ([np.True_], [False], [])]
    report = lgkit.evaluate(graph, examples, checks=lambda outputs: len(outputs["messages"]) == 4)
    assert report.runs.status.tolist() == ["done", "done", "interrupted"]
    assert (report.runs.check.tolist(), paid) == ([True, True, False], [80])
    assert report.runs.error[2] == "No answer was given to the approval of refund."
    dbg = report.debug(2)
    dbg.approve(amount=5)
    assert (dbg.run().status, paid) == ("done", [80, 5])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("approve", [1, 2]),
        ([False, True], [2]),
        ({"decisions": [{"type": "approve"}, {"type": "reject"}]}, [1]),
        ("yes", None),
        ([True], None),
    ],
)
def test_an_answer_decides_the_calls_of_one_question(given, expected):
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware

    refund, paid = refunds()
    model = ScriptedChatModel([call("refund", amount=1) + call("refund", amount=2), "Done."])
    graph = create_agent(model, [refund], middleware=[HumanInTheLoopMiddleware({"refund": True})])
    row = lgkit.evaluate(graph, [{"inputs": ASK, "answers": [given]}]).runs.iloc[0]
    assert (row.status, sorted(paid)) == ("done" if expected else "interrupted", expected or [])
    assert expected or row.error.startswith("An answer was refused.")


def test_answers_go_to_the_questions_in_order(rt):
    graph = side_by_side(rt, a=asks(rt, "a1", "a2"), b=line(rt, inner=asks(rt, "b1")))
    scripts = [[1, None, {"x": 3}], [1], [1, 2, 3, 4]]
    report = lgkit.evaluate(graph, [{"inputs": {"n": 0}, "answers": each} for each in scripts])
    assert report.runs.status.tolist() == ["done", "interrupted", "done"]
    assert report.debug(0).state["log"] == [1, {"x": 3}, None]
    assert [each.value for each in report.debug(1).interrupts] == ["a2", "b1"]
    assert report.runs.error.tolist() == [
        None,
        'No answer was given to "a2".',
        "No question came for the answers [4].",
    ]
    assert report.summary().passed.item() == 1


@pytest.mark.parametrize("nested", [False, True])
def test_a_compiled_breakpoint_is_passed_only_by_an_answer(rt, nested):
    ran = []
    graph = priced(rt, lambda s: ran.append(s["n"]), interrupt_before=["price"])
    scripts = enumerate([[], [False], [True]])
    examples = [{"inputs": {"n": n}, "answers": each} for n, each in scripts]
    report = lgkit.evaluate(priced(rt, graph) if nested else graph, examples)
    assert (report.runs.status.tolist(), ran) == (["interrupted", "interrupted", "done"], [2])


def test_a_long_run_ends_and_an_endless_one_fails_at_its_limit(rt):
    builder = chain(rt, spin=lambda s: {"n": s["n"] + 1})
    builder.add_conditional_edges("spin", lambda s: "spin" if s["n"] < 105 else "__end__")
    graphs, config = {"long": builder, "endless": spinner(rt)}, {"recursion_limit": 110}
    report = lgkit.evaluate(graphs, [{"inputs": {"n": 0}}], config=config)
    assert report.runs.status.tolist() == ["done", "failed"]
    assert report.runs.error[1] == "It reached the recursion_limit of 110, in the loop spin → spin."
    assert report.regressions("long", "endless").values.tolist() == [[0, "passed", 1, 0]]


@dataclass
class Rates:
    rate: int
    extra: int


@pytest.mark.parametrize("shared", [{"rate": 2, "extra": 1}, Rates(2, 1)])
def test_context_and_config_reach_the_run_and_its_forks(rt, shared, recwarn):
    def price(state, runtime, config):
        rates = runtime.context
        return {"total": state["n"] * rates.rate + rates.extra + config["configurable"]["tax"]}

    graph = rt.StateGraph(Price, Rates).add_node(price).add_edge("__start__", "price")
    examples = [{"inputs": {"n": 1}, "context": each} for each in (None, {"rate": 5}, Rates(0, 0))]
    report = lgkit.evaluate(graph, examples, context=shared, config={"configurable": {"tax": 100}})
    assert [report.debug(n).state["total"] for n in range(3)] == [103, 106, 100]
    dbg = report.debug(1)
    dbg.fork(0, {"n": 2})
    dbg.run()
    assert (dbg.state["total"], report.debug(1).state["total"]) == (111, 106)
    assert [str(each.message) for each in recwarn] == []
    with pytest.raises(ValueError, match=r"'rat', which the context lacks\. Did you mean 'rate'"):
        lgkit.evaluate(graph, [{"inputs": {}, "context": {"rat": 1}}], context=shared)


@pytest.mark.parametrize("is_async", [False, True])
def test_runs_overlap_up_to_the_limit_and_keep_their_prints(rt, is_async, capsys):
    together, inside, seen = threading.Barrier(3, timeout=PATIENCE), set(), []

    def plain(state):
        inside.add(state["n"])
        together.wait()
        seen.append(len(inside))
        together.wait()
        inside.remove(state["n"])

    def price(state):
        print("before", state["n"])
        plain(state)
        print("after", state["n"])

    async def later(state):
        print("before", state["n"])
        await asyncio.to_thread(plain, state)
        print("after", state["n"])

    report = lgkit.evaluate(
        priced(rt, later if is_async else price), cases(*range(6)), max_concurrency=3
    )
    assert seen == [3] * 6
    for n in range(6):
        assert [o.text for o in report.debug(n)._view().output()] == [f"before {n}\nafter {n}\n"]
    printed = capsys.readouterr()
    assert printed.out == "" and "Evaluating" in printed.err and "0/6" in printed.err


def test_it_works_while_an_event_loop_runs_as_in_a_notebook(rt):
    async def price(state):
        return double(state)

    async def check(outputs):
        return outputs["total"] == 2

    async def in_a_cell():
        return lgkit.evaluate(priced(rt, price), cases(1, 2), checks=[check])

    assert asyncio.run(in_a_cell()).runs.check.tolist() == [True, False]


def test_ctrl_c_returns_what_has_finished(rt):
    release, ran = threading.Event(), []

    def price(state):
        if state["n"] == 2:
            _thread.interrupt_main()
            release.wait(PATIENCE)

    graph = chain(rt, Price, price=price, after=lambda s: ran.append(s["n"]) or double(s))
    before = set(threading.enumerate())
    report = lgkit.evaluate(graph, cases(0, 1, 2, 3), max_concurrency=1)
    release.set()
    for thread in set(threading.enumerate()) - before:
        if thread.name == "lgkit-debugger":
            thread.join(PATIENCE)
    assert (report.runs.example.tolist(), ran, report.passed) == ([0, 1], [0, 1], False)
    assert repr(report).startswith("Stopped after 2 of 4 runs")
    with pytest.raises(ValueError, match="stopped before that run"):
        report.debug(2)


def test_a_report_with_no_run_can_still_be_read(own):
    release = threading.Event()
    graph = priced(own, lambda state: _thread.interrupt_main() or release.wait(PATIENCE))
    report = lgkit.evaluate(graph, cases(1))
    release.set()
    assert report.runs.empty and report.summary().runs.item() == 0 and not report.passed
    assert "not run" in saved_grid(report._grid, "")


def test_a_subgraphs_own_saver_gets_nothing(rt):
    saver = rt.InMemorySaver()
    assert lgkit.evaluate(priced(rt, priced(rt, checkpointer=saver)), cases(1)).passed
    assert list(saver.list(None)) == []


def test_nothing_of_the_users_is_changed(rt):
    threads, saver = [], rt.InMemorySaver()
    cache = import_module(f"{rt.name}.cache.memory").InMemoryCache()

    def price(state, config, runtime):
        threads.append(config["configurable"]["thread_id"])
        state["profile"]["seen"].append(1)
        runtime.context["turn"] += 1
        return {"n": len(state["profile"]["seen"]) * runtime.context["turn"]}

    policy = import_module(f"{rt.name}.types").CachePolicy()
    builder = chain(rt).add_node(price, cache_policy=policy).add_edge("__start__", "price")
    graph = builder.compile(checkpointer=saver, cache=cache).with_config(thread_id="mine")
    example, context = {"inputs": {"profile": {"seen": []}}, "outputs": {"n": 1}}, {"turn": 0}
    report = lgkit.evaluate(graph, [example], repeats=3, context=context, max_concurrency=1)
    assert report.passed and len(set(threads) - {"mine"}) == 3
    dbg = report.debug(0)
    dbg.fork(0)
    dbg.run()
    assert (example["inputs"], context) == ({"profile": {"seen": []}}, {"turn": 0})
    assert list(saver.list(None)) == []


def test_each_graph_runs_its_own_code_and_a_mended_node_is_noticed(rt):
    notebook = cell("def price(state): return {'total': 1}")
    old = priced(rt, notebook["price"])
    new = priced(rt, cell("def price(state): return {'total': 2}", notebook)["price"])
    report = lgkit.evaluate({"old": old, "new": new}, cases(1), repeats=2, max_concurrency=1)
    assert report.runs.matches.tolist() == [False, False, True, True]

    def stepped_again(graph):
        dbg = report.debug(0, graph, 1)
        dbg.back()
        dbg.step()
        return len(dbg.branches), dbg.state["total"]

    assert [stepped_again("old"), stepped_again("new")] == [(1, 1), (1, 2)]
    cell("def price(state): return {'total': 3}", notebook)
    assert [stepped_again("old"), stepped_again("new")] == [(1, 1), (2, 3)]
    with pytest.warns(UserWarning, match=r"still runs the old price\(\)"):
        assert lgkit.evaluate(new, cases(1)).passed


def test_outputs_are_what_invoke_returns(rt):
    class Out(TypedDict):
        total: int

    graph = rt.StateGraph(Price, output_schema=Out).add_node(double).add_edge("__start__", "double")
    seen = []
    lgkit.evaluate(graph, cases(2), checks=[lambda outputs: not seen.append(outputs)])
    assert seen == [graph.compile().invoke({"n": 2})] == [{"total": 4}]


def test_an_input_that_fails_and_a_node_that_exits_are_rows(rt):
    def price(state):
        raise SystemExit(3)

    graph = rt.StateGraph(Price).add_node(price)
    graph.add_conditional_edges("__start__", lambda s: "price" if 1 / s["n"] else "__end__")
    report = lgkit.evaluate(graph, cases(0, 1))
    assert report.runs.status.tolist() == ["failed", "failed"]
    assert report.runs.error[1] == "SystemExit: 3"
    with pytest.raises(ValueError, match="before its first checkpoint: ZeroDivisionError"):
        report.debug(0)
