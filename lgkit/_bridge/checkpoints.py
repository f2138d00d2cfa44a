"""Keep one of LangGraph's checkpoints as one of lgkit's, and give it back.

| Of LangGraph's checkpoint | Is kept in |
|---|---|
| The id, the parent, the time, the step and the source | The fields for them |
| The state channels | `values` |
| The input that is waiting | `input` |
| The `Send`s that are due | `agenda`, which also names the nodes that are due |
| Scalar metadata; the checkpoints of enclosing graphs | `origin` |
| All else | The *ledger* |

The ledger is what only LangGraph can use. It is stored in the same transaction, as the `parts` of
an outcome that belongs to no task. It holds `versions`, `seen` and `rest`, and each remaining
control channel under its own name.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from langgraph.checkpoint.serde import types as serde_types

from lgkit._bridge import channels, transcripts
from lgkit._bridge.values import ValueWriter, is_send, thaw_send
from lgkit.checkpoint._records import (
    LANGGRAPH_MARK,
    LEDGER,
    NOTHING,
    Agenda,
    Checkpoint,
    Origin,
    Outcome,
    TaskKey,
)
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import Stored, thaw

_OWN_METADATA = ("source", "step", "parents")
_OWN_FIELDS = ("v", "id", "ts", "channel_values", "channel_versions", "versions_seen")
_SCALARS = (str, int, float, bool)
_DeltaSnapshot: Any = getattr(serde_types, "_DeltaSnapshot", None)


def freeze(
    thread: Thread,
    namespace: str,
    parent_id: str | None,
    given: Mapping[str, Any],
    metadata: Mapping[str, Any],
    new_versions: Mapping[str, Any],
) -> tuple[Checkpoint, Mapping[TaskKey, Outcome]]:
    """Return the record for LangGraph's checkpoint `given`, and the outcome with its ledger."""
    parent = thread.checkpoints.get(parent_id) if parent_id else None
    origin = _origin(namespace, given["v"], metadata, parent)
    # A subgraph's first state most resembles that of the graph that called it.
    like = parent or (origin.caller and thread.in_memory().checkpoints.get(origin.caller[0]))
    step = metadata.get("step", -1)
    writer = ValueWriter(thread, like.values if like else NOTHING, f"the state at step {step}")
    before = _ledger(thread, parent) if parent else NOTHING
    versions = given["channel_versions"]
    old_versions = dict(thaw(before["versions"], thread.codec)) if parent else {}

    values: dict[str, Stored] = {}
    ledger: dict[str, Stored] = {}
    forms: dict[str, Any] = {}
    input, agenda = None, Agenda(channels.due_nodes(given))
    for channel, value in given["channel_values"].items():
        if channel == channels.INPUT:
            input, forms[channel] = writer.freeze_state("the input", value), "input"
        elif channel == channels.SENDS and _are_sends(value):
            agenda = agenda._replace(sends=tuple(map(writer.freeze_send, value)))
            forms[channel] = "sends"
        elif not channels.is_state(channel):
            ledger[channel] = writer.freeze(f"the channel {channel!r}", value, before.get(channel))
        elif transcripts.is_pointer(value):
            forms[channel] = [value.transcript_id, value.head]
            messages = transcript(thread, namespace, *transcripts.start_of(value))
            values[channel] = writer.freeze_key(channel, messages + transcripts.added_by(value))
        else:
            if type(value) is _DeltaSnapshot:
                value, forms[channel] = value.value, "snapshot"
            is_new = channel in new_versions or versions.get(channel) != old_versions.get(channel)
            if parent and channel in parent.values and not is_new:
                values[channel] = parent.values[channel]
            else:
                values[channel] = writer.freeze_key(
                    channel, value, _written(thread, parent, channel)
                )

    created = datetime.fromisoformat(given["ts"]).timestamp()
    fields = {name: value for name, value in given.items() if name not in _OWN_FIELDS}
    if _iso_time(created) != given["ts"]:
        fields["ts"] = given["ts"]
    kept = {*_OWN_METADATA, *origin.metadata}
    rest = {
        "fields": fields,
        "forms": forms,
        "metadata": {key: value for key, value in metadata.items() if key not in kept},
        "unset": [key for key in _OWN_METADATA if key not in metadata],
    }
    # As lists, so that a step stores only the entries that it changed.
    for name, table in ("versions", versions), ("seen", given["versions_seen"]):
        ledger[name] = writer.freeze(name, [list(pair) for pair in table.items()], before.get(name))
    ledger["rest"] = writer.freeze("the metadata", {k: v for k, v in rest.items() if v})

    if parent and parent.agenda == agenda:
        agenda = parent.agenda
    source = metadata.get("source", "input")
    record = Checkpoint(
        given["id"], parent_id, step, source, created, origin, values, agenda, input
    )
    return record, {LEDGER: Outcome(parts=ledger)}


