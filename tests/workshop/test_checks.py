"""Each check passes right work, however it is written, and fails wrong work, however slightly."""

import re

import pytest

from lgkit.workshop._exercises import EXERCISES
from tests.workshop.desk import desk
from tests.workshop.harmless_mutants import HARMLESS
from tests.workshop.mutants import mutants
from tests.workshop.right_answers import RIGHT
from tests.workshop.wrong_answers import WRONG

# Wrong work drops keys and misses nodes, and the runtime warns of that.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
exercises = pytest.mark.parametrize("number", EXERCISES)
THE_CHECK_BROKE = "The check can read your work"


@exercises
def test_a_slip_in_the_solution_fails_the_check(number):
    cell, reports = desk(number), []
    for change, source in mutants(cell.solution):
        try:
            reports.append((change, cell.check(source)))
        except Exception:  # The cell raised before its check, which no learner takes for a pass.
            continue
    harmless = [change for changes in HARMLESS.get(number, {}).values() for change in changes]
    assert sorted(change for change, report in reports if report) == sorted(harmless)
    assert len(reports) > len(harmless)
    assert [change for change, report in reports if THE_CHECK_BROKE in repr(report)] == []


@exercises
def test_wrong_answers_fail_for_the_right_reason(number):
    for claim, answer in WRONG[number].items():
        said = repr(desk(number).check(answer))
        assert re.search(f"^✗ .*{re.escape(claim)}", said, re.M), said
        assert THE_CHECK_BROKE not in said


@exercises
def test_right_answers_pass_after_a_wrong_one(number):
    cell = desk(number)
    assert not cell.check(next(iter(WRONG[number].values())))
    for answer in (cell.solution, *RIGHT.get(number, ())):
        report = cell.check(answer, afresh=False)
        assert report, report


@exercises
def test_an_untouched_cell_fails_and_can_be_debugged(number):
    report = desk(number).check("...")
    assert not report
    assert THE_CHECK_BROKE not in repr(report)
    shown = report.debug()
    assert shown is report or shown.history().size


@pytest.mark.parametrize(
    ("number", "answer", "said", "unsaid"),
    [
        (
            "1.2",
            'for desk in ("weather", "chat", "hours"):\n'
            '    desks.add_edge(START, "sort").add_edge("sort", desk)',
            "a plain edge is always taken",
            "reducer",
        ),
        ("4.1", 'return {"messages": ["7", "900"]}', "tool messages", "AttributeError"),
        ("12.2", 'return snapshot.values["outcome"]', "KeyError: 'outcome'", "500"),
        ("14.2", "assert graph is hasty", "with no message", "should raise"),
        (
            "14.3",
            'kept.fork(call=kept.trace().index[0], result="89", name="slip")',
            '"status": "paused"',
            "save()",
        ),
    ],
)
def test_a_report_names_the_learners_own_mistake(number, answer, said, unsaid):
    report = repr(desk(number).check(answer))
    assert said in report
    assert unsaid not in report
