import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import TypedDict

import httpx
import pytest
import websocket

import lgkit
from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.cli import main
from lgkit.graph import START, StateGraph
from lgkit.models import ScriptedChatModel, chat_model, recorded
from lgkit.types import Command, interrupt
from lgkit.workshop import _doctor
from lgkit.workshop._notebooks import bundled, default_folder
from tests.models.openai_server import OpenAIServer

LESSON = "01-state-nodes-edges.ipynb"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, "".join(capsys.readouterr())

    return run


def test_workshop_makes_the_learners_and_the_teachers_copy(run, tmp_path):
    assert (
        run("workshop", "--copy-only")[0] == run("workshop", "--copy-only", "--solutions")[0] == 0
    )
    learner, teacher = tmp_path / "lgkit-workshop", tmp_path / "lgkit-workshop-solutions"
    assert sorted(os.listdir(learner)) == [path.name for path in bundled()]
    assert b"def in_stock" in (teacher / LESSON).read_bytes()
    assert b"def in_stock" not in (learner / LESSON).read_bytes()


@pytest.mark.parametrize("options", [[], ["--solutions"]])
def test_workshop_keeps_edits_and_restores_what_was_deleted(run, tmp_path, options):
    folder = tmp_path / "我的 课程"
    run("workshop", folder, "--copy-only")
    (folder / LESSON).write_text("my work")
    (folder / "00-tour.ipynb").unlink()
    status, said = run("workshop", folder, "--copy-only", *options)
    assert (status, (folder / LESSON).read_text()) == (0, "my work")
    assert json.loads((folder / "00-tour.ipynb").read_bytes())["cells"]
    assert f"Copied 1 of {len(bundled())}" in said


@pytest.mark.parametrize("options", [[], ["--solutions"]])
def test_workshop_inside_a_copy_restores_that_copy(run, tmp_path, monkeypatch, options):
    run("workshop", "mine", "--copy-only", *options)
    monkeypatch.chdir(tmp_path / "mine")
    fresh = Path(LESSON).read_bytes()
    Path(LESSON).rename("wrecked.ipynb")
    assert run("workshop", "--copy-only", *options)[0] == 0
    assert Path(LESSON).read_bytes() == fresh
    assert not any(path.is_dir() for path in Path().iterdir())


def test_workshop_never_takes_the_other_kind_or_the_sources_for_its_copy(run, monkeypatch):
    run("workshop", "mine", "--copy-only")
    monkeypatch.chdir("mine")
    assert default_folder(solutions=True) == Path.cwd() / "lgkit-workshop-solutions"
    monkeypatch.chdir(bundled()[0].parent)
    assert default_folder(solutions=True) == Path.cwd() / "lgkit-workshop-solutions"


@pytest.mark.parametrize(
    ("first", "then", "have"), [([], ["--solutions"], "no"), (["--solutions"], [], "the")]
)
def test_workshop_says_that_a_folder_holds_the_other_kind(run, first, then, have):
    for _ in range(2):
        assert "solutions in them" not in run("workshop", "mine", "--copy-only", *first)[1]
    said = run("workshop", "mine", "--copy-only", *then)[1]
    assert f"{len(bundled()) - 1} of the lessons there have {have} solutions in them" in said


@pytest.fixture
def launched(monkeypatch):
    """The options that JupyterLab is started with. It does not start."""
    options = []
    monkeypatch.setattr("jupyterlab.labapp.LabApp.launch_instance", options.extend)
    monkeypatch.setenv("PATH", "elsewhere")
    return options


def test_workshop_passes_its_options_on(run, launched):
    assert run("workshop", "--port", 9000, "--no-browser", "--", "--debug")[0] == 0
    assert launched[-3:] == ["--port=9000", "--no-browser", "--debug"]
    assert "--port=9000 has no use" in run("workshop", "--copy-only", "--port", 9000)[1]


@pytest.mark.parametrize("port", ["-1", "65536", "web"])
def test_workshop_refuses_what_is_no_port(run, capsys, port):
    with pytest.raises(SystemExit):
        run("workshop", "--port", port)
    assert "is no port" in capsys.readouterr().err


