"""Where a run stops.

`run` asks `is_hit` after each step, live or replayed, and at an input before the first. A
breakpoint only reads the state.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, is_dataclass
from typing import Any

from lgkit._introspect import defaults
from lgkit.debugger._changes.paths import parse_path
from lgkit.debugger._concurrency import CHANGED, Listeners
from lgkit.debugger._cursor import GraphCursor
from lgkit.debugger._tree import TreeNode


@dataclass(frozen=True, repr=False)
class Breakpoint:
    """What `break_on` was given. A run stops when all of it holds.

    Args:
        node: The node to stop before. With `changed`, the node that must make the change.
        when: A function of the state. Alone, it stops a run when it turns true. With `node` or
            `changed`, it must be true as well.
        changed: A path in the state, such as `"profile.city"`, to stop after a change to.
        tool: A tool to stop before, in any subgraph. It stands alone.
    """

    node: str | None = None
    when: Callable[[Any], object] | None = None
    changed: str | None = None
    tool: str | None = None

    def __str__(self) -> str:
        parts = [] if self.tool is None else [f"before the tool {self.tool}"]
        if self.changed is not None:
            parts.append(f"after {self.node or 'a step'} changed {self.changed}")
        elif self.node is not None:
            parts.append(f"before {self.node}")
        if self.when is not None:
            name = getattr(self.when, "__name__", "<lambda>")
            parts.append(f"when {'the condition' if name == '<lambda>' else name} is true")
        return ", ".join(parts)

    def __repr__(self) -> str:
        return f"<Breakpoint {self}>"


class Breakpoints:
    """All those of one debugger. They can be changed during a run, from any thread."""

    def __init__(self, listeners: Listeners) -> None:
        self._listeners = listeners
        self._by_breadcrumb: dict[tuple[str, ...], tuple[Breakpoint, ...]] = {}
        self._heeds_tools = False
        self._stopped_at: TreeNode | None = None

    def of(self, level: GraphCursor) -> tuple[Breakpoint, ...]:
        """Return those of a level's graph. A subgraph keeps its own from one call to the next."""
        return self._by_breadcrumb.get(level.breadcrumb, ())

    def heed_tools(self, heeds: bool) -> None:
        """Say whether the move under way stops at the breakpoints on tools."""
        self._heeds_tools = heeds

    def tools(self) -> set[str]:
        """Return the tools to stop before. They hold in every graph, wherever they were set."""
        points = (point for each in list(self._by_breadcrumb.values()) for point in each)
        return {point.tool for point in points if point.tool} if self._heeds_tools else set()

    def add(self, level: GraphCursor, point: Breakpoint) -> None:
        self._set(level, (*(each for each in self.of(level) if each != point), point))

    def toggle(self, level: GraphCursor, point: Breakpoint) -> None:
        others = tuple(each for each in self.of(level) if each != point)
        self._set(level, others if point in self.of(level) else (*others, point))

    def note_stop(self, entry: TreeNode | None) -> None:
        self._stopped_at = entry

    def has_stopped_at(self, entry: TreeNode) -> bool:
        """Tell whether the last run stopped there for a reason, so that the next is to go on."""
        return self._stopped_at is entry

    def clear(self) -> None:
        self._by_breadcrumb.clear()
        self._listeners.tell(CHANGED)

    def _set(self, level: GraphCursor, points: tuple[Breakpoint, ...]) -> None:
        self._by_breadcrumb[level.breadcrumb] = points
        self._listeners.tell(CHANGED)


def is_hit(point: Breakpoint, level: GraphCursor, entry: TreeNode) -> bool:
    """Tell whether to stop at `entry`, which a run has just reached."""
    if point.tool is not None:
        return False  # That stops a run in the middle of a step.
    if point.changed is not None:
        if not _changed(point, level, entry):
            return False
    elif point.node is not None and point.node not in entry.next:
        return False
    if point.when is None:
        return True
    if not holds(point.when, level, entry):
        return False
    if point.node or point.changed or entry.previous is None:
        return True
    try:
        return not holds(point.when, level, entry.previous)
    except Exception:
        return True


def _changed(point: Breakpoint, level: GraphCursor, entry: TreeNode) -> bool:
    changes = level.blame.changes_under(entry, parse_path(point.changed or ""))
    return any(point.node in (None, *(change.node or "").split(", ")) for change in changes)


class _Record(dict[str, Any]):
    """A state in which a predicate may read `state.n` as well as `state["n"]`, as the nodes do."""

    _declared: Collection[str] = ()

    def __init__(self, values: dict[str, Any], declared: list[str], schema: Any) -> None:
        unwritten = {k: make() for k, make in defaults(schema, values).items() if k not in values}
        super().__init__(unwritten | values)
        self._declared = declared

    def __getattribute__(self, name: str) -> Any:
        if name in super().__getattribute__("_declared"):
            return self[name]
        return super().__getattribute__(name)


def holds(predicate: Callable[[Any], object], level: GraphCursor, entry: TreeNode) -> bool:
    """Tell whether a predicate is true at `entry`. It is false while it reads an unset key."""
    state, shape = level.state(entry), level.shape
    if (
        shape
        and shape.keys
        and (is_dataclass(shape.schema) or hasattr(shape.schema, "model_fields"))
    ):
        state = _Record(state, shape.keys, shape.schema)
    try:
        return bool(predicate(state))
    except Exception as error:
        if isinstance(error, KeyError) and error.args and error.args[0] in level.unwritten(entry):
            return False
        error.add_note(f"Raised by a condition on the state at #{entry.number}. The run paused.")
        raise
