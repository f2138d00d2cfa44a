"""An agent of LangChain's inside a graph. With `lg`, LangGraph proves what lgkit must give."""

import copy
import json
from dataclasses import dataclass

import pytest
from langchain_core.messages import AIMessage

from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.models import ScriptedChatModel
from lgkit.models import call as tool_call
from tests.compat.runtimes import THREAD, before, questions
from tests.together.agents import (
    APPROVE,
    HELLO,
    REJECT,
    agent_with,
    last,
    logging_tool,
    names_in,
    texts,
)
from tests.together.savers import LANGGRAPH, LGKIT, thread

ToolRuntime = pytest.importorskip("langchain.tools").ToolRuntime


@pytest.fixture(params=["as a node", "called by a node"])
def nest(request, call):
    return call.node_calling if request.param == "called by a node" else lambda agent: agent


def around(lg, node, saver=None, **options):
    builder = lg.builder("clerk>report", lg.MessagesState, clerk=node, report=lambda state: None)
    return builder.compile(checkpointer=saver or lg.InMemorySaver(), **options)


def paying(log, **options):
    return agent_with(logging_tool("look", log), logging_tool("pay", log), asks=["pay"], **options)


def test_an_approval_pauses_the_parent_and_finished_work_is_not_repeated(lg, call, nest):
    log = []
    graph = around(lg, nest(paying(log)))
    (asked,) = call(graph, HELLO, THREAD)["__interrupt__"]
    assert (asked.value["action_requests"][0]["name"], log) == ("pay", ["look"])
    assert type(asked) is lg.Interrupt
    assert (graph.get_state(THREAD).next, graph.get_state(THREAD).interrupts) == (
        ("clerk",),
        (asked,),
    )
    assert call(graph, None, THREAD)["__interrupt__"] == [asked]
    assert last(call(graph, lg.Command(resume=APPROVE), THREAD)) == "said: pay done"
    assert (log, graph.get_state(THREAD).next) == (["look", "pay"], ())


def test_parallel_agents_are_answered_by_id(lg, call):
    logs = {"a": [], "b": []}
    graph = lg.saved("a b", lg.MessagesState, **{name: paying(log) for name, log in logs.items()})
    call(graph, HELLO, THREAD)
    ids = {task.name: task.interrupts[0].id for task in graph.get_state(THREAD).tasks}
    with pytest.raises(RuntimeError, match="multiple pending interrupts"):
        call(graph, lg.Command(resume=APPROVE), THREAD)
    assert len(call(graph, lg.Command(resume={ids["b"]: APPROVE}), THREAD)["__interrupt__"]) == 1
    assert "__interrupt__" not in call(graph, lg.Command(resume={ids["a"]: REJECT}), THREAD)
    assert logs == {"a": ["look"], "b": ["look", "pay"]}


def test_a_node_asks_before_between_and_after_two_agents(lg):
    log = []
    agent = paying(log)

    def clerk(state):
        log.append(lg.interrupt("first?"))
        agent.invoke(state)
        agent.invoke(state)
        return {"messages": [AIMessage(lg.interrupt("last?"))]}

    graph = around(lg, clerk)
    graph.invoke(HELLO, THREAD)
    for answer in "yes", APPROVE, REJECT:
        result = graph.invoke(lg.Command(resume=answer), THREAD)
    assert questions(result) == ["last?"]
    assert last(graph.invoke(lg.Command(resume="end"), THREAD)) == "end"
    assert [each for each in log if each != "yes"] == ["look", "pay", "look"]


def test_a_failed_agent_goes_on_where_it_failed(lg, call, nest):
    log, faults = [], [ConnectionError("down")]

    def fetch():
        if faults:
            raise faults.pop()
        return "fetched"

    graph = around(lg, nest(agent_with(logging_tool("look", log), fetch)))
    with pytest.raises(ConnectionError):
        call(graph, HELLO, THREAD)
    assert (last(call(graph, None, THREAD)), log) == ("said: fetched", ["look"])


@dataclass
class User:
    name: str


