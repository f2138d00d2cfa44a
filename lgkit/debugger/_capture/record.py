"""Decide whether a call is made, or is answered from the spans of earlier ones.

One `Record` serves one try at a step. It answers, in this order:

1. A call that the step is *repeating*. A fork in the middle of a step runs the calling code again
   from its first line, and the calls that it had finished are given their results.
2. Every call, if the debugger has a *script*, which is how `verify` runs a graph.
3. A tool that has a function in its place.
4. A tool that is to act `"once"`, or with `reuse_calls` a chat model, if another branch made an
   equal call.

What always holds for the last kind:

- A branch gets each result once. So its n-th equal call gets the n-th result, and a call for which
  none is left is made.
- Tasks that ran side by side get their own results back, whichever of them asks first.
- A task that runs again, after a failure or a question, gets the results that it had. So does a
  tool or an agent that is tried again after it has failed.
- Two calls of a tool are not equal if a field of the context or config that it reads differs.
"""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, NoReturn, Protocol, TypeAlias

from lgkit.debugger._capture.built_ins import Reach
from lgkit.debugger._log import Address, Log
from lgkit.debugger._span import Span

Policy: TypeAlias = Literal["once"] | Callable[..., Any]
Parse: TypeAlias = Callable[[Any], Any]
"""Turns a tool's arguments into the values that its function gets."""


class Script(Protocol):
    """Decides about every call of a model, a tool or a store."""

    def answer(self, address: Address, call: Span, reach: Reach) -> "Answer | None": ...
    def start_over(self, address: Address) -> None: ...
    def refuse(self, address: Address, call: Span) -> NoReturn:
        """Stop a call that is about to be made in a way that cannot be answered."""


@dataclass
class Rules:
    """What one debugger has been told about calls, and what it has to tell of them.

    Attributes:
        reuse: Whether chat models are answered from the record.
        tools: The policy of each tool, by its name. `"*"` stands for all others.
        first_replies: The replies in a file of the first release, by a key that names no server.
        given_secrets: Returns the secrets in the config and the context.
        keys: Those of the models whose calls have failed, and so may have quoted them.
        repeats: By name, how many calls of tools were made in this move and on another branch too.
        elsewhere: The logs of other debuggers' steps, which count as those of other branches.
        remarks: What else this move is to say of them, as the keys of a dict.
        script: What answers in place of all that, if anything does.
    """

    reuse: bool = False
    tools: Mapping[str, Policy] = field(default_factory=dict)
    first_replies: dict[str, Any] = field(default_factory=dict)
    given_secrets: Callable[[], tuple[str, ...]] = tuple
    keys: set[str] = field(default_factory=set)
    repeats: Counter[str] = field(default_factory=Counter)
    elsewhere: tuple[Log, ...] = ()
    remarks: dict[str, None] = field(default_factory=dict)
    script: Script | None = None

    def follow(self, script: Script | None) -> None:
        self.script = script

    def hide(self, secrets: Callable[[], tuple[str, ...]]) -> None:
        self.given_secrets = secrets

    def secrets(self) -> tuple[str, ...]:
        """Return the texts that nothing may quote."""
        return (*self.given_secrets(), *self.keys)


class Answer(NamedTuple):
    """What a call is given.

    Attributes:
        result: What it returns. An exception is raised.
        source: For `Span.source`. None if the call only repeats a span that the step has.
        call_id: The model's id for the tool call that `result` was first the answer to.
        function: What to call for the result, if it is not known yet.
        is_repeat: Whether its own task made the same call in an earlier try.
        questions: What a tool is to ask first.
        seconds: How long an awaited call is to wait first, so that it can be cancelled.
        keeps_id: Whether a model's reply keeps its id, since this thread has not had it.
    """

    result: Any
    source: str | None
    call_id: str | None = None
    function: Callable[..., Any] | None = None
    is_repeat: bool = False
    questions: Sequence[Any] = ()
    seconds: float = 0.0
    keeps_id: bool = False


