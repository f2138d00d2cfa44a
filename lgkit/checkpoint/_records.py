"""What a thread's history is made of: names and stored values, never code."""

import itertools
import os
import time
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

from lgkit.checkpoint._values import Stored

NOTHING: Mapping[Any, Any] = MappingProxyType({})

TaskKey: TypeAlias = str | int
"""A node's name, or the position of a `Send`."""


class Sent(NamedTuple):
    """A stored `Send`."""

    node: str
    arg: Stored
    timeout: tuple[float | None, float | None, str] | None = None


Target: TypeAlias = str | Sent


class Agenda(NamedTuple):
    """What is due at a checkpoint, and what is waiting for later."""

    nodes: tuple[str, ...] = ()
    sends: tuple[Sent, ...] = ()
    joins: tuple[tuple[tuple[str, ...], str, tuple[str, ...]], ...] = ()
    """(sources, target, the sources that have arrived), until the target has run."""
    deferred: tuple[str, ...] = ()
    """Nodes with `defer=True` that were triggered and have not run."""
    ran: tuple[str, ...] = ()
    """The nodes that edges led to in the last superstep. An edit acts as them."""
    ran_sent: tuple[str, ...] = ()
    """Likewise, the nodes that ran by `Send`."""
    gotos: tuple[tuple[str, Target], ...] = ()
    """(node, target) for their `Command(goto=...)`, which an edit could not work out again."""

    def tasks(self) -> list[tuple[TaskKey, str]]:
        """Return the key and node of each task, in the order in which they are listed."""
        return [*((i, s.node) for i, s in enumerate(self.sends)), *((n, n) for n in self.nodes)]


class Question(NamedTuple):
    id: str
    value: Stored
    schema: Stored = None


class Outcome(NamedTuple):
    """What became of one task."""

    writes: tuple[tuple[str, Stored, bool], ...] | None = None
    """(key, value, whether it overwrites). None until the node has returned."""
    routes: tuple[Target, ...] | None = None
    """What its routers chose. None until they have, so a task is finished when this is set."""
    gotos: tuple[Target, ...] = ()
    error: str | None = None
    handled: bool = False
    """The node failed, and the writes are those of its error handler."""
    edited: bool = False
    """The node did not run, and the writes are those of `update_state(as_node=...)`."""
    questions: tuple[Question, ...] = ()
    answers: Mapping[str, Stored] = NOTHING
    """By the id of the question."""
    parts: Mapping[str, Stored] = NOTHING
    """Results of the parallel parts, such as tool calls, that finished before a pause."""
    children: Mapping[str, str] = NOTHING
    """For each subgraph call of an unfinished task, the checkpoint where it stopped."""


class Origin(NamedTuple):
    """Where a run took place. All of its checkpoints share one."""

    namespace: str = ""
    metadata: Mapping[str, str | int | float | bool] = NOTHING
    parents: Mapping[str, str] = NOTHING
    """The checkpoint id in each enclosing graph, by namespace."""
    caller: tuple[str, str] | None = None
    """For a subgraph: the id of the calling task's checkpoint, and the path of the call."""


class Checkpoint(NamedTuple):
    id: str
    parent_id: str | None
    step: int
    source: str
    """`input`, `loop`, `update` or `fork`."""
    created: float
    origin: Origin
    values: dict[str, Stored]
    """Never changed. A value that the step did not write is the same object as in the parent."""
    agenda: Agenda
    input: Stored = None
    """What `START` is about to write, when it is due."""
    task_seed: str | None = None
    """Set on a copy that carries on another checkpoint's tasks, so that they keep their ids."""

    @property
    def amends_parent(self) -> bool:
        """Whether a `Command` input made this copy, which takes over its parent's superstep."""
        return self.task_seed is not None and self.source == "update"


class Commit(NamedTuple):
    """One transaction: outcomes of the tasks at `settled`, the next checkpoint, or both."""

    settled: str | None = None
    outcomes: Mapping[TaskKey, Outcome] = NOTHING
    checkpoint: Checkpoint | None = None
    """With the source `loop`, it ends the superstep of `settled`, whose outcomes are then final."""


class Note(NamedTuple):
    """A named value that a tool keeps with the thread. The last one of a name counts."""

    name: str
    value: Stored


class _Ids:
    """Makes version 7 UUIDs: a millisecond, this process's random bits, and a counter."""

    def __init__(self) -> None:
        self.reseed()

    def reseed(self) -> None:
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
"""Ids from one process sort by time."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_ids.reseed)
