"""Where the user is: a place in a tree, in the root graph or in one call of a subgraph.

A `Cursor` is a branch and an entry on it. A `GraphCursor`, called a *level* elsewhere, is a tree
with its cursor and the means to read its states. The root graph has one, and each subgraph that the
user has entered adds another.

A cursor is *behind the tip* when its branch has later entries. What it shows then comes from the
record: the questions there are those that the next step asked.

Nothing here runs a node or writes to a saver. A cursor is replaced as a whole and never changed, so
any thread can read it.
"""

from functools import lru_cache
from typing import Any, NamedTuple

from lgkit._text import listed, preview, suggest
from lgkit.constants import END, START
from lgkit.debugger._backends.stored import (
    Child,
    ThreadReader,
    checkpoint_id_in,
    is_call_at,
    order_of_label,
)
from lgkit.debugger._changes.blame import Blame
from lgkit.debugger._log import Log
from lgkit.debugger._shape import Shape
from lgkit.debugger._span import Span
from lgkit.debugger._tree import Attempt, Branch, Question, TaskRef, Tree, TreeNode
from lgkit.draw import Diagram, Edge, Node

_STATES_HELD = 4


class Standing(NamedTuple):
    """The nodes of an unfinished step, once for each task. One that is in none has yet to end."""

    failed: tuple[str, ...]
    asking: tuple[str, ...]
    finished: tuple[str, ...]


class Cursor(NamedTuple):
    """An entry, and the branch along which a step from it would go."""

    branch: Branch
    entry: TreeNode

    @property
    def following(self) -> TreeNode | None:
        """What was recorded next on this branch. None at the tip."""
        line, depth = self.branch.line, self.entry.depth + 1
        return line[depth] if depth < len(line) else None

    @property
    def attempt(self) -> Attempt | None:
        """The step that has begun here and has not finished. None behind the tip."""
        return None if self.following else self.branch.attempt

    @property
    def next(self) -> tuple[str, ...]:
        """The nodes that are still to run from here."""
        attempt = self.attempt
        return (attempt and attempt.due()) or self.entry.next

    @property
    def questions(self) -> tuple[Question, ...]:
        """The questions that `resume` would answer."""
        if following := self.following:
            return following.asked
        attempt = self.attempt
        return attempt.questions if attempt else ()

    @property
    def answerable(self) -> tuple[Question, ...]:
        """Those, and the questions whose answers were followed by a failure."""
        failed = self.attempt.failed_answers() if self.attempt else ()
        return (*(question for question, _ in failed), *self.questions)

    @property
    def standing(self) -> Standing:
        """What has become of each task of the step from here."""
        attempt, step = self.attempt, self.following or self.attempt
        tasks, asking = step.tasks if step else (), {each.position for each in self.questions}
        failed = attempt.failed_positions() if attempt else set()
        finished = attempt.finished if attempt else set()
        return Standing(
            tuple(task.node for n, task in enumerate(tasks) if n in failed)
            or (self.next if attempt and attempt.failed else ()),
            tuple(task.node for n, task in enumerate(tasks) if n in asking)
            or (self.next if asking else ()),
            tuple(task.node for n, task in enumerate(tasks) if task.id in finished),
        )

    @property
    def status(self) -> str:
        """`failed`, `interrupted`, `paused` or `done`. Only a view knows of `running`."""
        attempt = self.attempt
        if attempt and attempt.failed:
            return "failed"
        if self.questions:
            return "interrupted"
        return "paused" if self.entry.next else "done"


def tip_of(branch: Branch) -> Cursor:
    return Cursor(branch, branch.tip)


@lru_cache(4)
def _in_order(calls: tuple[Child, ...], namespace: str, task_ids: tuple[str, ...]) -> list[Child]:
    """It is cached since a panel asks at each click, and a step may have thousands of calls."""
    places = {task_id: place for place, task_id in enumerate(task_ids)}

    def order(call: Child) -> tuple[int, list[int]]:
        own = call.namespace.removeprefix(namespace).rpartition(":")[2]
        task_id, _, label = own.partition("|")
        return places.get(task_id, len(places)), order_of_label(label)

    return sorted(calls, key=order)


