import pytest

from tests.compat.conftest import lg as lg
from tests.together.agents import Caller


@pytest.fixture(params=["sync", "async"])
def call(request):
    return Caller(request.param == "async")
