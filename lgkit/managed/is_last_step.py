"""The annotations for state keys that count down to the recursion limit.

The value of such a key is worked out each time a node or a router reads the state. It is never
stored, and is not in a run's result.
"""

from typing import Annotated

__all__ = ["IsLastStep", "RemainingSteps"]


class _Managed:
    """Marks a key that the runtime fills in. `read` gives its value from the supersteps left."""

    @staticmethod
    def read(remaining_steps: int) -> int:
        return remaining_steps


class _IsLast(_Managed):
    @staticmethod
    def read(remaining_steps: int) -> bool:
        return remaining_steps == 1


RemainingSteps = Annotated[int, _Managed]
"""How many supersteps are left before the recursion limit."""
IsLastStep = Annotated[bool, _IsLast]
"""Whether this is the last superstep that the recursion limit allows."""
