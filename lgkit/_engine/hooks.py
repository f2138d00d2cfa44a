"""How the debugger changes a run: it swaps functions, and holds a subgraph between its steps.

A hook is *asked*, and the run acts on the reply. What is only *told* goes to an `Observer`. A hook
that is also an `Observer` is told too. A run reads `active_hook` when it starts, and its subgraphs
inherit it.
"""

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

from lgkit.checkpoint._records import NOTHING


class TaskInfo(NamedTuple):
    """Names a task.

    Attributes:
        id: The task's id, as snapshots and streams show it.
        node: The name of its node.
        namespace: Where its graph runs: `()` for the root, else `("node:task_id", ...)`.
        checkpoint_id: The checkpoint that it starts from.
    """

    id: str
    node: str
    namespace: tuple[str, ...]
    checkpoint_id: str


class Hook:
    """Changes nothing. A subclass overrides what it needs."""

    steps_left: int | None = None
    """What `RemainingSteps` reads in the root graph, since each debugger step is a run."""
    untracked: Mapping[str, Any] = NOTHING
    """The root graph's `UntrackedValue`s as the last step left them, for the same reason."""
    chats: Mapping[str, tuple[Any, list[Any]]] = NOTHING
    """Lists of messages that the last step left, frozen and live, so that none is thawed again."""
    context: Any = None
    """What routers get as `runtime.context` in an edit, which has none of its own."""
    amends = False
    """Whether an edit only changes the state, and so empties no `EphemeralValue` as a step does."""

    def resolve(self, task: TaskInfo, action: Any, *, router: bool) -> Any:
        """Return what to call in place of a node's or router's `action`, as the user gave it."""
        return action

    def child_at_checkpoint(self, graph: Any, config: dict[str, Any]) -> None:
        """Called before each superstep of a subgraph, and after its last.

        It may block, which holds the subgraph and the node that called it. It never runs on an
        event loop's thread. The root graph's `get_state(config)` reads the checkpoint.
        """


active_hook: ContextVar[Hook | None] = ContextVar("lgkit_hook", default=None)
