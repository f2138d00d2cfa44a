"""Every public function, method and class describes its parameters, as Shift+Tab shows them.

A *public module* has no leading underscore in its path. The *public surface* is what those modules
export, and the public methods of the classes among that, wherever in lgkit they are defined.

A parameter is described by an entry under `Args:` or `Attributes:`. A method with no docstring has
that of the method which it overrides, and "The async form of `name`" stands for the docstring of
`name`. A class has its own docstring and that of its `__init__`, since a notebook shows both.
"""

import inspect
import pkgutil
import re
from importlib import import_module
from typing import NamedTuple

import pytest
from typing_extensions import is_typeddict

import lgkit

SECTION = re.compile(r"^(Args|Attributes):\n((?:(?: .*)?\n)+)", re.M)
ENTRY = re.compile(r"^ {4}\*{0,2}(\w+):\s+\S", re.M)
ASYNC_FORM = re.compile(r"The async form of `(\w+)`")


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").partition(".")[0] == "lgkit"


def exports():
    found = []
    names = [module.name for module in pkgutil.walk_packages(lgkit.__path__, "lgkit.")]
    for module in (import_module(name) for name in ["lgkit", *names] if "._" not in name):
        defined = [
            name
            for name, value in vars(module).items()
            if not name.startswith("_") and getattr(value, "__module__", None) == module.__name__
        ]
        found += [getattr(module, name) for name in getattr(module, "__all__", defined)]
    return [x for x in found if (inspect.isfunction(x) or inspect.isclass(x)) and is_ours(x)]


def public_methods(cls):
    for name in dir(cls):
        member = inspect.getattr_static(cls, name, None)
        member = getattr(member, "__func__", member)  # Class methods and static methods.
        # A function that was not defined in a class is the default of a field.
        is_method = inspect.isfunction(member) and "." in member.__qualname__
        if is_method and is_ours(member) and not name.startswith("_"):
            yield member


def public_surface():
    """Return each callable and the class that has it, if any, by the place that defines it."""
    found = [(thing, None) for thing in exports()]
    for cls in [thing for thing, _ in found if inspect.isclass(thing)]:
        found += [(method, cls) for method in public_methods(cls)]
    return {f"{thing.__module__}:{thing.__qualname__}": (thing, owner) for thing, owner in found}


def parameters_of(thing):
    if is_typeddict(thing):
        return set(thing.__annotations__)
    if inspect.isclass(thing) and is_ours(thing.__init__):
        thing = thing.__init__
    try:
        return set(inspect.signature(thing).parameters) - {"self", "cls"}
    except ValueError:  # An exception class that keeps Python's own constructor.
        return set()


def docstring_of(thing, owner=None):
    text = inspect.getdoc(thing) or ""
    if inspect.isclass(thing) and is_ours(thing.__init__):
        text += f"\n\n{inspect.getdoc(thing.__init__)}"
    if owner and (sync := ASYNC_FORM.match(text)):
        text += f"\n\n{inspect.getdoc(getattr(owner, sync[1]))}"
    return text


def entries(docstring, heading):
    sections = SECTION.findall(docstring + "\n")
    return {name for h, body in sections if h == heading for name in ENTRY.findall(body)}


def has_attribute(thing, name):
    classes = [base for base in getattr(thing, "__mro__", ()) if is_ours(base)]
    declared = re.compile(rf"\bself\.{name}\b|^    {name}:", re.M)
    return hasattr(thing, name) or any(declared.search(inspect.getsource(c)) for c in classes)


def faults_of(thing, owner=None):
    if not inspect.getdoc(thing):
        return ["has no docstring"]
    parameters, docstring = parameters_of(thing), docstring_of(thing, owner)
    arguments, attributes = entries(docstring, "Args"), entries(docstring, "Attributes")
    missing = {name for name in parameters - arguments - attributes if not name.startswith("_")}
    stale = arguments - parameters
    stale |= {name for name in attributes - parameters if not has_attribute(thing, name)}
    return [
        *(f"does not describe {name}" for name in sorted(missing)),
        *(f"describes {name}, which it lacks" for name in sorted(stale)),
    ]


SURFACE = public_surface()


def test_every_public_callable_describes_its_parameters():
    faults = [f"{place} {fault}" for place, found in SURFACE.items() for fault in faults_of(*found)]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    "name", ["StateGraph", "StateGraph.add_node", "BaseStore.aput", "Diagram.of", "interrupt"]
)
def test_the_walk_reaches_classes_methods_and_functions(name):
    assert name in [place.partition(":")[2] for place in SURFACE]


class Sample:
    def run(self, first, *rest, **options):
        """Describe two parameters, mention `options`, and keep one that is gone.

        Args:
            first: A text that goes on to a line which looks like an entry, as in
                options: this.
            *rest: The others.
            gone: It was removed.
        """

    async def arun(self, first, extra, gone):
        """The async form of `run`, with the same arguments."""

    def bare(self):
        pass


class Record(NamedTuple):
    """Describe one field of two, and one that is gone.

    Attributes:
        kept: It is still there.
        gone: It was removed.
    """

    kept: int
    added: int


@pytest.mark.parametrize(
    ("thing", "faults"),
    [
        (Sample.run, ["does not describe options", "describes gone, which it lacks"]),
        (Sample.arun, ["does not describe extra", "describes rest, which it lacks"]),
        (Sample.bare, ["has no docstring"]),
        (Record, ["does not describe added", "describes gone, which it lacks"]),
    ],
)
def test_the_check_finds_what_is_missing_and_what_is_stale(thing, faults):
    assert faults_of(thing, Sample) == faults
