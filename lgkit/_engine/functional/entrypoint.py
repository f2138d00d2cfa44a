"""An entrypoint as a program: one node, which gets the run's input and returns the whole state.

The state is a single value, the last that the function returned. A second key, which no snapshot
shows, holds what the next run gets as `previous`. There is no superstep for `START`: the node is
due at the checkpoint that holds the input, and reads it from there.
"""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from lgkit._engine.actions import Action
from lgkit._engine.program import PREVIOUS, Blueprint, NodeSpec, Program, Schemas
from lgkit._engine.schema import ROOT, Key, Schema
from lgkit.constants import START

_Value = TypeVar("_Value")
_Saved = TypeVar("_Saved")


@dataclass(frozen=True, kw_only=True)
class Final(Generic[_Value, _Saved]):
    """Return this from an entrypoint to give the caller one value and the next run another.

    Args:
        value: What `invoke` returns.
        save: What the thread's next run gets as `previous`.
    """

    value: _Value
    save: _Saved


class OneValue(Schema):
    """A value that is taken whole, even if its `declared` type has fields."""

    def __init__(self, declared: Any = object) -> None:
        super().__init__(object)
        self.declared = declared


class _RunInput(OneValue):
    def read(self, values: Mapping[str, Any], clock: Any) -> Any:
        return clock.at.input  # The clock is the task.


class _WithPrevious(Action):
    """Also fills in a parameter named `previous`."""

    __slots__ = ()

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        if "previous" in list(inspect.signature(source).parameters)[1:]:
            self.injected, self.is_simple = (*self.injected, "previous"), False


class EntrypointProgram(Program):
    """The program of the function in `spec`, which takes and returns the types given."""

    def __init__(self, spec: NodeSpec, takes: Any, returns: Any, context_schema: Any) -> None:
        schemas = Schemas(OneValue(), OneValue(takes), OneValue(returns))
        nodes = {spec.name: spec._replace(input_schema=object)}
        blueprint = Blueprint({ROOT: Key(), PREVIOUS: Key()}, nodes, [(START, spec.name)])
        super().__init__(blueprint, schemas, context_schema)
        self.entrypoint = node = self.nodes[spec.name]
        node.action, node.schema, node.triggers = _WithPrevious(spec.action), _RunInput(), (START,)
        # An edit of a new thread acts as START, and has no input to run the function on.
        self.nodes[START].successors.clear()
        # Any task that it calls may ask, and no edit in place is lost by that: it starts over.
        self.asking = frozenset(nodes)

    def writes_of(self, returned: Any) -> list[tuple[str, Any]]:
        if isinstance(returned, Final):
            return [(ROOT, returned.value), (PREVIOUS, returned.save)]
        return [(ROOT, returned), (PREVIOUS, returned)]