def test_a_relative_recording_is_still_found_in_a_lesson(run, quick_doctor, launched, monkeypatch):
    recorded("replies.json", ScriptedChatModel("Paris.")).invoke("Capital?")
    monkeypatch.setenv("LGKIT_RECORDING", " 'replies.json' ")
    assert f"set it to {Path('replies.json').resolve()}" in quick_doctor()[1]
    run("workshop")
    monkeypatch.chdir("lgkit-workshop")
    assert chat_model().invoke("Capital?").text == "Paris."


def test_workshop_refuses_a_file_as_its_folder(run, tmp_path):
    (tmp_path / "notes").write_text("mine")
    status, said = run("workshop", "notes")
    assert (status, (tmp_path / "notes").read_text()) == (1, "mine")
    assert "is a file" in said


def test_workshop_without_jupyterlab_gives_the_install_command(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "jupyterlab", None)
    status, said = run("workshop")
    assert status == 1
    assert "-m pip install jupyterlab" in said


def typed(command, client, token):
    """Type a command into a new terminal of JupyterLab's, and return its exit status."""
    name = client.post(f"/api/terminals?token={token}").json()["name"]
    address = f"ws://127.0.0.1:{client.base_url.port}/terminals/websocket/{name}?token={token}"
    with closing(websocket.create_connection(address, 90, http_no_proxy=["*"])) as terminal:
        terminal.send(json.dumps(["stdin", f"{command}; echo status $?\r"]))
        said = ""
        while not (status := re.search(r"status (\d+)\r", said)):
            kind, text = json.loads(terminal.recv())
            said += text if kind == "stdout" else ""
    return int(status[1])


def test_workshop_opens_jupyterlab_on_the_tour_and_its_terminal_finds_lgkit(tmp_path):
    command = [sys.executable, "-m", "lgkit", "workshop", "--port", "0", "--", "--no-browser"]
    not_activated = {"PATH": os.defpath, "SHELL": "sh"}
    homes = {f"JUPYTER_{name}_DIR": str(tmp_path / name) for name in ("CONFIG", "RUNTIME", "DATA")}
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        env=os.environ | homes | not_activated,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as lab:
        try:
            printed = (re.search(r"(http://127.0.0.1:[1-9]\d*)(/\S+)", line) for line in lab.stderr)
            host, page = next(filter(None, printed)).groups()
            assert page.startswith("/lab/tree/00-tour.ipynb?token=")
            patient = httpx.HTTPTransport(retries=8)  # Jupyter prints before it listens.
            with httpx.Client(base_url=host, transport=patient, timeout=90) as client:
                assert client.get("/api/contents").status_code == 403
                assert client.get(page).status_code == 200
                assert len(client.get("/api/contents").json()["content"]) == len(bundled())
                assert typed("command -v lgkit", client, page.partition("token=")[2]) == 0
        finally:
            lab.terminate()
            lab.communicate()


def test_doctor_passes_a_sound_installation(run):
    status, said = run("doctor")
    assert status == 0, said
    assert re.findall(r"^ok +(\w+)", said, re.M) == [
        *("JupyterLab", "Kernel", "Widgets", "Drawing", "Notebooks", "Lesson", "Lesson", "Model")
    ]


