"""The panel in real JupyterLab. Each test checks the page, and the debugger in the kernel."""

import contextlib
import re

import pytest

from tests.browser.hands import SETUP, Hands, expect
from tests.browser.jupyter import Notebook
from tests.widgets.samples import MARKUP


@pytest.fixture(scope="module")
def lab(browser, server):
    name = server.write(f"exec({SETUP!r})")
    with contextlib.closing(Notebook(browser, server, name)) as notebook:
        notebook.run_all()
        yield notebook


@pytest.fixture
def debug(lab):
    """Show `lgkit.debug(arguments)` as `dbg`, alone on the page."""

    def debug(arguments, before=""):
        lab.run(f"{before}\ndbg = lgkit.debug({arguments})\ndbg")
        hands = Hands(lab.panel())
        hands.sees("Paused at #0")
        return hands

    yield debug
    lab.page.set_viewport_size({"width": 1280, "height": 1000})
    lab.clear()
    assert lab.own_errors() == []


def test_step_back_a_checkpoint_and_fork(lab, debug):
    hands = debug('maths(), {"n": 1}')
    expect(hands.button("Back")).to_be_disabled()
    box = hands.node("negate").bounding_box()
    hands.press("Step", "Paused at #1 · next: double")
    expect(hands.row("n")).to_have_text(["n", "~ changed", "1", "2", "add"])
    expect(hands.node("add").locator("text")).to_have_text("✓ add ×1")
    expect(hands.node("double").locator("text")).to_have_text("▸ double")
    expect(hands.panel.locator(".edge[data-marks=taken]")).to_have_count(2)
    assert hands.node("negate").bounding_box()["x"] == box["x"]
    assert lab.value("dbg.at, dbg.state") == (1, {"n": 2, "log": ["add"], "messages": []})

    hands.press("Run", "Done at #3")
    hands.press("Back", "Paused at #2")
    assert lab.value("dbg.at") == 2
    hands.checkpoint(1).click()
    hands.sees("Paused at #1")
    expect(hands.field("New value")).to_have_value("2")

    hands.field("New value").fill("ten")
    hands.button("Fork").click()
    expect(hands.panel.get_by_role("alert")).to_contain_text('put it in quotes: "ten"')
    assert lab.value("dbg.branches") == {"main": 3}
    hands.field("New value").fill(" １０ ")
    hands.field("Branch name").fill("十")
    hands.button("Fork").dblclick()
    hands.sees("Paused at #4")
    hands.press("Run", "Done at #6")
    assert lab.value("dbg.branches, dbg.state['n']") == ({"main": 3, "十": 6}, -20)

    expect(hands.tab("Compare")).to_contain_text("an edit left another state")
    expect(hands.row("n")).to_have_text(["n", "2", "10", "n", "-4", "-20"])
    hands.field("Branch").select_option("main")
    hands.sees("Done at #3")
    lab.run("dbg.goto(5)")
    hands.sees("Paused at #5")
    expect(hands.field("Branch")).to_have_value("十")


def test_the_keyboard_and_the_slider(lab, debug):
    hands = debug('maths(), {"n": 1}')
    hands.tab("State")
    for key, status in [("ArrowRight", "#1"), ("End", "#3"), ("ArrowLeft", "#2"), ("Home", "#0")]:
        lab.page.keyboard.press(key)
        hands.sees(f"at {status}")
    hands.field("New value").press("ArrowRight")
    hands.field("Checkpoint").fill("2")
    hands.sees("Paused at #2")
    hands.node("add").focus()
    lab.page.keyboard.press("ArrowDown")
    lab.page.keyboard.press("Enter")
    expect(hands.node("double")).to_have_attribute("aria-pressed", "true")
    hands.panel.get_by_role("tab", name="State").press("ArrowRight")
    expect(hands.sheet).to_have_attribute("aria-label", "Messages")
    assert lab.value("dbg.at, dbg.branches") == (2, {"main": 3})


def test_a_question_is_edited_at_the_end_and_asked_again_from_the_start(lab, debug):
    request = "Where is the keyboard that I ordered on the first of March?"
    hands = debug(f'line(a=lambda s: {{"messages": ["ok"]}}), {{"messages": [{request!r}]}}')
    hands.press("Run", "Done at #1")
    hands.tab("Messages")
    hands.button("Edit this human message").first.click()
    expect(hands.field("New value")).to_have_value(request)
    expect(hands.panel.get_by_text("The run ends here")).to_be_visible()
    assert hands.field("New value").bounding_box()["width"] > 300
    lab.page.keyboard.type(" Thanks.")
    hands.press("Start", "Paused at #0")
    hands.press("Fork", "Paused at #2")
    expect(hands.panel.get_by_text("The run ends here")).to_be_hidden()
    assert lab.value("[m.content for m in dbg.state['messages']]") == [f"{request} Thanks."]


