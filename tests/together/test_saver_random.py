"""LangGraph's random graphs give the same results and history on its own saver and on lgkit's.

SAVER_EXAMPLES=1000 pytest tests/together/test_saver_random.py
"""

import os

import pytest

from lgkit.checkpoint.memory import InMemorySaver
from lgkit.checkpoint.sqlite import SqliteSaver
from tests.compat.differential.compare import compare
from tests.compat.differential.survey import random_cases
from tests.compat.runtimes import Api
from tests.storage.conftest import short_chapters  # noqa: F401
from tests.together.savers import LANGGRAPH

pytest.importorskip("langgraph")

EXAMPLES = int(os.environ.get("SAVER_EXAMPLES", "20"))


def mismatches(make_saver, count, first_seed=0):
    subject = Api("langgraph")
    subject.InMemorySaver = make_saver
    found = (compare(case, LANGGRAPH, subject) for case in random_cases(count, first_seed))
    return map(str, filter(None, found))


def test_in_memory():
    assert not (found := list(mismatches(InMemorySaver, EXAMPLES))), "\n\n".join(found)


@pytest.mark.usefixtures("short_chapters")
def test_in_a_log_of_many_chapters():
    with SqliteSaver(":memory:") as saver:

        def emptied():
            saver.delete_thread("t")
            return saver

        assert not (found := list(mismatches(emptied, EXAMPLES, 10**6))), "\n\n".join(found)


def test_a_saver_that_loses_writes_is_found(monkeypatch):
    monkeypatch.setattr("lgkit._bridge.writes.TaskWrites.add_to", lambda *arguments: {})
    assert "expected" in next(mismatches(InMemorySaver, 5))
