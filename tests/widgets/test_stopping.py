"""Pause, and the Stop that it turns into."""

import threading

import pytest

import lgkit
from tests.widgets import samples
from tests.widgets.test_controls import Browser


@pytest.fixture
def hung():
    """A panel whose click on Run hangs in the first node, until `browser.gate` is set."""
    entered, gate = threading.Event(), threading.Event()

    def slow(state):
        if not entered.is_set():
            entered.set()
            assert gate.wait(60)
        return {"n": 1}

    browser = Browser(lgkit.debug(samples.line(slow=slow, more=lambda s: {}), {"n": 0}))
    browser.gate = gate
    browser.choose("run", ticket="run")
    assert entered.wait(60)
    yield browser
    gate.set()


def test_stop_ends_the_click_while_its_node_still_hangs(hung):
    assert hung.look()["can"] == ["pause"]
    assert hung.choose("pause")["can"] == ["stop"]
    view = hung.choose("stop")
    assert (view["status"]["headline"], view["ended"]) == ("Paused at #0", ["run"])
    assert "Stopped in the middle" in view["notice"]
    assert hung.move("run")["status"]["headline"] == "Done at #2"


def test_stop_goes_when_the_step_finishes_by_itself(hung):
    hung.choose("pause")
    hung.gate.set()
    hung.debugger.wait()
    assert "stop" not in hung.look()["can"]
    assert hung.choose("stop")["status"]["headline"] == "Paused at #1"


def test_a_pause_that_came_too_late_does_not_offer_stop_in_the_next_move():
    seen = []
    graph = samples.line(look=lambda s: seen.append(browser.look()["can"]))
    browser = Browser(lgkit.debug(graph, {"n": 0}))
    browser.choose("pause")
    browser.move("step")
    assert seen == [["pause"]]


def test_an_interrupt_stops_only_a_move_that_a_click_made(hung):
    hung.controls.stop_own_move()
    assert hung.debugger.status == "paused"
    hung.debugger.replace("slow", lambda state: hung.controls.stop_own_move())
    assert hung.debugger.step().nodes == ("slow",)
