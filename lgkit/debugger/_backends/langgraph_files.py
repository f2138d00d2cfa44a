"""Carry a LangGraph thread in one of lgkit's savers, so that it can go into a file and back.

Its checkpoints are stored as lgkit's own, which is all that browsing needs. What LangGraph needs
to run on from each is in a note beside it.
"""

from collections.abc import Iterator
from datetime import datetime
from itertools import groupby
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver as LangGraphSaver
from langgraph.types import Interrupt, Send

from lgkit.checkpoint import _records as records
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import thaw
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.debugger._backends.langgraph_reader import LangGraphReader, is_state
from lgkit.debugger._backends.stored import LANGGRAPH_NOTE, CheckpointInfo, Child, checkpoint_id_in
from lgkit.debugger._changes.paths import WHOLE

_SEND, _INTERRUPT = "__lgkit_send__", "__lgkit_interrupt__"
_OWN_METADATA = ("source", "step", "parents")


def exported(reader: LangGraphReader, notes: dict[str, Any]) -> InMemorySaver:
    saver, thread_id = InMemorySaver(), reader.thread_id
    thread = saver._open(thread_id)
    infos = {info.id: (info, child) for info, child in _infos(reader)}
    listed = reader.saver.list({"configurable": {"thread_id": thread_id}})
    for config in sorted((each.config for each in listed), key=lambda c: checkpoint_id_in(c) or ""):
        found = reader.saver.get_tuple(config)
        info, child = infos.get(found.checkpoint["id"], (None, None))
        checkpoint = _checkpoint(reader, thread, found, info, child)
        saver._commit(thread, records.Commit(checkpoint=checkpoint), None)
        for outcomes in _outcomes(thread, info, found.pending_writes) if info else ():
            saver._commit(thread, records.Commit(checkpoint.id, outcomes), None)
        channels = found.checkpoint["channel_values"]
        note = {
            "checkpoint": found.checkpoint
            | {"channel_values": {k: _plain(v) for k, v in channels.items() if not is_state(k)}},
            "keys": [key for key in channels if is_state(key)],
            "metadata": found.metadata,
            "writes": [[task, key, _plain(value)] for task, key, value in found.pending_writes],
        }
        saver._write_note(thread_id, f"{LANGGRAPH_NOTE}/{checkpoint.id}", note)
    own = {name: value for name, value in notes.items() if not name.startswith(LANGGRAPH_NOTE)}
    for name, value in {LANGGRAPH_NOTE: True, **own}.items():
        saver._write_note(thread_id, name, value)
    return saver


def _infos(reader: LangGraphReader) -> Iterator[tuple[CheckpointInfo, Child | None]]:
    for child in (None, *reader.recorded):
        yield from ((info, child) for info in reader.checkpoints(child))


def _checkpoint(
    reader: LangGraphReader,
    thread: Thread,
    found: Any,
    info: CheckpointInfo | None,
    child: Child | None,
) -> records.Checkpoint:
    namespace, metadata = found.config["configurable"]["checkpoint_ns"], found.metadata
    parent = thread.checkpoints.get(checkpoint_id_in(found.parent_config) or "")
    earlier = parent.values if parent else {}
    state = {k: v for k, v in found.checkpoint["channel_values"].items() if is_state(k)}
    shown = reader.values(namespace, found.checkpoint["id"])
    if isinstance(shown, dict) and WHOLE not in state:
        # A reducer's starting value is in the state before it is in any checkpoint.
        state = shown | state
    marks = {k: v for k, v in metadata.items() if k not in _OWN_METADATA and isinstance(v, str)}
    caller = child and (child.caller, namespace if ":" in namespace else f"{namespace}:")
    return records.Checkpoint(
        found.checkpoint["id"],
        parent.id if parent else None,
        metadata["step"],
        metadata["source"],
        datetime.fromisoformat(found.checkpoint["ts"]).timestamp(),
        records.Origin(namespace, marks, metadata.get("parents") or {}, caller),
        {key: thread.freezer.freeze(value, earlier.get(key)) for key, value in state.items()},
        # Unlike nodes, sends may repeat and keep their order.
        records.Agenda(sends=tuple(records.Sent(n, None) for n in (info.next if info else ()))),
    )


def _outcomes(
    thread: Thread, info: CheckpointInfo, writes: Any
) -> Iterator[dict[Any, records.Outcome]]:
    """Yield what had become of the tasks when they asked, and then in the end."""
    freeze, errors = thread.freezer.freeze, dict(info.errors)

    def asked(position: int, among: Any) -> tuple[records.Question, ...]:
        mine = (question.interrupt for question in among if question.position == position)
        return tuple(
            records.Question(q.id, freeze(q.value), freeze(q.response_schema)) for q in mine
        )

    if info.first_questions:
        positions = {question.position for question in info.first_questions}
        yield {n: records.Outcome(questions=asked(n, info.first_questions)) for n in positions}
    yield {
        position: records.Outcome(
            tuple((k, freeze(v), False) for id, k, v in writes if id == task.id and is_state(k)),
            () if task.id in info.finished else None,
            error=errors.get(task),
            questions=asked(position, info.questions),
        )
        for position, task in enumerate(info.tasks)
    }


def imported(saver: Any, thread_id: str) -> LangGraphSaver:
    target, thread = LangGraphSaver(), saver._open(thread_id)
    stored_versions: set[tuple[str, str, Any]] = set()
    for each in reversed(list(thread.newest_first(None))):
        note = saver._read_note(thread_id, f"{LANGGRAPH_NOTE}/{each.id}")
        checkpoint, namespace = note["checkpoint"], each.origin.namespace
        versions = checkpoint["channel_versions"]
        new = {k: v for k, v in versions.items() if (namespace, k, v) not in stored_versions}
        stored_versions.update((namespace, key, version) for key, version in new.items())
        values = {key: _live(value) for key, value in checkpoint["channel_values"].items()}
        values |= {key: thaw(each.values[key], thread.codec) for key in note["keys"] if key in new}
        parent = {
            "thread_id": thread_id,
            "checkpoint_ns": namespace,
            "checkpoint_id": each.parent_id,
        }
        checkpoint["channel_values"] = values
        config = target.put({"configurable": parent}, checkpoint, note["metadata"], new)
        for task_id, writes in groupby(sorted(note["writes"], key=_task_of), _task_of):
            target.put_writes(config, [(key, _live(value)) for _, key, value in writes], task_id)
    return target


def _task_of(write: list[Any]) -> str:
    return str(write[0])


def _plain(value: Any) -> Any:
    if isinstance(value, Send):
        return {_SEND: [value.node, value.arg]}
    if isinstance(value, Interrupt):
        return {_INTERRUPT: [value.value, value.id, value.response_schema]}
    return [_plain(item) for item in value] if type(value) in (list, tuple) else value


def _live(value: Any) -> Any:
    if type(value) is dict and _SEND in value:
        return Send(*value[_SEND])
    if type(value) is dict and _INTERRUPT in value:
        asked, id, schema = value[_INTERRUPT]
        return Interrupt(asked, id, response_schema=schema)
    return [_live(item) for item in value] if type(value) is list else value
