"""Answer the calls of one step from those that were recorded for it, and notice any other.

What always holds:

- A call is made only if it leads to nothing but other calls or the state. That is a tool which ran
  an agent, or one of a library's tools that work on the state alone.
- Each recorded result is given once in a try. Equal requests get theirs by task, and then in turn.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from lgkit._abandoning import Abandoned
from lgkit._introspect import is_message
from lgkit.debugger._capture.built_ins import Reach
from lgkit.debugger._capture.raised import made_again
from lgkit.debugger._capture.record import Answer
from lgkit.debugger._changes.diff import change_at
from lgkit.debugger._changes.paths import ABSENT
from lgkit.debugger._log import Address, Log
from lgkit.debugger._span import Span
from lgkit.debugger._trace import TraceRow, rows_of
from lgkit.debugger._why import Comparison, Difference
from lgkit.types import Command

_CALLED = ("model", "tool", "store")
_TIME_TO_CANCEL = 2.0


class NotRecorded(RuntimeError):
    """Takes the place of a call that has no recorded result."""


class MessageIds:
    """Knows today's id for each recorded message, since an update may name a message by its id."""

    def __init__(self) -> None:
        self._today: dict[str, str] = {}

    def pair(self, recorded: Any, today: Any) -> None:
        """Learn from two states or lists of messages that have been found alike."""
        if isinstance(recorded, dict) and isinstance(today, dict):
            for key in recorded.keys() & today.keys():
                self.pair(recorded[key], today[key])
        elif isinstance(recorded, list) and isinstance(today, list):
            pairs = zip(recorded, today, strict=False)
            self._today |= {a.id: b.id for a, b in pairs if is_message(a) and a.id and b.id}

    def translated(self, value: Any) -> Any:
        if is_message(value) and value.id in self._today:
            return value.model_copy(update={"id": self._today[value.id]})
        if isinstance(value, Command):
            return replace(value, update=self.translated(value.update))
        if type(value) is dict:
            return {key: self.translated(part) for key, part in value.items()}
        return type(value)(map(self.translated, value)) if type(value) in (list, tuple) else value


def calls_in(log: Log) -> tuple[list[TraceRow], set[Span]]:
    """Return the calls that a run of the step is to make, and the tools that it is to enter."""
    rows = rows_of(None, log)
    entered = {each.span for row in rows if row.span.kind == "agent" for each in row.way_down()}
    return [
        row
        for row in rows
        if row.span.kind in _CALLED
        and all(r.span.kind != "tool" or r.span in entered for r in row.way_down()[:-1])
    ], entered


