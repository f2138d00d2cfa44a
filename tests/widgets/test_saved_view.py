"""The saved view says what it leaves out, and the panel's picture is marked however it is drawn."""

import re
import sys
from xml.etree import ElementTree

import lgkit
from lgkit.graph import START, StateGraph
from lgkit.types import Send, interrupt
from lgkit.widgets._saved_view import saved_view
from tests.draw import samples as shapes
from tests.widgets import samples
from tests.widgets.test_controls import Browser


def saved(debugger):
    browser = Browser(debugger)
    return saved_view(browser.view, browser.controls.scene.picture, "saved")


def after_a_run(graph, given):
    debugger = lgkit.debug(graph, given, {"recursion_limit": 100})
    debugger.run()
    return debugger


def test_a_short_run_leaves_out_only_the_other_tabs():
    html = saved(after_a_run(samples.maths(), {"n": 1}))
    assert "It leaves out the state, settings, messages, calls and prints." in html
    assert "left out" not in html


def test_it_counts_the_findings():
    assert "prints and 1 finding." in saved(after_a_run(samples.line(a=lambda s: {"nn": 1}), {}))


def test_it_says_that_a_large_picture_and_early_steps_are_left_out():
    html = saved(after_a_run(shapes.line(70), {}))
    assert "The picture is left out: it has more than 60 nodes." in html
    assert "(earlier steps left out) → #61 step_60" in html


def test_it_counts_the_changes_and_branches_that_are_left_out():
    graph = samples.line(fill=lambda s: {"profile": dict.fromkeys(map(str, range(150)), 1)})
    debugger = after_a_run(graph, {"profile": {}})
    assert "138 more changes are left out." in saved(debugger)
    for n in range(13):
        debugger.fork(0, {"n": n})
    html = saved(debugger)
    assert "1 more branch is left out." in html
    assert f"<b>{debugger.branch}</b>:" in html


def test_it_counts_the_questions_that_are_left_out():
    builder = StateGraph(samples.Sum).add_node("ask", lambda n: {"log": [interrupt(f"Pay {n}?")]})
    builder.add_conditional_edges(START, lambda s: [Send("ask", n) for n in range(15)])
    html = saved(after_a_run(builder, {}))
    assert html.count("? Pay") == 12
    assert "3 more questions are left out." in html


def test_a_traceback_has_a_fixed_width_font():
    html = saved(after_a_run(samples.line(divide=lambda s: 1 / 0), {}))
    [style] = re.findall(r'style="([^"]*)">✗ divide\n[^<]*ZeroDivisionError', html)
    assert "monospace" in style


def test_the_edge_to_a_mark_is_lit_when_a_guessed_edge_is_taken():
    view = Browser(after_a_run(shapes.swarm(5), {"route": ["", "agent_3", "__end__"]})).view
    edges = ElementTree.fromstring(view["picture"]["svg"]).iterfind(".//*[@data-source]")
    lit = {edge.get("data-source") for edge in edges if edge.get("id") in view["marks"]}
    assert lit == {START, "agent_0", "agent_3"}


def test_without_graphviz_the_panel_lists_the_nodes_and_marks_them(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setenv("PATH", "")
    debugger = lgkit.debug(samples.marked_up(), {})
    browser = Browser(debugger)
    view = browser.choose("breakpoint", node="n2")
    boxes = ElementTree.fromstring(view["picture"]["svg"])
    assert [[text.text for text in box.iterfind("{*}text")] for box in boxes][1:3] == [
        [samples.MARKUP, "→ fail"],
        ["fail", "→ end"],
    ]
    assert (view["marks"]["n1"]["kinds"], "stop" in view["marks"]["n2"]) == ("next", True)
    assert 'alt="The graph"' in saved(debugger)
