"""State keys that the runtime fills in: `RemainingSteps` and `IsLastStep`.

Annotate a key with one, as in `steps_left: RemainingSteps`, and a node can finish its work before
the recursion limit ends the run with an error.
"""

from lgkit.managed.is_last_step import IsLastStep, RemainingSteps

__all__ = ["IsLastStep", "RemainingSteps"]