def test_the_agent_gets_the_context_the_store_and_the_config(lg, call, nest):
    def note(runtime: ToolRuntime[User]):
        runtime.store.put(
            ("notes",), runtime.context.name, {"in": lg.get_config()["configurable"]["city"]}
        )
        return f"{lg.get_runtime().context.name} {lg.get_store() is store}"

    store = lg.InMemoryStore()
    graph = around(lg, nest(agent_with(note)), store=store)
    config = {"configurable": {"thread_id": "t", "city": "杭州"}}
    assert last(call(graph, HELLO, config, context=User("小明"))) == "said: 小明 True"
    assert store.get(("notes",), "小明").value == {"in": "杭州"}


def test_an_agent_keeps_its_own_store_if_the_parent_has_none():
    store = LGKIT.InMemoryStore()

    def which():
        return str(LGKIT.get_store() is store)

    assert last(around(LGKIT, agent_with(which, store=store)).invoke(HELLO, THREAD)) == "said: True"


def test_an_agent_that_remembers(lg, call):
    agent, seen = agent_with(checkpointer=True), []
    graph = around(lg, lambda state: seen.append(len(agent.invoke(HELLO)["messages"])))
    for _ in range(3):
        call(graph, HELLO, THREAD)
    call(graph, HELLO, thread("other"))
    call(graph, None, before(graph, "clerk").config)
    assert seen == [2, 4, 6, 2, 6]


@pytest.mark.parametrize("home", [LGKIT, LANGGRAPH], ids=["lgkit's", "LangGraph's"])
def test_a_tool_hands_off_to_a_sibling_of_the_agent(lg, call, nest, home):
    def transfer():
        update = {"messages": [AIMessage("over to you")]}
        return home.Command(graph=home.Command.PARENT, goto="billing", update=update)

    nodes = {"desk": nest(agent_with(transfer)), "billing": lambda s: {"messages": ["billing"]}}
    graph = lg.graph("desk", lg.MessagesState, **nodes)
    assert texts(call(graph, HELLO)) == ["hello", "over to you", "billing"]


def test_a_drain_inside_the_agent_stops_the_parent(lg, call, nest):
    log, control = [], lg.RunControl()

    def stop():
        control.request_drain("night")
        return "stopping"

    graph = around(lg, nest(agent_with(stop, logging_tool("pay", log))))
    with pytest.raises(lg.GraphDrained, match="night"):
        call(graph, HELLO, THREAD, control=control)
    assert log == []
    assert (last(call(graph, None, THREAD)), log) == ("said: pay done", ["pay"])


# Streams


def talking(lg):
    def work(runtime: ToolRuntime):
        lg.get_stream_writer()("halfway")
        runtime.emit_output_delta("piece")
        lg.push_message(AIMessage("pushed", id="p"), state_key=None)
        return "worked"

    model = ScriptedChatModel([tool_call("work"), "all done"])
    return agent_with(work, model=model)


def told(call, graph, mode, **options):
    chunks = call.stream(graph, HELLO, THREAD, stream_mode=mode, subgraphs=True, **options)
    return [(names_in(path), data) for path, data in chunks]


def test_its_steps_are_streamed_under_its_namespace(lg, call, nest):
    updates = [(path, *data) for path, data in told(call, around(lg, nest(talking(lg))), "updates")]
    inner = [(("clerk",), node) for node in ("model", "tools", "model")]
    assert updates == [*inner, ((), "clerk"), ((), "report")]


@pytest.mark.parametrize(
    "mode, count", [("values", 4), ("tasks", 6), ("checkpoints", 5), ("debug", 11), ("custom", 1)]
)
def test_every_mode_has_its_chunks(lg, call, nest, mode, count):
    paths = [path for path, _ in told(call, around(lg, nest(talking(lg))), mode)]
    assert paths.count(("clerk",)) == count


def test_its_messages_are_streamed_once_with_the_inner_node(lg, call, nest):
    said = {}
    for path, (message, metadata) in told(call, around(lg, nest(talking(lg))), "messages"):
        key = (path, metadata["langgraph_node"])
        said[key] = said.get(key, "") + message.text
    assert said == {(("clerk",), "model"): "all done", (("clerk",), "tools"): "pushedworked"}


def test_its_tools_are_streamed(lg, call, nest):
    events = [
        (path, data["event"]) for path, data in told(call, around(lg, nest(talking(lg))), "tools")
    ]
    assert events == [(("clerk",), f"tool-{e}") for e in ("started", "output-delta", "finished")]


