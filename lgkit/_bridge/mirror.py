"""Hold a thread of one of LangGraph's savers, the *host*, as lgkit's records.

`copy_in` reads such a thread. A `MirrorSaver` also writes back all that is added to it, so that the
host's own graph can go on from there. The host is used only through its public methods.

| Of lgkit's thread | Is in the host |
|---|---|
| LangGraph's records | Its checkpoints and pending writes. `host_names.py` has the exception |
| The records of an lgkit subgraph | As a guest (see `guest.py`) |
| Notes | In a namespace of their own, which no graph reads |
"""

from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from langgraph.checkpoint import memory as langgraph

from lgkit import _forks
from lgkit._bridge.channels import entrypoint_name
from lgkit._bridge.from_host import HostReader, Link
from lgkit._bridge.host import Host
from lgkit._bridge.to_host import HostWriter
from lgkit.checkpoint._records import Commit, Note
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.checkpoint.memory import InMemorySaver

_links: WeakKeyDictionary[Thread, tuple[Any, Link]] = WeakKeyDictionary()
"""For each thread that has been read, its host and what is known of it."""


def copy_in(host: Any, thread_id: str, saver: BaseCheckpointSaver, graph: Any = None) -> None:
    """Add to `saver` all that `host` has of a thread and `saver` lacks, in every namespace.

    `graph` is the thread's graph, if that is at hand.
    """
    if isinstance(saver, MirrorSaver) and saver.host is host:
        saver.refresh(thread_id)
        return
    thread = saver._open(str(thread_id))
    commit = partial(saver._commit, thread, version=None)
    HostReader(_link(host, thread, entrypoint_name(graph)), thread, commit).read()


class MirrorSaver(InMemorySaver):
    """Holds threads of `host` in memory, and stores each new entry in the host first."""

    def __init__(self, host: Any, graph: Any = None) -> None:
        super().__init__()
        self.host, self._entrypoint = host, entrypoint_name(graph)
        self._in_step = _forks.reentrant_lock()
        """Held while the host has an entry that memory lacks."""
        vars(self)["_blocking"] = not isinstance(host, langgraph.InMemorySaver)

    def refresh(self, thread_id: str) -> None:
        """Take in what others have added to the thread in the host, or that they deleted it."""
        with self._in_step:
            thread = self._open(str(thread_id))
            commit = partial(super()._commit, thread, version=None)
            exists = HostReader(_link(self.host, thread, self._entrypoint), thread, commit).read()
            if thread.checkpoints and not exists:
                super().delete_thread(thread.id)

    def delete_thread(self, thread_id: str) -> None:
        with self._in_step:
            Host(self.host).delete_thread(str(thread_id))
            super().delete_thread(thread_id)

    def _next_version(self, current: Any) -> Any:
        """A host stores values by version, and has its own way to keep two branches apart."""
        return self.host.get_next_version(current, None)

    def _commit(self, thread: Thread, entry: Commit | Note, version: int | None) -> None:
        with self._in_step:
            if self._opened.get(thread.id) is not thread:
                raise thread.conflict("it was deleted")
            thread.check(entry, version)
            HostWriter(_link(self.host, thread, self._entrypoint), thread).write(entry)
            super()._commit(thread, entry, version)


def _link(host: Any, thread: Thread, entrypoint: str | None) -> Link:
    known = _links.get(thread)
    if known is None or known[0] is not host:
        known = _links[thread] = host, Link(Host(host), thread, entrypoint)
    return known[1]