def test_nothing_can_be_typed_or_forked_until_the_chosen_value_has_come(lab, debug):
    hands = debug('maths(), {"note": "a", "n": 1}')
    choose_and_look = """panel => {
        const places = panel.querySelector(".lgk-fork select");
        places.value = [...places.options].find(option => option.text == "note").value;
        places.focus();
        places.dispatchEvent(new Event("change"));
        const form = places.closest(".lgk-fork");
        const [value, go] = form.querySelectorAll("textarea, .lgk-submit");
        return [value.readOnly, go.ariaDisabled];
    }"""
    assert hands.panel.evaluate(choose_and_look) == [True, "true"]
    hands.field("New value").fill("b")
    hands.press("Fork", "Paused at #1")
    assert lab.value("dbg.state['note'], dbg.state['n']") == ("b", 1)


def test_a_tall_graph_gets_more_room(lab, debug):
    hands = debug('line(**{f"n{i}": lambda s: {} for i in range(9)}), {"n": 0}')
    body = hands.panel.locator(".lgk-body")
    assert body.bounding_box()["height"] > 480
    lab.page.set_viewport_size({"width": 1280, "height": 700})
    expect(body).to_have_css("height", "390px")


def test_a_click_sets_a_breakpoint(lab, debug):
    hands = debug('maths(), {"n": 1}')
    hands.node("negate").click()
    expect(hands.node("negate").locator("circle")).to_be_visible()
    hands.press("Run", "Paused at #2 · next: negate")
    assert lab.value("dbg.at, len(dbg.breakpoints)") == (2, 1)
    hands.node("negate").click()
    expect(hands.node("negate").locator("circle")).to_have_count(0)
    assert lab.value("len(dbg.breakpoints)") == 0


def test_fix_and_continue(lab, debug):
    code = "ran = []\ndef first(s): ran.append(1)\ndef divide(s):\n    return {'n': 1 // s['n']}"
    hands = debug('line(first=first, divide=divide), {"n": 0}', code)
    hands.tab("State")
    hands.press("Run", "Failed at #1 · divide · ZeroDivisionError")
    expect(hands.sheet).to_contain_text("1 // s['n']")
    expect(hands.sheet).not_to_contain_text("lgkit")
    expect(hands.node("divide").locator("text")).to_have_text("✗ divide")
    lab.run("def divide(s): return {'n': 5}")
    hands.press("Step", "Done at #2")
    expect(hands.panel.locator(".lgk-notice")).to_contain_text("divide")
    assert lab.value("dbg.state['n'], ran, dbg.error") == (5, [1], None)


def test_a_question_is_answered_both_ways(lab, debug):
    hands = debug('asking(), {"n": 0}')
    hands.press("Run", "Interrupted at #0")
    expect(hands.field("Question")).to_contain_text("Refund 退款?")
    hands.press("Yes", "Paused at #1")
    assert lab.value("dbg.state['log']") == [True]
    hands.press("Back", "Interrupted at #0")
    hands.field("Answer").fill("{'why': 1")
    hands.field("Answer").press("Enter")
    expect(hands.field("Question").get_by_role("alert")).to_contain_text("never closed")
    hands.field("Answer").fill("不行，太贵了")
    hands.field("Answer").press("Enter")
    hands.sees("Paused at #2")
    assert lab.value("dbg.state['log'], len(dbg.branches)") == (["不行，太贵了"], 2)


def test_tokens_arrive_live_and_pause_stops_the_run(lab, debug):
    code = (
        "gate = threading.Event()\n"
        "model = Model(reply='Hello there', gate=gate)\n"
        "def talk(s): return {'messages': [model.invoke('hi', stream=True)]}"
    )
    hands = debug('line(talk=talk, more=lambda s: {"n": 1}), {"n": 0}', code)
    hands.tab("Messages")
    hands.button("Run").click()
    expect(hands.status).to_contain_text("Running at #0 · talk")
    expect(hands.sheet.locator(".lgk-typing .lgk-bubble")).to_have_text("Hello")
    expect(hands.node("talk")).to_have_attribute("data-marks", "next running")
    expect(hands.button("Step")).to_be_disabled()
    hands.button("Pause").click()
    hands.node("talk").click()
    expect(hands.node("talk").locator("circle")).to_be_visible()
    assert lab.value("dbg.status") == "running"
    lab.run("gate.set()")
    hands.sees("Paused at #1 · next: more")
    expect(hands.sheet.locator(".lgk-bubble")).to_have_text(["Hello there"])
    hands.tab("Calls").get_by_role("treeitem").click()
    hands.sees("212 tokens")
    expect(hands.field("Human")).to_have_value("hi")
    assert lab.value("dbg.at, dbg.state['n']") == (1, 0)