def test_without_subgraphs_only_what_the_node_returns_is_streamed(lg, call, nest):
    graph = around(lg, nest(talking(lg)))
    chunks = call.stream(graph, HELLO, THREAD, stream_mode=["messages", "custom", "tools"])
    shown = [(mode, data[0].text, data[1]["langgraph_node"]) for mode, data in chunks]
    assert shown == [("messages", text, "clerk") for text in ("", "worked", "all done")]


def test_a_question_in_version_2(lg, call):
    graph = around(lg, paying([]))
    parts = call.stream(graph, HELLO, THREAD, stream_mode="values", subgraphs=True, version="v2")
    asked = [(names_in(part["ns"]), part["interrupts"]) for part in parts if part["interrupts"]]
    pending = graph.get_state(THREAD).interrupts
    assert asked == [(("clerk",), pending), ((), pending)]
    assert not any("__interrupt__" in part["data"] for part in parts)


@pytest.mark.parametrize("inner", [LGKIT, LANGGRAPH], ids=["lgkit", "LangGraph"])
@pytest.mark.parametrize("subgraphs", [True, False])
def test_a_graph_on_a_thread_of_its_own_streams_only_its_calls(lg, inner, subgraphs):
    def reply(state):
        inner.get_stream_writer()("unheard")
        logging_tool("look", []).invoke({})
        return {"messages": [ScriptedChatModel(["hi"]).invoke("?")]}

    separate = inner.saved("reply", inner.MessagesState, reply=reply)
    graph = around(lg, lambda state: separate.invoke(HELLO, thread("own")) and None)
    modes = ["messages", "tools", "custom"]
    parts = graph.stream(HELLO, THREAD, stream_mode=modes, subgraphs=subgraphs, version="v2")
    heard = [(p["type"], p["ns"]) for p in parts if p["type"] != "messages" or p["data"][0].text]
    assert heard == ([("tools", ()), ("tools", ()), ("messages", ())] if subgraphs else [])
    assert texts(separate.get_state(thread("own")).values) == ["hello", "hi"]


# History


def test_the_paused_agent_can_be_read_and_edited(lg, call, nest):
    log = []
    graph = around(lg, nest(paying(log)))
    call(graph, HELLO, THREAD)
    (task,) = call.method(graph, "get_state", THREAD, subgraphs=True).tasks
    assert isinstance(task.state, lg.StateSnapshot)
    assert task.state.next == ("HumanInTheLoopMiddleware.after_model",)
    assert task.state.interrupts == task.interrupts
    place = graph.get_state(THREAD).tasks[0].state
    assert texts(call.method(graph, "get_state", place).values) == ["hello", "look done"]
    assert [s.metadata["step"] for s in graph.get_state_history(place)] == [4, 3, 2, 1, 0, -1]
    reworded = task.state.values["messages"][0].model_copy(update={"content": "你好"})
    call.method(graph, "update_state", task.state.config, {"messages": [reworded]})
    assert texts(call(graph, lg.Command(resume=APPROVE), THREAD))[0] == "你好"
    assert log == ["look", "pay"]


def test_xray_and_get_subgraphs_open_the_agent(lg, nest):
    agent = paying([])
    graph = around(lg, nest(agent))
    assert list(graph.get_subgraphs()) == [("clerk", agent)]
    edges = {(edge.source, edge.target) for edge in graph.get_graph(xray=True).edges}
    assert {("clerk:tools", "clerk:model"), ("clerk:__end__", "report")} <= edges


def test_a_second_answer_to_an_old_approval_makes_a_branch(call, nest):
    """LangGraph uses the first answer again."""
    log = []
    graph = around(LGKIT, nest(paying(log)))
    (asked,) = call(graph, HELLO, THREAD)["__interrupt__"]
    pause = graph.get_state(THREAD).config
    rejected = call(graph, LGKIT.Command(resume=REJECT), THREAD)
    first_tip = graph.get_state(THREAD).config
    approved = call(graph, LGKIT.Command(resume={asked.id: APPROVE}), pause)
    assert (last(approved), log) == ("said: pay done", ["look", "pay"])
    assert "pay done" not in texts(rejected)
    assert graph.get_state(first_tip).values == rejected
    inner = graph.get_state(pause, subgraphs=True).tasks[0].state
    assert texts(inner.values) == texts(rejected)


