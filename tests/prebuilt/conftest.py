import pytest

from tests.prebuilt.both import Library


@pytest.fixture(params=["sync", "async"])
def lg(request):
    return Library("lgkit", request.param)
