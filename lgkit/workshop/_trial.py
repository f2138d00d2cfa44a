"""What the exercises' checks are made of: run a learner's graph, and compare what it did.

A check is a generator of `Point`s. It runs the graph through a `Trial`, which returns an `Outcome`,
and each method of that makes one point.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from lgkit._text import listed, preview
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.errors import InvalidUpdateError
from lgkit.graph import START, StateGraph
from lgkit.store.memory import InMemoryStore
from lgkit.types import Command
from lgkit.workshop._expect import describe
from lgkit.workshop._report import Point, Replay

if TYPE_CHECKING:
    from lgkit.debugger import Debugger

Points = Iterator[Point]

# Ends a learner's endless loop quickly; no exercise needs half as many steps.
_MOST_STEPS = 40


@dataclass(frozen=True)
class Exercise:
    number: str
    hint: str
    points: Callable[..., Points]


def exercise(number: str, hint: str) -> Callable[[Callable[..., Points]], Exercise]:
    return lambda points: Exercise(number, hint, points)


class Stumble(Exception):
    """The learner's work failed in a way that leaves nothing further to check."""

    def __init__(self, point: Point) -> None:
        self.point = point


def same(claim: str, got: object, wanted: object, look: str | Replay = "") -> Point:
    found = f"Expected {preview(wanted, limit=200)}, but got {preview(got, limit=200)}."
    return Point(bool(got == wanted), claim, found, look)


def every(claim: str, cases: Iterable[Point]) -> Point:
    """Make one point of many cases. It shows the first that fails, and tries no further."""
    for case in cases:
        if not case.passed:
            return Point(False, claim, f"Not so: {case.claim}.\n{case.found}", case.look)
    return Point(True, claim)


def attempt(function: Callable[..., Any], *arguments: object, look: str = "") -> Any:
    """Call what runs the learner's code. Only an error from in here is blamed on that code."""
    try:
        return function(*arguments)
    except Exception as error:
        point = Point(False, "Your code runs", describe(error), look or "the exercise's cell")
        raise Stumble(point) from error


def returns(claim: str, function: Callable[..., Any], state: object, wanted: object) -> Point:
    look = f"call it yourself: {getattr(function, '__name__', 'function')}({state!r})"
    return same(claim, attempt(function, state, look=look), wanted, look)


def alone(schema: Any, name: str, node: Any) -> StateGraph:
    """Return a builder with one node."""
    return StateGraph(schema).add_node(name, node).add_edge(START, name)


def thread(name: str, **settings: object) -> dict[str, Any]:
    return {"configurable": {"thread_id": name, **settings}}


def debugged(graph: Any, input: object) -> "Debugger":
    """Return a debugger that has run one of the check's own graphs as far as it goes."""
    from lgkit.debugger import Debugger

    debugger = Debugger(graph, input)
    debugger.run()
    return debugger


@contextmanager
def on_branch(debugger: Any, branch: str) -> Iterator[None]:
    """Move a learner's debugger to the tip of a branch, and afterwards back to where it was."""
    before = debugger.branch, debugger.at
    debugger.goto(branch)
    try:
        yield
    finally:
        for ref in before:
            debugger.goto(ref)


@dataclass(frozen=True)
class Outcome:
    """What one run of a learner's graph did.

    Attributes:
        route: The nodes that ran, in order.
        state: The state afterwards.
        due: The nodes that would run next.
        paused: Whether it stopped at a question.
        look: A function that repeats the run in the debugger.
    """

    route: list[str]
    state: dict[str, Any]
    due: tuple[str, ...]
    paused: bool
    look: Replay

    def took(self, claim: str, *route: str) -> Point:
        taken, wanted = (" → ".join(nodes) or "no node" for nodes in (self.route, route))
        found = f"Expected the route {wanted}, but it was {taken}."
        return Point(self.route == list(route), claim, found, self.look)

    def has(self, claim: str, **wanted: object) -> Point:
        """Claim that the run came to its end, with these values."""
        if self.paused:
            return Point(False, claim, "It has not ended, but waits for an answer.", self.look)
        got = {key: self.state[key] for key in wanted if key in self.state}
        return self.same(claim, got, wanted)

    def asks(self, claim: str) -> Point:
        found = f"It did not pause, and ended with {preview(self.state, limit=200)}."
        return Point(self.paused, claim, found, self.look)

    def same(self, claim: str, got: object, wanted: object) -> Point:
        return same(claim, got, wanted, self.look)


class Trial:
    """A learner's graph, compiled afresh, so that a check touches none of their threads."""

    def __init__(self, graph: Any, **options: Any) -> None:
        builder = getattr(graph, "builder", graph)
        if not hasattr(builder, "add_node"):
            found = f"It was given {preview(graph, limit=200)}."
            raise Stumble(Point(False, "The check is given a graph or its builder", found))
        options.update(checkpointer=InMemorySaver(), store=InMemoryStore())
        try:
            self._graph = builder.compile(**options)
        except Exception as error:
            look = "draw the builder, by making it the last line of a cell"
            raise Stumble(Point(False, "The graph compiles", describe(error), look)) from error
        self.builder = builder
        self._inputs: dict[str, list[object]] = {}

    def start(self, input: dict[str, Any], name: str | None = None, **settings: object) -> Outcome:
        """Send an input to a new thread, or as the next turn of a named one."""
        name = name or f"trial {len(self._inputs)}"
        self._config = {**thread(name, **settings), "recursion_limit": _MOST_STEPS}
        self._so_far = self._inputs.setdefault(name, [])
        return self._run(input)

    def answer(self, value: object) -> Outcome:
        """Answer the question of the latest thread."""
        return self._run(Command(resume=value))

    def _run(self, input: object) -> Outcome:
        self._so_far.append(input)
        look = partial(_replay, self.builder, self._config, *self._so_far)
        try:
            # In this mode a lone node runs on this thread, where an endless loop is noticed.
            chunks = list(self._graph.stream(input, self._config, stream_mode="updates"))
        except Exception as error:
            # A router after START fails before there is a checkpoint for the debugger to show.
            at_start = START in self._graph.get_state(self._config).next
            where = f"call the router after START yourself, with {input!r}" if at_start else look
            raise Stumble(Point(False, "The graph runs", self._explain(error), where)) from error
        route = [node for chunk in chunks for node in chunk if not node.startswith("__")]
        now = self._graph.get_state(self._config)
        return Outcome(route, now.values, now.next, bool(now.interrupts), look)

    def _explain(self, error: Exception) -> str:
        # The engine advises a reducer, but each exercise with parallel writers has one already.
        if isinstance(error, InvalidUpdateError) and "reducer" in str(error):
            together = [task.name for task in self._graph.get_state(self._config).tasks]
            if len(together) > 1:
                return (
                    f"{listed(together)} ran in one step, and wrote the same key. Only one of them "
                    "should run: a plain edge is always taken, and a router chooses."
                )
        return describe(error)


def _replay(builder: Any, config: dict[str, Any], first: object, *later: object) -> "Debugger":
    from lgkit.widgets import debug

    debugger = debug(builder.compile(store=InMemoryStore()), first, config)
    debugger.run(max_steps=_MOST_STEPS)
    for input in later:
        if not isinstance(input, Command):
            debugger.send(input)
        elif debugger.interrupts:
            debugger.resume(input.resume)
        debugger.run(max_steps=_MOST_STEPS)
    return debugger
