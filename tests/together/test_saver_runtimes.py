"""One saver, and even one thread, holds the history of both runtimes, and never mixes them up."""

import asyncio
import subprocess
import sys
import textwrap

import pytest

import lgkit
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.cli import main
from lgkit.errors import StorageError
from tests.compat.runtimes import THREAD, history, questions
from tests.storage.conftest import *  # noqa: F403
from tests.together.savers import LANGGRAPH as lg
from tests.together.savers import LGKIT, thread

pytest.importorskip("langgraph")

START = {"log": [], "x": 0}
BOTH_WAYS = pytest.mark.parametrize("first, second", [(lg, LGKIT), (LGKIT, lg)], ids=["in", "out"])


def asking(api, saver):
    return api.builder("a>b", b=api.asking("ok?")).compile(saver)


@BOTH_WAYS
def test_the_other_runtime_is_refused_and_changes_nothing(place, first, second):
    asking(first, place.saver()).invoke(START, THREAD)
    stored = list(place.saver().list(THREAD))
    graph = asking(second, place.saver())
    for call in (
        lambda: graph.invoke(START, THREAD),
        lambda: graph.invoke(None, stored[1].config),
        lambda: graph.invoke(second.Command(resume="yes"), THREAD),
        lambda: asyncio.run(graph.ainvoke(None, THREAD)),
        lambda: graph.get_state(THREAD),
        lambda: history(graph),
        lambda: graph.update_state(THREAD, {"x": 1}, as_node="a"),
    ):
        with pytest.raises(StorageError, match="Thread 't' was written by a graph of"):
            call()
    assert list(place.saver().list(THREAD)) == stored
    result = asking(first, place.saver()).invoke(first.Command(resume="yes"), THREAD)
    assert result["log"] == ["a", "yes"]


@BOTH_WAYS
def test_the_debugger_does_not_carry_on_the_other_runtimes_file(sqlite, first, second):
    asking(first, sqlite.saver()).invoke(START, THREAD)
    with pytest.raises(TypeError, match=f"(?i)This history was made by {first.package}, "):
        lgkit.load(sqlite.url, asking(second, None))


def test_the_debugger_carries_on_langgraphs_thread_in_our_file(sqlite):
    asking(lg, sqlite.saver()).invoke(START, THREAD)
    dbg = lgkit.load(sqlite.url, asking(lg, None))
    assert (dbg.status, dbg.resume("yes").status) == ("interrupted", "done")
    assert dbg.state["log"] == ["a", "yes"]
    assert len(asking(lg, sqlite.saver()).get_state(THREAD).interrupts) == 1


def test_the_debugger_runs_a_langgraph_graph_that_has_our_saver(place, tmp_path):
    graph = asking(lg, place.saver())
    dbg = lgkit.debug(graph, START, THREAD)
    dbg.run()
    dbg.resume("yes")
    assert dbg.state["log"] == graph.get_state(THREAD).values["log"] == ["a", "yes"]
    dbg.fork(1, {"x": 5}, name="five")
    dbg.run()
    dbg.save(tmp_path / "run.lgkit")
    loaded = lgkit.load(tmp_path / "run.lgkit", asking(lg, None))
    assert (loaded.branches, loaded.state) == (dbg.branches, {"log": ["a"], "x": 5})
    assert lgkit.debug(graph, config=THREAD).branches == dbg.branches


def test_one_thread_holds_a_namespace_of_each_runtime(place):
    saver = place.saver()

    def call_child(state, config):
        address = {"thread_id": "t", "checkpoint_ns": "child:1", "__pregel_checkpointer": saver}
        address["__pregel_task_id"] = "1"
        return {"x": len(lg.graph("p>q").invoke(START, {"configurable": address})["log"])}

    graph = LGKIT.builder("a>b", a=call_child).compile(saver)
    assert graph.invoke(START, THREAD) == {"log": ["b"], "x": 2}
    opened = place.saver()._open("t")
    assert [opened.runtime_of(name) for name in ("", "child:1", "x")] == [
        "lgkit",
        "LangGraph",
        None,
    ]
    assert [s.metadata["step"] for s in history(graph)] == [-1, 0, 1, 2]
    inner = {"configurable": {"thread_id": "t", "checkpoint_ns": "child:1"}}
    assert place.saver().get(inner)["channel_values"]["log"] == ["p", "q"]
    assert len(list(place.saver().list(THREAD))) == 8
    with pytest.raises(StorageError, match="The subgraph 'child:1' of thread 't' was written"):
        opened.find("child:1", None)


