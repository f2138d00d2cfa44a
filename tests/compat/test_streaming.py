"""Every stream mode and envelope, and streams that end early."""

import asyncio
import threading

import pytest
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from tests.compat.clock import after, run_virtually
from tests.compat.runtimes import PATIENCE, START, THREAD, collect, history, mark

IN = {"x": 0}
UPDATE = {"a": {"log": ["a"]}}


@pytest.fixture(params=["sync", "async"])
def stream(request):
    def stream(graph, *args, **options):
        if request.param == "sync":
            return list(graph.stream(*args, **options))
        return asyncio.run(collect(graph.astream(*args, **options)))

    return stream


@pytest.mark.parametrize(
    "options, item",
    [
        ({}, UPDATE),
        ({"stream_mode": ["updates"]}, ("updates", UPDATE)),
        ({"subgraphs": True}, ((), UPDATE)),
        ({"subgraphs": True, "stream_mode": ["updates"]}, ((), "updates", UPDATE)),
        ({"version": "v2"}, {"type": "updates", "ns": (), "data": UPDATE}),
    ],
)
def test_envelopes(lg, stream, options, item):
    assert stream(lg.graph("a"), IN, **options) == [item]


def test_version_2_keeps_interrupts_beside_the_state(lg, stream):
    graph = lg.saved("a", a=lg.asking("?"))
    last = stream(graph, IN, THREAD, stream_mode="values", version="v2")[-1]
    state, pending = {"log": [], "x": 0}, graph.get_state(THREAD).interrupts
    assert last == {"type": "values", "ns": (), "data": state, "interrupts": pending}
    assert graph.invoke(None, THREAD, version="v2") == lg.GraphOutput(state, pending)


def test_invoke_with_another_mode_returns_the_chunks(lg):
    assert lg.graph("a").invoke(IN, stream_mode="updates") == [UPDATE]


def test_print_mode_prints_and_leaves_the_result_alone(lg, capsys):
    assert lg.graph("a").invoke(IN, print_mode="updates") == {"log": ["a"], "x": 0}
    assert str(UPDATE) in capsys.readouterr().out


def test_output_keys(lg):
    assert lg.graph("a").invoke(IN, output_keys="log") == ["a"]
    assert lg.graph("a").invoke(IN, output_keys=["x"]) == IN


def test_a_stream_is_lazy(lg):
    ran = []
    chunks = lg.graph("a>b", b=ran.append).stream(IN)
    assert (next(chunks), ran) == (UPDATE, [])
    assert (list(chunks), len(ran)) == ([{"b": None}], 1)


def test_order_for_one_node(lg, stream):
    graph = lg.graph("a", a=lambda s, writer: writer("hi") or {"x": 1})
    chunks = stream(graph, IN, stream_mode=["values", "updates", "custom", "tasks"])
    order = ["values", "tasks", "custom", "updates", "tasks", "values"]
    assert [mode for mode, _ in chunks] == order


def test_updates_come_in_order_of_completion(lg):
    graph = lg.graph("a b", a=after(2, mark("a")), b=after(1, mark("b")))
    assert run_virtually(collect(graph.astream(IN))) == [{"b": {"log": ["b"]}}, UPDATE]


def test_values_follow_steps_that_wrote(lg, stream):
    graph = lg.graph("a>b>c", a=lambda s: None, b=lambda s: {"x": 0}, c=lambda s: {})
    assert stream(graph, IN, stream_mode="values") == [{"log": [], "x": 0}] * 2
    assert len(stream(graph, {}, stream_mode="values")) == 1


@pytest.mark.parametrize("nothing", [None, {}, {"unknown": 1}])
@pytest.mark.filterwarnings("ignore")
def test_a_silent_node_is_in_updates(lg, nothing):
    assert list(lg.graph("a", a=lambda s: nothing).stream(IN)) == [{"a": None}]


def test_tasks(lg, stream):
    start, end = stream(lg.graph("a"), IN, stream_mode="tasks")
    task = {"id": start["id"], "name": "a"}
    assert start == task | {"input": {"log": [], "x": 0}, "triggers": ("branch:to:a",)}
    assert end == task | {"error": None, "result": {"log": ["a"]}, "interrupts": []}


def test_checkpoints(lg, stream):
    assert stream(lg.graph("a"), IN, stream_mode="checkpoints") == []
    graph = lg.saved("a")
    chunks = stream(graph, IN, THREAD, stream_mode="checkpoints")
    assert set(chunks[0]) == {"config", "parent_config", "values", "metadata", "next", "tasks"}
    assert [chunk["next"] for chunk in chunks] == [[START], ["a"], []]
    assert [graph.get_state(chunk["config"]) for chunk in chunks] == history(graph)


def test_debug(lg, stream):
    chunks = stream(lg.saved("a"), IN, THREAD, stream_mode="debug")
    assert set(chunks[0]) == {"step", "timestamp", "type", "payload"}
    assert [f"{c['step']} {c['type']}" for c in chunks] == [
        "-1 checkpoint", "0 checkpoint", "1 task", "1 task_result", "1 checkpoint",
    ]  # fmt: skip


