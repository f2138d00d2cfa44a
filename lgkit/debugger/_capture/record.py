"""Decide whether a call is made, or is answered from the spans of earlier ones.

One `Record` serves one try at a step. It answers, in this order:

1. A call that the step is *repeating*. A fork in the middle of a step runs the calling code again
   from its first line, and the calls that it had finished are given their results.
2. A tool that has a function in its place.
3. A tool that is to act `"once"`, or with `reuse_calls` a chat model, if another branch made an
   equal call.

What always holds for the third kind:

- A branch gets each result once. So its n-th equal call gets the n-th result, and a call for which
  none is left is made.
- Tasks that ran side by side get their own results back, whichever of them asks first.
- A task that runs again, after a failure or a question, gets the model replies that it had.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

from lgkit._introspect import is_message
from lgkit.debugger._log import Address, Log
from lgkit.debugger._span import Span

Policy: TypeAlias = Literal["once"] | Callable[..., Any]


@dataclass
class Rules:
    """What one debugger has been told about calls, and what it has to tell of them.

    Attributes:
        reuse: Whether chat models are answered from the record.
        tools: The policy of each tool, by its name. `"*"` stands for all others.
        first_replies: The replies in a file of the first release, by a key that names no server.
        repeats: By name, how many calls of tools were made in this move and on another branch too.
    """

    reuse: bool = False
    tools: Mapping[str, Policy] = field(default_factory=dict)
    first_replies: dict[str, Any] = field(default_factory=dict)
    repeats: Counter[str] = field(default_factory=Counter)


class Answer(NamedTuple):
    """What a call is given.

    Attributes:
        result: What it returns. An exception is raised.
        source: For `Span.source`. None if the call only repeats a span that the step has.
        call_id: The model's id for the tool call that `result` was first the answer to.
        function: What to call for the result, if it is not known yet.
    """

    result: Any
    source: str | None
    call_id: str | None = None
    function: Callable[..., Any] | None = None


class Record:
    """Hands out results.

    Args:
        rules: The debugger's.
        log: That of the step.
        before: Returns the logs of the steps that led to it.
        everywhere: Returns the logs of all branches, oldest first.
    """

    def __init__(
        self,
        rules: Rules,
        log: Log,
        before: Callable[[], Iterable[Log]] = tuple,
        everywhere: Callable[[], Iterable[Log]] = tuple,
    ) -> None:
        self.rules, self._log, self._before, self._everywhere = rules, log, before, everywhere
        self._earlier = [record for record in log.spans if not record[1].is_left]
        self._repeated = [record for record in self._earlier if record[1].is_awaited]
        self._lock = threading.Lock()

    @property
    def awaits_a_model(self) -> bool:
        return any(span.kind == "model" for _, span in self._repeated)

    def answer(self, address: Address, call: Span) -> Answer | None:
        """Return what a call that is about to be made is to get, or None if it is to be made."""
        with self._lock:
            if answer := self._repeat(address, call):
                return answer
            return self._reply(address, call) if call.kind == "model" else self._result(call)

    def _repeat(self, address: Address, call: Span) -> Answer | None:
        """A prompt may vary from run to run, as with the time in it. It is then known by turn."""
        nodes = [node for node, _ in address]
        alike = [
            (at, span)
            for at, span in self._repeated
            if (span.kind, span.name, [node for node, _ in at]) == (call.kind, call.name, nodes)
        ]
        equal = [record for record in alike if record[1].key == call.key]
        if call.kind == "tool":
            alike = [each for each in alike if each[1].source == "fork" and not each[1].call_id]
            equal = [record for record in equal if record[1].call_id == call.call_id]
        elif not any(span.source == "fork" for _, span in self._repeated):
            alike = []  # What is asked after the fork's own call may differ because of that.
        found = min(equal or alike, key=lambda record: record[0] != address, default=None)
        if found is None:
            return None
        self._repeated.remove(found)
        span = found[1]
        span.stand(is_left=span.source == "fork" and not span.is_inherited)
        return Answer(span.result, "fork" if span.is_left else None, span.call_id)

    def _result(self, call: Span) -> Answer | None:
        policy = self.rules.tools.get(call.name, self.rules.tools.get("*"))
        if callable(policy):
            return Answer(None, "stub", function=policy)
        found = self._take(call)
        if found and policy is None:
            self.rules.repeats[call.name] += 1
        return Answer(found.result, found.id, found.call_id) if found and policy else None

    def _reply(self, address: Address, call: Span) -> Answer | None:
        if (request := call.details.get("request")) is None:
            return None
        wanted = address, request, call.details["seat"]
        for record in self._earlier:
            at, span = record
            is_same = (at, span.details.get("request"), span.details.get("seat")) == wanted
            if is_same and span.status == "done" and not span.details.get("is_repeat"):
                self._earlier.remove(record)
                call.note(is_repeat=True)
                return Answer(span.result, span.source or span.id)
        if found := self._take(call):
            return Answer(found.result, found.id)
        # That key names no server, so the reply goes to the first server that is asked.
        first = call.details["first_key"]
        if first in self.rules.first_replies and first not in self._first_keys:
            self._first_keys.add(first)
            return Answer(self.rules.first_replies[first], "record")
        return None

    def _take(self, call: Span) -> Span | None:
        """Return the next equal call whose result this branch has not had, and count it as had."""
        made = self._made.get(call.details.get("request") or call.key, ())
        free = [(log, span) for log, span in made if span.id not in self._had]
        seat = call.details.get("seat")
        own = (s for log, s in free if log is free[0][0] and s.details.get("seat") == seat)
        found = next(own, free[0][1]) if free else None
        if found:
            self._had.add(found.id)
        return found

    @cached_property
    def _made(self) -> dict[str, list[tuple[Log, Span]]]:
        """The calls that were really made, by what was asked."""
        made: dict[str, list[tuple[Log, Span]]] = {}
        for log in self._everywhere():
            for _, span in log.spans[:]:
                has_result = span.status == "done" or is_message(span.result)
                if has_result and span.source in (None, "record") and not span.is_inherited:
                    key = span.key if span.kind == "tool" else span.details.get("request")
                    made.setdefault(key or "", []).append((log, span))
        return made

    @cached_property
    def _had(self) -> set[str | None]:
        spans = [
            s for log in (*self._before(), self._log) for _, s in log.spans[:] if not s.is_left
        ]
        return {span.id for span in spans} | {span.source for span in spans}

    @cached_property
    def _first_keys(self) -> set[str | None]:
        made = (span for each in self._made.values() for _, span in each)
        return {span.details.get("first_key") for span in made if span.source}
