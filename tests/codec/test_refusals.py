"""What cannot go to disk is refused quickly, by type and place; and no key gets there."""

import dataclasses
import pickle
import threading
from collections import defaultdict
from typing import TypedDict

import numpy as np
import ormsgpack
import pandas as pd
import pydantic
import pytest
from langchain_core.messages import AIMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI, OpenAIEmbeddings

from lgkit.checkpoint._codec import DiskCodec, MemoryCodec, UnstorableValue, _writer
from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.graph import START, StateGraph
from tests.codec.samples import Key, Order, Person, Point

codec = DiskCodec()
KEY = "sk-not-a-real-key"
LOCAL = {"api_key": KEY, "base_url": "http://127.0.0.1:9/v1"}


def refusal(value):
    with pytest.raises(UnstorableValue) as caught:
        codec.encode(value)
    return caught.value


def test_the_error_gives_type_place_cause_and_remedy():
    error = refusal({"订单": [1, Order(Point(Person(fullName=threading.Event())))]})
    assert isinstance(error, TypeError)
    assert str(error) == (
        "The Event at value['订单'][1].item.x.name cannot be stored: it is not one of the kinds of "
        "value that can be read back safely. Convert it to a dict, a dataclass or a Pydantic "
        "model, or pass it in `context=`."
    )
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_a_list_stored_item_by_item_gives_the_index():
    with pytest.raises(UnstorableValue, match=r"at value\[2\]\['f'\] cannot"):
        codec.encode_each([1, (2,), {"f": len}])


@dataclasses.dataclass
class TemporaryFile:
    path: str

    def __del__(self):
        pass


@dataclasses.dataclass
class Failure(Exception):
    code: int


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (lambda: 1, "never code"),
        (Order, "never code"),
        (defaultdict(lambda: 1), "default factory"),
        (iter([1]), r"list\(...\)"),
        (Failure(1), "repr"),
        (type("Name", (str,), {})("a"), "subclass of str"),
        (np.ma.masked_array([1]), "subclass of ndarray"),
        (np.zeros(1, [("a", "O")]), "dtype"),
        (pd.Series([1], dtype="Sparse[int]"), "SparseArray"),
        (TemporaryFile("a"), "__del__"),
        (Person.model_construct(), "field 'name' has no value"),
        ([memoryview(b"a")], "memoryview"),
        ([ormsgpack.Ext(1, b"a")], "Ext"),
    ],
)
def test_each_refusal_has_its_own_words(value, words):
    with pytest.raises(UnstorableValue, match=words):
        codec.encode(value)


def _private(secret):
    person = Person(fullName="a")
    person._seen.append(secret)
    return person


@pytest.fixture(scope="module")
def secrets():
    model = ChatOpenAI(model="m", **LOCAL)
    return [
        pydantic.SecretStr(KEY),
        pydantic.SecretBytes(KEY.encode()),
        model,
        model.root_client,
        model.bind(stop=["."]),
        ChatPromptTemplate(["{a}"]) | model,
        OpenAIEmbeddings(**LOCAL),
    ]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda secret: secret,
        lambda secret: {"a": [({"b": secret},)]},
        Key,
        _private,
        lambda secret: Person(fullName="a", extra=secret),
        lambda secret: AIMessage("a", additional_kwargs={"key": secret}),
        lambda secret: pd.DataFrame({"a": np.fromiter([secret], object)}),
    ],
)
def test_secrets_and_clients_are_refused_at_any_depth(secrets, wrap):
    for secret in secrets:
        error = refusal(wrap(secret))
        assert error.type_name == type(secret).__name__
        assert "secret" in error.reason or "API key" in error.reason
        assert KEY not in str(error)


def test_in_memory_a_key_stays_out_of_the_bytes_too(secrets):
    memory = MemoryCodec()
    encoded = memory.encode(secrets)
    assert KEY.encode() not in encoded
    assert memory.decode(encoded)[0].get_secret_value() == KEY


def wrapped(wrap, times, value=1):
    for _ in range(times):
        value = wrap(value)
    return value


@pytest.mark.parametrize("wrap", [lambda x: [x], lambda x: (x,), lambda x: {"a": x}])
def test_nesting_up_to_the_limit_and_no_further(wrap):
    deepest = wrapped(wrap, 199)
    assert codec.decode(codec.encode(deepest)) == deepest
    for depth in (201, 5000):
        error = refusal(wrapped(wrap, depth))
        assert "more than 200 levels" in error.reason
        assert len(str(error)) < 250


def test_a_cycle_is_named():
    order = Order(None)
    order.notes += [order, order]
    assert str(refusal([order])).startswith(
        "The Order at value[0].notes[0] cannot be stored: it contains itself."
    )


@pytest.mark.parametrize(
    "build",
    [
        lambda: wrapped(lambda x: [x, x], 60),
        lambda: wrapped(lambda x: (x, x), 60),
        lambda: ["x" * 1_000_000] * 50_000,
        lambda: [{"x" * 1_000_000: 1}] * 40_000,
        lambda: np.broadcast_to(1.0, (10**6, 10**6)),
    ],
)
def test_shared_parts_cannot_multiply_past_the_size_limit(build, monkeypatch):
    monkeypatch.setattr(_writer, "MAX_BYTES", 5_000_000)
    assert "more than 500 MB" in refusal(build()).reason


def test_a_large_item_repeated_in_a_list_is_encoded_once():
    encodeds = codec.encode_each(["x" * 1_000_000] * 50_000)
    assert len(set(map(id, encodeds))) == 1


def test_a_graph_names_the_node_and_the_key_and_the_file_stays_clean(secrets, tmp_path):
    class State(TypedDict):
        tools: dict

    builder = StateGraph(State).add_node("配置", lambda state: {"tools": {"model": secrets[2]}})
    with SqliteSaver(tmp_path / "history.db") as saver:
        graph = builder.add_edge(START, "配置").compile(checkpointer=saver)
        with pytest.raises(TypeError, match=r"配置.*'tools'.*ChatOpenAI at value\['model'\]"):
            graph.invoke({"tools": {"mark": "stored"}}, {"configurable": {"thread_id": "1"}})
    content = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"stored" in content
    assert KEY.encode() not in content
