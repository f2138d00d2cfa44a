"""Examples from a DataFrame, and all that is refused before anything runs."""

import io

import numpy as np
import pandas as pd
import pytest

import lgkit
from tests.evaluation.pricing import cases, priced


def inputs_of(rt, frame, **options):
    report = lgkit.evaluate(priced(rt, lambda state: {}), frame, **options)
    states = (report.debug(name).state for name in report.runs.example)
    return report, [{k: v for k, v in state.items() if k != "log" or v} for state in states]


@pytest.mark.parametrize("options", [{}, {"dtype_backend": "numpy_nullable"}])
def test_an_empty_cell_leaves_its_key_out(rt, options):
    text = "\ufeffcase,n,rate,名字,total\r\n大,1,0.5,,\r\n小,,,李,4\r\n"
    frame = pd.read_csv(io.BytesIO(text.encode()), index_col="case", **options)
    report, states = inputs_of(rt, frame, outputs="total")
    assert [sorted(map(repr, each.items())) for each in states] == [
        ["('n', 1)", "('rate', 0.5)"],
        ["('名字', '李')"],
    ]
    assert report.runs.example.tolist() == ["大", "小"]
    assert report.runs.matches.tolist() == [pd.NA, False]
    assert "total is missing, expected 4" in repr(report)


def test_cells_keep_their_kinds(rt):
    frame = pd.DataFrame({"log": [[1, None], np.array(["a"]), None], "rate": [1.0, None, 2.0]})
    assert [repr(sorted(each.items())) for each in inputs_of(rt, frame)[1]] == [
        "[('log', [1, None]), ('rate', 1.0)]",
        "[('log', ['a'])]",
        "[('rate', 2.0)]",
    ]


def test_whole_examples_may_come_from_a_dataframes_records(own):
    frame = pd.DataFrame([{"name": "a", "answers": [], **cases(1)[0]}, {"inputs": {"n": 2}}])
    runs = lgkit.evaluate(priced(own), frame.to_dict("records")).runs
    assert runs[["example", "matches"]].to_dict("list") == {
        "example": ["a", 1],
        "matches": [True, None],
    }


FRAME = pd.DataFrame({"n": [1], "total": [2]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"examples": []}, "no examples"),
        ({"examples": {"inputs": {}}}, "a list such as"),
        ({"examples": ["hello"]}, 'Example 0 is "hello"'),
        ({"examples": [*cases(1), {"name": "b"}]}, "'b' has no 'inputs'"),
        ({"examples": [{"input": {}}]}, "Did you mean 'inputs'"),
        ({"examples": [{"inputs": {}, "answers": "yes"}]}, r'Write \["yes"\]'),
        ({"examples": [{"inputs": {}, "name": "1"}, *cases(1)]}, "Several examples are named '1'"),
        ({"examples": [*cases(1), {"inputs": {"rat": 1}}]}, "input 'rat'.*Did you mean 'rate'"),
        ({"examples": [{"inputs": {}, "outputs": {"totl": 1}}]}, "Did you mean 'total'"),
        ({"examples": [{"inputs": {}, "outputs": 4}]}, "a dict of state keys"),
        ({"outputs": ["total"]}, "columns of a DataFrame"),
        ({"examples": FRAME, "outputs": ["totl"]}, "no column. Did you mean 'total'"),
        ({"examples": FRAME.assign(totl=1), "outputs": ["totl"]}, "lacks. Did you mean 'total'"),
        ({"examples": FRAME.assign(**{"rate ": 1})}, "'rate '.*Did you mean 'rate'"),
        ({"examples": FRAME, "outputs": ["n", "total"]}, "no inputs"),
        ({"examples": pd.concat([FRAME, FRAME])}, "reset_index"),
        ({"examples": pd.concat([FRAME, FRAME], axis=1)}, "several columns"),
        ({"examples": pd.DataFrame(cases(1))}, "to_dict"),
        ({"checks": [lambda output: True]}, "'output'. Did you mean 'outputs'"),
        ({"checks": [lambda reference_output=None: True]}, "Did you mean 'reference_outputs'"),
        ({"checks": [True]}, "A check is a function"),
        ({"repeats": 0}, "1 or more"),
        ({"max_concurrency": 0}, "1 or more"),
        ({"tools": {"refund": "once"}}, "no tool 'refund'"),
        ({"config": {"configurable": {"thread_id": "t"}}}, "fresh thread"),
        ({"graphs": {}}, "no graphs"),
        ({"graphs": [1, 2]}, "as a dict"),
        ({"graphs": {"a": 1}}, "Give a StateGraph"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(rt, options, message):
    ran = []
    with pytest.raises((TypeError, ValueError), match=message):
        lgkit.evaluate(**{"graphs": priced(rt, ran.append), "examples": cases(1), **options})
    assert ran == []