def test_a_run_from_inside_the_agent_starts_there(call):
    """LangGraph starts the agent over."""
    log = []
    graph = around(LGKIT, agent_with(logging_tool("look", log), logging_tool("pay", log)))
    call(graph, HELLO, THREAD)
    inner = before(graph, "clerk").tasks[0].state
    assert last(call(graph, None, before(graph, "tools", config=inner).config)) == "said: pay done"
    assert log == ["look", "pay", "pay"]


def test_a_pause_survives_the_process(tmp_path, call, nest):
    log = []
    with SqliteSaver(tmp_path / "history.db") as saver:
        call(around(LGKIT, nest(paying(log)), saver), HELLO, THREAD)
    with SqliteSaver(tmp_path / "history.db") as saver:
        graph = around(LGKIT, nest(paying(log)), saver)
        assert last(call(graph, LGKIT.Command(resume=APPROVE), THREAD)) == "said: pay done"
    assert log == ["look", "pay"]


def test_agents_in_parallel_tools_each_get_their_own_answer(call):
    logs = {"a": [], "b": []}

    def delegate(name):
        agent = paying(logs[name])
        return logging_tool(name, []).model_copy(update={"func": lambda: last(agent.invoke(HELLO))})

    model = ScriptedChatModel([tool_call("a") + tool_call("b"), "done"])
    graph = LGKIT.create_react_agent(
        model, [*map(delegate, logs)], checkpointer=LGKIT.InMemorySaver()
    )
    for_a, for_b = call(graph, HELLO, THREAD)["__interrupt__"]
    call(graph, LGKIT.Command(resume={for_a.id: REJECT}), THREAD)
    assert call(graph, None, THREAD)["__interrupt__"] == [for_b]
    assert last(call(graph, LGKIT.Command(resume=APPROVE), THREAD)) == "done"
    assert logs == {"a": ["look"], "b": ["look", "pay"]}


def test_an_entrypoint_calls_agents_in_its_tasks(lg):
    log, func = [], lg.module("func")
    agent = paying(log)
    ask = func.task(lambda: last(agent.invoke(HELLO)), name="ask")

    @func.entrypoint(checkpointer=lg.InMemorySaver())
    def job(_):
        return [ask().result(), ask().result()]

    job.invoke(1, THREAD)
    job.invoke(lg.Command(resume=APPROVE), THREAD)
    assert job.invoke(lg.Command(resume=APPROVE), THREAD) == ["said: pay done"] * 2
    assert log == ["look", "pay"] * 2


def test_a_deep_agent_asks_and_keeps_its_files(lg, call):
    deepagents = pytest.importorskip("deepagents")
    model = ScriptedChatModel([tool_call("write_file", file_path="/a.md", content="笔记"), "ok"])
    agent = deepagents.create_deep_agent(model, interrupt_on={"write_file": True})
    files = []
    graph = around(lg, lambda state: files.append(agent.invoke(state)["files"]))
    assert len(call(graph, HELLO, THREAD)["__interrupt__"]) == 1
    call(graph, lg.Command(resume=APPROVE), THREAD)
    assert [list(each) for each in files] == [["/a.md"]]


def test_a_node_can_still_copy_its_config():
    agent = paying([])
    graph = around(
        LGKIT, lambda s, config: agent.invoke(s, copy.deepcopy(config)), store=LGKIT.InMemoryStore()
    )
    graph.invoke(HELLO, THREAD)
    assert last(graph.invoke(LGKIT.Command(resume=APPROVE), THREAD)) == "said: pay done"


def test_a_tool_takes_a_runtime_with_type_arguments(lg):
    def who(runtime: lg.ToolRuntime[dict, dict]):
        return runtime.context["user"]

    assert agent_with(who).invoke(HELLO, context={"user": "安"})["messages"][2].text == "安"


def test_the_config_in_an_agents_streamed_checkpoint_is_plain_data(lg):
    graph = around(lg, agent_with())
    chunks = graph.stream(HELLO, THREAD, stream_mode="checkpoints", subgraphs=True)
    configs = [chunk["config"] for path, chunk in chunks if path]
    assert configs and json.loads(json.dumps(configs)) == configs
