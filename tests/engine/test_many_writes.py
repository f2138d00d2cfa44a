"""A wide step grows its value in place, which must give what one reducer call per write gives."""

import operator
from collections import Counter
from copy import deepcopy
from functools import reduce
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, RemoveMessage

from lgkit.checkpoint.memory import InMemorySaver
from lgkit.graph import START, StateGraph, add_messages
from lgkit.types import Send

THREAD = {"configurable": {"thread_id": "1"}}


class Reversing(list):
    def __radd__(self, other):
        return [*reversed(other), *self]


def said(first, last):
    return [[AIMessage(f"text {i}", id=str(i))] for i in range(first, last)]


CASES = {
    "lists": (operator.add, [0], [[i] for i in range(20)]),
    "a list subclass": (operator.add, [0], [[1], [2], Reversing([3]), *[[4]] * 9]),
    "tuples": (operator.add, (0,), [(i,) for i in range(20)]),
    "dicts": (operator.or_, {"a": 0}, [{i % 7: i} for i in range(20)]),
    "sets": (operator.or_, {-1}, [{i % 7} for i in range(20)]),
    "counters": (operator.or_, Counter("a"), [Counter("ab" * i) for i in range(20)]),
    "messages": (add_messages, said(0, 1)[0], said(1, 20)),
    "messages replaced and removed": (
        add_messages,
        said(0, 1)[0],
        [*said(1, 6), [AIMessage("new", id="2")], [RemoveMessage("3")], *said(3, 9)],
    ),
}


@pytest.mark.parametrize(("reducer", "first", "writes"), CASES.values(), ids=CASES)
def test_a_wide_step_equals_the_plain_fold_and_edits_nothing(reducer, first, writes):
    pristine = deepcopy((first, writes))
    seen = []

    def send_all(state):
        seen.append(state["value"])
        return [Send("write", i) for i in range(len(writes))]

    builder = StateGraph(TypedDict("State", {"value": Annotated[type(first), reducer]}))
    builder.add_node("write", lambda i: {"value": writes[i]})
    graph = builder.add_conditional_edges(START, send_all).compile(InMemorySaver())

    result = graph.invoke({"value": first}, THREAD)

    assert result == {"value": reduce(reducer, *reversed(pristine))}
    assert graph.get_state(THREAD).values == result
    assert (seen[0], writes) == (first, writes) == pristine
