"""Say what each checkpoint changed, and which node made each change.

No diff is stored. It is worked out from the two states when somebody asks. If the step ran one
node, that node made every change. If it ran several, their stored writes are read to see which
wrote what. Where that cannot be told, all the nodes that may have are named.

A `Blame` owns its caches and changes nothing else. It knows nothing of savers or of the cursor.
"""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from lgkit._introspect import fields, is_message
from lgkit.debugger._changes.changed_paths import ChangedPaths, author, condensed, is_item
from lgkit.debugger._changes.diff import Change, change_at, differences, same
from lgkit.debugger._changes.paths import ABSENT, WHOLE, Keys, find, overlap
from lgkit.debugger._tree import TreeNode, common_ancestor

_Write = tuple[str, Any]
"""A node, and an update that one of its tasks returned."""
_LOOK_AHEAD = 50


class Blame:
    """Answers questions about the changes in one tree. Any thread may ask.

    Rows hold values, so only those of the last entry asked about are kept. The paths that changed
    are small, and are kept for every entry.

    Args:
        values: Returns the state at an entry.
        writes: Returns what the tasks of an entry's step wrote, in the order applied.
        remove_all_id: The id of the `RemoveMessage` that clears a list of messages.
    """

    def __init__(
        self,
        values: Callable[[TreeNode], Any],
        writes: Callable[[TreeNode], list[_Write]],
        remove_all_id: str,
    ) -> None:
        self._values, self._writes, self._remove_all_id = values, writes, remove_all_id
        self._paths: dict[TreeNode, ChangedPaths] = {}
        self._last_changes: tuple[TreeNode, list[Change]] | None = None

    def changes(self, entry: TreeNode) -> list[Change]:
        """Return what the step, edit or input that made `entry` changed."""
        last = self._last_changes
        if last is None or last[0] is not entry:
            before = self._values(entry.previous) if entry.previous else None
            after = self._values(entry)
            if entry.previous is None:
                before = ABSENT if fields(after) is None else {}
            rows = self._attributed(differences(before, after), after, entry)
            self._paths[entry] = ChangedPaths(rows, after)
            last = self._last_changes = entry, rows
        return last[1]

    def _changed_paths(self, entry: TreeNode) -> ChangedPaths:
        if entry not in self._paths:
            self.changes(entry)
        return self._paths[entry]

    def changed_keys(self, entry: TreeNode) -> tuple[Any, ...]:
        """Return the state keys that `entry` changed."""
        return tuple(dict.fromkeys(keys[0] for keys in self._changed_paths(entry).paths if keys))

    def updates(self, entry: TreeNode) -> list[Any]:
        """Return what the tasks of the step that made `entry` wrote."""
        return [update for _, update in self._writes(entry)]

    def origin(self, entry: TreeNode, path: Keys) -> tuple[TreeNode, Keys]:
        """Return the entry that last wrote the value at a path, and the path that it had there."""
        while entry.previous and (step := self._changed_paths(entry)).writer(path) is None:
            entry, path = entry.previous, step.earlier(path)
        return entry, path

    def changes_under(self, entry: TreeNode, path: Keys) -> list[Change]:
        """Return the changes at `path` or inside it. A larger change is cut down to it."""
        step, given, old_path = self._changed_paths(entry), path, path
        if any(type(key) is int and key < 0 for key in path):
            path = _counted_from_start(self._values(entry), given)
            old_path = _counted_from_start(self._values(entry.previous or entry), given)
        origin = step.earlier(path)
        is_new = origin == path and step.writer(path) is not None
        if entry.previous and origin != old_path and not is_new:
            # Items came or went beside it, so the path now leads to another one.
            before = find(self._values(entry.previous), given)
            after = find(self._values(entry), given)
            node = step.writer(path) or ", ".join(step.movers(path))
            shown = old_path if after is ABSENT else path
            return [] if same(before, after) else [change_at(shown, before, after, node)]
        if not any(overlap(keys, path) for keys in step.paths):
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
        """Return what differs between any two entries.

        Each row names the last node to write its path, on the way from one to the other.
        """
        if end.previous is start:
            return self.changes(end)
        rows = differences(self._values(start), self._values(end))
        shared = common_ancestor(start, end)
        first = shared.depth + 1 if shared else 0
        if not rows:
            return rows
        ours, theirs = (
            condensed(map(self._changed_paths, e.lineage()[first:])) for e in (end, start)
        )
        named = []
        for row in rows:
            # A removed item has the index that it had at the start.
            removed = row.change == "removed" and is_item(row, self._values(end))
            back, forth = (theirs, ours) if removed else (ours, theirs)
            node = author(row.keys, reversed(back), forth)
            named.append(row._replace(node=node or author(row.keys[:1], reversed(ours), theirs)))
        return named

    def compare(self, one: TreeNode, other: TreeNode) -> tuple[list[Change], int | None]:
        """Return what differs, apart from message ids, and the last number that both share."""
        shared = common_ancestor(one, other)
        rows = differences(self._values(one), self._values(other), across_branches=True)
        return rows, shared.number if shared else None

    def _attributed(self, rows: list[Change], after: Any, entry: TreeNode) -> list[Change]:
        """Return the rows of one entry, each with the node that made the change."""
        nodes = list(dict.fromkeys(entry.nodes))
        if entry.kind != "step" or len(nodes) == 1 or not rows:
            only = nodes[0] if nodes else entry.kind
            return [row._replace(node=only) for row in rows]
        updates = self._writes(entry)
        mutators = [f.node for f in entry.log.findings_at(None) if f.kind == "mutation" and f.node]
        by_key: dict[Any, _Writers] = {}
        named = []
        for row in rows:
            key = row.keys[:1]
            if key not in by_key:
                by_key[key] = _Writers(updates, key, after, self._remove_all_id)
            named.append(row._replace(node=by_key[key].of(row) or _joined(mutators or nodes)))
        return named


