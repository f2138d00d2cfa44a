"""`load` copies a thread from a saver of either runtime, or from LangGraph's own file."""

import asyncio
import datetime
import enum
import pickle
import shutil
import sqlite3
import subprocess
import sys
import uuid
from contextlib import closing, suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy
import ormsgpack
import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, AIMessageChunk, RemoveMessage, ToolMessage
from pydantic import BaseModel, SecretStr, field_validator

import lgkit
from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.cli import main
from lgkit.errors import StorageError
from tests.together.savers import LANGGRAPH, LGKIT, Box, Items, Plan, story, thread

TheirSaver = pytest.importorskip("langgraph.checkpoint.sqlite").SqliteSaver

CASE = thread("case")
built = []


def says(name):
    return lambda state: {"items": [name]}


def shop(runtime, saver=None):
    def ask(state):
        return {"items": [runtime.interrupt("ok?")]}

    inner = runtime.graph("x>y", Items, x=says("x"), y=says("y"))
    return runtime.builder("sub>ask", Items, sub=inner, ask=ask).compile(saver)


@pytest.fixture
def path(tmp_path):
    (folder := tmp_path / "生产 #1?").mkdir()
    return folder / "app.db"


@pytest.fixture
def theirs(path):
    with TheirSaver.from_conn_string(str(path)) as saver:
        yield saver


def files_in(folder):
    """Another process reads them, since closing a file drops this process's locks on it."""
    code = (
        "import hashlib, pathlib, sys\n"
        "for file in sorted(pathlib.Path(sys.argv[1]).iterdir()):\n"
        "    print(file.name, hashlib.sha1(file.read_bytes()).hexdigest())"
    )
    return subprocess.check_output([sys.executable, "-c", code, folder], text=True).splitlines()


def holding(saver, value):
    LANGGRAPH.builder("a", Box, a=lambda s: {"value": value}).compile(saver).invoke({}, CASE)


@pytest.mark.parametrize(
    ("runtime", "kind"),
    [(LGKIT, "memory"), (LGKIT, "lgkit")]
    + [(LANGGRAPH, kind) for kind in ("memory", "lgkit", "theirs")],
)
def test_a_saver_is_copied_and_stays_as_it_was(runtime, kind, theirs):
    with SqliteSaver(":memory:") as ours:
        saver = {"memory": runtime.InMemorySaver(), "lgkit": ours, "theirs": theirs}[kind]
        graph = shop(runtime, saver)
        graph.invoke({"items": []}, CASE)
        before = story(graph, CASE), len(list(saver.list(None)))

        dbg = lgkit.load(saver)
        assert (dbg.state, dbg.interrupts[0].value) == ({"items": ["x", "y"]}, "ok?")
        dbg.goto(1)
        dbg.browse()
        assert (dbg.run().nodes, dbg.state) == (("x", "y"), {"items": ["x", "y"]})

        dbg = lgkit.load(saver, graph, thread_id="case")
        dbg.resume("yes")
        assert dbg.state == {"items": ["x", "y", "yes"]}
        dbg.fork(0, {"items": ["edit"]})
        assert dbg.run().status == "interrupted"
        assert (story(graph, CASE), len(list(saver.list(None)))) == before


def test_an_async_saver_is_read_from_its_own_loop():
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    async def cell():
        async with AsyncSqliteSaver.from_conn_string(":memory:") as saver:
            await shop(LANGGRAPH, saver).ainvoke({"items": []}, CASE)
            return lgkit.load(saver).state

    assert asyncio.run(cell()) == {"items": ["x", "y"]}


def test_what_is_no_source_is_refused(path):
    with pytest.raises(TypeError, match=r"graph\.checkpointer"):
        lgkit.load(shop(LGKIT))
    with pytest.raises(TypeError, match="`with` block"):
        lgkit.load(TheirSaver.from_conn_string(str(path)))
    with pytest.raises(ValueError, match=r"Cannot load a URL[^@]*$"):
        lgkit.load("postgresql://me:word@127.0.0.1/shop")
    with pytest.raises(StorageError, match="This InMemorySaver holds no"):
        lgkit.load(LANGGRAPH.InMemorySaver())


