"""Find the first place where two runs part, and say what caused that.

`first_difference` is a function of two sequences of `Step`s, which `_why_steps` reads from a
history. The steps are taken in pairs. Up to a pair both runs were alike, so its first difference is
a cause, and not the effect of an earlier one. Within a task that is looked for in the answers, then
in the calls, and only then in what the task wrote.
"""

import json
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from lgkit._text import preview, short_name, visible
from lgkit.constants import START
from lgkit.debugger import _tables
from lgkit.debugger._backends.variants import Setting
from lgkit.debugger._changes.comparable import Comparable
from lgkit.debugger._changes.diff import Change, change_at, differences, same
from lgkit.debugger._changes.paths import ABSENT
from lgkit.debugger._span import Span, Unstored

if TYPE_CHECKING:
    from pandas import DataFrame

Cause: TypeAlias = Literal["input", "request", "reply", "result", "state"]

_ROWS_SHOWN = 20
_CELL_WIDTH = 80
_LEAD = 20
"""How much of two texts is shown before the place where they differ."""
_OUTCOMES: dict[str, tuple[Cause, str]] = {
    "model": ("reply", "the model {!r} got the same request, and gave another reply"),
    "tool": ("result", "the tool {!r} got the same arguments, and gave another result"),
    "store": ("result", "the store's {!r} gave another result"),
    "task": ("state", "the task {!r} returned something else"),
    "agent": ("state", "the agent {!r} returned something else"),
}


class Called(NamedTuple):
    """A call, with the calls that it made, or else with its steps if it is a stored subgraph."""

    span: Span
    calls: Sequence["Called"] = ()
    steps: Sequence["Step"] = ()


class Task(NamedTuple):
    """One node's part in a step. `writes` is needed only to tell several nodes apart."""

    node: str
    calls: Sequence[Called] = ()
    questions: Sequence[Any] = ()
    answers: Sequence[Any] = ()
    writes: Sequence[Any] = ()


class Step(NamedTuple):
    """An input, an edit or a superstep. A sequence of them starts with an input.

    Attributes:
        kind: `input`, `edit` or `step`.
        number: That of the entry that it made, or None if it is unfinished.
        state: The state after it.
        due: The nodes that are due after it.
        tasks: What ran. An input or an edit has one, for its routers.
        settings: The fields of the context and the config, each with its true value.
        error: Why it failed, if it is unfinished for that reason.
        has_calls: Whether its calls were recorded. If not, only its subgraphs are known.
    """

    kind: str
    number: int | None
    state: Any
    due: Sequence[str]
    tasks: Sequence[Task] = ()
    settings: Sequence[tuple[Setting, Any]] = ()
    error: str = ""
    has_calls: bool = True


class Difference(NamedTuple):
    """Where two runs part.

    Attributes:
        cause: None if they do not.
        what: The end of a sentence that says it.
        changes: A row for each path, with the first run's value as `before`.
        way: The node, and then the calls and nodes within it that lead there.
        at: The number of each run's entry, or None for an unfinished step.
        calls: The id of each run's call, if a call is what differs.
    """

    cause: Cause | None
    what: str
    changes: Sequence[Change] = ()
    way: tuple[str, ...] = ()
    at: tuple[int | None, int | None] = (None, None)
    calls: tuple[str | None, str | None] = (None, None)

    def within(self, name: str) -> "Difference":
        return self._replace(way=(name, *self.way))


def first_difference(one: Iterable[Step], other: Iterable[Step]) -> Difference:
    """Return where two runs part. Where one only goes further than the other, they do not."""
    return Comparison(Comparable()).of_runs(one, other)


def _alike(one: Any, other: Any) -> bool:
    return same(one, other, across_branches=True)


