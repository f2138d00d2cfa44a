"""Read the records that a LangGraph graph left in one of lgkit's savers as if lgkit had made them.

It imports nothing of LangGraph, so a saved run can be browsed where that is not installed.
`lgkit._bridge.checkpoints` and `lgkit._bridge.writes` say how such records are laid out.

A *delta key* is one whose channel stores its writes, and its value only now and then. In a history
that the debugger made, every change is stored with the value. In any other, the value is rebuilt.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from lgkit._engine.history.load import live_writes
from lgkit._engine.messages import REMOVE_ALL_MESSAGES
from lgkit._engine.superstep import write_order
from lgkit.checkpoint._records import ENTRYPOINT_MARK, LEDGER, Checkpoint, Outcome, TaskKey
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import Stored, thaw
from lgkit.constants import END, START
from lgkit.debugger._changes.paths import ABSENT, WHOLE
from lgkit.debugger._shape import Shape
from lgkit.types import Overwrite

_HANDLER = ", node_error_handler"
_RECENT_STATES = 8
_MESSAGE_FORMS = (str, dict, list, tuple)


def _ledger(thread: Thread, checkpoint: Checkpoint) -> Mapping[str, Stored]:
    return thread.outcomes_of(checkpoint)[LEDGER].parts


def _rest(thread: Thread, checkpoint: Checkpoint) -> Mapping[str, Any]:
    rest: Mapping[str, Any] = thaw(_ledger(thread, checkpoint)["rest"], thread.codec)
    return rest


def task_seed(thread: Thread, checkpoint: Checkpoint) -> str:
    """Return the id under which LangGraph knows the checkpoint. A copy may keep its original's."""
    return str(_rest(thread, checkpoint).get("fields", {}).get("id", checkpoint.id))


def due_tasks(thread: Thread, checkpoint: Checkpoint) -> list[tuple[TaskKey, str]]:
    """In an entrypoint, the input is no task of its own, and starts the function."""
    due = checkpoint.agenda.tasks()
    if due != [(START, START)]:
        return due
    outcomes = thread.outcomes_of(checkpoint).items()
    ran = (key for key, each in outcomes if _is_node(key, each))
    if name := checkpoint.origin.metadata.get(ENTRYPOINT_MARK) or next(ran, None):
        return [(str(name), str(name))]
    # LangGraph's own savers have the function's name only once it has returned.
    stopped = [key for key, each in outcomes if each.questions or each.error]
    return [(stopped[-1], "entrypoint")] if stopped else due


def _is_node(key: TaskKey, outcome: Outcome) -> bool:
    return outcome.parts.get("path") == f"~__pregel_pull, {key}"


def outcomes_of(stored: Mapping[TaskKey, Outcome]) -> dict[TaskKey, Outcome]:
    """Return each task's outcome, or that of its error handler."""
    outcomes = dict(stored)
    for outcome in list(outcomes.values()):
        kind, _, failed = str(outcome.parts.get("path")).partition(_HANDLER)[0].partition(", ")
        if _HANDLER in str(outcome.parts.get("path")):
            key = failed if kind.endswith("pull") else int(failed.partition(", ")[0])
            outcomes[key] = outcome._replace(handled=True)
    return outcomes


def answers_of(thread: Thread, outcome: Outcome) -> list[Any]:
    """Return the answers that a task has used. One that no task has taken is under the id 0."""
    is_a_task = str(outcome.parts.get("id", "")).strip("0-")
    for slot, channel, _ in thaw(outcome.parts["slots"], thread.codec) if is_a_task else ():
        if channel == "__resume__":
            used = thaw(outcome.parts[str(slot)], thread.codec)
            return used if isinstance(used, list) else [used]
    return []


class _Delta(NamedTuple):
    """A delta key at one checkpoint: its last stored value, or else the step that changed it."""

    value: Stored = None
    before: "_Delta | None" = None
    writes: tuple[Any, ...] = ()


