from importlib import import_module
from types import SimpleNamespace

import pytest

from lgkit.debugger import Debugger
from lgkit.models import ScriptedChatModel
from lgkit.prebuilt import create_react_agent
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


@pytest.fixture(params=["lgkit", "langchain"])
def agent(request):
    """Makes an agent with a scripted model, on each runtime."""
    from langchain.agents import create_agent

    def make(script, tools=(), name=None):
        create = create_react_agent if request.param == "lgkit" else create_agent
        return create(ScriptedChatModel(script), list(tools), name=name)

    return make


@pytest.fixture(params=["live", "loaded"])
def reopen(request, tmp_path):
    def reopened(dbg, graph, **options):
        if request.param == "live":
            return dbg
        dbg.save(tmp_path / "run.lgkit")
        return Debugger.load(tmp_path / "run.lgkit", graph, **options)

    return reopened
