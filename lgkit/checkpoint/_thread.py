"""One thread's history in memory, indexed for reading. `_records` defines the words used here.

A `Thread` is built by adding entries in the order in which they were stored, and it never loses a
checkpoint. It does no I/O and takes no lock. A saver holds its own lock while it calls `check`,
stores the entry and calls `add`; readers go without one.

Two writers are kept apart by the thread's *version*, which counts the commits of the root graph. A
writer says which version it has read, and `check` refuses its commit if the thread has moved on.
"""

from collections.abc import Iterator, Mapping

from lgkit.checkpoint._codec import Codec
from lgkit.checkpoint._records import NOTHING, Checkpoint, Commit, Note, Outcome, TaskKey
from lgkit.checkpoint._values import Freezer, Stored
from lgkit.errors import StorageError, ThreadConflictError


class Thread:
    """The checkpoints, outcomes and notes of one thread, with the codec that decodes them."""

    def __init__(self, thread_id: str, codec: Codec) -> None:
        self.id = thread_id
        self.codec = codec
        self.freezer = Freezer(codec)
        self.checkpoints: dict[str, Checkpoint] = {}
        """The checkpoints of every namespace by id, oldest first."""
        self.heads: dict[str, Checkpoint] = {}
        """The newest checkpoint of each namespace."""
        self.by_caller: dict[tuple[str, str], Checkpoint] = {}
        """The newest checkpoint of each subgraph call, by its `Origin.caller`."""
        self.outcomes: dict[str, Mapping[TaskKey, Outcome]] = {}
        """The latest outcome of each task, by the id of the checkpoint that it started from."""
        self.first_pauses: dict[str, Mapping[TaskKey, Outcome]] = {}
        """A checkpoint's outcomes as they were when one of its tasks first asked a question."""
        self.finished: dict[str, None] = {}
        """The ids of checkpoints whose superstep has ended, or was taken over by a copy.

        They accept no more outcomes. This is a dict because a set takes up to four times the room.
        """
        self.notes: dict[str, Stored] = {}
        self.version = 0
        """How many commits the root graph has made."""

    def check(self, entry: Commit | Note, version: int | None) -> None:
        """Raise `ThreadConflictError` if the entry would hide what another writer has stored.

        `version` is the version that the writer last saw, or None to accept any.
        """
        stale = version is not None and version != self.version
        if stale or (isinstance(entry, Commit) and entry.settled in self.finished):
            raise self.conflict("another writer changed it")
        if isinstance(entry, Commit) and (checkpoint := entry.checkpoint):
            head = self.in_memory().heads.get(checkpoint.origin.namespace)
            if head and head.origin is not checkpoint.origin:
                self.require_runtime(head, checkpoint.runtime)

    def runtime_of(self, namespace: str) -> str | None:
        """Return `"lgkit"` or `"LangGraph"`, or None if neither has written the namespace."""
        head = self.heads.get(namespace)
        return head.runtime if head else None

    def require_runtime(self, checkpoint: Checkpoint | None, runtime: str) -> None:
        """Raise `StorageError` if a graph of another runtime made the checkpoint."""
        if checkpoint and checkpoint.runtime != runtime:
            raise wrong_runtime(self.id, checkpoint, runtime)

    def conflict(self, cause: str) -> ThreadConflictError:
        return ThreadConflictError(
            f"Could not save to thread {self.id!r}: {cause} after this call had read it. "
            "What the other writer stored is intact. Read the thread again with get_state and "
            "repeat the call, or give each concurrent run its own thread_id."
        )

    def add(self, entry: Commit | Note) -> None:
        """Index an entry that has been checked and stored."""
        if isinstance(entry, Note):
            self.notes[entry.name] = entry.value
            return
        settled, outcomes, checkpoint = entry
        if settled is not None and settled in self.outcomes:
            outcomes = {**self.outcomes[settled], **outcomes}
        origin = (checkpoint or self.checkpoints[settled or ""]).origin
        ends = checkpoint is not None and checkpoint.source == "loop" and checkpoint.id != settled
        asks = not ends and any(outcome.questions for outcome in entry.outcomes.values())
        amends = checkpoint is not None and not ends and checkpoint.amends_parent
        # Python can raise KeyboardInterrupt at any function call. The lines below make none, so
        # Ctrl-C cannot leave the commit half indexed.
        if checkpoint is not None:
            self.checkpoints[checkpoint.id] = checkpoint
        if settled is not None:
            self.outcomes[settled] = outcomes
            if ends:
                self.finished[settled] = None
            elif asks and settled not in self.first_pauses:
                self.first_pauses[settled] = outcomes
        if checkpoint is not None:
            self.heads[origin.namespace] = checkpoint
            if amends:
                self.finished[checkpoint.parent_id or ""] = None
            if origin.caller is not None:
                self.by_caller[origin.caller] = checkpoint
        if not origin.namespace:
            self.version += 1

    def outcomes_of(self, checkpoint: Checkpoint) -> Mapping[TaskKey, Outcome]:
        return self.outcomes.get(checkpoint.id, NOTHING)

    def fetch(self, namespace: str, checkpoint_id: str | None) -> None:
        """Load what it takes to read this checkpoint or run from it, so that neither blocks later.

        A thread in memory has nothing to load.
        """

    def in_memory(self) -> "Thread":
        """Return the newest part of the history, which can be searched without any I/O."""
        return self

    def find(self, namespace: str, checkpoint_id: str | None) -> Checkpoint | None:
        """Locate a checkpoint for an lgkit graph, which cannot use one of LangGraph's."""
        found = self.locate(namespace, checkpoint_id)
        self.require_runtime(found, "lgkit")
        return found

    def locate(self, namespace: str, checkpoint_id: str | None) -> Checkpoint | None:
        """Return that checkpoint of the namespace, or its newest one if the id is None."""
        if checkpoint_id is None:
            return self.heads.get(namespace)
        found = self.checkpoints.get(checkpoint_id)
        return found if found and found.origin.namespace == namespace else None

    def newest_first(self, namespace: str | None) -> Iterator[Checkpoint]:
        """Yield the checkpoints of one namespace, or of all if it is None."""
        for checkpoint in reversed(list(self.checkpoints.values())):
            if namespace is None or checkpoint.origin.namespace == namespace:
                yield checkpoint


def wrong_runtime(thread_id: str, written: Checkpoint, reader: str) -> StorageError:
    """Return the error for a graph of the runtime `reader` that meets the other's checkpoint."""
    what, writer = f"Thread {thread_id!r}", written.runtime
    if namespace := written.origin.namespace:
        what = f"The subgraph {namespace!r} of thread {thread_id!r}"
    return StorageError(
        f"{what} was written by a graph of {writer}, so a graph of {reader} cannot read or "
        f"continue it. Nothing of it was changed. Use it with a graph built with {writer}, or "
        "give this graph a new thread_id. Agents from create_agent are graphs of LangGraph."
    )