class Comparison:
    """Compares runs, calls or values, after `comparable` has taken out what does not count."""

    def __init__(self, comparable: Comparable) -> None:
        self._comparable = comparable
        self._requests: dict[Span, Any] = {}
        self._numbers: dict[Span, int] = {}
        self._by_hash: dict[int, list[tuple[int, Any]]] = {}

    def rows(self, one: Any, other: Any) -> list[Change]:
        rows = differences(*self._comparable(one, other), across_branches=True)
        # A file has only the text of a value that it could not keep.
        return [r for r in rows if Unstored not in (type(r.before), type(r.after))]

    def of_requests(self, one: Span, other: Span) -> list[Change]:
        return self.rows(self._request(Called(one)), self._request(Called(other)))

    def number_of(self, span: Span) -> int:
        """Return a number that two calls share only if their requests are equal."""
        return self._number(Called(span))

    def of_runs(self, one: Iterable[Step], other: Iterable[Step]) -> Difference:
        has_calls = True
        for (before_a, given_a, a), (before_b, given_b, b) in zip(_turns(one), _turns(other)):  # noqa: B905
            if (given_a or given_b) and (
                found := self._given(before_a, before_b, given_a, given_b)
            ):
                return found._replace(at=(before_a.number, before_b.number))
            if a is None or b is None:
                is_whole = a is b
                break
            if found := self._step(a, b):
                return found._replace(at=(a.number, b.number))
            has_calls = has_calls and a.has_calls and b.has_calls
            if a.number is None or b.number is None:
                is_whole = (a.number, a.error) == (b.number, b.error)
                break
        what = "agree" if is_whole else "agree as far as both have gone, and one has gone further"
        return Difference(None, what if has_calls else f"{what}. Some calls were not recorded")

    def _given(
        self, a: Step, b: Step, given_a: list[Step], given_b: list[Step]
    ) -> Difference | None:
        """Compare where two runs stand, after either has had inputs or edits."""
        kind = [*given_a, *given_b][-1].kind
        edited = any(each.kind == "edit" for each in [*given_a, *given_b])
        way = ("edit" if edited else kind,)
        if found := _settings(a, b):
            return found._replace(way=way)
        if rows := self.rows(a.state, b.state):
            what = "an edit left another state" if edited else "the input differs"
            return Difference("input", what, rows, way)
        if sorted(a.due) == sorted(b.due):
            return None
        xs, ys = ([call for task in step.tasks for call in task.calls] for step in (a, b))
        if given_a and given_b and xs and ys and (found := self._calls(xs, ys, a, b)):
            return found.within(way[0])
        if edited or not (given_a and given_b):
            return Difference("input", f"an {way[0]} made other nodes due", _routes(a, b), way)
        return Difference("state", "the same input was routed elsewhere", _routes(a, b), (START,))

    def _step(self, a: Step, b: Step) -> Difference | None:
        by_node = (sorted(step.tasks, key=lambda task: task.node) for step in (a, b))
        pairs = list(zip(*by_node, strict=False))
        nodes = ", ".join(dict.fromkeys(task.node for task in a.tasks))
        if found := _settings(a, b):
            return found.within(nodes)
        for x, y in pairs:
            if found := self._task(x, y, a, b):
                return found.within(x.node)
        if a.number is None or b.number is None:
            # A step that only waits may yet end as the other did.
            has_ended = all(step.error or step.number is not None for step in (a, b))
            rows = self.rows({"error": a.error or None}, {"error": b.error or None})
            what = "the node did not fail alike"
            return Difference("state", what, rows, (nodes,)) if rows and has_ended else None
        if rows := self.rows(a.state, b.state):
            for x, y in pairs:
                if found := self._task(x, y, a, b, in_order=True):
                    return found.within(x.node)
            writer = next((x.node for x, y in pairs if self.rows(x.writes, y.writes)), nodes)
            what = "the node wrote something else"
            what += "" if a.has_calls and b.has_calls else ", and its calls were not recorded"
            return Difference("state", what, rows, (writer,))
        if sorted(a.due) != sorted(b.due):
            return Difference("state", "the same state led elsewhere", _routes(a, b), (nodes,))
        return None

    def _task(
        self, x: Task, y: Task, a: Step, b: Step, *, in_order: bool = False
    ) -> Difference | None:
        # A node also shows the questions of its subgraphs, which are compared there.
        asks = not any(_subgraphs([*x.calls, *y.calls]))
        asked = [{"question": sorted(self._comparable(*t.questions), key=preview)} for t in (x, y)]
        questions = self.rows(*asked) if asks and x.questions and y.questions else []
        for task, peer, step in ((x, y, b), (y, x, a)):
            if (
                asks
                and task.questions
                and not (peer.questions or peer.answers or step.number is None)
            ):
                questions = self.rows(*asked)
        count = min(len(x.answers), len(y.answers))
        answers = self.rows(*({"answer": list(t.answers[:count])} for t in (x, y)))
        if answers and not questions:
            return Difference("input", "a question got another answer", answers)
        calls = [list(x.calls), list(y.calls)]
        if not (a.has_calls and b.has_calls):
            calls = [list(_subgraphs(each)) for each in calls]
        elif x.questions or y.questions or x.answers or y.answers:
            calls = [self._without_repeats(each) for each in calls]
        if found := self._calls(calls[0], calls[1], a, b, in_order):
            return found
        return (
            Difference("state", "the node asked something else", questions) if questions else None
        )

    def _without_repeats(self, calls: list[Called]) -> list[Called]:
        """A node starts over after a question, and only its last calls count."""
        last = {self._number(call): place for place, call in enumerate(calls)}
        return [calls[place] for place in sorted(last.values())]

    def _calls(
        self, xs: Sequence[Called], ys: Sequence[Called], a: Step, b: Step, in_order: bool = False
    ) -> Difference | None:
        """Compare the calls that one caller made. Equal requests may swap unless `in_order`."""
        unmatched, left = list(xs), list(ys)
        if not in_order:
            _, unmatched, left = _paired(
                unmatched, left, self._number, lambda x, y: not self._call(x, y, a, b)
            )
        found: list[tuple[Called | None, Called | None, Difference]] = []
        for key in (self._number, attrgetter("span.kind", "span.name"), attrgetter("span.kind")):
            pairs, unmatched, left = _paired(unmatched, left, key)
            found += [(x, y, each) for x, y in pairs if (each := self._call(x, y, a, b))]
        # An unfinished step may yet make the calls that it lacks.
        for x in unmatched if b.number is not None else ():
            found.append((x, None, self._lone(x, ys, a, b, is_first=True)))
        for y in left if a.number is not None else ():
            found.append((None, y, self._lone(y, xs, a, b, is_first=False)))
        return _earliest(found, xs, ys) if found else None

    def _lone(
        self, call: Called, others: Sequence[Called], a: Step, b: Step, *, is_first: bool
    ) -> Difference:
        """Describe a call that only one run made. It may be a try that failed."""
        span, order = call.span, slice(None, None, 1 if is_first else -1)
        for other in others if span.status == "failed" else ():
            x, y = [call, other][order]
            if self._number(x) == self._number(y) and (found := self._call(x, y, a, b)):
                return found
        before, after = [*self._comparable(span.input), ABSENT][order]
        what = f"only one called the {span.kind} {span.name!r}"
        ids: Any = (span.id, None)[order]
        return Difference("request", what, [change_at((span.name,), before, after)], calls=ids)

    def _call(self, x: Called, y: Called, a: Step, b: Step) -> Difference | None:
        one, other = x.span, y.span
        ids = one.id, other.id
        if rows := self.rows(self._request(x), self._request(y)):
            what = f"the {one.kind} {one.name!r} got another request"
            return Difference("request", what, rows, calls=ids)
        if x.steps and y.steps:
            found = self.of_runs(x.steps, y.steps)
            return found.within(one.name) if found.cause else None
        has_ended = all(span.status in ("done", "failed") for span in (one, other))
        # A call that was answered from the record, or by a fork, has made no calls of its own.
        was_made = not (one.source or other.source or x.steps or y.steps)
        if was_made and (inner := self._calls(x.calls, y.calls, a, b)):
            return inner.within(one.name)
        if has_ended and (rows := self.rows(_outcome(one), _outcome(other))):
            cause, what = _OUTCOMES[one.kind]
            return Difference(cause, what.format(one.name), rows, calls=ids)
        return None

    def _number(self, call: Called) -> int:
        if call.span not in self._numbers:
            request = call.span.kind, self._request(call)
            peers = self._by_hash.setdefault(self._comparable.hashed(request), [])
            number = next((n for n, peer in peers if _alike(peer, request)), len(self._numbers))
            if number == len(self._numbers):
                peers.append((number, request))
            self._numbers[call.span] = number
        return self._numbers[call.span]

    def _request(self, call: Called) -> Any:
        span = call.span
        if span not in self._requests:
            request = {"input": call.steps[0].state if call.steps else span.input}
            if span.kind == "model":
                # As a file has them, where a tuple is a list.
                told = {key: span.details.get(key) for key in ("settings", "tools")}
                text = json.dumps(told, default=lambda part: type(part).__name__, skipkeys=True)
                request = {"model": span.name, "messages": _as_sent(span.input), **json.loads(text)}
                request["settings"] = request["settings"] or {}
                request["settings"].pop("script", None)  # It is a scripted model's id.
            elif span.kind != "agent":
                request = {span.kind: span.name, "args": span.input}
            (self._requests[span],) = self._comparable(request)
        return self._requests[span]


