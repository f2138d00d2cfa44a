"""A value that is kept as a change to an earlier one comes back exactly as a deep copy would."""

import copy
import operator
import random
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

import numpy as np
import pandas as pd
import pytest

from lgkit.checkpoint._chains import Pieces
from lgkit.checkpoint._codec import DiskCodec
from lgkit.checkpoint._differences import differences, item_differences
from lgkit.checkpoint._values import Freezer, thaw
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.graph import START, StateGraph
from tests.storage.archives import load_thread, save_thread
from tests.storage.graphs import on

ALIKE = [1, 1.0, True, 0, 0.0, -0.0, False, None, "1", b"1", bytearray(b"1"), (1,), [1], {1}]


@dataclass
class Page:
    text: str
    marks: list


def exactly(value):
    """Return plain data that is equal only if the types and the order of dicts are too."""
    if isinstance(value, pd.DataFrame):
        return [(name, exactly(column.to_numpy())) for name, column in value.items()]
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, dict):
        return "dict", [(exactly(key), exactly(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value).__name__, [exactly(item) for item in value]
    if isinstance(value, set):
        return sorted(map(repr, value))
    return exactly(vars(value)) if isinstance(value, Page) else (type(value), repr(value))


class Editor:
    """Makes long values of many kinds, and small changes to them, in place where it can."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def text(self, most=600):
        size = self.random.randrange(most)
        return self.random.choice([self.random.randbytes(size // 2).hex(), "茶" * (size // 3)])

    def leaf(self):
        return self.text() if self.random.random() < 0.6 else copy.copy(self.random.choice(ALIKE))

    def state(self):
        def table(make):
            return {f"k{n}": make() for n in range(20)}

        return {
            "flat": table(self.text),
            "nested": table(lambda: {"body": self.text(), "tags": [self.leaf()]}),
            "text": self.random.randbytes(self.random.choice([2000, 40_000])).hex(),
            "list": [*(self.leaf() for _ in range(20)), table(self.text), "long" * 20_000],
            "set": {self.random.random() for _ in range(400)},
            "array": np.arange(self.random.choice([500, 10_000]), dtype=float),
            "frame": pd.DataFrame({"a": np.arange(400.0), "b": np.zeros(400)}),
            "page": Page(self.random.randbytes(2000).hex(), [1] * 300),
        }

    def change(self, value):
        choice, pick = self.random.random(), self.random.randrange
        if isinstance(value, pd.DataFrame):
            value.iloc[pick(len(value)), pick(2)] = choice
        elif isinstance(value, np.ndarray):
            value[pick(len(value)) :: pick(100, 20_000)] = choice
            value = np.roll(value, pick(50)) if choice < 0.2 else value
        elif isinstance(value, set):
            value.remove(min(value)) if value and choice < 0.3 else value.add(choice)
        elif isinstance(value, Page):
            value.text, value.marks = self.change(value.text), self.change(value.marks)
        elif isinstance(value, str):
            at = len(value) if choice < 0.4 else pick(len(value) + 1)
            value = value[:at] + self.text() + value[at + pick(300) :]
        elif isinstance(value, dict | list) and value and choice < 0.75:
            place = pick(len(value))
            place = list(value)[place] if isinstance(value, dict) else place
            if choice < 0.5:
                value[place] = self.change(value[place])
            elif choice < 0.65:
                value.pop(place)
            elif isinstance(value, dict):
                value[place] = value.pop(place)
            else:
                value.insert(pick(len(value)), value.pop(place))
        elif isinstance(value, dict):
            value[f"k{pick(1000)}" if choice < 0.99 else pick(9)] = self.leaf()
        elif isinstance(value, list):
            value.insert(self.random.choice([0, len(value)]), self.leaf())
        else:
            value = copy.copy(self.random.choice(ALIKE))
        return value


@pytest.mark.parametrize("seed", range(4))
def test_differences_turn_the_old_into_the_new(seed):
    rng = random.Random(seed)
    for _ in range(300):
        alphabet = rng.choice([b"a", b"ab", bytes(range(256))])
        old = bytes(rng.choices(alphabet, k=rng.randrange(300)))
        new = old
        for _ in range(rng.randrange(5)):
            at, there = rng.randint(0, len(new)), rng.randint(0, len(old))
            put = rng.choice([rng.randbytes(rng.randrange(9)), old[there : there + 60]])
            new = new[:at] + put + new[at + rng.randrange(40) :]
        grain = rng.randint(1, 8)
        for found in differences(old, new, grain), item_differences([*old], [*new], grain):
            made = bytearray(old)
            for start, stop, new_start, new_stop in reversed(found):
                made[start:stop] = new[new_start:new_stop]
            assert made == new


def builders():
    from langgraph.graph import StateGraph as Theirs

    return {"lgkit": StateGraph, "LangGraph": Theirs}


def editing_graph(saver, editor, seen, runtime):
    """Each call takes three steps. A node notes in `seen` what it saw, before it edits that."""
    keys = dict.fromkeys(editor.state(), Any)
    keys |= {"merged": Annotated[dict, operator.or_], "grown": Annotated[str, operator.add]}

    def edit(state):
        seen.append(copy.deepcopy(state))
        chosen = editor.random.sample(sorted(keys.keys() - {"merged", "grown"}), 4)
        # LangGraph stores in the background, so an edit in place there may reach an earlier step.
        state = state if runtime == "lgkit" else copy.deepcopy(state)
        if state["merged"] and editor.random.random() < 0.3:
            editor.change(state["merged"])
        merged = {f"k{editor.random.randrange(60)}": editor.leaf()}
        return {k: editor.change(state[k]) for k in chosen} | {
            "merged": merged,
            "grown": editor.text(),
        }

    builder = builders()[runtime](TypedDict("State", keys))
    builder.add_sequence([("a", edit), ("b", edit), ("c", edit)]).add_edge(START, "a")
    return builder.compile(checkpointer=saver)


@pytest.mark.parametrize(("seed", "runtime"), [(0, "lgkit"), (1, "lgkit"), (2, "LangGraph")])
def test_every_checkpoint_equals_a_deep_copy(place, short_chapters, tmp_path, seed, runtime):
    editor, seen, expected, ends = Editor(seed), [], {}, []
    graph = editing_graph(place.saver(), editor, seen, runtime)
    config, input = on(), editor.state() | {"merged": editor.state()["flat"], "grown": ""}
    for _ in range(12):
        seen.clear()
        seen.append(graph.invoke(input, config))
        made = list(graph.get_state_history(on(), limit=4))
        for snapshot, state in zip(reversed(made), seen, strict=True):
            expected[snapshot.config["configurable"]["checkpoint_id"]] = each_exactly(state)
        ends.append(made[0].config)
        config, input = (
            editor.random.choice([on(), on(), editor.random.choice(ends)]),
            {"grown": ""},
        )
        if editor.random.random() < 0.3:
            graph = editing_graph(place.saver(), editor, seen, runtime)

    save_thread(place.saver(), "t", tmp_path / "run.lgkit")
    for saver in place.saver(), load_thread(tmp_path / "run.lgkit")[0]:
        thread = saver._open("t")
        for id, state in expected.items():
            values = thread.checkpoints[id].values
            back = each_exactly({key: thaw(value, thread.codec) for key, value in values.items()})
            assert [key for key in back | state if back.get(key) != state.get(key)] == []
        kinds = {k for c in thread.checkpoints.values() for k, v in c.values.items() if pieced(v)}
        assert kinds == values.keys() - {"list"}


def each_exactly(state):
    return {key: exactly(value) for key, value in state.items()}


def pieced(stored):
    return isinstance(stored, Pieces)


@pytest.mark.parametrize("key", Editor(0).state())
def test_a_long_line_of_changes(key):
    editor = Editor(key)
    freezer, value, stored, past = Freezer(DiskCodec()), editor.state()[key], None, []
    for _ in range(150):
        value = editor.change(value)
        stored = freezer.freeze(value, stored)
        assert freezer.freeze(value, stored) is stored
        past.append((stored, freezer.codec.encode(value)))
    for stored, encoding in past:
        assert freezer.codec.encode(thaw(stored, freezer.codec)) == encoding


def test_what_must_be_replayed_stays_in_line_with_the_size():
    rng, freezer = random.Random(0), Freezer(DiskCodec())
    value, stored = bytearray(rng.randbytes(20_000)), None
    for _ in range(2000):
        value[rng.randrange(len(value))] ^= 1
        stored = freezer.freeze(value, stored)
        assert not pieced(stored) or (stored.depth < 120 and stored.length < 700)
    assert thaw(stored, freezer.codec) == value


class Opaque:
    def __init__(self, n):
        self.n = n


def test_memory_keeps_the_objects_of_a_value_that_changes():
    freezer = InMemorySaver()._open("t").freezer
    value, past = {"text": "x" * 5000, "same": Opaque(-1), "edited": Opaque(0)}, [None]
    for n in range(5):
        value["edited"].n = n
        past.append(freezer.freeze(value, past[-1]))
    assert all(map(pieced, past[2:]))
    back = [thaw(stored, freezer.codec) for stored in past[1:]]
    assert [(each["same"].n, each["edited"].n) for each in back] == [(-1, n) for n in range(5)]
