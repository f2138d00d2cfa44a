"""A saved file keeps the config and the context, and none of their secrets."""

import threading
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple

import pytest
from pydantic import BaseModel, PrivateAttr, SecretStr

from lgkit.debugger import Debugger
from lgkit.models import ScriptedChatModel
from tests.debugger.graphs import THREAD, line

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SECRET = "hunter2-hunter2"


@dataclass(frozen=True)
class Shop:
    city: str
    api_key: Any = None
    extra: Any = field(default=None, repr=False)


class Account(BaseModel):
    city: str
    pin: SecretStr | None = None
    _session: Any = PrivateAttr(None)


class Login(NamedTuple):
    city: str
    password: Any


def peeking(rt, seen, saver=None):
    def peek(state, config):
        seen.append((import_module(f"{rt.name}.runtime").get_runtime().context, config))

    return line(rt, saver, peek=peek)


@pytest.fixture
def saved(rt, tmp_path):
    """Return a function that saves a run, and gives a loader and what the node is called with."""

    def save(config=None, context=None):
        seen, path = [], tmp_path / "run.lgkit"
        graph = peeking(rt, seen)
        dbg = Debugger(graph, {"n": 0}, config, context=context)
        dbg.run()
        dbg.fork(0)
        dbg.save(path)
        assert SECRET.encode() not in path.read_bytes()

        def load(**given):
            dbg = Debugger.load(path, graph, **given)
            assert dbg.run().status == "done"
            return seen[-1]

        return load

    return save


def test_load_uses_what_was_saved_unless_it_is_given_others(saved):
    config = {"configurable": {"tone": "dry", "max_tokens": 9}, "tags": ["a"], "recursion_limit": 7}
    load = saved(config, Shop("Oslo", extra={"sizes": (1, 2)}))
    context, seen = load()
    assert context == Shop("Oslo", extra={"sizes": (1, 2)})
    assert (seen["configurable"]["tone"], seen["recursion_limit"]) == ("dry", 7)
    context, seen = load(context=Shop("Rome"), config={"configurable": {"tone": "warm"}})
    given = seen["configurable"]
    assert (context.city, given["tone"], given["max_tokens"]) == ("Rome", "warm", 9)


@pytest.mark.parametrize(
    ("context", "named", "kept"),
    [
        (Shop("Oslo", SECRET), "context.api_key", Shop("Oslo")),
        (Shop("Oslo", SECRET, f"use {SECRET}"), "context.extra", Shop("Oslo")),
        (Shop("Oslo", extra=threading.Lock()), "context.extra", Shop("Oslo")),
        (Shop("Oslo", extra=ScriptedChatModel("hi")), "context.extra", Shop("Oslo")),
        (Shop("Oslo", extra=[{"token": SECRET}]), r"extra\[0\].token", Shop("Oslo", extra=[{}])),
        (Account(city="Oslo", pin=SECRET), "context.pin", Account(city="Oslo", pin=None)),
        (Login("Oslo", SECRET), "context.password", Login("Oslo", None)),
        ({"city": "Oslo", "db": f"postgres://me:{SECRET}@db/x"}, "context.db", {"city": "Oslo"}),
        ({"city": "Oslo", "privateKey": SECRET.encode()}, "privateKey", {"city": "Oslo"}),
        ({"headers": {"Authorization": SECRET}}, "headers.Authorization", {"headers": {}}),
        (threading.Lock(), "'context'", None),
    ],
)
def test_what_is_left_out_of_a_context_is_named(saved, context, named, kept):
    load = saved(context=context)
    with pytest.warns(UserWarning, match=f"{named}.*context=") as caught:
        assert load()[0] == kept
    assert caught[0].filename == __file__
    assert load(context=context)[0] == context


def test_a_secret_in_a_private_attribute_or_a_circle_is_left_out(saved):
    account, circle = Account(city="Oslo"), {}
    account._session = {"cookie": SECRET}
    circle["again"] = circle
    with pytest.warns(UserWarning, match="context.account.*context.circle.again"):
        assert saved(context={"account": account, "circle": circle})()[0] == {"circle": {}}


@pytest.mark.parametrize("name", ["api_key", "openai_key", "authToken", "db_password"])
@pytest.mark.parametrize("section", ["configurable", "metadata"])
def test_a_secret_in_the_config_is_named_and_can_be_given_again(saved, section, name):
    load = saved({section: {name: SECRET, "echo": f"is {SECRET}", "tone": "dry"}})
    with pytest.warns(UserWarning, match=f"config.{section}.{name}.*config="):
        assert name not in load()[1][section]
    seen = load(config={section: {name: "new", "echo": ""}})[1][section]
    assert (seen[name], seen["tone"]) == ("new", "dry")


def test_a_file_that_is_saved_again_still_names_what_it_lacks(own, tmp_path):
    graph, path = peeking(own, []), tmp_path / "run.lgkit"
    Debugger(graph, {"n": 0}, context=Shop("Oslo", SECRET)).save(path)
    Debugger.load(path).save(path)
    with pytest.warns(UserWarning, match="context.api_key"):
        Debugger.load(path, graph)


def test_a_reopened_thread_names_what_it_was_run_with(rt):
    graph = peeking(rt, [], rt.InMemorySaver())
    config = {"configurable": {**THREAD["configurable"], "tone": "dry"}}
    Debugger(graph, {"n": 0}, config, context=Shop("Oslo"))
    with pytest.warns(UserWarning, match="config.configurable.tone.*context"):
        Debugger(graph, config=THREAD)
    Debugger(graph, config=config, context=Shop("Rome"))


def test_an_applications_thread_names_the_config_that_it_was_run_with(rt):
    graph = line(rt, rt.InMemorySaver(), a=lambda state: None)
    graph.invoke({"n": 0}, {"configurable": {"thread_id": "t", "user_id": "u7"}})
    with pytest.warns(match=r"run with 'config\.configurable\.user_id', which"):
        Debugger.load(graph.checkpointer, graph)
    Debugger.load(graph.checkpointer, graph, config={"configurable": {"user_id": "u7"}})
