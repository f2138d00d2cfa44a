"""What the debugger cannot do through a graph's public methods.

A run reads `active_hook` when it starts, and its subgraphs inherit it.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple


class TaskInfo(NamedTuple):
    id: str
    node: str
    namespace: tuple[str, ...]
    """Where the task's graph runs: `()` for the root, else `("node:task_id", ...)`."""
    checkpoint_id: str
    """The checkpoint that the task starts from."""


class Hook:
    """Does nothing; a subclass overrides what it needs."""

    steps_left: int | None = None
    """What `RemainingSteps` reads in the root graph, since each debugger step is a run."""

    def resolve(self, task: TaskInfo, action: Any, *, router: bool) -> Any:
        """Return what to call in place of a node's or router's `action`, as the user gave it."""
        return action

    def task_started(self, task: TaskInfo) -> None:
        """Called in the task's own `contextvars.Context`, so what is set here reaches the node."""

    def task_ended(self, task: TaskInfo, error: BaseException | None) -> None:
        """Called in the same context, after the node and its routers. A pause is an `error`."""

    def noticed(self, kind: str, tasks: Sequence[TaskInfo], key: str, message: str) -> None:
        """Take an `undeclared-key` or `mutation` finding, in place of any warning."""

    def child_at_checkpoint(self, graph: Any, config: dict[str, Any]) -> None:
        """Called before each superstep of a subgraph, and after its last.

        It may block, which holds the subgraph and the node that called it. It never runs on an
        event loop's thread. The root graph's `get_state(config)` reads the checkpoint.
        """


active_hook: ContextVar[Hook | None] = ContextVar("lgkit_hook", default=None)