def test_a_nested_value_and_a_message_are_edited(lab, debug):
    hands = debug("support(), TICKET")
    hands.tab("State").get_by_role("button", name="order", exact=True).click()
    hands.button("Edit item").click()
    expect(hands.field("New value")).to_have_value("机械键盘")
    hands.field("New value").fill("鼠标")
    hands.press("Fork", "Paused at #1")
    hands.tab("Messages")
    hands.button("Edit this human message").click()
    expect(hands.field("New value")).to_have_value(re.compile("keyboard"))
    hands.field("New value").fill("Where is it?")
    hands.press("Fork", "Paused at #2")
    state = "dbg.state['order']['item'], [m.content for m in dbg.state['messages']]"
    assert lab.value(state) == ("鼠标", ["Where is it?"])


def test_into_a_subgraph_and_out_by_the_breadcrumb(lab, debug):
    hands = debug('line(inner=maths(), last=lambda s: {}), {"n": 1}')
    hands.button("Into").click()
    expect(hands.field("Subgraph")).to_have_text("graph › inner")
    hands.press("Step", "next: double")
    expect(hands.node("add").locator("text")).to_have_text("✓ add ×1")
    assert lab.value("dbg.next") == ("double",)
    hands.press("graph", "next: last")
    expect(hands.node("add")).to_have_count(0)
    assert lab.value("dbg.state['n']") == -4


def test_two_panels_keep_apart_and_a_second_view_keeps_up(lab, debug):
    first = debug('maths(), {"n": 1}')
    lab.run('other = lgkit.debug(maths(), {"n": 5})\nother')
    second = Hands(lab.panel(1))
    second.press("Run", "Done at #3")
    first.press("Step", "Paused at #1")
    expect(second.node("negate")).to_have_attribute("data-marks", "visited ran")
    expect(first.node("negate")).to_have_attribute("data-marks", "")
    lab.run("dbg")
    Hands(lab.panel(2)).press("Step", "Paused at #2")
    first.sees("Paused at #2")
    assert lab.value("dbg.at, other.at") == (2, 3)


def test_running_the_cell_again_lets_go_of_the_old_debugger(lab, debug):
    lab.run("import weakref\nmade = []")
    # The graph is built in the same cell, since a builder notes which cell built it.
    lab.run('dbg = lgkit.debug(maths(), {"n": 1})\nmade.append(weakref.ref(dbg._session))\ndbg')
    for _ in range(4):
        lab.run_cell(-1)
    Hands(lab.panel()).press("Step", "Paused at #1")
    assert lab.value("[each() is not None for each in made]") == [False] * 4 + [True]
    lab.run("7")
    assert lab.value("_, __ is dbg") == (7, True)


def test_a_debugger_outlives_its_cell_in_a_variable_or_in_another_output(lab, debug):
    lab.run('dbg = lgkit.debug(maths(), {"n": 1})\ndbg')
    lab.run("kept = dbg")
    lab.run_cell(-2)
    lab.run("dbg")
    lab.run_cell(-3)
    Hands(lab.panel(1)).press("Step", "Paused at #1")
    lab.run("kept")
    Hands(lab.panel(2)).press("Step", "Paused at #1")
    assert lab.value("len(kept.history()), len(dbg.history())") == (2, 1)


def test_markup_stays_text(lab, debug):
    hands = debug("marked_up(), {}")
    hands.press("Step", "Paused at #1")
    lab.run("dbg.fork(name=MARKUP); dbg.step();")
    hands.sees("Failed")
    for tab in ("Diff", "State", "Messages", "Output", "Compare"):
        expect(hands.tab(tab)).to_contain_text(MARKUP)
        expect(lab.page.locator("img[src=x], #x")).to_have_count(0)


def test_a_click_during_a_busy_cell_is_not_lost(lab, debug, server):
    hands = debug('maths(), {"n": 1}', "import os, time")
    flag = server.root / "go"
    lab.run(
        "print('busy')\nwhile not os.path.exists('go'): time.sleep(0.02)\ndbg.step();", wait=False
    )
    expect(lab.page.locator(".jp-OutputArea-output").last).to_contain_text("busy")
    hands.button("Step").click()
    expect(hands.tab("State")).to_contain_text("log")
    flag.touch()
    hands.sees("Paused at #2")
    assert lab.value("dbg.branches, dbg.state['log']") == ({"main": 2}, ["add", "double"])


def test_huge_values_stay_in_the_kernel(lab, debug):
    code = (
        "import pandas\nrows = pandas.DataFrame({'a': range(10**6)})\n"
        "big = {'note': 'x' * 50_000_000, 'profile': {'rows': rows}}"
    )
    lab.received.clear()
    hands = debug("line(fill=lambda s: big), {}", code)
    hands.press("Step", "Done at #1")
    expect(hands.tab("State")).to_contain_text("50,000,000 characters")
    for key in ("note", "profile", "rows"):
        hands.button(key).click()
    expect(hands.sheet).to_contain_text("1,000,000 rows × 1 column")
    assert sum(lab.received) < 400_000