class StepScript:
    """The script of one step, input or edit.

    Args:
        logs: What was recorded of it.
        comparison: Tells whether two requests are equal.
        ids: Is told of the messages in the prompts.
        abandon: Gives the step up, so that nothing more of it runs.

    Attributes:
        departure: The first call that had no equal in the record.
        unanswerable: The first call that was made in a way that cannot be answered.
    """

    def __init__(
        self,
        logs: Sequence[Log],
        comparison: Comparison,
        ids: MessageIds,
        abandon: Callable[[], None],
    ) -> None:
        self._comparison, self._ids, self._abandon = comparison, ids, abandon
        self._rows: list[TraceRow] = []
        self._entered: set[Span] = set()
        # A fork in the middle of a step may have its questions asked again, and so repeat calls.
        self._counts = not any(
            log.answered and any(s.is_inherited or s.is_left for _, s in log.spans) for log in logs
        )
        for rows, entered in map(calls_in, logs):
            self._rows += rows
            self._entered |= entered
        self._equal: dict[int, list[TraceRow]] = {}
        for row in self._rows:
            self._equal.setdefault(comparison.number_of(row.span), []).append(row)
        self._used: set[Span] = set()
        self._given: list[tuple[Address, Span]] = []
        self._unfinished: set[Span] = set()
        self._spare: set[Span] = set()
        self._stopped: set[Address] = set()
        self.departure: Difference | None = None
        self.unanswerable: Span | None = None

    def next_try(self, *, was_cut_short: bool) -> None:
        """A tool that asked is called again, and so is anything if the last try was cut short."""
        self._spare |= self._used if was_cut_short or not self._counts else self._unfinished

    def start_over(self, address: Address) -> None:
        """A task that its retry policy runs again may repeat what it was given."""
        self._spare |= {span for at, span in self._given if at[: len(address)] == address}

    def answer(self, address: Address, call: Span, reach: Reach) -> Answer | None:
        row = self._choose(address, call)
        if row is None:
            return self._stop(address, self._unrecorded(address, call))
        span = row.span
        self._used.add(span)
        self._given.append((address, span))
        self._spare.discard(span)
        if span.questions or span in self._entered:
            self._unfinished.add(span)
        if span in self._entered or (reach == "state" and span.source is None):
            return None
        if span.kind == "model":
            self._ids.pair(span.input, call.input)
        questions = [value for _, value in span.questions]
        answer = Answer(None, span.id, span.call_id, questions=questions, keeps_id=True)
        if span.has_result:
            return answer._replace(result=self._ids.translated(span.result))
        if span.status == "failed":
            name, _, text = str(span.result).partition(": ")
            note = span.details.get("raised") or {"classes": [["", name]], "text": text}
            return answer._replace(result=made_again(note))
        # It was cancelled, as by a timeout, or it still waits for an answer.
        never = NotRecorded(f"The recorded call of {span.name!r} never ended.")
        wait = 0.0 if questions else (span.seconds or 0.0) + _TIME_TO_CANCEL
        return answer._replace(result=never, seconds=wait)

    def refuse(self, address: Address, call: Span) -> NoReturn:
        if any(row.span.name == call.name for row in self._rows):
            self.unanswerable = self.unanswerable or call
        self.departure = self.departure or self._unrecorded(address, call)
        self._abandon()
        raise Abandoned

    def not_made(self) -> Difference | None:
        """Describe the first recorded call that is still waiting for today's."""
        for row in self._rows:
            span = row.span
            is_needed = span.has_result or "raised" in span.details
            peers = [row] if self._counts else self._equal[self._comparison.number_of(span)]
            if is_needed and not (_is_optional(span) or any(r.span in self._used for r in peers)):
                what = f"the {span.kind} {span.name!r} is no longer called"
                change = change_at((span.name,), span.input, ABSENT)
                return Difference("request", what, [change], _way(row), calls=(span.id, None))
        return None

    def _choose(self, address: Address, call: Span) -> TraceRow | None:
        def is_free(row: TraceRow) -> bool:
            is_unused = row.span not in self._used or row.span in self._spare
            return is_unused and _nodes(row.address) == _nodes(address)

        free = list(filter(is_free, self._equal.get(self._comparison.number_of(call), ())))
        if not free:  # A file may have only the text of an argument, which is then not compared.
            alike = filter(is_free, self._namesakes(call))
            free = [row for row in alike if not self._comparison.of_requests(row.span, call)]

        def distance(row: TraceRow) -> list[bool]:
            told = row.span.details
            elsewhere = [told.get(k) != call.details.get(k) for k in ("call_id", "under", "seat")]
            return [*elsewhere, "is_outdated" in told, row.span in self._used]

        return min(free, key=distance, default=None)

    def _namesakes(self, call: Span) -> list[TraceRow]:
        return [
            row for row in self._rows if (row.span.kind, row.span.name) == (call.kind, call.name)
        ]

    def _unrecorded(self, address: Address, call: Span) -> Difference:
        """Describe a call by the recorded one that it is most like."""
        peers = [
            (row, changes)
            for row in self._rows
            if (row.span.kind, _nodes(row.address)) == (call.kind, _nodes(address))
            and row.span not in self._used
            and (changes := self._comparison.of_requests(row.span, call))
        ]
        if not peers:
            what = f"the {call.kind} {call.name!r} is called, and the record has no such call left"
            way = tuple(node for node, _ in address)
            return Difference("request", what, [change_at((call.name,), ABSENT, call.input)], way)

        def distance(peer: tuple[TraceRow, list[Any]]) -> list[int]:
            told = peer[0].span.details
            return [*(told.get(k) != call.details.get(k) for k in ("under", "seat")), len(peer[1])]

        row, changes = min(peers, key=distance)
        what = f"the {call.kind} {row.span.name!r} got another request"
        return Difference("request", what, changes, _way(row), calls=(row.span.id, None))

    def _stop(self, address: Address, departure: Difference) -> Answer:
        """Fail the call, so that its step ends as any failure does, unless the task persists."""
        self.departure = self.departure or departure
        if address in self._stopped:
            self._abandon()
            raise Abandoned
        self._stopped.add(address)
        return Answer(NotRecorded(f"verify did not make this call: {departure.what}."), "record")


def _is_optional(span: Span) -> bool:
    """A tool node's refusal of a name that it lacks is no call, and so has no seat."""
    return "is_outdated" in span.details or (span.kind == "tool" and "seat" not in span.details)


def _nodes(address: Address) -> tuple[str, ...]:
    return tuple(node for node, _ in address)


def _way(row: TraceRow) -> tuple[str, ...]:
    """Return the nodes and the calls that lead to a row."""
    way: list[str] = []
    depth = 0
    for each in row.way_down():
        way += _nodes(each.address[depth:])
        depth = len(each.address)
        if each is not row and [each.span.name] != way[-1:]:
            way.append(each.span.name)
    return tuple(way)
