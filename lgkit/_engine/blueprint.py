"""What a builder has been told: nodes, edges and routers, complete or not."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from lgkit._engine.actions import is_runnable

if TYPE_CHECKING:
    from lgkit._engine.schema import Key
    from lgkit.types import CachePolicy, RetryPolicy, TimeoutPolicy, TracePolicy


class NodeSpec(NamedTuple):
    name: str
    action: Any
    """As the user gave it: a callable, a Runnable or a compiled graph."""
    input_schema: Any = None
    description: str | None = None
    """As given to `add_node`; pictures fall back on the docstring."""
    metadata: dict[str, Any] | None = None
    destinations: Mapping[str, str | None] | None = None
    """Targets of `Command(goto=...)` with their labels, if declared or annotated."""
    defer: bool = False
    retry_policies: "tuple[RetryPolicy, ...]" = ()
    cache_policy: "CachePolicy | None" = None
    timeout: "TimeoutPolicy | None" = None
    error_handler: Any = None
    trace_policy: "TracePolicy | None" = None

    @property
    def retry_policy(self) -> "RetryPolicy | tuple[RetryPolicy, ...] | None":
        return (
            self.retry_policies[0] if len(self.retry_policies) == 1 else self.retry_policies or None
        )

    @property
    def runnable(self) -> Any:
        """The action as a LangChain Runnable, for testing it alone."""
        from langchain_core.runnables import RunnableLambda

        return self.action if is_runnable(self.action) else RunnableLambda(self.action)


class RouterSpec(NamedTuple):
    source: str
    name: str
    action: Any
    path_map: Mapping[Hashable, str] | None = None
    """As given, or from a `Literal` return annotation."""
    default: str | None = None

    @property
    def ends(self) -> Mapping[Hashable, str] | None:
        return self.path_map


class Join(NamedTuple):
    sources: tuple[str, ...]
    target: str


@dataclass
class Blueprint:
    keys: "dict[str, Key]" = field(default_factory=dict)
    """Every state key. `keys[name].reducer` is None for a key that holds the last value."""
    nodes: dict[str, NodeSpec] = field(default_factory=dict)
    edges: list[tuple[str, str]] = field(default_factory=list)
    joins: list[Join] = field(default_factory=list)
    routers: list[RouterSpec] = field(default_factory=list)

    def copy(self) -> "Blueprint":
        return Blueprint(
            dict(self.keys), dict(self.nodes), [*self.edges], [*self.joins], [*self.routers]
        )
