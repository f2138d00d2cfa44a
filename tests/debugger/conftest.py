from importlib import import_module
from types import SimpleNamespace

import pytest

from lgkit.types import Overwrite


def runtime(name):
    graph, types = import_module(f"{name}.graph"), import_module(f"{name}.types")
    return SimpleNamespace(
        name=name,
        StateGraph=graph.StateGraph,
        MessagesState=graph.MessagesState,
        InMemorySaver=import_module(f"{name}.checkpoint.memory").InMemorySaver,
        RemainingSteps=import_module(f"{name}.managed").RemainingSteps,
        Overwrite=getattr(types, "Overwrite", Overwrite),  # LangGraph 1.0.0 has none.
        **{n: getattr(types, n) for n in ("interrupt", "Command", "Send")},
    )


@pytest.fixture(params=["lgkit", "langgraph"], scope="session")
def rt(request):
    return runtime(request.param)


@pytest.fixture(scope="session")
def own():
    return runtime("lgkit")


@pytest.fixture(scope="session")
def real():
    return runtime("langgraph")
