"""The records that a thread's history is made of.

Records are immutable. They hold names and frozen values (see `_values`), never code, so a history
can be read without the graph that made it. Their fields are stored by position, so the order of the
fields is part of the format in docs/storage-format.md.

The words that this package uses:

- A *thread* is the history kept under one `thread_id`.
- A *task* is one call of one node. A *superstep* runs all the tasks that are due, and then applies
  their writes to the state together.
- A *checkpoint* is the state between two supersteps. Each names its parent, so a thread is a tree.
- A checkpoint's *agenda* lists the tasks that are due next.
- A task's *outcome* is what it wrote, where it led, or why it stopped. It is filed under the
  checkpoint that the task started from.
- A *commit* stores outcomes, a new checkpoint or both, all at once or not at all.
- A *note* is a named value that a tool, such as the debugger, keeps with the thread.
- An *entry* is a commit or a note. A thread is a sequence of entries.
- A *namespace* says which graph a checkpoint belongs to. It is empty for the *root* graph, which is
  the one that the user called, and otherwise names a subgraph.
- A namespace's *runtime* is the library whose graph writes it: lgkit, or LangGraph through
  `lgkit._bridge`. One thread may have namespaces of both.
"""

import itertools
import os
import time
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

from lgkit.checkpoint._values import Stored

NOTHING: Mapping[Any, Any] = MappingProxyType({})
"""An empty mapping that cannot be changed, and so can be shared as a default."""

LANGGRAPH_MARK = "langgraph_checkpoint"
"""The key of `Origin.metadata` that marks LangGraph's checkpoints, and holds their layout version.

lgkit's own runs keep no key that starts with `langgraph_`.
"""

LATEST = "latest"
"""An outcome keeps an old error or question. This part names the field that still holds."""

LEDGER = "__langgraph__"
"""The key of the outcome in which such a checkpoint keeps what only LangGraph can use."""
ENTRYPOINT_MARK = "lgkit_entrypoint"
"""In the metadata of a checkpoint of a LangGraph entrypoint that the debugger had: its name."""

TaskKey: TypeAlias = str | int
"""Names a task within its superstep: by its node, or by the index of its `Send` in the agenda."""


class Sent(NamedTuple):
    """A `Send`, with its argument frozen."""

    node: str
    arg: Stored
    timeout: tuple[float | None, float | None, str] | None = None


Target: TypeAlias = str | Sent
"""Where a router or a `Command` leads: to the node of that name, or to a `Send`."""


class Agenda(NamedTuple):
    """What is due at a checkpoint, and what is waiting for later."""

    nodes: tuple[str, ...] = ()
    """The nodes that are due, each to be called with the state."""
    sends: tuple[Sent, ...] = ()
    """The `Send`s that are due, each to be called with its own argument."""
    joins: tuple[tuple[tuple[str, ...], str, tuple[str, ...]], ...] = ()
    """Edges that wait for several nodes, as (sources, target, the sources that have arrived).

    One is listed until its target has run.
    """
    deferred: tuple[str, ...] = ()
    """Nodes with `defer=True` that were triggered and have not run."""
    ran: tuple[str, ...] = ()
    """The nodes that ran in the last superstep, other than by `Send`.

    `update_state` without `as_node` acts as if its update came from these.
    """
    ran_sent: tuple[str, ...] = ()
    """The nodes that ran by `Send` in the last superstep, kept for the same purpose."""
    gotos: tuple[tuple[str, Target], ...] = ()
    """(node, target) for each `Command(goto=...)` of the nodes that ran last.

    After an edit, edges and routers are followed again. A goto came from the node itself, which
    does not run again, so it has to be remembered.
    """

    def tasks(self) -> list[tuple[TaskKey, str]]:
        """Return the key and node of each task, in the order in which they are listed."""
        return [*((i, s.node) for i, s in enumerate(self.sends)), *((n, n) for n in self.nodes)]


class Question(NamedTuple):
    """A call of `interrupt()` that waits for an answer, with its `response_schema`, if any."""

    id: str
    value: Stored
    schema: Stored = None