def test_a_large_graph_follows_the_run_and_pans(lab, debug):
    hands = debug('line(**{f"n{i}": lambda s: {} for i in range(96)}), {"n": 0}')
    hands.press("Run", "Done at #96")
    frame = hands.panel.locator(".lgk-frame")

    def in_frame(name):
        box, room = hands.node(name).bounding_box(), frame.bounding_box()
        return room["y"] <= box["y"] <= room["y"] + room["height"] - box["height"]

    assert (in_frame("n0"), in_frame("n95")) == (False, True)
    name = hands.node("n95").locator("text.name")
    assert name.evaluate("e => e.getScreenCTM().a * e.getAttribute('font-size')") > 9.9
    hands.node("n93").hover()
    box = hands.node("n93").bounding_box()
    lab.page.mouse.down()
    lab.page.mouse.move(box["x"], box["y"] + 250, steps=25)
    lab.page.mouse.up()
    assert not in_frame("n95")
    hands.button("Show the whole graph").click()
    assert in_frame("n0") and in_frame("n95")
    assert lab.value("len(dbg.breakpoints)") == 0


def test_it_fits_a_narrow_window_and_follows_the_theme(lab, debug):
    hands = debug("support(), TICKET")
    hands.press("Run", "Interrupted")
    lab.page.set_viewport_size({"width": 700, "height": 1000})
    lab.page.wait_for_function("document.querySelector('.lgk').clientWidth < 700")
    room = hands.panel.bounding_box()
    for control in hands.panel.locator(":is(button, select, textarea, input):visible").all():
        box = control.bounding_box()
        assert room["x"] <= box["x"] <= room["x"] + room["width"] - box["width"]
    lab.page.set_viewport_size({"width": 990, "height": 1000})
    lab.page.wait_for_function("document.querySelector('.lgk').clientWidth >= 800")
    assert hands.panel.get_by_role("tablist").evaluate("e => e.scrollWidth - e.clientWidth") == 0
    expect(hands.panel.locator(".lgk-pannable")).to_have_count(0)
    lab.theme("Dark")
    expect(hands.panel).to_have_css("background-color", "rgb(17, 17, 17)")
    lab.theme("Light")
    expect(hands.panel).to_have_css("background-color", "rgb(255, 255, 255)")


def test_a_sweep_shows_its_progress(lab, debug):
    hands = debug('maths(), {"n": 1}')
    lab.run('dbg.sweep({"low": {"n": 3}, "high": {"n": 50}})')
    bar = lab.page.locator(".jp-OutputArea-output", has=lab.page.locator("progress"))
    expect(bar).to_have_text("2 of 2")
    expect(hands.field("Branch").locator("option")).to_have_text(["main", "low", "high"])


def test_a_real_langgraph_graph(lab, debug):
    pytest.importorskip("langgraph")
    source = SETUP.replace("from lgkit.", "from langgraph.")
    hands = debug('real["asking"](), {"n": 0}', f"real = {{}}\nexec({source!r}, real)")
    hands.press("Run", "Interrupted at #0")
    hands.press("No", "Paused at #1")
    expect(hands.node("ask").locator("text")).to_have_text("✓ ask ×1")
    assert lab.value("dbg.state['log']") == [False]


def test_the_first_fork_of_an_applications_thread_is_confirmed(lab):
    lab.run(
        "graph, _, config = in_production(maths())\ndbg = lgkit.debug(graph, config=config)\ndbg"
    )
    hands, head = Hands(lab.panel()), "graph.get_state(config).values['n']"
    question = hands.panel.get_by_role("alertdialog")
    hands.press("Back", "Paused at #2")
    hands.field("New value").fill("10")
    for cancel in (hands.button("Cancel").click, lambda: lab.page.keyboard.press("Escape")):
        hands.field("New value").press("Enter")
        expect(question).to_contain_text("did not start thread 'customer-7'")
        expect(hands.button("Cancel")).to_be_focused()
        cancel()
        expect(question).to_be_hidden()
        expect(hands.panel).to_be_focused()
        expect(hands.field("New value")).to_have_value("10")
        assert lab.value(f"{head}, dbg.branches") == (-4, {"main": 3})

    hands.field("Branch name").fill("ten")
    hands.button("Fork").click()
    hands.press("Fork anyway", "Paused at #4")
    expect(hands.field("Branch name")).to_have_value("")
    assert lab.value(f"{head}, dbg.branch") == (10, "ten")
    hands.field("New value").fill("11")
    hands.press("Fork", "Paused at #5")
    expect(lab.page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)
    lab.clear()
    assert lab.own_errors() == []
