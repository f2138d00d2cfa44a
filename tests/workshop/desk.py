"""Try answers to an exercise in this process, as if in its cell, with no kernel."""

import ast
import contextlib
import io
import re
import tempfile
import textwrap
from functools import cache

import nbformat

from lgkit.workshop._notebooks import blanked, bundled, exercise_of

_SOLUTION = re.compile(r"### BEGIN SOLUTION\n(.*?)^ *### END SOLUTION", re.M | re.S)
_BLANK = re.compile(r"^( *)\.\.\.  # your code here$", re.M)


class Desk:
    """An exercise's cell, and the names that the cells above it have defined."""

    def __init__(self, source, names):
        self.source, self.names, self._before = source, names, dict(names)
        self.solution = textwrap.dedent(_SOLUTION.search(source)[1])

    def check(self, answer, *, afresh=True):
        """Run the cell with `answer` in its blank, and return the report on its last line.

        Unless `afresh`, what the previous answer defined is still there, as in a notebook.
        """
        answer = textwrap.dedent(answer).strip()
        cell = _BLANK.sub(lambda blank: textwrap.indent(answer, blank[1]), blanked(self.source))
        if afresh:
            self.names.clear()  # The lesson's functions have this very dict as their globals.
            self.names.update(self._before)
        return run_cell(cell, self.names)


def desk(number):
    return _desks(int(number.split(".")[0]))[number]


@cache
def _desks(lesson):
    notebook = nbformat.read(bundled()[lesson], as_version=4)
    cells = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    last = max(index for index, source in enumerate(cells) if exercise_of(source))
    names, desks = {"__name__": "__main__"}, {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for source in cells[: last + 1]:
            if number := exercise_of(source):
                desks[number] = Desk(source, names)
            run_cell(source, names)
    return desks


def run_cell(source, names):
    *statements, last = ast.parse(source).body
    with contextlib.redirect_stdout(io.StringIO()):
        if not isinstance(last, ast.Expr):
            return exec(compile(source, "<cell>", "exec"), names)
        exec(compile(ast.Module(statements, []), "<cell>", "exec"), names)
        return eval(compile(ast.Expression(last.value), "<cell>", "eval"), names)
