"""A tree with its cursor: the root graph's, or that of one call of a subgraph."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from lgkit._introspect import fields
from lgkit._text import listed, preview, suggest
from lgkit.constants import END, START
from lgkit.debugger._backends.shape import Shape
from lgkit.debugger._backends.stored import ThreadReader
from lgkit.debugger._changes.blame import attributed
from lgkit.debugger._changes.changed_paths import ChangedPaths, author, condensed, is_item
from lgkit.debugger._changes.diff import Change, change_at, differences, same
from lgkit.debugger._changes.paths import ABSENT, Keys, find, overlap
from lgkit.debugger._tree import Attempt, Branch, Question, Tree, TreeNode, common_ancestor
from lgkit.draw import Diagram, Edge, Node

_STATES_HELD = 4


class Cursor(NamedTuple):
    branch: Branch
    entry: TreeNode

    @property
    def following(self) -> TreeNode | None:
        """What was recorded next on this branch. None at the tip."""
        line, depth = self.branch.line, self.entry.depth + 1
        return line[depth] if depth < len(line) else None

    @property
    def attempt(self) -> Attempt | None:
        return None if self.following else self.branch.attempt

    @property
    def next(self) -> tuple[str, ...]:
        attempt = self.attempt
        return (attempt and attempt.due()) or self.entry.next

    @property
    def questions(self) -> tuple[Question, ...]:
        if following := self.following:
            return following.asked
        attempt = self.attempt
        return attempt.questions if attempt else ()

    @property
    def status(self) -> str:
        attempt = self.attempt
        if attempt and attempt.failed:
            return "failed"
        if self.questions:
            return "interrupted"
        return "paused" if self.entry.next else "done"


def tip_of(branch: Branch) -> Cursor:
    return Cursor(branch, branch.tip)


class GraphCursor:
    cursor: Cursor
    """Replaced as a whole, so that any thread can read it."""

    def __init__(
        self,
        reader: ThreadReader,
        shape: Shape | None,
        namespace: str = "",
        breadcrumb: tuple[str, ...] = (),
    ) -> None:
        self.reader, self.shape = reader, shape
        self.namespace, self.breadcrumb = namespace, breadcrumb
        self.tree = Tree()
        self.recorded = False
        """A subgraph whose parent's step is over can be browsed, and not run."""
        self.leads_to: TreeNode | None = None
        """Where the parent's cursor goes when a recorded subgraph is left."""
        self.saved_diagram: Diagram | None = None
        self._values: Callable[[str], Any] = lru_cache(_STATES_HELD)(
            lambda checkpoint_id: reader.shared_values(namespace, checkpoint_id)
        )
        self._last_changes: tuple[TreeNode, list[Change]] | None = None

    def find(self, ref: Any) -> Cursor:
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
        branch = self.cursor.branch
        return Cursor(branch if branch.holds(entry) else entry.lane, entry)

    def config(self, entry: TreeNode) -> dict[str, Any]:
        return self.reader.config(self.namespace, entry.id)

    def state(self, entry: TreeNode) -> Any:
        return self.reader.values(self.namespace, entry.id)

    def values(self, entry: TreeNode) -> Any:
        """Like `state`, but quick, and not to be changed."""
        return self._values(entry.id)

    def unwritten(self, entry: TreeNode) -> list[str]:
        declared = self.shape and self.shape.keys
        return [key for key in declared or () if key not in self.values(entry)]

    def nodes(self) -> list[str]:
        named = self.shape.wiring if self.shape else self.diagram().nodes
        return [node for node in named if node not in (START, END)]

    def require_node(self, node: Any) -> None:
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
        if self.shape is not None:
            return self.shape.diagram
        if self.saved_diagram is None:
            pairs = dict.fromkeys(edge for entry in self.tree.entries for edge in entry.edges)
            nodes = {name: Node(name, name) for pair in pairs for name in pair}
            self.saved_diagram = Diagram(nodes, [Edge(*pair) for pair in pairs])
        return self.saved_diagram

    def changes(self, entry: TreeNode) -> list[Change]:
        """Return what the step, edit or input that made `entry` changed."""
        last = self._last_changes
        if last is None or last[0] is not entry:
            before = self.values(entry.previous) if entry.previous else None
            after = self.values(entry)
            if entry.previous is None:
                before = ABSENT if fields(after) is None else {}
            rows = attributed(differences(before, after), after, entry, self._writes)
            entry.footprint = ChangedPaths(rows, after)
            last = self._last_changes = entry, rows
        return last[1]

    def _writes(self, entry: TreeNode) -> list[tuple[str, Any]]:
        return self.reader.writes(self.namespace, entry.base) if entry.base else []

    def footprint(self, entry: TreeNode) -> ChangedPaths:
        if entry.footprint is None:
            self.changes(entry)
        assert entry.footprint is not None
        return entry.footprint

    def changed_keys(self, entry: TreeNode) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(keys[0] for keys in self.footprint(entry).paths if keys))

    def changes_under(self, entry: TreeNode, path: Keys) -> list[Change]:
        """Return the changes at `path` or inside it. A larger change is cut down to it."""
        footprint, given, old_path = self.footprint(entry), path, path
        if any(type(key) is int and key < 0 for key in path):
            path = _counted_from_start(self.values(entry), given)
            old_path = _counted_from_start(self.values(entry.previous or entry), given)
        origin = footprint.earlier(path)
        is_new = origin == path and footprint.writer(path) is not None
        if entry.previous and origin != old_path and not is_new:
            # Items came or went beside it, so the path now leads to another one.
            before = find(self.values(entry.previous), given)
            after = find(self.values(entry), given)
            node = footprint.writer(path) or ", ".join(footprint.movers(path))
            shown = old_path if after is ABSENT else path
            return [] if same(before, after) else [change_at(shown, before, after, node)]
        if not any(overlap(keys, path) for keys in footprint.paths):
            return []
        rows = []
        for row in self.changes(entry):
            if row.keys[: len(path)] == path:
                rows.append(row)
            elif overlap(row.keys, path):
                rest = path[len(row.keys) :]
                before, after = find(row.before, rest), find(row.after, rest)
                if not same(before, after):
                    rows.append(change_at(path, before, after, row.node))
        return rows

    def changes_between(self, start: TreeNode, end: TreeNode) -> list[Change]:
        """Each row names the last node to write its path, on the way from one to the other."""
        if end.previous is start:
            return self.changes(end)
        rows = differences(self.values(start), self.values(end))
        shared = common_ancestor(start, end)
        first = shared.depth + 1 if shared else 0
        if not rows:
            return rows
        ours, theirs = (condensed(map(self.footprint, e.lineage()[first:])) for e in (end, start))
        named = []
        for row in rows:
            # A removed item has the index that it had at the start.
            removed = row.change == "removed" and is_item(row, self.values(end))
            back, forth = (theirs, ours) if removed else (ours, theirs)
            node = author(row.keys, reversed(back), forth)
            named.append(row._replace(node=node or author(row.keys[:1], reversed(ours), theirs)))
        return named

    def compare(self, one: TreeNode, other: TreeNode) -> tuple[list[Change], int | None]:
        shared = common_ancestor(one, other)
        rows = differences(self.values(one), self.values(other), across_branches=True)
        return rows, shared.number if shared else None


def checkpoint_id_in(config: Any) -> str | None:
    found: str | None = ((config or {}).get("configurable") or {}).get("checkpoint_id")
    return found


def _counted_from_start(values: Any, path: Keys) -> Keys:
    keys: list[Any] = []
    for key in path:
        holder = find(values, tuple(keys))
        from_end = type(key) is int and key < 0 and isinstance(holder, list | tuple)
        keys.append(len(holder) + key if from_end else key)
    return tuple(keys)
