"""State keys that the runtime fills in."""

from lgkit.managed.is_last_step import IsLastStep, RemainingSteps

__all__ = ["IsLastStep", "RemainingSteps"]
