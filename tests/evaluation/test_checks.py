"""What checks are given and what they may return, with those of two other libraries."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

import lgkit
from lgkit.models import ScriptedChatModel, call
from tests.debugger.teams import ASK, REFUNDER, refunds
from tests.evaluation.pricing import cases, priced


def test_each_form_of_result_gets_a_column(own):
    def near(outputs, /, reference_outputs, within):
        return np.abs(outputs.pop("total") - reference_outputs.pop("total")) <= within

    checks = [
        partial(near, within=1),
        partial(near, within=-1),
        lambda inputs: inputs["n"] / 2,
        lambda **given: {"key": "cost", "score": len(given) == 4},
        lambda inputs: [{"key": "好", "score": True if inputs["n"] == 1 else None}],
    ]
    report = lgkit.evaluate(priced(own), cases(1, 2), checks=checks)
    assert report.runs.iloc[:, 5:-4].to_dict("list") == {
        "near": [True, True],
        "near_2": [False, False],
        "check": [0.5, 1],
        "cost_2": [True, True],
        "好": [True, None],
    }
    assert report.summary().iloc[0, :5].tolist() == [1, 0, 0.75, 1, 1]
    assert "near failed; check is 0.5" in repr(report)


@pytest.mark.parametrize(
    ("wrong", "error"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: pytest.fail("no"), "Failed: no"),
        (lambda: None, "It returned None"),
        (lambda: "yes", 'It returned "yes"'),
        (lambda: float("nan"), "It returned nan"),
        (list, "It returned []"),
    ],
)
def test_a_check_that_goes_wrong_fails_its_run_alone(own, wrong, error):
    def picky(inputs):
        return wrong() if inputs["n"] == 1 else {"key": "fine", "score": True}

    runs = lgkit.evaluate(priced(own), cases(1, 2), checks=[picky, lambda: True]).runs
    assert runs[["status", "fine", "check"]].values.tolist() == [
        ["done", False, True],
        ["done", True, True],
    ]
    assert runs.error[0].startswith("Check 'picky' raised") and error in runs.error[0]


@pytest.mark.parametrize(
    ("found", "expected", "equal"),
    [
        (4, 4.0, True),
        (np.int64(4), 4, True),
        (4, "4", False),
        (np.arange(3), np.arange(3), True),
        (np.arange(3), np.ones(3), False),
        (np.zeros(3), np.int64(0), False),
        (pd.DataFrame({"a": [1]}), pd.DataFrame({"a": [1]}), True),
        ([AIMessage("a", id="1")], [AIMessage("a")], True),
        ([AIMessage("a")], [AIMessage("b")], False),
    ],
)
def test_matches(own, found, expected, equal):
    examples = [{"inputs": {}, "outputs": {"total": expected}}]
    runs = lgkit.evaluate(priced(own, lambda state: {"total": found}), examples).runs
    assert runs[["matches", "error"]].values.tolist() == [[equal, None]]


def test_evaluators_of_agentevals_work_unchanged(agent):
    match = pytest.importorskip("agentevals.trajectory.match")

    def way(amount):
        asks = AIMessage("", tool_calls=[{"name": "refund", "args": {"amount": amount}, "id": "1"}])
        said = [HumanMessage("refund"), asks, ToolMessage("paid", tool_call_id="1"), AIMessage("")]
        return {"inputs": ASK, "outputs": {"messages": said}}

    checks = [
        match.create_trajectory_match_evaluator(),
        match.create_async_trajectory_match_evaluator(trajectory_match_mode="unordered"),
    ]
    runs = lgkit.evaluate(agent(REFUNDER, [refunds()[0]]), [way(80), way(8)], checks=checks).runs
    assert runs.error.tolist() == [None, None]
    assert runs.trajectory_strict_match.tolist() == [True, False]
    assert runs.trajectory_unordered_match.tolist() == [True, False]


def test_evaluators_of_openevals_work_unchanged(rt):
    openevals = pytest.importorskip("openevals")

    def judge(chat):
        return call("score", reasoning="I looked.", score="2" in chat.question)

    checks = [
        openevals.exact_match,
        openevals.exact_match_async,
        openevals.create_llm_as_judge(
            prompt="{outputs}", judge=ScriptedChatModel(judge), feedback_key="judged"
        ),
    ]
    examples = [{"inputs": {"n": n}, "outputs": {"n": 1, "total": 2, "log": []}} for n in (1, 3)]
    report = lgkit.evaluate(priced(rt), examples, checks=checks)
    assert report.runs[["exact_match", "exact_match_2", "judged", "error"]].values.tolist() == [
        [True, True, True, None],
        [False, False, False, None],
    ]
    assert repr(report).endswith("judged: I looked")
    assert report.runs.tokens.tolist() == [0, 0]
