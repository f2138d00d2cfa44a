"""What is typed into the panel is kept, and no click is a dead end. In real JupyterLab."""

import pytest

from tests.browser.hands import Hands, expect
from tests.browser.test_panel import lab  # noqa: F401

GRAPHS = """
def side_by_side(schema=Sum, **nodes):
    builder = StateGraph(schema)
    for name, action in nodes.items():
        builder.add_node(name, action).add_edge(START, name)
    return builder.compile()

def confirm(state):
    return {"approved": interrupt("是否退款 899 元？")}

def count(state):
    return {"n": int(interrupt("How many?"))}

def reply(state):
    return {"messages": [("ai", "About " + state["messages"][-1].content)]}
"""


@pytest.fixture
def show(lab):  # noqa: F811
    """Run code that makes `dbg`, and show its panel alone on the page."""

    def show(code):
        lab.run(f"{code}\ndbg")
        return Hands(lab.panel())

    lab.run(GRAPHS)
    show.lab = lab
    yield show
    lab.clear()
    assert lab.own_errors() == []


def test_of_two_parallel_nodes_only_the_one_that_raised_is_marked(show):
    hands = show('dbg = lgkit.debug(side_by_side(a=lambda s: {"n": 1}, b=lambda s: 1 / 0), {})')
    hands.press("Run", "Failed at #0 · b · ZeroDivisionError")
    expect(hands.node("a").locator("text")).to_have_text("✓ a ×1")
    expect(hands.panel.locator(".lgk-ghost text")).to_have_text("✗ b failed")


def test_words_in_place_of_a_bool_are_warned_of(show):
    hands = show("dbg = lgkit.debug(line(Ticket, confirm=confirm), {})")
    hands.press("Run", "Interrupted")
    question = hands.field("Question")
    expect(question.get_by_role("button")).to_have_text(["Yes", "No", "Answer"])
    hands.field("Answer").fill("否")
    expect(question).to_contain_text('sent as the text "否", which counts as true')
    hands.press("Answer", "Done at #1")
    expect(hands.sheet).to_contain_text("which is declared bool")
    hands.press("Back", "Interrupted")
    expect(question).to_contain_text('On this branch the answer was "否"')
    hands.press("No", "Done at #2")
    assert show.lab.value("dbg.state['approved']") is False


def test_answering_one_question_keeps_what_was_typed_for_another(show):
    ask = 'lambda s: {{"log": [interrupt("{}?")]}}'.format
    hands = show(f"dbg = lgkit.debug(side_by_side(a={ask('Size')}, b={ask('Colour')}), {{}})")
    hands.press("Run", "Interrupted")
    hands.field("Answer").last.fill("红色")
    hands.field("Answer").first.fill("42")
    expect(hands.field("Question").first).to_contain_text("sent as the number 42")
    expect(hands.field("Question").last).to_contain_text('sent as the text "红色"')
    hands.field("Answer").first.press("Enter")
    hands.sees("waiting for an answer: b")
    expect(hands.field("Answer")).to_have_value("红色")
    hands.press("Answer", "Done at #1")
    assert show.lab.value("dbg.state['log']") == [42, "红色"]


def test_the_buttons_stay_in_place_while_an_answer_is_typed(show):
    hands = show("dbg = lgkit.debug(line(count=count), {})")
    hands.press("Run", "Interrupted")
    hands.field("Answer").click()
    before = hands.button("Answer").bounding_box()
    hands.field("Answer").fill("3")
    expect(hands.field("Question")).to_contain_text("sent as the number 3")
    assert hands.button("Answer").bounding_box() == before


def test_an_answer_that_fails_is_asked_for_again(show):
    hands = show("dbg = lgkit.debug(line(count=count), {})")
    hands.press("Run", "Interrupted")
    hands.field("Answer").fill("three")
    hands.press("Answer", "Failed at #0")
    expect(hands.field("Question")).to_contain_text('It failed after the answer "three"')
    hands.field("Answer").fill("3")
    hands.press("Answer", "Done at #1")
    assert show.lab.value("dbg.state['n']") == 3


