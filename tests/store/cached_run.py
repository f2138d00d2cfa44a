"""What cache-v1.sqlite holds. The first release wrote it, by running this file with its path."""

import sys
from datetime import date
from decimal import Decimal
from typing import TypedDict

from lgkit.cache.sqlite import SqliteCache
from lgkit.graph import START, StateGraph
from lgkit.types import CachePolicy

KEY, EXPIRED = (("节点", "a"), "键"), (("old",), "key")
VALUE = {"茶": [1, 2.5, None], "when": date(2024, 2, 29), "pair": (Decimal("0.10"), b"\0", {3})}


class State(TypedDict, total=False):
    name: str
    greeting: str


def graph(cache, calls):
    def greet(state):
        calls.append(state["name"])
        return {"greeting": f"你好 {state['name']}"}

    greet.__module__ = "app"  # Part of the entry's key, so it must not depend on how this is run.
    builder = StateGraph(State).add_node(greet, cache_policy=CachePolicy())
    return builder.add_edge(START, "greet").compile(cache=cache)


if __name__ == "__main__":
    written = SqliteCache(path=sys.argv[1])
    graph(written, []).invoke({"name": "李"})
    written.set({KEY: (VALUE, None), EXPIRED: (1, 0)})
