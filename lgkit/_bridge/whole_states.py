"""Have a LangGraph graph under the debugger store its whole state at every checkpoint.

LangGraph stores only the channels that a step wrote, and of a `DeltaChannel` only the writes. The
debugger must show a checkpoint without the graph at hand, and must notice an edit in place. lgkit's
savers share all that is equal, so the whole state costs no more room.
"""

import copy
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

from langgraph._internal._typing import MISSING
from langgraph.errors import EmptyChannelError

from lgkit._bridge import channels
from lgkit._bridge.calls import SubgraphSaver
from lgkit.checkpoint._records import ENTRYPOINT_MARK
from lgkit.checkpoint._views import address_of

_NO_TASK = "00000000-0000-0000-0000-000000000000"


def with_snapshots(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return a graph's channels, with each `DeltaChannel` saving its value whenever it changes."""
    found = dict(given)
    for key, channel in given.items():
        if hasattr(channel, "snapshot_frequency"):
            found[key] = copy.copy(channel)
            found[key].snapshot_frequency = 1
    return found


def starting_values(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return what a graph's state holds before any write, such as a reducer's empty list."""
    values = {}
    for key, channel in given.items():
        if channels.is_state(key) and hasattr(channel, "from_checkpoint"):
            with suppress(EmptyChannelError):
                values[key] = channel.from_checkpoint(MISSING).get()
    return values


class WholeStates:
    """Stands between one call of a graph and its saver. `storing()` surrounds each write.

    Attributes:
        saver: What to give the graph. It is a copy of the given saver, and answers as that does.
    """

    def __init__(
        self, saver: SubgraphSaver, graph: Any, storing: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._plain, self._graph, self._storing = saver, graph, storing
        self._on_their_way: set[str] = set()
        self._last_put: str | None = None
        self._stored = threading.Condition()
        self.saver = copy.copy(saver)
        vars(self.saver).update(put=self._put, put_writes=self._put_writes, _plain=saver)

    @staticmethod
    def plain(saver: Any) -> Any:
        """Return the saver that a parent graph's was made from."""
        return vars(saver).get("_plain", saver)

    def _put(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        versions, graph = checkpoint["channel_versions"], self._graph
        unwritten = {k: v for k, v in starting_values(graph.channels).items() if k not in versions}
        checkpoint = {**checkpoint, "channel_values": unwritten | checkpoint["channel_values"]}
        if name := channels.entrypoint_name(graph):
            metadata = {**metadata, ENTRYPOINT_MARK: name}
        try:
            with self._storing():
                return self._plain.put(config, checkpoint, metadata, versions)
        finally:
            with self._stored:
                self._last_put = checkpoint["id"]
                self._stored.notify_all()

    def _put_writes(
        self, config: Any, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        try:
            if any(channel == channels.ERROR for channel, _ in writes):
                # With its node's writes kept, a task whose router failed would count as finished.
                writes = [write for write in writes if write[0] in channels.REPORTS]
            # A kept answer that named no question would also answer the next one.
            if task_id != _NO_TASK:
                with self._storing():
                    self._plain.put_writes(config, writes, task_id, task_path)
        finally:
            with self._stored:
                self._on_their_way.discard(task_id)
                self._stored.notify_all()

    def expect(self, task_id: str) -> None:
        """Note that a task has finished. LangGraph will store its writes in the background."""
        self._on_their_way.add(task_id)

    def wait_until_stored(self, config: Mapping[str, Any]) -> None:
        """Wait for a checkpoint that the graph has come to, and for the writes that led to it."""
        thread_id, namespace, checkpoint_id = address_of(config)
        is_new = self._plain.saver._open(thread_id).locate(namespace, checkpoint_id) is None
        with self._stored:
            self._stored.wait_for(lambda: not is_new or self._last_put == checkpoint_id)
            self._stored.wait_for(lambda: not self._on_their_way)
