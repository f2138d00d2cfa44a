import pytest

from tests.compat.runtimes import Api


@pytest.fixture(params=["langgraph", "lgkit"])
def lg(request):
    """Each runtime in turn: LangGraph proves the expectation, and lgkit must meet it."""
    if request.param == "langgraph":
        pytest.importorskip("langgraph")
    return Api(request.param)


@pytest.fixture
def kit():
    return Api("lgkit")
