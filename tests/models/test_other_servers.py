"""`chat_model` on a server that is not OpenAI's."""

import pytest
from pydantic import BaseModel

from lgkit.models import chat_model
from tests.models.openai_server import OpenAIServer


class Verdict(BaseModel):
    ok: bool


@pytest.fixture
def server(monkeypatch):
    """Refuses a schema as the format of the reply, as DeepSeek does."""

    def reply(body):
        return 400 if "response_format" in body else [("Verdict", {"ok": True})]

    with OpenAIServer(reply) as server:
        monkeypatch.setenv("LGKIT_MODEL", "small")
        monkeypatch.setenv("OPENAI_BASE_URL", server.base_url)
        yield server


def test_structured_output_goes_by_tool_call_unless_told_otherwise(server):
    assert chat_model().with_structured_output(Verdict).invoke("Ok?") == Verdict(ok=True)
    with pytest.raises(Exception, match="400"):
        chat_model().with_structured_output(Verdict, method="json_schema").invoke("Ok?")


@pytest.mark.parametrize("text", ['{"think": false}', """ '{ "think":false }'\r\n"""])
def test_the_extra_body_is_sent_and_a_recording_replays_without_it(
    server, monkeypatch, tmp_path, text
):
    monkeypatch.setenv("LGKIT_EXTRA_BODY", text)
    monkeypatch.setenv("LGKIT_RECORDING", str(tmp_path / "replies.json"))
    chat_model().with_structured_output(Verdict).invoke("Ok?")
    for name in "LGKIT_MODEL", "LGKIT_EXTRA_BODY":
        monkeypatch.delenv(name)
    assert chat_model().with_structured_output(Verdict).invoke("Ok?").ok
    assert [body["think"] for body in server.requests] == [False]


@pytest.mark.parametrize("text", ["{think: false}", "{'think': False}", "[1]"])
def test_an_extra_body_that_is_no_json_object_is_refused(server, monkeypatch, text):
    monkeypatch.setenv("LGKIT_EXTRA_BODY", text)
    with pytest.raises(ValueError, match="LGKIT_EXTRA_BODY is not a JSON object"):
        chat_model()
