"""The structure of a real LangGraph graph, read from its builder."""

import inspect
import operator
from functools import cached_property
from typing import Any

from langgraph.channels import BinaryOperatorAggregate, LastValue

from lgkit._analysis.checks import Problem, check, found_inside
from lgkit._engine.program import Blueprint, Join, NodeSpec, RouterSpec
from lgkit._engine.schema import Key
from lgkit.constants import START
from lgkit.debugger._log import Finding
from lgkit.debugger._shape import Shape, Wiring


def _function_of(runnable: Any) -> Any:
    plain = type(runnable).__name__ == "RunnableCallable"
    return (runnable.func or runnable.afunc) if plain else runnable


def _node_spec(name: str, spec: Any) -> NodeSpec:
    ends = spec.ends if isinstance(spec.ends, dict) else dict.fromkeys(spec.ends or ())
    return NodeSpec(name, _function_of(spec.runnable), destinations=ends or None, defer=spec.defer)


class LangGraphShape(Shape):
    @cached_property
    def wiring(self) -> dict[str, Wiring]:
        builder = self.graph.builder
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
        names, channels = self.graph.stream_channels_list, self.graph.channels
        return {name: hasattr(channels[name], "operator") for name in names}

    def reducer_of(self, key: str) -> Any:
        return getattr(self.graph.channels[key], "operator", None)

    def is_plain(self, key: str) -> bool:
        kinds = (LastValue, BinaryOperatorAggregate)
        return key in self.reducers and isinstance(self.graph.channels[key], kinds)

    @property
    def schema(self) -> Any:
        return self.graph.builder.state_schema

    @property
    def input_keys(self) -> list[str]:
        builder = self.graph.builder
        return list(builder.schemas[builder.input_schema])

    @property
    def counts_steps(self) -> bool:
        return bool(self.graph.builder.managed)

    @cached_property
    def findings(self) -> list[Finding]:
        return [Finding(p.kind, None, p.node, p.message) for p in self._problems(set())]

    def _problems(self, seen: set[int]) -> list[Problem]:
        builder = self.graph.builder
        if id(builder) in seen:
            return []
        seen.add(id(builder))
        blueprint = Blueprint(
            {name: Key(operator.add if has else None) for name, has in self.reducers.items()},
            {name: _node_spec(name, spec) for name, spec in builder.nodes.items()},
            sorted(builder.edges),
            [Join(*join) for join in sorted(builder.waiting_edges)],
            [
                RouterSpec(source, name, _function_of(router.path), router.ends)
                for source, routers in builder.branches.items()
                for name, router in routers.items()
            ],
        )
        for node, handler in self.graph.node_error_handler_map.items():
            handling = blueprint.nodes.pop(handler, None)
            if handling is not None:
                blueprint.nodes[node] = blueprint.nodes[node]._replace(
                    error_handler=handling.action
                )
        pauses = [node for node in builder.nodes if self.stops([node], [node])]
        problems = check(blueprint, pauses)
        for node, child in self.subgraphs.items():
            assert isinstance(child, LangGraphShape)
            problems += found_inside(node, child._problems(seen))
        return problems

    def is_async(self) -> bool:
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
        return only_async or any(
            isinstance(child, LangGraphShape) and child.graph is not self.graph and child.is_async()
            for child in self.subgraphs.values()
        )
