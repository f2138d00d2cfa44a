"""What the debugger reads from a saver, and how a stored thread becomes a tree.

A `ThreadReader` gives checkpoints in one form whichever runtime stored them. `extend_tree` numbers
them and sorts them into branches. That is how a thread is reopened, and how checkpoints that
`graph.invoke` added are taken in. Nothing here writes to a saver.

A *bookkeeping* checkpoint takes no number. It is the one that a runtime stores just before it
applies an input, or a copy from which a step can be run a second time.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from lgkit._engine.retried_calls import unmarked
from lgkit._engine.settings import lasting
from lgkit.checkpoint._records import Checkpoint
from lgkit.checkpoint._thread import Thread
from lgkit.constants import START
from lgkit.debugger._log import Log
from lgkit.debugger._tree import Attempt, Branch, Question, TaskRef, Tree, TreeNode

# What the debugger adds to the metadata of the checkpoints that it causes.
BRANCH = "lgkit_branch"
BRANCH_KEY = "lgkit_branch_key"
COPY_OF = "lgkit_copy_of"
"""Marks a checkpoint that takes no number, and names the one that it stands for."""
AS_NODE = "lgkit_as_node"
TAKES_OVER = "lgkit_takes_over"
"""Marks the start of a subgraph's call that carries on another, and names that one's caller."""
VARIANT = "lgkit_variant"
"""Names the context and the config that a checkpoint runs with, if a fork has changed them."""

LANGGRAPH_NOTE = "langgraph"
"""The name of the note that marks a LangGraph thread as the first release saved it."""


def checkpoint_id_in(config: Any) -> str | None:
    """Return the id of the checkpoint that a config names, if any."""
    found: str | None = ((config or {}).get("configurable") or {}).get("checkpoint_id")
    return found


def thread_id_in(config: Mapping[str, Any]) -> str | None:
    """Return the thread that a config names, at its top or under `configurable`."""
    given = {**config, **(config.get("configurable") or {})}.get("thread_id")
    return None if given is None else str(given)


def nodes_in(namespace: Collection[str]) -> list[str]:
    """Return the nodes through which a graph was called. A part such as "1" only counts calls."""
    return [part.partition(":")[0] for part in namespace if not re.fullmatch(r"[\d.]*", part)]


def order_of_label(label: str) -> list[int]:
    """Return what sorts the calls of one task, by the last part of their namespaces."""
    label, retries = unmarked(label)
    return [retries, *(int(part) for part in label.split(".") if part.isdecimal())]


def marks_of(branch: Branch) -> dict[str, str]:
    """Return the metadata that says which branch a checkpoint is on."""
    return {BRANCH: branch.name, BRANCH_KEY: branch.key}


def variant_key(thread: Thread, checkpoint: Checkpoint) -> str:
    """Return a checkpoint's `VARIANT`. A subgraph that has lost the marks has the root's."""
    origin = checkpoint.origin
    root = thread.checkpoints.get(origin.parents.get("", ""))
    marks = root.origin.metadata if root and BRANCH_KEY not in origin.metadata else origin.metadata
    return str(marks.get(VARIANT, ""))


class CheckpointInfo(NamedTuple):
    """A stored checkpoint without its values, and what became of the tasks due there.

    Attributes:
        id: The saver's id for it.
        parent_id: That of the checkpoint before it.
        metadata: The runtime's `source` and `step`, and the debugger's marks.
        tasks: The tasks that are due.
        finished: The ids of those whose results are stored.
        errors: Each task that failed, with its error as text.
        questions: What the unfinished tasks are asking now.
        first_questions: What the tasks asked when the step first paused.
        last_asked: The ids of what they asked last, whether or not that has been answered.
    """

    id: str
    parent_id: str | None
    metadata: Mapping[str, Any]
    tasks: tuple[TaskRef, ...]
    finished: frozenset[str] = frozenset()
    errors: tuple[tuple[TaskRef, str], ...] = ()
    questions: tuple[Question, ...] = ()
    first_questions: tuple[Question, ...] = ()
    last_asked: frozenset[str] = frozenset()

    @property
    def next(self) -> tuple[str, ...]:
        return tuple(task.node for task in self.tasks)

    @property
    def begun(self) -> bool:
        """Whether any task has left a result, an error or a question."""
        return bool(self.finished or self.errors or self.questions)


class Child(NamedTuple):
    """One call of a subgraph."""

    node: str
    namespace: str
    caller: str
    """The id of the parent's checkpoint from which the call was made."""


