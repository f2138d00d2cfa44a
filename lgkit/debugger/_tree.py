"""The history as the user sees it: numbered checkpoints, on named branches.

The tree owns what is known about each checkpoint apart from its state. It holds no state values,
and knows nothing of savers, graphs or the cursor.

Words:

- An *entry* (`TreeNode`) is one numbered checkpoint, with the step, edit or input that made it.
- A *branch* is a named line of entries. Its *tip* is the last one.
- An *attempt* is a superstep that has begun at a tip and has not finished, because it is running,
  has asked a question or has failed. When it finishes it becomes an entry.
- A step's *base* is the stored checkpoint that it ran from, where the saver keeps its tasks'
  writes. That is the previous entry's checkpoint, or a copy if a step had already run from it.

What always holds:

- The tree only grows. An entry keeps its number and its parent.
- A branch has one attempt at most.
- One thread changes the tree, the one that holds the move lock, while any may read it. So lists are
  only appended to, and `Tree.branches` is replaced as a whole.
"""

import copy
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any, Literal, NamedTuple, TypeAlias
from uuid import uuid4

from lgkit.constants import END, START
from lgkit.debugger._log import Log

FIRST_BRANCH = "main"


class TaskRef(NamedTuple):
    """One run of a node within a superstep. `Send` can give a node several in one step."""

    id: str
    node: str


class Question(NamedTuple):
    """A call of `interrupt()` that waits for an answer.

    Attributes:
        position: That of the asking task among those due. Unlike ids, it is the same when the step
            is run again on another branch.
        interrupt: The runtime's `Interrupt`, with the question's `id` and `value`.
    """

    position: int
    interrupt: Any


Round: TypeAlias = tuple[tuple[Question, ...], dict[str, Any]]
"""One `resume`: the questions that were pending, and the answers by question id."""


@dataclass(eq=False)
class Attempt:
    """A superstep that has begun at a branch's tip and has not finished.

    Attributes:
        base: The id of the stored checkpoint that it runs from.
        tasks: All of its tasks. Empty until the runtime has reported them.
        finished: The ids of the tasks whose results are stored, and which will not run again.
        questions: What it is waiting to have answered.
        first_questions: What it asked when it first paused.
        answered: Each `resume` so far, so that they can be repeated on a fork.
        failed: Whether its latest try ended in an error.
        all_returned: Whether that error came after every task had returned, over what they wrote.
        error: The exception. It is None in a thread that was reopened.
        headline: The error in one line, which is stored and so outlives the process.
        seconds: The time that it has run, over all its tries.
        log: What it has printed and called.
        code: The fingerprint of each node's code, as it last ran.
        settings: By node, the strings, numbers and models that its code read from its module.
    """

    base: str
    tasks: tuple[TaskRef, ...] = ()
    finished: set[str] = field(default_factory=set)
    questions: tuple[Question, ...] = ()
    first_questions: tuple[Question, ...] = ()
    answered: tuple[Round, ...] = ()
    failed: bool = False
    all_returned: bool = False
    error: BaseException | None = None
    headline: str = ""
    seconds: float = 0.0
    log: Log = field(default_factory=Log)
    code: dict[str, str] = field(default_factory=dict)
    settings: dict[str, dict[str, object]] = field(default_factory=dict)

    def due(self) -> tuple[str, ...]:
        """Return the nodes of the tasks that have not finished."""
        return tuple(task.node for task in self.tasks if task.id not in self.finished)

    def failed_answers(self) -> list[tuple[Question, Any]]:
        """Return the last question and answer of each task that has failed since it was given."""
        if not self.failed:
            return []
        last: dict[int, list[tuple[Question, Any]]] = {}
        for questions, answers in self.answered:
            given: dict[int, list[tuple[Question, Any]]] = {}
            for each in (each for each in questions if each.interrupt.id in answers):
                given.setdefault(each.position, []).append((each, answers[each.interrupt.id]))
            last |= given
        failed = self.failed_positions()
        return [pair for position, pairs in last.items() if position in failed for pair in pairs]

    def failed_positions(self) -> set[int]:
        """Return which tasks raised. An error over what they wrote together is that of all."""
        if not self.failed:
            return set()
        raised = {at[0][1] for at in list(self.log.tracebacks) if len(at) == 1}
        due = {n: task.id for n, task in enumerate(self.tasks) if task.id not in self.finished}
        found = {position for position, id in due.items() if id in raised}
        return found or set(due) or set(range(len(self.tasks)))

    def runs_from(self, base: str, tasks: tuple[TaskRef, ...]) -> None:
        """Note the stored checkpoint that the step runs from, and the tasks due there."""
        self.base, self.tasks = base, tasks

    def note_code(self, node: str, fingerprint: str, settings: dict[str, object]) -> None:
        self.code[node], self.settings[node] = fingerprint, settings

    def add_time(self, seconds: float) -> None:
        self.seconds += seconds

    def note_finished(self, task_ids: Iterable[str]) -> None:
        self.finished = self.finished.union(task_ids)

    def go_back_to_a_call(self, finished: Iterable[str]) -> None:
        """Note that the step stands at a call of a subgraph again, with these tasks finished."""
        self.finished, self.questions = set(finished), ()
        self.note_error(None, "")

    def note_questions(self, questions: tuple[Question, ...]) -> None:
        self.questions = questions
        self.first_questions = self.first_questions or questions

    def drop_questions(self, ids: Collection[str]) -> None:
        """Take away questions that have been answered inside a subgraph."""
        self.questions = tuple(each for each in self.questions if each.interrupt.id not in ids)

    def note_answers(self, rounds: tuple[Round, ...]) -> None:
        self.answered = rounds

    def note_error(self, error: BaseException | None, headline: str) -> None:
        """Note how the latest try ended. None takes away an earlier failure."""
        self.failed, self.error, self.headline = error is not None, error, headline
        self.all_returned = self.failed and not self.due()

    def restore(self, seconds: float, code: dict[str, str], log: Log) -> None:
        """Take what was known of this step before it was read again from the saver."""
        self.seconds, self.code, self.log = seconds, code, log

    def take_log(self, log: Log) -> None:
        self.log = log

    def identify_failure(self, error: BaseException | None, headline: str) -> None:
        """Take what the caller of this step's subgraph knows of why it failed."""
        self.error, self.headline = error, headline

    def restore_failure(self, failed: bool, headline: str) -> None:
        """Take a failure from a note. The saver has only those that belong to one task."""
        self.failed = self.failed or (failed and not self.questions)
        self.headline = headline or self.headline

    def as_entry(self, checkpoint_id: str, due: tuple[str, ...], log: Log) -> "TreeNode":
        """Return the entry for this step, now that it has finished and made a checkpoint."""
        return TreeNode(
            checkpoint_id,
            "step",
            due,
            tasks=self.tasks,
            base=self.base,
            seconds=self.seconds,
            asked=self.first_questions,
            log=log,
            code=self.code,
            settings=self.settings,
        )


