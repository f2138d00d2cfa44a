"""Random graphs and scripts give the same results, streams and history on both runtimes.

COMPAT_EXAMPLES=5000 pytest tests/compat/differential -s
"""

import os
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from tests.compat.differential.cases import KINDS, make_case
from tests.compat.differential.compare import compare
from tests.compat.differential.survey import random_cases
from tests.compat.runtimes import Api

pytest.importorskip("langgraph")

LANGGRAPH = Api("langgraph")


@pytest.fixture(scope="module")
def tally():
    counts = Counter()
    yield counts
    print(*(f"\n{count:6} {name}" for name, count in sorted(counts.items())))


@st.composite
def cases(draw):
    return make_case(lambda n: draw(st.sampled_from(range(n))))


@seed(2026)
@settings(
    max_examples=int(os.environ.get("COMPAT_EXAMPLES", "60")),
    deadline=None,
    database=None,
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)
@given(cases())
def test_lgkit_agrees_with_langgraph(tally, case):
    tally["cases"] += 1
    if mismatch := compare(case, LANGGRAPH, Api("lgkit"), tally):
        pytest.fail(str(mismatch), pytrace=False)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_each_other_kind_agrees_with_pure_langgraph(kind):
    drawn = random_cases(int(os.environ.get("COMPAT_EXAMPLES", "25")), kind=kind)
    found = [str(m) for case in drawn if (m := compare(case, LANGGRAPH, Api("lgkit")))]
    assert not found, "\n\n".join(found)


def test_langgraph_agrees_with_itself():
    assert [str(m) for case in random_cases(15) if (m := compare(case, LANGGRAPH, LANGGRAPH))] == []


def altered(fault):
    """Return LangGraph with one deliberate fault."""
    api = Api("langgraph")

    class Builder(LANGGRAPH.StateGraph):
        def add_node(self, name, action, defer):
            return super().add_node(name, action, defer=defer and fault != "ignores defer")

        def compile(self, checkpointer, **options):
            if fault == "forgets a child's state" and checkpointer is True:
                checkpointer = None
            if fault == "ignores interrupt_after":
                del options["interrupt_after"]
            return super().compile(checkpointer, **options)

    api.StateGraph = Builder
    if fault == "drops custom chunks":
        api.get_stream_writer = lambda: lambda chunk: None
    if fault == "loses a Send's argument":
        api.Send = lambda node, arg: LANGGRAPH.Send(node, {})
    return api


@pytest.mark.parametrize(
    "fault, needs",
    [
        ("ignores defer", "defer=True"),
        ("forgets a child's state", "checkpointer=True"),
        ("ignores interrupt_after", "after=('"),
        ("drops custom chunks", "'custom'"),
        ("loses a Send's argument", "send=('"),
    ],
)
def test_a_fault_is_found(fault, needs):
    relevant = (case for case in random_cases(200) if needs in repr(case))
    mismatch = next(filter(None, (compare(case, LANGGRAPH, altered(fault)) for case in relevant)))
    assert mismatch.expected != mismatch.actual
    assert "expected" in str(mismatch)
