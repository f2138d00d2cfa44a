"""Read a LangGraph thread in the form in which lgkit's first release saved it.

There its checkpoints are records of lgkit's own kind, which is all that browsing needs. What
LangGraph needs to run on from each is in a note: `langgraph/<checkpoint id>`. The note `langgraph`
marks such a thread.
"""

from collections.abc import Collection, Iterator
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde import types as serde_types
from langgraph.types import Interrupt, Send

from lgkit._bridge.host import address
from lgkit._bridge.mirror import copy_in
from lgkit.checkpoint._archive import LoadedSaver
from lgkit.checkpoint._records import Checkpoint, Note
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import thaw
from lgkit.errors import StorageError

_NOTE = "langgraph"
_SEND, _INTERRUPT = "__lgkit_send__", "__lgkit_interrupt__"


def migrated(old: Thread) -> LoadedSaver:
    """Return a new saver with the thread as `LangGraphSaver` would have stored it."""
    saver = LoadedSaver(old.codec)
    copy_in(_AsHost(old), old.id, saver)
    for name, value in old.notes.items():
        if name.partition("/")[0] != _NOTE:
            saver._commit(saver._open(old.id), Note(name, value), None)
    return saver


class _AsHost:
    """Lists the thread as the LangGraph saver did from which it was saved."""

    def __init__(self, thread: Thread) -> None:
        self._thread = thread

    def list(self, config: Any) -> Iterator[CheckpointTuple]:
        thread = self._thread
        for record in thread.newest_first(None):
            note = thaw(thread.notes[f"{_NOTE}/{record.id}"], thread.codec)
            checkpoint, namespace = note["checkpoint"], record.origin.namespace
            values = {key: thaw(record.values[key], thread.codec) for key in note["keys"]}
            if not namespace:
                values = _as_shown(thread, record, checkpoint["channel_versions"]) | values
            values |= {key: _live(value) for key, value in checkpoint["channel_values"].items()}
            yield CheckpointTuple(
                address(thread.id, namespace, record.id),
                checkpoint | {"channel_values": values},
                note["metadata"],
                address(thread.id, namespace, record.parent_id) if record.parent_id else None,
                [(task_id, key, _live(value)) for task_id, key, value in note["writes"]],
            )

    def get_transcript(self, **_: Any) -> Any:
        raise StorageError(
            f"Thread {self._thread.id!r} was saved by lgkit 0.1, which left out the "
            "messages of a TranscriptChannel, so it cannot be continued. Load it without the graph "
            "to browse its steps and its other keys."
        )


def _as_shown(thread: Thread, record: Checkpoint, written: Collection[str]) -> dict[str, Any]:
    """Return the state with what only the graph could tell: starting values and `DeltaChannel`s.

    That is true only of the root graph. A subgraph may have been read with its parent's reducers.
    """
    snapshot = getattr(serde_types, "_DeltaSnapshot", lambda value: value)
    values = {key: thaw(value, thread.codec) for key, value in record.values.items()}
    return {key: snapshot(value) if key in written else value for key, value in values.items()}


def _live(value: Any) -> Any:
    if type(value) is dict and _SEND in value:
        return Send(*value[_SEND])
    if type(value) is dict and _INTERRUPT in value:
        asked, id, schema = value[_INTERRUPT]
        return Interrupt(asked, id, **({} if schema is None else {"response_schema": schema}))
    return [_live(item) for item in value] if type(value) is list else value
