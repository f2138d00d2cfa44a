"""The rules of the debugger's design that `lint-imports` cannot see, read from its source."""

import ast
import inspect
import re
from functools import cache
from pathlib import Path

import pytest

import lgkit
import lgkit.debugger
import lgkit.widgets
from lgkit.debugger._capture.assignments import watched
from lgkit.debugger._capture.tracebacks import user_text
from lgkit.prebuilt import tools_condition
from tests.debugger.graphs import line

PACKAGE = Path(lgkit.__file__).parent
# These work on the user's objects and the runtimes' own, which is their job.
TOUCH_INSIDES = ("debugger/_backends/", "debugger/_notes.py", "debugger/_reload.py")
PYTHONS_OWN = {"_replace", "_asdict", "_fields", "_get_running_loop"}
JUPYTERS_OWN = {"_repr_html_", "_repr_mimebundle_"}
LANGCHAINS_OWN = {"_filter_injected_args"}


@cache
def modules():
    files = [*PACKAGE.glob("debugger/**/*.py"), *PACKAGE.glob("widgets/*.py")]
    return {f.relative_to(PACKAGE).as_posix(): ast.parse(f.read_text("utf-8")) for f in files}


def attributes(tree):
    return [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]


def on_self(attribute):
    return ast.unparse(attribute.value) in ("self", "cls", "super()")


def test_only_the_backends_and_the_notes_touch_the_private_attributes_of_others():
    found = set()
    for name, tree in modules().items():
        own = {a.attr for a in attributes(tree) if on_self(a)}
        own |= {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
        for a in attributes(tree) if not name.startswith(TOUCH_INSIDES) else ():
            allowed = own | PYTHONS_OWN | JUPYTERS_OWN | LANGCHAINS_OWN
            private = re.match("_[^_]", a.attr) and a.attr not in allowed
            if private or a.attr == "saver":
                found.add((name.partition("/")[0], a.attr))
    assert found == {("widgets", "_remote")}


def test_only_the_session_moves_a_cursor():
    callers = {n for n, tree in modules().items() for a in attributes(tree) if a.attr == "point_at"}
    assert callers == {"debugger/_session.py"}


def fields_in(tree):
    classes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    declared = {n.target.id for c in classes for n in c.body if isinstance(n, ast.AnnAssign)}
    return declared | {a.attr for a in attributes(tree) if on_self(a) and is_assigned(a)}


def is_assigned(node):
    return isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)


def test_no_module_assigns_to_the_fields_of_another_modules_objects():
    fields = set().union(*map(fields_in, modules().values()))
    found = []
    for name, tree in modules().items():
        foreign = fields - fields_in(tree)
        for node in filter(is_assigned, ast.walk(tree)):
            target = node.value if isinstance(node, ast.Subscript) else node
            if isinstance(target, ast.Attribute) and target.attr in foreign:
                found.append(f"{name}: {ast.unparse(target)}")
    found = {each for each in found if not each.startswith("debugger/_backends/langgraph")}
    # Fields are known by name alone, and these belong to Python, pandas, LangChain and ElementTree.
    assert found == {
        "debugger/_tables.py: frame.index.name",
        "debugger/_capture/raised.py: error.args",
        "debugger/_capture/stand_ins.py: reply.id",
        "widgets/_picture.py: text.text",
    }


def public_callables():
    yield lgkit.debug
    for package in (lgkit.debugger, lgkit.widgets):
        for kind in filter(inspect.isclass, (getattr(package, n) for n in package.__all__)):
            members = (getattr(kind, name) for name in vars(kind) if not name.startswith("_"))
            yield from (kind, *filter(callable, members))


@pytest.mark.parametrize("function", [*public_callables()], ids=lambda f: f.__qualname__)
def test_every_public_argument_is_documented(function):
    assert function.__doc__
    section = inspect.getdoc(function).partition("Args:\n")[2].partition("\n\n")[0]
    arguments = [name for name in inspect.signature(function).parameters if name != "self"]
    assert re.findall(r"^    (\w+): ", section, re.MULTILINE) == arguments


def test_the_prebuilt_functions_are_known_by_their_modules_name():
    assert watched(tools_condition, ["n"], print) is tools_condition
    assert watched(line, ["n"], print) is not line


def test_lgkits_own_frames_are_known_by_their_folder(own):
    with pytest.raises(ZeroDivisionError) as caught:
        line(own, divide=lambda state: 1 / 0).invoke({"n": 1})
    assert set(re.findall(r'File "(.*?)"', user_text(caught.value))) == {__file__}
