"""The annotations for state keys that count down to the recursion limit.

The value of such a key is worked out each time a node or a router reads the state. It is never
stored, and is not in a run's result.
"""

from importlib import import_module
from typing import Annotated, Any

from lgkit.managed._langgraph import PassesForLangGraphs as _PassesForLangGraphs

__all__ = ["IsLastStep", "RemainingSteps"]


class _Managed(metaclass=_PassesForLangGraphs):
    """Marks a key that the runtime fills in. `read` gives its value from the supersteps left."""

    _base = "managed.base", "ManagedValue"
    _name = "RemainingSteps"

    @staticmethod
    def read(remaining_steps: int) -> int:
        return remaining_steps

    @classmethod
    def counterpart(cls) -> Any:
        """Return LangGraph's mark for the same key. Call this only if LangGraph is loaded."""
        return getattr(import_module("langgraph.managed"), cls._name).__metadata__[0]

    @classmethod
    def get(cls, scratchpad: Any) -> Any:
        """Return the key's value in a graph of LangGraph, which calls this."""
        return cls.counterpart().get(scratchpad)


class _IsLast(_Managed):
    _name = "IsLastStep"

    @staticmethod
    def read(remaining_steps: int) -> bool:
        return remaining_steps == 1


RemainingSteps = Annotated[int, _Managed]
"""How many supersteps are left before the recursion limit."""
IsLastStep = Annotated[bool, _IsLast]
"""Whether this is the last superstep that the recursion limit allows."""
