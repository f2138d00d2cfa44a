"""`call(id)` and `retry`, through `ChatOpenAI` on the loopback server."""

import signal
import sys
import threading

import pytest
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from pydantic import BaseModel

import lgkit
from lgkit.debugger import Call
from lgkit.models import ScriptedChatModel, call
from lgkit.prebuilt import create_react_agent
from tests.models.openai_server import OpenAIServer

ASK = {"messages": [("user", "refund 80")]}
KEY = "a-key-of-no-known-form"
paid = []


def refund(amount: int) -> str:
    """Pay money back."""
    paid.append(amount)
    return "paid"


def refunder(body):
    return "Done" if body["messages"][-1]["role"] == "tool" else [("refund", {"amount": 80})]


@pytest.fixture
def server():
    paid.clear()
    with OpenAIServer(refunder) as server:
        yield server


def agent(rt, model):
    if rt.name == "lgkit":
        return create_react_agent(model, [refund], prompt="Be brief.")
    return create_agent(model, [refund], system_prompt="Be brief.")


def one_node(rt, model):
    def chat(state):
        model.invoke(state["messages"])

    return rt.StateGraph(rt.MessagesState).add_node(chat).add_edge("__start__", "chat")


def finished(graph):
    dbg = lgkit.debug(graph, ASK)
    assert dbg.run().status == "done", dbg.error
    return dbg


def first(dbg):
    return dbg.call(dbg.trace().index[0])


def test_the_same_request_is_sent_and_nothing_else_happens(rt, server):
    dbg = finished(agent(rt, server.model(model="gpt-4o-mini", temperature=0.3, seed=4)))
    before, request = dbg.trace(), first(dbg)
    assert isinstance(request, Call) and request.settings["temperature"] == 0.3
    assert [tool["function"]["name"] for tool in request.tools] == ["refund"]
    replies = request.retry(n=2)
    assert server.requests[2:] == [server.requests[0]] * 2
    assert replies["output"][1].tool_calls[0]["args"] == {"amount": 80}
    assert replies[["input_tokens", "output_tokens"]].values.tolist() == [[7, 3]] * 2
    assert list(replies["cost"]) == [before["cost"].iloc[0]] * 2 and replies["cost"][0] > 0
    assert (paid, list(dbg.trace().index), len(dbg.calls())) == ([80], list(before.index), 3)


def test_each_part_of_the_request_can_be_changed(rt, server):
    request = first(finished(agent(rt, server.model(temperature=0.3))))

    def sent(**changes):
        assert list(request.retry(**changes)["status"]) == ["done"]
        return server.requests[-1]

    def texts(**changes):
        return [message["content"] for message in sent(**changes)["messages"]]

    assert texts(system="Be kind.") == ["Be kind.", "refund 80"]
    assert texts(system="") == ["refund 80"]
    assert texts(messages=["Hi"], system="Be kind.") == ["Be kind.", "Hi"]
    assert sent(temperature=1)["temperature"] == 1
    assert "temperature" not in sent(temperature=None)
    assert "tools" not in sent(tools=[])
    assert sent(tool_choice="refund")["tool_choice"]["function"] == {"name": "refund"}
    request.messages[0].content = "Changed"
    assert sent() == server.requests[0]


def test_another_model_gets_the_tools_and_the_settings_that_it_leaves_open(rt, server):
    request = first(finished(agent(rt, server.model(temperature=0.3, seed=4, max_tokens=9))))
    request.retry(model=server.model(model="other", seed=5))
    assert server.requests[-1] == server.requests[0] | {"model": "other", "seed": 5}
    with pytest.warns(UserWarning, match="without the original's .*temperature"):
        replies = request.retry(model=ScriptedChatModel([call("refund", amount=1)]))
    assert replies["output"][0].tool_calls[0]["args"] == {"amount": 1}


def test_tools_pass_between_openai_and_anthropic(own, server):
    anthropic = pytest.importorskip("langchain_anthropic")
    from lgkit.debugger._retry import request

    model = server.model(temperature=0.3).bind_tools([refund], tool_choice="refund")
    (row,) = finished(one_node(own, model))._view().trace()
    claude = anthropic.ChatAnthropic(model="claude", api_key="none", base_url=server.base_url)
    other, keywords = request(row.span, None, claude, {})
    assert (other.temperature, keywords["tool_choice"]) == (0.3, {"type": "tool", "name": "refund"})
    assert "amount" in keywords["tools"][0]["input_schema"]["properties"]
    row.span.request, row.span.details["provider"] = (claude, keywords), "anthropic"
    assert request(row.span, None, server.model(), {}).keywords == model.kwargs


