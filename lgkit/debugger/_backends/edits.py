"""Store an edit of a checkpoint, in the root graph or in any subgraph.

The graph that the checkpoint belongs to applies the edit through its `bulk_update_state`. So the
runtime that matters here is that graph's, and not the outermost one's.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextvars import copy_context
from typing import Any

from lgkit._engine.edit import LAST
from lgkit._engine.hooks import active_hook
from lgkit._langgraph import SAVER
from lgkit.debugger._backends.hooks import EditHook
from lgkit.debugger._backends.native_reader import NativeReader
from lgkit.debugger._backends.stored import AS_NODE
from lgkit.debugger._shape import Shape
from lgkit.debugger._tree import TreeNode
from lgkit.types import StateUpdate


class Editor(ABC):
    """Makes one edit.

    Args:
        reader: Reads the thread.
        saver: Where the edit goes.
        namespace: That of the graph.
        shape: The graph.
        store: The store that its routers get in a run.
        hook: Has the routers' code, and their context.
        config: Takes a checkpoint's id and some marks, and returns the user's config for it.
    """

    def __init__(
        self,
        reader: NativeReader,
        saver: Any,
        namespace: str,
        shape: Shape,
        store: Any,
        hook: EditHook,
        config: Callable[..., dict[str, Any]],
    ) -> None:
        self._reader, self._saver, self._namespace, self._shape = reader, saver, namespace, shape
        self._store, self._hook, self._config = store, hook, config

    def as_node(self, entry: TreeNode, update: Any, node: str) -> str:
        """Store the edit as that node's update, and return the new checkpoint's id."""
        return self.store(self._config(entry.id, **{AS_NODE: node}), [(update, node)])

    @abstractmethod
    def route_again(self, entry: TreeNode, update: Any) -> str:
        """Store the edit as if the last step's nodes had written it, and return the new id."""

    @abstractmethod
    def store(self, config: Mapping[str, Any], edits: list[tuple[Any, str]]) -> str:
        """Store (update, as_node) pairs as one superstep, and return the checkpoint's id."""


class NativeEditor(Editor):
    def route_again(self, entry: TreeNode, update: Any) -> str:
        return self.store(self._config(entry.id), [(update, entry.router.as_node or LAST)])

    def store(self, config: Mapping[str, Any], edits: list[tuple[Any, str]]) -> str:
        graph = self._shape.graph.copy({"store": self._store})
        config = {**config, "configurable": {**config["configurable"], SAVER: self._saver}}
        context = copy_context()
        context.run(active_hook.set, self._hook)
        updates = [[StateUpdate(*edit) for edit in edits]]
        return str(
            context.run(graph.bulk_update_state, config, updates)["configurable"]["checkpoint_id"]
        )