def test_tools(lg, stream):
    def double(n: int) -> int:
        """Double a number."""
        return 2 * n

    graph = lg.graph("t", lg.MessagesState, t=lg.ToolNode([double]))
    request = AIMessage("", tool_calls=[{"name": "double", "args": {"n": 2}, "id": "c"}])
    started, finished = stream(graph, {"messages": [request]}, stream_mode="tools")
    assert started == {
        "event": "tool-started", "tool_call_id": "c", "tool_name": "double", "input": {"n": 2},
    }  # fmt: skip
    assert (finished["event"], finished["tool_call_id"]) == ("tool-finished", "c")
    assert (type(finished["output"]), finished["output"].content) == (ToolMessage, "4")


def chatting(lg, **options):
    model = GenericFakeChatModel(messages=iter(["one two"]), **options)
    return lg.graph("a", lg.MessagesState, a=lambda s: {"messages": model.invoke(s["messages"])})


def test_tokens_come_from_a_plain_model_call_and_are_not_repeated(lg, stream):
    chunks = stream(chatting(lg), {"messages": [HumanMessage("hi")]}, stream_mode="messages")
    assert [message.content for message, _ in chunks] == ["one", " ", "two"]
    metadata = chunks[0][1]
    assert (metadata["langgraph_node"], metadata["langgraph_step"]) == ("a", 1)
    assert metadata["langgraph_path"] == ("__pregel_pull", "a")
    assert metadata["langgraph_triggers"] == ("branch:to:a",)
    assert metadata["langgraph_checkpoint_ns"].startswith("a:")


def test_a_nostream_model_gives_only_the_returned_message(lg, stream):
    chunks = stream(chatting(lg, tags=["nostream"]), {"messages": "hi"}, stream_mode="messages")
    assert [message.content for message, _ in chunks] == ["one two"]


def test_returned_messages_are_streamed_but_inputs_are_not(lg, stream):
    def node(state):
        return {"messages": [*state["messages"], HumanMessage("new"), ("ai", "tuple")]}

    graph = lg.graph("a", lg.MessagesState, a=node)
    chunks = stream(graph, {"messages": [HumanMessage("old")]}, stream_mode="messages")
    assert [message.content for message, _ in chunks] == ["new"]


def test_tokens_of_a_child_need_subgraphs(lg, stream):
    def contents(**options):
        graph = lg.graph("s", lg.MessagesState, s=chatting(lg))
        parts = stream(graph, {"messages": "hi"}, stream_mode="messages", version="v2", **options)
        return [part["data"][0].content for part in parts]

    assert contents() == ["one two"]
    assert contents(subgraphs=True) == ["one", " ", "two"]


def test_push_message(lg, stream):
    def node(state):
        lg.push_message(AIMessage("early", id="m"))

    graph = lg.saved("a", lg.MessagesState, a=node)
    chunks = stream(graph, {"messages": []}, THREAD, stream_mode="messages")
    assert [message.content for message, _ in chunks] == ["early"]
    assert [m.content for m in graph.get_state(THREAD).values["messages"]] == ["early"]


@pytest.mark.parametrize("mode", ["custom", "messages"])
def test_chunks_arrive_while_the_node_is_running(lg, mode):
    seen = threading.Event()

    def node(state):
        lg.get_stream_writer()("working")
        GenericFakeChatModel(messages=iter(["token"])).invoke("hi")
        return {"x": seen.wait(PATIENCE)}

    chunks = lg.graph("a", a=node).stream(IN, stream_mode=[mode, "updates"])
    assert [seen.set() or chunk for chunk in chunks][-1] == ("updates", {"a": {"x": True}})


def test_a_closed_stream_can_be_resumed(lg):
    graph = lg.saved("a>b>c")
    chunks = graph.stream(IN, THREAD)
    next(chunks)
    chunks.close()
    assert graph.get_state(THREAD).values["log"] == ["a"]
    assert graph.invoke(None, THREAD)["log"] == ["a", "b", "c"]


@pytest.mark.parametrize("how", ["close", "cancel"])
def test_an_abandoned_async_run_stops_its_nodes_and_can_be_resumed(lg, how):
    started, stopped = asyncio.Event(), asyncio.Event()

    async def slow(state, writer):
        if not started.is_set():
            started.set()
            writer("started")
            try:
                await asyncio.sleep(PATIENCE * 2)
            finally:
                stopped.set()
        return {"log": ["b"]}

    async def run():
        graph = lg.saved("a>b", b=slow)
        if how == "close":
            chunks = graph.astream(IN, THREAD, stream_mode="custom")
            await anext(chunks)
            await chunks.aclose()
        else:
            task = asyncio.create_task(graph.ainvoke(IN, THREAD))
            await asyncio.wait_for(started.wait(), PATIENCE)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
        await asyncio.wait_for(stopped.wait(), PATIENCE)
        assert (await graph.ainvoke(None, THREAD))["log"] == ["a", "b"]

    asyncio.run(run())
