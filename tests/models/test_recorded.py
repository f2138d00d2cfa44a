import asyncio
import json

import pytest
from langchain_core.callbacks import get_usage_metadata_callback
from langchain_core.messages import ToolMessage
from pydantic import BaseModel

from lgkit.models import ScriptedChatModel, chat_model, recorded

KEY = "sk-made-up-for-this-test"


def stock(product: str) -> int:
    """Count the stock."""


class Ticket(BaseModel):
    kind: str


@pytest.fixture
def path(tmp_path):
    return tmp_path / "lesson" / "replies.json"


def lesson(model):
    with_tools = model.bind_tools([stock])
    asked = with_tools.invoke("绿茶有货吗？")
    result = ToolMessage("3", tool_call_id=asked.tool_calls[0]["id"])
    chunks = list(with_tools.stream(["绿茶有货吗？", asked, result]))
    ticket = asyncio.run(model.with_structured_output(Ticket).ainvoke("Refund me"))
    return asked.tool_calls, asked.usage_metadata, [chunk.content for chunk in chunks], ticket


def test_a_class_replays_what_the_teacher_recorded(server, path):
    server.replies += [[("stock", {"product": "绿茶"})], "还有 3", [("Ticket", {"kind": "refund"})]]
    taught = lesson(recorded(path, server.model()))
    assert taught[0][0]["args"] == {"product": "绿茶"}
    assert taught[2:] == (["还", "有", " 3", ""], Ticket(kind="refund"))
    assert lesson(recorded(path)) == taught
    assert lesson(recorded(path, server.model())) == taught
    assert len(server.requests) == 3
    assert server.requests[2]["tool_choice"] == "required"
    assert "绿茶" in path.read_text(encoding="utf-8")


def test_a_lesson_is_recorded_and_replayed_unedited(server, real_model_chosen, monkeypatch, path):
    monkeypatch.setenv("LGKIT_RECORDING", str(path))
    server.replies.append(lambda body: f"at {body['temperature']}")

    def run():
        models = [chat_model("Scripted", temperature=t, base_url=server.base_url) for t in (0, 1)]
        return [model.invoke("x").content for model in models]

    assert run() == ["at 0.0", "at 1.0"]
    monkeypatch.delenv("LGKIT_MODEL")
    assert run() == ["at 0.0", "at 1.0"]
    assert len(server.requests) == 2
    assert "replays" in repr(chat_model())


def test_the_file_holds_no_secret(server, path):
    server.replies.append(f"You said {KEY}")
    model = server.model(api_key=KEY, default_headers={"X-Token": "header-secret"})
    recorded(path, model).invoke(f"My key is {KEY}", extra_headers={"X-Call": "call-secret"})
    text = path.read_text(encoding="utf-8")
    assert "You said [secret]" in text
    assert [word for word in (KEY, "-secret", "127.0.0.1") if word in text] == []


def test_a_missing_request_is_named_with_what_differs(path):
    recorded(path, ScriptedChatModel("Yes")).invoke([("system", "Be brief"), "Any tea?"])
    model = recorded(path)
    with pytest.raises(LookupError, match=r"replies.json.*message 2 is human: 'Any rice.*Any tea"):
        model.invoke([("system", "Be brief"), "Any rice?"])
    with pytest.raises(LookupError, match="with different tools"):
        model.bind_tools([stock]).invoke([("system", "Be brief"), "Any tea?"])


def test_each_replay_is_a_new_message(path):
    model = recorded(path, ScriptedChatModel("Yes"))
    assert model.invoke("x").id != model.invoke("x").id


def test_recording_counts_as_one_call(server, path):
    server.replies.append("Yes")
    with get_usage_metadata_callback() as usage:
        recorded(path, server.model()).invoke("x")
    assert usage.usage_metadata["loopback"]["total_tokens"] == 10


def test_another_model_records_afresh(server, path):
    server.replies.append(lambda body: body["model"])
    for name in "old", "new":
        assert recorded(path, server.model(model=name)).invoke("x").content == name
    assert recorded(path).invoke("x").content == "new"


def test_parallel_calls_and_models_lose_nothing(path):
    first, second = (recorded(path, ScriptedChatModel("{question}!")) for _ in range(2))
    questions = [f"q{n}" for n in range(12)]
    first.batch(questions[:6])
    second.batch(questions[6:])
    first.invoke("lone surrogate \ud83d")
    assert [m.content for m in recorded(path).batch(questions)] == [f"{q}!" for q in questions]


def test_a_failed_call_is_not_recorded(server, path):
    server.replies += [500, "Yes"]
    model = recorded(path, server.model())
    with pytest.raises(Exception, match="500"):
        model.invoke("x")
    assert model.invoke("x").content == "Yes"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_edited_on_windows_replays(path, encoding):
    recorded(path, ScriptedChatModel("有")).invoke("茶？")
    data = json.loads(path.read_bytes())
    data["exchanges"][0]["reply"]["content"] = "没有"
    text = json.dumps(data, ensure_ascii=False, indent=4, sort_keys=True)
    path.write_text(text, encoding=encoding, newline="\r\n")
    assert recorded(path).invoke("茶？").content == "没有"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{'a': 1}", "line 1 column 2"),
        ('{"cells": []}', "lgkit_recording: Field required"),
        ('{"lgkit_recording": 3, "exchanges": []}', "version 3, for a newer lgkit"),
    ],
)
def test_another_kind_of_file_is_refused_and_left_alone(tmp_path, text, cause):
    (path := tmp_path / "other.json").write_text(text)
    with pytest.raises(ValueError, match=f"other.json.*{cause}"):
        recorded(path, ScriptedChatModel("Yes"))
    assert path.read_text() == text


def test_replaying_a_file_that_is_not_there(path):
    with pytest.raises(FileNotFoundError, match=r"replies.json.*LGKIT_MODEL"):
        recorded(path)


def test_stray_spaces_line_ends_and_accent_forms_do_not_cause_a_miss(path):
    recorded(path, ScriptedChatModel("Oui")).invoke("Caf\u00e9?\nMerci")
    assert recorded(path).invoke(" Cafe\u0301?\r\nMerci\n").content == "Oui"