@dataclass(eq=False)
class Branch:
    """A named line of entries.

    Attributes:
        name: What the user calls it. It changes when a new branch takes that name.
        key: Identifies it for good, in checkpoints' metadata and in notes.
        line: Its entries from `#0` to the tip, those shared with other branches included.
        attempt: The unfinished step at its tip, if any.
        stands_on: The id of its newest checkpoint when it was read from the saver: the tip's, or
            that of a copy.
    """

    name: str
    key: str
    line: list["TreeNode"] = field(repr=False)
    attempt: Attempt | None = None
    stands_on: str | None = None

    @property
    def tip(self) -> "TreeNode":
        return self.line[-1]

    def holds(self, entry: "TreeNode") -> bool:
        return entry.depth < len(self.line) and self.line[entry.depth] is entry

    def steps(self) -> "list[tuple[TreeNode | None, TreeNode | Attempt]]":
        """Return each entry and then any unfinished step, with the entry that comes before it."""
        begun = [(self.tip, self.attempt)] if self.attempt else []
        return [*((entry.previous, entry) for entry in self.line[:]), *begun]

    def task_ids(self) -> list[str]:
        return [task.id for _, step in self.steps() for task in step.tasks]

    def set_attempt(self, attempt: Attempt | None) -> None:
        self.attempt = attempt

    def stand_on(self, checkpoint_id: str) -> None:
        self.stands_on = checkpoint_id

    def _extend(self, entry: "TreeNode") -> None:
        self.line.append(entry)
        self.attempt = None

    def _rename(self, name: str) -> None:
        self.name = name