def _counted_from_start(values: Any, path: Keys) -> Keys:
    """Return `path` with each negative index turned into the index that it stands for."""
    keys: list[Any] = []
    for key in path:
        holder = find(values, tuple(keys))
        from_end = type(key) is int and key < 0 and isinstance(holder, list | tuple)
        keys.append(len(holder) + key if from_end else key)
    return tuple(keys)


class _Writers:
    """What the nodes wrote to one key."""

    def __init__(self, updates: list[_Write], key: Keys, after: Any, remove_all_id: str) -> None:
        self._remove_all_id = remove_all_id
        # A state that is a single value is written as a whole.
        self._whole = any(WHOLE in update for _, update in updates)
        self._after = after if self._whole else find(after, key)
        found = ((node, find(update, (WHOLE,) if self._whole else key)) for node, update in updates)
        self._writes = [(node, value) for node, value in found if value is not ABSENT]
        self._everyone = _joined(node for node, _ in self._writes)
        self._items = deque(
            (node, item)
            for node, value in self._writes
            for item in (value if isinstance(value, list) else [value])
        )
        ids = ((node, find(item, ("id",))) for node, item in self._items)
        self._by_message = {found: node for node, found in ids if isinstance(found, str)}

    def of(self, row: Change) -> str:
        """Return the node that made a change under this key, or else all that wrote to it."""
        inner = row.keys if self._whole else row.keys[1:]
        if ", " not in self._everyone or not inner:
            return self._everyone
        if type(inner[0]) is int and len(inner) == 1 and row.change == "added":
            return self._appender(row.after)
        if type(inner[0]) is int:
            removed = len(inner) == 1 and row.change == "removed"
            return self._by_id(row.before if removed else find(self._after, inner[:1]), removed)
        holders = [node for node, value in self._writes if same(find(value, inner), row.after)]
        return holders[-1] if holders else self._everyone

    def _by_id(self, message: Any, removed: bool) -> str:
        """A message is replaced or removed by a write that has its id."""
        if not is_message(message) or message.id is None:
            return self._everyone
        cleared_by = self._by_message.get(self._remove_all_id) if removed else None
        return self._by_message.get(message.id) or cleared_by or self._everyone

    def _appender(self, added: Any) -> str:
        """Items arrive in the order written, so two nodes that add equal ones get one each."""
        for index, (node, item) in zip(range(_LOOK_AHEAD), self._items, strict=False):
            if same(item, added) or (is_message(added) and _text_of(item) == added.content):
                del self._items[index]
                return node
        return self._everyone


def _text_of(item: Any) -> Any:
    """A message may have been written as text, a (role, text) pair or a dict."""
    if isinstance(item, list | tuple) and item:
        return item[-1]
    return item if isinstance(item, str) else find(item, ("content",))


def _joined(nodes: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(nodes))
