"""Find the course's notebooks, and make a learner's copy of them.

The bundled notebooks hold the solutions, between the lines `### BEGIN SOLUTION` and `### END
SOLUTION`. A learner's copy has `...` in place of each.
"""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lgkit import _files

_SOLUTION = re.compile(r"^( *)### BEGIN SOLUTION\n(.*?)^ *### END SOLUTION$", re.M | re.S)
_MARKER = re.compile(r"^ *### (BEGIN|END) SOLUTION\n", re.M)
_EXERCISE = re.compile(r"# Exercise (\d+\.\d+)\n")


def bundled() -> list[Path]:
    """Return the notebooks in course order: from the package in a wheel, else from the checkout."""
    here = Path(__file__).parent
    folder = here / "notebooks" if (here / "notebooks").is_dir() else here.parents[1] / "notebooks"
    return sorted(folder.glob("*.ipynb"))


def exercise_of(source: str) -> str | None:
    match = _EXERCISE.match(source)
    return match[1] if match else None


def blanked(source: str) -> str:
    return _SOLUTION.sub(r"\1...  # your code here", source)


def solved(exercise: str) -> str:
    """Return the exercise's cell, with its solution filled in."""
    for path in bundled():
        for cell in _code_cells(json.loads(path.read_bytes())):
            source = "".join(cell["source"])
            if exercise_of(source) == exercise:
                return _MARKER.sub("", source)
    raise LookupError(f"No bundled notebook has exercise {exercise}. Install lgkit again.")


def learners_copy(path: Path) -> bytes:
    """Return the notebook with no solutions, and no outputs to give away a prediction."""
    notebook = json.loads(path.read_bytes())
    for cell in _code_cells(notebook):
        source = blanked("".join(cell["source"]))
        cell.update(source=source.splitlines(keepends=True), outputs=[], execution_count=None)
    return (json.dumps(notebook, indent=1, ensure_ascii=False) + "\n").encode()


def copy_missing(folder: Path, *, solutions: bool) -> list[Path]:
    """Write the notebooks that `folder` lacks, and return them. No existing file is touched."""
    folder.mkdir(parents=True, exist_ok=True)
    written = []
    for path in bundled():
        target = folder / path.name
        if not os.path.lexists(target):
            _files.write(target, path.read_bytes() if solutions else learners_copy(path))
            written.append(target)
    return written


def lessons_in(folder: Path, *, solutions: bool) -> list[Path]:
    """Return the lessons in `folder` that are a teacher's copies, or those that are a learner's."""
    copies = (folder / path.name for path in bundled()[1:])  # The tour has no exercise.
    return [
        copy
        for copy in copies
        if copy.is_file() and (b"### BEGIN SOLUTION" in copy.read_bytes()) == solutions
    ]


def default_folder(*, solutions: bool) -> Path:
    """Return where the course goes. A command typed inside a copy of that kind means that copy."""
    here = Path.cwd()
    if lessons_in(here, solutions=solutions) and not here.samefile(bundled()[0].parent):
        return here
    return here / ("lgkit-workshop-solutions" if solutions else "lgkit-workshop")


def _code_cells(notebook: dict[str, Any]) -> Iterator[dict[str, Any]]:
    return (cell for cell in notebook["cells"] if cell["cell_type"] == "code")
