"""The notebooks also run on a model that knows nothing of their scripts, and on its recording."""

import json

import nbformat
import pytest

from lgkit.workshop._notebooks import bundled, exercise_of, learners_copy
from tests.models.openai_server import OpenAIServer
from tests.workshop.refresh import execute

ALWAYS_SCRIPTED_OR_NO_MODEL = ("06", "11", "13", "14")
WITH_A_MODEL = [path for path in bundled() if path.name[:2] not in ALWAYS_SCRIPTED_OR_NO_MODEL]


def filled_in(schema):
    return {
        name: field.get("enum", [{"integer": 12, "string": "phone"}[field["type"]]])[0]
        for name, field in schema.get("properties", {}).items()
    }


def stranger(request):
    """Fill in any form, call the first tool once per question, and otherwise talk."""
    if form := request.get("response_format"):
        return json.dumps(filled_in(form["json_schema"]["schema"]))
    if request.get("tools"):
        tool = request["tools"][0]["function"]
        calls = [call for said in request["messages"] for call in said.get("tool_calls", ())]
        if not calls or (request["messages"][-1]["role"] == "tool" and not called(tool, calls)):
            return [(tool["name"], filled_in(tool["parameters"]))]
    return "Words from beyond the script."


def called(tool, calls):
    return any(call["function"]["name"] == tool["name"] for call in calls)


def run(notebook):
    """Run a notebook's bytes, and return the text that each cell shows, but for the exercises."""
    cells = execute(nbformat.reads(notebook, as_version=4)).cells
    outputs = [o for c in cells if not exercise_of(c.source) for o in c.get("outputs", ())]
    return [output.get("text") or output.data["text/plain"] for output in outputs]


@pytest.fixture
def server(monkeypatch):
    with OpenAIServer(stranger) as server:
        monkeypatch.setenv("LGKIT_MODEL", "stranger")
        monkeypatch.setenv("OPENAI_BASE_URL", server.base_url)
        yield server


@pytest.mark.parametrize("path", WITH_A_MODEL, ids=lambda path: path.stem)
def test_a_notebook_runs_on_an_openai_compatible_server(path, server):
    run(path.read_bytes())
    assert server.requests


def test_a_class_replays_the_teachers_recording_of_a_lesson(server, monkeypatch, tmp_path):
    lesson = bundled()[4]  # It has tools, a stream of tokens, and async calls side by side.
    monkeypatch.setenv("LGKIT_RECORDING", str(tmp_path / "replies.json"))
    teachers = run(lesson.read_bytes())
    asked = len(server.requests)
    assert asked > 5
    assert "Words from beyond the script." in "".join(teachers)

    monkeypatch.delenv("LGKIT_MODEL")
    assert run(learners_copy(lesson)) == teachers
    assert len(server.requests) == asked
