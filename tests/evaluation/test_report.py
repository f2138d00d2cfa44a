"""A report's file, its errors and its grid."""

import re

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

import lgkit
from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.cli import main
from lgkit.errors import StorageError
from lgkit.widgets._grid import live_grid, opened_run, saved_grid
from tests.debugger.teams import ASK, REFUNDER, answer, refunds
from tests.evaluation.pricing import cases, priced


def test_one_file_holds_every_run(agent, tmp_path, capsys):
    refund, paid = refunds()
    graphs, path = {"旧": agent(REFUNDER, [refund]), "new": agent("No.")}, tmp_path / "runs.lgkit"
    report = lgkit.evaluate(graphs, [{"name": "退款", "inputs": ASK}], repeats=2)
    report.save(path)
    report.save(path)
    assert main(["threads", str(path)]) == 0
    names = [row.split()[-1] for row in capsys.readouterr().out.splitlines()[1:]]
    assert sorted(names) == ["new/退款/0", "new/退款/1", "旧/退款/0", "旧/退款/1"]
    dbg = lgkit.load(path, graphs["旧"], thread_id="旧/退款/1")
    assert dbg.trace().index.tolist() == report.debug("退款", "旧", 1).trace().index.tolist() != []
    assert (answer(dbg), paid) == ("Done: paid 80.", [80, 80])
    dbg.fork(call=dbg.trace().query("kind == 'tool'").index[0], result="nothing")
    dbg.run()
    assert answer(dbg) == "Done: nothing."
    with pytest.raises(StorageError, match="4 threads"):
        dbg.save(path)


def test_a_saved_question_can_be_answered_and_no_secret_is_saved(rt, tmp_path):
    secret = "sk-" + "a1B2" * 8

    def price(state, runtime):
        if state["n"] == 0:
            raise ValueError(f"bad key {runtime.context['api_key']}")
        return {"total": priced(rt, lambda s: {"total": rt.interrupt("?")}).invoke({})["total"]}

    graph, path, context = priced(rt, price), tmp_path / "runs.lgkit", {"api_key": secret}
    report = lgkit.evaluate(graph, cases(0, 1), context=context)
    report.save(path)
    assert "bad key" in repr(report) and secret not in repr(report)
    assert secret.encode() not in path.read_bytes()
    dbg = lgkit.load(path, graph, thread_id="graph/1/0", context=context)
    assert (dbg.resume(7).status, dbg.state["total"]) == ("done", 7)


def test_an_applications_database_is_not_replaced(own, tmp_path):
    with SqliteSaver(path := tmp_path / "app.db") as saver:
        for thread in "ab":
            priced(own, checkpointer=saver).invoke({"n": 1}, {"thread_id": thread})
    with pytest.raises(StorageError, match="2 threads"):
        lgkit.evaluate(priced(own), cases(1, 2)).save(path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("big",), "Name one of the graphs"),
        (("big", "nwe"), "Did you mean 'new'"),
        (("bgi", "new"), "Did you mean 'big'"),
        (("big", "new", 1), "from 0 to 0"),
    ],
)
def test_a_run_that_is_not_there(own, arguments, message):
    graphs = {"old": priced(own), "new": priced(own)}
    with pytest.raises(ValueError, match=message):
        lgkit.evaluate(graphs, [{"name": "big", "inputs": {"n": 1}}]).debug(*arguments)


def test_costs_add_up_and_an_unknown_one_is_not_taken_for_nothing(own):
    class Priced(GenericFakeChatModel):
        def _get_ls_params(self, **_):
            return {"ls_provider": "openai", "ls_model_name": "gpt-4o", "ls_model_type": "chat"}

    def price(state):
        usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
        Priced(messages=iter([AIMessage("", usage_metadata=usage if state["n"] else None)])).invoke(
            ""
        )

    known, mixed = (lgkit.evaluate(priced(own, price), cases(1, n)) for n in (2, 0))
    assert known.summary().cost.item() == pytest.approx(2 * known.debug(0).trace().cost.sum())
    assert "2,200 tokens · $0.0070" in saved_grid(known._grid, "")
    assert mixed.summary()[["tokens", "cost"]].isna().all(axis=None)


def test_users_text_stays_text_in_the_grid(own):
    text = '<img src="x">'
    examples = [{"name": text, "inputs": {"名字": text}}]
    checks = [lambda: {"key": text, "score": 0, "comment": text}]
    grid = lgkit.evaluate({text: priced(own, lambda s: {})}, examples, checks=checks)._grid
    for html in (saved_grid(grid, ""), live_grid(grid, 0), opened_run(grid, (0, 0, 0), "")):
        assert "<img" not in html and "&lt;img" in html


def test_a_long_grid_has_pages_with_the_failures_first(own):
    report = lgkit.evaluate(
        priced(own), cases(*range(60)), checks=[lambda inputs, reference_outputs: inputs["n"] != 57]
    )
    pages = [re.findall(r'data-do="open (\d+)', live_grid(report._grid, page)) for page in (0, 1)]
    assert [len(page) for page in pages] == [50, 10] and pages[0][:2] == ["57", "0"]
    assert len({*pages[0], *pages[1]}) == 60
    assert "10 more are not shown" in saved_grid(report._grid, "")


def test_a_kernel_shows_the_grid_as_a_widget_and_as_a_saved_view():
    nbclient, nbformat = map(pytest.importorskip, ["nbclient", "nbformat"])
    source = """
import lgkit
graph = lgkit.StateGraph(dict).add_node("a", lambda s: s).add_edge(lgkit.START, "a")
lgkit.evaluate(graph, [{"inputs": {}}])
"""
    cell = nbformat.v4.new_code_cell(source)
    nbclient.execute(nbformat.v4.new_notebook(cells=[cell]))
    widget, saved = (output.data for output in cell.outputs[-2:])
    assert widget["application/vnd.jupyter.widget-view+json"]["model_id"]
    assert "1 of 1 run" in saved["text/html"]