def test_several_threads_are_listed(path, theirs):
    for name in ("alpha", "乙"):
        shop(LANGGRAPH, theirs).invoke({"items": [name]}, thread(name))
    for source in (path, theirs):
        with pytest.raises(ValueError, match=r"2 threads: .*alpha.*乙.*thread_id="):
            lgkit.load(source)
        with pytest.raises(ValueError, match=r"no thread 'alpah'.*alpha"):
            lgkit.load(source, thread_id="alpah")
        assert lgkit.load(source, config=thread("乙")).state["items"][0] == "乙"


def test_one_file_may_have_threads_of_both_runtimes(path, theirs):
    with SqliteSaver(path) as ours:
        shop(LGKIT, ours).invoke({"items": ["ours"]}, thread("ours"))
    shop(LANGGRAPH, theirs).invoke({"items": ["theirs"]}, thread("theirs"))
    for name in ("theirs", "ours"):
        assert lgkit.load(path, thread_id=name).state["items"][0] == name


@pytest.mark.parametrize("left", ["", "-wal", "-wal -shm"])
def test_a_file_that_was_left_behind_is_read_whole_and_not_changed(path, tmp_path, left):
    (copy := tmp_path / "copy").mkdir()
    with TheirSaver.from_conn_string(str(path)) as saver:
        shop(LANGGRAPH, saver).invoke({"items": []}, CASE)
        if not left:
            saver.conn.close()
        for suffix in ("", *left.split()):
            shutil.copy(f"{path}{suffix}", copy)
    before = files_in(copy)
    dbg = lgkit.load(copy / path.name, shop(LANGGRAPH))
    dbg.resume("yes")
    assert (dbg.state, files_in(copy)) == ({"items": ["x", "y", "yes"]}, before)


def test_a_file_in_use_is_read_with_its_log(path, theirs):
    graph = shop(LANGGRAPH, theirs)
    graph.invoke({"items": []}, CASE)
    before = files_in(path.parent)
    code = "import lgkit, sys; print(lgkit.load(sys.argv[1]).state)"
    seen = subprocess.check_output([sys.executable, "-c", code, path], text=True)
    assert (seen.strip(), files_in(path.parent)) == ("{'items': ['x', 'y']}", before)
    assert lgkit.load(path).state == {"items": ["x", "y"]}
    assert files_in(path.parent)[::2] == before[::2]  # One process has one index of the log.
    assert graph.invoke(LANGGRAPH.Command(resume=1), CASE) == {"items": ["x", "y", 1]}


class Size(enum.Enum):
    SMALL = "s"


class Point(NamedTuple):
    x: int


@dataclass
class Line:
    size: Size

    def __post_init__(self):
        built.append("Line")


class Part(BaseModel):
    name: str


class Machine(BaseModel):
    parts: list[Part]

    @field_validator("parts")
    @classmethod
    def note(cls, parts):
        built.append("Machine")
        return parts


def test_values_come_back_without_running_constructors(path, theirs):
    zone = datetime.timezone(datetime.timedelta(hours=8))
    value = [
        *(datetime.datetime(2024, 1, 2, tzinfo=zone), datetime.date.max, datetime.time(3), zone),
        *({1}, frozenset("a"), uuid.uuid4(), Decimal("1.50"), Path("a/b"), b"\0", {1: None}),
        *(AIMessage("a", id="1"), AIMessageChunk("b"), ToolMessage("c", tool_call_id="2")),
        *(RemoveMessage("1"), Document("d"), SecretStr("key"), LANGGRAPH.Send("a", 1)),
        *(Line(Size.SMALL), Point(1)),
    ]
    holding(theirs, [numpy.arange(3), *value])
    built.clear()
    array, *read = lgkit.load(path).state["value"]
    assert (array.tolist(), read, built) == ([0, 1, 2], value, [])
    assert list(map(type, read)) == list(map(type, value))


def test_a_model_is_validated_only_for_its_graph(path, theirs):
    holding(theirs, machine := Machine(parts=[Part(name="cog")]))
    built.clear()
    shown = lgkit.load(path).state["value"]
    assert (repr(shown), built) == (
        f"<Placeholder {__name__}.Machine(parts=[{{'name': 'cog'}}])>",
        [],
    )
    assert lgkit.load(path, LANGGRAPH.graph("a", Box)).state["value"] == machine


def overwrite_results(saver, kind, content):
    with saver.cursor() as cursor:
        cursor.execute(
            "UPDATE writes SET type = ?, value = ? WHERE channel = 'value'", [kind, content]
        )