def _turns(steps: Iterable[Step]) -> Iterator[tuple[Step, list[Step], Step | None]]:
    """Yield what comes last before each superstep, the inputs and edits there, and the superstep.

    The last of them has None for the superstep.
    """
    last: Any = None
    given: list[Step] = []
    for step in steps:
        if step.kind == "step":
            yield last, given, step
        last, given = step, [] if step.kind == "step" else [*given, step]
    yield last, given, None


def _settings(a: Step, b: Step) -> Difference | None:
    """A key or a client counts only if a fork has set it, since each run may have its own."""
    ours, theirs = ({(s.section, s.name): (s, v) for s, v in step.settings} for step in (a, b))
    rows = []
    for keys in {**ours, **theirs}:
        pair = [side.get(keys, (None, ABSENT)) for side in (ours, theirs)]
        known = [setting for setting, _ in pair if setting]
        counts = any(s.changed for s in known) or not any(s.hidden for s in known)
        if counts and not same(pair[0][1], pair[1][1]):
            before, after = (setting.value if setting else ABSENT for setting, _ in pair)
            rows.append(change_at(keys, before, after))
    return Difference("input", f"the {rows[0].keys[0]} differs", rows) if rows else None


def _as_sent(prompt: Any) -> Any:
    """A tool's artifact stays with the program, and the model does not get it."""
    if not isinstance(prompt, list):
        return prompt
    return [
        each
        if getattr(each, "artifact", None) is None
        else each.model_copy(update={"artifact": None})
        for each in prompt
    ]