class Outcome(NamedTuple):
    """What became of one task: it finished, failed, or paused to ask a question."""

    writes: tuple[tuple[str, Stored, bool], ...] | None = None
    """(key, value, whether it bypasses the key's reducer). None until the node has returned."""
    routes: tuple[Target, ...] | None = None
    """Where the node's routers led. None until they have run, which finishes the task."""
    gotos: tuple[Target, ...] = ()
    """The targets of the `Command(goto=...)` that the node returned."""
    error: str | None = None
    """The exception that the task raised, as text."""
    handled: bool = False
    """The node failed, and the writes are those of its error handler."""
    edited: bool = False
    """The node did not run, and the writes are those of `update_state(as_node=...)`."""
    questions: tuple[Question, ...] = ()
    """The questions that the task is waiting on."""
    answers: Mapping[str, Stored] = NOTHING
    """The answers that it has been given so far, by the id of the question."""
    parts: Mapping[str, Stored] = NOTHING
    """Results of the parallel parts, such as tool calls, that finished before a pause."""
    children: Mapping[str, str] = NOTHING
    """For each subgraph call of an unfinished task, the checkpoint where it stopped."""

    def latest(self) -> "Outcome":
        """Return it without an error or questions that a later turn of the task has outdated."""
        match self.parts.get(LATEST):
            case "error":
                return self._replace(questions=())
            case "pause":
                return self._replace(error=None, questions=())
            case "questions":
                return self._replace(error=None)
        return self


class Origin(NamedTuple):
    """Which graph a run belongs to, and what called it. A run's checkpoints share one origin."""

    namespace: str = ""
    metadata: Mapping[str, str | int | float | bool] = NOTHING
    """The plain values from the run's config that show in each checkpoint's metadata."""
    parents: Mapping[str, str] = NOTHING
    """The checkpoint id in each enclosing graph, by namespace."""
    caller: tuple[str, str] | None = None
    """For a subgraph: the id of the calling task's checkpoint, and the path of the call."""


class Checkpoint(NamedTuple):
    """The state between two supersteps, and the tasks that are due next."""

    id: str
    parent_id: str | None
    step: int
    """Counts supersteps. A thread's first checkpoint, which holds only the input, has -1."""
    source: str
    """What made it: `input`, `loop` (a superstep), `update` (an edit) or `fork` (a copy)."""
    created: float
    """In seconds since 1970."""
    origin: Origin
    values: dict[str, Stored]
    """The state, by key. Nobody may change this dict.

    A value that the superstep did not write is the same object as in the parent.
    """
    agenda: Agenda
    input: Stored = None
    """The run's input, if `START` is due. `START` is the task that writes it to the state."""
    task_seed: str | None = None
    """The id that task ids are derived from, if that is not this checkpoint's own.

    It is set on a copy that continues another checkpoint's tasks, so that they keep their ids.
    """

    @property
    def runtime(self) -> str:
        """Which library's graph made it: `"lgkit"` or `"LangGraph"`."""
        return "LangGraph" if LANGGRAPH_MARK in self.origin.metadata else "lgkit"

    @property
    def amends_parent(self) -> bool:
        """Whether a `Command` input made this copy, which takes over its parent's superstep."""
        return self.task_seed is not None and self.source == "update"


class Commit(NamedTuple):
    """One transaction: the outcomes of some tasks, a new checkpoint, or both.

    A finished superstep commits both. A paused or failed one commits only outcomes, and a new input
    or an edit may commit only a checkpoint.
    """

    settled: str | None = None
    """The id of the checkpoint that the tasks in `outcomes` started from."""
    outcomes: Mapping[TaskKey, Outcome] = NOTHING
    checkpoint: Checkpoint | None = None
    """If its source is `loop`, it ends the superstep of `settled`, whose outcomes are then final.
    """


class Note(NamedTuple):
    """A named value that a tool keeps with the thread. The last one of a name counts."""

    name: str
    value: Stored


class _Ids:
    """Makes version 7 UUIDs: a millisecond, this process's random bits, and a counter."""

    def __init__(self) -> None:
        self.reseed()

    def reseed(self) -> None:
        """Draw new random bits, so that a forked process does not repeat its parent's ids."""
        self._noise = os.urandom(3).hex()
        self._counter = itertools.count(int.from_bytes(os.urandom(6)) >> 2 | 1 << 47)
        self._stamp = 0, ""

    def next(self) -> str:
        now = time.time_ns() // 1_000_000
        millisecond, prefix = self._stamp
        if now > millisecond:
            digits = f"{now:012x}"
            prefix = f"{digits[:8]}-{digits[8:]}-7{self._noise[:3]}-8{self._noise[3:]}-"
            self._stamp = now, prefix
        return prefix + hex(next(self._counter))[2:]


_ids = _Ids()
new_id = _ids.next
"""Return a new checkpoint id. The ids that one process makes sort by time."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_ids.reseed)
