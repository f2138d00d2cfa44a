"""What the debugger reads from a saver, and how a stored thread becomes a tree."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from lgkit.constants import START
from lgkit.debugger._capture.log import Log
from lgkit.debugger._tree import Attempt, Branch, Question, TaskRef, Tree, TreeNode

# What the debugger adds to the metadata of the checkpoints that it causes.
BRANCH = "lgkit_branch"
BRANCH_KEY = "lgkit_branch_key"
COPY_OF = "lgkit_copy_of"
"""Marks a checkpoint that takes no number, and names the one that it stands for."""
AS_NODE = "lgkit_as_node"


def marks_of(branch: Branch) -> dict[str, str]:
    return {BRANCH: branch.name, BRANCH_KEY: branch.key}


class CheckpointInfo(NamedTuple):
    """A stored checkpoint without its values, and what became of the tasks due there."""

    id: str
    parent_id: str | None
    metadata: Mapping[str, Any]
    tasks: tuple[TaskRef, ...]
    finished: frozenset[str] = frozenset()
    errors: tuple[tuple[TaskRef, str], ...] = ()
    questions: tuple[Question, ...] = ()
    first_questions: tuple[Question, ...] = ()

    @property
    def next(self) -> tuple[str, ...]:
        return tuple(task.node for task in self.tasks)

    @property
    def begun(self) -> bool:
        return bool(self.finished or self.errors or self.questions)


class Child(NamedTuple):
    """One call of a subgraph."""

    node: str
    namespace: str
    caller: str
    """The id of the parent's checkpoint from which the call was made."""


class ThreadReader(ABC):
    """Reads one thread. A namespace is `""` for the root graph."""

    saver: Any
    thread_id: str

    def config(self, namespace: str, checkpoint_id: str) -> dict[str, Any]:
        address = {"checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
        return {"configurable": {"thread_id": self.thread_id, **address}}

    @abstractmethod
    def frames(self, child: Child | None = None) -> list[CheckpointInfo]:
        """Return the root graph's checkpoints, or those of a call of a subgraph, oldest first."""

    @abstractmethod
    def frame(self, namespace: str, checkpoint_id: str) -> CheckpointInfo: ...

    @abstractmethod
    def head(self, namespace: str) -> str | None: ...

    @abstractmethod
    def values(self, namespace: str, checkpoint_id: str) -> Any:
        """Return a new copy of the state."""

    @abstractmethod
    def shared_values(self, namespace: str, checkpoint_id: str) -> Any:
        """Return the state, quickly. The caller must not change it."""

    @abstractmethod
    def writes(self, namespace: str, checkpoint_id: str) -> list[tuple[str, Any]]:
        """Return (node, update) for the tasks that ran from a checkpoint, in the order applied."""

    @abstractmethod
    def children(self, namespace: str, checkpoint_id: str) -> list[Child]:
        """Return the calls of subgraphs that were made from a checkpoint."""


def absorb(tree: Tree, frames: Iterable[CheckpointInfo], *, root: bool) -> Branch | None:
    """Add the checkpoints that `tree` lacks. Return the branch of the newest of them."""
    reading = _Reading(tree, root)
    for frame in frames:
        reading.take(frame)
    return reading.newest


class _Reading:
    def __init__(self, tree: Tree, root: bool) -> None:
        self._tree = tree
        self._root = root
        self._frames: dict[str, CheckpointInfo] = {}
        self._by_place: dict[tuple[str | None, int, tuple[str, ...]], str] = {}
        self._by_key = {branch.key: branch for branch in tree.branches.values()}
        self._open: dict[str, Branch] = {}
        """The branch that a run from each stored checkpoint would extend."""
        for branch in tree.branches.values():
            self._open[branch.attempt.base if branch.attempt else branch.tip.id] = branch
        self.newest: Branch | None = None

    def take(self, frame: CheckpointInfo) -> None:
        self._frames[frame.id] = frame
        self._by_place[frame.parent_id, frame.metadata["step"], frame.next] = frame.id
        if frame.id in self._tree.by_id:
            return
        copy = frame.metadata["source"] == "fork"
        origin = frame.metadata.get(COPY_OF) or (self._original(frame) if copy else frame.parent_id)
        start = self._tree.by_id.get(origin or "")
        if frame.next == (START,) or (COPY_OF in frame.metadata and not copy):
            self._tree.by_id[frame.id] = start
            if origin in self._open:
                self._open[frame.id] = self._open[origin]
            return
        branch = self._branch(frame, start, origin)
        if copy and start is not None:
            self._tree.by_id[frame.id] = start
        else:
            self._tree.add(branch, self._entry(frame))
        if branch.key not in self._by_key:
            self._tree.adopt(self._by_key.setdefault(branch.key, branch))
        branch.attempt = attempt_at(frame) if frame.begun else None
        self._open[frame.id] = self.newest = branch

    def _original(self, copy: CheckpointInfo) -> str | None:
        """A replay's copy is a child of its original, and that of `__copy__` is a sibling."""
        step = copy.metadata["step"] - 1
        parent = self._frames.get(copy.parent_id or "")
        if parent is not None and parent.metadata["step"] == step:
            return parent.id
        return self._by_place.get((copy.parent_id, step, copy.next), copy.parent_id)

    def _branch(self, frame: CheckpointInfo, start: TreeNode | None, origin: str | None) -> Branch:
        # A subgraph's checkpoints inherit the metadata of the root's branch.
        key = frame.metadata.get(BRANCH_KEY) if self._root else None
        known = self._by_key.get(key) if key else self._open.get(origin or "")
        if known is not None and known.tip is start:
            return known
        if key and known is None:
            return self._tree.draft(start, frame.metadata.get(BRANCH), key)
        return self._tree.draft(start, None, frame.id)

    def _entry(self, frame: CheckpointInfo) -> TreeNode:
        entry = TreeNode(frame.id, "step", frame.next, used=frame.begun)
        parent = self._frames.get(frame.parent_id or "")
        if frame.metadata["source"] == "update":
            entry.kind, entry.as_node = "edit", frame.metadata.get(AS_NODE)
        elif parent is None or parent.next == (START,):
            entry.kind = "input"
        else:
            entry.tasks, entry.base, entry.asked = parent.tasks, parent.id, parent.first_questions
        return entry


def attempt_at(frame: CheckpointInfo) -> Attempt:
    return Attempt(
        frame.id,
        frame.tasks,
        set(frame.finished),
        frame.questions,
        frame.first_questions,
        failed=bool(frame.errors),
        headline=" ".join(frame.errors[0][1].split()) if frame.errors else "",
        log=Log(tracebacks={((task.node, task.id),): text for task, text in frame.errors}),
    )
