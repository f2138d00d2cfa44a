"""`ChatOpenAI` inside a graph, against a loopback server."""

import asyncio
import threading

import openai
import pytest

from lgkit.graph import START, MessagesState, StateGraph
from lgkit.models import recorded
from lgkit.prebuilt import create_react_agent, create_supervisor
from lgkit.types import RetryPolicy

QUESTION = {"messages": [("user", "你好")]}
QUICK_RETRIES = RetryPolicy(initial_interval=0.001, jitter=False)


@pytest.fixture(params=["sync", "async"])
def mode(request):
    return request.param


def run(mode, graph, **options):
    if mode == "sync":
        return graph.invoke(QUESTION, **options)
    return asyncio.run(graph.ainvoke(QUESTION, **options))


def chat_graph(mode, model, **node_options):
    def chat(state):
        return {"messages": [model.invoke(state["messages"])]}

    async def chat_async(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    builder = StateGraph(MessagesState)
    builder.add_node("chat", chat if mode == "sync" else chat_async, **node_options)
    return builder.add_edge(START, "chat").compile()


def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    return a * b


def test_chat(server, mode):
    server.replies.append("你好！")
    reply = run(mode, chat_graph(mode, server.model()))["messages"][-1]
    assert (reply.content, reply.usage_metadata["total_tokens"]) == ("你好！", 10)
    assert server.requests[0]["messages"] == [{"role": "user", "content": "你好"}]
    assert not server.requests[0]["stream"]


def test_tokens_arrive_while_the_server_is_still_answering(server, mode):
    server.replies.append("one two three")
    token_seen, waits, tokens = threading.Event(), [], []
    server.after_first_chunk = lambda: waits.append(token_seen.wait(20))
    graph = chat_graph(mode, server.model())

    def take(message, metadata):
        token_seen.set()
        if message.content:
            tokens.append((message.content, metadata["langgraph_node"]))

    async def read_async():
        async for chunk in graph.astream(QUESTION, stream_mode="messages"):
            take(*chunk)

    if mode == "async":
        asyncio.run(read_async())
    else:
        for chunk in graph.stream(QUESTION, stream_mode="messages"):
            take(*chunk)
    assert tokens == [("one", "chat"), (" two", "chat"), (" three", "chat")]
    assert waits == [True]


@pytest.mark.parametrize("streamed", [False, True])
def test_tool_calls(server, mode, streamed):
    server.replies += [[("multiply", {"a": 6, "b": 7}), ("multiply", {"a": 2, "b": 2})], "42 and 4"]
    agent = create_react_agent(server.model(), [multiply])
    chunks = run(mode, agent, stream_mode=["values", "messages"] if streamed else ["values"])
    assert [m.content for m in chunks[-1][1]["messages"]] == ["你好", "", "42", "4", "42 and 4"]
    first, second = server.requests
    assert (first["stream"], first["tools"][0]["function"]["name"]) == (streamed, "multiply")
    sent = [(m["tool_call_id"], m["content"]) for m in second["messages"][2:]]
    assert sent == [("call_1_0", "42"), ("call_1_1", "4")]


def test_a_retry_policy_gets_past_429_and_500(server, mode):
    server.replies += [429, 500, "At last"]
    result = run(mode, chat_graph(mode, server.model(), retry_policy=QUICK_RETRIES))
    assert [m.content for m in result["messages"]] == ["你好", "At last"]
    assert len(server.requests) == 3


@pytest.mark.parametrize(("policy", "attempts"), [(None, 1), (QUICK_RETRIES, 3)])
def test_the_clients_own_error_escapes_when_attempts_run_out(server, mode, policy, attempts):
    server.replies.append(lambda body: 429)
    with pytest.raises(openai.RateLimitError):
        run(mode, chat_graph(mode, server.model(), retry_policy=policy))
    assert len(server.requests) == attempts


def test_a_supervisor_asks_for_one_handoff_at_a_time(server):
    server.replies += [[("transfer_to_math", {})], "42", "It is 42"]
    math = create_react_agent(server.model(), [multiply], name="math")
    result = create_supervisor([math], model=server.model()).compile().invoke(QUESTION)
    assert result["messages"][-1].content == "It is 42"
    assert server.requests[0]["parallel_tool_calls"] is False
    assert server.requests[0]["tools"][0]["function"]["parameters"]["properties"] == {}


def test_a_model_given_by_name(server, real_model_chosen, monkeypatch):
    pytest.importorskip("langchain")
    monkeypatch.setenv("OPENAI_API_BASE", server.base_url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    server.replies.append("Named")
    agent = create_react_agent("openai:loopback", [multiply])
    assert agent.invoke(QUESTION)["messages"][-1].content == "Named"


def test_a_recorded_team_replays_and_streams_each_token_once(server, mode, tmp_path):
    server.replies += [[("transfer_to_math", {})], [("multiply", {"a": 6, "b": 7})], "42", "So 42"]

    def tokens(model):
        math = create_react_agent(model, [multiply], name="math")
        graph = create_supervisor([math], model=model).compile()
        chunks = run(mode, graph, stream_mode="messages", subgraphs=True)
        return [m.content for _, (m, _) in chunks if m.type == "AIMessageChunk" and m.content]

    path = tmp_path / "team.json"
    assert tokens(recorded(path, server.model())) == tokens(recorded(path)) == ["42", "So", " 42"]
