import asyncio
import operator
from typing import Annotated, TypedDict

from lgkit.cache.memory import InMemoryCache
from lgkit.graph import StateGraph
from lgkit.store.base import BaseStore
from lgkit.store.memory import InMemoryStore
from lgkit.types import CachePolicy


class State(TypedDict):
    text: str
    log: Annotated[list, operator.add]


def test_runs_share_a_store():
    def remember(state, *, store: BaseStore):
        known = [item.key for item in store.search(("notes",))]
        store.put(("notes",), state["text"], {})
        return {"log": known}

    builder = StateGraph(State).add_node(remember).set_entry_point("remember")
    graph = builder.compile(store=InMemoryStore())
    assert graph.invoke({"text": "茶"})["log"] == []
    assert asyncio.run(graph.ainvoke({"text": "coffee"}))["log"] == ["茶"]


def test_a_cached_node_runs_once_and_its_result_cannot_be_spoilt():
    calls = []

    def look_up(state):
        calls.append(state["text"])
        return {"log": [{"found": state["text"]}]}

    builder = StateGraph(State).add_node(look_up, cache_policy=CachePolicy(ttl=600))
    graph = builder.set_entry_point("look_up").compile(cache=InMemoryCache())
    for _ in range(3):
        (entry,) = graph.invoke({"text": "茶"})["log"]
        assert entry.pop("found") == "茶"
    assert calls == ["茶"]
    graph.clear_cache()
    graph.invoke({"text": "茶"})
    assert calls == ["茶", "茶"]
