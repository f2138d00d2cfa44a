"""The record of one call: of a model, a tool, a subgraph, a called task or the store.

All that the debugger knows of calls is in *spans*. The tables of calls are made from them, and they
are what answers a call that is not to be made again.
"""

import pickle
from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, Literal, TypeAlias
from uuid import uuid4

from lgkit._introspect import is_message

Kind: TypeAlias = Literal["agent", "model", "tool", "task", "store"]
Status: TypeAlias = Literal["running", "done", "failed", "interrupted"]

CHANGING_PARTS = ("status", "seconds", "parent", "source", "is_left", "is_inherited", "is_caught")
"""When a span comes to be shown in another way, one of these has changed."""


class Unstored(str):
    """The text of a value that a file could not keep."""

    __slots__ = ()


def new_span_id() -> str:
    return uuid4().hex[:10]


@dataclass(eq=False, slots=True)
class Span:
    """One call. It enters its step's log when it starts, and is completed when it ends.

    Attributes:
        kind: What was called. Any subgraph's run is an `agent`.
        name: The name of that.
        input: A chat model's messages, a tool's arguments, or what a graph or a task was given.
        parent: The id of the span that contains it, if one does.
        id: Names it for good, in files too.
        result: What it returned, such as a `ToolMessage`, or its error in one line.
        status: A call that a question has interrupted is `running` again once the step goes on.
        start: Seconds from the start of the outermost graph's step, if that was timed.
        seconds: How long it took, likewise.
        usage: The tokens that a model reported, under `input`, `cached`, `output` and `total`.
        source: If the call was not really made, the id of the span whose result it got, or else
            `stub`, `fork`, `record`, or `cache` for LangChain's.
        details: Plain data with no secret. A model has its `provider`, `tools` and `settings`, a
            tool the model's `call_id`, and an agent or a task its `namespace`. A call that failed
            has what it `raised`. One `is_outdated` if its task then had to start over for nothing.
        is_inherited: Whether it is a copy from the step of another branch, which a fork inside a
            subgraph goes on from. It was paid for there.
        is_left: Whether it was made on a branch of a subgraph that this step has since left.
        is_awaited: Whether its task is to start over, and it is then to answer its own repeat.
        questions: The id and the value of each question that a tool has asked.
        request: For a chat model that was called in this process, the model and its keywords.
    """

    kind: Kind
    name: str
    input: Any
    parent: str | None = None
    id: str = field(default_factory=new_span_id)
    result: Any = None
    status: Status = "running"
    start: float | None = None
    seconds: float | None = None
    usage: dict[str, int] = field(default_factory=dict)
    source: str | None = None
    details: dict[str, Any] = field(default_factory=dict)
    is_inherited: bool = False
    is_left: bool = False
    is_awaited: bool = False
    questions: tuple[tuple[str, Any], ...] = ()
    request: tuple[Any, dict[str, Any]] | None = None
    _key: str = field(default="", init=False, repr=False)

    @property
    def key(self) -> str:
        """What an equal call has too: the name, with the arguments or what the messages say."""
        if not self._key:
            from lgkit.models._request_key import digest, turns

            is_chat = self.kind == "model" and isinstance(self.input, list)
            self._key = digest([self.name, turns(self.input) if is_chat else _told(self.input)])
        return self._key

    @property
    def call_id(self) -> str | None:
        """The id under which a model asked for this call of a tool."""
        return self.details.get("call_id")

    @property
    def output(self) -> Any:
        """The result as a reader expects it: of a `ToolMessage`, only the content."""
        result = self.result
        return result.content if is_message(result) and result.type == "tool" else result

    @property
    def has_result(self) -> bool:
        """Whether it returned something. A tool's report of an error is a result too."""
        return self.status == "done" or is_message(self.result)

    @property
    def is_caught(self) -> bool:
        """Whether it failed, and its caller went on."""
        return bool(self.details.get("caught"))

    @property
    def has_ended(self) -> bool:
        return self.status in ("done", "failed")

    @property
    def end(self) -> float:
        return (self.start or 0.0) + (self.seconds or 0.0)

    @property
    def is_rebuilt(self) -> bool:
        """Whether it was worked out from the checkpoints, and the debugger has not seen it run."""
        return "rebuilt" in self.details and self.seconds is None

    @property
    def is_own(self) -> bool:
        """Whether the call took place in the step that has this span, and not only before it."""
        is_only_planned = self.source == "fork" and (self.is_awaited or self.is_left)
        return not (self.is_inherited or is_only_planned or self.is_rebuilt)

    @property
    def tokens(self) -> int:
        """The tokens that were paid for in its own step."""
        return self.usage.get("total", 0) if self.is_own and not self.source else 0

    # While the call is made

    def note(self, **details: Any) -> None:
        self.details |= details

    def note_source(self, source: str | None) -> None:
        self.source = source

    def note_request(self, model: Any, keywords: dict[str, Any]) -> None:
        self.request = model, keywords

    def note_questions(self, questions: Iterable[tuple[str, Any]]) -> None:
        self.questions = tuple(questions)

    def finish(self, status: Status, result: Any, now: float) -> None:
        self.status, self.result, self.seconds = status, result, now - (self.start or 0.0)
        self.usage = usage_of(result) if self.kind == "model" else {}

    # When its step goes on from the middle

    def interrupt(self) -> None:
        """Take the call back to before its end."""
        self.status, self.result = "interrupted", None
        self.details.pop("caught", None)

    def resume(self, parent: str | None) -> None:
        self.status, self.parent, self.is_inherited = "running", parent, False

    def stand(self, *, is_left: bool, is_awaited: bool = False) -> None:
        self.is_left, self.is_awaited = is_left, is_awaited


def hash_of(value: Any) -> str:
    return blake2b(ascii(_told(value)).encode(), digest_size=6).hexdigest()


def _told(value: Any) -> Any:
    """Return a value as JSON data that tells it from every other. An array's text does not."""
    if isinstance(value, dict):
        return sorted([repr(key), _told(item)] for key, item in value.items())
    if isinstance(value, list | tuple):
        return [type(value).__name__, *map(_told, value)]
    if value is None or isinstance(value, str | int | float):
        return value
    try:
        return [type(value).__name__, blake2b(pickle.dumps(value)).hexdigest()]
    except Exception:
        return uuid4().hex  # It is equal to no other.


def usage_of(reply: Any) -> dict[str, int]:
    """Return the counts of tokens that a reply reports, and none that it does not."""
    usage = getattr(reply, "usage_metadata", None) or {}
    counts = {name: usage.get(f"{name}_tokens") for name in ("input", "output", "total")}
    counts["cached"] = (usage.get("input_token_details") or {}).get("cache_read")
    return {name: count for name, count in counts.items() if count is not None}
