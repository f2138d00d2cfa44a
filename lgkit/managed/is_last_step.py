"""State keys that the runtime fills in. Nodes read them; history does not hold them."""

from typing import Annotated

__all__ = ["IsLastStep", "RemainingSteps"]


class _Managed:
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
