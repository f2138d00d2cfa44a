"""Keep the pending writes of one LangGraph task as one `Outcome`, and give them back.

LangGraph numbers a task's writes, and each number is a *slot*. A slot from 0 up keeps the first
write that it was given. A negative slot is for one kind of report, such as an error or an
interrupt, and keeps the latest.

| A write to | Is kept in the outcome's |
|---|---|
| A state channel | `writes` |
| An edge's channel; the channel of `Send`s | `routes` |
| The error channel | `error`, as its `repr`, which is also what LangGraph's savers keep |
| The interrupt channel | `questions`. An empty list withdraws them |
| Any other channel | `parts`, under the number of its slot |

`parts` also holds the task's `id`, its `path`, and `slots`, the channel in each slot. If it has
both an error and questions, `latest` names the field that was written last.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from langgraph import types
from langgraph.checkpoint.base import WRITES_IDX_MAP

from lgkit._bridge import channels
from lgkit._bridge.values import ValueWriter, is_send, thaw_send
from lgkit.checkpoint._records import LATEST, Checkpoint, Outcome, Question, Sent, TaskKey
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import Stored, thaw
from lgkit.types import Interrupt, Overwrite

_BY_EDGE, _BY_SEND = "~__pregel_pull", "~__pregel_push"


class _Write(NamedTuple):
    channel: str
    field: str
    """The field of `Outcome` that keeps it."""
    content: Any
    """What that field keeps of it."""


class TaskWrites:
    """What one call of `put_writes` was given, frozen at once so that no later edit reaches it."""

    def __init__(
        self,
        thread: Thread,
        near: Checkpoint | None,
        task_id: str,
        path: str,
        writes: Sequence[tuple[str, Any]],
    ) -> None:
        """`near` is the task's checkpoint, or an earlier one if that has not arrived yet."""
        self.task_id, self.path, self._thread = task_id, path, thread
        key = _key_in_agenda(path)
        sends = near.agenda.sends if near else ()
        node = sends[key].node if isinstance(key, int) and key < len(sends) else key
        self._writer = f"node {node!r}" if isinstance(node, str) else "a task"
        self._slots = self._freeze(near, writes)

    def add_to(
        self, thread: Thread, checkpoint: Checkpoint, outcomes: Mapping[TaskKey, Outcome]
    ) -> Mapping[TaskKey, Outcome]:
        """Return the task's outcome with these writes added, or nothing if they change nothing."""
        if thread is not self._thread:
            # The saver has read the thread anew, and frozen values belong to one reading of it.
            live = [(each.channel, _thawed(each, self._thread)) for each in self._slots.values()]
            self._thread = thread
            self._slots = dict(zip(self._slots, self._freeze_each(checkpoint, live), strict=True))
        key = self._key_among(outcomes)
        earlier = outcomes.get(key)
        before = _slots_of(earlier, thread) if earlier else {}
        slots = before | {n: w for n, w in self._slots.items() if n < 0 or n not in before}
        slots = {n: w for n, w in slots.items() if w.field != "questions" or w.content}
        is_report = earlier and earlier.error and earlier.questions  # It may change `latest`.
        if slots == before and not is_report:
            return {}
        path = self.path or (earlier.parts["path"] if earlier else "")
        outcome = _outcome(dict(sorted(slots.items())), self.task_id, path, thread)
        if earlier and outcome.error and outcome.questions:
            reports = (w.field for w in self._slots.values() if w.field in ("error", "questions"))
            latest = next(reports, earlier.parts.get(LATEST))
            outcome = outcome._replace(parts={**outcome.parts, LATEST: latest})
        return {key: outcome}

    def _freeze(
        self, near: Checkpoint | None, writes: Sequence[tuple[str, Any]]
    ) -> dict[int, _Write]:
        frozen = enumerate(self._freeze_each(near, writes))
        return {WRITES_IDX_MAP.get(write.channel, position): write for position, write in frozen}

    def _freeze_each(
        self, near: Checkpoint | None, writes: Sequence[tuple[str, Any]]
    ) -> list[_Write]:
        values = ValueWriter(self._thread, near.values if near else {}, self._writer)
        return [_frozen(channel, value, values) for channel, value in writes]

    def _key_among(self, outcomes: Mapping[TaskKey, Outcome]) -> TaskKey:
        """Return the task's key in the checkpoint's agenda if its path tells it, or else its id."""
        if self.task_id in outcomes:
            return self.task_id
        key = _key_in_agenda(self.path)
        if key is None:
            # LangGraph does not give the path in every call for the same task.
            known = (key for key, each in outcomes.items() if task_id_of(each) == self.task_id)
            return next(known, self.task_id)
        is_free = key not in outcomes or task_id_of(outcomes[key]) == self.task_id
        return key if is_free else self.task_id


