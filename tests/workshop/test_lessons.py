"""The notebooks as they are committed, and as a learner gets them."""

import json
import re
from itertools import pairwise

import nbformat
import pytest

from lgkit.debugger import Debugger
from lgkit.workshop._exercises import EXERCISES
from lgkit.workshop._notebooks import bundled, exercise_of, learners_copy
from tests.workshop.desk import desk, run_cell
from tests.workshop.refresh import execute
from tests.workshop.wrong_answers import WRONG

notebooks = pytest.mark.parametrize("path", bundled(), ids=lambda path: path.stem)
lessons = pytest.mark.parametrize("path", bundled()[1:], ids=lambda path: path.stem)


def read(path):
    return nbformat.read(path, as_version=4)


def exercises(notebook):
    return {exercise_of(cell.source): cell for cell in notebook.cells if exercise_of(cell.source)}


def report(cell):
    return cell.outputs[-1].data["text/plain"]


def test_every_exercise_has_a_cell_a_check_and_a_wrong_answer():
    in_notebooks = [number for path in bundled() for number in exercises(read(path))]
    assert len(bundled()) == 15
    assert in_notebooks == list(WRONG)
    assert set(in_notebooks) == set(EXERCISES)


@lessons
def test_the_committed_solutions_pass(path):
    """nbval holds the committed outputs to what the code gives today."""
    found = exercises(read(path))
    assert len(found) >= 2
    for number, cell in found.items():
        assert report(cell).startswith(f"Exercise {number}: passed\n")


@lessons
def test_the_learners_copy_runs_and_fails_every_check(path):
    notebook = nbformat.reads(learners_copy(path), as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or "SOLUTION" in cell.source for cell in notebook.cells)
    for number, cell in exercises(execute(notebook)).items():
        assert report(cell).startswith(f"Exercise {number}: not yet")


@lessons
def test_each_exercise_states_its_inputs(path):
    cells = read(path).cells
    for above, cell in pairwise(cells):
        if number := exercise_of(cell.source):
            assert "\n**Inputs:** " in above.source.partition(f"### Exercise {number}")[2], number


@notebooks
def test_committed_outputs_read_well_without_a_kernel(path):
    notebook = read(path)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    outputs = [output for cell in code for output in cell.outputs]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert not [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"]
    assert set(notebook.metadata) == {"kernelspec", "language_info"}
    unwanted = r"/tmp/|site-packages|ipykernel_\d|widget-view|No \w+ this time|script has no reply"
    assert not re.findall(f"{unwanted}|{re.escape(str(path.parents[1]))}/", json.dumps(outputs))
    assert path.stat().st_size < 250_000


@notebooks
def test_links_lead_to_notebooks(path):
    text = "\n".join(cell.source for cell in read(path).cells)
    assert set(re.findall(r"\]\((.+?)\)", text)) <= {other.name for other in bundled()}


@pytest.mark.parametrize(
    ("message", "reply"),
    [("Thanks!", "Which order"), ("Where is my parcel?", "Which order"), ("And B42?", "in Turku")],
)
def test_lesson_thirteens_desk_answers_what_a_learner_sends_from_the_panel(message, reply):
    dbg = Debugger(desk("13.1").names["desk"], {"messages": message})
    dbg.run()
    assert dbg.error is None
    assert any(reply in each.text for each in dbg.state["messages"])


def test_a_learner_can_go_back_in_lesson_thirteen_and_retry_and_fork_again():
    cells = [cell.source for cell in read(bundled()[13]).cells if cell.cell_type == "code"]
    retry = next(index for index, source in enumerate(cells) if source.startswith("slip = "))
    names = {"__name__": "__main__"}
    *_, last = [run_cell(source, names) for source in (*cells, *cells[retry:])]
    assert last.passed