@dataclass(eq=False)
class TreeNode:
    """One numbered checkpoint, and the step, edit or input that made it.

    Attributes:
        id: The saver's id for the checkpoint.
        kind: What made it.
        next: The nodes that are due here.
        tasks: For a step, the tasks that ran.
        base: For a step, the id of the stored checkpoint that holds the writes of `tasks`.
        seconds: How long the step took, or None if it ran without the debugger.
        asked: The questions at which the step first paused.
        edited: For an edit, the keys that it set.
        as_node: For an edit, the node that it was made in the name of.
        log: What was printed, called and noticed.
        code: The fingerprint of each node's code, as it ran.
        settings: By node, the strings, numbers and models that its code read from its module.
        used: Whether a step has run from this checkpoint, so that another needs a copy of it.
        number: The `n` of `#n`. `Tree.add` sets this and the fields below.
        previous: The entry before it.
        depth: Its index in the line of any branch that holds it.
        steps: The supersteps since the input, an edit or an answer: what a recursion limit counts.
        lane: The branch on which it was made, and in whose row the timeline draws it.
    """

    id: str
    kind: Literal["input", "step", "edit"]
    next: tuple[str, ...]
    tasks: tuple[TaskRef, ...] = ()
    base: str | None = None
    seconds: float | None = None
    asked: tuple[Question, ...] = ()
    edited: tuple[str, ...] = ()
    as_node: str | None = None
    log: Log = field(default_factory=Log)
    code: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    used: bool = False
    number: int = field(init=False)
    previous: "TreeNode | None" = field(init=False, repr=False)
    depth: int = field(init=False)
    steps: int = field(init=False)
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
        return self.log.tokens

    @cached_property
    def router(self) -> "TreeNode":
        """The entry whose nodes chose what is due here: this one, or the one that was edited."""
        entry = self
        while entry.kind == "edit" and entry.as_node is None and entry.previous:
            entry = entry.previous
        return entry

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """The nodes whose edges led to what is due here."""
        router = self.router
        return tuple(dict.fromkeys(router.nodes)) or (router.as_node or START,)

    @cached_property
    def edges(self) -> tuple[tuple[str, str], ...]:
        """Each pair of a node that ran and one that is due. A picture marks those that it has."""
        targets = dict.fromkeys(self.next or (END,))
        return tuple((source, target) for source in self.sources for target in targets)

    def lineage(self) -> list["TreeNode"]:
        """Return the entries from `#0` to this one."""
        return self.lane.line[: self.depth + 1]

    def stored_as(self, checkpoint_id: str) -> "TreeNode":
        """Return a stand-in for this entry that names a copy of its checkpoint."""
        twin = copy.copy(self)
        twin.id = checkpoint_id
        return twin

    def mark_used(self) -> None:
        self.used = True

    def note_edited(self, keys: tuple[str, ...]) -> None:
        self.edited = keys

    def take_log_from(self, outer: Log) -> None:
        """Take this step's part of the log of the step that called its subgraph."""
        self.log = outer.within({task.id for task in self.tasks})

    def assume_code(self, code: Mapping[str, str]) -> None:
        """Take fingerprints for a step of a subgraph that ran while the cursor was outside."""
        self.code = code

    def restore(self, seconds: float | None, code: Mapping[str, str], log: Log) -> None:
        """Take what a note says of the step, and the checkpoint does not."""
        self.seconds, self.code, self.log = seconds, code, log

    def _place(self, number: int, branch: Branch) -> None:
        previous = branch.tip if branch.line else None
        self.number, self.previous = number, previous
        self.depth, self.lane = len(branch.line), branch
        earlier = previous.steps if previous and not self.asked else 0
        self.steps = earlier + 1 if self.kind == "step" else 0


class Tree:
    """The entries and branches of the root graph, or of one call of a subgraph.

    Attributes:
        id: Tells this tree from all others, so that a view can cache by it.
        entries: By number.
        branches: By name, oldest first.
        by_id: The entry for the id of every stored checkpoint that has been seen. One that takes no
            number gives the entry that it stands for, or None if it comes before `#0`.
    """

    def __init__(self) -> None:
        self.id = uuid4().hex
        self.entries: list[TreeNode] = []
        self.branches: dict[str, Branch] = {}
        self.by_id: dict[str, TreeNode | None] = {}

    def add(self, branch: Branch, entry: TreeNode) -> None:
        """Give `entry` the next number, and make it the tip of `branch`."""
        entry._place(len(self.entries), branch)
        self.entries.append(entry)
        self.by_id[entry.id] = entry
        branch._extend(entry)

    def alias(self, checkpoint_id: str, entry: TreeNode | None) -> None:
        """Note a stored checkpoint that takes no number, and the entry that it stands for."""
        self.by_id[checkpoint_id] = entry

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
            old._rename(next(name for name in names if name not in self.branches))
        self.branches = {each.name: each for each in (*self.branches.values(), branch)}
        return old

    def restore_names(self, stored: Mapping[str, tuple[str, str]]) -> list[Branch]:
        """Give the branches their stored names and order, and return those that were named.

        `stored` gives, by key, a branch's name and the id of a checkpoint on it. That brings back
        a branch that never ran a step, and so left no mark on any checkpoint.
        """
        unnamed = {branch.key: branch for branch in self.branches.values()}
        self.branches, named = {}, []
        for key, (name, checkpoint_id) in stored.items():
            start = self.by_id.get(checkpoint_id)
            if branch := unnamed.pop(key, None) or (start and self.draft(start, None, key)):
                branch._rename(name)
                self.adopt(branch)
                named.append(branch)
        for branch in unnamed.values():
            if branch.name in self.branches:
                branch._rename(self.draft(None, None).name)
            self.adopt(branch)
        return named


def common_ancestor(one: TreeNode, other: TreeNode) -> TreeNode | None:
    """Return the last entry that is on the way to both."""
    pairs = zip(one.lineage(), other.lineage(), strict=False)
    shared = [a for a, b in pairs if a is b]
    return shared[-1] if shared else None