def test_the_command_line_shows_langgraphs_threads(sqlite, tmp_path, capsys):
    asking(lg, sqlite.saver()).invoke(START, thread("theirs"))
    asking(lg, sqlite.saver()).invoke(START, thread("answered"))
    asking(lg, sqlite.saver()).invoke(lg.Command(resume="yes"), thread("answered"))
    asking(LGKIT, sqlite.saver()).invoke(START, thread("ours"))
    assert main(["threads", sqlite.url]) == 0
    rows = [row.split()[2:] for row in capsys.readouterr().out.splitlines()[1:]]
    assert rows == [["1", "yes", "theirs"], ["2", "no", "answered"], ["1", "yes", "ours"]]
    page = tmp_path / "page.html"
    assert main(["export", sqlite.url, "--thread", "theirs", "--output", str(page)]) == 0
    assert "ok?" in page.read_text()


def test_a_loaded_thread_of_langgraph_reads_as_one_of_lgkit_does(sqlite):
    for api in lg, LGKIT:
        graph = api.builder("a>b>c", b=api.graph("p>q"), c=api.asking("ok?"))
        graph.compile(sqlite.saver()).invoke(START, thread(api.package))
        graph.compile(sqlite.saver()).invoke(api.Command(resume="yes"), thread(api.package))
    theirs, ours = (lgkit.load(sqlite.url, thread_id=name) for name in ("langgraph", "lgkit"))
    assert (theirs.status, theirs.state) == (ours.status, ours.state)
    assert theirs.history().to_dict() == ours.history().to_dict()


def python(program, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(program), *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_langgraph_may_be_imported_after_the_saver_is_made():
    program = """
        import sys, lgkit.graph
        from lgkit.checkpoint.memory import InMemorySaver
        from lgkit.checkpoint.serde.jsonplus import JsonPlusSerializer
        saver = InMemorySaver(serde=JsonPlusSerializer())
        assert isinstance(saver, InMemorySaver) and not hasattr(saver, "put")
        assert not [name for name in sys.modules if name.startswith(("langgraph", "lgkit._bridge"))]
        from langgraph.graph import StateGraph
        builder = StateGraph(dict).add_node("a", lambda s: {"n": 2}).set_entry_point("a")
        config = {"configurable": {"thread_id": "t"}}
        builder.compile(saver).invoke({"n": 1}, config)
        print(builder.compile(saver).get_state(config).values)
    """
    assert python(program) == "{'n': 2}"


def test_langgraphs_thread_is_read_where_langgraph_is_not_installed(sqlite):
    asking(lg, sqlite.saver()).invoke(START, THREAD)
    program = """
        import sys
        sys.modules["langgraph"] = None
        from lgkit.checkpoint.sqlite import SqliteSaver
        with SqliteSaver(sys.argv[1]) as saver:
            saved = saver.get_tuple({"configurable": {"thread_id": "t"}})
        print(saved.checkpoint["channel_values"], saved.metadata)
    """
    state, metadata = "{'log': ['a'], 'x': 0}", "{'source': 'loop', 'step': 1, 'parents': {}}"
    assert python(program, sqlite.url) == f"{state} {metadata}"


@pytest.mark.parametrize(
    "package, version",
    [("langgraph", "0.6.11"), ("langgraph", "2.0.0a1"), ("langgraph-checkpoint", "5.0.0")],
)
def test_a_langgraph_that_does_not_fit_is_named_with_those_that_do(monkeypatch, package, version):
    fitting = {"langgraph": "1.2.11", "langgraph-checkpoint": "4.4.2"}
    monkeypatch.setattr("importlib.metadata.version", (fitting | {package: version}).get)
    for name in [name for name in sys.modules if name.startswith("lgkit._bridge")]:
        monkeypatch.delitem(sys.modules, name)
    saver = InMemorySaver()
    with pytest.raises(ImportError, match=f"with {package} {version}. It needs langgraph>=1.0,<2"):
        asking(lg, saver).invoke(START, THREAD)
    assert questions(asking(LGKIT, saver).invoke(START, THREAD)) == ["ok?"]
    assert saver.get(THREAD)["channel_values"]["log"] == ["a"]