class GraphCursor:
    """One level: the tree and the cursor of the root graph, or of one call of a subgraph.

    Attributes:
        tree: Its checkpoints and branches.
        cursor: The place in that tree. It is set once the tree has an entry.
        blame: Says what each entry changed.
        shape: What is known of its graph, or None if the graph is not at hand.
        namespace: Where the saver keeps its checkpoints. The root graph's is `""`.
        call: For a subgraph, the call that its newest checkpoints are filed under.
        breadcrumb: The nodes through which it was entered, outermost first.
        agent: The subgraph's name in the trace, if its call was there when it was entered.
        made: If the step that called it is over, the parent's entry that this step made.
        leads_to: Where the parent's cursor goes when this level is left, if it is to move.
    """

    cursor: Cursor
    agent: str | None = None

    def __init__(
        self,
        reader: ThreadReader,
        shape: Shape | None,
        namespace: str = "",
        breadcrumb: tuple[str, ...] = (),
        *,
        made: TreeNode | None = None,
        leads_to: TreeNode | None = None,
        saved_diagram: Diagram | None = None,
    ) -> None:
        self.shape, self.namespace, self.breadcrumb = shape, namespace, breadcrumb
        self.made, self.leads_to = made, leads_to
        self.call = Child("", namespace, "")
        self.tree = Tree()
        self._reader, self._saved_diagram = reader, saved_diagram

        # These do not refer to `self`, so that large states are freed as soon as the level is left.
        @lru_cache(_STATES_HELD)
        def values(entry: TreeNode) -> Any:
            return reader.shared_values(namespace, entry.id)

        def writes(entry: TreeNode) -> list[tuple[str, Any]]:
            return reader.writes(namespace, entry.base) if entry.base else []

        self._values = values
        self.blame = Blame(values, writes, reader.remove_all_id)

    @property
    def recorded(self) -> bool:
        """Whether the step that called it is over, so that only a fork can make it run."""
        return self.made is not None

    def show(self, call: Child) -> None:
        self.call = call

    def take_name_from(self, log: Log) -> None:
        """Find its name among the calls of the step that called it."""
        agents = (span for _, span in log.spans[:] if span.kind == "agent")
        own = (span for span in agents if is_call_at(self.call, span.details.get("namespace", "")))
        self.agent = next((span.name for span in own), None)

    def revive(self, caller: str) -> None:
        """Note that the call is now part of an unfinished step, which runs from `caller`."""
        self.call, self.made, self.leads_to = self.call._replace(caller=caller), None, None

    def point_at(self, cursor: Cursor) -> None:
        """Move the cursor. Only `Session` calls this."""
        self.cursor = cursor

    def use(self, shape: Shape) -> None:
        """Take the shape of a graph that was built again."""
        self.shape = shape

    def restore_diagram(self, diagram: Diagram | None) -> None:
        """Take the picture that was stored with the thread, to show if there is no graph."""
        self._saved_diagram = diagram

    def recorded_calls(self, entry: TreeNode | Attempt | None) -> list[Child]:
        """Return the calls of subgraphs in the step that led to an entry, or in an attempt."""
        return self._calls(entry.base, entry.tasks) if entry and entry.base else []

    def _calls(self, base: str, tasks: tuple[TaskRef, ...]) -> list[Child]:
        """Return a step's calls in the order of its tasks, and not in that of their threads."""
        calls = self._reader.children(self.namespace, base)
        ids = self._reader.ids_in_namespaces(self.namespace, base) if calls else {}
        task_ids = tuple(ids.get(task.id, task.id) for task in tasks)
        return list(_in_order(tuple(calls), self.namespace, task_ids))

    def unfinished_calls(self) -> list[Child]:
        """Return the calls made so far by the tasks that have begun here and not finished."""
        attempt = self.cursor.attempt
        if attempt is None or self.recorded:
            return []
        ids = self._reader.ids_in_namespaces(self.namespace, attempt.base)
        done = [ids.get(task.id, task.id) for task in attempt.tasks if task.id in attempt.finished]
        return [
            call
            for call in self._calls(attempt.base, attempt.tasks)
            if call.node in attempt.due() and not any(id in call.namespace for id in done)
        ]

    def recent_spans(self, cursor: Cursor, root: "GraphCursor") -> list[Span]:
        """Return the calls up to a cursor, and those of the step from there, oldest first."""
        steps = [*cursor.entry.lineage(), cursor.following or cursor.attempt or root.cursor.attempt]
        return [span for step in steps if step for _, span in step.log.spans]

    def find(self, ref: Any) -> Cursor:
        """Return the place that a number, a branch's name or a config stands for."""
        entries, branches = self.tree.entries, self.tree.branches
        if isinstance(ref, str):
            name = ref.strip()
            if name in branches:
                return tip_of(branches[name])
            if not name.removeprefix("#").isdecimal():
                raise ValueError(f"There is no branch {ref!r}. {suggest(ref, branches)}")
            ref = int(name.removeprefix("#"))
        if isinstance(ref, dict):
            entry = self.tree.by_id.get(checkpoint_id_in(ref) or "")
        elif hasattr(ref, "__index__") and not isinstance(ref, bool):
            entry = entries[ref] if 0 <= ref < len(entries) else None
        else:
            raise TypeError(
                f"{preview(ref)} is not a ref. Give a number, a branch name or a checkpoint config."
            )
        if entry is None:
            raise ValueError(
                f"There is no checkpoint {preview(ref, 300)}. The checkpoints are #0 to "
                f"#{len(entries) - 1}, and the branches are {listed(branches)}."
            )
        return self.cursor_at(entry)

    def cursor_at(self, entry: TreeNode) -> Cursor:
        """Return a cursor at `entry`, on the current branch if that holds it."""
        branch = self.cursor.branch
        return Cursor(branch if branch.holds(entry) else entry.lane, entry)

    def config(self, entry: TreeNode) -> dict[str, Any]:
        return self._reader.config(self.namespace, entry.id)

    def state(self, entry: TreeNode) -> Any:
        """Return a new copy of the state at `entry`."""
        return self._reader.values(self.namespace, entry.id)

    def values(self, entry: TreeNode) -> Any:
        """Like `state`, but quick, and not to be changed."""
        return self._values(entry)

    def unwritten(self, entry: TreeNode) -> list[str]:
        """Return the declared keys that have no value at `entry`."""
        declared = self.shape and self.shape.keys
        return [key for key in declared or () if key not in self.values(entry)]

    def nodes(self) -> list[str]:
        named = self.shape.wiring if self.shape else self.diagram().nodes
        return [node for node in named if node not in (START, END)]

    def require_node(self, node: Any) -> None:
        """Raise a ValueError, with the nearest name, unless this graph has the node."""
        if node in self.nodes():
            return
        for name, child in self.shape.subgraphs.items() if self.shape else ():
            if node != START and node in list(child.wiring):
                raise ValueError(
                    f"{node!r} is a node of the subgraph {name!r}, and the cursor is outside it. "
                    f"Stop before {name!r}, and go in with step_into(), or step() and browse()."
                )
        raise ValueError(f"There is no node {node!r}. {suggest(node, self.nodes())}")

    def diagram(self) -> Diagram:
        """Return the graph's picture, or else the stored one, or else one of the edges taken."""
        if self.shape is not None:
            return self.shape.diagram
        if self._saved_diagram is None:
            pairs = dict.fromkeys(edge for entry in self.tree.entries for edge in entry.edges)
            nodes = {name: Node(name, name) for pair in pairs for name in pair}
            self._saved_diagram = Diagram(nodes, [Edge(*pair) for pair in pairs])
        return self._saved_diagram
