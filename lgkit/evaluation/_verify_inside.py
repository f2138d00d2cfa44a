"""Find the edits and the questions within one step, down through its subgraphs.

Ids differ from run to run. So each thing has a *place*: for every subgraph on the way down, the
position of the calling task, the number of the call, and the depth of the subgraph's own step.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

from lgkit.debugger._backends.base import Backend
from lgkit.debugger._backends.exchanges import Exchange, exchanges_at
from lgkit.debugger._backends.stored import Child, order_of_label
from lgkit.debugger._capture.watcher import Arrival
from lgkit.debugger._changes.diff import change_at, same
from lgkit.debugger._changes.paths import ABSENT
from lgkit.debugger._cursor import GraphCursor
from lgkit.debugger._log import Log
from lgkit.debugger._tree import Attempt, TreeNode
from lgkit.debugger._why import Comparison, Difference
from lgkit.debugger._why_steps import works_of

Place: TypeAlias = tuple[Any, ...]
_NONE: Any = object()


class Inner(NamedTuple):
    """An entry of a subgraph, with the calls that lead to it and the step that runs from it."""

    place: Place
    calls: tuple[Child, ...]
    level: GraphCursor
    entry: TreeNode
    base: str | None


class Asked(NamedTuple):
    place: Place
    way: tuple[str, ...]
    exchange: Exchange


def entries_within(
    backend: Backend, base: str, running: Arrival | None = None, above: Inner | None = None
) -> Iterator[Inner]:
    """Yield the subgraphs' entries in the step from `base`, each after all that is within it.

    LangGraph tells which task made a call only once the task has ended. `running` tells of one.
    """
    reader, namespace = backend.reader, above.level.namespace if above else ""
    calls = reader.children(namespace, base)
    others = reader.ids_in_namespaces(namespace, base) if calls else {}
    tasks = reader.checkpoint(namespace, base).tasks if calls else ()
    positions = {others.get(task.id, task.id): position for position, task in enumerate(tasks)}
    for call in calls:
        task, _, label = call.namespace.removeprefix(namespace).lstrip("|").partition("|")
        number = order_of_label(label)[1:]
        position = positions.get(task.rpartition(":")[2])
        if running and ":" in task and running.namespace.startswith(call.namespace):
            on_the_way = (
                n for n, each in enumerate(tasks) if (each.node, each.id) in running.address
            )
            position = next(on_the_way, position)
        place = (call.node, position, *number)
        level, works = works_of(backend, call)
        for work, following in zip(works, [*works[1:], None], strict=False):
            if isinstance(work, TreeNode):
                inner = Inner(
                    (*(above.place if above else ()), place, work.depth),
                    (*(above.calls if above else ()), call),
                    level,
                    work,
                    following.base if following else work.id,
                )
                if inner.base:
                    yield from entries_within(backend, inner.base, running, inner)
                yield inner


def questions_within(backend: Backend, step: TreeNode | Attempt) -> list[Asked]:
    """Return all that a step has asked, each under the task that asked it."""
    base = step.base or ""
    steps = [
        (each.place, tuple(call.node for call in each.calls), each.level.namespace, each.base)
        for each in entries_within(backend, base)
        if each.base
    ]
    found: list[Asked] = []
    seen: set[str | None] = set()
    for place, way, namespace, at in [*steps, ((), (), "", base)]:
        for exchange in exchanges_at(backend.reader, namespace, at, seen):
            found.append(Asked((*place, exchange.asker), way, exchange))
            seen.add(exchange.id)
    # A subgraph that hands over to its parent seems to wait on, since it stores no answer.
    return [
        each for each in found if isinstance(step, Attempt) or each.exchange.answer is not ABSENT
    ]


class Pairing:
    """Matches today's questions with the recorded ones.

    Args:
        recorded: Those in the recorded step's checkpoints. The text of some may be missing.
        today: Those in today's, likewise.
        logs: The recorded step's and today's. They have the texts, but not the tasks. After a fork
            in the middle of a step, they also have answers that no checkpoint has.
        comparison: Tells whether two questions are equal.

    Attributes:
        answers: By the id of each question that waits today, the recorded answer if it is due now.
    """

    def __init__(
        self,
        recorded: list[Asked],
        today: list[Asked],
        logs: tuple[Log, Log],
        comparison: Comparison,
    ) -> None:
        self._rows, self._old, self._new = comparison.rows, recorded, today
        self._logged, self._unused = logs[0].answered, [*logs[0].answered]
        for question, answer, _ in logs[1].answered:
            self._take(question, answer)
        self._found: dict[str | None, tuple[Any, int]] = {}
        for fits in (self._is_in_turn, self._is_equal, self._may_be_equal):
            self._new = [new for new in self._new if not self._pair(new, fits)]
        # A question that has had its answer today was matched when it got that.
        waiting = [new for new in self._new if new.exchange.answer is ABSENT]
        self._new = []
        for new in waiting:
            if found := self._take(new.exchange.question):
                self._found[new.exchange.id] = found
            else:
                self._new.append(new)
        if self._logged and not self._unused:  # Then today's run has asked all that had an answer.
            self._old = [old for old in self._old if old.exchange.answer is ABSENT]
        # Each resume starts the waiting nodes over, so those that came apart stay apart.
        first = min((turn for _, turn in self._found.values()), default=0)
        self.answers = {id: answer for id, (answer, turn) in self._found.items() if turn == first}

    def _take(self, question: Any, answer: Any = ABSENT) -> tuple[Any, int] | None:
        """Count one of the log's answers to a question as used, and return it with its turn."""
        fits = [n for n, each in enumerate(self._unused) if not self._rows(each[0], question)]
        fits.sort(key=lambda n: answer is not ABSENT and not same(self._unused[n][1], answer))
        return self._unused.pop(fits[0])[1:] if fits else None

    def _pair(self, new: Asked, fits: Callable[[Asked, Asked], bool]) -> bool:
        old = next((old for old in self._old if fits(old, new)), None)
        self._old = [each for each in self._old if each is not old]
        if old and new.exchange.answer is ABSENT and old.exchange.answer is not ABSENT:
            logged = self._take(new.exchange.question, old.exchange.answer)
            self._found[new.exchange.id] = old.exchange.answer, logged[1] if logged else 0
        return old is not None

    def _is_equal(self, old: Asked, new: Asked) -> bool:
        pair = old.exchange.question, new.exchange.question
        return all(each is not ABSENT for each in pair) and not self._rows(*pair)

    def _may_be_equal(self, old: Asked, new: Asked) -> bool:
        question = new.exchange.question
        if old.place != new.place or question is ABSENT:
            return old.place == new.place
        if old.exchange.question is ABSENT:
            texts = (text for text, answer, _ in self._logged if same(answer, old.exchange.answer))
            return not self._logged or any(not self._rows(text, question) for text in texts)
        return self._is_equal(old, new)

    def _is_in_turn(self, old: Asked, new: Asked) -> bool:
        return old.exchange.turn == new.exchange.turn and self._may_be_equal(old, new)

    @property
    def has_new_questions(self) -> bool:
        return bool(self._new)

    def difference(self, nodes: str) -> Difference | None:
        """Describe the first question that only one of the runs has asked."""
        if not (self._old or self._new):
            return None
        first = (self._new or self._old)[0]
        unknown = self._unused[0][0] if self._unused else "(not kept)"
        old, new = (
            next((each.exchange.question for each in side if each.place == first.place), _NONE)
            for side in (self._old, self._new)
        )
        old, way = unknown if old is ABSENT else old, first.way or (nodes,)
        if new is _NONE:
            changes = [change_at(("question",), old, ABSENT)]
            return Difference("state", "a question is no longer asked", changes, way)
        if old is _NONE:
            changes = [change_at(("question",), ABSENT, new)]
            return Difference("state", "a new question is asked", changes, way)
        changes = self._rows({"question": old}, {"question": new})
        return Difference("state", "the node asked something else", changes, way)