@pytest.mark.parametrize("graph", [None, LANGGRAPH.graph("a", Box)])
@pytest.mark.parametrize("code", range(6))
def test_nothing_that_the_file_names_is_imported_or_called(path, theirs, monkeypatch, code, graph):
    monkeypatch.syspath_prepend(path.parent)
    path.with_name("unloaded.py").write_text("class Thing: pass")
    target = str(path.with_name("made"))
    given = [target, [target], {"path": target}, target, {"path": target}, {"path": target}][code]
    names = [("unloaded", "Thing"), ("os", "mkdir"), ("logging", "FileHandler")]
    objects = [ormsgpack.Ext(code, ormsgpack.packb([*each, given, "__call__"])) for each in names]
    inside_a_set = ormsgpack.Ext(0, ormsgpack.packb(["builtins", "set", objects]))

    class Planting(type(theirs.serde)):
        def dumps_typed(self, value):
            kind, content = super().dumps_typed(value)
            return kind, content.replace(ormsgpack.packb("here"), ormsgpack.packb(inside_a_set))

    theirs.serde = Planting()
    holding(theirs, "here")
    read = lgkit.load(path, graph).state["value"]
    assert {each.type_name for each in read} == {".".join(each) for each in names}
    assert "unloaded" not in sys.modules and not Path(target).exists()


class Pickled:
    def __reduce__(self):
        return note_unpickling, ()


def note_unpickling():
    built.append("unpickled")


@pytest.mark.parametrize("kind", ["pickle", "json", "msgpack+aes"])
def test_a_pickle_is_refused(path, theirs, kind):
    holding(theirs, 1)
    overwrite_results(theirs, kind, pickle.dumps(Pickled()))
    built.clear()
    with pytest.raises(StorageError, match=r"thread 'case' .* stored as '.*pass that saver"):
        lgkit.load(path)
    assert not built


def test_damage_is_reported(path, theirs):
    holding(theirs, 1)
    overwrite_results(theirs, "msgpack", b"\x92\x01")
    with pytest.raises(StorageError, match=r"thread 'case' .* damaged"):
        lgkit.load(path)


def test_a_file_from_before_tasks_had_paths(path):
    with TheirSaver.from_conn_string(str(path)) as saver:
        shop(LANGGRAPH, saver).invoke({"items": []}, CASE)
    with closing(sqlite3.connect(path)) as connection:
        if "task_path" in str(connection.execute("PRAGMA table_info(writes)").fetchall()):
            connection.execute("ALTER TABLE writes DROP COLUMN task_path")
    assert list(lgkit.load(path).history()["nodes"]) == [(), ("sub",)]


@pytest.mark.parametrize("missing", ["langgraph", "langgraph.checkpoint.sqlite"])
def test_it_says_what_to_install(path, theirs, missing):
    holding(theirs, 1)
    code = f"import sys; sys.modules[{missing!r}] = None; import lgkit; lgkit.load(sys.argv[1])"
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert "pip install langgraph langgraph-checkpoint-sqlite" in done.stderr.splitlines()[-1]


def test_a_deep_agent_and_its_sub_agent_are_read_without_the_code(path, theirs):
    deepagents = pytest.importorskip("deepagents")
    writer = Plan(calls=[("write_file", {"file_path": "/notes.txt", "content": "北京"})])
    helper = {"name": "helper", "description": "Helps.", "system_prompt": "Help.", "model": writer}
    boss = Plan(calls=[("task", {"description": "Take notes.", "subagent_type": "helper"})])
    agent = deepagents.create_deep_agent(boss, subagents=[helper], checkpointer=theirs)
    for text in ("first", "second"):
        result = agent.invoke({"messages": text}, CASE)
    dbg = lgkit.load(path)
    assert "北京" in str(result["files"])
    assert (dbg.state["messages"], dbg.state["files"]) == (result["messages"], result["files"])
    dbg.goto(list(dbg.history()["nodes"]).index(("tools",)))
    dbg.browse()
    dbg.run()
    assert [each.type for each in dbg.state["messages"]] == ["human", "ai", "tool", "ai"]
    assert (dbg.state["messages"][0].text, dbg.state["files"]) == ("Take notes.", result["files"])


