import tracemalloc
from collections import Counter, deque, namedtuple
from dataclasses import dataclass, field
from enum import Enum

import numpy as np
import pandas as pd
import pytest
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, RemoveMessage
from pydantic import BaseModel, SecretStr

from lgkit._text import preview
from lgkit.types import Interrupt, PregelTask, StateSnapshot


@dataclass
class Order:
    item: object
    token: str = field(default="hidden", repr=False)


class Account(BaseModel):
    name: str
    key: SecretStr = SecretStr("hidden")


class Broken:
    def __repr__(self):
        raise RuntimeError


class Wrapper:
    def __init__(self, content):
        self.content = content

    def __repr__(self):
        return f"Wrapper(\n  {self.content!r})"


CALL = {"name": "stock", "args": {"item": "茶"}, "id": "1"}
BLOCKS = [{"type": "text", "text": "see"}, {"type": "image_url", "image_url": {"url": "x"}}]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ('库存 "a"\r\n\ud800', r'"库存 \"a\"\r\n\ud800"'),
        ({"a": [1, (2,), {3}, None, set(), ()]}, '{"a": [1, (2,), {3}, None, set(), ()]}'),
        ([Counter("a"), deque([1])], '[Counter({"a": 1}), deque([1])]'),
        (namedtuple("Point", "x y")(1, 2), "Point(x=1, y=2)"),
        (Enum("Colour", "RED").RED, "Colour.RED"),
        (Order("tea"), 'Order(item="tea")'),
        (Account(name="李"), "Account(name=\"李\", key=SecretStr('**********'))"),
        (AIMessage("Refunded."), "ai: Refunded."),
        (AIMessageChunk("Ref"), "ai: Ref"),
        (AIMessage("", tool_calls=[CALL]), 'ai: → stock(item="茶")'),
        (HumanMessage(BLOCKS), "human: see [image_url]"),
        (RemoveMessage(id="7"), "remove: 7"),
        (np.arange(4).reshape(2, 2), "array(2 × 2 int64: 0, 1, 2, 3)"),
        (pd.DataFrame({"价格": [1, 2]}), 'DataFrame(2 × 1: "价格")'),
        (pd.Series([1.5]), "Series(1 × float64: 1.5)"),
        ([1, Broken(), 2], "[1, <Broken: showing it raised RuntimeError>, 2]"),
        (Wrapper(1), "Wrapper( 1)"),
        (ValueError("no"), 'ValueError("no")'),
        ([1 << 20_000], "[<int of 20,001 bits>]"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_text(value, text):
    assert preview(value) == text


def test_cycles_and_depth():
    cycle = [1]
    cycle.append(cycle)
    assert preview(cycle) == "[1, …]"
    deep = []
    for _ in range(5000):
        deep = [deep]
    assert preview(deep, 10_000) == "[" * 20 + "…" + "]" * 20


def test_limit_is_exact():
    assert [preview("abc", n) for n in range(6)] == ["", "…", '"…', '"a…', '"ab…', '"abc"']


def test_large_values_are_not_copied():
    text, frame = "x" * 5_000_000, pd.DataFrame({"n": range(1_000_000)})
    values = [text, text.encode(), {text: 1}, [0] * 1_000_000, frame, frame["n"], frame.values]
    values += [Order(text), Account(name=text), AIMessage(text), Wrapper(text), KeyError(text)]
    tracemalloc.start()
    try:
        lengths = [len(preview(value)) for value in values]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert max(lengths) == 120
    assert peak < 500_000


def snapshot(values, *tasks):
    return StateSnapshot(values, tuple(t.name for t in tasks), {}, {"step": 2}, "", None, tasks, ())


def test_snapshot_shows_markup_as_text():
    task = PregelTask("1", "<n>", (), "ValueError('<e>')", (Interrupt("<q>"),))
    html = snapshot({"<k>": "<v>", "long": "<w>" * 500}, task)._repr_html_()
    for letter in "neqkvw":
        assert f"&lt;{letter}&gt;" in html
        assert f"<{letter}>" not in html
    assert "Step 2 · next: &lt;n&gt;" in html


def test_snapshot_lists_the_latest_messages():
    html = snapshot({"messages": [AIMessage(f"第{i}条") for i in range(500)]})._repr_html_()
    assert "480 earlier messages" in html
    assert "<div>ai: 第499条</div>" in html
    assert "第479条" not in html


def test_snapshot_of_a_single_value_and_of_an_unknown_thread():
    assert "[1, 2]" in snapshot([1, 2])._repr_html_()
    assert "Nothing is saved" in snapshot({})._replace(metadata=None)._repr_html_()
