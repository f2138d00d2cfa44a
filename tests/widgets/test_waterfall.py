"""The Calls tab and its inspector, driven with the messages that the browser sends."""

import json
import re
import threading

import pytest
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import tool

import lgkit
from lgkit.models import ScriptedChatModel
from lgkit.widgets._controls import Feed
from lgkit.widgets._json import difference
from lgkit.widgets._saved_view import saved_view
from lgkit.widgets._waterfall import WINDOW
from tests.debugger.conftest import agent  # noqa: F401
from tests.debugger.teams import ASK, REFUNDER, answer, refunds, team
from tests.widgets import samples
from tests.widgets.test_controls import Browser, size


def watch(graph, input=ASK, **options):
    dbg = lgkit.debug(graph, input, **options)
    dbg.run()
    return Browser(dbg)


def rows(browser, **wanted):
    found = browser.look()["calls"]["rows"].values()
    return [row for row in found if all(row.get(key) == value for key, value in wanted.items())]


def inspect(browser, **wanted):
    return browser.choose("inspect", id=rows(browser, **wanted)[0]["id"])["inspector"]


def ask_again(browser, call, edits, n=1):
    browser.choose("ask_again", id=call["id"], edits=edits, n=n)
    with browser._repainted:
        assert browser._repainted.wait_for(lambda: not browser.look()["inspector"]["asking"], 60)
    return list(browser.view["inspector"]["tries"].values())


def asking(model, *messages):
    return samples.line(ask=lambda state: {"note": model.invoke(list(messages)).content})


def recording(dbg, tmp_path):
    page = dbg.to_html(tmp_path / "run.html").read_text(encoding="utf-8")
    return json.loads(re.search('type="application/json">(.*?)</script>', page)[1])


@pytest.fixture(name="make")
def _make(agent):  # noqa: F811
    return agent


def test_rows_follow_the_trace_and_tokens_are_summed_up_the_tree(make):
    browser = watch(team(make)[0])
    trace = browser.debugger.trace()
    assert [row["id"] for row in rows(browser)] == list(trace.index)
    total = trace["input_tokens"].sum() + trace["output_tokens"].sum()
    assert sum(row.get("tokens", 0) for row in rows(browser, depth=0)) == total
    assert f"{total} tokens" in browser.view["status"]["details"]
    [failed] = rows(browser, kind="agent", status="failed")
    assert failed["gist"] == "✗ failed, and the caller went on: KeyError: 'coffee'"
    assert (failed["depth"], failed["inside"]) == (1, 2)
    assert rows(browser, name="search", status="failed")[0]["gist"] == "✗ KeyError: 'coffee'"
    assert {row["gist"] for row in rows(browser, name="delegate")} == {"tea", "coffee"}
    first, *_, last = rows(browser)
    assert first["start"] < failed["start"] < last["start"]


def test_folding_hides_all_that_is_inside(make):
    browser = watch(team(make)[0])
    count = browser.view["calls"]["count"]
    for row in rows(browser, name="delegate"):
        browser.choose("fold", id=row["id"])
    assert [row["depth"] for row in rows(browser)] == [0] * 4
    assert (len(rows(browser, folded=True)), browser.view["calls"]["count"]) == (2, count)
    assert browser.choose("fold", id=row["id"])["calls"]["length"] == 4 + row["inside"]


def test_an_agent_is_entered_at_its_end_with_the_call_that_failed(make):
    browser = watch(team(make)[0])
    before = rows(browser)
    view = browser.move("enter", id=rows(browser, kind="agent", status="failed")[0]["id"])
    assert (view["status"]["kind"], view["crumbs"]) == ("failed", ["tools (researcher)"])
    assert [(row["kind"], row.get("status")) for row in rows(browser)] == [
        ("model", None),
        ("tool", "failed"),
    ]
    browser.move("out")
    assert rows(browser) == before


def test_only_a_window_of_a_long_trace_is_sent():
    count = tool("count", description="Count.")(lambda n: n)
    browser = watch(
        samples.line(a=lambda s: {"log": [count.invoke({"n": n}) for n in range(500)]}), {}
    )
    calls = browser.view["calls"]
    assert (calls["length"], list(calls["rows"])) == (500, list(range(500 - WINDOW, 500)))
    assert size(calls) < 20_000
    assert browser.choose("scroll", first=7)["calls"]["rows"][7]["gist"] == "7"
    assert browser.move("back")["calls"] == {"rows": {}, "length": 0, "count": 0}