class ThreadReader(ABC):
    """Reads one thread. A *namespace* is `""` for the root graph, or else names a subgraph's call.

    Attributes:
        saver: The runtime's saver. Only this folder may use it.
        thread_id: The thread's id in it.
        remove_all_id: The id of the `RemoveMessage` with which a node clears a list of messages.
    """

    saver: Any
    thread_id: str
    remove_all_id: str

    def order_keys(self, keys: list[str]) -> None:  # noqa: B027
        """Take the order in which the state's keys were declared, if the saver does not keep it."""

    def config(self, namespace: str, checkpoint_id: str) -> dict[str, Any]:
        address = {"checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
        return {"configurable": {"thread_id": self.thread_id, **address}}

    @abstractmethod
    def checkpoints(self, child: Child | None = None) -> list[CheckpointInfo]:
        """Return the root graph's checkpoints, or those of a call of a subgraph, oldest first."""

    @abstractmethod
    def checkpoint(self, namespace: str, checkpoint_id: str) -> CheckpointInfo:
        """Return one checkpoint."""

    @abstractmethod
    def head(self, namespace: str) -> str | None:
        """Return the id of the newest checkpoint, on whatever branch."""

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
    def writes_by_id(self, namespace: str, checkpoint_id: str) -> dict[str, Any]:
        """Return the (key, value) pairs that each of those tasks wrote, by its id."""

    @abstractmethod
    def ids_in_namespaces(self, namespace: str, checkpoint_id: str) -> dict[str, str]:
        """Return, by task id, the other id by which LangGraph names that task's subgraphs."""

    @abstractmethod
    def children(self, namespace: str, checkpoint_id: str) -> list[Child]:
        """Return the calls of subgraphs that were made from a checkpoint."""


def is_call_at(call: Child, namespace: str) -> bool:
    """Tell whether a call ran in `namespace`. One that remembers is stored without task ids."""
    own = call.namespace
    return own == namespace or (":" not in own and own == lasting(namespace))


def has_checkpoints(reader: ThreadReader, namespace: str) -> bool:
    """Tell whether the subgraph that ran in `namespace` has stored any step."""
    return any(each and reader.head(each) for each in (namespace, lasting(namespace)))


def checkpoints_of(reader: ThreadReader, call: Child) -> list[CheckpointInfo]:
    """Return the checkpoints of a call, after those of the calls that it carries on."""
    parts, seen = [], {call.caller}
    while True:
        parts.append(infos := reader.checkpoints(call))
        callers = (info.metadata.get(TAKES_OVER) for info in reversed(infos))
        earlier = next((caller for caller in callers if caller and caller not in seen), None)
        if earlier is None:
            return list({info.id: info for part in reversed(parts) for info in part}.values())
        seen.add(earlier)
        call = call._replace(caller=earlier)


def answered_inside(reader: ThreadReader, namespace: str, checkpoint_id: str) -> set[str]:
    """Return the ids of questions that a step still lists, though its subgraphs have moved on.

    A step's outcomes are stored when it stops, and one that was held and then left has not.
    """
    answered: set[str] = set()
    listed = reader.checkpoint(namespace, checkpoint_id)
    for call in reader.children(namespace, checkpoint_id):
        *earlier, newest = reader.checkpoints(call)
        below = answered_inside(reader, call.namespace, newest.id)
        pending = {each.interrupt.id for each in newest.questions} - below
        asked = [each for info in earlier for each in info.first_questions]
        if newest.tasks and not pending:
            asked += [q for q in listed.questions if listed.tasks[q.position].id in call.namespace]
        ids = {each.interrupt.id for each in asked}.union(*(info.last_asked for info in earlier))
        answered |= below | (ids - pending)
    return answered


def extend_tree(tree: Tree, infos: Iterable[CheckpointInfo], *, root: bool) -> Branch | None:
    """Add the checkpoints that `tree` lacks. Return the branch of the newest of them.

    `infos` come oldest first. `root` says that they are the root graph's, and not a subgraph's.
    """
    builder = _TreeBuilder(tree, root)
    for info in infos:
        builder.take(info)
    return builder.newest


class _TreeBuilder:
    """Finds the place of each checkpoint in a tree, from its parent and its marks."""

    def __init__(self, tree: Tree, root: bool) -> None:
        self._tree = tree
        self._root = root
        self._infos: dict[str, CheckpointInfo] = {}
        self._by_place: dict[tuple[str | None, int, tuple[str, ...]], str] = {}
        self._by_key = {branch.key: branch for branch in tree.branches.values()}
        self._open: dict[str, Branch] = {}
        """The branch that a run from each stored checkpoint would extend."""
        for branch in tree.branches.values():
            self._open[branch.attempt.base if branch.attempt else branch.tip.id] = branch
        self.newest: Branch | None = None

    def take(self, info: CheckpointInfo) -> None:
        self._infos[info.id] = info
        self._by_place[info.parent_id, info.metadata["step"], info.next] = info.id
        if info.id in self._tree.by_id:
            return
        copy = info.metadata["source"] == "fork"
        origin = info.metadata.get(COPY_OF) or (self._original(info) if copy else info.parent_id)
        start = self._tree.by_id.get(origin or "")
        if info.next == (START,) or (COPY_OF in info.metadata and not copy):
            self._tree.alias(info.id, start)
            if origin in self._open:
                self._open[info.id] = self._open[origin]
            return
        branch = self._branch(info, start, origin)
        if copy and start is not None:
            self._tree.alias(info.id, start)
        else:
            self._tree.add(branch, self._entry(info))
        if branch.key not in self._by_key:
            self._tree.adopt(self._by_key.setdefault(branch.key, branch))
        branch.set_attempt(attempt_at(info) if info.begun else None)
        branch.stand_on(info.id)
        self._open[info.id] = self.newest = branch

    def _original(self, copy: CheckpointInfo) -> str | None:
        """Return the id of the checkpoint that an unmarked copy was made of.

        The copy that a replay makes is a child of its original. The one that
        `update_state(as_node="__copy__")` makes is a sibling.
        """
        step = copy.metadata["step"] - 1
        parent = self._infos.get(copy.parent_id or "")
        if parent is not None and parent.metadata["step"] == step:
            return parent.id
        return self._by_place.get((copy.parent_id, step, copy.next), copy.parent_id)

    def _branch(self, info: CheckpointInfo, start: TreeNode | None, origin: str | None) -> Branch:
        """Return the branch that the checkpoint extends, or a new one that starts at `start`."""
        # A subgraph's steps inherit the marks of the root's branch. Its forks have their own.
        is_marked = self._root or COPY_OF in info.metadata or info.metadata["source"] == "update"
        key = info.metadata.get(BRANCH_KEY) if is_marked else None
        known = self._by_key.get(key) if key else self._open.get(origin or "")
        if known is not None and known.tip is start:
            return known
        if key and known is None:
            return self._tree.draft(start, info.metadata.get(BRANCH), key)
        return self._tree.draft(start, None, info.id)

    def _entry(self, info: CheckpointInfo) -> TreeNode:
        entry = partial(TreeNode, id=info.id, next=info.next, used=info.begun)
        parent = self._infos.get(info.parent_id or "")
        if info.metadata["source"] == "update":
            return entry(kind="edit", as_node=info.metadata.get(AS_NODE))
        if parent is None or parent.next == (START,) or info.metadata["source"] == "input":
            return entry(kind="input")
        return entry(kind="step", tasks=parent.tasks, base=parent.id, asked=parent.first_questions)


def attempt_at(info: CheckpointInfo) -> Attempt:
    """Return the unfinished step that is stored with a checkpoint."""
    return Attempt(
        info.id,
        info.tasks,
        set(info.finished),
        info.questions,
        info.first_questions,
        failed=bool(info.errors),
        headline=" ".join(info.errors[0][1].split()) if info.errors else "",
        log=Log(tracebacks={((task.node, task.id),): text for task, text in info.errors}),
    )
