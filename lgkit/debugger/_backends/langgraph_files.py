"""Carry a LangGraph thread in one of lgkit's savers, so that it can go into a file and back.

Its checkpoints are stored as lgkit's own, which is all that browsing needs. What LangGraph needs
to run on from each is in a note beside it.
"""

from itertools import groupby
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver as LangGraphSaver
from langgraph.types import Interrupt, Send

from lgkit.checkpoint._values import thaw
from lgkit.debugger._backends.stored import LANGGRAPH_NOTE

_SEND, _INTERRUPT = "__lgkit_send__", "__lgkit_interrupt__"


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


def _live(value: Any) -> Any:
    if type(value) is dict and _SEND in value:
        return Send(*value[_SEND])
    if type(value) is dict and _INTERRUPT in value:
        asked, id, schema = value[_INTERRUPT]
        return Interrupt(asked, id, response_schema=schema)
    return [_live(item) for item in value] if type(value) is list else value