def test_a_model_is_asked_again_and_a_reply_is_forked_with(make):
    browser = watch(make(lambda chat: chat.question.upper()))
    call = inspect(browser, kind="model")
    assert [(part["label"], part["text"]) for part in call["parts"]] == [
        ("Human", "refund 80"),
        ("Reply", "REFUND 80"),
    ]
    tries = ask_again(browser, call, {"0": "keep it"}, n=2)
    assert [each["text"] for each in tries] == ["KEEP IT"] * 2
    assert list(browser.debugger.branches) == ["main"]
    browser.move("fork_call", id=call["id"], reply=1)
    browser.move("run")
    assert (browser.debugger.branch, answer(browser.debugger)) == ("fork-1", "KEEP IT")
    assert rows(browser)[0]["reused"] == "given"


def test_a_tool_gets_another_result(make):
    refund, paid = refunds()
    browser = watch(make(REFUNDER, [refund]))
    call = inspect(browser, kind="tool")
    assert call["parts"] == [
        {"label": "amount", "text": "80"},
        {"label": "Result", "text": "paid 80"},
    ]
    assert (call["asks"], call["own"]["text"]) == (False, "paid 80")
    browser.move("fork_call", id=call["id"], text="{no money")
    browser.move("run")
    assert (answer(browser.debugger), paid) == ("Done: {no money.", [80])


def test_a_slip_in_a_result_is_refused_in_the_inspector():
    count = tool("count", description="Count.")(lambda: [1])
    browser = watch(samples.line(a=lambda state: {"log": count.invoke({})}), {})
    call = inspect(browser, kind="tool")
    assert (
        browser.move("fork_call", id=call["id"], text="[1,")["refusal"]["form"]
        == f"call {call['id']}"
    )
    assert list(browser.debugger.branches) == ["main"]
    browser.move("fork_call", id=call["id"], text="[2]")
    browser.move("run")
    assert browser.debugger.state["log"] == [2]
    assert "There is no call" in browser.choose("inspect", id="nope")["refusal"]["text"]


