from contextvars import copy_context
from unittest.mock import Mock

import pytest
from langchain.agents import create_agent
from langchain_core.globals import get_llm_cache
from langchain_core.runnables import RunnableLambda

from lgkit.debugger import Debugger
from lgkit.debugger._capture.calls import recording_calls
from lgkit.debugger._capture.pool import MessagePool
from lgkit.debugger._capture.record import Record, Rules
from lgkit.debugger._concurrency import Listeners
from lgkit.debugger._log import Log
from lgkit.models import call, chat_model
from lgkit.prebuilt import create_react_agent
from tests.debugger.graphs import chain, rows

QUESTION = {"messages": [("user", "Is tea in stock?")]}


def check_stock(product: str) -> int:
    """Count how many of a product are in stock."""
    print("looking for", product)
    return {"tea": 12, "绿茶": 3}[product]


def model():
    replies = [call(check_stock, product="{product}"), "We have {result} left."]
    return chat_model({"Is {product} in stock?": replies})


@pytest.fixture(params=[create_agent, create_react_agent], ids=["langchain", "lgkit"])
def agent(request):
    return request.param(model(), [check_stock])


def test_calls_show_prompts_replies_tools_and_tokens(agent):
    dbg = Debugger(agent, QUESTION)
    dbg.run()
    calls = dbg.calls()
    assert list(calls["kind"]) == ["model", "tool", "model"]
    assert list(calls["checkpoint"]) == [1, 2, 3]
    assert calls.loc[1, ["node", "name", "input", "output"]].tolist() == [
        "tools",
        "check_stock",
        {"product": "tea"},
        "12",
    ]
    assert [message.type for message in calls.loc[2, "input"]] == ["human", "ai", "tool"]
    assert calls.loc[2, "output"].content == "We have 12 left."
    assert dbg.history()["tokens"].sum() == calls["tokens"].sum() > 0
    assert dbg._view(2).output()[0].text == "looking for tea\n"
    assert len(dbg.findings()) == 0


def test_an_agent_is_forked_and_compared(agent):
    dbg = Debugger(agent, QUESTION)
    dbg.run()
    dbg.edit("messages[1].tool_calls[0].args.product", "绿茶", at=1, name="green")
    dbg.run()
    differing = dbg.compare("main", "green").set_index("path")
    assert differing.loc["messages[3].content"].tolist() == ["We have 12 left.", "We have 3 left."]
    assert not any(path.endswith("].id") for path in differing.index)


def test_a_failed_tool_call_is_listed(agent):
    dbg = Debugger(agent, {"messages": [("user", "Is rice in stock?")]})
    assert dbg.run().status == "failed"
    assert dbg.calls().loc[1, ["checkpoint", "output"]].tolist() == [None, "KeyError: 'rice'"]


def test_a_fork_pays_only_for_what_it_changed_also_after_loading(agent, tmp_path):
    dbg = Debugger(agent, QUESTION, reuse_calls=True)
    dbg.run()
    dbg.save(tmp_path / "f")
    loaded = Debugger.load(tmp_path / "f", agent, reuse_calls=True)
    assert loaded.calls().to_dict() == dbg.calls().to_dict()
    for each in (dbg, loaded):
        each.fork(0)
        each.step(2)
        each.edit("messages[2].content", "5")
        each.run()
        models = each.calls().query("kind == 'model'")
        assert list(models["reused"]) == [False, False, True, False]
        assert [tokens > 0 for tokens in models["tokens"]] == [True, True, False, True]
        assert each.state["messages"][-1].content == "We have 5 left."
    assert get_llm_cache() is None


def test_a_reused_reply_is_a_new_message(rt):
    llm = chat_model("Hello.")
    speak = lambda s: {"messages": [llm.invoke("same")]}  # noqa: E731
    dbg = Debugger(chain(rt, rt.MessagesState, a=speak), {"messages": []}, reuse_calls=True)
    dbg.run()
    dbg.fork(0, dbg.state)
    dbg.run()
    assert len(dbg.state["messages"]) == 2
    assert rows(dbg.calls(), "node", "reused") == [("a", False), ("a", True)]


def test_tokens_reach_a_listener_as_they_arrive(agent):
    dbg, tokens = Debugger(agent, QUESTION), []
    dbg._remote.subscribe(lambda event: event.kind == "token" and tokens.append(event))
    dbg.run()
    assert len(tokens) > 1
    assert "".join(event.text for event in tokens) == "We have 12 left."
    assert {event.message_id for event in tokens} == {dbg.state["messages"][-1].id}


def test_an_agent_with_an_async_tool_runs_under_step():
    async def check_stock(product: str) -> int:
        """Count a product."""
        return 7

    dbg = Debugger(create_agent(model(), [check_stock]), QUESTION)
    dbg.run()
    assert dbg.state["messages"][-1].content == "We have 7 left."
    assert list(dbg.calls()["kind"]) == ["model", "tool", "model"]


def test_a_saved_chat_grows_in_line_with_its_length(rt, tmp_path):
    llm = chat_model("A reply of some length. " * 5)
    builder = chain(rt, rt.MessagesState, bot=lambda s: {"messages": [llm.invoke(s["messages"])]})
    dbg, sizes = Debugger(builder.add_edge("bot", "bot"), QUESTION), []
    for steps in (30, 90):
        dbg.run(max_steps=steps)
        dbg.save(tmp_path / "f")
        sizes.append((tmp_path / "f").stat().st_size)
    assert sizes[1] < 4.5 * sizes[0]


def test_a_run_that_outlives_a_step_reports_each_call_once_to_the_current_step():
    llm, pool, logs = chat_model("Hello."), MessagePool(), [Log(), Log()]

    def in_step(log, work):
        with recording_calls(
            log, pool, Record(Rules(), log), lambda: (("node", "id"),), Listeners(), Mock()
        ):
            return work()

    def keep_config():
        return RunnableLambda(lambda _, config: llm.invoke("first") and config).invoke(0)

    config = copy_context().run(in_step, logs[0], keep_config)
    copy_context().run(in_step, logs[1], lambda: llm.invoke("second", config))
    llm.invoke("outside any step", config)
    prompts = [[call.input[0].content for _, call in log.spans] for log in logs]
    assert prompts == [["first"], ["second"]]
