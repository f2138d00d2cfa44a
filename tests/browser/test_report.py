"""The grid of a report in real JupyterLab: from a failing cell to a fork, and with no kernel."""

import nbformat

from tests.browser.hands import Hands, expect

GRAPHS = """
import itertools, time
from typing import TypedDict
import lgkit

class Price(TypedDict):
    n: int
    total: int

def priced(node):
    return lgkit.StateGraph(Price).add_node("price", node).add_edge("__start__", "price")

turns = itertools.count()
old = priced(lambda s: {"total": s["n"] * 2})
new = priced(lambda s: {"total": 0 if s["n"] == 4 and next(turns) == 2 else 32 // s["n"]})
examples = [
    {"name": name, "inputs": {"n": n}, "outputs": {"total": n * 2}}
    for name, n in {"四": 4, "zero": 0, "<i>$5 or $6</i>": 1}.items()
]
"""
REPORT = """
report = lgkit.evaluate({"old": old, "new": new}, examples, repeats=4, max_concurrency=1)
report
"""


def cell(grid, example, column):
    return grid.get_by_role("row").filter(has_text=example).get_by_role("button").nth(column)


def test_a_failing_cell_opens_its_run_which_can_be_forked(server, open_notebook):
    name = server.write(GRAPHS, REPORT)
    lab = open_notebook(name)
    lab.run_all()
    grid = lab.panel()
    expect(grid).to_contain_text("15 of 24 runs passed · 3 examples · 1 flaky")
    expect(lab.page.locator(".lgk-still")).to_be_hidden()
    expect(cell(grid, "<i>$5 or $6</i>", 1)).to_contain_text("total is 32, expected 2")

    cell(grid, "zero", 1).click()
    hands = Hands(lab.panel(1))
    hands.sees("Failed")
    expect(cell(grid, "zero", 1)).to_have_attribute("aria-pressed", "true")
    hands.field("Value to edit").select_option(label="n")
    expect(hands.field("New value")).to_have_value("0")
    hands.field("New value").fill("8")
    hands.press("Fork", "Paused at #1")
    hands.press("Run", "Done at #2")
    expect(hands.tab("State")).to_contain_text("total4")
    assert lab.value("report.debug('zero', 'new').status") == "failed"
    assert lab.value("report.opened.state['total']") == 4

    expect(cell(grid, "四", 1)).to_contain_text("3/4 flaky")
    cell(grid, "四", 1).click()
    expect(grid.get_by_label("Repeat 2, failed")).to_have_attribute("aria-pressed", "true")
    hands.sees("Done at #1")
    expect(hands.tab("State")).to_contain_text("total0")
    grid.get_by_label("Repeat 0, passed").click()
    expect(hands.panel).not_to_contain_text("total0")
    expect(hands.tab("State")).to_contain_text("total8")
    cell(grid, "zero", 1).click()
    hands.sees("Done at #2")
    assert lab.value("next(turns)") == 4
    assert lab.own_errors() == []
    lab.run("import gc, weakref; first = weakref.ref(report)")
    lab.run_cell(1)
    expect(lab.panel()).to_contain_text("16 of 24 runs passed")
    assert lab.value("gc.collect() >= 0 and first() is None")

    lab.save()
    lab.close()
    # A copy that differs is untrusted, like any download.
    copy = nbformat.read(lab.path, as_version=4)
    copy.cells[1].source += " "
    nbformat.write(copy, server.root / f"downloaded-{name}")
    for each in (name, f"downloaded-{name}"):
        page = open_notebook(each).page
        expect(page.get_by_role("cell", name="0/4 ZeroDivisionError")).to_be_visible()
        expect(page.locator("th", has_text="<i>$5 or $6</i>")).to_be_visible()
        expect(page.get_by_text("Error displaying widget")).to_be_hidden()


def test_an_interrupt_leaves_a_report_and_a_long_one_has_pages(server, open_notebook):
    lab = open_notebook(server.write(GRAPHS))
    lab.run_all()
    lab.run(
        "slow = priced(lambda s: time.sleep(600) if s['n'] == 999 else {'total': s['n'] % 700})\n"
        "many = [{'inputs': {'n': n}, 'outputs': {'total': n}} for n in range(1000)]\n"
        "lgkit.evaluate(slow, many)",
        wait=False,
    )
    lab.page.get_by_text("999/1000").wait_for()
    lab.command("notebook:interrupt-kernel")
    grid = lab.panel()
    expect(grid).to_contain_text("Stopped after 999 of 1,000 runs")
    expect(lab.page.get_by_text("Evaluating")).to_be_hidden()
    expect(grid.locator("tbody tr")).to_have_count(50)
    grid.get_by_role("button", name="Next").click()
    expect(grid.locator("tbody tr").first).to_contain_text("total is 50, expected 750")
