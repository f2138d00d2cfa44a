"""What a superstep did besides changing the state: its prints, tracebacks, calls and findings.

`_capture` fills a log while the step runs, the step's entry or attempt keeps it, and `_notes`
stores it. Each record is kept under the *address* of the task that made it, so the root graph's log
also holds those of its subgraphs, and each can be given its own part.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from lgkit.debugger._span import Span

Address: TypeAlias = tuple[tuple[str, str], ...]
"""The (node, task id) of a task, after those of the tasks that called its graph."""

_MOST_PRINTED = 100_000
_CUT = "[earlier output was dropped]\n"


class Call(NamedTuple):
    """One call of a model or a tool. The fields are the columns of `Debugger.calls`.

    Attributes:
        checkpoint: The number of the entry that its step made, or None if that is unfinished.
        node: The node that made the call, in the graph that is shown.
        kind: `"model"` or `"tool"`.
        name: The model's or the tool's.
        input: The prompt or the arguments.
        output: The reply or the result, or the error in one line.
        tokens: As the model reported them, or 0.
        seconds: How long it took.
        reused: Whether the reply came from the record, and not from the model.
    """

    checkpoint: int | None
    node: str
    kind: str
    name: str
    input: Any
    output: Any
    tokens: int
    seconds: float
    reused: bool


class Finding(NamedTuple):
    """A likely slip in the user's graph. The fields are the columns of `Debugger.findings`."""

    kind: str
    checkpoint: int | None
    node: str | None
    message: str


class Output(NamedTuple):
    """What one task printed, and its traceback. `pending` says that its step is unfinished."""

    node: str
    text: str
    traceback: str | None
    pending: bool


class Printed:
    """The end of what a task printed."""

    def __init__(self, text: str = "") -> None:
        self._pieces, self._length = [text], len(text)

    def add(self, text: str) -> None:
        self._pieces.append(text)
        self._length += len(text)
        if self._length > 2 * _MOST_PRINTED:
            self._pieces, self._length = [str(self)], _MOST_PRINTED + len(_CUT)

    def __str__(self) -> str:
        text = "".join(self._pieces)
        return _CUT + text[-_MOST_PRINTED:] if len(text) > _MOST_PRINTED else text


@dataclass
class Log:
    """The records of one step, by address.

    Tasks add to it while views read it, so a method that reads first copies the container.
    `inner_code` has the fingerprint of each node of the subgraphs that were called, by the names on
    the way to it from the root graph. `paused_at` is when the step first asked a question.
    `answered` has each question with its answer and the number of the `resume` that brought it.
    """

    prints: dict[Address, Printed] = field(default_factory=dict)
    tracebacks: dict[Address, str] = field(default_factory=dict)
    spans: list[tuple[Address, Span]] = field(default_factory=list)
    findings: list[tuple[Address, Finding]] = field(default_factory=list)
    inner_code: dict[tuple[str, ...], str] = field(default_factory=dict)
    paused_at: float | None = None
    answered: list[tuple[Any, Any, int]] = field(default_factory=list)

    def add_print(self, address: Address, text: str) -> None:
        self.prints.setdefault(address, Printed()).add(text)

    def add_span(self, address: Address, span: Span) -> None:
        self.spans.append((address, span))

    def set_spans(self, spans: list[tuple[Address, Span]]) -> None:
        self.spans[:] = spans

    def replace_span(self, old: Span, new: Span) -> None:
        self.spans[:] = [(address, new if span is old else span) for address, span in self.spans]

    def note_answers(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        turn = len(self.answered)
        self.answered += [(question, answer, turn) for question, answer in pairs]

    def note_question(self) -> None:
        if self.paused_at is None:
            self.paused_at = max((span.end for _, span in self.spans), default=0.0) + 1e-9

    def drop_awaited(self) -> list[Span]:
        """Set aside the calls that a finished step has not repeated, and return them."""
        unused = [span for _, span in self.spans if span.is_awaited]
        for span in unused:
            span.stand(is_left=True)
        return unused

    @property
    def tokens(self) -> int:
        return sum(span.tokens for _, span in self.spans[:])

    def note_inner_code(self, place: tuple[str, ...], fingerprint: str) -> None:
        self.inner_code[place] = fingerprint

    def set_traceback(self, address: Address, text: str | None) -> None:
        """Keep a task's traceback, or with None drop that of its earlier try."""
        if text is None:
            self.tracebacks.pop(address, None)
        else:
            self.tracebacks[address] = text

    def clear_tracebacks(self) -> None:
        self.tracebacks.clear()

    def forget_unfinished(self, finished: Collection[str]) -> None:
        """Drop the output of the root graph's tasks that are about to run again."""
        for records in (self.prints, self.tracebacks):
            for address in [at for at in records if len(at) == 1 and at[0][1] not in finished]:
                del records[address]

    def within(self, task_ids: Collection[str]) -> "Log":
        """Return the part that belongs to some tasks of a subgraph, as that subgraph sees it."""

        def narrowed(records: Collection[tuple[Address, Any]]) -> list[tuple[Address, Any]]:
            return [
                (address[depth:], record)
                for address, record in list(records)
                for depth, (_, task_id) in enumerate(address)
                if task_id in task_ids
            ]

        return Log(
            dict(narrowed(self.prints.items())),
            dict(narrowed(self.tracebacks.items())),
            narrowed(self.spans),
            narrowed(self.findings),
            self.inner_code,
        )

    def outputs(self, *, pending: bool) -> list[Output]:
        """Return a row for each task, which includes what its subgraphs printed."""
        texts: dict[tuple[str, str], str] = {}
        for address, printed in list(self.prints.items()):
            texts[address[0]] = texts.get(address[0], "") + str(printed)
        failures = {at[0]: text for at, text in list(self.tracebacks.items()) if len(at) == 1}
        return [
            Output(task[0], texts.get(task, ""), failures.get(task), pending)
            for task in sorted({**texts, **failures}, key=lambda task: task[0])
        ]

    def order_calls(self, task_ids: Iterable[str]) -> None:
        """Sort the calls by task, which gives the same order in every run, as time would not."""
        places = {task_id: place for place, task_id in enumerate(task_ids)}
        self.spans[:] = sorted(self.spans, key=lambda record: places.get(record[0][0][1], -1))

    def calls_at(self, checkpoint: int | None) -> list[Call]:
        """Return the model and tool calls that were made in this step, by task and then by end."""
        spans = self.spans[:]
        places = {task: n for n, task in enumerate(dict.fromkeys(at[0] for at, _ in spans))}
        ended = [
            (at, s)
            for at, s in spans
            if s.kind in ("model", "tool") and s.status in ("done", "failed") and s.is_own
        ]
        ended.sort(key=lambda pair: (places[pair[0][0]], pair[1].end if pair[1].start else 0.0))
        return [
            Call(
                checkpoint, at[0][0], s.kind, s.name, s.input, s.output, s.tokens, s.seconds or 0.0,
                s.source is not None,
            )
            for at, s in ended
        ]  # fmt: skip

    def findings_at(self, checkpoint: int | None) -> list[Finding]:
        """Return the findings, each with `checkpoint` and its node filled in."""
        return [
            finding._replace(checkpoint=checkpoint, node=at[0][0] if at else finding.node)
            for at, finding in self.findings[:]
        ]

    def notice(self, address: Address, kind: str, message: str, node: str | None = None) -> None:
        """Add a finding, once. `node` is for one that has no task, and so an empty address."""
        record = address, Finding(kind, None, node, message)
        if record not in self.findings:
            self.findings.append(record)
