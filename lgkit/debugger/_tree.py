"""The numbered checkpoints and the named branches. It holds no state values, and only grows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any, Literal, NamedTuple
from uuid import uuid4

from lgkit.constants import END, START
from lgkit.debugger._capture.log import Log
from lgkit.debugger._changes.changed_paths import ChangedPaths

FIRST_BRANCH = "main"


class TaskRef(NamedTuple):
    id: str
    node: str


class Question(NamedTuple):
    position: int
    """Of the task that asks, among those due. Unlike ids, it is the same when a step is rerun."""
    interrupt: Any


@dataclass(eq=False)
class Attempt:
    """A superstep that has begun at a branch's tip and has not finished."""

    base: str
    """The id of the stored checkpoint that holds its work: the tip's own, or that of a copy."""
    tasks: tuple[TaskRef, ...] = ()
    finished: set[str] = field(default_factory=set)
    questions: tuple[Question, ...] = ()
    first_questions: tuple[Question, ...] = ()
    answered: tuple[tuple[tuple[Question, ...], dict[str, Any]], ...] = ()
    """The questions that were pending at each `resume`, and its answers."""
    failed: bool = False
    all_returned: bool = False
    """It failed after its tasks had returned, over what they wrote."""
    error: BaseException | None = None
    headline: str = ""
    """Of the error. Unlike the exception, it outlives the process."""
    seconds: float = 0.0
    log: Log = field(default_factory=Log)
    code: dict[str, str] = field(default_factory=dict)
    settings: dict[str, dict[str, object]] = field(default_factory=dict)

    def due(self) -> tuple[str, ...]:
        return tuple(task.node for task in self.tasks if task.id not in self.finished)


@dataclass(eq=False)
class Branch:
    name: str
    key: str
    """Stays the same when the name moves to another branch."""
    line: list["TreeNode"] = field(repr=False)
    """From the first checkpoint to the tip."""
    attempt: Attempt | None = None

    @property
    def tip(self) -> "TreeNode":
        return self.line[-1]

    def holds(self, entry: "TreeNode") -> bool:
        return entry.depth < len(self.line) and self.line[entry.depth] is entry


@dataclass(eq=False)
class TreeNode:
    """One numbered checkpoint, and the step, edit or input that made it."""

    id: str
    kind: Literal["input", "step", "edit"]
    next: tuple[str, ...]
    tasks: tuple[TaskRef, ...] = ()
    base: str | None = None
    """The id of the stored checkpoint that holds the writes of `tasks`."""
    seconds: float | None = None
    asked: tuple[Question, ...] = ()
    edited: tuple[str, ...] = ()
    as_node: str | None = None
    log: Log = field(default_factory=Log)
    code: Mapping[str, str] = field(default_factory=dict)
    """A stamp of each node's code, as it ran."""
    settings: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """By node, the prompts, numbers and models of its module that it could read."""
    footprint: ChangedPaths | None = None
    """The changed paths and their writers, once somebody has asked."""
    used: bool = False
    """Whether tasks have run from the stored checkpoint, so that another run needs a copy."""
    number: int = field(init=False)
    previous: "TreeNode | None" = field(init=False, repr=False)
    depth: int = field(init=False)
    steps: int = field(init=False)
    """Supersteps since the input, an edit or an answer: what a recursion limit counts."""
    lane: Branch = field(init=False, repr=False)

    @property
    def parent(self) -> int | None:
        return self.previous.number if self.previous else None

    @property
    def branch(self) -> str:
        return self.lane.name

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        return tuple(task.node for task in self.tasks)

    @property
    def tokens(self) -> int:
        return sum(call.tokens for _, call in self.log.calls)

    @cached_property
    def router(self) -> "TreeNode":
        """The entry whose nodes chose what is due here: this one, or the one that was edited."""
        entry = self
        while entry.kind == "edit" and entry.as_node is None and entry.previous:
            entry = entry.previous
        return entry

    @cached_property
    def sources(self) -> tuple[str, ...]:
        router = self.router
        return tuple(dict.fromkeys(router.nodes)) or (router.as_node or START,)

    @cached_property
    def edges(self) -> tuple[tuple[str, str], ...]:
        """Each pair of a node that ran and one that is due. A picture marks those that it has."""
        targets = dict.fromkeys(self.next or (END,))
        return tuple((source, target) for source in self.sources for target in targets)

    def lineage(self) -> list["TreeNode"]:
        return self.lane.line[: self.depth + 1]


class Tree:
    def __init__(self) -> None:
        self.id = uuid4().hex
        self.entries: list[TreeNode] = []
        self.branches: dict[str, Branch] = {}
        """Replaced and never changed, so that any thread can read it."""
        self.by_id: dict[str, TreeNode | None] = {}
        """Every stored checkpoint seen. A bookkeeping one gives the entry that it follows."""

    def add(self, branch: Branch, entry: TreeNode) -> TreeNode:
        previous = branch.tip if branch.line else None
        entry.number, entry.previous = len(self.entries), previous
        entry.depth, entry.lane = len(branch.line), branch
        earlier = previous.steps if previous and not entry.asked else 0
        entry.steps = earlier + 1 if entry.kind == "step" else 0
        self.entries.append(entry)
        self.by_id[entry.id] = entry
        branch.line.append(entry)
        branch.attempt = None
        return entry

    def draft(self, start: TreeNode | None, name: str | None, key: str | None = None) -> Branch:
        """Return a branch that is not yet part of the tree, in case its first move fails."""
        if name is None:
            unused = (f"fork-{n}" for n in count(1) if f"fork-{n}" not in self.branches)
            name = next(unused) if self.branches else FIRST_BRANCH
        return Branch(name, key or uuid4().hex[:12], start.lineage() if start else [])

    def adopt(self, branch: Branch) -> Branch | None:
        """Add a branch. Return the one that had to give up its name, if any."""
        old = self.branches.get(branch.name)
        if old is not None:
            names = (f"{old.name}~{n}" for n in count(1))
            old.name = next(name for name in names if name not in self.branches)
        self.branches = {each.name: each for each in (*self.branches.values(), branch)}
        return old


def common_ancestor(one: TreeNode, other: TreeNode) -> TreeNode | None:
    pairs = zip(one.lineage(), other.lineage(), strict=False)
    shared = [a for a, b in pairs if a is b]
    return shared[-1] if shared else None