def checkpoint_of(thread: Thread, record: Checkpoint) -> dict[str, Any]:
    """Return the checkpoint as LangGraph gave it."""
    ledger, rest = _ledger(thread, record), _rest(thread, record)
    values = {key: state_value(thread, record, key, rest) for key in record.values}
    values |= {k: thaw(v, thread.codec) for k, v in ledger.items() if not channels.is_state(k)}
    if channels.INPUT in rest.get("forms", ()):
        values[channels.INPUT] = thaw(record.input, thread.codec)
    if channels.SENDS in rest.get("forms", ()):
        values[channels.SENDS] = [thaw_send(sent, thread) for sent in record.agenda.sends]
    return {
        "v": record.origin.metadata[LANGGRAPH_MARK],
        "id": record.id,
        "ts": _iso_time(record.created),
        "channel_values": values,
        "channel_versions": dict(thaw(ledger["versions"], thread.codec)),
        "versions_seen": dict(thaw(ledger["seen"], thread.codec)),
        **rest.get("fields", {}),
    }


def metadata_of(thread: Thread, record: Checkpoint) -> dict[str, Any]:
    """Return the checkpoint's metadata as LangGraph gave it."""
    rest, origin = _rest(thread, record), record.origin
    found = {"source": record.source, "step": record.step, "parents": dict(origin.parents)}
    found |= {**origin.metadata, **rest.get("metadata", {})}
    for key in (LANGGRAPH_MARK, *rest.get("unset", ())):
        del found[key]
    return found


def state_value(
    thread: Thread, record: Checkpoint, key: str, rest: Mapping[str, Any] | None = None
) -> Any:
    """Return the value of a state channel, in the wrapper that LangGraph had put it in."""
    form = (_rest(thread, record) if rest is None else rest).get("forms", {}).get(key)
    if isinstance(form, list):
        return transcripts.pointer(*form)
    value = thaw(record.values[key], thread.codec)
    return _DeltaSnapshot(value) if form == "snapshot" else value


def transcript(thread: Thread, namespace: str, transcript_id: str, length: int) -> list[Any]:
    """Return the first messages of a transcript, from the newest checkpoint that has them."""
    if not length:
        return []
    for record in thread.newest_first(namespace):
        for key, form in _rest(thread, record).get("forms", {}).items():
            if isinstance(form, list) and form[0] == transcript_id and form[1] >= length:
                return list(thaw(record.values[key], thread.codec)[:length])
    raise ValueError(
        f"Thread {thread.id!r} has no transcript {transcript_id!r} of {length} messages. "
        "If the thread was deleted during this run, start the run again."
    )


def ledger_for_copy(
    thread: Thread, old: Checkpoint, *, keeps_ids: bool
) -> Mapping[TaskKey, Outcome]:
    """Return the ledger for a copy of `old`. With `keeps_ids`, LangGraph is shown the old id."""
    rest = dict(_rest(thread, old))
    fields = dict(rest.get("fields", ()))
    shown = fields.pop("id", old.id)
    rest["fields"] = {**fields, "id": shown} if keeps_ids else fields
    return {LEDGER: Outcome(parts={**_ledger(thread, old), "rest": thread.freezer.freeze(rest)})}


def _written(thread: Thread, parent: Checkpoint | None, key: str) -> list[Stored]:
    """Return those writes of the last superstep to the key that have arrived."""
    outcomes = thread.outcomes_of(parent).values() if parent else ()
    return [stored for each in outcomes for name, stored, _ in each.writes or () if name == key]


def _ledger(thread: Thread, record: Checkpoint) -> Mapping[str, Stored]:
    return thread.outcomes_of(record)[LEDGER].parts


def _rest(thread: Thread, record: Checkpoint) -> Mapping[str, Any]:
    rest: Mapping[str, Any] = thaw(_ledger(thread, record)["rest"], thread.codec)
    return rest


def _origin(
    namespace: str, version: int, metadata: Mapping[str, Any], parent: Checkpoint | None
) -> Origin:
    scalars = {k: v for k, v in metadata.items() if type(v) in _SCALARS and k not in _OWN_METADATA}
    parents = dict(metadata.get("parents") or {})
    caller = None
    # A run from inside a subgraph also lists that one among the parents of all others.
    if enclosing := [each for each in parents if encloses(each, namespace)]:
        # The path of a call ends in a task id, which a remembering subgraph's namespace lacks.
        path = namespace if ":" in namespace else f"{namespace}:"
        caller = parents[max(enclosing, key=depth_of)], path
    if parent and metadata.get("source") in ("update", "fork") and parent.origin.parents == parents:
        caller = parent.origin.caller  # An edit belongs to the call that it edits.
    return shared_with(
        parent, Origin(namespace, {**scalars, LANGGRAPH_MARK: version}, parents, caller)
    )


def depth_of(namespace: str) -> int:
    """Return how many parts it has. Its length says nothing, since some parts have no id."""
    return namespace.count("|") + bool(namespace)


def encloses(namespace: str, path: str) -> bool:
    """Tell whether the graph in `namespace` is above `path`.

    Below a graph with `checkpointer=True`, a path lacks the ids of the tasks further up.
    """
    outer, inner = namespace.split("|")[: depth_of(namespace)], path.split("|")
    pairs = zip(outer, inner, strict=False)
    return len(outer) < len(inner) and all(b in (a, a.partition(":")[0]) for a, b in pairs)


def shared_with(parent: Checkpoint | None, origin: Origin) -> Origin:
    """Return the parent's origin if it is equal, since the log then leaves it out."""
    # Text tells 1 from True.
    return parent.origin if parent and repr(parent.origin) == repr(origin) else origin


def _are_sends(value: Any) -> bool:
    return type(value) is list and all(map(is_send, value))


def _iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()
