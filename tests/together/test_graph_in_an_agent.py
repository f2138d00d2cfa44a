"""A graph inside one of LangGraph's: as a node, in a tool, or as a deep agent's sub-agent.

With `lg`, the inner graph is of each runtime in turn, so LangGraph proves what lgkit must give.
"""

import asyncio
import shutil
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage

from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.errors import StorageError
from lgkit.models import ScriptedChatModel
from lgkit.models import call as tool_call
from tests.compat.runtimes import THREAD, before, mark, questions
from tests.together.agents import APPROVE, HELLO, agent_with, last, logging_tool, names_in
from tests.together.savers import LANGGRAPH, LGKIT

IN = {"log": [], "x": 0}


@pytest.fixture(params=["LangGraph's saver", "lgkit's saver"])
def saver(request, tmp_path):
    if request.param == "LangGraph's saver":
        yield LANGGRAPH.InMemorySaver()
    else:
        with SqliteSaver(tmp_path / "history.db") as saver:
            yield saver


def booking(lg, ran, **options):
    def look(state):
        ran.append("look")
        return {"log": ["looked"]}

    return lg.builder("look>ask", look=look, ask=lg.asking("day?", "time?")).compile(**options)


def around(node, saver, **options):
    builder = LANGGRAPH.builder("inner>after", inner=node)
    return builder.compile(checkpointer=saver, **options)


def test_it_pauses_the_parent_and_goes_on_without_repeating(lg, call, saver):
    ran = []
    graph = around(booking(lg, ran), saver)
    assert questions(call(graph, IN, THREAD)) == ["day?"]
    (asked,) = call(graph, lg.Command(resume="周五"), THREAD)["__interrupt__"]
    assert (asked.value, graph.get_state(THREAD).interrupts) == ("time?", (asked,))
    done = call(graph, lg.Command(resume={asked.id: "noon"}), THREAD)
    assert (done["log"], ran) == (["looked", "周五", "noon", "after"], ["look"])


def test_it_asks_from_a_tool(lg, call, saver):
    ran = []
    inner = booking(lg, ran)

    def book():
        return " ".join(inner.invoke(IN)["log"])

    agent = agent_with(book, checkpointer=saver)
    call(agent, HELLO, THREAD)
    assert questions(call(agent, lg.Command(resume="Friday"), THREAD)) == ["time?"]
    assert last(call(agent, lg.Command(resume="noon"), THREAD)) == "said: looked Friday noon"
    assert ran == ["look"]


def test_it_is_a_deep_agents_sub_agent(lg, call, saver):
    deepagents = pytest.importorskip("deepagents")
    reply = lambda state: {"messages": [AIMessage(f"booked for {lg.interrupt('day?')}")]}  # noqa: E731
    inner = lg.graph("book", lg.MessagesState, book=reply)
    model = ScriptedChatModel(
        [tool_call("task", description="a table", subagent_type="booker"), "ok"]
    )
    subagents = [{"name": "booker", "description": "Books.", "runnable": inner}]
    agent = deepagents.create_deep_agent(model, subagents=subagents, checkpointer=saver)
    assert questions(call(agent, HELLO, THREAD)) == ["day?"]
    assert (
        call(agent, lg.Command(resume="Friday"), THREAD)["messages"][-2].text == "booked for Friday"
    )


def test_it_gets_the_context_the_store_and_the_config(lg, call):
    def note(state, runtime, config):
        runtime.store.put(
            ("notes",), runtime.context["user"], {"in": config["configurable"]["city"]}
        )

    store = LANGGRAPH.InMemoryStore()
    graph = around(lg.graph("note", note=note), None, store=store)
    call(graph, IN, {"configurable": {"city": "杭州"}}, context={"user": "小明"})
    assert store.get(("notes",), "小明").value == {"in": "杭州"}


def test_it_hands_off_to_the_parent(lg, call):
    leave = lg.Command(graph=lg.Command.PARENT, goto="other", update={"log": ["left"]})
    graph = LANGGRAPH.graph("inner", inner=lg.graph("a>b", a=lambda s: leave), other=mark("other"))
    assert call(graph, IN)["log"] == ["left", "other"]


def test_all_its_handoffs_of_one_step_arrive(call):
    """LangGraph takes only the first from a subgraph of its own."""

    def leaving(name):
        return lambda s: LGKIT.Command(
            graph=LGKIT.Command.PARENT, goto=name, update={"log": [name * 2]}
        )

    inner = LGKIT.graph("a b", a=leaving("c"), b=leaving("d"))
    graph = LANGGRAPH.graph("inner", inner=inner, c=mark("c"), d=mark("d"))
    assert call(graph, IN)["log"] == ["cc", "dd", "c", "d"]


def test_it_remembers_and_forgets_in_a_replay(lg, call, saver):
    inner, seen = lg.builder("a").compile(checkpointer=True), []
    graph = around(lambda state: seen.append(len(inner.invoke(IN)["log"])), saver)
    for _ in range(3):
        call(graph, IN, THREAD)
    call(graph, None, before(graph, "inner").config)
    assert seen == [1, 2, 3, 3]