def test_the_commands_take_the_file(path, theirs, capsys):
    graph = shop(LANGGRAPH, theirs)
    for name in ("waits", "结束"):
        graph.invoke({"items": [f"of {name}"]}, thread(name))
    graph.invoke(LANGGRAPH.Command(resume="yes"), thread("结束"))
    assert main(["threads", str(path)]) == 0
    rows = [line.split()[2:] for line in capsys.readouterr().out.splitlines()[1:]]
    assert rows == [["1", "yes", "waits"], ["2", "no", "结束"]]
    assert main(["export", str(path)]) == 1
    assert "--thread" in capsys.readouterr().err
    assert main(["export", str(path), "--thread", "waits"]) == 0
    assert "of waits" in path.with_suffix(".html").read_text(encoding="utf-8")

    with theirs.cursor() as cursor:
        cursor.execute("UPDATE checkpoints SET type = 'pickle' WHERE thread_id = 'waits'")
    assert main(["threads", str(path)]) == 1
    printed = capsys.readouterr()
    assert "结束" in printed.out and "thread 'waits'" in printed.err


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("last", ["failed", "failed, answered by id", "interrupted"])
def test_of_a_question_and_an_error_the_later_counts(path, theirs, capsys, last, nested):
    def node(state):
        if not down:
            LANGGRAPH.interrupt("ok?")
        raise OSError("down")

    action = LANGGRAPH.graph("b", Box, b=node) if nested else node
    graph = LANGGRAPH.builder("a", Box, a=action).compile(theirs)
    if down := last == "interrupted":
        with pytest.raises(OSError, match="down"):
            graph.invoke({}, CASE)
        down = False
        graph.invoke(None, CASE)
    else:
        (asked,) = graph.invoke({}, CASE)["__interrupt__"]
        with pytest.raises(OSError, match="down"):
            graph.invoke(LANGGRAPH.Command(resume=1 if last == "failed" else {asked.id: 1}), CASE)
    assert lgkit.load(path).status == last.partition(",")[0]
    main(["threads", str(path)])
    assert capsys.readouterr().out.split()[-2] == ("yes" if last == "interrupted" else "no")


def test_a_sub_agent_that_waits_for_approval_is_entered_and_approved(path, theirs):
    deepagents = pytest.importorskip("deepagents")
    paid = []

    def refund(amount: int) -> str:
        """Pay back."""
        paid.append(amount)
        return "paid"

    helper = {"name": "助手", "description": "Helps.", "system_prompt": "Help.", "tools": [refund]}
    helper |= {"model": Plan(calls=[("refund", {"amount": 9})]), "interrupt_on": {"refund": True}}
    boss = Plan(calls=[("task", {"description": "Refund.", "subagent_type": "助手"})])
    agent = deepagents.create_deep_agent(boss, subagents=[helper], checkpointer=theirs)
    agent.invoke({"messages": "Help."}, CASE)
    dbg = lgkit.load(path)
    dbg.step_into()
    assert dbg.state["messages"][-1].tool_calls[0]["args"] == {"amount": 9}
    dbg = lgkit.load(path, agent)
    dbg.resume({"decisions": [{"type": "approve"}]})
    assert (dbg.run().status, paid, len(agent.get_state(CASE).interrupts)) == ("done", [9], 1)


@pytest.mark.parametrize("attached", [False, True])
@pytest.mark.parametrize("status", ["interrupted", "failed"])
def test_an_entrypoint_that_has_never_returned(path, theirs, status, attached):
    from langgraph.func import entrypoint, task

    ran, down = [], [status == "failed"]

    @task
    def double(n):
        ran.append(n)
        return n * 2

    @entrypoint(checkpointer=theirs)
    def flow(n):
        doubled = double(n).result()
        if down and down.pop():
            raise OSError("down")
        return [doubled, LANGGRAPH.interrupt("ok?")]

    with suppress(OSError):
        flow.invoke(3, CASE)
    assert (lgkit.load(path).status, lgkit.load(path).next) == (status, ("entrypoint",))
    dbg = lgkit.debug(flow, config=CASE) if attached else lgkit.load(path, flow)
    assert (dbg.status, dbg.next) == (status, ("flow",))
    dbg.run()
    dbg.resume("yes")
    assert (dbg.state, ran) == ([6, "yes"], [3])


def test_a_checkpoint_id_counts_for_more_than_the_saved_cursor(path):
    dbg = lgkit.debug(graph := shop(LGKIT), {"items": []})
    start = dbg.config
    dbg.step_into()
    dbg.step()
    dbg.save(path)
    assert (lgkit.load(path, graph).next, lgkit.load(path, graph, config=start).next) == (
        ("y",),
        ("sub",),
    )
