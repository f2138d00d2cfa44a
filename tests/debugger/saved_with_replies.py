"""The graph of `saved-replies-v1.lgkit`, which holds a reply as the first release stored them."""

import operator
from typing import Annotated, TypedDict

import lgkit
from lgkit.graph import START, StateGraph
from tests.models.openai_server import OpenAIServer


class Log(TypedDict):
    n: int
    log: Annotated[list, operator.add]


def build(models):
    def ask(state):
        return {"log": [models[state["n"]].invoke("Hi").content]}

    return StateGraph(Log).add_node(ask).add_edge(START, "ask").compile()


def record(path):
    with OpenAIServer("recorded") as server:
        dbg = lgkit.debug(build([server.model()]), {"n": 0}, reuse_calls=True)
        dbg.run()
    dbg.save(path)
