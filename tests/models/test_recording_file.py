"""The file behind `recorded`: its versions, its size, its keys, and edits and accidents to it."""

import json
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lgkit.models import ScriptedChatModel, chat_model, recorded
from tests.models.recorded_lesson import TAUGHT, lesson, teacher

HERE = Path(__file__).parent
LONG = "长" * 250


@pytest.fixture
def path(tmp_path):
    return tmp_path / "replies.json"


@pytest.fixture(params=[1, 2])
def stored(request, path, monkeypatch):
    monkeypatch.setenv("LGKIT_RECORDING", str(path))
    return Path(shutil.copy(HERE / f"recording-v{request.param}.json", path))


def afresh(path):
    """Replay from the bytes alone, with nothing that is kept in memory for this path."""
    return recorded(shutil.copy(path, path.with_name("copy.json")))


def edit(path, change):
    data = json.loads(path.read_bytes())
    change(data["exchanges"])
    path.write_text(json.dumps(data))


def test_each_version_replays_and_is_left_alone(stored, server):
    before = stored.read_bytes()
    assert lesson(teacher(server.base_url)) == TAUGHT
    assert stored.read_bytes() == before


def test_each_version_is_continued(stored, server, real_model_chosen, monkeypatch):
    server.replies.append("New")
    model = teacher(server.base_url)
    for _ in range(2):
        assert (lesson(model), model.invoke("More?").content) == (TAUGHT, "New")
    assert len(server.requests) == 1
    assert json.loads(stored.read_bytes())["lgkit_recording"] == 2
    monkeypatch.delenv("LGKIT_MODEL")
    monkeypatch.setenv("LGKIT_RECORDING", str(shutil.copy(stored, stored.with_name("class.json"))))
    model = teacher(server.base_url)
    assert (lesson(model), model.invoke("More?").content) == (TAUGHT, "New")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("extra_body", [{"enable_thinking": False}, {"enable_thinking": True}]),
        ("extra_body", [{"sort_key": "a"}, {"sort_key": "b"}]),
        ("extra_body", [{"index": "db://a"}, {"index": "db://b"}]),
        ("model_kwargs", [{"modalities": ["text"]}, {"modalities": ["audio"]}]),
        ("stop_sequences", [["a"], ["b"]]),
        ("top_logprobs", [0, 1]),
    ],
)
def test_an_option_is_part_of_the_request(
    server, real_model_chosen, monkeypatch, path, name, values
):
    def run():
        models = [chat_model(base_url=server.base_url, **{name: value}) for value in values]
        return [model.invoke("x").content for model in models]

    monkeypatch.setenv("LGKIT_RECORDING", str(path))
    server.replies += ["one", "two"]
    assert run() == ["one", "two"]
    monkeypatch.delenv("LGKIT_MODEL")
    assert run() == ["one", "two"]


def test_a_calls_keywords_count_unless_they_only_deliver_it(server, path):
    server.replies += ["one", "two", "three"]
    keywords = [{}, {"extra_body": {"top_k": 1}}, {"web_search_options": {"size": "low"}}]
    for each in keywords:
        recorded(path, server.model()).invoke("x", **each)
    model = afresh(path)
    assert [model.invoke("x", **each).content for each in keywords] == ["one", "two", "three"]
    assert model.invoke("x", user="ann", timeout=3, extra_body={}).content == "one"
    with pytest.raises(LookupError, match="different extra_body"):
        model.invoke("x", extra_body={"top_k": 2})


def test_a_model_with_another_extra_body_is_asked_itself(server, path):
    server.replies.append(lambda body: body["mode"])
    for mode in "fast", "slow":
        assert recorded(path, server.model(extra_body={"mode": mode})).invoke("x").content == mode


def test_why_a_reply_ended_is_kept(server, path):
    server.replies += ["Yes", [("stock", {})]]
    recorded(path, server.model()).batch(["a", "b"], {"max_concurrency": 1})
    first, *rest = afresh(path).stream("b")
    replies = [afresh(path).invoke("a"), sum(rest, first)]
    assert [each.response_metadata["finish_reason"] for each in replies] == ["stop", "tool_calls"]


def test_secrets_in_free_form_settings_stay_out(server, path):
    def body(secret):
        source = {"authentication": {"key": secret}, "at": "db://ann:hush@shelf/", "rows": 5}
        return {"sources": [source], "access_token": secret, "other": f"sk-{secret}"}

    server.replies.append("Yes")
    live = server.model(
        api_key="hush-own-key",
        extra_body={"apiKey": "hush", "note": "uses hush-own-key"},
        model_kwargs={"extra_headers": {"X": "hush"}},
    )
    recorded(path, live).invoke("x", extra_body=body("hush-hush"), extra_headers={"Sig": "hush"})
    assert re.findall("hush|shelf|rows", path.read_text()) == ["rows"]
    assert afresh(path).invoke("x", extra_body=body("a-students-own")).content == "Yes"


