from typing import TypedDict

import pytest

from lgkit.graph import START, MessagesState, StateGraph
from lgkit.types import interrupt
from lgkit.workshop import check, expect, hint, solution


def test_a_report_says_what_is_right_what_is_wrong_and_where_to_look():
    def last_three(old, update):
        return old + update

    report = check("2.2", last_three)
    assert not report
    assert repr(report).splitlines()[:4] == [
        "Exercise 2.2: not yet (3 of 5 right)",
        "✓ A short list just grows",
        "✗ The oldest items fall out",
        '     Expected ["c", "d", "e"], but got ["a", "b", "c", "d", "e"].',
    ]
    assert "Where to look: call your reducer" in repr(report)


def test_a_check_judges_behaviour_and_not_text():
    assert check(" 2.2", lambda old, update: [*old, *update][::-1][:3][::-1]).passed


def test_the_learners_error_is_reported_as_text():
    def broken(old, update):
        raise ValueError("<img src=x> 坏了")

    report = check("2.2", broken)
    assert "ValueError: <img src=x> 坏了" in repr(report)
    assert "&lt;img src=x&gt;" in report._repr_html_()


def test_a_graph_that_does_not_compile_or_is_no_graph():
    builder = StateGraph(MessagesState).add_node("sort", lambda s: None).add_edge(START, "srot")
    assert "Did you mean 'sort'?" in repr(check("1.2", builder))
    assert "✗ The check is given a graph" in repr(check("1.2", None))


def test_debug_opens_the_run_that_went_wrong():
    class Claim(TypedDict):
        amount: int

    builder = StateGraph(Claim).add_node("adjust", lambda state: {"amount": interrupt("Sum?")})
    debugger = check("6.3", builder.add_edge(START, "adjust")).debug()
    assert (debugger.status, debugger.state) == ("done", {"amount": "a lot"})


@pytest.mark.parametrize("reducer", [max, lambda old, update: (old + update)[-3:]])
def test_debug_shows_the_report_if_no_run_went_wrong(reducer, capsys):
    report = check("2.2", reducer)
    assert report.debug() is report
    assert "none to step through" in capsys.readouterr().out


def test_a_wrong_call_says_how_to_call():
    with pytest.raises(TypeError, match=r'check\("6.2", builder, charges\)'):
        check("6.2")
    with pytest.raises(ValueError, match=r"'3\.1', '3\.2', '3\.3'"):
        hint("3.9")


def test_hint_and_solution(capsys):
    hint("2.2")
    assert "[-3:]" in capsys.readouterr().out
    solution(2.2)
    cell = {"check": check}
    exec(capsys.readouterr().out, cell)
    assert check("2.2", cell["last_three"])


def test_expect_prints_the_error_with_its_notes(capsys):
    with expect(LookupError):
        error = KeyError("No such route.")
        error.add_note("In node 'a'")
        raise error
    with expect(KeyError):
        pass
    assert capsys.readouterr().out == (
        "KeyError: No such route.\nIn node 'a'\nNo KeyError this time.\n"
    )


def test_expect_lets_other_errors_out():
    with pytest.raises(ZeroDivisionError), expect(KeyError):
        raise ZeroDivisionError