def test_a_reworded_question_is_kept_and_is_forked_where_it_was_asked(show):
    hands = show(
        'dbg = lgkit.debug(line(reply=reply), {"messages": ["Where is my order, please?"]})\n'
        'dbg.run(); dbg.send({"messages": ["可以退款吗？我等了很久了"]}); dbg.run()'
    )
    hands.tab("Messages")
    hands.button("Edit this human message").last.click()
    hands.field("New value").fill("Can I swap it?")
    hands.button("Go to the checkpoint that added this human message").first.click()
    hands.sees("at #0")
    expect(hands.field("New value")).to_have_value("Where is my order, please?")
    hands.checkpoint(3).click()
    hands.sees("Done at #3")
    expect(hands.field("New value")).to_have_value("Can I swap it?")
    hands.button("Fork").click()
    expect(hands.button("Fork from #2")).to_be_focused()
    hands.press("Fork from #2", "Paused at #4")
    hands.press("Run", "Done at #5")
    expect(hands.sheet.locator(".lgk-bubble").last).to_have_text("About Can I swap it?")


def test_a_click_keeps_a_condition_and_run_stops_before_the_first_node(show):
    hands = show(
        'dbg = lgkit.debug(maths(), {"n": 1})\ndbg.break_on("double", when=lambda s: s["n"] > 5)'
    )
    for name, pressed in (("double", "true"), ("double", "false"), ("add", "true")):
        hands.node(name).click()
        expect(hands.node(name)).to_have_attribute("aria-pressed", pressed)
    expect(hands.node("double").locator(".lgk-conditional")).to_be_visible()
    hands.button("Run").click()
    expect(hands.panel.locator(".lgk-notice")).to_contain_text("Breakpoint before add")
    hands.press("Run", "Done at #3")


def test_into_asks_which_subgraph(show):
    hands = show('dbg = lgkit.debug(side_by_side(left=maths(), right=asking()), {"n": 1})')
    hands.button("Into").click()
    expect(hands.panel.locator(".lgk-reply button")).to_have_text(["left", "right"])
    hands.panel.locator(".lgk-reply button").last.click()
    expect(hands.field("Subgraph")).to_have_text("graph › right")
    hands.press("Out", "Interrupted")


def test_a_disabled_control_says_why(show):
    hands = show(
        'dbg = lgkit.debug(maths(), {"n": 1}); dbg.step(); dbg.save("run.lgkit")\n'
        'dbg = lgkit.load("run.lgkit")'
    )
    hands.button("Step").click(force=True)
    expect(hands.panel.locator(".lgk-reply")).to_contain_text("loaded without its graph")


def test_a_run_says_that_it_is_pausing_and_why_a_click_was_dropped(show):
    hands = show(
        "gate = threading.Event()\n"
        "dbg = lgkit.debug(line(slow=lambda s: gate.wait(300) and {}, more=lambda s: {}), {})"
    )
    hands.button("Run").click()
    expect(hands.status).to_contain_text("Running")
    hands.button("Pause").click()
    expect(hands.status).to_contain_text("Pausing at #0 · waiting for slow to finish")
    hands.checkpoint(0).click()
    expect(hands.panel.locator(".lgk-reply")).to_contain_text("A run is under way")
    show.lab.run("dbg.wait()", wait=False)
    expect(hands.panel.locator(".lgk-notice")).to_contain_text("A cell is waiting for this run")
    show.lab.command("notebook:interrupt-kernel")
    hands.sees("Paused at #0")


def test_a_key_with_no_value_is_set_and_text_stays_text(show):
    hands = show('dbg = lgkit.debug(line(Ticket, a=lambda s: {}), {"answer": "Hello"})')
    hands.field("New value").fill("{name}, your order shipped")
    hands.press("Fork", "Paused at #1")
    hands.field("Value to edit").select_option(label="approved (no value)")
    expect(hands.field("New value")).to_have_attribute("placeholder", "True or False")
    hands.field("New value").fill("否")
    hands.press("Fork", "Paused at #2")
    state = show.lab.value("dbg.state['answer'], dbg.state['approved']")
    assert state == ("{name}, your order shipped", False)
