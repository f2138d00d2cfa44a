"""The structure of a graph of lgkit's."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from lgkit._engine.channels import EMPTY
from lgkit.constants import START
from lgkit.debugger._changes.diff import copied
from lgkit.debugger._changes.paths import ABSENT
from lgkit.debugger._log import Finding
from lgkit.debugger._shape import Shape, Wiring


class NativeShape(Shape):
    """The shape of a graph of lgkit's, read from its blueprint."""

    @cached_property
    def wiring(self) -> dict[str, Wiring]:
        blueprint = self.graph._blueprint
        targets: dict[str, list[str]] = {node: [] for node in (START, *blueprint.nodes)}
        routers: dict[str, list[Any]] = {node: [] for node in targets}
        for source, target in blueprint.edges:
            targets[source].append(target)
        for join in blueprint.joins:
            for source in join.sources:
                targets[source].append(str(join))
        for router in blueprint.routers:
            routers[router.source].append(router.action)
            targets[router.source].append(f"{router.path_map}{router.default}")
        actions = {name: spec.action for name, spec in blueprint.nodes.items()}
        return {
            node: Wiring(actions.get(node), tuple(routers[node]), tuple(sorted(found)))
            for node, found in targets.items()
        }

    @cached_property
    def reducers(self) -> dict[str, bool]:
        return {name: key.reducer is not None for name, key in self.graph._program.keys.items()}

    @property
    def is_entrypoint(self) -> bool:
        return bool(self.graph._program.entrypoint)

    def reducer_of(self, key: str) -> Any:
        return self.graph._program.keys[key].reducer

    def holds_messages(self, key: str) -> bool:
        return bool(self.graph._program.keys[key].holds_messages)

    def after_step(self, key: str, value: Any, writes: Sequence[Any]) -> Any:
        channel = self.graph._program.channels.get(key)
        if channel is None:
            return super().after_step(key, value, writes)
        if not writes:
            return value if channel._lasts else ABSENT
        value = channel._after(EMPTY if value is ABSENT else copied(value), writes)
        return ABSENT if value is EMPTY else value

    @property
    def schema(self) -> Any:
        return self.graph._program.schemas.state.declared

    @property
    def input_keys(self) -> list[str]:
        return list(self.graph._program.schemas.input.stored)

    @property
    def input_aliases(self) -> list[str]:
        return [path[0] for _, path in self.graph._program.schemas.input.aliases]

    @property
    def untracked(self) -> frozenset[str]:
        return frozenset(self.graph._program.untracked)

    @cached_property
    def findings(self) -> list[Finding]:
        return [Finding(each.kind, None, each.node, each.message) for each in self.graph.check()]
