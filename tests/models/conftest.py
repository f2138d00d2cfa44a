import pytest

from tests.models.openai_server import OpenAIServer


@pytest.fixture
def server():
    with OpenAIServer() as running:
        yield running


@pytest.fixture
def real_model_chosen(server, monkeypatch):
    """Set the variables that a teacher would, for the loopback server."""
    monkeypatch.setenv("LGKIT_MODEL", "loopback")
    monkeypatch.setenv("OPENAI_BASE_URL", server.base_url)
    monkeypatch.delenv("OPENAI_API_BASE", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