def pending_writes(
    thread: Thread, checkpoint: Checkpoint, only: Sequence[str] | None = None
) -> Iterator[tuple[str, str, Any]]:
    """Yield (task id, channel, value), in the order in which LangGraph applies the writes."""
    tasks = [outcome for outcome in thread.outcomes_of(checkpoint).values() if task_id_of(outcome)]
    for outcome in sorted(tasks, key=lambda each: (each.parts["path"], each.parts["id"])):
        for write in _slots_of(outcome, thread).values():
            if only is None or write.channel in only:
                yield str(outcome.parts["id"]), write.channel, _thawed(write, thread)


def only_questions(outcome: Outcome, thread: Thread) -> Outcome:
    """Return a task's outcome without its answers and its result."""
    slots = _slots_of(outcome, thread)
    asked = {slot: write for slot, write in slots.items() if write.channel == channels.INTERRUPT}
    return _outcome(asked, str(outcome.parts["id"]), outcome.parts["path"], thread)


def task_id_of(outcome: Outcome) -> Stored:
    """Return the id that LangGraph gave the task, or None if the outcome is not a task's."""
    return outcome.parts.get("id")


def _key_in_agenda(path: str) -> TaskKey | None:
    kind, _, rest = path.partition(", ")
    if kind == _BY_EDGE:
        return rest
    position = rest.partition(", ")[0]
    return int(position) if kind == _BY_SEND and position.isdecimal() else None


def _frozen(channel: str, value: Any, values: ValueWriter) -> _Write:
    if channels.is_state(channel):
        overwrites = hasattr(types, "Overwrite") and type(value) in (types.Overwrite, Overwrite)
        stored = values.freeze_key(channel, value.value if overwrites else value)
        return _Write(channel, "writes", (channel, stored, overwrites))
    if value is None and (target := channels.edge_target(channel)):
        return _Write(channel, "routes", target)
    if channel == channels.SENDS and is_send(value):
        return _Write(channel, "routes", values.freeze_send(value))
    if channel == channels.ERROR and isinstance(value, BaseException | str):
        return _Write(channel, "error", value if type(value) is str else repr(value))
    if channel == channels.INTERRUPT and _are_interrupts(value):
        return _Write(channel, "questions", tuple(_question(each, values) for each in value))
    return _Write(channel, "parts", values.freeze(f"the write to {channel!r}", value))


def _thawed(write: _Write, thread: Thread) -> Any:
    _, field, content = write
    if field == "writes":
        _, stored, overwrites = content
        value = thaw(stored, thread.codec)
        return types.Overwrite(value) if overwrites else value
    if field == "routes":
        return thaw_send(content, thread) if isinstance(content, Sent) else None
    if field == "questions":
        return [_interrupt(question, thread) for question in content]
    return thaw(content, thread.codec)


def _are_interrupts(value: Any) -> bool:
    """Tell a list of questions. Those that an lgkit subgraph asked are of lgkit's class."""
    kinds = (types.Interrupt, Interrupt)
    return isinstance(value, list | tuple) and all(type(each) in kinds for each in value)


def _question(interrupt: Any, values: ValueWriter) -> Question:
    schema = values.freeze("a response_schema", getattr(interrupt, "response_schema", None))
    return Question(interrupt.id, values.freeze("the question", interrupt.value), schema)


def _interrupt(question: Question, thread: Thread) -> Any:
    schema = thaw(question.schema, thread.codec)
    options = {} if schema is None else {"response_schema": schema}
    return types.Interrupt(thaw(question.value, thread.codec), question.id, **options)


def _outcome(slots: dict[int, _Write], task_id: str, path: Stored, thread: Thread) -> Outcome:
    def kept_in(field: str) -> tuple[Any, ...]:
        return tuple(write.content for write in slots.values() if write.field == field)

    # Stored whole, since a node has the same slots in most steps and equal values are shared.
    layout = tuple([slot, write.channel, write.field] for slot, write in slots.items())
    parts = {"id": task_id, "path": path, "slots": thread.freezer.freeze(layout)}
    parts |= {str(slot): write.content for slot, write in slots.items() if write.field == "parts"}
    finished = any(slot >= 0 and w.channel != channels.FAILED_NODE for slot, w in slots.items())
    return Outcome(
        writes=kept_in("writes") if finished else None,
        routes=kept_in("routes") if finished else None,
        error=next(iter(kept_in("error")), None),
        questions=next(iter(kept_in("questions")), ()),
        parts=parts,
    )


def _slots_of(outcome: Outcome, thread: Thread) -> dict[int, _Write]:
    contents: dict[str, Iterator[Any]] = {
        "writes": iter(outcome.writes or ()),
        "routes": iter(outcome.routes or ()),
        "error": iter([outcome.error]),
        "questions": iter([outcome.questions]),
    }
    return {
        slot: _Write(
            channel, field, outcome.parts[str(slot)] if field == "parts" else next(contents[field])
        )
        for slot, channel, field in thaw(outcome.parts["slots"], thread.codec)
    }
