"""A node that hangs, in real JupyterLab: the Stop button, `stop()` and a kernel interrupt."""

import contextlib

import pytest

from tests.browser.hands import SETUP, Hands, expect
from tests.browser.jupyter import Notebook

HUNG = """
tries, entered = [], threading.Event()
def ask_model(state):
    tries.append(1)
    if len(tries) == 1:
        entered.set()
        threading.Event().wait(600)
    return {"n": len(tries)}
dbg = lgkit.debug(line(plan=lambda s: {"note": "ask"}, ask_model=ask_model), {"n": 0})
dbg
"""
AGENT = """
from langchain.agents import create_agent
from langgraph.graph import MessagesState, StateGraph as LangGraph
from lgkit.models import ScriptedChatModel

entered = threading.Event()
@tool
def search() -> str:
    "Search."
    if not entered.is_set():
        entered.set()
        threading.Event().wait(600)
    return "found"
asks = AIMessage("", tool_calls=[{"name": "search", "args": {}, "id": "1"}])
agent = create_agent(ScriptedChatModel([asks, "Done."]), [search])
builder = LangGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent")
dbg = lgkit.debug(builder.compile(), {"messages": ["Go."]})
dbg
"""
STOPPED = "Stopped in the middle of a step"


@pytest.fixture(scope="module")
def lab(browser, server):
    name = server.write(f"exec({SETUP!r})")
    with contextlib.closing(Notebook(browser, server, name)) as notebook:
        notebook.run_all()
        yield notebook


@pytest.fixture
def hands(lab):
    """The panel of a graph whose second node hangs once. Each test must leave it stopped there."""
    lab.run(HUNG)
    hands = Hands(lab.panel())
    hands.sees("Paused at #0")
    yield hands
    hands.sees("Paused at #1 · next: ask_model")
    expect(hands.panel.locator(".lgk-notice")).to_contain_text(STOPPED)
    expect(hands.button("Pause")).to_be_disabled()
    hands.press("Step", "Done at #2")
    assert lab.value("dbg.state['n'], dbg.branches") == (2, {"main": 2})
    lab.clear()
    assert lab.own_errors() == []


def run_until_it_hangs(lab, hands):
    hands.button("Run").click()
    expect(hands.status).to_contain_text("Running at #1 · ask_model")
    assert lab.value("entered.wait(60)")


def test_pause_turns_into_stop(lab, hands):
    run_until_it_hangs(lab, hands)
    expect(hands.button("Stop")).to_be_hidden()
    hands.button("Pause").click()
    expect(hands.button("Stop")).to_be_focused()
    expect(hands.button("Pause")).to_be_hidden()
    hands.button("Stop").dispatch_event("click", {"detail": 2})
    assert lab.value("dbg.status") == "running"
    hands.button("Stop").click()


def test_escape_pauses_and_then_stops(lab, hands):
    run_until_it_hangs(lab, hands)
    lab.page.keyboard.press("Escape")
    expect(hands.button("Stop")).to_be_visible()
    lab.page.keyboard.press("Escape")


def test_interrupting_the_idle_kernel_stops_a_click(lab, hands):
    run_until_it_hangs(lab, hands)
    lab.wait_idle()
    lab.command("notebook:interrupt-kernel")


def test_interrupting_a_cell_that_waits_its_turn_stops_a_click(lab, hands):
    run_until_it_hangs(lab, hands)
    lab.run("print('waiting', flush=True)\ndbg.back()", wait=False)
    expect(lab.page.locator(".jp-OutputArea-output").last).to_contain_text("waiting")
    lab.command("notebook:interrupt-kernel")


def test_a_cell_that_is_stopped_from_a_thread_returns_with_no_traceback(lab, hands):
    lab.run("threading.Thread(target=lambda: entered.wait() and dbg.stop()).start()\ndbg.run()")
    expect(lab.page.locator(".jp-OutputArea-output").last).to_contain_text(f"ask_model · {STOPPED}")


def test_a_tool_of_a_langgraph_agent_is_stopped_on_the_way_out(lab):
    pytest.importorskip("langchain.agents")
    lab.run(AGENT)
    hands = Hands(lab.panel())
    hands.press("Into", "next: model")
    expect(hands.node("model").locator("text")).to_have_text("▸ model")
    hands.button("Out").click()
    assert lab.value("entered.wait(60)")
    hands.button("Pause").click()
    hands.press("Stop", "Paused at #1 · next: tools")
    hands.press("Out", "Done at #1")
    assert lab.value("[m.content for m in dbg.state['messages']]") == ["Go.", "", "found", "Done."]
    lab.clear()
    assert lab.own_errors() == []