@pytest.mark.parametrize("shape", ["whole", "new system message", "window", "two chats"])
def test_a_message_and_the_tools_are_written_once(path, shape):
    tool = {"name": "look", "description": f"<tool>{LONG}", "parameters": {}}
    model = recorded(path, ScriptedChatModel("ok")).bind_tools([tool])
    chats, asked = [[], []], []
    for turn in range(20):
        chat = chats[turn % 2 if shape == "two chats" else 0]
        chat.append(("human", f"<{turn}>{LONG}"))
        system = ("system", f"{turn if shape == 'new system message' else ''}{LONG}")
        asked.append([system, *chat[-5 if shape == "window" else 0 :]])
        chat.append(model.invoke(asked[-1]))
    marks = re.findall(r"<\w+>", path.read_text(encoding="utf-8"))
    assert len(marks) == len(set(marks)) == 21
    assert path.read_text(encoding="utf-8").count("messages_of") <= 40
    assert [m.content for m in afresh(path).bind_tools([tool]).batch(asked)] == ["ok"] * 20


def test_requests_that_overlap_at_random_get_their_own_replies(path):
    rng, replies = random.Random(0), iter(range(999))
    words = ["a", "b", f"c{LONG}", f"d{LONG}"]
    requests = [rng.choices(words, k=rng.randint(1, 6)) for _ in range(80)]
    model = recorded(path, ScriptedChatModel(lambda chat: str(next(replies))))
    got = [model.invoke(request).content for request in requests]
    assert len(set(got)) == len(set(map(tuple, requests)))
    assert [reply.content for reply in afresh(path).batch(requests)] == got


@pytest.fixture
def chat(path):
    model = recorded(path, ScriptedChatModel("old"))
    model.invoke([LONG])
    model.invoke([LONG, "more"])
    return model


def test_an_edited_prompt_holds_for_the_requests_that_refer_to_it(chat, path):
    edit(path, lambda all: all[0]["request"]["messages"][0].update(content="short"))
    chat.invoke("another")
    assert afresh(path).invoke(["short", "more"]).content == "old"


def test_a_reply_that_is_taken_out_is_recorded_again(chat, path):
    edit(path, lambda all: all[0].pop("reply"))
    with pytest.raises(LookupError, match="taken out"):
        recorded(path).invoke([LONG])
    recorded(path, ScriptedChatModel("new")).invoke([LONG])
    assert [m.content for m in afresh(path).batch([[LONG], [LONG, "more"]])] == ["new", "old"]


def doubled(exchanges):
    for n in range(2, 40):
        stretch = {"messages_of": n, "first": 1, "last": 2 ** (n - 1)}
        exchanges.append({"id": n + 1, "model": {}, "request": {"messages": [stretch] * 2}})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda all: all.pop(0), 'refers to exchange 1, but none.*only its "reply"'),
        (lambda all: all.append(all[0]), "two exchanges have the id 1"),
        (lambda all: all[1]["request"]["messages"][0].update(last=2), "1 to 2 of exchange 1"),
        (lambda all: all[1]["request"]["messages"][0].pop("last"), "last: Field required"),
        (doubled, "more than 100,000 messages"),
    ],
)
def test_a_broken_reference_is_named_and_nothing_is_written(chat, path, change, cause):
    edit(path, change)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"replies.json.*{cause}"):
        chat.invoke("another")
    assert path.read_bytes() == before


def test_the_manuals_example_replays(path):
    manual = (HERE.parents[1] / "docs/models.md").read_text(encoding="utf-8")
    path.write_text(re.search(r"```json\n(.*?)```", manual, re.DOTALL)[1])
    reply = recorded(path).invoke(["Any tea?", ("ai", "Yes."), "How much?"], seed=7)
    assert reply.content == "Twelve boxes."


ACCIDENT = """
import resource, signal, sys
from lgkit.models import ScriptedChatModel, recorded
model = recorded(sys.argv[1], ScriptedChatModel("new"))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (4000, resource.RLIM_INFINITY))
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
try:
    model.invoke("x" * 5000)
except OSError as error:
    print(error)
model.invoke("fits")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="It limits the size of files, as POSIX can")
@pytest.mark.parametrize("killed", [False, True])
def test_a_full_disk_or_a_kill_in_the_middle_of_a_write(chat, path, killed):
    command = [sys.executable, "-B", "-c", ACCIDENT, path, "SIG_DFL" if killed else "SIG_IGN"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode < 0, "replies.json" in result.stdout) == (killed, not killed)
    assert killed or list(path.parent.iterdir()) == [path]
    assert len(json.loads(path.read_bytes())["exchanges"]) == (2 if killed else 3)
    assert afresh(path).invoke([LONG, "more"]).content == "old"
