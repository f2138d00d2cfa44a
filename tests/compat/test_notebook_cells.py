"""Running cells again, in a real IPython shell."""

import sys

import pytest

SETUP = """
import operator
from typing import Annotated, TypedDict
from lgkit.graph import END, START, StateGraph
class State(TypedDict):
    x: int
"""
NODE = "def step(state: State):\n    return {'x': %s}"
BUILD = "builder = StateGraph(State).add_node(step).add_edge(START, 'step')"


class Notebook:
    def __init__(self, shell, capsys, warnings):
        self.shell, self.capsys, self.warnings = shell, capsys, warnings

    def run(self, *cells):
        """Run the cells, and return all that they printed or warned."""
        self.warnings.clear()
        for cell in cells:
            self.shell.run_cell(cell, store_history=True).raise_error()
        return " ".join(
            [*self.capsys.readouterr(), *(str(w.message) for w in self.warnings)]
        ).strip()

    def __getitem__(self, name):
        return self.shell.user_ns[name]


@pytest.fixture
def notebook(capsys, recwarn, monkeypatch, tmp_path):
    shells = pytest.importorskip("IPython.core.interactiveshell").InteractiveShell
    from traitlets.config import Config

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = shells.instance(config=Config(HistoryManager={"enabled": False}))
    notebook = Notebook(shell, capsys, recwarn)
    notebook.run(SETUP, NODE % 1, BUILD)
    yield notebook
    shells.clear_instance()


def test_a_later_cell_replaces_a_node_and_says_so(notebook):
    assert "step" in notebook.run(NODE % 2, "builder.add_node(step);")
    notebook.run("result = builder.compile().invoke({'x': 0})")
    assert notebook["result"] == {"x": 2}


def test_a_later_cell_replaces_a_router_and_says_so(notebook):
    cell = "def route(state):\n    return %r\nbuilder.add_conditional_edges('step', route);"
    notebook.run("builder.add_node('a', lambda s: {'x': 'a'}).add_node('b', lambda s: {'x': 'b'});")
    notebook.run(cell % "a")
    assert "route" in notebook.run(cell % "b")
    notebook.run("result = builder.compile().invoke({'x': 0})")
    assert notebook["result"] == {"x": "b"}


def test_the_same_cell_can_be_run_twice(notebook):
    cell = "builder.add_node('z', lambda s: {'x': s['x'] + 1}).add_edge('step', 'z');"
    notebook.run(cell, cell, "result = builder.compile().invoke({'x': 0})")
    assert notebook["result"] == {"x": 2}


@pytest.mark.parametrize("call", ["add_node('z', step)", "add_conditional_edges('step', step)"])
def test_twice_in_one_cell_is_still_an_error(notebook, call):
    with pytest.raises(ValueError):
        notebook.run(f"builder.{call}\nbuilder.{call}")


def test_a_redefined_function_is_pointed_out_once(notebook):
    invoke = "result = graph.invoke({'x': 0})"
    assert notebook.run("graph = builder.compile()", invoke) == ""
    assert "step" in notebook.run(NODE % 2, invoke)
    assert notebook["result"] == {"x": 1}
    assert notebook.run(invoke) == ""
    assert notebook.run(BUILD, "graph = builder.compile()", invoke) == ""
    assert notebook["result"] == {"x": 2}


def test_a_node_annotated_with_the_old_state_sees_new_keys(notebook):
    notebook.run(NODE % "state['y']", SETUP + "    y: int", BUILD)
    notebook.run("result = builder.compile().invoke({'y': 5})")
    assert notebook["result"] == {"x": 5, "y": 5}


def test_a_node_annotated_with_the_old_state_takes_the_new_reducer(notebook):
    for reducer in ("operator.add", "lambda old, new: old - new"):
        notebook.run(SETUP.replace("x: int", f"x: Annotated[int, {reducer}]"))
        if reducer == "operator.add":
            notebook.run(NODE % 1)
    notebook.run(BUILD, "result = builder.compile().invoke({'x': 5})")
    assert notebook["result"] == {"x": -6}