class Record:
    """Hands out results.

    Args:
        rules: The debugger's.
        log: That of the step.
        before: Returns the logs of the steps that led to it.
        everywhere: Returns the logs of all branches, oldest first.
        given: Returns a hash for each field of the step's context and config.
    """

    def __init__(
        self,
        rules: Rules,
        log: Log,
        before: Callable[[], Iterable[Log]] = tuple,
        everywhere: Callable[[], Iterable[Log]] = tuple,
        given: Callable[[], Mapping[str, str]] = dict,
    ) -> None:
        self._given = given
        self.rules, self._log, self._before, self._everywhere = rules, log, before, everywhere
        self._earlier = [
            (at, s) for at, s in log.spans if not (s.is_left or "is_repeat" in s.details)
        ]
        self._repeated = [record for record in log.spans if record[1].is_awaited]
        self._in_vain = {span for _, span in log.spans if "is_outdated" in span.details}
        self._tried = {span for _, span in log.spans}
        self._forked: dict[str, Any] = {}
        self._lock = threading.Lock()

    @cached_property
    def given(self) -> Mapping[str, str]:
        return self._given()

    @property
    def awaits_a_model(self) -> bool:
        return bool(self.rules.script) or any(span.kind == "model" for _, span in self._repeated)

    def answer(
        self, address: Address, call: Span, parse: Parse | None = None, reach: Reach = "world"
    ) -> Answer | None:
        """Return what a call that is about to be made is to get, or None if it is to be made."""
        with self._lock:
            if answer := self._repeat(address, call):
                return answer
            if self.rules.script:
                return self.rules.script.answer(address, call, reach)
            if call.kind == "model":
                return self._reply(address, call)
            return self._result(address, call, parse, reach)

    def start_over(self, address: Address) -> None:
        """Hear that a task runs again within this try, as its retry policy says."""
        with self._lock:
            own = [s for at, s in self._log.spans[:] if at[: len(address)] == address]
            last = [span for span in own if span not in self._tried]
            # If a call failed, then `verify` can make the node fail again. Otherwise it cannot.
            if not any(span.status == "failed" and span.kind != "agent" for span in last):
                for span in last:
                    span.note(is_outdated=True)
            self._tried.update(own)
            self._may_be_repeated(set(last))
            if self.rules.script:
                self.rules.script.start_over(address)

    def after_failure(self, call: Span) -> None:
        """Hear that a tool or an agent has failed. Its caller may try it again."""
        with self._lock:
            ids, within = {call.id}, set()
            for _, span in self._log.spans[:]:
                if span.parent in ids:
                    ids.add(span.id)
                    within.add(span)
            self._may_be_repeated(within)

    def _may_be_repeated(self, spans: set[Span]) -> None:
        new = spans - self._in_vain
        self._in_vain |= new
        known = {span for _, span in self._earlier} | new
        self._earlier = [(at, s) for at, s in self._log.spans[:] if s in known and not s.is_left]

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
            equal = [(at, s) for at, s in equal if not (s.is_left and _read_anew(s, call))]
        elif not any(span.source == "fork" for _, span in self._repeated):
            alike = []  # What is asked after the fork's own call may differ because of that.

        def distance(record: tuple[Address, Span]) -> list[bool]:
            at, span = record
            is_of_another_try = span in self._in_vain and span.source != "fork"
            return [
                at != address,
                is_of_another_try,
                span.details.get("seat") != call.details.get("seat"),
            ]

        found = min(equal or alike, key=distance, default=None)
        if found is None:
            return None
        self._repeated.remove(found)
        span = found[1]
        if span.source == "fork" and not span.is_inherited:
            source: str | None = "fork"
            if span not in self._in_vain:
                self._forked[span.key] = span.result
        elif span in self._in_vain and span.key in self._forked:
            span.stand(is_left=True)  # The node has failed again, and this is the try that counts.
            return Answer(self._forked[span.key], "fork", span.call_id)
        else:  # One that is set aside belongs to another run of the step, and cannot be kept.
            source = span.source or span.id if span.is_left else None
        if span.is_left:
            self._mention_other_context(span, call)
        span.stand(is_left=source is not None)
        return Answer(span.result, source, span.call_id)

    def _result(
        self, address: Address, call: Span, parse: Parse | None, reach: Reach
    ) -> Answer | None:
        is_named = call.name in self.rules.tools
        policy = self.rules.tools.get(call.name if is_named else "*")
        if callable(policy) and (is_named or reach == "world"):
            return Answer(None, "stub", function=policy)
        if reach == "state" or (reach == "agent" and not is_named):
            return None
        keys = self._keys_like(call, parse) if policy and parse else {call.key}
        earlier = self._again(address, call, lambda span: span.key in keys) if policy else None
        found = earlier or self._take(call, keys)
        if found is None and call.key in self._failed_elsewhere:
            self.rules.repeats[call.name] += 1  # It may have acted before it failed.
        if found is None:
            self._mention_what_it_reads(call, keys)
        # A tool that runs an agent is no more than that agent's calls, which have their policies.
        if found is None or (found.id in self._with_agents and not is_named):
            return None
        if policy is None:
            self.rules.repeats[call.name] += 1
            return None
        self._mention_other_context(found, call)
        return Answer(found.result, _origin(found), found.call_id, is_repeat=found is earlier)

    def _mention_other_context(self, old: Span, call: Span) -> None:
        if fields := _changed(old, call):
            said = f"{call.name} was answered from a branch with another {', '.join(fields)}"
            self.rules.remarks[f"{said}, which its code does not name."] = None

    def _mention_what_it_reads(self, call: Span, keys: Collection[str]) -> None:
        made = (span for key in keys for _, span in self._made.get(key, ()))
        others = (s for s in made if s.id not in self._had and s.id not in self._with_agents)
        if fields := next(filter(None, (_read_anew(span, call) for span in others)), None):
            said = f"{call.name} ran again with the same arguments"
            self.rules.remarks[f"{said}, since it reads {', '.join(fields)}."] = None

    def _keys_like(self, call: Span, parse: Parse) -> set[str]:
        """Return the keys of the calls that gave the tool the same values, such as 5 and "5"."""
        made = (span for each in self._made.values() for _, span in each)
        others = {s.key: s for s in (*made, *(s for _, s in self._earlier)) if s.name == call.name}
        own = replace(call, input=parse(call.input)).key
        return {k for k, s in others.items() if replace(s, input=parse(s.input)).key == own}

    def _again(self, address: Address, call: Span, fits: Callable[[Span], bool]) -> Span | None:
        """Return the call that this one repeats, if its task has since failed or asked."""
        for at, span in self._earlier:
            is_same = (at, span.call_id) == (address, call.call_id)
            # A subgraph that runs anew has other tasks, and its model gives its calls other ids.
            is_same |= span in self._in_vain and at[0] == address[0]
            is_same &= span.kind == call.kind
            if is_same and span.status == "done" and fits(span):
                self._earlier.remove((at, span))
                call.note(is_repeat=True)
                return span
        return None

    def _reply(self, address: Address, call: Span) -> Answer | None:
        if (request := call.details.get("request")) is None:
            return None

        def is_equal(span: Span) -> bool:
            return all(span.details.get(each) == call.details[each] for each in ("request", "seat"))

        if found := self._again(address, call, is_equal) or self._take(call, {request}):
            return Answer(found.result, _origin(found))
        # That key names no server, so the reply goes to the first server that is asked.
        first = call.details["first_key"]
        if first in self.rules.first_replies and first not in self._first_keys:
            self._first_keys.add(first)
            return Answer(self.rules.first_replies[first], "record")
        return None

    def _take(self, call: Span, keys: Collection[str]) -> Span | None:
        """Return the next equal call whose result this branch has not had, and count it as had."""
        made = (each for key in sorted(keys) for each in self._made.get(key, ()))
        free = [(log, s) for log, s in made if not (_origin(s) in self._had or _read_anew(s, call))]
        seat = call.details.get("seat")
        own = (s for log, s in free if log is free[0][0] and s.details.get("seat") == seat)
        found = next(own, free[0][1]) if free else None
        if found:
            self._had.add(_origin(found))
        return found

    @cached_property
    def _made(self) -> dict[str, list[tuple[Log, Span]]]:
        """The calls that were really made, by what was asked."""
        made: dict[str, list[tuple[Log, Span]]] = {}
        spans = [(log, span) for log in self._everywhere() for _, span in log.spans[:]]
        known = {span.id for _, span in spans} | {"stub", "fork", "cache"}
        for log, span in spans:
            # One that was answered by another debugger stands for the call that was made there.
            is_made = span.source in (None, "record") or span.source not in known
            if span.has_result and is_made and not span.is_inherited:
                known.add(_origin(span))
                key = span.key if span.kind == "tool" else span.details.get("request")
                made.setdefault(key or "", []).append((log, span))
        return made

    @cached_property
    def _failed_elsewhere(self) -> set[str]:
        spans = [span for log in self._everywhere() for _, span in log.spans[:]]
        failed = (s for s in spans if (s.kind, s.status, s.source) == ("tool", "failed", None))
        return {s.key for s in failed if s.id not in self._had and s.id not in self._with_agents}

    @cached_property
    def _with_agents(self) -> set[str | None]:
        logs = (*self._everywhere(), self._log)
        return {span.parent for log in logs for _, span in log.spans[:] if span.kind == "agent"}

    @cached_property
    def _had(self) -> set[str | None]:
        spans = [
            s for log in (*self._before(), self._log) for _, s in log.spans[:] if not s.is_left
        ]
        return {span.id for span in spans} | {span.source for span in spans}

    @cached_property
    def _first_keys(self) -> set[str | None]:
        made = (span for each in self._made.values() for _, span in each)
        return {span.details.get("first_key") for span in made if span.source == "record"}


def _changed(old: Span, call: Span) -> list[str]:
    """Return the fields of the context and the config that a tool can see, and that now differ."""
    then, now = old.details.get("given"), call.details.get("given")
    return [name for name in now if then.get(name) != now[name]] if then and now else []


def _read_anew(old: Span, call: Span) -> list[str]:
    return [name for name in _changed(old, call) if name in call.details["reads"]]


def _origin(span: Span) -> str:
    """Return the id of the call that a result first came from."""
    return span.id if span.source in (None, "record") else str(span.source)