def test_doctor_finds_a_kernel_of_another_environment(run, tmp_path, monkeypatch):
    launch = "import sys, ipykernel.kernelapp as k; sys.prefix = 'other'; k.launch_new_instance()"
    spec = tmp_path / "kernels" / "python3" / "kernel.json"
    spec.parent.mkdir(parents=True)
    argv = [sys.executable, "-c", launch, "-f", "{connection_file}"]
    spec.write_text(json.dumps({"argv": argv, "display_name": "Other", "language": "python"}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    status, said = run("doctor")
    assert status == 1
    assert re.search(r"FAULT Kernel .*another environment.*\n.*ipykernel install", said)


@pytest.fixture
def quick_doctor(run, monkeypatch):
    monkeypatch.setattr(_doctor, "_kernel", lambda: "not started")
    return lambda *options: run("doctor", *options)


def test_doctor_finds_missing_extensions_and_graphviz(quick_doctor, monkeypatch, tmp_path):
    monkeypatch.setattr("jupyter_core.paths.jupyter_path", lambda *_: [str(tmp_path)])
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setenv("PATH", str(tmp_path))
    status, said = quick_doctor()
    assert (status, re.findall(r"^FAULT (\w+)", said, re.M)) == (1, ["Widgets", "Drawing"])


def test_doctor_finds_a_model_with_no_key(quick_doctor, monkeypatch):
    monkeypatch.setenv("LGKIT_MODEL", "small")
    status, said = quick_doctor()
    assert status == 1
    assert re.search(r"FAULT Model .*OPENAI_API_KEY", said)


def test_doctor_asks_the_model_only_when_told_to(quick_doctor, monkeypatch):
    stock, order = [("check_stock", {"product": "tea"})], [("Order", {"boxes": 3})]
    faults = {
        "401": [401],
        "failed to call a tool. It answered": ["Fine", "Many."],
        "failed to read a tool's result.*400": ["Fine", stock, 400],
        "failed to give a structured reply.*400": ["Fine", stock, "12.", 400],
        "structured reply. It answered in plain text": ["Fine", stock, "12.", "Three."],
    }
    with OpenAIServer("Fine", stock, "12.", order) as server:
        monkeypatch.setenv("LGKIT_MODEL", "small")
        monkeypatch.setenv("OPENAI_BASE_URL", server.base_url)
        monkeypatch.setenv("OPENAI_API_KEY", "a-secret-key")
        status, said = quick_doctor()
        assert (status, server.requests) == (0, [])
        assert "a-secret-key" not in said
        assert re.search("Fine.*gave a structured reply", quick_doctor("--ask-model")[1])
        for fault, server.replies in faults.items():
            assert re.search(f"FAULT Model .*{fault}", quick_doctor("--ask-model")[1])


class Order(TypedDict):
    outcome: str


def approval():
    builder = StateGraph(Order).add_node("ask", lambda state: {"outcome": interrupt("Pay?")})
    return builder.add_edge(START, "ask")


@pytest.fixture
def orders(tmp_path):
    with SqliteSaver(tmp_path / "工单 1.db") as saver:
        graph = approval().compile(checkpointer=saver)
        for thread in ("小梅", "omar"):
            graph.invoke({"outcome": "open"}, {"configurable": {"thread_id": thread}})
        graph.invoke(Command(resume="paid-in-full"), {"configurable": {"thread_id": "omar"}})
    return tmp_path / "工单 1.db"


def test_threads_shows_which_are_waiting(run, orders):
    status, said = run("threads", orders)
    rows = [line.split()[2:] for line in said.splitlines()[1:]]
    assert (status, rows) == (0, [["0", "yes", "小梅"], ["1", "no", "omar"]])


def test_export_writes_the_chosen_thread(run, orders, tmp_path):
    assert run("export", orders, "--thread", "omar")[0] == 0
    assert run("export", orders, "--thread", "小梅", "-o", "mei.html")[0] == 0
    assert b"paid-in-full" in orders.with_suffix(".html").read_bytes()
    assert b"paid-in-full" not in (tmp_path / "mei.html").read_bytes()


def test_export_reads_what_the_debugger_saved(run, tmp_path):
    debugger = lgkit.debug(approval(), {"outcome": "open"})
    debugger.fork(0, {"outcome": "edited"}, name="other-way")
    debugger.save(tmp_path / "run.lgkit")
    assert run("export", "run.lgkit")[0] == 0
    assert b"other-way" in (tmp_path / "run.html").read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--thread: '小梅', 'omar'"),
        (["--thread", "omr"], "Did you mean 'omar'?"),
        (["--thread", "omar", "-o", "工单 1.db"], "is not a page"),
        (["--thread", "omar", "-o", "missing/page.html"], "missing"),
    ],
)
def test_export_refuses_and_loses_nothing(run, orders, options, message):
    before = orders.read_bytes()
    status, said = run("export", orders, *options)
    assert (status, orders.read_bytes()) == (1, before)
    assert message in said


@pytest.mark.parametrize("command", ["threads", "export"])
def test_other_files_are_named_and_left_as_they_are(run, tmp_path, command):
    (tmp_path / "notes.txt").write_text("Not a database. " * 20)
    with closing(sqlite3.connect(tmp_path / "other.db")) as connection:
        connection.execute("CREATE TABLE mine (x)")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert re.match(r"lgkit: There is no file .*typo\.db", run(command, "typo.db")[1])
    assert re.match(r"lgkit: .*notes\.txt", run(command, "notes.txt")[1])
    assert "holds no threads" in run(command, "other.db")[1]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