def test_a_call_from_a_file_finds_its_model_in_the_graph(rt, server, tmp_path):
    path = tmp_path / "run.lgkit"
    finished(agent(rt, server.model(temperature=0.3, api_key=KEY))).save(path)
    assert KEY.encode() not in path.read_bytes()
    first(lgkit.load(path, agent(rt, server.model(temperature=0.3)))).retry()
    first(lgkit.load(path)).retry(model=server.model())
    assert server.requests[2:] == [server.requests[0]] * 2
    for graph in (None, agent(rt, server.model(temperature=1))):
        with pytest.raises(ValueError, match=r"retry\(model="):
            first(lgkit.load(path, graph)).retry()


def test_a_setting_that_a_file_cannot_hold_is_asked_for(own, tmp_path):
    class Amount(BaseModel):
        n: int

    with OpenAIServer(lambda body: '{"n": 1}') as server:
        graph = one_node(own, server.model().with_structured_output(Amount))
        dbg = finished(graph)
        first(dbg).retry()
        dbg.save(tmp_path / "run.lgkit")
        request = first(lgkit.load(tmp_path / "run.lgkit", graph))
        with pytest.raises(ValueError, match="Pass response_format= again"):
            request.retry()
        request.retry(response_format=Amount)
        assert server.requests == [server.requests[0]] * 3


def test_a_refusal_is_a_row(rt, server):
    request = first(finished(agent(rt, server.model(model="gpt-4o"))))
    server.replies[:] = [429, "Hello"]
    replies = request.retry(n=2)
    assert list(replies["status"]) == ["failed", "done"] and "429" in replies["output"][0]
    assert replies.loc[0, ["input_tokens", "cost"]].isna().all()


def test_an_error_that_quotes_the_key_is_shown_without_it(own, server, monkeypatch):
    from langchain_openai import ChatOpenAI

    def refuse(*_, **__):
        raise RuntimeError(f"Bad key {KEY}, sk-abcd****wxyz or a-header-value")

    model = server.model(api_key=KEY, default_headers={"x-api-key": "a-header-value"})
    request = first(finished(one_node(own, model)))
    monkeypatch.setattr(ChatOpenAI, "_generate", refuse)
    assert request.retry()["output"][0] == "RuntimeError: Bad key ***, *** or ***"


def test_a_cache_does_not_answer(own, server):
    first(finished(one_node(own, server.model(cache=InMemoryCache())))).retry(n=2)
    assert len(server.requests) == 3


@pytest.mark.skipif(sys.platform == "win32", reason="It sends a signal to a thread.")
def test_a_stalled_request_can_be_interrupted(rt, server):
    dbg, over = finished(agent(rt, server.model())), threading.Event()

    def stall(body):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        over.wait()
        return "Late"

    server.replies[:] = [stall]
    try:
        with pytest.raises(KeyboardInterrupt):
            first(dbg).retry(n=3)
    finally:
        over.set()
    server.replies[:] = ["Hello"]
    assert (first(dbg).retry()["output"][0].content, len(server.requests)) == ("Hello", 4)


def test_the_panel_gets_a_reply_at_a_time(own, server):
    dbg = finished(one_node(own, server.model()))
    replies = dbg._remote.retry(first(dbg).id, n=3)
    assert (next(replies).status, len(server.requests)) == ("done", 2)


def test_other_rows_can_be_read_and_bad_input_sends_nothing(rt, server):
    graph = rt.StateGraph(rt.MessagesState).add_node("clerk", agent(rt, server.model()))
    dbg = finished(graph.add_edge("__start__", "clerk"))
    clerk, model, tool, _ = map(dbg.call, dbg.trace().index)
    assert [m.content for m in clerk.messages] == ["refund 80"] and "output   Done" in repr(clerk)
    assert (tool.input, tool.output, tool.messages, tool.tools) == ({"amount": 80}, "paid", [], [])
    assert "system   Be brief.\n  human    refund 80\n  tools    refund\n" in repr(model)
    with pytest.raises(TypeError, match="tool 'refund'"):
        tool.retry()
    with pytest.raises(ValueError, match=model.id):
        dbg.call(model.id[:-1])
    for bad in ({"n": 0}, {"model": "gpt-4o"}, {"messages": "Hi"}, {"messages": []}, {"system": 1}):
        with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
            model.retry(**bad)
    assert len(server.requests) == 2
