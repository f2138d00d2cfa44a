import subprocess
import sys

import pytest
from langchain_core.caches import BaseCache
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage

from lgkit.models import ScriptedChatModel, chat_model
from lgkit.models._request_key import cache_key


def test_the_default_is_scripted_and_does_not_load_the_openai_client():
    code = (
        "import sys; from lgkit.models import chat_model;"
        "print(chat_model('Hi', temperature=0).invoke('x').content, 'openai' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "Hi False"


@pytest.mark.parametrize("name", ["loopback", " loopback\r", '"loopback"'])
def test_a_named_model_is_real_and_needs_no_key_on_ones_own_server(
    server, real_model_chosen, monkeypatch, name
):
    monkeypatch.setenv("LGKIT_MODEL", name)
    server.replies.append("Real")
    model = chat_model("Scripted", temperature=0.5)
    assert str(model.root_client.base_url).startswith(server.base_url)
    chunks = list(model.stream("x"))
    reply = sum(chunks[1:], chunks[0])
    assert (reply.content, reply.usage_metadata["total_tokens"]) == ("Real", 10)
    assert (server.requests[0]["model"], server.requests[0]["temperature"]) == ("loopback", 0.5)


def test_a_named_model_with_no_key_or_server_says_what_to_set(monkeypatch):
    monkeypatch.setenv("LGKIT_MODEL", "some-model")
    for name in "OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_API_BASE":
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(ValueError, match=r"'some-model'.*OPENAI_API_KEY.*OPENAI_BASE_URL"):
        chat_model()


class KeyFound(Exception):
    pass


class KeySpy(BaseCache):
    def lookup(self, prompt, llm_string):
        raise KeyFound(cache_key(prompt, llm_string))

    update = clear = None


def key_of(model, messages="x", **settings):
    model.cache = KeySpy()
    with pytest.raises(KeyFound) as found:
        model.invoke(messages, **settings)
    return found.value.args[0]


def test_a_request_key_ignores_ids_usage_and_the_connection(server):
    def history(kind, call_id, result="1"):
        calls = [{"name": "f", "args": {"a": 1}, "id": call_id}]
        asked = kind("", tool_calls=calls, response_metadata={"seen": call_id})
        return ["x", asked, ToolMessage(result, tool_call_id=call_id)]

    key = key_of(server.model(), history(AIMessage, "a"))
    other = server.model(api_key="other", timeout=3, max_retries=4)
    assert key_of(other, history(AIMessageChunk, "b")) == key
    assert key_of(other, history(AIMessage, "a", result="2")) != key


def test_a_request_key_tells_models_and_settings_apart(server):
    keys = [
        key_of(server.model()),
        key_of(server.model(model="a---b")),
        key_of(server.model(temperature=1)),
        key_of(server.model(), stop=["."]),
        key_of(server.model(), tools=[{"type": "function", "function": {"name": "f"}}]),
        key_of(ScriptedChatModel("one")),
        key_of(ScriptedChatModel("two")),
    ]
    assert len(set(keys)) == len(keys)


def test_a_mistyped_option_is_refused_even_while_scripted():
    assert chat_model("Hi", timeout=3, max_retries=0).invoke("x").content == "Hi"
    with pytest.raises(TypeError, match=r"'dealy'\. Did you mean 'delay'"):
        chat_model("Hi", dealy=1)
    with pytest.raises(TypeError, match=r"'dealy'\. Did you mean 'delay'"):
        ScriptedChatModel("Hi", dealy=1)
