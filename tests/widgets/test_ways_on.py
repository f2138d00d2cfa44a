"""Breakpoints, the choice of a subgraph, and the reasons why a control is disabled."""

import threading

import pytest

import lgkit
from tests.debugger.graphs import line, maths
from tests.widgets.test_controls import Browser
from tests.widgets.test_questions import Refund, side_by_side


def test_a_click_leaves_a_conditional_breakpoint_alone(rt):
    dbg = lgkit.debug(maths(rt), {"n": 1})
    conditional = dbg.break_on("double", when=lambda state: state["n"] > 5)
    browser = Browser(dbg)
    [id] = [id for id, name in browser.controls.scene.picture.names.items() if name == "double"]
    assert browser.choose("breakpoint", node=id)["marks"][id]["plain"]
    assert browser.move("run")["cursor"]["at"] == 1
    mark = browser.choose("breakpoint", node=id)["marks"][id]
    assert mark["conditions"] == ["before double, when the condition is true"]
    assert ("plain" in mark, dbg.breakpoints) == (False, [conditional])


def test_a_breakpoint_on_the_first_node_stops_each_turn_once(rt):
    dbg = lgkit.debug(maths(rt), {"n": 1})
    dbg.break_on("add")
    assert "Breakpoint before add" in Browser(dbg).move("run")["notice"]
    assert (dbg.at, dbg.run().status) == (0, "done")
    dbg.send({"n": 1})
    assert [(dbg.run(), dbg.at)[1] for _ in range(2)] == [4, 7]
    dbg.goto(0)
    assert [(dbg.run(), dbg.at)[1] for _ in range(3)] == [0, 4, 7]


def test_a_condition_on_the_first_node_is_heeded(rt):
    for n, status in ((1, "done"), (9, "paused")):
        dbg = lgkit.debug(maths(rt), {"n": n})
        dbg.break_on("add", when=lambda state: state["n"] > 5)
        assert dbg.run().status == status


def choices(browser):
    return [choice["name"] for choice in browser.look()["entrances"]["choices"]]


@pytest.mark.parametrize("when", ["due", "just run", "rewound"])
def test_into_offers_each_subgraph(rt, when):
    inner = {name: side_by_side(rt, **{f"{name}_node": lambda s: {}}) for name in ("a", "b")}
    browser = Browser(lgkit.debug(side_by_side(rt, **inner, plain=lambda s: {}), {"log": []}))
    for move in {"due": [], "just run": ["step"], "rewound": ["step", "back"]}[when]:
        browser.move(move)
    assert choices(browser) == ["a", "b"]
    assert browser.move("into", node="b")["crumbs"] == ["b"]
    assert (browser.debugger.next, choices(browser)) == (("b_node",), [])


def test_into_offers_each_recorded_call_of_one_subgraph(rt):
    builder = rt.StateGraph(Refund).add_node("w", line(rt, a=lambda s: {}))
    sends = [rt.Send("w", {"log": [n]}) for n in range(22)]
    browser = Browser(lgkit.debug(builder.add_conditional_edges("__start__", lambda s: sends), {}))
    assert "'w' is due several times" in browser.move("into")["notice"]
    assert browser.move("out")["entrances"]["more"] == 2
    browser.move("into", node=choices(browser)[2])
    assert browser.debugger.state["log"] == [2]


def test_every_disabled_control_has_a_reason(rt, tmp_path):
    moves = {"start", "back", "step", "run", "into", "out", "fork", "answer", "send", "pause"}
    dbg = lgkit.debug(line(rt, a=lambda s: {}, b=lambda s: {"n": 1 // rt.interrupt("?")}), {"n": 0})
    browser = Browser(dbg)
    assert "first checkpoint" in browser.view["cannot"]["back"]
    assert "Answer it first" in browser.move("run")["cannot"]["step"]
    dbg.resume(0)
    dbg.save(tmp_path / "run.lgkit")
    loaded = Browser(lgkit.load(tmp_path / "run.lgkit"))
    loaded.move("start")
    view = loaded.move("run")
    assert (view["cursor"]["at"], "refusal" in view) == (1, False)
    assert all("without its graph" in view["cannot"][move] for move in ("step", "run", "fork"))
    assert moves == {*view["can"], *view["cannot"]}


@pytest.mark.parametrize("cell", ["wait", "back", "run"])
def test_the_panel_knows_of_a_cell_that_waits_and_of_a_pause(rt, cell):
    gate, seen = threading.Event(), []
    dbg = lgkit.debug(line(rt, slow=lambda s: gate.wait(60) and None, more=lambda s: {}), {"n": 0})
    browser = Browser(dbg)

    def pause_once_held_up():
        with browser._repainted:
            browser._repainted.wait_for(lambda: "held_up" in browser.controls.describe(), 60)
        seen.append(browser.choose("pause"))
        gate.set()

    if cell != "run":
        assert "held_up" not in browser.choose("run")
    threading.Thread(target=pause_once_held_up).start()
    getattr(dbg, cell)()
    [view] = seen
    assert (view["held_up"], view["status"]["headline"]) == (True, "Pausing at #0")
    assert view["status"]["details"][0] == "waiting for slow to finish"
    assert "press Stop" in view["cannot"]["step"]
    assert "held_up" not in browser.look()


def test_what_is_left_out_of_a_wide_step_is_counted(rt):
    def widely(node):
        builder = rt.StateGraph(Refund).add_node("w", node)
        builder.add_conditional_edges("__start__", lambda s: [rt.Send("w", n) for n in range(53)])
        return Browser(lgkit.debug(builder, {})).move("step")

    view = widely(lambda n: print(n) or rt.interrupt(n))
    assert view["questions"][49]["more"] == "and 3 more questions, after these"
    assert view["output"][0]["when"].startswith("3 earlier tasks")
