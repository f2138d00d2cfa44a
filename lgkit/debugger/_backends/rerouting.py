"""Ask a router again after a parallel step, and show it what it saw the first time, edited.

A router sees its own task's writes, and none of its siblings'. Given the state after the whole
step, it could choose another way for a reason that has nothing to do with the edit.
"""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias

from lgkit._introspect import fields
from lgkit.debugger._changes.paths import ABSENT
from lgkit.debugger._shape import Shape
from lgkit.debugger._tree import TreeNode

Writes: TypeAlias = Sequence[tuple[str, Any]]


class Rerouting:
    """Shows each router of a parallel step its own task's writes, with the edit on top."""

    def __init__(
        self,
        shape: Shape,
        entry: TreeNode,
        update: Any,
        before: Mapping[str, Any],
        tasks: Sequence[tuple[str, Writes]],
    ) -> None:
        """`tasks` ran from the state `before`, in the last step on the way to `entry`."""
        self._shape, self._before, self._tasks = shape, before, tasks
        self._update = dict(update or {})
        # What an earlier edit did to a key is known only as the key's whole value.
        edited = {key for edit in entry.lineage()[entry.router.depth + 1 :] for key in edit.edited}
        written = {key for _, writes in tasks for key, _ in writes}
        self._keys: Collection[str] = set(filter(shape.is_plain, written - edited))

    def ask(self, node: str, router: Callable[[Any], Any], state: Any) -> Any:
        """Return all that `router` chooses, for each task of `node`."""
        views = (self._view(writes) for name, writes in self._tasks if name == node)
        answers = [router(_overlaid(state, view)) for view in views]
        if len(answers) < 2:
            return answers[0] if answers else router(state)
        return [
            target
            for answer in answers
            for target in (answer if isinstance(answer, list | tuple) else [answer])
        ]

    def _view(self, writes: Writes) -> dict[str, Any]:
        view, after_step = {}, self._shape.after_step
        for key in self._keys:
            own = [value for name, value in writes if name == key]
            view[key] = after_step(key, self._before.get(key, ABSENT), own)
            if key in self._update:
                view[key] = after_step(key, view[key], [self._update[key]])
        return view


def has_parallel_routers(shape: Shape, step: TreeNode) -> bool:
    """Tell whether an edit after `step` needs a `Rerouting`."""
    routed = (node in shape.wiring and shape.wiring[node].routers for node in step.nodes)
    return len(step.tasks) > 1 and shape.keys is not None and any(routed)


def _overlaid(state: Any, view: Mapping[str, Any]) -> Any:
    """Return a state of the same class as `state`, with the values in `view`."""
    named = {key: view.get(key, value) for key, value in (fields(state) or {}).items()}
    values = {key: value for key, value in named.items() if value is not ABSENT}
    kind: Any = type(state)
    if hasattr(kind, "model_validate"):
        return kind.model_validate(values, by_name=True)
    if dataclasses.is_dataclass(state):
        given = [field.name for field in dataclasses.fields(state) if field.init]
        return kind(**{name: values[name] for name in given if name in values})
    return values
