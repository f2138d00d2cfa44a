"""The structure of a real LangGraph graph: one from a `StateGraph`, or an entrypoint."""

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

from langgraph.channels import BinaryOperatorAggregate, LastValue, UntrackedValue

from lgkit._analysis.checks import Problem, check, found_inside
from lgkit._analysis.picture import diagram_of
from lgkit._analysis.routes import Routes
from lgkit._bridge.blueprints import blueprint_of, reducer_of
from lgkit._bridge.whole_states import starting_values
from lgkit.constants import START
from lgkit.debugger._changes.paths import ABSENT, WHOLE
from lgkit.debugger._log import Finding
from lgkit.debugger._shape import Shape, Wiring
from lgkit.draw import Diagram


class LangGraphShape(Shape):
    @cached_property
    def builder(self) -> Any:
        """The `StateGraph`, or None for an entrypoint."""
        return getattr(self.graph, "builder", None)

    @property
    def is_entrypoint(self) -> bool:
        return self.builder is None

    @cached_property
    def diagram(self) -> Diagram:
        """LangGraph's own picture leaves out all that follows a router with no path map."""
        before, after = self.graph.interrupt_before_nodes, self.graph.interrupt_after_nodes
        return diagram_of(blueprint_of(self.graph), interrupt_before=before, interrupt_after=after)

    @cached_property
    def routes(self) -> Routes:
        return Routes(blueprint_of(self.graph))

    @cached_property
    def wiring(self) -> dict[str, Wiring]:
        builder = self.builder
        if builder is None:
            nodes = {name: Wiring(node.bound, (), ()) for name, node in self.graph.nodes.items()}
            return {START: Wiring(None, (), tuple(nodes)), **nodes}
        targets: dict[str, list[str]] = {node: [] for node in (START, *builder.nodes)}
        for source, target in builder.edges:
            targets[source].append(target)
        for sources, target in builder.waiting_edges:
            for source in sources:
                targets[source].append(f"{sources}{target}")
        wiring = {}
        for node, found in targets.items():
            routers = builder.branches.get(node, {}).values()
            found += [str(router.ends) for router in routers]
            action = builder.nodes[node].runnable if node != START else None
            wiring[node] = Wiring(action, tuple(r.path for r in routers), tuple(sorted(found)))
        return wiring

    @cached_property
    def reducers(self) -> dict[str, bool]:
        names = self.graph.stream_channels_list if self.builder else [WHOLE]
        return {name: self.reducer_of(name) is not None for name in names}

    def reducer_of(self, key: str) -> Any:
        return reducer_of(self.graph.channels.get(key))

    def holds_messages(self, key: str) -> bool:
        batched = getattr(self.graph.channels.get(key), "reducer", None)
        return "messages" in getattr(batched, "__name__", "") or super().holds_messages(key)

    def starting_values(self) -> Mapping[str, Any]:
        """Return a new copy of what the state holds before any write."""
        return starting_values(self.graph.channels)

    @cached_property
    def readers(self) -> Mapping[str, Callable[[Any], Any]]:
        def read(channel: Any, stored: Any) -> Any:
            channel = channel.from_checkpoint(stored)
            return channel.get() if channel.is_available() else ABSENT

        def stores_its_value(kind: type) -> bool:
            waits = "AfterFinish" in kind.__name__ or "Barrier" in kind.__name__
            return kind.__module__.startswith(("langgraph.", "lgkit.")) and not waits

        channels = {key: self.graph.channels[key] for key in self.keys or ()}
        return {k: partial(read, c) for k, c in channels.items() if not stores_its_value(type(c))}

    def is_plain(self, key: str) -> bool:
        is_simple = isinstance(self.graph.channels.get(key), LastValue | BinaryOperatorAggregate)
        return key in self.reducers and (is_simple or self.reducers[key])

    @property
    def schema(self) -> Any:
        return self.builder and self.builder.state_schema

    @property
    def input_keys(self) -> list[str]:
        return list(self.builder.schemas[self.builder.input_schema]) if self.builder else []

    @cached_property
    def untracked(self) -> frozenset[str]:
        channels = self.graph.channels
        return frozenset(
            key for key in self.keys or () if isinstance(channels[key], UntrackedValue)
        )

    @cached_property
    def findings(self) -> list[Finding]:
        return [Finding(p.kind, None, p.node, p.message) for p in self._problems(set())]

    def _problems(self, seen: set[int]) -> list[Problem]:
        if self.builder is None or id(self.builder) in seen:
            return []
        seen.add(id(self.builder))
        pauses = [node for node in self.builder.nodes if self.stops([node], [node])]
        problems = check(blueprint_of(self.graph), pauses)
        for node, child in self.subgraphs.items():
            inner = (
                child._problems(seen) if isinstance(child, LangGraphShape) else child.graph.check()
            )
            problems += found_inside(node, inner)
        return problems

    def is_async(self, within: tuple[Any, ...] = ()) -> bool:
        """Tell whether a node, router or tool has only an async form."""
        parts = [part for w in self.wiring.values() for part in (w.action, *w.routers)]
        parts += [tool for part in parts for tool in getattr(part, "tools_by_name", {}).values()]
        only_async = any(
            getattr(part, "func", None) is None
            and any(
                inspect.iscoroutinefunction(getattr(part, n, 0)) for n in ("afunc", "coroutine")
            )
            for part in parts
        )
        return only_async or super().is_async(within)