def test_it_can_be_read_and_edited_through_the_parent(lg, call, saver):
    graph = around(booking(lg, []), saver)
    call(graph, IN, THREAD)
    (task,) = call.method(graph, "get_state", THREAD, subgraphs=True).tasks
    assert (task.state.values["log"], task.state.next) == (["looked"], ("ask",))
    assert task.state.interrupts == task.interrupts
    place = graph.get_state(THREAD).tasks[0].state
    assert [s.next for s in graph.get_state_history(place)] == [("ask",), ("look",), ("__start__",)]
    call.method(graph, "update_state", task.state.config, {"log": ["edited"]})
    call(graph, lg.Command(resume="Friday"), THREAD)
    done = call(graph, lg.Command(resume="noon"), THREAD)
    assert done["log"] == ["looked", "edited", "Friday", "noon", "after"]


def test_it_is_streamed_under_its_namespace(lg, call):
    def reply(state):
        lg.get_stream_writer()("halfway")
        logging_tool("look", []).invoke({})
        lg.push_message(AIMessage("pushed", id="p"), state_key=None)
        return {"messages": [ScriptedChatModel(["hi"]).invoke("?"), AIMessage("own")]}

    inner = lg.graph("reply", lg.MessagesState, reply=reply)
    graph = LANGGRAPH.saved("inner", LANGGRAPH.MessagesState, inner=inner)
    modes = ["values", "updates", "custom", "tasks", "checkpoints", "debug", "tools", "messages"]
    chunks = call.stream(graph, HELLO, THREAD, stream_mode=modes, subgraphs=True)
    inside = [(mode, data) for path, mode, data in chunks if names_in(path) == ("inner",)]
    counts = [sum(mode == each for each, _ in inside) for mode in modes[:-1]]
    assert counts == [2, 1, 1, 2, 3, 5, 2]
    assert "".join(data[0].text for _, mode, data in chunks if mode == "messages") == "pushedhiown"
    plain = call.stream(graph, HELLO, THREAD, stream_mode=["custom", "tools", "updates"])
    assert [mode for mode, _ in plain] == ["updates"]


def test_xray_opens_it(lg):
    picture = around(booking(lg, []), None).get_graph(xray=True)
    edges = [
        ("__start__", "inner:look"),
        ("after", "__end__"),
        ("inner:ask", "after"),
        ("inner:look", "inner:ask"),
    ]
    assert sorted((edge.source, edge.target) for edge in picture.edges) == edges
    assert "subgraph inner" in picture.draw_mermaid()
    assert len(picture.to_json()["nodes"]) == 5


def test_three_levels_take_turns(call, saver):
    log = []
    agent = agent_with(logging_tool("look", log), logging_tool("pay", log), asks=["pay"])
    middle = LGKIT.graph("clerk", LGKIT.MessagesState, clerk=agent)
    graph = LANGGRAPH.builder("team", LANGGRAPH.MessagesState, team=middle).compile(
        checkpointer=saver
    )
    call(graph, HELLO, THREAD)
    innermost = graph.get_state(THREAD, subgraphs=True).tasks[0].state.tasks[0].state
    assert graph.get_state(innermost.config).next == ("HumanInTheLoopMiddleware.after_model",)
    assert last(call(graph, LGKIT.Command(resume=APPROVE), THREAD)) == "said: pay done"
    assert log == ["look", "pay"]


def test_langgraphs_async_database_keeps_it(tmp_path):
    module = pytest.importorskip("langgraph.checkpoint.sqlite.aio")
    ran = []

    async def turn(input):
        async with module.AsyncSqliteSaver.from_conn_string(str(tmp_path / "theirs.db")) as saver:
            graph = around(booking(LGKIT, ran), saver)
            result = await graph.ainvoke(input, THREAD)
            tasks = (await graph.aget_state(THREAD, subgraphs=True)).tasks
            return result["log"], [task.state.next for task in tasks]

    assert asyncio.run(turn(IN)) == ([], [("ask",)])
    asyncio.run(turn(LGKIT.Command(resume="Friday")))
    done = asyncio.run(turn(LGKIT.Command(resume="noon")))
    assert (done, ran) == ((["looked", "Friday", "noon", "after"], []), ["look"])


def test_a_pause_of_the_other_runtime_is_refused_and_kept(saver):
    around(booking(LANGGRAPH, []), saver).invoke(IN, THREAD)
    with pytest.raises(StorageError, match="written by a graph of LangGraph"):
        around(booking(LGKIT, []), saver).invoke(None, THREAD)
    resumed = around(booking(LANGGRAPH, []), saver).invoke(LGKIT.Command(resume="Friday"), THREAD)
    assert questions(resumed) == ["time?"]


def wide():
    """Return a graph whose pause has a join, a `Send`, a finished sibling and a given answer."""
    send = LGKIT.Command(update={"log": ["a"]}, goto=LGKIT.Send("sent", {"x": 3}))
    nodes = {"a": lambda s: send, "sent": lambda s: {"log": [s["x"]]}, "end": mark("end")}
    builder = LGKIT.builder("a>ask", ask=LGKIT.asking("day?", "time?"), **nodes)
    return builder.add_edge(["a", "ask"], "end").compile()


def test_version_1_of_a_pause_in_langgraphs_database_goes_on(tmp_path):
    module = pytest.importorskip("langgraph.checkpoint.sqlite")
    file = shutil.copy(Path(__file__).with_name("subgraph-in-langgraph-v1.sqlite"), tmp_path)
    with module.SqliteSaver.from_conn_string(file) as saver:
        done = around(wide(), saver).invoke(LGKIT.Command(resume="noon"), THREAD)
    assert done["log"] == ["a", "周五", "noon", 3, "end", "after"]
