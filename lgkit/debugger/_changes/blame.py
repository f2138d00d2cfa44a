"""Work out which of a step's nodes made each change."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from lgkit._engine.messages import REMOVE_ALL_MESSAGES
from lgkit._introspect import is_message
from lgkit.debugger._changes.diff import Change, same
from lgkit.debugger._changes.paths import ABSENT, WHOLE, find
from lgkit.debugger._tree import TreeNode

_Write = tuple[str, Any]
_LOOK_AHEAD = 50


def attributed(
    rows: list[Change], after: Any, entry: TreeNode, read_writes: Callable[[TreeNode], list[_Write]]
) -> list[Change]:
    nodes = list(dict.fromkeys(entry.nodes))
    if entry.kind != "step" or len(nodes) == 1 or not rows:
        author = nodes[0] if nodes else entry.kind
        return [row._replace(node=author) for row in rows]
    updates = read_writes(entry)
    mutators = [f.node for f in entry.log.findings_at(None) if f.kind == "mutation" and f.node]
    by_key: dict[Any, _Writers] = {}
    named = []
    for row in rows:
        key = row.keys[:1]
        if key not in by_key:
            by_key[key] = _Writers(updates, key, after)
        named.append(row._replace(node=by_key[key].of(row) or _joined(mutators or nodes)))
    return named


class _Writers:
    """What the nodes wrote to one key."""

    def __init__(self, updates: list[_Write], key: tuple[Any, ...], after: Any) -> None:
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
        cleared_by = self._by_message.get(REMOVE_ALL_MESSAGES) if removed else None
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
