"""What a superstep did besides changing the state: prints, errors, calls and findings.

The messages of a tree's model calls, each held once however many prompts repeat it.
"""

import threading
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from lgkit.debugger._changes.diff import copied

Address: TypeAlias = tuple[tuple[str, str], ...]
"""The (node, task id) of a task, after those of the tasks that called its graph."""

_MOST_PRINTED = 100_000
_CUT = "[earlier output was dropped]\n"


class Call(NamedTuple):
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
    kind: str
    checkpoint: int | None
    node: str | None
    message: str


class Output(NamedTuple):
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
    """Tasks add to it while views read it, so readers take a copy of each container first."""

    prints: dict[Address, Printed] = field(default_factory=dict)
    tracebacks: dict[Address, str] = field(default_factory=dict)
    calls: list[tuple[Address, Call]] = field(default_factory=list)
    findings: list[tuple[Address, Finding]] = field(default_factory=list)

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
            narrowed(self.calls),
            narrowed(self.findings),
        )

    def outputs(self, *, pending: bool) -> list[Output]:
        texts: dict[tuple[str, str], str] = {}
        for address, printed in list(self.prints.items()):
            texts[address[0]] = texts.get(address[0], "") + str(printed)
        failures = {at[0]: text for at, text in list(self.tracebacks.items()) if len(at) == 1}
        return [
            Output(task[0], texts.get(task, ""), failures.get(task), pending)
            for task in sorted({**texts, **failures}, key=lambda task: task[0])
        ]

    def order_calls(self, task_ids: Iterable[str]) -> None:
        """The order of the tasks, unlike that of their ending, is the same in every run."""
        places = {task_id: place for place, task_id in enumerate(task_ids)}
        self.calls[:] = sorted(self.calls, key=lambda record: places.get(record[0][0][1], -1))

    def calls_at(self, checkpoint: int | None) -> list[Call]:
        return [call._replace(checkpoint=checkpoint, node=at[0][0]) for at, call in self.calls[:]]

    def findings_at(self, checkpoint: int | None) -> list[Finding]:
        return [
            finding._replace(checkpoint=checkpoint, node=at[0][0] if at else finding.node)
            for at, finding in self.findings[:]
        ]

    def notice(self, address: Address, kind: str, message: str, node: str | None = None) -> None:
        record = address, Finding(kind, None, node, message)
        if record not in self.findings:
            self.findings.append(record)


class MessagePool:
    def __init__(self, *, reuse: bool) -> None:
        self.reuse = reuse
        self.messages: list[Any] = []
        self.replies: dict[str, list[Any]] = {}
        """By the key of the request."""
        self._numbers: dict[Hashable, int] = {}
        self._lock = threading.Lock()

    def number(self, message: Any) -> int:
        content = message.content if isinstance(message.content, str) else repr(message.content)
        calls = vars(message).get("tool_calls") or vars(message).get("tool_call_id")
        key = message.type, message.id, message.name, content, calls and repr(calls)
        with self._lock:
            number = self._numbers.setdefault(key, len(self.messages))
            if number == len(self.messages):
                self.messages.append(copied(message))
        return number

    def kept(self, message: Any) -> Any:
        return self.messages[self.number(message)]

    def remember(self, request: str, replies: list[Any]) -> None:
        self.replies[request] = [self.kept(reply) for reply in replies]