def _routes(a: Step, b: Step) -> list[Change]:
    return [change_at(("next",), tuple(a.due), tuple(b.due))]


def _outcome(span: Span) -> Mapping[str, Any]:
    name = "error" if span.status == "failed" else "reply" if span.kind == "model" else "result"
    return {name: span.output}


def _paired(
    xs: list[Called],
    ys: list[Called],
    key: Callable[[Called], Hashable],
    fits: Callable[[Called, Called], bool] = lambda x, y: True,
) -> tuple[list[tuple[Called, Called]], list[Called], list[Called]]:
    """Pair the calls that have one key and fit, in order. Also return those that are left over."""
    waiting: dict[Hashable, list[Called]] = {}
    for y in ys:
        waiting.setdefault(key(y), []).append(y)
    pairs = []
    for x in xs:
        peers = waiting.get(key(x), [])
        place = next((n for n, y in enumerate(peers) if fits(x, y)), None)
        if place is not None:
            pairs.append((x, peers.pop(place)))
    taken_xs, taken_ys = ({id(pair[side]) for pair in pairs} for side in (0, 1))
    return pairs, [x for x in xs if id(x) not in taken_xs], [y for y in ys if id(y) not in taken_ys]


def _subgraphs(calls: Iterable[Called]) -> Iterator[Called]:
    for call in calls:
        yield from [call] if call.steps else _subgraphs(call.calls)


