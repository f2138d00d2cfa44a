"""Store an edit of a LangGraph graph's checkpoint, and have its routers asked again.

LangGraph follows the edges of the node that an edit is made in the name of, and forgets that node's
`Command(goto=...)`. So the edit is made in the name of every node of the last step, each with the
targets that it had chosen.
"""

from collections.abc import Mapping
from typing import Any

from lgkit._bridge import stepping
from lgkit._bridge.blueprints import handlers_of
from lgkit._engine.drivers.aio import wait_for
from lgkit.constants import START
from lgkit.debugger._backends.edits import Editor
from lgkit.debugger._backends.head import warn_the_user
from lgkit.debugger._backends.langgraph_shape import LangGraphShape
from lgkit.debugger._backends.stored import COPY_OF
from lgkit.debugger._tree import TreeNode
from lgkit.types import Command


class LangGraphEditor(Editor):
    _shape: LangGraphShape

    def store(self, config: Mapping[str, Any], edits: list[tuple[Any, str]]) -> str:
        graph, config = stepping.editing(
            self._shape.graph, self._hook, self._saver, config, self._hook.context, self._store
        )
        updates = stepping.as_updates(edits)
        if self._shape.is_async():
            made = wait_for(lambda: graph.abulk_update_state(config, updates))
        else:
            made = graph.bulk_update_state(config, updates)
        return str(made["configurable"]["checkpoint_id"])

    def route_again(self, entry: TreeNode, update: Any) -> str:
        wiring, at = self._shape.wiring, entry.id
        if self._shape.builder is None:  # An entrypoint's state is what its function returned.
            return self.store(self._config(at), [(update, wiring[START].targets[0])])
        gotos = self._gotos(entry.router)
        sources = [node for node in gotos if node in wiring] or [START]
        routed = [node for node in sources if wiring[node].routers]
        writer: str | None = (routed or sources)[0]
        if len(routed) > 1:
            # A router sees only its own node's write, so the edit has to be there already.
            marked = self._config(at, **{COPY_OF: entry.id})
            at, writer = self.store(marked, [(update, routed[0])]), None
        edits = []
        for node in sources:
            values, goto = update if node == writer else None, gotos.get(node)
            edits.append((Command(update=values, goto=goto) if goto else values, node))
        return self.store(self._config(at), edits)

    def _gotos(self, step: TreeNode) -> dict[str, list[Any]]:
        """Return the nodes whose edges fired, each with the targets of its `Command(goto=...)`."""
        if step.base is None:
            return {node: [] for node in step.sources}
        handlers = handlers_of(self._shape.graph)
        gotos: dict[str, list[Any]] = {}
        for node, handled, targets in self._reader.targets(self._namespace, step.base):
            source = handlers.get(node, node) if handled else node
            gotos.setdefault(source, []).extend(t for t in targets if self._is_goto(source, t))
        return gotos

    def _is_goto(self, node: str, target: Any) -> bool:
        """LangGraph stores edges, routes and gotos alike. What no edge explains was a goto."""
        builder, name = self._shape.builder, getattr(target, "node", target)
        if node not in builder.nodes or name not in builder.nodes:
            return False
        if name is target and (node, name) in builder.edges:
            return False
        routers = builder.branches.get(node, {}).values()
        if all(router.ends and name not in router.ends.values() for router in routers):
            return True
        # The node's choices are one for each router, and then those of its commands.
        could = [each.open or name in each.labels for each in self._shape.routes.choices[node]]
        by_router, by_command = any(could[: len(routers)]), any(could[len(routers) :])
        if by_router and by_command:
            warn_the_user(
                f"LangGraph does not record whether {node!r} went to {name!r} by its router or by "
                f"Command(goto=...). The fork takes it for the router's choice, and asks again. To "
                "keep the goto, fork one step earlier, or leave that target out of the path map."
            )
        return by_command and not by_router
