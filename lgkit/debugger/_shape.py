"""What the debugger knows about a graph without running it: its nodes, edges, keys and picture.

A *shape* answers in one form for either runtime. What public methods can tell is worked out here,
and each backend has a subclass for the rest. A shape never changes: a rebuilt graph gets a new one.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from lgkit._introspect import is_graph
from lgkit.debugger._changes.diff import copied
from lgkit.debugger._changes.paths import ABSENT, WHOLE, is_overwrite
from lgkit.debugger._log import Finding
from lgkit.draw import Diagram


class Wiring(NamedTuple):
    """A node's code and its ways out, which make its fingerprint. `START` has no action."""

    action: Any
    routers: tuple[Any, ...]
    targets: tuple[str, ...]


def _sole_class(hint: Any) -> type | None:
    """Return the one class that an annotation allows besides None. A float covers an int."""
    origin, kinds = get_origin(hint), set[type | None]()
    if origin in (Union, UnionType):
        kinds.update(_sole_class(each) for each in get_args(hint) if each is not NoneType)
    elif origin is Literal:
        kinds.update(type(each) for each in get_args(hint) if each is not None)
    elif isinstance(origin or hint, type) and hint not in (Any, object):
        kinds.add(origin or hint)
    return float if kinds == {int, float} else kinds.pop() if len(kinds) == 1 else None


class Shape(ABC):
    """The facts about one compiled graph, each worked out when it is first asked for."""

    def __init__(self, graph: Any, shape_of: "Callable[[Any], Shape] | None" = None) -> None:
        """`shape_of` makes the shape of a subgraph, which may be of the other runtime."""
        self.graph, self.shape_of = graph, shape_of or type(self)

    @cached_property
    def diagram(self) -> Diagram:
        return Diagram.of(self.graph.get_graph())

    @cached_property
    def subgraphs(self) -> dict[str, "Shape"]:
        """By node, the subgraphs that can be found without running it."""
        return {node: self.shape_of(graph) for node, graph in self.graph.get_subgraphs()}

    @property
    def keys(self) -> list[str] | None:
        """The state's keys, or None when the state is a single value."""
        return None if WHOLE in self.reducers else list(self.reducers)

    @cached_property
    def classes(self) -> dict[str, type]:
        """The class of each key that is declared with one, or with one or None."""
        try:
            hints = get_type_hints(get_origin(self.schema) or self.schema)
        except (NameError, TypeError):
            fields = getattr(self.schema, "model_fields", {})
            hints = {name: field.annotation for name, field in fields.items()}
        return {key: kind for key in self.keys or () if (kind := _sole_class(hints.get(key)))}

    @property
    @abstractmethod
    def is_entrypoint(self) -> bool:
        """Whether it is of the functional API."""

    def holds_messages(self, key: str) -> bool:
        """Tell whether a key's reducer is `add_messages`."""
        reducer = self.reducer_of(key)
        name = getattr(getattr(reducer, "func", reducer), "__name__", "")
        return name.endswith("add_messages")

    @abstractmethod
    def reducer_of(self, key: str) -> Any:
        """Return a key's reducer, or None."""

    def after_step(self, key: str, value: Any, writes: Sequence[Any]) -> Any:
        """Return a key's value after a superstep with these writes to it, and leave `value` alone.

        Either value is `ABSENT` if the state lacks the key.
        """
        reducer = self.reducer_of(key)
        for write in writes:
            if is_overwrite(write):
                value = write.value
            elif reducer is None or value is ABSENT:
                value = write
            else:
                pure = reducer in (operator.add, operator.or_)
                value = reducer(value if pure else copied(value), write)
        return value

    def starting_values(self) -> Mapping[str, Any]:
        """Return the keys that have a value before any write, if checkpoints may lack them."""
        return {}

    @property
    def readers(self) -> Mapping[str, Callable[[Any], Any]]:
        """For each key whose channel stores something other than its value, what gives that."""
        return {}

    def is_plain(self, key: str) -> bool:
        """Tell whether a key is state that a write replaces, or is reduced into."""
        return key in self.reducers

    def is_async(self, within: tuple[Any, ...] = ()) -> bool:
        """Tell whether some part runs only under `astream`. `within` has the graphs around it."""
        within = (*within, self.graph.nodes)
        # LangGraph does not list a subgraph that has no history.
        unlisted = (each.action for node, each in self.wiring.items() if node not in self.subgraphs)
        return any(
            child.is_async(within)
            for child in (*self.subgraphs.values(), *map(self.shape_of, filter(is_graph, unlisted)))
            if not any(child.graph.nodes is nodes for nodes in within)
        )

    @property
    def input_aliases(self) -> list[str]:
        """The other names under which an input may have those of `input_keys`."""
        return []

    def stops(self, ran: Iterable[str], due: Iterable[str]) -> str | None:
        """Return the breakpoint given to `compile` that lies between these nodes, if any."""
        sides = (
            ("after", ran, self.graph.interrupt_after_nodes),
            ("before", due, self.graph.interrupt_before_nodes),
        )
        for side, nodes, chosen in sides:
            for node in nodes:
                if chosen == "*" or node in (chosen or ()):
                    return f"{side} {node}"
        return None

    @property
    @abstractmethod
    def wiring(self) -> dict[str, Wiring]:
        """By node, and for `START`."""

    @property
    @abstractmethod
    def reducers(self) -> dict[str, bool]:
        """Whether each state key has a reducer."""

    @property
    @abstractmethod
    def schema(self) -> Any:
        """The state's class, as the user declared it."""

    @property
    @abstractmethod
    def input_keys(self) -> list[str]:
        """The keys that an input may have."""

    @property
    @abstractmethod
    def untracked(self) -> frozenset[str]:
        """The keys whose values a run holds, and no checkpoint does."""

    @property
    @abstractmethod
    def findings(self) -> list[Finding]:
        """The likely slips in the wiring."""
