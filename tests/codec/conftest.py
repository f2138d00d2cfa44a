import pytest

from lgkit.checkpoint._codec import DiskCodec, MemoryCodec

pytest.register_assert_rewrite("tests.codec.samples")


@pytest.fixture(params=[MemoryCodec, DiskCodec], scope="module")
def codec(request):
    return request.param()