def _earliest(
    found: list[tuple[Called | None, Called | None, Difference]],
    xs: Sequence[Called],
    ys: Sequence[Called],
) -> Difference:
    """Choose the first. Among calls that overlapped, chance gave the order, so go by their text."""
    places = {id(call): n for calls in (xs, ys) for n, call in enumerate(calls)}
    first, _, difference = min(found, key=lambda each: places[id(each[0] or each[1])])
    if first is None:
        return difference
    beside = [
        (x, d) for x, _, d in found if x and (x is first or (x.span.start or 0) < first.span.end)
    ]
    return min(beside, key=lambda each: (each[0].span.name, preview(each[0].span.input)))[1]


class Why:
    """What `Debugger.why` returns. It displays as a sentence and a table.

    The debugger makes these. There is no need to make one yourself.

    Args:
        difference: What the comparison found.
        labels: The names of the two runs.

    Attributes:
        cause: `"input"`, `"request"`, `"reply"`, `"result"`, `"state"`, or None if they agree.
        node: Where they part, in the graph that the cursor is in. It may be `input` or `edit`.
        diff: A DataFrame with `path`, and a column of values for each run.
        sentence: All this in words, with the way down through sub-agents.
        changes: The rows of `diff`, with the first run's value as `before`.
        at: The number of that step in each run, or None where it is unfinished.
        calls: The id in `trace` of each run's call, if a call is what differs.
    """

    def __init__(self, difference: Difference, labels: tuple[str, str]) -> None:
        self.cause, what, self.changes, way, self.at, self.calls = difference
        self.node, self._labels = way[0] if way else None, labels
        both = " and ".join(labels)
        places = " and ".join(dict.fromkeys(f"#{n}" for n in self.at if n is not None))
        where = " › ".join(map(short_name, way)) + (f" ({places})" if places else "")
        said = f"{both} part at {where}: {what}." if self.cause else f"{both} {what}."
        self.sentence = visible(said)

    @cached_property
    def diff(self) -> "DataFrame":
        """A DataFrame with `path`, and a column of values for each run."""
        rows = ((row.path, row.before, row.after) for row in self.changes)
        return _tables.table(rows, ("path", *self._labels))

    def _shown(self) -> list[tuple[str, ...]]:
        rows = [(visible(row.path), *_cells(row)) for row in self.changes[:_ROWS_SHOWN]]
        if len(self.changes) > _ROWS_SHOWN:
            rows.append((f"and {len(self.changes) - _ROWS_SHOWN:,} more", "", ""))
        return [("path", *map(visible, self._labels)), *rows] if rows else []

    def __repr__(self) -> str:
        return _tables.as_text(self.sentence, self._shown())

    def _repr_html_(self) -> str:
        return _tables.as_html(self.sentence, self._shown())


def _cells(row: Change) -> tuple[str, str]:
    """Show two long texts from just before the place where they differ."""
    pair = row.before, row.after
    if type(row.before) is type(row.after) is str and max(map(len, pair)) > _CELL_WIDTH - _LEAD:
        unlike = (n for n, (a, b) in enumerate(zip(*pair, strict=False)) if a != b)
        start = next(unlike, min(map(len, pair))) - _LEAD
        pair = (f"…{row.before[start:]}", f"…{row.after[start:]}") if start > 0 else pair
    before, after = (preview(value, _CELL_WIDTH) for value in pair)
    return "" if row.change == "added" else before, "" if row.change == "removed" else after
