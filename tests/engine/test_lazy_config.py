"""A task's config is built only when something reads it, and is then the whole of it."""

from contextvars import copy_context
from typing import TypedDict

from langchain_core.runnables import RunnableLambda, ensure_config
from langchain_core.runnables.config import var_child_runnable_config

from lgkit.config import get_config
from lgkit.graph import START, StateGraph


class State(TypedDict):
    seen: object


def seen_by(node):
    graph = StateGraph(State).add_node("look", node).add_edge(START, "look").compile()
    return graph.invoke({}, {"tags": ["mine"], "configurable": {"user": "安"}})["seen"]


def test_a_node_that_reads_no_config_builds_none(monkeypatch):
    built = []
    monkeypatch.setattr("lgkit._engine.task.path_of", built.append)
    seen_by(lambda state: {"seen": 1})
    assert built == []
    seen_by(lambda state: {"seen": ensure_config()})
    assert built == ["look"]


def test_every_reader_gets_the_nodes_own_config():
    def look(state, config):
        config["configurable"]["added"] = 1
        assert get_config() is config
        inherited = var_child_runnable_config.get()
        assert {**inherited} == inherited.copy() == inherited | {} == config
        return {"seen": RunnableLambda(lambda _, config: config).invoke(None)}

    inner = seen_by(look)
    assert (inner["tags"], inner["metadata"]["langgraph_node"]) == (["mine"], "look")
    assert (inner["configurable"]["user"], inner["configurable"]["added"]) == ("安", 1)


def test_work_that_outlives_its_node_still_finds_the_config():
    late = seen_by(lambda state: {"seen": copy_context()}).run(ensure_config)
    assert (late["metadata"]["langgraph_node"], late["metadata"]["langgraph_step"]) == ("look", 1)