class States:
    """Gives the whole state at each checkpoint, frozen."""

    def __init__(self, shape_at: Callable[[str], Shape | None]) -> None:
        """`shape_at` returns the graph that runs in a namespace, if it is at hand."""
        self._shape_at = shape_at
        self._deltas: dict[str, Mapping[str, _Delta]] = {}
        self._rebuilt: dict[int, tuple[_Delta, Stored]] = {}

    def at(self, thread: Thread, checkpoint: Checkpoint) -> Mapping[str, Stored]:
        ledger = _ledger(thread, checkpoint)
        if END in ledger:  # An entrypoint's result.
            return {WHOLE: ledger[END]}
        graph, values = self._shape_at(checkpoint.origin.namespace), dict(checkpoint.values)
        for key, delta in self._deltas_at(thread, checkpoint).items():
            if graph and key in graph.untracked:
                continue  # An older LangGraph stores the writes to such a key.
            values[key] = self._value(thread, key, delta, graph) if delta.writes else delta.value
        for key in graph.readers.keys() & checkpoint.values.keys() if graph else ():
            assert graph
            if (value := graph.readers[key](thaw(values.pop(key), thread.codec))) is not ABSENT:
                values[key] = thread.freezer.freeze(value)
        for key, value in graph.starting_values().items() if graph else ():
            if key not in values:
                values[key] = thread.freezer.freeze(value)
        return values

    def _deltas_at(self, thread: Thread, checkpoint: Checkpoint) -> Mapping[str, _Delta]:
        line: list[Checkpoint] = []
        earlier: Checkpoint | None = checkpoint
        while earlier is not None and earlier.id not in self._deltas:
            line.append(earlier)
            earlier = thread.checkpoints.get(earlier.parent_id or "")
        for later in reversed(line):
            self._deltas[later.id] = self._after(thread, earlier, later)
            earlier = later
        return self._deltas[checkpoint.id]

    def _after(
        self, thread: Thread, parent: Checkpoint | None, checkpoint: Checkpoint
    ) -> Mapping[str, _Delta]:
        rest, deltas = _rest(thread, checkpoint), dict(self._deltas[parent.id] if parent else ())
        counted = rest.get("metadata", {}).get("counters_since_delta_snapshot") or ()
        for key, writes in _writes_by_key(thread, parent).items() if parent else ():
            # A key of any other kind has a value just after a step that wrote it.
            if key in deltas or key in counted or checkpoint.source == "loop":
                start = _Delta(parent.values[key]) if parent and key in parent.values else None
                deltas[key] = _Delta(None, deltas.get(key, start), writes)
        snapshots = {key for key, form in rest.get("forms", {}).items() if form == "snapshot"}
        kept = {key: delta for key, delta in deltas.items() if key not in checkpoint.values}
        return kept | {key: _Delta(checkpoint.values[key]) for key in snapshots}

    def _value(self, thread: Thread, key: str, delta: _Delta, graph: Shape | None) -> Stored:
        """Apply the writes since the nearest value that is stored, or was rebuilt just now."""
        steps: list[_Delta] = []
        earlier: _Delta | None = delta
        recent = self._rebuilt
        while earlier is not None and earlier.writes and id(earlier) not in recent:
            steps.append(earlier)
            earlier = earlier.before
        start = earlier and (recent[id(earlier)][1] if earlier.writes else earlier.value)
        if not steps:
            return start
        reduce = graph.reducer_of(key) if graph and key in graph.starting_values() else None
        value = thaw(start, thread.codec)
        if value is None and graph and reduce:
            value = graph.starting_values()[key]
        for step in reversed(steps):
            for _, write in live_writes(step.writes, thread):
                if isinstance(write, Overwrite):
                    value = write.value
                else:
                    value = reduce(value, write) if reduce else _guessed(key, value, write)
        stored = thread.freezer.freeze(value, start)
        self._rebuilt = dict([*recent.items(), (id(delta), (delta, stored))][-_RECENT_STATES:])
        return stored


def _writes_by_key(thread: Thread, checkpoint: Checkpoint) -> dict[str, tuple[Any, ...]]:
    tasks: Sequence[Any] = sorted(
        (pair for pair in thread.outcomes_of(checkpoint).items() if pair[1].writes),
        key=lambda pair: write_order(pair[0]),
    )
    found: dict[str, tuple[Any, ...]] = {}
    for _, outcome in tasks:
        for write in outcome.writes:
            found[write[0]] = (*found.get(write[0], ()), write)
    return found


def _guessed(key: str, value: Any, write: Any) -> Any:
    """Apply a write without the key's reducer. Those of a deep agent's keys are known."""
    if key == "messages":
        return _with_messages(value or [], write if isinstance(write, list) else [write])
    if key != "files":
        warnings.warn(
            f"The key {key!r} is a DeltaChannel, whose value only its reducer can tell. What is "
            "shown is its writes put together. For the true value, give lgkit.load the graph.",
            stacklevel=1,
        )
    if isinstance(write, dict) and isinstance(value, dict | None):
        return {name: item for name, item in ((value or {}) | write).items() if item is not None}
    return [*(value or ()), *(write if isinstance(write, list) else [write])]


def _with_messages(messages: list[Any], written: list[Any]) -> list[Any]:
    """Unlike `add_messages`, this makes up no id, and may remove a message that is not there."""
    from langchain_core.messages import convert_to_messages

    merged = list(messages)
    for item in written:
        message = convert_to_messages([item])[0] if type(item) in _MESSAGE_FORMS else item
        id = getattr(message, "id", None)
        same = (n for n, each in enumerate(merged) if getattr(each, "id", None) == id)
        at = next(same, len(merged)) if id else len(merged)
        place = slice(None) if id == REMOVE_ALL_MESSAGES else slice(at, at + 1)
        merged[place] = [] if getattr(message, "type", None) == "remove" else [message]
    return merged
