"""One thread's history, indexed for reading. It only ever grows."""

from collections.abc import Iterator, Mapping

from lgkit.checkpoint._codec import Codec
from lgkit.checkpoint._records import NOTHING, Checkpoint, Commit, Note, Outcome, TaskKey
from lgkit.checkpoint._values import Freezer, Stored
from lgkit.errors import ThreadConflictError


class Thread:
    def __init__(self, thread_id: str, codec: Codec) -> None:
        self.id = thread_id
        self.codec = codec
        self.freezer = Freezer(codec)
        self.checkpoints: dict[str, Checkpoint] = {}
        """Of every namespace, oldest first."""
        self.heads: dict[str, Checkpoint] = {}
        self.by_caller: dict[tuple[str, str], Checkpoint] = {}
        self.outcomes: dict[str, Mapping[TaskKey, Outcome]] = {}
        self.first_pauses: dict[str, Mapping[TaskKey, Outcome]] = {}
        """A checkpoint's outcomes as they were when it first asked a question."""
        self.finished: dict[str, None] = {}
        """Checkpoints whose superstep has ended, or has passed to an amended copy.

        A set would take up to four times the room.
        """
        self.notes: dict[str, Stored] = {}
        self.version = 0
        """Counts the entries of the root graph. A writer names the one that it built on."""

    def check(self, entry: Commit | Note, version: int | None) -> None:
        """Refuse an entry that would hide what another writer has stored."""
        stale = version is not None and version != self.version
        if stale or (isinstance(entry, Commit) and entry.settled in self.finished):
            raise self.conflict("another writer changed it")

    def conflict(self, cause: str) -> ThreadConflictError:
        return ThreadConflictError(
            f"Could not save to thread {self.id!r}: {cause} after this call had read it. "
            "What the other writer stored is intact. Read the thread again with get_state and "
            "repeat the call, or give each concurrent run its own thread_id."
        )

    def add(self, entry: Commit | Note) -> None:
        if isinstance(entry, Note):
            self.notes[entry.name] = entry.value
            return
        settled, outcomes, checkpoint = entry
        if settled is not None and settled in self.outcomes:
            outcomes = {**self.outcomes[settled], **outcomes}
        origin = (checkpoint or self.checkpoints[settled or ""]).origin
        ends = checkpoint is not None and checkpoint.source == "loop" and checkpoint.id != settled
        asks = not ends and any(outcome.questions for outcome in outcomes.values())
        amends = checkpoint is not None and not ends and checkpoint.amends_parent
        # No calls from here on: Python delivers Ctrl-C at one, and half an entry must not show.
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
        """Do now the I/O that it takes to read this checkpoint, or to run from it."""

    def find(self, namespace: str, checkpoint_id: str | None) -> Checkpoint | None:
        if checkpoint_id is None:
            return self.heads.get(namespace)
        found = self.checkpoints.get(checkpoint_id)
        return found if found and found.origin.namespace == namespace else None

    def newest_first(self, namespace: str | None) -> Iterator[Checkpoint]:
        for checkpoint in reversed(list(self.checkpoints.values())):
            if namespace is None or checkpoint.origin.namespace == namespace:
                yield checkpoint