def test_an_edit_keeps_the_other_parts_of_a_message():
    seen, image = [], {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    model = ScriptedChatModel(lambda chat: seen.append(chat.messages) or "ok")
    texts = [{"type": "text", "text": "Be "}, {"type": "text", "text": "brief."}]
    browser = watch(asking(model, SystemMessage(texts), HumanMessage([image, texts[0]])), {})
    call = inspect(browser)
    assert call["opening"][0]["text"] == "Be brief."
    ask_again(browser, call, {"0": "Be kind.", "1": "What?"})
    assert [message.content for message in seen[-1]] == [
        [{"type": "text", "text": "Be kind."}],
        [image, {"type": "text", "text": "What?"}],
    ]
    assert seen[0][0].content == texts


def test_a_long_prompt_shows_its_system_message_and_its_end():
    prompt = [("system", "Be brief."), *(("user", str(n)) for n in range(50))]
    browser = watch(asking(ScriptedChatModel("ok"), *prompt), {})
    call = inspect(browser)
    assert (len(call["opening"]), call["hidden"], call["parts"][0]["text"]) == (1, 30, "30")
    assert browser.choose("earlier", part="prompt")["inspector"]["hidden"] == 10


def test_a_refused_request_shows_in_its_row():
    def reply(chat):
        if chat.question == "no":
            raise RuntimeError("429: slow down")
        return "ok"

    browser = watch(asking(ScriptedChatModel(reply), "yes"), {})
    call = inspect(browser)
    ask_again(browser, call, {"0": "no"})
    refused, given = ask_again(browser, call, {})
    assert (refused["text"], refused["usable"]) == ("✗ RuntimeError: 429: slow down", False)
    assert (given["text"], given["usable"]) == ("ok", True)


def test_asking_leaves_the_panel_free_and_can_be_stopped():
    gate, entered, asked = threading.Event(), threading.Event(), []

    def reply(chat):
        if chat.question == "slow":
            asked.append(threading.current_thread())
            entered.set()
            assert gate.wait(60)
        return "ok"

    browser = watch(asking(ScriptedChatModel(reply), "quick"), {})
    call = inspect(browser)
    browser.choose("ask_again", id=call["id"], edits={"0": "slow"}, n=3)
    assert entered.wait(60)
    assert browser.move("back")["inspector"]["asking"]
    assert not browser.choose("stop_asking", id=call["id"])["inspector"]["asking"]
    gate.set()
    asked[0].join(60)
    assert (len(asked), browser.look()["inspector"]["tries"]) == (1, {})


def test_secrets_reach_no_page_and_survive_an_edit(tmp_path):
    key, other, seen = "hunter2-hunter2-hunter2", "sk-" + "a1" * 12, []
    model = ScriptedChatModel(lambda chat: seen.append(chat.question) or f"{'x' * 145} {key}")
    send = tool("send", description="Send.")(lambda api_key: f"sent with {other}")

    def node(state):
        reply = model.invoke(f"Use {key}")
        return {"note": send.invoke({"api_key": key}), "messages": [reply]}

    browser = watch(samples.line(node=node), {}, config={"configurable": {"api_key": key}})
    feed = Feed(browser.controls)
    call = inspect(browser, kind="model")
    patch = feed.next_patch()
    saved = saved_view(feed.view, browser.controls.scene.picture, "id")
    for shown in (patch, feed.snapshot(), saved, recording(browser.debugger, tmp_path)):
        assert not re.search("hunter|a1a1", str(shown))
    ask_again(browser, call, {"0": feed.view["inspector"]["parts"][0]["text"] + " twice"})
    assert seen[-1] == f"Use {key} twice"


@pytest.mark.parametrize("is_loaded", [False, True])
def test_the_page_holds_each_agent_and_leaves_the_cursor_alone(make, tmp_path, is_loaded):
    dbg = watch(team(make)[0]).debugger
    if is_loaded:
        dbg.save(tmp_path / "run.lgkit")
        dbg = lgkit.load(tmp_path / "run.lgkit")
    before, trace = repr(dbg), dbg.trace()
    page = recording(dbg, tmp_path)
    steps = page["levels"][0]["steps"].values()
    agents = {id for step in steps for each in step.get("subgraphs", ()) for id in each["agents"]}
    assert agents == set(trace.index[trace["kind"] == "agent"])
    assert {id for step in steps for id in step["calls"]} == set(trace.index)
    assert (len(page["levels"]), repr(dbg)) == (3, before)


def test_the_page_grows_in_step_with_a_chat(tmp_path):
    def size_after(turns):
        model = ScriptedChatModel(lambda chat: f"{len(chat.messages)} " + "word " * 40)
        builder = samples.StateGraph(samples.Sum).add_edge("__start__", "a").add_edge("a", "a")
        builder.add_node("a", lambda state: {"messages": [model.invoke(state["messages"])]})
        dbg = lgkit.debug(builder, {"messages": ["Hi"]}, {"recursion_limit": 1000})
        dbg.run(max_steps=turns)
        page = recording(dbg, tmp_path)
        return size([page["pool"], page["levels"][0]["steps"]])

    assert size_after(160) < 2.2 * size_after(80)


def test_the_status_has_the_cost_as_far_as_it_is_known():
    class Priced(samples.Model):
        def _get_ls_params(self, stop=None, **options):
            return {"ls_provider": "openai", "ls_model_name": "gpt-4o", "ls_model_type": "chat"}

    graph = samples.line(
        known=lambda state: {"note": Priced(reply="a").invoke("hi").content},
        unknown=lambda state: {"note": samples.Model(reply="b").invoke("hi").content},
    )
    browser = watch(graph, {})
    price = f"${browser.debugger.trace()['cost'].sum():.5f}"
    assert browser.view["status"]["details"][-2:] == ["424 tokens", f"at least {price}"]
    assert browser.move("back")["status"]["details"][-2:] == ["212 tokens", price]


def test_the_way_out_of_an_agent_does_not_send_the_timeline_again(agent):  # noqa: F811
    browser = watch(team(agent)[0])
    inside = browser.move("enter", id=rows(browser, kind="agent")[0]["id"])
    assert difference(inside, browser.move("out"))["trees"] == {1: None}


def test_the_rows_of_an_unfinished_step_follow_its_calls():
    def ask_twice(state):
        return {"answers": [lgkit.interrupt(question) for question in "ab"]}

    def fail_once(state):
        child.invoke({})
        raise KeyError

    child = (
        samples.StateGraph(dict).add_node(ask_twice).add_edge("__start__", "ask_twice").compile()
    )
    browser = watch(
        samples.StateGraph(dict).add_node(fail_once).add_edge("__start__", "fail_once"), {}
    )
    seen = []
    for _ in range(2):
        seen += [row.get("status") for row in rows(browser)]
        browser.debugger.resume("yes")
    assert (seen, browser.debugger.status) == (["interrupted"] * 2, "failed")
    assert [row.get("status") for row in rows(browser)] == [None]
